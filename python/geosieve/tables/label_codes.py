"""Numbers and hashes the labels of a column, such as its sites or holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosieve.utils.array_types import IntArray


@dataclass(frozen=True, slots=True)
class LabelCodes:
    """A column as indices into its distinct labels, which are in order of first appearance, and a hash of each."""

    codes: IntArray
    labels: pd.Index
    hashes: NDArray[np.uint64]

    @classmethod
    def from_series(cls, series: pd.Series[Any]) -> LabelCodes:
        """See `factorize_labels`."""
        codes, labels = factorize_labels(series)
        return cls(codes, labels, _hash_labels(labels))

    def select_rows(self, row_indices: IntArray) -> LabelCodes:
        """Return the labels of these rows, numbered again."""
        codes, used = pd.factorize(self.codes[row_indices])
        return LabelCodes(codes, self.labels[used], self.hashes[used])

    def get_row_hashes(self) -> NDArray[np.uint64]:
        """Return the hash of each row's label."""
        return self.hashes[self.codes]


def hash_site_labels(labels: pd.Series[Any]) -> NDArray[np.uint64]:
    """Return a hash of each row's site."""
    return LabelCodes.from_series(labels).get_row_hashes()


def factorize_labels(labels: pd.Series[Any]) -> tuple[IntArray, pd.Index]:
    """Return each row's code and the distinct labels. "BH1 " is the label "BH1", and a blank is NaN."""
    codes, distinct_labels = pd.factorize(labels, use_na_sentinel=False)
    if distinct_labels.dtype.kind in "fiub":
        return codes, distinct_labels
    stripped = [label.strip() or None if isinstance(label, str) else label for label in distinct_labels.tolist()]
    merged_codes, distinct_labels = pd.factorize(pd.Series(stripped, dtype=object), use_na_sentinel=False)
    return merged_codes[codes], distinct_labels


def _hash_labels(labels: pd.Index) -> NDArray[np.uint64]:
    """Hash a number equally as integer, float and text, since an empty cell or a file format changes its type."""
    if labels.dtype.kind in "fiub":
        numbers = labels.to_numpy(float, na_value=np.nan)
        return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers))
    texts = np.array([str(label) for label in labels.tolist()], dtype=object)
    is_missing = np.asarray(labels.isna())
    numbers = np.where(is_missing, np.nan, pd.to_numeric(texts, errors="coerce").astype(float))
    is_text = np.isnan(numbers) & ~is_missing
    return np.where(is_text, pd.util.hash_array(texts, categorize=False), pd.util.hash_array(numbers))
