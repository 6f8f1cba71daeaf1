//! Scores every cell of every site.

use rayon::prelude::*;

use super::anomalies::{Anomaly, find_anomalies};
use super::blocks::{group_by_site, is_repeat, split_site};
use super::clusters::enumerate_clusters;
use super::covariance::Block;
use super::design::Design;
use super::input::Input;
use super::likelihood::Normal;
use super::limits::score_limits;
use super::parameters::{MEAN, Parameters};
use super::posterior::Posterior;
use super::unit_errors::{UnitError, find_unit_errors};
use crate::{Control, Result};

/// The result for one cell, on its quantity's model scale.
#[derive(Debug, Clone, Copy, Default)]
pub struct CellScore {
    /// The probability that the value is wrong. For a bound it is that of its limit, or NaN if the site has few.
    pub probability: f64,
    /// The distribution of the correct value, given all other cells.
    pub prediction: Normal,
    /// The mean that the description, the depth and the type of test imply.
    pub prior_mean: f64,
    /// The ratio of the site's variance to that of the parameters.
    pub variance_ratio: f64,
    /// Set if the cell is in ground that probably differs from its log. The index is one of `input.cells`.
    pub anomaly: Option<Anomaly>,
    pub unit_error: Option<UnitError>,
}

/// Returns a score for each of `input.cells`. It depends on neither the other sites nor the order of the cells.
pub fn score_cells(input: Input, parameters: &Parameters, control: &Control) -> Result<Vec<CellScore>> {
    parameters.validate()?;
    input.validate(parameters.quantities.len())?;
    let mut design = Design::new(input, &parameters.terms);
    let sites = group_by_site(&design);
    let (unit_errors, blocks): (Vec<Vec<UnitError>>, Vec<Vec<Vec<usize>>>) = (sites.par_iter().with_max_len(1))
        .map(|site| (find_unit_errors(&design, site, parameters), split_site(&design, site, parameters)))
        .unzip();
    let repeats: Vec<&[usize]> =
        sites.iter().flat_map(|site| site.windows(2)).filter(|pair| is_repeat(&design, pair[0], pair[1])).collect();
    for error in unit_errors.iter().flatten() {
        let cell = &mut design.input.cells[error.cell_index];
        cell.value = parameters.quantities[cell.quantity].multiply(cell.value, 1.0 / error.factor);
    }

    let blocks: Vec<&Vec<usize>> = blocks.iter().flatten().collect();
    control.plan(blocks.len() as u64);
    let block_scores: Vec<Vec<CellScore>> = (blocks.par_iter().with_max_len(1))
        .map(|cell_indices| {
            control.check()?;
            let scores = score_block(&Block::new(&design, cell_indices, parameters), cell_indices);
            control.advance(1);
            scores
        })
        .collect::<Result<_>>()?;

    let mut scores = vec![CellScore::default(); design.input.cells.len()];
    for (&index, score) in blocks.into_iter().flatten().zip(block_scores.into_iter().flatten()) {
        scores[index] = score;
    }
    for pair in repeats {
        scores[pair[1]] = scores[pair[0]];
    }
    for (index, probability) in sites.iter().flat_map(|site| score_limits(&design, site, parameters)) {
        scores[index].probability = probability;
    }
    for &error in unit_errors.iter().flatten() {
        let score = &mut scores[error.cell_index];
        score.probability = error.probability + (1.0 - error.probability) * score.probability;
        (score.unit_error, score.anomaly) = (Some(error), None);
    }
    Ok(scores)
}

fn score_block(block: &Block, cell_indices: &[usize]) -> Result<Vec<CellScore>> {
    let mut posterior = Posterior::new(block)?;
    posterior.propagate();
    let probabilities = enumerate_clusters(&posterior);
    let anomalies = find_anomalies(&posterior, &probabilities);
    let build_score = |(index, (probability, anomaly)): (usize, (f64, Option<Anomaly>))| {
        let probable_anomaly = anomaly.filter(|anomaly| anomaly.probability > 0.5);
        CellScore {
            probability: anomaly.map_or(probability, |anomaly| {
                probability + anomaly.probability * (anomaly.error_probability - probability)
            }),
            prediction: probable_anomaly.map_or(posterior.predict_at_site_scale(index), |anomaly| anomaly.prediction),
            prior_mean: block.predictors[index][MEAN],
            variance_ratio: posterior.variance_ratios[index],
            anomaly: probable_anomaly
                .map(|anomaly| Anomaly { first_cell_index: cell_indices[anomaly.first_cell_index], ..anomaly }),
            unit_error: None,
        }
    };
    Ok(probabilities.into_iter().zip(anomalies).enumerate().map(build_score).collect())
}
