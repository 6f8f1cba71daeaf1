"""The sites of a screening that have most flags, as its report shows them."""

import json
from dataclasses import asdict, fields

import numpy as np

from geosieve.methods.base import Memoize
from geosieve.report.embedded_figure import EmbeddedFigure
from geosieve.report.formatting import format_count, sanitize_text
from geosieve.report.ground import Ground
from geosieve.report.labels import format_site
from geosieve.report.selection import PlotOptions, Selection, find_site_rows
from geosieve.utils.array_types import IntArray
from geosieve.utils.value_class import value_class

MAX_SITE_VIEW_COUNT = 3
_MAX_SITE_VARIABLE_COUNT = 4


@value_class
class SiteView:
    """One of the sites with most flags. Of a partitioned input, it has no figure."""

    name: str
    facts: str
    figure: EmbeddedFigure | None


def build_site_views(ground: Ground, memoize: Memoize) -> tuple[list[SiteView], IntArray]:
    """Return a view of each site with most flags, and the rows that the characteristic values cover."""
    data = ground.data
    if data.sites is None:
        return [], np.arange(len(data.table.frame))
    has_flags = (data.sites["flags"] > 0) & data.sites["site"].notna()
    sites = data.sites[has_flags].nlargest(MAX_SITE_VIEW_COUNT, "flags")
    rows_by_site, views = find_site_rows(data, sites["site"].tolist()), []
    for (_, site), rows in zip(sites.iterrows(), rows_by_site, strict=True):
        name, figure = format_site(site["site"]), None
        # Of a partitioned input only the flagged rows are in memory, which is not enough for a plot.
        if data.is_in_memory:
            figure = _render_profiles(Selection(ground=ground, row_indices=rows), f"Profiles of {name}.", memoize)
        facts = (
            f"{format_count(site['rows'], 'row')}; {site['flags']:,} of {format_count(site['cells'], 'value')} flagged"
        )
        status = "" if site["status"] == "ok" else f"; {sanitize_text(site['status'])}"
        views.append(SiteView(name=name, facts=f"{facts}{status}.", figure=figure))
    return views, np.concatenate([np.empty(0, np.intp), *(rows_by_site if data.is_in_memory else [])])


def _render_profiles(selection: Selection, caption: str, memoize: Memoize) -> EmbeddedFigure:
    """A rerun reuses the figure of a site that is unchanged, which takes longer to draw than 1,000 sites to assess."""

    def render_json() -> str:
        from geosieve.report.figures import render_figure

        indices = selection.select_variables(PlotOptions(), _MAX_SITE_VARIABLE_COUNT, selection.row_indices)
        return json.dumps(asdict(render_figure(selection, "profiles", PlotOptions(variable_indices=indices), caption)))

    return EmbeddedFigure(**json.loads(memoize([caption, *_list_figure_inputs(selection)], render_json)))


def _list_figure_inputs(selection: Selection) -> list[object]:
    """Return everything in the result that belongs to the selected rows, and the meaning of the columns."""
    data, rows = selection.data, selection.row_indices
    table, flags = data.table, np.flatnonzero(np.isin(data.flags.row_index, rows))
    inputs: list[object] = [
        (data.method, data.variables, data.trend, data.scales, data.group, selection.stratum_labels),
        [(name, table.get_match(name), table.get_unit(name)) for name in table.frame.columns],
        [(name, column.tolist()) for name, column in table.frame.take(rows).items()],
        # Where no trend column has enough values, the rows are drawn by their position in the table.
        None if any(table.frame[name].take(rows).notna().all() for name in data.trend) else rows,
        [
            (rows.searchsorted(each.row_index), each.column, each.decision)
            for each in data.decisions
            if each.row_index in rows
        ],
        (rows.searchsorted(data.flags.row_index[flags]).tolist(), data.flags.variable[flags].tolist()),
        data.flags.expected[flags],
        data.flags.is_rule[flags],
    ]
    for name in data.variables:
        parsed = table.get_numeric_column(name).select_rows(rows)
        inputs += [parsed.values, parsed.status, parsed.limit]
    for records in (data.cells, data.rows):
        inputs += [array[rows] for field in fields(records) if (array := getattr(records, field.name)) is not None]
    return inputs
