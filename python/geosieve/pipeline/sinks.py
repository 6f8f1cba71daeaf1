"""Collects the results for every cell and row: in arrays, or through another `ResultSink`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from geosieve.pipeline.sources import ALL_SITE_HASHES, Batch
from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.results.assembly import BatchResult
from geosieve.results.data import CellStore, ResultData, SkippedCells
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.records import concatenate_records, select_records
from geosieve.utils.value_class import value_class

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from geosieve.pipeline.change_tracker import ChangeTracker


@value_class
class StoredRows:
    """The rows that a sink has in memory at the end of a run.

    Attributes:
        row_indices: The increasing index of each row in the input, or None if every row is in memory.
    """

    table: Table
    measured_table: Table
    store: CellStore
    decisions: Sequence[ResolvedDecision] = ()
    row_indices: IntArray | None = None
    notes: Sequence[str] = ()


class ResultSink(Protocol):
    """Where the results for every cell and row go."""

    def add_batch(self, batch: Batch, result: BatchResult) -> None:
        """Store the results of one batch."""

    def collect_rows(self) -> StoredRows:
        """Return what is in memory, after the last batch."""

    def annotate_changes(self, data: ResultData) -> ResultData:
        """Return `data` with its differences from the previous run, if one was given."""


class ArraySink:
    """Keeps the results in arrays that follow the rows of `table`, which is `measured_table` after `decisions`."""

    def __init__(
        self,
        table: Table,
        measured_table: Table,
        decisions: Sequence[ResolvedDecision],
        change_tracker: ChangeTracker | None,
    ) -> None:
        self._change_tracker = change_tracker
        self._table, self._measured_table, self._decisions = table, measured_table, decisions
        self._store: CellStore | None = None
        self._skipped: list[SkippedCells] = []

    def add_batch(self, batch: Batch, result: BatchResult) -> None:
        """See `ResultSink`."""
        part, row_count = result.store, len(self._table.frame)
        self._skipped.append(replace(part.skipped, row_index=batch.row_indices[part.skipped.row_index]))
        if len(batch.row_indices) == row_count:
            self._store = part
            return
        if self._store is None:
            self._store = replace(part, cells=_allocate(part.cells, row_count), rows=_allocate(part.rows, row_count))
        _copy_rows(part.cells, self._store.cells, batch.row_indices)
        _copy_rows(part.rows, self._store.rows, batch.row_indices)

    def collect_rows(self) -> StoredRows:
        """See `ResultSink`."""
        assert self._store is not None
        skipped = concatenate_records(self._skipped)
        store = replace(self._store, skipped=select_records(skipped, np.argsort(skipped.row_index, kind="stable")))
        return StoredRows(
            table=self._table, measured_table=self._measured_table, decisions=self._decisions, store=store
        )

    def annotate_changes(self, data: ResultData) -> ResultData:
        """See `ResultSink`."""
        if self._change_tracker is None:
            return data
        from geosieve.results.snapshot import take_result_snapshot

        flags = zip(data.flags.row_index.tolist(), data.flags.variable, strict=True)
        self._change_tracker.add_snapshot(take_result_snapshot(data), ALL_SITE_HASHES, flags)
        return self._change_tracker.annotate_result(data, data.flags.row_index)


def _allocate[T: DataclassInstance](template: T, row_count: int) -> T:
    """Return records of the same types and shapes as `template`, with `row_count` rows that are not filled."""
    arrays = {field.name: array for field in fields(template) if (array := getattr(template, field.name)) is not None}
    return replace(
        template, **{name: np.empty((row_count, *each.shape[1:]), each.dtype) for name, each in arrays.items()}
    )


def _copy_rows[T: DataclassInstance](source: T, target: T, row_indices: IntArray) -> None:
    for field in fields(source):
        if (array := getattr(source, field.name)) is not None:
            getattr(target, field.name)[row_indices] = array
