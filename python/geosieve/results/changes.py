"""Compares the snapshots of two runs. Cells are identified by their keys and content, never by their order."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.quantities import recognise
from geosieve.quantities.units import get_conversion_factor
from geosieve.readers.column_alignment import convert_values
from geosieve.results.row_labels import get_key_columns
from geosieve.results.snapshot import LABEL_KEYS, Snapshot
from geosieve.utils.array_types import BoolArray, IntArray
from geosieve.utils.hash_matching import HashArray, Matcher, combine_hashes, hash_numbers, hash_texts, sum_hashes
from geosieve.utils.value_class import value_class

CHANGE_KINDS = ("added", "changed", "removed", "resolved")


@value_class
class PreviousValues:
    """The snapshot records of an earlier run, for the same sites as the current snapshot.

    Attributes:
        unassessed_columns: Columns that its input had, but that have no records.
        has_only_flags: The records cover only the flagged cells.
        is_from_older_reader: The format was read differently then: with fewer quantities, and other depths.
    """

    records: pd.DataFrame
    unassessed_columns: Collection[str] = ()
    has_only_flags: bool = False
    is_from_older_reader: bool = False


@value_class
class Comparison:
    """The rows of `Result.changes`, and whether each current flag was also a flag, on the same value, before."""

    changes: pd.DataFrame
    is_flag_unchanged: BoolArray


@value_class
class _Cells:
    """Hashes of the records of one snapshot. 0 stands for an empty key.

    Attributes:
        scope: The site, the hole and the variable, in which every pair of cells agrees.
        content: The values of the row, without its depth.
        others: The same, without the cell itself.
    """

    scope: HashArray
    sample: HashArray
    depth: HashArray
    value: HashArray
    content: HashArray
    others: HashArray


def compare_snapshots(previous: PreviousValues, current: Snapshot) -> Comparison:
    """List the values that were added, changed and removed, and the flags that were resolved."""
    new, old = current.records, previous.records
    if "content_hash" not in old:
        return _compare_cells(previous, current)
    new_indices = np.flatnonzero(~new["content_hash"].isin(old["content_hash"].unique()))
    old_indices = np.flatnonzero(~old["content_hash"].isin(new["content_hash"].unique()))
    is_compared = np.isin(current.record_index_by_flag, new_indices)
    record_index_by_flag = new_indices.searchsorted(current.record_index_by_flag[is_compared])
    comparison = _compare_cells(
        replace(previous, records=old.take(old_indices)),
        replace(current, records=new.take(new_indices), record_index_by_flag=record_index_by_flag),
    )
    is_flag_unchanged = ~is_compared
    is_flag_unchanged[is_compared] = comparison.is_flag_unchanged
    return replace(comparison, is_flag_unchanged=is_flag_unchanged)


def _compare_cells(previous: PreviousValues, current: Snapshot) -> Comparison:
    new = current.records
    old, is_new_compared, is_old_compared = _align_variables(previous, current)
    shared_keys = [key for key in LABEL_KEYS if _has_labels(old[key]) and _has_labels(new[key])]
    if len(old) and len(new) and (old["depth"].isna().all() or new["depth"].isna().all()):
        old, new = old.assign(depth=np.nan), new.assign(depth=np.nan)
    new_cells, old_cells = (
        _hash_cells(new, is_new_compared, shared_keys),
        _hash_cells(old, is_old_compared, shared_keys),
    )
    is_new_flag, is_old_flag = new["flag"].to_numpy(), old["flag"].to_numpy()
    matcher = _match_cells(new_cells, old_cells, is_new_flag, is_old_flag, previous.has_only_flags)

    paired = np.flatnonzero(matcher.partners >= 0)
    partners = matcher.partners[paired]
    is_equal = new_cells.value[paired] == old_cells.value[partners]
    is_unchanged_flag = np.zeros(len(new), bool)
    is_unchanged_flag[paired] = is_equal & is_old_flag[partners]
    new_index_by_old = np.full(len(old), -1)
    new_index_by_old[partners] = paired
    is_resolved = is_old_flag & ~np.append(is_new_flag, False)[new_index_by_old]

    # A depth is a key, so only a correction to it is a change. A new row is listed by its measurements.
    is_new_depth, is_old_depth = new["is_depth"].to_numpy(), old["is_depth"].to_numpy()
    changed = paired[~is_equal & ~(previous.is_from_older_reader & is_new_depth[paired])]
    added = np.flatnonzero((matcher.partners < 0) & is_new_compared & ~is_new_depth & (not previous.has_only_flags))
    removed = np.flatnonzero(~matcher.is_right_paired & is_old_compared & ~is_old_depth & (not previous.has_only_flags))
    resolved = np.flatnonzero(is_resolved)
    new_indices = np.concatenate([added, changed, new_index_by_old[removed], new_index_by_old[resolved]])
    old_indices = np.concatenate([matcher.partners[added], matcher.partners[changed], removed, resolved])
    kinds = np.repeat(CHANGE_KINDS, [len(added), len(changed), len(removed), len(resolved)])
    return Comparison(
        changes=_build_changes_frame(kinds, current, new_indices, old, old_indices),
        is_flag_unchanged=is_unchanged_flag[current.record_index_by_flag],
    )


def _has_labels(labels: pd.Series[str]) -> bool:
    return bool((labels != "").any())


def _align_variables(previous: PreviousValues, current: Snapshot) -> tuple[pd.DataFrame, BoolArray, BoolArray]:
    """Convert the old records to the current names and units, and find the records that both runs could have."""
    old, table = previous.records, current.table
    current_units = {str(column).strip(): table.get_unit(column) or "" for column in current.columns}
    old_names: list[str] = old["variable"].cat.categories.tolist()
    old_codes = old["variable"].cat.codes.to_numpy()
    unit_codes = np.zeros(len(old_names), np.intp)
    unit_codes[old_codes] = old["unit"].cat.codes
    old_units = [str(old["unit"].cat.categories[code]) if len(old) else "" for code in unit_codes.tolist()]
    new_only = {name: unit for name, unit in current_units.items() if name not in old_names}
    names, factors = [], []
    for name, unit in zip(old_names, old_units, strict=True):
        if name not in current_units and (renamed := _find_same_quantity(name, unit, new_only)):
            name = renamed
            del new_only[name]
        names.append(name)
        factors.append(get_conversion_factor(unit, current_units.get(name, "")) or 1.0)
    record_factors = np.array(factors)[old_codes]
    depth_factor = next(iter(record_factors[old["is_depth"].to_numpy()]), 1.0)
    old = old.assign(
        variable=old["variable"].cat.rename_categories(names),
        value=convert_values(old["value"].to_numpy(), record_factors),
        depth=convert_values(old["depth"].to_numpy(), depth_factor),
    )
    left_out_now = {str(column).strip() for column in table.frame.columns} - current_units.keys()
    unassessed = {name.strip() for name in previous.unassessed_columns}
    left_out_before = [name for name in new_only if name in unassessed or previous.is_from_older_reader]
    return (
        old,
        ~current.records["variable"].isin(left_out_before).to_numpy(),
        ~old["variable"].isin(left_out_now).to_numpy(),
    )


def _find_same_quantity(name: str, unit: str, units_by_name: Mapping[str, str]) -> str | None:
    def identify(header: str, stated_unit: str) -> tuple[str, str] | None:
        match = recognise(header, stated_unit)
        return (match.quantity.name, match.test) if match and match.certain else None

    quantity = identify(name, unit)
    names = [other for other, other_unit in units_by_name.items() if identify(other, other_unit) == quantity]
    return names[0] if quantity and len(names) == 1 else None


def _hash_cells(records: pd.DataFrame, is_compared: BoolArray, shared_keys: Collection[str]) -> _Cells:
    def hash_labels(name: str) -> HashArray:
        labels = records[name].cat
        return hash_texts(labels.categories.tolist())[labels.codes.to_numpy()]

    empty = np.zeros(len(records), np.uint64)
    site, hole, sample = (hash_labels(key) if key in shared_keys else empty for key in LABEL_KEYS)
    variable = hash_labels("variable")
    value = combine_hashes(hash_numbers(records["value"].to_numpy()), hash_labels("text"), variable)
    own = np.where(is_compared & ~records["is_depth"].to_numpy(), value, np.uint64(0))
    row_codes, rows = pd.factorize(combine_hashes(records["row"].to_numpy(), records["site_hash"].to_numpy()))
    content = sum_hashes(own, row_codes, len(rows))[row_codes]
    return _Cells(
        scope=combine_hashes(site, hole, variable),
        sample=sample,
        depth=hash_numbers(records["depth"].to_numpy()),
        value=value,
        content=content,
        others=content - own,
    )


def _match_cells(
    new: _Cells, old: _Cells, is_new_flag: BoolArray, is_old_flag: BoolArray, has_only_flags: bool
) -> Matcher[_Cells]:
    """Pair the cells, from the strongest evidence of identity to the weakest."""

    def has_key(cells: _Cells) -> BoolArray:
        return np.asarray((cells.depth != 0) | (cells.sample != 0))

    def is_flagged(cells: _Cells) -> BoolArray:
        return is_new_flag if cells is new else is_old_flag

    matcher = Matcher(new, old, len(new.value), len(old.value))
    if has_only_flags:
        matcher.match_by(lambda c: [c.scope, c.value, c.depth], is_flagged)
        matcher.match_by(lambda c: [c.scope, c.value], is_flagged)
        matcher.match_by(lambda c: [c.scope, c.value, c.depth])
        return matcher
    # Of several identical cells, the flagged ones are paired with each other.
    matcher.match_by(lambda c: [c.scope, c.value, c.depth, c.sample, c.content], is_flagged)
    matcher.match_by(lambda c: [c.scope, c.value, c.depth, c.sample, c.content])
    matcher.match_by(lambda c: [c.scope, c.value, c.depth, c.content])  # The samples were renumbered.
    matcher.match_by(lambda c: [c.scope, c.value, c.depth, c.sample], has_key)  # Another cell of the row changed.
    matcher.match_by(lambda c: [c.scope, c.value, c.depth], lambda c: c.depth != 0)
    matcher.match_by(lambda c: [c.scope, c.depth, c.others], lambda c: c.others != 0)  # The value changed.
    matcher.match_by(lambda c: [c.scope, c.depth, c.sample], has_key)
    matcher.match_by(lambda c: [c.scope, c.sample, c.content], lambda c: c.content != 0)  # The depth changed.
    matcher.match_by(lambda c: [c.scope, c.value, c.sample], lambda c: (c.depth == 0) | (c.sample != 0))
    return matcher


def _build_changes_frame(
    kinds: np.ndarray, current: Snapshot, new_indices: IntArray, old: pd.DataFrame, old_indices: IntArray
) -> pd.DataFrame:
    """Return a row for each change. An index is -1 where the cell is absent from that run."""
    table, new = current.table, current.records
    is_present = new_indices >= 0
    present = new_indices[is_present]
    rows = new["row"].to_numpy()[present]
    variables = [current.columns[code] for code in new["variable"].cat.codes.to_numpy()[present].tolist()]

    def take(records: pd.DataFrame, name: str, indices: IntArray) -> np.ndarray:
        cells = np.full(len(indices), np.nan, float if name in ("value", "depth") else object)
        cells[indices >= 0] = records[name].iloc[indices[indices >= 0]].to_numpy(cells.dtype)
        return cells if cells.dtype == float else np.where(cells == "", np.nan, cells)

    def merge(name: str, current_cells: object) -> np.ndarray:
        """Return the current run's cells, and the previous run's where the value was removed."""
        cells = take(old, name, old_indices)
        cells[is_present] = current_cells
        return cells

    key_columns: dict[str, Hashable] = {} if current.site is None else {"site": current.site}
    key_columns |= get_key_columns(table)
    keys = {
        name: merge(name, table.frame[key_columns[name]].iloc[rows].to_numpy(object))
        for name in LABEL_KEYS
        if name in key_columns
    }
    if "depth" in key_columns:
        keys["depth"] = merge("depth", new["depth"].to_numpy()[present])
    sources = np.full(len(kinds), "", object)
    sources[is_present] = table.format_sources(rows, variables)
    return pd.DataFrame(
        {
            "change": kinds,
            **keys,
            "variable": merge("variable", np.fromiter(variables, object, len(variables))),
            "previous": take(old, "value", old_indices),
            "value": take(new, "value", new_indices),
            "previous_text": take(old, "text", old_indices),
            "text": take(new, "text", new_indices),
            "source": sources,
        }
    )
