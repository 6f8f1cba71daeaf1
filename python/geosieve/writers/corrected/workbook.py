"""Writes the table with the decisions applied, for an input whose own format is not written."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from geosieve.errors import DataError
from geosieve.preprocessing.decisions import has_row_labels, select_applied
from geosieve.results.cell_values import get_measured_value, list_written_values
from geosieve.results.data import ResultData
from geosieve.utils.worksheet import MAX_COLUMN_COUNT, MAX_ROW_COUNT, Worksheet, create_workbook
from geosieve.writers.corrected.edits import Change

MAX_CELL_COUNT = 5_000_000


def write_data_workbook(data: ResultData, path: Path) -> list[Change]:
    """Write the sheets Data and Changes, and return the changes."""
    table, frame = data.measured_table, data.measured_table.frame
    if len(frame) >= MAX_ROW_COUNT or frame.shape[1] >= MAX_COLUMN_COUNT or frame.count().sum() > MAX_CELL_COUNT:
        raise DataError(
            f"{table.name} has {len(frame):,} rows and {frame.shape[1]:,} columns, and a corrected workbook holds at "
            f"most {MAX_ROW_COUNT - 1:,} rows and {MAX_CELL_COUNT:,} values. Split the input, or export it as CSV."
        )
    names: list[Hashable] = [name for name in frame.columns if name not in data.added_columns]
    columns: dict[Hashable, list[Any]] = {name: list_written_values(table, name) for name in names}
    changes = []
    for resolved in select_applied(data.decisions, "exclude", "correct"):
        row_index, column, new_value = resolved.row_index, resolved.column, resolved.decision.corrected
        columns[column][row_index] = new_value
        (source,) = table.format_sources([row_index], [column])
        old_value = get_measured_value(data, row_index, column)
        changes.append(Change(source, old_value, "" if math.isnan(new_value) else new_value, resolved.decision.reason))
    with create_workbook(path, "Corrected data") as workbook:
        sheet = workbook.add_sheet("Data")
        if has_row_labels(table):
            sheet.add_column(frame.index.name or "row", frame.index.to_flat_index())
        for name, values in columns.items():
            # The unit is part of the heading's text, so that the workbook reads back with it.
            unit = table.provenance.units.get(name)
            sheet.add_column(
                f"{name} ({unit})" if unit and f"{unit}" not in f"{name}"[-len(unit) - 1 :] else name, values
            )
        sheet.finish_table(len(frame))
        if changes:
            _write_changes(workbook.add_sheet("Changes"), changes)
    return changes


def _write_changes(sheet: Worksheet, changes: Sequence[Change]) -> None:
    for field, values in zip(fields(Change), zip(*map(astuple, changes), strict=True), strict=True):
        sheet.add_column(field.name, values)
    sheet.finish_table(len(changes))
