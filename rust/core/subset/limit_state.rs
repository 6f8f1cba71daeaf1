//! The interface between subset simulation and a problem.

use std::f32::consts::TAU;

use fearless_simd::prelude::*;

use super::block::{Block, ZERO_BLOCK, compute_squared_norm};

/// A limit state and its prior at a block of points.
pub struct Evaluation<S: Simd> {
    /// The normalized log density of the prior in the given parameterization, and −∞ outside its support.
    pub log_prior: Block<S>,
    /// The limit state g. NaN is treated as +∞.
    pub value: Block<S>,
}

/// A function g of random inputs, evaluated at a block of points at once.
///
/// A problem may have several parameterizations. Each level uses the one in which its samples are closest to Gaussian.
pub trait LimitState: Sync {
    /// A choice of coordinates. In the default one, the inputs are independent standard normal variables.
    type Parameterization: Copy + Default + PartialEq + Send + Sync;

    /// Buffers that are allocated once for many evaluations.
    type Workspace<S: Simd>;

    /// The number of inputs.
    fn dimension(&self) -> usize;

    /// Allocates the buffers of [`evaluate`](Self::evaluate) and [`convert`](Self::convert).
    fn create_workspace<S: Simd>(&self, simd: S) -> Self::Workspace<S>;

    /// Evaluates the points `x`, which has one block for each coordinate.
    fn evaluate<S: Simd>(
        &self,
        simd: S,
        parameterization: Self::Parameterization,
        x: &[Block<S>],
        workspace: &mut Self::Workspace<S>,
    ) -> Evaluation<S>;

    /// The candidates for a level that resembles prior × exp(−g / `temperature`), in order of evaluation cost.
    fn list_parameterizations(&self, _temperature: f32) -> Vec<Self::Parameterization> {
        vec![Self::Parameterization::default()]
    }

    /// Converts `x` in place to one of the [listed](Self::list_parameterizations) parameterizations.
    fn convert<S: Simd>(
        &self,
        _simd: S,
        _from: Self::Parameterization,
        _to: Self::Parameterization,
        _x: &mut [Block<S>],
        _workspace: &mut Self::Workspace<S>,
    ) {
    }
}

/// The log density of the prior in the default parameterization.
#[inline(always)]
pub fn compute_standard_normal_log_density<S: Simd>(simd: S, x: &[Block<S>]) -> Block<S> {
    (compute_squared_norm(simd, x) + x.len() as f32 * TAU.ln()) * -0.5
}

/// A limit state given as a scalar function of independent standard normal inputs.
pub struct StandardNormal<F> {
    /// The number of inputs.
    pub dimension: usize,
    /// g(x).
    pub function: F,
}

impl<F: Fn(&[f64]) -> f64 + Sync> LimitState for StandardNormal<F> {
    type Parameterization = ();
    type Workspace<S: Simd> = Vec<f64>;

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn create_workspace<S: Simd>(&self, _: S) -> Vec<f64> {
        vec![0.0; self.dimension]
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, _: (), x: &[Block<S>], point: &mut Vec<f64>) -> Evaluation<S> {
        let mut values = ZERO_BLOCK;
        for (chain, value) in values.as_flattened_mut().iter_mut().enumerate() {
            for (coordinate, block) in point.iter_mut().zip(x) {
                *coordinate = block.get(chain).into();
            }
            *value = (self.function)(point) as f32;
        }
        Evaluation { log_prior: compute_standard_normal_log_density(simd, x), value: Block::load(simd, &values) }
    }
}
