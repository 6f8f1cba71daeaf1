//! Robust estimators of location, scale and slope.

use crate::sorting::select_rank;

/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
pub const STD_PER_MAD: f64 = 1.4826;
/// The Theil–Sen slope uses fewer than this many lags, and needs at least this many pairs.
const LAG_COUNT: usize = 6;

/// The median. Reorders `values`, which must not be empty.
pub fn median(values: &mut [f64]) -> f64 {
    let is_even = values.len().is_multiple_of(2);
    select_rank(values, values.len() / 2);
    let (below, middle) = (&values[..values.len() / 2], values[values.len() / 2]);
    if is_even { 0.5 * (middle + below.iter().copied().fold(f64::MIN, f64::max)) } else { middle }
}

/// The median, and the standard deviation that the median absolute deviation implies. Overwrites `values`.
pub fn median_and_std(values: &mut [f64]) -> (f64, f64) {
    let center = median(values);
    values.iter_mut().for_each(|value| *value = (*value - center).abs());
    (center, STD_PER_MAD * median(values))
}

/// The Theil–Sen slope of `points`, over pairs at a few lags so that the cost is linear. `scratch` is overwritten.
pub fn theil_sen_slope(points: &[(f64, f64)], scratch: &mut Vec<f64>) -> Option<f64> {
    scratch.clear();
    let step = points.len().div_ceil(LAG_COUNT).max(1);
    for lag in (step..points.len()).step_by(step) {
        let pairs = points.iter().zip(&points[lag..]).filter(|(a, b)| a.0 != b.0);
        scratch.extend(pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)));
    }
    (scratch.len() >= LAG_COUNT).then(|| median(scratch))
}
