"""Verifies a pair of sites cell by cell, and lists the values in which they differ."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from geosieve.preprocessing.duplicates.cells import DuplicateColumns, HashedRows, hash_rows
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray, ObjectArray
from geosieve.utils.hash_matching import HashArray, Matcher, combine_hashes, match_keys
from geosieve.utils.records import create_object_array
from geosieve.utils.value_class import value_class

# A copy repeats more than this fraction of the values that would not also match by chance.
_MIN_REPEATED_FRACTION = 0.5
# The agreement of two sites must be this many bits less probable than one chance match among all pairs of sites.
_MIN_SURPLUS_BITS = 4
_MIN_DISTINCT_VALUE_COUNT = 6
_MAX_LISTED_DIFFERENCE_COUNT = 30


@value_class
class DuplicateSite:
    """A site that repeats most of `original`. The arrays have an entry for each cell that is equal in both.

    Attributes:
        is_row_identical: Every value of the cell's row is equal in both sites.
    """

    site: Hashable
    original: Hashable
    finding: Finding
    row_index: IntArray
    original_row_index: IntArray
    variable: ObjectArray
    is_row_identical: BoolArray


@value_class
class _SiteCells:
    """The non-empty cells of one site, in row order.

    Attributes:
        value: A hash of the value and its variable.
        others: A hash of the other values of the row, or 0 if there are none.
        context: What identifies the cell apart from its value: its depth, or without one the next value of its row.
    """

    row_index: IntArray
    column_index: IntArray
    hole: HashArray
    depth: HashArray
    value: HashArray
    others: HashArray
    context: HashArray


def compare_sites(
    table: Table,
    row_indices: IntArray,
    columns: DuplicateColumns,
    candidates: Mapping[Hashable, Sequence[Hashable]],
    site_count: int,
) -> list[DuplicateSite]:
    """Verify the `candidates`, whose rows are in `table` and have `row_indices` in an input of `site_count` sites."""
    rows = hash_rows(table, columns)
    order = np.argsort(rows.site_index, kind="stable")
    rows_by_site = dict(zip(rows.site_labels, np.split(order, np.cumsum(np.bincount(rows.site_index))), strict=False))
    duplicates = []
    for site, originals in candidates.items():
        copy = _select_cells(rows, rows_by_site[site])
        information = _estimate_information(rows, copy)
        for original_site in originals:
            original = _select_cells(rows, rows_by_site[original_site])
            if not _is_copy(copy, original, information, 2 * math.log2(site_count) + _MIN_SURPLUS_BITS):
                continue
            partners = _pair_cells(copy, original)
            is_equal = (partners >= 0) & (copy.value == original.value[partners])
            equal = partners[is_equal]
            duplicates.append(
                DuplicateSite(
                    site=site,
                    original=original_site,
                    finding=_describe_duplicate(table, columns, site, original_site, copy, original, partners),
                    row_index=row_indices[copy.row_index[is_equal]],
                    original_row_index=row_indices[original.row_index[equal]],
                    variable=create_object_array(columns.variables)[copy.column_index[is_equal]],
                    is_row_identical=(copy.others[is_equal] == original.others[equal])
                    & (copy.depth[is_equal] == original.depth[equal]),
                )
            )
            break
    return duplicates


def _select_cells(rows: HashedRows, row_indices: IntArray) -> _SiteCells:
    cells = rows.cells[row_indices]
    local_rows, column_index = np.nonzero(cells)
    value, depth = cells[local_rows, column_index], rows.depth[row_indices[local_rows]]
    others = cells.sum(axis=1)[local_rows] - value
    is_last = np.append(local_rows[1:] != local_rows[:-1], True)
    next_indices = np.where(is_last, np.searchsorted(local_rows, local_rows), np.arange(len(value)) + 1)
    return _SiteCells(
        row_index=row_indices[local_rows],
        column_index=column_index,
        hole=rows.hole[row_indices[local_rows]],
        depth=depth,
        value=value,
        others=others,
        context=np.where((depth != 0) | (others == 0), depth, value[next_indices]),
    )


def _estimate_information(rows: HashedRows, cells: _SiteCells) -> FloatArray:
    """Return for each cell −log₂ of the probability that a similar site has the same value there by chance."""
    bits = np.zeros(len(cells.value))
    for column_index in np.unique(cells.column_index).tolist():
        indices = np.flatnonzero(cells.column_index == column_index)
        values = np.clip(rows.numbers[column_index][cells.row_index[indices]], -1e150, 1e150)
        distinct_values, value_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(distinct_values) == 1:
            continue
        # Two normal values that are rounded to `step` are equal with probability step / (2 √π σ). The differences
        # along depth estimate σ without the trend.
        differences = np.diff(values[np.lexsort([cells.others[indices], cells.depth[indices]])])
        spread = math.sqrt(math.pi) / 2 * np.abs(differences).mean()
        rounding_bits = math.log2(max(2 * math.sqrt(math.pi) * float(spread / np.diff(distinct_values).min()), 2))
        # A value that repeats within the site, such as a cap, is likely to repeat elsewhere.
        frequency_bits = -np.log2(np.maximum(counts[value_indices] - 1, 1e-30) / len(values))
        bits[indices] = np.minimum(rounding_bits, frequency_bits)
    return bits


def _count_subset_bits(count: int, selected_count: int) -> float:
    """Return log₂ of the binomial coefficient."""
    log_count = math.lgamma(count + 1) - math.lgamma(selected_count + 1) - math.lgamma(count - selected_count + 1)
    return log_count / math.log(2)


def _is_copy(copy: _SiteCells, original: _SiteCells, information: FloatArray, min_bits: float) -> bool:
    """Compare the repeated fraction with that of a decoy: the copy with each variable's values moved to other rows."""
    decoy_value = copy.value.copy()
    for column_index in np.unique(copy.column_index).tolist():
        cells = np.flatnonzero(copy.column_index == column_index)
        # Sorting makes the decoy independent of the row order.
        cells = cells[np.argsort(combine_hashes(copy.context[cells], copy.hole[cells], copy.value[cells]))]
        decoy_value[cells] = np.roll(copy.value[cells], 1)

    # The second comparison allows for renamed holes.
    for hole_weight in np.array([1, 0], np.uint64):
        copy_slots, original_slots = (
            combine_hashes(cells.column_index, cells.context, cells.hole * hole_weight) for cells in (copy, original)
        )
        original_keys = combine_hashes(original_slots, original.value)
        is_repeated = match_keys(combine_hashes(copy_slots, copy.value), original_keys) >= 0
        if is_repeated.mean() <= _MIN_REPEATED_FRACTION:
            continue
        # Each value that the original has in the same slot is another chance to match.
        original_slots, slots = np.sort(original_slots), copy_slots[is_repeated]
        chance_counts = original_slots.searchsorted(slots, "right") - original_slots.searchsorted(slots)
        bits = np.maximum(information[is_repeated] - np.log2(chance_counts), 0).sum()
        chance = np.mean(match_keys(combine_hashes(copy_slots, decoy_value), original_keys) >= 0)
        if (
            bits - _count_subset_bits(len(is_repeated), len(slots)) >= min_bits
            and is_repeated.mean() - chance > _MIN_REPEATED_FRACTION * (1 - chance)
            and len(np.unique(copy.value[is_repeated])) >= _MIN_DISTINCT_VALUE_COUNT
        ):
            return True
    return False


def _pair_cells(copy: _SiteCells, original: _SiteCells) -> IntArray:
    """Return the partner in `original` of each cell of `copy`, or -1. Equal cells are paired first."""

    def has_depth(cells: _SiteCells) -> BoolArray:
        return np.asarray(cells.depth != 0)

    def has_others(cells: _SiteCells) -> BoolArray:
        return np.asarray(cells.others != 0)

    matcher = Matcher(copy, original, len(copy.value), len(original.value))
    matcher.match_by(lambda cells: [cells.value, cells.depth, cells.hole, cells.others])
    matcher.match_by(lambda cells: [cells.value, cells.context, cells.hole])
    # A hole that kept its name is compared only with itself.
    if np.isin(copy.hole, original.hole).mean() <= _MIN_REPEATED_FRACTION:
        copy, original = (replace(cells, hole=np.zeros_like(cells.hole)) for cells in (copy, original))
        matcher = Matcher(copy, original, len(copy.value), len(original.value))
        matcher.match_by(lambda cells: [cells.value, cells.depth, cells.others])
        matcher.match_by(lambda cells: [cells.value, cells.context])
    matcher.match_by(lambda cells: [cells.column_index, cells.depth, cells.hole, cells.others], has_others)
    matcher.match_by(lambda cells: [cells.value, cells.depth, cells.hole])
    matcher.match_by(lambda cells: [cells.column_index, cells.depth, cells.hole], has_depth)
    matcher.match_by(lambda cells: [cells.value, cells.hole, cells.others], has_others)  # The depth differs.
    return matcher.partners


def _describe_duplicate(
    table: Table,
    columns: DuplicateColumns,
    site: Hashable,
    original_site: Hashable,
    copy: _SiteCells,
    original: _SiteCells,
    partners: IntArray,
) -> Finding:
    is_paired = partners >= 0
    is_different = is_paired & (copy.value != original.value[partners])
    has_other_depth = is_paired & (copy.depth != original.depth[partners])
    differences = list(
        dict.fromkeys(
            (
                columns.variables[copy.column_index[index]] if is_different[index] else columns.depth,
                int(copy.row_index[index]),
                int(original.row_index[partners[index]]),
            )
            for index in np.flatnonzero(is_different | has_other_depth).tolist()
        )
    )
    repeated_count, cell_count = int(np.count_nonzero(is_paired & ~is_different)), len(partners)
    extent = f"all {cell_count:,}" if repeated_count == cell_count else f"{repeated_count:,} of {cell_count:,}"
    reason = f"{site} duplicates {original_site}: {extent} values are the same."
    if differences:
        # The largest ratios come first, since they are the likeliest errors.
        differences.sort(key=lambda difference: -_compute_log_ratio(table, *difference))
        listed = [_format_difference(table, *difference) for difference in differences[:_MAX_LISTED_DIFFERENCE_COUNT]]
        unlisted = Counter(variable for variable, _, _ in differences[_MAX_LISTED_DIFFERENCE_COUNT:])
        listed += [f"{count:,} more of {variable}" for variable, count in unlisted.items()]
        reason += f" {len(differences):,} {'differs' if len(differences) == 1 else 'differ'}: {'; '.join(listed)}."
    return Finding(kind="duplicate", reason=reason, cell_count=repeated_count, site=site)


def _compute_log_ratio(table: Table, variable: Hashable, row_index: int, original_row_index: int) -> float:
    value, original_value = table.get_numeric_column(variable).values[[row_index, original_row_index]].tolist()
    return abs(float(np.log(value / original_value))) if 0 < value * original_value < np.inf else np.inf


def _format_difference(table: Table, variable: Hashable, row_index: int, original_row_index: int) -> str:
    parsed, rows = table.get_numeric_column(variable), [row_index, original_row_index]
    value, original_value = (parsed.raw_text.get(row) or f"{parsed.values[row]:.12g}" for row in rows)
    source, original_source = table.format_sources(rows, [variable, variable])
    return f"{variable} is {value} in {source} but {original_value} in {original_source}"
