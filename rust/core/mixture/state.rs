//! The state of sixteen Markov chains on one site, one in each SIMD lane. B, Σ, the outlier rate and the rate of other
//! soils are integrated out.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::{RngExt, seq::SliceRandom};

use super::predictive::{ConjugatePosterior, RowPredictive, Shape};
use super::site::Site;
use super::target::{HyperparameterId, Target};
use crate::random::Stream;
use crate::simd::matrix::add_scaled;
use crate::simd::{LANES, LaneStream, Lanes, Mask};

/// The range of the hyperparameters. Outside it, an `f32` sum of a prior term and a data term loses one of them.
pub const MIN_HYPERPARAMETER: f32 = -12.0;
pub const MAX_HYPERPARAMETER: f32 = 7.0;
/// The number of chains that are initialized with a reduced scale, if any are.
const REDUCED_SCALE_CHAIN_COUNT: usize = 4;

/// A row's *items* are its D cells and then its trend. Each has an outlier indicator.
#[derive(Clone)]
pub struct ChainState<S: Simd> {
    pub simd: S,
    pub random: LaneStream<S>,
    stream: Stream,
    /// N × (p + D): each row's true design and values.
    pub latent: Vec<Lanes<S>>,
    /// N × (D + 1).
    pub is_outlier: Vec<Mask<S>>,
    /// Each row's variance factor, which is 1 unless it is another soil.
    pub row_variance: Vec<Lanes<S>>,
    /// The number of outliers among the `cell_count` exact values.
    pub outlier_count: Lanes<S>,
    pub cell_count: f32,
    /// The number of rows of another soil.
    pub other_soil_count: Lanes<S>,
    /// The values of [`Target::hyperparameters`].
    pub hyperparameters: Vec<Lanes<S>>,
    /// The index of the hyperparameter that was updated last.
    pub last_hyperparameter: usize,
    /// The lower triangle of Σᵢ zᵢzᵢᵀ / `row_variance`ᵢ over the rows of `latent`.
    pub cross_product: Vec<Lanes<S>>,
    /// The Cholesky factor of `cross_product` plus the prior's terms, at the start of the sweep.
    pub cholesky: Vec<Lanes<S>>,
    /// Given every row, and given all but the one that is being updated.
    pub posterior: ConjugatePosterior<S>,
    pub cavity: ConjugatePosterior<S>,
    /// For each term, the donors in a random order and then the first 16 again. Any window of it is a uniform draw.
    donors: Vec<f32>,
    donor_count: usize,
    pub scratch: Scratch<S>,
}

/// Buffers, so that a sweep does not allocate.
#[derive(Clone)]
pub struct Scratch<S: Simd> {
    /// D × D.
    pub pivot_rows: Vec<Lanes<S>>,
    /// 2 × (D + 2).
    pub weights: Vec<Lanes<S>>,
    /// p + D.
    pub vector: Vec<Lanes<S>>,
    /// Both (p + D) × (p + D).
    pub matrix: Vec<Lanes<S>>,
    pub selection: Vec<Lanes<S>>,
    pub predictive: RowPredictive<S, Vec<Lanes<S>>, Vec<Lanes<S>>>,
}

impl<S: Simd> ChainState<S> {
    /// Overdispersed initial states: a value is an outlier beyond a cutoff of 2 to 6 robust standard deviations.
    ///
    /// Many errors in a column inflate its robust standard deviation until none exceeds a cutoff. So with
    /// `reduces_scale`, a few chains start with a smaller scale and a cutoff of 0.5 to 1. These need a long burn-in.
    #[simd]
    pub fn new(simd: S, site: &Site, target: &Target, reduces_scale: bool, mut stream: Stream) -> Self {
        let (n, p, d) = (site.row_count, site.design.term_count(), site.variables.len());
        let zero = Lanes::splat(simd, 0.0);
        let mut pairs: Vec<_> = site.design.donors().collect();
        pairs.shuffle(&mut stream);
        let window = |k: usize| pairs.iter().cycle().take(pairs.len() + LANES).map(move |[a, b]| 0.5 * (a[k] + b[k]));
        let posterior = ConjugatePosterior { regression: vec![zero; (p + d) * p], precision: vec![zero; d * d] };
        let mut state = Self {
            simd,
            random: LaneStream::new(simd, &mut stream),
            stream,
            latent: vec![zero; n * (p + d)],
            is_outlier: vec![Mask::splat(simd, false); n * (d + 1)],
            row_variance: vec![zero + 1.0; n],
            outlier_count: zero,
            cell_count: (site.values.iter().filter(|value| value.is_finite()).count() - site.intervals.len()) as f32,
            other_soil_count: zero,
            hyperparameters: Vec::with_capacity(target.hyperparameters.len()),
            last_hyperparameter: 0,
            cross_product: vec![zero; (p + d) * (p + d)],
            cholesky: vec![zero; (p + d) * (p + d)],
            cavity: posterior.clone(),
            posterior,
            donors: (0..p).flat_map(window).collect(),
            donor_count: pairs.len(),
            scratch: Scratch {
                pivot_rows: vec![zero; d * d],
                weights: vec![zero; 2 * (d + 2)],
                vector: vec![zero; p + d],
                predictive: RowPredictive::new(zero, Shape { p, d }),
                matrix: vec![zero; (p + d) * (p + d)],
                selection: vec![zero; (p + d) * (p + d)],
            },
        };

        for parameter in &target.hyperparameters {
            let value = state.random.normal() * parameter.proposal_scale as f32 + parameter.initial_value as f32;
            state.hyperparameters.push(value.max(MIN_HYPERPARAMETER).min(MAX_HYPERPARAMETER));
        }
        let reduced_count = if reduces_scale { REDUCED_SCALE_CHAIN_COUNT } else { 0 };
        for log_std in &mut state.hyperparameters[HyperparameterId::ColumnLogStd(0).index()..] {
            *log_std -= Lanes::from_fn(simd, |lane| f32::from(lane < reduced_count));
        }
        let cutoff = Lanes::from_fn(simd, |lane| match lane < reduced_count {
            true => 0.5 + 0.5 * lane as f32 / reduced_count as f32,
            false => 2.0 + 4.0 * (lane as f32 / (LANES - 1) as f32).powi(2),
        });
        for row in 0..n {
            let donor_offset = state.draw_donor_offset();
            for (k, &x) in site.design.row(row).iter().enumerate() {
                state.latent[row * (p + d) + k] = if x.is_finite() { zero + x } else { state.donor(donor_offset, k) };
            }
            for j in 0..d {
                let (value, line, std) =
                    (site.values[row * d + j], site.robust_line[row * d + j], target.inlier_std[j]);
                let is_interval = site.interval_columns[row] >> j & 1 == 1;
                let is_outlier = cutoff.simd_lt(if is_interval { 0.0 } else { (value - line).abs() / std });
                let mut latent = zero + value;
                if is_outlier.any_true() || value.is_nan() {
                    latent = (is_outlier | latent.is_nan()).select(state.random.normal() * std + line, latent);
                }
                state.latent[row * (p + d) + p + j] = latent;
                state.is_outlier[row * (d + 1) + j] = is_outlier;
                state.outlier_count += is_outlier.select(zero + 1.0, zero);
            }
            state.add_to_cross_product(row, p + d, 1.0);
        }
        state
    }

    /// A copy of the chains that continues with its own random `stream`.
    pub fn fork(&self, simd: S, mut stream: Stream) -> Self {
        Self { random: LaneStream::new(simd, &mut stream), stream, ..self.clone() }
    }

    /// The start in `donors` of a new draw for every chain.
    #[inline(always)]
    pub fn draw_donor_offset(&mut self) -> usize {
        self.stream.random_range(0..self.donor_count as u32) as usize
    }

    /// Term `k` of the donors at `offset`.
    #[inline(always)]
    pub fn donor(&self, offset: usize, k: usize) -> Lanes<S> {
        Lanes::from_slice(self.simd, &self.donors[k * (self.donor_count + LANES) + offset..][..LANES])
    }

    #[inline(always)]
    pub fn add_to_cross_product(&mut self, row: usize, width: usize, sign: f32) {
        let (z, weight) = (&self.latent[row * width..][..width], sign / self.row_variance[row]);
        for k in 0..width {
            add_scaled(&mut self.cross_product[k * width..][..=k], z[k] * weight, z);
        }
    }
}
