"""`method="mahalanobis"` against the exact posterior of its model."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys

import mahalanobis_reference as reference
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geosieve
from geosieve.models.mahalanobis.least_squares import approximate_t_quantile

TABLE = geosieve.datasets.clay_site()
VARIABLES = ["LI", "sigma_p", "su_re", "su"]
X, Y = np.column_stack([np.ones(17), np.log(TABLE["sigma_v"])]), np.log(TABLE[VARIABLES].to_numpy())
SAMPLERS = ["bus", "exact"]


def detect(table=TABLE, **options):
    return geosieve.detect(table, method="mahalanobis", **options)


def compute_max_error(result, row_probability, cell_probability):
    row_error = np.abs(result.row_probability - row_probability).max()
    return max(row_error, np.abs(result.cell_probability - cell_probability).max(axis=None))


def compute_max_difference(result, other):
    return compute_max_error(result, other.row_probability, other.cell_probability)


@pytest.fixture(scope="module")
def expected_probabilities():
    draws = reference.sample_posterior(X, Y, seed=0, proposal_count=150_000, box=(5, 2))
    return reference.compute_probabilities(X, Y, *draws)


@pytest.mark.parametrize("seed", range(20))
def test_bus_matches_reference_posterior_of_table_1(expected_probabilities, seed):
    default_box_result, given_box_result = detect(seed=seed), detect(seed=seed, box=(5, 2))
    for result in (default_box_result, given_box_result):
        assert compute_max_error(result, *expected_probabilities) < 0.01
        top_variables = result.cell_probability.idxmax(axis=1)[[5, 8, 9, 14]]
        assert list(top_variables) == ["sigma_p", "su", "LI", "su_re"]
    assert given_box_result.diagnostics["log_evidence"] == pytest.approx(-61.60, abs=0.6)


def test_exact_sampler_matches_reference_and_differs_from_wrong_sampler(expected_probabilities):
    result = detect(sampler="exact", box=(5, 2))
    tolerance = 4 * np.sqrt(0.25 / 100_000 + 0.25 / result.diagnostics["draws"])
    assert compute_max_error(result, *expected_probabilities) < tolerance
    wrong_draws = reference.sample_posterior(X, Y, seed=1, proposal_count=100_000, degrees_of_freedom_error=1)
    assert compute_max_error(result, *reference.compute_probabilities(X, Y, *wrong_draws)) > tolerance
    assert result.diagnostics["log_evidence"] == pytest.approx(-61.60, abs=0.01)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_tight_box_truncates_posterior(sampler, expected_probabilities):
    result = detect(sampler=sampler, box={"beta": (-2, 2), "diagonal": (0, 0.45), "off_diagonal": (-0.45, 0.45)})
    beta, sigma = reference.sample_posterior(X, Y, seed=2, proposal_count=200_000, box=(2, 0.45))
    tolerance = 4 * np.sqrt(0.25 / len(beta) + 0.25 / 100_000)
    assert compute_max_error(result, *reference.compute_probabilities(X, Y, beta, sigma)) < tolerance
    assert compute_max_error(result, *expected_probabilities) > 0.03
    assert np.abs(result.posterior["beta"]).max() <= 2.0001
    assert np.abs(np.linalg.cholesky(result.posterior["sigma"])).max() <= 0.4501


def test_fit_matches_equations_8_and_9():
    result = detect(sampler="exact")
    beta, sigma = reference.fit_maximum_likelihood(X, Y)
    fitted_trend = result._data.details.trend
    np.testing.assert_allclose(fitted_trend.mean, X @ beta)
    np.testing.assert_allclose(fitted_trend.covariance[0], sigma)
    max_log_likelihood = result.diagnostics["max_log_likelihood"]
    assert max_log_likelihood == pytest.approx(reference.compute_log_likelihood(X, Y, beta, sigma))
    assert max_log_likelihood == pytest.approx(-0.36426, abs=5e-6)


def test_t_quantile_matches_scipy():
    degrees_of_freedom = np.r_[1:200, 1000, 100_000]
    expected = stats.t.ppf(0.975, degrees_of_freedom)
    np.testing.assert_allclose(approximate_t_quantile(degrees_of_freedom), expected, rtol=1.3e-3)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_returned_draws_follow_posterior_of_uncentered_model(sampler):
    posterior = detect(sampler=sampler).posterior
    assert posterior["beta"].shape == (32, 128, 2, 4)
    levels = np.array([0.1, 0.5, 0.9])
    beta, sigma = reference.sample_posterior(X, Y, seed=3, proposal_count=50_000)
    for draws, expected_draws in ((posterior["beta"], beta), (posterior["sigma"], sigma)):
        quantiles = np.quantile(expected_draws, levels, axis=0)
        fraction_below = np.mean(draws[None] < quantiles[:, None, None], axis=(1, 2))
        assert np.abs(fraction_below - levels[:, None, None]).max() < 0.045


@pytest.mark.parametrize(
    ("row_count", "variable_count"), [(4, 1), (15, 2), (1000, 2), (7, 4), (200, 5), (15, 8), (1000, 6)]
)
def test_bus_matches_exact_sampler(row_count, variable_count):
    table = reference.simulate_site(row_count, variable_count)
    bus = detect(table, trend="stress", samples_per_level=2000)
    exact = detect(table, trend="stress", sampler="exact")
    assert compute_max_difference(bus, exact) < 0.01
    error = bus.diagnostics["log_evidence"] - exact.diagnostics["log_evidence"]
    assert abs(error) < 5 * bus.diagnostics["log_evidence_error"]


@pytest.mark.parametrize("trend", [[], ["stress", "v0"]])
def test_matches_reference_with_zero_or_two_trend_columns(trend):
    table, variables = reference.simulate_site(12, 4), ["v1", "v2", "v3"]
    x, y = np.column_stack([np.ones(12), np.log(table[trend].to_numpy())]), np.log(table[variables].to_numpy())
    expected = reference.compute_probabilities(x, y, *reference.sample_posterior(x, y, seed=4, proposal_count=60_000))
    for sampler in SAMPLERS:
        assert compute_max_error(detect(table, trend=trend, variables=variables, sampler=sampler), *expected) < 0.01


def test_flags_top_cell_of_each_row_with_leave_one_out_prediction():
    result = detect(threshold=0.02)
    outliers = result.outliers
    assert list(outliers["row"]) == [9, 5, 1, 8, 14]
    assert list(outliers["probability"]) == list(result.row_probability[outliers["row"]])
    assert list(outliers["share"]) == list(result.cell_probability.loc[outliers["row"]].max(axis=1))
    assert result.cell_flags.to_numpy().sum() == 5
    assert result.row_probability.sum() == pytest.approx(1)
    assert "sum to 1" in result.notes[0]
    for outlier in outliers.itertuples():
        row, column = outlier.row - 1, VARIABLES.index(outlier.variable)
        regressors = np.hstack([X, np.delete(Y, column, axis=1)])
        expected = reference.predict_with_interval(
            np.delete(regressors, row, axis=0), np.delete(Y[:, column], row), regressors[row]
        )
        np.testing.assert_allclose([outlier.expected, outlier.lower, outlier.upper], np.exp(expected), rtol=1e-4)
        assert result.cleaned().loc[outlier.row, outlier.variable] == outlier.expected


def test_level_probabilities_multiply_to_evidence():
    result = detect(samples_per_level=8000, p0=0.2)
    diagnostics = json.loads(json.dumps(result.diagnostics, allow_nan=False))
    levels = pd.DataFrame(diagnostics["levels"])
    assert diagnostics["converged"]
    assert levels["threshold"].is_monotonic_decreasing and levels["threshold"].iloc[-1] == 0
    assert set(levels["samples"]) == {8000}
    np.testing.assert_allclose(levels["probability"][:-1], 0.2, atol=0.01)
    log_evidence = np.log(levels["probability"]).sum() + diagnostics["max_log_likelihood"]
    assert log_evidence == pytest.approx(diagnostics["log_evidence"])


@pytest.mark.parametrize(
    ("sampler", "row_count", "draws", "expected"),
    [
        ("exact", 17, None, 2**18),
        ("exact", 4096, None, 2**16),
        ("exact", 4096, 2**17, 2**17),
        ("exact", 17, 5000, 5120),
        ("bus", 17, 8192, 8192),
    ],
)
def test_draw_count_follows_keyword_or_row_count(sampler, row_count, draws, expected):
    result = detect(reference.simulate_site(row_count, 2), trend="stress", sampler=sampler, draws=draws)
    assert result.diagnostics["draws"] == expected
    assert result.settings.get("draws") == draws
    counts = result.row_probability * expected
    np.testing.assert_allclose(counts, counts.round(), atol=1e-6)


def test_skips_incomplete_rows_and_imputes_impossible_value():
    table = TABLE.copy()
    table.loc[2, "su"], table.loc[6, "sigma_v"], table.loc[11, ["su", "LI"]] = np.nan, np.nan, [-13.1, np.nan]
    result = detect(table, sampler="exact")
    expected_result = detect(TABLE.drop([2, 6, 11]), sampler="exact")
    pd.testing.assert_series_equal(result.row_probability.dropna(), expected_result.row_probability)
    assert result.not_assessed.groupby("row").size().to_dict() == {2: 3, 6: 4, 11: 2}
    assert result.not_assessed["reason"].str.contains("incomplete").all()
    first = result.outliers.iloc[0]
    assert (first["row"], first["variable"], first["kind"], first["probability"]) == (11, "su", "rule", 1)
    regressors, is_fitted = np.hstack([X, Y[:, 1:3]]), ~TABLE.index.isin([2, 6, 11])
    expected = np.exp(reference.predict_with_interval(regressors[is_fitted], Y[is_fitted, 3], regressors[10]))
    np.testing.assert_allclose(first[["expected", "lower", "upper"]].astype(float), expected, rtol=1e-4)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_result_is_independent_of_thread_count_units_and_row_order(sampler):
    result = detect(sampler=sampler, threads=1)
    parallel_result = detect(sampler=sampler, threads=3)
    assert compute_max_difference(result, parallel_result) == 0
    assert result.diagnostics == parallel_result.diagnostics
    assert compute_max_difference(result, detect(sampler=sampler, seed=1)) > 0
    factors = pd.Series({"LI": 1, "sigma_v": 1e3, "sigma_p": 1e-3, "su_re": 20.9, "su": 1e-2})
    rescaled = detect((TABLE * factors).sample(frac=1, random_state=0), sampler=sampler)
    assert compute_max_difference(result, rescaled) < 0.007
    assert rescaled.diagnostics["log_evidence"] == pytest.approx(result.diagnostics["log_evidence"], abs=0.7)
    rescaled_position = rescaled.row_probability.index.get_loc(8)
    expected = result.cells.expected[TABLE.index.get_loc(8)] * factors[VARIABLES]
    np.testing.assert_allclose(rescaled.cells.expected[rescaled_position], expected)


def test_duplicate_rows_get_equal_probability():
    table = pd.concat([TABLE, TABLE.loc[[1]].rename(index={1: 18})])
    row_probability = detect(table, sampler="exact").row_probability
    assert row_probability[1] == row_probability[18] > 0
    assert row_probability.sum() == pytest.approx(1)


def compute_row_probabilities():
    return list(detect(samples_per_level=2000).row_probability)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_reproduces_result():
    expected = compute_row_probabilities()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_row_probabilities).get(60) == expected


# The run would take hours, so an alarm ends it if the test fails. A progress report shows that the core has started.
LONG_RUN_SCRIPT = """
import signal, numpy, geosieve
from geosieve.methods import mahalanobis
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)
rank_rows = mahalanobis.rank_rows
def report_progress(done, total):
    print("started", flush=True)
mahalanobis.rank_rows = lambda *args, progress, **options: rank_rows(*args, progress=report_progress, **options)
values = numpy.random.default_rng(0).lognormal(size=(100, 12))
try:
    geosieve.detect(values, method="mahalanobis", samples_per_level=1_000_000, threads=1)
except KeyboardInterrupt:
    raise SystemExit(130)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_interrupts_sampler():
    with subprocess.Popen([sys.executable, "-c", LONG_RUN_SCRIPT], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 130
        finally:
            child.kill()
