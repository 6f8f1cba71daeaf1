//! The gradient of the marginal likelihood, from which the parameters are learned.
//!
//! With the pseudo-observations fixed, the gradient for any parameter of the covariance C is ½ tr((ααᵀ − P) ∂C).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use rayon::prelude::*;

use super::blocks::{group_by_site, split_site};
use super::covariance::Block;
use super::design::Design;
use super::input::{Input, Observation};
use super::likelihood::Normal;
use super::parameters::{DISTANCE_COUNT, MEAN, NOISE_SCALE, PREDICTOR_COUNT, Parameters, Quantity};
use super::posterior::Posterior;
use crate::{Error, Result};

/// ln `variance_factor`, ln `tail_probability`, `tail_mean` and ln `tail_std`.
pub const SHAPE_COUNT: usize = 4;

/// The derivatives of the log marginal likelihood.
#[derive(Debug, Clone)]
pub struct Gradient {
    /// The log density of the pseudo-observations, up to a constant.
    pub log_likelihood: f64,
    /// Shaped as [`Parameters::coefficients`].
    pub coefficients: Vec<f64>,
    /// (component_count, quantity_count, quantity_count). Only the sum with its transpose is meaningful.
    pub covariances: Vec<f64>,
    /// (component_count, distance_count).
    pub decay_rates: Vec<f64>,
    /// (quantity_count, [`SHAPE_COUNT`]). These are derivatives of the leave-one-out log density.
    pub shapes: Vec<f64>,
}

/// Sites that are parsed and divided into blocks once, for many evaluations of the gradient.
pub struct TrainingSet {
    design: Design,
    blocks: Vec<Vec<usize>>,
    /// The numbers of quantities and terms that the design was built for.
    shape: (usize, usize),
}

impl TrainingSet {
    /// Uses the terms, the families and the block size of `parameters`.
    pub fn new(input: Input, parameters: &Parameters) -> Result<Self> {
        parameters.validate()?;
        input.validate(parameters.quantities.len())?;
        let design = Design::new(input, &parameters.terms);
        let blocks = group_by_site(&design).iter().flat_map(|site| split_site(&design, site, parameters)).collect();
        Ok(Self { design, blocks, shape: (parameters.quantities.len(), parameters.terms.len()) })
    }

    /// The indices of the cells of each block.
    pub fn get_blocks(&self) -> &[Vec<usize>] {
        &self.blocks
    }

    /// The gradient summed over the blocks with these indices.
    pub fn compute_gradient(&self, parameters: &Parameters, block_indices: &[usize]) -> Result<Gradient> {
        parameters.validate()?;
        if self.shape != (parameters.quantities.len(), parameters.terms.len())
            || block_indices.iter().any(|&index| index >= self.blocks.len())
        {
            return Err(Error::Input("`parameters` or `block_indices` does not match the training set.".into()));
        }
        let component_count = parameters.components.len();
        let mut gradient = Gradient {
            log_likelihood: 0.0,
            coefficients: vec![0.0; parameters.coefficients.len()],
            covariances: vec![0.0; component_count * parameters.quantities.len().pow(2)],
            shapes: vec![0.0; parameters.quantities.len() * SHAPE_COUNT],
            decay_rates: vec![0.0; component_count * DISTANCE_COUNT],
        };
        let parts: Vec<BlockGradient> = (block_indices.par_iter())
            .map(|&index| differentiate_block(&Block::new(&self.design, &self.blocks[index], parameters)))
            .collect::<Result<_>>()?;
        for (part, &block_index) in parts.iter().zip(block_indices) {
            gradient.log_likelihood += part.log_likelihood;
            gradient.covariances.iter_mut().zip(&part.covariances).for_each(|(sum, term)| *sum += term);
            gradient.decay_rates.iter_mut().zip(&part.decay_rates).for_each(|(sum, term)| *sum += term);
            gradient.shapes.iter_mut().zip(&part.shapes).for_each(|(sum, term)| *sum += term);
            for (&cell_index, derivatives) in self.blocks[block_index].iter().zip(&part.predictors) {
                let cell = &self.design.input.cells[cell_index];
                for (term, value) in self.design.iterate_terms(cell) {
                    let sums = &mut gradient.coefficients[parameters.get_coefficient_index(cell.quantity, term)..];
                    sums.iter_mut().zip(derivatives).for_each(|(sum, derivative)| *sum += value * derivative);
                }
            }
        }
        Ok(gradient)
    }
}

struct BlockGradient {
    log_likelihood: f64,
    predictors: Vec<[f64; PREDICTOR_COUNT]>,
    covariances: Vec<f64>,
    decay_rates: Vec<f64>,
    shapes: Vec<f64>,
}

/// The derivatives of the leave-one-out log density with respect to each quantity's shape, by forward differences.
fn differentiate_shapes(posterior: &Posterior) -> Vec<f64> {
    const STEP: f64 = 1e-3;
    let quantities = &posterior.block.parameters.quantities;
    let mut derivatives = vec![0.0; quantities.len() * SHAPE_COUNT];
    for (index, cell) in
        posterior.block.cells.iter().enumerate().filter(|(_, cell)| cell.observation == Observation::Exact)
    {
        let (original, prediction) = (&quantities[cell.quantity], posterior.predict_at_site_scale(index));
        let compute_log_density = |steps: [f64; SHAPE_COUNT]| {
            let quantity = Quantity {
                tail_probability: original.tail_probability * (1.0 + steps[1]),
                tail_mean: original.tail_mean + steps[2],
                tail_std: original.tail_std * (1.0 + steps[3]),
                unit_factors: Vec::new(),
                ..*original
            };
            let scaled = Normal { variance: prediction.variance * (1.0 + steps[0]), ..prediction };
            let local_scale = posterior.get_local_scale(index) * (1.0 + steps[0]).sqrt();
            let [core, tail, error] =
                posterior.likelihood.compute_state_densities(&quantity, cell.value, scaled, local_scale);
            (core + tail + error).ln()
        };
        let baseline = compute_log_density([0.0; SHAPE_COUNT]);
        for shape_index in 0..SHAPE_COUNT {
            let steps = std::array::from_fn(|other| if other == shape_index { STEP } else { 0.0 });
            derivatives[cell.quantity * SHAPE_COUNT + shape_index] += (compute_log_density(steps) - baseline) / STEP;
        }
    }
    derivatives
}

fn differentiate_block(block: &Block) -> Result<BlockGradient> {
    let mut posterior = Posterior::new(block)?;
    posterior.propagate();
    let (size, quantity_count) = (block.cells.len(), block.parameters.quantities.len());
    let (precision, alpha) = (posterior.precision.get_base().as_slice(), posterior.alpha.as_slice());
    let mut predictors = vec![[0.0; PREDICTOR_COUNT]; size];
    let mut squared_distance = 0.0;
    for (index, derivatives) in predictors.iter_mut().enumerate() {
        let noise_variance = block.predictors[index][NOISE_SCALE].powi(2);
        derivatives[MEAN] = alpha[index];
        derivatives[NOISE_SCALE] = (alpha[index].powi(2) - precision[index * size + index]) * noise_variance;
        squared_distance += alpha[index] * (posterior.observations[index].value - block.predictors[index][MEAN]);
    }
    let (mut covariances, mut decay_rates) = (Vec::new(), Vec::new());
    for component in &block.parameters.components {
        let scale_index = component.scale_index;
        let mut covariance_derivatives = vec![0.0; quantity_count * quantity_count];
        let mut decay_derivatives = [0.0; DISTANCE_COUNT];
        block.visit_pairs(component, |k, pairs| {
            for &(i, point_index) in pairs.cells {
                let kernel = pairs.kernels[point_index];
                let weight = (alpha[i] * alpha[k] - precision[k * size + i]) * if i == k { 0.5 } else { 1.0 };
                let derivative = weight * kernel * block.predictors[i][scale_index] * block.predictors[k][scale_index];
                let entry = block.cells[k].quantity * quantity_count + block.cells[i].quantity;
                covariance_derivatives[entry] += derivative;
                let log_derivative = derivative * component.covariance[entry];
                predictors[i][scale_index] += log_derivative;
                predictors[k][scale_index] += log_derivative;
                for (d, distances) in pairs.distances {
                    decay_derivatives[*d] -= log_derivative * distances[point_index];
                }
            }
        });
        covariances.extend(covariance_derivatives);
        decay_rates.extend(decay_derivatives);
    }
    let log_likelihood = -0.5 * (squared_distance + posterior.log_determinant);
    Ok(BlockGradient { log_likelihood, predictors, covariances, decay_rates, shapes: differentiate_shapes(&posterior) })
}

/// Every term of the input, with the number of sites in which each quantity has it.
pub fn count_terms(input: Input, quantity_count: usize) -> Result<BTreeMap<String, Vec<u32>>> {
    input.validate(quantity_count)?;
    let indices = Mutex::new(BTreeMap::<String, u32>::new());
    let design = Design::with_lookup(input, &|name| {
        let mut indices = indices.lock().ok()?;
        let next_index = indices.len() as u32;
        Some(*indices.entry(name.to_owned()).or_insert(next_index))
    });
    let indices = indices.into_inner().unwrap_or_default();
    let mut counts = vec![vec![0; quantity_count]; indices.len()];
    for site in group_by_site(&design) {
        let cells = site.iter().map(|&index| &design.input.cells[index]);
        let present: BTreeSet<(u32, usize)> =
            cells.flat_map(|cell| design.iterate_terms(cell).map(|(term, _)| (term, cell.quantity))).collect();
        present.into_iter().for_each(|(term, quantity)| counts[term as usize][quantity] += 1);
    }
    Ok(indices.into_iter().map(|(name, index)| (name, std::mem::take(&mut counts[index as usize]))).collect())
}
