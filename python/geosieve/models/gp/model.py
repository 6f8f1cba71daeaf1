"""The fitted model in the user's units. It does not depend on scikit-learn."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosieve import _core
from geosieve.errors import DataError
from geosieve.models.gp.expectation_propagation import ExpectationPropagation, LatentMarginals, integrate_likelihood
from geosieve.models.gp.initialization import compute_initial_estimates
from geosieve.models.gp.quantization import NO_QUANTIZATION, estimate_quantization
from geosieve.models.gp.settings import PropagationSettings
from geosieve.utils.array_types import FloatArray, IntArray

MIN_POINT_COUNT = 3
DEFAULT_EXPECTED_WEIGHT = 0.005
DEFAULT_MAX_ITER = 200
_MAX_POINTS_1D = 20_000_000
_MAX_POINTS_MULTIDIMENSIONAL = 500_000
_MAX_INPUT_COUNT = 100
# With several inputs, the hyperparameters are learned from a random subset: this many points, or a tenth if that is
# more. Their gradient dominates the cost of an iteration, and further points barely change them.
_MIN_SUBSET_SIZE = 10_000
# Standardized values are clipped to this magnitude, so that their squares stay finite.
_MAX_MAGNITUDE = 1e30


class MisspecificationWarning(UserWarning):
    """Far more points look like outliers than were expected, so the noise is probably not Gaussian."""


class GaussianProcessModel:
    """Cowley's model, fitted to finite `x` of shape (n, input_count) and `y` of shape (n,).

    Args:
        expected_weight: The prior mean of the outlier weight. Zero omits the outlier component.
        transform: An increasing map from `y` to the scale of the model, on which the methods take and return values.
            The step of a logger is estimated before it is applied.
        callback: Called once in each iteration.

    Attributes:
        probability: (n,). The probability that each point is an outlier.
    """

    def __init__(
        self,
        x: FloatArray,
        y: FloatArray,
        *,
        expected_weight: float = DEFAULT_EXPECTED_WEIGHT,
        max_iter: int = DEFAULT_MAX_ITER,
        transform: Callable[[FloatArray], FloatArray] = np.asarray,
        callback: Callable[[], None] = lambda: None,
    ) -> None:
        recorded_y, y, point_count = y, transform(y), len(y)
        if point_count < MIN_POINT_COUNT:
            raise DataError(f"A fit needs at least {MIN_POINT_COUNT} points; got {point_count} sample(s).")
        self._x, self._y = x.copy(), y.copy()
        x_min, x_range = x.min(axis=0), np.ptp(x, axis=0)
        self._varying_inputs = np.flatnonzero(x_range) if x_range.any() else np.array([0])
        _validate_size(point_count, len(self._varying_inputs))
        self._x_offset = x_min[self._varying_inputs]
        self._x_scale = np.where(x_range, x_range, 1.0)[self._varying_inputs]
        if len(self._varying_inputs) > 1:
            unit_x = self._standardize_x(x)
            self._x_offset = self._x_offset + self._x_scale * unit_x.mean(axis=0)
            self._x_scale = self._x_scale * unit_x.std(axis=0)
        x = self._standardize_x(x)
        order = _sort_points(x, y)
        self._sorted_indices = np.empty_like(order)
        self._sorted_indices[order] = np.arange(point_count)
        x, y = x[order], y[order]

        # Repeated inputs repeat a noise-free y too, which is no evidence of rounding.
        is_repeat = ~np.diff(x, axis=0).any(axis=1)
        is_deterministic = is_repeat.mean() > 0.1 and not np.diff(y)[is_repeat].any()
        quantization = NO_QUANTIZATION if is_deterministic else estimate_quantization(recorded_y[order])
        self._quantization = quantization.transform(transform)
        subset = _select_subset(*x.shape)
        initial = compute_initial_estimates(x[subset], y[subset], self._quantization, is_robust=expected_weight > 0)
        self._y_offset, self._y_scale = initial.y_mean, initial.y_std
        y = self._standardize_y(y)
        self._fit = ExpectationPropagation(x[subset], y[subset], initial, expected_weight, PropagationSettings())
        self._fit.run(max_iter, callback)
        self.iteration_count, self.converged = self._fit.iteration_count, self._fit.converged
        if len(self._fit.y) < point_count:
            self._fit.extend(x, y, self._predict_latent(self._x[order]))
            self._fit.run(self.iteration_count + max_iter, callback)
            self.converged &= self._fit.converged
        self.outlier_weight = self._fit.outlier_weight
        self.probability: FloatArray = self._fit.probability[self._sorted_indices]

    def _standardize_x(self, x: FloatArray) -> FloatArray:
        standardized: FloatArray = (x[:, self._varying_inputs] - self._x_offset) / self._x_scale
        return np.clip(standardized, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)

    def _standardize_y(self, y: FloatArray) -> FloatArray:
        bound = _MAX_MAGNITUDE * self._y_scale
        centered: FloatArray = np.clip(y - self._y_offset, -bound, bound)
        return centered / self._y_scale

    def predict_curve(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the posterior mean and standard deviation of f."""
        mean, variance = self._fit.f.predict(self._standardize_x(x))
        return self._y_offset + self._y_scale * mean, self._y_scale * np.sqrt(variance)

    def predict_noise(self, x: FloatArray) -> FloatArray:
        """Return the posterior median of the noise's standard deviation."""
        latent = self._predict_latent(x)
        return self._y_scale * np.sqrt(np.exp(2 * latent.g_mean) + latent.noise_floor)

    def predict_leave_one_out(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and standard deviation of an inlier at each fitted point, given all other points."""
        cavity = self._get_cavities()
        curve_variance: FloatArray = cavity.f_variance * np.exp(cavity.h_variance)
        log_noise_variance: FloatArray = 2 * cavity.g_mean + cavity.g_variance
        noise_variance: FloatArray = np.exp(log_noise_variance)
        std = np.sqrt(curve_variance + noise_variance + cavity.noise_floor)
        return self._y_offset + self._y_scale * cavity.f_mean, self._y_scale * std

    def compute_outlier_probability(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return Cowley's Eq. 3 at each point."""
        return self._integrate_likelihood(x, y).probability

    def compute_log_density(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the log of the predictive mixture density at each point."""
        return self._integrate_likelihood(x, y).log_density - float(np.log(self._y_scale))

    def _predict_latent(self, x: FloatArray) -> LatentMarginals:
        def get_rounding_std(level: FloatArray) -> FloatArray:
            return self._quantization.get_rounding_std(self._y_offset + self._y_scale * level) / self._y_scale

        return self._fit.predict(self._standardize_x(x), get_rounding_std)

    def _get_cavities(self) -> LatentMarginals:
        return LatentMarginals._make(array[self._sorted_indices] for array in self._fit.cavity)

    @cached_property
    def _point_index(self) -> tuple[NDArray[Any], IntArray]:
        """The keys of the fitted points in ascending order, and the index of each in the fit."""
        keys = _make_row_keys(self._x, self._y)
        order = np.argsort(keys)
        return keys[order], self._sorted_indices[order]

    def _integrate_likelihood(self, x: FloatArray, y: FloatArray) -> _core.gp.TiltedMoments:
        """Use the cavity for a fitted point, so that it is not evidence for itself, and the posterior for others."""
        if np.array_equal(x, self._x) and np.array_equal(y, self._y):
            latent = self._get_cavities()
        else:
            latent = self._predict_latent(x)
            if len(candidates := np.flatnonzero(np.isin(y, self._y))):
                (fitted_keys, fit_indices), keys = self._point_index, _make_row_keys(x[candidates], y[candidates])
                nearest = np.minimum(np.searchsorted(fitted_keys, keys), len(fitted_keys) - 1)
                is_fitted = fitted_keys[nearest] == keys
                point_indices: IntArray = candidates[is_fitted]
                key_indices: IntArray = nearest[is_fitted]
                cavity_indices: IntArray = fit_indices[key_indices]
                for array, cavity_array in zip(latent, self._fit.cavity, strict=True):
                    array[point_indices] = cavity_array[cavity_indices]
        return integrate_likelihood(self._standardize_y(y), latent, self.outlier_weight)


def validate_settings(expected_weight: object, max_iter: object) -> None:
    """Raise `DataError` unless both settings are in range."""
    if not (isinstance(expected_weight, Real) and 0 < float(expected_weight) < 0.5):
        raise DataError(f"expected_weight must be above 0 and below 0.5; got {expected_weight!r}.")
    if not (isinstance(max_iter, Integral) and int(max_iter) >= 1):
        raise DataError(f"max_iter must be an integer of at least 1; got {max_iter!r}.")


def describe_misspecification(outlier_count: float, point_count: int, expected_weight: float) -> str | None:
    """Return a warning if `outlier_count` is over three times the expected count, and beyond sampling error."""
    expected_count = expected_weight * point_count
    if outlier_count <= max(3 * expected_count, expected_count + 4 * np.sqrt(expected_count) + 2):
        return None
    return (
        f"About {outlier_count / point_count:.1%} of the readings look like outliers, where {expected_weight:.1%} "
        "were expected. The noise may be skewed or heavy-tailed, not Gaussian: try another scale for y, or a higher "
        "expected weight."
    )


def _validate_size(point_count: int, input_count: int) -> None:
    max_point_count = _MAX_POINTS_1D if input_count == 1 else _MAX_POINTS_MULTIDIMENSIONAL
    if point_count > max_point_count or input_count > _MAX_INPUT_COUNT:
        raise DataError(
            f"{point_count:,} points with {input_count} input(s) exceed the limit of {max_point_count:,} points and "
            f"{_MAX_INPUT_COUNT} inputs. Fit the data in parts, or with fewer inputs."
        )


def _select_subset(point_count: int, input_count: int) -> IntArray | slice:
    """Return the points from which the hyperparameters are learned."""
    size = max(_MIN_SUBSET_SIZE, point_count // 10)
    if input_count == 1 or point_count < 1.5 * size:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(point_count, size, replace=False))


def _sort_points(x: FloatArray, y: FloatArray) -> IntArray:
    """Return the ascending order of the first input. Ties are shuffled, independently of the order of the rows."""
    order = np.argsort(x[:, 0], kind="stable")
    if np.diff(x[order, 0]).all():
        return order
    order = np.lexsort((y, *x.T[::-1]))[np.random.default_rng(0).permutation(len(y))]
    shuffled_x: FloatArray = x[order, 0]
    ranks: IntArray = np.argsort(shuffled_x, kind="stable")
    return np.asarray(order[ranks])


def _make_row_keys(x: FloatArray, y: FloatArray) -> NDArray[Any]:
    """Return each row as one sortable value. Adding zero turns −0.0 into 0.0."""
    rows = np.ascontiguousarray(np.column_stack([x, y]) + 0.0)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
