"""Finds the rows of different sheets that belong to one sample."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from geosieve.readers.column_alignment import AlignedColumn
from geosieve.readers.workbook.schema import SheetSchema
from geosieve.utils.array_types import IntArray

# Repeat tests of one sample are few. The limit keeps the search linear if a key is the same in many rows.
_MAX_CANDIDATES = 50


@dataclass(slots=True)
class _JoinedRow:
    """`cells` holds the keys, by quantity, and the measurements, by the index of their aligned column."""

    cells: dict[Hashable, object]
    layout_indices: set[int]


def match_rows(
    schemas: Sequence[SheetSchema], columns: Sequence[AlignedColumn], layout_indices: Sequence[int]
) -> list[IntArray]:
    """Return for each sheet the row of the joined table to which each of its rows goes.

    A row joins the first earlier row that has its hole and depth, or else its sample, has no conflicting cell, and
    has no row from a sheet of the same layout yet. Otherwise it is appended, so no result is lost or copied.
    """
    if len(set(layout_indices)) == 1:
        ends = np.cumsum([len(schema.table.frame) for schema in schemas])
        stacked_rows: list[IntArray] = [*np.split(np.arange(ends[-1]), ends[:-1])]
        return stacked_rows
    joined: list[_JoinedRow] = []
    target_rows: list[IntArray] = []
    for index, (schema, layout_index) in enumerate(zip(schemas, layout_indices, strict=True)):
        others = [
            other for other, layout in zip(schemas[:index], layout_indices, strict=False) if layout != layout_index
        ]
        keys = _select_keys(schema, others)
        candidates_by_key: dict[tuple[object, ...], list[int]] = {}
        for row_index, row in enumerate(joined if keys else ()):
            if layout_index not in row.layout_indices and keys[-1] in row.cells:
                candidates_by_key.setdefault(tuple(map(row.cells.get, keys)), []).append(row_index)
        rows = []
        for cells in _list_row_cells(schema, index, columns):
            candidates = candidates_by_key.get(tuple(map(cells.get, keys)), [])
            if (target := _select_candidate(cells, candidates, joined)) is None:
                target = len(joined)
                joined.append(_JoinedRow({}, set()))
            else:
                candidates.remove(target)
            joined[target].cells |= cells
            joined[target].layout_indices.add(layout_index)
            rows.append(target)
        target_rows.append(np.array(rows))
    return target_rows


def _select_keys(schema: SheetSchema, others: Sequence[SheetSchema]) -> list[str]:
    """Return the keys that `schema` shares with any of `others`. The last is the depth or the sample."""
    shared = schema.key_columns.keys() & {name for other in others for name in other.key_columns}
    last = "depth" if "depth" in shared else "sample"
    return [*sorted(shared & {"site", "hole"}), last] if last in shared else []


def _list_row_cells(
    schema: SheetSchema, table_index: int, columns: Sequence[AlignedColumn]
) -> list[dict[Hashable, object]]:
    """Return the filled keys and measurements of each row."""
    key_by_column = {column: name for name, column in schema.key_columns.items()}
    arrays = {
        key_by_column.get(source.column, index): schema.get_cells(source.column, source.factor).tolist()
        for index, column in enumerate(columns)
        for source in column.sources
        if source.table_index == table_index
        and (source.column in key_by_column or source.column in schema.measurements)
    }
    return [
        {name: cell for name, cell in zip(arrays, row, strict=True) if cell is not None}
        for row in zip(*arrays.values(), strict=True)
    ]


def _select_candidate(cells: dict[Hashable, object], candidates: list[int], joined: list[_JoinedRow]) -> int | None:
    compatible = [
        candidate
        for candidate in candidates[:_MAX_CANDIDATES]
        if all(joined[candidate].cells.get(name, cell) == cell for name, cell in cells.items())
    ]
    # A row that does not name its hole is joined only if a single hole has its depth or sample.
    holes = {(joined[candidate].cells.get("site"), joined[candidate].cells.get("hole")) for candidate in compatible}
    return compatible[0] if len(holes) == 1 else None
