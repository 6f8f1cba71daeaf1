"""Finds the values that are impossible on their own: missing-value codes, and those outside a quantity's range."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from geosieve.preprocessing.rule_statistics import ColumnStatistics
from geosieve.preprocessing.site_violations import Frequency, split_violations
from geosieve.quantities import Match
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.findings import Finding, RuleViolation
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# The units in which a whole column is most often written by mistake, the more probable first.
_CONFUSED_UNITS = ("kg/m3", "Mg/m3", "kN/m3", "pcf", "kPa", "MPa", "Pa", "%", "fraction", "m", "mm", "m/s", "cm/s")


@value_class
class RangeCheck:
    """The range rules of one column. `match` is None unless its quantity is certain."""

    name: Hashable
    values: FloatArray
    match: Match | None
    statistics: ColumnStatistics
    site_index_by_row: IntArray

    def find_problems(self) -> Iterator[RuleViolation | Finding]:
        """Yield the impossible cells, and a finding for each site whose depths follow another sign convention."""
        yield from self._report(np.isinf(self.values), "The value is infinite.", "is infinite")
        is_code = self.statistics.find_missing_value_codes(self.values)
        yield from self._report(
            is_code, "This is a code for a missing value, not a measurement.", "holds a code for a missing value"
        )
        if self.match is not None:
            measured = replace(self, values=np.where(is_code | np.isinf(self.values), np.nan, self.values))
            yield from measured._check_sign(self.match)
            yield from measured._check_limits(self.match)

    def _report(self, is_impossible: BoolArray, reason: str, predicate: str) -> Iterator[RuleViolation]:
        for frequency, rows in self._split(is_impossible):
            summary = "" if frequency is Frequency.ISOLATED else f"{self._label} {predicate} in several rows."
            yield self._create_violation(rows, reason, summary)

    def _check_sign(self, match: Match) -> Iterator[RuleViolation | Finding]:
        quantity = match.quantity
        if quantity.minimum < 0:
            return
        allows_zero = quantity.allows_zero or quantity.is_signed
        reason = f"The {quantity.label} cannot be {'negative' if allows_zero else 'zero or negative'}."
        if not allows_zero:
            yield from self._report(self.values == 0, reason, "is 0, probably a placeholder for no result,")
        # A depth of 0 fits either sign convention.
        for frequency, rows in split_violations(self.values < 0, np.abs(self.values) > 0, self.site_index_by_row):
            if frequency is Frequency.SYSTEMATIC and quantity.role == "depth":
                text = f"{self._label} is negative: it is a level, or a depth with the opposite sign."
                yield Finding(
                    kind="rule", variable=self.name, reason=text, cell_count=len(rows), row_index=int(rows[0])
                )
            else:
                summary = "" if frequency is Frequency.ISOLATED else f"{self._label} is negative in several rows."
                yield self._create_violation(rows, reason, summary)

    def _check_limits(self, match: Match) -> Iterator[RuleViolation]:
        if not (match.factor or self.statistics.is_in_usual_unit):
            return
        quantity, factor = match.quantity, match.factor or 1.0
        unit = (match.unit if match.factor else quantity.unit) or "-"
        unit_suffix = "" if unit == "-" else "%" if unit == "%" else f" {unit}"
        if unit_suffix and not match.factor:
            unit_suffix += ", the unit that was assumed"
        minimum, maximum = quantity.minimum / factor, quantity.maximum / factor
        # A value with the wrong sign has been reported for that.
        is_too_low = (self.values < minimum) & ((self.values > 0) | (minimum < 0))
        for is_outside, side, limit in ((is_too_low, "below", minimum), (self.values > maximum, "above", maximum)):
            reason = f"The {quantity.label} cannot be {side} {limit:.4g}{unit_suffix}."
            for frequency, rows in self._split(is_outside):
                summary = "" if frequency is Frequency.ISOLATED else f"{reason} Several values of {self._label} are."
                violation = self._create_violation(rows, reason, summary)
                yield self._diagnose_unit(violation, match, unit) if frequency is Frequency.SYSTEMATIC else violation

    def _diagnose_unit(self, violation: RuleViolation, match: Match, stated_unit: str) -> RuleViolation:
        """Name the unit in which the violating values would be usual, if there is one."""
        quantity, values = match.quantity, self.values[violation.row_indices]
        lower, upper = quantity.usual_range or (quantity.minimum, quantity.maximum)
        for unit in _CONFUSED_UNITS:
            factor = get_conversion_factor(unit, stated_unit)
            if factor and lower <= np.median(values) * factor * (match.factor or 1.0) <= upper:
                text = f"The {quantity.label} appears to be in {unit}, not {stated_unit}."
                return replace(violation, reasons=text, summary=text, expected=values * factor)
        return violation

    @property
    def _label(self) -> str:
        return str(self.name).strip()

    def _split(self, is_violated: BoolArray) -> Iterator[tuple[Frequency, IntArray]]:
        return split_violations(is_violated, ~np.isnan(self.values), self.site_index_by_row)

    def _create_violation(self, rows: IntArray, reason: str, summary: str) -> RuleViolation:
        return RuleViolation(row_indices=rows, column=self.name, reasons=reason, is_impossible=True, summary=summary)
