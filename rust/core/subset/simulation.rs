//! The sequence of levels, from the prior to the threshold 0.

use super::block::BLOCK_SIZE;
use super::estimate::{Estimate, Level};
use super::kernel::Boundary;
use super::level_sampler::{LevelSampler, MixingCriteria};
use super::limit_state::LimitState;
use super::population::Population;
use super::settings::Settings;
use crate::{Control, Error, Result};

/// The number of progress steps that the levels of one run report in total.
pub const PROGRESS_STEP_COUNT: u64 = 1000;
/// A run fails when its estimate falls below this.
const MIN_LOG_PROBABILITY: f64 = -3000.0;
/// A correlation above about 0.6 within chains biases the estimate.
const LEVEL_CRITERIA: MixingCriteria =
    MixingCriteria { target_correlation: 0.45, max_correlation: 0.6, max_moves_per_sample: 3000 };

/// Estimates P(g ≤ 0).
///
/// ```
/// use geosieve::subset::{Settings, StandardNormal, simulate};
///
/// let limit_state = StandardNormal { dimension: 2, function: |x: &[f64]| 4.0 - x[0] };
/// let estimate = simulate(&limit_state, &Settings::default(), &geosieve::Control::default())?;
/// assert!((estimate.log_probability - 3.167e-5_f64.ln()).abs() < 0.2);
/// # Ok::<(), geosieve::Error>(())
/// ```
pub fn simulate(limit_state: &impl LimitState, settings: &Settings, control: &Control) -> Result<Estimate> {
    control.plan(PROGRESS_STEP_COUNT);
    let mut sampler = LevelSampler::new(limit_state, Boundary::Hard, settings.seed, control);
    run_levels(&mut sampler, settings).map(|(estimate, _)| estimate)
}

/// Lowers the threshold to 0, and returns the estimate and the samples of the last level.
pub(super) fn run_levels<G: LimitState>(
    sampler: &mut LevelSampler<G>,
    settings: &Settings,
) -> Result<(Estimate, Population)> {
    settings.validate()?;
    let chain_length = (1.0 / settings.p0).round() as usize;
    let chain_count = settings.samples_per_level.div_ceil(chain_length).max(sampler.min_chain_count());
    let block_count = chain_count.div_ceil(BLOCK_SIZE);
    let mut population = Population::default();
    sampler.sample_prior(&mut population, block_count, chain_length)?;

    let mut estimate = Estimate::default();
    let mut progress = ProgressTracker::new(sampler.control);
    let mut threshold = f32::INFINITY;
    while threshold > 0.0 {
        let next_threshold = population.compute_quantile(settings.p0).clamp(0.0, f32::MAX);
        let subset = population.select_subset(next_threshold);
        estimate.log_probability += subset.probability.ln();
        estimate.standard_error = estimate.standard_error.hypot(subset.relative_error);
        if next_threshold >= threshold || estimate.log_probability < MIN_LOG_PROBABILITY {
            return Err(Error::Convergence(format!(
                "subset simulation stalled at level {}, with the threshold at {next_threshold:.4}",
                estimate.levels.len() + 1
            )));
        }
        threshold = next_threshold;
        let seeds = population.gather_seeds(&subset.sample_indices, block_count);
        let level = sampler.sample_level(seeds, threshold, chain_length, &LEVEL_CRITERIA, &mut population)?;
        estimate.levels.push(Level { probability: subset.probability, ..level });
        progress.update(threshold);
    }
    estimate.evaluation_count = sampler.evaluation_count;
    Ok((estimate, population))
}

/// The number of levels is unknown, but thresholds fall about geometrically, so ln(1 + b) measures the remaining work.
struct ProgressTracker<'a> {
    control: &'a Control,
    initial_log_threshold: f32,
    reported_step_count: u64,
}

impl<'a> ProgressTracker<'a> {
    fn new(control: &'a Control) -> Self {
        Self { control, initial_log_threshold: f32::MIN_POSITIVE, reported_step_count: 0 }
    }

    fn update(&mut self, threshold: f32) {
        self.initial_log_threshold = self.initial_log_threshold.max(threshold.ln_1p());
        let step_count = (PROGRESS_STEP_COUNT as f32 * (1.0 - threshold.ln_1p() / self.initial_log_threshold)) as u64;
        self.control.advance(step_count.saturating_sub(self.reported_step_count));
        self.reported_step_count = self.reported_step_count.max(step_count);
    }
}
