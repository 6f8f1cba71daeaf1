"""The leading rows of a table, in the forms that role inference needs, and the matches found so far."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.quantities import QUANTITIES, Match, recognise
from geosieve.quantities.headers import split_unit
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import CellKind
from geosieve.tables.provenance import Provenance
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray

_MAX_ROW_COUNT = 20_000
# Samples and tests of one type also come in runs, as where coring follows boring.
_METHOD_HEADER = re.compile(r"typ|tipo|method|sampl|remark|comment|note|date|lab|operator|qualit", re.IGNORECASE)
_METHOD_CODES = frozenset(
    {"B", "LB", "BLK", "C", "D", "U", "UT", "U100", "UD", "P", "W", "ES", "S", "SS", "ST", "SPT", "UU", "CU", "CD"}
)


class TableSample:
    """The first rows of a table. Inference relies on their order, so they are consecutive.

    Attributes:
        open_columns: The columns whose match may be changed: those with a text header and no match from the reader.
    """

    def __init__(self, frame: pd.DataFrame, provenance: Provenance) -> None:
        self._frame = frame if len(frame) <= _MAX_ROW_COUNT else frame.iloc[:_MAX_ROW_COUNT]
        self._provenance = provenance
        self._numbers: dict[Hashable, FloatArray | None] = {}
        self._labels: dict[Hashable, tuple[IntArray, list[object]]] = {}
        self.row_count = len(self._frame)
        columns: list[Hashable] = list(frame.columns)
        self.matches = {
            column: provenance.matches[column]
            if column in provenance.matches
            else recognise(column, provenance.units.get(column))
            for column in columns
        }
        self.open_columns = [
            column
            for column in columns
            if isinstance(column, str) and column not in provenance.matches and column not in provenance.descriptive
        ]

    def get_name(self, column: Hashable, *, is_certain: bool = True) -> str | None:
        """Return the name of the column's quantity, if the match has this certainty."""
        match = self.matches[column]
        return match.quantity.name if match and match.certain == is_certain else None

    def find_columns(self, *names: str) -> list[Hashable]:
        """Return the columns that certainly hold one of the quantities `names`."""
        return [column for column in self.matches if self.get_name(column) in names]

    def list_unknown_columns(self) -> list[str]:
        """Return the open columns with no certain match."""
        return [column for column in self.open_columns if self.get_name(column) is None]

    def get_unit(self, column: Hashable) -> str | None:
        """Return the stated unit of a column. A dash in a units row states none."""
        unit = self._provenance.units.get(column)
        return unit if unit and unit != "-" else split_unit(column)[1] if isinstance(column, str) else None

    def get_metre_factor(self, column: Hashable) -> float | None:
        """Return the factor to metres, if the stated unit of a column is a length."""
        return get_conversion_factor(self.get_unit(column) or "", "m")

    def assign(self, column: Hashable, name: str, evidence: str) -> None:
        """Record that `column` certainly holds the quantity `name`."""
        quantity, unit = QUANTITIES[name], self.get_unit(column)
        factor = get_conversion_factor(unit, quantity.unit) if unit else None
        self.matches[column] = Match(quantity, True, unit, factor, evidence=evidence)

    def reject(self, column: Hashable) -> None:
        """Record that the values of `column` contradict its header."""
        match = self.matches[column]
        self.matches[column] = match and replace(match, certain=False)

    def get_numbers(self, column: Hashable) -> FloatArray | None:
        """Return the values of a mostly numeric column, with NaN for anything but a finite number, or else None."""
        if column not in self._numbers:
            values = self._parse_numbers(column)
            if values is not None:
                # Larger values would overflow in sums and products.
                is_usable = np.abs(values) < 1e100
                values = np.where(is_usable, values, np.nan) if is_usable.any() else None
            self._numbers[column] = values
        return self._numbers[column]

    def get_labels(self, column: Hashable) -> tuple[IntArray, list[object]]:
        """Return each row's index among the column's distinct values, -1 where it is empty, and those values."""
        if column not in self._labels:
            series = self._frame[column]
            if series.dtype == object:
                # A cell may be unhashable.
                series = series.map(str, na_action="ignore")
            codes, distinct = pd.factorize(series)
            self._labels[column] = codes, distinct.tolist()
        return self._labels[column]

    def holds_methods(self, column: str) -> bool:
        """Return whether a column gives the type of each sample or test, or a remark on it."""
        return bool(_METHOD_HEADER.search(column)) or _METHOD_CODES.issuperset(self.get_labels(column)[1])

    def find_changes(self, columns: list[Hashable]) -> BoolArray:
        """Return which rows differ from the previous row in any of `columns`. The first row does."""
        is_change = np.arange(self.row_count) == 0
        for column in columns:
            is_change[1:] |= np.diff(self.get_labels(column)[0]) != 0
        return is_change

    def find_hole_starts(self) -> BoolArray:
        """Return which rows start a hole, a sounding or a site."""
        return self.find_changes(self.find_columns("site", "hole"))

    def _parse_numbers(self, column: Hashable) -> FloatArray | None:
        if parsed := self._provenance.parsed_columns.get(column):
            return parsed.values[: self.row_count]
        series = self._frame[column]
        if not isinstance(series, pd.Series) or series.dtype.kind not in "fiuO":
            return None
        if series.dtype.kind != "O":
            return series.to_numpy(np.float64, na_value=np.nan)
        cells = CellColumn.from_series(series)
        if cells.count_kind(CellKind.NUMBER) <= cells.count_kind(CellKind.TEXT):
            return None
        return np.where(np.isnan(cells.comma_values), cells.point_values, cells.comma_values)


def compute_steps(values: FloatArray, is_start: BoolArray) -> FloatArray:
    """Return the differences between consecutive values within each run of rows that `is_start` begins."""
    is_present = ~np.isnan(values)
    run_indices = np.cumsum(is_start)[is_present]
    steps: FloatArray = np.diff(values[is_present])[run_indices[1:] == run_indices[:-1]]
    return steps


def is_counter(values: FloatArray, is_start: BoolArray) -> bool:
    """Return whether whole numbers advance by at most 1 within each run, from 0 or 1 if any of them repeats."""
    present = values[~np.isnan(values)]
    if (present != np.rint(present)).any():
        return False
    steps = compute_steps(values, is_start)
    is_restart = (steps < 0) & (len(steps) == len(present) - 1) & (present[len(present) - len(steps) :] <= 1)
    steps = steps[~is_restart]
    if len(steps) < 5 or steps.min() < 0 or steps.max() != 1:
        return False
    return bool(steps.min() == 1 or (present.min() in (0, 1) and steps.sum() >= 3))
