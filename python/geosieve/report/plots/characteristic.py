"""The values of single strata, with their mean, cautious mean and 5% fractile."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.preprocessing.quantity_columns import find_quantity_column
from geosieve.report.axis_range import AxisRange
from geosieve.report.formatting import sanitize_text
from geosieve.report.labels import format_quantity_title
from geosieve.report.plots.panel import Coordinate, Panel, draw_coordinate_axis
from geosieve.report.plots.style import (
    INK,
    PAGE_WIDTH,
    GridLayout,
    Properties,
    add_legend,
    create_grid,
    get_text_style,
    wrap_text,
)
from geosieve.report.selection import PlotOptions, Selection
from geosieve.results.characteristic import VariableFits, is_strength
from geosieve.utils.array_types import FloatArray

_MAX_PANEL_COUNT = 8
_COLUMN_COUNT = 4
_MIN_SPECIMEN_COUNT = 5
_LINES: Mapping[str, Properties] = {
    "mean": {"label": "mean", "linewidth": 0.7, "linestyle": "-"},
    "cautious_mean": {"label": "cautious mean", "linewidth": 1.8, "linestyle": "-"},
    "fractile": {"label": "5% fractile", "linewidth": 1.1, "linestyle": "--"},
}


def select_panels(selection: Selection, options: PlotOptions) -> list[tuple[int, int]]:
    """Return the (variable index, group index) of the largest samples: of strengths, else of those with a trend."""
    fits, table = selection.characteristic_fits, selection.data.table
    candidates = []
    for index, variable in enumerate(fits.variables):
        if options.variable_indices is None or index in options.variable_indices:
            counts, is_strong = variable.retained.count, is_strength(table, variable.variable)
            is_drawable = (counts >= _MIN_SPECIMEN_COUNT) & (variable.top != variable.base) & np.isfinite(variable.top)
            if not is_strong and options.variable_indices is None:
                is_drawable &= variable.has_trend
            candidates += [(is_strong, counts[group], index, int(group)) for group in np.flatnonzero(is_drawable)]
    if options.variable_indices is None and any(is_strong for is_strong, *_ in candidates):
        candidates = [candidate for candidate in candidates if candidate[0]]
    largest = sorted(candidates, key=lambda candidate: -candidate[1])[:_MAX_PANEL_COUNT]
    return sorted((index, group) for *_, index, group in largest)


def plot_characteristic_values(selection: Selection, options: PlotOptions) -> Figure:
    """Draw one panel for each variable of a stratum, with the lines fitted without flagged and excluded values."""
    if not (panels := select_panels(selection, options)):
        raise DataError(
            f"The plot 'characteristic' needs a stratum with at least {_MIN_SPECIMEN_COUNT} specimens at known depths. "
            "Unless variables is given, they must be strengths or follow depth."
        )
    fits, table = selection.characteristic_fits, selection.data.table
    coordinate = Coordinate(
        column=fits.coordinate_column,
        title=format_quantity_title(table, fits.coordinate_column),
        values=table.get_numeric_column(fits.coordinate_column).values,
        increases_downward=fits.coordinate_column != find_quantity_column(table, "elevation"),
    )
    column_count = min(len(panels), _COLUMN_COUNT)
    layout = GridLayout(
        column_count=column_count,
        figure_width=PAGE_WIDTH if column_count > 2 else 1 + 3 * column_count,
        axes_height=2.6,
        top=1.1,
        bottom=0.1,
        column_gap=0.5,
        row_gap=1.2,
    )
    figure, all_axes = create_grid(len(panels), layout)
    for index, (axes, (variable_index, group)) in enumerate(zip(all_axes, panels, strict=True)):
        variable = fits.variables[variable_index]
        axis_range = AxisRange.from_values(
            np.r_[variable.top[group], variable.base[group]], np.empty(0), allows_log=False
        )
        is_visible = (coordinate.values >= axis_range.lower) & (coordinate.values <= axis_range.upper)
        rows = np.flatnonzero((fits.group_index_by_row == group) & is_visible)
        panel = Panel(axes, selection, coordinate, rows, variable_index)
        positions, curves = _compute_curves(variable, group)
        required = np.concatenate([panel.value[panel.unflagged_rows], *curves.values()])
        panel.range = AxisRange.from_values(required, panel.value[panel.flagged_rows], allows_log=False)
        panel.draw_value_axis(24)
        panel.draw_values(has_stratum_labels=False)
        for name, curve in curves.items():
            axes.plot(curve, positions, color=INK, zorder=4, **_LINES[name])
        panel.draw_flags(has_expected_values=False)
        panel.draw_decisions()
        draw_coordinate_axis(axes, coordinate, axis_range, is_labeled=True)
        axes.yaxis.label.set_visible(index % column_count == 0)
        names = {key: sanitize_text(labels[group]) for key, labels in fits.labels.items()}
        title = ", ".join(filter(None, (names.get("site"), selection.ground.format_stratum(names.get("stratum", "")))))
        title = title or ("No stratum" if fits.labels else "")
        axes.set_title(wrap_text(title, 24, 2), y=1.25, pad=0, fontweight="bold", **get_text_style(9))
    add_legend(figure)
    return figure


def draw_cautious_means(panel: Panel) -> None:
    """Draw the cautious mean of a strength in each of the main strata where it follows the panel's coordinate."""
    selection, data = panel.selection, panel.data
    if data.method.fits_series or not panel.coordinate.is_vertical or not is_strength(data.table, panel.variable):
        return
    fits = selection.characteristic_fits
    if panel.coordinate.column != fits.coordinate_column or len(set(fits.labels.get("site", ()))) > 1:
        return
    variable, strata = fits.variables[panel.variable_index], fits.labels.get("stratum")
    for group in np.flatnonzero(variable.has_trend).tolist():
        style = None if strata is None else selection.stratum_styles.get(sanitize_text(strata[group]))
        if strata is None or style is not None:
            positions, curves = _compute_curves(variable, group)
            color = INK if style is None else style.color
            visible_curve = np.where(curves["cautious_mean"] < panel.range.lower, np.nan, curves["cautious_mean"])
            panel.axes.plot(visible_curve, positions, color=color, linewidth=1.5, zorder=3.5)
            panel.axes.plot([], [], color=INK, linewidth=1.5, label="cautious mean, following depth")


def _compute_curves(variable: VariableFits, group: int) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return coordinates from the top to the base of a group's tested range, and each estimate at them."""
    positions = np.linspace(variable.top[group], variable.base[group], 41)
    bounds = variable.retained.compute_bounds(positions if variable.has_trend[group] else None, np.array([group]))
    return positions, {name: np.broadcast_to(getattr(bounds, name), positions.shape) for name in _LINES}
