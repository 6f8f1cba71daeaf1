"""The priors, initial values, bounds and tolerances of a fit. All refer to standardized x and y."""

from geosieve.utils.value_class import value_class


@value_class
class ProcessPrior:
    """The prior of one latent process: a stationary process plus a constant.

    Attributes:
        amplitude: The prior median of the process's standard deviation.
        offset_variance: The variance of the constant.
        order: Along one input, the initial Matérn smoothness plus ½.
        min_length: Along one input, the lower bound of the length scale, in median spacings of x.
    """

    amplitude: float
    offset_variance: float
    order: int
    min_length: float


@value_class
class PropagationSettings:
    """The settings of expectation propagation.

    Attributes:
        f_prior: The curve.
        g_prior: The logarithm of the noise's standard deviation.
        h_prior: The logarithm of the curve's local roughness.
        min_noise: The lower bound of the noise. Below it, rounding error in the filter would be fitted as signal.
        weight_prior_count: The number of points that the prior on the outlier weight is equivalent to.
        initial_g_precision: The precision of the sites that the initial noise estimates give to g.
        initial_g_length_ratio: The initial length scale of g over that of f.
        initial_h_length_ratio: The initial length scale of h over that of f.
        max_initial_length: The upper bound of both initial length scales, as a fraction of the range of x.
        min_roughness_degrees_of_freedom: h is fitted if f has this many degrees of freedom, or one for 4 points.
        damping: The fraction of a site update that is applied.
        adaptive_damping_iteration: After this iteration, the damping factor of g and h falls if the fit oscillates.
        min_damping: The lower bound of that factor.
        kernel_selection_iteration: The iteration at which the smoothness of f and g is selected.
        warm_up_iteration_count: With h, the outlier probabilities keep their initial values for this many iterations.
        log_density_tolerance: Convergence bound on the root mean square change of the points' log densities.
        probability_tolerance: Convergence bound on the change of any outlier probability.
        evidence_tolerance: Convergence bound on the predicted gain in log evidence, per 1,000 points.
        max_g_variance: Where f leaves no residual, g is bounded above but not below, which a wide Gaussian misstates.
        max_g_gain: The upper bound of 1 + precision × variance in an update of g, so that no point dominates it.
        max_abs_g: The bound on the magnitude of g.
        max_abs_h: The bound on the magnitude of h.
    """

    f_prior: ProcessPrior = ProcessPrior(amplitude=2.0, offset_variance=9.0, order=2, min_length=0.5)
    g_prior: ProcessPrior = ProcessPrior(amplitude=0.5, offset_variance=9.0, order=2, min_length=4.0)
    h_prior: ProcessPrior = ProcessPrior(amplitude=0.5, offset_variance=1.0, order=1, min_length=2.0)
    min_noise: float = 1e-5
    weight_prior_count: int = 20
    initial_g_precision: float = 0.3
    initial_g_length_ratio: float = 3.0
    initial_h_length_ratio: float = 4.0
    max_initial_length: float = 0.3
    min_roughness_degrees_of_freedom: float = 40.0
    damping: float = 0.75
    adaptive_damping_iteration: int = 25
    min_damping: float = 0.15
    kernel_selection_iteration: int = 4
    warm_up_iteration_count: int = 8
    log_density_tolerance: float = 0.01
    probability_tolerance: float = 0.05
    evidence_tolerance: float = 0.05
    max_g_variance: float = 0.3
    max_g_gain: float = 3.0
    max_abs_g: float = 30.0
    max_abs_h: float = 6.0
