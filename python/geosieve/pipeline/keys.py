"""Turns a table as it was read into the one that is assessed: in wide format, and with one column for each key."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.preprocessing.columns import ColumnNames, ColumnSelection, resolve_column, resolve_columns
from geosieve.readers.column_alignment import create_unique_name
from geosieve.readers.long_format.columns import LongColumns, find_long_columns
from geosieve.readers.long_format.layout import combine_codes
from geosieve.readers.long_format.parameters import factorize_texts
from geosieve.tables.table import Table

_SEPARATOR = " / "

# The columns that each added key column combines.
type CompositeKeys = Mapping[Hashable, Sequence[Hashable]]


@dataclass(frozen=True, slots=True)
class KeySelection:
    """The user's `site` and `group`, each of which may name several columns."""

    site: ColumnNames | None = None
    group: ColumnNames | None = None


def select_long_columns(table: Table, selection: ColumnSelection) -> LongColumns | None:
    """Return the roles of a long table's columns. None if it is wide, or the user asks to assess it as it is."""
    if table.frame.empty:
        return None
    requested = find_existing_columns(table, selection.variables)
    try:
        columns = find_long_columns(table)
    except DataError:
        if requested:
            return None
        raise
    return None if columns is None or columns.value in requested else columns


def find_existing_columns(table: Table, *requests: ColumnNames | None) -> list[Hashable]:
    """Return the columns of `table` that `requests` name. A name may instead be a parameter of a long table."""
    columns = []
    for names in requests:
        candidates: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
        for name in candidates:
            if name is not None and name is not False:
                with suppress(DataError):
                    columns.append(resolve_column(table, name))
    return columns


def resolve_keys(table: Table, keys: KeySelection, selection: ColumnSelection) -> tuple[ColumnSelection, CompositeKeys]:
    """Return `selection` with one name for each key, and the columns to add for the keys that have several."""
    composite_keys: dict[Hashable, Sequence[Hashable]] = {}

    def resolve_key(option: str, names: ColumnNames | None) -> Hashable:
        if names is None or (names is False and option == "group"):
            return names
        if not (columns := resolve_columns(table, names)):
            raise DataError(f"{option} must name at least one column; got {names!r}.")
        if len(columns) == 1:
            return columns[0]
        name = create_unique_name(_SEPARATOR.join(map(str, columns)), table.frame.columns)
        composite_keys[name] = columns
        return name

    return replace(
        selection, site=resolve_key("site", keys.site), group=resolve_key("group", keys.group)
    ), composite_keys


def add_key_columns(table: Table, composite_keys: CompositeKeys) -> Table:
    """Return `table` with a column for each of `composite_keys`."""
    if not composite_keys:
        return table
    frame, source = table.frame.copy(deep=False), table.provenance
    for name, columns in composite_keys.items():
        frame[name] = combine_labels(frame, columns)
    provenance = replace(
        source,
        descriptive=table.descriptive.union(composite_keys, *composite_keys.values()),
        matches={**source.matches, **dict.fromkeys(composite_keys)},
    )
    return Table(frame, provenance)


def combine_labels(frame: pd.DataFrame, columns: Sequence[Hashable]) -> pd.api.extensions.ExtensionArray:
    """Join the labels of `columns`, as in "north / S1". The result is empty only where all of them are."""
    factorized = [factorize_texts(frame[column]) for column in columns]
    codes = combine_codes([column_codes for column_codes, _ in factorized], len(frame))
    first_rows = np.unique(codes, return_index=True)[1].tolist()
    labels = []
    for row_index in first_rows:
        parts = [texts[column_codes[row_index]] for column_codes, texts in factorized]
        # Doubling the slashes of a part keeps ("a / b", "c") distinct from ("a", "b / c").
        escaped = (part.replace("/", "//") if " /" in f" {part}" else part for part in parts)
        labels.append(_SEPARATOR.join(escaped) if any(parts) else None)
    return pd.array(labels, dtype="str").take(codes)
