"""Selects the sample of whole sites on which the columns, scales, relations and prior of a database are decided.

Sites are taken in order of their hashes, so the sample is the same however the rows are stored.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosieve.pipeline.sources import Batch, BatchSource, concatenate_batches
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray

# Each column is sampled until it has this many values, at this many sites unless those hold the maximum.
_MIN_VALUE_COUNT = 20_000
_MIN_SITE_COUNT = 512
_MAX_VALUE_COUNT = 1_000_000


@dataclass(slots=True)
class _RunningCount:
    """A count for each column, accumulated over the sites in order."""

    total: FloatArray | float = 0.0

    def add_sites(self, counts: FloatArray) -> FloatArray:
        """Add `counts` of shape (site_count, column_count), and return the total before each site."""
        before = self.total + counts.cumsum(axis=0) - counts
        self.total = self.total + counts.sum(axis=0)
        return before


def select_site_sample(source: BatchSource, excluded_sites: Collection[Hashable] = ()) -> Batch:
    """Return enough sites to show every column, however rare, and one with a value of 0 or less if it has any."""
    if source.site is None or source.row_count <= _MIN_VALUE_COUNT:
        batches = list(source.iterate_batches())
        if excluded_sites:
            batches = [batch.select_rows(~mask_sites(source, batch, excluded_sites)) for batch in batches]
        return concatenate_batches(batches)
    selected: list[Batch] = []
    values, sites, nonpositives = _RunningCount(), _RunningCount(), _RunningCount()
    for batch in source.iterate_batches():
        labels = source.get_table(batch).get_labels(source.site)
        site_index_by_row = np.unique(labels.hashes, return_inverse=True)[1][labels.codes]
        is_counted = ~mask_sites(source, batch, excluded_sites)
        value_counts, nonpositive_counts = _count_values(batch.frame, site_index_by_row, is_counted)
        prior_value_counts = values.add_sites(value_counts)
        needs_sites = sites.add_sites(np.sign(value_counts)) < _MIN_SITE_COUNT
        needs_values = (prior_value_counts < _MIN_VALUE_COUNT) | (needs_sites & (prior_value_counts < _MAX_VALUE_COUNT))
        is_first_nonpositive = (nonpositives.add_sites(nonpositive_counts) == 0) & (nonpositive_counts > 0)
        is_selected = ((needs_values & (value_counts > 0)) | is_first_nonpositive).any(axis=1)[site_index_by_row]
        if (is_selected := is_selected & is_counted).any() or not selected:
            selected.append(batch.select_rows(is_selected))
    return concatenate_batches(selected)


def mask_sites(source: BatchSource, batch: Batch, sites: Collection[Hashable]) -> BoolArray:
    """Return whether each row of `batch` belongs to one of `sites`."""
    labels = source.get_table(batch).get_labels(source.site)
    is_selected: BoolArray = np.array([label in sites for label in labels.labels.tolist()], bool)[labels.codes]
    return is_selected


def _count_values(
    frame: pd.DataFrame, site_index_by_row: IntArray, is_counted: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the number of values, and of values of 0 or less, for each site and column."""
    site_count = site_index_by_row.max() + 1
    value_counts, nonpositive_counts = np.zeros((2, site_count, frame.shape[1]))
    for index, (_, column) in enumerate(frame.items()):
        has_value = is_counted & ~np.asarray(column.array.isna())
        value_counts[:, index] = np.bincount(site_index_by_row[has_value], minlength=site_count)
        if column.dtype.kind in "fiu":
            is_nonpositive = is_counted & (column.to_numpy(float, na_value=np.nan) <= 0)
            nonpositive_counts[:, index] = np.bincount(site_index_by_row[is_nonpositive], minlength=site_count)
    return value_counts, nonpositive_counts
