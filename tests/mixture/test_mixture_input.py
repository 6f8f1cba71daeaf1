"""The mixture on sparse, small, wide, tied, derived and signed input."""

import numpy as np
import pandas as pd
import pytest
from mixture_factories import TABLE, get_flagged_cells, make_low_variance_site

import geosieve
from geosieve._core.relations import find_relations


def test_empty_cells_in_any_pattern():
    site = make_low_variance_site(row_count=40)
    site = site.mask(np.random.default_rng(0).random(site.shape) < [0.4, 0.4, 0.4, 0.1])
    site.loc[5] = [400, 95, np.nan, np.nan]
    site.loc[6] = np.nan
    site["rare"] = pd.Series({1: 3.0, 9: 300.0})
    result = geosieve.detect(site)
    assert get_flagged_cells(result) == {(5, "a")}
    assert result.cell_probability[["a", "b", "c"]].isna().equals(site[["a", "b", "c"]].isna())
    assert list(result.not_assessed["row"]) == [1, 9]
    assert np.isnan(result.row_probability[6])


def test_one_variable_in_an_array():
    assert get_flagged_cells(geosieve.detect(np.array([52.0, 49, 55, 510, 47, 53, 50]))) == {(3, 0)}


def test_more_variables_than_rows():
    site = pd.DataFrame(np.random.default_rng(1).lognormal(3, 0.1, (8, 16)))
    site.loc[2, 11] *= 10
    assert get_flagged_cells(geosieve.detect(site)) == {(2, 11)}


def test_small_site_is_reported_as_not_assessed():
    result = geosieve.detect(make_low_variance_site(row_count=3))
    assert result.cell_probability.isna().all(axis=None)
    assert len(result.not_assessed) == 9
    assert "too small to judge" in result.notes[0]


@pytest.mark.parametrize(
    ("values", "error_rows"),
    [([20] * 7 + [21, 19, 22], set()), ([20] * 7 + [21, 19, 200], {9}), ([20] * 10, set()), ([20] * 9 + [2], {9})],
)
def test_ties_cause_no_false_positives_or_negatives(values, error_rows):
    result = geosieve.detect(make_low_variance_site(row_count=10).assign(PL=values))
    assert get_flagged_cells(result) == {(row, "PL") for row in error_rows}


def test_duplicate_rows_do_not_mask_outlier():
    site = make_low_variance_site(row_count=12)
    site.loc[3, "a"] *= 4
    result = geosieve.detect(pd.concat([site, site.loc[[3] * 5]], ignore_index=True))
    assert get_flagged_cells(result) == {(row, "a") for row in (3, 12, 13, 14, 15, 16)}


def test_constant_trend_gives_constant_mean():
    site = make_low_variance_site().assign(depth=5.0)
    site.loc[7, "c"] /= 10
    result = geosieve.detect(site)
    assert get_flagged_cells(result) == {(7, "c")}
    assert np.isfinite(result.posterior["beta"]).all()


@pytest.mark.parametrize("headers", [["LL", "PL", "PI", "su", "ratio"], list("vwxyz")], ids=["known", "unknown"])
def test_derived_columns_do_not_mask_error_in_operand(headers):
    base = make_low_variance_site().round(1)
    base.loc[8, "b"] *= 2.5
    base.loc[15, "c"] *= 10
    columns = [base["b"], base["a"], base["b"] - base["a"], base["c"], (base["c"] / base["depth"]).round(3)]
    result = geosieve.detect(pd.DataFrame(dict(zip(headers, columns, strict=True))).assign(depth=base["depth"]))
    assert get_flagged_cells(result) == {(8, headers[0]), (15, headers[3])}
    (note,) = (note for note in result.notes if "derived" in note)
    assert "{2} = {0} − {1}".format(*headers) in note
    assert "{4} = {3} / depth".format(*headers) in note


def test_error_after_derivation_is_attributed_to_its_cell():
    base = make_low_variance_site().round(1)
    site = pd.DataFrame({"LL": base["b"], "PL": base["a"], "PI": base["b"] - base["a"], "depth": base["depth"]})
    site.loc[8, "LL"] *= 10
    first, *others = geosieve.detect(site).outliers.itertuples()
    assert (first.row, first.variable, first.kind) == (8, "LL", "rule")
    assert first.reason.endswith("a decimal slip?")
    assert all(other.row == 8 and other.probability < 0.1 for other in others)


@pytest.mark.parametrize("code", [0, -999])
@pytest.mark.parametrize("name", ["LI", "su", "su_re", "unknown"])
def test_single_missing_value_code_is_flagged_and_keeps_log_scale(name, code):
    site = TABLE.rename(columns={"sigma_p": "unknown"})
    true_value, site.loc[12, name] = site.loc[12, name], code
    result = geosieve.detect(site)
    first = result.outliers.iloc[0]
    assert (first["row"], first["variable"]) == (12, name)
    assert first["probability"] > 0.95
    assert first["lower"] < true_value < first["upper"]
    assert result.scales[name].name == "log"


@pytest.mark.parametrize("name", ["LI", "Bq", "u2", "unknown"])
def test_signed_quantity_may_cross_zero(name):
    site = make_low_variance_site().assign(depth=np.linspace(0, 20, 30))
    site[name] = np.linspace(-0.3, 0.9, 30) + np.random.default_rng(2).normal(0, 0.04, 30)
    site.loc[25, name] *= -1
    result = geosieve.detect(site)
    assert get_flagged_cells(result) == {(25, name)}
    assert result.outliers["reason"][0] == "fits with the opposite sign"
    assert result.not_assessed.empty


def test_zero_among_small_values_is_not_flagged():
    site = pd.DataFrame({"PI": [0, 1, 2, 3, 3, 4, 5, 5, 6, 7, 8, 9, 11, 12]})
    assert geosieve.detect(site).outliers.empty


def test_scales_option_overrides_default():
    result = geosieve.detect(TABLE, scales={"LI": "linear"})
    assert [result.scales[name].name for name in ("LI", "su")] == ["linear", "log"]
    flag = result.outliers.set_index("variable").loc["LI"]
    assert flag["upper"] - flag["expected"] == pytest.approx(flag["expected"] - flag["lower"])
    with pytest.raises(geosieve.DataError, match="'sqrt' is not a scale"):
        geosieve.detect(TABLE, scales="sqrt")


def test_duplicate_rows_do_not_count_toward_minimum_size():
    site = pd.DataFrame({"depth": [2.0, 4.0], "LL": [60.0, 62.0], "w": [55.0, 5.2], "su": [20.0, 24.0]})
    result = geosieve.detect(pd.concat([site, site], ignore_index=True))
    assert not result.diagnostics["assessed"]
    assert len(result.not_assessed) == 12


def test_relations_are_found_in_either_memory_order():
    values = np.random.default_rng(0).uniform(10, 50, (30, 3))
    values[:, 2] = values[:, 0] + values[:, 1]
    expected = [{"target": 2, "operands": [0, 1], "kind": "sum", "factor": 1.0}]
    assert find_relations(values) == find_relations(np.asfortranarray(values)) == expected


def test_sparse_variables_are_assessed_with_their_predictors():
    site, rng = make_low_variance_site(row_count=200), np.random.default_rng(3)
    site["a"] *= rng.lognormal(0, 0.4, 200)
    site["rare"] = (site["a"] * rng.lognormal(1, 0.04, 200)).where(site.index % 10 == 0)
    site.loc[[3, 4, 5, 6, 7], ["a", "b", "c", "separate"]] = [[np.nan] * 3 + [value] for value in (9, 10, 11, 95, 10.5)]
    site.loc[100, "rare"] *= 1.8
    site.loc[101, "b"] *= 3
    result = geosieve.detect(site)
    assert get_flagged_cells(result) == {(100, "rare"), (101, "b"), (6, "separate")}
    assert result.cell_probability.isna().equals(site[result.variables].isna())
    assert np.linalg.eigvalsh(result.posterior["sigma"]).min() > 0
    reordered = geosieve.detect(site[site.columns[::-1]][::-1]).cell_probability
    pd.testing.assert_frame_equal(reordered, result.cell_probability, check_like=True)


def test_random_tables_give_probabilities_or_data_error():
    rng, accepted_count = np.random.default_rng(0), 0
    for _ in range(40):
        shape = rng.integers(1, 10, 2)
        extremes = rng.choice([np.nan, 0, -1, 1e-200, 1e200, 50], shape)
        values = np.where(rng.random(shape) < rng.random() / 2, extremes, rng.uniform(1, 100, shape))
        try:
            result = geosieve.detect(values, sampler_settings=geosieve.SamplerSettings(max_sweeps=500))
        except geosieve.DataError:
            continue
        accepted_count += 1
        probability, value_count = result.cell_probability.to_numpy(), np.isfinite(values[:, result.variables]).sum()
        assert not ((probability < 0) | (probability > 1)).any()
        assert np.isfinite(probability).sum() + len(result.not_assessed) == value_count
    assert accepted_count >= 35
