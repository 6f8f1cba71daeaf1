"""Matches the columns of a table to those of a prior."""

from collections.abc import Hashable, Sequence
from enum import IntEnum

import numpy as np

from geosieve._core.mixture import MixturePrior
from geosieve.methods.prior import ColumnDescription, Prior
from geosieve.preprocessing.columns import ColumnRoles
from geosieve.preprocessing.data import PreparedData
from geosieve.preprocessing.scales import Scale
from geosieve.tables.table import Table

# A column with no stated unit is assumed to be in the prior's, unless its median is further than this factor from the
# prior's level and a metric prefix or a percentage explains that.
_MAX_LEVEL_RATIO = 30


class _Similarity(IntEnum):
    NONE = 0
    SAME_QUANTITY = 1
    SAME_QUANTITY_AND_TEST = 2
    SAME_NAME = 3


def describe_columns(data: PreparedData, names: Sequence[Hashable]) -> tuple[ColumnDescription, ...]:
    """Describe columns for a prior that is learned from `data`."""

    def describe(name: Hashable) -> ColumnDescription:
        match, scale = data.table.get_match(name), data.scales[name]
        match = match if match and match.certain else None
        return ColumnDescription(
            name=str(name),
            unit=data.table.get_unit(name),
            scale=scale.name,
            width=float(scale.width),
            quantity=match.quantity.name if match else None,
            test=match.test if match else None,
            factor=match.factor if match else None,
        )

    return tuple(describe(name) for name in names)


def get_prior_scales(prior: Prior, table: Table, columns: ColumnRoles) -> dict[Hashable, Scale]:
    """Return, for each matching column, the scale that maps it to the prior's coordinates."""
    matches = _match_variables(prior, table, columns.variables)
    scales = {}
    for name, index in matches.items():
        scale = _convert_scale(table, name, prior.column_descriptions[index])
        scales[name] = Scale(scale.name, scale.width / _infer_unit_factor(prior, index, table, name))
    for trend in columns.trends:
        if (trend_index := _match_trend(prior, table, trend)) is not None:
            pairs = zip(trend, prior.trend_descriptions[trend_index], strict=True)
            scales |= {name: _convert_scale(table, name, description) for name, description in pairs}
    return scales


def select_marginal_prior(prior: Prior, data: PreparedData) -> tuple[MixturePrior, dict[Hashable, ColumnDescription]]:
    """Return the mixture's prior for the variables of `data`, and the prior's column for each that it covers."""
    assert prior.mixture is not None
    table, prior_scales = data.table, get_prior_scales(prior, data.table, data.columns)
    on_prior_scale = {name for name, scale in prior_scales.items() if data.scales[name] == scale}
    matches = _match_variables(prior, table, data.variables)
    column_indices = [matches[name] if name in on_prior_scale else None for name in data.variables]
    trend_indices = [
        _match_trend(prior, table, trend) if on_prior_scale.issuperset(trend) else None for trend in data.columns.trends
    ]
    covered = {name: prior.column_descriptions[index] for name, index in matches.items() if name in on_prior_scale}
    return prior.mixture.select(column_indices, trend_indices), covered


def describe_assumed_units(prior: Prior, table: Table, names: Sequence[Hashable]) -> list[str]:
    """Return notes on the columns that state no unit, where the prior's matching column does."""
    assumptions = []
    for name, index in _match_variables(prior, table, names).items():
        if _is_unit_assumed(prior.column_descriptions[index], table, name):
            unit, factor = prior.column_descriptions[index].unit, _infer_unit_factor(prior, index, table, name)
            assumed = unit if factor == 1 else f"units of {factor:,g} {unit}, which its values suggest"
            assumptions.append(f"{str(name).strip()} in {assumed}")
    if not assumptions:
        return []
    return [
        f"No unit is stated, so these are assumed for the prior: {'; '.join(assumptions)}. State units in the headers."
    ]


def _is_unit_assumed(description: ColumnDescription, table: Table, name: Hashable) -> bool:
    return description.unit not in (None, "", "-") and not table.get_unit(name)


def _infer_unit_factor(prior: Prior, index: int, table: Table, name: Hashable) -> float:
    """Return the size of a column's unstated unit in the prior's unit. It is 1 if the unit is stated or fits."""
    description, level = prior.column_descriptions[index], prior.mixture.levels[index] if prior.mixture else None
    if level is None or description.scale != "log" or not _is_unit_assumed(description, table, name):
        return 1.0
    values = table.get_numeric_column(name).values
    if not len(values := values[(values > 0) & np.isfinite(values)]):
        return 1.0
    log_ratio = level - np.log(np.median(values) / description.width)
    factors = (100.0,) if description.unit == "%" else (1e-3, 1e3)
    fitting = (factor for factor in factors if abs(log_ratio - np.log(factor)) < abs(np.log(factor)) / 3)
    return next(fitting, 1.0) if abs(log_ratio) > np.log(_MAX_LEVEL_RATIO) else 1.0


def _match_variables(prior: Prior, table: Table, names: Sequence[Hashable]) -> dict[Hashable, int]:
    """Assign the prior's variables one to one: by similarity, then by their number of sites, then in column order."""
    site_counts = prior.mixture.site_counts if prior.mixture else [0] * len(prior.column_descriptions)
    candidates = [
        (similarity, site_counts[prior_index], -column_index, prior_index)
        for column_index, name in enumerate(names)
        for prior_index, description in enumerate(prior.column_descriptions)
        if (similarity := _get_similarity(table, name, description))
    ]
    matches: dict[Hashable, int] = {}
    for *_, negated_column_index, prior_index in sorted(candidates, reverse=True):
        if (name := names[-negated_column_index]) not in matches and prior_index not in matches.values():
            matches[name] = prior_index
    return matches


def _match_trend(prior: Prior, table: Table, trend: Sequence[Hashable]) -> int | None:
    for index, descriptions in enumerate(prior.trend_descriptions):
        pairs = zip(trend, descriptions, strict=False)
        if len(descriptions) == len(trend) and all(_get_similarity(table, *pair) for pair in pairs):
            return index
    return None


def _get_similarity(table: Table, name: Hashable, description: ColumnDescription) -> _Similarity:
    if str(name) == description.name:
        return _Similarity.SAME_NAME
    match = table.get_match(name)
    if not (match and match.certain and match.quantity.name == description.quantity):
        return _Similarity.NONE
    return _Similarity.SAME_QUANTITY_AND_TEST if match.test == description.test else _Similarity.SAME_QUANTITY


def _convert_scale(table: Table, name: Hashable, description: ColumnDescription) -> Scale:
    """If either unit is unstated, the two are assumed to be equal."""
    match = table.get_match(name)
    unit_ratio = description.factor / match.factor if match and match.factor and description.factor else 1.0
    return Scale(description.scale, description.width * unit_ratio)
