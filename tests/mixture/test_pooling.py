"""The prior that sites and strata share: learning, saving, validation and matching."""

import functools
import json
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from mixture_factories import TABLE, VARIABLES, get_flagged_cells, make_low_variance_site

import geosieve
from geosieve import DataError, Prior

DATABASE = geosieve.datasets.clean_sites(150)
SMALL = pd.DataFrame(
    {"sigma_v": [40, 60, 80], "LL": [62.0, 58, 65], "PL": [27.0, 25, 28], "w": [55.0, 5.2, 57], "su": [18.0, 22, 27]}
)


@pytest.fixture(scope="module")
def prior():
    return geosieve.screen(DATABASE).prior


def test_pooling_reduces_misclassification():
    table, rng = DATABASE[: 17 * 100].sample(frac=0.45, random_state=0).sort_index(), np.random.default_rng(0)
    is_error = rng.random((len(table), 4)) < 0.04
    table[VARIABLES] *= np.where(is_error, rng.choice([1 / 3, 3], is_error.shape), 1)
    alone = pd.concat(geosieve.detect(rows).cell_flags for _, rows in table.groupby("site"))
    assert np.sum(geosieve.screen(table).cell_flags.to_numpy() != is_error) < 0.7 * np.sum(alone.to_numpy() != is_error)


def test_strata_are_fitted_separately():
    clay, peat = (
        make_low_variance_site(row_count=30).assign(stratum="clay"),
        make_low_variance_site(row_count=4, seed=1).assign(stratum="peat"),
    )
    peat["a"] *= 12
    site = pd.concat([clay, peat], ignore_index=True)
    site.loc[31, "c"] *= 10
    assert get_flagged_cells(geosieve.detect(site)) == {(31, "c")}
    assert get_flagged_cells(geosieve.detect(site.rename(columns={"stratum": "zone"}), group="zone")) == {(31, "c")}
    assert (30, "a") in get_flagged_cells(geosieve.detect(site, group=False))


def test_each_site_uses_first_available_trend():
    table = DATABASE.assign(depth=np.log(DATABASE["sigma_v"]) * 4)
    table.loc[table["site"] >= 50, "sigma_v"] = np.nan
    table.loc[table["site"] >= 100, "depth"] = np.nan
    result = geosieve.screen(table)
    assert result.trend == ["sigma_v", "depth"]
    assert (result.sites["assessed"] == 68).all()
    widths = pd.Series(np.log(result.cells.upper / result.cells.lower)[:, 3]).groupby(table["site"] // 50).mean()
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    assert widths[2] > 1.3 * widths[0]


def test_detects_column_in_wrong_unit_among_variable_sites():
    table = DATABASE.drop(columns="su_re")
    table["su"] *= np.exp(np.random.default_rng(1).normal(0, 0.9, 150))[table["site"]]
    true_values = table.loc[table["site"] == 7, "su"]
    table.loc[true_values.index, "su"] /= 1000
    result = geosieve.screen(table)
    assert list(result.sites.query("status != 'ok'")["site"]) == [7]
    assert result.cell_flags.loc[true_values.index, "su"].all()
    flags = result.outliers.query("site == 7").set_index("row").loc[true_values.index]
    assert flags["reason"].str.endswith("another unit?").all()
    assert true_values.between(flags["lower"], flags["upper"]).all()


def test_prior_enables_assessment_of_small_site(prior):
    site = geosieve.datasets.clean_sites(1, seed=9).iloc[[4, 9]].drop(columns=["site", "su_re"])
    site.loc[9, "su"] *= 20
    assert not geosieve.detect(site).diagnostics["assessed"]
    assert get_flagged_cells(geosieve.detect(site, prior=prior)) == {(9, "su")}


def test_saved_prior_gives_same_result(prior, tmp_path):
    prior.save(tmp_path / "prior.json")
    saved, in_memory = (
        geosieve.detect(TABLE, prior=each).cell_probability for each in (tmp_path / "prior.json", prior)
    )
    pd.testing.assert_frame_equal(saved, in_memory, check_exact=True)


def test_clay_prior_flags_altered_cells_of_table_1():
    assert get_flagged_cells(geosieve.detect(TABLE, prior="clay")) == {(5, "sigma_p"), (8, "su"), (9, "LI")}


def test_prior_matches_by_quantity_and_converts_units():
    reference = geosieve.detect(SMALL, prior="clay")
    assert get_flagged_cells(reference) == {(1, "w")}
    other = (SMALL * [1e-3, 1, 1, 1, 1e-3]).set_axis(["σ'v0 (MPa)", "wL (%)", "wP (%)", "MC (%)", "cu (MPa)"], axis=1)
    converted = geosieve.detect(other, prior="clay")
    np.testing.assert_allclose(converted.cell_probability, reference.cell_probability, atol=0.05)
    np.testing.assert_allclose(converted.cells.expected, reference.cells.expected * [1, 1, 1, 1e-3], rtol=0.05)


def test_uncovered_column_is_noted():
    result = geosieve.detect(SMALL.assign(salinity=[3.1, 2.7, 3.4]), prior="clay")
    assert "does not cover salinity" in result.notes[0]
    assert set(result.not_assessed["variable"]) == {"salinity"}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format"], 99, "needs a newer geosieve"),
        (["format"], 0, "'format' must be 1 or 2"),
        (["correlation"], [[1]], "correlation must have 4 rows"),
        (["correlation"], np.ones((4, 4)).tolist(), "correlation must be positive definite"),
        (["model", "dof"], "many", r"model\.dof: invalid type"),
        (["model", "dof"], 1e300, r"model\.dof must be from"),
        (["model", "rate", 1], -1, r"model\.rate\[1\] must be from"),
        (["columns", 2, "sites"], None, r"columns\[2\]\.sites: invalid type"),
        (["variables", 1, "scale"], "sqrt", r"variables\[1\]\.scale"),
        (["variables", 1, "width"], 0, "width must be a positive number"),
        (["variables"], [], "differ in length"),
    ],
)
def test_invalid_prior_field_is_named(prior, tmp_path, path, value, message):
    content = json.loads(prior.to_json())
    functools.reduce(operator.getitem, path[:-1], content)[path[-1]] = value
    (tmp_path / "prior.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match=message):
        geosieve.detect(TABLE, prior=tmp_path / "prior.json")


def test_prior_is_immutable_and_picklable():
    prior = Prior.load("clay")
    with pytest.raises(AttributeError):
        prior.mixture = None
    with pytest.raises(AttributeError):
        prior.mixture.site_counts = []
    assert pickle.loads(pickle.dumps(prior)) == prior


def test_prior_path_expands_home_directory(prior, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    prior.save("~/prior.json")
    assert Prior.load("~/prior.json") == Prior.load(tmp_path / "prior.json") == prior


def test_hierarchical_section_needs_format_2(prior, tmp_path):
    hierarchical_only = Prior(source="logs", hierarchical='{"weights":[1,2.5]}')
    hierarchical_only.save(tmp_path / "prior.json")
    assert Prior.load(tmp_path / "prior.json") == hierarchical_only
    assert [json.loads(each.to_json())["format"] for each in (prior, hierarchical_only)] == [1, 2]
    with pytest.raises(DataError, match='only for method="hierarchical"'):
        geosieve.detect(TABLE, prior=hierarchical_only, method="mixture")


def test_learned_prior_is_independent_of_seed(prior):
    assert geosieve.screen(DATABASE, seed=5).prior == prior


@pytest.mark.parametrize(
    ("column", "factor", "unit"), [("su", 1e-3, "units of 1,000 kPa"), ("w", 1e-2, "units of 100 %")]
)
def test_unstated_unit_is_inferred_and_noted(column, factor, unit):
    assert "su in kPa" in geosieve.detect(SMALL, prior="clay").notes[0]
    result = geosieve.detect(SMALL.assign(**{column: SMALL[column] * factor}), prior="clay")
    assert get_flagged_cells(result) == {(1, "w")}
    assert any(f"{column} in {unit}" in note for note in result.notes)


def test_missing_prior_file_raises_data_error():
    with pytest.raises(DataError, match="Give 'clay', or a prior"):
        Prior.load("sand")


def test_detect_groups_by_site_column():
    table = pd.concat(
        [
            make_low_variance_site().assign(Site="north"),
            (make_low_variance_site(row_count=5, seed=1) * [9, 1, 1, 1]).assign(Site="south"),
        ]
    )
    result = geosieve.detect(table.reset_index(drop=True))
    assert (result.group, len(result.outliers)) == ("Site", 0)
    assert "use screen" in result.notes[0]
    assert len(geosieve.detect(table.reset_index(drop=True), group=False).outliers) == 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("shift", "phrase"), [(300, "about 300 above"), (-50_000, "about 50,000 below")])
def test_column_offset_on_linear_scale_is_reported_as_difference(shift, phrase):
    database = pd.DataFrame(np.random.default_rng(0).normal(5, 2, (600, 2)), columns=["a", "b"])
    database["site"] = np.repeat(np.arange(40), 15)
    database.loc[database["site"] == 3, "a"] += shift
    finding = geosieve.screen(database, scales="linear").findings.iloc[0]
    assert (finding["site"], finding["cell_count"]) == (3, 15)
    assert phrase in finding["reason"]
