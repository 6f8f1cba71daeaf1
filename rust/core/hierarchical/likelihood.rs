//! The density of a cell's value, given a normal prediction of it: Cowley's mixture of a correct value and an error.

use super::parameters::{Parameters, Quantity};
use crate::mixture::outlier_density::OutlierDensity;

/// The scale of the broad error component is √(`BROAD_SCALE`² + (`BROAD_RATIO` × the predictive deviation)²).
const BROAD_SCALE: f64 = 1.0;
const BROAD_RATIO: f64 = 1.5;

/// A normal distribution.
#[derive(Debug, Clone, Copy, Default)]
pub struct Normal {
    pub mean: f64,
    pub variance: f64,
}

/// A value and its prediction, on the scale of ln x. An error multiplies x, whatever the offset in y = ln(x + offset).
#[derive(Debug, Clone, Copy)]
pub struct LogResidual {
    pub value: f64,
    pub std: f64,
    /// d ln x / dy at the value.
    pub jacobian: f64,
    /// The prediction is raised to this, so that its x is positive.
    pub min_mean: f64,
}

impl LogResidual {
    #[inline]
    pub fn new(quantity: &Quantity, value: f64, prediction: Normal) -> Self {
        let std = prediction.variance.sqrt();
        let Some(offset) = quantity.offset.filter(|&offset| offset > 0.0) else {
            return Self { value: value - prediction.mean, std, jacobian: 1.0, min_mean: f64::MIN };
        };
        let min_mean = (1.5 * offset).ln();
        let observed = (value.exp() - offset).max(1e-6 * offset);
        let expected = prediction.mean.max(min_mean).exp() - offset;
        Self {
            value: (observed / expected).ln(),
            std: std * (1.0 + offset / expected),
            jacobian: 1.0 + offset / observed,
            min_mean,
        }
    }
}

/// The parts of the likelihood that are the same for all cells.
pub struct Likelihood<'a> {
    parameters: &'a Parameters,
    /// The standard Student t density at zero.
    peak_density: f64,
}

impl<'a> Likelihood<'a> {
    pub fn new(parameters: &'a Parameters) -> Self {
        let dof = parameters.degrees_of_freedom;
        let log_ratio = libm::lgamma(0.5 * (dof + 1.0)) - libm::lgamma(0.5 * dof);
        Self { parameters, peak_density: log_ratio.exp() / (dof * std::f64::consts::PI).sqrt() }
    }

    /// The Student t density with squared scale `variance`, at `residual`.
    #[inline]
    pub fn compute_t_density(&self, residual: f64, variance: f64) -> f64 {
        let dof = self.parameters.degrees_of_freedom;
        let base = 1.0 + residual * residual / (variance * dof);
        // For whole degrees of freedom, a product is several times as fast as a real power.
        let power = if dof == f64::from(dof as u8) { base.powi(dof as i32 + 1) } else { base.powf(dof + 1.0) };
        self.peak_density / (power * variance).sqrt()
    }

    /// The density of an error whose logarithm is `residual` from that of a prediction with deviation `std`.
    #[inline]
    pub fn compute_log_error_density(&self, residual: f64, std: f64) -> f64 {
        sum_error_components(&self.create_error_density(std), residual)
    }

    /// The distribution of that residual.
    #[inline]
    pub fn create_error_density(&self, std: f64) -> OutlierDensity {
        let broad_scale = (BROAD_SCALE.powi(2) + (BROAD_RATIO * std).powi(2)).sqrt();
        OutlierDensity::new(&self.parameters.error_weights, 0.0, std as f32, broad_scale as f32, 1.0)
    }

    /// The density of an error at `value`, on the model scale.
    #[inline]
    pub fn compute_error_density(&self, quantity: &Quantity, value: f64, prediction: Normal) -> f64 {
        let residual = LogResidual::new(quantity, value, prediction);
        residual.jacobian * self.compute_log_error_density(residual.value, residual.std)
    }

    /// The prior probability of a cell's three states: correct, correct with wide noise, and wrong.
    pub fn get_state_probabilities(&self, quantity: &Quantity) -> [f64; 3] {
        let error_rate = self.parameters.error_rate;
        let tail_probability = quantity.tail_probability;
        [(1.0 - error_rate) * (1.0 - tail_probability), (1.0 - error_rate) * tail_probability, error_rate]
    }

    /// The joint density of each state and `value`. `local_scale` is the unit of the wide noise.
    pub fn compute_state_densities(
        &self,
        quantity: &Quantity,
        value: f64,
        prediction: Normal,
        local_scale: f64,
    ) -> [f64; 3] {
        let [core, tail] = get_noise_states(quantity, local_scale).map(|noise| {
            self.compute_t_density(value - prediction.mean - noise.mean, prediction.variance + noise.variance)
        });
        let priors = self.get_state_probabilities(quantity);
        let error = self.compute_error_density(quantity, value, prediction);
        [priors[0] * core, priors[1] * tail, priors[2] * error]
    }
}

/// The value of `density` at `residual`, which is never zero.
#[inline]
pub fn sum_error_components(density: &OutlierDensity, residual: f64) -> f64 {
    f64::from(density.compute_components(residual as f32).iter().sum::<f32>()).max(1e-30)
}

/// The additional noise of a correct value in its two states.
#[inline]
pub fn get_noise_states(quantity: &Quantity, local_scale: f64) -> [Normal; 2] {
    let tail = Normal { mean: quantity.tail_mean * local_scale, variance: (quantity.tail_std * local_scale).powi(2) };
    [Normal::default(), tail]
}

/// The probability that a standard normal variable exceeds `bound`, and its mean if it does.
pub fn compute_upper_tail(bound: f64) -> (f64, f64) {
    let bound = bound.min(25.0);
    let probability = 0.5 * libm::erfc(bound * std::f64::consts::FRAC_1_SQRT_2);
    let density = (-0.5 * bound * bound).exp() / std::f64::consts::TAU.sqrt();
    (probability, density / probability)
}
