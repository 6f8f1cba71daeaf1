//! The multivariate t predictive of one row given all the others, and the rank-one updates that add or remove a row.
//!
//! It has m = ν₀ + N − 1 degrees of freedom. With r the residuals of the row's k inlier cells, q = rᵀS⁻¹r over those
//! cells and c = variance + xᵀGx, the density is Γ((m + k)/2) / Γ(m/2) · (πc)^(−k/2) · |S|^(−1/2) · (1 + q/c)^(−(m + k)/2).

use std::ops::IndexMut;

use fearless_simd::prelude::*;

use crate::simd::matrix::{add_outer, add_scaled, dot, multiply, multiply_symmetric};
use crate::simd::{Lanes, Mask, log2};

/// A short vector for one row's arithmetic. An array lets the compiler keep a small row in registers.
pub trait LaneBuffer<S: Simd>: AsRef<[Lanes<S>]> + AsMut<[Lanes<S>]> + IndexMut<usize, Output = Lanes<S>> {
    fn new(zero: Lanes<S>, len: usize) -> Self;
}

impl<S: Simd, const N: usize> LaneBuffer<S> for [Lanes<S>; N] {
    #[inline(always)]
    fn new(zero: Lanes<S>, _: usize) -> Self {
        [zero; N]
    }
}

impl<S: Simd> LaneBuffer<S> for Vec<Lanes<S>> {
    #[inline(always)]
    fn new(zero: Lanes<S>, len: usize) -> Self {
        vec![zero; len]
    }
}

/// The numbers of terms and of variables.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    pub p: usize,
    pub d: usize,
}

/// The posterior of B and Σ, given the latent values. Of a symmetric matrix, only the lower triangle is kept.
#[derive(Clone)]
pub struct ConjugatePosterior<S: Simd> {
    /// (p + D) × p: G = (XᵀX + K)⁻¹ above the transposed posterior mean of B.
    pub regression: Vec<Lanes<S>>,
    /// D × D: the inverse of S, the posterior scale matrix of Σ.
    pub precision: Vec<Lanes<S>>,
}

/// The predictive at one design row x, with `X` for vectors of p entries and `Y` for those of D.
#[derive(Clone)]
pub struct RowPredictive<S: Simd, X, Y> {
    pub design: X,
    /// Gx.
    gain: X,
    pub mean: Y,
    /// r, zero where a cell is unknown.
    pub residual: Y,
    /// S⁻¹r over the inlier cells.
    pub weighted_residual: Y,
    /// xᵀGx and q.
    pub leverage: Lanes<S>,
    pub distance: Lanes<S>,
}

impl<S: Simd, X: LaneBuffer<S>, Y: LaneBuffer<S>> RowPredictive<S, X, Y> {
    #[inline(always)]
    pub fn new(zero: Lanes<S>, Shape { p, d }: Shape) -> Self {
        let (design, gain) = (X::new(zero, p), X::new(zero, p));
        let (mean, residual, weighted_residual) = (Y::new(zero, d), Y::new(zero, d), Y::new(zero, d));
        Self { design, gain, mean, residual, weighted_residual, leverage: zero, distance: zero }
    }

    /// Computes `mean` and `leverage` from `design`.
    #[inline(always)]
    pub fn update_mean(&mut self, regression: &[Lanes<S>]) {
        let (x, (gram, coefficients)) = (self.design.as_ref(), regression.split_at(self.gain.as_ref().len().pow(2)));
        multiply_symmetric(self.gain.as_mut(), gram, x);
        multiply(self.mean.as_mut(), coefficients, x);
        self.leverage = dot(self.gain[0], &x[1..], &self.gain.as_ref()[1..]);
    }

    /// Computes `weighted_residual` and `distance` from `residual`, over all cells.
    #[inline(always)]
    pub fn update_distance(&mut self, precision: &[Lanes<S>]) {
        multiply_symmetric(self.weighted_residual.as_mut(), precision, self.residual.as_ref());
        self.distance = dot(
            self.residual[0] * self.weighted_residual[0],
            &self.residual.as_ref()[1..],
            &self.weighted_residual.as_ref()[1..],
        );
    }

    /// Evaluates the predictive at `row`, which holds a design and then the values.
    #[inline(always)]
    pub fn load_row(&mut self, row: &[Lanes<S>], posterior: &ConjugatePosterior<S>) {
        let (design, values) = row.split_at(self.design.as_ref().len());
        self.design.as_mut().copy_from_slice(design);
        self.update_mean(&posterior.regression);
        for j in 0..self.mean.as_ref().len() {
            self.residual[j] = values[j] - self.mean[j];
        }
        self.update_distance(&posterior.precision);
    }

    /// Sets `out` to `posterior` without the loaded row. `mean` and `leverage` become those given the other rows.
    #[inline(always)]
    pub fn remove_from_posterior(
        &mut self,
        out: &mut ConjugatePosterior<S>,
        posterior: &ConjugatePosterior<S>,
        variance: Lanes<S>,
    ) {
        // Both are negative in exact arithmetic.
        let c = (self.leverage - variance).min(variance * -1e-5);
        self.add_to_posterior(out, posterior, c, (c + self.distance).min(c * 1e-4));
        let step = self.leverage / c;
        add_scaled(self.mean.as_mut(), step, self.residual.as_ref());
        for gain in self.gain.as_mut() {
            *gain *= 1.0 - step;
        }
        self.leverage *= 1.0 - step;
    }

    /// Integrates cell `j` out of `weighted_residual` and `distance`, given its pivot row of S⁻¹.
    #[inline(always)]
    pub fn marginalize(&mut self, j: usize, inverse_pivot: Lanes<S>, pivot_row: &[Lanes<S>]) {
        let shift = self.weighted_residual[j] * inverse_pivot;
        self.distance = (self.distance - shift * self.weighted_residual[j]).max(0.0);
        add_scaled(self.weighted_residual.as_mut(), -shift, pivot_row);
    }

    /// Sets `out` to `posterior` with this row added, given c and c + q. A negative variance in c removes the row.
    #[inline(always)]
    pub fn add_to_posterior(
        &self,
        out: &mut ConjugatePosterior<S>,
        posterior: &ConjugatePosterior<S>,
        c: Lanes<S>,
        c_plus_q: Lanes<S>,
    ) {
        let (gain, step) = (self.gain.as_ref(), 1.0 / c);
        let (gram, coefficients) = posterior.regression.split_at(gain.len().pow(2));
        let (new_gram, new_coefficients) = out.regression.split_at_mut(gain.len().pow(2));
        let weighted = self.weighted_residual.as_ref();
        add_outer::<S, true>(new_gram, gram, -step, gain, gain);
        add_outer::<S, false>(new_coefficients, coefficients, step, self.residual.as_ref(), gain);
        add_outer::<S, true>(&mut out.precision, &posterior.precision, -1.0 / c_plus_q, weighted, weighted);
    }

    /// Copies `other` in these `chains`.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &Self, chains: Mask<S>) {
        for k in 0..self.design.as_ref().len() {
            self.design[k] = chains.select(other.design[k], self.design[k]);
            self.gain[k] = chains.select(other.gain[k], self.gain[k]);
        }
        for j in 0..self.mean.as_ref().len() {
            self.mean[j] = chains.select(other.mean[j], self.mean[j]);
            self.residual[j] = chains.select(other.residual[j], self.residual[j]);
            self.weighted_residual[j] = chains.select(other.weighted_residual[j], self.weighted_residual[j]);
        }
        self.leverage = chains.select(other.leverage, self.leverage);
        self.distance = chains.select(other.distance, self.distance);
    }

    /// The base-2 logarithm of c^(−k/2) · (1 + q/c)^(−(m + k)/2), for `inlier_count` = k and `dof` = m.
    #[inline(always)]
    pub fn log_density(&self, variance: Lanes<S>, inlier_count: Lanes<S>, dof: f32) -> Lanes<S> {
        let c = variance + self.leverage;
        log2(c + self.distance).mul_add((inlier_count + dof) * -0.5, log2(c) * (0.5 * dof))
    }
}
