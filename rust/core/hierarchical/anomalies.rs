//! Ground that differs from its log.
//!
//! Several suspect values that agree with each other are better explained by one unexpected soil than by as many
//! errors. For each group of cells that could be one soil, a Bayes factor compares a shared offset for each quantity
//! with no offset, and the probabilities are averaged over the two hypotheses.

use std::collections::BTreeSet;

use nalgebra::{DMatrix, DVector};

use super::covariance::Block;
use super::input::Observation;
use super::likelihood::{LogResidual, Normal, sum_error_components};
use super::parameters::{MEAN, get_key_index};
use super::posterior::Posterior;
use super::precision::invert;
use crate::mixture::outlier_density::OutlierDensity;
use crate::robust::median;

/// A group is tested if two cells exceed this probability and they are this fraction of its cells of their quantities.
const MIN_SUSPECT_PROBABILITY: f64 = 0.2;
const MIN_SUSPECT_FRACTION: f64 = 0.2;
/// A cell is also suspect at this many prior standard deviations.
const MIN_SURPRISE: f64 = 3.5;
/// Half the thickness of a lens within a hole, and of a band across holes, in meters.
const HALF_THICKNESS: f64 = 0.6;
/// The prior odds that a group is another soil, where the log names a material and where it does not.
const PRIOR_ODDS: [f64; 2] = [5e-4, 2e-3];
/// The scale of an offset, in prior standard deviations, and its limit: beyond a factor of 55 it is not soil.
const OFFSET_SCALE: f64 = 3.0;
const MAX_OFFSET: f64 = 4.0;
const OFFSET_GRID_SIZE: usize = 81;
/// The scatter within another soil, relative to that of the logged one.
const SCATTER_RATIO: f64 = 1.2;

/// The cells that could be one soil.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// A logged layer of one hole.
    Layer = 1,
    /// A short length of one hole.
    Lens,
    /// A short range of depths in all holes.
    Band,
    /// All layers with one description.
    Description,
    Stratum,
}

/// What the hypothesis of another soil says about one cell.
#[derive(Debug, Clone, Copy)]
pub struct Anomaly {
    pub extent: Extent,
    /// The index of the group's first cell, which identifies it.
    pub first_cell_index: usize,
    /// The posterior probability that the group is another soil.
    pub probability: f64,
    /// Given that it is: the probability that this cell is wrong, and its distribution.
    pub error_probability: f64,
    pub prediction: Normal,
    /// ln(the soil's value / the value that the log implies).
    pub log_ratio: f64,
}

/// Returns, for each cell, the most probable anomaly that contains it. Pending updates must have been applied.
pub fn find_anomalies(posterior: &Posterior, probabilities: &[f64]) -> Vec<Option<Anomaly>> {
    let mut best: Vec<(f64, Option<Anomaly>)> = vec![(f64::MIN, None); probabilities.len()];
    for (extent, members) in list_candidates(posterior, probabilities) {
        let Some((log_odds, anomalies)) = test_group(posterior, extent, &members) else { continue };
        for (&index, anomaly) in members.iter().zip(anomalies) {
            if log_odds > best[index].0 {
                best[index] = (log_odds, Some(anomaly));
            }
        }
    }
    best.into_iter().map(|(_, anomaly)| anomaly).collect()
}

/// Whether each cell is far from its prior mean, beyond its quantity's median offset. The random effects can absorb
/// a layer of such values, so that none of them has a high error probability.
fn mask_surprising_cells(posterior: &Posterior) -> Vec<bool> {
    let Block { cells, predictors, .. } = posterior.block;
    let compute_residual = |index: usize| cells[index].value - predictors[index][MEAN];
    let mut indices: Vec<usize> =
        (0..cells.len()).filter(|&index| cells[index].observation == Observation::Exact).collect();
    indices.sort_by_key(|&index| cells[index].quantity);
    let mut is_surprising = vec![false; cells.len()];
    for column in indices.chunk_by(|&a, &b| cells[a].quantity == cells[b].quantity) {
        let offset = median(&mut column.iter().map(|&index| compute_residual(index)).collect::<Vec<_>>());
        for &index in column {
            is_surprising[index] =
                (compute_residual(index) - offset).abs() > MIN_SURPRISE * posterior.prior_stds[index];
        }
    }
    is_surprising
}

fn list_candidates(posterior: &Posterior, probabilities: &[f64]) -> BTreeSet<(Extent, Vec<usize>)> {
    let (cells, points) = (&posterior.block.cells, &posterior.block.points);
    let is_surprising = mask_surprising_cells(posterior);
    let is_suspect = |index: &usize| probabilities[*index] > MIN_SUSPECT_PROBABILITY || is_surprising[*index];
    let suspects: Vec<usize> = (0..cells.len()).filter(is_suspect).collect();
    let [layer_key, description_key, stratum_key] = ["layer", "description", "stratum"].map(get_key_index);
    let mut candidates = BTreeSet::new();
    for &seed in &suspects {
        for extent in [Extent::Layer, Extent::Lens, Extent::Band, Extent::Description, Extent::Stratum] {
            let contains = |&index: &usize| {
                let (a, b) = (points[seed], points[index]);
                let shares_key =
                    |key_index: usize| a.keys[key_index].is_some() && a.keys[key_index] == b.keys[key_index];
                match extent {
                    Extent::Layer => shares_key(layer_key),
                    Extent::Lens => a.hole == b.hole && (a.depth - b.depth).abs() <= HALF_THICKNESS,
                    Extent::Band => (a.depth - b.depth).abs() <= HALF_THICKNESS,
                    Extent::Description => shares_key(description_key),
                    Extent::Stratum => shares_key(stratum_key),
                }
            };
            let group_suspects: Vec<usize> = suspects.iter().copied().filter(contains).collect();
            if group_suspects.len() < 2 {
                continue;
            }
            let has_suspect_quantity =
                |index: usize| group_suspects.iter().any(|&s| cells[s].quantity == cells[index].quantity);
            let members: Vec<usize> = (0..cells.len())
                .filter(contains)
                .filter(|&index| cells[index].observation == Observation::Exact)
                .collect();
            let comparable_count = members.iter().filter(|&&index| has_suspect_quantity(index)).count();
            if group_suspects.len() as f64 >= MIN_SUSPECT_FRACTION * comparable_count as f64 {
                candidates.insert((extent, members));
            }
        }
    }
    candidates
}

/// The distribution of each member given only the cells outside the group.
fn predict_from_outside(posterior: &Posterior, members: &[usize]) -> Option<Vec<Normal>> {
    let precision = posterior.precision.get_base();
    let mut covariance = DMatrix::from_fn(members.len(), members.len(), |i, k| precision[(members[i], members[k])]);
    invert(&mut covariance.as_view_mut())?;
    let residuals: DVector<f64> = &covariance * posterior.alpha.select_rows(members);
    let predict = |(position, &index): (usize, &usize)| {
        let observation = posterior.observations[index];
        let variance = (covariance[(position, position)] - observation.variance).max(1e-12);
        Normal { mean: observation.value - residuals[position], variance: variance * posterior.variance_ratios[index] }
    };
    Some(members.iter().enumerate().map(predict).collect())
}

/// The log odds that the group is another soil, and what that implies for each member.
fn test_group(posterior: &Posterior, extent: Extent, members: &[usize]) -> Option<(f64, Vec<Anomaly>)> {
    let block = posterior.block;
    let predictions = predict_from_outside(posterior, members)?;
    let has_material = block.points[members[0]].keys[get_key_index("material")].is_some();
    let mut log_odds = PRIOR_ODDS[usize::from(!has_material)].ln();
    let mut anomalies = vec![None; members.len()];
    for quantity_index in members.iter().map(|&index| block.cells[index].quantity).collect::<BTreeSet<_>>() {
        let quantity = &block.parameters.quantities[quantity_index];
        let positions: Vec<usize> =
            (0..members.len()).filter(|&p| block.cells[members[p]].quantity == quantity_index).collect();
        let residuals: Vec<LogResidual> = positions
            .iter()
            .map(|&p| LogResidual::new(quantity, block.cells[members[p]].value, predictions[p]))
            .collect();
        let prior_std =
            positions.iter().map(|&p| posterior.prior_stds[members[p]]).sum::<f64>() / positions.len() as f64;
        let test = OffsetTest::new(posterior, &residuals, OFFSET_SCALE * prior_std);
        log_odds += test.log_bayes_factor;
        for ((&position, residual), error_probability) in positions.iter().zip(&residuals).zip(test.error_probabilities)
        {
            let mean = quantity.multiply(predictions[position].mean.max(residual.min_mean), test.offset.exp());
            let prediction = Normal { mean, variance: predictions[position].variance * SCATTER_RATIO.powi(2) };
            anomalies[position] = Some((error_probability, prediction, test.offset));
        }
    }
    let probability = 1.0 / (1.0 + (-log_odds).exp());
    let build_anomaly = |(error_probability, prediction, log_ratio)| Anomaly {
        extent,
        first_cell_index: members[0],
        probability,
        error_probability,
        prediction,
        log_ratio,
    };
    Some((log_odds, anomalies.into_iter().flatten().map(build_anomaly).collect()))
}

/// The posterior of one quantity's offset. In another soil, each quantity has one with probability ½.
struct OffsetTest {
    log_bayes_factor: f64,
    /// The most probable offset.
    offset: f64,
    error_probabilities: Vec<f64>,
}

impl OffsetTest {
    fn new(posterior: &Posterior, residuals: &[LogResidual], offset_scale: f64) -> Self {
        let (likelihood, error_rate) = (&posterior.likelihood, posterior.block.parameters.error_rate);
        let step = 2.0 * MAX_OFFSET.min(4.0 * offset_scale) / (OFFSET_GRID_SIZE - 1) as f64;
        let create_densities = |scatter_ratio: f64| -> Vec<(f64, OutlierDensity)> {
            let stds = residuals.iter().map(|residual| residual.std * scatter_ratio);
            stds.map(|std| (std, likelihood.create_error_density(std))).collect()
        };
        let compute_hypothesis = |offset: f64, prior: f64, densities: &[(f64, OutlierDensity)]| {
            let (mut log_weight, mut error_probabilities) = (prior.ln(), Vec::with_capacity(residuals.len()));
            for (residual, (std, error_density)) in residuals.iter().zip(densities) {
                let deviation = residual.value - offset;
                let wrong = error_rate * sum_error_components(error_density, deviation);
                let total = wrong + (1.0 - error_rate) * likelihood.compute_t_density(deviation, std * std);
                log_weight += total.ln();
                error_probabilities.push(wrong / total);
            }
            (log_weight, offset, error_probabilities)
        };
        let mut hypotheses = vec![compute_hypothesis(0.0, 0.5, &create_densities(1.0))];
        let densities = create_densities(SCATTER_RATIO);
        hypotheses.extend((0..OFFSET_GRID_SIZE).map(|index| {
            let offset = step * (index as f64 - (OFFSET_GRID_SIZE / 2) as f64);
            compute_hypothesis(
                offset,
                0.5 * step * likelihood.compute_t_density(offset, offset_scale.powi(2)),
                &densities,
            )
        }));
        let (max_log_weight, offset) =
            hypotheses.iter().fold((f64::MIN, 0.0), |best, h| if h.0 > best.0 { (h.0, h.1) } else { best });
        let weights: Vec<f64> = hypotheses.iter().map(|hypothesis| (hypothesis.0 - max_log_weight).exp()).collect();
        let total: f64 = weights.iter().sum();
        let average =
            |index: usize| hypotheses.iter().zip(&weights).map(|(h, weight)| h.2[index] * weight).sum::<f64>() / total;
        Self {
            log_bayes_factor: max_log_weight + total.ln() - hypotheses[0].0 + 0.5_f64.ln(),
            offset,
            error_probabilities: (0..residuals.len()).map(average).collect(),
        }
    }
}
