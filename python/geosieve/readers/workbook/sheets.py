"""Reads the cells of each sheet of a workbook as they are displayed."""

import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.errors import wrap_parser_errors
from geosieve.readers.grid.cells import Grid
from geosieve.readers.workbook.xlsx import Address, SheetDetails, XlsxPackage
from geosieve.tables.cell_column import CellColumn
from geosieve.tables.cell_parser import UNCACHED_FORMULA_TEXT

_ODS_PERCENTAGE = re.compile(rb'office:value-type="percentage"([^>]*?) office:value="([-+.\deE]+)"')


class Workbook:
    """An Excel or OpenDocument file. It is opened by content, because a suffix such as .xls is often wrong.

    Attributes:
        sheet_names: Every worksheet, in order.
        visible_sheet_names: The worksheets that are not hidden.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._package: XlsxPackage | None = None
        self._is_ods = False
        limits.check_byte_count(path.name, path.stat().st_size, limits.MAX_OTHER_FILE_BYTES)
        content = io.BytesIO(path.read_bytes())
        with wrap_parser_errors(path, "a workbook"):
            if content.read(2) == b"PK":
                content = self._inspect_archive(zipfile.ZipFile(content)) or content
            try:
                content.seek(0)
                self._book = CalamineWorkbook.from_filelike(content)
            except PasswordError:
                raise DataError(f"{path.name} is protected by a password. Save a copy without one.") from None
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheet_names = [sheet.name for sheet in sheets]
        self.visible_sheet_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def _inspect_archive(self, archive: zipfile.ZipFile) -> io.BytesIO | None:
        """Check the unpacked size and open the XML parts. Return an ods file with its percentages as displayed."""
        unpacked_size = sum(member.file_size for member in archive.infolist())
        limits.check_byte_count(f"Unpacked, {self._path.name}", unpacked_size, limits.MAX_UNPACKED_WORKBOOK_BYTES)
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            self._package = XlsxPackage(archive)
        self._is_ods = "content.xml" in names
        if not self._is_ods or not _ODS_PERCENTAGE.search(xml := archive.read("content.xml")):
            return None
        replacement = b'office:value-type="float"%b office:value="%.12g"'
        xml = _ODS_PERCENTAGE.sub(lambda match: replacement % (match[1], 100 * float(match[2])), xml)
        with zipfile.ZipFile(scaled := io.BytesIO(), "w") as copy:
            for name in dict.fromkeys(names):
                copy.writestr(name, xml if name == "content.xml" else archive.read(name))
        return scaled

    def read_grid(self, name: str) -> Grid:
        """Return the cells of the sheet `name`."""
        with wrap_parser_errors(self._path, "a workbook"):
            package = self._package
            details = package.inspect_sheet(name) if package else SheetDetails(percent_cells=[], uncached_cells=[])
            if details.rows and details.columns:
                self._check_size(name, len(details.rows), len(details.columns))
            book = CalamineWorkbook.from_filelike(details.compacted) if details.compacted else self._book
            sheet = book.get_sheet_by_name(name, load_merged_cells=not self._is_ods)
            self._check_size(name, sheet.height, sheet.width)
            rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
            merges = [] if self._is_ods else sheet.merged_cell_ranges
        first_row, first_column = sheet.start or (0, 0)
        columns: list[list[object]] = [
            [cell.value if type(cell) is CellError else cell for cell in column] for column in zip(*rows, strict=True)
        ]
        sheet_rows = (details.rows or range(first_row + len(rows)))[first_row : first_row + len(rows)]
        sheet_columns = (details.columns or range(first_column + len(columns)))[first_column:][: len(columns)]

        for row, column in _find_cells(details.uncached_cells, sheet_rows, sheet_columns):
            columns[column][row] = UNCACHED_FORMULA_TEXT
        percent_rows: dict[int, list[int]] = {}
        for row, column in _find_cells(details.percent_cells, sheet_rows, sheet_columns):
            if type(value := columns[column][row]) in (int, float) and isinstance(value, int | float):
                columns[column][row] = float(f"{100 * value:.15g}")
                percent_rows.setdefault(column, []).append(row)
        merged_rows: dict[int, list[tuple[int, int]]] = {}
        for start, (last_sheet_row, _) in merges:
            for row, column in _find_cells([start], sheet_rows, sheet_columns):
                merged_rows.setdefault(column, []).append((row, bisect_right(sheet_rows, last_sheet_row) - 1))
        return Grid(
            file_name=self._path.name,
            sheet=name,
            columns=[CellColumn.from_objects(column) for column in columns],
            lines=np.array(sheet_rows, np.int64) + 1,
            field_indices=sheet_columns,
            merged_rows=merged_rows,
            percent_rows={column: np.array(rows) for column, rows in percent_rows.items()},
        )

    def _check_size(self, name: str, row_count: int, column_count: int) -> None:
        limits.check_cell_count(f"{self._path.name}, sheet {name}", row_count, column_count, limits.MAX_WORKBOOK_CELLS)


def _find_cells(addresses: list[Address], sheet_rows: Sequence[int], sheet_columns: Sequence[int]) -> list[Address]:
    """Return the grid row and column of those `addresses` that lie in the grid."""
    cells = []
    for sheet_row, sheet_column in addresses:
        row, column = bisect_left(sheet_rows, sheet_row), bisect_left(sheet_columns, sheet_column)
        if sheet_row in sheet_rows[row : row + 1] and sheet_column in sheet_columns[column : column + 1]:
            cells.append((row, column))
    return cells
