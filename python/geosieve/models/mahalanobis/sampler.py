"""Fits every group of a `ModelInput`, and calls the core to rank its rows and cells."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from geosieve import _core
from geosieve.errors import DataError
from geosieve.models.inputs import ModelInput
from geosieve.models.mahalanobis.bounds import Box, compute_default_bounds, expand_box, find_fits_outside_bounds
from geosieve.models.mahalanobis.failures import FailureKind, GroupFailure, find_degenerate_groups
from geosieve.models.mahalanobis.least_squares import LeastSquaresFit, Prediction
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.progress import ProgressCallback
from geosieve.utils.value_class import value_class

if TYPE_CHECKING:
    from geosieve._core.mahalanobis import BusSettings, KeptDraws, LevelRecord, SamplerStatistics

# A large group gets fewer draws, so that row_count × draw_count stays at this budget down to `min_draw_count`.
_ROW_DRAW_BUDGET = 2**28


@value_class
class SamplingSettings:
    """How the posterior is sampled.

    Attributes:
        bus_settings: None selects the exact sampler.
        box: The user's bounds, from `normalize_box`. None derives them from the fit.
        return_draws: Return some of the posterior draws.
    """

    bus_settings: BusSettings | None
    box: Box | None
    min_draw_count: int
    max_draw_count: int
    return_draws: bool


@value_class
class Ranking:
    """The model's output, in the row order and on the scale of its input. NaN marks what was not assessed."""

    row_probability: FloatArray  # (row_count,)
    cell_share: FloatArray  # (row_count, D)
    mean: FloatArray  # (row_count, D)
    prediction: Prediction
    covariance: FloatArray  # (group_count, D, D)
    is_fit_outside_bounds: BoolArray  # (group_count,)
    statistics: SamplerStatistics
    levels_by_group: Mapping[int, Sequence[LevelRecord]]
    failure_by_group: Mapping[int, GroupFailure]
    posterior: Mapping[str, FloatArray] | None  # "beta" and "sigma", each (chain_count, draw_count, group_count, ...)


def find_usable_cells(data: ModelInput) -> BoolArray:
    """Return a mask of the observed cells of the rows whose trend values are known."""
    return np.asarray(~np.isnan(data.y) & ~np.isnan(data.trend).any(axis=1, keepdims=True))


def get_min_row_count(data: ModelInput, variable_count: int) -> int:
    """Return p + D + 1, the number of complete rows that a proper posterior needs."""
    term_count: int = data.trend.shape[1] + 1
    return term_count + variable_count + 1


def select_variables(data: ModelInput) -> BoolArray:
    """Return a (group_count, D) mask: each group's most complete variables, as many as leave enough complete rows."""
    is_usable, group_index_by_row = find_usable_cells(data), _get_group_index_by_row(data)
    order = np.argsort(-_sum_by_group(is_usable, group_index_by_row, data.group_count), axis=1, kind="stable")
    is_complete = np.logical_and.accumulate(np.take_along_axis(is_usable, order[group_index_by_row], axis=1), axis=1)
    min_row_counts = [get_min_row_count(data, count) for count in range(1, data.y.shape[1] + 1)]
    has_enough_rows = _sum_by_group(is_complete, group_index_by_row, data.group_count) >= min_row_counts
    return np.take_along_axis(has_enough_rows, np.argsort(order, axis=1), axis=1)


def validate_variable_count(variable_count: int, *, uses_bus: bool) -> None:
    """Raise `DataError` if one group has more variables than the sampler takes."""
    if variable_count > _core.mahalanobis.MAX_VARIABLES:
        raise DataError(
            f"method='mahalanobis' takes at most {_core.mahalanobis.MAX_VARIABLES} variables; got {variable_count}. "
            "Select fewer with variables."
        )
    if uses_bus and variable_count > _core.mahalanobis.BUS_MAX_VARIABLES:
        raise DataError(
            f"sampler='bus' takes at most {_core.mahalanobis.BUS_MAX_VARIABLES} variables; got {variable_count}. "
            "Use sampler='exact', which draws from the same posterior."
        )


def rank_rows(
    data: ModelInput,
    is_variable_selected: BoolArray,
    settings: SamplingSettings,
    *,
    seed: int,
    thread_count: int | None,
    progress: ProgressCallback | None,
) -> Ranking:
    """Run the method on the complete rows of each group, with the variables that are selected for that group."""
    (row_count, variable_count), group_count = data.y.shape, data.group_count
    term_count = data.trend.shape[1] + 1
    group_index_by_row = _get_group_index_by_row(data)
    is_cell_selected = is_variable_selected[group_index_by_row]
    is_complete = (find_usable_cells(data) | ~is_cell_selected).all(axis=1) & is_cell_selected.any(axis=1)
    fitted_groups = group_index_by_row[is_complete]
    row_counts = np.bincount(fitted_groups, minlength=group_count)
    group_offsets = np.cumulative_sum(row_counts, include_initial=True).astype(np.uintp)

    # The default bounds apply to the centered trend, which makes them independent of its units. The user's do not.
    trend_center = np.zeros((group_count, term_count - 1))
    if settings.box is None:
        trend_sums = _sum_by_group(data.trend[is_complete], fitted_groups, group_count)
        trend_center = trend_sums / np.maximum(row_counts, 1)[:, None]
    design = np.column_stack([np.ones(row_count), data.trend - trend_center[group_index_by_row]])
    fitted_y: FloatArray = np.where(is_cell_selected[is_complete], data.y[is_complete], 0.0)
    rows = np.hstack([design[is_complete], fitted_y])
    factors = _core.mahalanobis.compute_factors(
        rows=rows, group_offsets=group_offsets, term_count=term_count, thread_count=thread_count
    )
    failures = find_degenerate_groups(factors, is_variable_selected)
    fit = LeastSquaresFit(factors, row_counts, _exclude_failed_groups(is_variable_selected, failures))

    if settings.box is None:
        bounds = compute_default_bounds(fit)
    else:
        bounds = expand_box(settings.box, group_count, term_count, variable_count)
    draw_counts = np.clip(_ROW_DRAW_BUDGET // fit.row_counts, settings.min_draw_count, settings.max_draw_count)
    output = _core.mahalanobis.sample_groups(
        {
            "rows": rows,
            "group_offsets": group_offsets,
            "factors": fit.factor,
            "is_variable_used": fit.is_variable_used,
            "lower_bounds": bounds.lower,
            "upper_bounds": bounds.upper,
            "stream_keys": data.stream_keys,
            "draw_counts": draw_counts.astype(np.uintp),
        },
        bus_settings=settings.bus_settings,
        return_draws=settings.return_draws,
        seed=seed,
        thread_count=thread_count,
        progress=progress,
    )
    for group, failure in output["failure_by_group"].items():
        kind = FailureKind.NOT_CONVERGED if failure["is_convergence_failure"] else FailureKind.REJECTED_BY_SAMPLER
        failures[group] = GroupFailure(kind=kind, cause=failure["cause"])
    is_variable_used = _exclude_failed_groups(is_variable_selected, failures)
    is_cell_used = is_variable_used[group_index_by_row]

    row_probability, cell_share = np.full(row_count, np.nan), np.full(data.y.shape, np.nan)
    row_probability[is_complete], cell_share[is_complete] = output["row_probability"], output["cell_share"]
    posterior = None
    if settings.return_draws:
        posterior = _assemble_posterior(output["draws_by_group"], is_variable_used, trend_center)
    return Ranking(
        row_probability=row_probability,
        cell_share=cell_share,
        mean=np.where(is_cell_used, fit.predict_mean(design, group_index_by_row), np.nan),
        prediction=_predict_cells(data, fit, design, rows, is_complete, is_cell_used),
        covariance=np.where(is_variable_used[:, :, None] & is_variable_used[:, None, :], fit.covariance, np.nan),
        is_fit_outside_bounds=find_fits_outside_bounds(fit, bounds),
        statistics=output["statistics"],
        levels_by_group=output["levels_by_group"],
        failure_by_group=failures,
        posterior=posterior,
    )


def _predict_cells(
    data: ModelInput,
    fit: LeastSquaresFit,
    design: FloatArray,
    fitted_rows: FloatArray,
    is_complete: BoolArray,
    is_cell_used: BoolArray,
) -> Prediction:
    """Predict the cells of the complete rows, and the invalid cells of the other rows."""
    group_index_by_row = _get_group_index_by_row(data)
    expected, half_width = np.full((2, *data.y.shape), np.nan)
    prediction = fit.predict_leave_one_out(fitted_rows, group_index_by_row[is_complete])
    expected[is_complete], half_width[is_complete] = prediction.expected, prediction.half_width

    is_invalid = data.status == CellStatus.INVALID
    has_trend = ~np.isnan(data.trend).any(axis=1)
    needs_imputation = is_invalid.any(axis=1) & ~is_complete & is_cell_used.any(axis=1) & has_trend
    if needs_imputation.any():
        rows = np.hstack([design[needs_imputation], data.y[needs_imputation]])
        prediction = fit.predict_missing(rows, group_index_by_row[needs_imputation])
        expected[needs_imputation], half_width[needs_imputation] = prediction.expected, prediction.half_width
    expected[~(is_cell_used & (is_complete[:, None] | is_invalid))] = np.nan
    return Prediction(expected=expected, half_width=half_width)


def _assemble_posterior(
    draws_by_group: Mapping[int, KeptDraws], is_variable_used: BoolArray, trend_center: FloatArray
) -> dict[str, FloatArray]:
    """Combine the groups' draws, with NaN for unused variables, and convert β to the uncentered trend."""
    (group_count, variable_count), term_count = is_variable_used.shape, trend_center.shape[1] + 1
    draw_shape = _core.mahalanobis.KEPT_CHAIN_COUNT, _core.mahalanobis.CHAIN_LENGTH
    beta = np.full((*draw_shape, group_count, term_count, variable_count), np.nan)
    sigma = np.full((*draw_shape, group_count, variable_count, variable_count), np.nan)
    for group, draws in draws_by_group.items():
        columns = np.flatnonzero(is_variable_used[group])
        beta[:, :, group][..., columns] = draws["beta"].reshape(*draw_shape, term_count, -1)
        sigma[:, :, group][..., columns[:, None], columns] = draws["sigma"].reshape(*draw_shape, len(columns), -1)
    beta[..., 0, :] -= np.einsum("st,cdstv->cdsv", trend_center, beta[..., 1:, :])
    return {"beta": beta, "sigma": sigma}


def _exclude_failed_groups(is_variable_used: BoolArray, failures: Mapping[int, GroupFailure]) -> BoolArray:
    remaining = is_variable_used.copy()
    remaining[list(failures)] = False
    return remaining


def _get_group_index_by_row(data: ModelInput) -> IntArray:
    return np.repeat(np.arange(data.group_count), np.diff(data.group_offsets))


def _sum_by_group(values: FloatArray | BoolArray, group_index_by_row: IntArray, group_count: int) -> FloatArray:
    """Return the sum of each column within each group, of shape (group_count, column_count)."""
    sums = [np.bincount(group_index_by_row, column, group_count) for column in values.T]
    return np.array(sums, dtype=float).reshape(-1, group_count).T
