"""The step of a data logger, estimated from the values that a series takes."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

# The step at a level is estimated from this many intervals on either side.
_HALF_WINDOW = 8
# The fraction of a step over which a transform is differentiated.
_DIFFERENCE_FRACTION = 0.01


@value_class
class Quantization:
    """The step between representable values, as a piecewise linear function of the value.

    Attributes:
        levels: Ascending values.
        steps: The step at each level. It is zero if the series is not quantized.
    """

    levels: FloatArray
    steps: FloatArray

    def get_rounding_std(self, values: FloatArray) -> FloatArray:
        """Return the standard deviation of the rounding error at each value: step / √12."""
        return np.asarray(np.interp(values, self.levels, self.steps) / np.sqrt(12))

    def transform(self, function: Callable[[FloatArray], FloatArray]) -> Quantization:
        """Return the quantization of `function(value)` for an increasing function."""
        if not self.steps.any():
            return self
        levels = function(self.levels)
        steps = (function(self.levels + _DIFFERENCE_FRACTION * self.steps) - levels) / _DIFFERENCE_FRACTION
        return Quantization(levels=levels, steps=steps)


NO_QUANTIZATION = Quantization(levels=np.ones(1), steps=np.zeros(1))


def estimate_quantization(values: FloatArray) -> Quantization:
    """Estimate the step from the intervals between the values that recur, for finite `values` in series order.

    The step may be coarser than the printed precision, and may change with the value, as with a fixed number of
    significant digits.
    """
    distinct_values, counts = np.unique(values, return_counts=True)
    differences = np.diff(values)
    # An outlier may recur by chance, but it is seldom frequent or repeated by the next reading.
    is_level = counts >= max(3, min(0.02 * len(values), counts.max() / 10))
    is_level[np.searchsorted(distinct_values, values[1:][differences == 0])] = True
    level_indices = np.flatnonzero(is_level)
    lower, upper = level_indices[:-1], level_indices[1:]
    # Readings between two levels are evidence that the interval is more than one step.
    cumulative_counts = np.cumsum(counts)
    weights = np.minimum(counts[lower], counts[upper]) - (cumulative_counts[upper - 1] - cumulative_counts[lower])
    lower, upper, weights = lower[weights > 0], upper[weights > 0], weights[weights > 0]
    if len(weights) < 2:
        return NO_QUANTIZATION

    interval_windows, weight_windows = (
        sliding_window_view(np.pad(array, _HALF_WINDOW), 2 * _HALF_WINDOW + 1)
        for array in (distinct_values[upper] - distinct_values[lower], weights)
    )
    median, high = np.quantile(interval_windows, [0.5, 0.8], axis=1, weights=weight_windows, method="inverted_cdf")
    # A step of 0.025 printed to two decimals gives intervals of 0.02 and 0.03, and the larger one must be covered.
    steps = np.minimum(high, 2 * median)
    # Runs of void codes are levels too, and their intervals far exceed the changes between readings.
    steps = np.minimum(steps, 2 * np.median(abs(differences[differences != 0])))
    return Quantization(levels=distinct_values, steps=np.interp(distinct_values, distinct_values[lower], steps))
