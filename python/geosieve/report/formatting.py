"""Formats the numbers and labels that every output shows."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

# Control characters move a terminal's cursor, and direction marks reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")
_MIN_DIGIT_COUNT, _MAX_DIGIT_COUNT = 3, 15


def sanitize_text(value: Any, max_length: int | None = None) -> str:
    """Return a user's label as one printable line of at most `max_length` characters."""
    if not isinstance(value, str) and pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = f"{value:.15g}" if isinstance(value, float) else _UNPRINTABLE.sub(" ", str(value)).strip()
    return text if max_length is None or len(text) <= max_length else text[: max_length - 1] + "…"


def count_required_digits(center: float, spread: float) -> int:
    """Return the number of significant digits that resolves a tenth of `spread` in a number near `center`."""
    if not (math.isfinite(center) and center and 0 < spread < math.inf):
        return _MIN_DIGIT_COUNT
    digit_count = math.floor(math.log10(abs(center))) - math.floor(math.log10(spread)) + 2
    return min(max(digit_count, _MIN_DIGIT_COUNT), _MAX_DIGIT_COUNT)


def format_estimate(value: float, digit_count: int = _MIN_DIGIT_COUNT) -> str:
    """Format `value` to `digit_count` significant digits, keeping every integer digit up to a million."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not 1e-5 <= abs(value) < max(1e6, 10.0**digit_count):
        return f"{value:.{digit_count}g}"
    exponent = int(f"{value:.{digit_count - 1}e}".partition("e")[2])
    return f"{value:.{max(digit_count - 1 - exponent, 0)}f}"


def format_measurement(value: float, min_digit_count: int = 6) -> str:
    """Format a measurement as it was written. A result of arithmetic gets `min_digit_count` significant digits."""
    if math.isnan(value):
        return ""
    written = f"{value:.{max(min_digit_count, 12)}g}"
    return written if float(written) == value else f"{value:.{max(min_digit_count, 6)}g}"


def format_range(lower: float, upper: float) -> str:
    """Format an interval with enough digits to distinguish its ends. Return "" if it is unknown."""
    if math.isnan(lower) or math.isnan(upper):
        return ""
    digit_count = count_required_digits(upper, upper - lower)
    return f"{format_estimate(lower, digit_count)} to {format_estimate(upper, digit_count)}"


def format_probability(probability: float) -> str:
    """Format a probability without rounding it to 1."""
    return "" if math.isnan(probability) else ">0.99" if probability >= 0.995 else f"{probability:.2f}"


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return a phrase such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(items: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` items, and count the others."""
    remaining_count = len(items) - max_count
    return ", ".join(items[:max_count]) + (f" and {remaining_count:,} more" if remaining_count > 0 else "")
