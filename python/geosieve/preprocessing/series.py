"""Column roles and scales for a table that holds series of readings: the inputs x, the readings y and the series."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from geosieve.preprocessing.columns import (
    ColumnRoles,
    ColumnSelection,
    get_columns_with_role,
    get_exclusion_reason,
    get_quantity,
    get_sounding_columns,
    resolve_columns,
    select_columns,
)
from geosieve.preprocessing.scales import Scale, is_log_scale_suitable
from geosieve.preprocessing.times import is_numeric_column, parse_times
from geosieve.tables.table import Table
from geosieve.utils.array_types import BoolArray, FloatArray

_CONE_RESISTANCES = ("qc", "qt")
# These vary by orders of magnitude from soil to soil, yet a reading of zero or just below can be real.
_LOG_SCALE_CHANNELS = (*_CONE_RESISTANCES, "fs")
# For each of these channels, the first quantity that the table holds is assessed by default.
_DEFAULT_CHANNELS = (_CONE_RESISTANCES, ("fs",), ("u2", "pore_pressure"))


def is_sounding_input(table: Table, selection: ColumnSelection) -> bool:
    """Return whether the variables to assess are the continuous readings of a cone, with no trend requested."""
    if selection.trend is not None or not (sounding_columns := get_sounding_columns(table)):
        return False
    has_reading = np.logical_or.reduce([_has_value(table, name) for name in sounding_columns])
    variables = select_columns(table, selection).variables
    if selection.variables is not None:
        return all(_has_value(table, name)[has_reading].mean() > 0.5 for name in variables)
    # Another channel is recorded on the rows of the cone's readings, whereas a sample has a row of its own.
    return all(has_reading[_has_value(table, name)].mean() > 0.5 for name in variables)


def list_cone_channels(table: Table) -> list[Hashable]:
    """Return the channels of a sounding that are assessed by default, and nothing for another table.

    They are qc, fs and u2. Unless the headers identify both qc and fs, every unidentified channel may be one of them.
    """
    if not _get_position_columns(table):
        return []
    sounding_columns = get_sounding_columns(table)
    if not sounding_columns and not _get_quantity_columns(table, *_CONE_RESISTANCES):
        return []
    resistance, friction, pressure = (
        [
            name
            for name in _get_quantity_columns(table, *quantities, accepts_guess=True)
            if is_numeric_column(table, name)
        ]
        for quantities in _DEFAULT_CHANNELS
    )
    if not (resistance or friction):
        return sounding_columns
    channels = resistance[:1] + friction[:1] + pressure[:1]
    if not (resistance and friction):
        channels += [name for name in sounding_columns if name not in channels and not get_quantity(table, name)]
    return channels


def select_series_columns(table: Table, selection: ColumnSelection) -> ColumnRoles:
    """Resolve a selection whose `variables` are y and whose `trend` is x, and apply the defaults of `profile`.

    A `context` column of the result divides each group into several series.
    """
    key_columns = [] if selection.site is None else resolve_columns(table, selection.site)
    numeric_columns: list[Hashable] = [
        name for name in table.frame.columns if name not in table.descriptive and is_numeric_column(table, name)
    ]
    channels = list_cone_channels(table)
    has_pushes = selection.group is None and bool(channels or get_sounding_columns(table))
    push_columns = _select_push_columns(table, key_columns) if has_pushes else []
    group = next(iter(push_columns), False) if selection.group is None else selection.group
    if group is not False:
        key_columns += resolve_columns(table, group)
    numeric_columns = [name for name in numeric_columns if name not in key_columns]

    if selection.variables is not None:
        variables = resolve_columns(table, selection.variables)
    else:
        variables = [name for name in channels if name not in key_columns]
    if selection.trend is not None:
        x_columns = resolve_columns(table, selection.trend)
    else:
        x_columns = _select_default_x(table, numeric_columns, variables)
    if selection.variables is None and not (variables := [name for name in variables if name not in x_columns]):
        variables = _select_default_y(table, [name for name in numeric_columns if name not in x_columns])

    time_columns = [name for name in x_columns if parse_times(table, name) is not None]
    roles = select_columns(
        table,
        replace(
            selection,
            variables=variables if variables or selection.variables is not None else None,
            trend=[name for name in x_columns if name not in time_columns],
            group=group,
        ),
    )
    left_out = {name: reason for name, reason in roles.left_out.items() if name not in time_columns}
    if selection.variables is None:
        default_reason = "of a sounding, only qc, fs and u2 are assessed by default"
        left_out = {
            name: get_exclusion_reason(table, name, selection.total_row_count) or default_reason for name in left_out
        }
    return replace(roles, left_out=left_out, context=tuple(push_columns[1:]), time_columns=tuple(time_columns))


def select_reading_scale(table: Table, column: Hashable, *, is_cone_channel: bool, is_sample: bool) -> Scale:
    """Return a logarithmic scale for a soil property that is positive by nature, and a linear one otherwise.

    Args:
        is_sample: The scale also serves rows that `table` does not hold, which may reach zero.
    """
    quantity, values = get_quantity(table, column), table.get_numeric_column(column).values
    values = values[np.isfinite(values)]
    positive_values = values[values > 0]
    if not len(positive_values):
        return Scale("linear")
    is_all_positive = len(positive_values) == len(values)
    if quantity.name in _LOG_SCALE_CHANNELS if quantity else is_cone_channel and np.mean(values < 0) < 0.02:
        return fit_cone_scale(np.append(values, 0.0) if is_sample else values)
    if quantity is None or quantity.role != "measurement":
        return Scale("linear")
    is_positive_quantity = not quantity.is_signed and is_log_scale_suitable(values, quantity)
    return Scale("log" if is_positive_quantity and (is_all_positive or not quantity.allows_zero) else "linear")


def fit_cone_scale(values: FloatArray) -> Scale:
    """Return a logarithm, or if `values` reach zero an asinh that is close to one for all but the lowest of them."""
    if not (values <= 0).any():
        return Scale("log")
    positive_values = values[values > 0]
    return Scale("asinh", float(np.quantile(positive_values, 0.05)) / 2) if len(positive_values) else Scale("linear")


def list_identified_cone_channels(table: Table) -> list[Hashable]:
    """Return the default channels if the headers show that a cone recorded them, and otherwise nothing."""
    return list_cone_channels(table) if _get_quantity_columns(table, *_LOG_SCALE_CHANNELS, accepts_guess=True) else []


def _get_position_columns(table: Table) -> list[Hashable]:
    return get_columns_with_role(table, "depth") + _get_quantity_columns(table, "elevation")


def _has_value(table: Table, column: Hashable) -> BoolArray:
    return np.isfinite(table.get_numeric_column(column).values)


def _get_quantity_columns(table: Table, *quantity_names: str, accepts_guess: bool = False) -> list[Hashable]:
    """Return the non-empty columns that hold any of these quantities, in the order of the quantities."""
    matches = {column: table.get_match(column) for column in table.frame.columns}
    return [
        column
        for quantity_name in quantity_names
        for column, match in matches.items()
        if match
        and match.quantity.name == quantity_name
        and (match.certain or accepts_guess)
        and table.frame[column].count()
    ]


def _select_push_columns(table: Table, site_columns: list[Hashable]) -> list[Hashable]:
    """Return the column that names the pushes, or the hole and then the test if test labels recur between holes."""
    columns = [
        name
        for name in _get_quantity_columns(table, "test", "hole", "site")
        if name not in site_columns and table.frame[name].nunique(dropna=False) > 1
    ]
    key_counts = [len(table.frame[site_columns + columns[:count]].drop_duplicates()) for count in (1, 2) if columns]
    return columns[1::-1] if len(set(key_counts)) > 1 else columns[:1]


def _select_default_x(table: Table, numeric_columns: list[Hashable], variables: list[Hashable]) -> list[Hashable]:
    """Select a depth or elevation, else a time, else the first numeric column that leaves another to assess."""
    candidates = [name for name in numeric_columns if name not in variables]
    if position_columns := [name for name in _get_position_columns(table) if name in candidates]:
        return position_columns[:1]
    for name in table.frame.columns:
        if name not in numeric_columns and name not in table.descriptive and parse_times(table, name) is not None:
            return [name]
    label_columns = get_columns_with_role(table, "identifier") + get_columns_with_role(table, "site")
    min_candidate_count = 1 if variables else 2
    for columns in ([name for name in candidates if name not in label_columns], candidates):
        if len(columns) >= min_candidate_count:
            return columns[:1]
    return []


def _select_default_y(table: Table, candidates: list[Hashable]) -> list[Hashable]:
    """Select the measured columns. A single candidate is selected even if it is constant or named as a coordinate."""
    return (
        candidates if len(candidates) == 1 else [name for name in candidates if not get_exclusion_reason(table, name)]
    )
