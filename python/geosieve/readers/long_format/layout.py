"""Decides which columns of a long table identify a sample, and which vary between the records of one sample."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.readers import limits
from geosieve.readers.long_format.columns import LongColumns
from geosieve.readers.long_format.parameters import ParameterCounts, WideColumn, assign_columns, factorize_parameters
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.value_class import value_class

# An unrecognized column is a key if, without it, this fraction of the records would repeat a parameter in their row.
_MAX_REPEAT_FRACTION = 0.1
# An identifier is a key if it adds at most this fraction of rows. Otherwise it identifies tests, not samples.
_MAX_ROW_GROWTH = 0.05


@value_class
class LongLayout:
    """How the records of a long table form rows. It applies to any subset of whole sites.

    Attributes:
        keys: The records that agree in these columns form one row. None gives each record its own row.
        attributes: Further columns. A row takes the first value among its records.
        varying_attributes: The attributes that differ between the records of a row, such as a test date.
        record_id: The column that identifies each record.
    """

    columns: LongColumns
    wide_columns: Sequence[WideColumn]
    keys: Sequence[Hashable] | None
    attributes: Sequence[Hashable]
    varying_attributes: frozenset[Hashable]
    record_id: Hashable | None
    notes: Sequence[str]


def infer_layout(
    table: Table, columns: LongColumns, counts: ParameterCounts, key_columns: Collection[Hashable] = ()
) -> LongLayout:
    """Infer the layout from `table`, which may be a subset of whole sites. `counts` covers the whole input."""
    roles = (columns.parameter, columns.value, columns.unit, columns.qualifier)
    names: list[Hashable] = [name for name in table.frame.columns if name not in roles]
    wide_columns, notes = assign_columns(counts, names)
    if not wide_columns:
        raise DataError(f"The column {columns.parameter!r} of {table.name} is empty. Name each record's parameter.")
    limits.check_cell_count(f"{table.name}, with a column for each parameter,", 0, len(wide_columns), limits.MAX_CELLS)

    codes: dict[Hashable, IntArray] = {name: pd.factorize(table.frame[name])[0] for name in names}
    record_count = len(table.frame)
    required = [name for name in names if name in key_columns or _is_recognized_key(table, name)]
    unique_columns = [name for name in names if name not in required and codes[name].max() == record_count - 1]
    record_id = next((name for name in unique_columns if _is_identifier(table, name)), None)
    candidates = [name for name in names if name not in required and name not in unique_columns]
    selector = _KeySelector(codes, assign_column_indices(table, columns, wide_columns)[0])
    keys: list[Hashable] | None
    keys = selector.select_keys(required, candidates, [name for name in candidates if _is_identifier(table, name)])
    row_codes = selector.combine_codes(keys)
    identifies_samples = any(_get_role(table, name) not in ("site", "stratum") for name in keys)
    if not identifies_samples and 2 * selector.count_repeats(keys) > record_count:
        notes.append("No column identifies the samples, so each record was assessed as a row of its own.")
        keys, row_codes = None, np.arange(record_count)

    attributes = [name for name in names if name not in (keys or ()) and name != record_id]
    varying = [name for name in attributes if _varies_within_rows(codes[name], row_codes)]
    if varying:
        notes.append(f"A sample's records differ in {', '.join(map(str, varying))}. Its row holds the first value.")
    summary = f"The table is in long format: each {columns.parameter} became a column of its {columns.value}."
    return LongLayout(
        columns=columns,
        wide_columns=wide_columns,
        keys=keys,
        attributes=attributes,
        varying_attributes=frozenset(varying),
        record_id=record_id,
        notes=[summary, *notes],
    )


def assign_column_indices(
    table: Table, columns: LongColumns, wide_columns: Sequence[WideColumn]
) -> tuple[IntArray, np.ndarray]:
    """Return each record's index into `wide_columns`, or -1 if it has no parameter, and its conversion factor."""
    codes, labels = factorize_parameters(table, columns)
    targets = {
        label: (index, factor) for index, column in enumerate(wide_columns) for label, factor in column.factors.items()
    }
    indices, factors = zip(*(targets.get(label, (-1, 1.0)) for label in labels), strict=True)
    return np.array(indices)[codes], np.array(factors)[codes]


def combine_codes(code_arrays: Sequence[IntArray], record_count: int) -> IntArray:
    """Number the distinct combinations of codes, each from -1, in order of first appearance."""
    combined = np.zeros(record_count, np.int64)
    combination_count = 1
    for codes in code_arrays:
        code_count = int(codes.max()) + 2
        if combination_count * code_count >= 2**63:
            combined, combination_count = pd.factorize(combined)[0], record_count
        combined = combined * code_count + (codes + 1)
        combination_count *= code_count
    return pd.factorize(combined)[0]


class _KeySelector:
    """Selects key columns by backward elimination."""

    def __init__(self, codes: dict[Hashable, IntArray], column_indices: IntArray) -> None:
        self._codes, self._column_indices = codes, column_indices
        self._record_count = len(column_indices)

    def select_keys(
        self, required: list[Hashable], candidates: list[Hashable], identifiers: list[Hashable]
    ) -> list[Hashable]:
        keys = [*required, *candidates]
        if not candidates:
            return keys
        max_repeat_count = self.count_repeats(keys) + _MAX_REPEAT_FRACTION * self._record_count
        # A column that depends on the parameter, such as the test method, goes first. It splits samples most.
        for name in sorted(candidates, key=lambda name: -self._count_rows([*required, name])):
            remaining = [key for key in keys if key != name]
            if self.count_repeats(remaining) <= max_repeat_count:
                keys = remaining
        max_row_count = self._count_rows(keys) * (1 + _MAX_ROW_GROWTH)
        for name in identifiers:
            if name not in keys and self._codes[name].min() >= 0 and self._count_rows([*keys, name]) <= max_row_count:
                keys.append(name)
        return keys

    def combine_codes(self, keys: Sequence[Hashable]) -> IntArray:
        return combine_codes([self._codes[name] for name in keys], self._record_count)

    def count_repeats(self, keys: Sequence[Hashable]) -> int:
        """Count the records whose parameter already has a value under the same keys."""
        cells = combine_codes([*(self._codes[name] for name in keys), self._column_indices], self._record_count)
        return self._record_count - int(cells.max()) - 1

    def _count_rows(self, keys: Sequence[Hashable]) -> int:
        return int(self.combine_codes(keys).max()) + 1


def _get_role(table: Table, column: Hashable) -> str | None:
    match = table.get_match(column)
    return match.quantity.role if match and match.certain else None


def _is_recognized_key(table: Table, column: Hashable) -> bool:
    match = table.get_match(column)
    if not (match and match.certain):
        return False
    return match.quantity.name in ("hole", "sample") or match.quantity.role != "identifier"


def _is_identifier(table: Table, column: Hashable) -> bool:
    match = table.get_match(column)
    return bool(match and match.quantity.name in ("identifier", "test"))


def _varies_within_rows(codes: IntArray, row_codes: IntArray) -> bool:
    is_filled = codes >= 0
    code_by_row = np.empty(int(row_codes.max()) + 1, codes.dtype)
    code_by_row[row_codes[is_filled]] = codes[is_filled]
    return bool((code_by_row[row_codes[is_filled]] != codes[is_filled]).any())
