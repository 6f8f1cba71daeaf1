"""Compares a run with a previous one, a batch at a time, and adds the outcome to its result."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.pipeline.previous_run import PreviousRun
from geosieve.results.changes import CHANGE_KINDS, compare_snapshots
from geosieve.results.data import ResultData
from geosieve.results.snapshot import Snapshot
from geosieve.utils.array_types import IntArray


class ChangeTracker:
    """Accumulates the changes of each range of sites."""

    def __init__(self, previous_run: PreviousRun) -> None:
        self._previous_run = previous_run
        self._changes_by_first_hash: dict[int, pd.DataFrame] = {}
        self._unchanged_flags: set[tuple[int, Hashable]] = set()
        self._has_only_flags = self._is_from_older_reader = False

    def add_snapshot(self, snapshot: Snapshot, site_hashes: range, flags: Iterable[tuple[int, Hashable]]) -> None:
        """Compare the sites in `site_hashes`. `flags` are the snapshot's first flags: input row index and variable."""
        previous = self._previous_run.load_values(site_hashes, snapshot.table.provenance.format_name)
        comparison = compare_snapshots(previous, snapshot)
        self._has_only_flags |= previous.has_only_flags
        self._is_from_older_reader |= previous.is_from_older_reader
        self._changes_by_first_hash[site_hashes.start] = comparison.changes
        self._unchanged_flags.update(
            flag for flag, is_unchanged in zip(flags, comparison.is_flag_unchanged, strict=False) if is_unchanged
        )

    def annotate_result(self, data: ResultData, flag_rows: IntArray) -> ResultData:
        """Return `data` with its changes and the status of its flags, whose input row indices are `flag_rows`."""
        flags = zip(flag_rows.tolist(), data.flags.variable, strict=True)
        status = np.array(["unchanged" if flag in self._unchanged_flags else "new" for flag in flags], object)
        frames = [frame for _, frame in sorted(self._changes_by_first_hash.items(), key=lambda item: item[0])]
        changes = pd.concat([frame for frame in frames if len(frame)] or frames[:1])
        changes = changes.sort_values("change", kind="stable", ignore_index=True).infer_objects()
        changes = changes.drop(columns=[name for name in ("previous_text", "text") if changes[name].isna().all()])
        added, changed, removed, resolved = (int((changes["change"] == kind).sum()) for kind in CHANGE_KINDS)
        note = f"Flags since the previous run: {np.count_nonzero(status == 'new'):,} new, {resolved:,} resolved. "
        if self._has_only_flags:
            note += "Its directory holds only the flagged values, so the other changes are not known."
        else:
            note += f"Values: {added:,} added, {changed:,} changed, {removed:,} removed."
            if self._is_from_older_reader and added + removed:
                note += " An earlier release made that run, and read some AGS headings differently or not at all."
        flag_columns = {**data.flag_columns, "status": status}
        return replace(data, flag_columns=flag_columns, changes=changes, notes=[note, *data.notes])
