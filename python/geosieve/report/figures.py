"""Chooses the figures of the report, and renders them as images to embed."""

import base64
import io
from collections.abc import Iterator

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from geosieve.preprocessing.quantity_columns import find_quantity_column
from geosieve.report.embedded_figure import EmbeddedFigure
from geosieve.report.formatting import format_count
from geosieve.report.plots import PLOT_FUNCTIONS, cells, characteristic, logs, plasticity, profiles
from geosieve.report.selection import PlotOptions, Selection

# About 200 dots per inch on A4 paper.
_DOTS_PER_INCH = 160
_CSS_PIXELS_PER_INCH = 110
_MIN_PLASTICITY_POINT_COUNT = 3
_MAX_ELEVATION_VARIABLE_COUNT = 4
# Profiles against elevation are added if the ground level varies by more than this fraction of the greatest depth.
_MIN_RELATIVE_RELIEF = 0.1
_CAPTIONS = {
    "profiles": "Measured values. A dotted line joins a flagged value to its expected value, given all other results.",
    "plasticity": "Plasticity chart, with the classes of BS 5930. No natural soil lies above the U-line.",
    "characteristic": "The largest samples of single strata. The lines leave out flagged and excluded values, and "
    "slope only where the trend is significant.",
    "cells": "How far each value is from its expected value, in standard deviations (SD). Red is high and blue is low.",
    "pairs": "Departures from the trend, two variables at a time, in standard deviations (SD) on the model's scale "
    "and clipped at ±8. A point outside the ellipse is an unusual combination.",
    "rows": "The probability that each row is the outlier. The bars sum to 1 over the site.",
    "levels": "The levels of subset simulation. The samples of the last level are draws from the posterior.",
}


def render_figure(
    selection: Selection, kind: str, options: PlotOptions | None = None, caption: str = ""
) -> EmbeddedFigure:
    """Draw one figure. It is a raster image, because matplotlib takes its SVG options only from global settings."""
    figure = PLOT_FUNCTIONS[kind](selection, options or PlotOptions())
    figure.set_dpi(_DOTS_PER_INCH)
    canvas, stream = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()  # type: ignore[no-untyped-call]
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
    image.save(stream, "PNG", compress_level=3)
    return EmbeddedFigure(
        content=base64.b64encode(stream.getvalue()).decode(),
        width=round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH),
        caption=caption or _CAPTIONS[kind],
    )


def render_site_figures(selection: Selection) -> Iterator[EmbeddedFigure]:
    """Yield the figures of a single site: those of the ground, and then those of the method."""
    data, ground, options = selection.data, selection.ground, PlotOptions()
    caption, variable_count = _CAPTIONS["profiles"], len(selection.select_variables(options, None))
    if variable_count > profiles.MAX_VARIABLE_COUNT:
        caption += f" Of {variable_count} variables, these are the principal ones and those with most flags."
    yield render_figure(selection, "profiles", options, caption)
    if (elevation_column := find_quantity_column(data.table, "elevation")) is not None and "depth" in ground.columns:
        ground_level = data.table.get_numeric_column(elevation_column).values + ground.depth
        if len(known := ground_level[np.isfinite(ground_level)]) and np.ptp(known) > _MIN_RELATIVE_RELIEF * np.nanmax(
            ground.depth
        ):
            variable_indices = selection.select_variables(options, _MAX_ELEVATION_VARIABLE_COUNT)
            if np.isfinite(data.cells.value[np.isfinite(ground_level)][:, variable_indices]).any():
                by_elevation = PlotOptions(variable_indices=variable_indices, against=elevation_column)
                yield render_figure(selection, "profiles", by_elevation, "The main variables against elevation.")
    has_layers = ground.has_logged_layers or ("hole" in ground.columns and "stratum" in ground.columns)
    if has_layers and (hole_count := len(logs.rank_holes(selection))):
        caption = "Logs with their results."
        if hole_count > logs.DEFAULT_HOLE_COUNT:
            caption += f" Of {format_count(hole_count, 'hole')}, these have most flags and values."
        if not ground.has_logged_layers:
            caption += " The input has no layer boundaries, so they are drawn midway between samples."
        yield render_figure(selection, "logs", options, caption)
    if len(plasticity.compute_plasticity_points(selection).row_indices) >= _MIN_PLASTICITY_POINT_COUNT:
        yield render_figure(selection, "plasticity")
    if "rows" in data.method.plot_kinds:
        yield render_figure(selection, "rows")
    if "cells" in data.method.plot_kinds and data.totals.assessed_count and not ground.has_logged_layers:
        yield render_figure(selection, "cells")
    if "pairs" in data.method.plot_kinds and len(cells.select_paired_rows(selection)):
        yield render_figure(selection, "pairs")
    if data.get_diagnostics().get("levels"):
        yield render_figure(selection, "levels")


def render_characteristic_figure(selection: Selection) -> EmbeddedFigure | None:
    """Return the figure of characteristic values, if some stratum has enough specimens."""
    is_drawable = not selection.data.method.fits_series and characteristic.select_panels(selection, PlotOptions())
    return render_figure(selection, "characteristic") if is_drawable else None
