"""The maximum-likelihood fit of Y = Xβ + ε for many groups at once (Eqs. 8 and 9 of Xiao & He), and its predictions."""

import numpy as np

from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

# The largest temporary copy of the groups' matrices, in array elements.
_MAX_CHUNK_SIZE = 2**18
# The lower limit of 1 − leverage. A row that alone determines a coefficient then gets a finite, very wide interval.
_MIN_LEVERAGE_COMPLEMENT = 1e-9


@value_class
class Prediction:
    """The center and half-width of each cell's 95% prediction interval. Both have shape (row_count, D)."""

    expected: FloatArray
    half_width: FloatArray


class LeastSquaresFit:
    """Each group's fit, from the factor T = [[Rᵀ, 0], [β̂ᵀRᵀ, C]] of the cross-product matrix of [X, Y].

    Attributes:
        factor: T, with a row of the identity matrix for each column that a group does not use.
        beta: β̂ = (XᵀX)⁻¹XᵀY, of shape (group_count, p, D).
        covariance: Σ̂ = CCᵀ/N, of shape (group_count, D, D).
        cholesky: The Cholesky factor of `covariance`.
    """

    def __init__(self, factor: FloatArray, row_counts: IntArray, is_variable_used: BoolArray) -> None:
        p = factor.shape[1] - is_variable_used.shape[1]
        is_used = np.hstack([np.repeat(is_variable_used.any(axis=1, keepdims=True), p, axis=1), is_variable_used])
        self.term_count = p
        self.row_counts = np.maximum(row_counts, 1)
        self.is_variable_used = is_variable_used
        self.factor = np.where(is_used[:, :, None] & is_used[:, None, :], factor, np.eye(factor.shape[1]))
        self._inverse_factor = np.linalg.inv(self.factor)
        self.beta = (self.factor[:, p:, :p] @ self._inverse_factor[:, :p, :p]).mT
        self.cholesky = self.factor[:, p:, p:] / np.sqrt(self.row_counts)[:, None, None]
        self.covariance = self.cholesky @ self.cholesky.mT

    def compute_coefficient_scales(self) -> FloatArray:
        """Return the square root of the diagonal of N(XᵀX)⁻¹, of shape (group_count, p)."""
        inverse = self._inverse_factor[:, : self.term_count, : self.term_count]
        return np.asarray(np.linalg.norm(inverse, axis=1) * np.sqrt(self.row_counts)[:, None])

    def predict_mean(self, design: FloatArray, group_index_by_row: IntArray) -> FloatArray:
        """Return Xβ̂ for the rows of `design`."""
        return _multiply_by_group(design, self.beta, group_index_by_row)

    def predict_leave_one_out(self, rows: FloatArray, group_index_by_row: IntArray) -> Prediction:
        """Predict each cell of the fitted `rows`, [x, y], from the rest of its row, under a fit without that row."""
        variable_columns = self._inverse_factor[:, :, self.term_count :]
        whitened = _multiply_by_group(rows, self._inverse_factor.mT, group_index_by_row)
        precision = np.sum(variable_columns**2, axis=1)[group_index_by_row]
        residual = _multiply_by_group(whitened, variable_columns, group_index_by_row) / precision
        leverage = np.sum(whitened**2, axis=1, keepdims=True) - residual**2 * precision
        leverage_complement = np.maximum(1 - leverage, _MIN_LEVERAGE_COMPLEMENT)
        sum_of_squares = np.maximum(1 / precision - residual**2 / leverage_complement, 0)
        multiplier = _compute_interval_multiplier(self.row_counts - self.term_count - self.is_variable_used.sum(axis=1))
        return Prediction(
            expected=rows[:, self.term_count :] - residual / leverage_complement,
            half_width=multiplier[group_index_by_row, None] * np.sqrt(sum_of_squares / leverage_complement),
        )

    def predict_missing(self, rows: FloatArray, group_index_by_row: IntArray) -> Prediction:
        """Predict the NaN cells of `rows`, which were not fitted, from their other cells."""
        p = self.term_count
        is_used = np.hstack([np.ones((len(rows), p), bool), self.is_variable_used[group_index_by_row]])
        is_known = ~np.isnan(rows) & is_used
        factor = self.factor[group_index_by_row]
        cross_product = factor @ factor.mT
        known_block = np.where(is_known[:, :, None] & is_known[:, None, :], cross_product, np.eye(rows.shape[1]))
        known_cross_product = cross_product * is_known[:, :, None]
        known_values = np.where(is_known, rows, 0)[:, :, None]
        # One solve gives the regression coefficients of every column, and in its last column the row's leverage.
        solution = np.linalg.solve(known_block, np.concatenate([known_cross_product, known_values], axis=2))
        explained = np.sum(known_cross_product * solution[:, :, :-1], axis=1)
        sum_of_squares = np.maximum(np.diagonal(cross_product, axis1=1, axis2=2) - explained, 0)
        expected, leverage = np.split(np.sum(known_values * solution, axis=1), [-1], axis=1)
        multiplier = _compute_interval_multiplier(self.row_counts[group_index_by_row] - is_known.sum(axis=1))
        half_width = multiplier[:, None] * np.sqrt(sum_of_squares * (1 + leverage))
        return Prediction(expected=expected[:, p:], half_width=half_width[:, p:])


def approximate_t_quantile(degrees_of_freedom: IntArray) -> FloatArray:
    """Return the 97.5% quantile of Student's t, to a relative error of 0.13% (Abramowitz & Stegun 26.7.5).

    Importing SciPy for it would take longer than the analysis of a typical site.
    """
    series = np.polyval([1.58954, 2.55585, 2.82250, 2.37227, 1.959964], 1 / degrees_of_freedom)
    return np.select([degrees_of_freedom == 1, degrees_of_freedom == 2], [12.7062, 4.30265], series)


def _compute_interval_multiplier(degrees_of_freedom: IntArray) -> FloatArray:
    """Return the factor from the root of a residual sum of squares to the half-width of a 95% interval."""
    degrees_of_freedom = np.maximum(degrees_of_freedom, 1)
    return np.asarray(approximate_t_quantile(degrees_of_freedom) / np.sqrt(degrees_of_freedom))


def _multiply_by_group(rows: FloatArray, matrices: FloatArray, group_index_by_row: IntArray) -> FloatArray:
    """Multiply each row by its group's matrix."""
    product = np.empty((len(rows), matrices.shape[2]))
    chunk_row_count = max(_MAX_CHUNK_SIZE // matrices[0].size, 1)
    for start in range(0, len(rows), chunk_row_count):
        chunk = slice(start, start + chunk_row_count)
        product[chunk] = np.einsum("ni,nij->nj", rows[chunk], matrices[group_index_by_row[chunk]])
    return product
