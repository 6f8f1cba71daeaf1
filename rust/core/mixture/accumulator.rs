//! Running sums over the sweeps, kept for each chain so that their variance gives the Monte Carlo error. They also
//! determine how often each row is updated.

use fearless_simd::prelude::*;

use super::prior::BetaPrior;
use super::site::Site;
use crate::simd::{LANES, Lanes, Mask, zero_unless};

/// A cell's true value is averaged with weight P(outlier) plus this. A cell that is never an outlier then gets its
/// leave-one-out prediction.
const BASE_WEIGHT: f32 = 0.01;
/// A standard error is itself an estimate, so a row counts as converged only below this fraction of the tolerance.
const TOLERANCE_MARGIN: f32 = 0.8;
/// From this many rows on, one row has little influence on the fit, so each row gets its own number of updates.
const MIN_ADAPTIVE_ROW_COUNT: usize = 100;
/// A converged row is updated once in about this / (P(error) + P(other soil)) sweeps, since its state seldom changes.
const UPDATE_INTERVAL_FACTOR: f32 = 0.4;
/// The limits on that interval for a row with latent values, which change in every update: in a small site, and in a
/// large one.
const MAX_INCOMPLETE_ROW_INTERVALS: [usize; 2] = [2, 4];
/// In a large site the count of other soils takes many sweeps to mix. To make those cheap, a converged row with
/// P(other soil) below this is updated once in `MAX_UPDATE_INTERVAL` sweeps.
const NEGLIGIBLE_OTHER_SOIL_PROBABILITY: f32 = 0.001;
const MAX_UPDATE_INTERVAL: usize = 16;

/// The posterior of one cell. `mean` and `std` are those of its true value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CellPosterior {
    pub probability: f32,
    pub mean: f32,
    pub std: f32,
    /// The Monte Carlo standard error of `probability`.
    pub mcse: f32,
}

impl CellPosterior {
    pub const NOT_ASSESSED: Self = Self { probability: f32::NAN, mean: f32::NAN, std: f32::NAN, mcse: f32::NAN };
}

/// The posterior of one row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RowPosterior {
    /// The probability that any of its cells, or its trend value, is an error.
    pub error_probability: f32,
    pub other_soil_probability: f32,
}

impl RowPosterior {
    pub const NOT_ASSESSED: Self = Self { error_probability: f32::NAN, other_soil_probability: f32::NAN };
}

/// The mean and standard deviation of a distribution.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MeanAndStd {
    pub mean: f32,
    pub std: f32,
}

#[derive(Clone, Copy)]
struct CellSums<S: Simd> {
    outlier_probability: Lanes<S>,
    /// The weighted moments of the true value.
    first_moment: Lanes<S>,
    second_moment: Lanes<S>,
}

#[derive(Clone, Copy)]
struct RowSums<S: Simd> {
    error_probability: Lanes<S>,
    other_soil_probability: Lanes<S>,
}

/// The sums for one site. Its columns are the D variables and then the trends.
#[derive(Clone)]
pub struct Accumulator<S: Simd> {
    pub sweep_count: usize,
    /// For each row, the number of updates in a sweep that does not skip it.
    pub repeat_counts: Vec<usize>,
    /// For each row, the number of updates in the sums.
    update_counts: Vec<usize>,
    /// For each row, the number of sweeps from one update to the next: a power of two.
    update_intervals: Vec<usize>,
    width: usize,
    cells: Vec<CellSums<S>>,
    rows: Vec<RowSums<S>>,
    rate_first_moment: Lanes<S>,
    rate_second_moment: Lanes<S>,
}

impl<S: Simd> Accumulator<S> {
    #[inline(always)]
    pub fn new(simd: S, site: &Site) -> Self {
        let (zero, n) = (Lanes::splat(simd, 0.0), site.row_count);
        let width = site.variables.len() + site.design.trends.len();
        Self {
            sweep_count: 0,
            repeat_counts: vec![1; n],
            update_counts: vec![0; n],
            update_intervals: vec![1; n],
            width,
            cells: vec![CellSums { outlier_probability: zero, first_moment: zero, second_moment: zero }; n * width],
            rows: vec![RowSums { error_probability: zero, other_soil_probability: zero }; n],
            rate_first_moment: zero,
            rate_second_moment: zero,
        }
    }

    /// The number of times to update a row in this sweep.
    #[inline(always)]
    pub fn scheduled_update_count(&self, row: usize) -> usize {
        let is_due = (self.sweep_count + row) & (self.update_intervals[row] - 1) == 0;
        if is_due || self.update_counts[row] == 0 { self.repeat_counts[row] } else { 0 }
    }

    /// Whether this sweep skips most rows. One sweep in `MAX_UPDATE_INTERVAL` never counts as such.
    pub fn is_sparse_sweep(&self) -> bool {
        let scheduled_rows = (0..self.rows.len()).filter(|&row| self.scheduled_update_count(row) > 0);
        !self.sweep_count.is_multiple_of(MAX_UPDATE_INTERVAL) && 3 * scheduled_rows.count() < self.rows.len()
    }

    /// Lengthens the update interval of the rows that are converged and probably inliers.
    #[inline(always)]
    pub fn set_update_intervals(&mut self, site: &Site, is_converged: impl Fn(usize) -> bool) {
        let max_incomplete_interval =
            MAX_INCOMPLETE_ROW_INTERVALS[usize::from(site.row_count >= MIN_ADAPTIVE_ROW_COUNT)];
        for (row, values) in site.values.chunks_exact(site.variables.len()).enumerate() {
            let posterior = self.row_posterior(row);
            let is_complete = site.design.has_trend(row) && !values.iter().any(|value| value.is_nan());
            let max_interval = match is_complete {
                _ if !is_converged(row) || site.interval_columns[row] != 0 => 1,
                true => MAX_UPDATE_INTERVAL,
                false => max_incomplete_interval,
            };
            let interval = UPDATE_INTERVAL_FACTOR / (posterior.error_probability + posterior.other_soil_probability);
            self.update_intervals[row] = 1 << (interval as usize).clamp(1, max_interval).ilog2();
        }
    }

    /// Sets the sums to zero, and keeps the update intervals.
    #[inline(always)]
    pub fn reset_sums(&mut self) {
        let zero = Lanes::splat(self.rate_first_moment.simd, 0.0);
        (self.sweep_count, self.rate_first_moment, self.rate_second_moment) = (0, zero, zero);
        self.update_counts.fill(0);
        self.cells.fill(CellSums { outlier_probability: zero, first_moment: zero, second_moment: zero });
        self.rows.fill(RowSums { error_probability: zero, other_soil_probability: zero });
    }

    /// Adds the sums of a copy of the chains. Each chain and its copy count as one in the Monte Carlo error.
    #[inline(always)]
    pub fn add_sums(&mut self, other: &Self) {
        for (sums, other) in self.cells.iter_mut().zip(&other.cells) {
            sums.outlier_probability += other.outlier_probability;
            sums.first_moment += other.first_moment;
            sums.second_moment += other.second_moment;
        }
        for (row, other_sums) in other.rows.iter().enumerate() {
            self.rows[row].error_probability += other_sums.error_probability;
            self.rows[row].other_soil_probability += other_sums.other_soil_probability;
            self.update_counts[row] += other.update_counts[row];
        }
        self.rate_first_moment += other.rate_first_moment;
        self.rate_second_moment += other.rate_second_moment;
        self.sweep_count += other.sweep_count;
    }

    /// Records, in `chains` only, a cell's `probability` of being an outlier, and the moments of its true value.
    #[inline(always)]
    pub fn add_cell(
        &mut self,
        row: usize,
        column: usize,
        chains: Mask<S>,
        probability: Lanes<S>,
        mean: Lanes<S>,
        variance: Lanes<S>,
    ) {
        let sums = &mut self.cells[row * self.width + column];
        let weight = zero_unless(chains, probability + BASE_WEIGHT);
        sums.outlier_probability += zero_unless(chains, probability);
        sums.first_moment = weight.mul_add(mean, sums.first_moment);
        sums.second_moment = weight.mul_add(mean.mul_add(mean, variance), sums.second_moment);
    }

    #[inline(always)]
    pub fn add_row(&mut self, row: usize, error_probability: Lanes<S>, other_soil_probability: Lanes<S>) {
        self.rows[row].error_probability += error_probability;
        self.rows[row].other_soil_probability += other_soil_probability;
        self.update_counts[row] += 1;
    }

    /// Records the moments of the outlier rate, given that `outlier_count` of `cell_count` cells are outliers.
    #[inline(always)]
    pub fn end_sweep(&mut self, outlier_count: Lanes<S>, cell_count: f32, prior: BetaPrior) {
        let alpha = outlier_count + prior.alpha as f32;
        let concentration = cell_count + prior.alpha as f32 + prior.beta as f32;
        self.rate_first_moment += alpha / concentration;
        self.rate_second_moment += alpha * (alpha + 1.0) / (concentration * (concentration + 1.0));
        self.sweep_count += 1;
    }

    /// The number of row updates in the sums.
    pub fn total_update_count(&self) -> usize {
        self.update_counts.iter().sum()
    }

    /// Whether any row's probability of an error exceeds 0.5.
    #[inline(always)]
    pub fn has_probable_error(&self) -> bool {
        let mut has_error = false;
        for row in 0..self.rows.len() {
            has_error |= self.row_posterior(row).error_probability > 0.5;
        }
        has_error
    }

    /// Sets each entry of `row_mcse` to the largest Monte Carlo standard error among that row's probabilities.
    #[inline(always)]
    pub fn compute_row_mcse(&self, row_mcse: &mut [f32]) {
        let rows = self.cells.chunks_exact(self.width).zip(&self.update_counts);
        for (mcse, (cells, &update_count)) in row_mcse.iter_mut().zip(rows) {
            *mcse = 0.0;
            for sums in cells {
                *mcse = mcse.max(compute_mcse(sums.outlier_probability, update_count));
            }
        }
    }

    /// The number of further sweeps that `row_mcse` requires. In a large site, sets `repeat_counts` to spend half of
    /// the updates on the unconverged rows, so that one such row does not cost full sweeps of thousands. In a
    /// small site, such a row is updated `max_repeat_count` times in a sweep.
    #[inline(always)]
    pub fn schedule_extension(
        &mut self,
        site: &Site,
        row_mcse: &[f32],
        tolerance: f32,
        max_repeat_count: usize,
    ) -> usize {
        let is_converged = |row: usize| row_mcse[row] <= TOLERANCE_MARGIN * tolerance;
        self.set_update_intervals(site, is_converged);
        let extend = |count: usize, mcse: f32| {
            let growth = (mcse / tolerance).powi(2).clamp(1.3, 2.5);
            (count as f32 * (growth - 1.0)) as usize
        };
        if site.row_count < MIN_ADAPTIVE_ROW_COUNT {
            if max_repeat_count == 1 {
                return extend(self.sweep_count, row_mcse.iter().copied().fold(0.0, f32::max)).max(1);
            }
            let mut update_count = 1;
            for (row, &mcse) in row_mcse.iter().enumerate() {
                self.repeat_counts[row] = if is_converged(row) { 1 } else { max_repeat_count };
                if !is_converged(row) {
                    update_count = update_count.max(extend(self.update_counts[row], mcse));
                }
            }
            return update_count.div_ceil(max_repeat_count);
        }
        for (row, &mcse) in row_mcse.iter().enumerate() {
            if is_converged(row) && self.row_posterior(row).other_soil_probability < NEGLIGIBLE_OTHER_SOIL_PROBABILITY {
                self.update_intervals[row] = MAX_UPDATE_INTERVAL;
            }
            self.repeat_counts[row] = if is_converged(row) { 0 } else { extend(self.update_counts[row], mcse) };
        }
        let updates_per_cycle: usize =
            self.update_intervals.iter().map(|interval| MAX_UPDATE_INTERVAL / interval).sum();
        let updates_per_sweep = updates_per_cycle.div_ceil(MAX_UPDATE_INTERVAL);
        let sweep_count = self.repeat_counts.iter().sum::<usize>().div_ceil(updates_per_sweep).max(1);
        self.repeat_counts.iter_mut().for_each(|count| *count = count.div_ceil(sweep_count).max(1));
        sweep_count
    }

    /// A cell's posterior, in the chains' coordinates: relative to the robust line, or standardized for a trend.
    #[inline(always)]
    pub fn cell_posterior(&self, row: usize, column: usize) -> CellPosterior {
        let (sums, count) = (self.cells[row * self.width + column], self.update_counts[row]);
        let probability = average(sums.outlier_probability, count);
        let mean = average(sums.first_moment, count) / (probability + BASE_WEIGHT);
        let variance = average(sums.second_moment, count) / (probability + BASE_WEIGHT) - mean * mean;
        let mcse = compute_mcse(sums.outlier_probability, count);
        CellPosterior { probability: probability.min(1.0), mean, std: variance.max(0.0).sqrt(), mcse }
    }

    #[inline(always)]
    pub fn row_posterior(&self, row: usize) -> RowPosterior {
        let (sums, count) = (self.rows[row], self.update_counts[row]);
        RowPosterior {
            error_probability: average(sums.error_probability, count).clamp(0.0, 1.0),
            other_soil_probability: average(sums.other_soil_probability, count).min(1.0),
        }
    }

    /// The posterior of the fraction of cells that are outliers.
    #[inline(always)]
    pub fn outlier_rate(&self) -> MeanAndStd {
        let mean = average(self.rate_first_moment, self.sweep_count);
        MeanAndStd { mean, std: (average(self.rate_second_moment, self.sweep_count) - mean * mean).max(0.0).sqrt() }
    }
}

/// The mean over all chains of a sum of `count` terms.
#[inline(always)]
fn average<S: Simd>(sums: Lanes<S>, count: usize) -> f32 {
    sums.reduce_sum() / (LANES * count) as f32
}

/// The standard error of [`average`], from the variance between the chains.
#[inline(always)]
fn compute_mcse<S: Simd>(sums: Lanes<S>, count: usize) -> f32 {
    let deviation = sums - sums.reduce_sum() / LANES as f32;
    ((deviation * deviation).reduce_sum() / (LANES * (LANES - 1)) as f32).sqrt() / count as f32
}
