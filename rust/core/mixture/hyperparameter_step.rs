//! Random-walk Metropolis steps on the hyperparameters, given the latent values.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::site::Site;
use super::state::{ChainState, MAX_HYPERPARAMETER, MIN_HYPERPARAMETER};
use super::target::{HyperparameterId, Target};
use crate::simd::matrix::{factorize, invert, solve_transposed};
use crate::simd::{Lanes, exp, ln};

/// The proposal's standard deviation, in posterior standard deviations.
const PROPOSAL_FACTOR: f32 = 2.2;

/// Updates up to `step_count` hyperparameters in rotation, and recomputes `cholesky` and `posterior`.
#[simd]
pub fn update_hyperparameters<S: Simd>(
    simd: S,
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    step_count: usize,
) {
    let (p, d, parameters) = (site.design.term_count(), site.variables.len(), &target.hyperparameters);
    let mut log_likelihood = compute_log_marginal_likelihood(simd, state, site, target);
    let mut accepted_cholesky = std::mem::take(&mut state.scratch.matrix);
    std::mem::swap(&mut accepted_cholesky, &mut state.cholesky);
    for _ in 0..step_count.min(parameters.iter().filter(|parameter| parameter.proposal_scale > 0.0).count()) {
        let mut indices = (1..).map(|step| (state.last_hyperparameter + step) % parameters.len());
        let index = indices.find(|&index| parameters[index].proposal_scale > 0.0).unwrap_or_default();
        let (parameter, current) = (parameters[index], state.hyperparameters[index]);
        let proposal = state.random.normal().mul_add(PROPOSAL_FACTOR * parameter.proposal_scale as f32, current);
        (state.last_hyperparameter, state.hyperparameters[index]) = (index, proposal);
        let proposal_log_likelihood = compute_log_marginal_likelihood(simd, state, site, target);

        // The t₄ density is proportional to (4·scale² + deviation²)^(−5/2).
        let (location, scale) = (parameter.prior.location as f32, parameter.prior.scale as f32);
        let (from, to, base) = (current - location, proposal - location, 4.0 * scale * scale);
        let log_prior_ratio = ln(from.mul_add(from, base) / to.mul_add(to, base)) * 2.5;
        let accept = ln(state.random.uniform()).simd_lt(proposal_log_likelihood - log_likelihood + log_prior_ratio)
            & proposal.simd_gt(MIN_HYPERPARAMETER)
            & proposal.simd_lt(MAX_HYPERPARAMETER);
        state.hyperparameters[index] = accept.select(proposal, current);
        log_likelihood = accept.select(proposal_log_likelihood, log_likelihood);
        for k in 0..p + d {
            let start = k * (p + d);
            let entries = accepted_cholesky[start..][..=k].iter().zip(&state.cholesky[start..]);
            // Selecting in place would compile to masked stores, which are slow on some processors.
            for (selected, (&accepted, &proposed)) in state.scratch.selection[start..].iter_mut().zip(entries) {
                *selected = accept.select(proposed, accepted);
            }
        }
        std::mem::swap(&mut accepted_cholesky, &mut state.scratch.selection);
    }
    state.scratch.matrix = std::mem::replace(&mut state.cholesky, accepted_cholesky);

    let (gram, coefficients) = state.posterior.regression.split_at_mut(p * p);
    invert(gram, &state.cholesky, p + d, 0, &mut state.scratch.vector[..p]);
    invert(&mut state.posterior.precision, &state.cholesky, p + d, p, &mut state.scratch.vector[..d]);
    for (j, column) in coefficients.chunks_exact_mut(p).enumerate() {
        column.copy_from_slice(&state.cholesky[(p + j) * (p + d)..][..p]);
        solve_transposed(&state.cholesky, p + d, 0, column);
    }
}

/// Sets `cholesky`, and returns ln p(latent | hyperparameters) up to a constant:
/// ½D·ln(|K| / |XᵀX + K|) + ½ν·ln|Ψ| − ½(ν + N)·ln|S|.
#[simd]
fn compute_log_marginal_likelihood<S: Simd>(
    simd: S,
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
) -> Lanes<S> {
    let (p, d) = (site.design.term_count(), site.variables.len());
    let (width, dof) = (p + d, target.dof + (d - 1) as f32);
    let ChainState { cholesky, cross_product, hyperparameters, scratch, .. } = state;
    let (precisions, scales) = scratch.vector.split_at_mut(p);
    let mut log_likelihood = Lanes::splat(simd, 0.0);
    for (k, &(id, factor)) in target.term_precisions.iter().enumerate() {
        let log_precision = hyperparameters[id.index()];
        precisions[k] = exp(log_precision) * factor;
        log_likelihood = log_precision.mul_add(0.5 * d as f32, log_likelihood);
        cholesky[k * width..][..=k].copy_from_slice(&cross_product[k * width..][..=k]);
        cholesky[k * width + k] += precisions[k];
    }
    // The cosines have a prior mean of zero.
    let linear_term_count = p - site.design.cosine_count;
    for j in 0..d {
        let log_scale = hyperparameters[HyperparameterId::SharedLogStd.index()]
            + hyperparameters[HyperparameterId::ColumnLogStd(j).index()];
        scales[j] = exp(log_scale);
        log_likelihood = log_scale.mul_add(dof + target.extra_dof[j], log_likelihood);
        let (row, sums) = (&mut cholesky[(p + j) * width..][..=p + j], &cross_product[(p + j) * width..][..=p + j]);
        row[..p].copy_from_slice(&sums[..p]);
        for l in 0..=j {
            row[p + l] = (scales[j] * scales[l]).mul_add(target.scale_matrix[j * d + l], sums[p + l]);
        }
        for (k, mean) in target.coefficient_mean.chunks_exact(d).enumerate().take(linear_term_count) {
            let weighted_mean = precisions[k] * mean[j];
            row[k] += weighted_mean;
            for l in 0..=j {
                row[p + l] = weighted_mean.mul_add(mean[l], row[p + l]);
            }
        }
        row[p + j] += target.ridge[j];
    }
    factorize(cholesky, width);
    for k in 0..width {
        let exponent = if k < p { d as f32 } else { dof + site.row_count as f32 };
        log_likelihood = ln(cholesky[k * width + k]).mul_add(exponent, log_likelihood);
    }
    log_likelihood
}
