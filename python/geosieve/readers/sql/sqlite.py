"""SQLite, through the standard library."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from geosieve.errors import DataError
from geosieve.readers.files import escape_file_name
from geosieve.readers.sql.query import QueryResult, build_statement, iterate_chunks

_LIST_TABLES = r"SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"


@contextmanager
def query_sqlite_file(path: Path, query: str | None) -> Iterator[QueryResult]:
    """Open a database file read-only, and run `query`."""
    name = escape_file_name(path.name)
    if not path.is_file():
        raise DataError(f"There is no file {path}. Check its name and directory.")
    with (
        _wrap_errors(name),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection,
        query_sqlite_connection(connection, query, name) as result,
    ):
        yield replace(result, path=path)


@contextmanager
def query_sqlite_connection(
    connection: sqlite3.Connection, query: str | None, name: str = "SQLite database"
) -> Iterator[QueryResult]:
    """Run `query` with writes disabled, and leave the connection as it was."""
    with _wrap_errors(name), closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        (was_query_only,) = cursor.execute("PRAGMA query_only").fetchone()
        cursor.execute("PRAGMA query_only = ON")
        try:
            cursor.execute(build_statement(query, name, partial(_list_tables, cursor), _quote_identifier))
            names = [description[0] for description in cursor.description]
            yield QueryResult(name=name, chunks=iterate_chunks(cursor.fetchmany, names))
        finally:
            cursor.execute(f"PRAGMA query_only = {int(was_query_only)}")


def _list_tables(cursor: sqlite3.Cursor) -> list[str]:
    return sorted(name for (name,) in cursor.execute(_LIST_TABLES))


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _wrap_errors(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise DataError(f"The query on {name} failed: {error}. Check the query and the file.") from error
