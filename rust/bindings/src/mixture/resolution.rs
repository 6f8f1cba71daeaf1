//! The search for rounded and capped values.

use geosieve::mixture::resolution::Resolution;
use numpy::ndarray::{Array3, s};
use numpy::{IntoPyArray, PyArray3, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

/// The bounds of each value that was rounded or capped, and NaN for any other. `None` if there is no such value.
#[pyfunction]
pub fn find_intervals<'py>(
    py: Python<'py>,
    values: PyReadonlyArray2<'py, f64>,
    group_offsets: PyReadonlyArray1<'py, i64>,
) -> PyResult<Option<Bound<'py, PyArray3<f64>>>> {
    let (values, group_offsets) = (values.as_array(), group_offsets.as_slice()?);
    let intervals = py.detach(|| {
        let (mut intervals, mut buffer) = (None, Vec::new());
        for &[start, end] in group_offsets.array_windows() {
            let (start, end) = (start as usize, end as usize);
            for (j, column) in values.slice(s![start..end, ..]).columns().into_iter().enumerate() {
                buffer.clear();
                buffer.extend(column.iter().filter(|value| value.is_finite()));
                let resolution = Resolution::estimate(&mut buffer);
                if resolution == Resolution::default() {
                    continue;
                }
                let intervals =
                    intervals.get_or_insert_with(|| Array3::from_elem((values.nrows(), values.ncols(), 2), f64::NAN));
                for (row, &value) in (start..).zip(column) {
                    [intervals[(row, j, 0)], intervals[(row, j, 1)]] =
                        resolution.get_interval(value).unwrap_or([f64::NAN; 2]);
                }
            }
        }
        intervals
    });
    Ok(intervals.map(|intervals| intervals.into_pyarray(py)))
}
