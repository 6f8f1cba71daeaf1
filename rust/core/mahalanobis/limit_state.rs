//! The limit state of BUS (Eq. 5), in parameterizations that keep every level close to Gaussian.
//!
//! The prior's bounds shape the first levels, and the likelihood shapes the last. The levels between have a funnel
//! geometry, in which a random walk in β and L needs thousands of moves for one independent sample.

use fearless_simd::prelude::*;

use super::model::{Conditional, DrawBuffers, Model, Position};
use crate::subset::{Block, Evaluation, LimitState, compute_standard_normal_log_density, sum_logs};

/// A choice of coordinates for a draw.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Parameterization {
    /// The probit transform of each natural entry, in which the prior is standard normal.
    #[default]
    Probit,
    /// A logit transform of each natural entry, centered and scaled to match the likelihood's conditional Gaussian
    /// for that entry given the preceding ones.
    Logit {
        /// The standard deviation of a whitened entry at the level's temperature.
        whitened_std: f32,
    },
    /// The whitened draw. It is the cheapest to evaluate, and nearly isotropic where the bounds are inactive.
    Whitened,
}

/// The buffers that an evaluation of a [`Model`] uses.
pub struct Workspace<S: Simd> {
    draw: DrawBuffers<S>,
    /// One map for each entry of a subdiagonal.
    maps: Vec<LogisticMap<S>>,
    /// One factor of the prior density for each entry of a draw.
    densities: Vec<Block<S>>,
}

impl LimitState for Model {
    type Parameterization = Parameterization;
    type Workspace<S: Simd> = Workspace<S>;

    fn dimension(&self) -> usize {
        self.parameter_count()
    }

    #[inline(always)]
    fn create_workspace<S: Simd>(&self, simd: S) -> Workspace<S> {
        Workspace {
            draw: DrawBuffers::new(simd, self),
            maps: vec![LogisticMap::standard(simd); self.variable_count],
            densities: vec![Block::splat(simd, 0.0); self.parameter_count()],
        }
    }

    fn list_parameterizations(&self, temperature: f32) -> Vec<Parameterization> {
        let whitened_std = (temperature / self.statistics.row_count as f32).sqrt();
        vec![Parameterization::Whitened, Parameterization::Logit { whitened_std }]
    }

    #[inline(always)]
    fn evaluate<S: Simd>(
        &self,
        simd: S,
        parameterization: Parameterization,
        x: &[Block<S>],
        workspace: &mut Workspace<S>,
    ) -> Evaluation<S> {
        let log_prior = match parameterization {
            Parameterization::Whitened => return self.evaluate_whitened(simd, x, &mut workspace.draw.natural),
            Parameterization::Probit => self.decode_probit(simd, x, &mut workspace.draw),
            Parameterization::Logit { whitened_std } => self.decode_logit(simd, whitened_std, x, workspace),
        };
        let (value, _) = self.compute_limit_state(simd, &workspace.draw.whitened);
        Evaluation { log_prior, value }
    }

    #[inline(always)]
    fn convert<S: Simd>(
        &self,
        simd: S,
        from: Parameterization,
        to: Parameterization,
        x: &mut [Block<S>],
        workspace: &mut Workspace<S>,
    ) {
        // An evaluation leaves the natural form in the workspace, and also the whitened form unless that is `x`.
        self.evaluate(simd, from, x, workspace);
        match to {
            Parameterization::Probit => unreachable!("list_parameterizations never returns the default"),
            Parameterization::Whitened if from == to => {}
            Parameterization::Whitened => x.copy_from_slice(&workspace.draw.whitened),
            Parameterization::Logit { whitened_std } => self.whiten(
                simd,
                &mut workspace.draw,
                #[inline(always)]
                |positions, conditionals, natural| {
                    self.fit_maps(simd, positions, conditionals, whitened_std, &mut workspace.maps);
                    for (&Position { index, .. }, map) in positions.iter().zip(&workspace.maps) {
                        x[index] = map.invert(natural[index], self.bounds[index]);
                    }
                },
            ),
        }
    }
}

impl Model {
    #[inline(always)]
    fn evaluate_whitened<S: Simd>(&self, simd: S, whitened: &[Block<S>], natural: &mut [Block<S>]) -> Evaluation<S> {
        let (value, log_determinant) = self.compute_limit_state(simd, whitened);
        // The Jacobian of the map from β and L is a constant times |A|^−(p + D + 1).
        let exponent = -((self.term_count + self.variable_count + 1) as f32);
        let log_prior = log_determinant.mul_add(exponent, self.log_prior_at_estimate as f32);
        self.unwhiten(simd, whitened, natural);
        let log_prior = self.contains(simd, natural).select(log_prior, f32::NEG_INFINITY);
        Evaluation { log_prior, value }
    }

    /// Writes both forms of the draw with probit coordinates `x`, and returns the log prior density of `x`.
    #[inline(always)]
    fn decode_probit<S: Simd>(&self, simd: S, x: &[Block<S>], draw: &mut DrawBuffers<S>) -> Block<S> {
        for ((entry, &x), &(lower, upper)) in draw.natural.iter_mut().zip(x).zip(&self.bounds) {
            let distance_to_bound = compute_normal_tail(x.abs()) * (upper - lower);
            *entry = x.simd_lt(0.0).select(distance_to_bound + lower, -distance_to_bound + upper);
        }
        self.whiten(simd, draw, |_, _, _| {});
        compute_standard_normal_log_density(simd, x)
    }

    /// Writes both forms of the draw with logit coordinates `x`, and returns the log prior density of `x`.
    ///
    /// One entry is a long sequence of dependent operations. It is split into short loops over independent entries,
    /// whose iterations the processor can overlap.
    #[inline(always)]
    fn decode_logit<S: Simd>(
        &self,
        simd: S,
        whitened_std: f32,
        x: &[Block<S>],
        workspace: &mut Workspace<S>,
    ) -> Block<S> {
        let (maps, densities) = (&mut workspace.maps[..], &mut workspace.densities[..]);
        self.whiten(
            simd,
            &mut workspace.draw,
            #[inline(always)]
            |positions, conditionals, natural| {
                self.fit_maps(simd, positions, conditionals, whitened_std, maps);
                for (&Position { index, .. }, map) in positions.iter().zip(&mut *maps) {
                    map.shift_origin(x[index]);
                }
                for (&Position { index, .. }, map) in positions.iter().zip(&*maps) {
                    (natural[index], densities[index]) = map.evaluate_at_origin(self.bounds[index]);
                }
            },
        );
        sum_logs(simd, densities)
    }

    /// Writes the map of each of `positions` to `maps`.
    #[inline(always)]
    fn fit_maps<S: Simd>(
        &self,
        simd: S,
        positions: &[Position],
        conditionals: &[Conditional<S>],
        whitened_std: f32,
        maps: &mut [LogisticMap<S>],
    ) {
        if conditionals.is_empty() {
            maps.fill(LogisticMap::standard(simd));
        }
        for ((map, position), conditional) in maps.iter_mut().zip(positions).zip(conditionals) {
            let std = conditional.scale.abs() * whitened_std;
            *map = LogisticMap::fit(conditional.center, std, self.bounds[position.index]);
        }
    }

    /// Returns g = −ln c − ln likelihood = N·(½‖[Z, A]‖² − D/2 − ln |A|), and ln |A|.
    #[inline(always)]
    fn compute_limit_state<S: Simd>(&self, simd: S, whitened: &[Block<S>]) -> (Block<S>, Block<S>) {
        let zero = Block::splat(simd, 0.0);
        let (mut total, mut log_determinant) = (zero, zero);
        let mut remaining_rows = whitened;
        for j in 0..self.variable_count {
            let row;
            (row, remaining_rows) = remaining_rows.split_at(self.term_count + j + 1);
            let (&a, off_diagonal) = row.split_last().expect("a row ends with its diagonal entry");
            let mut square_sum = (a - 1.0) * (a - 1.0);
            for &entry in off_diagonal {
                square_sum = entry.mul_add(entry, square_sum);
            }
            // N magnifies rounding errors. In terms of a − 1, they vanish at the maximum of the likelihood.
            let log_a = a.ln();
            total += square_sum.mul_add(0.5, a - 1.0 - log_a);
            log_determinant += log_a;
        }
        (total * self.statistics.row_count as f32, log_determinant)
    }
}

/// Maps x to the entry whose distances from its bounds have the ratio
/// `lower_distance`·exp(`rate`·x) : `upper_distance`.
#[derive(Clone, Copy)]
struct LogisticMap<S: Simd> {
    lower_distance: Block<S>,
    upper_distance: Block<S>,
    rate: Block<S>,
}

impl<S: Simd> LogisticMap<S> {
    #[inline(always)]
    fn standard(simd: S) -> Self {
        let one = Block::splat(simd, 1.0);
        Self { lower_distance: one, upper_distance: one, rate: one }
    }

    /// Approximately maps a standard normal x to N(`mean`, `std`²), truncated to the bounds.
    ///
    /// The approximation affects only the efficiency, since the Jacobian is exact. It is accurate in the limits where
    /// the Gaussian is narrow, wide or far outside the bounds.
    #[inline(always)]
    fn fit(mean: Block<S>, std: Block<S>, (lower, upper): (f32, f32)) -> Self {
        let (lower_distance, lower_rate) = Self::fit_bound(mean - lower, std);
        let (upper_distance, upper_rate) = Self::fit_bound(-mean + upper, std);
        Self { lower_distance, upper_distance, rate: lower_rate + upper_rate }
    }

    /// Returns the typical distance from a bound, and the standard deviation of its logarithm, for a Gaussian whose
    /// mean is `margin` inside that bound.
    #[inline(always)]
    fn fit_bound(margin: Block<S>, std: Block<S>) -> (Block<S>, Block<S>) {
        // With t = |margin| / std, this approximates std·(t/2 + √(t²/4 + 1)) without a square root.
        let far_distance = std.mul_add(0.4, margin.abs()).max(margin.abs().mul_add(0.55, std));
        let ratio = std * far_distance.estimate_recip();
        (std.mul_add(ratio, margin.max(0.0)), margin.simd_gt(0.0).select(ratio, 1.0))
    }

    /// Translates the map so that its origin is at `x`.
    #[inline(always)]
    fn shift_origin(&mut self, x: Block<S>) {
        self.lower_distance *= (self.rate * x).exp();
    }

    /// Returns the entry at x = 0, and the density of x there if the entry is uniform between its bounds.
    #[inline(always)]
    fn evaluate_at_origin(&self, (lower, upper): (f32, f32)) -> (Block<S>, Block<S>) {
        let normalizer = (self.lower_distance + self.upper_distance).recip();
        let (fraction, complement) = (self.lower_distance * normalizer, self.upper_distance * normalizer);
        (fraction.mul_add(upper - lower, lower), fraction * complement * self.rate)
    }

    /// Returns the x that maps to `entry`.
    #[inline(always)]
    fn invert(&self, entry: Block<S>, (lower, upper): (f32, f32)) -> Block<S> {
        // Rounding can leave an entry exactly on a bound.
        let lower_margin = (entry - lower).max(f32::EPSILON * lower.abs());
        let upper_margin = (-entry + upper).max(f32::EPSILON * upper.abs());
        (lower_margin / upper_margin * (self.upper_distance / self.lower_distance)).ln() / self.rate
    }
}

/// 1 − Φ(x) for x ≥ 0, to an absolute error of 7.5e-8 (Abramowitz & Stegun 26.2.17).
#[inline(always)]
fn compute_normal_tail<S: Simd>(x: Block<S>) -> Block<S> {
    let t = x.mul_add(0.231_641_9, 1.0).recip();
    let series = t.mul_add(1.330_274_5, -1.821_256).mul_add(t, 1.781_477_9).mul_add(t, -0.356_563_78);
    series.mul_add(t, 0.319_381_53) * t * (x * x).mul_add(-0.5, -0.918_938_5).exp()
}
