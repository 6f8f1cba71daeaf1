"""Opens whatever a user passes as `data`: a table in memory, a file, a directory, an archive or a database."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosieve.errors import DataError
from geosieve.pipeline.keys import (
    CompositeKeys,
    KeySelection,
    add_key_columns,
    find_existing_columns,
    resolve_keys,
    select_long_columns,
)
from geosieve.preprocessing.columns import ColumnSelection
from geosieve.readers import load_table
from geosieve.readers.archive import InputFiles, is_archive, open_input_files
from geosieve.readers.arrow import is_arrow_stream, read_arrow_stream
from geosieve.readers.file_statuses import DATA_SUFFIXES, format_file_statuses
from geosieve.readers.files import read_file
from geosieve.readers.long_format.layout import infer_layout
from geosieve.readers.long_format.parameters import count_parameters
from geosieve.readers.long_format.pivot import pivot_table
from geosieve.readers.sql import is_database, read_query
from geosieve.readers.sql.credentials import find_passwords, redact_passwords
from geosieve.tables.table import Table
from geosieve.utils.json_types import JsonObject
from geosieve.utils.paths import expand_path
from geosieve.utils.value_class import value_class


@value_class
class ReadOptions:
    """The keywords that say how to read the input.

    `hashes_file` takes a file's digest as it is read, for the manifest.
    """

    sheet: str | int | None = None
    encoding: str | None = None
    query: str | None = None
    hashes_file: bool = True

    def check_applicable(self, is_database_input: bool) -> None:
        """Raise `DataError` for an option that has no meaning for the input."""
        if is_database_input and (self.sheet is not None or self.encoding is not None):
            raise DataError("sheet and encoding do not apply to a database. Select its table with query.")
        if not is_database_input and self.query is not None:
            raise DataError("query applies only to a database: a SQLite file, a URL or a connection.")

    def get_settings(self) -> JsonObject:
        """Return the query as it appears in `Result.settings`."""
        return {} if self.query is None else {"query": redact_passwords(self.query, find_passwords(self.query))}


def get_input_path(data: object) -> Path | None:
    """Return the file or directory that `data` names, if it exists."""
    if isinstance(data, str | os.PathLike) and os.path.exists(path := expand_path(data)):  # noqa: PTH110 (never raises)
        return path
    return None


def open_files(data: object, stack: ExitStack) -> InputFiles | None:
    """List the files of a directory or an archive, which stay readable until `stack` closes."""
    path = get_input_path(data)
    if path is None or not (path.is_dir() or is_archive(path)):
        return None
    return stack.enter_context(open_input_files(path, DATA_SUFFIXES))


def find_only_member(files: InputFiles) -> str | None:
    """Return the name of an archive's only data file. A text file with no table, such as a README, is not one."""
    if files.path.is_dir() or any(status.startswith("unreadable") for status in files.statuses.values()):
        return None
    names = [name for name, path in files.paths.items() if path.suffix.lower() != ".txt"]
    if len(files.paths) == 1 or len(names) != 1:
        return next(iter(files.paths)) if len(files.paths) == 1 else None
    for name in files.paths.keys() - names:
        with suppress(DataError):
            read_file(files.paths[name])
            return None
    return names[0]


def load_member(files: InputFiles, name: str, options: ReadOptions) -> Table:
    """Return the table in one member of an archive. The archive is its path, since the unpacked file is temporary."""
    table = load_single_table(files.paths[name], options)
    return Table(table.frame, replace(table.provenance, path=files.path, digest=None))


def load_single_table(data: object, options: ReadOptions) -> Table:
    """Return an input that is one table, as it is stored."""
    if is_database(data):
        options.check_applicable(is_database_input=True)
        return read_query(data, options.query)
    if (path := get_input_path(data)) is not None and is_archive(path):
        with open_input_files(path, DATA_SUFFIXES) as files:
            if (name := find_only_member(files)) is not None:
                return load_member(files, name, options)
        if len(files.paths) > 1:
            raise DataError(f"{files.name} holds {len(files.paths):,} data files. Use screen to check them all.")
        raise DataError(f"{files.name} does not hold one readable data file.{format_file_statuses(files.statuses)}")
    if isinstance(data, str | os.PathLike) and path is None:
        # The message for a missing file takes precedence over one about the options.
        read_file(expand_path(data))
    options.check_applicable(is_database_input=False)
    if path is not None and not options.hashes_file:
        return read_file(path, options.sheet, options.encoding)
    if is_arrow_stream(data) and options.sheet is None and options.encoding is None:
        return read_arrow_stream(data)
    return load_table(data, sheet=options.sheet, encoding=options.encoding)


def reshape_table(
    table: Table, keys: KeySelection, selection: ColumnSelection
) -> tuple[Table, ColumnSelection, CompositeKeys]:
    """Pivot a long table, and give each key one column."""
    if (columns := select_long_columns(table, selection)) is not None:
        counts = count_parameters(table, columns, np.arange(len(table.frame)))
        key_columns = find_existing_columns(table, keys.site, keys.group, selection.trend)
        table = pivot_table(table, infer_layout(table, columns, counts, key_columns)).table
    if table.frame.empty:
        raise DataError(f"{table.name} holds no test results: it has no rows or no columns.")
    selection, composite_keys = resolve_keys(table, keys, selection)
    return add_key_columns(table, composite_keys), selection, composite_keys
