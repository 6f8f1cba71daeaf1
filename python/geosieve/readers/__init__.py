"""Converts a file, a DataFrame or an array to a `Table`."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.files import read_file
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table, hash_files
from geosieve.tables.tracing import create_traced_table
from geosieve.utils.paths import expand_path

__all__ = ["load_table"]


def load_table(data: object, *, sheet: str | int | None = None, encoding: str | None = None) -> Table:
    """Return a DataFrame, a NumPy array or the file at a path as a `Table`."""
    if isinstance(data, str | os.PathLike):
        return _read_with_digest(expand_path(data), sheet, encoding)
    if sheet is not None:
        raise DataError(f"sheet applies only to the path of a workbook; got sheet={sheet!r}.")
    if encoding is not None:
        raise DataError(f"encoding applies only to the path of a text file; got encoding={encoding!r}.")
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        return create_traced_table(data)
    if not isinstance(data, np.ndarray):
        raise DataError(f"Expected a DataFrame, a NumPy array or a path, not {type(data).__name__}.")
    if data.ndim not in (1, 2):
        raise DataError(f"The array has {data.ndim} dimensions. It needs a row per sample and a column per variable.")
    return Table(pd.DataFrame(data), Provenance(name="array"))


def _read_with_digest(path: Path, sheet: str | int | None, encoding: str | None) -> Table:
    """Read a file, and hash it at the same time, before it can change."""
    with ThreadPoolExecutor(1) as executor:
        # `read_file` rejects anything else, and a file over its size limit, at once.
        is_readable = path.is_file() and path.stat().st_size <= limits.MAX_TABLE_FILE_BYTES
        digest = executor.submit(hash_files, path) if is_readable else None
        table = read_file(path, sheet, encoding)
    return Table(table.frame, replace(table.provenance, digest=digest.result() if digest else None))
