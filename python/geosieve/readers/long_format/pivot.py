"""Pivots a long table to one row for each sample, and keeps the source record of each cell."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from geosieve._core.hashing import number_occurrences
from geosieve.readers import limits
from geosieve.readers.column_alignment import convert_values
from geosieve.readers.long_format.layout import LongLayout, assign_column_indices, combine_codes
from geosieve.readers.long_format.parameters import factorize_texts
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.location import CellLocation
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray, ObjectArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class


@dataclass(frozen=True, slots=True)
class PivotedTable:
    """The wide table, the increasing index of each row's first record, and the index of each record's row."""

    table: Table
    first_record_indices: IntArray
    row_indices: IntArray


@value_class
class _RecordLocator:
    """Locates a cell of the wide table in the long one.

    Attributes:
        record_indices: For each parameter's column, the record of each row, or -1.
        factors: The conversion factor of each record.
    """

    long_table: Table
    layout: LongLayout
    record_indices: dict[Hashable, IntArray]
    first_record_indices: IntArray
    factors: FloatArray

    def __call__(self, row_index: int, column: Hashable) -> CellLocation | None:
        table, factor = self.long_table, 1.0
        if column not in self.record_indices:
            record_index = int(self.first_record_indices[row_index])
        elif (record_index := int(self.record_indices[column][row_index])) >= 0:
            column, factor = self.layout.columns.value, float(self.factors[record_index])
        else:
            return None
        record_key, record_id = self.record_keys[record_index], self.layout.record_id
        location = table.get_location(record_index, column)
        if location is None:
            location = CellLocation(file_name=table.name, detail=f"row {table.frame.index[record_index]}")
        # The order of a query's result is arbitrary, so only the identifier finds the record again.
        detail = location.detail if location.record is None or record_id is None else f"{record_id} {record_key}"
        return replace(location, detail=detail, unit_factor=location.unit_factor * factor, record_key=record_key)

    @cached_property
    def record_keys(self) -> ObjectArray:
        frame, record_id = self.long_table.frame, self.layout.record_id
        return np.asarray(frame.index.to_flat_index() if record_id is None else frame[record_id])


def is_pivoted(table: Table) -> bool:
    """Return whether `table` was pivoted from a long one, so that its cells have a `CellLocation.record_key`."""
    return isinstance(table.provenance.locate, _RecordLocator)


def pivot_table(table: Table, layout: LongLayout) -> PivotedTable:
    """Return one row for each sample. A repeated measurement starts a further row with the same keys."""
    column_indices, factors = assign_column_indices(table, layout.columns, layout.wide_columns)
    row_indices = _assign_rows(table, layout, column_indices)
    row_count, column_count = int(row_indices.max()) + 1, len(layout.wide_columns)
    limits.check_cell_count(
        f"{table.name}, with a column for each parameter,", row_count, column_count, limits.MAX_CELLS
    )
    all_records = np.arange(len(row_indices))
    first_record_indices = _find_first_records(row_indices, all_records, row_count)
    # The last line receives the records that have no parameter.
    record_indices = np.full((column_count + 1, row_count), -1, np.int32)
    record_indices[column_indices, row_indices] = all_records

    arrays: dict[Hashable, object] = {}
    parsed_columns: dict[Hashable, ParsedColumn] = {}
    for name in table.frame.columns:
        if name in layout.attributes:
            filled = np.flatnonzero(table.frame[name].notna())
            sources = _find_first_records(row_indices[filled], filled, row_count)
            sources = np.where(sources < 0, first_record_indices, sources)
        elif name in (layout.keys or ()):
            sources = first_record_indices
        else:
            continue
        arrays[name] = table.frame[name].array.take(sources)
        if name in table.provenance.parsed_columns:
            parsed_columns[name] = table.get_numeric_column(name).select_rows(sources)

    values = _read_values(table, layout, factors)
    for column, sources in zip(layout.wide_columns, record_indices, strict=False):
        parsed = _select_records(values, sources)
        if column.is_text:
            arrays[column.name] = _format_cells(parsed)
        else:
            arrays[column.name], parsed_columns[column.name] = parsed.values, parsed

    source = table.provenance
    provenance = replace(
        source,
        locate=_RecordLocator(
            long_table=table,
            layout=layout,
            record_indices={column.name: record_indices[index] for index, column in enumerate(layout.wide_columns)},
            first_record_indices=first_record_indices,
            factors=factors,
        ),
        units={name: unit for name, unit in source.units.items() if name in arrays}
        | {column.name: column.unit for column in layout.wide_columns if column.unit},
        parsed_columns=parsed_columns,
        matches={name: match for name, match in source.matches.items() if name in table.frame and name in arrays},
        test_types={},
        notes=[*table.notes, *layout.notes],
        descriptive=table.descriptive | layout.varying_attributes,
        findings=[
            finding if finding.row_index is None else replace(finding, row_index=int(row_indices[finding.row_index]))
            for finding in source.findings
        ],
        violations=(),
        digest=source.digest or (None if table.path is None or source.is_traced else table.digest),
    )
    return PivotedTable(Table(pd.DataFrame(arrays, copy=False), provenance), first_record_indices, row_indices)


def _assign_rows(table: Table, layout: LongLayout, column_indices: IntArray) -> IntArray:
    """Return each record's row. Rows are numbered in order of first appearance."""
    record_count = len(column_indices)
    if layout.keys is None:
        return np.arange(record_count)
    sample_indices = combine_codes([pd.factorize(table.frame[name])[0] for name in layout.keys], record_count)
    cell_indices = combine_codes([sample_indices, column_indices], record_count)
    if cell_indices.max() == record_count - 1:
        return sample_indices
    repeat_numbers = number_occurrences(cell_indices.astype(np.uint64))
    return combine_codes([sample_indices, np.where(column_indices < 0, 0, repeat_numbers)], record_count)


def _find_first_records(row_indices: IntArray, record_indices: IntArray, row_count: int) -> IntArray:
    first_records = np.full(row_count, -1)
    first_records[row_indices[::-1]] = record_indices[::-1]
    return first_records


def _read_values(table: Table, layout: LongLayout, factors: FloatArray) -> ParsedColumn:
    """Return each record's value in the unit of its wide column, as a bound if its qualifier says so."""
    parsed = table.get_numeric_column(layout.columns.value)
    if layout.columns.qualifier is not None:
        codes, qualifiers = factorize_texts(table.frame[layout.columns.qualifier])
        status_by_sign = dict.fromkeys("<≤", CellStatus.LEFT_CENSORED) | dict.fromkeys(">≥", CellStatus.RIGHT_CENSORED)
        status = np.array([status_by_sign.get(text[:1], CellStatus.OBSERVED) for text in qualifiers], np.uint8)[codes]
        is_bound = (status != CellStatus.OBSERVED) & (parsed.status == CellStatus.OBSERVED)
        raw_text = {i: f"{qualifiers[codes[i]]}{parsed.values[i]:.15g}" for i in np.flatnonzero(is_bound).tolist()}
        bounds = ParsedColumn(np.full(len(status), np.nan), status, parsed.values, raw_text)
        parsed = parsed.replace_cells(is_bound, bounds)
    return replace(parsed, values=convert_values(parsed.values, factors), limit=convert_values(parsed.limit, factors))


def _select_records(values: ParsedColumn, record_indices: IntArray) -> ParsedColumn:
    """Return the cells at `record_indices`, where -1 is an empty cell."""
    filled_rows = np.flatnonzero(record_indices >= 0)
    filled = values.select_rows(record_indices[filled_rows])
    numbers, limit = np.full(len(record_indices), np.nan), np.full(len(record_indices), np.nan)
    status = np.full(len(record_indices), CellStatus.MISSING, np.uint8)
    numbers[filled_rows], status[filled_rows], limit[filled_rows] = filled.values, filled.status, filled.limit
    raw_text = {int(filled_rows[index]): text for index, text in filled.raw_text.items()}
    return ParsedColumn(numbers, status, limit, raw_text)


def _format_cells(parsed: ParsedColumn) -> pd.api.extensions.ExtensionArray:
    texts = np.full(len(parsed.values), None)
    number_rows = np.flatnonzero(parsed.status == CellStatus.OBSERVED)
    texts[number_rows] = [f"{value:.15g}" for value in parsed.values[number_rows].tolist()]
    texts[list(parsed.raw_text)] = list(parsed.raw_text.values())
    return pd.array(texts, dtype="str")
