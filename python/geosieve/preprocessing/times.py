"""Parsing of a column of dates, times of day or durations."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from geosieve.errors import DataError
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.cell_status import CellStatus


def is_numeric_column(table: Table, column: Hashable) -> bool:
    """Return whether a column holds more numbers than text."""
    if table.frame[column].dtype.kind in "Mmb":
        return False
    status = table.get_numeric_column(column).status
    return bool(np.count_nonzero(status == CellStatus.OBSERVED) > np.count_nonzero(status == CellStatus.INVALID))


def parse_times(table: Table, column: Hashable) -> pd.Series[Any] | None:
    """Return a column as dates or durations, or None if it holds something else.

    Raises:
        DataError: The order of day and month is ambiguous, or a cell is not a date in the format of the first.
    """
    series = table.frame[column]
    if series.dtype.kind in "Mm":
        return series
    if series.dtype.kind in "fiub" or not series.count() or is_numeric_column(table, column):
        return None
    text = series.where(series.isna(), series.astype(str).str.strip())
    first_text = text.dropna().iloc[0]
    if not (formats := _guess_date_formats(first_text)):
        if ":" not in first_text:
            return None
        durations = pd.to_timedelta(text.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True), errors="coerce")
        return durations if durations.count() == series.count() else None
    best, *alternatives = sorted(
        (pd.to_datetime(text, format=date_format, errors="coerce", utc=True) for date_format in formats),
        key=lambda dates: -dates.count(),
    )
    if any(dates.count() == best.count() and not dates.equals(best) for dates in alternatives):
        raise DataError(f"The dates in column {column!r} may be day first or month first. Write them as 2024-03-25.")
    if len(invalid_indices := np.flatnonzero(best.isna() & text.notna() & (text != ""))):
        source = table.format_sources(invalid_indices[:1], [column])[0]
        raise DataError(
            f"Column {column!r} holds {text.iloc[invalid_indices[0]]!r} ({source}), "
            f"which is not a date like {first_text!r}."
        )
    return best


def get_elapsed_seconds(table: Table, column: Hashable) -> FloatArray:
    """Return the seconds since the earliest time of a column, with NaN for a row that has no time."""
    if (times := parse_times(table, column)) is None:
        return np.full(len(table.frame), np.nan)
    return np.asarray((times - times.min()).dt.total_seconds().to_numpy(float, na_value=np.nan))


def _guess_date_formats(text: str) -> list[str]:
    with warnings.catch_warnings():
        # pandas warns when only one order of day and month can fit.
        warnings.simplefilter("ignore", UserWarning)
        guesses = {guess_datetime_format(text, dayfirst=is_day_first) for is_day_first in (False, True)}
    formats = sorted(filter(None, guesses))
    return ["ISO8601"] if any(date_format.startswith("%Y-") for date_format in formats) else formats
