"""Reads the result of a query, in chunks and without write access, from SQLite or through SQLAlchemy."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from geosieve.errors import DataError
from geosieve.readers.sql.buffer import BufferedQuery
from geosieve.readers.sql.credentials import is_connection_string
from geosieve.readers.sql.query import QueryResult
from geosieve.tables.table import Table
from geosieve.utils.paths import expand_path

__all__ = ["SQLITE_SUFFIXES", "BufferedQuery", "is_database", "open_query", "read_query"]

SQLITE_SUFFIXES = frozenset({".sqlite", ".sqlite3", ".db", ".db3", ".gpkg"})
_SQLITE_SIGNATURE = b"SQLite format 3\0"
_SQLITE_URL_PREFIXES = ("sqlite:///", "sqlite+pysqlite:///")


def is_database(data: object) -> bool:
    """Return whether `data` is a database URL, a connection, a SQLAlchemy engine or the path of a SQLite file."""
    if isinstance(data, str | os.PathLike):
        path = expand_path(data)
        if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return _is_sqlite_file(path)
        return is_connection_string(os.fspath(data))
    # An object of these libraries can only exist if they have been imported.
    sqlite3, sqlalchemy = sys.modules.get("sqlite3"), sys.modules.get("sqlalchemy")
    if sqlite3 and isinstance(data, sqlite3.Connection):
        return True
    return sqlalchemy is not None and isinstance(data, sqlalchemy.URL | sqlalchemy.Engine | sqlalchemy.Connection)


@contextmanager
def open_query(database: object, query: str | None) -> Iterator[QueryResult]:
    """Run `query`: a SELECT statement, the name of a table, or None for the only table."""
    import sqlite3

    from geosieve.readers.sql.sqlite import query_sqlite_connection, query_sqlite_file

    if query is not None and not isinstance(query, str):
        raise DataError(f"query must be a SELECT statement or the name of a table; got a {type(query).__name__}.")
    if isinstance(database, sqlite3.Connection):
        context = query_sqlite_connection(database, query)
    elif (path := _get_sqlite_path(database)) is not None:
        context = query_sqlite_file(path, query)
    else:
        from geosieve.readers.sql.server import query_server

        context = query_server(database, query)
    with context as result:
        yield result


def read_query(database: object, query: str | None) -> Table:
    """Return the whole result of `query` as a table in memory."""
    with TemporaryFile() as file, open_query(database, query) as result:
        return BufferedQuery(result, file).load_table()


def _is_sqlite_file(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE
    except OSError:
        return False


def _get_sqlite_path(database: object) -> Path | None:
    if not isinstance(database, str | os.PathLike):
        return None
    text = os.fspath(database)
    if text.startswith(_SQLITE_URL_PREFIXES):
        return expand_path(text.partition(":///")[2].partition("?")[0].removeprefix("file:"))
    return expand_path(text) if _is_sqlite_file(expand_path(text)) else None
