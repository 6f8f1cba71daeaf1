"""Converts Arrow data, from any library that exports it, to a DataFrame."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from geosieve.errors import DataError
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table

_MAX_EXACT_FLOAT_INTEGER = 2**53


def is_arrow_stream(data: object) -> bool:
    """Return whether `data` exports an Arrow stream, as polars frames and Arrow tables do, and is not from pandas."""
    return hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series)


def read_arrow_stream(data: object) -> Table:
    """Return the table that `data` exports. A stream of plain values, such as a polars Series, is one column."""
    try:
        values = pa.chunked_array(data)
    except pa.ArrowException as error:
        raise DataError(f"The {type(data).__name__} cannot be read as an Arrow stream: {error}") from error
    if pa.types.is_struct(values.type):
        table = pa.Table.from_arrays(values.flatten(), names=[field.name for field in values.type])
    else:
        table = pa.table({getattr(data, "name", None) or "value": values})
    return Table(convert_arrow_table(table), Provenance(name="DataFrame"))


def convert_arrow_table(table: Any) -> pd.DataFrame:
    """Convert an Arrow table. A named pandas index becomes a column, and large integers keep every digit."""
    # Arrow's thread pool does not survive a fork.
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(named_levels)
    if frame.columns.is_unique:
        for name, column in zip(table.schema.names, table.columns, strict=True):
            if name in frame.columns and _is_inexact_as_float(column):
                frame[name] = column.to_pandas(types_mapper=_get_nullable_dtype).array
    return frame


def _is_inexact_as_float(column: Any) -> bool:
    """Return whether pandas would round this column, by converting integers with nulls to floats."""
    if not pa.types.is_integer(column.type) or column.null_count in (0, len(column)):
        return False
    return any(abs(extreme) > _MAX_EXACT_FLOAT_INTEGER for extreme in pc.min_max(column).as_py().values())


def _get_nullable_dtype(arrow_type: Any) -> pd.api.extensions.ExtensionDtype:
    return pd.Int64Dtype() if pa.types.is_signed_integer(arrow_type) else pd.UInt64Dtype()
