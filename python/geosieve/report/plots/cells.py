"""Variables side by side: the signed map of cells, and pairs with their fitted ellipses."""

from itertools import combinations

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.report.formatting import sanitize_text
from geosieve.report.labels import format_column_name, format_row_names
from geosieve.report.plots.style import (
    BAND,
    BLUE,
    DENSE_MARK_COUNT,
    FLAG_MARK,
    GRAY,
    INK,
    OTHER_SOIL_MARK,
    PAGE_WIDTH,
    GridLayout,
    add_legend,
    create_grid,
    get_text_style,
    set_axis_title,
    set_tick_labels,
)
from geosieve.report.selection import PlotOptions, Selection, is_other_soil
from geosieve.results.data import ResultData
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.statistics import NORMAL_QUANTILE_975

_MAX_MAP_ROW_COUNT, _MAX_MAP_VARIABLE_COUNT = 30, 16
_MAX_PAIR_POINT_COUNT, _MAX_PAIR_VARIABLE_COUNT = 5000, 4
_MIN_PAIR_GROUP_SIZE = 8
# In standard deviations: where the color scale saturates, and where a pair plot clips its points.
_MAX_COLOR_Z, _MAX_PAIR_Z = 5.0, 8.0
# The 95% quantile of χ² on two degrees of freedom.
_CHI_SQUARED_95 = -2 * np.log(0.05)


def _compute_z_scores(data: ResultData, rows: IntArray, variable_index: int) -> FloatArray:
    """Return each value's distance from its expected value, in standard deviations on the model's scale."""
    cells, transform = data.cells, data.scales[data.variables[variable_index]].forward
    arrays = (cells.value, cells.expected, cells.lower, cells.upper)
    value, expected, lower, upper = (array[rows, variable_index] for array in arrays)
    with np.errstate(all="ignore"):
        std = (transform(upper) - transform(lower)) / (2 * NORMAL_QUANTILE_975)
        z = (transform(value) - transform(expected)) / std
        # A value outside the domain of the scale gets the extreme color.
        return np.where(np.isnan(z), np.sign(value - expected) * _MAX_COLOR_Z, z)


def plot_cells(selection: Selection, options: PlotOptions) -> Figure:
    """Draw cells red above their expected value and blue below it. A long table shows its most suspect rows."""
    data, rows, cells = selection.data, selection.row_indices, selection.data.cells
    variable_indices = selection.select_variables(options, _MAX_MAP_VARIABLE_COUNT)
    is_truncated = len(rows) > _MAX_MAP_ROW_COUNT
    if is_truncated:
        scores = np.nan_to_num(data.rows.probability[rows]) + cells.flag[rows][:, variable_indices].any(axis=1)
        rows = np.sort(rows[np.argsort(-scores, kind="stable")[:_MAX_MAP_ROW_COUNT]])
    z = np.column_stack([_compute_z_scores(data, rows, index) for index in variable_indices])
    row_title, row_names = format_row_names(data, rows)
    headers = [format_column_name(data.table, data.variables[index], 20) for index in variable_indices]
    is_slanted = max(map(len, headers)) > 8 or len(headers) > 9
    left, right = 0.55 + 0.068 * max(map(len, row_names)), 1.3
    layout = GridLayout(
        figure_width=min(left + right + 0.62 * max(len(headers), 3), PAGE_WIDTH),
        axes_height=max(0.19 * len(rows), 1.5),
        left=left,
        top=0.35 + 0.045 * max(map(len, headers)) * is_slanted,
        right=right,
        bottom=0.15,
    )
    figure, (axes,) = create_grid(1, layout)
    colors = np.ma.masked_invalid(z.clip(-_MAX_COLOR_Z, _MAX_COLOR_Z))
    mesh = axes.pcolormesh(colors, cmap="RdBu_r", vmin=-_MAX_COLOR_Z, vmax=_MAX_COLOR_Z, edgecolors="white", lw=0.8)
    is_flagged, has_value = cells.flag[rows][:, variable_indices], ~np.isnan(cells.value[rows][:, variable_indices])
    for is_marked, marker, color, label in (
        (is_flagged & (z > 0), "^", "white", "flagged high"),
        (is_flagged & (z <= 0), "v", "white", "flagged low"),
        (is_flagged & np.isnan(z), "D", "white", "flagged"),
        (~is_flagged & has_value & np.isnan(z), "+", GRAY, "no estimate"),
        (~has_value, ".", GRAY, "empty"),
    ):
        if is_marked.any():
            y, x = np.array(np.nonzero(is_marked)) + 0.5
            size, edge_color = 2 if marker == "." else 6, INK if color == "white" else GRAY
            axes.plot(x, y, marker, color=color, label=label, markersize=size, markeredgecolor=edge_color)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    alignment = "left" if is_slanted else "center"
    set_tick_labels(axes.xaxis, np.arange(len(headers)) + 0.5, headers, rotation=35 * is_slanted, ha=alignment)
    set_tick_labels(axes.yaxis, np.arange(len(rows)) + 0.5, row_names)
    axes.set_ylim(len(rows), 0)
    set_axis_title(axes.yaxis, sanitize_text(row_title + f": {len(rows)} most suspect rows" * is_truncated, 70))
    bar_axes = axes.inset_axes((1.04, 0, 0.13 / (layout.figure_width - left - right), 1))
    figure.colorbar(mesh, bar_axes, extend="both").set_label("SD from the expected value", **get_text_style())
    bar_axes.tick_params(labelsize=8, labelcolor=INK)
    add_legend(figure)
    return figure


def select_paired_rows(selection: Selection) -> IntArray:
    """Return the rows with two fitted values, in the stratum with most flags and then most such rows."""
    data, rows = selection.data, selection.row_indices
    if (fit := data.details.trend) is None:
        return rows[:0]
    rows = rows[np.isfinite(data.cells.value[rows] + fit.mean[rows]).sum(axis=1) > 1]
    group_index = fit.group_index_by_row[rows]
    sizes = np.bincount(group_index, minlength=1)
    flag_counts = np.bincount(group_index, data.cells.flag[rows].sum(axis=1), len(sizes))
    return rows[group_index == np.lexsort([sizes, flag_counts * (sizes >= _MIN_PAIR_GROUP_SIZE)])[-1]]


def plot_pairs(selection: Selection, options: PlotOptions) -> Figure:
    """Draw residuals from the trend, two variables at a time, with the ellipse that holds 95% of correct rows."""
    data, rows, fit = selection.data, select_paired_rows(selection), selection.data.details.trend
    variable_indices = selection.select_variables(options, _MAX_PAIR_VARIABLE_COUNT, rows)
    if fit is None or not len(rows) or len(variable_indices) < 2:
        raise DataError(
            "The plot 'pairs' needs two variables measured in the same rows, and the result of detect under a method "
            "that fits one covariance to a stratum."
        )
    flagged_rows = rows[data.cells.flag[rows].any(axis=1)]
    rows = np.union1d(flagged_rows[:_MAX_PAIR_POINT_COUNT], rows[:: len(rows) // _MAX_PAIR_POINT_COUNT + 1])
    covariance = fit.covariance[fit.group_index_by_row[rows[0]]]
    std, z = np.sqrt(np.diag(covariance)), {}
    for index in variable_indices:
        residual = data.scales[data.variables[index]].forward(data.cells.value[rows, index]) - fit.mean[rows, index]
        z[index] = np.clip(residual / std[index], -_MAX_PAIR_Z, _MAX_PAIR_Z)
    all_pairs = list(combinations(variable_indices, 2))
    pairs = [(first, second) for first, second in all_pairs if np.isfinite(z[first] + z[second]).any()] or all_pairs[:1]
    column_count = min(len(pairs), 3 if len(pairs) < 7 else 4)
    side = 1.55 if column_count == 4 else 1.9
    layout = GridLayout(
        column_count=column_count,
        figure_width=max(column_count * (side + 0.65) + 0.15, 4),
        axes_height=side,
        left=0.65,
        top=0.1 if data.group is None else 0.4,
        right=0.15,
        column_gap=0.65,
        row_gap=0.6,
    )
    figure, all_axes = create_grid(len(pairs), layout)
    angles, is_dense = np.linspace(0, 2 * np.pi, 73), len(rows) > DENSE_MARK_COUNT
    measured_mark = {"marker": "o", "color": INK, "markersize": 1.6 if is_dense else 3.5, "markeredgewidth": 0}
    for axes, (first, second) in zip(all_axes, pairs, strict=True):
        phase = np.arccos(np.clip(covariance[first, second] / std[first] / std[second], -1, 1))
        outline = np.sqrt(_CHI_SQUARED_95) * np.cos([angles, angles + phase])
        axes.fill(*outline, facecolor=BAND, edgecolor=BLUE, linewidth=0.8, label="95% ellipse")
        x, y = z[first], z[second]
        is_flagged, is_separate = data.cells.flag[rows][:, [first, second]].any(axis=1), is_other_soil(data, rows)
        for label, is_drawn, mark in (
            ("measured", ~is_flagged & ~is_separate, measured_mark),
            ("another soil?", ~is_flagged & is_separate, OTHER_SOIL_MARK),
            ("flagged", is_flagged, FLAG_MARK),
        ):
            if is_drawn.any():
                axes.plot(x[is_drawn], y[is_drawn], linestyle="none", label=label, rasterized=is_dense, **mark)
        limit = 1.12 * np.abs([x, y])[:, np.isfinite(x + y)].max(initial=3)
        axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        for axis, index in ((axes.xaxis, first), (axes.yaxis, second)):
            set_axis_title(axis, f"{format_column_name(data.table, data.variables[index], 18)} (SD)")
            axis.set_major_locator(ticker.MultipleLocator(2 if limit < 4 else 4))
    if data.group is not None:
        stratum = sanitize_text(data.table.frame[data.group].iloc[rows[0]], 40) or "not given"
        all_axes[0].set_title(f"{sanitize_text(data.group, 40)}: {stratum}", loc="left", **get_text_style(9.5))
    add_legend(figure)
    return figure
