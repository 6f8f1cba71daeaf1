"""Detection of columns that number the rows."""

import numpy as np

from geosieve.utils.array_types import FloatArray


def is_row_counter(values: FloatArray, total_row_count: int | None = None) -> bool:
    """Return whether `values` number the rows of a table from 0 or 1, in any order.

    Args:
        total_row_count: The size of the table, if `values` are a subset of its rows. The numbers may then have gaps.
    """
    if not len(values):
        return False
    minimum, maximum = values.min(), values.max()
    if total_row_count is None or total_row_count <= len(values):
        is_in_range = minimum in (0, 1) and maximum - minimum == len(values) - 1
    else:
        is_in_range = minimum >= 0 and maximum <= total_row_count
    return bool(is_in_range and (values == np.rint(values)).all() and np.diff(np.sort(values)).all())
