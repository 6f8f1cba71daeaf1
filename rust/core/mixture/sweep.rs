//! One sweep of the sampler: the hyperparameters, and then every row.

use fearless_simd::prelude::*;

use super::accumulator::Accumulator;
use super::hyperparameter_step::update_hyperparameters;
use super::row_step::update_rows;
use super::site::Site;
use super::state::ChainState;
use super::target::Target;

/// Runs one sweep with up to `step_count` Metropolis steps on the hyperparameters, and records it in `accumulator`.
#[inline(always)]
pub fn run_sweep<S: Simd>(
    state: &mut ChainState<S>,
    site: &Site,
    target: &Target,
    step_count: usize,
    mut accumulator: Option<&mut Accumulator<S>>,
) {
    update_hyperparameters(state.simd, state, site, target, step_count);
    update_rows(state, site, target, accumulator.as_deref_mut());
    if let Some(accumulator) = accumulator {
        accumulator.end_sweep(state.outlier_count, state.cell_count, target.outlier_rate);
    }
}
