"""The mixture detects errors, does not flag clean values, and gives reproducible probabilities."""

import multiprocessing
import os

import numpy as np
import pandas as pd
import pytest
from mixture_factories import (
    TABLE,
    VARIABLES,
    get_flagged_cells,
    make_clay_holes,
    make_clean_sites,
    make_low_variance_site,
)

import geosieve


@pytest.fixture(scope="module")
def table_1():
    return geosieve.detect(TABLE)


@pytest.mark.parametrize("seed", range(5))
def test_flags_altered_cells_of_table_1_for_any_seed(table_1, seed):
    result = geosieve.detect(TABLE, seed=seed)
    assert get_flagged_cells(result) == {(5, "sigma_p"), (8, "su"), (9, "LI")}
    assert (result.cell_probability - table_1.cell_probability).abs().max(axis=None) < 0.05
    assert result.diagnostics["converged"]


def test_mutually_masking_pair_converges_for_any_seed():
    site = pd.DataFrame(np.random.default_rng(47).lognormal(3, 0.04, (10, 4)), columns=list("abcd"))
    site.loc[[3, 4], "a"] *= 1.5
    results = [geosieve.detect(site.assign(depth=np.arange(1.0, 11)), seed=seed) for seed in range(10)]
    assert np.ptp([result.cell_probability.loc[3, "a"] for result in results]) < 0.05


@pytest.mark.parametrize(
    "changed",
    [TABLE[::-1], TABLE[TABLE.columns[::-1]], TABLE * [1, 1e-3, 1000, 0.145, 20.9]],
    ids=["rows", "columns", "units"],
)
def test_result_is_invariant_to_order_and_units(table_1, changed):
    changed = changed.rename(columns=lambda name: f"column {name[::-1]}")
    probability = geosieve.detect(
        changed, trend="column v_amgis", scales=dict.fromkeys(changed, "log")
    ).cell_probability.rename(columns=lambda name: name[:6:-1])
    assert (probability - table_1.cell_probability).abs().max(axis=None, skipna=False) < 0.05


def compute_probabilities(threads=None):
    strata = geosieve.datasets.clean_sites(4).rename(columns={"site": "stratum"})
    return geosieve.detect(strata, group="stratum", threads=threads).cell_probability.to_numpy().tolist()


def test_result_is_independent_of_thread_count():
    assert compute_probabilities(1) == compute_probabilities(2) == compute_probabilities(5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_process_gives_same_result():
    parent = compute_probabilities()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_probabilities).get(60) == parent


def test_false_positive_rate_on_clean_sites():
    assert np.mean([len(geosieve.detect(site).outliers) > 0 for site in make_clean_sites(200)]) <= 0.07


def test_bimodal_posterior_gives_same_probabilities_for_any_seed():
    site = pd.DataFrame({"a": np.random.default_rng(0).lognormal(5, 0.03, 20) * np.repeat([1, 1, 1, 2, 1 / 2], 4)})
    probabilities = [geosieve.detect(site, seed=seed).cell_probability["a"] for seed in range(8)]
    assert np.ptp(probabilities, axis=0).max() < 0.1


def test_sampler_settings_set_tolerance_and_report_nonconvergence():
    precise = geosieve.detect(TABLE, sampler_settings=geosieve.SamplerSettings(tolerance=0.005))
    assert precise.diagnostics["largest_standard_error"] <= 0.005
    assert precise.settings["sampler_settings"]["tolerance"] == 0.005
    truncated = geosieve.detect(TABLE, sampler_settings=geosieve.SamplerSettings(min_sweeps=4, max_sweeps=4))
    assert not truncated.diagnostics["converged"]
    assert any("did not converge" in note for note in truncated.notes)


@pytest.mark.parametrize(("name", "value"), [("tolerance", 0), ("min_sweeps", 0), ("max_sweeps", 1.5)])
def test_invalid_sampler_setting_is_named(name, value):
    with pytest.raises(geosieve.DataError, match=f"{name} must be .*; got {value}"):
        geosieve.SamplerSettings(**{name: value})


def test_similar_errors_do_not_mask_each_other():
    rng, is_detected = np.random.default_rng(1), []
    for site in make_clean_sites(40, seed=1):
        rows, name = rng.choice(17, 3, replace=False), rng.choice(VARIABLES)
        site.loc[rows, name] *= 10
        is_detected.append(geosieve.detect(site).cell_flags.loc[rows, name].all())
    assert np.mean(is_detected) >= 0.9


def test_trend_error_is_flagged_instead_of_its_measurements():
    rng, is_row_flagged, is_trend_flagged = np.random.default_rng(2), [], []
    for site in make_clean_sites(40, seed=2):
        row = rng.integers(17)
        site.loc[row, "sigma_v"] *= rng.choice([0.1, 10])
        result = geosieve.detect(site)
        is_row_flagged.append(result.cell_flags.loc[row].any())
        is_trend_flagged.append(
            result.outliers.query("row == @row")["reason"].str.contains("trend value sigma_v").any()
        )
    assert np.mean(is_row_flagged) < 0.1
    assert np.mean(is_trend_flagged) > 0.7


@pytest.mark.parametrize("row_count", [12, 30, 80])
def test_low_strength_does_not_blame_depth(row_count):
    for seed in range(6):
        site, row = make_clay_holes(1, row_count, seed), row_count - 1 - seed % 3
        site.loc[row, "su (kPa)"] *= 0.3
        result = geosieve.detect(site)
        assert "depth (m)" not in set(result.outliers["variable"])
        assert result.cell_flags.loc[row, "su (kPa)"] or row_count == 12


def test_detects_several_errors_in_one_row_with_reasons():
    clean = make_low_variance_site().assign(
        d=make_low_variance_site(seed=1)["a"], e=make_low_variance_site(seed=2)["b"]
    )
    site = clean.copy()
    site.loc[4, ["a", "b", "e"]] *= [10, 0.001, 3]
    site.loc[20, ["b", "c"]] = clean.loc[20, ["c", "b"]].to_numpy()
    result = geosieve.detect(site)
    reasons = result.outliers.set_index(["row", "variable"])["reason"]
    assert set(reasons.index) == {(4, "a"), (4, "b"), (4, "e"), (20, "b"), (20, "c")}
    assert reasons[4, "a"].endswith("times the expected value: a decimal slip?")
    assert reasons[4, "b"].endswith("the expected value: another unit?")
    assert (reasons[20, "b"], reasons[20, "c"]) == ("fits if swapped with c", "fits if swapped with b")
    np.testing.assert_allclose(result.cleaned(), clean, rtol=0.25)
    assert list(result.row_probability.index[result.row_probability > 0.5]) == [4, 20]
    assert site.loc[4, "a"] == 10 * clean.loc[4, "a"]


def test_detects_conditional_outlier_within_marginal_range():
    rng = np.random.default_rng(3)
    shared = rng.normal(0, 0.4, 40)
    site = pd.DataFrame(50 * np.exp(shared[:, None] + rng.normal(0, 0.04, (40, 3))), columns=["a", "b", "c"])
    row = int(np.argsort(shared)[8])
    site.loc[row, "b"] *= 1.8
    assert site["b"].quantile(0.2) < site.loc[row, "b"] < site["b"].quantile(0.9)
    assert get_flagged_cells(geosieve.detect(site)) == {(row, "b")}


def test_interval_covers_95_percent_of_clean_values():
    coverage = []
    for site in make_clean_sites(40, seed=3):
        cells = geosieve.detect(site).cells
        coverage.append(np.mean((cells.lower < cells.value) & (cells.value < cells.upper)))
    assert 0.92 < np.mean(coverage) < 0.98


def test_other_soil_row_is_not_flagged():
    site = make_low_variance_site().assign(d=make_low_variance_site(seed=1)["a"], e=make_low_variance_site(seed=2)["b"])
    site.loc[12, list("abcde")] *= [1.35, 0.72, 1.3, 0.75, 1.35]
    result = geosieve.detect(site)
    assert list(result.other_soil.index[result.other_soil > 0.5]) == [12]
    assert result.outliers.empty
    assert any("another soil" in note for note in result.notes)


def test_posterior_recovers_parameters_and_outlier_rate():
    site, rng = make_low_variance_site(row_count=600), np.random.default_rng(4)
    is_error = rng.random((600, 3)) < 0.06
    site[["a", "b", "c"]] *= np.exp(is_error * rng.normal(0, 1.3, is_error.shape))
    result = geosieve.detect(site)
    np.testing.assert_allclose(result.posterior["beta"].mean(axis=(0, 1))[1], 0.02, atol=0.002)
    np.testing.assert_allclose(result.posterior["sigma"].mean(axis=(0, 1)), 0.08**2 * np.eye(3), atol=0.0012)
    low, high = result.diagnostics["outlier_rate_interval"]
    assert 0.04 < low < is_error.mean() < high < 0.1
    assert not any("misspecified" in note for note in result.notes)


def test_high_outlier_rate_gives_misspecification_note():
    site, rng = make_low_variance_site(row_count=60), np.random.default_rng(5)
    site[["a", "b", "c"]] *= np.where(rng.random((60, 3)) < 0.25, np.exp(rng.normal(0, 2, (60, 3))), 1)
    assert any("misspecified" in note for note in geosieve.detect(site).notes)


def test_partitioned_site_keeps_row_results():
    site = make_low_variance_site(row_count=5000)
    rows = np.arange(7, 5000, 250)
    site.loc[rows, "b"] *= 3
    result = geosieve.detect(site)
    assert get_flagged_cells(result) >= {(row, "b") for row in rows}
    assert len(result.outliers) <= len(rows) + 3
    assert result.diagnostics["converged"]
    np.testing.assert_allclose(result.posterior["sigma"].mean(axis=(0, 1)), 0.08**2 * np.eye(3), atol=0.0005)


def test_adaptive_scan_matches_long_run():
    site = make_low_variance_site(row_count=300)
    site.loc[::40, ["a", "b"]] *= [1.4, 0.75]
    site.loc[1::3, "c"] = np.nan
    defaults, result = geosieve.SamplerSettings(), geosieve.detect(site)
    reference = geosieve.detect(site, seed=1, sampler_settings=geosieve.SamplerSettings(min_sweeps=2000, tolerance=1))
    assert result.diagnostics["sweeps"] > defaults.min_sweeps
    assert (result.cell_probability - reference.cell_probability).abs().max(axis=None) < 4 * defaults.tolerance
    adaptive_std, reference_std = (each.posterior["sigma"][..., 2, 2].std() for each in (result, reference))
    assert adaptive_std == pytest.approx(reference_std, rel=0.15)


def test_crust_prior_applies_to_highest_elevation():
    site = make_low_variance_site(row_count=20)
    site.loc[0, ["a", "b", "c"]] *= [1.25, 0.8, 1.25]
    by_depth = geosieve.detect(site).other_soil[0]
    by_elevation = geosieve.detect(site.assign(elevation=30 - site["depth"]).drop(columns="depth"), trend="elevation")
    assert 0.3 < by_depth < 0.97
    assert by_elevation.other_soil[0] == pytest.approx(by_depth, abs=0.03)


def test_sounding_is_routed_to_gaussian_process():
    depth = np.arange(1, 9, 0.02)
    qc = np.where((depth > 4) & (depth < 4.3), 9, 1 + depth / 10) * np.random.default_rng(6).lognormal(0, 0.02, 400)
    qc[50] *= 3
    sounding = pd.DataFrame({"depth": depth, "qc": qc})
    assert get_flagged_cells(geosieve.detect(sounding)) == {(50, "qc")}
    assert geosieve.detect(sounding[::10]).method == geosieve.detect(sounding, trend="depth").method == "mixture"
    with_samples = geosieve.detect(pd.concat([sounding, make_low_variance_site()], ignore_index=True))
    assert with_samples.variables == ["a", "b", "c"]
    assert "profile" in with_samples.left_out["qc"]


def test_posterior_draws_have_low_r_hat(table_1):
    for draws in table_1.posterior.values():
        between, within = draws.mean(axis=1).var(axis=0, ddof=1), draws.var(axis=1, ddof=1).mean(axis=0)
        assert np.sqrt(1 + between / within).max() < 1.05
