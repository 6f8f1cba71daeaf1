//! The method of Xiao & He on many groups of rows at once. `_core/mahalanobis.pyi` gives the shape of each array.

use std::collections::BTreeMap;

use geosieve::mahalanobis::{
    BUS_MAX_VARIABLES, Bounds, Detection, KEPT_DRAW_COUNT, MAX_VARIABLES, Model, Sampler, Statistics, detect,
};
use geosieve::random::stream;
use geosieve::subset::{CHAIN_LENGTH, Level, Settings};
use geosieve::{Control, Error};
use numpy::ndarray::{Array, ArrayView1, ArrayView2, ArrayView3};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use rand::Rng;
use rayon::prelude::*;

use crate::runtime::{run, to_py_err};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GroupArrays<'py> {
    rows: PyReadonlyArray2<'py, f64>,
    group_offsets: PyReadonlyArray1<'py, usize>,
    factors: PyReadonlyArray3<'py, f64>,
    is_variable_used: PyReadonlyArray2<'py, bool>,
    lower_bounds: PyReadonlyArray3<'py, f64>,
    upper_bounds: PyReadonlyArray3<'py, f64>,
    stream_keys: PyReadonlyArray1<'py, u64>,
    draw_counts: PyReadonlyArray1<'py, usize>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct BusSettings {
    samples_per_level: usize,
    p0: f64,
}

impl BusSettings {
    fn with_seed(&self, seed: u64) -> Settings {
        Settings { samples_per_level: self.samples_per_level, p0: self.p0, seed }
    }
}

/// One entry of `Result.diagnostics["levels"]`.
#[derive(IntoPyObject)]
struct LevelRecord {
    threshold: f64,
    probability: f64,
    samples: usize,
    moves: usize,
    acceptance: f64,
    correlation: f64,
}

impl From<&Level> for LevelRecord {
    fn from(level: &Level) -> Self {
        Self {
            threshold: level.threshold,
            probability: level.probability,
            samples: level.sample_count,
            moves: level.moves_per_sample,
            acceptance: level.acceptance_rate,
            correlation: level.correlation,
        }
    }
}

#[derive(IntoPyObject)]
struct KeptDraws<'py> {
    beta: Bound<'py, PyArray1<f64>>,
    sigma: Bound<'py, PyArray1<f64>>,
}

#[derive(IntoPyObject)]
struct SamplerFailure {
    is_convergence_failure: bool,
    cause: String,
}

#[derive(IntoPyObject)]
struct SamplerStatistics<'py> {
    max_log_likelihood: Bound<'py, PyArray1<f64>>,
    log_evidence: Bound<'py, PyArray1<f64>>,
    log_evidence_error: Bound<'py, PyArray1<f64>>,
    draw_count: Bound<'py, PyArray1<f64>>,
    effective_draw_count: Bound<'py, PyArray1<f64>>,
    evaluation_count: Bound<'py, PyArray1<f64>>,
}

#[derive(IntoPyObject)]
struct SamplerOutput<'py> {
    row_probability: Bound<'py, PyArray1<f64>>,
    cell_share: Bound<'py, PyArray2<f64>>,
    statistics: SamplerStatistics<'py>,
    levels_by_group: BTreeMap<usize, Vec<LevelRecord>>,
    draws_by_group: BTreeMap<usize, KeptDraws<'py>>,
    failure_by_group: BTreeMap<usize, SamplerFailure>,
}

/// Views of [`GroupArrays`], which the worker threads can share.
struct Groups<'a> {
    rows: ArrayView2<'a, f64>,
    offsets: ArrayView1<'a, usize>,
    factors: ArrayView3<'a, f64>,
    is_variable_used: ArrayView2<'a, bool>,
    lower_bounds: ArrayView3<'a, f64>,
    upper_bounds: ArrayView3<'a, f64>,
}

impl Groups<'_> {
    fn list_variables(&self, group: usize) -> Vec<usize> {
        (0..self.is_variable_used.ncols()).filter(|&j| self.is_variable_used[[group, j]]).collect()
    }

    /// The model and the rows of one group, restricted to the variables that it uses.
    fn build_model(&self, group: usize) -> geosieve::Result<(Model, Vec<f64>)> {
        let term_count = self.rows.ncols() - self.is_variable_used.ncols();
        let variables = self.list_variables(group);
        let columns: Vec<usize> = (0..term_count).chain(variables.iter().map(|j| term_count + j)).collect();
        let row_range = self.offsets[group]..self.offsets[group + 1];
        let rows = row_range.clone().flat_map(|n| columns.iter().map(move |&j| self.rows[[n, j]])).collect();
        let factor = columns.iter().flat_map(|&i| columns.iter().map(move |&j| self.factors[[group, i, j]])).collect();
        let select_bounds = |row_indices: &[usize]| {
            let get_pair = |i, j| (self.lower_bounds[[group, i, j]], self.upper_bounds[[group, i, j]]);
            row_indices.iter().flat_map(|&i| variables.iter().map(move |&j| get_pair(i, j))).collect()
        };
        let (term_columns, variable_columns) = columns.split_at(term_count);
        let bounds = Bounds { beta: select_bounds(term_columns), cholesky: select_bounds(variable_columns) };
        let statistics = Statistics { row_count: row_range.len(), term_count, variable_count: variables.len(), factor };
        Ok((Model::new(statistics, &bounds)?, rows))
    }

    /// Copies the groups' outcomes into arrays, which hold NaN for a group that failed or has no outcome.
    fn collect_output<'py>(
        &self,
        py: Python<'py>,
        outcomes: Vec<(usize, geosieve::Result<Detection>)>,
    ) -> SamplerOutput<'py> {
        let (group_count, variable_count) = self.is_variable_used.dim();
        let collect_statistic = |get_value: fn(&Detection) -> f64| {
            let mut values = vec![f64::NAN; group_count];
            for (group, outcome) in &outcomes {
                values[*group] = outcome.as_ref().map_or(f64::NAN, get_value);
            }
            values.into_pyarray(py)
        };
        let statistics = SamplerStatistics {
            max_log_likelihood: collect_statistic(|detection| detection.max_log_likelihood),
            log_evidence: collect_statistic(|detection| detection.log_evidence),
            log_evidence_error: collect_statistic(|detection| detection.log_evidence_error),
            draw_count: collect_statistic(|detection| detection.draw_count as f64),
            effective_draw_count: collect_statistic(|detection| detection.effective_draw_count),
            evaluation_count: collect_statistic(|detection| detection.evaluation_count as f64),
        };

        let mut row_probability = vec![f64::NAN; self.rows.nrows()];
        let mut cell_share = Array::from_elem((self.rows.nrows(), variable_count), f64::NAN);
        let mut levels_by_group = BTreeMap::new();
        let mut draws_by_group = BTreeMap::new();
        let mut failure_by_group = BTreeMap::new();
        for (group, outcome) in outcomes {
            let detection = match outcome {
                Ok(detection) => detection,
                Err(error) => {
                    let is_convergence_failure = matches!(error, Error::Convergence(_));
                    failure_by_group.insert(group, SamplerFailure { is_convergence_failure, cause: error.to_string() });
                    continue;
                }
            };
            let (first_row, variables) = (self.offsets[group], self.list_variables(group));
            row_probability[first_row..self.offsets[group + 1]].copy_from_slice(&detection.row_probability);
            for (n, shares) in detection.cell_share.chunks(variables.len()).enumerate() {
                variables.iter().zip(shares).for_each(|(&j, &share)| cell_share[[first_row + n, j]] = share);
            }
            if !detection.levels.is_empty() {
                levels_by_group.insert(group, detection.levels.iter().map(LevelRecord::from).collect());
            }
            if !detection.beta.is_empty() {
                let (beta, sigma) = (detection.beta.into_pyarray(py), detection.sigma.into_pyarray(py));
                draws_by_group.insert(group, KeptDraws { beta, sigma });
            }
        }
        SamplerOutput {
            row_probability: row_probability.into_pyarray(py),
            cell_share: cell_share.into_pyarray(py),
            statistics,
            levels_by_group,
            draws_by_group,
            failure_by_group,
        }
    }
}

/// Raises `DataError` if a setting is out of range.
#[pyfunction]
fn validate_bus_settings(settings: BusSettings) -> PyResult<()> {
    settings.with_seed(0).validate().map_err(to_py_err)
}

/// The lower triangular factor T of each group's cross-product matrix.
#[pyfunction]
#[pyo3(signature = (*, rows, group_offsets, term_count, thread_count))]
fn compute_factors<'py>(
    py: Python<'py>,
    rows: PyReadonlyArray2<f64>,
    group_offsets: PyReadonlyArray1<usize>,
    term_count: usize,
    thread_count: Option<usize>,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let width = rows.as_array().ncols();
    let rows = rows.as_array();
    let rows = rows.as_standard_layout();
    let values = rows.as_slice().expect("an array in standard layout is contiguous");
    let group_offsets = group_offsets.as_slice()?;
    let factors = run(py, thread_count, None, |control| {
        let reduce_group = |range: &[usize]| {
            Statistics::new(&values[range[0] * width..range[1] * width], term_count, width - term_count, control)
        };
        let groups = group_offsets.par_windows(2).map(reduce_group).collect::<Result<Vec<_>, _>>()?;
        Ok(Array::from_shape_fn((groups.len(), width, width), |(group, i, j)| groups[group].factor[i * width + j]))
    })?;
    Ok(factors.into_pyarray(py))
}

/// Runs the detection on every group that uses a variable. A failure of one group does not stop the others.
#[pyfunction]
#[pyo3(signature = (arrays, *, bus_settings, return_draws, seed, thread_count, progress))]
fn sample_groups<'py>(
    py: Python<'py>,
    arrays: GroupArrays<'py>,
    bus_settings: Option<BusSettings>,
    return_draws: bool,
    seed: u64,
    thread_count: Option<usize>,
    progress: Option<&Bound<'py, PyAny>>,
) -> PyResult<SamplerOutput<'py>> {
    let groups = Groups {
        rows: arrays.rows.as_array(),
        offsets: arrays.group_offsets.as_array(),
        factors: arrays.factors.as_array(),
        is_variable_used: arrays.is_variable_used.as_array(),
        lower_bounds: arrays.lower_bounds.as_array(),
        upper_bounds: arrays.upper_bounds.as_array(),
    };
    let (stream_keys, draw_counts) = (arrays.stream_keys.as_array(), arrays.draw_counts.as_array());
    let create_sampler =
        |seed| bus_settings.as_ref().map_or(Sampler::Exact { seed }, |settings| Sampler::Bus(settings.with_seed(seed)));
    let active_groups: Vec<usize> =
        (0..stream_keys.len()).filter(|&group| !groups.list_variables(group).is_empty()).collect();

    let sample_group = |group: usize, control: &Control| {
        let (model, rows) = groups.build_model(group)?;
        let sampler = create_sampler(stream(seed, &[stream_keys[group]]).next_u64());
        detect(&model, &rows, &sampler, draw_counts[group], return_draws, control)
    };
    let outcomes = run(py, thread_count, progress, |control| {
        control.plan(
            active_groups.iter().map(|&group| create_sampler(seed).count_progress_steps(draw_counts[group])).sum(),
        );
        let outcomes = active_groups.par_iter().with_max_len(8).map(|&group| {
            control.check()?;
            Ok((group, sample_group(group, control)))
        });
        let outcomes = outcomes.collect::<geosieve::Result<Vec<_>>>();
        // A stop request is the caller's error, and not a failure of the group that saw it.
        control.check().and(outcomes)
    })?;
    Ok(groups.collect_output(py, outcomes))
}

/// Adds this file's functions and limits to the module.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_VARIABLES", MAX_VARIABLES)?;
    module.add("BUS_MAX_VARIABLES", BUS_MAX_VARIABLES)?;
    module.add("KEPT_CHAIN_COUNT", KEPT_DRAW_COUNT / CHAIN_LENGTH)?;
    module.add("CHAIN_LENGTH", CHAIN_LENGTH)?;
    module.add_function(wrap_pyfunction!(validate_bus_settings, module)?)?;
    module.add_function(wrap_pyfunction!(compute_factors, module)?)?;
    module.add_function(wrap_pyfunction!(sample_groups, module)?)
}
