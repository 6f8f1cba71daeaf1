"""Resolves each decision to a cell, and applies the exclusions and corrections to the table.

A cell is identified by its content, never by its index: the measured value, and other columns of its row.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from geosieve.errors import DataError
from geosieve.preprocessing.columns import resolve_column
from geosieve.preprocessing.dependent_values import recalculate_dependent_values
from geosieve.preprocessing.moved_cells import RELATIVE_TOLERANCE, find_moved_cells
from geosieve.preprocessing.quantity_columns import list_quantity_columns
from geosieve.readers.decisions import Decision, format_cell
from geosieve.tables.cell_parser import ParsedColumn, parse_cell
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray, ObjectArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class


@value_class
class ResolvedDecision:
    """A decision and its cell, or else the `problem` that prevented it from being applied.

    Attributes:
        finding: Set after the analysis, if the decision is about a finding and not a cell. `row_index` is then −1.
        is_derived: The user did not give the decision. It recalculates a value from corrected ones.
    """

    decision: Decision
    column: Hashable = None
    row_index: int = -1
    problem: str = ""
    finding: Finding | None = None
    is_derived: bool = False


class _Candidates(NamedTuple):
    """The cells that a decision fits, or the reason why it fits none."""

    column: Hashable
    row_indices: tuple[int, ...] = ()
    problem: str = ""


def resolve_decisions(table: Table, decisions: Sequence[Decision]) -> list[ResolvedDecision]:
    """Find the cell of each decision that has one, and append the corrections of dependent values."""
    if not decisions:
        return []
    finder = _CellFinder(table)
    # Identical rows cannot be distinguished, so the same decision written once for each of them covers them all.
    keys = [(finder.find_cells(decision), decision.action, str(decision.corrected)) for decision in decisions]
    written_counts, used_counts = Counter(keys), Counter[object]()
    resolved: list[ResolvedDecision] = []
    decision_by_cell: dict[tuple[Hashable, int], Decision] = {}
    cell_counts = Counter(candidates for candidates, _, _ in keys)
    found_cells = {
        index: (candidates.column, candidates.row_indices[0])
        for index, (candidates, _, _) in enumerate(keys)
        if len(candidates.row_indices) == cell_counts[candidates] and not decisions[index].finding
    }
    value_decisions = {index: decision for index, decision in enumerate(decisions) if not decision.finding}
    moved_cells = find_moved_cells(table, value_decisions, found_cells)
    decision_by_cell |= {(field.column, field.row_index): decision for field, decision in moved_cells.values()}
    for index, (decision, key) in enumerate(zip(decisions, keys, strict=True)):
        if index in moved_cells:
            field, applied = moved_cells[index]
            resolved.append(ResolvedDecision(decision=applied, column=field.column, row_index=field.row_index))
            continue
        if decision.finding:
            resolved.append(ResolvedDecision(decision=decision))
            continue
        (column, row_indices, problem), *_ = key
        if not problem and len(row_indices) > written_counts[key]:
            problem = f"{len(row_indices)} rows fit it. Add a column that tells them apart"
        if problem:
            resolved.append(ResolvedDecision(decision=decision, problem=problem))
            continue
        row_index = row_indices[used_counts[key] % len(row_indices)]
        used_counts[key] += 1
        if (other := decision_by_cell.setdefault((column, row_index), decision)) is not decision:
            raise DataError(
                f"{other.location} and {decision.location} both decide on the same value. Remove one of them."
            )
        resolved.append(ResolvedDecision(decision=decision, column=column, row_index=row_index))
    return resolved + _derive_corrections(table, resolved)


def _derive_corrections(table: Table, decisions: Sequence[ResolvedDecision]) -> list[ResolvedDecision]:
    corrections = {
        (each.row_index, each.column): each.decision.corrected for each in select_applied(decisions, "correct")
    }
    decided_cells = {(each.row_index, each.column) for each in select_applied(decisions, "keep", "exclude", "correct")}
    derived = []
    for dependent in recalculate_dependent_values(table, corrections, decided_cells):
        decision = Decision(
            location="A recalculation",
            variable=str(dependent.column),
            value=f"{dependent.old_value:.12g}",
            row_keys={},
            action="correct",
            corrected=dependent.new_value,
            reason=dependent.reason,
        )
        derived.append(
            ResolvedDecision(decision=decision, column=dependent.column, row_index=dependent.row_index, is_derived=True)
        )
    return derived


def select_applied(decisions: Sequence[ResolvedDecision], *actions: str) -> list[ResolvedDecision]:
    """Return the decisions that were applied to a cell and have one of these actions."""
    return [resolved for resolved in decisions if resolved.row_index >= 0 and resolved.decision.action in actions]


def apply_decisions(table: Table, decisions: Sequence[ResolvedDecision]) -> Table:
    """Return `table` with corrected cells replaced and excluded cells empty. Its frame is unchanged."""
    if not decisions:
        return table
    edits: dict[Hashable, dict[int, float]] = {}
    for resolved in select_applied(decisions, "exclude", "correct"):
        edits.setdefault(resolved.column, {})[resolved.row_index] = resolved.decision.corrected
    columns = {column: _edit_column(table.get_numeric_column(column), values) for column, values in edits.items()}
    return table.replace_columns(columns, notes=describe_problems(decisions))


def describe_problems(decisions: Sequence[ResolvedDecision]) -> list[str]:
    """Return a note on each decision that was not applied."""
    return [f"{each.decision.location} was not applied: {each.problem}." for each in decisions if each.problem]


def _edit_column(parsed: ParsedColumn, new_values: dict[int, float]) -> ParsedColumn:
    row_indices = list(new_values)
    values, status, limit = parsed.values.copy(), parsed.status.copy(), parsed.limit.copy()
    values[row_indices] = list(new_values.values())
    status[row_indices] = np.where(np.isnan(values[row_indices]), CellStatus.MISSING, CellStatus.OBSERVED)
    limit[row_indices] = np.nan
    raw_text = {row_index: text for row_index, text in parsed.raw_text.items() if row_index not in new_values}
    return ParsedColumn(values=values, status=status, limit=limit, raw_text=raw_text)


def has_row_labels(table: Table) -> bool:
    """Return whether the index names the rows, rather than counting them."""
    index = table.frame.index
    return not (index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))))


class _CellFinder:
    """Searches a table for the cells of decisions, and caches the work on each column."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._has_row_labels = has_row_labels(table)
        self._get_column = cache(self._resolve_heading)
        self._get_sorted_values = cache(self._sort_values)
        self._get_rows_by_text = cache(self._index_raw_text)
        self._get_labels = cache(self._read_labels)

    def find_cells(self, decision: Decision) -> _Candidates:
        column = self._get_column(decision.variable)
        if column is None:
            return _Candidates(None, problem=f"there is no column {decision.variable!r}")
        row_keys = {name: text for name, text in decision.row_keys.items() if self._get_column(name) != column}
        if self._get_column("status") is None:
            row_keys.pop("status", None)
        row_number = ""
        if not self._has_row_labels and self._get_column("row") is None:
            row_number = row_keys.pop("row", "")
        row_indices = self._find_value(column, decision.value)
        for heading, text in row_keys.items():
            if (labels := self._get_labels(heading)) is None:
                return _Candidates(column, problem=f"there is no column {heading!r} to find its row by")
            row_indices = [row_index for row_index in row_indices if _matches_text(labels[row_index], text)]
        if not row_indices:
            conditions = "".join(f", {heading} = {text}" for heading, text in row_keys.items())
            return _Candidates(column, problem=f"no row has {decision.variable} = {decision.value}{conditions}")
        # A row number changes when rows move, so it can only confirm a value that no other row has.
        is_confirmed = len(row_indices) == 1 and _matches_text(row_indices[0], row_number)
        if not row_keys and len(self._table.frame.columns) > 1 and not is_confirmed:
            problem = "nothing in it identifies the row for certain. Add columns such as the hole and depth"
            return _Candidates(column, problem=problem)
        return _Candidates(column, tuple(row_indices))

    def _resolve_heading(self, heading: str) -> Hashable:
        try:
            return resolve_column(self._table, heading)
        except DataError:
            # `Result.outliers` can serve as the decisions, and names its key columns by their quantity.
            columns = list_quantity_columns(self._table, heading)
            return columns[0] if len(columns) == 1 else None

    def _read_labels(self, heading: str) -> ObjectArray | None:
        frame = self._table.frame
        if heading not in frame.columns and self._has_row_labels and heading in ("row", str(frame.index.name)):
            return frame.index.to_flat_index().to_numpy(object)
        return None if (column := self._get_column(heading)) is None else frame[column].to_numpy(object)

    def _sort_values(self, column: Hashable) -> tuple[FloatArray, IntArray]:
        values = self._table.get_numeric_column(column).values
        order = np.argsort(values, kind="stable")
        return values[order], order

    def _index_raw_text(self, column: Hashable) -> dict[str, list[int]]:
        rows_by_text: dict[str, list[int]] = {}
        for row_index, text in self._table.get_numeric_column(column).raw_text.items():
            rows_by_text.setdefault(text.strip(), []).append(row_index)
        return rows_by_text

    def _find_value(self, column: Hashable, text: str) -> list[int]:
        # A bound can be written as a plain number, as the blow count of a refusal is.
        text_rows = self._get_rows_by_text(column).get(text, [])
        if math.isnan(value := parse_cell(text).value):
            return text_rows
        values, order = self._get_sorted_values(column)
        lower, upper = sorted([value * (1 - RELATIVE_TOLERANCE), value * (1 + RELATIVE_TOLERANCE)])
        number_rows = order[np.searchsorted(values, lower) : np.searchsorted(values, upper, "right")].tolist()
        return sorted(number_rows) or text_rows


def _matches_text(cell: object, text: str) -> bool:
    """Return whether a cell reads as `text`. An integer is an identifier, so it must agree in every digit."""
    cell_text = format_cell(cell)
    if cell_text == text:
        return True
    actual, expected = parse_cell(cell_text).value, parse_cell(text).value
    if isinstance(cell, str):
        # A spreadsheet turns the text "7" into the number 7.0, but "1.10" is not "1.1".
        return actual == expected and cell_text == f"{actual:.15g}"
    is_close = not expected.is_integer() and math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE)
    return actual == expected or is_close
