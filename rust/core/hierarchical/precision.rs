//! The inverse of a covariance matrix, under rank-one updates.

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, DVector};

/// Matrices up to this size are inverted by Gauss–Jordan elimination.
const MAX_UNBLOCKED_SIZE: usize = 24;
/// The number of updates that are collected before one matrix product applies them.
const MAX_PENDING_COUNT: usize = 32;
/// A product that is known to be symmetric is computed in strips of this many columns, from the diagonal down.
const STRIP_WIDTH: usize = 48;

/// Inverts a positive definite matrix in place, and returns the logarithm of its determinant. `None` for any other.
///
/// Only its lower triangle is read. The recursion on Schur complements does nearly all its work in matrix products,
/// which nalgebra vectorizes.
pub fn invert(matrix: &mut DMatrixViewMut<f64>) -> Option<f64> {
    let size = matrix.nrows();
    if size <= MAX_UNBLOCKED_SIZE {
        return dispatch!(Level::new(), simd => invert_unblocked(simd, matrix));
    }
    let split = (size / 2).next_multiple_of(8);
    let (mut left, mut right) = matrix.columns_range_pair_mut(..split, split..);
    let (mut head, mut lower) = left.rows_range_pair_mut(..split, split..);
    let (mut upper, mut tail) = right.rows_range_pair_mut(..split, split..);
    let head_log_determinant = invert(&mut head)?;
    let regression = &lower * &head;
    copy_transposed(&lower.as_view(), &mut upper);
    subtract_symmetric_product(&mut tail, &regression.as_view(), &upper.as_view());
    let tail_log_determinant = invert(&mut tail)?;
    lower.gemm(-1.0, &tail, &regression, 0.0);
    copy_transposed(&lower.as_view(), &mut upper);
    subtract_symmetric_product(&mut head, &upper.as_view(), &regression.as_view());
    fill_upper_triangle(&mut head);
    Some(head_log_determinant + tail_log_determinant)
}

#[simd]
fn invert_unblocked<S: Simd>(simd: S, matrix: &mut DMatrixViewMut<f64>) -> Option<f64> {
    let size = matrix.nrows();
    let mut rows = [[0.0; MAX_UNBLOCKED_SIZE]; MAX_UNBLOCKED_SIZE];
    for k in 0..size {
        for i in k..size {
            (rows[i][k], rows[k][i]) = (matrix[(i, k)], matrix[(i, k)]);
        }
    }
    let mut log_determinant = 0.0;
    for k in 0..size {
        let pivot = Some(rows[k][k]).filter(|&pivot| pivot > 0.0)?;
        log_determinant += pivot.ln();
        let (inverse, mut pivot_row) = (1.0 / pivot, rows[k]);
        pivot_row[k] = 1.0;
        pivot_row.iter_mut().for_each(|entry| *entry *= inverse);
        for row in &mut rows[..size] {
            let factor = row[k];
            for (entry, term) in row.iter_mut().zip(&pivot_row) {
                *entry -= factor * term;
            }
            row[k] = -factor * inverse;
        }
        rows[k] = pivot_row;
    }
    for k in 0..size {
        for i in k..size {
            (matrix[(i, k)], matrix[(k, i)]) = (rows[i][k], rows[i][k]);
        }
    }
    Some(log_determinant)
}

/// Subtracts `left` × `right`, which is symmetric, from the lower triangle of `matrix`. The rest is left undefined.
fn subtract_symmetric_product(matrix: &mut DMatrixViewMut<f64>, left: &DMatrixView<f64>, right: &DMatrixView<f64>) {
    let size = matrix.nrows();
    let mut start = 0;
    while start < size {
        let end = if size - start < STRIP_WIDTH + STRIP_WIDTH / 2 { size } else { start + STRIP_WIDTH };
        let (rows, columns) = (left.rows_range(start..), right.columns_range(start..end));
        matrix.view_range_mut(start.., start..end).gemm(-1.0, &rows, &columns, 1.0);
        start = end;
    }
}

fn copy_transposed(source: &DMatrixView<f64>, target: &mut DMatrixViewMut<f64>) {
    for (row, mut column) in source.row_iter().zip(target.column_iter_mut()) {
        column.as_mut_slice().iter_mut().enumerate().for_each(|(index, entry)| *entry = row[index]);
    }
}

fn fill_upper_triangle(matrix: &mut DMatrixViewMut<f64>) {
    for k in 1..matrix.ncols() {
        let (left, mut column) = matrix.columns_range_pair_mut(..k, k);
        column.as_mut_slice()[..k].iter_mut().enumerate().for_each(|(index, entry)| *entry = left[(k, index)]);
    }
}

/// A symmetric matrix P, stored as `base` − Σ weight × vector × vectorᵀ over the pending updates.
pub struct Precision {
    base: DMatrix<f64>,
    pending_vectors: DMatrix<f64>,
    pending_weights: Vec<f64>,
    pub diagonal: DVector<f64>,
}

impl Precision {
    pub fn new(base: DMatrix<f64>) -> Self {
        let pending_vectors = DMatrix::zeros(base.nrows(), MAX_PENDING_COUNT);
        Self { diagonal: base.diagonal(), base, pending_vectors, pending_weights: Vec::new() }
    }

    /// The whole matrix. [`Self::apply_pending_updates`] must have been called since the last update.
    pub fn get_base(&self) -> &DMatrix<f64> {
        debug_assert!(self.pending_weights.is_empty());
        &self.base
    }

    pub fn compute_column(&self, index: usize) -> DVector<f64> {
        let mut column = DVector::from_column_slice(self.base.column(index).as_slice());
        for (vector, weight) in self.pending_vectors.column_iter().zip(&self.pending_weights) {
            let factor = weight * vector[index];
            column.as_mut_slice().iter_mut().zip(vector.as_slice()).for_each(|(entry, term)| *entry -= factor * term);
        }
        column
    }

    /// Subtracts `weight` × `vector` × `vector`ᵀ.
    pub fn subtract_outer_product(&mut self, vector: &DVector<f64>, weight: f64) {
        if self.pending_weights.len() == MAX_PENDING_COUNT {
            self.apply_pending_updates();
        }
        self.pending_vectors.set_column(self.pending_weights.len(), vector);
        self.pending_weights.push(weight);
        self.diagonal.zip_apply(vector, |entry, term| *entry -= weight * term * term);
    }

    pub fn apply_pending_updates(&mut self) {
        if !self.pending_weights.is_empty() {
            let vectors = self.pending_vectors.columns(0, self.pending_weights.len());
            let weighted = DMatrix::from_fn(vectors.ncols(), vectors.nrows(), |row, column| {
                self.pending_weights[row] * vectors[(column, row)]
            });
            self.base.gemm(-1.0, &vectors, &weighted, 1.0);
            self.pending_weights.clear();
        }
    }
}
