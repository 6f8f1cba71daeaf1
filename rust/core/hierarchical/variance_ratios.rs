//! The ratio of a site's scatter to that of the parameters, estimated from its leave-one-out residuals.

use super::covariance::Block;
use super::input::Observation;
use super::parameters::get_key_index;

/// A squared standardized residual counts for at most this much.
const MAX_SQUARED_RESIDUAL: f64 = 4.0;
/// The mean of min(z², `MAX_SQUARED_RESIDUAL`) for a standard normal z.
const MEAN_SQUARED_RESIDUAL: f64 = 0.9205;
/// Multiplies `variance_weight` for each factor. Sites differ more than the parts of one site do.
const WEIGHT_FACTORS: [f64; 4] = [1.0, 2.0, 2.0, 2.0];

/// The ratio is a product of one factor for the quantity, and one each for its test type, its material and its hole.
pub struct VarianceRatioEstimator {
    /// For each factor, the index of each cell's group.
    group_indices: [Vec<usize>; 4],
}

impl VarianceRatioEstimator {
    pub fn new(block: &Block) -> Self {
        let index_groups = |get_key: &dyn Fn(usize) -> i64| {
            let keys: Vec<(usize, i64)> =
                (0..block.cells.len()).map(|i| (block.cells[i].quantity, get_key(i))).collect();
            let mut distinct = keys.clone();
            distinct.sort_unstable();
            distinct.dedup();
            keys.iter().map(|key| distinct.partition_point(|other| other < key)).collect()
        };
        let material_key = get_key_index("material");
        let group_indices = [
            index_groups(&|_| 0),
            index_groups(&|index| block.cells[index].test_type),
            index_groups(&|index| block.points[index].keys[material_key].unwrap_or(-1)),
            index_groups(&|index| block.points[index].hole),
        ];
        Self { group_indices }
    }

    /// Returns each cell's ratio, estimated from the other cells. Each factor is the posterior scale of an inverse
    /// gamma prior, given the residuals that the factors before it leave.
    pub fn estimate(&self, block: &Block, squared_residuals: &[f64], error_probabilities: &[f64]) -> Vec<f64> {
        let quantities = &block.parameters.quantities;
        let mut ratios = vec![1.0; block.cells.len()];
        for (group_indices, weight_factor) in self.group_indices.iter().zip(WEIGHT_FACTORS) {
            let mut totals = vec![[0.0; 2]; ratios.len()];
            let mut contributions = vec![[0.0; 2]; ratios.len()];
            for (index, _) in block.cells.iter().enumerate().filter(|(_, cell)| cell.observation == Observation::Exact)
            {
                let weight = 1.0 - error_probabilities[index];
                let squared_residual = (squared_residuals[index] / ratios[index]).min(MAX_SQUARED_RESIDUAL);
                contributions[index] = [weight, weight * squared_residual / MEAN_SQUARED_RESIDUAL];
                let total = &mut totals[group_indices[index]];
                *total = [total[0] + weight, total[1] + contributions[index][1]];
            }
            for (index, ratio) in ratios.iter_mut().enumerate() {
                let (total, own) = (totals[group_indices[index]], contributions[index]);
                let prior_weight = weight_factor * quantities[block.cells[index].quantity].variance_weight;
                *ratio *= (prior_weight + total[1] - own[1]) / (prior_weight + total[0] - own[0]);
            }
        }
        ratios.iter().zip(&block.cells).map(|(ratio, cell)| ratio * quantities[cell.quantity].variance_factor).collect()
    }
}
