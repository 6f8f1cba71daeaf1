//! Sampling one level: the choice of its parameterization, the tuning of its chains and their mixing diagnostic.

use std::array;
use std::f32::consts::LN_2;

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::block::{BLOCK_SIZE, Block, BlockArray, load_point, store_point};
use super::estimate::Level;
use super::kernel::{BlockStatistics, BlockTask, Boundary, Kernel, StepSize, Target, run_chains, sample_prior_block};
use super::limit_state::LimitState;
use super::population::Population;
use super::reference::Reference;
use crate::random::stream;
use crate::{Control, Error, Result};

/// The reduction in Kullback-Leibler divergence, in nats, that justifies the next more expensive parameterization.
const COST_PENALTY: f64 = 1.0;
/// With fewer moves for each sample, a short chain might not try every step size.
const MIN_MOVES_PER_SAMPLE: usize = 3;
/// A run is accepted if its correlation is below this multiple of the target.
const CORRELATION_TOLERANCE: f64 = 1.3;

/// Limits on the mean correlation between two samples of one chain.
pub struct MixingCriteria {
    /// The number of moves is tuned to reach this.
    pub target_correlation: f64,
    /// The level fails if `max_moves_per_sample` leaves a correlation above this.
    pub max_correlation: f64,
    pub max_moves_per_sample: usize,
}

/// The sampler's state between levels.
pub struct LevelSampler<'a, G: LimitState> {
    target: Target<'a, G>,
    seed: u64,
    pub control: &'a Control,
    moves_per_sample: usize,
    /// For the kernel about the prior, and for the kernel about the fitted Gaussian.
    step_sizes: [StepSize; 2],
    run_count: u64,
    pub evaluation_count: u64,
    /// The minimum of g over all stored samples.
    pub min_value: f32,
}

impl<'a, G: LimitState> LevelSampler<'a, G> {
    pub fn new(limit_state: &'a G, boundary: Boundary, seed: u64, control: &'a Control) -> Self {
        Self {
            target: Target { limit_state, parameterization: Default::default(), boundary, threshold: f32::INFINITY },
            seed,
            control,
            moves_per_sample: 4,
            step_sizes: [StepSize(0.5); 2],
            run_count: 0,
            evaluation_count: 0,
            min_value: f32::INFINITY,
        }
    }

    fn dimension(&self) -> usize {
        self.target.limit_state.dimension()
    }

    /// The number of chains needed to estimate the covariance of a proposal.
    pub fn min_chain_count(&self) -> usize {
        (16 * self.dimension()).max(256)
    }

    /// Fills `population` with independent draws from the prior.
    pub fn sample_prior(&mut self, population: &mut Population, block_count: usize, chain_length: usize) -> Result<()> {
        if self.dimension() == 0 {
            return Err(Error::Input("the dimension of the limit state must be at least 1; got 0".into()));
        }
        population.resize(block_count, chain_length, self.dimension());
        self.evaluation_count += population.sample_count() as u64;
        population.par_blocks_mut().enumerate().try_for_each(|(block, (points, scores))| {
            let stream = &mut stream(self.seed, &[0, block as u64]);
            dispatch!(SimdLevel::new(), simd => sample_prior_block(simd, &self.target, stream, points, scores));
            self.control.check()
        })
    }

    /// Fills `population` with chains from `seeds`, and reruns them with more moves until they meet `criteria`.
    pub fn sample_level(
        &mut self,
        mut seeds: Vec<BlockArray>,
        threshold: f32,
        chain_length: usize,
        criteria: &MixingCriteria,
        population: &mut Population,
    ) -> Result<Level> {
        self.target.threshold = threshold;
        population.resize(seeds.len() / self.dimension(), chain_length, self.dimension());
        // Two standard errors of the estimated correlation, if the samples are independent.
        let noise_floor = 2.0 * (2.0 / population.chain_count() as f64).sqrt() / (chain_length - 1) as f64;
        loop {
            self.moves_per_sample = self.moves_per_sample.clamp(MIN_MOVES_PER_SAMPLE, criteria.max_moves_per_sample);
            let median_value = self.select_parameterization(&mut seeds)?;
            let level = self.run_all_chains(&seeds, median_value, population)?;
            let correlation_ratio = (level.correlation - noise_floor) / criteria.target_correlation;
            self.moves_per_sample = (self.moves_per_sample as f64 * correlation_ratio.clamp(0.5, 2.0)).ceil() as usize;
            let is_at_move_limit = level.moves_per_sample == criteria.max_moves_per_sample;
            if correlation_ratio < CORRELATION_TOLERANCE
                || (is_at_move_limit && level.correlation < criteria.max_correlation)
            {
                return Ok(level);
            }
            if is_at_move_limit {
                return Err(Error::Convergence(format!(
                    "the chains did not mix at threshold {threshold:.4}: with {} moves per sample, \
                     the correlation within a chain is {:.2}",
                    level.moves_per_sample, level.correlation
                )));
            }
            seeds = population.collect_last_points();
        }
    }

    /// Converts `seeds` to the parameterization in which they are closest to Gaussian, and returns their median of g.
    fn select_parameterization(&mut self, seeds: &mut [BlockArray]) -> Result<f32> {
        let (limit_state, dimension) = (self.target.limit_state, self.dimension());
        // Seeds from one chain are adjacent, so the subsample is strided.
        let stride = (seeds.len() / dimension * BLOCK_SIZE / (2 * self.min_chain_count())).max(1);
        let subsample: Vec<_> = seeds.chunks(dimension).step_by(stride).flatten().copied().collect();
        let summarize = |points: &[BlockArray], parameterization| -> PointSummary {
            dispatch!(SimdLevel::new(), simd => summarize_points(simd, limit_state, parameterization, points))
        };
        let median_value = summarize(&subsample, self.target.parameterization).median_value;
        // The distance of g below the threshold is about exponential, and its scale is the equivalent temperature.
        let temperature = ((self.target.threshold - median_value) / LN_2).max(1.0);
        let candidates = limit_state.list_parameterizations(temperature);
        let is_cheapest = candidates[0] == self.target.parameterization;
        if is_cheapest && (candidates.len() == 1 || self.moves_per_sample == MIN_MOVES_PER_SAMPLE) {
            return Ok(median_value);
        }
        let scored_candidates = candidates.into_par_iter().enumerate().map(|(cost_rank, candidate)| {
            let mut points = subsample.clone();
            self.convert_points(candidate, &mut points);
            // Up to a constant, ln |Λ| + E[ln prior] is the Kullback-Leibler divergence from the level to its Gaussian.
            let log_determinant = Reference::fit(&points, dimension).map_or(f64::NAN, |fit| fit.log_determinant);
            let divergence = log_determinant + summarize(&points, candidate).mean_log_prior;
            (divergence + COST_PENALTY * cost_rank as f64, candidate)
        });
        let best = scored_candidates.filter(|(score, _)| score.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, parameterization) = best.ok_or_else(create_degeneracy_error)?;
        self.convert_points(parameterization, seeds);
        self.target.parameterization = parameterization;
        Ok(median_value)
    }

    /// Converts `points` from the current parameterization to `parameterization`.
    pub fn convert_points(&self, parameterization: G::Parameterization, points: &mut [BlockArray]) {
        if parameterization != self.target.parameterization {
            points.par_chunks_mut(8 * self.dimension()).for_each(|points| {
                dispatch!(SimdLevel::new(), simd => convert_blocks(simd, &self.target, parameterization, points));
            });
        }
    }

    /// Runs every chain once, and then tunes the step sizes.
    fn run_all_chains(
        &mut self,
        seeds: &[BlockArray],
        median_value: f32,
        population: &mut Population,
    ) -> Result<Level> {
        self.run_count += 1;
        let (dimension, moves_per_sample) = (self.dimension(), self.moves_per_sample);
        let prior = Reference::standard_normal(dimension);
        let fitted = Reference::cross_fit(seeds, dimension).ok_or_else(create_degeneracy_error)?;
        // The prior is Gaussian only in the default parameterization.
        let first_kernel = usize::from(self.target.parameterization != Default::default());
        let block_count = seeds.len() / dimension;
        let blocks = seeds.par_chunks(dimension).zip(population.par_blocks_mut()).enumerate().with_max_len(1);
        let outcomes = blocks.map(|(block, (seeds, (points, scores)))| {
            let kernels = [
                Kernel { reference: &prior, step_size: self.step_sizes[0] },
                Kernel { reference: &fitted[block * fitted.len() / block_count], step_size: self.step_sizes[1] },
            ];
            let (target, kernels, control) = (&self.target, &kernels[first_kernel..], self.control);
            let task = BlockTask { target, kernels, moves_per_sample, median_value, control };
            let stream = &mut stream(self.seed, &[self.run_count, block as u64]);
            dispatch!(SimdLevel::new(), simd => run_chains(simd, &task, stream, seeds, points, scores))
        });
        let blocks = outcomes.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;

        let (chain_count, chain_length) = (population.chain_count(), population.chain_length);
        let moves_per_chain = chain_length * moves_per_sample * (self.step_sizes.len() - first_kernel);
        let average =
            |get_sum: &dyn Fn(&BlockStatistics) -> f64| blocks.iter().map(get_sum).sum::<f64>() / chain_count as f64;
        let correlations = (0..=dimension).map(|i| {
            let mean = average(&|block| block.moments[i].mean.into());
            let between_chain_variance = average(&|block| block.moments[i].squared_mean.into()) - mean * mean;
            let total_variance = average(&|block| block.moments[i].mean_square.into()) - mean * mean;
            (between_chain_variance / total_variance * chain_length as f64 - 1.0) / (chain_length - 1) as f64
        });
        let mut acceptance_rate = 0.0;
        for (kernel, step_size) in self.step_sizes[first_kernel..].iter_mut().enumerate() {
            let accepted_counts = array::from_fn(|step| average(&|block| block.accepted_counts[kernel][step].into()));
            acceptance_rate += accepted_counts.iter().sum::<f64>() / moves_per_chain as f64;
            step_size.tune(accepted_counts);
        }
        self.min_value = blocks.iter().map(|block| block.min_value).fold(self.min_value, f32::min);
        self.evaluation_count += (chain_count * (moves_per_chain + 1)) as u64;
        Ok(Level {
            threshold: self.target.threshold.into(),
            probability: 1.0,
            sample_count: population.sample_count(),
            moves_per_sample,
            acceptance_rate,
            correlation: correlations.fold(0.0, f64::max),
        })
    }
}

fn create_degeneracy_error() -> Error {
    Error::Convergence("the covariance of a level's samples is singular or not finite".into())
}

struct PointSummary {
    mean_log_prior: f64,
    median_value: f32,
}

#[simd]
fn summarize_points<S: Simd, G: LimitState>(
    simd: S,
    limit_state: &G,
    parameterization: G::Parameterization,
    points: &[BlockArray],
) -> PointSummary {
    let dimension = limit_state.dimension();
    let x = &mut vec![Block::splat(simd, 0.0); dimension];
    let workspace = &mut limit_state.create_workspace(simd);
    let (mut log_prior_sum, mut values) = (0.0, Vec::with_capacity(points.len() / dimension * BLOCK_SIZE));
    for point in points.chunks(dimension) {
        load_point(simd, point, x);
        let evaluation = limit_state.evaluate(simd, parameterization, x, workspace);
        log_prior_sum += f64::from(evaluation.log_prior.reduce_sum());
        values.extend(evaluation.value.to_array());
    }
    let count = values.len();
    let (_, &mut median_value, _) = values.select_nth_unstable_by(count / 2, f32::total_cmp);
    PointSummary { mean_log_prior: log_prior_sum / count as f64, median_value }
}

#[simd]
fn convert_blocks<S: Simd, G: LimitState>(
    simd: S,
    source: &Target<G>,
    parameterization: G::Parameterization,
    points: &mut [BlockArray],
) {
    let dimension = source.limit_state.dimension();
    let x = &mut vec![Block::splat(simd, 0.0); dimension];
    let workspace = &mut source.limit_state.create_workspace(simd);
    for point in points.chunks_mut(dimension) {
        load_point(simd, point, x);
        source.limit_state.convert(simd, source.parameterization, parameterization, x, workspace);
        store_point(x, point);
    }
}
