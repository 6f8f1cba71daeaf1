"""Serializes tables and records for other programs: CSV, JSON and Parquet."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from geosieve.utils.json_types import JsonValue

_FORMULA_PATTERN = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
# The text that a spreadsheet program converts to a number. It is narrower than what `parse_cell` accepts.
_SPREADSHEET_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def format_csv(frame: pd.DataFrame) -> bytes:
    """Return UTF-8 CSV. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""
    from pyarrow import csv

    table = _convert_to_arrow(frame)
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    columns = [_escape_formulas(column) for column in table.columns]
    stream = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns, names), stream, csv.WriteOptions(include_header=False))
    header = pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n")
    return header.encode() + bytes(stream.getvalue())


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV, with a byte-order mark only if it is not ASCII: Excel needs one then, and other programs do not."""
    content = format_csv(frame)
    path.write_bytes(content if content.isascii() else b"\xef\xbb\xbf" + content)


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet, with text unchanged."""
    from pyarrow import parquet

    parquet.write_table(_convert_to_arrow(frame), path)


def format_json(value: object, indent: int | None = None) -> str:
    """Return strict JSON: NaN and infinity become null, and a DataFrame becomes a list of its rows."""
    return json.dumps(_convert_to_json(value), indent=indent, allow_nan=False) + "\n"


def _convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Convert every non-numeric column to text, since one column can hold labels of several types."""
    columns = {}
    for name, column in frame.items():
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = column.infer_objects()
        if column.dtype.kind not in "fiub" and pd.api.types.infer_dtype(column) != "string":
            column = column.astype(object).map(str, na_action="ignore").astype("string")
        columns[str(name)] = pa.array(column, from_pandas=True)
    return pa.table(columns)


def _escape_formulas(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA_PATTERN),
        pc.match_substring_regex(column, _SPREADSHEET_NUMBER_PATTERN),
    )
    if not pc.any(is_formula).as_py():
        return column
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _convert_to_json(value: object) -> JsonValue:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | str() | int():
            return value
        case Mapping():
            return {str(key): _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
        case np.ndarray() | np.generic():
            return _convert_to_json(value.tolist())
        case pd.DataFrame():
            return _convert_to_json(_convert_to_arrow(value).to_pylist())
        case _:
            return str(value)
