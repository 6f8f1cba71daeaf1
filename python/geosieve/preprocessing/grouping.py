"""Assigns rows to the groups that are fitted separately: sites, the strata of sites, or series."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosieve.tables.label_codes import LabelCodes
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# The label of every row where there is no column. It is not NaN, which would make each group a site of its own.
_SINGLE_LABEL = replace(LabelCodes.from_series(pd.Series([""])), labels=pd.Index([""], dtype=object))


@value_class
class Grouping:
    """Groups are numbered in order of first appearance. Each row with no site is a group of its own.

    Attributes:
        stream_keys: (group_count,): a hash of each group's labels, which selects its random stream.
        site_index_by_group: (group_count,): indices into `site_labels`.
        site_labels: NaN stands for the rows with no site.
        group_labels: (group_count,), or None without a group column.
    """

    group_index_by_row: IntArray
    stream_keys: NDArray[np.uint64]
    site_index_by_group: IntArray
    site_labels: pd.Index
    group_labels: pd.Index | None

    @cached_property
    def site_index_by_row(self) -> IntArray:
        """(row_count,): indices into `site_labels`."""
        return self.site_index_by_group[self.group_index_by_row]

    def sum_by_group(self, weights: FloatArray | IntArray | BoolArray | None = None) -> FloatArray:
        """Sum `weights` over each group's rows, or count the rows."""
        return np.bincount(self.group_index_by_row, weights, len(self.stream_keys)).astype(float)


def group_rows(table: Table, site: Hashable | None, group: Hashable | None) -> Grouping:
    """Group the rows by the columns `site` and `group`, each of which may be None."""
    row_count = len(table.frame)
    if site is None and group is None:
        return Grouping(
            group_index_by_row=np.zeros(row_count, np.int64),
            stream_keys=np.zeros(1, np.uint64),
            site_index_by_group=np.zeros(1, np.int64),
            site_labels=_SINGLE_LABEL.labels,
            group_labels=None,
        )
    sites, groups = _get_labels(table, site), _get_labels(table, group)
    site_codes, site_labels, group_codes, group_labels = sites.codes, sites.labels, groups.codes, groups.labels
    combined_codes = site_codes * len(group_labels) + group_codes
    if site is not None:
        combined_codes = np.where(site_labels.isna()[site_codes], -1 - np.arange(row_count), combined_codes)
    group_index_by_row, distinct_codes = pd.factorize(combined_codes)
    first_rows = np.empty(len(distinct_codes), np.int64)
    first_rows[group_index_by_row[::-1]] = np.arange(row_count)[::-1]
    site_codes, group_codes = site_codes[first_rows], group_codes[first_rows]
    return Grouping(
        group_index_by_row=group_index_by_row,
        stream_keys=sites.hashes[site_codes] * np.uint64(31) + groups.hashes[group_codes],
        site_index_by_group=site_codes,
        site_labels=site_labels,
        group_labels=None if group is None else group_labels[group_codes],
    )


def _get_labels(table: Table, column: Hashable | None) -> LabelCodes:
    return (
        replace(_SINGLE_LABEL, codes=np.zeros(len(table.frame), np.intp))
        if column is None
        else table.get_labels(column)
    )
