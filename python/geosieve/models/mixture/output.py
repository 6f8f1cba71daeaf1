"""The output of the mixture's sampler, and how that of several fits of one group is merged."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from geosieve.models.mixture.partitions import Partitions
from geosieve.models.mixture.views import Views
from geosieve.utils.array_types import FloatArray, IntArray, StatusArray
from geosieve.utils.value_class import value_class


class ShiftKind(IntEnum):
    """The cause of a shift that several cells share. The core uses the codes 0 to 4."""

    NONE = 0
    FACTOR = 1
    """Part of a group's column is wrong by a common factor."""
    CLUSTER = 2
    """A small cluster of rows is far from the others."""
    POPULATION = 3
    """The rows are a second population."""
    LAYER = 4
    """Several boreholes show the shift at the same depth."""
    STRATUM_COLUMN = 5
    """A stratum's whole column is wrong, by comparison with the site's other strata."""
    SITE_COLUMN = 6
    """A site's whole column is wrong, by comparison with the prior."""


@value_class
class MixtureOutput:
    """The posterior on the model's scale. Rows follow the `ModelInput`, and NaN marks what was not assessed."""

    # (row_count, variable_count + trend_term_count)
    cell_probability: FloatArray
    cell_mean: FloatArray  # The mean of the true value
    cell_std: FloatArray
    cell_mcse: FloatArray  # The Monte Carlo standard error of the probability
    # (row_count, variable_count)
    shift_kind: StatusArray  # `ShiftKind` codes
    shift_offset: FloatArray
    # (row_count,)
    row_error_probability: FloatArray
    other_soil_probability: FloatArray
    # (group_count,)
    outlier_rate_mean: FloatArray  # The rate of errors that share no shift
    outlier_rate_std: FloatArray
    sweep_count: IntArray
    max_mcse: FloatArray
    # (group_count, variable_count)
    level: FloatArray  # The median, at the center of the trend
    level_offset: FloatArray  # The group's level minus the prior's
    level_offset_std: FloatArray  # The prior's standard deviation of that offset
    # Empty without draws
    fitted_mean: FloatArray  # (row_count, variable_count)
    beta: FloatArray  # (group_count, chain_count, draw_count, 1 + trend_term_count, variable_count)
    sigma: FloatArray  # (group_count, chain_count, draw_count, variable_count, variable_count)


def merge_partitions(output: MixtureOutput, partitions: Partitions) -> MixtureOutput:
    """Averaging the partitions' draws gives draws from the whole group's posterior (Scott et al., 2016)."""
    rows = np.argsort(partitions.source_rows)
    _, first_partitions, partition_counts = np.unique(partitions.source_groups, return_index=True, return_counts=True)

    def average(values: FloatArray) -> FloatArray:
        counts = np.add.reduceat(~np.isnan(values), first_partitions, dtype=np.float32)
        return np.add.reduceat(np.nan_to_num(values), first_partitions) / np.where(counts > 0, counts, np.nan)

    return MixtureOutput(
        cell_probability=output.cell_probability[rows],
        cell_mean=output.cell_mean[rows],
        cell_std=output.cell_std[rows],
        cell_mcse=output.cell_mcse[rows],
        shift_kind=output.shift_kind[rows],
        shift_offset=output.shift_offset[rows],
        row_error_probability=output.row_error_probability[rows],
        other_soil_probability=output.other_soil_probability[rows],
        outlier_rate_mean=average(output.outlier_rate_mean),
        outlier_rate_std=(average(output.outlier_rate_std) / np.sqrt(partition_counts)).astype(np.float32),
        sweep_count=np.maximum.reduceat(output.sweep_count, first_partitions),
        max_mcse=np.fmax.reduceat(output.max_mcse, first_partitions),
        level=average(output.level),
        level_offset=average(output.level_offset),
        level_offset_std=average(output.level_offset_std),
        fitted_mean=output.fitted_mean[rows] if len(output.fitted_mean) else output.fitted_mean,
        beta=average(output.beta),
        sigma=average(output.sigma),
    )


def merge_views(output: MixtureOutput, views: Views, row_count: int) -> MixtureOutput:
    """Take each variable's results from the view that targets it. Σ has zeros between the targets of two views."""
    variable_count, rows = views.is_target.shape[1], views.source_rows
    is_target_cell = np.repeat(views.is_target, np.diff(views.model_input.group_offsets), axis=0)
    view_rows, columns = np.nonzero(is_target_cell)
    first_views = np.unique(views.source_groups, return_index=True)[1]
    # A row's trend gets the results of the view in which it is most probably wrong.
    trend_probability = np.nan_to_num(output.cell_probability[:, variable_count:], nan=-1).max(axis=1, initial=-1)
    by_trend_probability = np.argsort(trend_probability, kind="stable")

    def merge_cells[T: np.generic](values: NDArray[T], fill_value: float = np.nan) -> NDArray[T]:
        merged = np.full((row_count, values.shape[1]), fill_value, values.dtype)
        merged[rows[view_rows], columns] = values[view_rows, columns]
        merged[rows[by_trend_probability], variable_count:] = values[by_trend_probability, variable_count:]
        return merged

    def merge_rows(values: FloatArray) -> FloatArray:
        merged = np.full(row_count, np.nan, values.dtype)
        np.fmax.at(merged, rows, values)
        return merged

    def merge_variables(values: FloatArray) -> FloatArray:
        is_target = np.expand_dims(views.is_target, tuple(range(1, values.ndim - 1)))
        return np.fmax.reduceat(np.where(is_target, values, np.nan), first_views)

    is_assessed = is_target_cell & ~np.isnan(output.cell_probability[:, :variable_count])
    value_counts = np.add.reduceat(is_assessed.sum(axis=1), views.model_input.group_offsets[:-1])
    group_value_counts = np.add.reduceat(value_counts, first_views)

    def average(values: FloatArray) -> FloatArray:
        sums = np.add.reduceat(np.nan_to_num(values) * value_counts, first_views)
        return sums / np.where(group_value_counts > 0, group_value_counts, np.nan)

    sigma = merge_variables(np.where(views.is_target[:, None, None, :, None], output.sigma, np.nan))
    has_variance = ~np.isnan(np.diagonal(sigma, axis1=-2, axis2=-1))
    return MixtureOutput(
        cell_probability=merge_cells(output.cell_probability),
        cell_mean=merge_cells(output.cell_mean),
        cell_std=merge_cells(output.cell_std),
        cell_mcse=merge_cells(output.cell_mcse),
        shift_kind=merge_cells(output.shift_kind, ShiftKind.NONE),
        shift_offset=merge_cells(output.shift_offset, 0),
        row_error_probability=merge_rows(output.row_error_probability),
        other_soil_probability=merge_rows(output.other_soil_probability),
        outlier_rate_mean=average(output.outlier_rate_mean),
        outlier_rate_std=average(output.outlier_rate_std),
        sweep_count=np.maximum.reduceat(output.sweep_count, first_views),
        max_mcse=np.fmax.reduceat(output.max_mcse, first_views),
        level=merge_variables(output.level),
        level_offset=merge_variables(output.level_offset),
        level_offset_std=merge_variables(output.level_offset_std),
        fitted_mean=merge_cells(output.fitted_mean) if len(output.fitted_mean) else output.fitted_mean,
        beta=merge_variables(output.beta),
        sigma=np.where(has_variance[..., None] & has_variance[..., None, :], np.nan_to_num(sigma), np.nan),
    )
