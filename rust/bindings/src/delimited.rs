//! The parser of delimited text and of columns of strings.

use geosieve::delimited::{self, Column, Limits};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;

use crate::runtime;

#[derive(IntoPyObject)]
struct ScannedColumn<'py> {
    values: Bound<'py, PyArray1<f64>>,
    formats: Bound<'py, PyArray1<u8>>,
    is_number: Bound<'py, PyArray1<bool>>,
    text_codes: Bound<'py, PyArray1<i32>>,
    text: Bound<'py, PyArray1<u8>>,
    text_offsets: Bound<'py, PyArray1<i64>>,
    is_text_number: Bound<'py, PyArray1<bool>>,
}

#[derive(IntoPyObject)]
struct ScannedGrid<'py> {
    columns: Vec<ScannedColumn<'py>>,
    lines: Bound<'py, PyArray1<u32>>,
    widths: Bound<'py, PyArray1<u32>>,
    line_count: u32,
}

fn convert_column(py: Python<'_>, column: Column) -> ScannedColumn<'_> {
    ScannedColumn {
        values: column.values.into_pyarray(py),
        formats: column.formats.into_pyarray(py),
        is_number: column.is_number.into_pyarray(py),
        text_codes: column.text_codes.into_pyarray(py),
        text: column.text.into_pyarray(py),
        text_offsets: column.text_offsets.into_pyarray(py),
        is_text_number: column.is_text_number.into_pyarray(py),
    }
}

/// Splits the UTF-8 `text` into columns. Raises `OverflowError(row_count, column_count)` if it exceeds a limit.
#[pyfunction]
fn parse_delimited<'py>(
    py: Python<'py>,
    text: PyReadonlyArray1<'py, u8>,
    delimiter: u8,
    max_columns: usize,
    max_cells: usize,
) -> PyResult<ScannedGrid<'py>> {
    let text = text.as_slice()?;
    let parse = || delimited::parse(text, delimiter, Limits { max_columns, max_cells });
    // One chunk never enters rayon, and needs no thread pool.
    let outcome =
        if text.len() <= delimited::CHUNK_BYTES { parse() } else { runtime::run(py, None, None, |_| Ok(parse()))? };
    let grid = outcome.map_err(|size| PyOverflowError::new_err((size.row_count, size.column_count)))?;
    Ok(ScannedGrid {
        columns: grid.columns.into_iter().map(|column| convert_column(py, column)).collect(),
        lines: grid.lines.into_pyarray(py),
        widths: grid.widths.into_pyarray(py),
        line_count: grid.line_count,
    })
}

/// Parses the cells `text[offsets[i]..offsets[i + 1]]`, which is Arrow's layout of strings.
#[pyfunction]
fn scan_strings<'py>(
    py: Python<'py>,
    text: PyReadonlyArray1<'py, u8>,
    offsets: PyReadonlyArray1<'py, i64>,
) -> PyResult<ScannedColumn<'py>> {
    let (text, offsets) = (text.as_slice()?, offsets.as_slice()?);
    if offsets.iter().any(|offset| !(0..=text.len() as i64).contains(offset)) {
        return Err(PyValueError::new_err("offsets must lie within text"));
    }
    Ok(convert_column(py, delimited::parse_strings(text, offsets)))
}

/// Returns which strings, such as "BH-12", start with a letter and end with a digit. They are never numbers.
#[pyfunction]
fn mask_identifiers<'py>(
    py: Python<'py>,
    text: PyReadonlyArray1<'py, u8>,
    offsets: PyReadonlyArray1<'py, i64>,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let text = text.as_slice()?;
    let is_identifier = |bounds: &[i64]| match text.get(bounds[0] as usize..bounds[1] as usize) {
        // "Err:502" is a spreadsheet's error, and "WOH/12" a blow count.
        Some([first, .., b'0'..=b'9']) => first.is_ascii_alphabetic() && !b"EeWw".contains(first),
        _ => false,
    };
    Ok(offsets.as_slice()?.windows(2).map(is_identifier).collect::<Vec<_>>().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DECIMALS_MASK", delimited::DECIMALS_MASK)?;
    module.add("POINT_FLAG", delimited::POINT_FLAG)?;
    module.add("COMMA_FLAG", delimited::COMMA_FLAG)?;
    module.add("TEXT_FLAG", delimited::TEXT_FLAG)?;
    module.add_function(wrap_pyfunction!(mask_identifiers, module)?)?;
    module.add_function(wrap_pyfunction!(parse_delimited, module)?)?;
    module.add_function(wrap_pyfunction!(scan_strings, module)?)
}
