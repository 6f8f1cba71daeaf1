"""Separates measurements from counters and test settings, and checks recognized headers against the values."""

import re
from collections.abc import Hashable

import numpy as np

from geosieve.quantities.headers import is_marked_effective, split_words
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.roles.sample import TableSample, compute_steps, is_counter
from geosieve.utils.array_types import FloatArray

# Below the water table an effective stress grows by at most about 13 kPa/m, and a total stress by at least 14.
_MIN_TOTAL_STRESS_GRADIENT = 14.0
_MAX_SETTING_LEVELS = 6
_MIN_SOUNDING_READING_COUNT = 100
_MAX_SOUNDING_STEP_METRES = 0.11
# A mechanical cone is read every 0.2 or 0.25 m. Values picked from a sounding are spaced less regularly.
_MIN_MECHANICAL_READING_COUNT = 50
_MAX_MECHANICAL_STEP_METRES = 0.26
# A short push of an electric cone.
_MIN_PUSH_READING_COUNT = 20
_MAX_PUSH_STEP_METRES = 0.051


def reject_contradicted_matches(sample: TableSample) -> None:
    """Withdraw the matches of headers that have a second meaning, if the table shows that meaning."""
    has_grain_sizes = any(re.match(r"d ?[136]0\b", " ".join(split_words(column))) for column in sample.open_columns)
    for column in sample.open_columns:
        name = sample.get_name(column)
        if name == "identifier" and (values := sample.get_numbers(column)) is not None:
            # ID is also the density index. Identifiers are whole numbers, or in order.
            present = values[~np.isnan(values)]
            is_fractional = np.mean(present != np.rint(present)) > 0.5
            if is_fractional and len(present) >= 5 and 0.2 < np.mean(np.diff(present) < 0) < 0.9:
                sample.reject(column)
        elif has_grain_sizes and split_words(column) in (["cu"], ["cc"]) and not sample.get_unit(column):
            # These are the coefficients of uniformity and of curvature.
            sample.reject(column)


def infer_total_stress(sample: TableSample) -> None:
    """Reassign a plain σv as the total stress if another is marked effective, or if its gradient is a unit weight."""
    stresses = sample.find_columns("effective_stress")
    for column in stresses:
        if column not in sample.open_columns or is_marked_effective(column):
            continue
        if any(map(is_marked_effective, stresses)):
            sample.assign(column, "total_stress", "")
        elif _estimate_stress_gradient(sample, column) >= _MIN_TOTAL_STRESS_GRADIENT:
            sample.assign(column, "total_stress", "it increases with depth by the full unit weight of a soil")


def _estimate_stress_gradient(sample: TableSample, column: Hashable) -> float:
    """Return the median ratio of stress to depth over the deepest rows in kPa/m, or NaN if it is unknown."""
    depths, stress, match = sample.find_columns("depth"), sample.get_numbers(column), sample.matches[column]
    if not depths or stress is None or match is None or (depth := sample.get_numbers(depths[0])) is None:
        return np.nan
    depth = depth * (sample.get_metre_factor(depths[0]) or 1)
    # Above the water table, which is usually within 3 m of the surface, the two stresses are equal.
    is_deep = (depth >= max(6.0, float(np.nanquantile(depth, 0.6)))) & ~np.isnan(stress)
    gradient = np.median(stress[is_deep] / depth[is_deep]) * (match.factor or 1) if is_deep.any() else np.nan
    return float(gradient) if gradient < 30 else np.nan


def infer_non_measurements(sample: TableSample) -> None:
    """Assign counters as identifiers, and a few chosen levels or one value per hole as test settings."""
    is_start = sample.find_hole_starts()
    has_holes = bool(sample.find_columns("hole")) and 2 <= np.count_nonzero(is_start) <= sample.row_count / 3
    for column in sample.list_unknown_columns():
        guess, values = sample.matches[column], sample.get_numbers(column)
        if values is None or np.nanmin(values) == np.nanmax(values) or (guess and guess.quantity.role == "measurement"):
            continue
        if not sample.get_unit(column) and is_counter(values, is_start):
            # A counter with no repeats may be the x of a curve. It stays unknown, and is no variable by default.
            if not (np.diff(values) == 1).all():
                sample.assign(column, "identifier", "it counts up")
        elif has_holes and len(steps := compute_steps(values, is_start)) >= 6 and not steps.any():
            sample.assign(column, "test_setting", "it is constant within each hole")
        elif _has_chosen_levels(values[~np.isnan(values)]):
            sample.assign(column, "test_setting", "it takes a few round values")


def infer_elapsed_time(sample: TableSample) -> None:
    """Assign a column with a unit or a header of time, which increases from row to row, as the elapsed time."""
    for column in sample.list_unknown_columns():
        has_time_unit = get_conversion_factor(sample.get_unit(column) or "", "s") is not None
        if has_time_unit or sample.get_name(column, is_certain=False) == "date":
            values = sample.get_numbers(column)
            if values is not None and len(values) > 5 and np.mean(np.diff(values) > 0) >= 0.95:
                sample.assign(column, "elapsed_time", "it is a time that increases from row to row")


def _has_chosen_levels(values: FloatArray) -> bool:
    """Return whether every value is one of a few round, repeated and well separated levels, such as 50, 100, 200."""
    levels, counts = np.unique(values, return_counts=True)
    if not (len(levels) <= _MAX_SETTING_LEVELS and len(values) >= 3 * len(levels) and levels[0] >= 0):
        return False
    # A rare level may be an error, so such a column stays a variable. A single control specimen has the level 0.
    if counts[levels > 0].min() < max(2, len(values) / len(levels) / 4) or levels.tolist() == [0, 1]:
        return False
    is_round = all(float(f"{level:.2g}") == level or level % 25 == 0 for level in levels.tolist())
    # Consecutive integers are counts, unless a design starts them at 0 or 1 and repeats each equally often.
    is_balanced = np.ptp(counts[levels > 0]) == 0 and counts[0] <= counts[-1] and np.count_nonzero(levels) > 1
    is_consecutive = (np.diff(levels) == 1).any() and (levels[0] > 1 or not is_balanced)
    return is_round and not is_consecutive and bool((levels[1:] >= 1.2 * levels[:-1]).all())


def is_densely_sampled(depth_metres: FloatArray, values: FloatArray, *, is_cone: bool = False) -> bool:
    """Return whether `values` are as many and as closely spaced as the readings of a sounding."""
    reading_depths = depth_metres[np.isfinite(depth_metres) & np.isfinite(values)]
    if (reading_count := len(reading_depths)) < _MIN_PUSH_READING_COUNT:
        return False
    steps = np.abs(np.diff(reading_depths))
    if not (step := float(np.median(steps))):
        return False
    if reading_count >= _MIN_SOUNDING_READING_COUNT and step <= _MAX_SOUNDING_STEP_METRES:
        return True
    is_regular = bool(np.mean(np.abs(steps - step) <= 0.1 * step) >= 0.9)
    is_mechanical = reading_count >= _MIN_MECHANICAL_READING_COUNT and step <= _MAX_MECHANICAL_STEP_METRES
    return is_cone and (step <= _MAX_PUSH_STEP_METRES or (is_mechanical and is_regular))


def confirm_cone_channels(sample: TableSample) -> None:
    """Make a doubtful header of a cone channel certain if the column is densely sampled."""
    depths = sample.find_columns("depth") or sample.find_columns("elevation")
    if not depths or (depth := sample.get_numbers(depths[0])) is None:
        return
    for column in sample.list_unknown_columns():
        guess, values = sample.matches[column], sample.get_numbers(column)
        if not guess or not guess.quantity.is_cone_channel or values is None or (guess.unit and not guess.factor):
            continue
        is_new = not sample.find_columns(guess.quantity.name)
        if is_new and is_densely_sampled(depth * (sample.get_metre_factor(depths[0]) or 1), values, is_cone=True):
            sample.assign(column, guess.quantity.name, "it is a channel of a sounding")
