"""Turns a method's scores for one batch into results: in the user's units, and joined with the rule violations."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from geosieve.methods.base import FitDetails, Method, Scores
from geosieve.preprocessing.data import PreparedData
from geosieve.results.data import CellEstimates, CellStore, FlaggedCells, RowEstimates, SkippedCells
from geosieve.results.flags import build_flags
from geosieve.results.site_summary import summarize_sites
from geosieve.results.thresholds import select_flags
from geosieve.tables.findings import Finding
from geosieve.utils.array_types import ArraysByName, BoolArray, FloatArray, IntArray, ObjectArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.records import concatenate_records, create_object_array, select_records
from geosieve.utils.value_class import value_class

_UNPARSED_REASONS = {
    CellStatus.LEFT_CENSORED: "{!r} is a bound, not a measurement",
    CellStatus.RIGHT_CENSORED: "{!r} is a bound, not a measurement",
    CellStatus.MISSING: "{!r} marks no result",
    CellStatus.INVALID: "{!r} is not a number",
}


@value_class
class BatchResult:
    """One batch's part of the result. Row indices count the batch's own rows.

    Attributes:
        sites: In a screening, one row for each site, without its count of flags.
        site_index_by_row: Indices into `sites`.
    """

    variables: Sequence[Hashable]
    store: CellStore
    flags: FlaggedCells
    findings: Sequence[Finding]
    sites: pd.DataFrame | None
    site_index_by_row: IntArray
    group_statistics: ArraysByName
    applied_relations: Sequence[str]
    used_trend_columns: Sequence[Hashable]
    details: FitDetails | None


def assemble_batch[P](data: PreparedData, scores: Scores, method: Method[P], threshold: float) -> BatchResult:
    """Apply `threshold` to `scores`, and build the batch's tables."""
    is_flagged = select_flags(scores, method.info, threshold)
    explanations = method.explain_flags(data, scores, *np.nonzero(is_flagged))
    estimates = _convert_to_user_units(data, scores, is_flagged)
    ranks_rows = method.info.ranks_rows
    flags = build_flags(data, estimates, explanations, scores.row_probability if ranks_rows else None)
    cells = _apply_flags(estimates, flags, data, flags.is_impossible if ranks_rows else flags.is_rule)
    row_probability = scores.row_probability.astype(float)
    if not ranks_rows:
        row_probability[flags.row_index[flags.is_rule]] = 1
    return BatchResult(
        variables=data.variables,
        store=CellStore(
            cells=cells,
            rows=RowEstimates(probability=row_probability, other_soil=scores.other_soil_probability),
            skipped=_list_skipped_cells(data, cells, scores.skip_reason),
        ),
        flags=flags,
        findings=[*data.findings, *explanations.findings],
        sites=None if data.columns.site is None else summarize_sites(data.grouping, cells, scores, method.info),
        site_index_by_row=data.grouping.site_index_by_row,
        group_statistics=scores.group_statistics,
        applied_relations=data.applied_relations,
        used_trend_columns=data.used_trend_columns,
        details=scores.details,
    )


def _convert_to_user_units(data: PreparedData, scores: Scores, is_flagged: BoolArray) -> CellEstimates:
    """Return estimates for every model column."""
    is_derived = data.status == CellStatus.DERIVED
    has_estimate = ~is_derived & ~(np.isnan(data.values) & np.isnan(data.limit))
    # Most columns of a ground investigation are nearly empty, and those of a table nearly full.
    rows_by_column = [slice(None) if column.all() else np.flatnonzero(column) for column in has_estimate.T]

    def convert(array: FloatArray) -> FloatArray:
        converted = np.full(data.values.shape, np.nan)
        for index, name in enumerate(data.column_names[: array.shape[1]]):
            rows = rows_by_column[index]
            converted[:, index][rows] = data.scales[name].inverse(array[:, index][rows].astype(float))
        return converted

    probability = np.full(data.values.shape, np.nan)
    probability[:, : is_flagged.shape[1]] = scores.cell_probability
    probability[is_derived] = 0
    flag = np.zeros(data.values.shape, bool)
    flag[:, : is_flagged.shape[1]] = is_flagged
    expected, lower, upper = convert(scores.expected), convert(scores.lower), convert(scores.upper)
    for violation in data.violations:
        if violation.expected is not None:
            cells = violation.row_indices, data.column_names.index(violation.column)
            expected[cells], lower[cells], upper[cells] = violation.expected, np.nan, np.nan
    return CellEstimates(
        value=data.values,
        probability=probability,
        flag=flag,
        expected=expected,
        lower=lower,
        upper=upper,
    )


def _apply_flags(
    estimates: CellEstimates, flags: FlaggedCells, data: PreparedData, takes_probability: BoolArray
) -> CellEstimates:
    """Return the estimates of the variables alone, with all of `flags` set and the probabilities of some of them."""
    index_by_name = {name: index for index, name in enumerate(data.column_names)}
    columns = np.fromiter(map(index_by_name.__getitem__, flags.variable), np.intp, len(flags))
    flag, probability = estimates.flag.copy(), estimates.probability.copy()
    flag[flags.row_index, columns] = True
    probability[flags.row_index[takes_probability], columns[takes_probability]] = flags.probability[takes_probability]
    variables = np.s_[:, : len(data.variables)]
    return CellEstimates(
        value=estimates.value[variables],
        probability=probability[variables],
        flag=flag[variables],
        expected=estimates.expected[variables],
        lower=estimates.lower[variables],
        upper=estimates.upper[variables],
    )


def _list_skipped_cells(data: PreparedData, cells: CellEstimates, skip_reason: ObjectArray) -> SkippedCells:
    rows, columns = np.nonzero(np.isnan(cells.probability) & ~np.isnan(cells.value) & ~cells.flag)
    unscored = SkippedCells(
        row_index=rows, variable=create_object_array(data.column_names)[columns], reason=skip_reason[rows]
    )
    unparsed = [_list_unparsed_cells(data, cells, index) for index in range(len(data.column_names))]
    skipped = concatenate_records([unscored, *unparsed])
    return select_records(skipped, np.argsort(skipped.row_index, kind="stable"))


def _list_unparsed_cells(data: PreparedData, cells: CellEstimates, column_index: int) -> SkippedCells:
    """List the cells of a column that hold something other than a number, and trend values with no logarithm."""
    name = data.column_names[column_index]
    parsed = data.table.get_numeric_column(name)
    reasons = {row: _UNPARSED_REASONS[parsed.status[row]].format(text) for row, text in parsed.raw_text.items()}
    if column_index < len(data.variables):
        reasons = {row: reason for row, reason in reasons.items() if not cells.flag[row, column_index]}
    elif data.scales[name].name == "log":
        is_nonpositive = (parsed.values <= 0) & (data.status[:, column_index] == CellStatus.OBSERVED)
        reasons |= dict.fromkeys(np.flatnonzero(is_nonpositive).tolist(), "a trend value of 0 or less has no logarithm")
    return SkippedCells(
        row_index=np.fromiter(reasons, np.intp, len(reasons)),
        variable=create_object_array([name] * len(reasons)),
        reason=create_object_array(list(reasons.values())),
    )
