"""Tables in long format: one record for each measurement, with its parameter, value and unit."""

from collections.abc import Collection, Hashable

import numpy as np

from geosieve.readers.long_format.columns import find_long_columns
from geosieve.readers.long_format.layout import infer_layout
from geosieve.readers.long_format.parameters import count_parameters
from geosieve.readers.long_format.pivot import pivot_table
from geosieve.tables.table import Table

__all__ = ["convert_to_wide"]


def convert_to_wide(table: Table, key_columns: Collection[Hashable] = ()) -> Table:
    """Pivot `table` if it is in long format, and otherwise return it. `key_columns` always identify a row."""
    if table.frame.empty or (columns := find_long_columns(table)) is None:
        return table
    counts = count_parameters(table, columns, np.arange(len(table.frame)))
    layout = infer_layout(table, columns, counts, key_columns)
    return pivot_table(table, layout).table
