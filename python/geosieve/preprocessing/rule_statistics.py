"""What the rules need to know about whole columns, computed once so that every batch is checked alike."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from geosieve.quantities import Match
from geosieve.quantities.rules import load_rule_table
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.value_class import value_class


@value_class
class ColumnStatistics:
    """A summary of one column.

    Attributes:
        value_range: The 0.2% and 99.8% quantiles without missing-value codes, so that a gross error hides no code.
        is_in_usual_unit: The column states no unit, and most of its values are usual in its quantity's own.
    """

    value_range: tuple[float, float]
    is_in_usual_unit: bool

    def find_missing_value_codes(self, values: FloatArray) -> BoolArray:
        """Return the values that are a code such as −999, and far from the column's other values."""
        lower, upper = self.value_range
        is_code = _is_code(values)
        return is_code & (((values < 0) & (values < 2 * lower)) | ((values > 0) & (values > 3 * upper)))


type RuleStatistics = Mapping[Hashable, ColumnStatistics]


def compute_rule_statistics(table: Table, columns: Sequence[Hashable]) -> RuleStatistics:
    """Summarize the columns of a table, or of a sample of a larger one."""
    return {name: _summarize_column(table.get_numeric_column(name).values, table.get_match(name)) for name in columns}


def _summarize_column(values: FloatArray, match: Match | None) -> ColumnStatistics:
    finite = values[np.isfinite(values)]
    measured = np.sort(finite[~_is_code(finite)])
    tail_count = int(0.002 * len(measured))
    usual_range = match.quantity.usual_range if match and match.unit in (None, "-") else None
    usual_count = np.count_nonzero((finite >= usual_range[0]) & (finite <= usual_range[1])) if usual_range else 0
    return ColumnStatistics(
        value_range=(float(measured[tail_count]), float(measured[-1 - tail_count])) if len(measured) else (0, np.inf),
        is_in_usual_unit=bool(usual_count and 2 * usual_count >= len(finite)),
    )


def _is_code(values: FloatArray) -> BoolArray:
    """Return which values are missing-value codes, in double or single precision."""
    is_code = (values <= -99) | (values >= 999)
    if is_code.any():
        codes = np.array(load_rule_table().missing_value_codes)
        is_code[is_code] = np.isin(values[is_code], np.concatenate([codes, codes.astype(np.float32)]))
    return is_code
