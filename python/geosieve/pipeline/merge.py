"""Merges the results of the batches into one, which does not depend on their order."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve.methods.base import FitDetails, Method, SharedFit
from geosieve.pipeline.config import RunConfig
from geosieve.pipeline.duplicates import mask_repeated_flags, remove_repeated_findings
from geosieve.pipeline.keys import CompositeKeys
from geosieve.pipeline.sinks import ResultSink, StoredRows
from geosieve.pipeline.sources import Batch, BatchSource
from geosieve.preprocessing.data import PreprocessingPlan
from geosieve.preprocessing.decisions import select_applied
from geosieve.preprocessing.duplicates import DuplicateSite
from geosieve.preprocessing.scales import Scale
from geosieve.readers.long_format.pivot import is_pivoted
from geosieve.results.assembly import BatchResult
from geosieve.results.data import OTHER_SOIL_THRESHOLD, CellStore, FlaggedCells, ResultData, Totals
from geosieve.results.finding_decisions import apply_finding_decisions
from geosieve.results.flags import rank_flags
from geosieve.results.notes import (
    MAX_NAMED_COUNT,
    format_derived_column_notes,
    format_other_soil_notes,
    format_unread_notes,
)
from geosieve.results.row_labels import format_row_labels, get_key_columns
from geosieve.results.site_summary import append_file_statuses
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, BoolArray, IntArray, ObjectArray
from geosieve.utils.records import concatenate_records, create_object_array, select_records
from geosieve.utils.value_class import value_class


@value_class
class _BatchSummary:
    """What stays in memory of one batch. Row indices count the rows of the input.

    Attributes:
        sites: Indexed by each site's first row, which identifies the site.
        site_row_by_flag: The first row of each flag's site.
        other_soil_labels: The row index and label of the first rows that look like another soil.
    """

    first_row_index: int
    flags: FlaggedCells
    findings: Sequence[Finding]
    sites: pd.DataFrame | None
    site_row_by_flag: IntArray
    group_statistics: ArraysByName
    applied_relations: Sequence[str]
    used_trend_columns: Sequence[Hashable]
    details: FitDetails | None
    assessed_count: int
    skipped_count: int
    other_soil_count: int
    other_soil_labels: Sequence[tuple[int, str]]


class ResultMerger:
    """Accumulates the batches of `source`. The results for every cell go to `sink`."""

    def __init__(
        self, source: BatchSource, sink: ResultSink, duplicates: Sequence[DuplicateSite], composite_keys: CompositeKeys
    ) -> None:
        self._site_key_columns = composite_keys.get(source.site, ())
        self._source, self._sink, self._duplicates = source, sink, duplicates
        self._summaries: list[_BatchSummary] = []

    def add_batch(self, batch: Batch, result: BatchResult) -> None:
        """Add the result of one batch."""
        self._sink.add_batch(batch, result)
        cells, other_soil = result.store.cells, result.store.rows.other_soil
        first_rows = np.unique(result.site_index_by_row, return_index=True)[1]
        site_rows = batch.row_indices[first_rows]
        sites = None if result.sites is None else result.sites.set_axis(site_rows)
        for index, name in enumerate(self._site_key_columns, 1):
            assert sites is not None
            sites.insert(index, f"{name} (input)" if name in sites else name, batch.frame[name].array[first_rows])
        soil_rows = np.empty(0, np.intp) if other_soil is None else np.flatnonzero(other_soil > OTHER_SOIL_THRESHOLD)
        labels = []
        if len(soil_rows):
            labels = format_row_labels(self._source.get_table(batch), self._source.site, soil_rows[:MAX_NAMED_COUNT])
        summary = _BatchSummary(
            first_row_index=int(batch.row_indices[0]),
            flags=replace(result.flags, row_index=batch.row_indices[result.flags.row_index]),
            findings=[self._locate_finding(finding, batch) for finding in result.findings],
            sites=sites,
            site_row_by_flag=site_rows[result.site_index_by_row[result.flags.row_index]],
            group_statistics=result.group_statistics,
            applied_relations=result.applied_relations,
            used_trend_columns=result.used_trend_columns,
            details=result.details,
            assessed_count=int(np.count_nonzero(~np.isnan(cells.probability) & ~np.isnan(cells.value))),
            skipped_count=len(result.store.skipped),
            other_soil_count=len(soil_rows),
            other_soil_labels=list(zip(batch.row_indices[soil_rows].tolist(), labels, strict=False)),
        )
        self._summaries.append(summary)

    def _locate_finding(self, finding: Finding, batch: Batch) -> Finding:
        if finding.row_index is None:
            return finding
        site = None if self._source.site is None else batch.frame[self._source.site].iloc[finding.row_index]
        return replace(finding, row_index=int(batch.row_indices[finding.row_index]), site=site)

    def build_result[P](
        self, method: Method[P], plan: PreprocessingPlan, shared_fit: SharedFit[P], config: RunConfig
    ) -> ResultData:
        """Return the result, after the last batch."""
        parts = sorted(self._summaries, key=lambda part: part.first_row_index)
        stored, columns = self._sink.collect_rows(), plan.columns
        flags = concatenate_records([part.flags for part in parts])
        findings = [finding for part in parts for finding in part.findings]
        is_repeated = mask_repeated_flags(flags, self._duplicates)
        if stored.row_indices is not None:
            flags = replace(flags, row_index=stored.row_indices.searchsorted(flags.row_index))
            findings = [_reindex_finding(finding, stored.row_indices) for finding in findings]
        is_listed, store = _unflag_kept_cells(flags, stored, columns.variables)
        is_listed &= ~is_repeated
        flags = rank_flags(select_records(flags, is_listed))
        findings = remove_repeated_findings([*stored.table.provenance.findings, *findings], self._duplicates)

        statistics = {
            name: np.concatenate([part.group_statistics[name] for part in parts]) for name in parts[0].group_statistics
        }
        diagnostics = method.summarize_groups(statistics, shared_fit.parameters)
        trend = [name for name in columns.trend_columns if any(name in part.used_trend_columns for part in parts)]
        unused_trends = {name: "another column is the trend" for name in columns.trend_columns if name not in trend}
        scales = {name: scale for name, scale in plan.scales.items() if name not in unused_trends}
        settings = {"method": method.info.name, **config.flag_rule.get_settings(method.info), "seed": int(config.seed)}
        data = ResultData(
            method=method.info,
            table=stored.table,
            measured_table=stored.measured_table,
            decisions=stored.decisions,
            variables=columns.variables,
            trend=[*trend, *columns.time_columns],
            scales=scales | dict.fromkeys(columns.time_columns, Scale("linear")),
            group=columns.group,
            site=columns.site,
            left_out={**columns.left_out, **unused_trends},
            plan=plan,
            store=store,
            flags=flags,
            findings=[*(duplicate.finding for duplicate in self._duplicates), *findings],
            totals=Totals(
                row_count=self._source.row_count,
                assessed_count=sum(part.assessed_count for part in parts),
                skipped_count=sum(part.skipped_count for part in parts),
            ),
            notes=[
                *config.notes,
                *stored.table.notes,
                *_list_duplicate_notes(self._duplicates),
                *format_unread_notes(stored.table.provenance.unread_row_counts),
                *columns.notes,
                *shared_fit.notes,
                *diagnostics.notes,
                *_list_batch_notes(parts, plan),
                *stored.notes,
            ],
            settings=settings | dict(method.get_settings()) | dict(config.input_settings),
            diagnostics=diagnostics,
            details=(parts[0].details if columns.site is None else None) or FitDetails(),
            sites=None if columns.site is None else self._merge_sites(parts, is_listed),
            prior=shared_fit.prior,
            flag_columns=_list_key_columns(stored.table, flags, config.composite_keys),
            added_columns=list(config.composite_keys),
        )
        return apply_finding_decisions(self._sink.annotate_changes(data))

    def _merge_sites(self, parts: Sequence[_BatchSummary], is_listed: BoolArray) -> pd.DataFrame:
        sites = pd.concat([part.sites for part in parts]).sort_index()
        if statuses := {each.site: f"duplicate of {each.original}" for each in self._duplicates}:
            is_ordinary = sites["status"].isin(["ok", "too small to judge"])
            sites["status"] = sites["site"].map(statuses).where(is_ordinary).fillna(sites["status"])
        site_row_by_flag = np.concatenate([part.site_row_by_flag for part in parts])[is_listed]
        sites["flags"] = np.bincount(sites.index.searchsorted(site_row_by_flag), minlength=len(sites))
        return append_file_statuses(sites.reset_index(drop=True), self._source.file_statuses)


def _list_key_columns(table: Table, flags: FlaggedCells, composite_keys: CompositeKeys) -> dict[Hashable, ObjectArray]:
    """Return for each flag the parts of its composite keys and, in a long table, its record."""
    names = dict.fromkeys(name for columns in composite_keys.values() for name in columns)
    for key, column in get_key_columns(table).items():
        if key == column:
            names.pop(column, None)
    keys = {name: table.frame[name].iloc[flags.row_index].to_numpy(object) for name in names}
    if is_pivoted(table):
        locations = map(table.get_location, flags.row_index.tolist(), flags.variable, strict=True)
        keys["record"] = create_object_array([location and location.record_key for location in locations])
    return keys


def _list_duplicate_notes(duplicates: Sequence[DuplicateSite]) -> list[str]:
    if not duplicates:
        return []
    subject = "1 site duplicates another" if len(duplicates) == 1 else f"{len(duplicates):,} sites duplicate others"
    return [f"{subject}: see findings. A copy does not count in the prior, and a flag that it repeats is listed once."]


def _reindex_finding(finding: Finding, row_indices: IntArray) -> Finding:
    if finding.row_index is None:
        return finding
    return replace(finding, row_index=int(row_indices.searchsorted(finding.row_index)))


def _unflag_kept_cells(
    flags: FlaggedCells, stored: StoredRows, variables: list[Hashable]
) -> tuple[BoolArray, CellStore]:
    """Return which of `flags` no decision keeps, and the store without the others. Probabilities do not change."""
    kept_cells = {(resolved.row_index, resolved.column) for resolved in select_applied(stored.decisions, "keep")}
    if not kept_cells:
        return np.ones(len(flags), bool), stored.store
    cell_flags = stored.store.cells.flag.copy()
    for row_index, column in kept_cells:
        if column in variables:
            cell_flags[row_index, variables.index(column)] = False
    is_listed = [cell not in kept_cells for cell in zip(flags.row_index.tolist(), flags.variable, strict=True)]
    return np.array(is_listed, bool), replace(stored.store, cells=replace(stored.store.cells, flag=cell_flags))


def _list_batch_notes(parts: Sequence[_BatchSummary], plan: PreprocessingPlan) -> list[str]:
    first_labels = sorted(label for part in parts for label in part.other_soil_labels)[:MAX_NAMED_COUNT]
    formulas = {formula for part in parts for formula in part.applied_relations}
    return [
        *format_other_soil_notes(sum(part.other_soil_count for part in parts), [label for _, label in first_labels]),
        *format_derived_column_notes([each.formula for each in plan.derived_relations if each.formula in formulas]),
    ]
