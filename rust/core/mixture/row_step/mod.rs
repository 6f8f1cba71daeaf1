//! The Gibbs step on one row: its outlier indicators, its class, and the latent values of its unknown cells.
//!
//! The step usually clears one indicator at random, which gives the *base* pattern, and then samples among the base
//! and each pattern with one more indicator set. So an indicator can move between cells in one step, the chain is
//! irreducible, and a step evaluates D + 2 patterns instead of 2ᴰ.

mod patterns;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::accumulator::Accumulator;
use super::interval_step::update_interval_cells;
use super::predictive::{LaneBuffer, RowPredictive, Shape};
use super::site::Site;
use super::state::ChainState;
use super::target::Target;
use crate::simd::matrix::{add_scaled, get_symmetric};
use crate::simd::{Lanes, Mask, log2, zero_unless};

/// The probability that the step clears one of a row's outlier indicators.
const CLEAR_PROBABILITY: f32 = 0.8;

/// Updates every row in order, and records the updates in `accumulator`.
///
/// Common shapes are monomorphized on wide vectors, where unrolled loops are faster.
#[inline(always)]
pub fn update_rows<S: Simd>(
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    accumulator: Option<&mut Accumulator<S>>,
) {
    let (simd, shape) = (state.simd, Shape { p: site.design.term_count(), d: site.variables.len() });
    macro_rules! dispatch_shapes {
        ($($p:literal $d:literal),*) => {
            match (shape.p, shape.d) {
                $(($p, $d) => return update_fixed_shape_rows::<S, $p, $d>(simd, state, site, target, accumulator),)*
                _ => {}
            }
        };
    }
    if const { <S::f32s as SimdBase<S>>::LEN >= 8 } {
        dispatch_shapes!(2 2, 2 3, 2 4, 2 5, 2 6, 6 2, 6 3, 6 4, 6 5, 6 6);
    }
    update_dynamic_shape_rows(simd, state, site, target, shape, accumulator);
}

#[simd]
fn update_fixed_shape_rows<S: Simd, const P: usize, const D: usize>(
    _: S,
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    accumulator: Option<&mut Accumulator<S>>,
) {
    let shape = Shape { p: P, d: D };
    RowStep::<S, [Lanes<S>; P], [Lanes<S>; D]>::new(state, site, target, shape).update_all_rows(accumulator);
}

#[simd]
fn update_dynamic_shape_rows<S: Simd>(
    _: S,
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    shape: Shape,
    accumulator: Option<&mut Accumulator<S>>,
) {
    RowStep::<S, Vec<Lanes<S>>, Vec<Lanes<S>>>::new(state, site, target, shape).update_all_rows(accumulator);
}

/// The step on one row, with its buffers.
struct RowStep<'a, S: Simd, X, Y> {
    state: &'a mut ChainState<S>,
    site: &'a Site,
    target: &'a Target,
    zero: Lanes<S>,
    /// m, the predictive's degrees of freedom.
    dof: f32,
    predictive: RowPredictive<S, X, Y>,
    /// The predictive at a donor's design, which applies if the trend value is wrong.
    donor_predictive: RowPredictive<S, X, Y>,
    /// The row's values. That of a censored or rounded cell is its latent value, which differs between the chains.
    observed: Y,
    /// One bit for each such cell.
    interval_columns: u128,
    /// One bit for each cell that is unknown in any chain, and so was integrated out.
    eliminated: u128,
    /// For those cells, the inverse pivot. Zero in the chains where the cell is known.
    inverse_pivot: Y,
    /// For each inlier cell: 1 / S⁻¹ⱼⱼ over the inlier cells, q without the cell, and its weight as an outlier.
    conditional_variance: Y,
    distance: Y,
    outlier_weight: Y,
}

/// A row's pattern after an indicator was cleared.
struct BasePattern<'a, S: Simd> {
    row: usize,
    values: &'a [f32],
    /// The number of outlier items and of inlier cells.
    outlier_count: Lanes<S>,
    inlier_count: Lanes<S>,
    cleared: Mask<S>,
    trend_cleared: Mask<S>,
    trend_unknown: Mask<S>,
    /// The row's trend value is missing or may be wrong.
    has_donor: bool,
}

impl<'a, S: Simd, X: LaneBuffer<S>, Y: LaneBuffer<S>> RowStep<'a, S, X, Y> {
    #[inline(always)]
    fn new(state: &'a mut ChainState<S>, site: &'a Site, target: &'a Target, shape: Shape) -> Self {
        let (zero, dof) = (Lanes::splat(state.simd, 0.0), target.dof + (site.row_count - 1) as f32);
        let (predictive, donor_predictive) = (RowPredictive::new(zero, shape), RowPredictive::new(zero, shape));
        let [observed, inverse_pivot, conditional_variance, distance, outlier_weight] =
            std::array::from_fn(|_| Y::new(zero, shape.d));
        Self {
            state,
            site,
            target,
            zero,
            dof,
            predictive,
            donor_predictive,
            observed,
            interval_columns: 0,
            eliminated: 0,
            inverse_pivot,
            conditional_variance,
            distance,
            outlier_weight,
        }
    }

    /// Taken from the buffers, so that with arrays the compiler knows it and unrolls the loops.
    #[inline(always)]
    fn shape(&self) -> Shape {
        Shape { p: self.predictive.design.as_ref().len(), d: self.conditional_variance.as_ref().len() }
    }

    #[inline(always)]
    fn update_all_rows(&mut self, mut accumulator: Option<&mut Accumulator<S>>) {
        let Shape { p, d } = self.shape();
        // Usually the cross-product is recomputed, so that rounding errors do not accumulate. In a sweep that skips
        // most rows, only the changes are summed.
        let is_incremental = accumulator.as_ref().is_some_and(|accumulator| accumulator.is_sparse_sweep());
        if is_incremental {
            std::mem::swap(&mut self.state.cross_product, &mut self.state.scratch.matrix);
        }
        self.state.cross_product.fill(self.zero);
        for row in 0..self.site.row_count {
            let update_count = accumulator.as_ref().map_or(1, |accumulator| accumulator.scheduled_update_count(row));
            if is_incremental {
                if update_count == 0 {
                    continue;
                }
                self.state.add_to_cross_product(row, p + d, -1.0);
            }
            for _ in 0..update_count {
                self.update_row(row, accumulator.as_deref_mut());
            }
            self.state.add_to_cross_product(row, p + d, 1.0);
        }
        if is_incremental {
            add_scaled(&mut self.state.cross_product, self.zero + 1.0, &self.state.scratch.matrix);
        }
    }

    #[inline(always)]
    fn update_row(&mut self, row: usize, mut accumulator: Option<&mut Accumulator<S>>) {
        self.remove_row(row);
        self.load_observed_values(row, accumulator.as_deref_mut());
        let base = self.clear_random_outlier(row);
        self.compute_predictives(&base);
        self.eliminate_unknown_cells(&base);
        self.update_unknown_trend(&base);
        let totals = self.compute_pattern_weights(&base);
        let (choice, variance) = self.sample_pattern(totals.all);
        if let Some(accumulator) = accumulator.as_deref_mut() {
            self.record_update(accumulator, &base, &totals, variance);
        }
        self.apply_sampled_pattern(&base, choice, variance, accumulator);
    }

    #[inline(always)]
    fn adjust_other_soil_count(&mut self, row: usize, change: f32) {
        self.state.other_soil_count += zero_unless(self.state.row_variance[row].simd_gt(1.0), change);
    }

    #[inline(always)]
    fn is_unknown(&self, base: &BasePattern<S>, j: usize) -> Mask<S> {
        self.state.is_outlier[base.row * (self.shape().d + 1) + j]
            | Mask::splat(self.state.simd, base.values[j].is_nan())
    }

    #[inline(always)]
    fn remove_row(&mut self, row: usize) {
        let (Shape { p, d }, predictive, state) = (self.shape(), &mut self.predictive, &mut *self.state);
        predictive.load_row(&state.latent[row * (p + d)..][..p + d], &state.posterior);
        predictive.remove_from_posterior(&mut state.cavity, &state.posterior, state.row_variance[row]);
        self.adjust_other_soil_count(row, -1.0);
    }

    #[inline(always)]
    fn load_observed_values(&mut self, row: usize, accumulator: Option<&mut Accumulator<S>>) {
        let (Shape { p, d }, simd) = (self.shape(), self.state.simd);
        for (j, &value) in self.site.values[row * d..][..d].iter().enumerate() {
            self.observed[j] = Lanes::splat(simd, value);
        }
        self.interval_columns = self.site.interval_columns[row];
        if self.interval_columns != 0 {
            update_interval_cells(simd, self.state, self.site, self.target, row, accumulator);
            for j in (0..d).filter(|j| self.interval_columns >> j & 1 == 1) {
                self.observed[j] = self.state.latent[row * (p + d) + p + j];
            }
        }
    }

    #[inline(always)]
    fn clear_random_outlier(&mut self, row: usize) -> BasePattern<'a, S> {
        let (d, state) = (self.shape().d, &mut *self.state);
        let (items, values) = (&mut state.is_outlier[row * (d + 1)..][..d + 1], &self.site.values[row * d..][..d]);
        let mut outlier_count = self.zero;
        for item in &*items {
            outlier_count += zero_unless(*item, 1.0);
        }
        let chosen = (state.random.uniform() * outlier_count * (1.0 / CLEAR_PROBABILITY)).floor();
        let (cleared, trend_was_outlier) = (chosen.simd_lt(outlier_count), items[d]);
        let (mut index, mut inlier_count) = (self.zero, self.zero);
        for (j, item) in items.iter_mut().enumerate() {
            let clear = index.simd_eq(chosen);
            index += zero_unless(*item, 1.0);
            *item &= !clear;
            if values.get(j).is_some_and(|value| !value.is_nan()) {
                inlier_count += zero_unless(!*item, 1.0);
            }
        }
        let trend_cleared = trend_was_outlier & !items[d];
        state.outlier_count -= zero_unless(cleared & !trend_cleared, 1.0);
        let trend_unknown = items[d] | Mask::splat(state.simd, !self.site.design.has_trend(row));
        BasePattern {
            row,
            values,
            outlier_count: outlier_count - zero_unless(cleared, 1.0),
            inlier_count,
            cleared,
            trend_cleared,
            trend_unknown,
            has_donor: self.target.trend_error_odds[row] > 0.0 || !self.site.design.has_trend(row),
        }
    }

    /// Computes the residuals of the known cells. An inlier trend has an auxiliary donor from the prior, which becomes
    /// its latent value if it becomes an outlier.
    #[inline(always)]
    fn compute_predictives(&mut self, base: &BasePattern<S>) {
        let Shape { p, d } = self.shape();
        if base.has_donor {
            let donor_offset = self.state.draw_donor_offset();
            for (k, &observed) in self.site.design.matrix[base.row * p..][..p].iter().enumerate() {
                let (latent, donor) = (self.predictive.design[k], self.state.donor(donor_offset, k));
                self.donor_predictive.design[k] = base.trend_cleared.select(latent, donor);
                self.predictive.design[k] = base.trend_unknown.select(latent, Lanes::splat(latent.simd, observed));
            }
            self.predictive.update_mean(&self.state.cavity.regression);
            self.donor_predictive.update_mean(&self.state.cavity.regression);
            for j in 0..d {
                let residual = self.observed[j] - self.donor_predictive.mean[j];
                self.donor_predictive.residual[j] = zero_unless(!self.is_unknown(base, j), residual);
            }
            self.donor_predictive.update_distance(&self.state.cavity.precision);
        }
        for j in 0..d {
            let residual = self.observed[j] - self.predictive.mean[j];
            self.predictive.residual[j] = zero_unless(!self.is_unknown(base, j), residual);
        }
        self.predictive.update_distance(&self.state.cavity.precision);
    }

    /// Integrates the unknown cells out of both predictives, by Gaussian elimination on S⁻¹.
    #[inline(always)]
    fn eliminate_unknown_cells(&mut self, base: &BasePattern<S>) {
        let d = self.shape().d;
        self.eliminated = 0;
        for j in 0..d {
            self.conditional_variance[j] = self.state.cavity.precision[j * d + j];
        }
        for j in 0..d {
            let unknown = self.is_unknown(base, j);
            if !unknown.any_true() {
                continue;
            }
            let (earlier, row) = self.state.scratch.pivot_rows.split_at_mut(j * d);
            let (row, precision) = (&mut row[..d], &self.state.cavity.precision[..d * d]);
            for (k, entry) in row.iter_mut().enumerate() {
                *entry = get_symmetric(precision, d, j, k);
            }
            for k in (0..j).filter(|k| self.eliminated >> k & 1 == 1) {
                add_scaled(row, -earlier[k * d + j] * self.inverse_pivot[k], &earlier[k * d..][..d]);
            }
            let inverse = unknown.select(1.0 / row[j].max(precision[j * d + j] * 1e-6), self.zero);
            for (diagonal, &entry) in self.conditional_variance.as_mut().iter_mut().zip(&*row) {
                *diagonal -= entry * entry * inverse;
            }
            self.predictive.marginalize(j, inverse, row);
            if base.has_donor {
                self.donor_predictive.marginalize(j, inverse, row);
            }
            self.inverse_pivot[j] = inverse;
            self.eliminated |= 1 << j;
        }
        for j in 0..d {
            let conditional_variance =
                1.0 / self.conditional_variance[j].max(self.state.cavity.precision[j * d + j] * 1e-6);
            self.conditional_variance[j] = self.is_unknown(base, j).select(self.zero, conditional_variance);
        }
    }

    /// Where the trend is unknown, the new donor is a Metropolis proposal, if the base is the chain's own state.
    #[inline(always)]
    fn update_unknown_trend(&mut self, base: &BasePattern<S>) {
        let can_update = base.trend_unknown & !base.cleared;
        if can_update.any_true() {
            let variance = self.state.row_variance[base.row];
            let log_ratio = self.donor_predictive.log_density(variance, base.inlier_count, self.dof)
                - self.predictive.log_density(variance, base.inlier_count, self.dof);
            self.predictive
                .copy_from(&self.donor_predictive, can_update & log2(self.state.random.uniform()).simd_lt(log_ratio));
        }
    }
}
