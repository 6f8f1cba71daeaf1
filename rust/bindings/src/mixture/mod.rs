//! The cell-wise mixture.

mod input;
mod output;
mod prior;
mod resolution;

use geosieve::mixture::{self, PoolingSettings, Prior};
use pyo3::prelude::*;

use self::input::{InputContext, ModelInput};
use self::output::{MixtureOutput, OutputShape};
use self::prior::MixturePrior;
use crate::runtime::run;

/// The fields of `geosieve.SamplerSettings`.
#[derive(FromPyObject)]
struct SamplerSettings {
    burn_in_sweeps: usize,
    min_sweeps: usize,
    tolerance: f32,
    max_sweeps: usize,
    max_cell_updates: usize,
    min_row_updates_with_outlier: usize,
}

/// The prior that the groups share.
#[pyfunction]
#[pyo3(signature = (model_input, context, *, thread_count, progress))]
fn learn_prior(
    py: Python<'_>,
    model_input: ModelInput<'_>,
    context: InputContext<'_>,
    thread_count: Option<usize>,
    progress: Option<&Bound<'_, PyAny>>,
) -> PyResult<MixturePrior> {
    let arrays = model_input.to_row_major(&context)?;
    let (sites, initial) = (arrays.split()?, Prior::for_pooling(arrays.y.ncols()));
    let settings = PoolingSettings::default();
    run(py, thread_count, progress, |control| mixture::learn_prior(&sites, &initial, &settings, control))
        .map(MixturePrior)
}

/// The posterior of every group.
#[pyfunction]
#[pyo3(signature = (model_input, context, prior, settings, *, draw_count, seed, thread_count, progress))]
#[expect(clippy::too_many_arguments, reason = "they are keyword arguments in Python")]
fn assess_groups<'py>(
    py: Python<'py>,
    model_input: ModelInput<'py>,
    context: InputContext<'py>,
    prior: &MixturePrior,
    settings: SamplerSettings,
    draw_count: usize,
    seed: u64,
    thread_count: Option<usize>,
    progress: Option<&Bound<'py, PyAny>>,
) -> PyResult<MixtureOutput<'py>> {
    let arrays = model_input.to_row_major(&context)?;
    let sites = arrays.split()?;
    let settings = mixture::SamplerSettings {
        seed,
        burn_in: settings.burn_in_sweeps,
        sweeps: settings.min_sweeps,
        tolerance: settings.tolerance,
        max_sweeps: settings.max_sweeps,
        max_cell_updates: settings.max_cell_updates,
        min_row_updates_with_outlier: settings.min_row_updates_with_outlier,
        draws: draw_count,
    };
    let assessments = run(py, thread_count, progress, |control| mixture::assess(&sites, &prior.0, &settings, control))?;
    let shape = OutputShape { variable_count: arrays.y.ncols(), trend_count: arrays.trend.ncols(), draw_count };
    Ok(MixtureOutput::new(py, &sites, &assessments, shape))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(resolution::find_intervals, module)?)?;
    module.add_class::<MixturePrior>()?;
    module.add_function(wrap_pyfunction!(assess_groups, module)?)?;
    module.add_function(wrap_pyfunction!(learn_prior, module)?)
}
