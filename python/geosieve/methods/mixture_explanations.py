"""Reasons, summaries and notes on the cells that share a shift."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from geosieve.methods.base import FlagExplanations, Scores
from geosieve.methods.mixture_context import find_hole_column
from geosieve.models.mixture.output import ShiftKind
from geosieve.preprocessing.data import PreparedData
from geosieve.preprocessing.scales import Scale
from geosieve.utils.array_types import IntArray, ObjectArray, StatusArray

_MAX_LISTED_HOLE_COUNT = 4
_REFERENCE_BY_KIND = {
    ShiftKind.FACTOR: "the rest of the column",
    ShiftKind.SITE_COLUMN: "other sites",
    ShiftKind.STRATUM_COLUMN: "the site's other strata",
}


def explain_shifted_cells(
    data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
) -> FlagExplanations:
    """Give the flagged cells of a site that share a factor, or that form a cluster, one summary."""
    reasons, summaries = np.full((2, len(row_indices)), "", object)
    flags = np.flatnonzero(column_indices < len(data.variables))
    kinds = scores.row_details["shift_kind"][row_indices[flags], column_indices[flags]]
    is_block = np.isin(kinds, [*_REFERENCE_BY_KIND, ShiftKind.CLUSTER])
    if not is_block.any():
        return FlagExplanations()
    flags, kinds = flags[is_block], kinds[is_block]
    rows, columns = row_indices[flags], column_indices[flags]
    offsets, is_cluster = scores.row_details["shift_offset"][rows, columns], kinds == ShiftKind.CLUSTER
    is_linear = np.array([data.scales[name].name == "linear" for name in data.variables])[columns]
    # The strata and partitions of a site are fitted separately, so their estimates of one factor differ slightly.
    keys = pd.DataFrame(
        {
            "site": data.grouping.site_index_by_row[rows],
            "column": np.where(is_cluster, -1, columns),
            "size": np.select([is_cluster, is_linear], [0, np.sign(offsets)], np.round(offsets / np.log(10))),
        }
    )
    for members in keys.groupby(list(keys)).indices.values():
        if is_cluster[members[0]]:
            summaries[flags[members]] = _summarize_cluster(data, rows[members], columns[members])
            continue
        kind, column = ShiftKind(kinds[members].min()), int(columns[members[0]])
        factor = _format_offset(float(np.median(offsets[members])), data.scales[data.variables[column]])
        scope = _describe_scope(data, rows[members], column)
        comparison = f"about {factor} what {_REFERENCE_BY_KIND[kind]} would give: another unit?"
        summaries[flags[members]] = f"{_format_name(data.variables[column])} {scope} is {comparison}"
        subject = (
            "the site's whole column is out of line with other sites"
            if kind == ShiftKind.SITE_COLUMN
            else f"the values {scope} share a factor"
        )
        reasons[flags[members]] = f"{subject}: it is about {factor} the expected value: another unit?"
    return FlagExplanations(reasons=reasons, summaries=summaries)


def describe_natural_shifts(data: PreparedData, shift_kind: StatusArray) -> ObjectArray:
    """Return for each group its sentences on layers, populations and clusters, separated by line breaks."""
    notes = np.full(data.model_input.group_count, "", object)
    is_noted = np.isin(shift_kind, [ShiftKind.LAYER, ShiftKind.POPULATION, ShiftKind.CLUSTER]).any(axis=1)
    rows = np.flatnonzero(is_noted)
    groups = data.grouping.group_index_by_row[rows]
    for group in np.unique(groups).tolist():
        sentences = _describe_group(data, rows[groups == group], shift_kind)
        notes[group] = "\n".join(_name_group(data, group) + sentence for sentence in sentences)
    return notes


def _describe_group(data: PreparedData, rows: IntArray, shift_kind: StatusArray) -> Iterator[str]:
    def select(kind: ShiftKind) -> tuple[IntArray, str]:
        is_member = shift_kind[rows] == kind
        names = ", ".join(_format_name(data.variables[column]) for column in np.flatnonzero(is_member.any(axis=0)))
        return rows[is_member.any(axis=1)], names

    members, names = select(ShiftKind.LAYER)
    if len(members):
        yield (
            f"Several holes agree on unusual values of {names} {_describe_range(data, members)}, so they are taken as "
            "a layer of soil and not as errors."
        )
    members, names = select(ShiftKind.POPULATION)
    if len(members):
        yield (
            f"The data hold two populations: {len(members):,} rows differ from the rest in {names}. Each population "
            "was assessed about its own level. If they are different soils, name the column of strata as the group."
        )
    members, names = select(ShiftKind.CLUSTER)
    if len(members):
        yield (
            f"{len(members):,} rows lie together, far from the rest in {names}, and are flagged. If they are a second "
            "population, such as another soil, name the column of strata as the group."
        )


def _name_group(data: PreparedData, group: int) -> str:
    grouping = data.grouping
    labels = [] if data.columns.site is None else [grouping.site_labels[grouping.site_index_by_group[group]]]
    labels += [] if grouping.group_labels is None else [grouping.group_labels[group]]
    return f"{', '.join(map(str, labels))}: " if labels else ""


def _format_name(name: Hashable) -> str:
    return str(name).strip()


def _format_offset(offset: float, scale: Scale) -> str:
    """Express an offset on the model's scale as a difference if `scale` is linear, and otherwise as a factor."""
    size = scale.width * abs(offset) if scale.name == "linear" else np.exp(abs(offset))
    magnitude = f"{float(f'{size:.2g}'):,.15g}"
    if scale.name == "linear":
        return f"{magnitude} {'above' if offset > 0 else 'below'}"
    return f"{magnitude} times" if offset > 0 else f"1/{magnitude} of"


def _summarize_cluster(data: PreparedData, rows: IntArray, columns: IntArray) -> str:
    names = ", ".join(_format_name(data.variables[column]) for column in np.unique(columns))
    return f"{len(np.unique(rows)):,} rows lie together, far from the other rows in {names}"


def _describe_scope(data: PreparedData, rows: IntArray, column: int) -> str:
    """Say which of a site's values of one variable `rows` are: all, some holes, a range of the trend, or a count."""
    site_index_by_row = data.grouping.site_index_by_row
    is_other = (site_index_by_row == site_index_by_row[rows[0]]) & np.isfinite(data.values[:, column])
    is_other[rows] = False
    if not is_other.any():
        return "in every row"
    if (hole := find_hole_column(data.table, list(data.columns.context))) is not None:
        labels = data.table.frame[hole]
        holes = sorted(map(str, labels.iloc[rows].dropna().unique()))
        if 0 < len(holes) <= _MAX_LISTED_HOLE_COUNT and not labels[is_other].isin(labels.iloc[rows]).any():
            return f"in {'hole' if len(holes) == 1 else 'holes'} {', '.join(holes)}"
    if data.model_input.trend.shape[1]:
        trend = data.values[:, data.get_trend_column_indices()[rows[0]]]
        if (
            np.isfinite(trend[rows]).all()
            and not (is_other & (trend > trend[rows].min()) & (trend < trend[rows].max())).any()
        ):
            return _describe_range(data, rows)
    return f"in {len(rows):,} rows"


def _describe_range(data: PreparedData, rows: IntArray) -> str:
    column = int(data.get_trend_column_indices()[rows[0]])
    trend, name = data.values[rows, column], _format_name(data.column_names[column])
    return f"at {name} {np.nanmin(trend):g} to {np.nanmax(trend):g}"
