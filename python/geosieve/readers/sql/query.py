"""Validates a query, and converts its rows to Arrow."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.column_alignment import create_unique_name
from geosieve.utils.value_class import value_class

_CHUNK_CELL_COUNT = 250_000
_MAX_NAMES_IN_MESSAGE = 20
# A longer binary value is a document or a geometry, not a key.
_MAX_BINARY_KEY_BYTES = 32

_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_READ_STATEMENT = re.compile(r"[\s(]*(?:select|with|values|table)\b", re.IGNORECASE)
_WRITE_KEYWORD = re.compile(r"\b(?:into|delete\s+from|update\s+\S+\s+set)\b", re.IGNORECASE)
_TABLE_NAME = re.compile(r"\w+(?:\.\w+){0,2}")


@value_class
class QueryResult:
    """An open cursor.

    Attributes:
        name: Identifies the database, and holds no credentials.
        path: The file of a SQLite database.
        chunks: Arrow record batches. The type of a column may differ between them.
    """

    name: str
    path: Path | None = None
    chunks: Iterator[Any]


def build_statement(
    query: str | None, database_name: str, list_tables: Callable[[], Sequence[str]], quote: Callable[[str], str]
) -> str:
    """Return the one SELECT statement that `query` stands for."""
    if query is None:
        tables = list_tables()
        if len(tables) != 1:
            names = f": {', '.join(tables[:_MAX_NAMES_IN_MESSAGE])}" if tables else ""
            raise DataError(
                f"{database_name} has {len(tables)} tables{names}. "
                "Give the name of a table or a SELECT statement as query (--query)."
            )
        return f"SELECT * FROM {quote(tables[0])}"
    query = query.strip()
    code = _QUOTED_OR_COMMENT.sub(lambda match: " " if match[0][0] in "-/" else " _ ", query).strip()
    if not _READ_STATEMENT.match(code):
        if query in list_tables():
            return f"SELECT * FROM {quote(query)}"
        if _TABLE_NAME.fullmatch(query):
            return f"SELECT * FROM {query}"
    elif ";" not in code.rstrip("; \t\r\n") and not _WRITE_KEYWORD.search(code):
        return query.rstrip("; \t\r\n")
    raise DataError("query must be one SELECT statement or the name of a table, because access is read-only.")


def iterate_chunks(fetch_rows: Callable[[int], Sequence[Sequence[object]]], names: Sequence[str]) -> Iterator[Any]:
    """Yield the rows of a cursor as Arrow record batches. A repeated column name, as from a join, is numbered."""
    limits.check_cell_count("The result of the query", 0, len(names), limits.MAX_CELLS)
    unique_names: dict[Hashable, None] = {}
    for name in names:
        unique_names[create_unique_name(name, unique_names)] = None
    while rows := fetch_rows(_CHUNK_CELL_COUNT // max(len(names), 1)):
        yield pa.record_batch([_convert_column(values) for values in zip(*rows, strict=True)], list(unique_names))


def _convert_column(values: Sequence[Any]) -> Any:
    """Return an Arrow array of numbers, times or text. A column of mixed types, as SQLite allows, becomes text."""
    if isinstance(next((value for value in values if value is not None), None), Decimal):
        values = _convert_decimals(values)
    try:
        array = pa.array(values)
        if pa.types.is_primitive(array.type) or array.type in (pa.string(), pa.null()):
            return array
    except pa.ArrowException, OverflowError:
        pass
    return pa.array([None if value is None else _format_value(value) for value in values], pa.string())


def _convert_decimals(values: Sequence[Any]) -> list[float | int | None]:
    """Return floats, or integers for a column of whole numbers, which may be keys that a float would round."""
    if all(value is None or (value.is_finite() and value == value.to_integral_value()) for value in values):
        return [None if value is None else int(value) for value in values]
    return [None if value is None else float(value) for value in values]


def _format_value(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return value.hex() if len(value) <= _MAX_BINARY_KEY_BYTES else f"({len(value)} bytes)"
    return str(value)
