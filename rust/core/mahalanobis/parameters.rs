//! The conversion of whitened draws to β and Σ in the user's units.

use std::array;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::draw_source::{BATCH_BLOCK_COUNT, DrawSource};
use super::model::{DrawBuffers, Model};
use crate::Result;
use crate::subset::{BLOCK_SIZE, Block, CHAIN_LENGTH};

/// The number of draws that [`read_parameters`] returns, as one block of chains.
pub const KEPT_DRAW_COUNT: usize = BLOCK_SIZE * CHAIN_LENGTH;

/// Draws of the parameters, chain by chain.
#[derive(Default)]
pub struct ParameterDraws {
    /// Shape (`KEPT_DRAW_COUNT`, p, D).
    pub beta: Vec<f64>,
    /// Shape (`KEPT_DRAW_COUNT`, D, D).
    pub sigma: Vec<f64>,
}

/// Converts the first [`KEPT_DRAW_COUNT`] draws of `source`.
pub fn read_parameters(model: &Model, source: &impl DrawSource) -> Result<ParameterDraws> {
    dispatch!(fearless_simd::Level::new(), simd => convert_draws(simd, model, source))
}

#[simd]
fn convert_draws<S: Simd, T: DrawSource>(simd: S, model: &Model, source: &T) -> Result<ParameterDraws> {
    let (p, d) = (model.term_count, model.variable_count);
    let mut draws =
        ParameterDraws { beta: vec![0.0; KEPT_DRAW_COUNT * p * d], sigma: vec![0.0; KEPT_DRAW_COUNT * d * d] };
    let DrawBuffers { natural, whitened, .. } = &mut DrawBuffers::new(simd, model);
    for batch in 0..CHAIN_LENGTH / BATCH_BLOCK_COUNT {
        let mut cursor = source.open_batch(simd, batch);
        for position in batch * BATCH_BLOCK_COUNT..(batch + 1) * BATCH_BLOCK_COUNT {
            source.read_block(simd, &mut cursor, whitened)?;
            model.unwhiten(simd, whitened, natural);
            write_block(simd, model, natural, position, &mut draws);
        }
    }
    Ok(draws)
}

/// Writes a block of natural draws at `position` in each chain.
#[simd]
fn write_block<S: Simd>(_simd: S, model: &Model, natural: &[Block<S>], position: usize, draws: &mut ParameterDraws) {
    let (p, d) = (model.term_count, model.variable_count);
    let draw_indices: [usize; BLOCK_SIZE] = array::from_fn(|chain| chain * CHAIN_LENGTH + position);
    for j in 0..d {
        let (deviations, cholesky_row) = natural[model.row_offset(j)..][..=p + j].split_at(p);
        for (k, deviation) in deviations.iter().enumerate() {
            for (draw, deviation) in draw_indices.iter().zip(deviation.to_array()) {
                let deviation = f64::from(deviation) * model.residual_std[j];
                draws.beta[(draw * p + k) * d + j] = model.beta_estimate[k * d + j] - deviation;
            }
        }
        for i in 0..=j {
            // In double precision, Σ stays positive definite when the variables are nearly dependent.
            let mut products = [0.0; BLOCK_SIZE];
            for (a, b) in natural[model.row_offset(i) + p..][..=i].iter().zip(cholesky_row) {
                for (product, (a, b)) in products.iter_mut().zip(a.to_array().iter().zip(&b.to_array())) {
                    *product += f64::from(*a) * f64::from(*b);
                }
            }
            for (draw, product) in draw_indices.iter().zip(products) {
                let covariance = product * (model.residual_std[i] * model.residual_std[j]);
                draws.sigma[(draw * d + i) * d + j] = covariance;
                draws.sigma[(draw * d + j) * d + i] = covariance;
            }
        }
    }
}
