//! The robust regression of one column on the trends and on the indicator of a set of rows.

use nalgebra::{DMatrix, DVector};

use super::table::ShiftTable;
use crate::robust::{STD_PER_MAD, median};

const ITERATION_COUNT: usize = 6;
/// The degrees of freedom of the Student t errors.
const ERROR_DOF: f64 = 3.0;
const MIN_STD: f64 = 1e-4;

/// The estimate of a set's shift in one column.
pub struct ShiftFit {
    pub offset: f64,
    pub offset_error: f64,
    /// The standard deviation of the residuals of the rows outside the set, and of those in it.
    pub other_std: f64,
    pub member_std: f64,
    coefficients: DVector<f64>,
}

impl ShiftFit {
    /// Fits column `j` by iteratively reweighted least squares. `None` if a side has too few values.
    pub fn new(table: &ShiftTable, j: usize, members: &[usize], others: &[usize]) -> Option<Self> {
        let has_value = |row: &usize| table.value(*row, j).is_finite();
        let mut rows: Vec<usize> = members.iter().copied().filter(has_value).collect();
        let member_count = rows.len();
        rows.extend(others.iter().copied().filter(has_value));
        let (n, p) = (rows.len(), table.term_count());
        if member_count.min(n - member_count) < 2 || n < p + 3 {
            return None;
        }
        let x =
            DMatrix::from_fn(p + 1, n, |k, i| if k < p { table.term(rows[i], k) } else { f64::from(i < member_count) });
        let y = DVector::from_iterator(n, rows.iter().map(|&row| table.value(row, j)));
        let rounding_variance =
            rows.iter().map(|&row| table.rounding_variances[table.cell(row, j)]).sum::<f64>() / n as f64;
        let estimate_std = |residuals: &[f64]| {
            let mad = median(&mut residuals.iter().map(|residual| residual.abs()).collect::<Vec<_>>());
            (STD_PER_MAD * mad * (n as f64 / (n - p - 1) as f64).sqrt()).max(rounding_variance.sqrt()).max(MIN_STD)
        };

        let (mut weighted_x, mut fit, design) = (x.clone(), None, x.transpose());
        for _ in 0..ITERATION_COUNT {
            let gram = &weighted_x * &design + DMatrix::identity(p + 1, p + 1) * 1e-6;
            let covariance = gram.cholesky()?.inverse();
            let coefficients = &covariance * (&weighted_x * &y);
            let residuals = &y - &design * &coefficients;
            let std = estimate_std(residuals.as_slice());
            let rows = weighted_x.as_mut_slice().chunks_exact_mut(p + 1).zip(x.as_slice().chunks_exact(p + 1));
            for ((weighted_row, row), residual) in rows.zip(residuals.as_slice()) {
                let weight = (ERROR_DOF + 1.0) / (ERROR_DOF + (residual / std).powi(2));
                weighted_row.iter_mut().zip(row).for_each(|(weighted, term)| *weighted = weight * term);
            }
            let (member_residuals, other_residuals) = residuals.as_slice().split_at(member_count);
            fit = Some(Self {
                offset: coefficients[p],
                offset_error: std * covariance[(p, p)].sqrt(),
                other_std: if other_residuals.len() > 2 * p + 2 { estimate_std(other_residuals) } else { std },
                member_std: estimate_std(member_residuals),
                coefficients,
            });
        }
        fit
    }

    /// The mean of a row if it is outside the set.
    pub fn predict(&self, table: &ShiftTable, row: usize) -> f64 {
        (0..table.term_count()).map(|k| self.coefficients[k] * table.term(row, k)).sum()
    }

    /// Whether the shift is at least `min_effect_size` standard deviations, and beyond chance.
    pub fn exceeds(&self, min_effect_size: f64) -> bool {
        self.offset.abs() > (min_effect_size * self.other_std).max(3.0 * self.offset_error)
    }
}
