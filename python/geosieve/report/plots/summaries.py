"""Figures of a whole run: the rows' probabilities, the levels of BUS, and the sites of a database."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.report.formatting import sanitize_text
from geosieve.report.labels import format_row_names
from geosieve.report.plots.style import (
    BLUE,
    FLAG,
    INK,
    GridLayout,
    add_legend,
    create_grid,
    get_text_style,
    set_axis_title,
    set_tick_labels,
)
from geosieve.report.selection import PlotOptions, Selection
from geosieve.report.summary import count_flags

_MAX_ROW_COUNT = 30


def plot_rows(selection: Selection, options: PlotOptions) -> Figure:
    """Draw a bar for each row, or for the most probable rows of a long table."""
    data, rows = selection.data, selection.row_indices
    probability = np.nan_to_num(data.rows.probability)
    rows = np.sort(rows[np.argsort(-probability[rows], kind="stable")[:_MAX_ROW_COUNT]])
    title, names = format_row_names(data, rows)
    name_length = max(map(len, names))
    is_rotated = name_length > 3
    figure, (axes,) = create_grid(1, GridLayout(axes_height=2.1, bottom=0.55 + 0.068 * name_length * is_rotated))
    x, heights, is_flagged = np.arange(len(rows)), probability[rows], np.isin(rows, data.flags.row_index)
    if not is_flagged.all():
        axes.bar(x[~is_flagged], heights[~is_flagged], color=BLUE, label="not flagged")
    if is_flagged.any():
        axes.bar(x[is_flagged], heights[is_flagged], color=FLAG, hatch="///", edgecolor="white", lw=0, label="flagged")
    if data.method.ranks_rows and isinstance(threshold := data.settings.get("threshold"), float | int):
        axes.axhline(threshold, color=INK, linewidth=0.8, linestyle="--", label="threshold")
    set_tick_labels(axes.xaxis, x, names, rotation=90 * is_rotated)
    if len(selection.row_indices) > len(rows):
        title += f": the {len(rows)} highest of {len(selection.row_indices):,}"
    set_axis_title(axes.xaxis, sanitize_text(title, 90))
    set_axis_title(axes.yaxis, f"Probability of {'being the outlier' if data.method.ranks_rows else 'an error'}")
    axes.grid(True, axis="y")
    add_legend(figure)
    return figure


def plot_levels(selection: Selection, options: PlotOptions) -> Figure:
    """Draw the threshold and the acceptance rate of each level of subset simulation."""
    levels = selection.data.get_diagnostics().get("levels")
    if not levels or not isinstance(levels, list | tuple):
        raise DataError("The plot 'levels' needs the result of detect with method='mahalanobis' and sampler='bus'.")
    figure, all_axes = create_grid(2, GridLayout(column_count=2, axes_height=2.0, column_gap=0.85))
    titles = {"threshold": "Threshold of the level", "acceptance": "Acceptance rate"}
    for axes, (name, title) in zip(all_axes, titles.items(), strict=True):
        values = pd.DataFrame(levels)[name].to_numpy(float)
        finite_values = np.where(np.isfinite(values), values, np.nan)
        axes.plot(np.arange(1, len(values) + 1), finite_values, "o-", color=BLUE, markersize=3.5, linewidth=1)
        set_axis_title(axes.xaxis, "Level")
        set_axis_title(axes.yaxis, title)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.grid(True)
    threshold_axes, acceptance_axes = all_axes
    threshold_axes.set_yscale("symlog")
    locator = ticker.SymmetricalLogLocator(base=10, linthresh=1)
    locator.set_params(numticks=6)
    threshold_axes.yaxis.set_major_locator(locator)
    threshold_axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    acceptance_axes.set_ylim(0, 1)
    return figure


def plot_sites(selection: Selection, options: PlotOptions) -> Figure:
    """Draw the number of flags of a database by site and by variable."""
    data = selection.data
    if data.sites is None:
        raise DataError("The plot 'sites' needs the result of screen.")
    bars_by_title = count_flags(data)
    bar_count = max(*map(len, bars_by_title.values()), 4)
    layout = GridLayout(column_count=2, axes_height=0.21 * bar_count, left=1.7, top=0.35, right=0.3, column_gap=1.8)
    figure, all_axes = create_grid(2, layout)
    for axes, (title, bars) in zip(all_axes, bars_by_title.items(), strict=True):
        counts = [count for _, count in bars]
        axes.bar_label(axes.barh(range(len(bars)), counts, color=BLUE), fmt="{:,.0f}", padding=3, **get_text_style(8))
        set_tick_labels(axes.yaxis, range(len(bars)), [name for name, _ in bars])
        axes.set(xlim=(0, 1.2 * max(counts, default=1)), ylim=(bar_count - 0.4, -0.6))
        axes.set_title(f"{title} with most flags", loc="left", **get_text_style(9.5))
        set_axis_title(axes.xaxis, "Flagged values")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        if not bars:
            axes.text(0.5, 0.5, "none", ha="center", transform=axes.transAxes, **get_text_style())
    return figure
