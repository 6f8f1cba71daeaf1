//! The Gaussian process's smoother and likelihood.
//!
//! A fit makes hundreds of these calls, each of microseconds to a fraction of a second, and Python handles signals
//! between them. So they run on the calling thread: starting a pool would cost more than a small call does.

use geosieve::Error;
use geosieve::gp::likelihood::{self, Cavity};
use geosieve::gp::smoother::{self, Kernel, Sites};
use numpy::ndarray::arr2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::runtime::to_py_err;

type InputArray<'py> = PyReadonlyArray1<'py, f64>;
type OutputArray = Py<PyArray1<f64>>;

/// The fields of `smoother::Smoothed`.
#[pyclass(frozen, get_all, module = "geosieve._core.gp")]
struct Smoothed {
    mean: OutputArray,
    variance: OutputArray,
    log_evidence: f64,
    gradient: OutputArray,
    information: Py<PyArray2<f64>>,
    disturbance: OutputArray,
    expected_disturbance: OutputArray,
}

/// The fields of `likelihood::TiltedMoments` for each point, except that `log_density` is ln P_mix(y).
#[pyclass(frozen, get_all, module = "geosieve._core.gp")]
struct TiltedMoments {
    probability: OutputArray,
    log_density: OutputArray,
    site_variance: OutputArray,
    g_score: OutputArray,
    g_information: OutputArray,
}

#[pyfunction]
#[pyo3(signature = (*, x, site_mean, site_precision, roughness, jump_variance, order, length, variance, offset_variance))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
fn smooth(
    py: Python<'_>,
    x: InputArray<'_>,
    site_mean: InputArray<'_>,
    site_precision: InputArray<'_>,
    roughness: Option<InputArray<'_>>,
    jump_variance: Option<InputArray<'_>>,
    order: usize,
    length: f64,
    variance: f64,
    offset_variance: f64,
) -> PyResult<Smoothed> {
    let sites = Sites {
        x: x.as_slice()?,
        mean: site_mean.as_slice()?,
        precision: site_precision.as_slice()?,
        roughness: roughness.as_ref().map(InputArray::as_slice).transpose()?,
        jump_variance: jump_variance.as_ref().map(InputArray::as_slice).transpose()?,
    };
    let kernel = Kernel { order, length, variance, offset_variance };
    let output = py.detach(|| smoother::smooth(kernel, sites)).map_err(to_py_err)?;
    Ok(Smoothed {
        mean: output.mean.into_pyarray(py).unbind(),
        variance: output.variance.into_pyarray(py).unbind(),
        log_evidence: output.log_evidence,
        gradient: PyArray1::from_slice(py, &output.gradient).unbind(),
        information: arr2(&output.information).into_pyarray(py).unbind(),
        disturbance: output.disturbance.into_pyarray(py).unbind(),
        expected_disturbance: output.expected_disturbance.into_pyarray(py).unbind(),
    })
}

#[pyfunction]
#[pyo3(signature = (
    *, residual, f_variance, g_mean, g_variance, h_variance, log_outlier_density, outlier_weight, noise_floor
))]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
fn integrate_likelihood(
    py: Python<'_>,
    residual: InputArray<'_>,
    f_variance: InputArray<'_>,
    g_mean: InputArray<'_>,
    g_variance: InputArray<'_>,
    h_variance: InputArray<'_>,
    log_outlier_density: InputArray<'_>,
    outlier_weight: f64,
    noise_floor: InputArray<'_>,
) -> PyResult<TiltedMoments> {
    let residual = residual.as_slice()?;
    let point_count = residual.len();
    let f_variance = get_slice("f_variance", &f_variance, point_count)?;
    let g_mean = get_slice("g_mean", &g_mean, point_count)?;
    let g_variance = get_slice("g_variance", &g_variance, point_count)?;
    let h_variance = get_slice("h_variance", &h_variance, point_count)?;
    let log_outlier_density = get_slice("log_outlier_density", &log_outlier_density, point_count)?;
    let noise_floor = get_slice("noise_floor", &noise_floor, point_count)?;
    let log_inlier_weight = (-outlier_weight).ln_1p();
    let log_prior_odds = outlier_weight.ln() - log_inlier_weight;
    let [mut probability, mut log_density, mut site_variance, mut g_score, mut g_information] =
        std::array::from_fn(|_| Vec::with_capacity(point_count));
    py.detach(|| {
        for i in 0..point_count {
            let cavity = Cavity {
                residual: residual[i],
                f_variance: f_variance[i],
                g_mean: g_mean[i],
                g_variance: g_variance[i],
                h_variance: h_variance[i],
                log_outlier_weight: log_outlier_density[i] + log_prior_odds,
            };
            let moments = likelihood::integrate_likelihood(&cavity, noise_floor[i]);
            probability.push(moments.probability);
            log_density.push(moments.log_density + log_inlier_weight);
            site_variance.push(moments.site_variance);
            g_score.push(moments.g_score);
            g_information.push(moments.g_information);
        }
    });
    Ok(TiltedMoments {
        probability: probability.into_pyarray(py).unbind(),
        log_density: log_density.into_pyarray(py).unbind(),
        site_variance: site_variance.into_pyarray(py).unbind(),
        g_score: g_score.into_pyarray(py).unbind(),
        g_information: g_information.into_pyarray(py).unbind(),
    })
}

fn get_slice<'a>(name: &str, array: &'a InputArray<'_>, expected_length: usize) -> PyResult<&'a [f64]> {
    let slice = array.as_slice()?;
    if slice.len() != expected_length {
        let message = format!("{name} must have the length of residual, {expected_length}; got {}", slice.len());
        return Err(to_py_err(Error::Input(message)));
    }
    Ok(slice)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Smoothed>()?;
    module.add_class::<TiltedMoments>()?;
    module.add_function(wrap_pyfunction!(smooth, module)?)?;
    module.add_function(wrap_pyfunction!(integrate_likelihood, module)?)
}
