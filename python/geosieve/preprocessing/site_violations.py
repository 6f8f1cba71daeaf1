"""Splits the violations of a rule by site and frequency, since a frequent violation has one cause."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from geosieve.utils.array_types import BoolArray, IntArray

# From this many rows of a site, the violations of a rule are one finding.
_MIN_REPEATED_COUNT = 4
# From this fraction of a site's values, the cause is the column: its unit, its sign convention or its header.
_MIN_SYSTEMATIC_FRACTION = 0.8


class Frequency(Enum):
    """How often a rule is violated at a site."""

    ISOLATED = auto()
    REPEATED = auto()
    SYSTEMATIC = auto()


def split_violations(
    is_violated: BoolArray, is_checked: BoolArray, site_index_by_row: IntArray
) -> Iterator[tuple[Frequency, IntArray]]:
    """Yield the isolated rows, the repeated rows, and the rows of each site where the violation is systematic."""
    rows = np.flatnonzero(is_violated)
    if not len(rows):
        return
    sites = site_index_by_row[rows]
    counts = np.bincount(sites)[sites]
    is_repeated = counts >= _MIN_REPEATED_COUNT
    is_systematic = is_repeated & (
        counts >= _MIN_SYSTEMATIC_FRACTION * np.bincount(site_index_by_row, is_checked)[sites]
    )
    for frequency, selected in ((Frequency.ISOLATED, ~is_repeated), (Frequency.REPEATED, is_repeated & ~is_systematic)):
        if selected.any():
            yield frequency, rows[selected]
    order = np.argsort(sites[is_systematic], kind="stable")
    for site_rows in np.split(rows[is_systematic][order], np.flatnonzero(np.diff(sites[is_systematic][order])) + 1):
        if len(site_rows):
            yield Frequency.SYSTEMATIC, site_rows
