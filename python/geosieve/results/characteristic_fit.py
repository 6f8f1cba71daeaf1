"""Normal linear models of many small samples at once, and the lower bounds that follow from them.

For a model with p coefficients, fitted mean m with standard error e, residual standard deviation s, and t the 95%
quantile of Student's t on n − p degrees of freedom, the cautious mean is m − t·e and the 5% fractile is
m − t·√(s² + e²). These are the formulae for an unknown variance that are used with Eurocode 7.

A sample with censored values is fitted by maximum likelihood (Tobin 1958), with e from the observed information and
n the number of uncensored values. Variances are multiplied by n / (n − p), so the result equals that of least squares
when nothing is censored.
"""

import numpy as np

from geosieve.utils.array_types import BoolArray, FloatArray, IntArray
from geosieve.utils.value_class import value_class

_CONFIDENCE = 0.95
_MAX_NEWTON_STEP_COUNT = 60
_MAX_HALVING_COUNT = 30
_STEP_TOLERANCE = 1e-10
# The likelihood is unbounded if a line fits the uncensored values exactly and satisfies every bound.
_MAX_STANDARDIZED_PRECISION = 1e4


@value_class
class Sample:
    """Parallel arrays with one entry for each specimen.

    Attributes:
        value: The measurement, or the limit of a censored one.
        side: 0 for a measurement, −1 if the true value is below `value`, and 1 if it is above.
        coordinate: The depth, or whatever else a trend follows. NaN where it is unknown.
    """

    value: FloatArray
    side: IntArray
    coordinate: FloatArray
    group_index: IntArray


@value_class
class LowerBounds:
    """The fitted mean, its one-sided 95% lower bound, and the 5% fractile of a single value."""

    mean: FloatArray
    cautious_mean: FloatArray
    fractile: FloatArray


@value_class
class LinearFit:
    """The model `intercept + gradient · (coordinate − center)` of each group. NaN where it cannot be estimated.

    Attributes:
        coefficients: (group_count, 2): the intercept and the gradient, which is 0 in a constant model.
        covariance: (group_count, 2, 2): their covariance.
    """

    center: FloatArray
    coefficients: FloatArray
    covariance: FloatArray
    variance: FloatArray
    degrees_of_freedom: FloatArray

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return each group's quantile of Student's t."""
        from scipy.special import stdtrit

        distinct, inverse = np.unique(self.degrees_of_freedom, return_inverse=True)
        return np.asarray(stdtrit(distinct, probability))[inverse]

    def compute_bounds(self, coordinate: FloatArray | None = None) -> LowerBounds:
        """Evaluate each group's model at its `coordinate`, or at its center. One group broadcasts over many."""
        offset = 0 if coordinate is None else coordinate - self.center
        covariance, quantile = self.covariance, self.compute_quantile(_CONFIDENCE)
        mean = self.coefficients[:, 0] + self.coefficients[:, 1] * offset
        mean_variance = covariance[:, 0, 0] + 2 * covariance[:, 0, 1] * offset + covariance[:, 1, 1] * offset**2
        return LowerBounds(
            mean=mean,
            cautious_mean=mean - quantile * np.sqrt(mean_variance),
            fractile=mean - quantile * np.sqrt(mean_variance + self.variance),
        )


def fit_groups(sample: Sample, group_count: int, *, has_gradient: bool) -> LinearFit:
    """Fit a constant, or a straight line in `sample.coordinate`, to each group."""
    group_index, term_count = sample.group_index, 1 + has_gradient

    def sum_by_group(weights: FloatArray | BoolArray | None = None) -> FloatArray:
        return np.bincount(group_index, weights, group_count).astype(float)

    # Empty groups, single values and equal coordinates all give NaN.
    with np.errstate(all="ignore"):
        count, observed_count = sum_by_group(), sum_by_group(sample.side == 0)
        degrees_of_freedom = np.where(observed_count > term_count, observed_count - term_count, np.nan)
        center = sum_by_group(sample.coordinate) / count if has_gradient else np.zeros(group_count)
        offset = sample.coordinate - center[group_index] if has_gradient else np.zeros(len(group_index))
        offset_square_sum = sum_by_group(offset**2) if has_gradient else np.full(group_count, np.inf)
        offset_square_sum[offset_square_sum <= count * (_STEP_TOLERANCE * center) ** 2] = np.nan
        intercept = sum_by_group(sample.value) / count
        gradient = sum_by_group(offset * (sample.value - intercept[group_index])) / offset_square_sum
        residual = sample.value - intercept[group_index] - gradient[group_index] * offset
        coefficients = np.column_stack([intercept, gradient])
        variance = sum_by_group(residual**2) / count
        covariance = np.zeros((group_count, 2, 2))
        covariance[:, 0, 0], covariance[:, 1, 1] = variance / count, variance / offset_square_sum

        is_censored = observed_count < count
        coefficients[is_censored & np.isnan(degrees_of_freedom)] = np.nan
        needs_refit = is_censored & (degrees_of_freedom > 0) & (variance > 0)
        if len(groups := np.flatnonzero(needs_refit)):
            # Newton's method starts from least squares on the limits, in units that make its problem well conditioned.
            is_member, std = needs_refit[group_index], np.sqrt(variance)
            term_scales = np.column_stack([np.ones(group_count), np.sqrt(offset_square_sum / count)])
            design = np.column_stack([np.ones(len(offset)), offset]) / term_scales[group_index]
            shift, shift_covariance, relative_std = _maximize_censored_likelihood(
                design[is_member, :term_count],
                (residual / std[group_index])[is_member],
                sample.side[is_member],
                np.searchsorted(groups, group_index[is_member]),
            )
            units = (std[:, None] / term_scales)[groups, :term_count]
            coefficients[groups, :term_count] += shift * units
            covariance[groups, :term_count, :term_count] = shift_covariance * units[:, :, None] * units[:, None, :]
            variance[groups] *= relative_std**2
        correction = observed_count / degrees_of_freedom
    return LinearFit(
        center=center,
        coefficients=coefficients,
        covariance=covariance * correction[:, None, None],
        variance=variance * correction,
        degrees_of_freedom=degrees_of_freedom,
    )


def _maximize_censored_likelihood(
    design: FloatArray, value: FloatArray, side: IntArray, group_index: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each group's coefficients β, their covariance, and the standard deviation σ.

    The log-likelihood is concave in θ = (β / σ, 1 / σ) (Olsen 1978), so a damped Newton iteration finds its maximum.
    """
    from scipy.special import log_ndtr

    group_count, term_count = int(group_index.max()) + 1, design.shape[1]
    terms, is_observed = np.column_stack([-design, value]), side == 0
    observed_count = np.bincount(group_index, is_observed, group_count)

    def sum_by_group(values: FloatArray) -> FloatArray:
        sums = [np.bincount(group_index, column, group_count) for column in values.reshape(len(values), -1).T]
        return np.column_stack(sums).reshape(group_count, *values.shape[1:]).astype(float)

    def compute_log_likelihood(theta: FloatArray) -> FloatArray:
        z = (terms * theta[group_index]).sum(axis=1)
        log_terms = np.where(is_observed, -(z**2) / 2, log_ndtr(-side * z))
        return np.asarray(sum_by_group(log_terms) + observed_count * np.log(theta[:, -1]))

    theta = np.column_stack([np.zeros((group_count, term_count)), np.ones(group_count)])
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        z = (terms * theta[group_index]).sum(axis=1)
        hazard = np.exp(-(z**2) / 2 - log_ndtr(-side * z)) / np.sqrt(2 * np.pi)
        score = sum_by_group(np.where(is_observed, -z, -side * hazard)[:, None] * terms)
        score[:, -1] += observed_count / theta[:, -1]
        curvature = np.where(is_observed, 1, hazard * (hazard - side * z))
        information = sum_by_group(curvature[:, None, None] * terms[:, :, None] * terms[:, None, :])
        information[:, -1, -1] += observed_count / theta[:, -1] ** 2
        theta_covariance = np.linalg.pinv(information, rtol=0, hermitian=True)
        step = np.matvec(theta_covariance, score) * (theta[:, -1:] < _MAX_STANDARDIZED_PRECISION)
        if not (np.abs(step) > _STEP_TOLERANCE * theta[:, -1:]).any():
            break
        min_log_likelihood = compute_log_likelihood(theta) - _STEP_TOLERANCE * observed_count
        for _ in range(_MAX_HALVING_COUNT):
            if (is_accepted := compute_log_likelihood(theta + step) >= min_log_likelihood).all():
                break
            step[~is_accepted] /= 2
        theta += np.where(is_accepted[:, None], step, 0)

    std = 1 / theta[:, -1]
    coefficients = theta[:, :-1] * std[:, None]
    identity = np.broadcast_to(np.eye(term_count), (group_count, term_count, term_count))
    jacobian = np.concatenate([identity, -coefficients[:, :, None]], axis=2) * std[:, None, None]
    return coefficients, jacobian @ theta_covariance @ jacobian.mT, std
