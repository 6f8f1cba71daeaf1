"""Identifies each site's scores by a hash of its data, so that they can be reused in any batch of a later run."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from geosieve._core.hashing import number_occurrences
from geosieve.methods.base import Scores
from geosieve.preprocessing.data import PreparedData
from geosieve.utils.array_types import ArraysByName, BoolArray, IntArray
from geosieve.utils.hash_matching import HashArray, combine_hashes, sum_hashes
from geosieve.utils.value_class import value_class

_NESTED_FIELDS = ("group_statistics", "row_details")
# The fields of `Scores` with this prefix have an entry for each group, and the others for each row.
_GROUP_PREFIX = "group_"


@value_class
class ScoreKeys:
    """A distinct key for each row and group of a batch. A change anywhere in a site changes all of the site's keys.

    Attributes:
        site_hash_range: The smallest and the largest hash of the batch's site labels.
    """

    rows: HashArray
    groups: HashArray
    site_hash_range: HashArray


@value_class
class PartialScores:
    """The arrays of `Scores` for some rows and groups of a batch, and the indices of those in the batch."""

    arrays: ArraysByName
    row_indices: IntArray
    group_indices: IntArray


def compute_score_keys(data: PreparedData, depends_on_row_order: bool) -> ScoreKeys:
    """Hash everything in `data` that a method may read."""
    grouping, table = data.grouping, data.table
    group_indices, site_indices = grouping.group_index_by_row, grouping.site_index_by_row
    # The status tells a limit from a value. A log floor changes with the other sites, but only some cells use it.
    numbers = np.fmax(data.values, data.limit).T
    cell_bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
    floor_bits = np.zeros(len(data.values), np.uint64)
    for name, floor in data.plan.log_floors.items():
        floor_bits[data.values[:, data.column_names.index(name)] <= 0] += np.float64(floor).view(np.uint64)
    labels = [table.frame[name] for name in (*data.columns.context, *data.columns.time_columns)]
    labels += [pd.Series(types) for name in data.column_names if (types := table.get_test_types(name)) is not None]
    row_hashes = combine_hashes(
        grouping.stream_keys[group_indices],
        *cell_bits,
        floor_bits,
        *data.status.T,
        *(pd.util.hash_pandas_object(column, index=False).to_numpy() for column in labels),
    )
    if depends_on_row_order:
        row_hashes = combine_hashes(row_hashes, number_occurrences(site_indices.astype(np.uint64)))
    site_hashes = sum_hashes(row_hashes, site_indices, len(grouping.site_labels))
    row_keys = combine_hashes(row_hashes, site_hashes[site_indices], number_occurrences(row_hashes))
    label_hashes = np.zeros(1, np.uint64) if data.columns.site is None else table.get_labels(data.columns.site).hashes
    return ScoreKeys(
        rows=row_keys,
        groups=sum_hashes(row_keys, group_indices, len(grouping.stream_keys)),
        site_hash_range=np.array([label_hashes.min(), label_hashes.max()], np.uint64),
    )


def flatten_scores(scores: Scores) -> ArraysByName:
    """Return every array of `scores` by name. That of a nested field is `field.name`."""
    values = {field.name: getattr(scores, field.name) for field in fields(scores)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return arrays | {f"{field}.{name}": array for field in _NESTED_FIELDS for name, array in values[field].items()}


def select_scores(arrays: ArraysByName, row_indices: IntArray, group_indices: IntArray) -> ArraysByName:
    """Return some rows and groups of flattened scores."""
    return {
        name: array[group_indices if name.startswith(_GROUP_PREFIX) else row_indices] for name, array in arrays.items()
    }


def mask_missing(parts: Sequence[PartialScores], row_count: int, group_count: int) -> tuple[BoolArray, BoolArray]:
    """Return which rows and groups of the batch none of `parts` covers."""
    is_row_missing, is_group_missing = np.ones(row_count, bool), np.ones(group_count, bool)
    for part in parts:
        is_row_missing[part.row_indices] = is_group_missing[part.group_indices] = False
    return is_row_missing, is_group_missing


def merge_scores(parts: Sequence[PartialScores]) -> Scores:
    """Return the scores of a batch, whose rows and groups `parts` cover exactly once."""
    arrays = select_scores(
        {name: _concatenate_padded([part.arrays[name] for part in parts]) for name in parts[0].arrays},
        np.argsort(np.concatenate([part.row_indices for part in parts])),
        np.argsort(np.concatenate([part.group_indices for part in parts])),
    )
    nested = {
        field: {name.removeprefix(f"{field}."): array for name, array in arrays.items() if name.startswith(f"{field}.")}
        for field in _NESTED_FIELDS
    }
    return Scores(**{name: array for name, array in arrays.items() if "." not in name}, **nested)  # type: ignore[arg-type]


def _concatenate_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of cells, of which only some may continue through the trend columns."""
    if len({array.shape[1:] for array in arrays}) > 1:
        width = max(array.shape[1] for array in arrays)
        arrays = [np.pad(array, [(0, 0), (0, width - array.shape[1])], constant_values=np.nan) for array in arrays]
    return np.concatenate(arrays)
