"""Writes the results for every cell and row of a partitioned input to Parquet, one file for each batch."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from geosieve.pipeline.change_tracker import ChangeTracker
from geosieve.pipeline.partitioned_source import PartitionedSource
from geosieve.pipeline.sinks import StoredRows
from geosieve.pipeline.sources import Batch, concatenate_batches
from geosieve.results.assembly import BatchResult
from geosieve.results.data import CellStore, ResultData
from geosieve.results.notes import format_storage_message
from geosieve.results.snapshot import SNAPSHOT_NAME, take_snapshot, write_snapshot_records
from geosieve.utils.records import select_records


class ParquetSink:
    """Writes the tables `cells`, `rows` and `values` into `table_directories`. Only flagged rows stay in memory."""

    def __init__(
        self,
        source: PartitionedSource,
        table_directories: Mapping[str, Path],
        output_directory: Path,
        change_tracker: ChangeTracker | None,
    ) -> None:
        self._source, self._table_directories, self._output_directory = source, table_directories, output_directory
        self._change_tracker = change_tracker
        self._flagged_rows: list[Batch] = []
        self._empty_store: CellStore | None = None

    def add_batch(self, batch: Batch, result: BatchResult) -> None:
        """See `ResultSink`."""
        store, no_rows = result.store, np.empty(0, np.intp)
        finding_rows = [finding.row_index for finding in result.findings if finding.row_index is not None]
        flagged = np.union1d(result.flags.row_index, np.array(finding_rows, np.intp))
        self._flagged_rows.append(batch.select_rows(flagged))
        self._empty_store = CellStore(
            cells=select_records(store.cells, no_rows),
            rows=replace(select_records(store.rows, no_rows), other_soil=None),
            skipped=select_records(store.skipped, no_rows),
            directory=self._output_directory,
        )
        keys = {
            "site": pa.array(batch.frame[self._source.site], self._source.site_type, from_pandas=True),
            "row": pa.array(batch.frame.index, self._source.index_type, from_pandas=True),
        }
        rows = pa.table(keys | {"probability": store.rows.probability})
        if store.rows.other_soil is not None:
            rows = rows.append_column("other_soil", pa.array(store.rows.other_soil.astype(float)))
        file_name = f"part-{batch.row_indices[0]:012}.parquet"
        for name, table in (("rows", rows), ("cells", _build_cell_table(pa.table(keys), result))):
            path = self._table_directories[name] / file_name
            parquet.write_table(table, path, use_dictionary=["site", "variable", "not_assessed"])

        flags, model_columns = result.flags, [*result.variables, *result.used_trend_columns]
        table = self._source.get_table(batch)
        snapshot = take_snapshot(table, self._source.site, model_columns, flags.row_index, flags.variable)
        write_snapshot_records(snapshot.records, self._table_directories[SNAPSHOT_NAME] / file_name)
        if self._change_tracker is not None:
            input_flags = zip(batch.row_indices[flags.row_index].tolist(), flags.variable, strict=True)
            self._change_tracker.add_snapshot(snapshot, batch.site_hashes, input_flags)

    def collect_rows(self) -> StoredRows:
        """See `ResultSink`."""
        assert self._empty_store is not None
        flagged = concatenate_batches(self._flagged_rows)
        table = self._source.get_table(flagged)
        return StoredRows(
            table=table,
            measured_table=table,
            store=self._empty_store,
            row_indices=flagged.row_indices,
            notes=[format_storage_message(self._output_directory)],
        )

    def annotate_changes(self, data: ResultData) -> ResultData:
        """See `ResultSink`."""
        if self._change_tracker is None:
            return data
        row_indices = np.sort(np.concatenate([batch.row_indices for batch in self._flagged_rows]))
        return self._change_tracker.annotate_result(data, row_indices[data.flags.row_index])


def _build_cell_table(keys: Any, result: BatchResult) -> Any:
    """Return one row for each non-empty cell of a variable, after the `keys` of its row."""
    cells, skipped = result.store.cells, result.store.skipped
    column_indices = pd.Index(list(result.variables)).get_indexer(pd.Index(skipped.variable))
    is_variable = column_indices >= 0
    codes, reasons = pd.factorize(skipped.reason[is_variable])
    reason_codes = np.full(cells.value.shape, -1, np.int32)
    reason_codes[skipped.row_index[is_variable], column_indices[is_variable]] = codes
    indices = rows, columns = np.nonzero(~np.isnan(cells.value) | (reason_codes >= 0))
    return pa.table(
        {
            **{name: keys[name].take(rows) for name in keys.column_names},
            "variable": pa.array(result.variables).take(columns),
            **{field.name: getattr(cells, field.name)[indices] for field in fields(cells)},
            "not_assessed": pa.array(reasons, pa.string()).take(
                pa.array(reason_codes[indices], mask=reason_codes[indices] < 0)
            ),
        }
    )
