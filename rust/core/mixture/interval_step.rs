//! The Gibbs step on the latent values of a row's censored and rounded cells.
//!
//! Such a cell has likelihood 1 if its latent value is in its interval, plus a constant for its being an outlier. The
//! row's predictive t is a normal whose precision has a χ² factor, so given that factor the latent value is a mixture
//! of a truncated normal and an unrestricted one.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::accumulator::Accumulator;
use super::site::Site;
use super::state::ChainState;
use super::target::Target;
use crate::simd::matrix::get_symmetric;
use crate::simd::{Lanes, Mask, normal_cdf, normal_quantile};

/// Standardized bounds are clamped to this magnitude, beyond which an interval's probability is negligible.
const MAX_Z_SCORE: f32 = 8.0;

/// Updates the interval cells of a row that has been removed from the posterior.
#[simd]
pub fn update_interval_cells<S: Simd>(
    simd: S,
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    row: usize,
    mut accumulator: Option<&mut Accumulator<S>>,
) {
    let (p, d, zero) = (site.design.term_count(), site.variables.len(), Lanes::splat(simd, 0.0));
    let (latent, predictive) = (&mut state.latent[row * (p + d)..][..p + d], &mut state.scratch.predictive);
    predictive.load_row(latent, &state.cavity);
    let dof = zero + (target.dof + (site.row_count - 1 + d) as f32);
    let c_plus_q = state.row_variance[row] + predictive.leverage + predictive.distance;
    let variance_factor = c_plus_q / state.random.chi_square(dof);

    let first_index = site.intervals.partition_point(|interval| interval.cell < row * d);
    for index in (first_index..).take(site.interval_columns[row].count_ones() as usize) {
        let (interval, outlier_odds) = (site.intervals[index], target.interval_outlier_odds[index]);
        let j = interval.cell - row * d;
        let inverse_precision = 1.0 / state.cavity.precision[j * d + j];
        let mean = latent[p + j] - predictive.weighted_residual[j] * inverse_precision;
        let std = (variance_factor * inverse_precision).sqrt();
        let (lower, upper) = ((interval.lower - mean) / std, (interval.upper - mean) / std);
        // The distribution function is accurate in the lower tail, so an interval above the mean is reflected.
        let is_reflected = (lower + upper).simd_gt(0.0);
        let start = is_reflected.select(-upper, lower).max(-MAX_Z_SCORE).min(MAX_Z_SCORE);
        let end = is_reflected.select(-lower, upper).max(-MAX_Z_SCORE).min(MAX_Z_SCORE);
        let start_probability = normal_cdf(start);
        let mass = (normal_cdf(end) - start_probability).max(0.0);
        let outlier_probability = outlier_odds / (mass + outlier_odds);

        let truncated = normal_quantile(state.random.uniform().mul_add(mass, start_probability)).max(start).min(end);
        let is_outlier = state.random.uniform().simd_lt(outlier_probability);
        let z_score = is_outlier.select(state.random.normal(), is_reflected.select(-truncated, truncated));
        let value = z_score.mul_add(std, mean);
        for (k, weighted) in predictive.weighted_residual.iter_mut().enumerate() {
            *weighted = get_symmetric(&state.cavity.precision, d, j, k).mul_add(value - latent[p + j], *weighted);
        }
        latent[p + j] = value;
        if let Some(accumulator) = accumulator.as_deref_mut() {
            let centered_mean = mean - site.robust_line[interval.cell];
            accumulator.add_cell(row, j, Mask::splat(simd, true), outlier_probability, centered_mean, std * std);
        }
    }
}
