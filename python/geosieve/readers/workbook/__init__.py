"""Reads Excel and OpenDocument workbooks: one sheet, or every sheet of test results as one table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosieve.errors import DataError, NoResultsError
from geosieve.readers.grid.cells import Grid
from geosieve.readers.grid.convert import convert_grid_to_table
from geosieve.readers.workbook.join import join_sheets
from geosieve.readers.workbook.logs import attach_log, is_log
from geosieve.readers.workbook.schema import SheetSchema, describe_sheets
from geosieve.readers.workbook.sheets import Workbook
from geosieve.tables.cell_parser import UNCACHED_FORMULA_TEXT
from geosieve.tables.table import Table


def read_workbook(path: Path, sheet: str | int | None) -> Table:
    """Return the table on `sheet`, given by name or by 0-based index, or by default those of all related sheets."""
    book = Workbook(path)
    if sheet is not None:
        return _convert_sheet(book.read_grid(_resolve_sheet(path, book.sheet_names, sheet)), path)
    tables: dict[str, Table] = {}
    failures: list[tuple[int, DataError]] = []
    for name in book.visible_sheet_names:
        grid = book.read_grid(name)
        try:
            tables[name] = _convert_sheet(grid, path)
        except NoResultsError:
            continue
        except DataError as error:
            failures.append((int(np.count_nonzero(grid.is_number)), error))
    schemas = describe_sheets(tables)
    main = max(schemas, key=lambda schema: schema.rank, default=None)
    # An error in the largest sheet must not leave a smaller one to stand for the workbook.
    if failures and (main is None or max(size for size, _ in failures) >= main.number_count):
        raise max(failures, key=lambda failure: failure[0])[1]
    if main is None:
        detail = "no visible sheet has a table of numbers"
        raise NoResultsError(f"{path.name} holds no test results: {detail}.", detail)
    return _combine_sheets(main, schemas, [f"A sheet was not read: {error}" for _, error in failures])


def iterate_sheet_grids(path: Path) -> Iterator[Grid]:
    """Yield the cells of each sheet."""
    book = Workbook(path)
    return map(book.read_grid, book.sheet_names)


def _convert_sheet(grid: Grid, path: Path) -> Table:
    table = convert_grid_to_table(grid, path)
    parsed_columns = table.provenance.parsed_columns.items()
    if not (names := [str(name) for name, each in parsed_columns if UNCACHED_FORMULA_TEXT in each.raw_text.values()]):
        return table
    note = (
        f"Formulas in {', '.join(names)} of {grid.name} have no saved value, and were not assessed. "
        "Open the workbook in a spreadsheet program and save it."
    )
    return Table(table.frame, replace(table.provenance, notes=[*table.notes, note]))


def _resolve_sheet(path: Path, names: list[str], sheet: str | int) -> str:
    if isinstance(sheet, str):
        similar = [name for name in names if name.strip().casefold() == sheet.strip().casefold()]
        if similar:
            return sheet if sheet in similar else similar[0]
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise DataError(f"{path.name} has no sheet {sheet!r}. Its sheets are {', '.join(map(repr, names))}.")


def _belongs_with(schema: SheetSchema, main: SheetSchema) -> bool:
    return schema.is_related_to(main) and (schema.has_layout_of(main) or not is_log(schema))


def _combine_sheets(main: SheetSchema, schemas: list[SheetSchema], notes: list[str]) -> Table:
    used = [schema for schema in schemas if schema is main or _belongs_with(schema, main)]
    table = join_sheets(used) if len(used) > 1 else main.table
    unused = [schema for schema in schemas if schema not in used]
    if (log := next(filter(is_log, unused), None)) and (with_log := attach_log(table, log)):
        table = with_log
        unused.remove(log)
    if unused:
        subject = f"the sheet {main.name!r}" if len(used) == 1 else f"{len(used)} sheets"
        notes = [*notes, f"Read {subject} of {table.name}. The sheet option chooses another."]
    row_counts = {schema.name: len(schema.table.frame) for schema in unused}
    return Table(table.frame, replace(table.provenance, notes=[*table.notes, *notes], unread_row_counts=row_counts))
