"""Converts a grid to a table with named, typed columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.quantities import Match, recognise
from geosieve.quantities.headers import split_unit
from geosieve.readers.grid.cells import Grid
from geosieve.readers.grid.labels import Labels, fill_down, unify_spellings
from geosieve.readers.grid.layout import Layout, find_layout, remove_side_tables
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import CellKind, ParsedColumn
from geosieve.tables.counters import is_row_counter
from geosieve.tables.location import CellLocation, format_column_letters
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray, ObjectArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.threads import map_columns
from geosieve.utils.value_class import value_class

_NUMBER_WITH_WORD = re.compile(r"[-+]?[\d.,]+ ?([^\W\d][\w/]{0,9})")
# RE2 patterns. The first group is the top of the range.
_LENGTH_UNIT = r"(?: ?(?:m|ft|'|’|′))?"
_DEPTH_RANGE = rf"^([\d.,]+){_LENGTH_UNIT} ?(?:-|–|—|~|～|to|bis|a|à) ?[\d.,]+{_LENGTH_UNIT}$"
_DEPTH_OR_RANGE = rf"{_DEPTH_RANGE}|^([\d.,]+) ?['’′]$"


@value_class
class _Column:
    """The data cells of one column, with its index in the grid and the grid row of each cell."""

    name: str
    index: int
    rows: IntArray
    cells: CellColumn
    unit: str | None
    match: Match | None


@value_class
class _Locator:
    """Returns the sheet and cell, or the line and field, of a value. `grid` is stripped of its cells."""

    grid: Grid
    index_and_rows_by_column: Mapping[Hashable, tuple[int, IntArray]]

    def __call__(self, row_index: int, column: Hashable) -> CellLocation | None:
        if column not in self.index_and_rows_by_column:
            return None
        grid, (index, rows) = self.grid, self.index_and_rows_by_column[column]
        row, line = rows[row_index], int(grid.lines[rows[row_index]])
        fields = grid.aligned_fields.get(line)
        return CellLocation(
            file_name=grid.file_name,
            sheet=grid.sheet,
            line=line,
            field_index=grid.field_indices[index] if fields is None else fields.get(index),
            unit_factor=100.0 if row in grid.percent_rows.get(index, ()) else 1.0,
        )


def convert_grid_to_table(grid: Grid, path: Path) -> Table:
    """Return the table in `grid`, which was read from `path`."""
    grid, notes = remove_side_tables(grid)
    layout = find_layout(grid)
    notes += layout.notes
    columns = _extract_columns(grid, layout, notes)
    locate = _Locator(
        grid=replace(grid, columns=(), widths=None),
        index_and_rows_by_column={column.name: (column.index, column.rows) for column in columns},
    )
    numeric_columns = {column.name: column for column in columns if _is_numeric(column)}
    separator_counts = sum((column.cells.separator_counts for column in numeric_columns.values()), Counter[str]())
    arrays = _convert_labels([column for column in columns if column.name not in numeric_columns], columns[0], notes)
    parsed_columns: dict[Hashable, ParsedColumn] = {}
    for name, column in numeric_columns.items():
        parsed = column.cells.parse(
            lambda row, name=name: f"{locate(row, name)}, column {name}",  # type: ignore[misc]
            column.unit,
            separator_counts,
            column.match.plausible_range if column.match else None,
        )
        arrays[name] = convert_to_frame_values(parsed)
        if parsed.raw_text:
            parsed_columns[name] = parsed
    provenance = Provenance(
        name=path.name,
        path=path,
        format_name="delimited" if grid.sheet is None else "workbook",
        delimiter=grid.delimiter,
        locate=locate,
        units={each.name: each.unit for each in columns if each.unit and each.unit != split_unit(each.name)[1]},
        parsed_columns=parsed_columns,
        notes=notes,
    )
    return Table(pd.DataFrame({column.name: arrays[column.name] for column in columns}, copy=False), provenance)


def convert_to_frame_values(parsed: ParsedColumn) -> ObjectArray:
    """Return a column's numbers with its bounds and invalid text as written. Only missing cells are NaN."""
    texts = {row: text for row, text in parsed.raw_text.items() if parsed.status[row] != CellStatus.MISSING}
    if not texts:
        return parsed.values
    values = parsed.values.astype(object)
    values[list(texts)] = list(texts.values())
    return values


def create_unique_name(name: str, used_names: Container[Hashable]) -> str:
    """Return `name`, followed by a number if it is in use."""
    copy_number, unique_name = 1, name
    while unique_name in used_names:
        copy_number += 1
        unique_name = f"{name} ({copy_number})"
    return unique_name


def _extract_columns(grid: Grid, layout: Layout, notes: list[str]) -> list[_Column]:
    """Return the named or filled columns, with their units. Appends to `notes`."""
    rows = layout.rows
    selector = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
    columns: dict[Hashable, _Column] = {}
    previous_field = None
    for index, (header, unit) in enumerate(zip(layout.header.names, layout.header.units, strict=True)):
        cells, field_index = grid.columns[index].select_rows(selector), grid.field_indices[index]
        if not header and not cells.kinds.any():
            continue
        is_detached = previous_field is not None and field_index > previous_field + 1
        if not header and is_detached and np.count_nonzero(cells.kinds) <= min(2, len(rows) / 3):
            label = field_index + 1 if grid.sheet is None else format_column_letters(field_index)
            notes.append(f"Skipped column {label} of {grid.name}, which has no header and lies outside the table.")
            continue
        previous_field = field_index
        default_name = "row" if not header and _is_written_index(cells) else f"column {field_index + 1}"
        name = create_unique_name(unicodedata.normalize("NFC", header) or default_name, columns)
        column = _Column(name=name, index=index, rows=rows, cells=cells, unit=unit or None, match=recognise(name))
        columns[name] = _resolve_unit(grid, _fill_merged_cells(grid, column), notes)
    return list(columns.values())


def _is_written_index(cells: CellColumn) -> bool:
    """Return whether a column is the increasing index that pandas and R write without a header."""
    values = cells.point_values
    return bool((np.diff(values) > 0).all()) and is_row_counter(values, total_row_count=10**15)


def _fill_merged_cells(grid: Grid, column: _Column) -> _Column:
    """Repeat a merged label or depth in each of its rows. A merged measurement is still one result."""
    is_measurement = column.match is None or column.match.quantity.role == "measurement"
    if not (merges := grid.merged_rows.get(column.index)) or (is_measurement and _is_numeric(column)):
        return column
    source_rows = np.arange(len(grid.lines))
    for first_row, last_row in merges:
        if first_row >= column.rows[0]:
            source_rows[first_row : last_row + 1] = first_row
    rows = source_rows[column.rows]
    return replace(column, rows=rows, cells=grid.columns[column.index].select_rows(rows))


def _resolve_unit(grid: Grid, column: _Column, notes: list[str]) -> _Column:
    """Return the column with its unit, from the header, the number format or the cells. Appends to `notes`."""
    cells, match, name = column.cells, column.match, column.name
    header_unit = split_unit(name)[1]
    # A dash in a units row does not overrule the header.
    unit = (header_unit or column.unit) if column.unit == "-" else (column.unit or header_unit)
    if column.index in grid.percent_rows and 2 * len(grid.percent_rows[column.index]) > cells.count_kind(
        CellKind.NUMBER
    ):
        unit = "%"
    text_count = cells.count_kind(CellKind.TEXT) if len(cells.texts) else 0
    if text_count and _holds_depth_ranges(column, text_count):
        if unit is None and cells.match_texts("['’′]|ft").any():
            unit = "ft"
        if cells.match_texts(_DEPTH_RANGE).any():
            notes.append(f"Each range in {name} was read as its top.")
        cells = cells.replace_texts(_DEPTH_OR_RANGE, r"\1\2")
    elif text_count and match and match.certain and match.quantity.unit and not cells.count_kind(CellKind.NUMBER):
        first_text = cells.get_text(int(np.argmax(cells.is_kind(CellKind.TEXT))))
        if suffix := _NUMBER_WITH_WORD.fullmatch(first_text):
            notes.append(f"{suffix[1]!r} after the numbers in {name} was taken for their unit.")
            cells, unit = cells.replace_texts(rf"^([-+]?[\d.,]+) ?\Q{suffix[1]}\E$", r"\1"), unit or suffix[1]
    cells, unit = cells.apply_unit(unit)
    return replace(column, cells=cells, unit=unit, match=match if unit == header_unit else recognise(name, unit))


def _holds_depth_ranges(column: _Column, text_count: int) -> bool:
    cells, match = column.cells, column.match
    if match:
        return match.quantity.role == "depth" and bool(cells.match_texts(_DEPTH_OR_RANGE).any())
    # Under an unknown header, 1.5-1.95 is a range, but 1-2 may be a sample's name.
    head = cells.select_rows(slice(200))
    if text_count < 4 or not head.get_text(0)[:1].isdigit():
        return False
    is_range = head.match_texts(_DEPTH_RANGE) & head.match_texts(r"[.,'’′]")
    return bool(10 * np.count_nonzero(is_range) >= 7 * np.count_nonzero(head.kinds))


def _is_numeric(column: _Column) -> bool:
    number_count, text_count = column.cells.count_kind(CellKind.NUMBER), column.cells.count_kind(CellKind.TEXT)
    match = column.match
    if not (match and match.certain):
        return number_count >= text_count
    if match.quantity.name == "identifier" and number_count > text_count:
        # ID is also the density index, whose values are fractions.
        return bool(np.nanmedian(np.append(np.abs(column.cells.comma_values[:200]), 1)) < 1)
    return not match.quantity.is_label and bool(number_count or not text_count)


def _convert_labels(columns: list[_Column], first_column: _Column, notes: list[str]) -> dict[str, object]:
    """Return the array of each label column. Appends to `notes`."""

    def get_level(column: _Column) -> int:
        """Return 0 for sites, 1 for holes, 2 for strata and 3 for labels that do not group rows."""
        if column.match is None:
            return 1 if column is first_column else 3
        return {"site": 0, "hole": 1, "stratum": 2}.get(column.match.quantity.name, 3)

    labels_by_name: dict[str, Labels] = {}
    # A label is not carried down into another site or hole.
    is_start = np.zeros(len(first_column.rows), bool)
    for column in sorted(columns, key=get_level):
        labels, level = Labels.from_cells(column.cells), get_level(column)
        if level < 3:
            labels, spelling_notes = unify_spellings(column.name, labels) if column.match else (labels, [])
            labels, fill_notes = fill_down(column.name, labels, is_start, is_stratum=level == 2)
            notes += spelling_notes + fill_notes
        if level < 2:
            is_start[1:] |= labels.codes[1:] != labels.codes[:-1]
        labels_by_name[column.name] = labels
    arrays = map_columns(Labels.to_array, labels_by_name.values(), len(is_start))
    return dict(zip(labels_by_name, arrays, strict=True))
