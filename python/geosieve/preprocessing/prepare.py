"""Prepares a table for a method: checks it against the rules, transforms it and sorts it into groups."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from geosieve.errors import DataError
from geosieve.models.inputs import ModelInput
from geosieve.preprocessing.columns import ColumnRoles, get_columns_with_role, get_quantity
from geosieve.preprocessing.data import PreparedData, PreprocessingPlan, PreprocessingPolicy
from geosieve.preprocessing.derived_columns import apply_derived_relations, find_derived_relations
from geosieve.preprocessing.grouping import Grouping, group_rows
from geosieve.preprocessing.rule_statistics import RuleStatistics, compute_rule_statistics
from geosieve.preprocessing.rules import check_rules
from geosieve.preprocessing.scale_selection import ScaleOption, select_scales
from geosieve.preprocessing.scales import Scale
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, StatusArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

# Within this depth in metres of the surface, an effective stress of 0 is not an error.
_SURFACE_DEPTH = 0.1
# A log floor is the column's smallest positive value divided by this.
_LOG_FLOOR_DIVISOR = 20


@value_class
class _CheckedCells:
    """The model columns of a table, with the violations of the rules."""

    grouping: Grouping
    values: FloatArray
    is_impossible: BoolArray
    possible_values: FloatArray
    violations: Sequence[RuleViolation]
    findings: Sequence[Finding]


def prepare_sample(
    table: Table, columns: ColumnRoles, policy: PreprocessingPolicy, scales: ScaleOption
) -> PreparedData:
    """Make the plan on `table`, which is the whole input or a sample of its sites, and apply it to that table."""
    statistics = compute_rule_statistics(table, columns.model_columns)
    cells = _check_cells(table, columns, statistics)
    values = cells.possible_values
    selected_scales = select_scales(table, columns, values, cells.grouping, policy, scales)
    relations = []
    if policy.excludes_derived_cells:
        relations = find_derived_relations(table, columns.model_columns, values, len(columns.variables))
    plan = PreprocessingPlan(
        columns=columns,
        scales=selected_scales,
        log_floors=_compute_log_floors(columns, values, selected_scales),
        derived_relations=relations,
        rule_statistics=statistics,
        supports_censoring=policy.supports_censoring,
    )
    return _build_prepared_data(table, plan, cells)


def prepare_batch(table: Table, plan: PreprocessingPlan) -> PreparedData:
    """Apply `plan` to some whole sites of the input."""
    return _build_prepared_data(table, plan, _check_cells(table, plan.columns, plan.rule_statistics))


def reject_invalid_cells(table: Table, columns: ColumnRoles) -> None:
    """Raise `DataError` for text or infinity in a variable or trend column."""
    for name in columns.model_columns:
        parsed = table.get_numeric_column(name)
        is_invalid = (parsed.status == CellStatus.INVALID) | np.isinf(parsed.values)
        rows = np.flatnonzero(is_invalid).tolist()
        if rows:
            content = repr(parsed.raw_text[rows[0]]) if rows[0] in parsed.raw_text else "infinity"
            others = f" {len(rows) - 1} more cells of the column are like it." if len(rows) > 1 else ""
            raise DataError(
                f"Column {name!r} holds {content} ({table.format_sources(rows[:1], [name])[0]}). "
                f"Correct it to a finite number, or empty the cell.{others}"
            )


def _check_cells(table: Table, columns: ColumnRoles, statistics: RuleStatistics) -> _CheckedCells:
    names = columns.model_columns
    grouping = group_rows(table, columns.site, columns.group)
    report = check_rules(table, statistics, grouping.site_index_by_row)
    reader_violations = [violation for violation in table.get_violations() if violation.column in names]
    violations = [*reader_violations, *report.violations, *_find_zero_stresses(table, columns)]
    values = np.column_stack([table.get_numeric_column(name).values for name in names])
    is_impossible = np.zeros(values.shape, bool)
    for violation in violations:
        is_impossible[violation.row_indices, names.index(violation.column)] |= violation.is_impossible
    return _CheckedCells(
        grouping=grouping,
        values=values,
        is_impossible=is_impossible,
        possible_values=np.where(is_impossible, np.nan, values),
        violations=violations,
        findings=report.findings,
    )


def _find_zero_stresses(table: Table, columns: ColumnRoles) -> Iterator[RuleViolation]:
    for name in columns.trend_columns:
        quantity = get_quantity(table, name)
        if quantity and quantity.role == "stress" and (depths := get_columns_with_role(table, "depth")):
            is_below_surface = np.abs(table.get_numeric_column(depths[0]).values) >= _SURFACE_DEPTH
            rows = np.flatnonzero(is_below_surface & (table.get_numeric_column(name).values == 0))
            reason = f"The {quantity.label} cannot be zero below the surface."
            yield RuleViolation(row_indices=rows, column=name, reasons=reason, is_impossible=True)


def _compute_log_floors(
    columns: ColumnRoles, values: FloatArray, scales: Mapping[Hashable, Scale]
) -> dict[Hashable, float]:
    smallest = np.min(values, axis=0, where=values > 0, initial=np.inf)
    return {
        name: float(smallest[index]) / _LOG_FLOOR_DIVISOR
        for index, name in enumerate(columns.variables)
        if scales[name].name == "log" and np.isfinite(smallest[index]) and (values[:, index] <= 0).any()
    }


def _build_prepared_data(table: Table, plan: PreprocessingPlan, cells: _CheckedCells) -> PreparedData:
    names, grouping = plan.columns.model_columns, cells.grouping
    derived = apply_derived_relations(plan.derived_relations, names, cells.possible_values, grouping)
    parsed_columns = [table.get_numeric_column(name) for name in names]
    status = np.column_stack([parsed.status for parsed in parsed_columns])
    status[status == CellStatus.INVALID] = CellStatus.MISSING
    status[cells.is_impossible] = CellStatus.INVALID
    status[derived.is_derived] = CellStatus.DERIVED
    limit = np.column_stack([parsed.limit for parsed in parsed_columns])
    return PreparedData(
        table=table,
        plan=plan,
        grouping=grouping,
        values=cells.values,
        status=status,
        limit=limit,
        violations=[*cells.violations, *derived.violations],
        findings=cells.findings,
        applied_relations=derived.formulas,
        build_model_input=partial(_build_model_input, plan, grouping, cells.values, status, limit),
    )


def _build_model_input(
    plan: PreprocessingPlan, grouping: Grouping, values: FloatArray, status: StatusArray, limit: FloatArray
) -> ModelInput:
    is_observed = status == CellStatus.OBSERVED
    is_censored = (status == CellStatus.LEFT_CENSORED) | (status == CellStatus.RIGHT_CENSORED)
    transformed = np.where(is_observed, values, limit if plan.supports_censoring else np.nan)
    for index, name in enumerate(plan.columns.model_columns):
        if name in plan.log_floors:
            transformed[is_observed[:, index] & (values[:, index] <= 0), index] = plan.log_floors[name]
        transformed[:, index] = plan.scales[name].forward(transformed[:, index])
    # A value or limit outside the domain of its scale carries no information for the model.
    status = np.where((is_observed | is_censored) & np.isnan(transformed), np.uint8(CellStatus.MISSING), status)
    observed = np.where(is_observed, transformed, np.nan)

    variable_count = len(plan.columns.variables)
    y, trend = observed[:, :variable_count], observed[:, variable_count:]
    trend_index = np.zeros(len(grouping.stream_keys), np.int64)
    if len(plan.columns.trends) > 1:
        has_value = np.asarray(np.isfinite(y).any(axis=1))
        counts = np.column_stack([grouping.sum_by_group(has_value & np.isfinite(column)) for column in trend.T])
        trend_index = np.argmax(2 * counts >= grouping.sum_by_group(has_value)[:, None], axis=1)
        trend = np.take_along_axis(trend, trend_index[grouping.group_index_by_row, None], axis=1)
    order = np.argsort(grouping.group_index_by_row, kind="stable")
    return ModelInput(
        y=np.ascontiguousarray(y[order]),
        status=np.ascontiguousarray(status[order, :variable_count]),
        limit=np.ascontiguousarray(np.where(is_censored, transformed, np.nan)[order, :variable_count]),
        trend=np.ascontiguousarray(trend[order]),
        input_row_index=order,
        group_offsets=np.concatenate([[0], np.cumsum(np.bincount(grouping.group_index_by_row))]),
        trend_index=trend_index,
        stream_keys=grouping.stream_keys,
    )
