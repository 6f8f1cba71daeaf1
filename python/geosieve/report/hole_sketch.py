"""The geometry of the small plot beside a finding: a hole's log, and one variable against depth.

A report has up to a hundred of these, so a template draws them as SVG. Matplotlib would take seconds.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from geosieve.report.axis_range import AxisRange, format_tick
from geosieve.report.formatting import sanitize_text
from geosieve.report.ground import OTHER_STRATA_STYLE, Layer, StratumStyle, spread_labels
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# Lengths in SVG user units.
WIDTH, HEIGHT, TOP, BOTTOM, LOG_LEFT = 420, 270, 38, 264, 42
_LABELED_LOG_WIDTH, _RIGHT, _LABEL_HEIGHT = 142, 410, 12
_MAX_BACKGROUND_POINT_COUNT = 150


@value_class
class Points:
    """Parallel arrays. `side` is −1 for an upper bound, 1 for a lower bound, and 0 for a measurement."""

    value: FloatArray
    coordinate: FloatArray
    side: IntArray
    is_flagged: BoolArray


@value_class
class MarkedValue:
    """The flagged value of the finding, and what was expected of it."""

    value: float
    coordinate: float
    expected: float
    lower: float
    upper: float
    label: str


@value_class
class LayerShape:
    """A layer's rectangle. `label` is "" if there is no room for one."""

    top: float
    height: float
    color: str
    label: str
    label_y: float
    is_current: bool


@value_class
class HoleSketch:
    """Everything that the template draws, in SVG user units. A `*_path` is the `d` attribute of a path."""

    value_title: str
    coordinate_title: str
    left: float
    right: float
    value_ticks: Mapping[float, str]
    coordinate_ticks: Mapping[float, str]
    layers: Sequence[LayerShape]
    background_path: str
    measured_path: str
    bound_path: str
    flagged_path: str
    x: float
    y: float
    label: str
    expected_x: Sequence[float]


def build_sketch(
    marked: MarkedValue,
    hole: Points,
    background: Points,
    layers: Sequence[Layer],
    styles: Mapping[str, StratumStyle],
    *,
    titles: tuple[str, str],
    allows_log: bool,
) -> HoleSketch:
    """Lay out one finding. `background` holds the same stratum in other holes, and `titles` those of both axes."""
    coordinates = np.r_[hole.coordinate, marked.coordinate]
    context = [
        depth for layer in layers if layer.top <= marked.coordinate <= layer.base for depth in (layer.top, layer.base)
    ]
    if len(hole.value) < 4:
        context += [depth for layer in layers for depth in (layer.top, layer.base)] or background.coordinate.tolist()
    vertical = AxisRange.from_values(coordinates, np.array(context, float), allows_log=False)
    visible = np.flatnonzero(vertical.clip(background.coordinate) == background.coordinate)
    visible = visible[:: len(visible) // _MAX_BACKGROUND_POINT_COUNT + 1]
    expected = np.array([marked.lower, marked.expected, marked.upper])
    horizontal = AxisRange.from_values(
        np.r_[hole.value[~hole.is_flagged], background.value[visible], marked.expected],
        np.r_[hole.value[hole.is_flagged], marked.value, expected],
        allows_log=allows_log,
    )
    left = LOG_LEFT + (_LABELED_LOG_WIDTH if layers else 0)

    def get_x(values: FloatArray) -> list[float]:
        return (left + (_RIGHT - left) * horizontal.compute_fraction(values)).round(1).tolist()  # type: ignore[no-any-return]

    def get_y(values: FloatArray) -> list[float]:
        return (TOP + (BOTTOM - TOP) * vertical.compute_fraction(values)).round(1).tolist()  # type: ignore[no-any-return]

    def format_path(points: Points, selection: BoolArray | IntArray, shape: str) -> str:
        positions = zip(get_x(points.value[selection]), get_y(points.coordinate[selection]), strict=True)
        return "".join(f"M{x:g} {y:g}{shape}" for x, y in positions)

    value_ticks, coordinate_ticks = horizontal.compute_ticks(5), vertical.compute_ticks(7)
    if sum(len(format_tick(tick)) for tick in value_ticks) > 28:
        value_ticks = value_ticks[::2]
    visible_layers = [layer for layer in layers if layer.base > vertical.lower and layer.top < vertical.upper]
    boundaries = np.array([(layer.top, layer.base) for layer in visible_layers], float).reshape(-1, 2)
    return HoleSketch(
        value_title=sanitize_text(titles[0], 42),
        coordinate_title=sanitize_text(titles[1], 42),
        left=left,
        right=_RIGHT,
        value_ticks=dict(zip(get_x(np.array(value_ticks)), map(format_tick, value_ticks), strict=True)),
        coordinate_ticks=dict(zip(get_y(np.array(coordinate_ticks)), map(format_tick, coordinate_ticks), strict=True)),
        layers=_lay_out_layers(
            visible_layers, get_y(boundaries[:, 0]), get_y(boundaries[:, 1]), styles, marked.coordinate
        ),
        background_path=format_path(background, visible, "h0"),
        measured_path=format_path(hole, (hole.side == 0) & ~hole.is_flagged, "h0"),
        bound_path=format_path(hole, hole.side > 0, "m-3-4l7 4-7 4z")
        + format_path(hole, hole.side < 0, "m3-4l-7 4 7 4z"),
        flagged_path=format_path(hole, hole.is_flagged, "m0-4l4 4-4 4-4-4z"),
        x=get_x(np.array([marked.value]))[0],
        y=get_y(np.array([marked.coordinate]))[0],
        label=marked.label + (" (off the scale)" if not horizontal.lower <= marked.value <= horizontal.upper else ""),
        expected_x=get_x(expected) if np.isfinite(expected).all() else [],
    )


def _lay_out_layers(
    layers: Sequence[Layer], tops: list[float], bases: list[float], styles: Mapping[str, StratumStyle], depth: float
) -> list[LayerShape]:
    """Label the layer at `depth`, and then the thickest others for which there is room."""
    is_current = [layer.top <= depth < layer.base for layer in layers]
    priority = sorted(range(len(layers)), key=lambda index: (not is_current[index], tops[index] - bases[index]))
    labeled = sorted(priority[: (BOTTOM - TOP) // _LABEL_HEIGHT - 4])
    targets = [(tops[index] + bases[index] - _LABEL_HEIGHT) / 2 for index in labeled]
    label_tops = dict(zip(labeled, spread_labels(targets, [_LABEL_HEIGHT] * len(labeled), TOP, BOTTOM), strict=True))
    return [
        LayerShape(
            top=tops[index],
            height=round(bases[index] - tops[index], 1),
            color=styles.get(layer.stratum, OTHER_STRATA_STYLE).color,
            label=layer.format_short_label(19) if index in label_tops else "",
            label_y=round(label_tops.get(index, 0) + _LABEL_HEIGHT / 2, 1),
            is_current=is_current[index],
        )
        for index, layer in enumerate(layers)
    ]
