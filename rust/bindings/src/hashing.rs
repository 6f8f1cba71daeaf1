//! Loops over the hashes of cells and rows.

use geosieve::hashing::{self, HashedRows};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Shingles<'py> = (Bound<'py, PyArray1<u64>>, Bound<'py, PyArray1<i32>>);

/// Returns for each key the number of equal keys before it.
#[pyfunction]
fn number_occurrences<'py>(py: Python<'py>, keys: PyReadonlyArray1<'py, u64>) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let keys = keys.as_slice()?;
    Ok(py.detach(|| hashing::number_occurrences(keys)).into_pyarray(py))
}

/// Returns the shingles of the duplicate search, and the site of each.
#[pyfunction]
fn compute_shingles<'py>(
    py: Python<'py>,
    site_indices: PyReadonlyArray1<'py, i32>,
    holes: PyReadonlyArray1<'py, u64>,
    depths: PyReadonlyArray1<'py, u64>,
    cells: PyReadonlyArray2<'py, u64>,
) -> PyResult<Shingles<'py>> {
    if [site_indices.len(), holes.len(), depths.len()] != [cells.shape()[0]; 3] || !cells.is_c_contiguous() {
        return Err(PyValueError::new_err("cells must be in C order, with a row for each entry of the other arrays"));
    }
    let rows = HashedRows {
        site_indices: site_indices.as_slice()?,
        holes: holes.as_slice()?,
        depths: depths.as_slice()?,
        cells: cells.as_slice()?,
    };
    let (shingles, sites) = py.detach(|| hashing::compute_shingles(&rows));
    Ok((shingles.into_pyarray(py), sites.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compute_shingles, module)?)?;
    module.add_function(wrap_pyfunction!(number_occurrences, module)?)
}
