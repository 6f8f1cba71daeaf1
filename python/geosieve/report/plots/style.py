"""The appearance that the figures share. No two kinds of mark differ by color alone.

Every property is set on the artist itself. `matplotlib.rcParams` is global to the process, so changing it even
temporarily would affect the user's figures on other threads.
"""

import io
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from geosieve.report.formatting import sanitize_text
from geosieve.utils.value_class import value_class

type Properties = Mapping[str, Any]

INK, BLUE, BAND, FLAG, GREEN, GRAY, GRID = "#22303C", "#0072B2", "#CFE4F3", "#D55E00", "#009E73", "#77828C", "#E6E9EC"
PAGE_WIDTH = 9.0
# Above this number of marks, a vector file stores them as an image, which is smaller and faster.
DENSE_MARK_COUNT = 600
OTHER_SOIL_MARK: Properties = {"marker": "^", "color": "#CC79A7", "markersize": 6, "markeredgewidth": 0}
FLAG_MARK: Properties = {"marker": "D", "color": FLAG, "markersize": 6, "markeredgecolor": INK, "markeredgewidth": 0.7}
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Windows, macOS and Linux.
_EAST_ASIAN_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP", "WenQuanYi Micro Hei")
_LEGEND_ROW_HEIGHT = 0.19
_LEGEND_CHARACTER_WIDTH = 0.064


class NotebookFigure(Figure):
    """A figure that Jupyter displays although it is not registered with pyplot."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=110)
        return stream.getvalue()


@value_class
class GridLayout:
    """Lengths in inches. They are given, because a layout engine would draw every figure twice to find them."""

    column_count: int = 1
    figure_width: float = PAGE_WIDTH
    axes_height: float
    left: float = 0.75
    top: float = 0.2
    right: float = 0.25
    bottom: float = 0.55
    column_gap: float = 0.0
    row_gap: float = 0.0


@cache
def _list_font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _EAST_ASIAN_FONTS if name in installed)]


def get_text_style(size: float = 9) -> Properties:
    """Return the properties of any text. A user's text is never interpreted as mathematics or LaTeX."""
    return {"fontsize": size, "color": INK, "fontfamily": _list_font_families(), "usetex": False, "parse_math": False}


def wrap_text(text: str, width: int, max_line_count: int) -> str:
    """Wrap `text`, and end it with an ellipsis if it has more than `max_line_count` lines."""
    return textwrap.fill(" ".join(sanitize_text(text).split()), width, max_lines=max_line_count, placeholder="…")


def create_figure(width: float, height: float) -> NotebookFigure:
    """Return an empty figure of this size in inches."""
    figure = NotebookFigure(figsize=(width, height), dpi=100, facecolor="white")
    figure.set_layout_engine("none")
    return figure


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes whose top left corner is at these distances in inches from that of the figure."""
    figure_width, figure_height = figure.get_size_inches()
    bottom = figure_height - top - height
    rectangle = (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height)
    axes = figure.add_axes(rectangle, facecolor="white", axisbelow=True)
    axes.spines[:].set(color=GRAY, linewidth=0.6, visible=True)
    grid_style: Properties = {"gridOn": False, "grid_color": GRID, "grid_linewidth": 0.6, "grid_linestyle": "-"}
    axes.tick_params(color=GRAY, labelcolor=INK, labelsize=8, length=3, width=0.6, direction="out", **grid_style)
    # A fixed position spares matplotlib from measuring every tick label to place a title.
    axes.set_title("", y=1)
    return axes


def create_grid(axes_count: int, layout: GridLayout) -> tuple[NotebookFigure, list[Axes]]:
    """Return a figure with `axes_count` equal axes, row by row."""
    row_count = -(-axes_count // layout.column_count)
    column_pitch = (layout.figure_width - layout.left - layout.right + layout.column_gap) / layout.column_count
    row_pitch = layout.axes_height + layout.row_gap
    figure = create_figure(layout.figure_width, layout.top + row_count * row_pitch - layout.row_gap + layout.bottom)
    grid_indices = (divmod(index, layout.column_count) for index in range(axes_count))
    size = (column_pitch - layout.column_gap, layout.axes_height)
    return figure, [
        add_axes(figure, layout.left + column * column_pitch, layout.top + row * row_pitch, *size)
        for row, column in grid_indices
    ]


def set_axis_title(axis: Axis, title: str, size: float = 9) -> None:
    """Set the label of `axis`."""
    axis.set_label_text(title, **get_text_style(size))
    axis.labelpad = 6


def set_tick_labels(axis: Axis, ticks: Iterable[float], labels: Iterable[str], **properties: Any) -> None:
    """Set fixed ticks whose labels may be a user's text."""
    axis.set_ticks(list(ticks), list(labels), **get_text_style(8), **properties)


def add_legend(figure: Figure, first_labels: Sequence[str] = ()) -> None:
    """Extend `figure` downward, and put there one legend of the labeled artists of all its axes."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(label, handle)
    if not handles:
        return
    labels = list(dict.fromkeys([*(label for label in first_labels if label in handles), *handles]))
    width, height = figure.get_size_inches()
    entry_width = 0.5 + _LEGEND_CHARACTER_WIDTH * max(map(len, labels))
    column_count = min(max(int(width / entry_width), 1), len(labels))
    added_height = _LEGEND_ROW_HEIGHT * -(-len(labels) // column_count) + 0.12
    figure.set_size_inches(width, height + added_height)
    for axes in figure.axes:
        left, bottom, axes_width, axes_height = axes.get_position(original=True).bounds
        scale = height / (height + added_height)
        axes.set_position((left, 1 - (1 - bottom) * scale, axes_width, axes_height * scale))
    legend = figure.legend(
        [handles[label] for label in labels],
        labels,
        loc="lower center",
        ncols=column_count,
        fontsize=8,
        frameon=False,
        borderaxespad=0.2,
        columnspacing=1.2,
        handletextpad=0.4,
    )
    for mark in legend.legend_handles:
        if isinstance(mark, Line2D) and mark.get_marker() != ".":
            mark.set_markersize(max(mark.get_markersize(), 5.5))
    for text in legend.get_texts():
        text.set(**get_text_style(8))
