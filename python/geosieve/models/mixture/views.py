"""Splits a sparse group into dense views, which are fitted separately.

The sampler imputes every empty cell. If a variable is empty in most rows, its imputed values outweigh its observed ones
and the chains mix slowly. A view holds the variables that are usually measured together, and only their rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from geosieve.models.inputs import ModelInput
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

# A group is split if one of its variables is in a smaller fraction of its rows.
_MIN_UNSPLIT_PRESENCE = 0.15
# A variable is part of a view if it is in at least this fraction of the view's rows.
_MIN_VIEW_PRESENCE = 0.3
# Separates the random streams of a group's views from those of its partitions.
_STREAM_KEY_STRIDE = 2**32


@value_class
class Views:
    """The views of all groups.

    Attributes:
        model_input: Each view as a group.
        source_groups: (view_count,): the index of each view's group, in increasing order.
        source_rows: Each row's index in the original input.
        is_target: (view_count, variable_count): the view gives the variable's result. Its others are only predictors.
    """

    model_input: ModelInput
    source_groups: IntArray
    source_rows: IntArray
    is_target: BoolArray


def split_sparse_groups(model_input: ModelInput) -> Views | None:
    """Return the views, in which a dense group is one view, or None if every group is dense."""
    offsets, has_value = model_input.group_offsets, np.isfinite(model_input.y)
    value_counts = np.add.reduceat(has_value, offsets[:-1], dtype=np.intp)
    if not ((value_counts > 0) & (value_counts < _MIN_UNSPLIT_PRESENCE * np.diff(offsets)[:, None])).any():
        return None
    row_counts = np.add.reduceat(has_value.any(axis=1), offsets[:-1], dtype=np.intp)
    is_sparse = ((value_counts > 0) & (value_counts < _MIN_UNSPLIT_PRESENCE * row_counts[:, None])).any(axis=1)
    needs_result = has_value | (model_input.status == CellStatus.INVALID)
    every_variable = np.ones(has_value.shape[1], bool)

    groups, row_indices, target_masks, used_masks = [], [], [], []
    for group, (start, end) in enumerate(zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)):
        selections = [(every_variable, every_variable)]
        if is_sparse[group]:
            selections = list(_select_variables(model_input.y[start:end]))
        for is_target, is_used in selections:
            groups.append(group)
            row_indices.append(
                start + np.flatnonzero(needs_result[start:end, is_target].any(axis=1) | ~is_sparse[group])
            )
            target_masks.append(is_target)
            used_masks.append(is_used)

    source_groups, rows, sizes = np.array(groups), np.concatenate(row_indices), [len(each) for each in row_indices]
    views = model_input.regroup(rows, np.concatenate([[0], np.cumsum(sizes)]), source_groups)
    is_used_cell = np.repeat(used_masks, sizes, axis=0)
    index_in_group = np.arange(len(groups)) - np.searchsorted(source_groups, source_groups)
    views = replace(
        views,
        y=np.where(is_used_cell, views.y, np.nan),
        status=np.where(is_used_cell, views.status, np.uint8(CellStatus.MISSING)),
        stream_keys=views.stream_keys + (index_in_group * _STREAM_KEY_STRIDE).astype(np.uint64),
    )
    return Views(model_input=views, source_groups=source_groups, source_rows=rows, is_target=np.array(target_masks))


def _select_variables(y: FloatArray) -> Iterator[tuple[BoolArray, BoolArray]]:
    """Yield each view's target variables, and those together with its predictors, starting with the most frequent."""
    has_value = np.isfinite(y)
    value_counts = has_value.sum(axis=0)
    is_pending = value_counts > 0
    # Ties are broken by the values, so that the order of the columns has no effect.
    for variable in np.lexsort([np.where(has_value, y, np.inf).min(axis=0), -value_counts]).tolist():
        if is_pending[variable]:
            is_target = is_pending & (has_value[has_value[:, variable]].mean(axis=0) >= _MIN_VIEW_PRESENCE)
            is_predictor = has_value[has_value[:, is_target].any(axis=1)].mean(axis=0) >= _MIN_VIEW_PRESENCE
            is_pending &= ~is_target
            yield is_target, is_target | is_predictor
