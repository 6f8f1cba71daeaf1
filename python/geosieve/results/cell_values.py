"""The cells of a result's input as the user wrote them, and the columns that identify them in a decisions file."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geosieve.preprocessing.decisions import has_row_labels
from geosieve.readers.decisions import QUERY_HEADINGS, RESERVED
from geosieve.results.data import ResultData
from geosieve.results.row_labels import get_identifier_columns, get_key_columns
from geosieve.tables.cell_parser import parse_cell
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray, ObjectArray


def list_written_values(table: Table, column: Hashable) -> list[Any]:
    """Return a column's cells, with markers and bounds such as NP restored where the reader emptied them."""
    series = table.frame[column]
    values: list[Any] = (series.astype(str).astype(float) if series.dtype == np.float32 else series).tolist()
    if column in table.provenance.parsed_columns:
        for row_index, text in table.get_numeric_column(column).raw_text.items():
            values[row_index] = text if pd.isna(values[row_index]) else values[row_index]
    return values


def get_measured_value(data: ResultData, row_index: int, column: Hashable) -> float | str:
    """Return a cell before any decision: its number, or else its text."""
    parsed = data.measured_table.get_numeric_column(column)
    return parsed.raw_text.get(row_index, "") if math.isnan(value := float(parsed.values[row_index])) else value


def convert_numeric_text(text: str) -> str | float:
    """Return `text` as a number if that number is written the same way, so that "007" stays text."""
    value = parse_cell(text).value
    return value if math.isfinite(value) and text in (repr(value), f"{value:.15g}") else text


def build_row_keys(
    data: ResultData, row_indices: IntArray, variables: ObjectArray, *, includes_sample: bool = False
) -> list[dict[str, Any]]:
    """Return, for each of these cells, enough of its row to distinguish it from other cells with the same value."""
    table = data.measured_table
    reserved = RESERVED.union(QUERY_HEADINGS)
    usable: list[Hashable] = [name for name in table.frame.columns if str(name).strip().lower() not in reserved]
    sample_column = get_key_columns(table).get("sample") if includes_sample else None
    required = [*get_identifier_columns(table, data.site), sample_column, *data.trend]
    columns = [name for name in dict.fromkeys(required) if name in usable]
    if not (has_row_labels(table) and table.frame.index.is_unique):
        columns = columns or usable[:3]
        spare_columns = [name for name in usable if name not in columns]
        columns += _select_distinguishing_columns(table, columns, spare_columns, row_indices, variables)
    keys = {str(name).strip(): table.frame[name].iloc[row_indices].tolist() for name in columns}
    if has_row_labels(table) and "row" not in keys:
        keys = {"row": table.frame.index.to_flat_index()[row_indices].tolist()} | keys
    return [{name: values[index] for name, values in keys.items()} for index in range(len(row_indices))]


def _select_distinguishing_columns(
    table: Table,
    key_columns: Sequence[Hashable],
    spare_columns: Sequence[Hashable],
    row_indices: IntArray,
    variables: ObjectArray,
) -> list[Hashable]:
    """Return the spare columns that separate a listed cell from a cell with the same value and keys."""
    selected: set[Hashable] = set()
    for variable in set(variables):
        values, is_listed = table.get_numeric_column(variable).values, np.zeros(len(table.frame), bool)
        is_listed[row_indices[[each == variable for each in variables]]] = True
        # `rows` are the listed cells and those not yet distinguished from one. `classes` numbers the equal ones.
        rows = np.flatnonzero(np.isin(values, values[is_listed]))
        classes = pd.factorize(values[rows])[0]
        for name in (name for name in (*key_columns, *spare_columns) if name != variable):
            is_spare, row_count = name in spare_columns, len(rows)
            if is_spare and row_count == np.count_nonzero(is_listed[rows]):
                break
            cells = table.frame[name].iloc[rows]
            codes = pd.factorize(cells.astype(str) if cells.dtype == object else cells, use_na_sentinel=False)[0]
            # An empty cell in a decisions file does not narrow the search, so it cannot split a class.
            is_unsplit = np.isin(classes, classes[is_listed[rows] & cells.isna().to_numpy()])
            classes = pd.factorize(classes * (row_count + 1) + np.where(is_unsplit, 0, codes + 1))[0]
            is_ambiguous = np.isin(classes, classes[is_listed[rows]])
            rows, classes = rows[is_ambiguous], classes[is_ambiguous]
            if is_spare and len(rows) < row_count:
                selected.add(name)
    return [name for name in spare_columns if name in selected]
