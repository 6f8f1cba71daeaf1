"""Applies the physical rules to a table: the range of each quantity, and the relations of the rule table."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from geosieve.preprocessing.derived_columns import DerivedRelation
from geosieve.preprocessing.range_rules import RangeCheck
from geosieve.preprocessing.rule_statistics import RuleStatistics
from geosieve.preprocessing.site_violations import Frequency, split_violations
from geosieve.quantities import Match
from geosieve.quantities.relations import RELATIONS
from geosieve.quantities.rules import Rule, estimate_rounding, list_rules
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray

_MAX_SWAPPED_RATIO = 30


@dataclass(frozen=True, slots=True)
class RuleReport:
    """The cells that violate a rule, and the problems that flag no cell."""

    violations: Sequence[RuleViolation]
    findings: Sequence[Finding]


@dataclass(frozen=True, slots=True)
class _Operand:
    """A column of a recognized quantity. `values` is NaN where a value is impossible."""

    name: Hashable
    match: Match
    values: FloatArray


def check_rules(table: Table, statistics: RuleStatistics, site_index_by_row: IntArray | None = None) -> RuleReport:
    """Check the columns of `statistics`, by default as one site. An impossible value is part of no relation."""
    sites = np.zeros(len(table.frame), np.intp) if site_index_by_row is None else site_index_by_row
    violations: list[RuleViolation] = []
    findings: list[Finding] = []
    operands: dict[str, list[_Operand]] = {}
    for name, column_statistics in statistics.items():
        values = table.get_numeric_column(name).values.copy()
        match = table.get_match(name)
        match = match if match and match.certain else None
        check = RangeCheck(name=name, values=values, match=match, statistics=column_statistics, site_index_by_row=sites)
        for problem in list(check.find_problems()):
            if isinstance(problem, Finding):
                findings.append(problem)
            else:
                violations.append(problem)
                values[problem.row_indices] = np.nan
        if match:
            operands.setdefault(match.quantity.name, []).append(_Operand(name, match, values))
    for dry_density, is_inherited in _find_inherited_errors(table, operands) if violations else ():
        reason = "The dry density was worked out from a bulk density that cannot be right."
        rows = np.flatnonzero(is_inherited)
        violations.append(RuleViolation(row_indices=rows, column=dry_density.name, reasons=reason, is_impossible=True))
        dry_density.values[rows] = np.nan
    for rule in list_rules(table.provenance.format_name):
        if rule.has_limits:
            for members in _match_operands(operands, rule.quantities):
                violations += _check_relation(rule, members, sites)
    return RuleReport(violations, findings)


def list_equalities(table: Table, column_names: Sequence[Hashable]) -> list[DerivedRelation]:
    """Return the rules with two limits that apply to these columns. The first quantity of each is the derived one."""
    operands: dict[str, list[_Operand]] = {}
    for name in column_names:
        if (match := table.get_match(name)) and match.certain:
            operands.setdefault(match.quantity.name, []).append(_Operand(name, match, np.empty(0)))
    return [
        DerivedRelation(
            relation=rule.relation,
            column_indices=tuple(column_names.index(member.name) for member in members),
            derived_index=column_names.index(members[0].name),
            formula=rule.id,
            unit_factors=_get_unit_factors(members),
        )
        for rule in list_rules(table.provenance.format_name)
        if np.isfinite([rule.min_ratio, rule.max_ratio]).all()
        for members in _match_operands(operands, rule.quantities)
    ]


def _get_unit_factors(members: Sequence[_Operand]) -> tuple[float, ...]:
    """A column with no stated unit is taken to have that of another member of the same dimension."""
    stated_factors = {member.match.quantity.unit: member.match.factor for member in members if member.match.factor}
    return tuple(member.match.factor or stated_factors.get(member.match.quantity.unit, 1.0) for member in members)


def _find_inherited_errors(table: Table, operands: Mapping[str, list[_Operand]]) -> list[tuple[_Operand, BoolArray]]:
    """Return the dry densities that were calculated from an impossible bulk density."""
    errors = []
    for dry, bulk, water in _match_operands(operands, ("dry_density", "bulk_density", "water_content")):
        rejected = np.where(np.isnan(bulk.values), table.get_numeric_column(bulk.name).values, np.nan)
        with np.errstate(all="ignore"):
            implied, reported = RELATIONS["dry_density"](dry.values, rejected, water.values * (water.match.factor or 1))
            is_inherited = np.abs(implied / reported - 1) < 0.02
        if is_inherited.any():
            errors.append((dry, is_inherited))
    return errors


def _match_operands(operands: Mapping[str, list[_Operand]], quantities: Sequence[str]) -> Iterator[list[_Operand]]:
    """Yield the sets of columns that a relation holds between: those of one kind of test."""
    candidates = [operands.get(quantity, []) for quantity in quantities]
    if all(len(columns) == 1 for columns in candidates):
        members = [columns[0] for columns in candidates]
        if len({member.match.test for member in members} - {""}) <= 1:
            yield members
    elif all(candidates):
        for test in dict.fromkeys(column.match.test for column in candidates[0]):
            same_test = [[column for column in columns if column.match.test == test] for columns in candidates]
            if all(len(columns) == 1 for columns in same_test):
                yield [columns[0] for columns in same_test]


def _check_relation(rule: Rule, members: Sequence[_Operand], site_index_by_row: IntArray) -> Iterator[RuleViolation]:
    factors = _get_unit_factors(members)
    with np.errstate(all="ignore"):
        values = [member.values * factor for member, factor in zip(members, factors, strict=True)]
        is_violated = rule.find_violations(
            values, lambda index, rows: estimate_rounding(members[index].values[rows]) * factors[index]
        )
    is_complete = np.asarray(np.isfinite(np.array(values)).all(axis=0))
    for frequency, rows in split_violations(is_violated, is_complete, site_index_by_row):
        written_rows = zip(*(member.values[rows].tolist() for member in members), strict=True)
        reasons = [rule.message.format(*written) for written in written_rows]
        # In the wrong unit, a column would be further from the other than any two measurements of one soil are.
        is_swapped = (
            frequency is Frequency.SYSTEMATIC and rule.relation == "identity" and _is_within_factor(values, rows)
        )
        summary = _summarize_relation(members, frequency, is_swapped)
        for index, member in enumerate(members):
            violation = RuleViolation(
                row_indices=rows, column=member.name, reasons=reasons, is_impossible=False, summary=summary
            )
            yield replace(violation, expected=values[1 - index][rows] / factors[index]) if is_swapped else violation


def _is_within_factor(values: Sequence[FloatArray], rows: IntArray) -> bool:
    return bool(np.median(values[0][rows]) < _MAX_SWAPPED_RATIO * np.median(values[1][rows]))


def _summarize_relation(members: Sequence[_Operand], frequency: Frequency, is_swapped: bool) -> str:
    *first_names, last_name = (str(member.name).strip() for member in members)
    names = f"{', '.join(first_names)} and {last_name}"
    if is_swapped:
        larger, smaller = (member.match.quantity.label for member in members)
        return f"The columns {names} look swapped: the {larger} is above the {smaller} in nearly every row."
    if frequency is Frequency.SYSTEMATIC:
        return f"The columns {names} contradict each other in nearly every row. Check their units and headers."
    return "" if frequency is Frequency.ISOLATED else f"The columns {names} contradict each other in several rows."
