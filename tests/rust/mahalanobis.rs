//! The model of Xiao & He in the core. `tests/mahalanobis/` compares the probabilities with a NumPy reference.

use std::f64::consts::{SQRT_2, TAU};

use fearless_simd::{Level, dispatch, prelude::*};
use geosieve::mahalanobis::{Bounds, Detection, Model, Sampler, Statistics, detect};
use geosieve::random::stream;
use geosieve::subset::{Block, LimitState, Settings};
use geosieve::{Control, Error, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand_distr::{Distribution, StandardNormal};

fn draw_normals(seed: u64, count: usize) -> Vec<f64> {
    StandardNormal.sample_iter(stream(seed, &[])).take(count).collect()
}

/// Rows [1, x, y] in which each column is correlated with the previous one.
fn simulate_rows(seed: u64, row_count: usize, term_count: usize, variable_count: usize) -> Vec<f64> {
    let mut values = draw_normals(seed, row_count * (term_count + variable_count));
    for row in values.chunks_mut(term_count + variable_count) {
        row[0] = 1.0;
        (1..row.len()).for_each(|j| row[j] = 0.6 * row[j - 1] + 0.4 * row[j]);
    }
    values
}

fn compute_statistics(rows: &[f64], term_count: usize, variable_count: usize) -> Statistics {
    Statistics::new(rows, term_count, variable_count, &Control::default()).unwrap()
}

fn run_detection(rows: &[f64], variable_count: usize, limits: (f64, f64), sampler: Sampler) -> Result<Detection> {
    let bounds = Bounds::symmetric(2, variable_count, limits.0, limits.1);
    let model = Model::new(compute_statistics(rows, 2, variable_count), &bounds)?;
    detect(&model, rows, &sampler, 1 << 16, true, &Control::default())
}

/// Eq. 3, one row at a time.
fn compute_reference_log_likelihood(rows: &[f64], p: usize, d: usize, beta: &[f64], cholesky: &[f64]) -> f64 {
    let mut total = 0.0;
    for row in rows.chunks(p + d) {
        let mut e = Vec::new();
        for j in 0..d {
            let residual = row[p + j] - (0..p).map(|k| row[k] * beta[k * d + j]).sum::<f64>();
            e.push((residual - (0..j).map(|i| cholesky[j * d + i] * e[i]).sum::<f64>()) / cholesky[j * d + j]);
            total -= (TAU.ln() + e[j] * e[j]) / 2.0 + cholesky[j * d + j].ln();
        }
    }
    total
}

/// The limit state at `x` in the default parameterization, and then in each of the others.
fn evaluate_in_each_parameterization<S: Simd>(simd: S, model: &Model, x: &[f64]) -> Vec<f32> {
    let mut x: Vec<_> = x.iter().map(|&x| Block::splat(simd, x as f32)).collect();
    let mut workspace = model.create_workspace(simd);
    let mut current = Default::default();
    let mut values = vec![model.evaluate(simd, current, &x, &mut workspace).value.get(0)];
    for next in model.list_parameterizations(3.0) {
        model.convert(simd, current, next, &mut x, &mut workspace);
        current = next;
        values.push(model.evaluate(simd, current, &x, &mut workspace).value.get(0));
    }
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn limit_state_matches_sum_over_rows(seed: u64, p in 1..4_usize, d in 1..6_usize, extra_row_count in 3..40_usize) {
        let rows = simulate_rows(seed, p + d + extra_row_count, p, d);
        let (statistics, bounds) = (compute_statistics(&rows, p, d), Bounds::symmetric(p, d, 1.0, 1.0));
        let x: Vec<f64> = draw_normals(seed ^ 1, p * d + d * (d + 1) / 2).iter().map(|x| x / 2.0).collect();
        let mut uniforms = x.iter().map(|x| libm::erfc(-x / SQRT_2) / 2.0);
        let (mut beta, mut cholesky) = (vec![0.0; p * d], vec![0.0; d * d]);
        for j in 0..d {
            (0..p).for_each(|k| beta[k * d + j] = 1.0 - 2.0 * uniforms.next().unwrap());
            (0..j).for_each(|i| cholesky[j * d + i] = 2.0 * uniforms.next().unwrap() - 1.0);
            cholesky[j * d + j] = uniforms.next().unwrap();
        }
        let log_likelihood = compute_reference_log_likelihood(&rows, p, d, &beta, &cholesky);
        let expected = statistics.compute_max_log_likelihood() - log_likelihood;
        let model = Model::new(statistics, &bounds).unwrap();
        for level in [Level::new(), Level::baseline()] {
            for value in dispatch!(level, simd => evaluate_in_each_parameterization(simd, &model, &x)) {
                prop_assert!((f64::from(value) / expected - 1.0).abs() < 2e-3, "{} against {}", value, expected);
            }
        }
    }
}

#[test]
fn bus_matches_exact_sampler_with_wide_and_tight_bounds() {
    let rows = simulate_rows(1, 14, 2, 3);
    let [wide, tight] = [(50.0, 20.0), (1.0, 0.45)].map(|limits| {
        let exact = run_detection(&rows, 3, limits, Sampler::Exact { seed: 0 }).unwrap();
        let bus = run_detection(&rows, 3, limits, Sampler::Bus(Settings::default())).unwrap();
        assert!((bus.log_evidence - exact.log_evidence).abs() < 4.0 * bus.log_evidence_error);
        assert!(compute_max_z_score(&bus, &exact) < 4.5, "{limits:?}");
        bus
    });
    assert!(compute_max_z_score(&wide, &tight) > 10.0, "the test cannot distinguish two different posteriors");
}

/// The largest difference in any probability, divided by the upper bound of its standard error.
fn compute_max_z_score(a: &Detection, b: &Detection) -> f64 {
    let pairs = a.row_probability.iter().chain(&a.cell_share).zip(b.row_probability.iter().chain(&b.cell_share));
    let standard_error = (0.25 / a.effective_draw_count + 0.25 / b.effective_draw_count).sqrt();
    pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f64::max) / standard_error
}

#[test]
fn result_is_independent_of_thread_count() {
    let rows = simulate_rows(2, 20, 2, 3);
    for sampler in [Sampler::Exact { seed: 5 }, Sampler::Bus(Settings { samples_per_level: 3000, p0: 0.1, seed: 5 })] {
        let run_with_threads = |thread_count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            pool.install(|| run_detection(&rows, 3, (5.0, 2.0), sampler)).unwrap()
        };
        assert!(run_with_threads(1) == run_with_threads(3));
    }
}

#[test]
fn rejects_invalid_input() {
    let exact = Sampler::Exact { seed: 0 };
    let is_rejected = |outcome: Result<Detection>| matches!(outcome, Err(Error::Input(_)));
    assert!(is_rejected(run_detection(&simulate_rows(0, 5, 2, 3), 3, (5.0, 2.0), exact)));
    assert!(is_rejected(run_detection(&simulate_rows(0, 9, 2, 3), 3, (-5.0, 2.0), exact)));
    assert!(is_rejected(run_detection(
        &simulate_rows(0, 40, 2, 13),
        13,
        (5.0, 2.0),
        Sampler::Bus(Settings::default())
    )));
    let mut rows = simulate_rows(0, 9, 2, 3);
    rows.chunks_mut(5).for_each(|row| row[4] = row[3]);
    assert!(is_rejected(run_detection(&rows, 3, (5.0, 2.0), exact)));
    rows[2] = f64::NAN;
    assert!(is_rejected(run_detection(&rows, 3, (5.0, 2.0), exact)));
}
