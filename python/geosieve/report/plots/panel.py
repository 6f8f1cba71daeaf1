"""One variable against depth or another coordinate: its values, bounds, flags and decisions."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from geosieve.preprocessing.decisions import select_applied
from geosieve.report.axis_range import AxisRange, format_tick
from geosieve.report.formatting import count_required_digits
from geosieve.report.ground import OTHER_STRATA_STYLE
from geosieve.report.labels import format_quantity_title
from geosieve.report.plots.style import (
    BLUE,
    DENSE_MARK_COUNT,
    FLAG,
    FLAG_MARK,
    GRAY,
    GREEN,
    GRID,
    INK,
    OTHER_SOIL_MARK,
    Properties,
    get_text_style,
    set_axis_title,
    set_tick_labels,
    wrap_text,
)
from geosieve.report.selection import Selection, is_other_soil
from geosieve.results.specimens import get_values_and_sides
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.value_class import value_class

OTHER_STRATA_LABEL = "other strata, or none"
_MAX_POINT_COUNT = 20_000
_MAX_ANNOTATION_COUNT = 6
# Above this number of flags in a panel, their marks are smaller. With strata, their expected values are left out.
_CROWDED_FLAG_COUNT = 25
_HOLLOW: Properties = {"markerfacecolor": "white", "markeredgewidth": 1.1}
_MARKS: Mapping[str, Properties] = {
    "measured": {"marker": "o", "color": INK, "markeredgewidth": 0},
    "another soil?": OTHER_SOIL_MARK,
    "not assessed": {"marker": "+", "color": GRAY, "markersize": 5},
    "flagged": FLAG_MARK,
    "flagged, off the scale": {**FLAG_MARK, "markersize": 8},
    "expected, with its 95% range": {"marker": "o", "color": BLUE, "markersize": 5, **_HOLLOW},
    "kept": {"marker": "s", "color": GREEN, "markersize": 9, "markerfacecolor": "none"},
    "excluded": {"marker": "x", "color": INK, "markersize": 6},
    "corrected": {"marker": "o", "color": GREEN, "markersize": 9, "markerfacecolor": "none"},
}


@value_class
class Coordinate:
    """What a variable is drawn against. `values` has one entry for each row of the table.

    Attributes:
        is_vertical: The coordinate is the vertical axis, as depth, stress and elevation are.
        increases_downward: The vertical axis is inverted.
    """

    column: Hashable
    title: str
    values: FloatArray
    is_vertical: bool = True
    increases_downward: bool = True
    is_date: bool = False


class Panel:
    """Draws one variable. Its methods take (value, coordinate), whichever of the two is the vertical axis."""

    def __init__(
        self, axes: Axes, selection: Selection, coordinate: Coordinate, rows: IntArray, variable_index: int
    ) -> None:
        self.axes, self.selection, self.coordinate, self.variable_index = axes, selection, coordinate, variable_index
        self.data, cells = selection.data, selection.data.cells
        self.variable = self.data.variables[variable_index]
        self.value, self.side = get_values_and_sides(self.data.table.get_numeric_column(self.variable))
        self.expected, self.lower, self.upper = (
            array[:, variable_index] for array in (cells.expected, cells.lower, cells.upper)
        )
        is_flagged = cells.flag[rows, variable_index]
        self.rows, self.flagged_rows = rows, rows[is_flagged]
        unflagged_rows = rows[~is_flagged & np.isfinite(self.value[rows])]
        self.point_count = len(unflagged_rows)
        self.thinning_step = self.point_count // _MAX_POINT_COUNT + 1
        self.unflagged_rows = unflagged_rows[:: self.thinning_step]

        # The widest ranges, from strata with almost no data, would compress the values.
        lower, upper = (np.sort(ends[np.isfinite(ends)]) for ends in (self.lower[rows], self.upper[rows]))
        optional = [array[self.flagged_rows] for array in (self.value, self.lower, self.upper)]
        optional += [lower[len(lower) // 8 :][:1], upper[::-1][len(upper) // 8 :][:1]]
        self.range = AxisRange.from_values(
            np.concatenate([self.value[unflagged_rows], self.expected[self.flagged_rows]]),
            np.concatenate(optional),
            allows_log=self.data.scales[self.variable].name != "linear",
        )

    def draw_value_axis(self, title_width: int = 27, max_tick_count: int = 5) -> None:
        """Set the scale, ticks and title of the variable's axis. `title_width` is in characters."""
        axes, is_vertical = self.axes, self.coordinate.is_vertical
        axis, name = (axes.xaxis, "x") if is_vertical else (axes.yaxis, "y")
        if self.range.is_log:
            axes.set(**{f"{name}scale": "log"})
            axis.set_minor_locator(ticker.NullLocator())
        axes.set(**{f"{name}lim": (self.range.lower, self.range.upper)})
        if is_vertical:
            axes.xaxis.tick_top()
            axes.xaxis.set_label_position("top")
        ticks = self.range.compute_ticks(max_tick_count)
        if is_vertical and sum(len(format_tick(tick)) + 1 for tick in ticks) > title_width:
            ticks = ticks[::2]
        set_tick_labels(axis, ticks, map(format_tick, ticks))
        title = format_quantity_title(self.data.table, self.variable)
        title += f", 1 point in {self.thinning_step}" if self.thinning_step > 1 else ""
        set_axis_title(axis, wrap_text(title, title_width, 3), 9 if title_width > 20 else 8)
        axes.grid(True)

    def draw_values(self, *, has_stratum_labels: bool = True) -> None:
        """Draw the unflagged values and bounds, by stratum if there are strata."""
        rows, styles = self.unflagged_rows, self.selection.stratum_styles
        size = 4.4 if self.point_count < 100 else 3.2 if self.point_count < DENSE_MARK_COUNT else 2.2
        if styles:
            strata = self.selection.ground.stratum[rows]
            other_rows = rows[np.array([stratum not in styles for stratum in strata], bool)]
            series = [(OTHER_STRATA_LABEL, OTHER_STRATA_STYLE, other_rows)]
            series += [
                (self.selection.stratum_labels[name], style, rows[strata == name]) for name, style in styles.items()
            ]
            # The largest strata are drawn first, so that they do not cover the others.
            for label, style, members in [series[0], *sorted(series[1:], key=lambda each: -len(each[2]))]:
                marker_size = size * (1.5 if style.marker in ".*" else 1.15 if style.marker in "PXph^v" else 1)
                mark = {"marker": style.marker, "color": style.color, "markersize": marker_size, "markeredgewidth": 0}
                self._draw_rows(label if has_stratum_labels else "_measured", members[self.side[members] == 0], mark)
                self._draw_bounds(members, style.color, size)
        else:
            observed = rows[self.side[rows] == 0]
            is_assessed = ~np.isnan(self.data.cells.probability[observed, self.variable_index])
            is_separate = is_other_soil(self.data, observed)
            self._draw_rows("measured", observed[is_assessed & ~is_separate], {"markersize": 0.85 * size})
            self._draw_rows("another soil?", observed[is_assessed & is_separate], {"markersize": size + 1.6})
            self._draw_rows("not assessed", observed[~is_assessed], {})
            self._draw_bounds(rows, INK, size)
        # The legend shows each kind of bound once, in no stratum's color.
        self._draw_bounds(rows, INK, 4.4, is_legend_entry=True)

    def draw_flags(self, *, has_expected_values: bool = True) -> None:
        """Draw the flagged values, each joined to its expected value unless there are too many."""
        rows = self.flagged_rows
        values, coordinates, expected = self.value[rows], self.coordinate.values[rows], self.expected[rows]
        size: Properties = {"markersize": 4} if len(rows) > _CROWDED_FLAG_COUNT else {}
        if len(rows) > DENSE_MARK_COUNT:
            size = {"markersize": 2.5, "markeredgewidth": 0}
        elif has_expected_values and (len(rows) <= _CROWDED_FLAG_COUNT or not self.selection.stratum_styles):
            level = (coordinates, coordinates)
            self.draw_segments((values, expected), level, color=FLAG, linewidth=0.9, linestyle=":", zorder=3)
            self.draw_segments((self.lower[rows], self.upper[rows]), level, color=BLUE, linewidth=1.2, zorder=3)
            self.draw_marks("expected, with its 95% range", expected, coordinates, zorder=4, **size)
        is_below, is_above = values < self.range.lower, values > self.range.upper
        self._draw_rows("flagged", rows[~is_below & ~is_above], {"zorder": 5, **size})
        markers = "<>" if self.coordinate.is_vertical else "v^"
        for is_outside, marker, direction in ((is_below, markers[0], 1), (is_above, markers[1], -1)):
            self._draw_rows("flagged, off the scale", rows[is_outside], {"marker": marker, "zorder": 5})
            self._annotate_values(rows[is_outside], direction)

    def draw_decisions(self) -> None:
        """Mark the values that were kept, excluded or corrected."""
        for action, label in (("keep", "kept"), ("exclude", "excluded"), ("correct", "corrected")):
            applied = select_applied(self.data.decisions, action)
            if decided_rows := [each.row_index for each in applied if each.column == self.variable]:
                table = self.data.measured_table if action == "exclude" else self.data.table
                rows, values = np.intersect1d(self.rows, decided_rows), table.get_numeric_column(self.variable).values
                self.draw_marks(label, values[rows], self.coordinate.values[rows], zorder=5)

    def draw_marks(self, name: str, values: FloatArray, coordinates: FloatArray, **properties: Any) -> None:
        """Draw unconnected marks. `name` is their legend entry, and selects their default properties."""
        if np.any(~np.isnan(values) & ~np.isnan(coordinates)):
            defaults = {
                "label": name,
                "zorder": 3,
                "rasterized": len(values) > DENSE_MARK_COUNT,
                **_MARKS.get(name, {}),
            }
            points = self.orient(self.range.clip(values), coordinates)
            self.axes.plot(*points, linestyle="none", clip_on=False, **(defaults | properties))

    def draw_segments(
        self, values: tuple[FloatArray, FloatArray], coordinates: tuple[FloatArray, FloatArray], **properties: Any
    ) -> None:
        """Draw separate segments as one line with gaps, which is much faster than a collection."""
        if not np.isnan(values[0] + values[1]).all():
            gaps = np.full(len(values[0]), np.nan)
            value_path, coordinate_path = (np.column_stack([*ends, gaps]).ravel() for ends in (values, coordinates))
            points = self.orient(self.range.clip(value_path), coordinate_path)
            self.axes.plot(*points, rasterized=len(gaps) > DENSE_MARK_COUNT, **properties)

    def orient[T](self, values: T, coordinates: T) -> tuple[T, T]:
        """Return (x, y)."""
        return (values, coordinates) if self.coordinate.is_vertical else (coordinates, values)

    def _draw_rows(self, name: str, rows: IntArray, properties: Properties) -> None:
        self.draw_marks(name, self.value[rows], self.coordinate.values[rows], **properties)

    def _draw_bounds(self, rows: IntArray, color: str, size: float, *, is_legend_entry: bool = False) -> None:
        """Draw each bound as a hollow arrowhead that points toward the true value."""
        markers = "<>" if self.coordinate.is_vertical else "v^"
        for side, marker, label in (
            (-1, markers[0], "below this limit"),
            (1, markers[1], "refusal, or above this limit"),
        ):
            if len(members := rows[self.side[rows] == side]):
                mark = {"marker": marker, "color": color, "markersize": size + 1, **_HOLLOW, "markeredgewidth": 0.8}
                if is_legend_entry:
                    self.axes.plot([], [], linestyle="none", label=label, **mark)
                else:
                    self._draw_rows(f"_{label}", members, mark)

    def _annotate_values(self, rows: IntArray, direction: int) -> None:
        """Write the number beside each value that is drawn on an edge. `direction` points into the panel."""
        coordinate_by_value = dict(zip(self.value[rows].tolist(), self.coordinate.values[rows].tolist(), strict=True))
        if len(coordinate_by_value) > _MAX_ANNOTATION_COUNT:
            return
        digit_count = max(count_required_digits(self.range.upper, self.range.upper - self.range.lower), 5)
        for value, coordinate in coordinate_by_value.items():
            self.axes.annotate(
                f"{value:.{digit_count}g}",
                self.orient(min(max(value, self.range.lower), self.range.upper), coordinate),
                self.orient(6 * direction, 7),
                textcoords="offset points",
                ha="right" if direction < 0 and self.coordinate.is_vertical else "left",
                va="center",
                bbox={"facecolor": "white", "linewidth": 0, "pad": 0.8, "alpha": 0.85},
                zorder=4.5,
                annotation_clip=False,
                **get_text_style(8),
            )


def draw_coordinate_axis(
    axes: Axes,
    coordinate: Coordinate,
    axis_range: AxisRange,
    *,
    is_labeled: bool,
    missing_position: float | None = None,
    grid_positions: list[float] | None = None,
) -> None:
    """Set the limits, ticks and title of the coordinate's axis.

    Args:
        missing_position: Where the rows with no coordinate are drawn, if there are any.
        grid_positions: The grid lines of a vertical axis that is not labeled. By default they are at the ticks.
    """
    upper = axis_range.upper if missing_position is None else 2 * missing_position - axis_range.upper
    limits, axis = (axis_range.lower, upper), axes.yaxis if coordinate.is_vertical else axes.xaxis
    if coordinate.is_vertical:
        axes.set_ylim(limits[::-1] if coordinate.increases_downward else limits)
    else:
        axes.set_xlim(limits)
    if coordinate.is_date:
        from matplotlib import dates

        axis.set_major_locator(locator := dates.AutoDateLocator())  # type: ignore[no-untyped-call]
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        labels = {tick: format_tick(tick) for tick in axis_range.compute_ticks(8, is_integer=coordinate.column is None)}
        labels |= {} if missing_position is None else {missing_position: "none"}
        if is_labeled or not coordinate.is_vertical:
            set_tick_labels(axis, labels, labels.values())
        else:
            # A hidden axis costs nothing to draw, and one collection costs less than the grid line of each tick.
            axis.set_visible(False)
            grid_positions = list(labels) if grid_positions is None else grid_positions
            axes.hlines(
                grid_positions, 0, 1, transform=axes.get_yaxis_transform(), color=GRID, linewidth=0.6, zorder=0.5
            )
    if is_labeled:
        set_axis_title(axis, coordinate.title)
