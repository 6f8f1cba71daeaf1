"""Finds the sites that repeat most of another site's values.

`search` proposes pairs of sites from an index of hashed runs of cells, and `comparison` verifies each pair.
"""

from geosieve.preprocessing.duplicates.cells import DuplicateColumns
from geosieve.preprocessing.duplicates.comparison import DuplicateSite, compare_sites
from geosieve.preprocessing.duplicates.search import CandidateSearch

__all__ = ["CandidateSearch", "DuplicateColumns", "DuplicateSite", "compare_sites"]
