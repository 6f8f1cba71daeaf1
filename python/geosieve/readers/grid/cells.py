"""The cells of a sheet or of a delimited file, before its table has been located."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import CellKind
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.value_class import value_class

_MAX_CITED_ROWS = 5


@value_class
class Grid:
    """A rectangle of cells. Rows and columns are indices into it unless they are called lines or fields.

    Attributes:
        sheet: None for a text file.
        lines: The 1-based line or sheet row of each row.
        field_indices: The 0-based field or sheet column of each column.
        widths: The number of fields in each row of a text file.
        merged_rows: By column, the first and last row of each vertically merged cell.
        percent_rows: By column, the rows whose stored fraction was multiplied by 100, as it is displayed.
        aligned_fields: For a line of aligned text that has empty cells, the field of each column that is not empty.
    """

    file_name: str
    columns: Sequence[CellColumn]
    lines: IntArray
    field_indices: Sequence[int]
    sheet: str | None = None
    delimiter: str | None = None
    widths: IntArray | None = None
    merged_rows: Mapping[int, Sequence[tuple[int, int]]] = field(default_factory=dict)
    percent_rows: Mapping[int, IntArray] = field(default_factory=dict)
    aligned_fields: Mapping[int, Mapping[int, int]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The file, and the sheet if there is one."""
        return self.file_name if self.sheet is None else f"{self.file_name}, sheet {self.sheet}"

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        """The `CellKind` of each cell, with shape (column_count, row_count)."""
        return np.array([column.kinds for column in self.columns], np.int8).reshape(len(self.columns), len(self.lines))

    @cached_property
    def is_number(self) -> BoolArray:
        """Which cells are numbers, with the shape of `kinds`."""
        return np.equal(self.kinds, CellKind.NUMBER.value)

    @cached_property
    def is_text(self) -> BoolArray:
        """Which cells are text other than a marker or a bound, with the shape of `kinds`."""
        return np.equal(self.kinds, CellKind.TEXT.value)

    def get_row_texts(self, row: int) -> list[str]:
        """Return one row as text, with each run of white space replaced by one space."""
        return [" ".join(column.get_text(row).split()) for column in self.columns]

    def iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the text of the cells of each row."""
        for row, line in enumerate(self.lines.tolist()):
            width = None if self.widths is None else self.widths[row]
            yield line, [column.get_text(row) for column in self.columns[:width]]

    def format_rows(self, rows: Sequence[int]) -> str:
        """Return rows as a message names them, such as "lines 3, 9"."""
        noun = ("line" if self.sheet is None else "row") + "s" * (len(rows) > 1)
        remainder = f" and {len(rows) - _MAX_CITED_ROWS:,} more" if len(rows) > _MAX_CITED_ROWS else ""
        return f"{noun} {', '.join(str(self.lines[row]) for row in rows[:_MAX_CITED_ROWS])}{remainder}"


def count_by_row(mask: BoolArray) -> IntArray:
    """Return the number of true cells in each row of a mask with the shape of `Grid.kinds`."""
    counts: IntArray = mask.view(np.int8).sum(axis=0, dtype=np.int8 if len(mask) < 40 else np.int16).astype(np.int16)
    return counts


def count_by_column(mask: BoolArray) -> IntArray:
    """Return the number of true cells in each column of a mask with the shape of `Grid.kinds`."""
    # Without an axis, count_nonzero is ten times as fast.
    return np.array([np.count_nonzero(column) for column in mask], np.int64)
