"""Proposes pairs of sites that may be duplicates, in O(n log n) time and bounded memory.

A shingle is a hash of three consecutive cells, with their depths, once a site's rows are in a canonical order. Single
values recur by chance, and shingles seldom do. A large input keeps a consistent sample of its shingles, together with
a MinHash signature of each site (Broder, "On the resemblance and containment of documents", 1997).
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from geosieve._core.hashing import compute_shingles
from geosieve.preprocessing.duplicates.cells import DuplicateColumns, hash_rows
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray
from geosieve.utils.hash_matching import HashArray

_MAX_SAMPLED_SHINGLE_COUNT = 2_000_000
_SIGNATURE_LENGTH = 16
# A shingle links a site only to this many of the largest sites that have it, which keeps the links linear in number.
_MAX_LINKS_PER_SHINGLE = 2
_MAX_CANDIDATES_PER_SITE = 3
_MIN_SHARED_SHINGLE_FRACTION = 0.15
_MAX_HASH = np.iinfo(np.uint64).max


class CandidateSearch:
    """Collects the shingles of batches of whole sites. `cell_count` is an upper estimate for the whole input."""

    def __init__(self, columns: DuplicateColumns, cell_count: int) -> None:
        self._columns = columns
        self._sampling_interval = max(1, -(-2 * cell_count // _MAX_SAMPLED_SHINGLE_COUNT))
        self._site_labels: list[Hashable] = []
        self._shingles: list[HashArray] = []
        self._shingle_sites: list[IntArray] = []
        self._cell_counts: list[IntArray] = []
        self._first_rows: list[IntArray] = []

    @property
    def site_count(self) -> int:
        """The number of sites that have been added."""
        return len(self._site_labels)

    def add_batch(self, table: Table, row_indices: IntArray) -> None:
        """Add some sites. `row_indices` are the indices of their rows in the whole input."""
        rows = hash_rows(table, self._columns)
        site_count = len(rows.site_labels)
        shingles, sites = compute_shingles(rows.site_index.astype(np.int32), rows.hole, rows.depth, rows.cells)
        if self._sampling_interval > 1:
            is_kept = shingles <= _MAX_HASH // self._sampling_interval
            slots = sites * _SIGNATURE_LENGTH + (shingles % np.uint64(_SIGNATURE_LENGTH)).astype(np.intp)
            signatures = np.full(site_count * _SIGNATURE_LENGTH, _MAX_HASH, np.uint64)
            np.minimum.at(signatures, slots, shingles)
            is_kept |= shingles == signatures[slots]
            shingles, sites = shingles[is_kept], sites[is_kept]
        first_rows = np.empty(site_count, np.int64)
        first_rows[rows.site_index[::-1]] = row_indices[::-1]
        self._shingles.append(shingles)
        self._shingle_sites.append(sites + len(self._site_labels))
        self._cell_counts.append(np.bincount(rows.site_index, np.count_nonzero(rows.cells, axis=1)).astype(np.int64))
        self._first_rows.append(first_rows)
        self._site_labels += rows.site_labels.tolist()

    def list_candidates(self) -> dict[Hashable, list[Hashable]]:
        """Return the possible originals of each possible copy. An original is the larger site, or the earlier one."""
        sorted_shingles = np.concatenate(self._shingles)
        sorted_shingles.sort()
        repeated = sorted_shingles[1:][sorted_shingles[1:] == sorted_shingles[:-1]]
        if not len(repeated):
            return {}
        shingles, sites = np.concatenate(self._shingles), np.concatenate(self._shingle_sites)
        site_count = self.site_count
        site_by_rank = np.lexsort([np.concatenate(self._first_rows), -np.concatenate(self._cell_counts)])
        shingle_counts = np.bincount(sites, minlength=site_count)[site_by_rank]

        shingle_indices = pd.Index(pd.unique(repeated)).get_indexer(pd.Index(shingles, copy=False))
        is_repeated = shingle_indices >= 0
        postings = np.unique(shingle_indices[is_repeated] * site_count + np.argsort(site_by_rank)[sites[is_repeated]])
        shingle_indices, ranks = np.divmod(postings, site_count)
        list_starts = np.searchsorted(shingle_indices, shingle_indices)
        links = []
        for offset in range(_MAX_LINKS_PER_SHINGLE):
            is_later = np.arange(len(postings)) > list_starts + offset
            links.append(ranks[is_later] * site_count + ranks[list_starts[is_later] + offset])
        pairs, shared_counts = np.unique(np.concatenate(links), return_counts=True)
        copies, originals = np.divmod(pairs, site_count)
        likely = np.flatnonzero(shared_counts >= _MIN_SHARED_SHINGLE_FRACTION * shingle_counts[copies])

        candidates: dict[Hashable, list[Hashable]] = {}
        for index in likely[np.lexsort([originals[likely], -shared_counts[likely], copies[likely]])].tolist():
            site_candidates = candidates.setdefault(self._site_labels[site_by_rank[copies[index]]], [])
            if len(site_candidates) < _MAX_CANDIDATES_PER_SITE:
                site_candidates.append(self._site_labels[site_by_rank[originals[index]]])
        return candidates
