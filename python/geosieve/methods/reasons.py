"""Describes how a flagged value differs from its expected value, with the probable cause."""

from functools import lru_cache

import numpy as np

from geosieve.utils.array_types import FloatArray, ObjectArray

_CAUSE_BY_DECADES = {1: "a decimal slip?", 2: "a decimal slip, or a percentage and a fraction mixed up?"}
# A ratio within this many decades of a power of ten is rounded to it: from 8.5 to 11.7 for 10.
_ROUNDING_DECADES = 0.07
# A power of ten is suggested as the cause within at most this many decades of it: from 7.1 to 14 for 10.
_MAX_SLIP_DECADES = 0.15


def describe_ratios(value: FloatArray, expected: FloatArray, lower: FloatArray, upper: FloatArray) -> ObjectArray:
    """Return a phrase for each value. All four arrays are in the user's units."""
    reasons = np.where(value > expected, "above the expected value", "below the expected value").astype(object)
    reasons[value > upper] = "above the expected range"
    reasons[value < lower] = "below the expected range"
    with np.errstate(all="ignore"):
        # The 95% range is doubled, since the true value need only be plausible.
        fits_negated = (value * expected < 0) & (-value > 2 * lower - expected) & (-value < 2 * upper - expected)
        reasons[fits_negated] = "fits with the opposite sign"
        has_ratio = (value > 0) & (lower > 0) & np.isfinite(value) & np.isfinite(np.log(value / expected))
        decades = np.log10(value[has_ratio] / expected[has_ratio])
        tolerance = np.clip(np.log10(upper[has_ratio] / lower[has_ratio]) * 0.75, _ROUNDING_DECADES, _MAX_SLIP_DECADES)
    exponent = np.round(decades)
    distance = np.where(exponent == 0, np.inf, np.abs(decades - exponent))
    # Two significant figures leave few distinct phrases to format, however long the worklist.
    step = 10 ** (np.floor(decades) - 1)
    ratios = np.where(distance < _ROUNDING_DECADES, 10**exponent, np.round(10**decades / step) * step)
    slip_decades = np.where(distance < tolerance, np.abs(exponent), 0).astype(int)
    reasons[has_ratio] = list(map(_format_ratio, ratios.tolist(), slip_decades.tolist(), strict=True))
    return reasons


@lru_cache(maxsize=4096)
def _format_ratio(ratio: float, slip_decades: int) -> str:
    factor = f"{ratio:,.10g} times" if ratio > 0.2 else f"1/{float(f'{1 / ratio:.2g}'):,.10g} of"
    cause = f": {_CAUSE_BY_DECADES.get(slip_decades, 'another unit?')}" if slip_decades else ""
    return f"about {factor} the expected value{cause}"
