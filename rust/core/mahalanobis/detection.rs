//! The detection for one site: posterior draws from either sampler, reduced to row and cell probabilities.

use std::cmp::Ordering;

use super::counting::WhitenedRows;
use super::draw_source::{BATCH_DRAW_COUNT, DrawSource, StoredDraws};
use super::exact::ExactSampler;
use super::model::Model;
use super::parameters::{KEPT_DRAW_COUNT, ParameterDraws, read_parameters};
use crate::subset::{BLOCK_SIZE, Level, PROGRESS_STEP_COUNT, Settings, bus};
use crate::{Control, Error, Result};

/// The maximum number of variables for BUS, whose time grows with about the sixth power of that number.
pub const BUS_MAX_VARIABLES: usize = 12;

/// The source of the posterior draws.
#[derive(Debug, Clone, Copy)]
pub enum Sampler {
    /// BUS with subset simulation, as in the paper.
    Bus(Settings),
    /// Independent draws in closed form.
    Exact {
        /// The seed of the random streams.
        seed: u64,
    },
}

impl Sampler {
    /// The number of progress steps that [`detect`] reports for `draw_count` draws. The caller must plan them.
    pub fn count_progress_steps(&self, draw_count: usize) -> u64 {
        count_batches(draw_count) as u64 + if matches!(self, Self::Bus(_)) { PROGRESS_STEP_COUNT } else { 0 }
    }
}

/// The result for one site.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Detection {
    /// The probability that each row has the largest Mahalanobis distance (Eq. 10). Shape (N,).
    pub row_probability: Vec<f64>,
    /// The probability that each cell has its row's largest abnormality degree (Eq. 11). Shape (N, D).
    pub cell_share: Vec<f64>,
    /// The number of draws that those probabilities average over.
    pub draw_count: usize,
    /// Their effective sample size.
    pub effective_draw_count: f64,
    /// The log-likelihood at its maximum, which is −ln c in Eq. 5.
    pub max_log_likelihood: f64,
    /// The logarithm of the likelihood's mean over the prior.
    pub log_evidence: f64,
    /// Its Monte Carlo standard error.
    pub log_evidence_error: f64,
    /// The number of evaluations of the likelihood by BUS.
    pub evaluation_count: u64,
    /// The levels of BUS.
    pub levels: Vec<Level>,
    /// [`KEPT_DRAW_COUNT`] draws of β, chain by chain, if they were requested. Shape (draws, p, D).
    pub beta: Vec<f64>,
    /// The same draws of Σ. Shape (draws, D, D).
    pub sigma: Vec<f64>,
}

/// Ranks `rows`, of shape (N, p + D), over at least `draw_count` posterior draws.
///
/// `return_draws` requests [`Detection::beta`] and [`Detection::sigma`].
pub fn detect(
    model: &Model,
    rows: &[f64],
    sampler: &Sampler,
    draw_count: usize,
    return_draws: bool,
    control: &Control,
) -> Result<Detection> {
    let whitened_rows = WhitenedRows::new(model, rows)?;
    let draw_count = count_batches(draw_count) * BATCH_DRAW_COUNT;
    let max_log_likelihood = model.statistics.compute_max_log_likelihood();
    let mut detection = match sampler {
        Sampler::Exact { seed } => {
            let source = ExactSampler::new(model, *seed, control);
            let summary = summarize_draws(model, &whitened_rows, &source, draw_count, return_draws, control)?;
            Detection {
                effective_draw_count: draw_count as f64,
                log_evidence: source.compute_log_evidence(),
                log_evidence_error: source.compute_log_evidence_error(),
                ..summary
            }
        }
        Sampler::Bus(settings) => {
            if model.variable_count > BUS_MAX_VARIABLES {
                return Err(Error::Input(format!(
                    "BUS takes at most {BUS_MAX_VARIABLES} variables; got {}. Use the exact sampler",
                    model.variable_count
                )));
            }
            let posterior = bus(model, settings, draw_count, control)?;
            let source = StoredDraws(&posterior.draws);
            let summary = summarize_draws(model, &whitened_rows, &source, draw_count, return_draws, control)?;
            // BUS runs a minimum number of chains, so it can return more draws than are used.
            let stored_draw_count = posterior.draws.len() / model.parameter_count() * BLOCK_SIZE;
            Detection {
                effective_draw_count: posterior.effective_draw_count * draw_count as f64 / stored_draw_count as f64,
                log_evidence: posterior.estimate.log_probability + max_log_likelihood,
                log_evidence_error: posterior.estimate.standard_error,
                evaluation_count: posterior.estimate.evaluation_count,
                levels: posterior.estimate.levels,
                ..summary
            }
        }
    };
    detection.max_log_likelihood = max_log_likelihood;
    average_duplicate_rows(&mut detection.row_probability, rows);
    Ok(detection)
}

/// Returns the fields of a [`Detection`] that depend only on the draws.
fn summarize_draws(
    model: &Model,
    rows: &WhitenedRows,
    source: &impl DrawSource,
    draw_count: usize,
    return_draws: bool,
    control: &Control,
) -> Result<Detection> {
    let counts = rows.count_maxima(source, count_batches(draw_count), control)?;
    let normalize = |counts: &[u32]| counts.iter().map(|&count| f64::from(count) / draw_count as f64).collect();
    let (row_probability, cell_share) = (normalize(&counts.by_row), normalize(&counts.by_cell));
    let ParameterDraws { beta, sigma } =
        if return_draws { read_parameters(model, source)? } else { Default::default() };
    Ok(Detection { row_probability, cell_share, draw_count, beta, sigma, ..Detection::default() })
}

fn count_batches(draw_count: usize) -> usize {
    draw_count.max(KEPT_DRAW_COUNT).div_ceil(BATCH_DRAW_COUNT)
}

/// Identical rows tie in every draw. Averaging their probabilities makes the result independent of their order.
fn average_duplicate_rows(probability: &mut [f64], rows: &[f64]) {
    let mut sorted: Vec<(&[f64], &mut f64)> = rows.chunks(rows.len() / probability.len()).zip(probability).collect();
    sorted.sort_unstable_by(|a, b| a.0.partial_cmp(b.0).unwrap_or(Ordering::Equal));
    for duplicates in sorted.chunk_by_mut(|a, b| a.0 == b.0) {
        let mean = duplicates.iter().map(|(_, probability)| **probability).sum::<f64>() / duplicates.len() as f64;
        duplicates.iter_mut().for_each(|(_, probability)| **probability = mean);
    }
}
