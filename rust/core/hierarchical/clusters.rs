//! Exact enumeration over a cell and its most strongly coupled neighbors.
//!
//! Where two values contradict each other and either could be wrong, expectation propagation blames one of them
//! outright. Summing over the joint states of the few cells involved divides the probability between them.

use nalgebra::{DMatrix, Matrix4, Vector4};

use super::input::Observation;
use super::likelihood::{Normal, get_noise_states};
use super::posterior::Posterior;

const MAX_CLUSTER_SIZE: usize = 4;
/// A cell is enumerated only if its error probability, or that of a strongly coupled neighbor, exceeds this.
const MIN_PROBABILITY: f64 = 0.04;
/// Neighbors whose squared correlation with the cell is smaller cannot change its probability.
const MIN_SQUARED_CORRELATION: f64 = 0.02;

/// Returns the error probability of each cell of the block.
pub fn enumerate_clusters(posterior: &Posterior) -> Vec<f64> {
    let cells = &posterior.block.cells;
    // Scaled by these, the precision holds the partial correlations that the cells would have at full weight.
    let scales: Vec<f64> = (0..cells.len())
        .map(|i| 1.0 / (posterior.precision.diagonal[i].powi(2) * posterior.predict(i).variance))
        .collect();
    let is_exact = |index: &usize| cells[*index].observation == Observation::Exact;
    let doubtful: Vec<usize> =
        (0..cells.len()).filter(|&index| posterior.error_probabilities[index] > MIN_PROBABILITY).collect();
    let compute_probability = |index: usize| {
        if !is_exact(&index) {
            return f64::NAN;
        }
        let (column, probability) =
            (posterior.precision.get_base().column(index), posterior.error_probabilities[index]);
        let compute_coupling = |other: usize| column[other].powi(2) * scales[index] * scales[other];
        let could_share_blame = |&other: &usize| {
            other == index || compute_coupling(other) * posterior.error_probabilities[other] > MIN_SQUARED_CORRELATION
        };
        if !doubtful.iter().any(could_share_blame) {
            return probability;
        }
        let mut neighbors: Vec<(f64, usize)> = (0..cells.len())
            .filter(|other| compute_coupling(*other) > MIN_SQUARED_CORRELATION && *other != index && is_exact(other))
            .map(|other| (compute_coupling(other).min(1.0) * (0.1 + posterior.error_probabilities[other]), other))
            .collect();
        neighbors.sort_by(|a, b| b.0.total_cmp(&a.0));
        neighbors.truncate(MAX_CLUSTER_SIZE - 1);
        let members: Vec<usize> = neighbors.iter().map(|neighbor| neighbor.1).chain([index]).collect();
        Cluster::new(posterior, &members).map_or(probability, |(cluster, state)| {
            let [correct, wrong] = cluster.sum_states(0, &state, 0);
            if correct + wrong > 0.0 { wrong / (correct + wrong) } else { probability }
        })
    };
    (0..cells.len()).map(compute_probability).collect()
}

/// The joint distribution of the members' correct values, given the cells that have been conditioned on.
#[derive(Clone)]
struct JointNormal {
    mean: Vector4<f64>,
    covariance: Matrix4<f64>,
}

struct Cluster<'a> {
    posterior: &'a Posterior<'a>,
    members: &'a [usize],
}

impl<'a> Cluster<'a> {
    /// Also returns the members' distribution given all the cells outside the cluster.
    fn new(posterior: &'a Posterior<'a>, members: &'a [usize]) -> Option<(Self, JointNormal)> {
        let (size, precision): (_, &DMatrix<f64>) = (members.len(), posterior.precision.get_base());
        let submatrix = Matrix4::from_fn(|i, k| {
            if i < size && k < size { precision[(members[i], members[k])] } else { f64::from(i == k) }
        });
        let mut covariance = submatrix.cholesky()?.inverse();
        let mut mean =
            -covariance * Vector4::from_fn(|i, _| members.get(i).map_or(0.0, |&index| posterior.alpha[index]));
        for (i, &index) in members.iter().enumerate() {
            mean[i] += posterior.observations[index].value;
            covariance[(i, i)] -= posterior.observations[index].variance;
        }
        let scales =
            Vector4::from_fn(|i, _| members.get(i).map_or(1.0, |&index| posterior.variance_ratios[index].sqrt()));
        covariance.component_mul_assign(&(scales * scales.transpose()));
        Some((Self { posterior, members }, JointNormal { mean, covariance }))
    }

    /// Sums the likelihood over the states of the members from `position` on, for the last member correct and wrong.
    ///
    /// Bit i of `error_mask` is set if member i is wrong. An error's density is centered on its prediction from all
    /// the correct values, so it is evaluated last.
    fn sum_states(&self, position: usize, joint: &JointNormal, error_mask: usize) -> [f64; 2] {
        let Posterior { block, likelihood, .. } = self.posterior;
        let get_quantity = |index: usize| &block.parameters.quantities[block.cells[index].quantity];
        let Some(&index) = self.members.get(position) else {
            let mut density = 1.0;
            for (i, &index) in self.members.iter().enumerate().filter(|(i, _)| error_mask >> i & 1 == 1) {
                let prediction = Normal { mean: joint.mean[i], variance: joint.covariance[(i, i)].max(1e-12) };
                density *= likelihood.compute_error_density(get_quantity(index), block.cells[index].value, prediction);
            }
            return if error_mask >> (position - 1) & 1 == 1 { [0.0, density] } else { [density, 0.0] };
        };
        let priors = likelihood.get_state_probabilities(get_quantity(index));
        let mut sums = self.sum_states(position + 1, joint, error_mask | 1 << position).map(|sum| sum * priors[2]);
        let local_scale = self.posterior.get_local_scale(index);
        let column = joint.covariance.column(position);
        for (noise, prior) in get_noise_states(get_quantity(index), local_scale).into_iter().zip(priors) {
            let residual = block.cells[index].value - joint.mean[position] - noise.mean;
            let variance = column[position].max(1e-12) + noise.variance;
            let conditioned = JointNormal {
                mean: joint.mean + column * (residual / variance),
                covariance: joint.covariance - column * column.transpose() / variance,
            };
            let weight = prior * likelihood.compute_t_density(residual, variance);
            let branch = self.sum_states(position + 1, &conditioned, error_mask);
            sums = [sums[0] + weight * branch[0], sums[1] + weight * branch[1]];
        }
        sums
    }
}
