"""Departures from the curve that a working cone records, which the outlier component alone would count as errors."""

import numpy as np

from geosieve.utils.array_types import FloatArray

# Gravel and pauses in the push disturb single readings. A departure of this size in |ln(value / expected)| is as
# likely to be such a disturbance as an error, and the odds change by a factor of e for each `_DISTURBANCE_SCALE`.
_DISTURBANCE_SIZE = 0.12
_DISTURBANCE_SCALE = 0.025
# The probability of an error in a departure that has the shape of a loading ramp or of a thin layer.
_EXPLAINED_ERROR_PROBABILITY = 0.05
_MAX_FLANK_LENGTH = 6
# A flank is gradual if its largest change, and its two largest, make up less than these fractions of its height.
_MAX_ABRUPT_FRACTIONS = np.array([0.6, 0.8])


def compute_error_probability(values: FloatArray, expected: FloatArray, outlier_probability: FloatArray) -> FloatArray:
    """Return the probability that each reading is an outlier and that the ground or the push does not explain it.

    The arrays are in the order of penetration, and `values` and `expected` are in the recorded unit.
    """
    is_outlier = outlier_probability > 0.5
    size = _compute_log_ratio(values, expected)
    # Beside a sharp boundary the curve lies between the two layers, and a reading may belong to either.
    neighbor_size = _compute_log_ratio(values[1:], values[:-1])
    size[1:] = np.minimum(size[1:], np.where(is_outlier[1:] & ~is_outlier[:-1], neighbor_size, np.inf))
    size[:-1] = np.minimum(size[:-1], np.where(is_outlier[:-1] & ~is_outlier[1:], neighbor_size, np.inf))
    error_fraction = 1 / (1 + np.exp((_DISTURBANCE_SIZE - size) / _DISTURBANCE_SCALE))
    # At the start of a push the readings rise from zero while the cone takes up its load.
    is_explained = np.logical_and.accumulate(np.append(np.diff(values) >= 0, False)) & (abs(values) < abs(expected))
    edges = np.flatnonzero(np.diff(is_outlier, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        if stop - start >= 2:
            peak_index = start + int(abs(values[start:stop] - expected[start:stop]).argmax())
            is_explained[start:stop] |= _has_gradual_flank(values, peak_index, expected[peak_index])
    return np.asarray(outlier_probability * error_fraction * np.where(is_explained, _EXPLAINED_ERROR_PROBABILITY, 1))


def _compute_log_ratio(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return |ln(a / b)|, which is infinite for different signs and zero for equal values."""
    with np.errstate(all="ignore"):
        return np.where(a == b, 0.0, np.where(np.sign(a) == np.sign(b), abs(np.log(a / b)), np.inf))


def _has_gradual_flank(values: FloatArray, peak_index: int, expected: float) -> bool:
    """A cone enters or leaves a thin layer over several readings, whereas a fault starts and ends abruptly."""
    departure = values[peak_index] - expected
    for direction in (-1, 1):
        changes = -np.sign(departure) * np.diff(values[peak_index::direction][: _MAX_FLANK_LENGTH + 1])
        changes = np.sort(changes[np.logical_and.accumulate(changes >= 0)])
        height, largest_sums = changes.sum(), [changes[-1:].sum(), changes[-2:].sum()]
        if height > abs(departure) / 2 and (largest_sums < _MAX_ABRUPT_FRACTIONS * height).all():
            return True
    return False
