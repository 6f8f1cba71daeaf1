//! The second half of the row step: weights the patterns that extend the base, and samples and records one.

use std::f32::consts::PI;

use fearless_simd::prelude::*;

use super::{BasePattern, CLEAR_PROBABILITY, RowStep};
use crate::mixture::accumulator::Accumulator;
use crate::mixture::predictive::{LaneBuffer, Shape};
use crate::simd::matrix::dot;
use crate::simd::{Lanes, Mask, exp2, log2, zero_unless};

/// The total weight of the patterns with a wrong trend, of those of another soil, and of all.
pub(super) struct WeightTotals<S: Simd> {
    trend: Lanes<S>,
    other_soil: Lanes<S>,
    pub(super) all: Lanes<S>,
}

impl<S: Simd, X: LaneBuffer<S>, Y: LaneBuffer<S>> RowStep<'_, S, X, Y> {
    /// Fills `weights` for each class: the base plus each cell as an outlier, the base plus the trend, and the base.
    #[inline(always)]
    pub(super) fn compute_pattern_weights(&mut self, base: &BasePattern<S>) -> WeightTotals<S> {
        let (Shape { d, .. }, zero, target, state) = (self.shape(), self.zero, self.target, &mut *self.state);
        let class_variances = [1.0, target.other_soil_variance];
        let (weights, predictive) = (&mut state.scratch.weights[..2 * (d + 2)], &self.predictive);
        for j in 0..d {
            self.distance[j] = (predictive.distance
                - predictive.weighted_residual[j] * predictive.weighted_residual[j] * self.conditional_variance[j])
                .max(0.0);
        }

        // Factors that can overflow are summed as logarithms. The others are applied after the exponential.
        let exponent = (base.inlier_count + (self.dof - 1.0)) * 0.5;
        let mut max_log_weight = zero + f32::MIN;
        for class in 0..2 {
            let (variance, weights) = (zero + class_variances[class], &mut weights[class * (d + 2)..][..d + 2]);
            let c = predictive.leverage + variance;
            let log_c = log2(c);
            let log_volume = log_c * (0.5 * (self.dof - 1.0));
            for (j, weight) in weights[..d].iter_mut().enumerate() {
                if !base.values[j].is_nan() {
                    *weight = log2(c + self.distance[j]).mul_add(-exponent, log_volume);
                    max_log_weight = max_log_weight.max(*weight);
                }
            }
            weights[d] = zero - 1e30;
            if base.has_donor {
                weights[d] = base
                    .trend_unknown
                    .select(weights[d], self.donor_predictive.log_density(variance, base.inlier_count, self.dof));
            }
            weights[d + 1] = log2(c + predictive.distance).mul_add(-0.5 - exponent, log_c.mul_add(0.5, log_volume));
            max_log_weight = max_log_weight.max(weights[d]).max(weights[d + 1]);
        }

        // Each pattern is also weighted by the probability that clearing an indicator turns it into the base.
        let clear_probability = CLEAR_PROBABILITY / (base.outlier_count + 1.0);
        let keep_probability = base.outlier_count.simd_eq(0.0).select(zero + 1.0, zero + (1.0 - CLEAR_PROBABILITY));
        let trend = base.trend_unknown.select(zero, clear_probability * target.trend_error_odds[base.row]);
        let other_inlier_count = (state.cell_count - 1.0 - state.outlier_count).max(0.0);
        let odds = clear_probability * (state.outlier_count + target.outlier_rate.alpha as f32)
            / (other_inlier_count + target.outlier_rate.beta as f32);
        // (Γ(x + ½) / Γ(x))² is x − ¼ + 1 / 32x to one part in a thousand, for x of 1.5 or more.
        let normalizer = PI / (exponent - 0.25 + (1.0 / 32.0) / exponent);
        let density = &target.cell_density[base.row * d..][..d];
        let class_weights = [
            (self.site.row_count - 1) as f32 - state.other_soil_count + target.other_soil_rate.beta as f32,
            (state.other_soil_count + target.other_soil_rate.alpha as f32) * target.other_soil_odds[base.row],
        ];
        let (ordinary, other_soil) = weights.split_at_mut(d + 2);
        let mut totals = WeightTotals { trend: zero, other_soil: zero, all: zero };
        let mut cell_factors = class_weights;
        for (class, weights) in [&mut *ordinary, &mut *other_soil].into_iter().enumerate() {
            cell_factors[class] *= odds * ((predictive.leverage + class_variances[class]) * normalizer).sqrt();
            weights[d] = match base.has_donor {
                true => relative_weight(weights[d], max_log_weight) * (class_weights[class] * trend),
                false => zero,
            };
            weights[d + 1] =
                relative_weight(weights[d + 1], max_log_weight) * (class_weights[class] * keep_probability);
            totals.other_soil = weights[d] + weights[d + 1];
            totals.trend += weights[d];
            totals.all += totals.other_soil;
        }
        for j in 0..d {
            if base.values[j].is_nan() {
                (ordinary[j], other_soil[j]) = (zero, zero);
                continue;
            }
            let error = self.conditional_variance[j].sqrt() * density[j];
            ordinary[j] = relative_weight(ordinary[j], max_log_weight) * cell_factors[0] * error;
            other_soil[j] = relative_weight(other_soil[j], max_log_weight) * cell_factors[1] * error;
            self.outlier_weight[j] = ordinary[j] + other_soil[j];
            totals.other_soil += other_soil[j];
            totals.all += self.outlier_weight[j];
        }
        totals
    }

    /// Draws the item that becomes an outlier, with D + 1 for none, and the class's variance.
    #[inline(always)]
    pub(super) fn sample_pattern(&mut self, total: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
        let (items, zero, other_soil) = (self.shape().d + 2, self.zero, self.target.other_soil_variance);
        // The margin keeps a rounded sum from reaching past the last pattern that has any weight.
        let mut remaining = self.state.random.uniform() * total * 0.99999;
        let mut index = zero;
        for &weight in &self.state.scratch.weights[..2 * items - 1] {
            remaining -= weight;
            index += zero_unless(remaining.simd_ge(0.0), 1.0);
        }
        let is_other_soil = index.simd_ge(items as f32);
        (index - zero_unless(is_other_soil, items as f32), is_other_soil.select(zero + other_soil, zero + 1.0))
    }

    /// Records the conditional probabilities instead of the draw, which lowers the variance (Rao-Blackwellization).
    #[inline(always)]
    pub(super) fn record_update(
        &self,
        accumulator: &mut Accumulator<S>,
        base: &BasePattern<S>,
        totals: &WeightTotals<S>,
        variance: Lanes<S>,
    ) {
        let (d, row, one) = (self.shape().d, base.row, self.zero + 1.0);
        let (is_outlier, line) =
            (&self.state.is_outlier[row * (d + 1)..][..d + 1], &self.site.robust_line[row * d..][..d]);
        let (scale, c) = (1.0 / totals.all, variance + self.predictive.leverage);
        let (inverse_dof, mut no_new_error, mut no_base_error) =
            (1.0 / (base.inlier_count + (self.dof - 3.0)).max(1.0), one, one);
        for j in 0..d {
            if !base.values[j].is_nan() && self.interval_columns >> j & 1 == 0 {
                let (probability, error_fraction) =
                    (self.outlier_weight[j] * scale, self.target.error_fraction[row * d + j]);
                let mean =
                    (base.values[j] - line[j]) - self.predictive.weighted_residual[j] * self.conditional_variance[j];
                accumulator.add_cell(
                    row,
                    j,
                    !is_outlier[j],
                    probability,
                    mean,
                    (c + self.distance[j]) * inverse_dof * self.conditional_variance[j],
                );
                no_new_error -= probability * error_fraction;
                no_base_error -= zero_unless(is_outlier[j], no_base_error * error_fraction);
            }
        }
        let probability = is_outlier[d].select(one, totals.trend * scale);
        for t in 0..self.site.design.trends.len() {
            let latent = match base.has_donor {
                true => is_outlier[d].select(self.predictive.design[1 + t], self.donor_predictive.design[1 + t]),
                false => self.predictive.design[1 + t],
            };
            accumulator.add_cell(row, d + t, Mask::splat(one.simd, true), probability, latent, self.zero);
        }
        accumulator.add_row(
            row,
            1.0 - (no_new_error - probability).max(0.0) * no_base_error,
            totals.other_soil * scale,
        );
    }

    /// Sets the sampled pattern, draws the unknown cells, and adds the row to the posterior.
    #[inline(always)]
    pub(super) fn apply_sampled_pattern(
        &mut self,
        base: &BasePattern<S>,
        choice: Lanes<S>,
        variance: Lanes<S>,
        accumulator: Option<&mut Accumulator<S>>,
    ) {
        let (Shape { p, d }, row) = (self.shape(), base.row);
        let (is_trend_outlier, is_cell_outlier) = (choice.simd_eq(d as f32), choice.simd_lt(d as f32));
        if is_trend_outlier.any_true() {
            self.predictive.copy_from(&self.donor_predictive, is_trend_outlier);
        }
        let c = variance + self.predictive.leverage;
        let is_changed = is_cell_outlier
            | is_trend_outlier
            | base.cleared
            | base.trend_unknown
            | !variance.simd_eq(self.state.row_variance[row]);
        if !is_changed.any_true() && self.eliminated == 0 && self.interval_columns == 0 {
            // In every chain the row is as it was, and so `posterior` still holds.
            return self.adjust_other_soil_count(row, 1.0);
        }
        if is_cell_outlier.any_true() || self.eliminated != 0 {
            self.draw_unknown_cells(base, choice, c, accumulator);
        }
        let (predictive, state) = (&self.predictive, &mut *self.state);
        predictive.add_to_posterior(&mut state.posterior, &state.cavity, c, c + predictive.distance);
        let latent = &mut state.latent[row * (p + d)..][..p + d];
        latent[..p].copy_from_slice(predictive.design.as_ref());
        for j in 0..d {
            latent[p + j] = predictive.mean[j] + predictive.residual[j];
        }
        for (item, is_outlier) in state.is_outlier[row * (d + 1)..][..d + 1].iter_mut().enumerate() {
            *is_outlier |= choice.simd_eq(item as f32);
        }
        state.outlier_count += zero_unless(is_cell_outlier, 1.0);
        state.row_variance[row] = variance;
        self.adjust_other_soil_count(row, 1.0);
    }

    /// The cell that has just become an outlier is drawn first, and then the eliminated ones by back-substitution.
    #[inline(always)]
    fn draw_unknown_cells(
        &mut self,
        base: &BasePattern<S>,
        choice: Lanes<S>,
        c: Lanes<S>,
        mut accumulator: Option<&mut Accumulator<S>>,
    ) {
        let (d, inlier_count) =
            (self.shape().d, base.inlier_count - zero_unless(choice.simd_lt(self.shape().d as f32), 1.0));
        let (mut distance, mut conditional_variance) = (self.predictive.distance, self.zero);
        for j in 0..d {
            let chosen = choice.simd_eq(j as f32);
            (distance, conditional_variance) = (
                chosen.select(self.distance[j], distance),
                chosen.select(self.conditional_variance[j], conditional_variance),
            );
        }
        let variance_factor = (c + distance) / self.state.random.chi_square(inlier_count + self.dof);
        let noise = self.state.random.normal() * (variance_factor * conditional_variance).sqrt();
        for j in 0..d {
            self.predictive.residual[j] += zero_unless(
                choice.simd_eq(j as f32),
                noise - self.predictive.weighted_residual[j] * self.conditional_variance[j],
            );
        }
        for j in (0..d).rev() {
            if self.eliminated >> j & 1 == 0 {
                continue;
            }
            let inverse = self.inverse_pivot[j];
            let center =
                dot(self.zero, &self.state.scratch.pivot_rows[j * d..][..d], self.predictive.residual.as_ref())
                    * inverse;
            self.predictive.residual[j] += self.state.random.normal() * (variance_factor * inverse).sqrt() - center;
            if let Some(accumulator) = accumulator.as_deref_mut() {
                let latent =
                    self.predictive.mean[j] + self.predictive.residual[j] - self.site.robust_line[base.row * d + j];
                accumulator.add_cell(base.row, j, self.is_unknown(base, j), self.zero + 1.0, latent, self.zero);
            }
        }
        self.predictive.update_distance(&self.state.cavity.precision);
    }
}

/// 2^(`weight` − `max_log_weight`), bounded below so that later products do not become subnormal.
#[inline(always)]
fn relative_weight<S: Simd>(weight: Lanes<S>, max_log_weight: Lanes<S>) -> Lanes<S> {
    exp2((weight - max_log_weight).max(-65.0))
}
