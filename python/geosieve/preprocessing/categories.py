"""Tests whether an unrecognized column of labels separates the results, as soil types or test conditions do."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from geosieve.utils.array_types import FloatArray

type LabelTest = Callable[[pd.Series[Any], Iterable[FloatArray]], bool]

_MAX_UNEXPLAINED_FRACTION = 0.45
_MAX_OVERLAP = 0.04
_MIN_ROWS_PER_LABEL = 5
_MAX_CATEGORY_COUNT = 8
# Labels whose medians differ by more than this factor may differ in unit, which is an error to be found.
_MAX_MEDIAN_RATIO = 8
# Results that differ between laboratories, operators or batches are not another population.
_SOURCE_HEADER = re.compile(
    r"lab|operator|technician|source|batch|date|\bby\b|contractor|rig|remark|flag", re.IGNORECASE
)


def separates_values(labels: pd.Series[Any], variables: Iterable[FloatArray]) -> bool:
    """Return whether a few labels explain most of the variance of any variable's ranks, or one lies apart."""
    return next(_iterate_separated(labels, variables), None) is not None


def is_category(labels: pd.Series[Any], variables: Iterable[FloatArray]) -> bool:
    """Return whether the labels separate the values, and each of them can safely be fitted on its own."""
    counts = labels.value_counts()
    if _SOURCE_HEADER.search(str(labels.name)) or labels.hasnans or len(counts) > _MAX_CATEGORY_COUNT:
        return False
    if counts.min() < _MIN_ROWS_PER_LABEL:
        return False
    medians = [values.groupby(labels.to_numpy()).median().abs() for values in _iterate_separated(labels, variables)]
    return bool(medians) and all(median.max() < _MAX_MEDIAN_RATIO * median.min() for median in medians)


def _iterate_separated(labels: pd.Series[Any], variables: Iterable[FloatArray]) -> Iterator[pd.Series[float]]:
    """Yield the variables that most rows have, and whose ranks the labels explain."""
    if not 1 < labels.nunique() <= len(labels) / _MIN_ROWS_PER_LABEL:
        return
    for values in map(pd.Series, variables):
        ranks = values.rank()
        if 2 * (count := ranks.count()) < len(labels):
            continue
        groups = ranks.groupby(labels.to_numpy())
        sizes = groups.count()
        # The probability that a value with the label exceeds one without it: Mann and Whitney's statistic.
        exceedance = ((groups.mean() - (sizes + 1) / 2) / (count - sizes))[
            sizes.between(_MIN_ROWS_PER_LABEL, count / 2)
        ]
        is_explained = (ranks - groups.transform("mean")).var() < _MAX_UNEXPLAINED_FRACTION * ranks.var()
        if is_explained or not exceedance.between(_MAX_OVERLAP, 1 - _MAX_OVERLAP).all():
            yield values
