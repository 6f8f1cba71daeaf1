"""Tests whether all of a group's values of one variable are wrong by a common factor."""

import numpy as np

from geosieve._core.mixture import MixturePrior
from geosieve.models.mixture.context import InputContext
from geosieve.models.mixture.output import MixtureOutput
from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# A site's column is tested only if its log offset exceeds this, and the prior was learned from this many sites.
_MIN_SITE_OFFSET = 1.8
_MIN_SITE_COUNT = 5
# Soils can differ by this much on a log scale, a factor of 30, and the strata of one site have this scale.
_MAX_NATURAL_OFFSET = 3.4
_BETWEEN_STRATUM_STD = 0.8
# A variable is typical of the other sites within this many of their standard deviations.
_MAX_TYPICAL_Z_SCORE = 3
_PRIOR_PROBABILITY = 0.01
_T8_PEAK_DENSITY = 0.3867
_LOG_10 = np.log(10)


@value_class
class ColumnOffsets:
    """Arrays of shape (group_count, variable_count).

    Attributes:
        probability: The probability that the column is wrong.
        offset: The shift that it then has, on the model's scale, with the standard deviation `offset_std`.
        is_site_wide: The reference is the prior, and not the site's other strata.
    """

    probability: FloatArray
    offset: FloatArray
    offset_std: FloatArray
    is_site_wide: BoolArray


def find_column_offsets(
    output: MixtureOutput,
    prior: MixturePrior,
    context: InputContext,
    site_index_by_group: IntArray,
    value_counts: IntArray,
) -> ColumnOffsets:
    """Compare each site with the prior, and each stratum with the others of its site.

    Args:
        value_counts: (group_count, variable_count): the number of values in each column.
    """
    site_offset = _compute_site_offsets(output, prior, site_index_by_group)
    stratum_offset = _compute_stratum_offsets(output, context, site_index_by_group, value_counts)
    is_site_wide = site_offset != 0
    offset = np.where(is_site_wide, site_offset, stratum_offset)
    std = np.where(is_site_wide, output.level_offset_std, _BETWEEN_STRATUM_STD).astype(float)
    probability, is_tested = np.zeros(offset.shape), offset != 0
    probability[is_tested] = _compute_error_probability(np.abs(offset[is_tested]), std[is_tested])
    # Among the plausible factors, a power of 1,000 is the most common, so it is tried last and takes precedence.
    snapped = offset
    for exponent_step in (1, 3):
        nearest = np.round(offset / (exponent_step * _LOG_10)) * exponent_step * _LOG_10
        is_plausible = np.array(context.is_logarithmic) & (nearest != 0) & (np.abs(offset - nearest) < 2.5 * std)
        snapped = np.where(is_plausible, nearest, snapped)
    return ColumnOffsets(probability=probability, offset=snapped, offset_std=std, is_site_wide=is_site_wide)


def _compute_site_offsets(output: MixtureOutput, prior: MixturePrior, sites: IntArray) -> FloatArray:
    """Return the offset from the prior that all strata of a site have, and 0 where it is too small to test."""
    offset = np.where(np.array(prior.site_counts) >= _MIN_SITE_COUNT, output.level_offset, np.nan).astype(float)
    lowest, highest = np.full((2, sites.max() + 1, offset.shape[1]), np.nan)
    np.fmin.at(lowest, sites, offset)
    np.fmax.at(highest, sites, offset)
    common = np.where(lowest > 0, lowest, np.minimum(highest, 0))[sites]
    # Another soil, such as peat, is unusual in several variables, and by less than most changes of unit.
    is_natural = np.abs(common) < _MAX_NATURAL_OFFSET
    is_unusual = is_natural & (np.abs(common) > _MAX_TYPICAL_Z_SCORE * output.level_offset_std)
    is_other_soil = is_natural & (is_unusual.sum(axis=1, keepdims=True) > is_unusual)
    is_tested: BoolArray = (np.abs(common) > _MIN_SITE_OFFSET) & ~is_other_soil & np.isfinite(offset)
    tested_offset: FloatArray = np.where(is_tested, common, 0)
    return tested_offset


def _compute_stratum_offsets(
    output: MixtureOutput, context: InputContext, sites: IntArray, value_counts: IntArray
) -> FloatArray:
    """Return the offset of a stratum with an atypical level from the site's largest typical one, and otherwise 0."""
    offsets = np.zeros(output.level.shape)
    if len(sites) == sites.max() + 1:
        return offsets
    for column, typical_range in enumerate(context.typical_ranges):
        if typical_range is None or not context.is_logarithmic[column]:
            continue
        level = output.level[:, column].astype(float)
        is_typical = (level >= typical_range[0]) & (level <= typical_range[1])
        typical_groups = np.flatnonzero(is_typical)
        by_size = typical_groups[np.lexsort([level[is_typical], value_counts[is_typical, column]])]
        reference = np.full(sites.max() + 1, np.nan)
        reference[sites[by_size]] = level[by_size]
        offset = level - reference[sites]
        offsets[:, column] = np.where(~is_typical & (np.abs(offset) > _MAX_NATURAL_OFFSET), offset, 0)
    return offsets


def _compute_error_probability(distance: FloatArray, scale: FloatArray) -> FloatArray:
    """Levels follow a t₈. Half of the wrong columns are off by 10, 100 or 1,000, and the rest by up to 10,000."""

    def compute_density(decades: int) -> FloatArray:
        density: FloatArray = _T8_PEAK_DENSITY * (1 + ((distance - decades * _LOG_10) / scale) ** 2 / 8) ** -4.5
        return density / scale

    power_of_ten_density = (compute_density(1) + compute_density(2) + compute_density(3)) / 12
    error_weight: FloatArray = _PRIOR_PROBABILITY * (power_of_ten_density + 1 / (4 * np.log(1e4)))
    return error_weight / (error_weight + compute_density(0))
