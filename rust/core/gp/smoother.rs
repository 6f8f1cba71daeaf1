//! Gaussian-process regression along one sorted input in O(n), by Kalman filtering and de Jong's (1989) smoother.

use fearless_simd::{Level, dispatch, f64x4, prelude::*};
use fearless_simd_macros::simd;

use super::matern::{Decay, Matrix, Transition, Vector};
use crate::{Error, Result};

/// The step of the forward differences in the logarithm of a hyperparameter.
const FINITE_DIFFERENCE_STEP: f64 = 1e-4;

/// A zero-mean prior: a Matérn process plus a constant.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// The smoothness ν is `order` − ½, with `order` 1, 2 or 4.
    pub order: usize,
    /// The distance over which the correlation's exponential factor falls by e, that is ℓ/√(2ν).
    pub length: f64,
    /// The variance of the Matérn process.
    pub variance: f64,
    /// The variance of the constant.
    pub offset_variance: f64,
}

/// Observations N(`mean`, 1/`precision`) of the process at ascending `x`. A precision of zero observes nothing.
#[derive(Debug, Clone, Copy)]
pub struct Sites<'a> {
    pub x: &'a [f64],
    pub mean: &'a [f64],
    pub precision: &'a [f64],
    /// A factor on the variance of the process noise in the interval before each point. `None` is a stationary process.
    pub roughness: Option<&'a [f64]>,
    /// The variance of a step in the constant, in the interval before each point.
    pub jump_variance: Option<&'a [f64]>,
}

/// The posterior of the process, and the derivatives for its hyperparameters.
#[derive(Debug, Default)]
pub struct Smoothed {
    /// The mean at each point, given every site but its own.
    pub mean: Vec<f64>,
    /// The variance at each point, given every site but its own.
    pub variance: Vec<f64>,
    /// ln p(values), less the terms that do not depend on the kernel.
    pub log_evidence: f64,
    /// The gradient of `log_evidence` in (ln length, ½ ln variance).
    pub gradient: [f64; 2],
    /// The information matrix for the same two parameters (Harvey 1989, section 3.4.5).
    pub information: [[f64; 2]; 2],
    /// For each interval, the squared size of its estimated process noise, rᵀQr. Empty without `roughness`.
    pub disturbance: Vec<f64>,
    /// The expectation of `disturbance` under the prior, tr(NQ).
    pub expected_disturbance: Vec<f64>,
}

/// The leave-one-out marginals at every site, and the log evidence with its derivatives.
pub fn smooth(kernel: Kernel, sites: Sites<'_>) -> Result<Smoothed> {
    let n = sites.x.len();
    if [Some(sites.mean), Some(sites.precision), sites.roughness, sites.jump_variance]
        .iter()
        .flatten()
        .any(|a| a.len() != n)
    {
        return Err(Error::Input(
            "site_mean, site_precision, roughness and jump_variance must have the length of x".into(),
        ));
    }
    if !sites.x.is_sorted() {
        return Err(Error::Input("x must be sorted and free of NaN".into()));
    }
    match kernel.order {
        1 => Ok(run_smoother::<2>(kernel, sites)),
        2 => Ok(run_smoother::<3>(kernel, sites)),
        4 => Ok(run_smoother::<5>(kernel, sites)),
        order => Err(Error::Input(format!("the order of a Matérn kernel must be 1, 2 or 4; got {order}"))),
    }
}

/// Filters in SIMD lanes: an unperturbed one, one with the length perturbed, one with the amplitude perturbed, and one unused.
struct Filters<V: Simd, const S: usize> {
    mean: Vector<f64x4<V>, S>,
    covariance: Matrix<f64x4<V>, S>,
}

/// The prediction of the unperturbed filter for a point, before the update with its site.
struct Forecast<const S: usize> {
    /// The step that led to the point.
    decay: Decay<f64, S>,
    mean: f64,
    /// The covariance of the state with the process at the point.
    column: Vector<f64, S>,
    /// One over the variance of the residual.
    weight: f64,
}

impl<V: Simd, const S: usize> Filters<V, S> {
    /// Adds a step of this variance to the constant.
    #[inline(always)]
    fn add_jump(&mut self, variance: f64) {
        for (i, j) in [(0, 0), (0, S - 1), (S - 1, 0), (S - 1, S - 1)] {
            self.covariance[i][j] += variance;
        }
    }

    #[inline(always)]
    fn predict(&mut self, step: &Transition<V, S>, variance: f64x4<V>) {
        self.mean = step.decay.multiply::<false>(&self.mean);
        self.covariance = step.decay.transform_covariance::<false>(&self.covariance);
        for i in 0..S - 1 {
            for j in 0..S - 1 {
                self.covariance[i][j] += variance * step.noise[i][j];
            }
        }
        self.covariance[0][0] = self.covariance[0][0].max(0.0);
    }

    /// Conditions on a site, and returns the reciprocal of the variance of its residual.
    #[inline(always)]
    fn update(&mut self, value: f64, precision: f64) -> f64x4<V> {
        let (column, negative_residual) = (self.covariance[0], self.mean[0] - value);
        let retained_fraction = f64x4::splat(negative_residual.simd, 1.0) / (column[0] * precision + 1.0);
        let weight = retained_fraction * precision;
        for i in 0..S {
            let gain = column[i] * weight;
            self.mean[i] -= gain * negative_residual;
            for (j, &other) in column.iter().enumerate().skip(i) {
                // The first row is a product, where a difference would cancel after a precise site.
                let entry = if i == 0 { other * retained_fraction } else { self.covariance[i][j] - gain * other };
                (self.covariance[i][j], self.covariance[j][i]) = (entry, entry);
            }
        }
        weight
    }
}

fn get_interval(x: &[f64], i: usize) -> f64 {
    if i == 0 { f64::INFINITY } else { x[i] - x[i - 1] }
}

#[inline(always)]
fn dot<const S: usize>(a: &Vector<f64, S>, b: &Vector<f64, S>) -> f64 {
    (1..S).fold(a[0] * b[0], |sum, k| sum + a[k] * b[k])
}

#[inline(always)]
fn get_first_lane<V: Simd, const S: usize>(vector: &Vector<f64x4<V>, S>) -> Vector<f64, S> {
    std::array::from_fn(|k| vector[k][0])
}

fn run_smoother<const S: usize>(kernel: Kernel, sites: Sites<'_>) -> Smoothed {
    let (level, mut out) = (Level::new(), Smoothed::default());
    let forecasts = dispatch!(level, simd => run_forward_pass::<_, S>(simd, kernel, sites, &mut out));
    dispatch!(level, simd => run_backward_pass(simd, kernel, sites, &forecasts, &mut out));
    out
}

/// The forward pass. The perturbed filters give the derivatives of each point's forecast.
#[simd]
fn run_forward_pass<V: Simd, const S: usize>(
    simd: V,
    kernel: Kernel,
    sites: Sites<'_>,
    out: &mut Smoothed,
) -> Vec<Forecast<S>> {
    let zero = f64x4::splat(simd, 0.0);
    let mut filters = Filters { mean: [zero; S], covariance: [[zero; S]; S] };
    filters.add_jump(kernel.offset_variance);
    let rates = f64x4::load_array(simd, [1.0, (-FINITE_DIFFERENCE_STEP).exp(), 1.0, 1.0]) / kernel.length;
    let variances = f64x4::load_array(simd, [1.0, 1.0, (2.0 * FINITE_DIFFERENCE_STEP).exp(), 1.0]) * kernel.variance;
    let mut forecasts = Vec::with_capacity(sites.x.len());
    let (mut gradient, mut diagonal, mut mixed) = (zero, zero, 0.0);
    let (mut deviance, mut determinant) = (0.0, 1.0);
    for i in 0..sites.x.len() {
        if let Some(jump_variance) = sites.jump_variance {
            filters.add_jump(jump_variance[i]);
        }
        let step = Transition::<V, S>::new(rates * get_interval(sites.x, i));
        filters.predict(&step, variances * sites.roughness.map_or(1.0, |r| r[i]));
        let (mean, variance, column) =
            (filters.mean[0], filters.covariance[0][0], get_first_lane(&filters.covariance[0]));
        let weight = filters.update(sites.mean[i], sites.precision[i])[0];
        forecasts.push(Forecast { decay: Decay(get_first_lane(&step.decay.0)), mean: mean[0], column, weight });

        let (variance_change, mean_change, residual) =
            ((variance - variance[0]) * weight, mean - mean[0], sites.mean[i] - mean[0]);
        let squared_residual = weight * residual * residual;
        gradient += variance_change * (0.5 * (squared_residual - 1.0)) + mean_change * (weight * residual);
        diagonal += variance_change * variance_change * 0.5 + mean_change * mean_change * weight;
        mixed += 0.5 * variance_change[1] * variance_change[2] + weight * mean_change[1] * mean_change[2];
        deviance += squared_residual;
        determinant *= 1.0 + sites.precision[i] * variance[0];
        if determinant > 1e150 {
            deviance += std::mem::replace(&mut determinant, 1.0).ln();
        }
    }
    out.log_evidence = -0.5 * (deviance + determinant.ln());
    out.gradient = [gradient[1] / FINITE_DIFFERENCE_STEP, gradient[2] / FINITE_DIFFERENCE_STEP];
    out.information = [[diagonal[1], mixed], [mixed, diagonal[2]]]
        .map(|row| row.map(|sum| sum / (FINITE_DIFFERENCE_STEP * FINITE_DIFFERENCE_STEP)));
    forecasts
}

/// The backward pass. `adjoint` and `adjoint_variance` are de Jong's r and N, which summarize the later sites.
#[simd]
fn run_backward_pass<V: Simd, const S: usize>(
    simd: V,
    kernel: Kernel,
    sites: Sites<'_>,
    forecasts: &[Forecast<S>],
    out: &mut Smoothed,
) {
    let n = forecasts.len();
    (out.mean, out.variance) = (vec![0.0; n], vec![0.0; n]);
    if sites.roughness.is_some() {
        (out.disturbance, out.expected_disturbance) = (vec![0.0; n], vec![0.0; n]);
    }
    let (mut adjoint, mut adjoint_variance) = ([0.0; S], [[0.0; S]; S]);
    for (i, forecast) in forecasts.iter().enumerate().rev() {
        let residual = sites.mean[i] - forecast.mean;
        let projection: Vector<f64, S> = std::array::from_fn(|k| dot(&adjoint_variance[k], &forecast.column));
        let (explained, correction) = (dot(&projection, &forecast.column), dot(&adjoint, &forecast.column));
        let retained_fraction = 1.0 / (1.0 + sites.precision[i] * forecast.column[0]);
        // The smoothed marginal with the point's own site divided out, arranged to hold at any precision.
        let leverage = forecast.weight * explained;
        let scale = 1.0 / (1.0 + leverage);
        out.variance[i] = ((forecast.column[0] - explained * retained_fraction) * scale).max(0.0);
        out.mean[i] = forecast.mean + (correction + leverage * residual) * scale;

        adjoint[0] += forecast.weight * (residual - correction);
        for k in 1..S {
            adjoint_variance[0][k] -= forecast.weight * projection[k];
            adjoint_variance[k][0] = adjoint_variance[0][k];
        }
        adjoint_variance[0][0] += forecast.weight * (1.0 + leverage - 2.0 * projection[0]);
        if let Some(roughness) = sites.roughness {
            let step = Transition::<V, S>::new(f64x4::splat(simd, get_interval(sites.x, i) / kernel.length));
            let (mut disturbance, mut expected_disturbance) = (0.0, 0.0);
            for k in 0..S - 1 {
                let noise = get_first_lane(&step.noise[k]);
                disturbance += adjoint[k] * dot(&noise, &adjoint);
                expected_disturbance += dot(&noise, &adjoint_variance[k]);
            }
            let variance = kernel.variance * roughness[i];
            (out.disturbance[i], out.expected_disturbance[i]) =
                (variance * disturbance.max(0.0), variance * expected_disturbance.max(0.0));
        }
        adjoint = forecast.decay.multiply::<true>(&adjoint);
        adjoint_variance = forecast.decay.transform_covariance::<true>(&adjoint_variance);
    }
}
