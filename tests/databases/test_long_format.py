"""A table in long format gives the result of the same data in wide format, and its flags lead to their records."""

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from database_factories import convert_to_long, list_flags, write_parts, write_sqlite
from pyarrow import parquet

import geosieve
from geosieve import DataError


@pytest.fixture(scope="module")
def long(wide):
    return convert_to_long(wide)


def read_frame(frame, tmp_path):
    frame.to_csv(tmp_path / "long.csv", index=False)
    return geosieve.read(tmp_path / "long.csv")


@pytest.mark.parametrize("source", ["frame", "csv", "xlsx", "parquet", "parts", "sqlite", "polars", "arrow"])
def test_every_source_gives_flags_of_wide_table(long, wide_result, tmp_path, source):
    path, options = tmp_path / f"long.{source}", {}
    match source:
        case "frame":
            path = long
        case "csv" | "parquet":
            getattr(long, f"to_{source}")(path, index=False)
        case "xlsx":
            long.to_excel(path, index=False)
        case "parts":
            path, options = write_parts(long, path), {"out": tmp_path / "out"}
        case "sqlite":
            write_sqlite(path, results=long)
        case "polars":
            path = polars.from_pandas(long)
        case "arrow":
            path = pa.Table.from_pandas(long).to_reader(max_chunksize=100)
    result = geosieve.screen(path, **options)
    assert list_flags(result) == list_flags(wide_result) != []
    records = long.set_index("result_id").loc[result.outliers["record"]]
    assert records["value"].tolist() == result.outliers["value"].tolist()
    assert records["parameter"].tolist() == result.outliers["variable"].tolist()


def test_record_order_does_not_change_flags(long, wide_result):
    shuffled = long.sample(frac=1, random_state=3).sort_values("unit", ascending=False, kind="stable")
    assert shuffled["parameter"].unique().tolist() != wide_result.variables
    assert list_flags(geosieve.screen(shuffled)) == list_flags(wide_result)


def test_source_is_line_of_value(long, tmp_path):
    long.drop(columns="result_id").to_csv(path := tmp_path / "long.csv", index=False)
    lines = path.read_text().splitlines()
    for flag in geosieve.screen(path).outliers.itertuples():
        line_number = int(flag.source.removeprefix("long.csv, line "))
        assert f"{flag.sample},{flag.depth},{flag.variable},{flag.value}," in lines[line_number - 1]
        assert flag.record == line_number - 2


def test_mixed_units_are_converted(long, wide_result):
    mixed = long.copy()
    in_megapascals = mixed["parameter"].eq("su") & (mixed.index % 3 > 0)
    mixed.loc[in_megapascals, "value"] /= 1000
    mixed.loc[in_megapascals, "unit"] = "MPa"
    mixed.loc[mixed.index[mixed["unit"] == "kPa"][:2], "unit"] = None
    result = geosieve.screen(mixed)
    assert list_flags(result) == list_flags(wide_result)
    assert f"{in_megapascals.sum()} values of su were converted from MPa to kPa." in result.notes
    assert "2 values of su had no unit, and kPa was assumed." in result.notes


def test_units_in_parameter_names_are_converted_or_kept_apart(tmp_path):
    parameters = ["su (kPa)", "SU [MPa]", "su (%)", "w (%)"]
    frame = pd.DataFrame({"depth": [1, 2, 2, 2], "parameter": parameters, "value": [20, 0.0128, 5, 40]})
    expected = {"depth": [1, 2], "su (kPa)": [20, 12.8], "su (%)": [np.nan, 5], "w (%)": [np.nan, 40]}
    pd.testing.assert_frame_equal(read_frame(frame, tmp_path), pd.DataFrame(expected), check_dtype=False)


def test_columns_of_each_record_do_not_split_samples(long, wide_result):
    rng = np.random.default_rng(0)
    described = long.assign(
        method=long["parameter"].map({"LL": "cone", "PL": "thread", "su": "vane"}),
        tested_on=rng.choice(["2024-01-05", "2024-02-09", "2024-03-01"], len(long)),
        remark=np.where(long.index % 50 == 0, "repeated", None),
        operator_code=rng.integers(1, 900, len(long)),
    )
    result = geosieve.screen(described, group=False)
    assert result.variables == wide_result.variables
    assert list_flags(result) == list_flags(wide_result)


def test_unrecognized_headers_are_identified_by_content(long, wide, tmp_path):
    headers = {"site": "aa", "hole": "bb", "parameter": "cc", "value": "dd", "unit": "ee"}
    frame = read_frame(long.drop(columns=["sample", "result_id"]).rename(columns=headers), tmp_path)
    pd.testing.assert_frame_equal(frame, wide.drop(columns="sample").rename(columns=headers), check_dtype=False)


def test_repeats_bounds_and_text_parameters_are_kept():
    records = [
        *((depth, "su", None, str(20 + depth)) for depth in range(1, 9)),
        *((depth, "soil type", None, "clay") for depth in range(1, 9)),
        (3, "su", None, "230"),
        (9, "su", ">", "25"),
        (9, None, None, "7"),
    ]
    result = geosieve.detect(pd.DataFrame(records, columns=["depth", "parameter", "qualifier", "value"]))
    assert result.variables == ["su"]
    assert result.outliers[["depth", "value", "record"]].to_numpy().tolist() == [[3, 230, 16]]
    assert sorted(result.cleaned()["depth"]) == [1, 2, 3, 3, 4, 5, 6, 7, 8, 9]
    assert "1 of the records have a value but no parameter, and were not read." in result.notes


def test_records_without_sample_key_are_not_paired(long):
    result = geosieve.screen(long[["site", "parameter", "value"]])
    assert result.sites["rows"].sum() == len(long)


def test_wide_table_with_column_named_value_is_not_pivoted(wide):
    frame = wide.rename(columns={"su": "value"}).assign(test=["UU", "vane"] * (len(wide) // 2))
    assert geosieve.screen(frame, group=False).variables == ["LL", "PL", "value"]


def test_value_column_can_be_requested_as_it_is(long):
    result = geosieve.detect(long[long["site"] == "S0"], variables=["value"], group="parameter")
    assert (result.variables, result.group) == (["value"], "parameter")


def test_transposed_table_is_refused():
    frame = pd.DataFrame({"test": ["LL", "PL", "su"], "A": [60, 25, 30.5], "B": [62, 24, 31.5]})
    with pytest.raises(DataError, match="down the column 'test'"):
        geosieve.detect(frame)


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_several_columns_form_site_key(long, wide_result, tmp_path, is_partitioned):
    site_numbers = long["site"].str[1:].astype(int)
    keyed = long.assign(region=np.where(site_numbers < 10, "north", "south"), job=site_numbers % 10).drop(
        columns="site"
    )
    data, options = (
        (write_parts(keyed, tmp_path / "parts"), {"out": tmp_path / "out"}) if is_partitioned else (keyed, {})
    )
    result = geosieve.screen(data, site=["region", "job"], group=["region", "hole"], **options)
    assert result.variables == wide_result.variables
    assert result.sites[["site", "region", "job", "rows"]].iloc[13].tolist() == ["south / 3", "south", 3, 12]
    joined = result.outliers.merge(keyed, on=["region", "job", "hole", "sample", "depth", "value"])
    assert len(joined) == len(result.outliers) > 5
    assert is_partitioned or "region / job" not in result.cleaned()


def test_composite_labels_stay_distinct(wide):
    frame = wide[:24].assign(first=["a / b"] * 12 + ["a"] * 12, second=["c"] * 12 + ["b / c"] * 12)
    assert geosieve.screen(frame, site=["first", "second"]).sites["rows"].tolist() == [12, 12]


def test_parquet_keeps_named_index_and_large_identifiers(wide, tmp_path):
    identifiers = pd.array([2**60] * 11 + [None] + [2**60 + 1] * 12, "Int64")
    table = pa.Table.from_pandas(wide[:24].assign(site=identifiers).set_index("depth"))
    parquet.write_table(table, tmp_path / "sites.parquet")
    for data in (tmp_path / "sites.parquet", table.replace_schema_metadata()):
        result = geosieve.screen(data)
        assert result.sites["site"].dropna().tolist() == [2**60, 2**60 + 1]
        assert result.trend == ["depth"]


def test_qualifier_makes_value_a_bound(tmp_path):
    frame = pd.DataFrame({"depth": [1, 2, 1], "parameter": ["su", "su", "LL"], "sign": [">", "=", ""], "value": 50})
    pd.testing.assert_series_equal(read_frame(frame, tmp_path)["su"], pd.Series([np.nan, 50], name="su"))
