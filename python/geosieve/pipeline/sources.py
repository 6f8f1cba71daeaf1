"""An input as batches of whole sites, partitioned by a hash of the site so that its row order has no effect."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.hash_matching import HashArray
from geosieve.utils.value_class import value_class

# Enough batches to share among workers and to lose little to an interruption.
_TARGET_BATCH_COUNT = 32
_MAX_BATCH_ROW_COUNT = 65_536
ALL_SITE_HASHES = range(2**64)


@dataclass(frozen=True, slots=True)
class SourceRecords:
    """The records of a partitioned input from which some rows are built, their indices, and the index of their rows."""

    frame: pd.DataFrame
    record_indices: IntArray
    row_indices: IntArray


@value_class
class Batch:
    """Some rows, with their increasing indices in the whole input.

    Attributes:
        table: The rows as a table, if the source has already built it.
        site_hashes: The batch holds every site of the input whose hash is in this range.
    """

    frame: pd.DataFrame
    row_indices: IntArray
    records: SourceRecords | None = None
    table: Table | None = None
    site_hashes: range = ALL_SITE_HASHES

    def select_rows(self, selection: IntArray | BoolArray) -> Batch:
        """Return some of these rows, by mask or by increasing index within the batch."""
        row_indices, records = self.row_indices[selection], self.records
        if records is not None:
            kept = np.flatnonzero(np.isin(records.row_indices, row_indices))
            records = SourceRecords(records.frame.iloc[kept], records.record_indices[kept], records.row_indices[kept])
        return Batch(frame=self.frame.iloc[selection], row_indices=row_indices, records=records)


class BatchSource(Protocol):
    """An input that can be read a batch at a time, more than once.

    Attributes:
        site: The column of sites, or None for a single site.
        batch_count: The number of batches, some of which may be empty.
        file_statuses: The status of each file that could not be used.
    """

    site: Hashable | None
    row_count: int
    batch_count: int
    file_statuses: Mapping[str, str]

    def iterate_batches(self) -> Iterator[Batch]:
        """Yield the batches that have rows, in order of their sites' hashes."""

    def get_table(self, batch: Batch) -> Table:
        """Return these rows, with the meaning and location of each value."""


def compute_batch_count(row_count: int, min_batch_row_count: int) -> int:
    """Return the number of batches, which depends on neither the threads nor the workers."""
    return max(1, min(row_count // min_batch_row_count, _TARGET_BATCH_COUNT), -(-row_count // _MAX_BATCH_ROW_COUNT))


def partition_rows_by_site(site_hashes: HashArray, batch_count: int) -> list[IntArray]:
    """Return the increasing row indices of each batch."""
    hashes = site_hashes >> np.uint64(32)
    batch_indices = (hashes * np.uint64(batch_count) >> np.uint64(32)).astype(np.min_scalar_type(batch_count))
    ends = np.cumsum(np.bincount(batch_indices, minlength=batch_count))
    return list(np.split(np.argsort(batch_indices, kind="stable"), ends[:-1]))


def get_first_site_hash(batch_index: int, batch_count: int) -> int:
    """Return the smallest site hash that `partition_rows_by_site` assigns to this batch."""
    return -(-(batch_index << 32) // batch_count) << 32


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Return these batches as one."""
    batches = [batch for batch in batches if len(batch.row_indices)] or batches[:1]
    if len(batches) == 1:
        return batches[0]
    row_indices = np.concatenate([batch.row_indices for batch in batches])
    order, records = np.argsort(row_indices), None
    if parts := [batch.records for batch in batches if batch.records is not None]:
        record_indices = np.concatenate([part.record_indices for part in parts])
        record_order = np.argsort(record_indices)
        records = SourceRecords(
            pd.concat([part.frame for part in parts]).iloc[record_order],
            record_indices[record_order],
            np.concatenate([part.row_indices for part in parts])[record_order],
        )
    frame = pd.concat([batch.frame for batch in batches]).iloc[order]
    return Batch(frame=frame, row_indices=row_indices[order], records=records)


class InMemorySource:
    """A table that has been read whole. With `site=None` it is a single site, in one batch."""

    def __init__(
        self,
        table: Table,
        *,
        site: Hashable | None = None,
        min_batch_row_count: int = _MAX_BATCH_ROW_COUNT,
        file_statuses: Mapping[str, str] | None = None,
    ) -> None:
        self.table = table
        self.site = site
        self.file_statuses: Mapping[str, str] = file_statuses or {}
        self.row_count = len(table.frame)
        self.batch_count = 1 if site is None else compute_batch_count(self.row_count, min_batch_row_count)

    def iterate_batches(self) -> Iterator[Batch]:
        """See `BatchSource`."""
        return iter(self._batches)

    @cached_property
    def _batches(self) -> list[Batch]:
        if self.batch_count == 1:
            return [Batch(frame=self.table.frame, row_indices=np.arange(self.row_count), table=self.table)]
        partitions = partition_rows_by_site(self.table.get_labels(self.site).get_row_hashes(), self.batch_count)
        tables = [(rows, self._select_rows(rows)) for rows in partitions if len(rows)]
        return [Batch(frame=table.frame, row_indices=rows, table=table) for rows, table in tables]

    def get_table(self, batch: Batch) -> Table:
        """See `BatchSource`."""
        return self._select_rows(batch.row_indices) if batch.table is None else batch.table

    def _select_rows(self, row_indices: IntArray) -> Table:
        return self.table if len(row_indices) == self.row_count else self.table.select_rows(row_indices)
