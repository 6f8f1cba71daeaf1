"""The Gaussian process method: each reading of a series is compared with the curve through the other readings."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import ClassVar

import numpy as np
import pandas as pd

from geosieve.errors import DataError
from geosieve.methods.base import Diagnostics, FlagExplanations, MethodInfo, RunContext, Scores, SharedFit
from geosieve.methods.threads import run_tasks
from geosieve.models.gp.cone import compute_error_probability
from geosieve.models.gp.model import (
    DEFAULT_EXPECTED_WEIGHT,
    DEFAULT_MAX_ITER,
    MIN_POINT_COUNT,
    GaussianProcessModel,
    describe_misspecification,
    validate_settings,
)
from geosieve.preprocessing.columns import ColumnRoles, ColumnSelection, get_quantity
from geosieve.preprocessing.data import PreparedData, PreprocessingPolicy
from geosieve.preprocessing.scales import Scale
from geosieve.preprocessing.series import (
    fit_cone_scale,
    is_sounding_input,
    list_cone_channels,
    list_identified_cone_channels,
    select_reading_scale,
    select_series_columns,
)
from geosieve.preprocessing.times import get_elapsed_seconds
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, BoolArray, FloatArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.json_types import JsonObject
from geosieve.utils.statistics import NORMAL_QUANTILE_975
from geosieve.utils.value_class import value_class

# Within this factor of the expected value, a reason gives the distance in standard deviations and not the ratio.
_MIN_INFORMATIVE_RATIO = 1.3
_MAX_NAMED_SERIES = 8
# A shorter fit spends most of its time holding the GIL, so threads would slow it down.
_MIN_THREADED_READING_COUNT = 3000

__all__ = ["GaussianProcessMethod", "is_sounding_input"]


@value_class
class SeriesParameters:
    """What the series of all batches have in common.

    Attributes:
        is_cone_channel: For each variable, whether it is a cone's reading along a single x.
        has_site_scale: For each variable, whether each site is fitted on the scale that its file alone would have.
        is_x_descending: x falls as the cone advances, as an elevation does.
    """

    variable_names: tuple[str, ...]
    is_cone_channel: tuple[bool, ...]
    has_site_scale: tuple[bool, ...]
    is_x_descending: bool


@value_class
class _Series:
    """One variable in one series. The impossible readings are excluded from the fit, but need an expected value."""

    group_index: int
    variable_index: int
    row_indices: IntArray
    impossible_row_indices: IntArray
    scale: Scale


@value_class
class _SeriesFit:
    """`quantiles` holds the lower bound, the median and the upper bound, on the scale of the batch.

    Its columns are the fitted readings and then the impossible ones.
    """

    probability: FloatArray
    quantiles: FloatArray
    outlier_weight: float
    iteration_count: int
    converged: bool


@value_class
class GaussianProcessMethod:
    """The robust heteroskedastic Gaussian process (Cowley 2022), fitted to each variable of each group.

    Attributes:
        expected_weight: The expected fraction of outliers.
        max_iter: The maximum number of iterations of expectation propagation for one series.
    """

    info: ClassVar[MethodInfo] = MethodInfo(
        name="gp", title="robust Gaussian process", fits_series=True, group_label="Series", plot_kinds=("profiles",)
    )
    min_batch_row_count: ClassVar[int] = 5000

    is_screening: bool = False
    expected_weight: float = DEFAULT_EXPECTED_WEIGHT
    max_iter: int = DEFAULT_MAX_ITER

    def __post_init__(self) -> None:
        validate_settings(self.expected_weight, self.max_iter)

    def get_settings(self) -> JsonObject:
        """Return the settings that change the result."""
        return {"expected_weight": float(self.expected_weight), "max_iter": int(self.max_iter)}

    def select_columns(self, table: Table, selection: ColumnSelection) -> ColumnRoles:
        """Select x (the trend), y (the variables) and the column that separates the series."""
        return select_series_columns(table, selection)

    def get_preprocessing_policy(self, table: Table, columns: ColumnRoles) -> PreprocessingPolicy:
        """Return the default scales. A column that follows exactly from x is still a curve to assess."""
        channels = list_cone_channels(table)
        scales = {
            name: select_reading_scale(table, name, is_cone_channel=name in channels, is_sample=self.is_screening)
            for name in columns.variables
        }
        scales |= dict.fromkeys(columns.trend_columns, Scale("linear"))
        return PreprocessingPolicy(default_scales=scales, excludes_derived_cells=False)

    def fit_shared_parameters(self, sample: PreparedData, context: RunContext) -> SharedFit[SeriesParameters]:
        """Identify the cone channels. The series share no fitted parameter."""
        x_columns = sample.columns.trend_columns
        channels = list_cone_channels(sample.table) if len(x_columns) == 1 and not sample.columns.time_columns else []
        default_scales = self.get_preprocessing_policy(sample.table, sample.columns).default_scales
        identified_channels = list_identified_cone_channels(sample.table) if channels else []
        parameters = SeriesParameters(
            variable_names=tuple(map(str, sample.variables)),
            is_cone_channel=tuple(name in identified_channels for name in sample.variables),
            has_site_scale=tuple(
                self.is_screening
                and name in channels
                and sample.scales[name] == default_scales[name] != Scale("linear")
                for name in sample.variables
            ),
            is_x_descending=bool(channels) and _is_descending(sample, x_columns[0]),
        )
        return SharedFit(parameters=parameters)

    def compute_scores(self, data: PreparedData, parameters: SeriesParameters, context: RunContext) -> Scores:
        """Fit every series that has at least `MIN_POINT_COUNT` readings."""
        x, y = _get_inputs(data), data.model_input.restore_input_order(data.model_input.y)
        all_series = _list_series(data, parameters, x, y)
        if not all_series and not self.is_screening:
            raise DataError(
                f"{data.table.name} has no series with {MIN_POINT_COUNT} or more readings of "
                f"{', '.join(map(repr, data.variables))}. Add readings, or choose other columns as x, y and group."
            )
        fits = run_tasks(
            [partial(self._fit_series, data, parameters, x, series) for series in all_series],
            [len(series.row_indices) >= _MIN_THREADED_READING_COUNT for series in all_series],
            context,
        )

        probability, quantiles = np.full(y.shape, np.nan), np.full((3, *y.shape), np.nan)
        for series, fit in zip(all_series, fits, strict=True):
            probability[series.row_indices, series.variable_index] = fit.probability
            row_indices = np.concatenate([series.row_indices, series.impossible_row_indices])
            quantiles[:, row_indices, series.variable_index] = fit.quantiles
        statistics = _collect_statistics(data, all_series, fits)
        reading_counts = statistics["reading_count"].sum(axis=1)
        weighted_counts = (statistics["outlier_weight"] * statistics["reading_count"]).sum(axis=1)
        is_assessed = np.isfinite(probability).any(axis=1)
        lower, expected, upper = quantiles
        return Scores(
            cell_probability=probability,
            expected=expected,
            lower=lower,
            upper=upper,
            row_probability=np.where(is_assessed, 1 - np.nanprod(1 - probability, axis=1), np.nan),
            skip_reason=np.array(
                ["its row has no usable x", f"its series has under {MIN_POINT_COUNT} readings"], dtype=object
            )[np.isfinite(x).all(axis=1).astype(int)],
            group_status=np.select(
                [reading_counts == 0, ~statistics["converged"].all(axis=1)], ["too small to judge", "not settled"], ""
            ).astype(object),
            group_statistics=statistics,
            group_outlier_rate=weighted_counts / np.where(reading_counts > 0, reading_counts, np.nan),
        )

    def _fit_series(
        self,
        data: PreparedData,
        parameters: SeriesParameters,
        x: FloatArray,
        series: _Series,
        callback: Callable[[], None],
    ) -> _SeriesFit:
        scale, batch_scale = series.scale, data.scales[data.variables[series.variable_index]]
        values = data.values[series.row_indices, series.variable_index]
        model = GaussianProcessModel(
            x[series.row_indices],
            values,
            expected_weight=float(self.expected_weight),
            max_iter=self.max_iter,
            transform=scale.forward,
            callback=callback,
        )
        mean, std = model.predict_leave_one_out()
        probability = model.probability
        if parameters.is_cone_channel[series.variable_index]:
            order = np.argsort(x[series.row_indices, 0] * (-1 if parameters.is_x_descending else 1), kind="stable")
            probability[order] = compute_error_probability(
                values[order], scale.inverse(mean[order]), probability[order]
            )
        if len(impossible_x := x[series.impossible_row_indices]):
            curve_mean, curve_std = model.predict_curve(impossible_x)
            mean = np.concatenate([mean, curve_mean])
            std = np.concatenate([std, np.hypot(curve_std, model.predict_noise(impossible_x))])
        quantiles = mean + np.outer([-NORMAL_QUANTILE_975, 0, NORMAL_QUANTILE_975], std)
        return _SeriesFit(
            probability=probability,
            quantiles=quantiles if scale == batch_scale else batch_scale.forward(scale.inverse(quantiles)),
            outlier_weight=model.outlier_weight,
            iteration_count=model.iteration_count,
            converged=model.converged,
        )

    def explain_flags(
        self, data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
    ) -> FlagExplanations:
        """Give the distance from the curve in standard deviations, where the ratio to it is uninformative."""
        reasons = np.full(len(row_indices), "", dtype=object)
        for variable_index, name in enumerate(data.variables):
            flag_indices = np.flatnonzero(column_indices == variable_index)
            cells = row_indices[flag_indices], variable_index
            scale, value, mean = data.scales[name], data.values[cells], scores.expected[cells]
            expected = scale.inverse(mean)
            smaller, larger = np.sort(np.abs([value, expected]), axis=0)
            has_ratio = (np.sign(value) * np.sign(expected) > 0) & (larger / _MIN_INFORMATIVE_RATIO > smaller)
            distances = (scale.forward(value) - mean) / (scores.upper[cells] - mean) * NORMAL_QUANTILE_975
            reasons[flag_indices[~has_ratio]] = [
                f"{abs(distance):.3g} standard deviations {'above' if distance > 0 else 'below'} the curve"
                for distance in distances[~has_ratio].round(1)
            ]
        return FlagExplanations(reasons=reasons)

    def summarize_groups(self, statistics: ArraysByName, parameters: SeriesParameters) -> Diagnostics:
        """Report misspecification, non-convergence and empty readings."""
        reading_counts, labels = statistics["reading_count"], statistics["label"]
        notes = [
            f"The model may be misspecified for {name.strip()}. {description}"
            for name, outlier_count, reading_count in zip(
                parameters.variable_names,
                statistics["outlier_count"].sum(axis=0),
                reading_counts.sum(axis=0),
                strict=True,
            )
            if (description := describe_misspecification(outlier_count, reading_count, self.expected_weight))
        ]
        is_misspecified = bool(notes)
        unconverged_names = [
            " in ".join(filter(None, (parameters.variable_names[variable_index], labels[group_index])))
            for group_index, variable_index in np.argwhere(~statistics["converged"])
        ]
        if unconverged_names:
            names = ", ".join(unconverged_names[:_MAX_NAMED_SERIES])
            names += ", …" if len(unconverged_names) > _MAX_NAMED_SERIES else ""
            notes.append(f"The fit did not converge for {names}, so those probabilities are approximate.")
        if empty_count := int(statistics["empty_count"].sum()):
            notes.append(f"{empty_count:,} empty {'reading was' if empty_count == 1 else 'readings were'} skipped.")
        is_assessed = bool(reading_counts.any())
        details: JsonObject = {
            "misspecified": is_misspecified,
            "outlier_rate": (
                float(np.average(statistics["outlier_weight"], weights=reading_counts)) if is_assessed else None
            ),
            "empty_readings": empty_count,
            "series": [
                {
                    "variable": parameters.variable_names[variable_index],
                    "group": str(labels[group_index]) or None,
                    "readings": int(reading_counts[group_index, variable_index]),
                    "outlier_weight": float(statistics["outlier_weight"][group_index, variable_index]),
                    "rounds": int(statistics["iteration_count"][group_index, variable_index]),
                    "converged": bool(statistics["converged"][group_index, variable_index]),
                }
                for group_index, variable_index in np.argwhere(reading_counts)
            ],
        }
        return Diagnostics(converged=not unconverged_names, assessed=is_assessed, details=details, notes=notes)


def _is_descending(sample: PreparedData, x_column: Hashable) -> bool:
    """Return whether x is an elevation, or a depth that is written as a negative number."""
    quantity, x = get_quantity(sample.table, x_column), sample.table.get_numeric_column(x_column).values
    return bool((quantity and quantity.name == "elevation") or np.count_nonzero(x < 0) > np.count_nonzero(x > 0))


def _get_inputs(data: PreparedData) -> FloatArray:
    """Return x, of shape (row_count, input_count). With no x column it is the index of the row within its site."""
    trend = data.model_input.restore_input_order(data.model_input.trend)
    x = np.column_stack([trend, *(get_elapsed_seconds(data.table, name) for name in data.columns.time_columns)])
    if x.shape[1]:
        return x
    rank_by_site = np.empty(len(x))
    rank_by_site[np.argsort(data.grouping.site_index_by_row, kind="stable")] = np.arange(len(x))
    return rank_by_site[:, None]


def _list_series(data: PreparedData, parameters: SeriesParameters, x: FloatArray, y: FloatArray) -> list[_Series]:
    has_x: BoolArray = np.all(np.isfinite(x), axis=1)
    has_y: BoolArray = np.isfinite(y)
    is_impossible = data.is_impossible
    series_keys = data.grouping.group_index_by_row.astype(np.int64)
    for name in data.columns.context:
        series_keys = series_keys * len(x) + data.table.frame[name].factorize(use_na_sentinel=False)[0]
    site_index_by_row = data.grouping.site_index_by_row
    rows_by_site = _split_rows(site_index_by_row)

    @cache
    def get_scale(site_index: int, variable_index: int) -> Scale:
        if parameters.has_site_scale[variable_index]:
            return fit_cone_scale(data.values[rows_by_site[site_index], variable_index])
        return data.scales[data.variables[variable_index]]

    all_series = []
    for rows in (rows[has_x[rows]] for rows in _split_rows(series_keys)):
        for variable_index in range(y.shape[1]):
            row_indices: IntArray = rows[has_y[rows, variable_index]]
            if len(row_indices) >= MIN_POINT_COUNT:
                first_row = int(rows[0])
                impossible_row_indices: IntArray = rows[is_impossible[rows, variable_index]]
                all_series.append(
                    _Series(
                        group_index=int(data.grouping.group_index_by_row[first_row]),
                        variable_index=variable_index,
                        row_indices=row_indices,
                        impossible_row_indices=impossible_row_indices,
                        scale=get_scale(int(site_index_by_row[first_row]), variable_index),
                    )
                )
    return all_series


def _split_rows(keys: IntArray) -> list[IntArray]:
    """Return the row indices of each distinct key, in ascending order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _collect_statistics(data: PreparedData, all_series: Sequence[_Series], fits: Sequence[_SeriesFit]) -> ArraysByName:
    """Return `label` and `empty_count` by group, and the other statistics by group and variable."""
    grouping = data.grouping
    shape = data.model_input.group_count, len(data.variables)
    reading_count, iteration_count = np.zeros((2, *shape), dtype=np.int64)
    outlier_count, outlier_weight = np.zeros((2, *shape))
    converged = np.ones(shape, dtype=bool)
    for series, fit in zip(all_series, fits, strict=True):
        index = series.group_index, series.variable_index
        reading_count[index] += len(series.row_indices)
        iteration_count[index] = np.maximum(iteration_count[index], fit.iteration_count)
        outlier_count[index] += fit.probability.sum()
        outlier_weight[index] += fit.outlier_weight * len(series.row_indices)
        converged[index] &= fit.converged
    empty_count = np.zeros(shape[0])
    for variable_index, name in enumerate(data.variables):
        column = data.table.get_numeric_column(name)
        is_empty = column.status == CellStatus.MISSING
        is_empty[list(column.raw_text)] = False
        # A channel that a sounding did not record is not a series of empty readings.
        empty_count += grouping.sum_by_group(is_empty) * (reading_count[:, variable_index] > 0)
    label_parts = []
    if data.columns.site is not None:
        label_parts.append(np.asarray(grouping.site_labels)[grouping.site_index_by_group])
    if grouping.group_labels is not None:
        label_parts.append(np.asarray(grouping.group_labels))
    labels = [", ".join(str(part) for part in parts if pd.notna(part)) for parts in zip(*label_parts, strict=True)] or [
        ""
    ] * shape[0]
    return {
        "label": np.array(labels, dtype=str),
        "empty_count": empty_count,
        "reading_count": reading_count,
        "iteration_count": iteration_count,
        "outlier_count": outlier_count,
        "outlier_weight": outlier_weight / np.maximum(reading_count, 1),
        "converged": converged,
    }
