//! The sufficient statistics of the likelihood (Eq. 4), which make its cost independent of N.

use std::f64::consts::TAU;

use crate::{Control, Error, Result};

/// A column is dependent if its residual norm is at most this fraction of its norm.
const RANK_TOLERANCE: f64 = 1e-14;

/// N, and the lower triangular T with TTᵀ = [X, Y]ᵀ[X, Y].
///
/// In blocks T = [[Rᵀ, 0], [β̂ᵀRᵀ, C]], where RᵀR = XᵀX and CCᵀ is the residual cross-product matrix at the
/// maximum-likelihood estimate β̂.
#[derive(Debug, Clone, PartialEq)]
pub struct Statistics {
    /// N.
    pub row_count: usize,
    /// p.
    pub term_count: usize,
    /// D.
    pub variable_count: usize,
    /// T, of shape (p + D, p + D).
    pub factor: Vec<f64>,
}

impl Statistics {
    /// Reduces `rows`, of shape (N, p + D), by Givens rotations. No cross-product is formed, so nearly dependent
    /// columns keep their precision.
    pub fn new(rows: &[f64], term_count: usize, variable_count: usize, control: &Control) -> Result<Self> {
        let width = term_count + variable_count;
        if variable_count == 0 || !rows.len().is_multiple_of(width) {
            return Err(Error::Input(format!(
                "variable_count must be positive, and the length of rows a multiple of term_count + variable_count; \
                 got {} values, term_count={term_count} and variable_count={variable_count}",
                rows.len()
            )));
        }
        let (mut upper_factor, mut remainder) = (vec![0.0; width * width], vec![0.0; width]);
        for row in rows.chunks(width) {
            control.check()?;
            remainder.copy_from_slice(row);
            for (i, factor_row) in upper_factor.chunks_mut(width).enumerate() {
                let pivot = (factor_row[i] * factor_row[i] + remainder[i] * remainder[i]).sqrt();
                if pivot != 0.0 {
                    let (cos, sin) = (factor_row[i] / pivot, remainder[i] / pivot);
                    for (a, b) in factor_row[i..].iter_mut().zip(&mut remainder[i..]) {
                        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
                    }
                }
            }
        }
        let factor = (0..width * width).map(|index| upper_factor[index % width * width + index / width]).collect();
        Ok(Self { row_count: rows.len() / width, term_count, variable_count, factor })
    }

    /// Row `i` of T, up to its diagonal.
    pub(super) fn factor_row(&self, i: usize) -> &[f64] {
        &self.factor[i * (self.term_count + self.variable_count)..][..=i]
    }

    /// Checks that the maximum-likelihood estimate is unique, and that the posterior without bounds is proper.
    pub(super) fn validate(&self) -> Result<()> {
        let (width, row_count, length) = (self.term_count + self.variable_count, self.row_count, self.factor.len());
        if length != width * width {
            return Err(Error::Input(format!("factor must have {width} × {width} entries; got {length}")));
        }
        if row_count <= width {
            return Err(Error::Input(format!("row_count must exceed p + D = {width}; got {row_count}")));
        }
        let is_independent = |i: usize| {
            let row = self.factor_row(i);
            row[i] > RANK_TOLERANCE * row.iter().map(|value| value * value).sum::<f64>().sqrt()
        };
        match (0..width).find(|&i| !is_independent(i)) {
            Some(i) => Err(Error::Input(format!("column {i} is not finite, or is a linear function of the others"))),
            None => Ok(()),
        }
    }

    /// β̂, of shape (p, D), by back substitution.
    pub(super) fn estimate_beta(&self) -> Vec<f64> {
        let (p, d) = (self.term_count, self.variable_count);
        let mut beta = vec![0.0; p * d];
        for k in (0..p).rev() {
            for j in 0..d {
                let explained: f64 = (k + 1..p).map(|term| beta[term * d + j] * self.factor_row(term)[k]).sum();
                beta[k * d + j] = (self.factor_row(p + j)[k] - explained) / self.factor_row(k)[k];
            }
        }
        beta
    }

    /// The log-likelihood at its maximum, which is −ln c in Eq. 5.
    pub fn compute_max_log_likelihood(&self) -> f64 {
        let n = self.row_count as f64;
        let diagonal = (self.term_count..self.term_count + self.variable_count).map(|i| self.factor_row(i)[i]);
        -0.5 * n * diagonal.map(|c| (TAU * c * c / n).ln() + 1.0).sum::<f64>()
    }
}
