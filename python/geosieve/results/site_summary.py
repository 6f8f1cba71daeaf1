"""The table with one row for each site of a database."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from geosieve.methods.base import MethodInfo, Scores
from geosieve.preprocessing.grouping import Grouping
from geosieve.results.data import CellEstimates
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray


def summarize_sites(grouping: Grouping, cells: CellEstimates, scores: Scores, method: MethodInfo) -> pd.DataFrame:
    """Count each site's rows and values, and give its status. `flags` is 0 until the batches are merged."""
    site_count = len(grouping.site_labels)

    def sum_rows(weights: IntArray | None) -> IntArray:
        return np.bincount(grouping.site_index_by_row, weights, site_count).astype(np.int64)

    def sum_groups(weights: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(grouping.site_index_by_group, weights, site_count).astype(float)

    value_counts = sum_rows((~np.isnan(cells.value)).sum(axis=1))
    assessed_by_row = (~np.isnan(cells.probability)).sum(axis=1)
    # The first status that applies is the site's.
    no_site = "no site id: each row was judged alone" if method.pools_sites else "no site id: not judged"
    statuses = {no_site: np.asarray(grouping.site_labels.isna()), "no values": value_counts == 0}
    for status in sorted(set(scores.group_status) - {""}):
        statuses[status] = sum_groups(scores.group_status == status) > 0
    outlier_rate = np.full(site_count, np.nan)
    if scores.group_outlier_rate is not None:
        weights = np.where(np.isnan(scores.group_outlier_rate), 0, grouping.sum_by_group(assessed_by_row))
        total_weights = sum_groups(weights)
        weighted_rates = sum_groups(weights * np.nan_to_num(scores.group_outlier_rate))
        np.divide(weighted_rates, total_weights, out=outlier_rate, where=total_weights > 0)
        statuses["too small to judge"] = total_weights == 0
    statuses["ok"] = np.ones(site_count, bool)
    return pd.DataFrame(
        {
            "site": grouping.site_labels,
            "rows": sum_rows(None),
            "cells": value_counts,
            "assessed": sum_rows(assessed_by_row),
            "flags": 0,
            "outlier_rate": outlier_rate,
            "status": np.array(list(statuses), object)[np.argmax(list(statuses.values()), axis=0)],
        }
    )


def append_file_statuses(sites: pd.DataFrame, file_statuses: Mapping[str, str]) -> pd.DataFrame:
    """Add a row for each file that gave no rows."""
    if not file_statuses:
        return sites
    counts = dict.fromkeys(["rows", "cells", "assessed", "flags"], 0)
    files = {"site": list(file_statuses), **counts, "outlier_rate": np.nan, "status": list(file_statuses.values())}
    return pd.concat([sites, pd.DataFrame(files)], ignore_index=True)
