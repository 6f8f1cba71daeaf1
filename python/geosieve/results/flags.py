"""Builds the list of flagged cells from the statistical flags and the rule violations, and ranks it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from geosieve.methods.base import FlagExplanations
from geosieve.methods.reasons import describe_ratios
from geosieve.preprocessing.data import PreparedData
from geosieve.results.data import CellEstimates, FlaggedCells
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray, ObjectArray
from geosieve.utils.records import create_object_array, select_records

# Another cell of the row is considered for a swap above this probability.
_MIN_SWAP_PROBABILITY = 0.2


@dataclass(frozen=True, slots=True)
class _Texts:
    """For each flagged cell, the fields of `FlaggedCells` that describe it."""

    reason: ObjectArray
    summary: ObjectArray
    spans_rows: BoolArray
    is_rule: BoolArray


def build_flags(
    data: PreparedData, cells: CellEstimates, explanations: FlagExplanations, row_probability: FloatArray | None
) -> FlaggedCells:
    """List the cells that `cells.flag` or a rule marks, in row order. `cells` has every model column.

    Args:
        explanations: The method's texts for the cells of `cells.flag`, in row order.
        row_probability: Under a method that ranks rows, the probability that is listed for each row's cells.
    """
    names = data.column_names
    is_flagged = cells.flag.copy()
    for violation in data.violations:
        is_flagged[violation.row_indices, names.index(violation.column)] = True
    indices = rows, columns = np.nonzero(is_flagged)
    is_statistical, is_impossible = cells.flag[indices], data.is_impossible[indices]
    texts = _add_violations(data, rows, columns, is_statistical, _describe_cells(data, cells, indices, explanations))

    probability = cells.probability[indices] if row_probability is None else row_probability[rows]
    # The cells of a violated relation share the probability that the model has not assigned to any of them.
    is_in_relation = texts.is_rule & ~is_impossible
    assigned = np.nan_to_num(probability)
    unassigned = np.maximum(1 - np.bincount(rows, assigned * is_in_relation), 0)[rows]
    shared = assigned + unassigned / np.maximum(np.bincount(rows, is_in_relation), 1)[rows]
    site_labels = data.grouping.site_labels.to_numpy()
    return FlaggedCells(
        row_index=rows,
        variable=create_object_array(names)[columns],
        value=_get_reported_values(data, indices),
        probability=np.where(is_impossible, 1.0, np.where(is_in_relation, shared, probability)),
        expected=cells.expected[indices],
        lower=cells.lower[indices],
        upper=cells.upper[indices],
        is_rule=texts.is_rule,
        is_impossible=is_impossible,
        is_statistical=is_statistical,
        reason=texts.reason,
        summary=texts.summary,
        spans_rows=texts.spans_rows,
        share=None if row_probability is None else cells.probability[indices],
        site=None if data.columns.site is None else site_labels[data.grouping.site_index_by_row[rows]],
    )


def rank_flags(flags: FlaggedCells) -> FlaggedCells:
    """Sort by probability, then by how far the value is outside its range, then by row."""
    with np.errstate(all="ignore"):
        nearest_bound = np.where(flags.value > flags.expected, flags.upper, flags.lower)
        distance = np.log(flags.value / flags.expected) / np.log(nearest_bound / flags.expected)
    order = np.lexsort([flags.row_index, -np.nan_to_num(distance, nan=np.inf), -flags.probability])
    return select_records(flags, order)


def _get_reported_values(data: PreparedData, indices: tuple[IntArray, ...]) -> FloatArray:
    """Return the value of each cell, or the limit of a censored one."""
    values: FloatArray = np.where(np.isnan(data.values[indices]), data.limit[indices], data.values[indices])
    return values


def _describe_cells(
    data: PreparedData, cells: CellEstimates, indices: tuple[IntArray, ...], explanations: FlagExplanations
) -> _Texts:
    """Give each cell the method's reason, or else a swap with another suspect cell of its row, or else its ratio."""
    rows, columns = indices
    ratios = describe_ratios(
        _get_reported_values(data, indices), cells.expected[indices], cells.lower[indices], cells.upper[indices]
    )
    reasons = _describe_swaps(cells, rows, columns, data.column_names, ratios)
    for index in np.flatnonzero(columns >= len(data.variables)).tolist():
        name = str(data.column_names[columns[index]]).strip()
        reasons[index] = f"the trend value {name} does not fit its row's measurements; it is {ratios[index]}"
    summaries = np.full(len(rows), "", object)
    explained = np.flatnonzero(cells.flag[indices])
    if explanations.reasons is not None:
        reasons[explained] = np.where(explanations.reasons == "", reasons[explained], explanations.reasons)
    if explanations.summaries is not None:
        summaries[explained] = explanations.summaries
    return _Texts(reasons, summaries, summaries != "", np.zeros(len(rows), bool))


def _describe_swaps(
    cells: CellEstimates, rows: IntArray, columns: IntArray, names: Sequence[Hashable], reasons: ObjectArray
) -> ObjectArray:
    is_suspect = cells.probability[rows] > _MIN_SWAP_PROBABILITY
    is_suspect[np.arange(len(rows)), columns] = False
    flag_indices, other_columns = np.nonzero(is_suspect)

    def fits_range(values: FloatArray, cell: tuple[IntArray, IntArray]) -> BoolArray:
        offset = 0.5 * cells.expected[cell]
        return (values > 1.5 * cells.lower[cell] - offset) & (values < 1.5 * cells.upper[cell] - offset)

    own, other = (rows[flag_indices], columns[flag_indices]), (rows[flag_indices], other_columns)
    is_swapped = fits_range(cells.value[own], other) & fits_range(cells.value[other], own)
    phrases = create_object_array([f"fits if swapped with {str(name).strip()}" for name in names])
    reasons = reasons.copy()
    reasons[flag_indices[is_swapped]] = phrases[other_columns[is_swapped]]
    return reasons


def _add_violations(
    data: PreparedData, rows: IntArray, columns: IntArray, is_statistical: BoolArray, statistical: _Texts
) -> _Texts:
    """Describe each violating cell by the first rule that makes it impossible, or else the first that it violates."""
    names = data.column_names
    flat_indices = rows * len(names) + columns
    texts = select_records(statistical, np.arange(len(rows)))
    for violation in sorted(data.violations, key=lambda violation: not violation.is_impossible):
        flag_indices = np.searchsorted(flat_indices, violation.row_indices * len(names) + names.index(violation.column))
        is_new = ~texts.is_rule[flag_indices]
        reasons = np.broadcast_to(np.array(violation.reasons, dtype=object), is_new.shape)[is_new]
        flag_indices = flag_indices[is_new]
        texts.is_rule[flag_indices] = True
        texts.summary[flag_indices] = violation.summary or ("" if violation.is_impossible else reasons)
        texts.spans_rows[flag_indices] = bool(violation.summary)
        texts.reason[flag_indices] = reasons
        for index in flag_indices[is_statistical[flag_indices]].tolist():
            cause = statistical.reason[index]
            texts.reason[index] += f" This value is the suspect: {cause}{'' if cause[-1] in '.?' else '.'}"
    return texts
