"""The keys and the measurements of a sheet, which decide whether it belongs with another."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import isnan

import numpy as np

from geosieve.quantities import Match, recognise
from geosieve.quantities.headers import split_unit, split_words
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.roles.measurements import is_densely_sampled
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, ObjectArray

KEY_QUANTITIES = ("site", "hole", "depth", "sample")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SheetSchema:
    """One sheet's table.

    Attributes:
        key_columns: The column of each of the `KEY_QUANTITIES` that the sheet has.
        measurements: The quantity of each measured column, or its normalized header if that is unknown.
        known_count: The number of known quantities with at least three values.
        number_count: The number of numeric cells.
    """

    name: str
    table: Table
    key_columns: Mapping[str, Hashable]
    measurements: Mapping[Hashable, str]
    known_count: int
    number_count: int

    @property
    def rank(self) -> tuple[int, int]:
        """The sheet with the highest rank is the main one."""
        return self.known_count, self.number_count

    def is_numeric(self, column: Hashable) -> bool:
        """Return whether the reader parsed `column` as numbers."""
        return _is_numeric(self.table, column)

    def get_cells(self, column: Hashable, factor: float = 1.0) -> ObjectArray:
        """Return each cell as text that is equal for equal values on any sheet, or None if it is empty."""
        if not self.is_numeric(column):
            labels = self.table.frame[column].tolist()
            return np.array([label.casefold() if isinstance(label, str) else None for label in labels], object)
        parsed = self.table.get_numeric_column(column)
        values = enumerate((parsed.values * factor).tolist())
        return np.array(
            [parsed.raw_text.get(row) if isnan(value) else f"{value:.12g}" for row, value in values], object
        )

    def has_layout_of(self, other: SheetSchema) -> bool:
        """Return whether both sheets hold the same tests, as the sheets of two holes do."""
        own, others = set(self.measurements.values()), set(other.measurements.values())
        if not own or not others:
            return False
        is_similar = 3 * len(own & others) >= 2 * len(own | others)
        # The sheet of one hole may omit the tests that were not done in it.
        is_subset = self.key_columns.keys() == other.key_columns.keys() and (own <= others or others <= own)
        return is_similar or (is_subset and "hole" not in self.key_columns and "depth" in self.key_columns)

    def is_related_to(self, other: SheetSchema) -> bool:
        """Return whether the sheet holds results that can be stacked with those of `other`, or joined to them."""
        if not self.measurements or self._is_copy_of(other):
            return False
        shared_keys = self.key_columns.keys() & other.key_columns.keys()
        is_joinable = not (shared_keys.isdisjoint(("depth", "sample")) or self._is_sounding() or other._is_sounding())
        return is_joinable or self.has_layout_of(other)

    def _get_values(self, column: Hashable) -> FloatArray:
        return self.table.get_numeric_column(column).values

    def _is_sounding(self) -> bool:
        if (column := self.key_columns.get("depth")) is None:
            return False
        depth = self._get_values(column) * (get_conversion_factor(self.table.get_unit(column) or "", "m") or 1)
        return is_densely_sampled(depth, depth)

    def _is_copy_of(self, other: SheetSchema) -> bool:
        """Return whether `other` repeats every measurement of this sheet beside further ones, as derived data do."""
        column_by_name = {name: column for column, name in reversed(list(other.measurements.items()))}
        return len(self.measurements) < len(other.measurements) and all(
            name in column_by_name
            and np.array_equal(self._get_values(column), other._get_values(column_by_name[name]), equal_nan=True)
            for column, name in self.measurements.items()
        )


def _is_numeric(table: Table, column: Hashable) -> bool:
    return table.frame[column].dtype.kind in "fi" or column in table.provenance.parsed_columns


def describe_sheets(tables: Mapping[str, Table]) -> list[SheetSchema]:
    """Return the schema of each sheet. A header has one meaning, which is the one inferred on most sheets."""
    votes: dict[Hashable, Counter[Match | None]] = {}
    for table in tables.values():
        for column in table.frame.columns.tolist():
            match = table.get_match(column)
            votes.setdefault(column, Counter())[match if match and match.evidence else None] += len(table.frame)
    schemas = []
    for name, table in tables.items():
        matches: dict[Hashable, Match | None] = {
            column: votes[column].most_common(1)[0][0] or recognise(column, table.provenance.units.get(column))
            for column in table.frame.columns.tolist()
            if len(votes[column]) > 1
        }
        unified = Table(table.frame, replace(table.provenance, matches=matches)) if matches else table
        schemas.append(describe_sheet(name, unified))
    return schemas


def describe_sheet(name: str, table: Table) -> SheetSchema:
    """Return the schema of the sheet `name`."""
    key_columns: dict[str, Hashable] = {}
    measurements: dict[Hashable, str] = {}
    known, number_count = set(), 0
    for column in table.frame.columns.tolist():
        match = table.get_match(column)
        quantity = match.quantity if match and match.certain else None
        if quantity and quantity.name in KEY_QUANTITIES:
            key_columns.setdefault(quantity.name, column)
        if not _is_numeric(table, column):
            continue
        count = int(np.count_nonzero(~np.isnan(table.get_numeric_column(column).values)))
        number_count += count
        if quantity and quantity.unit and count > 2:
            known.add(quantity.name)
        if quantity is None:
            if count:
                measurements[column] = " ".join(split_words(split_unit(column)[0]))
        elif quantity.role in ("measurement", "stress"):
            measurements[column] = quantity.name
    return SheetSchema(
        name=name,
        table=table,
        key_columns=key_columns,
        measurements=measurements,
        known_count=len(known),
        number_count=number_count,
    )
