"""Finds the columns of depth, hole, elevation and coordinates from the order of their values."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from geosieve.quantities.headers import split_words
from geosieve.tables.roles.measurements import is_densely_sampled
from geosieve.tables.roles.sample import TableSample, compute_steps, is_counter
from geosieve.utils.array_types import BoolArray, FloatArray

_DEPTH_STEM = re.compile(r"dept|dpth|tiefe|teufe|diepte|prof[ou]nd|djup|dybde|derinli|syvyys|glebok|hloubk|глубин|深")
_WATER_STEM = re.compile(r"water|wasser|\bgw|nappe|agua|freatic|vann|vatten|yeralti|вод|水|total|final|max")
_DEPTH_QUANTITIES = ("depth", "sample_top", "layer_top")
# A measurement in random order increases in every one of 7 steps with a probability of 1 in 40,320.
_MIN_STEP_COUNT = 7
_MIN_INCREASING_FRACTION = 0.9
_MAX_HOLE_CANDIDATES = 8
_MIN_GRID_COORDINATE = 10_000


class _DepthCandidate(NamedTuple):
    """The fields before `column` rank the candidates."""

    has_depth_header: bool
    has_length_unit: bool
    preference: int
    column: Hashable
    is_decreasing: bool


def infer_depth_and_hole(sample: TableSample) -> None:
    """Assign a column that increases within each hole as the depth, and one that marks its restarts as the hole."""
    holes = [] if sample.find_columns("hole") else _list_hole_candidates(sample)
    if not sample.find_columns("depth"):
        is_start = sample.find_hole_starts()
        partitions = [is_start, *(is_start | sample.find_changes([hole]) for hole in holes)]
        needs_header = bool(sample.find_columns("effective_stress", "elevation")) or _is_curve(sample)
        candidates = [
            candidate
            for column in sample.open_columns
            if (candidate := _assess_depth(sample, column, partitions))
            and (candidate.has_depth_header or candidate.has_length_unit or not needs_header)
        ]
        if best := max(candidates, key=lambda candidate: candidate[:3], default=None):
            direction = "decreases" if best.is_decreasing else "increases"
            evidence = (
                "its header and its values fit one" if best.has_depth_header else f"it {direction} down each hole"
            )
            sample.assign(best.column, "elevation" if best.is_decreasing else "depth", evidence)
    _infer_hole(sample, holes)


def _is_curve(sample: TableSample) -> bool:
    """Return whether the table is a time series or a single variable, whose increase does not indicate a depth."""
    is_start, variable_count = sample.find_changes([]), 0
    for column in sample.matches:
        if (values := sample.get_numbers(column)) is None:
            continue
        if sample.get_name(column) == "elapsed_time":
            return True
        variable_count += not is_counter(values, is_start)
    return variable_count < 2


def _list_hole_candidates(sample: TableSample) -> list[Hashable]:
    """Return the columns of labels or whole numbers in which each value forms one run of rows, or nearly so."""
    candidates: list[Hashable] = []
    for column in sample.open_columns:
        name, guess = sample.get_name(column), sample.matches[column]
        if name not in (None, "identifier") or sample.get_unit(column):
            continue
        values = sample.get_numbers(column)
        if values is not None and (np.nanmax(values % 1) > 0 or (guess and guess.quantity.role == "measurement")):
            continue
        codes, labels = sample.get_labels(column)
        run_count = np.count_nonzero(sample.find_changes([column]))
        is_filled = 10 * np.count_nonzero(codes < 0) <= sample.row_count
        pair_count = len(np.unique(np.cumsum(sample.find_hole_starts()) * len(labels) + codes))
        if is_filled and len(labels) > 1 and run_count <= min(1.25 * pair_count, sample.row_count / 2):
            candidates += [] if sample.holds_methods(column) else [column]
    # A label is a likelier name of a hole than a number is.
    return sorted(candidates, key=lambda column: sample.get_numbers(column) is not None)[:_MAX_HOLE_CANDIDATES]


def _has_depth_header(sample: TableSample, column: str) -> bool:
    match = sample.matches[column]
    if match and match.quantity.name in _DEPTH_QUANTITIES:
        return "log" not in split_words(column)
    header = " ".join(split_words(column))
    return match is None and bool(_DEPTH_STEM.search(header)) and not _WATER_STEM.search(header)


def _assess_depth(sample: TableSample, column: str, partitions: list[BoolArray]) -> _DepthCandidate | None:
    """Return the evidence that `column` is a depth or an elevation, or None if it is neither."""
    has_header, factor = _has_depth_header(sample, column), sample.get_metre_factor(column)
    match = sample.matches[column]
    if not has_header and match and (match.certain or match.quantity.name not in ("elevation", "base_depth")):
        return None
    # Millimetres are the unit of grain sizes and of displacements.
    has_length_unit = factor is not None and (has_header or factor > 0.001)
    if (sample.get_unit(column) and not has_length_unit) or (values := sample.get_numbers(column)) is None:
        return None
    present = values[~np.isnan(values)]
    if present.min() == present.max() or (2 * len(present) < sample.row_count and not has_header):
        return None
    min_step_count = 2 if has_header or has_length_unit else _MIN_STEP_COUNT
    increasing = max(_measure_increase(values, is_start, min_step_count) for is_start in partitions)
    decreasing = max(_measure_increase(-values, is_start, min_step_count) for is_start in partitions)
    is_positive = bool(np.quantile(present, 0.1) >= 0)
    if has_header:
        # "z", "top" and "from" mean other things too. They need a unit of length, or increasing values.
        is_explicit = has_length_unit or bool(_DEPTH_STEM.search(" ".join(split_words(column))))
        if not (is_explicit or max(increasing, decreasing) >= 0.75):
            return None
        is_decreasing = decreasing >= _MIN_INCREASING_FRACTION or not is_positive
        return _DepthCandidate(True, has_length_unit, int(increasing >= 0.75), column, is_decreasing)
    if not has_length_unit and any(is_counter(values, is_start) for is_start in partitions):
        # Depths of 1, 2, 3 in each hole cannot be told from sample numbers, but serve as the trend either way.
        restarts = np.count_nonzero(np.diff(present) < 0) > 0 and (np.diff(present) != 0).all()
        return _DepthCandidate(False, False, 1, column, False) if restarts and increasing == 1 else None
    if increasing >= _MIN_INCREASING_FRACTION and is_positive and np.median(present) * (factor or 1) < 5000:
        return _DepthCandidate(False, has_length_unit, 2 if increasing >= 0.98 else 0, column, False)
    is_regular = len(np.unique(np.round(np.diff(present), 6))) <= len(present) / 4
    if decreasing >= _MIN_INCREASING_FRACTION and (has_length_unit or match or is_regular):
        return _DepthCandidate(False, has_length_unit, -1, column, True)
    return None


def _measure_increase(values: FloatArray, is_start: BoolArray, min_step_count: int) -> float:
    """Return the fraction of the nonzero steps within runs that are positive, or 0 if there are too few to judge."""
    steps = compute_steps(values, is_start)
    step_count = np.count_nonzero(steps)
    # Steps in different runs are independent, which makes a chance increase likelier.
    if step_count < min_step_count + 3 * (np.count_nonzero(is_start) > 1 and min_step_count > 2):
        return 0.0
    if 3 * step_count < len(steps):
        return 0.0
    rises, drops = steps[steps > 0], -steps[steps < 0]
    # Where no column names the holes, the depth restarts with a drop of several steps.
    if len(rises) >= 3 * len(drops) and len(rises) >= 12:
        drops = drops[drops < max(2.5 * np.median(rises), 0.4 * (np.nanmax(values) - np.nanmin(values)))]
    return len(rises) / (len(rises) + len(drops))


def _infer_hole(sample: TableSample, candidates: list[Hashable]) -> None:
    depths = sample.find_columns("depth") or sample.find_columns("elevation")
    if not candidates or not depths or (depth := sample.get_numbers(depths[0])) is None:
        return
    direction = 1 if sample.get_name(depths[0]) == "depth" else -1
    is_site_start = sample.find_hole_starts()
    steps = direction * np.diff(depth)
    is_break = steps < 0
    if is_densely_sampled(depth * (sample.get_metre_factor(depths[0]) or 1), depth):
        # Successive pushes of a cone down one hole are separated by gaps.
        is_break |= steps > 2.5 * np.nanmedian(steps)
    is_restart = np.append([False], is_break) & ~is_site_start

    def score_candidate(column: Hashable) -> float:
        is_change = sample.find_changes([column]) & ~is_site_start
        shared_count = np.count_nonzero(is_change & is_restart)
        return int(shared_count) / max(int(np.count_nonzero(is_change | is_restart)), 1)

    best = max((column for column in candidates if column not in depths), key=score_candidate, default=None)
    if best is not None and score_candidate(best) >= 0.6:
        sample.assign(best, "hole", "the depth restarts or jumps wherever it changes")


def infer_other_positions(sample: TableSample) -> None:
    """Assign the base of each interval, further measures of depth, and grid coordinates."""
    unknown = {
        column: values
        for column in sample.list_unknown_columns()
        if (not sample.get_unit(column) or sample.get_metre_factor(column))
        and (values := sample.get_numbers(column)) is not None
    }
    depths = sample.find_columns("depth")
    if unknown and depths and (depth := sample.get_numbers(depths[0])) is not None:
        is_start = sample.find_hole_starts() | np.append(False, np.diff(depth) < 0)
        for column, values in unknown.items():
            if name := _relate_to_depth(sample, column, values, depth, is_start):
                sample.assign(column, name, f"it follows {str(depths[0]).strip()}")
    grid_columns = [column for column, values in unknown.items() if _is_grid_coordinate(column, values)]
    if len(grid_columns) == 2 or len(grid_columns) + len(sample.find_columns("easting", "northing")) == 2:
        for column, name in zip(grid_columns, ("easting", "northing"), strict=False):
            sample.assign(column, name, "its values are large and nearly equal")


def _relate_to_depth(
    sample: TableSample, column: str, values: FloatArray, depth: FloatArray, is_start: BoolArray
) -> str | None:
    """Return "base_depth" or "elevation" if `column` is one of those, given the depth."""
    guess = sample.matches[column]
    if guess and guess.quantity.role in ("measurement", "stress"):
        return None
    has_header = _has_depth_header(sample, column) or (guess is not None and guess.quantity.name == "base_depth")
    is_paired = ~np.isnan(values + depth)
    offsets = (values - depth)[is_paired]
    if has_header and len(offsets) and np.ptp(values[is_paired]) > 0:
        return "base_depth" if np.mean(offsets >= 0) >= 0.8 or _DEPTH_STEM.search(column.lower()) else None
    depth_steps = compute_steps(np.where(is_paired, depth, np.nan), is_start)
    steps = compute_steps(np.where(is_paired, values, np.nan), is_start)[depth_steps > 0]
    depth_steps = depth_steps[depth_steps > 0]
    if len(steps) < 5:
        return None
    if np.mean(np.abs(steps + depth_steps) <= 0.02 * depth_steps + 0.011 * (depth_steps > 0.1)) >= 0.9:
        return "elevation"
    # A base lies between its own top and the next, and a corrected depth just above the penetration length.
    thicknesses = offsets[offsets > 0]
    is_base = len(thicknesses) >= 0.9 * len(offsets) and np.median(thicknesses) <= 1.001 * np.median(depth_steps)
    is_corrected = np.mean(np.abs(offsets) <= 0.03 * np.abs(depth[is_paired]) + 0.02) >= 0.95
    is_tracking = np.mean(steps > 0) >= 0.9 and 0.8 < steps.sum() / depth_steps.sum() < 1.25
    return "base_depth" if is_tracking and (is_base or is_corrected) else None


def _is_grid_coordinate(column: str, values: FloatArray) -> bool:
    present = values[~np.isnan(values)]
    median = np.median(present)
    # A national grid has large coordinates, of which a site spans a small part.
    tolerance = 0.5 if split_words(column)[:1] in (["x"], ["y"], ["e"], ["n"]) else 0.01
    return bool(median >= _MIN_GRID_COORDINATE and np.quantile(np.abs(present - median), 0.9) < tolerance * median)
