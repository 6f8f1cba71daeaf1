"""Finds the columns that were calculated from others.

A derived cell is no new evidence, and in a joint fit it would support a wrong value that it was calculated from. So it
is excluded from the fit in every row that has its operands, and is checked against them instead.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geosieve import _core
from geosieve.preprocessing.columns import get_quantity
from geosieve.preprocessing.grouping import Grouping
from geosieve.quantities.relations import RELATIONS, Sides
from geosieve.quantities.rules import Rule, list_rules
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.findings import RuleViolation
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.value_class import value_class

# The log ratio of the two sides up to which a relation holds, and above which rounding cannot be the cause.
MAX_HOLDING_MISFIT = 0.04
_MIN_VIOLATING_MISFIT = 0.12
# A relation applies to a group if it holds in this fraction of the rows that have all its members.
_MIN_HOLDING_FRACTION = 0.75
# Two measurements can be nearly proportional by nature, as σ'p and σ'v are in young clay, but not within this.
_MAX_PROPORTIONAL_MISFIT = 0.005
_MAX_SEARCHED_ROW_COUNT = 16_384
# A relation that is learned from the numbers must hold for this many distinct values of every member, and for this
# many distinct rows before it flags a row.
_MIN_DISTINCT_VALUE_COUNT = 4
_MIN_DISTINCT_ROW_COUNT = 6
# A column is a copy or an estimate of another, and not a test condition, if at most this fraction of rows differ.
_MAX_EXCEPTION_FRACTION = 0.1
# Of the members of a relation, the last in this list is the derived one. If none is listed, the rightmost column is.
_DERIVED_QUANTITIES = (
    *("remoulded_strength", "dry_density", "plasticity_index", "sensitivity", "ocr", "strength_ratio"),
    *("friction_ratio", "liquidity_index", "consistency_index", "bq", "fines_content"),
)


@value_class
class DerivedRelation:
    """A function of `RELATIONS` on some columns, whose left side is multiplied by `factor`.

    Attributes:
        unit_factors: What converts each column to the unit that the function takes. Empty if none is converted.
        flags_violations: A row that does not follow the relation is flagged. That needs a physical form and enough
            distinct rows, and is left to the rule table where it has the same relation.
    """

    relation: str
    column_indices: tuple[int, ...]
    derived_index: int
    formula: str
    factor: float = 1.0
    unit_factors: tuple[float, ...] = ()
    flags_violations: bool = True

    def compute_sides(self, values: FloatArray) -> Sides:
        """Return the two sides for each row of `values`."""
        arguments = values[:, list(self.column_indices)].T
        if self.unit_factors:
            arguments = arguments * np.array(self.unit_factors)[:, None]
        left, right = RELATIONS[self.relation](*arguments)
        return self.factor * left, right

    def compute_derived_values(self, values: FloatArray) -> FloatArray:
        """Return the value of the derived column that satisfies the relation in each row of `values`."""

        def compute_difference(trial_value: float) -> FloatArray:
            trial = values.copy()
            trial[:, self.derived_index] = trial_value
            left, right = self.compute_sides(trial)
            return left - right

        # The difference of the two sides is linear in each argument.
        with np.errstate(all="ignore"):
            intercept = compute_difference(0)
            return intercept / (intercept - compute_difference(1))

    def compute_misfit(self, values: FloatArray) -> FloatArray:
        """Return the absolute log ratio of the two sides. NaN where a member is empty."""
        with np.errstate(all="ignore"):
            left, right = self.compute_sides(values)
            return np.abs(np.log(np.maximum(left / right, 0)))


@value_class
class DerivedCells:
    """The derived cells of a table, the formulas that some group follows, and the rows that violate them."""

    is_derived: BoolArray
    formulas: Sequence[str]
    violations: Sequence[RuleViolation]


def find_derived_relations(
    table: Table, column_names: Sequence[Hashable], values: FloatArray, variable_count: int
) -> list[DerivedRelation]:
    """Return the relations among the columns of `values`, variables and then trends, those of most rows first."""
    quantities = [quantity.name if (quantity := get_quantity(table, name)) else None for name in column_names]
    labels = [str(name).strip() for name in column_names]
    priorities = [
        (index < variable_count, _DERIVED_QUANTITIES.index(name) if name in _DERIVED_QUANTITIES else -1, index)
        for index, name in enumerate(quantities)
    ]
    # Sorting by a hash mixes the sites, in the same way for any order of the rows.
    sample_rows = np.argsort(pd.util.hash_array(np.nansum(values, axis=1)))[:_MAX_SEARCHED_ROW_COUNT]
    sample = np.ascontiguousarray(values[sample_rows])
    rules = list_rules(table.provenance.format_name)
    relations = [
        _create_formula_relation(rule, quantities, labels, flags_violations=not _has_limits(rule.quantities, rules))
        for rule in rules
        if rule.formula and all(quantity in quantities for quantity in rule.quantities)
    ]
    known_members = [set(relation.column_indices) for relation in relations]
    # The columns of an AGS file are defined by its dictionary, so it has no further relation to learn.
    for match in () if table.provenance.format_name == "ags" else _core.relations.find_relations(sample):
        target, operands = match["target"], match["operands"]
        if {target, *operands} in known_members:
            continue
        derived_index = max([target, *operands], key=priorities.__getitem__)
        factor = None if match["kind"] == "sum" else match["factor"]
        relation = _create_relation(target, operands, derived_index, factor, labels)
        misfit = relation.compute_misfit(sample)
        distinct_rows = np.unique(sample[misfit < MAX_HOLDING_MISFIT][:, list(relation.column_indices)], axis=0)
        if min(len(np.unique(column)) for column in distinct_rows.T) < _MIN_DISTINCT_VALUE_COUNT:
            continue
        if _is_physical(relation, table, column_names):
            has_rule = _has_limits([quantities[index] for index in relation.column_indices], rules)
            flags_violations = not has_rule and len(distinct_rows) >= _MIN_DISTINCT_ROW_COUNT
            relations.append(replace(relation, flags_violations=flags_violations))
        elif np.mean(misfit[~np.isnan(misfit)] > _MIN_VIOLATING_MISFIT) <= _MAX_EXCEPTION_FRACTION:
            relations.append(replace(relation, flags_violations=False))
    relations = [relation for relation in relations if relation.derived_index < variable_count]
    return sorted(relations, key=lambda each: -np.count_nonzero(each.compute_misfit(sample) < MAX_HOLDING_MISFIT))


def _is_physical(relation: DerivedRelation, table: Table, column_names: Sequence[Hashable]) -> bool:
    """Return whether the relation is arithmetic: a sum or product of three columns, or a conversion of units.

    Two columns can also be proportional by the design of the tests, or because one is estimated from the other.
    """
    if len(relation.column_indices) > 2:
        return True
    source, target = (table.get_unit(column_names[index]) for index in relation.column_indices)
    factor = get_conversion_factor(source, target) if source and target else None
    return factor is not None and factor != 1 and abs(relation.factor / factor - 1) < MAX_HOLDING_MISFIT


def _has_limits(quantities: Sequence[str | None], rules: Sequence[Rule]) -> bool:
    """Return whether a rule already checks these quantities against each other."""
    return any(rule.has_limits and set(rule.quantities) == set(quantities) for rule in rules)


def _create_formula_relation(
    rule: Rule, quantities: Sequence[str | None], labels: Sequence[str], flags_violations: bool
) -> DerivedRelation:
    indices = tuple(quantities.index(quantity) for quantity in rule.quantities)
    return DerivedRelation(
        relation=rule.relation,
        column_indices=indices,
        derived_index=indices[0],
        formula=rule.formula.format(*(labels[index] for index in indices)),
        flags_violations=flags_violations,
    )


def _create_relation(
    target: int, operands: Sequence[int], derived_index: int, factor: float | None, labels: Sequence[str]
) -> DerivedRelation:
    """`target` is the sum of `operands` if `factor` is None, and otherwise `factor` times their product."""
    others = [labels[operand] for operand in operands if operand != derived_index]
    if factor is None:
        relation = "sum"
        expression = " + ".join(others) if derived_index == target else f"{labels[target]} − {others[0]}"
    else:
        relation = "product" if len(operands) == 2 else "identity"
        coefficient = factor if derived_index == target else 1 / factor
        expression = " × ".join(others) if derived_index == target else " / ".join([labels[target], *others])
        if abs(coefficient - 1) >= 1e-3:
            expression = f"{coefficient:.4g} × {expression}"
    return DerivedRelation(
        relation=relation,
        column_indices=(*operands, target),
        derived_index=derived_index,
        formula=f"{labels[derived_index]} = {expression}",
        factor=factor or 1.0,
    )


def apply_derived_relations(
    relations: Sequence[DerivedRelation], column_names: Sequence[Hashable], values: FloatArray, grouping: Grouping
) -> DerivedCells:
    """Apply each relation to the groups that follow it."""
    is_derived = np.zeros(values.shape, bool)
    applied = []
    for relation in relations:
        misfit = relation.compute_misfit(values)
        is_complete = ~np.isnan(misfit)
        holding_counts = grouping.sum_by_group(misfit < MAX_HOLDING_MISFIT)
        is_followed = holding_counts >= _MIN_HOLDING_FRACTION * grouping.sum_by_group(is_complete)
        applies = is_complete & is_followed[grouping.group_index_by_row]
        is_violated = applies & (misfit > _MIN_VIOLATING_MISFIT)
        is_derived[:, relation.derived_index] |= applies & ~is_violated
        if applies.any():
            applied.append((relation, is_violated))
    # A cell that satisfies another relation was calculated by that one.
    unexplained = [(each, np.flatnonzero(mask & ~is_derived[:, each.derived_index])) for each, mask in applied]
    violations = []
    for relation, rows in unexplained:
        if not relation.flags_violations and len(relation.column_indices) == 2:
            continue
        is_derived[rows, relation.derived_index] = True
        reason = f"{relation.formula} holds in the other rows, but not here."
        violations += [
            RuleViolation(row_indices=rows, column=column_names[index], reasons=reason, is_impossible=False)
            for index in relation.column_indices
            if len(rows) and relation.flags_violations
        ]
    return DerivedCells(is_derived=is_derived, formulas=[each.formula for each, _ in applied], violations=violations)


def list_calculated_relations(
    table: Table, column_names: Sequence[Hashable], values: FloatArray, variable_count: int, grouping: Grouping
) -> list[str]:
    """Return the formulas of the derived columns, for a method that cannot exclude their cells.

    `values` must be NaN where a value is impossible.
    """

    def is_calculated(relation: DerivedRelation) -> bool:
        misfit = relation.compute_misfit(values)
        proportional_count = np.count_nonzero(misfit < _MAX_PROPORTIONAL_MISFIT)
        return len(relation.column_indices) > 2 or bool(proportional_count > 0.9 * np.count_nonzero(~np.isnan(misfit)))

    relations = list(filter(is_calculated, find_derived_relations(table, column_names, values, variable_count)))
    return list(apply_derived_relations(relations, column_names, values, grouping).formulas)
