"""The public interface of `RobustHetGP`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from geosieve import DataError, RobustHetGP
from geosieve.models.gp import MisspecificationWarning
from geosieve.models.gp.motor import motor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ignore_misspecification = pytest.mark.filterwarnings("ignore::geosieve.models.gp.MisspecificationWarning")


def get_flagged_indices(x, y):
    x = np.reshape(x, (len(y), -1))
    return np.flatnonzero(RobustHetGP().fit(x, y).outlier_probability(x, y) > 0.5).tolist()


def compute_noise_error(model, data):
    return np.sqrt(np.mean(np.log(model.predict_noise(data.current) / data.noise) ** 2))


def make_sine(n=500, noise=0.05):
    x = np.linspace(0, 1, n)
    return x, np.sin(7 * x) + np.random.default_rng(0).normal(0, noise, n)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_detects_motor_spikes(seed):
    data = motor(seed=seed)
    model = RobustHetGP().fit(data.current, data.power)
    flags = model.outlier_probability(data.current, data.power) > 0.5
    assert flags[data.outlier].sum() == 5
    assert flags[~data.outlier].sum() <= 1
    assert 0.003 < model.outlier_weight_ < 0.008
    assert compute_noise_error(model, data) < 0.1

    plain = RobustHetGP(mixture=False).fit(data.current, data.power)
    assert plain.outlier_weight_ == 0
    assert not plain.outlier_probability(data.current, data.power).any()
    assert compute_noise_error(plain, data) > 0.2

    with pytest.warns(MisspecificationWarning, match="skewed or heavy-tailed"):
        skewed = RobustHetGP().fit(*motor(seed=seed, skewed=True)[:2])
    assert skewed.outlier_weight_ > 3 * model.outlier_weight_


@pytest.mark.filterwarnings("error")
def test_high_expected_weight_suppresses_warning():
    assert RobustHetGP(expected_weight=0.05).fit(*motor(skewed=True)[:2]).outlier_weight_ > 0.02


def test_max_iter_raises_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = RobustHetGP(max_iter=2).fit(*motor()[:2])
    assert (model.converged_, model.n_iter_) == (False, 2)


def test_predictive_distribution_is_calibrated():
    model, new = RobustHetGP().fit(*motor()[:2]), motor(20_000, seed=1)
    mean, std = model.predict(new.current, return_std=True)
    z = (new.power - mean) / np.hypot(std, model.predict_noise(new.current))
    assert np.mean(abs(z[~new.outlier]) < 1.96) == pytest.approx(0.95, abs=0.015)
    assert ((model.outlier_probability(new.current, new.power) > 0.5) != new.outlier).sum() <= 3


def test_log_density_integrates_to_one():
    model, y = RobustHetGP().fit(*motor()[:2]), np.linspace(-13, 15, 5601)
    mass = np.exp(model.log_density(np.full((len(y), 1), 0.3), y)).sum() * (y[1] - y[0])
    assert 1 - model.outlier_weight_ < mass < 1


def test_fitted_points_use_cavities_among_new_points():
    x, y = make_sine(noise=0.0)
    x, y = x[:, None], y + np.cumsum(np.random.default_rng(0).normal(0, 0.1, 500))
    model = RobustHetGP().fit(x, y)
    mixed = model.log_density(np.vstack([x[::-7], [[0.5]]]), np.append(y[::-7], 9.0))
    np.testing.assert_allclose(mixed[:-1], model.log_density(x, y)[::-7])


@pytest.mark.parametrize("input_count", [1, 3])
@pytest.mark.parametrize(("a", "b", "c", "d"), [(1e-6, 1.0, 1e8, -1e10), (86400.0, 1.7e9, 1e-200, 0), (1, 0, 1e200, 0)])
def test_invariant_to_units_offsets_and_row_order(input_count, a, b, c, d):
    rng = np.random.default_rng(0)
    data = motor(400)
    x, y = np.column_stack([data.current, rng.random((400, 2))])[:, :input_count], data.power
    order = rng.permutation(400)
    reference, transformed = RobustHetGP().fit(x, y), RobustHetGP().fit(a * x[order] + b, c * y[order] + d)
    np.testing.assert_allclose((transformed.predict(a * x + b) - d) / c, reference.predict(x), atol=1e-3)
    np.testing.assert_allclose(transformed.predict_noise(a * x + b) / c, reference.predict_noise(x), rtol=0.01)
    np.testing.assert_allclose(
        transformed.outlier_probability(a * x + b, c * y + d), reference.outlier_probability(x, y), atol=0.01
    )


def test_ignores_irrelevant_input():
    rng = np.random.default_rng(0)
    x = rng.random((1000, 3))
    mean, noise = np.sin(6 * x[:, 0]) * np.cos(3 * x[:, 1]), 0.2 * np.exp(-1.5 * x[:, 1])
    y = mean + noise * rng.normal(size=1000)
    y[:8] += 2
    model = RobustHetGP().fit(x, y)
    assert np.flatnonzero(model.outlier_probability(x, y) > 0.5).tolist() == list(range(8))
    assert np.std(model.predict(x) - mean) < 0.03
    assert np.std(np.log(model.predict_noise(x) / noise)) < 0.1


def test_subset_hyperparameters_give_accuracy_of_full_fit(monkeypatch):
    generator = np.random.default_rng(0)
    x = generator.random((8000, 2))
    y = np.sin(6 * x[:, 0]) * x[:, 1] + 0.2 * np.exp(-x[:, 1]) * generator.normal(size=8000)
    y[:30] += 2
    full = RobustHetGP().fit(x[:4000], y[:4000])
    monkeypatch.setattr("geosieve.models.gp.model._MIN_SUBSET_SIZE", 500)
    staged = RobustHetGP().fit(x[:4000], y[:4000])
    assert np.flatnonzero(staged.outlier_probability(x[:4000], y[:4000]) > 0.5).tolist() == list(range(30))
    subset_only = RobustHetGP().fit(x[100:600], y[100:600])
    densities = [model.log_density(x[4000:], y[4000:]).mean() for model in (subset_only, full, staged)]
    assert densities[0] < densities[1] - 0.004 < densities[2]


def test_resolves_short_wavelengths():
    x = np.arange(20_000.0)
    mean = np.sin(x / 10) + 3 * np.sin(x / 3000)
    model = RobustHetGP().fit(x[:, None], mean + np.random.default_rng(0).normal(0, 0.1, len(x)))
    assert np.std(model.predict(x[:, None]) - mean) < 0.04


@pytest.mark.parametrize("index", [0, 1, 250, 499])
@pytest.mark.parametrize("value", [4.0, -9999.0, 1e300])
@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_extreme_value_does_not_mask_other_outlier(index, value, noise):
    x, y = make_sine(noise=noise)
    y[index] = value
    y[100] += 0.5
    assert get_flagged_indices(x, y) == sorted([index, 100])


@ignore_misspecification
@pytest.mark.parametrize(("start", "length", "value"), [(200, 4, 2.0), (200, 20, -9999.0), (485, 15, -9999.0)])
def test_flags_whole_burst_or_dropout(start, length, value):
    x, y = make_sine()
    y[start : start + length] = value
    assert get_flagged_indices(x, y) == list(range(start, start + length))


@pytest.mark.parametrize("noise", [0.0, 0.001, 0.05])
def test_steps_and_thin_layers_are_not_outliers(noise):
    x, y = make_sine(noise=noise)
    y[100:108] += 2
    y[300:] += 3
    y[480:] += 100
    y[200] += 1
    assert get_flagged_indices(x, y) == [200]


def test_adapts_to_varying_roughness():
    rng = np.random.default_rng(0)
    roughness = np.where(abs(np.arange(1000) - 700) < 150, 0.3, 0.01)
    y = np.cumsum(np.convolve(roughness * rng.normal(size=1000), np.ones(3) / 3, "same"))
    y[[100, 400]] += [0.15, -0.15]
    assert get_flagged_indices(np.arange(1000.0), y) == [100, 400]


def test_rounding_noise_is_not_flagged():
    x, y = make_sine(2000, noise=0.05)
    y = np.round(20 + 0.2 * y, 1)
    y[900] += 0.6
    assert get_flagged_indices(x, y) == [900]


def test_repeated_inputs():
    rng = np.random.default_rng(0)
    x = np.tile(np.arange(8.0), 40)
    y = np.where(x == 5, 10.0, x / 4) + rng.normal(0, 0.1, len(x))
    y[17] += 2
    assert get_flagged_indices(x, y) == [17]
    assert get_flagged_indices(np.zeros(40), y[x == 1]) == [2]


@pytest.mark.parametrize("input_count", [1, 2])
@pytest.mark.parametrize("level", [0.0, 7.1])
def test_constant_y(input_count, level):
    x, y = np.random.default_rng(0).random((60, input_count)), np.full(60, level)
    model = RobustHetGP().fit(x, y)
    np.testing.assert_allclose(model.predict(x), level, atol=1e-9)
    assert model.outlier_probability(x, y).max() < 0.01
    y[30] += 1
    assert get_flagged_indices(x, y) == [30]


@pytest.mark.parametrize("input_count", [1, 2])
@pytest.mark.parametrize("n", [3, 5, 12, 300])
def test_noise_free_points(n, input_count):
    x = np.random.default_rng(n).random((n, input_count))
    y = np.exp(x.sum(axis=1))
    model = RobustHetGP().fit(x, y)
    assert model.outlier_probability(x, y).max() < 0.5
    np.testing.assert_allclose(model.predict(x), y, atol=1e-3 if n > 100 else y.std())


@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        ([[1], [2]], [1, 2], {}, "at least 3 points"),
        ([[1], [2], [3]], [1, np.nan, 3], {}, "y contains NaN"),
        ([[1], [2], [3]], [1, None, 3], {}, "y contains NaN"),
        ([[1], [np.inf], [3]], [1, 2, 3], {}, "X contains infinity"),
        ([[1], [2], [3]], [1, 2], {}, "inconsistent numbers"),
        ([[1], [2], [3]], ["1", "2", "soft"], {}, "soft"),
        ([1, 2, 3], [1, 2, 3], {}, "Reshape"),
        (np.eye(101), np.ones(101), {}, "limit of"),
        ([[1], [2], [3]], [1, 2, 3], {"expected_weight": 5}, "expected_weight"),
        ([[1], [2], [3]], [1, 2, 3], {"max_iter": 0}, "max_iter"),
        ([[1], [2], [3]], [1, 2, 3], {"mixture": "no"}, "mixture"),
    ],
)
def test_invalid_input_raises_data_error(x, y, settings, message):
    with pytest.raises(DataError, match=message):
        RobustHetGP(**settings).fit(x, y)


@pytest.mark.parametrize("input_count", [1, 2])
def test_pickle_round_trip_preserves_predictions(input_count):
    data = motor(200)
    x = pd.DataFrame({"current": data.current[:, 0], "load": np.cos(np.arange(200))}).iloc[:, :input_count]
    y = data.power.copy()
    model = RobustHetGP().fit(x, y)
    np.testing.assert_array_equal(y, data.power)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(x + 0.01, return_std=True), model.predict(x + 0.01, return_std=True))
    np.testing.assert_array_equal(restored.outlier_probability(x, y), model.outlier_probability(x, y))


@ignore_misspecification
@parametrize_with_checks([RobustHetGP()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


SHAPES = [
    np.zeros_like,
    lambda t: t,
    lambda t: np.sin(50 * t),
    lambda t: np.floor(3 * t),
    lambda t: np.exp(8 * t),
    lambda t: 1 / (1 + (40 * t - 20) ** 2),
    lambda t: t * np.sin(3 / (t + 0.05)),
]


def test_outputs_are_finite_on_random_problems():
    unconverged_count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        input_count = 1 if seed % 4 else rng.integers(2, 6)
        n = round(3 * (700 if input_count == 1 else 60) ** rng.random())
        x = rng.random((n, input_count)) ** rng.choice([1, 6])
        x = np.round(x, rng.choice([1, 3, 15]))
        noise = rng.choice([0, 1e-4, 0.02, 0.5]) * np.exp(rng.uniform(-3, 3) * x[:, -1])
        y = SHAPES[seed % 7](x[:, 0]) + noise * rng.standard_t(rng.choice([2, 100]), n)
        y += (rng.random(n) < rng.choice([0, 0.02, 0.2])) * 10 ** rng.uniform(-1, 6, n)
        x = (x + rng.choice([0, 1e4])) * 10 ** rng.uniform(-9, 9, input_count)
        y = (y + rng.choice([0, 1e5])) * 10 ** rng.uniform(-12, 12)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model = RobustHetGP(mixture=seed % 10 != 3).fit(x, y)
        unconverged_count += not model.converged_
        for new_x in (x, 1.5 * x):
            probability = model.outlier_probability(new_x, y)
            assert ((probability >= 0) & (probability <= 1)).all(), seed
            outputs = [*model.predict(new_x, return_std=True), model.predict_noise(new_x), model.log_density(new_x, y)]
            assert np.isfinite(outputs).all(), seed
    assert unconverged_count <= 5
