//! Finds the values of a column that were rounded or capped, from their ties. Values are in the user's units.

use crate::sorting::sort_floats;

/// With fewer values, ties are no evidence of rounding.
const MIN_VALUE_COUNT: usize = 5;
/// A column is rounded only if at least this fraction of its values repeat another.
const MIN_TIE_FRACTION: f64 = 0.25;
/// This fraction of the values, and at least one, may be errors that ignore the step or exceed the cap.
const MAX_EXCEPTION_FRACTION: f64 = 0.1;
/// A cap is at least this many values, this fraction of the column, and this multiple of the ties at any of the next
/// `NEIGHBOR_COUNT` distinct values.
const MIN_CAP_COUNT: usize = 3;
const MIN_CAP_FRACTION: f64 = 0.15;
const MIN_CAP_EXCESS: usize = 3;
const NEIGHBOR_COUNT: usize = 3;

/// How the values of one column at one site were recorded.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Resolution {
    /// The step to which they were rounded.
    pub step: Option<f64>,
    /// The value that stands for any higher one, such as the capacity of an instrument.
    pub cap: Option<f64>,
    /// The value that stands for any lower one, such as a detection limit.
    pub floor: Option<f64>,
}

impl Resolution {
    /// Sorts `values`, which must be finite.
    pub fn estimate(values: &mut [f64]) -> Self {
        sort_floats(values);
        if values.len() < MIN_VALUE_COUNT || values.array_windows().all(|[a, b]| a != b) {
            return Self::default();
        }
        let mut levels: Vec<(f64, usize)> = values.chunk_by(|a, b| a == b).map(|ties| (ties[0], ties.len())).collect();
        let max_exception_count = ((values.len() as f64 * MAX_EXCEPTION_FRACTION) as usize).max(1);
        let is_tied = (values.len() - levels.len()) as f64 >= MIN_TIE_FRACTION * values.len() as f64;
        let step = if is_tied { find_step(&levels, max_exception_count) } else { None };
        let floor = find_limit(&levels, values.len(), max_exception_count);
        levels.reverse();
        Self { step, cap: find_limit(&levels, values.len(), max_exception_count), floor }
    }

    /// The bounds of the true value behind a recorded one, if it is not exact.
    pub fn get_interval(&self, value: f64) -> Option<[f64; 2]> {
        let half_step = self.step.filter(|&step| is_multiple(value, step)).map_or(0.0, |step| step / 2.0);
        let lower = if self.floor == Some(value) { f64::NEG_INFINITY } else { value - half_step };
        let upper = if self.cap == Some(value) { f64::INFINITY } else { value + half_step };
        (lower < upper).then_some([lower, upper])
    }
}

fn is_multiple(value: f64, step: f64) -> bool {
    (value / step - (value / step).round()).abs() < 1e-6
}

/// The largest step of 1, 2, 2.5 or 5 times a power of ten that divides nearly all values. A step must be seen: two
/// values differ by it. Otherwise a repeated 20 with one 200 would pass for rounding to tens.
fn find_step(levels: &[(f64, usize)], max_exception_count: usize) -> Option<f64> {
    let widest_gap = levels.array_windows().map(|[a, b]| b.0 - a.0).fold(0.0, f64::max);
    let top_exponent = widest_gap.log10().floor().clamp(-300.0, 300.0) as i32;
    let mut steps = (0..8).flat_map(|k| [5.0, 2.5, 2.0, 1.0].map(|digits| digits * 10f64.powi(top_exponent - k)));
    steps.find(|&step| {
        let multiples = || levels.iter().filter(move |level| is_multiple(level.0, step));
        let exception_count: usize =
            levels.iter().filter(|level| !is_multiple(level.0, step)).map(|level| level.1).sum();
        exception_count <= max_exception_count
            && multiples().zip(multiples().skip(1)).any(|(a, b)| ((b.0 - a.0) / step).round() == 1.0)
    })
}

/// The value at which the column piles up, near the start of `levels`. It must adjoin the other values, which tells it
/// from a repeated code such as 999.
fn find_limit(levels: &[(f64, usize)], value_count: usize, max_exception_count: usize) -> Option<f64> {
    let mut exception_count = 0;
    for (index, &(value, count)) in levels.iter().enumerate() {
        let inner = &levels[index + 1..];
        if exception_count > max_exception_count || inner.len() < NEIGHBOR_COUNT {
            break;
        }
        let inner_range = (inner[inner.len() - 1].0 - inner[0].0).abs();
        let is_pile = count >= MIN_CAP_COUNT
            && count as f64 >= MIN_CAP_FRACTION * value_count as f64
            && inner[..NEIGHBOR_COUNT].iter().all(|level| count >= MIN_CAP_EXCESS * level.1);
        // A value just beyond the pile shows that it is a mode and not a limit.
        let is_extreme = index == 0 || (levels[index - 1].0 - value).abs() > inner_range;
        if is_pile && is_extreme && (inner[0].0 - value).abs() <= inner_range {
            return Some(value);
        }
        exception_count += count;
    }
    None
}
