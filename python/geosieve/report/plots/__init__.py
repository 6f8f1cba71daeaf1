"""The figures of a result."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.preprocessing.columns import ColumnNames, resolve_column, resolve_columns
from geosieve.report.formatting import sanitize_text
from geosieve.report.ground import Ground
from geosieve.report.plots.cells import plot_cells, plot_pairs
from geosieve.report.plots.characteristic import plot_characteristic_values
from geosieve.report.plots.logs import plot_logs
from geosieve.report.plots.plasticity import plot_plasticity
from geosieve.report.plots.profiles import plot_profiles
from geosieve.report.plots.summaries import plot_levels, plot_rows, plot_sites
from geosieve.report.selection import PlotOptions, Selection, find_site_rows
from geosieve.results.data import ResultData

PLOT_FUNCTIONS: Mapping[str, Callable[[Selection, PlotOptions], Figure]] = {
    "profiles": plot_profiles,
    "logs": plot_logs,
    "plasticity": plot_plasticity,
    "characteristic": plot_characteristic_values,
    "cells": plot_cells,
    "pairs": plot_pairs,
    "rows": plot_rows,
    "levels": plot_levels,
    "sites": plot_sites,
}


def create_plot(
    data: ResultData,
    kind: str | None,
    variables: ColumnNames | None,
    site: Hashable | None,
    holes: Hashable | Iterable[Hashable] | None = None,
    against: Hashable | None = None,
) -> Figure:
    """Validate the arguments of `Result.plot`, and draw its figure."""
    if kind is None:
        is_overview = data.sites is not None and site is None and variables is None and against is None
        kind = "logs" if holes is not None else "sites" if is_overview else "profiles"
    if kind not in PLOT_FUNCTIONS:
        raise DataError(f"There is no plot {kind!r}. Use one of {', '.join(PLOT_FUNCTIONS)}.")
    for name, value, required_kind in (("holes", holes, "logs"), ("against", against, "profiles")):
        if value is not None and kind != required_kind:
            raise DataError(f"{name} applies only to the plot {required_kind!r}; got kind={kind!r}.")
    variable_indices = None
    if variables is not None:
        columns = resolve_columns(data.table, variables)
        if not columns or any(column not in data.variables for column in columns):
            raise DataError(f"variables must name columns that were assessed: {', '.join(map(repr, data.variables))}.")
        variable_indices = [data.variables.index(column) for column in columns]
    hole_list = holes if isinstance(holes, Iterable) and not isinstance(holes, str) else [holes]
    options = PlotOptions(
        variable_indices=variable_indices,
        holes=None if holes is None else list(map(sanitize_text, hole_list)),
        against=None if against is None else resolve_column(data.table, against),
    )
    rows = np.arange(len(data.rows.probability)) if site is None else find_site_rows(data, [site])[0]
    return PLOT_FUNCTIONS[kind](Selection(ground=Ground(data), row_indices=rows), options)
