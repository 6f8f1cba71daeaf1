"""Selects the groups from which the shared prior is learned."""

import numpy as np

from geosieve.models.inputs import ModelInput
from geosieve.models.mixture.partitions import partition_groups
from geosieve.utils.array_types import BoolArray, IntArray

# The prior is learned from this many groups, plus those that it takes for each variable to occur in the second number.
_TRAINING_GROUP_COUNT = 256
_TRAINING_GROUP_COUNT_PER_VARIABLE = 96
_MAX_TRAINING_GROUP_ROW_COUNT = 256


def select_training_groups(stream_keys: IntArray, has_variable: BoolArray) -> IntArray:
    """Return the indices of the training groups, sorted by key, so that the input's order has no effect.

    Args:
        has_variable: (group_count, variable_count): whether the group has a value of the variable.
    """
    order = np.argsort(stream_keys, kind="stable")
    has_variable = has_variable[order]
    occurrence = np.cumsum(has_variable, axis=0, dtype=np.int32)
    is_needed = (has_variable & (occurrence <= _TRAINING_GROUP_COUNT_PER_VARIABLE)).any(axis=1)
    has_value = has_variable.any(axis=1)
    return order[is_needed | (has_value & (np.cumsum(has_value) <= _TRAINING_GROUP_COUNT))]


def select_training_input(model_input: ModelInput) -> ModelInput:
    """Return the training groups, each reduced to a random partition if it is large."""
    has_variable = np.logical_or.reduceat(np.isfinite(model_input.y), model_input.group_offsets[:-1])
    # A single row has no information on the variance, so it is used only if there are few larger groups.
    has_several_rows = np.diff(model_input.group_offsets) > 1
    if np.count_nonzero(has_several_rows) >= _TRAINING_GROUP_COUNT_PER_VARIABLE:
        has_variable &= has_several_rows[:, None]
    groups = model_input.select_groups(select_training_groups(model_input.stream_keys, has_variable))
    if (partitions := partition_groups(groups, _MAX_TRAINING_GROUP_ROW_COUNT)) is None:
        return groups
    return partitions.model_input.select_groups(np.unique(partitions.source_groups, return_index=True)[1])
