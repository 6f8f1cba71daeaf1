//! The prior odds that a row's trend value is wrong.
//!
//! One low strength fits a shallower depth as well as it fits a wrong strength, so the likelihood alone cannot tell
//! them apart. The odds are therefore zero unless there is independent evidence: the trend value is isolated from the
//! others, or two variables that follow the trend both point to another trend value.

use std::f64::consts::PI;

use super::site::Site;

/// With fewer rows, every trend value is taken as correct.
const MIN_ROW_COUNT: usize = 5;
/// The limit on the factor by which a trend value's distance from the center raises its odds of being wrong.
const MAX_DISTANCE_FACTOR: f64 = 3.0;
/// A variable follows the trend if its standardized slope is at least this many of its standard deviations.
const MIN_RELATIVE_SLOPE: f64 = 0.35;
/// The evidence rises linearly from none to full over these ranges: of the second-largest z-score among the variables
/// that point the same way, and of the standardized distance to the nearest other trend value.
const Z_SCORE_RANGE: [f64; 2] = [1.4, 2.4];
const ISOLATION_RANGE: [f64; 2] = [0.8, 1.4];

/// For each row, the factor on the prior's odds.
pub fn compute_trend_odds_factors(site: &Site, inlier_std: &[f64]) -> Vec<f64> {
    let (design, trend_count) = (&site.design, site.design.trends.len());
    let compute_factor = |row: usize| {
        if site.row_count < MIN_ROW_COUNT || trend_count == 0 || !design.has_trend(row) {
            return 0.0;
        }
        let supports = (0..trend_count).map(|t| {
            let agreement = interpolate(measure_agreement(site, inlier_std, row, t), Z_SCORE_RANGE);
            agreement.max(interpolate(measure_isolation(site, row, t), ISOLATION_RANGE))
        });
        let support = supports.fold(0.0, f64::max);
        let density_ratios = design.row(row)[1..=trend_count].iter().map(|&z| compute_density_ratio(z.into()));
        if support > 0.0 { support * density_ratios.sum::<f64>().min(MAX_DISTANCE_FACTOR) } else { 0.0 }
    };
    (0..site.row_count).map(compute_factor).collect()
}

/// The position of `x` in a range, clamped to [0, 1].
fn interpolate(x: f64, [start, end]: [f64; 2]) -> f64 {
    ((x - start) / (end - start)).clamp(0.0, 1.0)
}

/// The likelihood ratio of a standardized trend value: t₃ with scale 3 if it is wrong, and normal if it is correct.
fn compute_density_ratio(z: f64) -> f64 {
    let t3_density = 2.0 / (PI * 27f64.sqrt() * (1.0 + z * z / 27.0).powi(2));
    t3_density * (2.0 * PI).sqrt() * (0.5 * z * z).exp()
}

/// The second-largest z-score among the variables whose residuals suggest a change of trend `t` in one direction.
fn measure_agreement(site: &Site, inlier_std: &[f64], row: usize, t: usize) -> f64 {
    let mut top_two_by_direction = [[0.0_f64; 2]; 2];
    for (j, (variable, std)) in site.variables.iter().zip(inlier_std).enumerate() {
        let slope = variable.slopes[t].unwrap_or(0.0);
        let z_score = f64::from(site.residual(row * site.variables.len() + j)) * slope.signum() / std;
        if slope.abs() >= MIN_RELATIVE_SLOPE * std && z_score.is_finite() {
            let [first, second] = &mut top_two_by_direction[usize::from(z_score > 0.0)];
            (*first, *second) = (first.max(z_score.abs()), second.max(first.min(z_score.abs())));
        }
    }
    top_two_by_direction[0][1].max(top_two_by_direction[1][1])
}

/// For a row beyond the bulk of trend `t`, the widest gap between it and the center. Zero for any other row.
fn measure_isolation(site: &Site, row: usize, t: usize) -> f64 {
    const BULK_HALF_WIDTH: f32 = 2.0;
    let z = site.design.row(row)[1 + t];
    if z.abs() < BULK_HALF_WIDTH {
        return 0.0;
    }
    let others = site.design.matrix[1 + t..].iter().step_by(site.design.term_count()).map(|x| x * z.signum());
    let mut distances: Vec<f32> = others.filter(|x| (0.0..=z.abs()).contains(x)).chain([0.0]).collect();
    distances.sort_unstable_by(f32::total_cmp);
    distances.array_windows().map(|[near, far]| f64::from(far - near)).fold(0.0, f64::max)
}
