//! Small dense matrices, stored by rows, whose every entry is a vector of chains.

use fearless_simd::prelude::*;

use super::math::Lanes;

/// `start` + a·b.
#[inline(always)]
pub fn dot<S: Simd>(start: Lanes<S>, a: &[Lanes<S>], b: &[Lanes<S>]) -> Lanes<S> {
    let mut sum = start;
    for (&a, &b) in a.iter().zip(b) {
        sum = a.mul_add(b, sum);
    }
    sum
}

/// y += factor·x.
#[inline(always)]
pub fn add_scaled<S: Simd>(y: &mut [Lanes<S>], factor: Lanes<S>, x: &[Lanes<S>]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = x.mul_add(factor, *y);
    }
}

/// out = matrix·x.
#[inline(always)]
pub fn multiply<S: Simd>(out: &mut [Lanes<S>], matrix: &[Lanes<S>], x: &[Lanes<S>]) {
    let n = x.len();
    for (k, out) in out.iter_mut().enumerate() {
        let row = &matrix[k * n..][..n];
        *out = dot(row[0] * x[0], &row[1..], &x[1..]);
    }
}

/// An entry of a symmetric n × n matrix, of which only the lower triangle is stored.
#[inline(always)]
pub fn get_symmetric<S: Simd>(matrix: &[Lanes<S>], n: usize, row: usize, column: usize) -> Lanes<S> {
    matrix[row.max(column) * n + row.min(column)]
}

/// out = matrix·x, for the lower triangle of a symmetric matrix.
#[inline(always)]
pub fn multiply_symmetric<S: Simd>(out: &mut [Lanes<S>], matrix: &[Lanes<S>], x: &[Lanes<S>]) {
    let n = x.len();
    for k in 0..n {
        let row = &matrix[k * n..][..=k];
        out[k] = dot(row[k] * x[k], &row[..k], x);
        add_scaled(&mut out[..k], x[k], row);
    }
}

/// out = matrix + factor·left·rightᵀ. With `IS_SYMMETRIC`, only the lower triangle is computed.
#[inline(always)]
pub fn add_outer<S: Simd, const IS_SYMMETRIC: bool>(
    out: &mut [Lanes<S>],
    matrix: &[Lanes<S>],
    factor: Lanes<S>,
    left: &[Lanes<S>],
    right: &[Lanes<S>],
) {
    let n = right.len();
    let (out, matrix) = (&mut out[..left.len() * n], &matrix[..left.len() * n]);
    for (k, &left) in left.iter().enumerate() {
        let scaled = left * factor;
        for l in 0..if IS_SYMMETRIC { k + 1 } else { n } {
            out[k * n + l] = right[l].mul_add(scaled, matrix[k * n + l]);
        }
    }
}

/// Replaces the lower triangle of an n × n matrix with its Cholesky factor, with the diagonal inverted.
#[inline(always)]
pub fn factorize<S: Simd>(matrix: &mut [Lanes<S>], n: usize) {
    // Column by column, so that the entries of one step have no data dependencies.
    for k in 0..n {
        let (above, below) = matrix.split_at_mut((k + 1) * n);
        let pivot = &mut above[k * n..][..=k];
        let zero = Lanes::splat(pivot[k].simd, 0.0);
        // Rounding must not take a pivot to zero or below.
        pivot[k] = 1.0 / (pivot[k] - dot(zero, &pivot[..k], &pivot[..k])).max(pivot[k] * 1e-6).sqrt();
        for r in 0..n - k - 1 {
            let row = &mut below[r * n..][..=k];
            row[k] = (row[k] - dot(zero, &row[..k], &pivot[..k])) * pivot[k];
        }
    }
}

/// Solves Lᵀx = b in place. L is the diagonal block of a result of [`factorize`], of width n, that starts at `offset`.
#[inline(always)]
pub fn solve_transposed<S: Simd>(factor: &[Lanes<S>], n: usize, offset: usize, b: &mut [Lanes<S>]) {
    for k in (0..b.len()).rev() {
        let row = &factor[(offset + k) * n + offset..][..=k];
        let x = b[k] * row[k];
        b[k] = x;
        add_scaled(&mut b[..k], -x, row);
    }
}

/// out = (LLᵀ)⁻¹ for the block of `scratch.len()` rows, as in [`solve_transposed`].
#[inline(always)]
pub fn invert<S: Simd>(out: &mut [Lanes<S>], factor: &[Lanes<S>], n: usize, offset: usize, scratch: &mut [Lanes<S>]) {
    let (size, zero) = (scratch.len(), Lanes::splat(factor[0].simd, 0.0));
    out.fill(zero);
    for k in 0..size {
        let row = &mut scratch[..=k];
        row.fill(zero);
        row[k] = zero + 1.0;
        solve_transposed(factor, n, offset, row);
        for j in 0..=k {
            add_scaled(&mut out[j * size..][..=k], row[j], row);
        }
    }
}
