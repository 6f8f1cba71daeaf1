//! Finds thin layers: values that are unusual for the site, but that the other boreholes repeat at the same depth.

use super::table::{CellShift, Shift, ShiftKind, ShiftTable};
use crate::robust::{median, median_and_std, theil_sen_slope};

/// A value is unusual beyond this many robust standard deviations, and repeats one beyond the second number.
const MIN_Z_SCORE: f64 = 3.0;
const MIN_REPEATED_Z_SCORE: f64 = 2.0;
const MIN_STD: f64 = 0.03;
/// Two values are at the same depth within this fraction of the median spacing of the samples in a borehole.
const WINDOW_PER_SPACING: f64 = 0.6;
/// The number of boreholes that make a layer, if some others at that depth do not show it.
const MIN_HOLE_COUNT: usize = 3;
/// A larger shift on a log scale is a wrong unit, however many boreholes have it.
const MAX_OFFSET: f64 = 3.4;

#[derive(Clone, Copy)]
struct Sample {
    row: usize,
    hole_key: u64,
    position: f64,
    residual: f64,
}

/// The cells that belong to a layer, by their index in the table.
pub fn find_layers(table: &ShiftTable) -> Vec<(usize, CellShift)> {
    let mut shifts = Vec::new();
    if table.hole_keys.iter().all(|&key| key == table.hole_keys[0]) {
        return shifts;
    }
    for j in 0..table.variables.len() {
        let Some((samples, std)) = compute_residuals(table, j) else { continue };
        let Some(half_width) = estimate_spacing(&samples).map(|spacing| WINDOW_PER_SPACING * spacing) else { continue };
        let mut is_assigned = vec![false; table.row_count()];
        for sample in samples.iter().filter(|sample| (MIN_Z_SCORE * std..MAX_OFFSET).contains(&sample.residual.abs())) {
            if is_assigned[sample.row] {
                continue;
            }
            let start = samples.partition_point(|other| other.position < sample.position - half_width);
            let end = samples.partition_point(|other| other.position <= sample.position + half_width);
            let members = find_repeats(sample, &samples[start..end], std);
            if members.is_empty() {
                continue;
            }
            let offset = median(&mut members.iter().map(|member| member.residual).collect::<Vec<_>>()) as f32;
            for member in members {
                is_assigned[member.row] = true;
                let shift = Shift { kind: ShiftKind::Layer, offset, error_probability: 0.0 };
                shifts.push((table.cell(member.row, j), shift.into()));
            }
        }
    }
    shifts
}

/// The residuals of column `j` about its robust line, sorted by position, and their standard deviation.
fn compute_residuals(table: &ShiftTable, j: usize) -> Option<(Vec<Sample>, f64)> {
    let create_sample = |row: usize| {
        Some(Sample {
            row,
            hole_key: table.hole_keys[row],
            position: table.position(row)?,
            residual: table.value(row, j),
        })
    };
    let mut samples: Vec<Sample> = table.rows_with_value(j).filter_map(create_sample).collect();
    let points: Vec<(f64, f64)> = samples.iter().map(|sample| (sample.position, sample.residual)).collect();
    let slope = theil_sen_slope(&points, &mut Vec::new())?;
    let (level, std) = median_and_std(&mut points.iter().map(|(x, y)| y - slope * x).collect::<Vec<_>>());
    samples.iter_mut().for_each(|sample| sample.residual -= level + slope * sample.position);
    samples.retain(|sample| sample.hole_key != 0);
    Some((samples, std.max(MIN_STD)))
}

/// The median distance between adjacent samples of one borehole.
fn estimate_spacing(samples: &[Sample]) -> Option<f64> {
    let mut by_hole = samples.to_vec();
    by_hole.sort_by_key(|sample| sample.hole_key);
    let pairs = by_hole.array_windows().filter(|[a, b]| a.hole_key == b.hole_key && b.position > a.position);
    let mut spacings: Vec<f64> = pairs.map(|[a, b]| b.position - a.position).collect();
    (!spacings.is_empty()).then(|| median(&mut spacings))
}

/// The samples of `window` that repeat `sample`, itself included, or none unless enough boreholes agree.
fn find_repeats(sample: &Sample, window: &[Sample], std: f64) -> Vec<Sample> {
    let is_repeat = |other: &&Sample| {
        (0.4..2.5).contains(&(other.residual / sample.residual)) && other.residual.abs() > MIN_REPEATED_Z_SCORE * std
    };
    let count_holes = |samples: &[Sample]| {
        let mut keys: Vec<u64> = samples.iter().map(|sample| sample.hole_key).collect();
        keys.sort_unstable();
        keys.chunk_by(|a, b| a == b).count()
    };
    let members: Vec<Sample> = window.iter().filter(is_repeat).copied().collect();
    let (agreeing_count, hole_count) = (count_holes(&members), count_holes(window));
    let is_unanimous = agreeing_count > 1 && agreeing_count == hole_count;
    let is_layer = is_unanimous || (agreeing_count >= MIN_HOLE_COUNT && 2 * agreeing_count >= hole_count);
    if is_layer { members } else { Vec::new() }
}
