"""Selects the values that enter the statistics of a variable: one for each specimen, and none that is impossible."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from geosieve.preprocessing.columns import get_quantity
from geosieve.preprocessing.decisions import select_applied
from geosieve.preprocessing.rule_statistics import compute_rule_statistics
from geosieve.preprocessing.rules import check_rules
from geosieve.quantities import QUANTITIES
from geosieve.results.data import ResultData
from geosieve.results.row_labels import get_key_columns
from geosieve.tables.cell_parser import ParsedColumn
from geosieve.tables.label_codes import factorize_labels
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class


@value_class
class Measurements:
    """Parallel arrays with one entry for each usable cell of a variable.

    Attributes:
        value: The measurement, or the limit of a censored one.
        side: 0 for a measurement, −1 if the true value is below `value`, and 1 if it is above.
        is_rejected: The cell is flagged or excluded.
    """

    row_index: IntArray
    value: FloatArray
    side: IntArray
    is_rejected: BoolArray


def get_values_and_sides(parsed: ParsedColumn) -> tuple[FloatArray, IntArray]:
    """Return each cell's value or limit, and on which side of it the true value lies: −1, 0 or 1."""
    side = (parsed.status == CellStatus.RIGHT_CENSORED).astype(np.int8) - (parsed.status == CellStatus.LEFT_CENSORED)
    return np.where(side == 0, parsed.values, parsed.limit), side


def select_measurements(data: ResultData, variable: Hashable, is_selected: BoolArray) -> Measurements:
    """Return the cells of `variable` in the selected rows, with corrections applied and impossible values left out."""
    value, side = get_values_and_sides(data.table.get_numeric_column(variable))
    is_rejected = data.cells.flag[:, data.variables.index(variable)].copy()
    if excluded := [each.row_index for each in select_applied(data.decisions, "exclude") if each.column == variable]:
        measured = data.measured_table
        measured_value, measured_side = get_values_and_sides(measured.get_numeric_column(variable))
        # An excluded cell is empty when the rules run, so it has no flag that says whether it was impossible.
        for violation in [
            *check_rules(measured, compute_rule_statistics(measured, [variable])).violations,
            *measured.get_violations(),
        ]:
            if violation.is_impossible and violation.column == variable:
                measured_value[violation.row_indices] = np.nan
        value[excluded], side[excluded], is_rejected[excluded] = measured_value[excluded], measured_side[excluded], True
    impossible = np.flatnonzero(data.flags.is_impossible)
    is_own = np.array([column == variable for column in data.flags.variable[impossible]], bool)
    value[data.flags.row_index[impossible[is_own]]] = np.nan
    side[_mask_capped_blow_counts(data.table, variable, value)] = 1
    rows = np.flatnonzero(is_selected & np.isfinite(value))
    return Measurements(row_index=rows, value=value[rows], side=side[rows], is_rejected=is_rejected[rows])


def _mask_capped_blow_counts(table: Table, variable: Hashable, values: FloatArray) -> BoolArray:
    """Return the blow counts at which a table stops. A reader that knows the kinds of test marks refusals itself."""
    quantity = get_quantity(table, variable)
    if quantity is None or quantity.name != "spt_n" or table.get_test_types(variable) is not None:
        return np.zeros(len(values), bool)
    is_largest = values == np.nanmax(values, initial=0)
    return np.asarray(is_largest & np.isin(values, QUANTITIES["spt_n"].caps) & (np.count_nonzero(is_largest) > 1))


def number_specimens(data: ResultData, row_indices: IntArray, group_index: IntArray) -> IntArray:
    """Number the specimen of each of these rows.

    Rows of one group are one specimen if they have the same hole, sample and depth. With no sample, they must also
    have the same values, and either a hole or two values. A reader that knows the kinds of test, as the AGS reader
    does, has already made each specimen one value.
    """
    table, own_index = data.table, np.arange(len(row_indices))
    columns = get_key_columns(table)
    if "depth" not in columns or any(table.get_test_types(variable) is not None for variable in data.variables):
        return own_index

    def factorize_key(name: str) -> IntArray:
        """Return a code for each row's label, or −1 where it has none."""
        if name not in columns:
            return np.full(len(row_indices), -1)
        codes, labels = factorize_labels(table.frame[columns[name]].iloc[row_indices])
        return np.where(labels.isna()[codes], -1, codes)

    hole, sample, depth = map(factorize_key, ("hole", "sample", "depth"))
    values = pd.DataFrame(data.cells.value[row_indices])
    is_identified = (depth >= 0) & ((sample >= 0) | (hole >= 0) | (values.count(axis=1).to_numpy() >= 2))
    content = np.where(sample >= 0, 0, pd.util.hash_pandas_object(values, index=False).to_numpy())
    keys = pd.DataFrame(
        {
            "group": group_index,
            "hole": hole,
            "sample": sample,
            "depth": depth,
            "content": content,
            "row": np.where(is_identified, -1, own_index),
        }
    )
    return keys.groupby(list(keys), sort=False).ngroup().to_numpy()
