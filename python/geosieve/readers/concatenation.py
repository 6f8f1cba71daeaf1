"""Concatenates the tables of several files, with their cell statuses, locations and findings."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geosieve.readers.column_alignment import SITE_COLUMN, AlignedColumn, align_columns, convert_values
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.findings import Finding
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

_MAX_NAMED_SITE_COUNT = 5


class SiteTable(NamedTuple):
    """The table of one file. With `site=None` it holds several files, and already has a `site` column."""

    site: str | None
    table: Table


@value_class
class _Segment:
    """The rows that one file contributes.

    Attributes:
        source_columns: For each concatenated column that the file has, its name there and its conversion factor.
    """

    site: str | None
    provenance: Provenance
    rows: slice
    source_columns: Mapping[Hashable, tuple[Hashable, float]]

    def qualify_location(self, location: CellLocation, factor: float = 1.0) -> CellLocation:
        return replace(location, file_name=self.site or location.file_name, unit_factor=location.unit_factor * factor)

    def get_concatenated_name(self, source_column: Hashable) -> Hashable:
        names = (name for name, (column, _) in self.source_columns.items() if column == source_column)
        return next(names, source_column)


class _CellLocator:
    """Forwards a cell of the concatenated table to the reader of its file."""

    def __init__(self, segments: Sequence[_Segment]) -> None:
        self._segments = segments
        self._first_rows = [segment.rows.start for segment in segments]

    def __call__(self, row_index: int, column: Hashable) -> CellLocation | None:
        segment = self._segments[bisect_right(self._first_rows, row_index) - 1]
        if segment.provenance.locate is None or column not in segment.source_columns:
            return None
        source_column, factor = segment.source_columns[column]
        location = segment.provenance.locate(row_index - segment.rows.start, source_column)
        return location and segment.qualify_location(location, factor)


def concatenate_site_tables(site_tables: Sequence[SiteTable], *, name: str, path: Path) -> Table:
    """Return one table with a `site` column. A site is named by the relative path of its file."""
    tables = [table for _, table in site_tables]
    columns = align_columns(tables, [site is None for site, _ in site_tables])
    segments = _create_segments(site_tables, columns)
    row_count = segments[-1].rows.stop

    arrays: dict[Hashable, object] = {SITE_COLUMN: _concatenate_sites([table.frame for table in tables], segments)}
    parsed_columns, test_types = {}, {}
    for column in columns:
        arrays[column.name] = _concatenate_values(column, tables, segments)
        if any(source.column in tables[source.table_index].provenance.parsed_columns for source in column.sources):
            parsed_columns[column.name] = _concatenate_parsed_columns(column, tables, segments)
        if (categorical := _concatenate_test_types(column, tables, segments)) is not None:
            test_types[column.name] = categorical

    provenances = [table.provenance for table in tables]
    format_names = {provenance.format_name for provenance in provenances}
    unread_row_counts: Counter[str] = Counter()
    for provenance in provenances:
        unread_row_counts.update(provenance.unread_row_counts)
    provenance = Provenance(
        name=name,
        path=path,
        format_name=format_names.pop() if len(format_names) == 1 else "directory",
        locate=_CellLocator(segments),
        units={column.name: column.unit for column in columns if column.unit},
        parsed_columns=parsed_columns,
        matches={column.name: column.match for column in columns if column.has_reader_match},
        test_types=test_types,
        notes=_list_notes(site_tables, columns),
        group=_select_group_column(tables, segments),
        descriptive=frozenset(
            column.name
            for column in columns
            if any(source.column in tables[source.table_index].descriptive for source in column.sources)
        ),
        findings=[_move_finding(finding, segment) for segment in segments for finding in segment.provenance.findings],
        violations=[
            replace(
                violation,
                row_indices=violation.row_indices + segment.rows.start,
                column=segment.get_concatenated_name(violation.column),
            )
            for segment in segments
            for violation in segment.provenance.violations
        ],
        layers=_concatenate_layers(segments),
        unread_row_counts=dict(unread_row_counts),
    )
    return Table(pd.DataFrame(arrays, index=pd.RangeIndex(row_count), copy=False), provenance)


def _create_segments(site_tables: Sequence[SiteTable], columns: Sequence[AlignedColumn]) -> list[_Segment]:
    source_columns: list[dict[Hashable, tuple[Hashable, float]]] = [{} for _ in site_tables]
    for column in columns:
        for source in column.sources:
            source_columns[source.table_index][column.name] = (source.column, source.factor)
    offsets = [0, *accumulate(len(table.frame) for _, table in site_tables)]
    return [
        _Segment(
            site=site,
            provenance=table.provenance,
            rows=slice(offsets[index], offsets[index + 1]),
            source_columns=source_columns[index],
        )
        for index, (site, table) in enumerate(site_tables)
    ]


def _concatenate_sites(frames: Sequence[pd.DataFrame], segments: Sequence[_Segment]) -> pd.Series[str]:
    sites = [
        frame[SITE_COLUMN].to_numpy(object) if segment.site is None else np.full(len(frame), segment.site, object)
        for frame, segment in zip(frames, segments, strict=True)
    ]
    return pd.Series(np.concatenate(sites), dtype="str")


def _concatenate_values(column: AlignedColumn, tables: Sequence[Table], segments: Sequence[_Segment]) -> pd.Series[Any]:
    pieces, row_indices = [], []
    for source in column.sources:
        table, rows = tables[source.table_index], segments[source.table_index].rows
        if source.factor == 1:
            pieces.append(table.frame[source.column])
        else:
            pieces.append(pd.Series(convert_values(table.get_numeric_column(source.column).values, source.factor)))
        row_indices.append(np.arange(rows.start, rows.stop))
    values = pd.concat(pieces, ignore_index=True).set_axis(np.concatenate(row_indices))
    return values.reindex(pd.RangeIndex(segments[-1].rows.stop))


def _concatenate_parsed_columns(
    column: AlignedColumn, tables: Sequence[Table], segments: Sequence[_Segment]
) -> ParsedColumn:
    row_count = segments[-1].rows.stop
    values, limit = np.full(row_count, np.nan), np.full(row_count, np.nan)
    status = np.full(row_count, CellStatus.MISSING, np.uint8)
    raw_text = {}
    for source in column.sources:
        parsed, rows = tables[source.table_index].get_numeric_column(source.column), segments[source.table_index].rows
        values[rows] = convert_values(parsed.values, source.factor)
        limit[rows] = convert_values(parsed.limit, source.factor)
        status[rows] = parsed.status
        raw_text.update({rows.start + row_index: text for row_index, text in parsed.raw_text.items()})
    return ParsedColumn(values=values, status=status, limit=limit, raw_text=raw_text)


def _concatenate_test_types(
    column: AlignedColumn, tables: Sequence[Table], segments: Sequence[_Segment]
) -> pd.Categorical | None:
    pieces = [
        (segments[source.table_index].rows, test_types)
        for source in column.sources
        if (test_types := tables[source.table_index].provenance.test_types.get(source.column)) is not None
    ]
    if not pieces:
        return None
    codes = np.full(segments[-1].rows.stop, -1, np.int32)
    code_by_category: dict[str, int] = {}
    for rows, test_types in pieces:
        new_codes = [
            code_by_category.setdefault(name, len(code_by_category)) for name in test_types.categories.tolist()
        ]
        codes[rows] = np.array([*new_codes, -1])[test_types.codes]
    return pd.Categorical.from_codes(codes, pd.Index(list(code_by_category), dtype=object))


def _concatenate_layers(segments: Sequence[_Segment]) -> pd.DataFrame | None:
    logged_segments = [segment for segment in segments if segment.provenance.layers is not None]
    logs = [segment.provenance.layers for segment in segments if segment.provenance.layers is not None]
    if not logs:
        return None
    layers = pd.concat(logs, ignore_index=True).drop(columns=SITE_COLUMN, errors="ignore")
    layers.insert(0, SITE_COLUMN, _concatenate_sites(logs, logged_segments))
    return layers


def _move_finding(finding: Finding, segment: _Segment) -> Finding:
    return replace(
        finding,
        site=segment.site or finding.site,
        variable=segment.get_concatenated_name(finding.variable),
        location=finding.location and segment.qualify_location(finding.location),
        row_index=None if finding.row_index is None else finding.row_index + segment.rows.start,
    )


def _select_group_column(tables: Sequence[Table], segments: Sequence[_Segment]) -> Hashable | None:
    """Return the column of strata of the first file that has one, or else the first file's group column."""
    group = None
    for table, segment in zip(tables, segments, strict=True):
        if table.group is not None and (group is None or table.group == "stratum"):
            group = segment.get_concatenated_name(table.group)
    return group


def _list_notes(site_tables: Sequence[SiteTable], columns: Sequence[AlignedColumn]) -> list[str]:
    """Return a note for each column and unit that was converted or assumed, and then the notes of each file."""
    sites = [site or "the AGS files" for site, _ in site_tables]
    notes = []
    for column in columns:
        sites_by_unit: dict[tuple[bool, str | None], list[str]] = {}
        for source in column.sources:
            if source.is_unit_assumed or source.factor != 1:
                sites_by_unit.setdefault((source.is_unit_assumed, source.unit), []).append(sites[source.table_index])
        for (is_assumed, unit), unit_sites in sites_by_unit.items():
            omitted_count = len(unit_sites) - _MAX_NAMED_SITE_COUNT
            files = ", ".join(unit_sites[:_MAX_NAMED_SITE_COUNT])
            files += f" and {omitted_count:,} more" if omitted_count > 0 else ""
            if not is_assumed:
                notes.append(f"{files}: {column.name} was converted from {unit} to {column.unit}.")
            else:
                conversion = "" if unit == column.unit else f" and converted to {column.unit}"
                notes.append(f"{files}: {column.name} has no stated unit, so {unit} was assumed{conversion}.")
    return notes + [
        note if site is None else qualify_note(note, site, table.name)
        for site, table in site_tables
        for note in table.notes
    ]


def qualify_note(note: str, site: str, file_name: str) -> str:
    """Return a note on one file, preceded by its site unless it names the file."""
    return note if file_name in note else f"{site}: {note}"
