//! Merges the groups' assessments into arrays that span all rows and columns.

use geosieve::mixture::{Assessment, CellPosterior, Draws, RowPosterior, SiteInput};
use geosieve::simd::LANES;
use numpy::ndarray::{Array1, Array2, Array5, ArrayViewMut4, Axis};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray5};
use pyo3::prelude::*;

#[derive(Clone, Copy)]
pub struct OutputShape {
    pub variable_count: usize,
    pub trend_count: usize,
    pub draw_count: usize,
}

/// Converts to the `MixtureArrays` dictionary of the type stub. `models/mixture/sampler.py` documents the fields.
#[derive(IntoPyObject)]
pub struct MixtureOutput<'py> {
    cell_probability: Bound<'py, PyArray2<f32>>,
    cell_mean: Bound<'py, PyArray2<f32>>,
    cell_std: Bound<'py, PyArray2<f32>>,
    cell_mcse: Bound<'py, PyArray2<f32>>,
    row_error_probability: Bound<'py, PyArray1<f32>>,
    other_soil_probability: Bound<'py, PyArray1<f32>>,
    shift_kind: Bound<'py, PyArray2<u8>>,
    shift_offset: Bound<'py, PyArray2<f32>>,
    outlier_rate_mean: Bound<'py, PyArray1<f32>>,
    outlier_rate_std: Bound<'py, PyArray1<f32>>,
    sweep_count: Bound<'py, PyArray1<i64>>,
    max_mcse: Bound<'py, PyArray1<f32>>,
    level: Bound<'py, PyArray2<f32>>,
    level_offset: Bound<'py, PyArray2<f32>>,
    level_offset_std: Bound<'py, PyArray2<f32>>,
    fitted_mean: Bound<'py, PyArray2<f32>>,
    beta: Bound<'py, PyArray5<f32>>,
    sigma: Bound<'py, PyArray5<f32>>,
}

impl<'py> MixtureOutput<'py> {
    pub fn new(py: Python<'py>, sites: &[SiteInput], assessments: &[Option<Assessment>], shape: OutputShape) -> Self {
        let OutputShape { variable_count: d, trend_count: t, draw_count } = shape;
        let (group_count, row_count) = (sites.len(), sites.iter().map(SiteInput::row_count).sum());
        let mut cells = Array2::from_elem((row_count, d + t), CellPosterior::NOT_ASSESSED);
        let mut rows = Array1::from_elem(row_count, RowPosterior::NOT_ASSESSED);
        let (mut shift_kind, mut shift_offset) = (Array2::zeros((row_count, d)), Array2::zeros((row_count, d)));
        let mut levels = Array2::from_elem((group_count, d), f32::NAN);
        let mut level_offsets = Array2::from_elem((group_count, d), None);
        let mut fitted_mean = Array2::from_elem((if draw_count > 0 { row_count } else { 0 }, d), f32::NAN);
        let mut beta = Array5::from_elem((group_count, LANES, draw_count, 1 + t, d), f32::NAN);
        let mut sigma = Array5::from_elem((group_count, LANES, draw_count, d, d), f32::NAN);

        let mut next_row = 0;
        for (group, (site, assessment)) in sites.iter().zip(assessments).enumerate() {
            let first_row = next_row;
            next_row += site.row_count();
            let Some(assessment) = assessment else { continue };
            let (variables, trends) = (&assessment.variable_columns, &assessment.trend_columns);
            let columns: Vec<usize> = variables.iter().copied().chain(trends.iter().map(|t| d + t)).collect();
            let site_rows = assessment.cells.chunks_exact(columns.len()).zip(&assessment.rows);
            for (row, (row_cells, &row_posterior)) in (first_row..).zip(site_rows) {
                columns.iter().zip(row_cells).for_each(|(&column, &cell)| cells[(row, column)] = cell);
                rows[row] = row_posterior;
            }
            for (index, shift) in assessment.shifts.iter().enumerate() {
                if let Some(shift) = shift {
                    let cell = (first_row + index / variables.len(), variables[index % variables.len()]);
                    (shift_kind[cell], shift_offset[cell]) = (shift.kind as u8, shift.offset);
                }
            }
            for (j, &column) in variables.iter().enumerate() {
                levels[(group, column)] = assessment.levels[j];
                level_offsets[(group, column)] = assessment.level_offsets[j];
            }
            for (row, means) in (first_row..).zip(assessment.fitted_mean.chunks_exact(variables.len())) {
                variables.iter().zip(means).for_each(|(&column, &mean)| fitted_mean[(row, column)] = mean);
            }
            let Draws { beta: beta_draws, sigma: sigma_draws, .. } = &assessment.draws;
            let terms: Vec<usize> = [0].into_iter().chain(trends.iter().map(|t| 1 + t)).collect();
            copy_draws(beta.index_axis_mut(Axis(0), group), beta_draws, &terms, variables);
            copy_draws(sigma.index_axis_mut(Axis(0), group), sigma_draws, variables, variables);
        }

        let by_group = |get_value: fn(&Assessment) -> f32| {
            PyArray1::from_iter(py, assessments.iter().map(|group| group.as_ref().map_or(f32::NAN, get_value)))
        };
        let sweep_counts = assessments.iter().map(|group| group.as_ref().map_or(0, |group| group.sweep_count as i64));
        Self {
            cell_probability: cells.map(|cell| cell.probability).into_pyarray(py),
            cell_mean: cells.map(|cell| cell.mean).into_pyarray(py),
            cell_std: cells.map(|cell| cell.std).into_pyarray(py),
            cell_mcse: cells.map(|cell| cell.mcse).into_pyarray(py),
            row_error_probability: rows.map(|row| row.error_probability).into_pyarray(py),
            other_soil_probability: rows.map(|row| row.other_soil_probability).into_pyarray(py),
            shift_kind: shift_kind.into_pyarray(py),
            shift_offset: shift_offset.into_pyarray(py),
            outlier_rate_mean: by_group(|group| group.error_rate.mean),
            outlier_rate_std: by_group(|group| group.error_rate.std),
            sweep_count: PyArray1::from_iter(py, sweep_counts),
            max_mcse: by_group(|group| group.max_mcse),
            level: levels.into_pyarray(py),
            level_offset: level_offsets.map(|offset| offset.map_or(f32::NAN, |offset| offset.mean)).into_pyarray(py),
            level_offset_std: level_offsets.map(|offset| offset.map_or(f32::NAN, |offset| offset.std)).into_pyarray(py),
            fitted_mean: fitted_mean.into_pyarray(py),
            beta: beta.into_pyarray(py),
            sigma: sigma.into_pyarray(py),
        }
    }
}

/// Copies draws of a matrix into the given `rows` and `columns` of `output`, whose axes are chain, draw, row, column.
fn copy_draws(mut output: ArrayViewMut4<f32>, draws: &[[f32; LANES]], rows: &[usize], columns: &[usize]) {
    for (index, chains) in draws.iter().enumerate() {
        let (matrix_row, column) = (index / columns.len(), columns[index % columns.len()]);
        let (draw, row) = (matrix_row / rows.len(), rows[matrix_row % rows.len()]);
        for (chain, &value) in chains.iter().enumerate() {
            output[(chain, draw, row, column)] = value;
        }
    }
}
