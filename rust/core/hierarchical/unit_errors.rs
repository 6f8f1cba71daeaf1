//! Many values of one quantity that are wrong by one factor: a hole, a type of test, a run of depths or a whole site.
//!
//! The random effects would absorb such a set, so it is found first, from the residuals about the prior mean. The
//! prior decides which set is wrong, even if that is most of the values.

use std::collections::BTreeSet;

use super::covariance::compute_prior_variance;
use super::design::Design;
use super::input::Observation;
use super::likelihood::{Likelihood, LogResidual, Normal};
use super::parameters::{MEAN, Parameters, Quantity, get_key_index};
use crate::robust::median;

const MIN_CELL_COUNT: usize = 3;
/// Part of a site can be out by these factors, as well as by those of the quantity's units.
const DECIMAL_FACTORS: [f64; 6] = [1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3];
/// The prior odds of one factor in a site. A factor that is not a power of ten has a fifth of this.
const PRIOR_ODDS: f64 = 3e-3;
/// Residuals that differ by less than this, on a log scale, are not separated by a factor.
const MIN_GAP: f64 = 0.8;
/// A set whose groups average fewer than `MIN_CELL_COUNT` cells must be out by more than this factor.
const MIN_SCATTERED_FACTOR: f64 = 15.0;
/// This fraction of a set must be out by the factor, to within the second fraction of its logarithm.
const MIN_FITTING_FRACTION: f64 = 0.7;
const MAX_RELATIVE_MISFIT: f64 = 0.4;
/// The fractions of a cell's prior variance that belong to its site, to its group, and to the cell.
const VARIANCE_SHARES: [f64; 3] = [0.4, 0.15, 0.45];
/// The number of groups that those variances are worth, against the groups' own squared standardized residuals, each
/// of which counts for at most the second number.
const VARIANCE_WEIGHT: f64 = 4.0;
const MAX_SQUARED_RESIDUAL: f64 = 2.0;
/// The probability that a group of three cells is another soil, where the log names a material and where it does not.
const ANOMALY_PROBABILITY: [f64; 2] = [1e-3, 2e-2];
/// The same for a material that the rest of the site lacks.
const NEW_MATERIAL_PROBABILITY: f64 = 0.2;
const ANOMALY_SCALE: f64 = 1.3;

/// One cell of a set that is out by a factor.
#[derive(Debug, Clone, Copy)]
pub struct UnitError {
    pub cell_index: usize,
    /// The reported value divided by the true one.
    pub factor: f64,
    pub probability: f64,
}

#[derive(Clone, Copy)]
struct Residual {
    cell_index: usize,
    value: f64,
    variance: f64,
    material: Option<i64>,
}

/// Cells that are right or wrong together.
struct Group {
    members: Vec<Residual>,
    median: f64,
    /// Of the median about the site's level.
    variance: f64,
    anomaly_probability: f64,
}

struct Hypothesis {
    /// Against no unit error. It ranks the hypotheses.
    log_odds: f64,
    /// The same, or the log odds against the set being one soil if those are lower.
    min_log_odds: f64,
    factor: f64,
    cell_indices: Vec<usize>,
}

/// Finds the unit errors among the cells of one site.
pub fn find_unit_errors(design: &Design, site: &[usize], parameters: &Parameters) -> Vec<UnitError> {
    let cells = &design.input.cells;
    let mut indices: Vec<usize> =
        site.iter().copied().filter(|&i| cells[i].observation == Observation::Exact).collect();
    indices.sort_by_key(|&index| cells[index].quantity);
    let mut errors = Vec::new();
    for column in indices.chunk_by(|&a, &b| cells[a].quantity == cells[b].quantity) {
        let quantity = &parameters.quantities[cells[column[0]].quantity];
        if quantity.offset.is_none() || quantity.unit_factors.is_empty() {
            continue;
        }
        let mut residuals: Vec<Residual> =
            column.iter().map(|&index| compute_residual(design, index, parameters)).collect();
        while let Some(best) = find_best_hypothesis(design, &residuals, quantity, parameters) {
            let (factor, probability) = (best.factor, 1.0 / (1.0 + (-best.min_log_odds).exp()));
            errors.extend(best.cell_indices.iter().map(|&cell_index| UnitError { cell_index, factor, probability }));
            residuals.retain(|residual| best.cell_indices.binary_search(&residual.cell_index).is_err());
        }
    }
    errors
}

fn compute_residual(design: &Design, cell_index: usize, parameters: &Parameters) -> Residual {
    let cell = &design.input.cells[cell_index];
    let (point, predictors) = (&design.points[cell.specimen_index], design.compute_predictors(cell, parameters));
    let prior =
        Normal { mean: predictors[MEAN], variance: compute_prior_variance(cell, point, &predictors, parameters) };
    let residual = LogResidual::new(&parameters.quantities[cell.quantity], cell.value, prior);
    Residual {
        cell_index,
        value: residual.value,
        variance: residual.std.powi(2),
        material: point.keys[get_key_index("material")],
    }
}

/// The most probable set of wrong cells, if it is more probable than none.
fn find_best_hypothesis(
    design: &Design,
    residuals: &[Residual],
    quantity: &Quantity,
    parameters: &Parameters,
) -> Option<Hypothesis> {
    if residuals.iter().filter(|residual| residual.value.abs() > MIN_GAP).count() < MIN_CELL_COUNT {
        return None;
    }
    let get_cell = |residual: &Residual| &design.input.cells[residual.cell_index];
    let partitions: [&dyn Fn(&Residual) -> i64; 3] = [
        &|residual| design.points[get_cell(residual).specimen_index].hole,
        &|residual| get_cell(residual).test_type,
        &|residual| residual.cell_index as i64,
    ];
    let hypotheses = partitions
        .into_iter()
        .flat_map(|get_key| Search::new(residuals, get_key, parameters).list_hypotheses(quantity));
    let is_supported =
        |hypothesis: &Hypothesis| hypothesis.log_odds > 0.0 && hypothesis.cell_indices.len() >= MIN_CELL_COUNT;
    hypotheses
        .filter(is_supported)
        .max_by(|a, b| a.log_odds.total_cmp(&b.log_odds))
        .filter(|best| best.min_log_odds > 0.0)
}

/// One partition of the cells into groups.
struct Search<'a> {
    /// In order of their medians.
    groups: Vec<Group>,
    site_variance: f64,
    likelihood: Likelihood<'a>,
    error_rate: f64,
}

impl<'a> Search<'a> {
    fn new(residuals: &[Residual], get_key: &dyn Fn(&Residual) -> i64, parameters: &'a Parameters) -> Self {
        let compute_mean_variance =
            |members: &[Residual]| members.iter().map(|m| m.variance).sum::<f64>() / members.len() as f64;
        let mut sorted = residuals.to_vec();
        sorted.sort_by_key(get_key);
        let build_group = |members: &[Residual]| {
            let count = members.len() as f64;
            let has_material = members.iter().all(|member| member.material.is_some());
            Group {
                members: members.to_vec(),
                median: median(&mut members.iter().map(|member| member.value).collect::<Vec<_>>()),
                variance: compute_mean_variance(members) * (VARIANCE_SHARES[1] + VARIANCE_SHARES[2] / count),
                anomaly_probability: ANOMALY_PROBABILITY[usize::from(!has_material)] * (3.0 / count).powi(2).min(1.0),
            }
        };
        let mut groups: Vec<Group> = sorted.chunk_by(|a, b| get_key(a) == get_key(b)).map(build_group).collect();
        groups.sort_by(|a, b| a.median.total_cmp(&b.median));
        let site_variance = VARIANCE_SHARES[0] * compute_mean_variance(residuals);
        Self { groups, site_variance, likelihood: Likelihood::new(parameters), error_rate: parameters.error_rate }
    }

    /// Either all groups are wrong, or those on one side of a gap between their medians.
    fn list_hypotheses(&self, quantity: &Quantity) -> Vec<Hypothesis> {
        let (groups, count) = (&self.groups, self.groups.len());
        let get_median = |groups: &[Group]| groups[groups.len() / 2].median;
        let mut candidates = vec![(0..count, get_median(groups))];
        for cut in (1..count).filter(|&cut| groups[cut].median - groups[cut - 1].median > MIN_GAP) {
            let difference = get_median(&groups[cut..]) - get_median(&groups[..cut]);
            candidates.extend([(0..cut, -difference), (cut..count, difference)]);
        }
        let mut null_evidence = None;
        let mut hypotheses = Vec::new();
        for (range, difference) in candidates {
            let cell_count: usize = groups[range.clone()].iter().map(|group| group.members.len()).sum();
            if cell_count < MIN_CELL_COUNT {
                continue;
            }
            let is_partial = range.len() < count;
            let is_scattered = cell_count < MIN_CELL_COUNT * range.len();
            let decimal_factors = DECIMAL_FACTORS.iter().filter(|_| is_partial);
            for &factor in quantity.unit_factors.iter().chain(decimal_factors) {
                let shift = factor.ln();
                if (shift - difference).abs() > MAX_RELATIVE_MISFIT * shift.abs()
                    || (is_partial && is_scattered && shift.abs().min(difference.abs()) < MIN_SCATTERED_FACTOR.ln())
                {
                    continue;
                }
                let (evidence, level) = self.compute_log_evidence(&range, shift);
                let null_evidence = *null_evidence.get_or_insert_with(|| self.compute_log_evidence(&(0..0), 0.0).0);
                let log_prior = get_prior_odds(factor).ln() - count_log_subsets(count, range.len());
                let members = groups[range.clone()].iter().flat_map(|group| &group.members);
                let is_near = |member: &&Residual| ((member.value - level) / shift - 1.0).abs() < MAX_RELATIVE_MISFIT;
                if (members.clone().filter(is_near).count() as f64) < MIN_FITTING_FRACTION * cell_count as f64 {
                    continue;
                }
                let is_shifted = |member: &&Residual| (member.value - level) / shift > 0.5;
                let mut cell_indices: Vec<usize> = members.filter(is_shifted).map(|member| member.cell_index).collect();
                cell_indices.sort_unstable();
                let log_odds = log_prior + evidence - null_evidence;
                let soil_log_odds =
                    if is_partial { self.compare_with_one_soil(&range, level, factor) } else { log_odds };
                hypotheses.push(Hypothesis {
                    log_odds,
                    min_log_odds: log_odds.min(soil_log_odds),
                    factor,
                    cell_indices,
                });
            }
        }
        hypotheses
    }

    /// The log odds of `factor` against the groups in `range` being one soil that the prior mean misjudges.
    fn compare_with_one_soil(&self, range: &std::ops::Range<usize>, level: f64, factor: f64) -> f64 {
        let members: Vec<&Residual> = self.groups[range.clone()].iter().flat_map(|group| &group.members).collect();
        let others =
            self.groups[..range.start].iter().chain(&self.groups[range.end..]).flat_map(|group| &group.members);
        let other_materials: BTreeSet<Option<i64>> = others.map(|member| member.material).collect();
        // Unrecognized descriptions in a recognized log need not be of one material.
        let is_comparable = |material: Option<i64>| {
            other_materials.contains(&material) && (material.is_some() || other_materials.len() == 1)
        };
        let comparable_count = members.iter().filter(|member| is_comparable(member.material)).count();
        let probability = if 2 * comparable_count < members.len() {
            NEW_MATERIAL_PROBABILITY
        } else {
            self.groups[range.clone()].iter().map(|group| group.anomaly_probability).fold(1.0, f64::min)
        };
        let offset = median(&mut members.iter().map(|member| member.value - level).collect::<Vec<_>>());
        let variance = members.iter().map(|member| member.variance).sum::<f64>() / members.len() as f64;
        let compute_density = |offset: f64, variance: f64| self.likelihood.compute_t_density(offset, variance);
        let unit_density =
            get_prior_odds(factor) * compute_density(offset - factor.ln(), VARIANCE_SHARES[0] * variance);
        (unit_density / (probability * compute_density(offset, ANOMALY_SCALE.powi(2) + variance))).ln()
    }

    /// The log density of the medians when the groups in `range` are out by `shift`, and the site's level.
    fn compute_log_evidence(&self, range: &std::ops::Range<usize>, shift: f64) -> (f64, f64) {
        let correct = |(index, group): (usize, &Group)| group.median - if range.contains(&index) { shift } else { 0.0 };
        let medians: Vec<f64> = self.groups.iter().enumerate().map(correct).collect();
        let data_precision: f64 = self.groups.iter().map(|group| 1.0 / group.variance).sum();
        let center = median(&mut medians.clone());
        let compute_density = |residual: f64, variance: f64, anomaly_probability: f64| {
            self.likelihood.compute_t_density(residual, variance)
                + anomaly_probability * self.likelihood.compute_t_density(residual, ANOMALY_SCALE.powi(2) + variance)
        };
        let compute_log_density = |level: f64| {
            let mut log_density = compute_density(level, self.site_variance, ANOMALY_PROBABILITY[1]).ln();
            let squared_residuals =
                self.groups.iter().zip(&medians).map(|(group, median)| (median - level).powi(2) / group.variance);
            let capped_sum: f64 = squared_residuals.map(|squared| squared.min(MAX_SQUARED_RESIDUAL)).sum();
            let variance_ratio = (VARIANCE_WEIGHT + capped_sum) / (VARIANCE_WEIGHT + medians.len() as f64);
            for (group, median) in self.groups.iter().zip(&medians) {
                // Separate errors in half of a group's values also move its median.
                let error_rate = self.error_rate.powi(group.members.len().div_ceil(2) as i32);
                let error_density = self.likelihood.compute_log_error_density(median - level, group.variance.sqrt());
                let density =
                    compute_density(median - level, group.variance * variance_ratio, group.anomaly_probability);
                log_density += (density + error_rate * error_density).ln();
            }
            (log_density, level)
        };
        // The level is shrunk toward zero, unless it is in the heavy tail of its prior.
        let shrunk = compute_log_density(center * data_precision / (data_precision + 1.0 / self.site_variance));
        std::cmp::max_by(shrunk, compute_log_density(center), |a, b| a.0.total_cmp(&b.0))
    }
}

fn get_prior_odds(factor: f64) -> f64 {
    if DECIMAL_FACTORS.contains(&factor) { PRIOR_ODDS } else { PRIOR_ODDS / 5.0 }
}

/// The negative log prior probability of one subset, which is uniform given its size. The size is 1 with probability
/// ½, and otherwise uniform.
fn count_log_subsets(count: usize, size: usize) -> f64 {
    if size == count {
        return 0.0;
    }
    let log_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    let size_probability = 0.5 * f64::from(size == 1) + 0.5 / (count - 1) as f64;
    log_factorial(count) - log_factorial(size) - log_factorial(count - size) - size_probability.ln()
}
