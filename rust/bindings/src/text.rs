//! The bytes of a text file, which Python could not check without copying them.

use geosieve::text::normalize_line_endings;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

/// Returns whether `content` is valid UTF-8.
#[pyfunction]
fn is_utf8(content: PyReadonlyArray1<'_, u8>) -> PyResult<bool> {
    Ok(simdutf8::basic::from_utf8(content.as_slice()?).is_ok())
}

/// Returns the UTF-8 `content` as a string with normalized line endings. An incomplete character becomes U+FFFD.
#[pyfunction]
fn decode_utf8(content: PyReadonlyArray1<'_, u8>) -> PyResult<String> {
    Ok(String::from_utf8_lossy(&normalize_line_endings(content.as_slice()?)).into_owned())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(is_utf8, module)?)?;
    module.add_function(wrap_pyfunction!(decode_utf8, module)?)
}
