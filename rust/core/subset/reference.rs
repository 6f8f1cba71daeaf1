//! The Gaussian reference distribution of the proposals, fitted to a level's seeds.

use std::array;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::block::{BLOCK_SIZE, Block, BlockArray};
use crate::simd::Lanes;

/// The number of folds in [`Reference::cross_fit`].
const FOLD_COUNT: usize = 4;
/// The assumed number of correlated seeds that is equivalent to one independent point.
const SEEDS_PER_EFFECTIVE_POINT: f64 = 2.0;
/// The relative increase of each variance, which covers the rounding errors of single-precision sums.
const RIDGE: f64 = 1e-6;
/// The number of rows of Λ multiplied together, so that each input is loaded once for all of them.
const PANEL_ROW_COUNT: usize = 6;

/// x = mean + Λy with y standard normal, and Λ diagonal or lower triangular.
pub struct Reference {
    mean: Vec<f32>,
    diagonal: Vec<f32>,
    /// A triangular Λ in panels of rows, each stored by column up to its last nonzero one. Empty if Λ is diagonal.
    panels: Vec<Vec<[f32; PANEL_ROW_COUNT]>>,
    /// ln |Λ|.
    pub log_determinant: f64,
}

impl Reference {
    pub fn standard_normal(dimension: usize) -> Self {
        Self { mean: vec![0.0; dimension], diagonal: vec![1.0; dimension], panels: Vec::new(), log_determinant: 0.0 }
    }

    /// One Gaussian for each fold of consecutive blocks, fitted to the other folds.
    ///
    /// A Gaussian overfits its own seeds, and moves about it would contract the chains and overestimate the
    /// probability. Seeds from one chain are adjacent, so they are in the same fold.
    pub fn cross_fit(seeds: &[BlockArray], dimension: usize) -> Option<Vec<Self>> {
        let get_offset = |fold: usize| (fold * (seeds.len() / dimension)).div_ceil(FOLD_COUNT) * dimension;
        let summarize_fold = |fold| Moments::new(&seeds[get_offset(fold)..get_offset(fold + 1)], dimension);
        let folds: Vec<_> = (0..FOLD_COUNT).into_par_iter().map(summarize_fold).collect();
        let fit_other_folds = |fold: usize| {
            let others = folds[..fold].iter().chain(&folds[fold + 1..]).cloned();
            Self::from_moments(others.reduce(Moments::merge)?)
        };
        (0..FOLD_COUNT).into_par_iter().map(fit_other_folds).collect()
    }

    /// Fits `seeds`, of shape (block_count, dimension). Returns `None` if a variance is zero or not finite.
    pub fn fit(seeds: &[BlockArray], dimension: usize) -> Option<Self> {
        Self::from_moments(Moments::new(seeds, dimension))
    }

    fn from_moments(Moments { count, mean, scatter }: Moments) -> Option<Self> {
        let (dimension, mut covariance) = (mean.len(), scatter / count);
        let marginal_std = covariance.map_diagonal(f64::sqrt);
        covariance.set_diagonal(&(covariance.diagonal() * (1.0 + RIDGE)));
        let factor = covariance.cholesky().map(|cholesky| cholesky.unpack());
        let sum_logs = |values: &DVector<f64>| values.iter().map(|value| value.ln()).sum::<f64>();

        // Akaike's criterion: keep the correlations if the gain in log density exceeds the cost of estimating them.
        let cost = (dimension * (dimension - 1) / 2) as f64 / (count / SEEDS_PER_EFFECTIVE_POINT);
        let factor = factor.filter(|factor| sum_logs(&marginal_std) - sum_logs(&factor.diagonal()) > cost);
        let diagonal = factor.as_ref().map_or(marginal_std, |factor| factor.diagonal());
        let log_determinant = sum_logs(&diagonal);
        let narrow = |values: &DVector<f64>| values.iter().map(|&value| value as f32).collect();
        log_determinant.is_finite().then(|| Self {
            mean: narrow(&mean),
            diagonal: narrow(&diagonal),
            panels: factor.as_ref().map(pack_panels).unwrap_or_default(),
            log_determinant,
        })
    }

    /// Computes x from y.
    #[inline(always)]
    pub fn unstandardize<S: Simd>(&self, y: &[Block<S>], x: &mut [Block<S>]) {
        if self.panels.is_empty() {
            for (((x, y), &mean), &scale) in x.iter_mut().zip(y).zip(&self.mean).zip(&self.diagonal) {
                *x = y.mul_add(scale, mean);
            }
        }
        let outputs = x.chunks_mut(PANEL_ROW_COUNT).zip(self.mean.chunks(PANEL_ROW_COUNT));
        for (panel, (x, mean)) in self.panels.iter().zip(outputs) {
            for vector in 0..2 {
                let products = multiply_panel(panel, y, vector);
                // A constant trip count keeps `products` in registers.
                for (r, &product) in products.iter().enumerate() {
                    if let (Some(x), Some(&mean)) = (x.get_mut(r), mean.get(r)) {
                        x.0[vector] = product + mean;
                    }
                }
            }
        }
    }

    /// Computes y from x.
    #[inline(always)]
    pub fn standardize<S: Simd>(&self, x: &[Block<S>], y: &mut [Block<S>]) {
        for i in 0..x.len() {
            let panel = self.panels.get(i / PANEL_ROW_COUNT).map_or(&[][..], Vec::as_slice);
            let mut residual = x[i] - self.mean[i];
            for (column, solved) in panel.iter().zip(&y[..i]) {
                residual = solved.mul_add(-column[i % PANEL_ROW_COUNT], residual);
            }
            y[i] = residual * self.diagonal[i].recip();
        }
    }
}

/// Splits a lower triangular matrix into panels. The last panel is padded with rows of zeros.
fn pack_panels(factor: &DMatrix<f64>) -> Vec<Vec<[f32; PANEL_ROW_COUNT]>> {
    let pack_panel = |first_row: usize| {
        let get_column = |j| array::from_fn(|r| factor.get((first_row + r, j)).map_or(0.0, |&value| value as f32));
        (0..factor.ncols().min(first_row + PANEL_ROW_COUNT)).map(get_column).collect()
    };
    (0..factor.nrows()).step_by(PANEL_ROW_COUNT).map(pack_panel).collect()
}

/// The product of a panel and the first entries of `y`, for one of the two vectors of a block.
#[inline(always)]
fn multiply_panel<S: Simd>(
    panel: &[[f32; PANEL_ROW_COUNT]],
    y: &[Block<S>],
    vector: usize,
) -> [Lanes<S>; PANEL_ROW_COUNT] {
    let mut sums = [Lanes::splat(y[0].simd(), 0.0); PANEL_ROW_COUNT];
    for (column, y) in panel.iter().zip(y) {
        for r in 0..PANEL_ROW_COUNT {
            sums[r] = y.0[vector].mul_add(column[r], sums[r]);
        }
    }
    sums
}

/// The first two sample moments of a set of points.
#[derive(Clone)]
struct Moments {
    count: f64,
    mean: DVector<f64>,
    /// The sum of the outer products of the centered points.
    scatter: DMatrix<f64>,
}

impl Moments {
    fn new(points: &[BlockArray], dimension: usize) -> Self {
        dispatch!(fearless_simd::Level::new(), simd => compute_moments(simd, points, dimension))
    }

    /// The moments of the union of two sets (Chan, Golub & LeVeque 1979).
    fn merge(self, other: Self) -> Self {
        let (count, difference) = (self.count + other.count, other.mean - &self.mean);
        let mut scatter = self.scatter + other.scatter;
        scatter.ger(self.count * other.count / count, &difference, &difference, 1.0);
        Self { count, mean: self.mean + difference * (other.count / count), scatter }
    }
}

#[simd]
fn compute_moments<S: Simd>(simd: S, points: &[BlockArray], dimension: usize) -> Moments {
    let count = (points.len() / dimension * BLOCK_SIZE) as f32;
    let zero = Block::splat(simd, 0.0);
    // The sums are shifted by the first point, so that a small variance about a large mean survives single precision.
    let mut mean: Vec<f32> = points[..dimension].iter().map(|array| array[0][0]).collect();
    let mut centered = vec![zero; dimension];
    for block in points.chunks(dimension) {
        for ((sum, array), &origin) in centered.iter_mut().zip(block).zip(&mean) {
            *sum += Block::load(simd, array) - origin;
        }
    }
    for (mean, sum) in mean.iter_mut().zip(&centered) {
        *mean += sum.reduce_sum() / count;
    }
    let mut products = vec![zero; dimension * (dimension + 1) / 2];
    for block in points.chunks(dimension) {
        for i in 0..dimension {
            let x = Block::load(simd, &block[i]) - mean[i];
            centered[i] = x;
            for (sum, &other) in products[i * (i + 1) / 2..].iter_mut().zip(&centered[..=i]) {
                *sum = x.mul_add(other, *sum);
            }
        }
    }
    let sums: Vec<f64> = products.iter().map(|product| product.to_array().map(f64::from).iter().sum()).collect();
    let get_sum = |i: usize, j: usize| sums[i * (i + 1) / 2 + j];
    Moments {
        count: count.into(),
        mean: DVector::from_iterator(dimension, mean.into_iter().map(f64::from)),
        scatter: DMatrix::from_fn(dimension, dimension, |i, j| get_sum(i.max(j), i.min(j))),
    }
}
