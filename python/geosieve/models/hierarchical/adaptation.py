"""Adapts learned parameters to the user's data: to further columns, and to the sites of an archive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geosieve._core.hierarchical import score_cells
from geosieve.models.hierarchical.inputs import GroundInput
from geosieve.models.hierarchical.parameters import INTERCEPT_TERM, MEAN, NOISE_SCALE, Parameters, QuantityParameters
from geosieve.utils.array_types import FloatArray, IntArray

# The scatter of a column with no learned parameters is a guess that is worth this many of a site's cells.
_FALLBACK_VARIANCE_WEIGHT = 3.0
_FALLBACK_NOISE_SHARE = 0.25
_MIN_FALLBACK_STD = 0.05
# A column that scatters more than this on a log scale, as permeability does, spans unit factors by nature.
_MAX_UNIT_TEST_STD = 0.8
# Refinement scores at most this many cells, and of one site at most the second number, so that its cost is small.
_MAX_REFINEMENT_CELL_COUNT = 4000
_MAX_SITE_CELL_COUNT = 100
# The learned level and scatter of a quantity are worth this many of the archive's sites, and change only if the
# mean over the sites is this many squared standard errors from them.
_PRIOR_SITE_COUNT = 2.0
_MIN_SQUARED_Z_SCORE = 6.0
# A site with this many values of a quantity counts as half a site.
_HALF_WEIGHT_CELL_COUNT = 4.0


def append_quantities(
    parameters: Parameters, quantities: Sequence[QuantityParameters], samples: Sequence[FloatArray]
) -> Parameters:
    """Add quantities that have no learned parameters, given finite values of each on its model scale.

    Each is independent of the others. It takes its level and scatter from its values, and divides the variance among
    the components as the learned quantities do on average.
    """
    if not quantities:
        return parameters
    old_count, added_count = len(parameters.quantities), len(quantities)
    variances = np.diagonal(parameters.covariances, axis1=1, axis2=2)
    shares = (1 - _FALLBACK_NOISE_SHARE) * (variances / variances.sum(axis=0)).mean(axis=1)
    coefficients = np.pad(parameters.coefficients, [(0, added_count), (0, 0), (0, 0)])
    covariances = np.pad(parameters.covariances, [(0, 0), (0, added_count), (0, added_count)])
    first_family = 1 + max(quantity.family for quantity in parameters.quantities)
    added = []
    for index, (quantity, values) in enumerate(zip(quantities, samples, strict=True), old_count):
        center = np.median(values) if len(values) else 0.0
        # The term in 1 / n widens the scatter of a few values.
        spread = 1.4826 * np.median(np.abs(values - center)) if len(values) else 0.0
        std = max(float(spread) + 1 / max(len(values), 1), _MIN_FALLBACK_STD)
        intercepts = coefficients[index, parameters.terms.index(INTERCEPT_TERM)]
        intercepts[[MEAN, NOISE_SCALE]] = center, np.log(std * _FALLBACK_NOISE_SHARE**0.5)
        covariances[:, index, index] = shares * std**2
        unit_factors = quantity.unit_factors if std < _MAX_UNIT_TEST_STD else ()
        added.append(
            replace(
                quantity,
                family=first_family + index,
                unit_factors=unit_factors,
                typical_std=0.4 * std,
                variance_weight=_FALLBACK_VARIANCE_WEIGHT,
            )
        )
    return replace(
        parameters, quantities=[*parameters.quantities, *added], coefficients=coefficients, covariances=covariances
    )


def refine_parameters(
    parameters: Parameters, ground: GroundInput, site_ranks: IntArray, thread_count: int | None
) -> Parameters:
    """Move each quantity's level and scatter toward those of the sites, by one step of empirical Bayes.

    `site_ranks` has a distinct number for each site code. It decides which sites are used if there are many.
    """
    ground = ground.select_cells(_select_refinement_cells(ground, site_ranks))
    scores = score_cells(ground, parameters, thread_count=thread_count)
    is_used = (scores["probability"] < 0.5) & (ground.bound_side == 0)
    quantity_count = len(parameters.quantities)
    keys = site_ranks[ground.site[ground.row_index]] * quantity_count + ground.quantity_index
    distinct_keys, key_indices, counts = np.unique(keys[is_used], return_inverse=True, return_counts=True)
    quantity_by_key, weights = distinct_keys % quantity_count, counts / (counts + _HALF_WEIGHT_CELL_COUNT)

    def average_over_sites(values: FloatArray) -> FloatArray:
        site_means = np.bincount(key_indices, values[is_used], len(counts)) / counts
        total_weights = np.bincount(quantity_by_key, weights, quantity_count) + _PRIOR_SITE_COUNT
        sums = np.bincount(quantity_by_key, weights * site_means, quantity_count)
        # The positive-part rule of James and Stein keeps a learned value that the sites do not clearly contradict.
        null_variances = np.bincount(quantity_by_key, (weights * site_means) ** 2, quantity_count)
        evidence = np.maximum(1 - _MIN_SQUARED_Z_SCORE * null_variances / np.maximum(sums**2, 1e-12), 0)
        return np.asarray(evidence * sums / total_weights)

    variance_factors = np.array([quantity.variance_factor for quantity in parameters.quantities])
    log_ratios = np.log(scores["variance_ratio"] / variance_factors[ground.quantity_index])
    coefficients = parameters.coefficients.copy()
    intercepts = coefficients[:, parameters.terms.index(INTERCEPT_TERM)]
    intercepts[:, MEAN] += average_over_sites(ground.value - scores["prior_mean"])
    intercepts[:, MEAN + 1 :] += 0.5 * average_over_sites(log_ratios)[:, None]
    # The rounding is that of the prior's file, so that a saved prior gives the same scores.
    return replace(parameters, coefficients=coefficients.round(4))


def _select_refinement_cells(ground: GroundInput, site_ranks: IntArray) -> IntArray:
    """Return the first cells, by hole and depth, of the first sites by rank."""
    rows = ground.row_index
    ranks = site_ranks[ground.site[rows]]
    order = np.lexsort([ground.value, ground.quantity_index, ground.depth[rows], ground.hole[rows], ranks])
    position_in_site = np.arange(len(order)) - np.searchsorted(ranks[order], ranks[order])
    return order[position_in_site < _MAX_SITE_CELL_COUNT][:_MAX_REFINEMENT_CELL_COUNT]
