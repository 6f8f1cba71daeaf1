"""The uniform prior: a box of bounds on β and on L, the Cholesky factor of Σ."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from geosieve.errors import DataError
from geosieve.models.mahalanobis.least_squares import LeastSquaresFit
from geosieve.utils.array_types import BoolArray, FloatArray
from geosieve.utils.value_class import value_class

type Box = Mapping[str, Sequence[ArrayLike]] | Sequence[float]

# In residual standard deviations. Bounds this wide truncate a negligible part of the posterior.
_DEFAULT_HALF_WIDTH = 10.0
_BOX_KEYS = {"beta", "diagonal", "off_diagonal"}
_USAGE = (
    "Use box=(5, 2) for β within ±5 and L within ±2, or give a lower and an upper bound for each key, "
    'as in box={"beta": (-5, 5), "diagonal": (0, 2), "off_diagonal": (-2, 2)}.'
)


@value_class
class Bounds:
    """Arrays of shape (group_count, p + D, D), with β above L. The upper triangle of L is ignored."""

    lower: FloatArray
    upper: FloatArray


def normalize_box(box: Box) -> Box:
    """Validate the structure of the user's `box`, and convert its bounds to floats and lists of floats."""
    with suppress(TypeError, ValueError):
        if not isinstance(box, Mapping):
            max_beta, max_cholesky = np.asarray(box, dtype=float)
            return [float(max_beta), float(max_cholesky)]
        if set(box) == _BOX_KEYS:
            return {
                key: [np.asarray(bound, dtype=float).tolist() for bound in (lower, upper)]
                for key, (lower, upper) in box.items()
            }
    raise DataError(f"Invalid box: {box!r}. {_USAGE}")


def expand_box(box: Box, group_count: int, term_count: int, variable_count: int) -> Bounds:
    """Apply a normalized `box` to every group. Each bound of a mapping is a number, or an array of its key's shape."""
    if not isinstance(box, Mapping):
        max_beta, max_cholesky = box
        box = {
            "beta": (-max_beta, max_beta),
            "diagonal": (0, max_cholesky),
            "off_diagonal": (-max_cholesky, max_cholesky),
        }
    beta = _broadcast_bounds(box, "beta", (term_count, variable_count))
    diagonal = _broadcast_bounds(box, "diagonal", (variable_count,))
    cholesky = _broadcast_bounds(box, "off_diagonal", (variable_count, variable_count))
    cholesky[:, *np.diag_indices(variable_count)] = diagonal
    bounds = np.concatenate([beta, cholesky], axis=1)
    lower, upper = bounds[:, _get_parameter_mask(term_count, variable_count)]
    if not (np.isfinite([lower, upper]).all() and (lower < upper).all() and diagonal.min() >= 0):
        raise DataError(
            "Invalid box: it needs finite bounds, each lower bound below its upper bound, "
            f"and no negative bound on the diagonal. {_USAGE}"
        )
    lower, upper = (np.broadcast_to(side, (group_count, *side.shape)) for side in bounds)
    return Bounds(lower=lower, upper=upper)


def compute_default_bounds(fit: LeastSquaresFit) -> Bounds:
    """Return bounds that scale with the fit on the centered trend, so that the result does not depend on units."""
    variable_count = fit.cholesky.shape[1]
    half_width = _DEFAULT_HALF_WIDTH * np.linalg.norm(fit.cholesky, axis=2)
    beta_half_width = fit.compute_coefficient_scales()[:, :, None] * half_width[:, None, :]
    cholesky_upper = np.repeat(half_width[:, :, None], variable_count, axis=2)
    cholesky_lower = -cholesky_upper * (1 - np.eye(variable_count))
    return Bounds(
        lower=np.hstack([fit.beta - beta_half_width, cholesky_lower]),
        upper=np.hstack([fit.beta + beta_half_width, cholesky_upper]),
    )


def find_fits_outside_bounds(fit: LeastSquaresFit, bounds: Bounds) -> BoolArray:
    """Return, for each group, whether its maximum-likelihood estimate violates a bound."""
    estimate, is_used = np.hstack([fit.beta, fit.cholesky]), fit.is_variable_used
    is_row_used = np.hstack([np.ones((len(is_used), fit.term_count), bool), is_used])
    is_parameter = _get_parameter_mask(fit.term_count, is_used.shape[1]) & is_row_used[:, :, None] & is_used[:, None, :]
    is_outside = (estimate < bounds.lower) | (estimate > bounds.upper)
    return np.asarray((is_outside & is_parameter).any(axis=(1, 2)))


def _get_parameter_mask(term_count: int, variable_count: int) -> BoolArray:
    """Return a (p + D, D) mask of β and the lower triangle of L."""
    return np.vstack([np.ones((term_count, variable_count), bool), np.tri(variable_count, dtype=bool)])


def _broadcast_bounds(box: Mapping[str, Sequence[ArrayLike]], key: str, shape: tuple[int, ...]) -> FloatArray:
    """Return the lower and upper bounds of `box[key]` as one array of shape (2, *shape)."""
    try:
        return np.stack([np.broadcast_to(np.asarray(bound, dtype=float), shape) for bound in box[key]])
    except ValueError:
        raise DataError(f"Invalid box: each bound of {key!r} must be a number or an array of shape {shape}.") from None
