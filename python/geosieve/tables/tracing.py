"""Carries a provenance in `DataFrame.attrs`, and maps it onto a frame that the user has filtered, sorted or edited."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Locator, Provenance, reindex_violations
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray

_ATTRS_KEY = "geosieve"
_SAMPLE_SIZE = 200


class _ProvenanceTag(str):
    """The value stored in `DataFrame.attrs`.

    pandas deep-copies `attrs` in every operation and writes it to Parquet as JSON. The tag is therefore a string that
    is copied by reference and serialized without its table.
    """

    table: Table

    def __deepcopy__(self, memo: object) -> _ProvenanceTag:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@dataclass(frozen=True, slots=True)
class _TracedLocator:
    locate: Locator
    source_rows: IntArray
    columns: frozenset[Hashable]

    def __call__(self, row_index: int, column: Hashable) -> CellLocation | None:
        source_row = int(self.source_rows[row_index])
        return self.locate(source_row, column) if source_row >= 0 and column in self.columns else None


def create_tagged_frame(table: Table) -> pd.DataFrame:
    """Return a copy-on-write copy of the table's frame. It and the frames derived from it refer back to `table`."""
    tag = _ProvenanceTag(table.path)
    tag.table = table
    frame = table.frame.copy(deep=False)
    frame.attrs[_ATTRS_KEY] = tag
    return frame


def create_traced_table(frame: pd.DataFrame) -> Table:
    """Return `frame` as a table, with as much of the provenance of `read` as still applies to it."""
    tag = frame.attrs.get(_ATTRS_KEY)
    if not isinstance(tag, _ProvenanceTag) or not frame.columns.is_unique:
        return Table(frame, Provenance(name="DataFrame"))
    original, source = tag.table.frame, tag.table.provenance
    if frame.equals(original):
        return Table(frame, replace(source, is_traced=True))
    columns = _find_unchanged_columns(frame, original)
    source_rows = _trace_rows(frame, original, columns)
    is_traced = source_rows >= 0
    target_rows = np.full(len(original), -1)
    target_rows[source_rows[is_traced]] = np.flatnonzero(is_traced)
    provenance = replace(
        source,
        is_traced=True,
        locate=source.locate and _TracedLocator(source.locate, source_rows, frozenset(columns)),
        units={column: unit for column, unit in source.units.items() if column in columns},
        matches={column: match for column, match in source.matches.items() if column in columns},
        test_types={
            column: types.take(source_rows, allow_fill=True)
            for column, types in source.test_types.items()
            if column in frame.columns
        },
        parsed_columns={},
        violations=reindex_violations(
            [violation for violation in source.violations if violation.column in columns], target_rows.__getitem__
        ),
        findings=[
            finding if finding.row_index is None else replace(finding, row_index=int(target_rows[finding.row_index]))
            for finding in source.findings
            if finding.row_index is None or target_rows[finding.row_index] >= 0
        ],
    )
    table = Table(frame, provenance)
    parsed_columns = {
        column: _restore_empty_cells(table.get_numeric_column(column), parsed, source_rows)
        for column, parsed in source.parsed_columns.items()
        if column in frame.columns and parsed.raw_text
    }
    return Table(frame, replace(provenance, parsed_columns=parsed_columns))


def _restore_empty_cells(current: ParsedColumn, source: ParsedColumn, source_rows: IntArray) -> ParsedColumn:
    """Restore the status and text of cells that are NaN in the frame because the file held a marker or a bound."""
    traced = source.select_rows(source_rows)
    is_empty = np.isnan(current.values) & np.isnan(traced.values) & (source_rows >= 0)
    is_empty[list(current.raw_text)] = False
    return current.replace_cells(is_empty, traced)


def _find_unchanged_columns(frame: pd.DataFrame, original: pd.DataFrame) -> list[Hashable]:
    """Return the columns of `frame` that still hold mostly the values read, and so were not converted or replaced."""
    columns: list[Hashable] = []
    for column in original.columns:
        if isinstance(values := frame.get(column), pd.Series):
            values = values.dropna()
            sample_hashes = _hash_rows(values.iloc[:: len(values) // _SAMPLE_SIZE + 1])
            original_hashes = _hash_rows(original[column])
            if sample_hashes is not None and original_hashes is not None:
                distinct = np.unique(sample_hashes)
                if 2 * len(np.unique(original_hashes[pd.Index(original_hashes).isin(distinct)])) >= len(distinct):
                    columns.append(column)
    return columns


def _hash_rows(values: pd.Series | pd.DataFrame) -> IntArray | None:
    """Return a hash of each row, or None if a cell is unhashable."""
    try:
        return pd.util.hash_pandas_object(values, index=False).to_numpy()
    except TypeError, ValueError:
        return None


def _trace_rows(frame: pd.DataFrame, original: pd.DataFrame, columns: list[Hashable]) -> IntArray:
    """Return the index in `original` of each row of `frame`, or -1 where it is not certain.

    Index labels are not sufficient, because a sorted frame may have been renumbered. They are used if every row equals
    the original row with its label in `columns`. Otherwise a row is traced only if its values are unique.
    """
    source_rows = np.full(len(frame), -1)
    if not columns or not len(frame):
        return source_rows
    hashes, original_hashes = _hash_rows(frame[columns]), _hash_rows(original[columns])
    if hashes is None or original_hashes is None:
        return source_rows
    if original.index.is_unique and frame.index.nlevels == original.index.nlevels:
        by_label = original.index.get_indexer(frame.index)
        is_renumbered = len(frame) < len(original) and np.array_equal(by_label, np.arange(len(frame)))
        if not is_renumbered and by_label.min() >= 0 and np.array_equal(original_hashes[by_label], hashes):
            return by_label
    unique_rows = np.flatnonzero(~pd.Index(original_hashes).duplicated(keep=False))
    by_hash = pd.Index(original_hashes[unique_rows]).get_indexer(pd.Index(hashes))
    is_known = (by_hash >= 0) & ~pd.Index(hashes).duplicated(keep=False)
    source_rows[is_known] = unique_rows[by_hash[is_known]]
    return source_rows
