"""The scikit-learn interface to the model."""

import warnings
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from geosieve.errors import DataError
from geosieve.models.gp.model import (
    DEFAULT_EXPECTED_WEIGHT,
    DEFAULT_MAX_ITER,
    GaussianProcessModel,
    MisspecificationWarning,
    describe_misspecification,
    validate_settings,
)
from geosieve.utils.array_types import FloatArray


class RobustHetGP(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian-process regression with input-dependent noise and outliers (Cowley 2022).

    y | x ~ (1 − w)·N(f(x), exp(g(x))²) + w·N(0, 100) on standardized y, where f and g are Gaussian processes and the
    weight w is learned. The fit is deterministic, and does not depend on the units or offset of x or y.

    Args:
        mixture: False sets w to zero, which leaves a plain heteroskedastic Gaussian process.
        expected_weight: The expected fraction of outliers. It is the mean of a weak prior on w, and a learned weight
            over three times as large raises a `MisspecificationWarning`.
        max_iter: The maximum number of iterations. Reaching it raises a `ConvergenceWarning`.

    Attributes:
        outlier_weight_: The learned w.
        converged_: Whether the fit converged.
        n_iter_: The number of iterations of expectation propagation.

    Example:
        >>> x = np.linspace(0, 1, 200)[:, None]
        >>> y = np.sin(6 * x[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 200)
        >>> y[50] += 2
        >>> np.flatnonzero(RobustHetGP().fit(x, y).outlier_probability(x, y) > 0.5)
        array([50])
    """

    _model: GaussianProcessModel

    def __init__(
        self,
        *,
        mixture: bool = True,
        expected_weight: float = DEFAULT_EXPECTED_WEIGHT,
        max_iter: int = DEFAULT_MAX_ITER,
    ) -> None:
        self.mixture = mixture
        self.expected_weight = expected_weight
        self.max_iter = max_iter

    def _validate_data_arrays(self, *data: ArrayLike, reset: bool = False) -> Any:
        """Return X, or X and y, as finite arrays of floats."""
        if not reset:
            check_is_fitted(self)
        try:
            if len(data) == 1:
                return validate_data(self, *data, reset=reset, dtype=np.float64)
            x, y = validate_data(self, *data, reset=reset, dtype=np.float64, y_numeric=True)
            y = y.astype(np.float64)
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity; remove those rows.")
        except ValueError as error:
            raise DataError(str(error)) from None
        return x, y

    def fit(self, X: ArrayLike, y: ArrayLike) -> RobustHetGP:
        """Fit to `X` of shape (n, inputs) and `y` of shape (n,), in any order and with any repeats."""
        if not isinstance(self.mixture, bool | np.bool_):
            raise DataError(f"mixture must be True or False; got {self.mixture!r}.")
        validate_settings(self.expected_weight, self.max_iter)
        weight = self.expected_weight if self.mixture else 0.0
        self._model = model = GaussianProcessModel(
            *self._validate_data_arrays(X, y, reset=True), expected_weight=weight, max_iter=self.max_iter
        )
        self.outlier_weight_, self.converged_, self.n_iter_ = (
            model.outlier_weight,
            model.converged,
            model.iteration_count,
        )
        if not model.converged:
            message = f"The fit did not converge in max_iter={self.max_iter} iterations. Increase max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if description := describe_misspecification(
            float(model.probability.sum()), len(model.probability), self.expected_weight
        ):
            warnings.warn(description, MisspecificationWarning, stacklevel=2)
        return self

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> FloatArray: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[FloatArray, FloatArray]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> FloatArray | tuple[FloatArray, FloatArray]:
        """Return the mean of f at each row of `X`, and with `return_std` its standard deviation.

        That excludes the noise: a new inlier has `np.hypot(std, predict_noise(X))`.
        """
        x = self._validate_data_arrays(X)
        mean, std = self._model.predict_curve(x)
        return (mean, std) if return_std else mean

    def predict_noise(self, X: ArrayLike) -> FloatArray:
        """Return the standard deviation of the noise, exp(g), at each row of `X`."""
        x = self._validate_data_arrays(X)
        return self._model.predict_noise(x)

    def outlier_probability(self, X: ArrayLike, y: ArrayLike) -> FloatArray:
        """Return the probability that each point, fitted or new, came from the outlier component (Cowley's Eq. 3)."""
        points = self._validate_data_arrays(X, y)
        return self._model.compute_outlier_probability(*points)

    def log_density(self, X: ArrayLike, y: ArrayLike) -> FloatArray:
        """Return the log predictive density of each point. For a fitted point it is the leave-one-out density."""
        points = self._validate_data_arrays(X, y)
        return self._model.compute_log_density(*points)
