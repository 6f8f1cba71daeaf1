"""The changes that decisions require in the fields of a source file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.results.data import ResultData
from geosieve.tables.location import CellLocation
from geosieve.utils.value_class import value_class


@value_class
class FieldEdit:
    """A change to one field, in the file's own unit.

    Attributes:
        old_value: What the field must hold now. NaN if that is not a number, or is not known.
        new_value: NaN empties the field.
    """

    location: CellLocation
    old_value: float
    new_value: float
    reason: str


@dataclass(frozen=True, slots=True)
class Change:
    """A field or cell of the copy that differs from the input."""

    source: str
    old: str | float
    new: str | float
    reason: str


def select_edits(data: ResultData) -> list[ResolvedDecision]:
    """Return the exclusions and corrections that were applied, to cells and to the reader's findings."""
    return [each for each in data.decisions if not each.problem and each.decision.action in ("exclude", "correct")]


def iterate_field_edits(data: ResultData, resolved: ResolvedDecision) -> Iterator[FieldEdit]:
    """Yield an edit for each field that states the decided value. Yield none if its location is unknown."""
    decision, table = resolved.decision, data.measured_table
    if resolved.finding is not None:
        # The value of a finding is not in the table, so its correction is already in the unit of its field.
        location, old_value = resolved.finding.location, math.nan
        new_value = decision.corrected * (location.unit_factor if location else 1)
    else:
        location, new_value = table.get_location(resolved.row_index, resolved.column), decision.corrected
        old_value = float(table.get_numeric_column(resolved.column).values[resolved.row_index])
    if location is None or location.line is None or location.field_index is None:
        return
    for each in (location, *location.repeats):
        yield FieldEdit(
            location=each,
            old_value=old_value / each.unit_factor,
            new_value=float(f"{new_value / each.unit_factor:.12g}"),
            reason=decision.reason,
        )
