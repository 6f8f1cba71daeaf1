//! `geosieve._core.ags`: reads AGS files in parallel, with the GIL released.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, OnceLock};

use geosieve::text::normalize_line_endings;
use geosieve_ags::{
    CellInterpreter, FileSummary, Finding, Frame, Investigations, MAX_TEXT_BYTES, NumericColumn, Status, Violation,
    read_investigation,
};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rayon::prelude::*;

use crate::runtime;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Reader>()
}

/// The schema, with the Python functions that convert units and parse irregular numbers.
#[pyclass(frozen, module = "geosieve._core.ags")]
struct Reader {
    schema: geosieve_ags::Schema,
    get_conversion_factor: Py<PyAny>,
    parse_cell: Py<PyAny>,
}

#[pymethods]
impl Reader {
    #[new]
    fn new(schema: &str, get_conversion_factor: Py<PyAny>, parse_cell: Py<PyAny>) -> PyResult<Self> {
        let schema = serde_json::from_str(schema).map_err(|error| PyValueError::new_err(format!("schema: {error}")))?;
        Ok(Self { schema, get_conversion_factor, parse_cell })
    }

    #[pyo3(signature = (texts, *, group_name=None, thread_count=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<PyReadonlyArray1<'py, u8>>,
        group_name: Option<&str>,
        thread_count: Option<usize>,
    ) -> PyResult<Output<'py>> {
        let texts = texts.iter().map(|text| text.as_slice()).collect::<Result<Vec<&[u8]>, _>>()?;
        if let Some(text) = texts.iter().find(|text| text.len() > MAX_TEXT_BYTES) {
            let message = format!("a text has {} bytes, and the limit is {MAX_TEXT_BYTES}", text.len());
            return Err(PyValueError::new_err(message));
        }
        let interpreter = Interpreter { reader: self, factors: Mutex::default(), error: OnceLock::new() };
        let read = |text: &&[u8]| {
            let text = normalize_line_endings(text);
            let text = simdutf8::basic::from_utf8(&text).map_or_else(|_| String::from_utf8_lossy(&text), Cow::Borrowed);
            read_investigation(&text, group_name, &self.schema, &interpreter)
        };
        let investigations = match &texts[..] {
            [text] => py.detach(|| Investigations::concatenate([read(text)])),
            _ => runtime::run(py, thread_count, None, |control| {
                let parts = texts.par_iter().with_max_len(1).map(|text| control.check().map(|()| read(text)));
                Ok(Investigations::concatenate(parts.collect::<geosieve::Result<Vec<_>>>()?))
            })?,
        };
        interpreter.error.into_inner().map_or_else(|| convert_investigations(py, investigations), Err)
    }
}

/// Calls the reader's Python functions from any thread, and keeps the first exception that they raise.
struct Interpreter<'a> {
    reader: &'a Reader,
    factors: Mutex<HashMap<(String, String), Option<f64>>>,
    error: OnceLock<PyErr>,
}

impl Interpreter<'_> {
    fn call<T: for<'py> FromPyObjectOwned<'py>>(&self, function: &Py<PyAny>, arguments: (&str, &str)) -> Option<T> {
        let outcome = Python::attach(|py| function.bind(py).call1(arguments)?.extract().map_err(Into::into));
        outcome.map_err(|error: PyErr| self.error.set(error)).ok()
    }
}

impl CellInterpreter for Interpreter<'_> {
    fn get_conversion_factor(&self, unit: &str, target_unit: &str) -> Option<f64> {
        let key = (unit.to_owned(), target_unit.to_owned());
        let lock = || self.factors.lock().expect("no thread panics while it holds the lock");
        // The lock is released before the GIL is taken.
        let cached = lock().get(&key).copied();
        cached.unwrap_or_else(|| {
            let factor = self.call(&self.reader.get_conversion_factor, (unit, target_unit)).flatten();
            lock().insert(key, factor);
            factor
        })
    }

    fn parse_cell(&self, text: &str, unit: &str) -> (f64, Status) {
        let parsed: Option<(f64, u8, f64)> = self.call(&self.reader.parse_cell, (text, unit));
        let (value, code, limit) = parsed.unwrap_or((f64::NAN, Status::Missing as u8, f64::NAN));
        [(value, Status::Observed), (limit, Status::LeftCensored), (limit, Status::RightCensored)]
            .into_iter()
            .find(|&(_, status)| status as u8 == code)
            .unwrap_or((f64::NAN, Status::Missing))
    }
}

#[derive(IntoPyObject)]
struct Output<'py> {
    string_data: Bound<'py, PyBytes>,
    string_offsets: Bound<'py, PyArray1<i64>>,
    results: FrameOutput<'py>,
    layers: FrameOutput<'py>,
    files: Vec<FileOutput>,
}

#[derive(IntoPyObject)]
struct FrameOutput<'py> {
    row_count: usize,
    labels: BTreeMap<String, Bound<'py, PyArray1<i32>>>,
    numbers: BTreeMap<String, ColumnOutput<'py>>,
}

#[derive(IntoPyObject)]
struct ColumnOutput<'py> {
    values: Bound<'py, PyArray1<f64>>,
    status: Bound<'py, PyArray1<u8>>,
    limit: Option<Bound<'py, PyArray1<f64>>>,
    raw_text: BTreeMap<usize, String>,
    headings: Vec<String>,
    source_rows: Bound<'py, PyArray1<i64>>,
    source_headings: Bound<'py, PyArray1<i32>>,
    source_factors: Bound<'py, PyArray1<f64>>,
    source_values: Bound<'py, PyArray1<f64>>,
    source_fields: Bound<'py, PyArray2<i32>>,
}

#[derive(IntoPyObject)]
struct FileOutput {
    row_count: usize,
    layer_count: usize,
    label_byte_count: usize,
    notes: Vec<String>,
    findings: Vec<FindingOutput>,
    violations: Vec<ViolationOutput>,
    unread_groups: BTreeMap<String, usize>,
    series_groups: BTreeMap<String, usize>,
    empty_records: BTreeMap<String, usize>,
    repeat_count: usize,
    multistage_count: usize,
}

#[derive(IntoPyObject)]
struct FindingOutput {
    kind: &'static str,
    reason: String,
    cell_count: usize,
    line: u32,
    field_index: Option<usize>,
    heading: String,
    unit: String,
    keys: String,
}

#[derive(IntoPyObject)]
struct ViolationOutput {
    column: String,
    row_indices: Vec<usize>,
    reasons: Vec<String>,
    summary: String,
    is_impossible: bool,
}

fn convert_investigations(py: Python<'_>, investigations: Investigations) -> PyResult<Output<'_>> {
    let Investigations { strings, results, layers, files } = investigations;
    Ok(Output {
        string_data: PyBytes::new(py, strings.text.as_bytes()),
        string_offsets: strings.offsets.into_pyarray(py),
        results: convert_frame(py, results)?,
        layers: convert_frame(py, layers)?,
        files: files.into_iter().map(convert_summary).collect(),
    })
}

fn convert_summary(file: FileSummary) -> FileOutput {
    let convert_finding = |Finding { kind, reason, cell_count, line, field_index, heading, unit, keys }| {
        FindingOutput { kind, reason, cell_count, line, field_index, heading, unit, keys }
    };
    let convert_violation = |Violation { column, row_indices, reasons, summary, is_impossible }| ViolationOutput {
        column,
        row_indices,
        reasons,
        summary,
        is_impossible,
    };
    FileOutput {
        row_count: file.row_count,
        layer_count: file.layer_count,
        label_byte_count: file.label_byte_count,
        notes: file.notes,
        findings: file.findings.into_iter().map(convert_finding).collect(),
        violations: file.violations.into_iter().map(convert_violation).collect(),
        unread_groups: file.unread_groups,
        series_groups: file.series_groups,
        empty_records: file.empty_records,
        repeat_count: file.repeat_count,
        multistage_count: file.multistage_count,
    }
}

fn convert_frame(py: Python<'_>, frame: Frame) -> PyResult<FrameOutput<'_>> {
    let numbers = frame.numbers.into_iter().map(|(name, column)| Ok((name, convert_column(py, column)?)));
    Ok(FrameOutput {
        row_count: frame.row_count,
        labels: frame.labels.into_iter().map(|(name, labels)| (name, labels.into_pyarray(py))).collect(),
        numbers: numbers.collect::<PyResult<_>>()?,
    })
}

fn convert_column(py: Python<'_>, column: NumericColumn) -> PyResult<ColumnOutput<'_>> {
    let NumericColumn { numbers: mut values, status, texts, sources, headings } = column;
    let mut limit = None;
    for &(row_index, _) in texts.iter().filter(|&&(row_index, _)| status[row_index] != Status::Missing as u8) {
        limit.get_or_insert_with(|| vec![f64::NAN; status.len()])[row_index] =
            std::mem::replace(&mut values[row_index], f64::NAN);
    }
    let fields = sources.iter().flat_map(|each| [each.line as i32, each.field_index as i32, each.unit, each.keys]);
    Ok(ColumnOutput {
        values: values.into_pyarray(py),
        status: status.into_pyarray(py),
        limit: limit.map(|limit| limit.into_pyarray(py)),
        raw_text: texts.into_iter().collect(),
        headings,
        source_rows: PyArray1::from_iter(py, sources.iter().map(|source| source.row_index as i64)),
        source_headings: PyArray1::from_iter(py, sources.iter().map(|source| source.heading_index as i32)),
        source_factors: PyArray1::from_iter(py, sources.iter().map(|source| source.factor)),
        source_values: PyArray1::from_iter(py, sources.iter().map(|source| source.stated_value)),
        source_fields: PyArray1::from_iter(py, fields).reshape([sources.len(), 4])?,
    })
}
