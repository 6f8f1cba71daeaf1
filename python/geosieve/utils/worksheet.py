"""Builds worksheets in which every value keeps its type: text never becomes a formula, a link or a number."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geosieve._core.workbook import render_workbook
from geosieve.utils.value_class import value_class

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 1_048_576, 16_384
# Excel keeps 15 significant digits, so a longer integer is written as text.
_MAX_EXACT_INTEGER = 10**15 - 1
_WIDTH_SAMPLE_SIZE = 200
# Excel counts days from here, apart from the two months before the leap day that it wrongly gives to 1900.
_EPOCH, _FIRST_REGULAR_DATE = datetime(1899, 12, 30), datetime(1900, 3, 1)
_NATIVE_TYPES = frozenset({float, str, bool, type(None)})


@value_class
class Style:
    """The appearance of a cell. A color is 0xRRGGBB."""

    is_bold: bool = False
    is_italic: bool = False
    is_underlined: bool = False
    is_struck_out: bool = False
    is_wrapped: bool = False
    is_top_aligned: bool = False
    is_right_aligned: bool = False
    has_bottom_border: bool = False
    border_color: int | None = None
    fill_color: int | None = None
    number_format: str | None = None


@dataclass(frozen=True, slots=True)
class _Date:
    serial_number: float


type _Cell = float | str | bool | _Date | None


@value_class
class _Column:
    values: Sequence[_Cell]
    style: Style | None
    width: float
    is_hidden: bool = False
    choices: Sequence[str] = ()


@dataclass(slots=True)
class Worksheet:
    """A sheet that is filled column by column, under a header row.

    Attributes:
        cells: The row index, column index, value and style of single cells, which replace those of `columns`.
        notes: The row index, column index and text of each note.
        row_heights: Row indices, with heights in points.
        table_row_count: If it is set, the header is frozen, filters this many rows, and is printed on each page.
    """

    name: str
    columns: list[_Column] = field(default_factory=list)
    cells: list[tuple[int, int, _Cell, Style | None]] = field(default_factory=list)
    notes: list[tuple[int, int, str]] = field(default_factory=list)
    row_heights: list[tuple[int, float]] = field(default_factory=list)
    table_row_count: int | None = None

    def write_cell(self, row_index: int, column_index: int, value: Any, style: Style | None = None) -> None:
        """Write one value as its own type."""
        self.cells.append((row_index, column_index, _convert_cell(value), style))

    def add_column(
        self,
        heading: Hashable,
        values: Iterable[Any],
        *,
        unit_suffix: str = "",
        style: Style | None = None,
        width: float | None = None,
        is_hidden: bool = False,
        choices: Sequence[str] = (),
    ) -> None:
        """Append a column. `unit_suffix` is shown by the heading's number format, so the heading is unchanged.

        Args:
            style: That of the cells, including the empty ones.
            width: In characters. By default it fits the first values.
            choices: The entries of a drop-down list in each cell.
        """
        values = list(values)
        first_values, suffix = values[:_WIDTH_SAMPLE_SIZE], unit_suffix.replace('"', "")[:30]
        heading_style = Style(
            is_bold=True,
            has_bottom_border=True,
            fill_color=0xEEF1F4,
            is_right_aligned=any(type(value) in (int, float) and math.isfinite(value) for value in first_values),
            number_format=f'@"{suffix}"' if suffix else None,
        )
        self.write_cell(0, len(self.columns), heading, heading_style)
        text_length = max((len(str(value)) for value in first_values if isinstance(value, str | date)), default=0)
        if not _NATIVE_TYPES.issuperset(map(type, values)):
            values = list(map(_convert_cell, values))
        width = width or min(max(len(f"{heading}{suffix}") + 5, text_length + 2, 10), 70)
        self.columns.append(_Column(values=values, style=style, width=width, is_hidden=is_hidden, choices=choices))

    def finish_table(self, row_count: int, footnote: str = "") -> None:
        """Make the columns a table of `row_count` rows."""
        self.table_row_count = row_count
        if footnote:
            self.write_cell(row_count + 2, 0, footnote)

    def write_paragraphs(self, paragraphs: Iterable[str]) -> None:
        """Fill the sheet with text, one paragraph in each row."""
        self.columns.append(_Column(values=(), style=None, width=120))
        for row_index, paragraph in enumerate(paragraphs):
            self.write_cell(row_index, 0, paragraph, Style(is_wrapped=True, is_top_aligned=True))
            self.row_heights.append((row_index, 15 * (len(paragraph) // 115 + 1)))


@dataclass(slots=True)
class Workbook:
    """The sheets of a workbook, in order."""

    sheets: list[Worksheet] = field(default_factory=list)

    def add_sheet(self, name: str) -> Worksheet:
        """Append an empty sheet, and return it."""
        self.sheets.append(Worksheet(name))
        return self.sheets[-1]


@contextmanager
def create_workbook(path: Path, title: str) -> Iterator[Workbook]:
    """Yield a workbook, and write it to `path` unless the block fails."""
    workbook = Workbook()
    yield workbook
    path.write_bytes(render_workbook(title, workbook.sheets))


def _convert_cell(value: Any) -> _Cell:
    if type(value) in _NATIVE_TYPES:
        cell: _Cell = value
        return cell
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return float(value) if abs(int(value)) <= _MAX_EXACT_INTEGER else str(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, date) and value.year >= 1900:
        moment = datetime.combine(value, value.time() if isinstance(value, datetime) else datetime.min.time())
        return _Date((moment - _EPOCH) / timedelta(days=1) - (moment < _FIRST_REGULAR_DATE))
    return str(value)
