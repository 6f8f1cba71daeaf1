//! The posterior summary of one site, in the rows and coordinates of the input.

use fearless_simd::prelude::*;

use super::accumulator::{Accumulator, CellPosterior, MeanAndStd, RowPosterior};
use super::draws::Draws;
use super::prior::Prior;
use super::shifts::{Shift, ShiftKind};
use super::site::Site;
use super::target::{ExpectedLine, Target};

/// With fewer values, a cell's predictive has such heavy tails that its estimated moments vary between runs, so the
/// outlier density is not recentered on them.
const MIN_REWEIGHTED_VALUE_COUNT: usize = 4;

/// The result for one site, on the model's scale.
#[derive(Debug, Clone)]
pub struct Assessment {
    /// The input columns that were fitted: D variables and T trends.
    pub variable_columns: Vec<usize>,
    pub trend_columns: Vec<usize>,
    /// Input rows × (D + T). With several trends, each has the probability that any of them is wrong.
    pub cells: Vec<CellPosterior>,
    pub rows: Vec<RowPosterior>,
    /// Input rows × D: the shift that each cell shares with others. Empty if there is none.
    pub shifts: Vec<Option<Shift>>,
    /// For each variable, its robust level.
    pub levels: Vec<f32>,
    /// For each variable, the site's level minus the prior's, and the standard deviation of that between sites.
    pub level_offsets: Vec<Option<MeanAndStd>>,
    /// The fraction of errors among the cells that share no shift.
    pub error_rate: MeanAndStd,
    pub sweep_count: usize,
    /// The largest Monte Carlo standard error of any cell's probability.
    pub max_mcse: f32,
    pub draws: Draws,
    /// Input rows × D: the fitted mean. Empty without draws.
    pub fitted_mean: Vec<f32>,
}

impl Assessment {
    #[inline(always)]
    pub(super) fn new<S: Simd>(
        site: &Site,
        target: &Target,
        prior: &Prior,
        accumulator: &Accumulator<S>,
        max_mcse: f32,
        draws: Draws,
    ) -> Self {
        let (d, trends, input_row_count) = (site.variables.len(), &site.design.trends, site.unique_row_indices.len());
        let width = d + trends.len();
        let mut cells = vec![CellPosterior::NOT_ASSESSED; input_row_count * width];
        let mut rows = vec![RowPosterior::NOT_ASSESSED; input_row_count];
        let mut fitted_mean = vec![f32::NAN; if draws.count > 0 { input_row_count * d } else { 0 }];
        let mut shifts = vec![None; if site.shifts.is_empty() { 0 } else { input_row_count * d }];
        let (mut error_count, mut outlier_count) = (f32::MIN_POSITIVE, f32::MIN_POSITIVE);
        for (input_row, &row) in site.unique_row_indices.iter().enumerate() {
            let Some(row) = row else { continue };
            let row_cells = &mut cells[input_row * width..][..width];
            for (j, variable) in site.variables.iter().enumerate() {
                if draws.count > 0 {
                    fitted_mean[input_row * d + j] = draws.compute_fitted_mean(site, row, j);
                }
                let (mut cell, residual) = (accumulator.cell_posterior(row, j), site.residual(row * d + j));
                if residual.is_finite() {
                    let density = &target.outlier_densities[j];
                    outlier_count += cell.probability;
                    let is_exact = site.interval_columns[row] >> j & 1 == 0;
                    cell.probability = match is_exact && variable.value_count >= MIN_REWEIGHTED_VALUE_COUNT {
                        true => density.compute_error_probability(cell.probability, residual, cell.mean, cell.std),
                        false => cell.probability * target.error_fraction[row * d + j],
                    };
                    error_count += cell.probability;
                } else {
                    cell.probability = f32::NAN;
                }
                cell.mean += site.robust_line[row * d + j] + variable.level as f32;
                if let Some(shift) = site.shift(row * d + j) {
                    cell = shift.restore_posterior(cell, site.values[row * d + j] + variable.level as f32);
                    shifts[input_row * d + j] = Some(shift.shift);
                }
                row_cells[j] = cell;
            }
            for (t, trend) in trends.iter().enumerate().filter(|_| site.design.has_trend(row)) {
                let mut cell = accumulator.cell_posterior(row, d + t);
                cell.mean = cell.mean * trend.scale as f32 + trend.center as f32;
                cell.std *= trend.scale as f32;
                row_cells[d + t] = cell;
            }
            // The row's probability was not reweighted as the cells' were, so it is clamped to their Fréchet bounds.
            let probabilities = row_cells.iter().map(|cell| cell.probability.max(0.0));
            let (upper, lower) = (probabilities.clone().sum(), probabilities.fold(0.0, f32::max));
            rows[input_row] = accumulator.row_posterior(row);
            rows[input_row].error_probability = rows[input_row].error_probability.min(upper).max(lower);
            let mut row_shifts = (0..d).filter_map(|j| site.shift(row * d + j));
            if row_shifts.any(|cell| matches!(cell.shift.kind, ShiftKind::Population | ShiftKind::Layer)) {
                rows[input_row].other_soil_probability = 1.0;
            }
        }
        let level_offsets = site.variables.iter().map(|variable| {
            let line = ExpectedLine::new(site, variable, prior)?;
            Some(MeanAndStd { mean: -line.offset as f32, std: line.between_site_std as f32 })
        });
        let rate = accumulator.outlier_rate();
        Self {
            variable_columns: site.variables.iter().map(|variable| variable.column).collect(),
            trend_columns: trends.iter().map(|trend| trend.column).collect(),
            cells,
            rows,
            shifts,
            levels: site.variables.iter().map(|variable| variable.level as f32).collect(),
            level_offsets: level_offsets.collect(),
            error_rate: MeanAndStd {
                mean: rate.mean * error_count / outlier_count,
                std: rate.std * error_count / outlier_count,
            },
            sweep_count: accumulator.sweep_count,
            max_mcse,
            draws,
            fitted_mean,
        }
    }
}
