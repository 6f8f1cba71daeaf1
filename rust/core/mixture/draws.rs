//! Draws of β and Σ given the chains' latent values, in the coordinates of the input.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::design::Design;
use super::site::Site;
use super::state::ChainState;
use super::target::Target;
use crate::simd::matrix::{add_scaled, dot, solve_transposed};
use crate::simd::{LANES, Lanes};

/// Rows with a larger standardized trend value are left out of the linear approximation, which they would dominate.
const MAX_STANDARDIZED_TREND: f32 = 4.0;

/// Posterior draws for the site's own D variables and T trends. The last axis of `beta` and `sigma` is the chain.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Draws {
    pub count: usize,
    /// count × (1 + T) × D: the linear approximation of the fitted mean, on the uncentered trend.
    pub beta: Vec<[f32; LANES]>,
    /// count × D × D: the covariance of an ordinary row.
    pub sigma: Vec<[f32; LANES]>,
    /// p × D: the sum over draws of the posterior mean of B, averaged over the chains.
    coefficient_sums: Vec<f32>,
    /// The result of [`linearize_cosines`].
    cosine_lines: Vec<(f32, f32)>,
}

impl Draws {
    /// Σ = TTᵀ with T = L·A⁻¹, where LLᵀ = S and A is a Bartlett factor; B is its mean plus chol(G)·Z·Tᵀ.
    #[simd]
    pub(super) fn add_draw<S: Simd>(
        simd: S,
        draws: &mut Self,
        state: &mut ChainState<S>,
        site: &Site,
        target: &Target,
    ) {
        let (design, d, zero) = (&site.design, site.variables.len(), Lanes::splat(simd, 0.0));
        let p = design.term_count();
        let (mut bartlett, mut root) = (vec![zero; d * d], vec![zero; d * d]);
        for j in 0..d {
            let dof = zero + (target.dof + (site.row_count + j) as f32);
            bartlett[j * d + j] = 1.0 / state.random.chi_square(dof).sqrt();
            for k in 0..j {
                bartlett[j * d + k] = state.random.normal();
            }
            let row = &mut root[j * d..][..=j];
            row.copy_from_slice(&state.cholesky[(p + j) * (p + d) + p..][..=j]);
            row[j] = 1.0 / row[j];
            solve_transposed(&bartlett, d, 0, row);
        }
        for index in 0..d * d {
            draws.sigma.push(dot(zero, &root[index / d * d..][..d], &root[index % d * d..][..d]).to_array());
        }

        let mut noise = vec![zero; d * p];
        for value in &mut noise {
            *value = state.random.normal();
        }
        if draws.count == 0 {
            draws.cosine_lines = linearize_cosines(design);
        }
        let (start, mut b) = (draws.beta.len(), vec![zero; p]);
        draws.beta.resize(start + (1 + design.trends.len()) * d, [0.0; LANES]);
        draws.coefficient_sums.resize(p * d, 0.0);
        for (j, variable) in site.variables.iter().enumerate() {
            b.copy_from_slice(&state.cholesky[(p + j) * (p + d)..][..p]);
            for k in 0..=j {
                add_scaled(&mut b, root[j * d + k], &noise[k * p..][..p]);
            }
            solve_transposed(&state.cholesky, p + d, 0, &mut b);
            for k in 0..p {
                draws.coefficient_sums[k * d + j] +=
                    state.posterior.regression[(p + j) * p + k].reduce_sum() / LANES as f32;
            }
            for (k, &(intercept, slope)) in (p - design.cosine_count..).zip(&draws.cosine_lines) {
                (b[0], b[1]) = (b[k].mul_add(intercept, b[0]), b[k].mul_add(slope, b[1]));
            }
            for (t, trend) in design.trends.iter().enumerate() {
                let slope = b[1 + t] / trend.scale as f32;
                b[0] -= slope * trend.center as f32;
                draws.beta[start + (1 + t) * d + j] = slope.to_array();
            }
            draws.beta[start + j] = (b[0] + variable.level as f32).to_array();
        }
        draws.count += 1;
    }

    /// The fitted mean of variable `j` in a row. NaN if the row has no trend value.
    pub(super) fn compute_fitted_mean(&self, site: &Site, row: usize, j: usize) -> f32 {
        let coefficients = self.coefficient_sums.iter().skip(j).step_by(site.variables.len());
        let sum: f32 = site.design.row(row).iter().zip(coefficients).map(|(x, b)| x * b).sum();
        sum / self.count as f32 + site.variables[j].level as f32
    }
}

/// The least-squares line of each cosine on the first trend, as an intercept and a slope.
fn linearize_cosines(design: &Design) -> Vec<(f32, f32)> {
    let rows = || design.matrix.chunks_exact(design.term_count()).filter(|x| x[1].abs() < MAX_STANDARDIZED_TREND);
    let mean = |f: &dyn Fn(&[f32]) -> f32| rows().map(f).sum::<f32>() / rows().count() as f32;
    (design.term_count() - design.cosine_count..design.term_count())
        .map(|k| {
            let center = mean(&|x| x[1]);
            let slope = mean(&|x| (x[1] - center) * x[k]) / mean(&|x| (x[1] - center).powi(2));
            (mean(&|x| x[k]) - slope * center, slope)
        })
        .collect()
}
