//! Expectation propagation (Minka 2001) over one block.
//!
//! Each cell's likelihood is replaced by a pseudo-observation with additional variance. With C the covariance plus
//! those variances, P = C⁻¹ and α = P × (pseudo-observations − prior means), the prediction of cell i from all the
//! others has mean ỹᵢ − αᵢ / Pᵢᵢ and variance 1 / Pᵢᵢ less its additional variance.

use nalgebra::DVector;

use super::covariance::Block;
use super::input::{Cell, Observation};
use super::likelihood::{Likelihood, Normal, compute_upper_tail, get_noise_states};
use super::parameters::MEAN;
use super::precision::{Precision, invert};
use super::variance_ratios::VarianceRatioEstimator;
use crate::{Error, Result};

const MAX_ROUND_COUNT: usize = 6;
/// A cell's weight, from 0 to 1, is updated when it changes by more than this.
const UPDATE_TOLERANCE: f64 = 0.15;
const MIN_WEIGHT: f64 = 1e-4;
/// The probability that a bound is wrong.
const BOUND_ERROR_RATE: f64 = 0.01;

/// The normal factor that stands for one cell's likelihood.
#[derive(Debug, Clone, Copy)]
pub struct PseudoObservation {
    pub value: f64,
    pub variance: f64,
}

/// The approximate posterior of a block.
pub struct Posterior<'a> {
    pub block: &'a Block<'a>,
    pub likelihood: Likelihood<'a>,
    pub precision: Precision,
    pub alpha: DVector<f64>,
    pub observations: Vec<PseudoObservation>,
    pub prior_stds: Vec<f64>,
    /// The unit of each cell's wide noise: the geometric mean of its quantity's `typical_std` and its own leave-one-out
    /// standard deviation if all cells are correct.
    local_scales: Vec<f64>,
    /// The ratio of this site's variance to that of the parameters, for each cell.
    pub variance_ratios: Vec<f64>,
    pub error_probabilities: Vec<f64>,
    pub log_determinant: f64,
}

impl<'a> Posterior<'a> {
    /// Starts with every exact value taken as correct.
    pub fn new(block: &'a Block<'a>) -> Result<Self> {
        let mut covariance = block.compute_covariance();
        let prior_stds = covariance.diagonal().iter().map(|variance| variance.sqrt()).collect();
        let mut observations = Vec::with_capacity(block.cells.len());
        for (index, cell) in block.cells.iter().enumerate() {
            let prior = Normal { mean: block.predictors[index][MEAN], variance: covariance[(index, index)] };
            let (value, weight) = match cell.observation {
                Observation::Exact => (cell.value, 1.0),
                Observation::Unknown => (prior.mean, MIN_WEIGHT),
                _ => match_bound(cell.observation, cell.value, prior),
            };
            observations.push(PseudoObservation { value, variance: prior.variance * (1.0 / weight - 1.0) });
            covariance[(index, index)] += observations[index].variance;
        }
        let mut precision = covariance;
        let log_determinant = invert(&mut precision.as_view_mut()).ok_or_else(|| {
            Error::Input(
                "The hierarchical model's `components` give a covariance that is not positive definite.".into(),
            )
        })?;
        let residuals = observations.iter().zip(&block.predictors).map(|(o, predictors)| o.value - predictors[MEAN]);
        let mut posterior = Self {
            alpha: &precision * DVector::from_iterator(observations.len(), residuals),
            precision: Precision::new(precision),
            likelihood: Likelihood::new(block.parameters),
            variance_ratios: vec![1.0; observations.len()],
            error_probabilities: vec![0.0; observations.len()],
            block,
            observations,
            prior_stds,
            local_scales: Vec::new(),
            log_determinant,
        };
        let compute_local_scale = |(index, cell): (usize, &Cell)| {
            (posterior.predict(index).variance.sqrt() * block.parameters.quantities[cell.quantity].typical_std).sqrt()
        };
        posterior.local_scales = block.cells.iter().enumerate().map(compute_local_scale).collect();
        Ok(posterior)
    }

    /// The distribution of a cell's correct value given the other cells, before the site's variance ratio.
    #[inline]
    pub fn predict(&self, index: usize) -> Normal {
        let (observation, variance) = (self.observations[index], 1.0 / self.precision.diagonal[index]);
        Normal {
            mean: observation.value - self.alpha[index] * variance,
            variance: (variance - observation.variance).max(1e-12),
        }
    }

    /// The same distribution, with the site's variance ratio.
    #[inline]
    pub fn predict_at_site_scale(&self, index: usize) -> Normal {
        let prediction = self.predict(index);
        Normal { mean: prediction.mean, variance: prediction.variance * self.variance_ratios[index] }
    }

    /// The unit of a cell's wide noise, with the site's variance ratio.
    #[inline]
    pub fn get_local_scale(&self, index: usize) -> f64 {
        self.local_scales[index] * self.variance_ratios[index].sqrt()
    }

    /// Updates the pseudo-observations until they settle. The least probable cell goes first, so that one error does
    /// not take its neighbors with it.
    pub fn propagate(&mut self) {
        let estimator = VarianceRatioEstimator::new(self.block);
        for _ in 0..MAX_ROUND_COUNT {
            let squared_residuals = self.compute_squared_residuals();
            self.variance_ratios = estimator.estimate(self.block, &squared_residuals, &self.error_probabilities);
            let mut order: Vec<usize> = (0..self.observations.len()).collect();
            order.sort_by(|&a, &b| squared_residuals[b].total_cmp(&squared_residuals[a]));
            if order.into_iter().filter(|&index| self.update_cell(index)).count() == 0 {
                break;
            }
        }
        self.precision.apply_pending_updates();
    }

    /// The squared standardized residual of each exact value, and 0 for other cells.
    fn compute_squared_residuals(&self) -> Vec<f64> {
        let compute = |(index, cell): (usize, &Cell)| {
            let prediction = self.predict(index);
            if cell.observation == Observation::Exact {
                (cell.value - prediction.mean).powi(2) / prediction.variance
            } else {
                0.0
            }
        };
        self.block.cells.iter().enumerate().map(compute).collect()
    }

    /// Matches one cell's pseudo-observation to its likelihood. Returns whether it changed.
    fn update_cell(&mut self, index: usize) -> bool {
        let (cell, prediction, scaled) =
            (self.block.cells[index], self.predict(index), self.predict_at_site_scale(index));
        let (value, weight) = match cell.observation {
            Observation::Unknown => return false,
            Observation::Exact => {
                let quantity = &self.block.parameters.quantities[cell.quantity];
                let local_scale = self.get_local_scale(index);
                let densities = self.likelihood.compute_state_densities(quantity, cell.value, scaled, local_scale);
                let [core, tail, error] = densities.map(|density| density / densities.iter().sum::<f64>());
                self.error_probabilities[index] = error;
                let tail_variance = get_noise_states(quantity, local_scale)[1].variance;
                (cell.value, (core + tail * scaled.variance / (scaled.variance + tail_variance)).max(MIN_WEIGHT))
            }
            _ => match_bound(cell.observation, cell.value, scaled),
        };
        let old = self.observations[index];
        let old_weight = prediction.variance / (prediction.variance + old.variance);
        // A gross error pulls its neighbors even with a small weight, so the tolerance also applies to that pull.
        let compute_pull = |value: f64, weight: f64| weight * (value - prediction.mean) / scaled.variance.sqrt();
        let pull_change = (compute_pull(value, weight) - compute_pull(old.value, old_weight)).abs();
        let has_changed = (weight - old_weight).abs() > UPDATE_TOLERANCE || pull_change > UPDATE_TOLERANCE;
        if has_changed {
            self.set_observation(
                index,
                PseudoObservation { value, variance: prediction.variance * (1.0 / weight - 1.0) },
            );
        }
        has_changed
    }

    /// Replaces a pseudo-observation, by a rank-one update of the precision.
    fn set_observation(&mut self, index: usize, new: PseudoObservation) {
        let old = std::mem::replace(&mut self.observations[index], new);
        let column = self.precision.compute_column(index);
        self.alpha.axpy(new.value - old.value, &column, 1.0);
        let change = new.variance - old.variance;
        let determinant_ratio = 1.0 + change * column[index];
        self.alpha.axpy(-change / determinant_ratio * self.alpha[index], &column, 1.0);
        self.precision.subtract_outer_product(&column, change / determinant_ratio);
        self.log_determinant += determinant_ratio.ln();
    }
}

/// The value and the weight of the pseudo-observation that gives `prediction` the moments of its truncation.
fn match_bound(observation: Observation, bound: f64, prediction: Normal) -> (f64, f64) {
    let std = prediction.variance.sqrt() * if observation == Observation::LowerBound { 1.0 } else { -1.0 };
    let standardized = ((bound - prediction.mean) / std).clamp(-8.0, 8.0);
    let (probability, mean) = compute_upper_tail(standardized);
    let correct_probability = probability / (probability + BOUND_ERROR_RATE);
    let weight = correct_probability * mean * (mean - standardized);
    (prediction.mean + std / (mean - standardized), weight.clamp(MIN_WEIGHT, 1.0))
}
