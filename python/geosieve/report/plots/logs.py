"""Borehole logs with their results, one hole below another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from geosieve.errors import DataError
from geosieve.report.axis_range import AxisRange
from geosieve.report.formatting import format_list, sanitize_text
from geosieve.report.ground import OTHER_STRATA_STYLE, Layer, StratumStyle, spread_labels
from geosieve.report.labels import format_quantity_title
from geosieve.report.plots.panel import OTHER_STRATA_LABEL, Coordinate, Panel, draw_coordinate_axis
from geosieve.report.plots.style import GRAY, PAGE_WIDTH, add_axes, add_legend, create_figure, get_text_style, wrap_text
from geosieve.report.selection import PlotOptions, Selection
from geosieve.utils.array_types import IntArray

DEFAULT_HOLE_COUNT = 3
_MAX_HOLE_COUNT = 12
_MAX_VARIABLE_COUNT = 3
# Lengths in inches.
_LEFT, _LOG_WIDTH, _GAP, _HEADER_HEIGHT, _LOG_HEIGHT, _LINE_HEIGHT = 0.65, 3.75, 0.15, 0.75, 3.3, 0.125
# The part of the log's width that the soil pattern takes, and the characters that fit beside it.
_PATTERN_WIDTH, _LINE_LENGTH = 0.11, 58
_MAX_LINE_COUNT = 4
_HATCH_BY_SOIL = {
    "": "",
    "CLAY": "---",
    "SILT": "xxx",
    "SAND": "....",
    "GRAVEL": "oo",
    "COBBLES": "OO",
    "PEAT": "|||",
    "TOPSOIL": "\\\\\\",
    "MADE GROUND": "///",
    "FILL": "///",
}
_ROCK_HATCH = "++"


def rank_holes(selection: Selection) -> list[IntArray]:
    """Return the rows that have a depth in each hole: the holes with most flags first, then those with most values."""
    ground, cells = selection.ground, selection.data.cells
    rows = selection.row_indices
    rows = rows[np.isfinite(ground.depth[rows]) & ((ground.hole[rows] != "") | ("hole" not in ground.columns))]
    members = pd.Series(rows).groupby([ground.site[rows], ground.hole[rows]], sort=False).indices.values()
    flag_counts, value_counts = cells.flag[rows].any(axis=1), np.isfinite(cells.value[rows]).sum(axis=1)
    return [
        rows[each] for each in sorted(members, key=lambda each: (-flag_counts[each].sum(), -value_counts[each].sum()))
    ]


def plot_logs(selection: Selection, options: PlotOptions) -> Figure:
    """Draw each hole's layers and descriptions, beside its results at the same depths."""
    ground = selection.ground
    holes = _select_holes(selection, options.holes)
    figure = create_figure(PAGE_WIDTH, len(holes) * (_HEADER_HEIGHT + _LOG_HEIGHT) + 0.1)
    title = format_quantity_title(selection.data.table, ground.columns["depth"])
    coordinate = Coordinate(column=ground.columns["depth"], title=title, values=ground.depth)
    for index, rows in enumerate(holes):
        top, layers = index * (_HEADER_HEIGHT + _LOG_HEIGHT) + _HEADER_HEIGHT, ground.get_layers(rows[0])
        boundaries = np.array([depth for layer in layers for depth in (layer.top, layer.base)])
        # With a log, a result far outside it is drawn on the edge: its depth is probably wrong.
        required, optional = (boundaries, ground.depth[rows]) if layers else (ground.depth[rows], boundaries)
        padded = AxisRange.from_values(required, optional, allows_log=False)
        padding = 0.04 * (padded.upper - padded.lower)
        depth_range = AxisRange(padded.lower + padding, padded.upper - padding, is_log=False)

        log_width = _LOG_WIDTH if layers else 0.01
        log_axes = add_axes(figure, _LEFT, top, log_width, _LOG_HEIGHT)
        draw_coordinate_axis(log_axes, coordinate, depth_range, is_labeled=True)
        name = ", ".join(filter(None, (ground.site[rows[0]], ground.hole[rows[0]])))
        title_pad = 8 if layers else 42
        log_axes.set_title(
            sanitize_text(name, 40), loc="left", y=1, pad=title_pad, fontweight="bold", **get_text_style(10)
        )
        _draw_layers(log_axes, layers, selection.stratum_styles, depth_range)

        variable_indices = selection.select_variables(options, _MAX_VARIABLE_COUNT, rows)
        pitch = (PAGE_WIDTH - _LEFT - log_width - 0.15) / max(len(variable_indices), 2)
        clipped = replace(coordinate, values=depth_range.clip(ground.depth))
        for column_index, variable_index in enumerate(variable_indices):
            axes = add_axes(figure, _LEFT + log_width + column_index * pitch + _GAP, top, pitch - _GAP, _LOG_HEIGHT)
            panel = Panel(axes, selection, clipped, rows, variable_index)
            panel.draw_value_axis(int(13.5 * pitch), 4)
            draw_coordinate_axis(
                axes, coordinate, depth_range, is_labeled=False, grid_positions=boundaries.tolist() or None
            )
            panel.draw_values()
            panel.draw_flags()
            panel.draw_decisions()
    add_legend(figure, [*selection.stratum_labels.values(), OTHER_STRATA_LABEL])
    return figure


def _select_holes(selection: Selection, names: Sequence[str] | None) -> list[IntArray]:
    if not (holes := rank_holes(selection)):
        raise DataError(f"The plot 'logs' needs results at known depths, and {selection.data.table.name} has none.")
    if names is None:
        return holes[:DEFAULT_HOLE_COUNT]
    hole_names = [selection.ground.hole[rows[0]] for rows in holes]
    if unknown_names := [name for name in names if name not in hole_names]:
        known_names = format_list(sorted(set(filter(None, hole_names))), 20) or "not named"
        raise DataError(f"There is no hole {unknown_names[0]!r} with results. The holes are {known_names}.")
    selected = [rows for name in names for rows, hole_name in zip(holes, hole_names, strict=True) if hole_name == name]
    if not 1 <= len(selected) <= _MAX_HOLE_COUNT:
        raise DataError(f"holes must name 1 to {_MAX_HOLE_COUNT} holes for one figure; got {len(selected)}.")
    return selected


def _draw_layers(axes: Axes, layers: list[Layer], styles: Mapping[str, StratumStyle], depth_range: AxisRange) -> None:
    axes.set(xlim=(0, 1), xticks=[])
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    for layer in layers:
        color = styles.get(layer.stratum, OTHER_STRATA_STYLE).color
        rectangle = Rectangle(
            (0, layer.top),
            _PATTERN_WIDTH,
            layer.base - layer.top,
            facecolor=to_rgba(color, 0.35),
            edgecolor="#46525D",
            linewidth=0.5,
            hatch=_HATCH_BY_SOIL.get(layer.principal_soil, _ROCK_HATCH),
        )
        rectangle.set_hatch_linewidth(0.35)
        axes.add_artist(rectangle)

    # Each label gets one line, and the remaining lines go to the thickest layers. The thinnest of a long log get none.
    line_depth = _LINE_HEIGHT / _LOG_HEIGHT * (depth_range.upper - depth_range.lower)
    free_line_count = int(_LOG_HEIGHT / _LINE_HEIGHT)
    by_thickness = sorted(layers, key=lambda layer: layer.top - layer.base)[:free_line_count]
    free_line_count -= len(by_thickness)
    text_by_layer = {}
    for layer in by_thickness:
        line_count = min(max(int((layer.base - layer.top) / line_depth), 2), _MAX_LINE_COUNT, free_line_count + 1)
        text_by_layer[layer] = wrap_text(layer.format_label(), _LINE_LENGTH, line_count)
        free_line_count -= text_by_layer[layer].count("\n")
    labeled = sorted(text_by_layer, key=lambda layer: layer.top)
    texts = [text_by_layer[layer] for layer in labeled]
    heights = [line_depth * (text.count("\n") + 1) for text in texts]
    label_tops = spread_labels([layer.top for layer in labeled], heights, depth_range.lower, depth_range.upper)
    leader_x, leader_y = [], []
    for layer, text, label_top in zip(labeled, texts, label_tops, strict=True):
        axes.text(
            _PATTERN_WIDTH + 0.045, label_top + 0.12 * line_depth, text, va="top", linespacing=1.12, **get_text_style(7)
        )
        leader_x += [_PATTERN_WIDTH, _PATTERN_WIDTH + 0.04, 1, np.nan]
        leader_y += [layer.top, label_top, label_top, np.nan]
    axes.plot(leader_x, leader_y, color=GRAY, linewidth=0.3)
