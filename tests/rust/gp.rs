//! The Gaussian process's smoother against dense algebra, and its quadrature against closed forms and a fine grid.

use std::f64::consts::TAU;

use geosieve::gp::likelihood::{Cavity, integrate_likelihood};
use geosieve::gp::smoother::{Kernel, Sites, smooth};
use nalgebra::{DMatrix, DVector};

const X: [f64; 8] = [0.0, 0.05, 0.05, 0.2, 0.21, 0.5, 0.9, 1.0];
const MEAN: [f64; 8] = [1.0, 1.3, 1.1, 0.4, 0.5, -0.7, 0.2, 0.9];
const PRECISION: [f64; 8] = [4.0, 100.0, 0.5, 30.0, 900.0, 10.0, 1.0, 50.0];
const SITES: Sites<'static> = Sites { x: &X, mean: &MEAN, precision: &PRECISION, roughness: None, jump_variance: None };

fn make_kernel(order: usize) -> Kernel {
    Kernel { order, length: 0.15, variance: 0.7, offset_variance: 2.0 }
}

fn compute_covariance(kernel: Kernel, distance: f64) -> f64 {
    let t = distance.abs() / kernel.length;
    let polynomial = match kernel.order {
        1 => 1.0,
        2 => 1.0 + t,
        _ => 1.0 + t + 0.4 * t * t + t.powi(3) / 15.0,
    };
    kernel.variance * polynomial * (-t).exp() + kernel.offset_variance
}

fn compute_normal_density(residual: f64, variance: f64) -> f64 {
    (-0.5 * residual * residual / variance).exp() / (TAU * variance).sqrt()
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "got {actual}, expected {expected}");
}

#[test]
fn smoother_matches_dense_leave_one_out() {
    for kernel in [1, 2, 4].map(make_kernel) {
        let covariance = DMatrix::from_fn(X.len(), X.len(), |i, j| {
            compute_covariance(kernel, X[i] - X[j]) + if i == j { 1.0 / PRECISION[i] } else { 0.0 }
        });
        let log_determinant = (covariance.determinant() * PRECISION.iter().product::<f64>()).ln();
        let (inverse, mean) = (covariance.try_inverse().unwrap(), DVector::from_row_slice(&MEAN));
        let alpha = &inverse * &mean;

        let output = smooth(kernel, SITES).unwrap();
        assert_close(output.log_evidence, -0.5 * (mean.dot(&alpha) + log_determinant), 1e-8);
        for i in 0..X.len() {
            assert_close(output.mean[i], MEAN[i] - alpha[i] / inverse[(i, i)], 1e-8);
            assert_close(output.variance[i], 1.0 / inverse[(i, i)] - 1.0 / PRECISION[i], 1e-8);
        }
    }
}

#[test]
fn gradient_matches_central_differences() {
    const STEP: f64 = 1e-5;
    for kernel in [1, 2, 4].map(make_kernel) {
        let compute_log_evidence = |log_length: f64, log_amplitude: f64| {
            let (length, variance) = (kernel.length * log_length.exp(), kernel.variance * (2.0 * log_amplitude).exp());
            smooth(Kernel { length, variance, ..kernel }, SITES).unwrap().log_evidence
        };
        let gradient = smooth(kernel, SITES).unwrap().gradient;
        for (actual, (a, b)) in gradient.into_iter().zip([(STEP, 0.0), (0.0, STEP)]) {
            assert_close(actual, (compute_log_evidence(a, b) - compute_log_evidence(-a, -b)) / (2.0 * STEP), 2e-3);
        }
    }
}

#[test]
fn smoother_rejects_invalid_input() {
    let get_message = |order, sites| smooth(make_kernel(order), sites).unwrap_err().to_string();
    assert!(get_message(3, SITES).contains("got 3"));
    assert!(get_message(2, Sites { x: &MEAN, ..SITES }).contains("sorted"));
    assert!(get_message(2, Sites { roughness: Some(&X[1..]), ..SITES }).contains("length of x"));
}

#[test]
fn likelihood_matches_grid_over_log_noise() {
    const GRID_STEP: f64 = 0.005;
    for (g_variance, residual) in [0.0, 0.01, 0.3].into_iter().flat_map(|v| [0.0, 0.3, 0.6, 1.5].map(|r| (v, r))) {
        let cavity =
            Cavity { residual, f_variance: 0.004, g_mean: -2.3, g_variance, h_variance: 0.0, log_outlier_weight: -8.0 };
        let inlier_density: f64 = (-2000..3000)
            .map(|index| {
                let t = f64::from(index) * GRID_STEP;
                let variance = cavity.f_variance + (2.0 * (cavity.g_mean + g_variance.sqrt() * t)).exp();
                GRID_STEP * compute_normal_density(t, 1.0) * compute_normal_density(residual, variance)
            })
            .sum();
        let outlier_density = cavity.log_outlier_weight.exp();
        let moments = integrate_likelihood(&cavity, 1e-20);
        assert_close(moments.probability, outlier_density / (outlier_density + inlier_density), 1e-3);
        assert_close(moments.log_density, (outlier_density + inlier_density).ln(), 2e-3);
    }
}
