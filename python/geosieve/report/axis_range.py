"""Chooses the visible range and the ticks of an axis."""

from dataclasses import dataclass

import numpy as np

from geosieve.utils.array_types import FloatArray


@dataclass(frozen=True, slots=True)
class AxisRange:
    """The visible part of an axis. A value outside it is drawn on its edge, so that it does not compress the others."""

    lower: float
    upper: float
    is_log: bool

    @classmethod
    def from_values(cls, required: FloatArray, optional: FloatArray, *, allows_log: bool) -> AxisRange:
        """Return a range that holds all `required` values, and those `optional` ones that are near them."""
        required, optional = required[np.isfinite(required)], optional[np.isfinite(optional)]
        required = required if len(required) else optional if len(optional) else np.zeros(1)
        positive = np.concatenate([required, optional[optional > 0]])
        is_log = bool(allows_log and required.min() > 0 and positive.max() / 25 > positive.min())
        if is_log:
            required, optional = np.log(required), np.log(optional[optional > 0])
        # Halving prevents overflow in the differences.
        lower, upper = required.min() / 2, required.max() / 2
        margin = max(2 * (upper - lower), 0 if is_log else min(0.3 * abs(upper), 20 * (upper - lower)))
        margin = margin if upper > lower else np.inf
        visible = np.concatenate(
            [required, optional[(optional / 2 > lower - margin) & (optional / 2 < upper + margin)]]
        )
        lower, upper = np.clip([visible.min(), visible.max()], *((-600, 600) if is_log else (-1e300, 1e300)))
        padding = 0.06 * (upper - lower) or 0.1 * abs(upper) or 1
        lower, upper = np.exp([lower - padding, upper + padding]) if is_log else (lower - padding, upper + padding)
        # An extreme value may have called for logarithms and then been left outside the range.
        return cls(float(lower), float(upper), bool(is_log and upper / 10 > lower))

    def clip(self, values: FloatArray) -> FloatArray:
        """Move the values outside the range to its edges."""
        return np.clip(values, self.lower, self.upper)

    def compute_fraction(self, values: FloatArray) -> FloatArray:
        """Return the position of each value, from 0 at `lower` to 1 at `upper`."""
        lower, upper, clipped = self.lower, self.upper, self.clip(values)
        if self.is_log:
            lower, upper, clipped = np.log(lower), np.log(upper), np.log(clipped)
        return (clipped - lower) / (upper - lower)

    def compute_ticks(self, max_count: int, *, is_integer: bool = False) -> list[float]:
        """Return at most `max_count` round values within the range."""
        from matplotlib import ticker

        if self.is_log:
            decades = 10.0 ** np.arange(np.floor(np.log10(self.lower)), np.ceil(np.log10(self.upper)))
            candidates = [np.outer(decades, multiples).ravel() for multiples in ((1, 2, 5), (1, 3))]
            candidates += [decades[:: step + 1] for step in range(len(decades))]
        else:
            locator = ticker.MaxNLocator(max_count, steps=[1, 2, 5, 10], integer=is_integer)
            candidates = [np.asarray(locator.tick_values(self.lower, self.upper))]
        visible = [ticks[(ticks >= self.lower) & (ticks <= self.upper)] for ticks in candidates]
        return [float(tick) for tick in next((ticks for ticks in visible if len(ticks) <= max_count), visible[-1])]


def format_tick(tick: float) -> str:
    """Format a round value without the error that arithmetic leaves in it."""
    return f"{tick + 0.0:.12g}"
