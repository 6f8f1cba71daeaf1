//! Independent draws from the posterior, and its evidence in closed form.
//!
//! Without bounds, the entries of √N·[Z, A] are independent: each squared diagonal entry is χ²(N − p − D) and every
//! other entry is standard normal. Rejecting the draws outside the bounds gives the posterior under the bounded prior.

use std::f64::consts::{LN_2, TAU};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::draw_source::DrawSource;
use super::model::Model;
use crate::random::stream;
use crate::simd::{LaneStream, Lanes};
use crate::subset::{BLOCK_SIZE, Block};
use crate::{Control, Error, Result};

/// The sampler fails if its acceptance rate is below the reciprocal of this.
const MAX_PROPOSALS_PER_DRAW: u64 = 500;
/// The rate is tested with this many further accepted draws, so that its sampling error cannot cause a failure.
const ACCEPTED_COUNT_MARGIN: u64 = 50;

/// The rejection sampler, and its counts over the finished batches.
pub struct ExactSampler<'a> {
    model: &'a Model,
    seed: u64,
    control: &'a Control,
    accepted_count: AtomicU64,
    proposal_count: AtomicU64,
}

/// The state of an [`ExactSampler`] within one batch.
pub struct ExactCursor<S: Simd> {
    proposer: Proposer<S>,
    /// Further proposals, which replace rejected ones.
    reserve: Vec<Block<S>>,
    /// Bit i is set if draw i of `reserve` is accepted and unused.
    available_bits: u32,
}

/// The random stream, buffers and counts of one batch's proposals.
struct Proposer<S: Simd> {
    random: LaneStream<S>,
    normals: Vec<[Lanes<S>; 2]>,
    natural: Vec<Block<S>>,
    accepted_count: u64,
    proposal_count: u64,
}

impl<'a> ExactSampler<'a> {
    pub fn new(model: &'a Model, seed: u64, control: &'a Control) -> Self {
        Self { model, seed, control, accepted_count: 0.into(), proposal_count: 0.into() }
    }

    fn compute_acceptance_rate(&self) -> f64 {
        self.accepted_count.load(Relaxed) as f64 / self.proposal_count.load(Relaxed) as f64
    }

    /// The evidence is the integral without bounds, times the fraction of that integral within the bounds.
    pub fn compute_log_evidence(&self) -> f64 {
        let model = self.model;
        let (n, d) = (model.statistics.row_count as f64, model.variable_count as f64);
        let gamma_shape = (n - model.term_count as f64 - d) / 2.0;
        let off_diagonal_term = (model.parameter_count() as f64 - d) / 2.0 * (TAU / n).ln();
        let diagonal_term = d * (n / 2.0 + libm::lgamma(gamma_shape) - LN_2 + gamma_shape * (2.0 / n).ln());
        let log_peak_density = model.statistics.compute_max_log_likelihood() + model.log_prior_at_estimate;
        log_peak_density + off_diagonal_term + diagonal_term + self.compute_acceptance_rate().ln()
    }

    /// The standard error of the log evidence, which is the coefficient of variation of the acceptance rate.
    pub fn compute_log_evidence_error(&self) -> f64 {
        ((1.0 - self.compute_acceptance_rate()) / self.accepted_count.load(Relaxed) as f64).sqrt()
    }
}

impl DrawSource for ExactSampler<'_> {
    type Cursor<S: Simd> = ExactCursor<S>;

    #[inline(always)]
    fn open_batch<S: Simd>(&self, simd: S, batch: usize) -> ExactCursor<S> {
        let (zero, parameter_count) = (Block::splat(simd, 0.0), self.model.parameter_count());
        let proposer = Proposer {
            random: LaneStream::new(simd, &mut stream(self.seed, &[u64::MAX, batch as u64])),
            normals: vec![zero.0; parameter_count],
            natural: vec![zero; parameter_count],
            accepted_count: 0,
            proposal_count: 0,
        };
        ExactCursor { proposer, reserve: vec![zero; parameter_count], available_bits: 0 }
    }

    #[inline(always)]
    fn read_block<S: Simd>(&self, simd: S, cursor: &mut ExactCursor<S>, whitened: &mut [Block<S>]) -> Result<()> {
        let ExactCursor { proposer, reserve, available_bits } = cursor;
        let mut rejected_bits = !propose_block(simd, self.model, proposer, whitened);
        while rejected_bits != 0 {
            while *available_bits == 0 {
                self.control.check()?;
                if proposer.proposal_count > MAX_PROPOSALS_PER_DRAW * (proposer.accepted_count + ACCEPTED_COUNT_MARGIN)
                {
                    return Err(Error::Convergence(format!(
                        "fewer than 1 in {MAX_PROPOSALS_PER_DRAW} of the exact sampler's draws are within the box"
                    )));
                }
                *available_bits = propose_block(simd, self.model, proposer, reserve);
            }
            let (destination, source) = (take_lowest_bit(&mut rejected_bits), take_lowest_bit(available_bits));
            for (entry, replacement) in whitened.iter_mut().zip(&*reserve) {
                entry.set(destination, replacement.get(source));
            }
        }
        Ok(())
    }

    fn finish_batch<S: Simd>(&self, cursor: ExactCursor<S>) {
        self.accepted_count.fetch_add(cursor.proposer.accepted_count, Relaxed);
        self.proposal_count.fetch_add(cursor.proposer.proposal_count, Relaxed);
    }
}

/// Fills `whitened` with draws from the posterior without bounds. Bit i of the result is set if draw i is within them.
#[simd]
fn propose_block<S: Simd>(simd: S, model: &Model, proposer: &mut Proposer<S>, whitened: &mut [Block<S>]) -> u32 {
    let (p, d, row_count) = (model.term_count, model.variable_count, model.statistics.row_count);
    let (degrees_of_freedom, scale) = (row_count - p - d, (row_count as f32).sqrt().recip());
    // A local copy of the generator's state can stay in registers.
    let mut random = proposer.random.clone();
    random.fill_normal(proposer.normals.as_flattened_mut());
    if degrees_of_freedom > 1 {
        let degrees_of_freedom = Lanes::splat(simd, degrees_of_freedom as f32);
        for j in 0..d {
            for entry in &mut proposer.normals[model.diagonal_index(j)] {
                *entry = random.chi_square_from_normal(degrees_of_freedom, *entry).sqrt();
            }
        }
    } else {
        for j in 0..d {
            let entry = &mut proposer.normals[model.diagonal_index(j)];
            *entry = Block(*entry).abs().0;
        }
    }
    proposer.random = random;
    for (entry, &normal) in whitened.iter_mut().zip(&proposer.normals) {
        *entry = Block(normal) * scale;
    }
    model.unwhiten(simd, whitened, &mut proposer.natural);
    let accepted_bits = model.contains(simd, &proposer.natural).to_bitmask();
    proposer.accepted_count += u64::from(accepted_bits.count_ones());
    proposer.proposal_count += BLOCK_SIZE as u64;
    accepted_bits
}

/// Clears the lowest set bit of the nonzero `bits`, and returns its index.
#[inline(always)]
fn take_lowest_bit(bits: &mut u32) -> usize {
    let index = bits.trailing_zeros();
    *bits &= *bits - 1;
    index as usize
}
