"""Builds the mixture's input from prepared data: bounds, rounding, boreholes and facts about the quantities."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve._core.mixture import find_intervals
from geosieve.models.inputs import ModelInput
from geosieve.models.mixture.context import InputContext, TrendKind
from geosieve.preprocessing.columns import get_quantity
from geosieve.preprocessing.data import PreparedData
from geosieve.quantities import QUANTITIES
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.cell_status import CellStatus

# On the model's scale, soil varies by about this much. A rounded value with a narrower interval is treated as exact.
_MIN_INTERVAL_WIDTH = 0.15
# Equal rows with this many uncapped numbers are copies.
_MIN_COPY_NUMBER_COUNT = 3


def find_hole_column(table: Table, candidates: list[Hashable]) -> Hashable | None:
    """Return the first of `candidates` that names boreholes."""
    return next((name for name in candidates if _get_quantity_name(table, name) == "hole"), None)


def build_mixture_input(data: PreparedData) -> tuple[ModelInput, InputContext]:
    """Return the model's input, with each censored cell at its limit, and its context."""
    model_input, table = data.model_input, data.table
    has_limit = np.isfinite(model_input.limit)
    if has_limit.any():
        model_input = replace(model_input, y=np.where(has_limit, model_input.limit, model_input.y))
    hole_keys = None
    if (hole := find_hole_column(table, list(data.columns.context))) is not None:
        hole_keys = np.where(
            table.frame[hole].isna(), np.uint64(0), table.get_labels(hole).get_row_hashes() | np.uint64(1)
        )
    return model_input, InputContext(
        trend_kinds=[_get_trend_kind(table, trend) for trend in data.columns.trends],
        is_logarithmic=[_is_logarithmic(data, name) for name in data.variables],
        typical_ranges=[_get_typical_range(data, name) for name in data.variables],
        intervals=_build_intervals(data),
        hole_keys=hole_keys,
    )


def _get_quantity_name(table: Table, name: Hashable) -> str | None:
    match = table.get_match(name)
    return match.quantity.name if match else None


def _get_trend_kind(table: Table, trend: list[Hashable]) -> TrendKind:
    match = table.get_match(trend[0]) if trend else None
    if match and match.quantity.name == "elevation":
        return "elevation"
    return "depth" if match and match.quantity.role in ("depth", "stress") else "other"


def _is_logarithmic(data: PreparedData, name: Hashable) -> bool:
    """A recognized quantity has the asinh scale only because it reaches zero. Most of its values are far above."""
    scale_name = data.scales[name].name
    return scale_name == "log" or (scale_name == "asinh" and get_quantity(data.table, name) is not None)


def _get_typical_range(data: PreparedData, name: Hashable) -> tuple[float, float] | None:
    """An unstated unit is assumed to be the quantity's own."""
    match = data.table.get_match(name)
    if not (match and match.certain and (bounds := match.quantity.typical_range or match.quantity.usual_range)):
        return None
    lower, upper = data.scales[name].forward(np.array(bounds, float) / (match.factor or 1))
    return float(np.fmax(lower, -np.inf)), float(upper)


def _find_implied_intervals(values: FloatArray, model_input: ModelInput) -> FloatArray | None:
    """Return the bounds of capped and rounded `values`. The copies of an extreme row are no evidence of a cap."""
    intervals = find_intervals(values, model_input.group_offsets)
    if intervals is None:
        return None
    rows = np.flatnonzero(np.isinf(intervals).any(axis=(1, 2)))
    is_uncapped = np.isfinite(values[rows]) & ~np.isinf(intervals[rows]).any(axis=2)
    rows = rows[is_uncapped.sum(axis=1) + np.isfinite(model_input.trend[rows]).sum(axis=1) >= _MIN_COPY_NUMBER_COUNT]
    if not len(rows):
        return intervals
    groups = np.searchsorted(model_input.group_offsets, rows, side="right")
    hashes = pd.util.hash_pandas_object(
        pd.DataFrame(np.column_stack([groups, model_input.trend[rows], values[rows]])), index=False
    )
    _, first_indices, inverse = np.unique(hashes.to_numpy(), return_index=True, return_inverse=True)
    originals = rows[first_indices[inverse]]
    if (originals == rows).all():
        return intervals
    distinct_values = values.copy()
    distinct_values[rows[originals != rows]] = np.nan
    if (intervals := find_intervals(distinct_values, model_input.group_offsets)) is not None:
        intervals[rows] = intervals[originals]
    return intervals


def _build_intervals(data: PreparedData) -> FloatArray | None:
    """Return `InputContext.intervals`: the stated bounds, and the caps and rounding that the values show."""
    model_input, variable_count = data.model_input, len(data.variables)
    values = np.where(np.isfinite(model_input.y), data.values[model_input.input_row_index, :variable_count], np.nan)
    intervals = _find_implied_intervals(values, model_input)
    is_spt = [(quantity := get_quantity(data.table, name)) and quantity.name == "spt_n" for name in data.variables]
    if intervals is None:
        if not any(is_spt) and np.isnan(model_input.limit).all():
            return None
        intervals = np.full((*values.shape, 2), np.nan)

    lower, upper = intervals[..., 0], intervals[..., 1]
    for column, name in enumerate(data.variables):
        if is_spt[column]:
            is_capped = np.isin(values[:, column], QUANTITIES["spt_n"].caps)
            lower[is_capped, column], upper[is_capped, column] = values[is_capped, column], np.inf
        rows = np.flatnonzero(~np.isnan(lower[:, column]))
        # A lower bound outside the domain of a logarithm is no bound.
        intervals[rows, column] = np.fmax(data.scales[name].forward(intervals[rows, column]), -np.inf)
    intervals[upper < lower + _MIN_INTERVAL_WIDTH] = np.nan
    for status, bound, other_bound, infinity in (
        (CellStatus.LEFT_CENSORED, upper, lower, -np.inf),
        (CellStatus.RIGHT_CENSORED, lower, upper, np.inf),
    ):
        is_censored = model_input.status == status
        bound[is_censored], other_bound[is_censored] = model_input.limit[is_censored], infinity
    return model_input.restore_input_order(intervals)
