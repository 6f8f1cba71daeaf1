"""Recalculates a value that was calculated from corrected ones, such as PI from LL and PL."""

from collections.abc import Collection, Hashable, Iterator, Mapping

import numpy as np

from geosieve.preprocessing.quantity_columns import list_quantity_columns
from geosieve.quantities import QUANTITIES
from geosieve.quantities.rules import Rule, estimate_rounding, load_rule_table
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

# The row index and the column.
type Cell = tuple[int, Hashable]

# Quantities that a laboratory always calculates, in an order in which none depends on a later one.
_DEPENDENT_QUANTITIES = ("plasticity_index", "liquidity_index", "dry_density")
_MAX_DECIMAL_COUNT = 6


@value_class
class DependentValue:
    """A cell that follows from corrected cells of its row."""

    row_index: int
    column: Hashable
    old_value: float
    new_value: float
    reason: str


def recalculate_dependent_values(
    table: Table, corrections: Mapping[Cell, float], decided_cells: Collection[Cell]
) -> list[DependentValue]:
    """Return the undecided cells that agreed with their sources before `corrections`, with their new values.

    A cell that did not agree was not calculated from the wrong value, so it is left for the rules to check.
    """
    new_values, dependents = dict(corrections), []
    for rule, columns in _find_equations(table) if corrections else ():
        matches = [table.get_match(column) for column in columns]
        factors = np.array([(match.factor if match else None) or 1.0 for match in matches])
        column_values = [table.get_numeric_column(column).values for column in columns]
        for row_index in sorted({row_index for row_index, column in new_values if column in columns[1:]}):
            cell = (row_index, columns[0])
            old = np.array([values[row_index] for values in column_values])
            new = np.array([new_values.get((row_index, column), old[index]) for index, column in enumerate(columns)])
            if cell in decided_cells or cell in new_values:
                continue
            if _is_consistent(rule, old, factors):
                value = round(_solve_first(rule, new * factors) / factors[0], _count_decimals(column_values[0]))
                if np.isfinite(value) and value != old[0]:
                    new_values[cell] = value
                    sources = [QUANTITIES[name].label for name in rule.quantities[1:]]
                    reason = f"Recalculated from the {', the '.join(sources[:-1])} and the {sources[-1]}."
                    dependents.append(
                        DependentValue(
                            row_index=row_index, column=columns[0], old_value=old[0], new_value=value, reason=reason
                        )
                    )
    return dependents


def list_dependent_columns(table: Table, column: Hashable) -> list[Hashable]:
    """Return the columns that are calculated from `column`."""
    return list(dict.fromkeys(columns[0] for _, columns in _find_equations(table) if column in columns[1:]))


def _find_equations(table: Table) -> Iterator[tuple[Rule, list[Hashable]]]:
    """Yield each rule that defines a dependent quantity, if the table has exactly one column for each member."""
    for name in _DEPENDENT_QUANTITIES:
        for rule in load_rule_table().rules:
            is_equation = bool(rule.formula) or np.isfinite([rule.min_ratio, rule.max_ratio]).all()
            if is_equation and rule.quantities[0] == name:
                members = [list_quantity_columns(table, quantity) for quantity in rule.quantities]
                if all(len(columns) == 1 for columns in members):
                    yield rule, [columns[0] for columns in members]


def _solve_first(rule: Rule, values: FloatArray) -> float:
    """Return the first quantity that satisfies the rule exactly. Both sides are linear in it."""
    left, right = rule.compute_sides([np.array([0.0, 1.0]), *(np.full(2, value) for value in values[1:])])
    at_zero, at_one = left - right
    return float(at_zero / (at_zero - at_one)) if at_zero != at_one else np.nan


def _is_consistent(rule: Rule, values: FloatArray, factors: FloatArray) -> bool:
    """Return whether the first value is what the others give, within the rounding of all of them."""
    if not np.isfinite(values).all():
        return False
    values, errors = values * factors, estimate_rounding(values) * factors
    expected = _solve_first(rule, values)
    tolerance = errors[0] + sum(abs(_solve_first(rule, values + step) - expected) for step in np.diag(errors)[1:])
    return bool(abs(values[0] - expected) <= tolerance)


def _count_decimals(values: FloatArray) -> int:
    """Return the number of decimal places to which a column is written."""
    values = values[np.isfinite(values)]
    counts = range(_MAX_DECIMAL_COUNT)
    return next((count for count in counts if np.allclose(values.round(count), values, 1e-9, 0)), _MAX_DECIMAL_COUNT)
