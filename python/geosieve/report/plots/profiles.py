"""Each variable against depth, elevation or stress, with what was expected of it."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from geosieve.errors import DataError
from geosieve.preprocessing.columns import get_columns_with_role, get_quantity
from geosieve.preprocessing.times import parse_times
from geosieve.report.axis_range import AxisRange
from geosieve.report.formatting import sanitize_text
from geosieve.report.labels import format_column_name, format_quantity_title
from geosieve.report.plots.characteristic import draw_cautious_means
from geosieve.report.plots.panel import OTHER_STRATA_LABEL, Coordinate, Panel, draw_coordinate_axis
from geosieve.report.plots.style import (
    BAND,
    BLUE,
    DENSE_MARK_COUNT,
    FLAG,
    PAGE_WIDTH,
    GridLayout,
    add_legend,
    create_grid,
)
from geosieve.report.selection import PlotOptions, Selection
from geosieve.results.data import ResultData
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.statistics import NORMAL_QUANTILE_975

MAX_VARIABLE_COUNT = 12
_MAX_COLUMN_COUNT = 4


def plot_profiles(selection: Selection, options: PlotOptions) -> Figure:
    """Draw one panel for each variable. Depth, elevation and stress are vertical, and anything else horizontal."""
    data, rows = selection.data, selection.row_indices
    variable_indices = selection.select_variables(options, MAX_VARIABLE_COUNT)
    parsed_columns = [data.table.get_numeric_column(data.variables[index]) for index in variable_indices]
    has_value = [~np.isnan(parsed.values[rows]) | ~np.isnan(parsed.limit[rows]) for parsed in parsed_columns]
    drawn_rows = rows[np.any(has_value, axis=0)]
    coordinate = _select_coordinate(data, drawn_rows, options.against)
    layout = _choose_layout(data, coordinate, len(variable_indices))
    figure, all_axes = create_grid(len(variable_indices), layout)

    is_misplaced = np.array([name == coordinate.column for name in data.flags.variable], bool)
    is_misplaced &= np.isin(data.flags.row_index, rows)
    misplaced_rows, expected_coordinates = data.flags.row_index[is_misplaced], data.flags.expected[is_misplaced]
    axis_range = AxisRange.from_values(
        coordinate.values[np.setdiff1d(drawn_rows, misplaced_rows)],
        np.concatenate([coordinate.values[misplaced_rows], expected_coordinates]),
        allows_log=False,
    )
    # Rows with no coordinate are drawn on a line of their own, beyond the last of the others.
    missing_position = axis_range.upper + 0.05 * (axis_range.upper - axis_range.lower)
    has_missing = bool(np.isnan(coordinate.values[drawn_rows]).any())
    positions = np.where(np.isnan(coordinate.values), missing_position, axis_range.clip(coordinate.values))

    for index, (axes, variable_index) in enumerate(zip(all_axes, variable_indices, strict=True)):
        panel = Panel(axes, selection, replace(coordinate, values=positions), rows, variable_index)
        panel.draw_value_axis(27 if coordinate.is_vertical else 22)
        if len(selection.stratum_styles) < 2:
            _draw_expected_range(panel, np.isfinite(coordinate.values), misplaced_rows)
        panel.draw_values()
        draw_cautious_means(panel)
        panel.draw_flags()
        panel.draw_decisions()
        _draw_misplaced_rows(panel, misplaced_rows, axis_range.clip(expected_coordinates))
        is_labeled = index % layout.column_count == 0 if coordinate.is_vertical else index == len(all_axes) - 1
        draw_coordinate_axis(
            axes,
            coordinate,
            axis_range,
            is_labeled=is_labeled,
            missing_position=missing_position if has_missing else None,
        )
    add_legend(figure, [*selection.stratum_labels.values(), OTHER_STRATA_LABEL])
    return figure


def _choose_layout(data: ResultData, coordinate: Coordinate, panel_count: int) -> GridLayout:
    if not coordinate.is_vertical:
        return GridLayout(axes_height=2.8 if panel_count == 1 else 1.5, left=1.25, top=0.15, right=0.3, row_gap=0.3)
    is_compact = data.sites is not None or panel_count > _MAX_COLUMN_COUNT
    return GridLayout(
        column_count=math.ceil(panel_count / math.ceil(panel_count / _MAX_COLUMN_COUNT)),
        figure_width=PAGE_WIDTH if panel_count > 2 else 7.0,
        axes_height=6.0 if data.method.fits_series else 2.8 if is_compact else 3.8,
        top=0.75,
        bottom=0.1,
        column_gap=0.2,
        row_gap=0.85,
    )


def _select_coordinate(data: ResultData, rows: IntArray, requested_column: Hashable) -> Coordinate:
    """Return the requested column, else the trend that most of these rows have, else a depth, else the row order."""
    table = data.table
    if requested_column is not None:
        coordinate = _read_coordinate(data, requested_column)
        if np.isnan(coordinate.values[rows]).all():
            raise DataError(f"against={requested_column!r} has no number in the rows to draw. Name another column.")
        return coordinate
    for candidates in (data.trend, [] if data.method.fits_series else get_columns_with_role(table, "depth")):
        counts = [table.frame[name].iloc[rows].count() for name in candidates]
        if counts and 2 * max(counts) >= len(rows):
            return _read_coordinate(data, candidates[int(np.argmax(counts))])
    row_numbers = np.arange(1.0, len(table.frame) + 1)
    return Coordinate(column=None, title="Position in the table", values=row_numbers, is_vertical=False)


def _read_coordinate(data: ResultData, column: Hashable) -> Coordinate:
    table = data.table
    if (times := parse_times(table, column)) is None:
        quantity = get_quantity(table, column)
        increases_downward = quantity is not None and quantity.role in ("depth", "stress")
        is_elevation = quantity is not None and quantity.name == "elevation"
        return Coordinate(
            column=column,
            title=format_quantity_title(table, column),
            values=table.get_numeric_column(column).values,
            is_vertical=increases_downward or is_elevation,
            increases_downward=not is_elevation,
        )
    if times.dtype.kind == "m":
        hours = times.dt.total_seconds().to_numpy() / 3600
        return Coordinate(column=column, title=f"{sanitize_text(column, 40)} (h)", values=hours, is_vertical=False)
    from matplotlib.dates import date2num

    days = date2num(times.dt.tz_localize(None).to_numpy())  # type: ignore[no-untyped-call]
    return Coordinate(column=column, title=sanitize_text(column, 40), values=days, is_vertical=False, is_date=True)


def _draw_expected_range(panel: Panel, has_coordinate: BoolArray, misplaced_rows: IntArray) -> None:
    """Draw the fitted trend if it is one curve, a curve for each series of a profile, or each value's own range."""
    data, index, positions = panel.data, panel.variable_index, panel.coordinate.values
    fit, is_one_curve = data.details.trend, data.trend in ([], [panel.coordinate.column])
    rows = np.concatenate([panel.unflagged_rows, panel.flagged_rows[:DENSE_MARK_COUNT]])
    rows = rows[has_coordinate[rows]]
    rows = rows[np.argsort(positions[rows], kind="stable")]
    if fit is not None and is_one_curve and len(fit.covariance) == 1 and np.isfinite(fit.mean[rows, index]).any():
        # A row whose coordinate is flagged was fitted at the expected coordinate.
        rows = rows[np.isfinite(fit.mean[rows, index]) & ~np.isin(rows, misplaced_rows)]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), DENSE_MARK_COUNT), dtype=int)]
        mean, half_width = fit.mean[rows, index], NORMAL_QUANTILE_975 * np.sqrt(fit.covariance[0, index, index])
        curves = [data.scales[panel.variable].inverse(mean + offset) for offset in (-half_width, 0, half_width)]
        _draw_band(panel, "95% band about the trend", positions[rows], *curves)
    elif data.method.fits_series and is_one_curve:
        rows = rows[np.isfinite(panel.expected[rows])]
        series = np.zeros(len(rows)) if data.group is None else data.table.frame[data.group].iloc[rows]
        codes = pd.factorize(series, use_na_sentinel=False)[0]
        order = np.argsort(codes, kind="stable")
        # A NaN between two series separates them within a single curve.
        starts = np.flatnonzero(np.diff(codes[order])) + 1
        arrays = (positions, panel.lower, panel.expected, panel.upper)
        _draw_band(panel, "95% band", *(np.insert(array[rows[order]], starts, np.nan) for array in arrays))
    else:
        rows = panel.unflagged_rows
        panel.draw_segments(
            (panel.lower[rows], panel.upper[rows]),
            (positions[rows], positions[rows]),
            color=BAND,
            linewidth=5 if panel.point_count < 100 else 2.5,
            solid_capstyle="butt",
            zorder=1,
            label="95% range of each value",
        )


def _draw_band(
    panel: Panel, label: str, positions: FloatArray, lower: FloatArray, center: FloatArray, upper: FloatArray
) -> None:
    fill = panel.axes.fill_betweenx if panel.coordinate.is_vertical else panel.axes.fill_between
    is_dense = len(positions) > DENSE_MARK_COUNT
    fill(positions, panel.range.clip(lower), panel.range.clip(upper), color=BAND, label=label, rasterized=is_dense)
    panel.axes.plot(*panel.orient(center, positions), color=BLUE, linewidth=0.8, zorder=2, rasterized=is_dense)


def _draw_misplaced_rows(panel: Panel, rows: IntArray, expected_coordinates: FloatArray) -> None:
    """Mark the rows whose depth or stress is the flagged value."""
    has_value = np.isfinite(panel.value[rows])
    values, positions = panel.range.clip(panel.value[rows[has_value]]), panel.coordinate.values[rows[has_value]]
    if len(values) <= DENSE_MARK_COUNT:
        ends = (positions, expected_coordinates[has_value])
        panel.draw_segments((values, values), ends, color=FLAG, linewidth=0.9, linestyle=":")
    if len(values):
        label = f"flagged {format_column_name(panel.data.table, panel.coordinate.column, 20)}"
        panel.draw_marks("flagged", values, positions, marker="s", zorder=4, label=label)
