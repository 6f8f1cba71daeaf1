"""Assesses the sites of a hierarchical screening that have neither depths nor descriptions, with the mixture.

The hierarchical model has no context for such a site, and cannot follow its effective stress.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from geosieve.methods.base import RunContext, Scores
from geosieve.preprocessing.columns import get_columns_with_role
from geosieve.preprocessing.data import PreparedData
from geosieve.preprocessing.prepare import prepare_batch
from geosieve.preprocessing.scales import Scale
from geosieve.tables.table import Table
from geosieve.utils.array_types import IntArray


def find_stress_trend(table: Table, depth: Hashable) -> list[Hashable]:
    """Return the column of effective stress if a row with no `depth` has a value in it, and otherwise nothing."""
    return [
        name
        for name in get_columns_with_role(table, "stress")[:1]
        if (np.isnan(table.get_numeric_column(depth).values) & np.isfinite(table.get_numeric_column(name).values)).any()
    ]


def find_unlogged_rows(data: PreparedData, context_columns: Mapping[str, Hashable]) -> IntArray:
    """Return the row indices of the sites that have no depth and no description."""
    sites = data.grouping.site_index_by_row
    has_log = np.isfinite(data.values[:, len(data.variables)])
    if "description" in context_columns and not has_log.all():
        has_log |= data.table.frame[context_columns["description"]].notna().to_numpy()
    return np.flatnonzero(np.bincount(sites, has_log)[sites] == 0)


def score_unlogged_rows(data: PreparedData, row_indices: IntArray, context: RunContext) -> Scores:
    """Score whole sites under the mixture's default prior, each alone, on the scales of `data`."""
    from geosieve._core.mixture import MixturePrior
    from geosieve.methods.mixture import MixtureMethod
    from geosieve.models.mixture.settings import SamplerSettings

    columns = data.columns
    stresses = [name for name in get_columns_with_role(data.table, "stress") if name in columns.context]
    plan = replace(
        data.plan,
        columns=replace(columns, trends=[*([name] for name in stresses), *columns.trends]),
        scales={**data.scales, **dict.fromkeys(stresses, Scale("log"))},
    )
    return MixtureMethod(is_screening=True, sampler_settings=SamplerSettings()).compute_scores(
        prepare_batch(data.table.select_rows(row_indices), plan),
        MixturePrior.create_default(len(data.variables)),
        replace(context, progress=None),
    )
