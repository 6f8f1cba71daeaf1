//! Errors in the limits of censored values.
//!
//! A bound says little about the ground, but its limit is set by the apparatus or the procedure, such as the 50 blows
//! at which an SPT is stopped. So a limit is judged against the site's other limits.

use super::design::Design;
use super::input::Observation;
use super::likelihood::{Likelihood, LogResidual, Normal};
use super::parameters::Parameters;
use crate::robust::median;

/// Fewer limits than this are not judged.
const MIN_LIMIT_COUNT: usize = 6;
/// Limits that differ by less than this on a log scale are one setting.
const SETTING_WIDTH: f64 = 0.1;
/// A new setting is as probable as this many of the other limits, and has this scatter about their median.
const NEW_SETTING_WEIGHT: f64 = 2.0;
const NEW_SETTING_STD: f64 = 0.5;

/// Returns the index and the error probability of each censored cell of the site that can be judged.
pub fn score_limits(design: &Design, site: &[usize], parameters: &Parameters) -> Vec<(usize, f64)> {
    let (cells, likelihood) = (&design.input.cells, Likelihood::new(parameters));
    let is_bound =
        |index: &usize| matches!(cells[*index].observation, Observation::LowerBound | Observation::UpperBound);
    let get_key = |index: usize| (cells[index].quantity, cells[index].observation, cells[index].test_type);
    let mut indices: Vec<usize> = site.iter().copied().filter(is_bound).collect();
    indices.sort_by_key(|&index| get_key(index));
    let mut probabilities = Vec::new();
    for group in indices.chunk_by(|&a, &b| get_key(a) == get_key(b)).filter(|group| group.len() >= MIN_LIMIT_COUNT) {
        let quantity = &parameters.quantities[cells[group[0]].quantity];
        let center = Normal {
            mean: median(&mut group.iter().map(|&index| cells[index].value).collect::<Vec<_>>()),
            variance: 0.0,
        };
        let residuals: Vec<f64> =
            group.iter().map(|&index| LogResidual::new(quantity, cells[index].value, center).value).collect();
        let mut sorted = residuals.clone();
        sorted.sort_by(f64::total_cmp);
        for (&index, residual) in group.iter().zip(residuals) {
            let count_below = |offset: f64| sorted.partition_point(|&other| other < residual + offset);
            let other_count = (count_below(SETTING_WIDTH) - count_below(-SETTING_WIDTH) - 1) as f64;
            let new_setting = NEW_SETTING_WEIGHT * likelihood.compute_t_density(residual, NEW_SETTING_STD.powi(2));
            let density =
                (other_count / (2.0 * SETTING_WIDTH) + new_setting) / ((group.len() - 1) as f64 + NEW_SETTING_WEIGHT);
            let wrong = parameters.error_rate * likelihood.compute_log_error_density(residual, SETTING_WIDTH);
            probabilities.push((index, wrong / (wrong + (1.0 - parameters.error_rate) * density)));
        }
    }
    probabilities
}
