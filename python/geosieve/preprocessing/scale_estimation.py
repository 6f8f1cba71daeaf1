"""Estimates the scale of a column whose quantity is unknown, by robust maximum likelihood.

Each candidate transform is scored by a mixture: a normal distribution about each group's level and a common slope, with
the transform's Jacobian, and a broad outlier density that is the same for every candidate. Errors therefore count
equally against all of them.
"""

import numpy as np

from geosieve.preprocessing.scales import Scale, fit_scale
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.statistics import MAD_TO_STD

# The fraction of outliers starts at the first value, and is estimated within this range. A cluster of outliers would
# otherwise favor the scale that compresses it most.
_OUTLIER_FRACTION_RANGE = (0.05, 0.25)
# The prior log odds of the log scale, by the standard deviation of the logarithms. A property of one soil varies
# little and is usually lognormal. A wide scatter is more often a count or a score, whose low values are not errors.
_LOG_STDS = (0.15, 0.35)
_LOG_PRIOR_ODDS = (1.0, -2.0)
# A column along a trend is almost always a soil profile, in which two soils or a few low errors would otherwise decide
# the scale. Its log odds rise by the first term, and by the second divided by its length.
_PROFILE_PRIOR_ODDS = (5.0, 100.0)
# In a single group, they fall by this for each value that has no logarithm.
_NONPOSITIVE_PENALTY = 3.0
# Groups differ in slope and scatter, which the fit ignores, so another scale must also gain this much for each value.
_MIN_GAIN_ACROSS_GROUPS = 0.05
# The widths of the asinh candidates, relative to the default width. A smaller one is closer to a logarithm.
_RELATIVE_WIDTHS = (1.0, 1 / 4, 1 / 16)
# Positive values whose deciles differ by less than this factor are offsets from a large constant. Their logarithms
# vary far less than the models expect.
_MIN_DECILE_RATIO = 1.001
# Positive values whose deciles differ by more than this factor span several units or orders of magnitude.
_MAX_DECILE_RATIO = 100
_COLLAPSED_LOG_STD = 0.015
_MIN_GROUP_SIZE = 5
_MAX_VALUE_COUNT = 2000
_ITERATION_COUNT = 5
_GOLDEN_RATIO = 0.6180339887498949


def estimate_scale(values: FloatArray, trend: FloatArray | None, group_indices: IntArray) -> Scale:
    """Return the scale on which the finite `values` are most nearly normal about their trend."""
    if len(values) < _MIN_GROUP_SIZE or values.min() == values.max():
        return Scale("log") if np.all(values > 0) else fit_scale("asinh", values)
    if values.min() > 0:
        lower_decile, upper_decile = np.quantile(values, [0.1, 0.9], method="nearest")
        if not lower_decile < upper_decile <= _MAX_DECILE_RATIO * lower_decile:
            return Scale("log")
        if upper_decile < _MIN_DECILE_RATIO * lower_decile:
            return fit_scale("linear", values)
    default_asinh = fit_scale("asinh", values)
    candidates = [Scale("asinh", default_asinh.width * width) for width in _RELATIVE_WIDTHS]
    candidates = [Scale("log"), *candidates, fit_scale("linear", values)]
    profile_odds = 0.0 if trend is None else _PROFILE_PRIOR_ODDS[0] + _PROFILE_PRIOR_ODDS[1] / len(values)
    values, trend, group_indices = _select_values(values, trend, group_indices)
    with np.errstate(all="ignore"):
        log_likelihoods, stds = _fit_candidates(candidates, values, trend, group_indices)
    lower_quartile, upper_quartile = values[len(values) // 4], values[len(values) * 3 // 4]
    if values[0] > 0 and not stds[0] >= min(_COLLAPSED_LOG_STD, np.log(upper_quartile / lower_quartile) / 10):
        # The fit has collapsed onto a few nearly equal values, or follows the trend exactly on the log scale.
        return candidates[0]
    log_likelihoods[0] += np.interp(stds[0], _LOG_STDS, _LOG_PRIOR_ODDS) + profile_odds
    if group_indices.any():
        log_likelihoods[0] += _MIN_GAIN_ACROSS_GROUPS * len(values)
    else:
        log_likelihoods[0] -= _NONPOSITIVE_PENALTY * np.count_nonzero(values <= 0)
    return candidates[int(np.argmax(np.nan_to_num(log_likelihoods, nan=-np.inf)))]


def _select_values(
    values: FloatArray, trend: FloatArray | None, group_indices: IntArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the rows to fit, sorted by value, with the groups numbered from 0 and the unknown trend values filled."""
    is_known = np.zeros(len(values), bool) if trend is None else np.isfinite(trend)
    trend = (
        np.where(is_known, trend, np.median(trend[is_known])) if trend is not None and is_known.any() else 0 * values
    )
    is_in_large_group = np.bincount(group_indices)[group_indices] >= _MIN_GROUP_SIZE
    if not is_in_large_group.any():
        group_indices, is_in_large_group = np.zeros_like(group_indices), ~is_in_large_group
    # Whole groups are kept, in an order that depends on their values alone.
    group_keys = np.sin(np.bincount(group_indices, np.arcsinh(values)).astype(np.float32))[group_indices]
    rows = np.lexsort([trend, np.sin(np.arcsinh(values) * 1e6), group_keys])
    rows = rows[is_in_large_group[rows]][:_MAX_VALUE_COUNT]
    rows = rows[np.lexsort([trend[rows], values[rows]])]
    return values[rows], trend[rows], np.unique(group_indices[rows], return_inverse=True)[1]


def _dither_ties(sorted_values: FloatArray) -> FloatArray:
    """Spread rounded values over their rounding interval, since a density would otherwise concentrate on the ties."""
    steps = np.diff(sorted_values)
    step = steps[steps > 0].min(initial=np.inf)
    offsets = np.arange(len(sorted_values)) * _GOLDEN_RATIO % 1 - 0.5
    half_gaps = np.where(sorted_values > 0, np.minimum(step, sorted_values), step)
    dithered: FloatArray = sorted_values + offsets * np.where(np.isfinite(step), half_gaps, 0)
    return dithered


def _fit_candidates(
    candidates: list[Scale], sorted_values: FloatArray, trend: FloatArray, group_indices: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each candidate's log likelihood, and the standard deviation of its residuals."""
    values = _dither_ties(sorted_values)
    # Arrays of shape (candidate_count, value_count). A value with no logarithm can only be an outlier.
    transformed = np.array([scale.forward(values) for scale in candidates])
    jacobians = np.array([scale.compute_derivative(values) for scale in candidates])
    is_valid = np.isfinite(transformed)
    is_valid[0] &= sorted_values > 0
    transformed = np.where(is_valid, transformed, 0)
    outlier_density, outlier_fraction = _compute_outlier_density(values), _OUTLIER_FRACTION_RANGE[0]

    candidate_count, group_count = len(candidates), int(group_indices.max()) + 1
    bins = (np.arange(candidate_count)[:, None] * group_count + group_indices).ravel()

    def center(array: FloatArray, weights: FloatArray) -> FloatArray:
        means = np.bincount(bins, (array * weights).ravel()) / np.maximum(np.bincount(bins, weights.ravel()), 1e-12)
        centered: FloatArray = array - means[bins].reshape(weights.shape)
        return centered

    weights = is_valid.astype(float)
    variance_inflation = len(values) / max(len(values) - group_count - 1, 1)
    for iteration in range(_ITERATION_COUNT):
        x, y = center(trend, weights), center(transformed, weights)
        slopes = (weights * x * y).sum(axis=1) / np.maximum((weights * x * x).sum(axis=1), 1e-12)
        residuals = y - slopes[:, None] * x
        if iteration == 0:
            # A cluster of outliers shifts the mean and the slope, so the first weights are taken about the median.
            residuals = y - np.median(y, axis=1, keepdims=True)
            variance = (MAD_TO_STD * np.sort(np.abs(residuals), axis=1)[:, len(values) // 2]) ** 2
        else:
            variance = (weights * residuals**2).sum(axis=1) / weights.sum(axis=1)
        variance = variance[:, None] * variance_inflation
        normal_density = np.exp(-0.5 * residuals**2 / variance) / np.sqrt(2 * np.pi * variance)
        inlier_density = np.where(is_valid, (1 - outlier_fraction) * normal_density * jacobians, 0)
        density = inlier_density + outlier_fraction * outlier_density
        weights = inlier_density / density
        outlier_fraction = np.clip(1 - weights.mean(axis=1, keepdims=True), *_OUTLIER_FRACTION_RANGE)
    return np.log(density).sum(axis=1), np.sqrt(variance[:, 0])


def _compute_outlier_density(values: FloatArray) -> FloatArray:
    """Return the mean of a uniform density and a Cauchy one, which is as wide as the values' typical magnitude."""
    median = np.median(values)
    width = max(float(np.median(np.abs(values))), float(np.median(np.abs(values - median))), 1e-300)
    density: FloatArray = 1 / (np.pi * width * (1 + ((values - median) / width) ** 2))
    return (density + 1 / np.ptp(values)) / 2
