"""Builds a copy of the input with the decisions applied, the flagged cells replaced and no rule violated."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from geosieve.preprocessing.decisions import select_applied
from geosieve.preprocessing.derived_columns import MAX_HOLDING_MISFIT
from geosieve.preprocessing.rules import check_rules, list_equalities
from geosieve.results.data import ResultData
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.records import create_object_array, select_records

_DECIDED = "your decision"
_ESTIMATED = "flagged, and replaced by its expected value"
_RECALCULATED = "recalculated from the other cells of its row"
_EMPTIED = "emptied, since it violates a rule and nothing shows its correct value"


def build_cleaned_frames(data: ResultData) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cleaned copy of the input, and one row for each cell that was replaced."""
    cleaner = _Cleaner(data)
    cleaner.replace_flagged_cells()
    cleaner.recalculate_derived_cells()
    cleaner.empty_unresolved_cells()

    table, names = data.measured_table, cleaner.names
    frame = table.frame.drop(columns=list(data.added_columns))
    is_replaced = cleaner.reasons != ""
    for index in np.flatnonzero(is_replaced.any(axis=0)).tolist():
        is_numeric = pd.api.types.is_numeric_dtype(frame[names[index]])
        column = frame[names[index]].to_numpy(dtype=float if is_numeric else object, na_value=np.nan, copy=True)
        column[is_replaced[:, index]] = cleaner.values[is_replaced[:, index], index]
        frame[names[index]] = column
    counts = zip(names, is_replaced.sum(axis=0).tolist(), strict=True)
    frame.attrs["replaced"] = {str(name): count for name, count in counts if count}

    cells = rows, columns = np.nonzero(is_replaced)
    variables = create_object_array(names)[columns]
    replacements = {
        "row": table.frame.index[rows].to_flat_index(),
        "variable": variables,
        "value": _stack_values(table, names)[cells],
        "replacement": cleaner.values[cells],
        "reason": cleaner.reasons[cells],
        "source": table.format_sources(rows, variables),
    }
    return frame, pd.DataFrame(replacements)


def _stack_values(table: Table, names: Sequence[Hashable]) -> FloatArray:
    return np.column_stack([table.get_numeric_column(name).values for name in names])


class _Cleaner:
    """The values of the model's columns, and then of any other column with a decision, as they are being cleaned.

    A cell with a decision is never changed again.
    """

    def __init__(self, data: ResultData) -> None:
        self._data = data
        decisions = select_applied(data.decisions, "keep", "exclude", "correct")
        self.names = list(dict.fromkeys([*data.plan.columns.model_columns, *(each.column for each in decisions)]))
        self.values = _stack_values(data.table, self.names)
        self.reasons = np.full(self.values.shape, "", object)
        self._measured_values = _stack_values(data.measured_table, self.names)
        self._is_decided = np.zeros(self.values.shape, bool)
        for resolved in decisions:
            cell = resolved.row_index, self.names.index(resolved.column)
            self._is_decided[cell] = True
            self.reasons[cell] = "" if resolved.decision.action == "keep" else _DECIDED
        # The flagged cells of a violated relation, in which the model suspects none.
        self._is_unresolved = np.zeros(self.values.shape, bool)

    def replace_flagged_cells(self) -> None:
        flags = self._data.flags
        columns = np.array([self.names.index(name) for name in flags.variable], np.intp)
        # A rule that knows the correct value gives it with no range.
        is_known = ~np.isnan(flags.expected) & np.isnan(flags.lower)
        is_replaced = ~flags.is_rule | flags.is_impossible | flags.is_statistical | is_known
        replaced = select_records(flags, is_replaced)
        new_values = np.full(self.values.shape, np.nan)
        is_selected = np.zeros(self.values.shape, bool)
        new_values[replaced.row_index, columns[is_replaced]] = replaced.expected
        is_selected[replaced.row_index, columns[is_replaced]] = True
        self._set_cells(is_selected, new_values, _ESTIMATED)
        self._is_unresolved[flags.row_index[~is_replaced], columns[~is_replaced]] = True

    def recalculate_derived_cells(self) -> None:
        """Recalculate each derived cell that followed its operands before they were replaced, or contradicted them."""
        plan = self._data.plan
        equalities = list_equalities(self._data.table, plan.columns.model_columns)
        # One derived column can be an operand of another, as PI is of LI.
        for relation in [*equalities, *plan.derived_relations] * 2:
            members, derived = list(relation.column_indices), relation.derived_index
            was_followed = relation.compute_misfit(self._measured_values) < MAX_HOLDING_MISFIT
            is_changed = self.reasons[:, members] != ""
            is_contradicted = (self._is_unresolved[:, members] | is_changed).all(axis=1)
            is_stale = (was_followed & is_changed.any(axis=1)) | is_contradicted
            is_selected = np.zeros(self.values.shape, bool)
            is_selected[:, derived] = is_stale & (relation.compute_misfit(self.values) > 1e-9)
            new_values = relation.compute_derived_values(self.values)
            self._set_cells(is_selected, new_values[:, None], _RECALCULATED)

    def empty_unresolved_cells(self) -> None:
        """Empty the cells of a rule that is still violated: the estimates among them first, then the others."""
        is_row_changed = (self.reasons != "").any(axis=1, keepdims=True)
        self._set_cells(self._is_unresolved & ~is_row_changed, np.nan, _EMPTIED)
        self._set_cells(self._find_violations() & (self.reasons != ""), np.nan, _EMPTIED)
        self._set_cells(self._find_violations(), np.nan, _EMPTIED)

    def _find_violations(self) -> BoolArray:
        columns = {name: ParsedColumn.from_values(self.values[:, index]) for index, name in enumerate(self.names)}
        is_violated = np.zeros(self.values.shape, bool)
        report = check_rules(self._data.table.replace_columns(columns), self._data.plan.rule_statistics)
        for violation in report.violations:
            is_violated[violation.row_indices, self.names.index(violation.column)] = True
        # A relation that includes a kept or corrected cell has been accepted.
        return is_violated & ~(is_violated & self._is_decided).any(axis=1, keepdims=True)

    def _set_cells(self, is_selected: BoolArray, new_values: FloatArray | float, reason: str) -> None:
        is_selected = is_selected & ~self._is_decided
        self.values = np.where(is_selected, new_values, self.values)
        self.reasons[is_selected] = reason
        self.reasons[is_selected & np.isnan(self.values)] = _EMPTIED
