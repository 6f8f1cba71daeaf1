//! Subset simulation and BUS against problems with known answers.

use std::f64::consts::{SQRT_2, TAU};

use fearless_simd::{Level, dispatch};
use geosieve::subset::{BLOCK_SIZE, Block, Estimate, Settings, StandardNormal, bus, simulate, sum_logs};
use geosieve::{Control, Error, Result};

fn compute_normal_tail(x: f64) -> f64 {
    libm::erfc(x / SQRT_2) / 2.0
}

/// Every limit state has this one type, so that the sampler is compiled only once.
type Problem<'a> = StandardNormal<&'a (dyn Fn(&[f64]) -> f64 + Sync)>;

fn run_simulation(dimension: usize, function: impl Fn(&[f64]) -> f64 + Sync, settings: Settings) -> Result<Estimate> {
    simulate(&Problem { dimension, function: &function }, &settings, &Control::default())
}

/// Checks each of eight seeds, and their mean, against the reported standard error.
fn assert_estimates_match(expected: f64, dimension: usize, function: impl Fn(&[f64]) -> f64 + Sync + Copy) {
    let create_settings = |seed| Settings { seed, samples_per_level: 10_000, p0: 0.1 };
    let estimates: Vec<_> =
        (0..8).map(|seed| run_simulation(dimension, function, create_settings(seed)).unwrap()).collect();
    let errors: Vec<f64> = estimates.iter().map(|estimate| estimate.log_probability - expected.ln()).collect();
    let standard_error = estimates[0].standard_error;
    assert!(standard_error < 0.2, "{standard_error}");
    assert!(errors.iter().all(|error| error.abs() < 4.5 * standard_error), "{errors:?} against {standard_error}");
    assert!(errors.iter().sum::<f64>().abs() / 8.0 < 1.5 * standard_error, "{errors:?} against {standard_error}");
}

#[test]
fn estimates_half_space_probability_down_to_1e_minus_9() {
    for (dimension, reliability_index) in [(1, 0.5), (2, 3.0), (10, 6.0), (50, 6.0)] {
        let function = move |x: &[f64]| reliability_index - x.iter().sum::<f64>() / (x.len() as f64).sqrt();
        assert_estimates_match(compute_normal_tail(reliability_index), dimension, function);
    }
}

#[test]
fn estimates_curved_and_disconnected_failure_domains() {
    // A χ² with two degrees of freedom exceeds t with probability exp(−t/2).
    assert_estimates_match(1e-9, 4, |x| -2.0 * 1e-9_f64.ln() - x[0] * x[0] - x[1] * x[1]);
    assert_estimates_match(2.0 * compute_normal_tail(6.0), 3, |x| 6.0 - x[0].abs());
    assert_estimates_match(compute_normal_tail(3.0).powi(3), 3, |x| 3.0 - x[0].min(x[1]).min(x[2]));
}

#[test]
fn estimate_is_independent_of_p0() {
    for p0 in [0.01, 0.3, 0.5] {
        let estimate = run_simulation(2, |x| 5.0 - x[0], Settings { p0, ..Settings::default() }).unwrap();
        let error = estimate.log_probability - compute_normal_tail(5.0).ln();
        assert!(error.abs() < 4.0 * estimate.standard_error, "{p0}: {estimate:?}");
        assert!((estimate.levels[0].probability - p0).abs() < 1e-3);
    }
}

#[test]
fn treats_nan_limit_state_as_safe() {
    assert_estimates_match(compute_normal_tail(2.0) - compute_normal_tail(3.0), 1, |x| (3.0 - x[0]).sqrt() - 1.0);
}

#[test]
fn reports_unreachable_event_as_convergence_error() {
    let settings = Settings { samples_per_level: 1000, ..Settings::default() };
    assert!(matches!(run_simulation(2, |_| 1.0, settings), Err(Error::Convergence(_))));
    assert!(matches!(run_simulation(2, |_| f64::NAN, settings), Err(Error::Convergence(_))));
    assert!(matches!(run_simulation(2, |x| 1.0 + x[0].abs(), settings), Err(Error::Convergence(_))));
}

#[test]
fn reports_poor_mixing_as_convergence_error() {
    // Two narrow, distant modes: a Gaussian that covers both has almost no mass in either.
    let squared_distance = |x: &[f64], center: f64| x.iter().map(|x| (x - center).powi(2)).sum::<f64>();
    let function = |x: &[f64]| squared_distance(x, 1.0).min(squared_distance(x, -1.0)) - 1e-9;
    let outcome = run_simulation(2, function, Settings { samples_per_level: 1000, ..Settings::default() });
    assert!(matches!(&outcome, Err(Error::Convergence(message)) if message.contains("did not mix")), "{outcome:?}");
}

#[test]
fn rejects_settings_out_of_range() {
    let defaults = Settings::default();
    for settings in [Settings { p0: 0.9, ..defaults }, Settings { samples_per_level: 5, ..defaults }] {
        assert!(matches!(run_simulation(1, |x| x[0], settings), Err(Error::Input(_))));
    }
}

#[test]
fn stops_on_request() {
    let control = Control::default();
    control.stop();
    let limit_state = Problem { dimension: 1, function: &|x: &[f64]| 3.0 - x[0] };
    assert_eq!(simulate(&limit_state, &Settings::default(), &control), Err(Error::Stopped));
}

/// −ln likelihood of Cauchy measurements of x₀ + x₁²/2, minus a lower bound. The posterior is strongly curved.
fn compute_cauchy_loss(x: &[f64]) -> f64 {
    [3.9, 4.0, 4.2, 4.3, 7.0].iter().map(|y| ((y - x[0] - x[1] * x[1] / 2.0) / 0.2).powi(2).ln_1p()).sum()
}

#[test]
fn bus_matches_quadrature_on_non_conjugate_posterior() {
    let evaluate_moments = |x: &[f64]| [1.0, x[0], x[0] * x[0], x[1].abs(), f64::from(x[1] > 0.0)];
    let (mut integrals, step) = ([0.0; 5], 0.01);
    for index in 0..1400 * 1400 {
        let x = [index / 1400, index % 1400].map(|index| (f64::from(index) - 699.5) * step);
        let mass = (-compute_cauchy_loss(&x) - (x[0] * x[0] + x[1] * x[1]) / 2.0).exp() * step * step / TAU;
        integrals.iter_mut().zip(evaluate_moments(&x)).for_each(|(sum, value)| *sum += mass * value);
    }
    let compute_z_scores = |function: fn(&[f64]) -> f64| {
        let limit_state = Problem { dimension: 2, function: &function };
        let posterior = bus(&limit_state, &Settings::default(), 1 << 16, &Control::default()).unwrap();
        let draws = posterior
            .draws
            .chunks(2)
            .flat_map(|x| (0..BLOCK_SIZE).map(|chain| [0, 1].map(|i| x[i].as_flattened()[chain].into())));
        let values: Vec<[f64; 5]> = draws.map(|x| evaluate_moments(&x)).collect();
        let estimate = &posterior.estimate;
        let mut z_scores = vec![(estimate.log_probability - integrals[0].ln()) / estimate.standard_error];
        for k in 1..5 {
            let mean = |power| values.iter().map(|value| value[k].powi(power)).sum::<f64>() / values.len() as f64;
            let standard_error = ((mean(2) - mean(1).powi(2)) / posterior.effective_draw_count).sqrt();
            z_scores.push((mean(1) - integrals[k] / integrals[0]) / standard_error);
        }
        z_scores
    };
    let z_scores = compute_z_scores(compute_cauchy_loss);
    assert!(z_scores.iter().all(|z| z.abs() < 4.0), "{z_scores:?}");
    let tempered = compute_z_scores(|x| compute_cauchy_loss(x) / 2.0);
    assert!(tempered[0].abs() > 4.0 && tempered[1..].iter().any(|z| z.abs() > 4.0), "{tempered:?}");
}

#[test]
fn bus_rejects_constant_that_clips_likelihood() {
    let limit_state = Problem { dimension: 1, function: &|x: &[f64]| x[0] * x[0] - 1.0 };
    assert!(matches!(bus(&limit_state, &Settings::default(), 1, &Control::default()), Err(Error::Input(_))));
}

/// A block of values from 1e-30 to 1e30, which differ between chains and between values of `index`.
fn create_wide_range_block(index: usize) -> [[f32; 16]; 2] {
    let get_value = |chain: usize| 10_f32.powf(30.0 * ((index * BLOCK_SIZE + chain) as f32).sin());
    [0, 16].map(|offset| std::array::from_fn(|lane| get_value(offset + lane)))
}

#[test]
fn sum_logs_matches_scalar_logarithms_without_overflow() {
    let arrays: Vec<_> = (0..300).map(create_wide_range_block).collect();
    let sums = dispatch!(Level::new(), simd => {
        sum_logs(simd, &arrays.iter().map(|array| Block::load(simd, array)).collect::<Vec<_>>()).to_array()
    });
    for (chain, sum) in sums.into_iter().enumerate() {
        let expected: f64 = arrays.iter().map(|array| f64::from(array.as_flattened()[chain]).ln()).sum();
        assert!((f64::from(sum) - expected).abs() < 1e-3, "{sum} against {expected}");
    }
}

#[test]
fn reciprocal_estimate_is_within_its_error_bound() {
    for array in (0..100).map(create_wide_range_block) {
        let estimates = dispatch!(Level::new(), simd => Block::load(simd, &array).estimate_recip().to_array());
        for (estimate, value) in estimates.into_iter().zip(array.as_flattened()) {
            assert!((estimate * value - 1.0).abs() < 0.051, "{estimate} for {value}");
        }
    }
}
