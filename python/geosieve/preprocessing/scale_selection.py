"""Selects the scale of each variable and trend column, from the user's choice, the method's policy and the data."""

from collections.abc import Hashable, Mapping
from typing import cast, get_args

import numpy as np

from geosieve.errors import DataError
from geosieve.preprocessing.columns import ColumnRoles, get_quantity, resolve_column
from geosieve.preprocessing.data import PreprocessingPolicy
from geosieve.preprocessing.grouping import Grouping
from geosieve.preprocessing.scale_estimation import estimate_scale
from geosieve.preprocessing.scales import Scale, ScaleName, fit_scale, is_log_scale_suitable
from geosieve.quantities import Quantity
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray

type ScaleOption = str | Mapping[Hashable, str | Scale] | None


def select_scales(
    table: Table,
    columns: ColumnRoles,
    values: FloatArray,
    grouping: Grouping,
    policy: PreprocessingPolicy,
    option: ScaleOption,
) -> dict[Hashable, Scale]:
    """Return the scale of each of `columns.model_columns`. `values` has those columns, with NaN where impossible."""
    requested = {**policy.default_scales, **_resolve_option(table, columns, option)}
    variable_count = len(columns.variables)

    def get_known_quantity(name: Hashable, is_users_choice: bool) -> Quantity | None:
        return None if is_users_choice and _has_inferred_role(table, name) else get_quantity(table, name)

    def select_trend_scale(name: Hashable, column: FloatArray) -> Scale:
        finite = column[np.isfinite(column)]
        scale = requested.get(name) or _get_trend_default(finite, get_known_quantity(name, columns.is_trend_requested))
        preferred = None if name in requested else policy.preferred_scales.get(name)
        if scale == "linear" and (preferred is None or preferred.name == "log"):
            # The models standardize a trend themselves, and its slope is most useful in the user's unit.
            return Scale("linear")
        return _create_scale(scale, preferred, finite)

    trend_scales = {
        name: select_trend_scale(name, column)
        for name, column in zip(columns.trend_columns, values.T[variable_count:], strict=True)
    }

    def select_variable_scale(name: Hashable, column: FloatArray) -> Scale:
        is_finite = np.isfinite(column)
        finite, quantity = column[is_finite], get_known_quantity(name, True)
        if name in requested:
            return _create_scale(requested[name], None, finite)
        preferred = policy.preferred_scales.get(name)
        if quantity or preferred or (policy.prefers_log_scale and np.all(finite > 0)):
            is_log = is_log_scale_suitable(finite, quantity, prefers_log_scale=policy.prefers_log_scale)
            return _create_scale("log" if is_log else "asinh", preferred, finite)
        trend = None
        if columns.trends:
            trend = trend_scales[columns.trend_columns[0]].forward(values[is_finite, variable_count])
        return estimate_scale(finite, trend, grouping.group_index_by_row[is_finite])

    variable_scales = {
        name: select_variable_scale(name, column)
        for name, column in zip(columns.variables, values.T[:variable_count], strict=True)
    }
    return variable_scales | trend_scales


def _create_scale(scale: str | Scale, preferred: Scale | None, values: FloatArray) -> Scale:
    """Return `preferred`, unless it is a log scale that the data do not allow, and otherwise fit `scale`."""
    if preferred and (preferred.name != "log" or scale == "log"):
        return preferred
    return scale if isinstance(scale, Scale) else fit_scale(cast(ScaleName, scale), values)


def _resolve_option(table: Table, columns: ColumnRoles, option: ScaleOption) -> Mapping[Hashable, str | Scale]:
    requested: Mapping[Hashable, str | Scale]
    if option is None:
        return {}
    if isinstance(option, str):
        requested = dict.fromkeys(columns.variables, option)
    elif isinstance(option, Mapping):
        requested = {resolve_column(table, name): scale for name, scale in option.items()}
    else:
        raise DataError(f'scales must be a name such as "log", or a mapping from columns to names; got {option!r}.')
    for name, scale in requested.items():
        if not isinstance(scale, Scale) and scale not in get_args(ScaleName):
            raise DataError(
                f"{scale!r} is not a scale for column {name!r}. Use one of {', '.join(get_args(ScaleName))}."
            )
    return requested


def _has_inferred_role(table: Table, column: Hashable) -> bool:
    """Return whether only its values make a column a depth or the like. The user's own use of it overrules that."""
    match = table.get_match(column)
    return bool(match and match.evidence and match.quantity.role != "measurement")


def _get_trend_default(values: FloatArray, quantity: Quantity | None) -> ScaleName:
    if quantity and quantity.role != "measurement":
        return "log" if quantity.role == "stress" and 2 * np.count_nonzero(values > 0) > len(values) else "linear"
    return "log" if np.all(values > 0) else "linear"
