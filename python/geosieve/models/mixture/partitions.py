"""Splits large groups into random partitions that are fitted separately."""

from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from geosieve.models.inputs import ModelInput
from geosieve.utils.array_types import IntArray
from geosieve.utils.value_class import value_class

# A variable is rare in a group if fewer than one row in this many has it.
_RARE_VARIABLE_RATIO = 20


@value_class
class Partitions:
    """Each partition as a group of `model_input`, with the index of its original group and of each original row."""

    model_input: ModelInput
    source_groups: IntArray
    source_rows: IntArray


def partition_groups(model_input: ModelInput, max_row_count: int) -> Partitions | None:
    """Split each group of more than `max_row_count` rows into equal partitions. Return None if none is so large.

    Rows are assigned by a hash of their values, except that those with a rare variable stay together.
    """
    offsets, sizes = model_input.group_offsets, np.diff(model_input.group_offsets)
    partition_counts = -(-sizes // max_row_count)
    source_groups = np.repeat(np.arange(len(sizes)), partition_counts)
    if len(source_groups) == len(sizes):
        return None
    rows = np.arange(len(model_input.y))
    for start, size in zip(offsets[:-1][partition_counts > 1], sizes[partition_counts > 1], strict=True):
        y, trend = model_input.y[start : start + size], model_input.trend[start : start + size]
        value_counts = np.isfinite(y).sum(axis=0)
        is_rare = np.isfinite(y) & (value_counts < size / _RARE_VARIABLE_RATIO)
        rarest_count = np.where(is_rare, value_counts, size).min(axis=1)
        # The sum of the cells' hashes does not depend on the order of the columns.
        row_hashes = hash_array(np.nan_to_num(np.hstack([trend, y])).ravel()).reshape(size, -1).sum(axis=1)
        rows[start : start + size] = start + np.lexsort([row_hashes, rarest_count])
    index_in_group = np.arange(len(source_groups)) - np.searchsorted(source_groups, source_groups)
    starts = offsets[source_groups] + sizes[source_groups] * index_in_group // partition_counts[source_groups]
    partitions = model_input.regroup(rows, np.append(starts, len(rows)), source_groups)
    partitions = replace(partitions, stream_keys=partitions.stream_keys + index_in_group.astype(np.uint64))
    return Partitions(model_input=partitions, source_groups=source_groups, source_rows=rows)
