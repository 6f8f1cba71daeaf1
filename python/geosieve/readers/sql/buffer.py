"""Copies the result of a query to a temporary file, so that it can be read repeatedly with one schema."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from typing import IO, Any

import pyarrow as pa

from geosieve.errors import NoResultsError
from geosieve.readers import limits
from geosieve.readers.arrow import convert_arrow_table
from geosieve.readers.sql.query import QueryResult
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.progress import ProgressCallback


class BufferedQuery:
    """The records of a query, held in `file`. It is a `RecordStream`."""

    def __init__(self, result: QueryResult, file: IO[bytes], progress: ProgressCallback | None = None) -> None:
        self._file = file
        self._chunk_layouts: list[tuple[Any, int]] = []
        self.record_count = 0
        self.file_statuses: Mapping[str, str] = {}
        digest = hashlib.sha256()
        for chunk in result.chunks:
            content = chunk.serialize()
            file.write(content)
            digest.update(content)
            self._chunk_layouts.append((chunk.schema, content.size))
            self.record_count += len(chunk)
            if progress is not None:
                progress(0, 0)
        if not self.record_count:
            raise NoResultsError(f"The query on {result.name} returned no rows.", "its table is empty")
        first_schema = self._chunk_layouts[0][0]
        self.schema = pa.schema(
            field.with_type(_unify_types({schema.field(index).type for schema, _ in self._chunk_layouts}))
            for index, field in enumerate(first_schema)
        )
        self._provenance = Provenance(
            name=result.name,
            path=result.path,
            format_name="sql",
            locate=_RecordLocator(result.name),
            digest=digest.hexdigest(),
        )

    def iterate_chunks(self) -> Iterator[tuple[int, Any]]:
        """See `RecordStream`."""
        byte_offset = first_record_index = 0
        for schema, byte_count in self._chunk_layouts:
            self._file.seek(byte_offset)
            chunk = pa.ipc.read_record_batch(pa.py_buffer(self._file.read(byte_count)), schema)
            yield first_record_index, chunk.cast(self.schema, safe=False)
            byte_offset, first_record_index = byte_offset + byte_count, first_record_index + len(chunk)

    def get_provenance(self) -> Provenance:
        """See `RecordStream`."""
        return self._provenance

    def load_table(self) -> Table:
        """Return all the records as a table in memory."""
        limits.check_cell_count(self._provenance.name, self.record_count, len(self.schema), limits.MAX_CELLS)
        records = pa.Table.from_batches([chunk for _, chunk in self.iterate_chunks()]).combine_chunks()
        return Table(convert_arrow_table(records), self._provenance)


class _RecordLocator:
    def __init__(self, database_name: str) -> None:
        self._database_name = database_name

    def __call__(self, record_index: int, column: Hashable) -> CellLocation:
        return CellLocation(file_name=self._database_name, record=record_index + 1)


def _unify_types(types: set[Any]) -> Any:
    """Return a type that holds the values of all `types`. A column of nulls is numeric."""
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types <= {pa.int64(), pa.float64()} else pa.string()
