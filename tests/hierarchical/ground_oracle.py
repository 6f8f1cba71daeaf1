"""A small hierarchical model written out in NumPy, as a reference for the core."""

from itertools import product

import numpy as np
from scipy import stats

from geosieve._core.hierarchical import DISTANCE_NAMES
from geosieve.models.hierarchical.inputs import GroundInput
from geosieve.models.hierarchical.parameters import Parameters, QuantityParameters

MEANS = np.array([3.0, 4.0])
NOISE_STDS = np.array([0.08, 0.12])
SITE_COVARIANCE = np.array([[0.04, -0.01], [-0.01, 0.05]])
HOLE_COVARIANCE = np.array([[0.03, -0.02], [-0.02, 0.04]])
SAMPLE_COVARIANCE = np.array([[0.02, 0.012], [0.012, 0.02]])
DEPTH_SCALE = 3.0
TYPICAL_STD = 0.16
TAIL_PROBABILITY, TAIL_MEAN, TAIL_STD = 0.08, -0.4, 1.5
ERROR_LOCATIONS = np.array([0.5, 0.75, 1.1, 1.6, 2.3, 4.6, 6.9])


def create_parameters(**changes):
    """Two quantities with normal noise and a known variance, unless `changes` says otherwise."""
    quantity_settings = {
        "typical_std": TYPICAL_STD,
        "variance_weight": changes.pop("variance_weight", 1e8),
        "tail_probability": changes.pop("tail_probability", TAIL_PROBABILITY),
        "tail_mean": TAIL_MEAN,
        "tail_std": TAIL_STD,
    }
    decay_rates = np.zeros((3, len(DISTANCE_NAMES)))
    decay_rates[1, DISTANCE_NAMES.index("depth")] = 1 / DEPTH_SCALE
    settings = {
        "quantities": [QuantityParameters(name=name, **quantity_settings) for name in ("first", "second")],
        "terms": ["intercept"],
        "coefficients": np.column_stack([MEANS, np.zeros((2, 2)), np.log(NOISE_STDS)])[:, None, :],
        "component_keys": [[], ["hole"], ["sample"]],
        "covariances": np.array([SITE_COVARIANCE, HOLE_COVARIANCE, SAMPLE_COVARIANCE]),
        "decay_rates": decay_rates,
        "degrees_of_freedom": 1e6,
    }
    return Parameters(**settings | changes)


def create_input(hole, depth, quantity_index, value, site=0, bound_side=0):
    """One row for each cell. Cells at one depth of one hole are of one sample."""
    count = len(value)
    unknown, no_length = np.full(count, -1), np.full(count, np.nan)
    return GroundInput(
        site=np.zeros(count, int) + site,
        hole=np.asarray(hole),
        sample=np.unique(depth, return_inverse=True)[1],
        depth=np.asarray(depth, float),
        row_index=np.arange(count),
        quantity_index=np.asarray(quantity_index),
        value=np.asarray(value, float),
        bound_side=np.zeros(count, int) + bound_side,
        texts=[],
        **dict.fromkeys(["stratum", "description", "specimen_description", "sample_type", "test_type"], unknown),
        **dict.fromkeys(["elevation", "easting", "northing", "layer_top", "layer_base"], no_length),
    )


def compute_covariance(hole, depth, quantity_index):
    pairs = np.ix_(quantity_index, quantity_index)
    same_hole, distance = np.equal.outer(hole, hole), np.abs(np.subtract.outer(depth, depth))
    within_hole = HOLE_COVARIANCE[pairs] * np.exp(-distance / DEPTH_SCALE) + SAMPLE_COVARIANCE[pairs] * (distance == 0)
    noise = np.diag(NOISE_STDS[quantity_index] ** 2 + (TYPICAL_STD / 4) ** 2)
    return SITE_COVARIANCE[pairs] + same_hole * within_hole + noise


def compute_local_scales(covariance):
    return np.sqrt(TYPICAL_STD / np.sqrt(np.diag(np.linalg.inv(covariance))))


def compute_error_density(residual, std, weights):
    scales = np.hypot(0.15 * ERROR_LOCATIONS, std)
    narrow = sum(stats.t.pdf(residual, 15, sign * ERROR_LOCATIONS, scales) for sign in (-1, 1)) / 2
    return weights[0] * stats.t.pdf(residual, 3, scale=np.hypot(1, 1.5 * std)) + narrow @ weights[2:]


def enumerate_error_probabilities(hole, depth, quantity_index, value, parameters):
    """Sum over the three states of every cell: correct, correct with wide noise, and wrong."""
    covariance, residual = compute_covariance(hole, depth, quantity_index), value - MEANS[quantity_index]
    scales, rate = compute_local_scales(covariance), parameters.error_rate
    priors = np.array([(1 - rate) * (1 - TAIL_PROBABILITY), (1 - rate) * TAIL_PROBABILITY, rate])
    all_states = np.array(list(product(range(3), repeat=len(value))))
    weights = priors[all_states].prod(axis=1)
    for index, states in enumerate(all_states):
        correct, is_wide = np.flatnonzero(states < 2), states == 1
        centered = (residual - is_wide * TAIL_MEAN * scales)[correct]
        marginal = (covariance + np.diag(is_wide * (TAIL_STD * scales) ** 2))[np.ix_(correct, correct)]
        precision = np.linalg.inv(marginal)
        weights[index] *= np.exp(-centered @ precision @ centered / 2) / np.sqrt(np.linalg.det(2 * np.pi * marginal))
        for wrong in np.flatnonzero(states == 2):
            gain = covariance[wrong, correct] @ precision
            std = np.sqrt(covariance[wrong, wrong] - gain @ covariance[wrong, correct])
            weights[index] *= compute_error_density(residual[wrong] - gain @ centered, std, parameters.error_weights)
    return weights @ (all_states == 2) / weights.sum()


def draw_sites(site_count, parameters, rng):
    """Return sites of 3 holes with 5 samples each, drawn from the model, and which cells are wrong."""
    hole, depth, quantity_index = (axis.ravel() for axis in np.meshgrid(range(3), 1.5 * np.arange(1, 6), range(2)))
    covariance, shape = compute_covariance(hole, depth, quantity_index), (site_count, len(hole))
    value = rng.multivariate_normal(MEANS[quantity_index], covariance, site_count)
    is_error = rng.random(shape) < parameters.error_rate
    is_wide = ~is_error & (rng.random(shape) < TAIL_PROBABILITY)
    value += is_wide * compute_local_scales(covariance) * rng.normal(TAIL_MEAN, TAIL_STD, shape)
    component = rng.choice(len(parameters.error_weights), shape, p=parameters.error_weights)
    narrow = ERROR_LOCATIONS[np.maximum(component - 2, 0)] * rng.choice([-1, 1], shape) * rng.normal(1, 0.15, shape)
    value += is_error * np.where(component == 0, rng.standard_t(3, shape), narrow)
    site = np.repeat(np.arange(site_count), len(hole))
    layout = (np.tile(array, site_count) for array in (hole, depth, quantity_index))
    return create_input(*layout, value.ravel(), site), is_error.ravel()
