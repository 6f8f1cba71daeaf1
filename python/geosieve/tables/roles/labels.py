"""Finds the columns of strata and of soil descriptions from their text."""

import numpy as np

from geosieve.quantities.soil_terms import names_soil
from geosieve.tables.roles.sample import TableSample
from geosieve.utils.array_types import BoolArray, IntArray

_MAX_INSPECTED_LABELS = 200
# "Soft grey clay" names a stratum, and longer texts describe a sample.
_MAX_STRATUM_WORD_COUNT = 3.5


def infer_soil_columns(sample: TableSample) -> None:
    """Assign a repeated soil class as the stratum, and longer texts about soil as the description."""
    strata: list[tuple[int, str]] = []
    for column in sample.open_columns:
        name = sample.get_name(column)
        if name not in (None, "stratum", "description"):
            continue
        if sample.get_numbers(column) is not None:
            if name == "description":
                sample.reject(column)
            continue
        codes, labels = sample.get_labels(column)
        counts = np.bincount(codes[codes >= 0], minlength=len(labels))
        inspected = np.argsort(-counts, kind="stable")[:_MAX_INSPECTED_LABELS].tolist()
        texts, weights = [str(labels[index])[:500] for index in inspected], counts[inspected]
        if not texts or name == "description":
            continue
        soil_fraction = np.average([names_soil(text) for text in texts], weights=weights)
        word_count = np.average([_count_words(text) for text in texts], weights=weights)
        is_repeated = 2 * len(labels) <= counts.sum()
        # A header may name a few strata at length, as in "Lambeth Group, Upper Mottled Clay".
        is_named_stratum = name == "stratum" and 4 * len(labels) <= counts.sum() and word_count < 7
        if soil_fraction >= 0.6 and word_count > _MAX_STRATUM_WORD_COUNT and not is_named_stratum:
            sample.assign(column, "description", "its texts describe soils")
        elif name is None and is_repeated and 2 * counts.sum() >= sample.row_count:
            if soil_fraction >= (0.3 if sample.get_name(column, is_certain=False) == "stratum" else 0.6):
                strata.append((len(labels), column))
        elif name is None and soil_fraction >= 0.8 and word_count >= 2:
            sample.assign(column, "description", "its texts describe soils")
    if strata and not sample.find_columns("stratum"):
        # The coarsest classification leaves the most rows in each stratum.
        sample.assign(
            min(strata, key=lambda stratum: (stratum[0] == 1, stratum[0]))[1], "stratum", "it repeats soil classes"
        )


def _count_words(text: str) -> float:
    chinese_count = sum("\u4e00" <= character <= "\u9fff" for character in text)
    return len(text.split()) + chinese_count / 3


def infer_layers(sample: TableSample) -> None:
    """Assign as the stratum a column whose labels occupy one interval of a hole each, and recur in other holes."""
    if sample.find_columns("stratum") or not sample.find_columns("depth"):
        return
    is_start = sample.find_hole_starts()
    hole_indices = np.cumsum(is_start)
    for column in sample.list_unknown_columns():
        if sample.get_numbers(column) is not None:
            continue
        codes, labels = sample.get_labels(column)
        if len(labels) < 2 or 10 * np.count_nonzero(codes < 0) > sample.row_count:
            continue
        pair_count = len(np.unique(hole_indices * (len(labels) + 1) + codes))
        run_count = np.count_nonzero(is_start | sample.find_changes([column]))
        is_layered = 1.5 * hole_indices[-1] <= run_count <= min(1.1 * pair_count, sample.row_count / 2.5)
        is_suggested = sample.get_name(column, is_certain=False) == "stratum" and 4 * len(labels) <= sample.row_count
        is_recurring = pair_count >= 1.8 * len(labels) and _has_fixed_order(codes, is_start)
        if is_layered and (is_suggested or (is_recurring and not sample.holds_methods(column))):
            sample.assign(column, "stratum", "its labels form layers")
            return


def _has_fixed_order(codes: IntArray, is_start: BoolArray) -> bool:
    """Return whether no two labels follow each other in both orders within holes."""
    is_boundary = ~is_start[1:] & (codes[1:] != codes[:-1]) & (codes[1:] >= 0) & (codes[:-1] >= 0)
    boundaries = set(zip(codes[:-1][is_boundary].tolist(), codes[1:][is_boundary].tolist(), strict=True))
    return not any((lower, upper) in boundaries for upper, lower in boundaries)
