"""The core of the hierarchical model, against exact answers."""

from dataclasses import replace

import ground_oracle as oracle
import numpy as np
import pytest
from scipy import stats

from geosieve import DataError
from geosieve._core.hierarchical import TrainingSet, score_cells
from geosieve.models.hierarchical.parameters import QuantityParameters
from geosieve.models.hierarchical.training import TrainingSettings, train_parameters

LAYOUT = np.array([0, 0, 0, 0, 1, 1]), np.array([1.0, 1.0, 1.6, 1.6, 1.0, 2.0]), np.array([0, 1, 0, 1, 0, 1])
# No cell is ever discounted, so the model is a Gaussian process.
GAUSSIAN = oracle.create_parameters(error_rate=1e-300, tail_probability=0.0)


def compute_calibration_error(probability, is_error):
    bins = np.minimum((5 * probability).astype(int), 4)
    return np.abs(np.bincount(bins, is_error - probability) / np.bincount(bins)).max()


@pytest.mark.parametrize("max_block_size", [256, 1000])
def test_predictions_are_the_leave_one_out_conditionals(max_block_size):
    rng = np.random.default_rng(0)
    count = max_block_size // 5 + 3
    layout = rng.integers(4, size=count), rng.integers(40, size=count) / 2, rng.integers(2, size=count)
    covariance, means = oracle.compute_covariance(*layout), oracle.MEANS[layout[2]]
    value = rng.multivariate_normal(means, covariance)
    scores = score_cells(oracle.create_input(*layout, value), replace(GAUSSIAN, max_block_size=max_block_size))
    precision = np.linalg.inv(covariance)
    np.testing.assert_allclose(scores["variance"], 1 / np.diag(precision), rtol=1e-4)
    np.testing.assert_allclose(scores["mean"], value - precision @ (value - means) / np.diag(precision), atol=1e-4)


@pytest.mark.parametrize(
    "residuals",
    [
        [0.1, -0.1, 0.0, 0.1],
        [2.3, 0.0, 0.1, -0.1],
        [0.7, 0.0, 0.0, 0.0],
        [0.5, 0.0, -0.4, 0.0],
        [0.4, -0.6, 0.0, 0.1],
        [0.6, 0.0, -0.3, 0.1, 0.2, -0.1],
        [0.0, 0.8, 0.1, 0.0, -2.3, 0.1],
    ],
)
def test_probabilities_match_exact_enumeration(residuals):
    layout, parameters = [array[: len(residuals)] for array in LAYOUT], oracle.create_parameters()
    value = oracle.MEANS[layout[2]] + residuals
    expected = oracle.enumerate_error_probabilities(*layout, value, parameters)
    actual = score_cells(oracle.create_input(*layout, value), parameters)["probability"]
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_two_values_that_contradict_each_other_share_the_probability():
    ground = oracle.create_input([0, 0], [1.0, 1.0], [0, 0], oracle.MEANS[0] + np.array([0.5, -0.5]))
    first, second = score_cells(ground, oracle.create_parameters())["probability"]
    assert 0.35 < first < 0.65
    assert first == pytest.approx(second, abs=0.1)


def test_probabilities_are_calibrated_on_data_from_the_model():
    parameters = oracle.create_parameters()
    ground, is_error = oracle.draw_sites(8000, parameters, np.random.default_rng(1))
    # The smallest bin has about 600 cells, and so a standard error of 0.02.
    assert compute_calibration_error(score_cells(ground, parameters)["probability"], is_error) < 0.05
    wrong_parameters = replace(parameters, error_rate=0.08)
    assert compute_calibration_error(score_cells(ground, wrong_parameters)["probability"], is_error) > 0.1


@pytest.mark.parametrize("side", [1, -1])
def test_a_bound_informs_its_neighbor_as_a_truncated_normal(side):
    layout = [0, 0], np.array([1.0, 1.2]), [0, 0]
    covariance, bound = oracle.compute_covariance(*layout), 0.1 * side
    std, gain = np.sqrt(covariance[0, 0]), covariance[0, 1] / covariance[0, 0]
    truncated = stats.truncnorm(*sorted([bound / std, side * np.inf]), scale=std)
    ground = oracle.create_input(*layout, [oracle.MEANS[0] + bound, np.nan], bound_side=np.array([side, 0]))
    scores = score_cells(ground, GAUSSIAN)
    assert np.isnan(scores["probability"]).all()
    assert scores["mean"][1] - oracle.MEANS[0] == pytest.approx(gain * truncated.mean(), rel=0.05)
    expected_variance = covariance[1, 1] - gain * covariance[0, 1] + gain**2 * truncated.var()
    assert scores["variance"][1] == pytest.approx(expected_variance, rel=0.05)


@pytest.mark.parametrize("name", ["coefficients", "covariances", "decay_rates"])
def test_the_gradient_matches_finite_differences(name):
    rng = np.random.default_rng(2)
    value = oracle.MEANS[LAYOUT[2]] + rng.normal(0, 0.2, 6)
    training_set, array = TrainingSet(oracle.create_input(*LAYOUT, value), GAUSSIAN), getattr(GAUSSIAN, name)
    step = 1e-6 * rng.standard_normal(array.shape) * ((array != 0) | (name == "coefficients"))
    if name == "covariances":
        step = step + step.mT
    center, above, below = (
        training_set.compute_gradient(replace(GAUSSIAN, **{name: array + sign * step}), [0]) for sign in (0, 1, -1)
    )
    density = stats.multivariate_normal(oracle.MEANS[LAYOUT[2]], oracle.compute_covariance(*LAYOUT))
    assert center["log_likelihood"] == pytest.approx(density.logpdf(value) + 3 * np.log(2 * np.pi))
    difference = (above["log_likelihood"] - below["log_likelihood"]) / 2
    assert center[name] @ step.ravel() == pytest.approx(difference, rel=1e-4)


def test_training_predicts_new_sites_nearly_as_well_as_the_true_parameters():
    rng, true_parameters = np.random.default_rng(3), oracle.create_parameters(error_rate=0.005)
    (training, _), (held_out, is_error) = (oracle.draw_sites(100, true_parameters, rng) for _ in range(2))
    quantities = [QuantityParameters(name="first"), QuantityParameters(name="second")]

    def compute_mean_error(parameters):
        return np.abs(score_cells(held_out, parameters)["mean"] - held_out.value)[~is_error].mean()

    learned, untrained = (train_parameters(training, quantities, TrainingSettings(step_count=n)) for n in (100, 1))
    assert compute_mean_error(learned) < 1.02 * compute_mean_error(true_parameters) < compute_mean_error(untrained)


def test_an_index_out_of_range_is_refused():
    with pytest.raises(DataError, match="Cell 1 has an index out of range"):
        score_cells(oracle.create_input([0, 0], [1.0, 2.0], [0, 2], [3.0, 3.0]), GAUSSIAN)
