"""Parquet files."""

from collections.abc import Hashable
from functools import partial
from pathlib import Path

from geosieve.errors import NoResultsError
from geosieve.readers import limits
from geosieve.readers.arrow import convert_arrow_table
from geosieve.readers.errors import wrap_parser_errors
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table


def read_parquet(path: Path) -> Table:
    """Read the table in a Parquet file, with the index that pandas wrote. A named index becomes a column."""
    from pyarrow import parquet

    limits.check_byte_count(path.name, path.stat().st_size, limits.MAX_TABLE_FILE_BYTES)
    with wrap_parser_errors(path, "Parquet"), parquet.ParquetFile(path) as file:
        limits.check_cell_count(path.name, file.metadata.num_rows, file.metadata.num_columns, limits.MAX_CELLS)
        # Arrow's thread pool does not survive a fork.
        frame = convert_arrow_table(file.read(use_threads=False, use_pandas_metadata=True))
    if frame.empty:
        raise NoResultsError(f"{path.name} is empty.")
    locate = partial(_locate_cell, path.name, frozenset(frame.columns))
    return Table(frame, Provenance(name=path.name, path=path, format_name="parquet", locate=locate))


def _locate_cell(file_name: str, columns: frozenset[Hashable], row_index: int, column: Hashable) -> CellLocation | None:
    return CellLocation(file_name=file_name, record=row_index + 1) if column in columns else None
