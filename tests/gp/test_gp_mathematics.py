"""The Gaussian process's smoothers, gradients and quadrature against full-matrix algebra and brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, ndimage, special, stats

from geosieve import DataError, _core
from geosieve.models.gp.expectation_propagation import LatentMarginals, integrate_likelihood
from geosieve.models.gp.inducing_points import InducingPointProcess
from geosieve.models.gp.initialization import compute_running_median
from geosieve.models.gp.settings import ProcessPrior
from geosieve.models.gp.state_space import StateSpaceProcess

PRIOR = ProcessPrior(amplitude=0.8, offset_variance=2.0, order=2, min_length=1.0)
POLYNOMIALS = {1: [1], 2: [1, 1], 4: [1 / 15, 2 / 5, 1, 1]}


def add_random_sites(process, seed=1):
    rng = np.random.default_rng(seed)
    n = len(process.x)
    process.site_mean = np.sin(4 * process.x.reshape(n, -1)[:, 0]) + rng.normal(1, 0.2, n)
    process.site_precision = 10 ** rng.uniform(-1, 3, n)
    return process


def make_state_space(order, n=40):
    x = np.sort(np.random.default_rng(0).random(n))
    x[7] = x[6]
    process = StateSpaceProcess(x, replace(PRIOR, order=order), spacing=1e-6)
    process.theta = np.log([0.1, 0.8])
    return add_random_sites(process)


def make_inducing(n=60, lengths=(0.9, 1.5, 3.0)):
    process = InducingPointProcess(np.random.default_rng(0).normal(size=(n, 3)), PRIOR)
    process.theta = np.log([*lengths, 0.8])
    return add_random_sites(process)


def compute_matern(process, a, b):
    length, amplitude = np.exp(process.theta)
    t = abs(a[:, None] - b) / length
    return amplitude**2 * np.polyval(POLYNOMIALS[process.order], t) * np.exp(-t) + process.offset_variance


def compute_dense_cavities(process, kernel):
    """The leave-value-out means and variances, and the evidence without its constant."""
    inverse = np.linalg.inv(kernel + np.diag(1 / process.site_precision))
    alpha, diagonal = inverse @ process.site_mean, inverse.diagonal()
    evidence = -0.5 * (process.site_mean @ alpha - np.linalg.slogdet(inverse / process.site_precision)[1])
    return process.site_mean - alpha / diagonal, 1 / diagonal - 1 / process.site_precision, evidence


def assert_matches(process, kernel):
    mean, variance, evidence = compute_dense_cavities(process, kernel)
    cavities = process.compute_cavities()
    np.testing.assert_allclose(cavities.mean, mean, atol=1e-5)
    np.testing.assert_allclose(cavities.variance, variance, rtol=1e-4)
    assert process.log_evidence == pytest.approx(evidence, abs=1e-3)


@pytest.mark.parametrize("order", POLYNOMIALS)
@pytest.mark.parametrize("length", [1e-4, 0.01, 0.1, 20.0])
def test_state_space_matches_dense_matern(order, length):
    process = make_state_space(order)
    process.theta[0] = np.log(length)
    assert_matches(process, compute_matern(process, process.x, process.x))


def test_jump_matches_dense_step_kernel():
    process = make_state_space(2)
    process.jump_variance = np.where(np.arange(40) == 20, 3.0, 0.0)
    after = np.arange(40) >= 20
    assert_matches(process, compute_matern(process, process.x, process.x) + 3.0 * np.outer(after, after))


@pytest.mark.parametrize("order", POLYNOMIALS)
def test_state_space_prediction_matches_dense(order):
    process, new = make_state_space(order), np.array([0.5, -0.2, 1.3, 0.5, 0.123, 1e9])
    new[4] = process.x[6]
    cross = compute_matern(process, new, process.x)
    gain = cross @ np.linalg.inv(compute_matern(process, process.x, process.x) + np.diag(1 / process.site_precision))
    mean, variance = process.predict(new[:, None])
    np.testing.assert_allclose(mean, gain @ process.site_mean, atol=1e-8)
    np.testing.assert_allclose(variance, 0.8**2 + 2 - (gain * cross).sum(axis=1), rtol=1e-6)


def test_predictions_are_independent_of_other_new_points():
    process, new = make_state_space(2), np.linspace(-0.1, 1.1, 300)[:, None]
    process.roughness = np.exp(np.random.default_rng(0).normal(size=40))
    process.jump_variance = np.where(np.arange(40) == 20, 3.0, 0.0)
    np.testing.assert_allclose(np.array(process.predict(new))[:, ::17], process.predict(new[::17]), atol=1e-9)


def test_full_inducing_set_matches_dense():
    process = make_inducing(lengths=(0.3, 0.4, 0.5))
    scaled = process.x / np.exp(process.theta[:-1])
    assert_matches(process, 0.8**2 * np.exp(-0.5 * ((scaled[:, None] - scaled) ** 2).sum(axis=2)) + 2)


def test_frozen_process_gives_same_cavities():
    process = make_inducing(2500)
    expected = process.compute_cavities()
    process.freeze(process.x)
    np.testing.assert_allclose(process.compute_cavities(), expected, rtol=1e-5, atol=1e-7)
    assert process.update_hyperparameters() == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_state_space(1),
        lambda: make_state_space(2),
        lambda: make_state_space(4),
        make_inducing,
        lambda: make_inducing(900),
    ],
)
def test_gradients_match_central_differences(make):
    process = make()
    process.compute_cavities()
    gradient, theta, numerical = process.gradient, process.theta, []
    assert np.linalg.eigvalsh(process.information).min() > 0
    for step in 1e-4 * np.eye(len(theta)):
        sides = []
        for process.theta in (theta + step, theta - step):
            process.compute_cavities()
            sides.append(process.log_evidence)
        numerical.append((sides[0] - sides[1]) / 2e-4)
    np.testing.assert_allclose(gradient, numerical, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("order", [2, 4])
def test_disturbance_gives_gradient_in_log_roughness(order):
    process = make_state_space(order)
    h = np.random.default_rng(2).normal(0, 0.5, 40)

    def compute_log_evidence(h):
        process.roughness = np.exp(2 * h)
        process.compute_cavities()
        return process.log_evidence

    numerical = [(compute_log_evidence(h + step) - compute_log_evidence(h - step)) / 2e-4 for step in 1e-4 * np.eye(40)]
    compute_log_evidence(h)
    np.testing.assert_allclose(process.disturbance - process.expected_disturbance, numerical, atol=1e-5)


def integrate_equation_3(y, f_mean, f_variance, g_mean, g_variance, weight):
    """1 − (1 − w)·E[P_good / P_mix] on a grid over f and g, under the posterior: the cavity times P_mix."""
    g = g_mean + np.sqrt(g_variance) * np.linspace(-8, 30, 761)[:, None]
    near_mean, near_y = np.sqrt(f_variance) * np.linspace(-12, 12, 800), np.linspace(-1, 1, 800) ** 3
    f = np.unique(np.concatenate([f_mean + near_mean, y + 10 * np.exp(g_mean) * near_y, np.linspace(f_mean, y, 400)]))
    inlier_density = stats.norm.pdf(y, f, np.exp(g))
    mix = (1 - weight) * inlier_density + weight * stats.norm.pdf(y, 0, 10)
    posterior = stats.norm.pdf(f, f_mean, np.sqrt(f_variance)) * stats.norm.pdf(g, g_mean, np.sqrt(g_variance)) * mix
    return (
        1
        - (1 - weight)
        * integrate.trapezoid(posterior * inlier_density / mix, f).sum()
        / integrate.trapezoid(posterior, f).sum()
    )


@pytest.mark.parametrize(("f_variance", "g_variance"), [(1e-5, 0.003), (0.01, 0.05), (0.1, 0.3), (1e-4, 1.0)])
def test_equation_3_matches_grid_over_f_and_g(f_variance, g_variance):
    y = 0.3 + np.sqrt(f_variance + np.exp(-6)) * np.array([0, 2, 4, 4.5, 5, 6, 9, -20, 50])
    latent = LatentMarginals(*(np.full(len(y), value) for value in (0.3, f_variance, -3.0, g_variance, 0.0, 1e-20)))
    expected = np.array([integrate_equation_3(value, 0.3, f_variance, -3.0, g_variance, 0.01) for value in y])
    assert ((expected > 0.01) & (expected < 0.99)).any()
    np.testing.assert_allclose(integrate_likelihood(y, latent, 0.01).probability, expected, atol=1e-3)


def make_random_cavities(count):
    """Residuals from 0 to 1,000 deviations, most of them near the decision boundary, and weights down to 1e-9."""
    rng = np.random.default_rng(0)
    f_variance, g_mean = 10 ** rng.uniform(-9, -4, count), rng.uniform(-11, -4.5, count)
    g_variance = 10 ** rng.uniform(-6, 0.3, count)
    h_variance = 10 ** rng.uniform(-3, 0, count) * (rng.random(count) < 0.5)
    z = np.where(rng.random(count) < 0.7, rng.uniform(0, 9, count), 10 ** rng.uniform(1, 3, count))
    y = z * np.sqrt(f_variance + np.exp(2 * g_mean))
    return y, LatentMarginals(np.zeros(count), f_variance, g_mean, g_variance, h_variance, np.full(count, 1e-20))


def compute_log_inlier_density(y, f_variance, g_mean, g_variance, h_variance):
    t = np.linspace(-8, 16, 241)
    variance = f_variance * np.exp(2 * np.sqrt(h_variance) * t[:, None]) + np.exp(
        2 * (g_mean + np.sqrt(g_variance) * t)
    )
    terms = -0.5 * (y * y / variance + np.log(variance) + t**2 + t[:, None] ** 2)
    return special.logsumexp(terms) + 2 * np.log(0.1) - 1.5 * np.log(2 * np.pi)


def test_probability_matches_grid_in_tails():
    y, latent = make_random_cavities(1000)
    inlier_density = np.array([compute_log_inlier_density(*point) for point in zip(y, *latent[1:-1], strict=True)])
    for weight in (0.3, 0.005, 1e-9):
        expected = special.expit(special.logit(weight) + stats.norm.logpdf(y, 0, 10) - inlier_density)
        assert ((expected > 0.05) & (expected < 0.95)).sum() > 20
        np.testing.assert_allclose(integrate_likelihood(y, latent, weight).probability, expected, atol=1e-3)


def test_g_score_matches_central_differences():
    y, latent = make_random_cavities(300)
    points = np.column_stack([y, *latent[1:-1]])
    is_selected = y**2 < 25 * (latent.f_variance + np.exp(2 * latent.g_mean))
    step = np.array([0, 0, 1e-4, 0, 0])
    numerical = [
        (compute_log_inlier_density(*point + step) - compute_log_inlier_density(*point - step)) / 2e-4
        for point in points[is_selected]
    ]
    np.testing.assert_allclose(
        integrate_likelihood(y, latent, 0.0).g_score[is_selected], numerical, rtol=0.01, atol=0.01
    )


def test_core_rejects_malformed_arrays():
    values = np.arange(3.0)
    kernel = {"order": 2, "length": 1.0, "variance": 1.0, "offset_variance": 1.0}
    sites = {"x": values, "site_mean": values, "site_precision": values, "roughness": None, "jump_variance": None}
    with pytest.raises(DataError, match="sorted"):
        _core.gp.smooth(**sites | {"x": -values}, **kernel)
    with pytest.raises(DataError, match="length of x"):
        _core.gp.smooth(**sites | {"roughness": values[:2]}, **kernel)
    with pytest.raises(DataError, match="h_variance must have the length"):
        integrate_likelihood(values, LatentMarginals(values, values, values, values, values[:2], values), 0.01)


@pytest.mark.parametrize("width", [5, 21])
def test_running_median_matches_scipy(width):
    values = np.random.default_rng(0).normal(size=40_000)
    expected = ndimage.median_filter(values, width, mode="mirror")
    np.testing.assert_array_equal(compute_running_median(values, width), expected)
