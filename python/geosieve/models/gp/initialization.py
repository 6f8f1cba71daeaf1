"""Initial estimates from running medians: the scale of y, the local noise, obvious outliers and steps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geosieve.models.gp.quantization import Quantization
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.value_class import value_class

# The standard deviation of a normal variable over its median absolute value.
_MAD_TO_STD = 1.4826
# A point this many local standard deviations from its neighbors is initialized as an outlier.
_OUTLIER_THRESHOLD = 4.0
# A lasting change this many times the changes around it is a step.
_STEP_THRESHOLD = 10.0
_NEIGHBOR_COUNT = 7
_BLOCK_SIZE = 2**15


@value_class
class InitialEstimates:
    """The starting point of a fit. All but `y_mean` and `y_std` are on the scale of standardized y.

    Attributes:
        noise: The local standard deviation of the noise.
        step: The size of a step in the level just before each point, and zero for none.
        rounding_std: The standard deviation that the rounding of y adds to each point.
    """

    y_mean: float
    y_std: float
    noise: FloatArray
    is_outlier: BoolArray
    step: FloatArray
    rounding_std: FloatArray


def compute_initial_estimates(
    x: FloatArray, y: FloatArray, quantization: Quantization, *, is_robust: bool
) -> InitialEstimates:
    """Return the estimates for `x` of shape (n, input_count), with n ≥ 3 and a single input in ascending order.

    With `is_robust`, obvious outliers are marked, and excluded from the mean and standard deviation of y.
    """
    # Squares of y must neither overflow nor underflow, whatever its units.
    magnitude = float(max(np.median(abs(y)), 1e-100 * abs(y).max())) or 1.0
    y = y / magnitude
    is_series = x.shape[1] == 1
    level, noise = _estimate_along_series(x[:, 0], y) if is_series else _estimate_from_neighbors(x, y)
    # In logarithms the step varies between the level and a reading. Their harmonic mean is its average over that range.
    level_std, reading_std = (quantization.get_rounding_std(values * magnitude) / magnitude for values in (level, y))
    rounding_std = 2 * level_std * (reading_std / np.maximum(level_std + reading_std, np.finfo(float).tiny))
    noise = np.maximum(noise, 2 * rounding_std)
    is_outlier = (abs(y - level) > _OUTLIER_THRESHOLD * noise + 1e-12 * abs(level)) & is_robust
    step = _find_steps(x[:, 0], y, noise, is_outlier) if is_series else np.zeros(len(y))
    if is_robust and step.any():
        is_outlier |= _find_dropouts(x[:, 0], y, step)
        step = _find_steps(x[:, 0], y, noise, is_outlier)
    inliers = y if is_outlier.all() else y[~is_outlier]
    mean = float(inliers.mean())
    smallest_spike = abs(y - mean)[is_outlier].min() if is_outlier.any() else 0.0
    std = float(inliers.std() if inliers.std() > 1e-14 * abs(mean) else smallest_spike) or abs(mean) or 1.0
    return InitialEstimates(
        y_mean=mean * magnitude,
        y_std=std * magnitude,
        noise=noise / std,
        is_outlier=is_outlier,
        step=step / std,
        rounding_std=rounding_std / std,
    )


def compute_running_median(values: FloatArray, width: int) -> FloatArray:
    """Return `scipy.ndimage.median_filter(values, width, mode="mirror")`, without the time to import SciPy."""
    half_width = width // 2
    windows = sliding_window_view(np.pad(values, half_width, mode="reflect"), width)
    # Sorting short rows is vectorized, and much faster than partitioning them.
    starts = range(0, len(values), _BLOCK_SIZE)
    return np.concatenate([np.sort(windows[start : start + _BLOCK_SIZE])[:, half_width].copy() for start in starts])


def _estimate_along_series(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the local level and noise of a series with ascending `x`."""
    curvature = abs(y[1:-1] - (y[2:] + y[:-2]) / 2) * (_MAD_TO_STD / np.sqrt(1.5))
    median_noise = np.median(curvature)
    noise = np.maximum(compute_running_median(np.pad(curvature, 1, mode="edge"), 21), median_noise)
    # Where noise dominates, a wide window adds no bias and resists a run of several outliers.
    level = compute_running_median(y, 11)
    variation = max(np.median(abs(y - level)) * _MAD_TO_STD, np.median(abs(np.diff(y))))
    if len(y) < 50 or not variation < 1.25 * median_noise:
        # Otherwise the local slope is removed first, because a steep slope masks a spike.
        trend = np.append(0.0, np.cumsum(compute_running_median(np.diff(y), 7)))
        level = trend + compute_running_median(y - trend, 5)
        # An end point has neighbors on one side only, and a steep start is not an outlier.
        for end_index, direction in ((0, 1), (-1, -1)):
            neighbors = y[end_index + direction :: direction][:4]
            median, margin = np.median(neighbors[:3]), 6 * np.median(abs(np.diff(neighbors))) + noise[end_index]
            level[end_index] = np.clip(y[end_index], median - margin, median + margin)
    # The level of three or more readings at one x is their median.
    first_indices = np.flatnonzero(np.diff(x, prepend=-np.inf))
    repeat_counts = np.diff(first_indices, append=len(x))
    if repeat_counts.max() >= 3:
        medians = y[np.lexsort((y, x))][first_indices + repeat_counts // 2]
        level = np.where(np.repeat(repeat_counts >= 3, repeat_counts), np.repeat(medians, repeat_counts), level)
    # The level is less certain where the neighbors are unusually distant.
    padded_x = np.pad(x, 2, mode="reflect", reflect_type="odd")
    window_span = padded_x[4:] - padded_x[:-4]
    median_span = np.median(window_span)
    return level, noise * np.clip(window_span / (3 * median_span), 1, 100) if median_span > 0 else noise


def _estimate_from_neighbors(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the local level and noise from each point's nearest neighbors."""
    from scipy.spatial import KDTree

    # Many repeats of one input would fill a leaf of the tree, and make the search quadratic.
    x = x + np.random.default_rng(0).normal(scale=1e-9, size=x.shape)
    neighbor_indices = np.asarray(KDTree(x).query(x, min(_NEIGHBOR_COUNT + 1, len(y)), eps=x.shape[1] - 1)[1])[:, 1:]
    level = np.median(y[neighbor_indices], axis=1)
    deviation = _MAD_TO_STD * abs(y - level)
    return level, np.maximum(np.median(deviation[neighbor_indices], axis=1), np.median(deviation))


def _find_steps(x: FloatArray, y: FloatArray, noise: FloatArray, is_outlier: BoolArray) -> FloatArray:
    """Return the size of the step before each point. A smooth curve would take the points beside one for outliers."""
    step, inlier_indices = np.zeros(len(y)), np.flatnonzero(~is_outlier)
    if len(inlier_indices) < 8:
        return step
    inliers = y[inlier_indices]
    change = abs(np.diff(inliers))
    for i in np.flatnonzero(change > _STEP_THRESHOLD * noise[inlier_indices[1:]]):
        before, after = inliers[max(i - 2, 0) : i + 1], inliers[i + 1 : i + 4]
        local_variation = max(np.ptp(before), np.ptp(after)) / 2
        if len(before) == len(after) == 3 and change[i] > _STEP_THRESHOLD * local_variation:
            # Outliers in between may lie on either level, or between the two.
            span = slice(inlier_indices[i], inlier_indices[i + 1] + 1)
            step[span][1:] = abs(np.diff(np.clip(y[span], *sorted((before[-1], after[0])))))
    # A step cannot lie between repeats of one x, so it is moved before the first of them.
    return np.bincount(np.searchsorted(x, x), step, len(x)) * (x > x[0]) if step.any() else step


def _find_dropouts(x: FloatArray, y: FloatArray, step: FloatArray) -> BoolArray:
    """Mark the segments between steps that lie far outside the rest, such as a run of −9999.

    A nearer segment is a layer, and repeats at one x are a feature of the curve. A segment at either end may be a
    lasting change, unless it is constant.
    """
    low, median, high = np.quantile(y, [0.1, 0.5, 0.9])
    segment_index = np.cumsum(step > 0)
    is_dropout = np.bincount(segment_index, abs(y - median) <= _STEP_THRESHOLD * (high - low)) == 0
    is_dropout &= np.bincount(segment_index, np.diff(x, prepend=-np.inf) > 0) >= 3
    for end_index in (0, segment_index[-1]):
        is_dropout[end_index] &= np.ptp(y[segment_index == end_index]) == 0 < high - low
    return np.asarray(is_dropout[segment_index])
