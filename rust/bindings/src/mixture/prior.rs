//! The mixture's prior as an immutable Python object. The core's structs are its only schema.

use geosieve::Error;
use geosieve::mixture::Prior;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use crate::runtime::to_py_err;

/// The parameters of the mixture's prior, by column index.
#[pyclass(frozen, eq, module = "geosieve._core.mixture")]
#[derive(PartialEq)]
pub struct MixturePrior(pub Prior);

#[pymethods]
impl MixturePrior {
    /// Parses and validates a JSON object with the keys `model`, `columns` and `correlation`.
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        let prior: Prior = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| to_py_err(Error::Input(error.to_string())))?;
        prior.validate().map_err(to_py_err)?;
        Ok(Self(prior))
    }

    /// The prior of a site that is assessed alone.
    #[staticmethod]
    fn create_default(variable_count: usize) -> Self {
        Self(Prior::vague(variable_count))
    }

    /// The marginal prior of the given columns along the given trends. `None` stands for one that is not covered.
    fn select(&self, column_indices: Vec<Option<usize>>, trend_indices: Vec<Option<usize>>) -> PyResult<Self> {
        match column_indices.iter().flatten().find(|&&index| index >= self.0.columns.len()) {
            Some(index) => Err(PyIndexError::new_err(format!("the prior has no column {index}"))),
            None => Ok(Self(self.0.select(&column_indices, &trend_indices))),
        }
    }

    /// For each column, the number of sites from which it was learned.
    #[getter]
    fn site_counts(&self) -> Vec<usize> {
        self.0.columns.iter().map(|column| column.site_count).collect()
    }

    /// For each column, the typical level of a site, if it is known.
    #[getter]
    fn levels(&self) -> Vec<Option<f64>> {
        self.0.columns.iter().map(|column| Some(column.constant_line.as_ref()?.level)).collect()
    }

    /// The maximum number of cosine terms in a site's mean.
    #[getter]
    fn max_cosine_count(&self) -> usize {
        self.0.model.max_cosine_count
    }

    fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("a prior has only string keys")
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.to_json(),)
    }

    fn __repr__(&self) -> String {
        format!("MixturePrior('{}')", self.to_json())
    }
}
