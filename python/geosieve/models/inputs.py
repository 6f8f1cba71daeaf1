"""The arrays that every model takes."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from geosieve.utils.array_types import FloatArray, IntArray, StatusArray
from geosieve.utils.value_class import value_class


@value_class
class ModelInput:
    """Rows sorted by group, on the model's scale. A group is a site, a stratum of a site, or a series.

    Attributes:
        y: (row_count, variable_count). NaN unless the cell's status is `OBSERVED`.
        status: (row_count, variable_count) `CellStatus` codes. An `INVALID` cell needs an expected value.
        limit: (row_count, variable_count). The limit of a censored cell, and NaN for any other.
        trend: (row_count, trend_term_count). NaN where the value is unknown.
        input_row_index: (row_count,). Each row's index in the table.
        group_offsets: (group_count + 1,). The first row of each group, and then `row_count`.
        trend_index: (group_count,). Which of the candidate trends each group follows.
        stream_keys: (group_count,). A hash of each group's labels, which selects its random stream.
    """

    y: FloatArray
    status: StatusArray
    limit: FloatArray
    trend: FloatArray
    input_row_index: IntArray
    group_offsets: IntArray
    trend_index: IntArray
    stream_keys: NDArray[np.uint64]

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return len(self.stream_keys)

    def restore_input_order[T: NDArray[Any]](self, values: T) -> T:
        """Reorder an array whose first axis follows these rows into the order of the table."""
        restored = np.empty_like(self.input_row_index)
        restored[self.input_row_index] = np.arange(len(restored))
        return cast(T, values.take(restored, axis=0))

    def select_groups(self, group_indices: IntArray) -> ModelInput:
        """Return only the given groups, in the given order."""
        sizes = np.diff(self.group_offsets)[group_indices]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(self.group_offsets[group_indices] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return self.regroup(rows, offsets, group_indices)

    def regroup(self, row_indices: IntArray, group_offsets: IntArray, source_groups: IntArray) -> ModelInput:
        """Return the given rows in new groups, each with the trend and the stream key of its source group."""
        return ModelInput(
            y=self.y[row_indices],
            status=self.status[row_indices],
            limit=self.limit[row_indices],
            trend=self.trend[row_indices],
            input_row_index=self.input_row_index[row_indices],
            group_offsets=group_offsets,
            trend_index=self.trend_index[source_groups],
            stream_keys=self.stream_keys[source_groups],
        )
