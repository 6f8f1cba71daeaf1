//! Runs the chains of each site until the Monte Carlo error is within the tolerance.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::accumulator::Accumulator;
use super::assessment::Assessment;
use super::draws::Draws;
use super::input::SiteInput;
use super::prior::Prior;
use super::site::Site;
use super::state::ChainState;
use super::sweep::run_sweep;
use super::target::Target;
use crate::random::stream;
use crate::{Control, Result};

/// Distinguishes this sampler's random streams from those of other stages.
const STREAM_STAGE: u64 = 0x6d69_7874;
const SECOND_STREAM: u64 = 1;
/// A run of this many sweeps is split between two copies of the chains, which can use two threads.
const MIN_SPLIT_SWEEP_COUNT: usize = 150;

/// With so few rows, the prior's heavy tails give the posterior rare modes, which a short run can miss in every chain.
const MAX_TINY_ROW_COUNT: usize = 3;
/// The limit on the Metropolis steps in a sweep, each of which costs a Cholesky factorization.
const MAX_HYPERPARAMETER_STEP_COUNT: usize = 8;
/// A row is usually slow to converge because of its own patterns, so it is updated this many times in a sweep.
const UNCONVERGED_REPEAT_COUNT: usize = 3;

/// The settings of the sampler, which apply to each site.
#[derive(Debug, Clone, Copy)]
pub struct SamplerSettings {
    pub seed: u64,
    /// The number of sweeps that are discarded.
    pub burn_in: usize,
    /// The minimum number of sweeps that are recorded.
    pub sweeps: usize,
    /// Sampling stops when no cell's probability has a larger Monte Carlo standard error.
    pub tolerance: f32,
    /// Sampling also stops after as many row updates as this many full sweeps have.
    pub max_sweeps: usize,
    /// Sampling also stops after this many cell updates.
    pub max_cell_updates: usize,
    /// Minimum number of row updates if any row has an error probability above 0.5. Outliers that mask each other make
    /// the posterior multimodal, so the between-chain standard error can reach `tolerance` before any chain changes
    /// mode. If the row count times `sweeps` is below this value, 4 of the 16 chains start with a reduced scale.
    pub min_row_updates_with_outlier: usize,
    /// The number of draws of β and Σ to keep from each chain.
    pub draws: usize,
}

/// Assesses every site, in parallel. A site with too few values of every variable gives `None`.
pub fn assess<'a>(
    sites: &[impl Into<SiteInput<'a>> + Copy],
    prior: &Prior,
    settings: &SamplerSettings,
    control: &Control,
) -> Result<Vec<Option<Assessment>>> {
    assess_inputs(&sites.iter().map(|&site| site.into()).collect::<Vec<_>>(), prior, settings, control)
}

/// Not generic, so that the sampler is compiled once, in this crate.
fn assess_inputs(
    inputs: &[SiteInput],
    prior: &Prior,
    settings: &SamplerSettings,
    control: &Control,
) -> Result<Vec<Option<Assessment>>> {
    inputs.first().map_or(Ok(()), |input| prior.validate_for(input.rows.variables, input.rows.trends))?;
    let min_value_counts: Vec<usize> = prior.columns.iter().map(|column| column.min_value_count()).collect();
    let level = Level::new();
    control.plan(inputs.len() as u64);
    let assess_site = |&input: &SiteInput| {
        let assessment = Site::new(input, prior, &min_value_counts).map(|site| {
            let target = Target::new(&site, prior);
            dispatch!(level, simd => sample_site(simd, &site, &target, prior, settings, control))
        });
        control.advance(1);
        assessment.transpose()
    };
    inputs.par_iter().with_max_len(64).map(assess_site).collect()
}

#[simd]
fn sample_site<S: Simd>(
    simd: S,
    site: &Site,
    target: &Target,
    prior: &Prior,
    settings: &SamplerSettings,
    control: &Control,
) -> Result<Assessment> {
    let (n, d) = (site.row_count, site.variables.len());
    let is_small = n.saturating_mul(settings.sweeps) < settings.min_row_updates_with_outlier;
    let mut state =
        ChainState::new(simd, site, target, is_small, stream(settings.seed, &[STREAM_STAGE, site.stream_key]));
    // Each variable has a scale of its own, and with many variables these mix the slowest.
    let step_count = (1 + n / 12 + d.saturating_sub(3) / 3).min(MAX_HYPERPARAMETER_STEP_COUNT);
    let mut accumulator = Accumulator::new(simd, site);
    for sweep in 0..settings.burn_in {
        control.check()?;
        run_sweep(&mut state, site, target, step_count, Some(&mut accumulator));
        if (sweep + 1).is_power_of_two() || sweep + 1 == settings.burn_in {
            accumulator.set_update_intervals(site, |_| true);
        }
    }
    accumulator.reset_sums();
    let max_update_count = (settings.max_cell_updates / d).min(settings.max_sweeps.saturating_mul(n));
    // The rare modes that `min_row_updates_with_outlier` guards against involve many rows, and are crossed only in full sweeps.
    let max_repeat_count = if settings.min_row_updates_with_outlier == 0 { UNCONVERGED_REPEAT_COUNT } else { 1 };
    let mut sweep_count = settings.sweeps.max(1);
    let (mut draws, mut row_mcse, mut second_state) = (Draws::default(), vec![0.0; n], None);
    loop {
        // The draws come from the last extension that has a sweep for each, or else from the first run.
        let draw_count = if sweep_count >= settings.draws || draws.count == 0 { settings.draws } else { 0 };
        if draw_count > 0 {
            draws = Draws::default();
        }
        let run = Run { site, target, step_count, control };
        if sweep_count < MIN_SPLIT_SWEEP_COUNT {
            run_sweeps(simd, run, &mut state, &mut accumulator, sweep_count, (&mut draws, draw_count))?;
        } else {
            let second_state = second_state.get_or_insert_with(|| {
                state.fork(simd, stream(settings.seed, &[STREAM_STAGE, site.stream_key, SECOND_STREAM]))
            });
            let (mut second_accumulator, half) = (accumulator.clone(), sweep_count / 2);
            second_accumulator.reset_sums();
            let (first, second) = rayon::join(
                || run_sweeps(simd, run, &mut state, &mut accumulator, sweep_count - half, (&mut draws, draw_count)),
                || run_sweeps(simd, run, second_state, &mut second_accumulator, half, (&mut Draws::default(), 0)),
            );
            first.and(second)?;
            accumulator.add_sums(&second_accumulator);
        }
        accumulator.compute_row_mcse(&mut row_mcse);
        let (max_mcse, update_count) = (row_mcse.iter().copied().fold(0.0, f32::max), accumulator.total_update_count());
        let needs_more_updates = update_count < settings.min_row_updates_with_outlier
            && (n <= MAX_TINY_ROW_COUNT || accumulator.has_probable_error());
        if (max_mcse <= settings.tolerance && !needs_more_updates) || update_count >= max_update_count {
            return Ok(Assessment::new(site, target, prior, &accumulator, max_mcse, draws));
        }
        sweep_count = accumulator.schedule_extension(site, &row_mcse, settings.tolerance, max_repeat_count);
        sweep_count =
            sweep_count.min((max_update_count - update_count).div_ceil(accumulator.repeat_counts.iter().sum()));
    }
}

/// What every sweep of a site shares.
#[derive(Clone, Copy)]
struct Run<'a> {
    site: &'a Site,
    target: &'a Target,
    step_count: usize,
    control: &'a Control,
}

/// Records `sweep_count` sweeps, and adds the given number of draws, evenly spaced among them.
#[simd]
fn run_sweeps<S: Simd>(
    simd: S,
    run: Run,
    state: &mut ChainState<S>,
    accumulator: &mut Accumulator<S>,
    sweep_count: usize,
    draws: (&mut Draws, usize),
) -> Result<()> {
    let (draws, draw_count) = draws;
    for sweep in 1..=sweep_count {
        run.control.check()?;
        run_sweep(state, run.site, run.target, run.step_count, Some(accumulator));
        while draws.count < sweep * draw_count / sweep_count {
            Draws::add_draw(simd, draws, state, run.site, run.target);
        }
    }
    Ok(())
}
