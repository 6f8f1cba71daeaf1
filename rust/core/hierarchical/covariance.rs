//! The prior mean and covariance of one block of cells.

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;

use super::design::{Design, Point, combine_keys};
use super::input::Cell;
use super::parameters::{Component, DISTANCE_COUNT, NOISE_SCALE, PREDICTOR_COUNT, Parameters};

/// The cells that are conditioned on each other.
pub struct Block<'a> {
    pub parameters: &'a Parameters,
    pub cells: Vec<Cell>,
    pub points: Vec<&'a Point>,
    /// The prior mean and the three standard deviations of each cell.
    pub predictors: Vec<[f64; PREDICTOR_COUNT]>,
}

/// The cells i ≥ k that share a component with a cell k.
pub struct Pairs<'a> {
    /// Each i, with its index in the other two slices.
    pub cells: &'a [(usize, usize)],
    pub kernels: &'a [f64],
    /// For each of the component's distances, its values.
    pub distances: &'a [(usize, Vec<f64>)],
}

impl<'a> Block<'a> {
    pub fn new(design: &'a Design, cell_indices: &[usize], parameters: &'a Parameters) -> Self {
        let cells: Vec<Cell> = cell_indices.iter().map(|&index| design.input.cells[index]).collect();
        let points = cells.iter().map(|cell| &design.points[cell.specimen_index]).collect();
        let predictors = cells.iter().map(|cell| design.compute_predictors(cell, parameters)).collect();
        Self { parameters, cells, points, predictors }
    }

    /// Calls `visit(k, pairs)` for each cell k to which `component` applies.
    #[inline(always)]
    pub fn visit_pairs(&self, component: &Component, mut visit: impl FnMut(usize, Pairs)) {
        let compute_key = |index: usize| {
            let test_key = if component.requires_same_test { self.cells[index].test_type.max(-1) } else { 0 };
            let keys = &self.points[index].keys;
            component.key_indices.iter().try_fold(test_key, |key, &key_index| Some(combine_keys(key, keys[key_index]?)))
        };
        let mut members: Vec<(i64, usize)> =
            (0..self.cells.len()).filter_map(|index| Some((compute_key(index)?, index))).collect();
        members.sort_unstable();
        let (mut points, mut cells): (Vec<&Point>, Vec<(usize, usize)>) = (Vec::new(), Vec::new());
        let active_distances = (0..DISTANCE_COUNT).filter(|&d| component.decay_rates[d] > 0.0);
        let mut distances: Vec<_> = active_distances.map(|d| (d, vec![0.0; members.len()])).collect();
        let mut kernels = vec![1.0; members.len()];
        for group in members.chunk_by(|a, b| a.0 == b.0) {
            // The cells of one specimen share the kernel's value. `cells` pairs each with its index in `points`.
            points.clear();
            cells.clear();
            for &(_, index) in group {
                if points.last().is_none_or(|&last| !std::ptr::eq(last, self.points[index])) {
                    points.push(self.points[index]);
                }
                cells.push((index, points.len() - 1));
            }
            for (position, &(k, point_index)) in cells.iter().enumerate() {
                let is_new_point = position == 0 || cells[position - 1].1 != point_index;
                if is_new_point && !distances.is_empty() {
                    let (points, kernels) = (&points[point_index..], &mut kernels[point_index..points.len()]);
                    kernels.fill(0.0);
                    for (d, values) in &mut distances {
                        let values = &mut values[point_index..];
                        points[0].compute_distances(points, *d, values);
                        for (exponent, distance) in kernels.iter_mut().zip(values) {
                            *exponent += *distance * component.decay_rates[*d];
                        }
                    }
                    for kernel in kernels {
                        *kernel = compute_kernel(*kernel);
                    }
                }
                visit(k, Pairs { cells: &cells[position..], kernels: &kernels, distances: &distances });
            }
        }
    }

    /// The lower triangle of the covariance of the cells' correct values, with their noise.
    pub fn compute_covariance(&self) -> DMatrix<f64> {
        dispatch!(Level::new(), simd => self.sum_components(simd))
    }

    #[simd]
    fn sum_components<S: Simd>(&self, simd: S) -> DMatrix<f64> {
        let (size, quantity_count) = (self.cells.len(), self.parameters.quantities.len());
        let quantities: Vec<usize> = self.cells.iter().map(|cell| cell.quantity).collect();
        let mut covariance = DMatrix::zeros(size, size);
        let entries = covariance.as_mut_slice();
        for component in &self.parameters.components {
            // For each quantity, its covariance with every cell, apart from the kernel and its own scale.
            let mut weights_by_quantity = vec![Vec::new(); quantity_count];
            let get_scale = |index: usize| self.predictors[index][component.scale_index];
            for &quantity in &quantities {
                if weights_by_quantity[quantity].is_empty() {
                    let row = &component.covariance[quantity * quantity_count..];
                    weights_by_quantity[quantity] = (0..size).map(|i| get_scale(i) * row[quantities[i]]).collect();
                }
            }
            self.visit_pairs(
                component,
                #[inline(always)]
                |k, pairs| {
                    let (column, weights) =
                        (&mut entries[k * size..][..size], &weights_by_quantity[quantities[k]][..size]);
                    let scale = get_scale(k);
                    for &(i, point_index) in pairs.cells {
                        column[i] += pairs.kernels[point_index] * weights[i] * scale;
                    }
                },
            );
        }
        for (index, predictors) in self.predictors.iter().enumerate() {
            let min_noise_variance = self.parameters.quantities[quantities[index]].get_min_noise_variance();
            covariance[(index, index)] += predictors[NOISE_SCALE].powi(2) + min_noise_variance;
        }
        covariance
    }
}

/// The diagonal entry of [`Block::compute_covariance`] for one cell.
pub fn compute_prior_variance(
    cell: &Cell,
    point: &Point,
    predictors: &[f64; PREDICTOR_COUNT],
    parameters: &Parameters,
) -> f64 {
    let diagonal_index = cell.quantity * (parameters.quantities.len() + 1);
    let component_variance: f64 = (parameters.components.iter())
        .filter(|component| component.key_indices.iter().all(|&key_index| point.keys[key_index].is_some()))
        .map(|component| component.covariance[diagonal_index] * predictors[component.scale_index].powi(2))
        .sum();
    component_variance + predictors[NOISE_SCALE].powi(2) + parameters.quantities[cell.quantity].get_min_noise_variance()
}

/// A kernel below exp(−`MAX_EXPONENT`) is taken as zero.
const MAX_EXPONENT: f64 = 12.0;

/// exp(−`exponent`) to 1e-13, as the 64th power of a Taylor polynomial, so that a loop over it is vectorized.
#[inline(always)]
fn compute_kernel(exponent: f64) -> f64 {
    let x = exponent.min(MAX_EXPONENT) * (-1.0 / 64.0);
    let mut root = 1.0;
    for order in (1..=8).rev() {
        root = 1.0 + root * (x * (1.0 / f64::from(order)));
    }
    if exponent > MAX_EXPONENT { 0.0 } else { root.powi(64) }
}
