"""A process over several inputs, approximated by inducing points that are selected for its length scales."""

import math

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from geosieve.models.gp.latent_process import LatentProcess, Marginals
from geosieve.models.gp.settings import ProcessPrior
from geosieve.utils.array_types import FloatArray, IntArray

_MAX_INDUCING_POINTS = 512
_CANDIDATE_COUNT = 4096
_BLOCK_SIZE = 2048
# Fractions of the kernel's variance that keep the factorizations stable: the jitter is added at each inducing point,
# and the nugget at each site. The minimum tolerance lies between them, or the approximation error would be fitted.
_JITTER = 1e-13
_NUGGET = 1e-9
_TOLERANCE_BOUNDS = (1e-11, 1e-4)
# Beyond this length scale an input has almost no effect, so a change in it does not require new inducing points.
_IRRELEVANT_LENGTH = 10.0


class InducingPointProcess(LatentProcess):
    """A process over standardized `x`, with a squared-exponential kernel and a length scale for each input.

    The prior is the fully independent training conditional (Snelson & Ghahramani 2006): Φᵀu with u ~ N(0, I) and
    Φ = chol(K_zz)⁻¹K_zx, plus an independent residual that completes each point's variance. With Λ the diagonal matrix
    of the sites' precisions, residual included, the posterior precision of u is A = I + ΦΛΦᵀ.
    """

    def __init__(self, x: FloatArray, prior: ProcessPrior) -> None:
        point_count, input_count = x.shape
        super().__init__(prior, input_count, 2 * np.sqrt(input_count), (1e-3, 1e3))
        self.x = x
        self._candidates = x[np.random.default_rng(0).permutation(point_count)[:_CANDIDATE_COUNT]]
        self._selection_parameters: FloatArray = np.full(input_count + 1, np.inf)
        self._is_frozen = False

    def freeze(self, x: FloatArray) -> None:
        """Fix the hyperparameters and inducing points, and replace the points with `x`. The caller sets the sites."""
        self.x, self._is_frozen = x, True

    def update_hyperparameters(self) -> float:
        return 0.0 if self._is_frozen else super().update_hyperparameters()

    def compute_cavities(self) -> Marginals:
        return self._compute_cavities_in_blocks() if self._is_frozen else self._compute_cavities_with_gradient()

    def predict(self, x: FloatArray) -> Marginals:
        mean, variance, residual_variance = self._project(x)
        return Marginals(mean, variance + residual_variance)

    def _select_inducing_points(self) -> None:
        """Select enough inducing points that the approximation error is small relative to the noise.

        They are kept while the hyperparameters change little, since each new selection perturbs the evidence.
        """
        signal_to_noise = np.quantile(self.site_precision, 0.9) * np.exp(2 * self.theta[-1])
        tolerance = float(np.clip(0.005 / (signal_to_noise + 1e-12), *_TOLERANCE_BOUNDS))
        log_lengths: FloatArray = np.minimum(self.theta[:-1], math.log(_IRRELEVANT_LENGTH))
        parameters = np.append(log_lengths, math.log(tolerance) / 8)
        if abs(parameters - self._selection_parameters).max() > 0.25:
            self._selection_parameters = parameters
            self.points = self._candidates[_select_pivots(self._candidates / np.exp(self.theta[:-1]), tolerance)]

    def _compute_features(self, cross_correlation: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return Φ, with the constant's feature as its last row, and the variance of the independent residual."""
        amplitude = np.exp(self.theta[-1])
        features = np.empty((len(cross_correlation) + 1, cross_correlation.shape[1]))
        features[:-1] = _multiply_triangular(amplitude * self._whitening, cross_correlation)
        features[-1] = np.sqrt(self.offset_variance)
        residual_variance = amplitude**2 - _sum_column_squares(features[:-1])
        return features, np.maximum(residual_variance, 0) + _NUGGET * (amplitude**2 + self.offset_variance)

    def _compute_features_at(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        lengths = np.exp(self.theta[:-1])
        return self._compute_features(_compute_correlation(self.points / lengths, x / lengths))

    def _project(self, x: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the posterior mean and variance of Φᵀu at `x`, and the variance of the independent residual."""
        mean, variance, residual_variance = np.empty((3, len(x)))
        for rows in _split_blocks(len(x)):
            features, residual_variance[rows] = self._compute_features_at(x[rows])
            mean[rows] = self._coefficients @ features
            variance[rows] = _sum_column_squares(_multiply_triangular(self._posterior_root, features))
        return mean, variance, residual_variance

    def _remove_own_sites(self, mean: FloatArray, variance: FloatArray, residual_variance: FloatArray) -> Marginals:
        precision = self.site_precision / (1 + self.site_precision * residual_variance)
        cavity_variance = variance / np.maximum(1 - precision * variance, 1e-12)
        cavity_mean = mean - cavity_variance * precision * (self.site_mean - mean)
        return Marginals(cavity_mean, cavity_variance + residual_variance)

    def _compute_cavities_in_blocks(self) -> Marginals:
        """Return the cavities without the gradient, in memory proportional to the number of points alone."""
        posterior_precision, projected_sites = np.eye(len(self.points) + 1), np.zeros(len(self.points) + 1)
        for rows in _split_blocks(len(self.x)):
            features, residual_variance = self._compute_features_at(self.x[rows])
            root_precision = np.sqrt(self.site_precision[rows] / (1 + self.site_precision[rows] * residual_variance))
            features *= root_precision
            posterior_precision += features @ features.T
            projected_sites += features @ (root_precision * self.site_mean[rows])
        self._posterior_root = _invert_cholesky(posterior_precision)
        self._coefficients = self._posterior_root.T @ (self._posterior_root @ projected_sites)
        return self._remove_own_sites(*self._project(self.x))

    def _compute_cavities_with_gradient(self) -> Marginals:
        self._select_inducing_points()
        lengths, amplitude = np.exp(self.theta[:-1]), np.exp(self.theta[-1])
        x, z = self.x / lengths, self.points / lengths
        k_zz, k_zx = _compute_correlation(z, z), _compute_correlation(z, x)
        self._whitening = _invert_cholesky(k_zz + np.diag(_JITTER * (len(z) + (z * z).sum(axis=1))))
        features, residual_variance = self._compute_features(k_zx)

        # The sites' covariance C has the inverse Λ − ΛΦᵀA⁻¹ΦΛ. `projected` is chol(A)⁻¹Φ, and `alpha` is C⁻¹·sites.
        precision = self.site_precision / (1 + self.site_precision * residual_variance)
        projected = features * np.sqrt(precision)
        self._posterior_root = _invert_cholesky(np.eye(len(features)) + projected @ projected.T)
        projected = _multiply_triangular(self._posterior_root, features)
        self._coefficients = self._posterior_root.T @ (projected @ (precision * self.site_mean))
        mean, variance = self._coefficients @ features, _sum_column_squares(projected)
        alpha = precision * (self.site_mean - mean)
        quadratic_form = alpha @ (self.site_mean - mean) + self._coefficients @ self._coefficients
        self.log_evidence = float(
            np.log(self._posterior_root.diagonal()).sum()
            - 0.5 * (quadratic_form + np.log1p(self.site_precision * residual_variance).sum())
        )

        # The gradient is ½tr(W·dC) with W = ααᵀ − C⁻¹. A length scale does not change the diagonal of C, so
        # `zx_weights` is K_zz⁻¹K_zx times W without its diagonal.
        basis, unwhitening = features[:-1], amplitude * self._whitening.T
        w_diagonal = alpha**2 - precision * np.maximum(1 - precision * variance, 1e-12)
        basis_alpha = basis @ alpha
        zx_weights = (self._posterior_root.T[:-1] @ projected) * -precision
        zx_weights -= basis * w_diagonal
        zx_weights += basis_alpha[:, None] * alpha
        zz_weights = (self._whitening.T @ (zx_weights @ basis.T) @ self._whitening) * k_zz
        zx_weights = unwhitening @ zx_weights
        zx_weights *= k_zx
        length_gradient = _sum_squared_distances(zx_weights, z, x, np.ones(len(x)))
        length_gradient -= 0.5 * _sum_squared_distances(zz_weights, z, z, np.ones(len(z)))
        amplitude_gradient = 2 * zx_weights.sum() - zz_weights.sum() + amplitude**2 * w_diagonal.sum()
        self.gradient = np.append(length_gradient.sum(axis=0), amplitude_gradient)

        # The average information of Gilmour, Thompson & Cullis (1995): ½vᵀC⁻¹v, with working variates v = dC·α.
        beta = unwhitening @ basis_alpha
        z_terms = amplitude**2 * _sum_squared_distances(k_zx, z, x, alpha) - _sum_squared_distances(k_zz, z, z, beta)
        variates = _sum_squared_distances(k_zx.T, x, z, beta) + basis.T @ (self._whitening @ z_terms) / amplitude
        variates = np.column_stack([variates, 2 * (basis_alpha @ basis + residual_variance * alpha)])
        # It is computed as a sum of squares, which rounding cannot make negative.
        variate_coefficients = self._posterior_root.T @ (projected @ (precision[:, None] * variates))
        variates -= features.T @ variate_coefficients
        self.information = 0.5 * (
            variates.T @ (precision[:, None] * variates) + variate_coefficients.T @ variate_coefficients
        )
        return self._remove_own_sites(mean, variance, residual_variance)


def _split_blocks(row_count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_SIZE) for start in range(0, row_count, _BLOCK_SIZE)]


def _compute_correlation(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return exp(−½‖aᵢ − bⱼ‖²), of shape (len(a), len(b))."""
    exponent: FloatArray = a @ b.T
    exponent -= 0.5 * (a * a).sum(axis=1)[:, None]
    exponent -= 0.5 * (b * b).sum(axis=1)
    # The lower bound keeps slow subnormal numbers out of the products that follow.
    np.exp(np.clip(exponent, -80.0, 0.0, out=exponent), out=exponent)
    return exponent


def _sum_squared_distances(kernel: FloatArray, a: FloatArray, b: FloatArray, weight: FloatArray) -> FloatArray:
    """Return Σⱼ kernel[i, j]·weight[j]·(a[i, k] − b[j, k])², of shape (len(a), input_count)."""
    weighted_b = weight[:, None] * b
    return np.asarray(a * a * (kernel @ weight)[:, None] - 2 * a * (kernel @ weighted_b) + kernel @ (weighted_b * b))


def _sum_column_squares(matrix: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ji,ji->i", matrix, matrix))


def _invert_cholesky(matrix: FloatArray) -> FloatArray:
    """Return L⁻¹, where LLᵀ = `matrix`. A product with it is several times faster than a triangular solve."""
    return np.asarray(dtrtri(cholesky(matrix, lower=True, check_finite=False), lower=1)[0])


def _multiply_triangular(lower: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `lower @ matrix` for a lower triangular factor, in half the operations of a general product."""
    return np.asarray(dtrmm(1.0, lower, matrix.T, side=1, lower=1, trans_a=1).T)


def _select_pivots(x: FloatArray, tolerance: float) -> IntArray:
    """Return the pivots of a Cholesky factorization that stops when every residual variance is below `tolerance`."""
    max_count = min(_MAX_INDUCING_POINTS, len(x))
    half_norms = 0.5 * (x * x).sum(axis=1)
    residual_variance, factor, pivots = np.ones(len(x)), np.empty((max_count, len(x))), [int(half_norms.argmin())]
    for k in range(max_count - 1):
        pivot = pivots[-1]
        column = np.exp(np.clip(x @ x[pivot] - half_norms - half_norms[pivot], -80.0, 0.0))
        factor[k] = (column - factor[:k, pivot] @ factor[:k]) / np.sqrt(residual_variance[pivot])
        residual_variance -= factor[k] ** 2
        if residual_variance.max() < tolerance:
            break
        pivots.append(int(residual_variance.argmax()))
    return np.array(pivots)
