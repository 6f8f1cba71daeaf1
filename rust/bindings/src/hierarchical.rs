//! `geosieve._core.hierarchical`: the model of logged ground.

use std::collections::BTreeMap;

use geosieve::hierarchical::input::{Cell, Input, Observation, Specimen};
use geosieve::hierarchical::parameters::{
    Component, DISTANCE_COUNT, DISTANCE_NAMES, HOLE_SCALE, KEY_NAMES, Parameters, Quantity, SITE_SCALE,
};
use geosieve::hierarchical::{self, CellScore, training};
use geosieve::mixture::outlier_density::COMPONENT_COUNT;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::run;

type FloatArray<'py> = Bound<'py, PyArray1<f64>>;

/// The attributes of `models.hierarchical.inputs.GroundInput`.
#[derive(FromPyObject)]
struct InputArrays<'py> {
    site: PyReadonlyArray1<'py, i64>,
    hole: PyReadonlyArray1<'py, i64>,
    sample: PyReadonlyArray1<'py, i64>,
    stratum: PyReadonlyArray1<'py, i64>,
    description: PyReadonlyArray1<'py, i64>,
    specimen_description: PyReadonlyArray1<'py, i64>,
    sample_type: PyReadonlyArray1<'py, i64>,
    depth: PyReadonlyArray1<'py, f64>,
    elevation: PyReadonlyArray1<'py, f64>,
    easting: PyReadonlyArray1<'py, f64>,
    northing: PyReadonlyArray1<'py, f64>,
    layer_top: PyReadonlyArray1<'py, f64>,
    layer_base: PyReadonlyArray1<'py, f64>,
    row_index: PyReadonlyArray1<'py, i64>,
    quantity_index: PyReadonlyArray1<'py, i64>,
    test_type: PyReadonlyArray1<'py, i64>,
    value: PyReadonlyArray1<'py, f64>,
    bound_side: PyReadonlyArray1<'py, i64>,
    texts: Vec<String>,
}

/// The arrays as slices, which must all have `length` entries.
fn get_slices<'a, T: numpy::Element, const N: usize>(
    arrays: [&'a PyReadonlyArray1<'_, T>; N],
    length: usize,
) -> PyResult<[&'a [T]; N]> {
    let mut slices: [&[T]; N] = [&[]; N];
    for (slice, array) in slices.iter_mut().zip(arrays) {
        *slice = array.as_slice()?;
        if slice.len() != length {
            return Err(PyValueError::new_err(format!("expected an array of length {length}, not {}", slice.len())));
        }
    }
    Ok(slices)
}

impl InputArrays<'_> {
    fn convert(self) -> PyResult<Input> {
        let (row_count, cell_count) = (self.site.as_slice()?.len(), self.value.as_slice()?.len());
        let [site, hole, sample, stratum] =
            get_slices([&self.site, &self.hole, &self.sample, &self.stratum], row_count)?;
        let [description, specimen_description, sample_type] =
            get_slices([&self.description, &self.specimen_description, &self.sample_type], row_count)?;
        let [depth, elevation, easting, northing, layer_top, layer_base] = get_slices(
            [&self.depth, &self.elevation, &self.easting, &self.northing, &self.layer_top, &self.layer_base],
            row_count,
        )?;
        let [row_index, quantity_index, test_type, bound_side] =
            get_slices([&self.row_index, &self.quantity_index, &self.test_type, &self.bound_side], cell_count)?;
        let specimens = (0..row_count).map(|row| Specimen {
            site: site[row],
            hole: hole[row],
            sample: sample[row],
            stratum: stratum[row],
            description: description[row],
            specimen_description: specimen_description[row],
            sample_type: sample_type[row],
            depth: depth[row],
            elevation: elevation[row],
            easting: easting[row],
            northing: northing[row],
            layer_top: layer_top[row],
            layer_base: layer_base[row],
        });
        let cells = self.value.as_slice()?.iter().enumerate().map(|(index, &value)| Cell {
            specimen_index: row_index[index] as usize,
            quantity: quantity_index[index] as usize,
            test_type: test_type[index],
            value,
            observation: match bound_side[index] {
                _ if value.is_nan() => Observation::Unknown,
                0 => Observation::Exact,
                1.. => Observation::LowerBound,
                _ => Observation::UpperBound,
            },
        });
        Ok(Input { specimens: specimens.collect(), cells: cells.collect(), texts: self.texts })
    }
}

/// The attributes of `models.hierarchical.parameters.QuantityParameters`.
#[derive(FromPyObject)]
struct QuantityFields {
    family: usize,
    log_offset: Option<f64>,
    unit_factors: Vec<f64>,
    typical_std: f64,
    variance_factor: f64,
    variance_weight: f64,
    tail_probability: f64,
    tail_mean: f64,
    tail_std: f64,
}

/// The attributes of `models.hierarchical.parameters.Parameters`.
#[derive(FromPyObject)]
struct ParameterFields<'py> {
    quantities: Vec<QuantityFields>,
    terms: Vec<String>,
    coefficients: PyReadonlyArray3<'py, f64>,
    component_keys: Vec<Vec<String>>,
    covariances: PyReadonlyArray3<'py, f64>,
    decay_rates: PyReadonlyArray2<'py, f64>,
    degrees_of_freedom: f64,
    error_rate: f64,
    error_weights: [f64; COMPONENT_COUNT],
    max_block_size: usize,
}

/// The key that belongs to a cell, not to its specimen.
const TEST_KEY: &str = "test";

impl ParameterFields<'_> {
    fn convert(self) -> PyResult<Parameters> {
        let (covariances, decay_rates) = (self.covariances.as_array(), self.decay_rates.as_array());
        if decay_rates.dim() != (self.component_keys.len(), DISTANCE_COUNT)
            || covariances.dim().0 != decay_rates.nrows()
        {
            return Err(PyValueError::new_err("`covariances` and `decay_rates` must match `component_keys`"));
        }
        let components = self.component_keys.iter().zip(covariances.outer_iter()).zip(decay_rates.outer_iter()).map(
            |((keys, covariance), rates)| Component {
                // An unknown key gets an index that `Parameters::validate` refuses.
                key_indices: (keys.iter().filter(|key| *key != TEST_KEY))
                    .map(|key| KEY_NAMES.iter().position(|name| name == key).unwrap_or(usize::MAX))
                    .collect(),
                requires_same_test: keys.iter().any(|key| key == TEST_KEY),
                decay_rates: std::array::from_fn(|index| rates[index]),
                scale_index: match keys.first().map(String::as_str) {
                    Some("hole" | "layer" | "sample" | "specimen") => HOLE_SCALE,
                    _ => SITE_SCALE,
                },
                covariance: covariance.iter().copied().collect(),
            },
        );
        let quantities = self.quantities.into_iter().map(|fields| Quantity {
            family: fields.family,
            offset: fields.log_offset,
            unit_factors: fields.unit_factors,
            typical_std: fields.typical_std,
            variance_factor: fields.variance_factor,
            variance_weight: fields.variance_weight,
            tail_probability: fields.tail_probability,
            tail_mean: fields.tail_mean,
            tail_std: fields.tail_std,
        });
        Ok(Parameters {
            quantities: quantities.collect(),
            terms: self.terms,
            coefficients: self.coefficients.as_slice()?.to_vec(),
            components: components.collect(),
            degrees_of_freedom: self.degrees_of_freedom,
            error_rate: self.error_rate,
            error_weights: self.error_weights,
            max_block_size: self.max_block_size,
        })
    }
}

#[derive(IntoPyObject)]
struct ScoreArrays<'py> {
    probability: FloatArray<'py>,
    mean: FloatArray<'py>,
    variance: FloatArray<'py>,
    variance_ratio: FloatArray<'py>,
    prior_mean: FloatArray<'py>,
    unit_factor: FloatArray<'py>,
    anomaly_index: Bound<'py, PyArray1<i64>>,
    anomaly_probability: FloatArray<'py>,
    anomaly_log_ratio: FloatArray<'py>,
}

/// Scores every cell.
#[pyfunction]
#[pyo3(signature = (ground_input, parameters, *, thread_count=None, progress=None))]
fn score_cells<'py>(
    py: Python<'py>,
    ground_input: InputArrays<'py>,
    parameters: ParameterFields<'py>,
    thread_count: Option<usize>,
    progress: Option<&Bound<'py, PyAny>>,
) -> PyResult<ScoreArrays<'py>> {
    let (input, parameters) = (ground_input.convert()?, parameters.convert()?);
    let scores = run(py, thread_count, progress, |control| hierarchical::score_cells(input, &parameters, control))?;
    let collect = |get_field: fn(&CellScore) -> f64| PyArray1::from_iter(py, scores.iter().map(get_field));
    Ok(ScoreArrays {
        probability: collect(|score| score.probability),
        mean: collect(|score| score.prediction.mean),
        variance: collect(|score| score.prediction.variance),
        variance_ratio: collect(|score| score.variance_ratio),
        prior_mean: collect(|score| score.prior_mean),
        unit_factor: collect(|score| score.unit_error.map_or(1.0, |error| error.factor)),
        anomaly_index: PyArray1::from_iter(
            py,
            scores.iter().map(|score| score.anomaly.map_or(-1, |anomaly| anomaly.first_cell_index as i64)),
        ),
        anomaly_probability: collect(|score| score.anomaly.map_or(0.0, |anomaly| anomaly.probability)),
        anomaly_log_ratio: collect(|score| score.anomaly.map_or(0.0, |anomaly| anomaly.log_ratio)),
    })
}

/// Every regression term of the input, with the number of sites in which each quantity has it.
#[pyfunction]
fn count_terms(
    py: Python<'_>,
    ground_input: InputArrays<'_>,
    quantity_count: usize,
) -> PyResult<BTreeMap<String, Vec<u32>>> {
    let input = ground_input.convert()?;
    run(py, Some(1), None, |_| training::count_terms(input, quantity_count))
}

#[derive(IntoPyObject)]
struct GradientArrays<'py> {
    log_likelihood: f64,
    coefficients: FloatArray<'py>,
    covariances: FloatArray<'py>,
    decay_rates: FloatArray<'py>,
    shapes: FloatArray<'py>,
}

/// Sites that are parsed once, for many evaluations of the gradient.
#[pyclass(frozen, module = "geosieve._core.hierarchical")]
struct TrainingSet(training::TrainingSet);

#[pymethods]
impl TrainingSet {
    #[new]
    fn new(py: Python<'_>, ground_input: InputArrays<'_>, parameters: ParameterFields<'_>) -> PyResult<Self> {
        let (input, parameters) = (ground_input.convert()?, parameters.convert()?);
        run(py, None, None, |_| training::TrainingSet::new(input, &parameters)).map(Self)
    }

    /// The indices of the cells of each block.
    fn get_blocks(&self) -> Vec<Vec<usize>> {
        self.0.get_blocks().to_vec()
    }

    /// The gradient of the log marginal likelihood of these blocks, as flat arrays.
    #[pyo3(signature = (parameters, block_indices, *, thread_count=None))]
    fn compute_gradient<'py>(
        &self,
        py: Python<'py>,
        parameters: ParameterFields<'py>,
        block_indices: Vec<usize>,
        thread_count: Option<usize>,
    ) -> PyResult<GradientArrays<'py>> {
        let parameters = parameters.convert()?;
        let gradient = run(py, thread_count, None, |_| self.0.compute_gradient(&parameters, &block_indices))?;
        Ok(GradientArrays {
            log_likelihood: gradient.log_likelihood,
            coefficients: gradient.coefficients.into_pyarray(py),
            covariances: gradient.covariances.into_pyarray(py),
            decay_rates: gradient.decay_rates.into_pyarray(py),
            shapes: gradient.shapes.into_pyarray(py),
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DISTANCE_NAMES", DISTANCE_NAMES)?;
    module.add_class::<TrainingSet>()?;
    module.add_function(wrap_pyfunction!(count_terms, module)?)?;
    module.add_function(wrap_pyfunction!(score_cells, module)?)
}
