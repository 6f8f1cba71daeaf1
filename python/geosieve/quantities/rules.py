"""Loads the tables of physical rules, and evaluates one rule on arrays of rounded values."""

import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from math import inf
from pathlib import Path

import numpy as np

from geosieve.quantities.relations import RELATIONS, Sides
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

_MAX_DECIMAL_COUNT = 6


@value_class
class Rule:
    """A relation between quantities. It requires `min_ratio × right ≤ left ≤ max_ratio × right` of its two sides.

    Attributes:
        relation: A key of `RELATIONS`, whose arguments are `quantities`.
        message: The reason of a violation, formatted with the values as written.
        formula: How the first quantity is calculated from the others, formatted with the column names.
    """

    id: str
    relation: str
    quantities: Sequence[str]
    min_ratio: float = -inf
    max_ratio: float = inf
    message: str = ""
    formula: str = ""

    @property
    def has_limits(self) -> bool:
        """Whether any values can violate the rule."""
        return self.min_ratio > -inf or self.max_ratio < inf

    def compute_sides(self, values: Sequence[FloatArray]) -> Sides:
        """Return the two sides for one array of each quantity."""
        return RELATIONS[self.relation](*values)

    def find_violations(
        self, values: Sequence[FloatArray], get_rounding: Callable[[int, IntArray], FloatArray]
    ) -> BoolArray:
        """Return the rows that violate the rule by more than their rounding can explain.

        Args:
            values: One array for each quantity. A row with a value that is not finite violates nothing.
            get_rounding: Given a quantity's index and row indices, returns the largest rounding error of each value.
        """

        def is_too_low(arguments: Sequence[FloatArray]) -> BoolArray:
            left, right = self.compute_sides(arguments)
            return np.asarray(left < self.min_ratio * right) & (self.min_ratio > -inf)

        def is_too_high(arguments: Sequence[FloatArray]) -> BoolArray:
            left, right = self.compute_sides(arguments)
            return np.asarray(left > self.max_ratio * right) & (self.max_ratio < inf)

        is_violated = np.zeros(len(values[0]), bool)
        with np.errstate(all="ignore"):
            for exceeds_limit in (is_too_low, is_too_high):
                rows = np.flatnonzero(exceeds_limit(values))
                if not len(rows):
                    continue
                errors = [get_rounding(index, rows) for index in range(len(values))]
                box = [(each[rows] - error, each[rows] + error) for each, error in zip(values, errors, strict=True)]
                is_finite = np.isfinite(np.array([column[rows] for column in values])).all(axis=0)
                is_violated[rows] |= is_finite & np.all([exceeds_limit(corner) for corner in product(*box)], axis=0)
        return is_violated


@value_class
class RuleTable:
    """The content of one file in `data/rules`."""

    rules: Sequence[Rule]
    missing_value_codes: Sequence[float]


@cache
def load_rule_table(name: str = "general") -> RuleTable:
    """Read `data/rules/<name>.toml`."""
    content = tomllib.loads((Path(__file__).parent / "data/rules" / f"{name}.toml").read_text(encoding="utf-8"))
    codes = content.get("missing_value_codes", {"signed": [], "negative": []})
    return RuleTable(
        rules=tuple(Rule(**entry) for entry in content["rule"]),
        missing_value_codes=(*codes["signed"], *(-code for code in codes["signed"]), *codes["negative"]),
    )


def list_rules(format_name: str) -> list[Rule]:
    """Return the general rules, and those that hold only in a table of this format."""
    return [*load_rule_table().rules, *(load_rule_table("ags").rules if format_name == "ags" else ())]


def estimate_rounding(values: FloatArray) -> FloatArray:
    """Return half a unit of each value's last digit. From 100 up, laboratories round to two significant figures."""
    half_unit = np.zeros(len(values))
    for decimal_count in range(_MAX_DECIMAL_COUNT, -1, -1):
        scaled = values * 10.0**decimal_count
        half_unit[np.abs(scaled - np.rint(scaled)) <= 1e-7 * np.abs(scaled)] = 0.5 * 10.0**-decimal_count
    half_unit[(values >= 100) & (values % 10 == 0)] = 5
    # A density of 2 is 2.00 without its trailing zeros, not anything from 1.5 to 2.5.
    return np.minimum(half_unit, 0.05 * np.abs(values) + np.where(values == np.rint(values), 0, half_unit))
