"""The mixture's posterior of each cell, in the rows and columns of the table."""

import copy

import numpy as np

from geosieve.models.mixture.column_offsets import ColumnOffsets
from geosieve.models.mixture.output import MixtureOutput, ShiftKind
from geosieve.preprocessing.data import PreparedData
from geosieve.utils.array_types import FloatArray, StatusArray
from geosieve.utils.value_class import value_class


@value_class
class CellPosteriors:
    """On the model's scale. The first three arrays have every model column, and the last two only the variables."""

    probability: FloatArray
    mean: FloatArray
    std: FloatArray
    shift_kind: StatusArray
    shift_offset: FloatArray


def arrange_cells(data: PreparedData, output: MixtureOutput) -> CellPosteriors:
    """Put the sampler's output in the rows and columns of `data.values`."""
    model_input, variable_count = data.model_input, len(data.variables)

    def arrange(array: FloatArray) -> FloatArray:
        array = model_input.restore_input_order(array)
        if array.shape == data.values.shape:
            return array.astype(float)
        # The groups follow different trends, so each row's trend entry goes to the column that it came from.
        arranged = np.full(data.values.shape, np.nan)
        arranged[:, :variable_count] = array[:, :variable_count]
        arranged[np.arange(len(array)), data.get_trend_column_indices()] = array[:, variable_count]
        return arranged

    probability, mean, std = arrange(output.cell_probability), arrange(output.cell_mean), arrange(output.cell_std)
    if (term_count := model_input.trend.shape[1]) > 1:
        # The sampler has one indicator for all trend columns. It is assigned to the one with the largest residual.
        residual = np.abs(model_input.restore_input_order(model_input.trend) - mean[:, variable_count:])
        z_scores = np.nan_to_num(residual / np.maximum(std[:, variable_count:], 1e-30))
        probability[:, variable_count:] *= z_scores.argmax(axis=1)[:, None] == np.arange(term_count)
    return CellPosteriors(
        probability=probability,
        mean=mean,
        std=std,
        shift_kind=model_input.restore_input_order(output.shift_kind),
        shift_offset=model_input.restore_input_order(output.shift_offset),
    )


def apply_column_offsets(data: PreparedData, cells: CellPosteriors, offsets: ColumnOffsets) -> CellPosteriors:
    """Give the cells of a suspect column its probability, and those of a wrong one their value without the offset."""
    if not offsets.probability.any():
        return cells
    cells, groups = copy.deepcopy(cells), data.grouping.group_index_by_row
    for column in np.flatnonzero(offsets.probability.any(axis=0)).tolist():
        rows = np.flatnonzero((offsets.probability[groups, column] > 0) & ~np.isnan(cells.probability[:, column]))
        column_probability, own_probability = offsets.probability[groups[rows], column], cells.probability[rows, column]
        cells.probability[rows, column] = np.maximum(own_probability, column_probability)
        is_wrong = column_probability > 0.5
        rows, is_inlier = rows[is_wrong], own_probability[is_wrong] < 0.5
        cell, group = (rows, column), (groups[rows], column)
        value = data.scales[data.variables[column]].forward(np.fmax(data.values[cell], data.limit[cell]))
        # The sampler compares one or two values with the prior, and has then already removed the offset from its mean.
        is_restored = np.abs(value - offsets.offset[group] - cells.mean[cell]) < np.abs(offsets.offset[group]) / 2
        cells.mean[cell] = np.where(is_inlier | is_restored, value, cells.mean[cell]) - offsets.offset[group]
        cells.std[cell] = offsets.offset_std[group]
        cells.shift_kind[cell] = np.where(offsets.is_site_wide[group], ShiftKind.SITE_COLUMN, ShiftKind.STRATUM_COLUMN)
        cells.shift_offset[cell] = offsets.offset[group]
    return cells
