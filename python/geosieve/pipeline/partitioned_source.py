"""One table that is never held in memory: Parquet parts, or the result of a query.

A site's records may lie anywhere in it. One pass partitions them into batches, in a spill file that has no name and so
is deleted with the process, however that ends.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from geosieve.errors import DataError
from geosieve.pipeline.keys import (
    CompositeKeys,
    KeySelection,
    add_key_columns,
    combine_labels,
    find_existing_columns,
    resolve_keys,
    select_long_columns,
)
from geosieve.pipeline.parquet_parts import UNNAMED_INDEX_COLUMNS
from geosieve.pipeline.sources import (
    Batch,
    SourceRecords,
    compute_batch_count,
    get_first_site_hash,
    partition_rows_by_site,
)
from geosieve.preprocessing.columns import ColumnSelection, get_columns_with_role, resolve_columns
from geosieve.readers.arrow import convert_arrow_table
from geosieve.readers.file_statuses import format_file_statuses
from geosieve.readers.long_format.layout import LongLayout, infer_layout
from geosieve.readers.long_format.parameters import ParameterCounts, count_parameters
from geosieve.readers.long_format.pivot import pivot_table
from geosieve.tables.label_codes import hash_site_labels
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Locator, Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.progress import ProgressCallback

_RECORD_INDEX_COLUMN = "__record_index__"
_MAX_BUFFERED_BYTES = 32_000_000
# The layout of a long table is inferred from the first batches that hold this many records.
_MIN_LAYOUT_RECORD_COUNT = 50_000


class RecordStream(Protocol):
    """Arrow records that can be read more than once.

    Attributes:
        record_count: An upper bound. Reading a damaged file yields fewer, and adds to `file_statuses`.
    """

    schema: Any
    record_count: int
    file_statuses: Mapping[str, str]

    def iterate_chunks(self) -> Iterator[tuple[int, Any]]:
        """Yield record batches of `schema`, each after the index of its first record."""

    def get_provenance(self) -> Provenance:
        """Return the provenance of all the records, whose `locate` takes a record's index."""


class PartitionedSource:
    """The records of `stream`, partitioned into batches in `spill_file`. See `BatchSource`.

    Attributes:
        selection: The user's selection, with one column for each key.
        index_type: The Arrow type of the row labels.
    """

    def __init__(
        self,
        stream: RecordStream,
        spill_file: IO[bytes],
        *,
        keys: KeySelection,
        selection: ColumnSelection,
        min_batch_row_count: int,
        progress: ProgressCallback | None,
    ) -> None:
        self._stream, self._spill_file = stream, spill_file
        self._progress = progress or (lambda done, total: None)
        self._schema = stream.schema.append(pa.field(_RECORD_INDEX_COLUMN, pa.int64()))
        index_columns = (*UNNAMED_INDEX_COLUMNS, _RECORD_INDEX_COLUMN)
        self._index_column = next(name for name in index_columns if name in self._schema.names)
        self.index_type = self._schema.field(self._index_column).type
        self.file_statuses = stream.file_statuses
        self.batch_count = compute_batch_count(stream.record_count, min_batch_row_count)
        self._site_columns = self._select_site_columns(keys)
        # For each buffer that was spilled, the byte offset at which each batch's records start, and then the end.
        self._byte_offsets: list[list[int]] = []
        self.row_count = self._spill_stream()
        if not self.row_count:
            raise DataError(
                f"{self._provenance.name} holds no test results: its parts have no rows that can be read."
                + format_file_statuses(self.file_statuses)
            )

        self.composite_keys: CompositeKeys = {}
        self._layout = self._infer_layout(keys, selection)
        if self._layout is not None:
            self.row_count = sum(len(batch.row_indices) for batch in self.iterate_batches())
        table = self.get_table(next(self.iterate_batches()))
        self.selection, self.composite_keys = resolve_keys(table, replace(keys, site=self._site_columns), selection)
        self.site: Hashable | None = self.selection.site
        self.site_type = pa.string() if self.site in self.composite_keys else self._schema.field(self.site).type

    def iterate_batches(self) -> Iterator[Batch]:
        """See `BatchSource`."""
        batch_indices = self._list_filled_batches()
        # Each batch also covers the site hashes of the empty batches that follow it.
        starts = [0, *(get_first_site_hash(index, self.batch_count) for index in batch_indices[1:]), 2**64]
        for position, batch_index in enumerate(batch_indices):
            frame, record_indices = self._read_records([batch_index])
            table, row_indices, row_by_record = self._build_table(frame, record_indices)
            yield Batch(
                frame=table.frame,
                row_indices=row_indices,
                records=SourceRecords(frame, record_indices, row_by_record),
                table=table,
                site_hashes=range(starts[position], starts[position + 1]),
            )

    def get_table(self, batch: Batch) -> Table:
        """See `BatchSource`."""
        assert batch.records is not None
        if batch.table is not None:
            return batch.table
        if not len(batch.row_indices):
            return self.get_table(next(self.iterate_batches())).select_rows(batch.row_indices)
        return self._build_table(batch.records.frame, batch.records.record_indices)[0]

    @cached_property
    def _provenance(self) -> Provenance:
        return self._stream.get_provenance()

    def _select_site_columns(self, keys: KeySelection) -> list[Hashable]:
        names = [name for name in self._stream.schema.names if name not in UNNAMED_INDEX_COLUMNS]
        headers = Table(pd.DataFrame(columns=names), Provenance(name=""))
        if keys.site is not None and (columns := resolve_columns(headers, keys.site)):
            return columns
        if not (columns := get_columns_with_role(headers, "site")):
            raise DataError(f"No column of {self._provenance.name} names sites. Give one as site.")
        if len(columns) == 1:
            return columns
        null_counts = [[chunk[name].null_count for name in columns] for _, chunk in self._stream.iterate_chunks()]
        return [columns[int(np.sum(null_counts, axis=0).argmin())]]

    def _spill_stream(self) -> int:
        buffered, byte_count, record_count = [], 0, 0
        for first_index, chunk in self._stream.iterate_chunks():
            record_indices = pa.array(np.arange(first_index, first_index + len(chunk)))
            buffered.append(chunk.append_column(_RECORD_INDEX_COLUMN, record_indices))
            byte_count, record_count = byte_count + chunk.nbytes, record_count + len(chunk)
            if byte_count > _MAX_BUFFERED_BYTES:
                self._spill_chunks(buffered)
                buffered, byte_count = [], 0
            self._progress(0, 0)
        if buffered:
            self._spill_chunks(buffered)
        return record_count

    def _spill_chunks(self, chunks: list[Any]) -> None:
        records = pa.Table.from_batches(chunks).combine_chunks()
        keys = convert_arrow_table(records.select(self._site_columns))
        sites = keys.iloc[:, 0] if keys.shape[1] == 1 else pd.Series(combine_labels(keys, self._site_columns))
        byte_offsets = [self._spill_file.tell()]
        for indices in partition_rows_by_site(hash_site_labels(sites), self.batch_count):
            if len(indices):
                self._spill_file.write(records.take(indices).to_batches()[0].serialize())
            byte_offsets.append(self._spill_file.tell())
        self._byte_offsets.append(byte_offsets)

    def _list_filled_batches(self) -> list[int]:
        return [int(index) for index in np.flatnonzero(np.diff(self._byte_offsets).sum(axis=0))]

    def _read_records(self, batch_indices: Sequence[int]) -> tuple[pd.DataFrame, IntArray]:
        chunks = []
        for start, end in (offsets[index : index + 2] for index in batch_indices for offsets in self._byte_offsets):
            if end > start:
                self._spill_file.seek(start)
                chunks.append(pa.ipc.read_record_batch(pa.py_buffer(self._spill_file.read(end - start)), self._schema))
        frame = convert_arrow_table(pa.Table.from_batches(chunks).combine_chunks())
        frame.index = pd.Index(frame[self._index_column].to_numpy())
        return frame.drop(columns=[_RECORD_INDEX_COLUMN, self._index_column]), frame[_RECORD_INDEX_COLUMN].to_numpy()

    def _wrap_records(self, frame: pd.DataFrame, record_indices: IntArray) -> Table:
        locate = self._provenance.locate
        assert locate is not None
        return Table(frame, replace(self._provenance, locate=partial(_locate_record, locate, record_indices)))

    def _infer_layout(self, keys: KeySelection, selection: ColumnSelection) -> LongLayout | None:
        batch_indices = self._list_filled_batches()
        sample_batch_count = -(-_MIN_LAYOUT_RECORD_COUNT * len(batch_indices) // self.row_count)
        sample = self._wrap_records(*self._read_records(batch_indices[:sample_batch_count]))
        if (columns := select_long_columns(sample, selection)) is None:
            return None
        counts = ParameterCounts()
        for batch_index in batch_indices:
            frame, record_indices = self._read_records([batch_index])
            counts.add_counts(count_parameters(self._wrap_records(frame, record_indices), columns, record_indices))
            self._progress(0, 0)
        key_columns = find_existing_columns(sample, self._site_columns, keys.group, selection.trend)
        return infer_layout(sample, columns, counts, key_columns)

    def _build_table(self, frame: pd.DataFrame, record_indices: IntArray) -> tuple[Table, IntArray, IntArray]:
        """Return the wide table, its row indices, and each record's row index. A row has its first record's index."""
        table, row_indices, row_by_record = self._wrap_records(frame, record_indices), record_indices, record_indices
        if self._layout is not None:
            pivoted = pivot_table(table, self._layout)
            row_indices = record_indices[pivoted.first_record_indices]
            row_by_record = row_indices[pivoted.row_indices]
            labels = frame.index[pivoted.first_record_indices]
            table = Table(pivoted.table.frame.set_axis(labels), pivoted.table.provenance)
        return add_key_columns(table, self.composite_keys), row_indices, row_by_record


def _locate_record(locate: Locator, record_indices: IntArray, row_index: int, column: Hashable) -> CellLocation | None:
    return locate(int(record_indices[row_index]), column)
