"""Casagrande's plasticity chart."""

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.preprocessing.quantity_columns import find_quantity_column
from geosieve.report.ground import OTHER_STRATA_STYLE
from geosieve.report.plots.panel import OTHER_STRATA_LABEL
from geosieve.report.plots.style import (
    FLAG_MARK,
    GRAY,
    INK,
    GridLayout,
    Properties,
    add_legend,
    create_grid,
    get_text_style,
    set_axis_title,
)
from geosieve.report.selection import PlotOptions, Selection
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# The liquid limits that bound the plasticity classes of BS 5930.
_CLASS_LIMITS = (35, 50, 70, 90)
_CLASS_NAMES = ("low", "intermediate", "high", "very high", "extremely high")


@value_class
class PlasticityPoints:
    """The specimens that have both coordinates of the chart, in percent."""

    row_indices: IntArray
    liquid_limit: FloatArray
    plasticity_index: FloatArray
    is_flagged: BoolArray


def compute_plasticity_points(selection: Selection) -> PlasticityPoints:
    """Return LL and LL − PL for each specimen. The reported PI is used where there is no PL."""
    data, rows = selection.data, selection.row_indices
    names = ("liquid_limit", "plastic_limit", "plasticity_index")
    columns = [find_quantity_column(data.table, name) for name in names]
    liquid_limit, plastic_limit, reported_index = values = np.full((len(names), len(rows)), np.nan)
    for index, column in enumerate(columns):
        if column is not None and (match := data.table.get_match(column)):
            values[index] = data.table.get_numeric_column(column).values[rows] * (match.factor or 1.0)
    if np.isfinite(liquid_limit).any() and np.nanmedian(liquid_limit) < 3:
        # Limits with no stated unit can be fractions.
        values *= 100
    plasticity_index = np.where(np.isnan(plastic_limit), reported_index, liquid_limit - plastic_limit)
    is_drawn = np.isfinite(liquid_limit) & np.isfinite(plasticity_index)
    flagged_rows = data.flags.row_index[np.array([variable in columns for variable in data.flags.variable], bool)]
    return PlasticityPoints(
        row_indices=rows[is_drawn],
        liquid_limit=liquid_limit[is_drawn],
        plasticity_index=plasticity_index[is_drawn],
        is_flagged=np.isin(rows[is_drawn], flagged_rows),
    )


def plot_plasticity(selection: Selection, options: PlotOptions) -> Figure:
    """Draw the plasticity index against the liquid limit, with the A-line and the U-line."""
    points = compute_plasticity_points(selection)
    if not len(points.row_indices):
        raise DataError(
            "The plot 'plasticity' needs rows with a liquid limit, and a plastic limit or plasticity index."
        )
    figure, (axes,) = create_grid(1, GridLayout(figure_width=8.0, axes_height=4.0, top=0.3))
    # A few peats with liquid limits of several hundred percent would compress every other soil into a corner.
    usual_limits = np.r_[points.liquid_limit[~points.is_flagged], 0]
    max_limit = max(min(usual_limits.max(), max(1.5 * np.quantile(usual_limits, 0.9), 130)) * 1.08, 100)
    max_index = 0.7 * max_limit
    x, y = points.liquid_limit.clip(0, max_limit), points.plasticity_index.clip(0, max_index)
    is_outside = (x != points.liquid_limit) | (y != points.plasticity_index)

    axes.plot([20, max_limit], [0, 0.73 * (max_limit - 20)], color=INK, linewidth=1.2, label="A-line")
    axes.plot([8, max_limit], [0, 0.9 * (max_limit - 8)], color=GRAY, linewidth=0.9, linestyle="--", label="U-line")
    axes.vlines(_CLASS_LIMITS, 0, max_index, color=GRAY, linewidth=0.4, zorder=1)
    if max_limit <= 150:
        edges = np.array([0, *_CLASS_LIMITS, max_limit])
        for name, center in zip(_CLASS_NAMES, (edges[1:] + edges[:-1]) / 2, strict=True):
            axes.text(center, 1.01 * max_index, name, ha="center", va="bottom", **get_text_style(7.5))
    for name, position in (("CLAY", (0.8, 0.86)), ("SILT", (0.8, 0.2))):
        axes.text(*position, name, transform=axes.transAxes, ha="center", **{**get_text_style(9), "color": GRAY})

    styles, strata = selection.stratum_styles, selection.ground.stratum[points.row_indices]
    size = 5 if len(x) < 300 else 3.5
    is_other = np.array([stratum not in styles for stratum in strata], bool)
    series = [
        (OTHER_STRATA_LABEL, OTHER_STRATA_STYLE.color, "o", is_other) if styles else ("measured", INK, "o", is_other)
    ]
    series += [
        (selection.stratum_labels[name], style.color, style.marker, strata == name) for name, style in styles.items()
    ]
    for label, color, marker, is_member in series:
        if (is_drawn := is_member & ~points.is_flagged).any():
            marker_size = size * (1.4 if marker == "*" else 1)
            mark: Properties = {"marker": marker, "color": color, "markersize": marker_size, "markeredgewidth": 0}
            axes.plot(x[is_drawn], y[is_drawn], linestyle="none", label=label, clip_on=False, **mark)
    if points.is_flagged.any():
        axes.plot(
            x[points.is_flagged], y[points.is_flagged], linestyle="none", label="flagged", clip_on=False, **FLAG_MARK
        )
    if is_outside.any():
        ring: Properties = {
            "marker": "o",
            "markersize": 10,
            "markerfacecolor": "none",
            "color": INK,
            "markeredgewidth": 0.6,
        }
        axes.plot(x[is_outside], y[is_outside], linestyle="none", label="off the scale", clip_on=False, **ring)
    axes.set(xlim=(0, max_limit), ylim=(0, max_index))
    for axis, title in ((axes.xaxis, "Liquid limit (%)"), (axes.yaxis, "Plasticity index (%)")):
        axis.set_major_locator(ticker.MaxNLocator(10, steps=[1, 2, 5, 10]))
        set_axis_title(axis, title)
    add_legend(figure, [*selection.stratum_labels.values(), OTHER_STRATA_LABEL])
    return figure
