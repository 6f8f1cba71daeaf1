"""A latent Gaussian process observed through Gaussian sites, and the optimization of its hyperparameters."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from geosieve.models.gp.settings import ProcessPrior
from geosieve.utils.array_types import FloatArray

_LOG_LENGTH_PRIOR_STD = 3.0
_LOG_AMPLITUDE_PRIOR_STD = 1.25
# As multiples of the prior median. The amplitude of a log-scale process diverges without an upper bound.
_AMPLITUDE_BOUNDS = (1e-3, 5.0)


class Marginals(NamedTuple):
    """The mean and variance of a process at each of some points."""

    mean: FloatArray
    variance: FloatArray


class LatentProcess(ABC):
    """A zero-mean process plus a constant, observed at point i as N(site_mean[i], 1 / site_precision[i]).

    `theta` holds the log length scales and then the log amplitude. With the sites held fixed, their marginal
    likelihood has the gradient of the whole model's evidence (Seeger 2005), so `theta` is learned from the sites.
    """

    site_mean: FloatArray
    site_precision: FloatArray
    log_evidence: float
    gradient: FloatArray
    information: FloatArray

    def __init__(
        self, prior: ProcessPrior, input_count: int, median_length: float, length_bounds: tuple[float, float]
    ) -> None:
        self.offset_variance = prior.offset_variance
        self._prior_mean = np.log([median_length] * input_count + [prior.amplitude])
        self._prior_precision = np.array([_LOG_LENGTH_PRIOR_STD] * input_count + [_LOG_AMPLITUDE_PRIOR_STD]) ** -2
        self._min_theta, self._max_theta = (
            np.log([length] * input_count + [prior.amplitude * factor])
            for length, factor in zip(length_bounds, _AMPLITUDE_BOUNDS, strict=True)
        )
        self.theta: FloatArray = np.clip(self._prior_mean, self._min_theta, self._max_theta)
        self._previous_step: FloatArray = np.zeros_like(self.theta)
        self._step_size = 1.0

    @abstractmethod
    def compute_cavities(self) -> Marginals:
        """Return each point's marginal given the other sites, and set `log_evidence`, `gradient` and `information`."""

    @abstractmethod
    def predict(self, x: FloatArray) -> Marginals:
        """Return the posterior at new points of shape (m, input_count), as of the last `compute_cavities`."""

    @property
    def log_posterior(self) -> float:
        """The log evidence plus the log prior of `theta`, up to a constant."""
        return self.log_evidence - 0.5 * float(self._prior_precision @ (self.theta - self._prior_mean) ** 2)

    def update_sites(self, precision: FloatArray, precision_times_mean: FloatArray, damping: float) -> None:
        """Move the natural parameters of the sites the fraction `damping` of the way to the given ones."""
        retained_precision = (1 - damping) * self.site_precision
        # A site of zero precision still needs a finite mean.
        self.site_precision = retained_precision + damping * precision + 1e-12
        self.site_mean = (retained_precision * self.site_mean + damping * precision_times_mean) / self.site_precision

    def search_length_scale(self, lengths: FloatArray) -> None:
        """Try the length scales in order until the evidence or its gradient turns, and keep the best."""
        best_theta, best_log_posterior = self.theta, -np.inf
        for length in lengths:
            self.theta = np.append(np.full(len(best_theta) - 1, np.log(length)), best_theta[-1])
            self.compute_cavities()
            if self.log_posterior < best_log_posterior:
                break
            best_theta, best_log_posterior = self.theta, self.log_posterior
            if self.gradient[:-1].sum() * (lengths[-1] - lengths[0]) < 0:
                break
        self.theta = best_theta

    def update_hyperparameters(self) -> float:
        """Take one step of Fisher scoring, and return the gain in log evidence predicted for a full step.

        No element of `theta` moves by more than 1, and the step size is halved after an overshoot.
        """
        gradient = self.gradient - self._prior_precision * (self.theta - self._prior_mean)
        is_free = np.where(gradient < 0, self.theta > self._min_theta, self.theta < self._max_theta)
        gradient *= is_free
        ridge = np.diag(self._prior_precision + 1e-8 * self.information.diagonal())
        step = np.linalg.solve(self.information * (is_free & is_free[:, None]) + ridge, gradient)
        has_overshot = gradient @ self._previous_step < 0
        self._step_size = self._step_size / 2 if has_overshot else min(1.0, 1.4 * self._step_size)
        self._previous_step = step * (self._step_size / max(1.0, abs(step).max()))
        self.theta = (self.theta + self._previous_step).clip(self._min_theta, self._max_theta)
        return 0.5 * float(step @ gradient)
