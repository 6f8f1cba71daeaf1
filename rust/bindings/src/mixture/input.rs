//! Converts `geosieve.models.inputs.ModelInput` to one input for each group.

use geosieve::Error;
use geosieve::mixture::{CellStatus, Rows, SiteInput, TrendKind, VariableInfo};
use numpy::ndarray::{CowArray, Ix2};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::to_py_err;

/// The fields of `ModelInput` that the core reads.
#[derive(FromPyObject)]
pub struct ModelInput<'py> {
    y: PyReadonlyArray2<'py, f64>,
    status: PyReadonlyArray2<'py, u8>,
    trend: PyReadonlyArray2<'py, f64>,
    group_offsets: PyReadonlyArray1<'py, i64>,
    trend_index: PyReadonlyArray1<'py, i64>,
    stream_keys: PyReadonlyArray1<'py, u64>,
}

/// The fields of `geosieve.models.mixture.context.InputContext`, with its rows in the order of the `ModelInput`.
#[derive(FromPyObject)]
pub struct InputContext<'py> {
    intervals: Option<PyReadonlyArray3<'py, f64>>,
    hole_keys: Option<PyReadonlyArray1<'py, u64>>,
    trend_kinds: Vec<String>,
    is_logarithmic: Vec<bool>,
    typical_ranges: Vec<Option<[f64; 2]>>,
}

/// The same arrays in row-major order. An array that was in that order is borrowed.
pub struct RowMajorInput<'a> {
    pub y: CowArray<'a, f64, Ix2>,
    pub trend: CowArray<'a, f64, Ix2>,
    status: Vec<CellStatus>,
    intervals: Option<&'a [[f64; 2]]>,
    hole_keys: Option<&'a [u64]>,
    trend_kinds: Vec<TrendKind>,
    variable_info: Vec<VariableInfo>,
    input: &'a ModelInput<'a>,
}

fn to_row_major<'a>(array: &'a PyReadonlyArray2<'_, f64>) -> CowArray<'a, f64, Ix2> {
    let view = array.as_array();
    if view.is_standard_layout() { view.into() } else { view.as_standard_layout().into_owned().into() }
}

impl ModelInput<'_> {
    pub fn to_row_major<'a>(&'a self, context: &'a InputContext) -> PyResult<RowMajorInput<'a>> {
        let status: Result<_, _> = self.status.as_array().iter().map(|&code| CellStatus::try_from(code)).collect();
        let (y, trend) = (to_row_major(&self.y), to_row_major(&self.trend));
        let parse_trend_kind = |name: &String| match name.as_str() {
            "depth" => Ok(TrendKind::Depth),
            "elevation" => Ok(TrendKind::Elevation),
            "other" => Ok(TrendKind::Other),
            _ => Err(PyValueError::new_err(format!("unknown kind of trend: {name}"))),
        };
        let intervals = context.intervals.as_ref().map(|array| array.as_array().to_slice().ok_or(()));
        let intervals = intervals.transpose().map_err(|()| PyValueError::new_err("intervals must be in C order"))?;
        let variables = context.is_logarithmic.iter().zip(&context.typical_ranges);
        Ok(RowMajorInput {
            y,
            trend,
            status: status.map_err(to_py_err)?,
            intervals: intervals.map(|bounds| bounds.as_chunks().0),
            hole_keys: context.hole_keys.as_ref().map(|array| array.as_slice()).transpose()?,
            trend_kinds: context.trend_kinds.iter().map(parse_trend_kind).collect::<PyResult<_>>()?,
            variable_info: variables
                .map(|(&is_logarithmic, &typical_range)| VariableInfo { is_logarithmic, typical_range })
                .collect(),
            input: self,
        })
    }
}

impl RowMajorInput<'_> {
    pub fn split(&self) -> PyResult<Vec<SiteInput<'_>>> {
        let (variables, trends) = (self.y.ncols(), self.trend.ncols());
        let (offsets, trend_index) = (self.input.group_offsets.as_array(), self.input.trend_index.as_array());
        let select_group = |(group, &key): (usize, &u64)| {
            let (start, end) = (usize::try_from(*offsets.get(group)?).ok()?, *offsets.get(group + 1)? as usize);
            let cells = start.checked_mul(variables)?..end.checked_mul(variables)?;
            let values = self.y.as_slice()?.get(cells.clone())?;
            let trend = self.trend.as_slice()?.get(start * trends..end * trends)?;
            let kind = usize::try_from(*trend_index.get(group)?).ok()?;
            Some(SiteInput {
                rows: Rows { values, variables, trend, trends, kind, key },
                status: Some(self.status.get(cells.clone())?),
                intervals: self.intervals.and_then(|intervals| intervals.get(cells)),
                hole_keys: self.hole_keys.and_then(|keys| keys.get(start..end)),
                trend_kind: self.trend_kinds.get(kind).copied().unwrap_or(TrendKind::Other),
                variable_info: Some(self.variable_info.get(..variables)?),
            })
        };
        let sites: Option<_> = self.input.stream_keys.as_array().iter().enumerate().map(select_group).collect();
        sites.filter(|_| variables > 0).ok_or_else(|| {
            to_py_err(Error::Input("group_offsets and trend_index do not match the shapes of the arrays.".into()))
        })
    }
}
