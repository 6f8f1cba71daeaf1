"""Reads a directory of Parquet files as the parts of one table, which their footers and paths alone identify."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from geosieve.errors import DataError
from geosieve.pipeline.keys import find_existing_columns
from geosieve.preprocessing.columns import ColumnNames, get_columns_with_role
from geosieve.readers import limits
from geosieve.readers.archive import InputFiles
from geosieve.readers.file_statuses import DATA_SUFFIXES
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.value_class import value_class

_CHUNK_ROW_COUNT = 32_768
# How pandas and Dask store an index that has no name.
UNNAMED_INDEX_COLUMNS = ("__index_level_0__", "__null_dask_index__")
_PARQUET_SUFFIXES = (".parquet", ".pq")
# How Spark, Dask and Arrow name a part, and a null partition key.
_PART_NAME = re.compile(r"part[-._]?\d")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# A partition key becomes an integer only where that loses nothing, as it would for 007.
_INTEGER_KEY = re.compile(r"0|-?[1-9][0-9]{0,14}")


@value_class
class ParquetPart:
    """One file. `keys` are the column values in its path, as in `region=north/part-0.parquet`."""

    name: str
    row_count: int
    schema: Any
    keys: Mapping[str, str | None]


class ParquetParts:
    """The parts of one table. It is a `RecordStream`."""

    def __init__(
        self, files: InputFiles, parts: Sequence[ParquetPart], schema: Any, file_statuses: Mapping[str, str]
    ) -> None:
        self._files, self._parts = files, parts
        self._part_offsets = np.cumsum([0, *(part.row_count for part in parts)])
        self._file_statuses = dict(file_statuses)
        self.schema = schema
        self.record_count = int(self._part_offsets[-1])
        self.file_statuses: Mapping[str, str] = self._file_statuses

    def iterate_chunks(self) -> Iterator[tuple[int, Any]]:
        """See `RecordStream`."""
        from pyarrow import parquet

        for part, offset in zip(self._parts, self._part_offsets.tolist(), strict=False):
            read_count = 0
            try:
                with parquet.ParquetFile(self._files.paths[part.name], buffer_size=1 << 20, pre_buffer=False) as file:
                    # Arrow's thread pool does not survive a fork.
                    for chunk in file.iter_batches(_CHUNK_ROW_COUNT, use_threads=False):
                        if len(chunk):
                            yield offset + read_count, self._cast_to_schema(chunk, part)
                        read_count += len(chunk)
            except (OSError, pa.ArrowException) as error:
                status = f"unreadable: from record {read_count + 1:,} of {part.row_count:,}, {error}"
                self._file_statuses[part.name] = status

    def get_provenance(self) -> Provenance:
        """See `RecordStream`."""
        unreadable = [name for name, status in self.file_statuses.items() if status.startswith("unreadable")]
        return Provenance(
            name=self._files.name,
            path=self._files.path,
            format_name="parquet",
            locate=self._locate_record,
            notes=[f"{name} was not read in full: see sites." for name in unreadable],
            descriptive=frozenset(key for part in self._parts for key in part.keys),
            digest=Table(pd.DataFrame(), Provenance(name="", path=self._files.path)).digest,
        )

    def _cast_to_schema(self, chunk: Any, part: ParquetPart) -> Any:
        arrays = {name: pa.repeat(pa.scalar(text, pa.string()), len(chunk)) for name, text in part.keys.items()}
        arrays |= zip(chunk.schema.names, chunk.columns, strict=True)
        columns = [
            arrays[field.name].cast(field.type, safe=False)
            if field.name in arrays
            else pa.nulls(len(chunk), field.type)
            for field in self.schema
        ]
        return pa.record_batch(columns, schema=self.schema)

    def _locate_record(self, record_index: int, column: Hashable) -> CellLocation:
        part_index = int(self._part_offsets.searchsorted(record_index, "right")) - 1
        record = record_index - int(self._part_offsets[part_index]) + 1
        return CellLocation(file_name=self._parts[part_index].name, record=record)


def find_parquet_parts(files: InputFiles, site: ColumnNames | None) -> ParquetParts | None:
    """Return the parts, or None if each file is a site: if some are in other formats or no column names sites."""
    paths = {name: path for name, path in files.paths.items() if not _is_writer_metadata(name)}
    if {path.suffix.lower() for path in paths.values()} & (DATA_SUFFIXES - {*_PARQUET_SUFFIXES, ".txt"}):
        return None
    parts = []
    file_statuses = {name: status for name, status in files.statuses.items() if not _is_writer_metadata(name)}
    for name in sorted(paths):
        if paths[name].suffix.lower() not in _PARQUET_SUFFIXES:
            file_statuses[name] = "skipped: not a Parquet file"
            continue
        try:
            parts.append(_read_footer(name, paths[name]))
        except (OSError, pa.ArrowException) as error:
            file_statuses[name] = f"unreadable: {error}"
    if not parts:
        return None

    key_fields = _infer_key_fields(parts)
    schemas = list({part.schema.to_string(show_schema_metadata=False): part.schema for part in parts}.values())
    names = list(dict.fromkeys(name for schema in [*schemas, pa.schema(key_fields)] for name in schema.names))
    is_partitioned = bool(key_fields) or all(_PART_NAME.match(part.name.rpartition("/")[2]) for part in parts)
    if not is_partitioned and not _has_site_column(names, site):
        return None
    limits.check_cell_count(str(files.path), 0, len(names), limits.MAX_CELLS)
    return ParquetParts(files, parts, _unify_schemas(files.path, schemas, key_fields), file_statuses)


def _is_writer_metadata(name: str) -> bool:
    """Return whether a path is one of Spark's or Arrow's own, such as `_SUCCESS` or `_temporary/0/part-0.parquet`."""
    return any(segment.startswith("_") and "=" not in segment for segment in name.split("/"))


def _read_footer(name: str, path: Path) -> ParquetPart:
    from pyarrow import parquet

    pairs = (segment.split("=", 1) for segment in name.split("/")[:-1] if "=" in segment)
    keys = {unquote(key): None if text == _NULL_KEY else unquote(text) for key, text in pairs}
    with parquet.ParquetFile(path) as file:
        return ParquetPart(name=name, row_count=file.metadata.num_rows, schema=file.schema_arrow, keys=keys)


def _has_site_column(names: list[str], site: ColumnNames | None) -> bool:
    headers = Table(pd.DataFrame(columns=names), Provenance(name=""))
    return bool(get_columns_with_role(headers, "site") if site is None else find_existing_columns(headers, site))


def _infer_key_fields(parts: Sequence[ParquetPart]) -> list[Any]:
    key_fields = []
    for key in dict.fromkeys(key for part in parts for key in part.keys):
        is_integer = all(_INTEGER_KEY.fullmatch(text) for part in parts if (text := part.keys.get(key)) is not None)
        key_fields.append(pa.field(key, pa.int64() if is_integer else pa.string()))
    return key_fields


def _unify_schemas(directory: Path, schemas: Sequence[Any], key_fields: Sequence[Any]) -> Any:
    """Return every column of any part, in a type that holds all its values."""

    def decode_dictionary(field: Any) -> Any:
        return pa.field(field.name, field.type.value_type if pa.types.is_dictionary(field.type) else field.type)

    # An index that only some parts store cannot label every row.
    dropped = [name for name in UNNAMED_INDEX_COLUMNS if not all(name in schema.names for schema in schemas)]
    decoded = [
        pa.schema([decode_dictionary(each) for each in schema if each.name not in dropped]) for schema in schemas
    ]
    try:
        schema = pa.unify_schemas(decoded, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The parts in {directory} disagree. {error}. Write that column with one type.") from error
    return pa.schema([*schema, *(field for field in key_fields if field.name not in schema.names)])
