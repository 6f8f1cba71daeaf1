//! The Markov kernel within a level, applied to a block of chains at once.
//!
//! A move is a preconditioned Crank-Nicolson step (Cotter et al. 2013) about a Gaussian reference: in the reference's
//! standard coordinates, y′ = √(1 − s²)·y + s·ξ. At s = 1 it is an independence proposal.
//!
//! One reference is fitted to the seeds, and follows a narrow or correlated level. Its tails can be too light to
//! reach the next threshold, so in the default parameterization the chains also use the prior as a reference.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::block::{Block, BlockArray, compute_squared_norm, load_point, store_point};
use super::limit_state::{Evaluation, LimitState};
use super::reference::Reference;
use crate::random::Stream;
use crate::simd::LaneStream;
use crate::{Control, Result};

/// The moves cycle through these multiples of the tuned step size.
const STEP_MULTIPLIERS: [f32; STEP_COUNT] = [1.0, 0.5, 2.0];
const STEP_COUNT: usize = 3;
/// The mixing diagnostic clips standardized coordinates here, so that one chain in a tail cannot dominate it.
const DIAGNOSTIC_CLIP: f32 = 3.0;

/// What a level's threshold b applies to.
#[derive(Clone, Copy, PartialEq)]
pub enum Boundary {
    /// g ≤ b.
    Hard,
    /// g + ln U ≤ b with U uniform. The chains integrate U out, so their target is prior × min(1, exp(b − g)).
    Soft,
}

/// The tuned step size s. It changes only between runs, so each run leaves its target exactly invariant.
#[derive(Clone, Copy)]
pub struct StepSize(pub f32);

impl StepSize {
    fn list_steps(self) -> [f32; STEP_COUNT] {
        STEP_MULTIPLIERS.map(|multiplier| (multiplier * self.0).min(1.0))
    }

    /// Sets s to a geometric mean of the steps, weighted by a power of their expected squared jump distance.
    pub fn tune(&mut self, accepted_counts: [f64; STEP_COUNT]) {
        let (mut weight_sum, mut log_step_sum) = (0.0, 0.0);
        for (step, accepted_count) in self.list_steps().map(f64::from).into_iter().zip(accepted_counts) {
            // The exponent 1.3 penalizes a low acceptance rate, which leaves most chains at their seeds.
            let weight = (accepted_count.powf(1.3) * (1.0 - (1.0 - step * step).sqrt())).powi(4);
            weight_sum += weight;
            log_step_sum += weight * step.ln();
        }
        self.0 = if weight_sum > 0.0 { (log_step_sum / weight_sum).exp() as f32 } else { self.0 / 4.0 };
    }
}

/// The parameters of a Crank-Nicolson move.
pub struct Kernel<'a> {
    pub reference: &'a Reference,
    pub step_size: StepSize,
}

/// The distribution of one level.
pub struct Target<'a, G: LimitState> {
    pub limit_state: &'a G,
    pub parameterization: G::Parameterization,
    pub boundary: Boundary,
    pub threshold: f32,
}

impl<G: LimitState> Target<'_, G> {
    /// The log density, up to a constant.
    #[inline(always)]
    fn compute_log_density<S: Simd>(&self, evaluation: &Evaluation<S>) -> Block<S> {
        let Evaluation { log_prior, value } = *evaluation;
        let above_threshold = match self.boundary {
            Boundary::Hard => Block::splat(value.simd(), f32::NEG_INFINITY),
            Boundary::Soft => log_prior - (value - self.threshold),
        };
        value.simd_le(self.threshold).select(log_prior, above_threshold)
    }

    /// What the next threshold applies to: g, or g + ln U with U drawn given that the sum is below this threshold.
    #[inline(always)]
    fn draw_score<S: Simd>(&self, value: Block<S>, random: &mut LaneStream<S>) -> Block<S> {
        let value = value.is_nan().select(f32::INFINITY, value);
        match self.boundary {
            Boundary::Hard => value,
            Boundary::Soft => value.min(self.threshold) + Block::draw_uniform(random).ln(),
        }
    }
}

/// The parameters of one block's run.
pub struct BlockTask<'a, G: LimitState> {
    pub target: &'a Target<'a, G>,
    /// Applied in turn, each `moves_per_sample` times, before a sample is stored. The fitted reference is last.
    pub kernels: &'a [Kernel<'a>],
    pub moves_per_sample: usize,
    /// The mixing diagnostic uses the sign of g − `median_value`, because g can have very heavy tails.
    pub median_value: f32,
    pub control: &'a Control,
}

/// Statistics of one coordinate within each chain, summed over the chains of a block.
pub struct ChainMoments {
    pub mean: f32,
    pub squared_mean: f32,
    pub mean_square: f32,
}

/// The statistics of one block's run.
pub struct BlockStatistics {
    /// The number of accepted moves, by kernel and step.
    pub accepted_counts: Vec<[u32; STEP_COUNT]>,
    /// One entry for each coordinate, and then one for g.
    pub moments: Vec<ChainMoments>,
    /// The minimum of g over the stored samples.
    pub min_value: f32,
}

/// Fills a block with independent draws from the prior.
#[simd]
pub fn sample_prior_block<S: Simd, G: LimitState>(
    simd: S,
    target: &Target<G>,
    stream: &mut Stream,
    points: &mut [BlockArray],
    scores: &mut [BlockArray],
) {
    let dimension = target.limit_state.dimension();
    let mut random = LaneStream::new(simd, stream);
    let x = &mut vec![Block::splat(simd, 0.0); dimension];
    let workspace = &mut target.limit_state.create_workspace(simd);
    let mut noise = vec![x[0].0; dimension];
    for (point, score) in points.chunks_mut(dimension).zip(scores) {
        random.fill_normal(noise.as_flattened_mut());
        for (x, &noise) in x.iter_mut().zip(&noise) {
            *x = Block(noise);
        }
        let evaluation = target.limit_state.evaluate(simd, target.parameterization, x, workspace);
        target.draw_score(evaluation.value, &mut random).store(score);
        store_point(x, point);
    }
}

/// Fills a block with chains that start at `seeds`.
#[simd]
pub fn run_chains<S: Simd, G: LimitState>(
    simd: S,
    task: &BlockTask<G>,
    stream: &mut Stream,
    seeds: &[BlockArray],
    points: &mut [BlockArray],
    scores: &mut [BlockArray],
) -> Result<BlockStatistics> {
    let (dimension, chain_length, target) = (seeds.len(), scores.len(), task.target);
    let mut random = LaneStream::new(simd, stream);
    let zero = Block::splat(simd, 0.0);
    let mut buffer = vec![zero; 4 * dimension];
    let (mut y, remainder) = buffer.split_at_mut(dimension);
    let (mut next_y, remainder) = remainder.split_at_mut(dimension);
    let (proposal, x) = remainder.split_at_mut(dimension);
    let workspace = &mut target.limit_state.create_workspace(simd);
    let mut noise = vec![zero.0; dimension];
    let mut power_sums = vec![(zero, zero); dimension + 1];
    let mut accepted_counts = vec![[0; STEP_COUNT]; task.kernels.len()];
    let mut min_value = f32::INFINITY;

    load_point(simd, seeds, x);
    let initial = target.limit_state.evaluate(simd, target.parameterization, x, workspace);
    let (mut value, mut log_density) = (initial.value, target.compute_log_density(&initial));
    // Rounding in a change of parameterization can give a seed a NaN density. It then accepts any valid proposal.
    log_density = log_density.is_nan().select(f32::NEG_INFINITY, log_density);
    for (sample_index, (point, score)) in points.chunks_mut(dimension).zip(scores).enumerate() {
        for (&Kernel { reference, step_size }, accepted_counts) in task.kernels.iter().zip(&mut accepted_counts) {
            if sample_index == 0 || task.kernels.len() > 1 {
                reference.standardize(x, y);
            }
            // ln(target density / reference density)
            let mut log_weight = compute_squared_norm(simd, y).mul_add(0.5, log_density);
            let steps = step_size.list_steps();
            for move_index in sample_index * task.moves_per_sample..(sample_index + 1) * task.moves_per_sample {
                task.control.check()?;
                let step = steps[move_index % STEP_COUNT];
                let contraction = (1.0 - step * step).sqrt();
                let min_log_weight = log_weight + Block::draw_uniform(&mut random).ln();
                random.fill_normal(noise.as_flattened_mut());
                let mut squared_norm = zero;
                for ((proposal, y), &noise) in proposal.iter_mut().zip(&*y).zip(&noise) {
                    *proposal = y.mul_add(contraction, Block(noise) * step);
                    squared_norm = proposal.mul_add(*proposal, squared_norm);
                }
                reference.unstandardize(proposal, x);
                let evaluation = target.limit_state.evaluate(simd, target.parameterization, x, workspace);
                let proposal_log_density = target.compute_log_density(&evaluation);
                let proposal_log_weight = squared_norm.mul_add(0.5, proposal_log_density);
                let is_accepted = min_log_weight.simd_lt(proposal_log_weight);
                // A selection in place compiles to masked stores, which are very slow on AMD processors.
                for ((next_y, &y), &proposal) in next_y.iter_mut().zip(&*y).zip(&*proposal) {
                    *next_y = is_accepted.select(proposal, y);
                }
                (y, next_y) = (next_y, y);
                log_weight = is_accepted.select(proposal_log_weight, log_weight);
                log_density = is_accepted.select(proposal_log_density, log_density);
                value = is_accepted.select(evaluation.value, value);
                accepted_counts[move_index % STEP_COUNT] += is_accepted.to_bitmask().count_ones();
            }
            reference.unstandardize(y, x);
        }
        store_point(x, point);
        target.draw_score(value, &mut random).store(score);
        min_value = min_value.min(value.reduce_min());
        let sign = value.simd_lt(task.median_value).select(1.0, -1.0);
        for ((sum, square_sum), &y) in power_sums.iter_mut().zip(y.iter().chain([&sign])) {
            let y = y.max(-DIAGNOSTIC_CLIP).min(DIAGNOSTIC_CLIP);
            (*sum, *square_sum) = (*sum + y, y.mul_add(y, *square_sum));
        }
    }
    let mut moments = Vec::with_capacity(dimension + 1);
    for (sum, square_sum) in power_sums {
        let (mean, mean_square) = (sum / chain_length as f32, square_sum / chain_length as f32);
        moments.push(ChainMoments {
            mean: mean.reduce_sum(),
            squared_mean: (mean * mean).reduce_sum(),
            mean_square: mean_square.reduce_sum(),
        });
    }
    Ok(BlockStatistics { accepted_counts, moments, min_value })
}
