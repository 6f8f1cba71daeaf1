"""DataFrames and arrays as input, and sources that follow a frame through the user's changes."""

import hashlib
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve import DataError
from geosieve.readers import load_table
from geosieve.tables.cell_parser import ParsedColumn, parse_cell
from geosieve.tables.findings import RuleViolation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.cell_status import CellStatus


@pytest.fixture
def frame(tmp_path):
    (tmp_path / "lab.csv").write_text("Title\nw,su,PL\n%,kPa,%\n30,12,NP\n25,>80,20\n40,9,21\n40,9,21\n35,15,22\n")
    return geosieve.read(tmp_path / "lab.csv")


def get_source_lines(frame, column="w"):
    sources = load_table(frame).format_sources(range(len(frame)), [column] * len(frame))
    return [int(source.split()[-1]) if source.startswith("lab.csv") else None for source in sources]


def test_frame_is_not_copied_or_modified():
    frame = pd.DataFrame({"su": [1.0, np.inf], 7: [1, 2]}, index=["a", "a"])
    table = load_table(frame)
    assert table.frame is frame
    assert table.get_numeric_column("su").values.tolist() == [1, np.inf]
    assert table.get_numeric_column(7).values.dtype == np.float64
    assert table.get_match(7) is None
    assert table.format_sources([1], ["su"]) == ["row a, column su"]
    assert not frame.attrs


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_in_a_frame_is_parsed(dtype):
    numbers = load_table(
        pd.DataFrame({"su": pd.Series(["1,5", " 2,25", "<1", None, "soft"], dtype=dtype)})
    ).get_numeric_column("su")
    np.testing.assert_array_equal(numbers.values, [1.5, 2.25, np.nan, np.nan, np.nan])
    assert numbers.raw_text == {2: "<1", 4: "soft"}


def test_parses_object_cells():
    mixed = [Decimal("1.250"), 2, np.float32(3), True, pd.NA, "10²"]
    table = load_table(
        pd.DataFrame({"a": mixed, "b": pd.array([1, None, 3, 4, 5, 6], "Int64"), "c": [*"abcde", "1,250"]})
    )
    np.testing.assert_array_equal(table.get_numeric_column("a").values, [1.25, 2, 3, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(table.get_numeric_column("b").values, [1, np.nan, 3, 4, 5, 6])
    assert table.get_numeric_column("c").raw_text[5] == "1,250"


def test_zero_limits_mean_non_plastic():
    table = load_table(pd.DataFrame({"LL": [30, 0, 0], "PL": [0, 0, 20]}))
    assert list(table.get_numeric_column("PL").raw_text) == [0, 1]
    assert list(table.get_numeric_column("LL").raw_text) == [1]


def test_unmarked_stress_beside_effective_stress_is_total():
    table = load_table(pd.DataFrame({"σv": [40.0], "σ'v": [20.0]}))
    assert [table.get_match(column).quantity.name for column in table.frame] == ["total_stress", "effective_stress"]


def test_arrays_and_duplicate_labels():
    assert load_table(np.ones((3, 2))).get_numeric_column(1).values.tolist() == [1, 1, 1]
    with pytest.raises(DataError, match="3 dimensions"):
        load_table(np.ones((2, 2, 2)))
    with pytest.raises(DataError, match="named 'su'"):
        load_table(pd.DataFrame([[1, 2]], columns=["su", "su"]))


def test_digest_depends_on_content(frame, tmp_path):
    assert load_table(tmp_path / "lab.csv").digest == hashlib.sha256((tmp_path / "lab.csv").read_bytes()).hexdigest()
    assert load_table(frame).digest == load_table(frame.copy()).digest != load_table(frame.assign(w=frame.w + 1)).digest


def test_frame_from_read_keeps_provenance(frame):
    table = load_table(frame)
    assert get_source_lines(frame) == [4, 5, 6, 7, 8]
    assert (table.name, table.get_unit("su"), table.get_numeric_column("PL").raw_text) == (
        "lab.csv",
        "kPa",
        {0: "NP"},
    )


def test_sources_are_traced_only_when_unambiguous(frame):
    assert get_source_lines(frame[frame.w > 30]) == [6, 7, 8]
    assert get_source_lines(frame.iloc[::-1]) == [8, 7, 6, 5, 4]
    assert get_source_lines(frame.iloc[::-1].reset_index(drop=True)) == [8, None, None, 5, 4]
    assert get_source_lines(frame.iloc[[3]].reset_index(drop=True)) == [None]
    assert get_source_lines(frame.assign(w=[30, 25, 40, 40, 3.5])) == [4, 5, None, None, None]
    assert load_table(frame.iloc[::-1]).get_numeric_column("PL").raw_text == {4: "NP"}


def test_edited_row_has_no_source(frame):
    frame.loc[0, "w"] += 1
    assert get_source_lines(frame)[:2] == [None, 5]


def test_converted_column_drops_unit_and_source(frame):
    changed = frame.assign(w=frame.w / 100)
    assert (load_table(changed).get_unit("w"), load_table(changed).get_unit("su")) == (None, "kPa")
    assert get_source_lines(changed) == [None] * 5
    assert get_source_lines(changed, "su") == [4, 5, 6, 7, 8]


def test_frame_from_read_is_serializable(frame, tmp_path):
    frame[["w", "PL"]].to_parquet(tmp_path / "copy.parquet")
    assert get_source_lines(pd.read_parquet(tmp_path / "copy.parquet")) == [None] * 5
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(frame)), frame)
    assert pickle.loads(pickle.dumps(load_table(frame))).format_sources([1], ["su"]) == ["lab.csv, line 5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 1,5 ", (1.5, CellStatus.OBSERVED, np.nan)),
        ("12 kPa", (12, CellStatus.OBSERVED, np.nan)),
        ("12 MPa", (np.nan, CellStatus.INVALID, np.nan)),
        ("1,200", (np.nan, CellStatus.INVALID, np.nan)),
        ("1e999", (np.nan, CellStatus.INVALID, np.nan)),
        ("n/a", (np.nan, CellStatus.MISSING, np.nan)),
        ("≤ 0,5", (np.nan, CellStatus.LEFT_CENSORED, 0.5)),
        (">0.2 MPa", (np.nan, CellStatus.RIGHT_CENSORED, 200)),
        ("150+", (np.nan, CellStatus.RIGHT_CENSORED, 150)),
        ("50/75mm", (np.nan, CellStatus.RIGHT_CENSORED, 50)),
    ],
)
def test_parse_cell(text, expected):
    np.testing.assert_array_equal(parse_cell(text, "kPa"), expected)


def test_row_subset_is_parsed_with_the_whole_column():
    subset = load_table(pd.DataFrame({"su": ["1,5", "1,250", "<2", "3,5"]})).select_rows(np.array([1, 2]))
    for table in (subset, pickle.loads(pickle.dumps(subset.detach([], ["su"])))):
        parsed = table.get_numeric_column("su")
        assert (parsed.values[0], parsed.limit[1], parsed.raw_text) == (1.25, 2, {1: "<2"})
        assert table.get_match("su").quantity is geosieve.quantities.QUANTITIES["undrained_strength"]


def test_digest_of_detached_table_covers_limits():
    digests = {load_table(pd.DataFrame({"su": ["1", bound]})).detach([], ["su"]).digest for bound in ("<2", "<3")}
    assert len(digests) == 2


def test_violations_follow_row_subsets_and_corrections():
    violations = [
        RuleViolation(row_indices=np.array([0, 2]), column=column, reasons="PL exceeds LL.", is_impossible=False)
        for column in ("LL", "PL")
    ]
    frame = pd.DataFrame({"LL": [20.0, 50, 21], "PL": [40.0, 25, 41]})
    table = Table(frame, Provenance(name="site", violations=violations))
    assert [each.row_indices.tolist() for each in table.select_rows(np.array([1, 2])).get_violations()] == [[1], [1]]
    corrected = table.replace_columns({"LL": ParsedColumn.from_values(np.array([60.0, 50, 21]))})
    assert [each.row_indices.tolist() for each in corrected.get_violations()] == [[2], [2]]
    assert table.get_numeric_column("LL").values[0] == 20
