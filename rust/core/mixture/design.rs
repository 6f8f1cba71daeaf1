//! The design matrix of a site: an intercept, the standardized trends, and cosines of the first trend's rank.

use std::f64::consts::PI;

use crate::robust::median;

/// Centered values are clamped to this magnitude, which bounds the rounding error of `f32` products.
pub const MAX_MAGNITUDE: f64 = 30.0;

/// A trend column, which enters the design as (x − `center`) / `scale`.
#[derive(Debug, Clone, Copy)]
pub struct TrendTerm {
    pub column: usize,
    pub center: f64,
    pub scale: f64,
}

/// A design matrix with p columns.
#[derive(Debug, Clone)]
pub struct Design {
    pub trends: Vec<TrendTerm>,
    /// The median of every trend column, if each has one. The prior's line is evaluated there.
    pub trend_medians: Option<Vec<f64>>,
    pub cosine_count: usize,
    /// N × p. A row with no trend value is NaN after its intercept.
    pub matrix: Vec<f32>,
}

impl Design {
    /// `rows` holds each row's `column_count` trend values.
    pub fn new(rows: &[&[f64]], column_count: usize, max_cosine_count: usize) -> Self {
        let (trends, trend_medians) = select_trends(rows, column_count);
        let ranks = trends.first().map_or(Vec::new(), |trend| compute_ranks(rows.iter().map(|x| x[trend.column])));
        let distinct_count = ranks.chunk_by(|a, b| a == b).filter(|ties| ties[0].is_finite()).count();
        let cosine_count = max_cosine_count.min(distinct_count.saturating_sub(2) / 2);
        let mut matrix = Vec::with_capacity(rows.len() * (1 + trends.len() + cosine_count));
        for (row, x) in rows.iter().enumerate() {
            let nan_if_missing = if has_all_trends(x, &trends) { 0.0 } else { f32::NAN };
            let standardize = |trend: &TrendTerm| (x[trend.column] - trend.center) / trend.scale;
            matrix.push(1.0);
            matrix.extend(
                trends.iter().map(standardize).map(|z| z.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE) as f32 + nan_if_missing),
            );
            if cosine_count > 0 {
                // The Chebyshev recurrence gives cos kθ from cos θ.
                let first = libm::cos(PI * ranks[row]);
                let (mut previous, mut cosine) = (1.0, first);
                for _ in 0..cosine_count {
                    (previous, cosine) = (cosine, 2.0 * first * cosine - previous);
                    matrix.push(cosine as f32 + nan_if_missing);
                }
            }
        }
        Self { trends, trend_medians, cosine_count, matrix }
    }

    /// p, the number of columns.
    pub fn term_count(&self) -> usize {
        1 + self.trends.len() + self.cosine_count
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.matrix[row * self.term_count()..][..self.term_count()]
    }

    /// Whether a row has all its trend values.
    pub fn has_trend(&self, row: usize) -> bool {
        self.matrix[(row + 1) * self.term_count() - 1].is_finite()
    }

    /// The support of the true design of a row whose trend is wrong or missing: the site's own rows, and the midpoints
    /// of adjacent rows. Each donor is the mean of a pair.
    pub fn donors(&self) -> impl Iterator<Item = [&[f32]; 2]> {
        let complete = || self.matrix.chunks_exact(self.term_count()).filter(|x| x[x.len() - 1].is_finite());
        complete().map(|x| [x, x]).chain(complete().zip(complete().skip(1)).map(|(a, b)| [a, b]))
    }
}

fn has_all_trends(row: &[f64], trends: &[TrendTerm]) -> bool {
    trends.iter().all(|trend| row[trend.column].is_finite())
}

/// The trend columns that vary and that at least half of the rows have, and the medians of all columns.
fn select_trends(rows: &[&[f64]], column_count: usize) -> (Vec<TrendTerm>, Option<Vec<f64>>) {
    let (mut trends, mut medians) = (Vec::new(), Vec::new());
    for column in 0..column_count {
        let mut x: Vec<f64> = rows.iter().map(|row| row[column]).filter(|x| x.is_finite()).collect();
        if 2 * x.len() < rows.len() {
            continue;
        }
        let center = median(&mut x);
        x.sort_unstable_by(f64::total_cmp);
        let (last, trim_count) = (x.len() - 1, x.len().div_ceil(10).min((x.len() - 1) / 4));
        let scales = [(x[last - trim_count] - x[trim_count]) / 2.5, (x[last] - x[0]) / 2.0];
        if let Some(&scale) = scales.iter().find(|&&scale| scale > 1e-9 * (1.0 + center.abs())) {
            trends.push(TrendTerm { column, center, scale });
        }
        medians.push(center);
    }
    // Each of several trends may be present in half of the rows, and yet fewer than two rows have them all.
    while trends.len() > 1 && rows.iter().filter(|row| has_all_trends(row, &trends)).count() < 2 {
        trends.pop();
    }
    (trends, (column_count > 0 && medians.len() == column_count).then_some(medians))
}

/// Each value's mid-rank as a fraction of the number of finite values. NaN stays NaN.
fn compute_ranks(values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.clone().filter(|x| x.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let twice_rank = |x: f64| sorted.partition_point(|&y| y < x) + sorted.partition_point(|&y| y <= x);
    values.map(|x| if x.is_finite() { twice_rank(x) as f64 / (2 * sorted.len()) as f64 } else { f64::NAN }).collect()
}
