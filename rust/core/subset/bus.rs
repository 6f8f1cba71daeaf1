//! Bayesian updating with structural reliability methods (Straub & Papaioannou 2015).
//!
//! With U uniform and c·likelihood ≤ 1, the prior given F = ln U − ln c − ln likelihood ≤ 0 is the posterior
//! (Eq. 5 of Xiao & He), and P(F ≤ 0) is c times the evidence.

use super::block::{BLOCK_SIZE, BlockArray};
use super::estimate::Estimate;
use super::kernel::Boundary;
use super::level_sampler::{LevelSampler, MixingCriteria};
use super::limit_state::LimitState;
use super::settings::Settings;
use super::simulation::run_levels;
use crate::{Control, Error, Result};

/// The number of draws in each posterior chain.
pub const CHAIN_LENGTH: usize = 128;
/// A chain's autocorrelation time is 1 + `LAG_COUNT` × the mean correlation between two of its draws.
const LAG_COUNT: f64 = (CHAIN_LENGTH - 1) as f64;
/// The target autocorrelation time is 2, and the maximum is 10.
const POSTERIOR_CRITERIA: MixingCriteria =
    MixingCriteria { target_correlation: 1.0 / LAG_COUNT, max_correlation: 9.0 / LAG_COUNT, max_moves_per_sample: 300 };
/// How far rounding errors may take the limit state below 0.
const ROUNDING_TOLERANCE: f32 = 0.01;

/// Draws from a posterior.
#[derive(Debug, Clone, PartialEq)]
pub struct Posterior {
    /// `log_probability` is ln c + ln evidence.
    pub estimate: Estimate,
    /// Shape (block_count, `CHAIN_LENGTH`, dimension), in the first parameterization listed for temperature 1.
    pub draws: Vec<BlockArray>,
    /// The effective sample size of `draws`, in the coordinate that mixed slowest.
    pub effective_draw_count: f64,
}

/// Returns at least `draw_count` posterior draws, and the evidence. The limit state is g = −ln c − ln likelihood ≥ 0.
///
/// It advances `control` by [`PROGRESS_STEP_COUNT`](super::PROGRESS_STEP_COUNT) steps, which the caller must plan.
pub fn bus<G: LimitState>(
    limit_state: &G,
    settings: &Settings,
    draw_count: usize,
    control: &Control,
) -> Result<Posterior> {
    let mut sampler = LevelSampler::new(limit_state, Boundary::Soft, settings.seed, control);
    let (mut estimate, mut population) = run_levels(&mut sampler, settings)?;

    let block_count = draw_count.div_ceil(CHAIN_LENGTH).max(sampler.min_chain_count()).div_ceil(BLOCK_SIZE);
    let seeds = population.gather_seeds(&population.find_samples_at_most(f32::INFINITY), block_count);
    let level = sampler.sample_level(seeds, 0.0, CHAIN_LENGTH, &POSTERIOR_CRITERIA, &mut population)?;
    if sampler.min_value < -ROUNDING_TOLERANCE {
        return Err(Error::Input(format!(
            "c times the likelihood reached exp({:.3}); lower c so that the product never exceeds 1",
            -sampler.min_value
        )));
    }
    sampler.convert_points(limit_state.list_parameterizations(1.0)[0], &mut population.points);
    estimate.evaluation_count = sampler.evaluation_count;
    let effective_draw_count = level.sample_count as f64 / (1.0 + LAG_COUNT * level.correlation);
    Ok(Posterior { estimate, draws: population.points, effective_draw_count })
}
