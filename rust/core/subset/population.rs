//! The samples of one level, and the selection of the next level's seeds from them.

use fearless_simd::{Level, dispatch, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::block::{BLOCK_SIZE, BlockArray, ZERO_BLOCK};
use crate::simd::{LANES, Lanes};

/// The stride of the subsample that brackets a quantile. It is coprime to `BLOCK_SIZE`.
const SUBSAMPLE_STRIDE: usize = 37;

/// The samples of blocks of chains. A sample index counts over (block, position in the chain, chain).
#[derive(Default)]
pub struct Population {
    pub dimension: usize,
    pub chain_length: usize,
    /// Shape (block_count, chain_length, dimension).
    pub points: Vec<BlockArray>,
    /// The values that thresholds apply to. Shape (block_count, chain_length).
    pub scores: Vec<BlockArray>,
}

/// The samples at or below a threshold.
pub struct Subset {
    pub sample_indices: Vec<usize>,
    pub probability: f64,
    /// The coefficient of variation of `probability`, from the variance between chains.
    pub relative_error: f64,
}

impl Population {
    pub fn resize(&mut self, block_count: usize, chain_length: usize, dimension: usize) {
        (self.dimension, self.chain_length) = (dimension, chain_length);
        let size = block_count * chain_length * dimension;
        if self.points.len() != size {
            // Unlike `resize`, a new zeroed allocation leaves the page faults to the worker threads.
            self.points = vec![ZERO_BLOCK; size];
        }
        self.scores.resize(block_count * chain_length, ZERO_BLOCK);
    }

    pub fn sample_count(&self) -> usize {
        self.scores.len() * BLOCK_SIZE
    }

    pub fn chain_count(&self) -> usize {
        self.sample_count() / self.chain_length
    }

    /// The points and scores of each block.
    pub fn par_blocks_mut(&mut self) -> impl IndexedParallelIterator<Item = (&mut [BlockArray], &mut [BlockArray])> {
        self.points
            .par_chunks_mut(self.chain_length * self.dimension)
            .zip(self.scores.par_chunks_mut(self.chain_length))
    }

    /// The score that a fraction `p` of the samples do not exceed.
    pub fn compute_quantile(&self, p: f64) -> f32 {
        let scores = self.scores.as_flattened().as_flattened();
        let select_rank = |mut scores: Vec<f32>, rank: usize| *scores.select_nth_unstable_by(rank, f32::total_cmp).1;
        let rank = ((p * scores.len() as f64).round() as usize).max(1) - 1;
        // The selection is serial, so a higher quantile of a subsample first excludes most of the samples.
        let subsample: Vec<f32> = scores.iter().step_by(SUBSAMPLE_STRIDE).copied().collect();
        let bracket_rank = (1.4 * p * subsample.len() as f64) as usize;
        let candidates = self.find_samples_at_most(select_rank(subsample, bracket_rank));
        if candidates.len() > rank {
            select_rank(candidates.into_iter().map(|sample| scores[sample]).collect(), rank)
        } else {
            select_rank(scores.to_vec(), rank)
        }
    }

    /// The increasing indices of the samples whose score is at most `threshold`.
    pub fn find_samples_at_most(&self, threshold: f32) -> Vec<usize> {
        dispatch!(Level::new(), simd => find_indices_at_most(simd, self.scores.as_flattened(), threshold))
    }

    pub fn select_subset(&self, threshold: f32) -> Subset {
        let sample_indices = self.find_samples_at_most(threshold);
        let mut count_by_chain = vec![0_u32; self.chain_count()];
        for sample in &sample_indices {
            count_by_chain[sample / (BLOCK_SIZE * self.chain_length) * BLOCK_SIZE + sample % BLOCK_SIZE] += 1;
        }
        let count = sample_indices.len() as f64;
        let square_sum = count_by_chain.iter().map(|&count| u64::from(count * count)).sum::<u64>();
        let relative_variance = square_sum as f64 / (count * count) - 1.0 / self.chain_count() as f64;
        let probability = count / self.sample_count() as f64;
        Subset { sample_indices, probability, relative_error: relative_variance.max(0.0).sqrt() }
    }

    /// Seeds for `block_count` blocks, by systematic resampling of `sample_indices`. Shape (block_count, dimension).
    pub fn gather_seeds(&self, sample_indices: &[usize], block_count: usize) -> Vec<BlockArray> {
        let mut seeds = vec![ZERO_BLOCK; block_count * self.dimension];
        seeds.par_chunks_mut(self.dimension).with_min_len(8).enumerate().for_each(|(block, seed)| {
            for chain in 0..BLOCK_SIZE {
                let sample =
                    sample_indices[(block * BLOCK_SIZE + chain) * sample_indices.len() / (block_count * BLOCK_SIZE)];
                for (destination, source) in seed.iter_mut().zip(&self.points[sample / BLOCK_SIZE * self.dimension..]) {
                    destination.as_flattened_mut()[chain] = source.as_flattened()[sample % BLOCK_SIZE];
                }
            }
        });
        seeds
    }

    /// The last sample of each chain. Shape (block_count, dimension).
    pub fn collect_last_points(&self) -> Vec<BlockArray> {
        let last_offset = (self.chain_length - 1) * self.dimension;
        self.points
            .chunks(self.chain_length * self.dimension)
            .flat_map(|block| &block[last_offset..])
            .copied()
            .collect()
    }
}

#[simd]
fn find_indices_at_most<S: Simd>(simd: S, scores: &[[f32; LANES]], threshold: f32) -> Vec<usize> {
    let (mut indices, mut count) = (vec![0; scores.len() * LANES], 0);
    let mut lane_indices = u32x16::from_fn(simd, |lane| lane as u32);
    for scores in scores {
        let is_selected = Lanes::load_array_ref(simd, scores).simd_le(threshold);
        lane_indices.compress(is_selected).store_slice(&mut indices[count..count + LANES]);
        count += is_selected.to_bitmask().count_ones() as usize;
        lane_indices += LANES as u32;
    }
    indices[..count].iter().map(|&index| index as usize).collect()
}
