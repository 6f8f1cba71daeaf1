//! Decides what a separate set of rows is, and which of its cells to shift.

use std::f64::consts::{LN_10, TAU};

use super::fit::ShiftFit;
use super::search::{MIN_SIDE_COUNT, Split, Structure};
use super::table::{CellShift, Shift, ShiftKind, ShiftTable};
use crate::robust::median;

/// The prior probability that a set of a column's values is wrong by a common factor.
const FACTOR_PROBABILITY: f64 = 0.01;
/// The factors that mistakes produce, with their weights: decimal slips, metric prefixes, and kPa against psi, psf,
/// ksf and tsf. The rest of the weight is uniform in the logarithm, from 3 to 3 million.
const FACTORS: [(f64, f64); 9] = [
    (10.0, 0.22),
    (100.0, 0.18),
    (1e3, 0.32),
    (1e4, 0.02),
    (1e6, 0.04),
    (6.895, 0.01),
    (20.89, 0.02),
    (47.88, 0.02),
    (95.76, 0.01),
];
const OTHER_FACTOR_WEIGHT: f64 = 0.16;
/// A factor needs an estimate of this many standard errors. A less precise one may be the slope of the trend.
const MIN_FACTOR_Z_SCORE: f64 = 6.0;
/// The error of an estimated shift that a curved trend causes.
const MODEL_ERROR: f64 = 0.1;
/// The scale of the t₄ distribution of a natural difference between two soils, beyond their own variation.
const NATURAL_SHIFT_SCALE: f64 = 0.3;
/// A larger shift in another column is no evidence of another soil, because it is probably a wrong unit too.
const MAX_NATURAL_SHIFT: f64 = 3.4;

/// A cluster's median is this many standard deviations from the other rows, with this gap between the two.
const MIN_CLUSTER_DISTANCE: f64 = 6.0;
const MIN_POPULATION_DISTANCE: f64 = 4.5;
const MIN_GAP: f64 = 2.0;
/// A smaller fraction of the rows cannot mask itself, and is left to the sampler.
const MIN_CLUSTER_FRACTION: f64 = 0.06;
const MIN_SCATTERED_FACTOR_FRACTION: f64 = 0.15;
/// From this fraction of the rows on, a set is a second population and not a cluster of outliers.
const MIN_POPULATION_FRACTION: f64 = 0.36;
const MIN_SOIL_POPULATION_FRACTION: f64 = 0.27;
/// A cluster may also be an unlabelled soil. Its probability of being errors rises over this range, as its distance
/// goes from the minimum to three times that.
const CLUSTER_PROBABILITY_RANGE: [f64; 2] = [0.55, 0.95];
/// Soil varies by less than this on a log scale without any error.
const MIN_SOIL_CLUSTER_OFFSET: f64 = 0.4;
/// A set is isolated along the trend if the gap to the other rows exceeds this many of their interquartile ranges.
const MIN_LEVERAGE_GAP: f64 = 1.0;

/// The cells to shift, by their index in the table. `columns` are those in which `split` was found.
pub fn classify_split(table: &ShiftTable, columns: &[usize], split: &Split) -> Vec<(usize, CellShift)> {
    if split.structure == Structure::Scattered && split.member_fraction() < MIN_CLUSTER_FRACTION {
        return Vec::new();
    }
    let sides = Sides::new(table, split);
    let fits: Vec<Option<ShiftFit>> =
        (0..table.variables.len()).map(|j| ShiftFit::new(table, j, &sides.members, &sides.others)).collect();
    let case = Case { table, split, sides, fits };
    let factor_shifts: Vec<_> = columns.iter().flat_map(|&j| case.find_factor_cells(j)).collect();
    if !factor_shifts.is_empty() {
        return factor_shifts;
    }
    match case.classify_rows() {
        Some(ShiftKind::Cluster) => case.find_cluster_cells(),
        Some(_) => case.find_population_cells(),
        None => Vec::new(),
    }
}

/// The two sides of a split, with the rows that lack the searched columns assigned by their borehole or trend value.
struct Sides {
    members: Vec<usize>,
    others: Vec<usize>,
}

impl Sides {
    fn new(table: &ShiftTable, split: &Split) -> Self {
        let rows = 0..table.row_count();
        let (members, others) = match split.structure {
            Structure::Scattered => (split.members.clone(), split.others.clone()),
            Structure::Holes => {
                let mut keys: Vec<u64> = split.members.iter().map(|&row| table.hole_keys[row]).collect();
                keys.sort_unstable();
                rows.partition(|&row| keys.binary_search(&table.hole_keys[row]).is_ok())
            }
            Structure::Run => rows.partition(|&row| {
                let distance_to = |side: &[usize]| {
                    let index = side.partition_point(|&other| other < row);
                    let neighbors = side[index.saturating_sub(1)..].iter().take(2);
                    let distances = neighbors.map(|&other| {
                        if other == row { -1.0 } else { (table.term(other, 1) - table.term(row, 1)).abs() }
                    });
                    distances.fold(f64::MAX, f64::min)
                };
                distance_to(&split.members) < distance_to(&split.others)
            }),
        };
        Self { members, others }
    }
}

/// A split, with its shift in every column.
struct Case<'a> {
    table: &'a ShiftTable<'a>,
    split: &'a Split,
    sides: Sides,
    fits: Vec<Option<ShiftFit>>,
}

impl Case<'_> {
    /// The columns that have a fit, with it.
    fn fitted_columns(&self) -> impl Iterator<Item = (usize, &ShiftFit)> + Clone {
        self.fits.iter().enumerate().filter_map(|(j, fit)| Some((j, fit.as_ref()?)))
    }

    /// The cells of column `j` that are wrong by a common factor, if that is more probable than a natural shift.
    fn find_factor_cells(&self, j: usize) -> Vec<(usize, CellShift)> {
        let (table, is_scattered) = (self.table, self.split.structure == Structure::Scattered);
        let is_eligible = |fit: &&ShiftFit| {
            let is_common = fit.member_std < 2.5 * fit.other_std + MODEL_ERROR;
            let is_separate = match is_scattered {
                true => {
                    self.split.member_fraction() >= MIN_SCATTERED_FACTOR_FRACTION
                        && self.split.members.len() > MIN_SIDE_COUNT
                        && fit.exceeds(5.0)
                }
                false => fit.exceeds(3.0),
            };
            table.variables[j].is_logarithmic
                && is_common
                && is_separate
                && fit.offset.abs() > MIN_FACTOR_Z_SCORE * fit.offset_error
        };
        let Some(fit) = self.fits[j].as_ref().filter(is_eligible) else { return Vec::new() };
        let [member_excess, other_excess] =
            [&self.sides.members, &self.sides.others].map(|rows| self.measure_excess(j, rows));
        let (magnitude, error_density) = identify_factor(fit.offset.abs(), fit.offset_error.hypot(MODEL_ERROR));
        let error_weight = FACTOR_PROBABILITY * error_density;
        let is_implausible = member_excess.max(other_excess) > 0.0;
        let natural_weight = self.compute_natural_weight(j, fit) * if is_implausible { 0.02 } else { 1.0 };
        let error_probability = (error_weight / (error_weight + natural_weight)) as f32;
        if error_probability <= 0.5 {
            return Vec::new();
        }

        // The side outside the quantity's typical range is wrong, else the smaller side, else the lower one.
        let is_tie = self.split.members.len() == self.split.others.len();
        let are_members_wrong =
            if member_excess == other_excess { !is_tie || fit.offset < 0.0 } else { member_excess > other_excess };
        let (rows, sign) = if are_members_wrong { (&self.sides.members, 1.0) } else { (&self.sides.others, -1.0) };
        let shift = Shift {
            kind: ShiftKind::Factor,
            offset: (sign * magnitude * fit.offset.signum()) as f32,
            error_probability,
        };
        // A value that is nearer to the correct side is not shifted, whatever its borehole or depth.
        let is_shifted =
            |&&row: &&usize| sign * ((table.value(row, j) - fit.predict(table, row)) / fit.offset - 0.5) > 0.0;
        rows.iter().filter(is_shifted).map(|&row| (table.cell(row, j), shift.into())).collect()
    }

    /// How far the median of column `j` over `rows` is outside the variable's typical range.
    fn measure_excess(&self, j: usize, rows: &[usize]) -> f64 {
        let Some([lower, upper]) = self.table.variables[j].typical_range else { return 0.0 };
        let level =
            median(&mut rows.iter().map(|&row| self.table.value(row, j)).filter(|x| x.is_finite()).collect::<Vec<_>>());
        (lower - level).max(level - upper).max(0.0)
    }

    /// The prior probability of a natural shift with this structure, times its density at the estimate.
    fn compute_natural_weight(&self, j: usize, fit: &ShiftFit) -> f64 {
        let probability = match self.split.structure {
            Structure::Run if self.is_repeated_layer() => 20.0,
            Structure::Run => 0.2,
            Structure::Holes | Structure::Scattered => 0.05,
        };
        // Another soil usually differs in several properties, and a wrong unit in one.
        let other_columns = self.fitted_columns().filter(|&(k, fit)| k != j && fit.offset.abs() < MAX_NATURAL_SHIFT);
        let likelihood_ratio =
            match (other_columns.clone().filter(|(_, fit)| fit.exceeds(2.0)).count(), other_columns.count()) {
                (0, 0) => 1.0,
                (0, _) => 0.2,
                _ => 300.0,
            };
        let scale = NATURAL_SHIFT_SCALE.hypot(fit.other_std).hypot(fit.offset_error);
        probability * likelihood_ratio * 0.375 / scale * (1.0 + (fit.offset / scale).powi(2) / 4.0).powf(-2.5)
    }

    /// Whether the set is a run inside a ground profile that at least three boreholes have.
    fn is_repeated_layer(&self) -> bool {
        let Split { members, others, .. } = self.split;
        let mut keys: Vec<u64> = members.iter().map(|&row| self.table.hole_keys[row]).collect();
        keys.sort_unstable();
        keys.dedup();
        let is_interior = others[0] < members[0] && members.last() < others.last();
        self.table.is_ground_profile && is_interior && keys.len() >= 3
    }

    /// Whether a wide gap along the first trend separates the set from the other rows.
    fn has_high_leverage(&self) -> bool {
        let positions = |rows: &[usize]| rows.iter().filter_map(|&row| self.table.position(row)).collect::<Vec<_>>();
        let (mut members, others) = (positions(&self.split.members), positions(&self.split.others));
        if members.is_empty() || others.len() < 4 {
            return false;
        }
        let (center, n) = (median(&mut members), others.len());
        let gap = (others[n / 20] - center).max(center - others[n - 1 - n / 20]);
        gap > MIN_LEVERAGE_GAP * (others[n * 3 / 4] - others[n / 4])
    }

    /// `Cluster`, `Population`, or `None` to leave the rows to the sampler.
    fn classify_rows(&self) -> Option<ShiftKind> {
        let sort_scores = |scores: &[f64]| {
            let mut sorted = scores.to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            sorted
        };
        let (members, others) = (sort_scores(&self.split.member_scores), sort_scores(&self.split.other_scores));
        // The gap ignores a few rows of each side, which may be outliers of their own.
        let distance = members[members.len() / 2];
        let gap = members[members.len() / 10] - others[others.len() - 1 - (others.len() + 10) / 20];
        let (fraction, structure) = (self.split.member_fraction(), self.split.structure);
        if distance < MIN_POPULATION_DISTANCE || gap < MIN_GAP || fraction < MIN_CLUSTER_FRACTION {
            return None;
        }
        let min_population_fraction =
            if self.table.is_soil_data() { MIN_SOIL_POPULATION_FRACTION } else { MIN_POPULATION_FRACTION };
        if fraction >= min_population_fraction && members.len() > MIN_SIDE_COUNT {
            return Some(ShiftKind::Population);
        }
        let shifted_columns = self.fitted_columns().filter(|(_, fit)| fit.exceeds(2.5));
        let max_offset = shifted_columns.clone().map(|(_, fit)| fit.offset.abs()).fold(0.0, f64::max);
        if structure == Structure::Run {
            let (is_isolated, is_ground_profile) = (self.has_high_leverage(), self.table.is_ground_profile);
            if is_ground_profile && self.is_repeated_layer() {
                return None;
            }
            if is_ground_profile && !is_isolated && shifted_columns.count() > 1 {
                return Some(ShiftKind::Population);
            }
            // A run in one column may be a layer, and one far from the rest may have wrong depths. Along another
            // trend, a run must be very distinct, because the mean may bend.
            if is_ground_profile
                || (!is_isolated && (max_offset < LN_10 / 2.0 || distance < 2.0 * MIN_CLUSTER_DISTANCE))
            {
                return None;
            }
        }
        let is_large = !self.table.is_soil_data() || max_offset >= MIN_SOIL_CLUSTER_OFFSET;
        // Three outliers, or outliers at unequal distances, do not mask each other from the sampler.
        let is_compact = members.len() > MIN_SIDE_COUNT
            && members[members.len() * 3 / 4] - members[members.len() / 4] < 0.5 * distance;
        (distance >= MIN_CLUSTER_DISTANCE && is_large && is_compact).then_some(ShiftKind::Cluster)
    }

    /// The members' cells in each column that is clearly shifted, or else in the most shifted columns.
    fn find_cluster_cells(&self) -> Vec<(usize, CellShift)> {
        let get_effect_size = |fit: &ShiftFit| fit.offset.abs() / fit.other_std;
        let max_effect_size = self.fitted_columns().map(|(_, fit)| get_effect_size(fit)).fold(0.0, f64::max);
        let columns = self.fitted_columns().filter(|(_, fit)| get_effect_size(fit) >= (0.7 * max_effect_size).min(3.5));
        let ([min_probability, max_probability], distance) =
            (CLUSTER_PROBABILITY_RANGE, median(&mut self.split.member_scores.clone()));
        let strength = ((distance / MIN_CLUSTER_DISTANCE - 1.0) / 2.0).clamp(0.0, 1.0);
        let error_probability = (min_probability + strength * (max_probability - min_probability)) as f32;
        let mut shifts = Vec::new();
        for (j, fit) in columns {
            let shift = Shift { kind: ShiftKind::Cluster, offset: fit.offset as f32, error_probability };
            let is_shifted = |&&row: &&usize| {
                let residual = (self.table.value(row, j) - fit.predict(self.table, row)) * fit.offset.signum();
                residual > (0.4 * fit.offset.abs()).min(3.0 * fit.other_std)
                    || (max_effect_size < 4.0 && residual.is_finite())
            };
            shifts.extend(
                self.split.members.iter().filter(is_shifted).map(|&row| (self.table.cell(row, j), shift.into())),
            );
        }
        shifts
    }

    /// The members' cells in each column that is shifted at all.
    fn find_population_cells(&self) -> Vec<(usize, CellShift)> {
        let mut shifts = Vec::new();
        for (j, fit) in self.fitted_columns().filter(|(_, fit)| fit.exceeds(0.5)) {
            let shift = Shift { kind: ShiftKind::Population, offset: fit.offset as f32, error_probability: 0.0 };
            let rows = self.sides.members.iter().filter(|&&row| self.table.value(row, j).is_finite());
            // The ratio of the two standard deviations is shrunk toward 1, the more so for few members.
            let weight = rows.clone().count() as f64 / (rows.clone().count() as f64 + 4.0);
            let std_ratio = (fit.member_std / fit.other_std).clamp(1.0, 10.0).powf(weight);
            shifts.extend(rows.map(|&row| {
                (self.table.cell(row, j), CellShift { shift, center: fit.predict(self.table, row), std_ratio })
            }));
        }
        shifts
    }
}

/// For an estimated shift of `magnitude` ± `error`: the log of its most probable factor, and its density in either
/// direction if it is a mistake.
fn identify_factor(magnitude: f64, error: f64) -> (f64, f64) {
    let is_in_range = (3f64.ln()..3e6f64.ln()).contains(&magnitude);
    let other_density = OTHER_FACTOR_WEIGHT / (6.0 * LN_10) * if is_in_range || magnitude > LN_10 { 1.0 } else { 1e-3 };
    let candidates = FACTORS.iter().map(|&(factor, weight)| {
        (factor.ln(), weight * (-0.5 * ((magnitude - factor.ln()) / error).powi(2)).exp() / (error * TAU.sqrt()))
    });
    let candidates = candidates.chain([(magnitude, other_density)]);
    let (log_factor, _) = candidates.clone().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    (log_factor, candidates.map(|(_, density)| density).sum::<f64>() / 2.0)
}
