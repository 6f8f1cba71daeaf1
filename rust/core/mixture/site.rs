//! One site's rows, prepared for the sampler: sorted, deduplicated, centered and given a design matrix.

use std::cmp::Ordering;

use super::design::{Design, MAX_MAGNITUDE};
use super::input::{SiteInput, TrendKind, VariableInfo};
use super::prior::Prior;
use super::shifts::{CellShift, ShiftTable, remove_shifts};
use crate::robust::{median_and_std, theil_sen_slope};
use crate::sorting::sort_floats;

/// The largest gap between a column's values that is attributed to rounding, unless the input gives intervals.
const MAX_ROUNDING_STEP: f64 = 0.2;
/// Equal rows with this many numbers are copies. Equal rows with fewer may be repeated tests.
const MIN_DUPLICATE_NUMBER_COUNT: usize = 3;
/// A prior that was learned from this many sites gives a variable's typical range: its level ± so many deviations.
const MIN_TYPICAL_RANGE_SITE_COUNT: usize = 5;
const TYPICAL_RANGE_Z_SCORE: f64 = 2.5;

/// Robust estimates for one variable at one site.
#[derive(Debug, Clone)]
pub struct VariableSummary {
    pub column: usize,
    /// The number of values that are exact or rounded, but not censored.
    pub value_count: usize,
    pub exact_count: usize,
    /// The level at the center of the trend, which is subtracted from the values.
    pub level: f64,
    /// The slope on each standardized trend, where there are enough values to estimate it.
    pub slopes: Vec<Option<f64>>,
    /// The standard deviation about that line. Zero when most values are tied.
    pub robust_std: f64,
    /// The variance that rounding adds to an exact value.
    pub rounding_variance: f64,
    /// The mean variance of a uniform error over the intervals of the rounded values.
    pub interval_variance: f64,
}

/// A cell whose true value is known only to lie between two bounds, of which one may be infinite.
#[derive(Debug, Clone, Copy)]
pub struct Interval {
    /// The index in [`Site::values`].
    pub cell: usize,
    pub lower: f32,
    pub upper: f32,
}

/// A site of N distinct rows and D variables.
#[derive(Debug, Clone)]
pub struct Site {
    pub row_count: usize,
    /// Each input row's index among the distinct rows. A row with no value has none.
    pub unique_row_indices: Vec<Option<usize>>,
    pub variables: Vec<VariableSummary>,
    pub design: Design,
    pub trend_index: usize,
    pub trend_kind: TrendKind,
    pub stream_key: u64,
    /// N × D, after the `shifts`, and minus each variable's level.
    pub values: Vec<f32>,
    /// N × D: the robust regression line, minus each variable's level.
    pub robust_line: Vec<f32>,
    /// Sorted by cell, in the coordinates of `values`.
    pub intervals: Vec<Interval>,
    /// For each row, one bit for each variable that has an interval.
    pub interval_columns: Vec<u128>,
    /// N × D, or empty if no cell was shifted.
    pub shifts: Vec<Option<CellShift>>,
}

impl Site {
    /// Keeps each variable `j` that has a value in `min_value_counts[j]` distinct rows. `None` if there is none.
    pub fn new(input: SiteInput, prior: &Prior, min_value_counts: &[usize]) -> Option<Self> {
        let mut columns = sort_columns(&input);
        let (order, is_duplicate) = sort_rows(&input, &columns);
        let is_censored = |i: usize, j: usize| input.interval(i, j).is_some_and(|[a, b]| (b - a).is_infinite());
        columns.retain(|&j| {
            let rows = || order.iter().filter(|&&i| !is_duplicate[i] && input.values(i)[j].is_finite());
            let min_count = min_value_counts[j].max(1);
            rows().count() >= min_count && rows().filter(|&&i| !is_censored(i, j)).count() >= min_count.min(2)
        });

        let (mut unique_rows, mut unique_row_indices) = (Vec::with_capacity(order.len()), vec![None; order.len()]);
        for copies in order.chunk_by(|_, &next| is_duplicate[next]) {
            if copies.iter().any(|&i| columns.iter().any(|&j| input.needs_posterior(i, j))) {
                copies.iter().for_each(|&i| unique_row_indices[i] = Some(unique_rows.len()));
                unique_rows.push(copies[0]);
            }
        }
        if unique_rows.is_empty() {
            return None;
        }

        let (n, d) = (unique_rows.len(), columns.len());
        let trend_rows: Vec<&[f64]> = unique_rows.iter().map(|&i| input.trend(i)).collect();
        let design = Design::new(&trend_rows, input.rows.trends, prior.model.max_cosine_count);
        let cells = || unique_rows.iter().flat_map(|&i| columns.iter().map(move |&j| (i, j)));
        let mut values = Vec::with_capacity(n * d);
        values.extend(cells().map(|(i, j)| input.values(i)[j]));
        let mut rounding_variances = vec![0.0; n * d];
        let mut intervals = Vec::new();
        for (cell, (i, j)) in cells().enumerate().filter(|_| input.intervals.is_some()) {
            if let Some([lower, upper]) = input.interval(i, j) {
                intervals.push((cell, input.values(i)[j], [lower, upper]));
                rounding_variances[cell] = if is_censored(i, j) { 0.0 } else { (upper - lower).powi(2) / 12.0 };
            }
        }
        // The search for shifts takes a few censored cells at their limit. Many would pass for a second population.
        let censored_cells = || intervals.iter().filter(|(.., [a, b])| (b - a).is_infinite()).map(|&(cell, ..)| cell);
        let mut censored_counts = vec![0; d];
        censored_cells().for_each(|cell| censored_counts[cell % d] += 1);
        censored_cells().filter(|cell| 4 * censored_counts[cell % d] > n).for_each(|cell| values[cell] = f64::NAN);
        let shifts = remove_shifts(ShiftTable {
            values: &mut values,
            rounding_variances: &rounding_variances,
            design: &design,
            hole_keys: &unique_rows.iter().map(|&i| input.hole_key(i)).collect::<Vec<_>>(),
            variables: &columns.iter().map(|&j| get_variable_info(&input, prior, j)).collect::<Vec<_>>(),
            is_ground_profile: input.trend_kind != TrendKind::Other,
        });

        censored_cells().for_each(|cell| values[cell] = f64::NAN);

        let mut site = Self {
            row_count: n,
            unique_row_indices,
            variables: Vec::with_capacity(d),
            design,
            trend_index: input.rows.kind,
            trend_kind: input.trend_kind,
            stream_key: input.rows.key,
            values: vec![f32::NAN; n * d],
            robust_line: vec![0.0; n * d],
            intervals: Vec::with_capacity(intervals.len()),
            interval_columns: vec![0; n],
            shifts,
        };
        let mut scratch = Scratch::with_capacity(n);
        for &column in &columns {
            site.add_variable(column, d, &values, &rounding_variances, &mut scratch);
        }
        for (cell, value, bounds) in intervals {
            site.add_interval(cell, value, bounds);
        }
        Some(site)
    }

    /// The value of a cell minus the robust line, by its index in `values`.
    pub fn residual(&self, cell: usize) -> f32 {
        self.values[cell] - self.robust_line[cell]
    }

    pub fn shift(&self, cell: usize) -> Option<CellShift> {
        self.shifts.get(cell).copied().flatten()
    }

    fn add_interval(&mut self, cell: usize, value: f64, bounds: [f64; 2]) {
        let (d, shift) = (self.variables.len(), self.shift(cell));
        let transform = |x: f64| shift.map_or(x, |shift| shift.apply(x)) - self.variables[cell % d].level;
        let center = transform(value);
        if center.is_finite() {
            let clamped = center.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            let [lower, upper] = bounds.map(|bound| (transform(bound) - center + clamped) as f32);
            self.values[cell] = clamped as f32;
            self.intervals.push(Interval { cell, lower, upper });
            self.interval_columns[cell / d] |= 1 << (cell % d);
        }
    }

    /// Adds the next of the `width` columns of `values`.
    fn add_variable(
        &mut self,
        column: usize,
        width: usize,
        values: &[f64],
        rounding_variances: &[f64],
        scratch: &mut Scratch,
    ) {
        let Scratch { observed, residuals, points, buffer } = scratch;
        let (design, j) = (&self.design, self.variables.len());
        let trend = |row: usize, t: usize| if design.has_trend(row) { f64::from(design.row(row)[1 + t]) } else { 0.0 };
        observed.clear();
        observed.extend(values[j..].iter().copied().step_by(width).enumerate().filter(|(_, value)| value.is_finite()));
        residuals.clear();
        residuals.extend(observed.iter().map(|&(_, value)| value));
        buffer.clone_from(residuals);
        let rounding_variance = estimate_rounding_variance(buffer);

        let mut slopes = Vec::with_capacity(design.trends.len());
        for t in 0..design.trends.len() {
            points.clear();
            let with_trend = observed.iter().zip(&*residuals).filter(|((row, _), _)| design.has_trend(*row));
            points.extend(with_trend.map(|(&(row, _), &value)| (trend(row, t), value)));
            slopes.push(theil_sen_slope(points, buffer));
            for (value, &(row, _)) in residuals.iter_mut().zip(&*observed) {
                *value -= slopes[t].unwrap_or(0.0) * trend(row, t);
            }
        }
        let (level, robust_std) = median_and_std(residuals);

        for row in 0..self.row_count {
            let line: f64 = slopes.iter().enumerate().map(|(t, slope)| slope.unwrap_or(0.0) * trend(row, t)).sum();
            self.robust_line[row * width + j] = line.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE) as f32;
        }
        for &(row, value) in &*observed {
            self.values[row * width + j] = (value - level).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE) as f32;
        }
        let variances = || observed.iter().map(|&(row, _)| rounding_variances[row * width + j]);
        self.variables.push(VariableSummary {
            column,
            value_count: observed.len(),
            exact_count: variances().filter(|&variance| variance == 0.0).count(),
            level,
            slopes,
            robust_std,
            rounding_variance,
            interval_variance: variances().sum::<f64>() / observed.len() as f64,
        });
    }
}

struct Scratch {
    observed: Vec<(usize, f64)>,
    residuals: Vec<f64>,
    points: Vec<(f64, f64)>,
    buffer: Vec<f64>,
}

impl Scratch {
    fn with_capacity(row_count: usize) -> Self {
        Self {
            observed: Vec::with_capacity(row_count),
            residuals: Vec::with_capacity(row_count),
            points: Vec::with_capacity(row_count),
            buffer: Vec::with_capacity(3 * row_count),
        }
    }
}

/// The input's facts about a variable, with the typical range of the prior where that has one.
fn get_variable_info(input: &SiteInput, prior: &Prior, column: usize) -> VariableInfo {
    let (info, column) = (input.variable_info(column), &prior.columns[column]);
    let line = column.constant_line.as_ref().filter(|_| column.site_count >= MIN_TYPICAL_RANGE_SITE_COUNT);
    let prior_range =
        line.map(|line| [-1.0, 1.0].map(|side| line.level + side * TYPICAL_RANGE_Z_SCORE * line.between_site_std));
    VariableInfo { typical_range: info.typical_range.or(prior_range), ..info }
}

/// The column indices, sorted by their ranges so that the result does not depend on the order of the input's columns.
fn sort_columns(input: &SiteInput) -> Vec<usize> {
    let mut ranges = vec![(f64::MAX, f64::MIN); input.rows.variables];
    for row in input.rows.values.chunks_exact(input.rows.variables) {
        ranges.iter_mut().zip(row).for_each(|(range, &value)| *range = (range.0.min(value), range.1.max(value)));
    }
    let mut columns: Vec<usize> = (0..ranges.len()).collect();
    columns.sort_by(|&a, &b| ranges[a].partial_cmp(&ranges[b]).unwrap_or(Ordering::Equal));
    columns
}

/// The row indices in lexicographic order of trend and values, and whether each row is a copy of the one before it.
/// The order makes the result independent of the order of the input's rows.
fn sort_rows(input: &SiteInput, columns: &[usize]) -> (Vec<usize>, Vec<bool>) {
    let numbers = |i: usize| input.trend(i).iter().copied().chain(columns.iter().map(move |&j| input.values(i)[j]));
    let sort_key = |i: usize| numbers(i).map(|x| if x.is_finite() { x } else { f64::MAX });
    let intervals = |i: usize| columns.iter().map(move |&j| input.interval(i, j));
    let compare = |a: usize, b: usize| {
        let ordering = sort_key(a).partial_cmp(sort_key(b)).unwrap_or(Ordering::Equal);
        ordering.then_with(|| intervals(a).partial_cmp(intervals(b)).unwrap_or(Ordering::Equal))
    };
    let mut order: Vec<usize> = (0..input.row_count()).collect();
    order.sort_unstable_by(|&a, &b| compare(a, b).then_with(|| input.hole_key(a).cmp(&input.hole_key(b))));
    let mut is_duplicate = vec![false; order.len()];
    for &[previous, row] in order.array_windows() {
        // Censored and rounded values agree by chance, so they are no evidence of a copy.
        let count_exact = || numbers(row).filter(|x| x.is_finite()).count() - intervals(row).flatten().count();
        is_duplicate[row] = compare(previous, row).is_eq() && count_exact() >= MIN_DUPLICATE_NUMBER_COUNT;
    }
    (order, is_duplicate)
}

/// The variance of a uniform error over the smallest gap between distinct `values`, which are sorted in place.
fn estimate_rounding_variance(values: &mut [f64]) -> f64 {
    sort_floats(values);
    let gaps = values.array_windows().map(|[low, high]| high - low).filter(|&gap| gap > 1e-9);
    if values.len() < 3 { 0.0 } else { gaps.fold(MAX_ROUNDING_STEP, f64::min).powi(2) / 12.0 }
}
