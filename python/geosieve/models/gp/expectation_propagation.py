"""Expectation propagation for the mixture likelihood, on standardized data.

Each iteration computes every point's cavity (its latent values given all other points), integrates the point's
likelihood over it, and updates the point's sites so that the posterior means match those of that tilted distribution.
Site precisions stay positive, so no step size can make a covariance indefinite.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from geosieve import _core
from geosieve.models.gp.initialization import InitialEstimates
from geosieve.models.gp.latent_process import LatentProcess, Marginals
from geosieve.models.gp.settings import PropagationSettings
from geosieve.models.gp.state_space import StateSpaceProcess
from geosieve.utils.array_types import FloatArray

if TYPE_CHECKING:
    from geosieve.models.gp.inducing_points import InducingPointProcess

_OUTLIER_VARIANCE = 100.0


class LatentMarginals(NamedTuple):
    """Independent Gaussian marginals at some points: the curve f, the log noise g and the log roughness h.

    `noise_floor` is the variance of the rounding error, which is added to exp(2g).
    """

    f_mean: FloatArray
    f_variance: FloatArray
    g_mean: FloatArray
    g_variance: FloatArray
    h_variance: FloatArray
    noise_floor: FloatArray


def integrate_likelihood(y: FloatArray, latent: LatentMarginals, outlier_weight: float) -> _core.gp.TiltedMoments:
    """Return Cowley's Eq. 3 and the log of his Eq. 2 at each point."""
    # N(0, 100), held constant beyond three standard deviations so that it also covers a value such as −9999.
    log_outlier_density = -0.5 * np.minimum(y * y / _OUTLIER_VARIANCE, 9.0) - 0.5 * np.log(
        2 * np.pi * _OUTLIER_VARIANCE
    )
    return _core.gp.integrate_likelihood(
        residual=y - latent.f_mean,
        f_variance=latent.f_variance,
        g_mean=latent.g_mean,
        g_variance=latent.g_variance,
        h_variance=latent.h_variance,
        log_outlier_density=log_outlier_density,
        outlier_weight=outlier_weight,
        noise_floor=latent.noise_floor,
    )


class ExpectationPropagation:
    """The state of a fit: the processes f and g, the outlier weight and, along one input, the process h.

    Args:
        x: (n, input_count). Ascending in [0, 1] for one input, and standardized for several.
        expected_weight: The prior mean of the outlier weight. Zero omits the outlier component.
    """

    f: LatentProcess
    g: LatentProcess

    def __init__(
        self,
        x: FloatArray,
        y: FloatArray,
        initial: InitialEstimates,
        expected_weight: float,
        settings: PropagationSettings,
    ) -> None:
        self.settings = settings
        self.expected_weight = self.outlier_weight = expected_weight
        self._noise_floor = np.maximum(initial.rounding_std, settings.min_noise) ** 2
        self.iteration_count = 0
        self.converged = False
        self._damping = settings.damping
        self.h: StateSpaceProcess | None = None
        self._set_points(y, np.where(initial.is_outlier, 0.0, 1.0))
        min_noise: FloatArray = np.maximum(initial.rounding_std, 10 * settings.min_noise)
        noise: FloatArray = np.maximum(initial.noise, min_noise)
        self._g_offset = float(np.log(noise).mean())
        if x.shape[1] == 1:
            self._initialize_state_space(np.ascontiguousarray(x[:, 0]), noise, initial.step)
        else:
            self._initialize_inducing_points(x, noise)

    def _set_points(self, y: FloatArray, inlier_weight: FloatArray) -> None:
        self.y, self._inlier_weight = y, inlier_weight
        self._inlier_damping: FloatArray = np.full(len(y), self.settings.damping)
        self._previous_inlier_change: FloatArray = np.zeros(len(y))
        self._h_mean: FloatArray = np.zeros(len(y))
        self._h_variance: FloatArray = np.zeros(len(y))

    def _initialize_sites(self, noise: FloatArray) -> None:
        self.f.site_mean, self.f.site_precision = self.y, self._inlier_weight / noise**2
        self.g.site_mean = np.log(noise) - self._g_offset
        self.g.site_precision = self.settings.initial_g_precision * self._inlier_weight

    def _initialize_state_space(self, x: FloatArray, noise: FloatArray, step: FloatArray) -> None:
        settings, intervals = self.settings, np.diff(x)
        spacing = max(float(np.median(intervals[intervals > 0])), 1e-12) if intervals.any() else 1.0
        self.f = f = StateSpaceProcess(x, settings.f_prior, spacing)
        self.g = g = StateSpaceProcess(x, settings.g_prior, spacing)
        f.jump_variance = step**2 if step.any() else None
        self._initialize_sites(noise)
        f.search_length_scale(np.exp(np.arange(np.log(g.min_length), 2.0, np.log(5))))
        f_length, max_length = np.exp(f.theta[0]), settings.max_initial_length
        g_length = np.clip(settings.initial_g_length_ratio * f_length, g.min_length, max_length + g.min_length)
        g.theta[0] = np.log(g_length)
        if self._can_estimate_roughness(f):
            self.h = h = StateSpaceProcess(x, settings.h_prior, spacing)
            h.theta[0] = np.log(max(h.min_length, min(max_length, settings.initial_h_length_ratio * f_length)))
            h.site_mean, h.site_precision = np.zeros((2, len(x)))
            f.roughness = np.ones(len(x))

    def _initialize_inducing_points(self, x: FloatArray, noise: FloatArray) -> None:
        from geosieve.models.gp.inducing_points import InducingPointProcess

        self.f = InducingPointProcess(x, self.settings.f_prior)
        self.g = InducingPointProcess(x, self.settings.g_prior)
        self._initialize_sites(noise)
        self.f.search_length_scale(np.sqrt(x.shape[1]) * 2.0 ** -np.arange(8))

    def _can_estimate_roughness(self, f: StateSpaceProcess) -> bool:
        return f.compute_degrees_of_freedom() >= min(self.settings.min_roughness_degrees_of_freedom, len(self.y) / 4)

    def _select_kernels(self) -> None:
        if isinstance(self.f, StateSpaceProcess) and isinstance(self.g, StateSpaceProcess):
            self.f, self.g = self.f.select_kernel_order(), self.g.select_kernel_order()
            if self.h is not None and not self._can_estimate_roughness(self.f):
                self.h = self.f.roughness = None
                self._h_variance = np.zeros(len(self.y))

    def _update_damping(self, is_oscillating: bool) -> None:
        """Reduce the damping factor of g and h while the fit oscillates, and restore it while the fit drifts."""
        settings = self.settings
        if self.iteration_count > settings.adaptive_damping_iteration:
            factor = 0.7 if is_oscillating else 1.05
            self._damping = min(max(factor * self._damping, settings.min_damping), settings.damping)

    def _combine_marginals(
        self, f: Marginals, g: Marginals, h_variance: FloatArray, noise_floor: FloatArray
    ) -> LatentMarginals:
        max_abs_g = self.settings.max_abs_g
        g_mean: FloatArray = g.mean + self._g_offset
        return LatentMarginals(
            f_mean=f.mean,
            f_variance=f.variance,
            g_mean=g_mean.clip(-max_abs_g, max_abs_g),
            g_variance=np.minimum(g.variance, self.settings.max_g_variance),
            h_variance=h_variance,
            noise_floor=noise_floor,
        )

    def predict(self, x: FloatArray, get_rounding_std: Callable[[FloatArray], FloatArray]) -> LatentMarginals:
        """Return the posterior at new points. `get_rounding_std` takes the level of the curve."""
        h_variance = np.zeros(len(x)) if self.h is None else self._h_variance[self.h.get_interval_indices(x)]
        f = self.f.predict(x)
        noise_floor = np.maximum(get_rounding_std(f.mean), self.settings.min_noise) ** 2
        return self._combine_marginals(f, self.g.predict(x), h_variance, noise_floor)

    def extend(self, x: FloatArray, y: FloatArray, latent: LatentMarginals) -> None:
        """Replace the points of a fit over several inputs with a superset, and fix its hyperparameters.

        `latent` is the current posterior at `x`, from which the new sites are initialized.
        """
        tilted = integrate_likelihood(y, latent, self.outlier_weight)
        self._set_points(y, 1 - tilted.probability)
        self._noise_floor = latent.noise_floor
        for process in (self.f, self.g):
            cast("InducingPointProcess", process).freeze(x)
            process.site_mean, process.site_precision = y, np.zeros(len(y))
        self._update_sites(latent, latent.g_mean - self._g_offset, tilted, damping=1.0)

    def run(self, max_iter: int, callback: Callable[[], None]) -> None:
        """Iterate to convergence. On return, `cavity` and `probability` correspond to the current sites."""
        settings, point_count = self.settings, len(self.y)
        previous_log_density: FloatArray = np.zeros(point_count)
        previous_change: FloatArray = np.zeros(point_count)
        predicted_gain = np.inf
        while True:
            self.iteration_count += 1
            if self.iteration_count == settings.kernel_selection_iteration:
                self._select_kernels()
            f, g = self.f.compute_cavities(), self.g.compute_cavities()
            self.cavity = self._combine_marginals(f, g, self._h_variance, self._noise_floor)
            tilted = integrate_likelihood(self.y, self.cavity, self.outlier_weight)
            self.probability = tilted.probability

            change = (tilted.log_density - previous_log_density) * self._inlier_weight
            previous_log_density = tilted.log_density
            # Until h has adapted, the points of a rough stretch would be classified as outliers and stay excluded.
            is_warmed_up = self.h is None or self.iteration_count >= settings.warm_up_iteration_count
            self.converged = bool(
                is_warmed_up
                and self.iteration_count > settings.kernel_selection_iteration
                and change @ change < point_count * (settings.log_density_tolerance * self._damping) ** 2
                and abs(1 - tilted.probability - self._inlier_weight).max() < settings.probability_tolerance
                and predicted_gain < settings.evidence_tolerance * (1 + point_count / 1000)
            )
            if self.converged or self.iteration_count >= max_iter:
                return
            callback()
            self._update_damping(is_oscillating=bool(change @ previous_change < 0))
            previous_change = change
            if is_warmed_up:
                self._update_weights(tilted.probability)
            predicted_gain = self._update_roughness() + self.f.update_hyperparameters()
            if self.iteration_count > 1:
                predicted_gain += self.g.update_hyperparameters()
            self._update_sites(self.cavity, g.mean, tilted, self._damping)

    def _update_weights(self, probability: FloatArray) -> None:
        """Update each point's inlier weight, and the outlier weight."""
        settings = self.settings
        change = 1 - probability - self._inlier_weight
        # Two neighbors can alternately make each other look like outliers. Each oscillation halves a point's damping.
        is_oscillating = change * self._previous_inlier_change < -1e-4
        self._inlier_damping = np.where(
            is_oscillating, self._inlier_damping / 2, np.minimum(1.2 * self._inlier_damping, settings.damping)
        )
        # A certain outlier is removed without damping, since even a small weight on an extreme value bends the curve.
        is_certain = (probability > 0.999) & (self._inlier_damping == settings.damping)
        self._inlier_weight = np.where(is_certain, 1 - probability, self._inlier_weight + self._inlier_damping * change)
        self._previous_inlier_change = change
        if self.expected_weight:
            outlier_count = float(probability.sum()) + settings.weight_prior_count * self.expected_weight
            self.outlier_weight = min(outlier_count / (len(self.y) + settings.weight_prior_count), 0.5)

    def _update_sites(
        self, cavity: LatentMarginals, g_mean: FloatArray, tilted: _core.gp.TiltedMoments, damping: float
    ) -> None:
        """Update the sites of f and g. `g_mean` is the cavity mean of g, without its offset or bounds."""
        weight = self._inlier_weight
        # This site moves the mean of f by `weight` times the amount that a certain inlier would.
        self.f.site_precision = weight / (tilted.site_variance + (1 - weight) * cavity.f_variance)
        precision = weight * tilted.g_information
        gain = np.minimum(1 + precision * cavity.g_variance, self.settings.max_g_gain)
        self.g.update_sites(precision, precision * g_mean + weight * tilted.g_score * gain, damping)

    def _update_roughness(self) -> float:
        """Update h, and return the predicted gain in log evidence."""
        f, h = self.f, self.h
        if h is None or not isinstance(f, StateSpaceProcess) or self.iteration_count < 2:
            return 0.0
        # `score` is the derivative of f's log evidence with respect to h in each interval.
        precision, score = f.disturbance + f.expected_disturbance, f.disturbance - f.expected_disturbance
        # The first interval is the infinite one before the data.
        precision[0] = score[0] = 0.0
        h.update_sites(precision, precision * self._h_mean + score, self._damping)
        mean, variance = h.compute_cavities()
        self._h_variance = variance / (1 + variance * h.site_precision)
        self._h_mean = mean + self._h_variance * h.site_precision * (h.site_mean - mean)
        # The mean of h is not identifiable apart from f's amplitude, so it is fixed at zero.
        self._h_mean -= self._h_mean.mean()
        np.clip(self._h_mean, -self.settings.max_abs_h, self.settings.max_abs_h, out=self._h_mean)
        f.roughness = np.exp(2 * self._h_mean)
        return h.update_hyperparameters()
