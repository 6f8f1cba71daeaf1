"""The scales on which a column's residuals are taken to be approximately normal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from geosieve.quantities import Quantity
from geosieve.utils.array_types import FloatArray
from geosieve.utils.statistics import MAD_TO_STD

ScaleName = Literal["log", "linear", "asinh"]

# Above this fraction of a column, zeros and negative values are part of its distribution and not errors.
_MAX_NONPOSITIVE_FRACTION = 0.15


@dataclass(frozen=True, slots=True)
class Scale:
    """A map from the user's units to the model's scale.

    With u = x / width, `log` is ln u, `linear` is u, and `asinh` is asinh(u / 2), which approaches a logarithm well
    above the width and is linear through zero.
    """

    name: ScaleName
    width: float = 1.0

    def forward(self, values: FloatArray) -> FloatArray:
        """Transform to the model's scale. A value outside the domain gives NaN."""
        if self.name == "log":
            return np.log(np.where(values > 0, values / self.width, np.nan))
        return values / self.width if self.name == "linear" else np.arcsinh(values / (2 * self.width))

    def compute_derivative(self, values: FloatArray) -> FloatArray:
        """Return the derivative of `forward`."""
        if self.name == "log":
            return 1 / values
        return np.full_like(values, 1 / self.width) if self.name == "linear" else 1 / np.hypot(values, 2 * self.width)

    def inverse(self, values: FloatArray) -> FloatArray:
        """Transform to the user's units."""
        if self.name == "linear":
            return values * self.width
        with np.errstate(over="ignore"):
            return (np.exp(values) if self.name == "log" else 2 * np.sinh(values)) * self.width


def _estimate_location_and_scale(values: FloatArray) -> tuple[float, float]:
    """Return the median, and a robust standard deviation that is never zero."""
    median = float(np.median(values))
    deviations = np.abs(values - median)
    return median, MAD_TO_STD * float(np.median(deviations)) or float(deviations.mean()) or abs(median) or 1.0


def fit_scale(name: ScaleName, values: FloatArray) -> Scale:
    """Return the scale whose width gives the finite `values` a standard deviation like that of logged soil data."""
    if name == "log" or not len(values):
        return Scale(name)
    _, std = _estimate_location_and_scale(values)
    return Scale(name, std * (2 if name == "asinh" else 4))


def is_log_scale_suitable(values: FloatArray, quantity: Quantity | None, *, prefers_log_scale: bool = False) -> bool:
    """Return whether a column of finite `values` is positive by nature, apart from a few errors."""
    nonpositive, positive = values[values <= 0], values[values > 0]
    if quantity and quantity.is_signed:
        if (prefers_log_scale and not len(nonpositive)) or not len(values):
            return True
        median, std = _estimate_location_and_scale(values)
        # A single zero far below the other values is a code for a missing value.
        has_zero_code = nonpositive.tolist() == [0] and len(positive) > 3 and positive.min() > 2 * std
        return bool((has_zero_code or not len(nonpositive)) and median > 2.5 * std)
    if not len(nonpositive):
        return True
    if len(nonpositive) > max(1, _MAX_NONPOSITIVE_FRACTION * len(values)) or not len(positive):
        return False
    if quantity and quantity.allows_zero and not nonpositive.any():
        # Where values extend down to the last written digit, a zero is a small value that was rounded.
        distinct = np.unique(positive)
        return len(distinct) < 10 or bool(distinct[0] > 3 * np.diff(distinct).min())
    if quantity or not nonpositive.any():
        return True
    # A negative value within one standard deviation of the positive ones belongs to their distribution.
    _, std = _estimate_location_and_scale(values)
    return bool(positive.min() - nonpositive[nonpositive < 0].max() > std)
