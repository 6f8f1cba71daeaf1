"""`method="mahalanobis"` on invalid input, and on many sites or strata at once."""

import mahalanobis_reference as reference
import numpy as np
import pandas as pd
import pytest
from mahalanobis_reference import simulate_site

import geosieve
from geosieve import ConvergenceError, DataError
from geosieve.methods.mahalanobis import MahalanobisMethod

TABLE = geosieve.datasets.clay_site()


def screen(table, **options):
    return geosieve.screen(table, site="site", trend="stress", method="mahalanobis", **options)


def create_box(**bounds):
    return {"beta": (-5, 5), "diagonal": (0, 2), "off_diagonal": (-2, 2)} | bounds


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.head(6), "Too few complete rows: there are 6, .* needs 7"),
        (TABLE.assign(su=TABLE["su"].head(3)), "Leave out 'su', which has 3"),
        (TABLE.assign(su=12.0), "'su' is constant"),
        (TABLE.assign(sigma_v=50.0), "trend 'sigma_v' is constant"),
        (TABLE.assign(a=TABLE["su"] ** 0.8 / TABLE["LI"] ** 2), "'a' is a function of 'LI', 'su'\\."),
        (TABLE.assign(a=TABLE["sigma_v"] ** 0.7), "'a' is a function of 'sigma_v'\\."),
        (TABLE.assign(OCR=(TABLE["sigma_p"] / TABLE["sigma_v"]).round(2)), "functions of each other .OCR = sigma_p /"),
        (TABLE.assign(a=(TABLE["su"] * 20.885).round()), "functions of each other"),
        (TABLE.replace(16.74, np.inf), "'su' holds infinity"),
        (simulate_site(40, 13), "at most 12 variables.*sampler='exact'"),
        (simulate_site(80, 51), "at most 50 variables"),
    ],
)
def test_rejects_invalid_data(table, message):
    with pytest.raises(DataError, match=message):
        geosieve.detect(table, method="mahalanobis", trend="stress" if "stress" in table else "sigma_v")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "nuts"}, "sampler must be .*got 'nuts'"),
        ({"p0": 0.9}, "p0 must be from .*got 0.9"),
        ({"p0": float("nan")}, "p0 must be from .*got NaN"),
        ({"p0": "0.1"}, "p0 must be a number"),
        ({"samples_per_level": 10}, "samples_per_level must be from .*got 10"),
        ({"samples_per_level": -1}, "samples_per_level must be a positive integer"),
        ({"sampler": "exact", "p0": 0.1}, "p0=0.1 has no effect"),
        ({"sampler": "exact", "samples_per_level": 1000}, "samples_per_level=1000 has no effect"),
        ({"draws": 100}, "draws must be an integer from 4096"),
        ({"draws": 1e5}, "draws must be an integer"),
        ({"draws": 10**8}, "draws must be .* with sampler='bus'"),
        ({"box": 5}, "Invalid box: 5"),
        ({"box": "52"}, "Invalid box: '52'"),
        ({"box": {"beta": (-5, 5)}}, "Invalid box"),
        ({"box": create_box(sigma=(0, 1))}, "Invalid box"),
        ({"box": create_box(beta=(-5, 0, 5))}, "Invalid box"),
        ({"box": create_box(beta=(-5, [5, 5, 5]))}, r"'beta' must be .* shape \(2, 4\)"),
        ({"box": create_box(diagonal=(-1, 2))}, "no negative bound"),
        ({"box": (-5, 5)}, "lower bound below"),
        ({"box": (np.inf, 2)}, "finite bounds"),
        ({"prior": "clay"}, "prior"),
        ({"method": "mixture", "sampler": "bus"}, "sampler.*mahalanobis"),
    ],
)
def test_rejects_invalid_settings(options, message):
    with pytest.raises(DataError, match=message):
        geosieve.detect(TABLE, **{"method": "mahalanobis", **options})


def test_screening_rejects_bus_settings_with_its_default_sampler():
    with pytest.raises(DataError, match=r"p0=0\.2 has no effect.*sampler='bus'"):
        screen(simulate_site(20, 3).assign(site="A"), p0=0.2)


def test_checkpoint_key_distinguishes_nearly_equal_array_bounds():
    upper = np.full((2, 4), 5.0)
    keys = {repr(MahalanobisMethod(box=create_box(beta=(-5, upper + offset)))) for offset in (0, 1e-12)}
    assert len(keys) == 2


@pytest.mark.parametrize("options", [{"samples_per_level": 1000}, {"sampler": "exact"}])
def test_box_far_from_fit_raises_convergence_error(options):
    with pytest.raises(ConvergenceError, match="box does not hold the best fit"):
        geosieve.detect(TABLE, method="mahalanobis", box=(0.01, 0.01), **options)


def test_convergence_failure_is_site_status_in_screening():
    result = screen(simulate_site(20, 3).assign(site="A"), box=(0.01, 0.01))
    assert list(result.sites["status"]) == ["not settled"]
    assert not result.diagnostics["converged"]


@pytest.mark.parametrize(("max_beta", "expects_note"), [(1.1, True), (1.3, False)])
def test_notes_box_that_excludes_fit(max_beta, expects_note):
    notes = geosieve.detect(TABLE, method="mahalanobis", sampler="exact", box=(max_beta, 2)).notes
    assert any("does not hold the best fit" in note for note in notes) == expects_note


def test_accepts_nearly_proportional_stresses_of_normally_consolidated_clay():
    table = TABLE.assign(sigma_p=TABLE["sigma_v"] * np.random.default_rng(0).uniform(1, 1.05, 17))
    assert geosieve.detect(table, method="mahalanobis", sampler="exact").row_probability.notna().all()


def test_exact_sampler_detects_outlier_among_30_variables():
    table = simulate_site(300, 30)
    table.loc[7, "v29"] *= 20
    result = geosieve.detect(table, trend="stress", method="mahalanobis", sampler="exact", draws=2**14)
    assert (result.outliers["row"].iloc[0], result.outliers["variable"].iloc[0]) == (7, "v29")


@pytest.fixture(scope="module")
def database():
    sites = {name: simulate_site(20, 3, seed) for seed, name in enumerate("ABCDEF")}
    sites["B"]["v1"] = np.nan
    sites["C"].loc[2:, "v0"] = np.nan
    sites["D"] = sites["D"].head(3)
    sites["E"]["v2"] = 4.0
    sites["F"].loc[4, "v0"] = np.nan
    return pd.concat([table.assign(site=name) for name, table in sites.items()], ignore_index=True)


def test_screening_selects_variables_for_each_site(database):
    result = screen(database.sample(frac=1, random_state=0))
    statuses = result.sites.set_index("site")["status"]
    assert statuses["D"] == "too few complete rows"
    assert statuses["E"] == "column 'v2' is constant in the complete rows"
    assert result.row_probability[database["site"].isin(["D", "E"])].isna().all()
    variables_by_site = {"A": ["v0", "v1", "v2"], "B": ["v0", "v2"], "C": ["v1", "v2"], "F": ["v0", "v1", "v2"]}
    for site, variables in variables_by_site.items():
        rows = database[database["site"] == site]
        expected = geosieve.detect(rows, trend="stress", variables=variables, method="mahalanobis", sampler="exact")
        assert statuses[site] == "ok"
        np.testing.assert_allclose(result.row_probability[rows.index], expected.row_probability, atol=0.02)
        cell_probability = result.cell_probability.loc[rows.index, variables]
        np.testing.assert_allclose(cell_probability, expected.cell_probability, atol=0.02)
        first = expected.outliers.iloc[0]
        assert result.cleaned().loc[first["row"], first["variable"]] == pytest.approx(first["expected"])
    value_count = database[["v0", "v1", "v2"]].count().sum()
    assert result.cell_probability.count().sum() + len(result.not_assessed) == value_count


def test_site_result_is_independent_of_other_sites_and_thread_count(database):
    last_site = database[database["site"] == "F"]
    expected = screen(last_site, threads=1).row_probability
    actual = screen(database, threads=3).row_probability[last_site.index]
    pd.testing.assert_series_equal(actual, expected, check_exact=True)


def test_ranks_each_stratum_separately(database):
    result = geosieve.detect(database, group="site", trend="stress", method="mahalanobis", samples_per_level=2000)
    totals = result.row_probability.groupby(database["site"]).sum()
    assert totals.to_dict() == pytest.approx({"A": 1, "B": 1, "C": 1, "D": 0, "E": 0, "F": 1})
    groups = {group["group"]: group for group in result.diagnostics["groups"]}
    assert groups["D"]["status"] == "too few complete rows" and groups["D"]["log_evidence"] is None
    beta = result.posterior["beta"].mean(axis=(0, 1))
    assert np.isnan(beta[:, 0]).sum(axis=1).tolist() == [0, 1, 1, 3, 3, 0]
    rows = database[database["site"] == "B"]
    x = np.column_stack([np.ones(20), np.log(rows["stress"])])
    expected_beta, _ = reference.fit_maximum_likelihood(x, np.log(rows[["v0", "v2"]].to_numpy()))
    np.testing.assert_allclose(beta[1][:, [0, 2]], expected_beta, atol=0.03)


def test_raises_if_no_stratum_can_be_fitted(database):
    with pytest.raises(DataError, match="No group of 'site' can be fitted"):
        geosieve.detect(database[database["site"] == "D"], group="site", trend="stress", method="mahalanobis")
