"""Finds the cell of a decision that was made on an earlier release's table of an AGS file.

There, a row's depth was the top of its sample, its stratum was a code, and every repeat or stage of a result was a
value of its own. Such a decision names a field of the file, which may now belong to another row or column.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from geosieve.readers.decisions import Decision, format_cell
from geosieve.tables.cell_parser import parse_cell
from geosieve.tables.location import CellLocation
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray

# The report shows six significant figures, and a decision may be copied from it.
RELATIVE_TOLERANCE = 6e-6
# The mean of a specimen's stages is rounded to four significant figures.
_MEAN_TOLERANCE = 1e-3
_LABEL_KEYS = frozenset({"site", "hole", "sample", "test"})
_SUCCESSORS = {
    "undrained_strength": ("remoulded_strength", "penetrometer_strength"),
    "friction_angle": ("total_friction_angle",),
    "cohesion": ("total_cohesion",),
}


class Field(NamedTuple):
    """One of the fields that state a cell. Position 0 is the cited field, and the others are its repeats."""

    column: Hashable
    row_index: int
    position: int = 0


def find_moved_cells(
    table: Table, decisions: Mapping[int, Decision], found_cells: Mapping[int, tuple[Hashable, int]]
) -> dict[int, tuple[Field, Decision]]:
    """Return a field for each of `decisions` that names one, with the decision as it applies to the field's cell.

    Args:
        decisions: The decisions on values, by index.
        found_cells: The column and row of those that fit one cell as they are. Such a decision is returned only if
            another one names a different field of its cell.
    """
    if table.provenance.format_name != "ags" or len(found_cells) == len(decisions):
        return {}
    finder = _FieldFinder(table)
    fields_by_cell: dict[tuple[Hashable, int], dict[int, Field]] = {}
    for index in sorted(decisions, key=found_cells.__contains__):
        is_eligible = index not in found_cells or found_cells[index] in fields_by_cell
        if is_eligible and (field := finder.claim_field(decisions[index])):
            fields_by_cell.setdefault((field.column, field.row_index), {})[index] = field
    moved = {}
    for fields in fields_by_cell.values():
        outcome = finder.combine_decisions([(field, decisions[index]) for index, field in fields.items()])
        for index, field in fields.items():
            decision = decisions[index]
            moved[index] = field, replace(decision, action=outcome[0], corrected=outcome[1]) if outcome else decision
    return moved


class _FieldFinder:
    """Searches an AGS table by what each field states, and by the keys that have not changed."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._get_fields = cache(self._list_fields)
        self._get_labels = cache(self._list_labels)
        self._claims: set[tuple[Field, str]] = set()

    def claim_field(self, decision: Decision) -> Field | None:
        """Return the field that `decision` names, or None if no cell fits it or several do.

        A result's field is returned once for each source, so equal decisions take the equal fields of a cell in turn.
        """
        if decision.variable == "depth":
            return self._find_depth(decision)
        candidates = list(self._iterate_fields(decision))
        fields = [field for field in candidates if _is_cited(self._get_locations(field)[field.position], decision)]
        fields = [field for field in fields if self._has_keys(field.row_index, decision, {"site", "hole"})]
        if not fields and not {"sample", "depth"}.isdisjoint(decision.row_keys):
            fields = [field for field in candidates if self._has_keys(field.row_index, decision)]
        fields = [field for field in fields if (field, decision.source) not in self._claims]
        if len({(field.column, field.row_index) for field in fields}) != 1:
            return None
        self._claims.add((fields[0], decision.source))
        return fields[0]

    def combine_decisions(self, decisions: Sequence[tuple[Field, Decision]]) -> tuple[str, float] | None:
        """Return the action and corrected value for the decisions on one cell, or None if none of them changes it.

        An exclusion overrides a correction. A corrected stage changes the mean.
        """
        if any(decision.action == "exclude" for _, decision in decisions):
            return "exclude", math.nan
        corrections = {field.position: each.corrected for field, each in decisions if each.action == "correct"}
        if not corrections:
            return None
        cell = decisions[0][0]
        stages = [location.stated_value for location in self._get_locations(cell)]
        value = self._table.get_numeric_column(cell.column).values[cell.row_index]
        if len(set(stages)) > 1 and math.isclose(sum(stages) / len(stages), value, rel_tol=_MEAN_TOLERANCE):
            corrected_stages = [corrections.get(index, stage) for index, stage in enumerate(stages)]
            return "correct", sum(corrected_stages) / len(stages)
        return "correct", corrections[min(corrections)]

    def _find_depth(self, decision: Decision) -> Field | None:
        """Return the depth of the first row at the decision's sample top, or of the row that has its source line."""
        frame = self._table.frame
        if {"hole", "sample"}.isdisjoint(decision.row_keys) or "sample_top" not in frame.columns:
            return None
        is_at_top = _is_close(frame["sample_top"].to_numpy(), parse_cell(decision.value).value)
        rows = [row_index for row_index in np.flatnonzero(is_at_top).tolist() if self._has_keys(row_index, decision)]

        def has_source_line(row_index: int) -> bool:
            fields = (Field(column, row_index) for column in self._table.provenance.parsed_columns)
            return any(f", line {each.line} (" in decision.source for at in fields for each in self._get_locations(at))

        return Field("depth", next(filter(has_source_line, rows), rows[0])) if rows else None

    def _iterate_fields(self, decision: Decision) -> Iterator[Field]:
        value = parse_cell(decision.value).value
        for column in (decision.variable, *_SUCCESSORS.get(decision.variable, ())):
            if column not in self._table.frame.columns:
                continue
            if math.isnan(value):
                raw_text = self._table.get_numeric_column(column).raw_text
                yield from (Field(column, row_index) for row_index, text in raw_text.items() if text == decision.value)
            else:
                fields, stated_values = self._get_fields(column)
                yield from (fields[index] for index in np.flatnonzero(_is_close(stated_values, value)))

    def _list_fields(self, column: str) -> tuple[list[Field], FloatArray]:
        raw_text = self._table.get_numeric_column(column).raw_text
        fields, stated_values = [], []
        for row_index in range(len(self._table.frame)):
            for position, location in enumerate(self._get_locations(Field(column, row_index))):
                fields.append(Field(column, row_index, position))
                # A zero that is now a bound, or the index of a non-plastic soil, is kept only as text.
                written_value = parse_cell(raw_text[row_index]).value if row_index in raw_text else math.nan
                stated_values.append(location.stated_value if math.isnan(written_value) else written_value)
        return fields, np.array(stated_values)

    def _has_keys(self, row_index: int, decision: Decision, label_keys: Set[str] = _LABEL_KEYS) -> bool:
        frame, keys = self._table.frame, decision.row_keys
        if any(self._get_labels(name)[row_index] != keys[name] for name in keys.keys() & label_keys):
            return False
        depths = [frame[name].iloc[row_index] for name in ("sample_top", "depth") if name in frame.columns]
        return "depth" not in keys or bool(_is_close(np.array(depths), parse_cell(keys["depth"]).value).any())

    def _list_labels(self, column: str) -> list[str]:
        frame = self._table.frame
        return [format_cell(cell) for cell in frame[column].tolist()] if column in frame.columns else [""] * len(frame)

    def _get_locations(self, field: Field) -> tuple[CellLocation, ...]:
        location = self._table.get_location(field.row_index, field.column)
        return () if location is None else (location, *location.repeats)


def _is_close(values: FloatArray, value: float) -> BoolArray:
    return np.abs(values - value) <= RELATIVE_TOLERANCE * abs(value)


def _is_cited(location: CellLocation, decision: Decision) -> bool:
    """Return whether the decision's source names this line and heading, under whatever file name."""
    return decision.source.endswith(f", line {location.line} ({location.heading})")
