"""Hashes a table's cells for the duplicate search."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.hash_matching import HashArray, combine_hashes, hash_numbers
from geosieve.utils.value_class import value_class


@value_class
class DuplicateColumns:
    """The columns that the search reads. Trend columns are not compared, since sites can share them by design."""

    site: Hashable
    variables: Sequence[Hashable]
    hole: Hashable | None
    depth: Hashable | None


@value_class
class HashedRows:
    """A table's rows. A hash of 0 stands for an empty cell.

    Attributes:
        site_index: An index into `site_labels`.
        cells: (row_count, variable_count): a hash of each value or bound, and its variable.
        numbers: For each variable, the value or the limit of each cell.
    """

    site_labels: pd.Index
    site_index: IntArray
    hole: HashArray
    depth: HashArray
    cells: HashArray
    numbers: list[FloatArray]


def hash_rows(table: Table, columns: DuplicateColumns) -> HashedRows:
    """Hash the rows of `table`. Rows with no site get no cells."""
    sites = table.get_labels(columns.site)
    site_index, site_labels = sites.codes, sites.labels
    has_site = ~np.asarray(site_labels.isna())[site_index]
    empty = np.zeros(len(site_index), np.uint64)
    cells = np.zeros((len(site_index), len(columns.variables)), np.uint64)
    all_numbers: list[FloatArray] = []
    for column_index, variable in enumerate(columns.variables):
        parsed = table.get_numeric_column(variable)
        numbers = np.where(np.isnan(parsed.values), parsed.limit, parsed.values)
        all_numbers.append(numbers)
        filled = np.flatnonzero(~np.isnan(numbers) & has_site)
        kinds = parsed.status[filled].astype(np.uint64) + np.uint64(256 * column_index)
        cells[filled, column_index] = combine_hashes(hash_numbers(numbers[filled]), kinds)
    return HashedRows(
        site_labels=site_labels,
        site_index=site_index,
        hole=empty if columns.hole is None else table.get_labels(columns.hole).get_row_hashes(),
        depth=empty if columns.depth is None else hash_numbers(table.get_numeric_column(columns.depth).values),
        cells=cells,
        numbers=all_numbers,
    )
