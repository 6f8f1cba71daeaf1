"""Combines the sheets of a workbook: sheets of different tests are joined, and sheets of the same tests stacked."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geosieve.readers.column_alignment import ColumnSource, align_columns
from geosieve.readers.grid.convert import convert_to_frame_values, create_unique_name
from geosieve.readers.workbook.row_matching import match_rows
from geosieve.readers.workbook.schema import KEY_QUANTITIES, SheetSchema, describe_sheet
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Locator, Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.value_class import value_class

_MAX_LISTED_SHEETS = 6


@value_class
class _Part:
    """One sheet's column within a joined column. `target_rows` gives the joined row of each row of the sheet."""

    locate: Locator | None
    column: Hashable
    factor: float
    target_rows: IntArray


@dataclass(frozen=True, slots=True)
class _JoinedLocator:
    """Locates a cell on the first sheet that has a value for it. The same value on other sheets is a repeat."""

    parts_by_column: Mapping[Hashable, Sequence[_Part]]

    def __call__(self, row_index: int, column: Hashable) -> CellLocation | None:
        locations = [
            replace(location, unit_factor=location.unit_factor * part.factor)
            for part in self.parts_by_column.get(column, ())
            for row in np.flatnonzero(part.target_rows == row_index).tolist()
            if part.locate and (location := part.locate(row, part.column))
        ]
        return replace(locations[0], repeats=tuple(locations[1:])) if locations else None


def join_sheets(schemas: Sequence[SheetSchema]) -> Table:
    """Return one table of all the sheets. Rows of one sample are merged unless their results conflict."""
    # A sheet that has depths comes first, so that a sheet with only sample names can be joined to it.
    schemas = sorted(schemas, key=lambda schema: "depth" not in schema.key_columns)
    layout_indices = _group_layouts(schemas)
    notes = [note for schema in schemas for note in schema.table.notes]
    schemas = _prepare_sheets(schemas, layout_indices, notes)
    columns = align_columns([schema.table for schema in schemas], has_site_column=[False] * len(schemas))
    target_rows = match_rows(schemas, columns, layout_indices)
    builder = _TableBuilder(schemas, target_rows)
    for column in columns:
        builder.add_column(column.sources, column.unit)
    if len(set(layout_indices)) > 1:
        keys = [name for name in KEY_QUANTITIES if sum(name in schema.key_columns for schema in schemas) > 1]
        notes.append(f"The sheets {_format_names(schemas)} were joined on {', '.join(keys)}.")
    first = schemas[0].table.provenance
    provenance = Provenance(
        name=first.name,
        path=first.path,
        format_name=first.format_name,
        locate=_JoinedLocator(builder.parts_by_column),
        units=builder.units,
        parsed_columns=builder.parsed_columns,
        notes=list(dict.fromkeys([*notes, *builder.notes])),
    )
    return Table(pd.DataFrame(builder.arrays, copy=False), provenance)


def _format_names(schemas: Sequence[SheetSchema]) -> str:
    remainder = len(schemas) - _MAX_LISTED_SHEETS
    names = ", ".join(repr(schema.name) for schema in schemas[:_MAX_LISTED_SHEETS])
    return f"{names} and {remainder} more" if remainder > 0 else names


def _group_layouts(schemas: Sequence[SheetSchema]) -> list[int]:
    """Return for each sheet the index of the sheet that represents its layout, which is the widest one."""
    representatives: list[int] = []
    layout_indices = [0] * len(schemas)
    for index in sorted(range(len(schemas)), key=lambda index: -len(schemas[index].measurements)):
        similar = (other for other in representatives if schemas[index].has_layout_of(schemas[other]))
        layout_indices[index] = next(similar, index)
        if layout_indices[index] == index:
            representatives.append(index)
    return layout_indices


def _prepare_sheets(schemas: Sequence[SheetSchema], layout_indices: list[int], notes: list[str]) -> list[SheetSchema]:
    """Add the name of each stacked sheet as a column. Appends to `notes`."""
    headers = {column for schema in schemas for column in schema.table.frame.columns.tolist()}
    layout_sizes = Counter(layout_indices)
    prepared, stacked_by_label = [], dict[str, list[SheetSchema]]()
    for schema, layout_index in zip(schemas, layout_indices, strict=True):
        frame, provenance = schema.table.frame, schema.table.provenance
        if layout_sizes[layout_index] > 1:
            is_hole = "hole" not in schema.key_columns and "depth" in schema.key_columns
            label = "hole" if is_hole else create_unique_name("sheet", headers)
            frame = pd.concat([pd.Series(schema.name, frame.index, name=label), frame], axis=1)
            stacked_by_label.setdefault(label, []).append(schema)
        prepared.append(describe_sheet(schema.name, Table(frame, provenance)))
    notes += [
        f"The sheets {_format_names(stacked)} were stacked, with their names in the column {label}."
        for label, stacked in stacked_by_label.items()
    ]
    return prepared


class _TableBuilder:
    """Collects the columns of the joined table."""

    def __init__(self, schemas: Sequence[SheetSchema], target_rows: Sequence[IntArray]) -> None:
        self._schemas, self._target_rows = schemas, target_rows
        self._row_count = max(int(rows.max()) for rows in target_rows) + 1
        self.arrays: dict[Hashable, object] = {}
        self.units: dict[Hashable, str] = {}
        self.parsed_columns: dict[Hashable, ParsedColumn] = {}
        self.parts_by_column: dict[Hashable, list[_Part]] = {}
        self.notes: list[str] = []

    def add_column(self, sources: Sequence[ColumnSource], unit: str | None, suffix: str = "") -> None:
        """Add one column from its `sources`. A source that disagrees with an earlier one gets a column of its own."""
        name = create_unique_name(f"{sources[0].column}{suffix}", self.arrays)
        is_numeric = all(map(self._is_numeric, sources))
        cells = np.full(self._row_count, None, object)
        parsed = ParsedColumn.from_values(np.full(self._row_count, np.nan))
        parsed, raw_text = replace(parsed, limit=parsed.values.copy()), dict[int, str]()
        parts, conflicting = [], []
        for source in sources:
            schema, rows = self._schemas[source.table_index], self._target_rows[source.table_index]
            own_cells = schema.get_cells(source.column, source.factor)
            is_filled, is_empty_target = pd.notna(own_cells), pd.isna(cells[rows])
            if (is_filled & ~is_empty_target & (cells[rows] != own_cells)).any():
                conflicting.append(source)
                continue
            is_new = is_filled & is_empty_target
            if is_numeric:
                own = schema.table.get_numeric_column(source.column)
                parsed.values[rows[is_new]] = own.values[is_new] * source.factor
                parsed.limit[rows[is_new]] = own.limit[is_new] * source.factor
                parsed.status[rows[is_new]] = own.status[is_new]
                raw_text |= {int(rows[row]): text for row, text in own.raw_text.items() if is_new[row]}
            cells[rows[is_new]] = own_cells[is_new]
            locate, filled_rows = schema.table.provenance.locate, np.where(is_filled, rows, -1)
            parts.append(_Part(locate=locate, column=source.column, factor=source.factor, target_rows=filled_rows))
            if source.factor != 1:
                self.notes.append(f"{source.column} on the sheet {schema.name!r} was converted to {unit}.")
        parsed = replace(parsed, raw_text=raw_text)
        self.arrays[name] = (
            convert_to_frame_values(parsed) if is_numeric else self._collect_labels(sources, conflicting)
        )
        self.parts_by_column[name] = parts
        if raw_text:
            self.parsed_columns[name] = parsed
        if unit:
            self.units[name] = unit
        if conflicting:
            self.add_column(conflicting, unit, f" ({self._schemas[conflicting[0].table_index].name})")

    def _is_numeric(self, source: ColumnSource) -> bool:
        schema = self._schemas[source.table_index]
        match = schema.table.get_match(source.column)
        return schema.is_numeric(source.column) and not (match and match.certain and match.quantity.is_label)

    def _collect_labels(self, sources: Sequence[ColumnSource], skipped: Sequence[ColumnSource]) -> object:
        """Return the labels of `sources` as written, where `get_cells` returns them normalized for comparison."""
        labels = np.full(self._row_count, None, object)
        for source in reversed([source for source in sources if source not in skipped]):
            series = self._schemas[source.table_index].table.frame[source.column]
            is_filled = series.notna().to_numpy()
            texts = [label if isinstance(label, str) else f"{label:.15g}" for label in series[is_filled].tolist()]
            labels[self._target_rows[source.table_index][is_filled]] = texts
        return pd.array(labels, dtype="str")
