"""Selects the cells to flag, by a probability threshold or by a false discovery rate."""

from collections.abc import Callable, Iterable

import numpy as np

from geosieve.methods.base import MethodInfo, Scores
from geosieve.utils.array_types import BoolArray, FloatArray


def select_flags(scores: Scores, method: MethodInfo, threshold: float) -> BoolArray:
    """Return the cells above `threshold`, or under a method that ranks rows, the top cell of each row above it."""
    if not method.ranks_rows:
        return scores.cell_probability > threshold
    top_columns = np.nan_to_num(scores.cell_probability).argmax(axis=1)
    is_top_cell = top_columns[:, None] == np.arange(scores.cell_probability.shape[1])
    return np.asarray(is_top_cell & (scores.row_probability > threshold)[:, None])


def compute_fdr_threshold(iterate_probabilities: Callable[[], Iterable[FloatArray]], fdr: float) -> float:
    """Return the threshold of the longest ranked list in which the expected fraction of correct cells is within `fdr`.

    Tied cells are accepted together or not at all. `iterate_probabilities` is called twice and yields the cell
    probabilities of each batch, of which no more are held than the list could contain.
    """
    # The probabilities of a list of n cells sum to at least n (1 − fdr).
    max_length = int(sum(np.nansum(batch) for batch in iterate_probabilities()) / max(1 - fdr, 1e-9)) + 2
    largest = np.empty(0)
    for batch in iterate_probabilities():
        largest = np.concatenate([largest, batch[batch > 0]])
        if len(largest) > 2 * max_length:
            largest = np.partition(largest, -max_length)[-max_length:]
    ranked = -np.sort(-largest)
    is_within_rate = np.cumsum(1 - ranked) <= fdr * np.arange(1, len(ranked) + 1)
    ends_tie = np.append(ranked[1:] < ranked[:-1], True)[: len(ranked)]
    accepted = ranked[is_within_rate & ends_tie]
    return float(np.nextafter(accepted[-1], 0)) if len(accepted) else 1.0
