"""A Matérn process along one input in state-space form, which is exact and O(n) at any resolution."""

from copy import copy

import numpy as np

from geosieve import _core
from geosieve.models.gp.latent_process import LatentProcess, Marginals
from geosieve.models.gp.settings import ProcessPrior
from geosieve.utils.array_types import FloatArray, IntArray

_SMOOTH_KERNEL_ORDER = 4
_MAX_TRIAL_STEPS = 8
_MAX_LENGTH = 30.0


class StateSpaceProcess(LatentProcess):
    """A process over ascending `x` in [0, 1], with a Matérn kernel of smoothness `order` − ½.

    Attributes:
        roughness: If set, a factor on the variance of the process noise in the interval before each point.
        disturbance: With `roughness`, the squared norm of the smoothed process noise in each interval.
        expected_disturbance: The expectation of `disturbance` under the prior.
        jump_variance: If set, the variance of a step in the level in each interval.
    """

    disturbance: FloatArray
    expected_disturbance: FloatArray

    def __init__(self, x: FloatArray, prior: ProcessPrior, spacing: float) -> None:
        self.min_length = prior.min_length * spacing
        super().__init__(prior, 1, 1.0, (self.min_length, _MAX_LENGTH))
        self.x = x
        self.order = prior.order
        self.roughness: FloatArray | None = None
        self.jump_variance: FloatArray | None = None

    def _smooth(
        self,
        x: FloatArray,
        site_mean: FloatArray,
        site_precision: FloatArray,
        roughness: FloatArray | None,
        jump_variance: FloatArray | None,
    ) -> _core.gp.Smoothed:
        length, amplitude = np.exp(self.theta)
        return _core.gp.smooth(
            x=x,
            site_mean=site_mean,
            site_precision=site_precision,
            roughness=roughness,
            jump_variance=jump_variance,
            order=self.order,
            length=length,
            variance=amplitude**2,
            offset_variance=self.offset_variance,
        )

    def compute_cavities(self) -> Marginals:
        output = self._smooth(self.x, self.site_mean, self.site_precision, self.roughness, self.jump_variance)
        self.log_evidence, self.gradient, self.information = output.log_evidence, output.gradient, output.information
        self.disturbance, self.expected_disturbance = output.disturbance, output.expected_disturbance
        return Marginals(output.mean, output.variance)

    def get_interval_indices(self, x: FloatArray) -> IntArray:
        """Return, for new points of shape (m, 1), the index of the fitted point that ends each one's interval."""
        return np.minimum(np.searchsorted(self.x, x[:, 0]), len(self.x) - 1)

    def predict(self, x: FloatArray) -> Marginals:
        # A new point is inserted as a site of zero precision, whose cavity is the posterior.
        order = np.argsort(x[:, 0])
        x = x[order]
        insertion_indices, zeros = np.searchsorted(self.x, x[:, 0]), np.zeros(len(x))
        merged_x, roughness, jump_variance = np.insert(self.x, insertion_indices, x[:, 0]), None, None
        if self.roughness is not None:
            roughness = np.insert(self.roughness, insertion_indices, self.roughness[self.get_interval_indices(x)])
        if self.jump_variance is not None:
            # A step may lie anywhere in its interval, so its variance is divided in proportion to distance.
            jump_variance = np.diff(np.interp(merged_x, self.x, np.cumsum(self.jump_variance)), prepend=0.0)
        output = self._smooth(
            merged_x,
            np.insert(self.site_mean, insertion_indices, zeros),
            np.insert(self.site_precision, insertion_indices, zeros),
            roughness,
            jump_variance,
        )
        merged_indices = np.empty_like(order)
        merged_indices[order] = insertion_indices + np.arange(len(x))
        return Marginals(output.mean[merged_indices], output.variance[merged_indices])

    def select_kernel_order(self) -> StateSpaceProcess:
        """Return this process or a copy with a smoother kernel, whichever has the higher evidence for the sites."""
        candidate = copy(self)
        candidate.order = _SMOOTH_KERNEL_ORDER
        # A smoother kernel follows the same curve with a shorter scale: one between this and the bandwidth.
        bandwidth = 1 / max(1.0, self.compute_degrees_of_freedom())
        candidate.theta = np.array([min(self.theta[0], (self.theta[0] + np.log(bandwidth)) / 2), self.theta[1]])
        predicted_log_posterior = self.log_posterior + copy(self).update_hyperparameters()
        for _ in range(_MAX_TRIAL_STEPS):
            candidate.compute_cavities()
            log_posterior, predicted_gain = candidate.log_posterior, candidate.update_hyperparameters()
            if log_posterior > predicted_log_posterior:
                return candidate
            if log_posterior + 3 * predicted_gain < predicted_log_posterior:
                break
        return self

    def compute_degrees_of_freedom(self) -> float:
        """Return the trace of the smoother matrix: the effective number of parameters of the curve."""
        leverage_odds = self.site_precision * self.compute_cavities().variance
        return float((leverage_odds / (1 + leverage_odds)).sum())
