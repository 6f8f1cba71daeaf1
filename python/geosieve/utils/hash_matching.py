"""Hashes of cells, and one-to-one matching of two sets of cells by a sequence of hashed keys."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosieve._core.hashing import number_occurrences
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray

type HashArray = NDArray[np.uint64]

# Dropping this many mantissa bits leaves 12 significant digits, which a unit conversion preserves.
_IGNORED_BIT_COUNT = np.uint64(12)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHIFT = np.uint64(29)


def combine_hashes(first: NDArray[np.integer], *others: NDArray[np.integer]) -> HashArray:
    """Hash integer arrays together, element by element. The result depends on their order."""
    combined = first.astype(np.uint64)
    for other in others:
        combined *= _MULTIPLIER
        combined ^= combined >> _SHIFT
        combined *= _MULTIPLIER
        combined += other.astype(np.uint64, copy=False)
    combined ^= combined >> _SHIFT
    combined *= _MULTIPLIER
    combined ^= combined >> _SHIFT
    return combined


def hash_numbers(values: FloatArray) -> HashArray:
    """Return a code for each number that ignores rounding error. NaN gives 0, and nothing else does."""
    bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
    codes = (bits + (np.uint64(1) << (_IGNORED_BIT_COUNT - np.uint64(1)))) >> _IGNORED_BIT_COUNT
    return np.where(np.isnan(values), np.uint64(0), codes + np.uint64(1))


def hash_texts(texts: list[str]) -> HashArray:
    """Return a hash of each text. The empty text gives 0."""
    labels = np.array(texts, dtype=object)
    return np.where(labels == "", np.uint64(0), pd.util.hash_array(labels, categorize=False))


def sum_hashes(hashes: HashArray, group_indices: IntArray, group_count: int) -> HashArray:
    """Return for each group a hash of its members that does not depend on their order."""
    sums = np.zeros(group_count, np.uint64)
    np.add.at(sums, group_indices, hashes)
    return sums


def match_keys(left_keys: HashArray, right_keys: HashArray) -> IntArray:
    """Return the index of each left key's partner, or -1. The n-th occurrence of a key pairs with the n-th."""
    keys = np.concatenate([combine_hashes(each, number_occurrences(each)) for each in (right_keys, left_keys)])
    partners = pd.factorize(keys)[0][len(right_keys) :]
    return np.where(partners < len(right_keys), partners, -1)


class Matcher[CellsT]:
    """Pairs left cells with right cells in passes. Each pass sees only the cells that are still unpaired.

    Attributes:
        partners: For each left cell, the index of its right cell, or -1.
        is_right_paired: Whether each right cell has a partner.
    """

    def __init__(self, left: CellsT, right: CellsT, left_count: int, right_count: int) -> None:
        self._left, self._right = left, right
        self.partners = np.full(left_count, -1)
        self.is_right_paired = np.zeros(right_count, bool)

    def match_by(
        self,
        get_key: Callable[[CellsT], list[NDArray[np.integer]]],
        is_eligible: Callable[[CellsT], BoolArray] | None = None,
    ) -> None:
        """Pair the eligible cells that agree in every array of `get_key`."""
        is_left_free, is_right_free = self.partners < 0, ~self.is_right_paired
        if is_eligible is not None:
            is_left_free &= is_eligible(self._left)
            is_right_free &= is_eligible(self._right)
        left, right = np.flatnonzero(is_left_free), np.flatnonzero(is_right_free)
        if len(left) and len(right):
            partners = match_keys(
                combine_hashes(*(array[left] for array in get_key(self._left))),
                combine_hashes(*(array[right] for array in get_key(self._right))),
            )
            paired = right[partners[partners >= 0]]
            self.partners[left[partners >= 0]] = paired
            self.is_right_paired[paired] = True
