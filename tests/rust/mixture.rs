//! The mixture sampler against enumeration. Given the parameters, every pattern of every row is summed exactly; the
//! parameters are integrated over independent draws from their prior, which share no code with the chains.

use std::f64::consts::TAU;

use geosieve::Control;
use geosieve::mixture::{
    Assessment, BetaPrior, HyperparameterId, ModelPrior, PoolingSettings, Prior, RegressionLine, Rows, SamplerSettings,
    Site, SiteInput, StudentTPrior, Target, assess, learn_prior,
};
use geosieve::random::{Stream, stream};
use nalgebra::{Matrix3, Vector3};
use rand::RngExt;
use rand_distr::{Beta, ChiSquared, StandardNormal, StudentT};
use rayon::prelude::*;

const NAN: f64 = f64::NAN;
const N: usize = 6;
/// The third row has three errors, the fifth an improbable trend value, and the last no trend value and an empty cell.
#[rustfmt::skip]
const VALUES: [f64; N * 3] = [
    -0.41, -0.13, -0.32,
    -0.08,  0.29, -0.27,
     1.05, -1.15,  1.23,
     0.21,  0.02,  0.13,
    -0.33, -0.04, -0.46,
     0.57,   NAN,  0.14,
];
const TREND: [f64; N] = [-1.0, -0.4, 0.1, 0.6, 2.0, NAN];
const SITE: Rows = Rows { values: &VALUES, variables: 3, trend: &TREND, trends: 1, kind: 0, key: 0 };

fn create_prior() -> Prior {
    let mut prior = Prior::vague(3);
    let log_precision = StudentTPrior { location: 1.5, scale: 0.3 };
    prior.model = ModelPrior {
        dof: 8.0,
        outlier_rate: BetaPrior { alpha: 2.0, beta: 14.0 },
        trend_error_odds: 0.03,
        max_cosine_count: 1,
        level_log_precision: log_precision,
        slope_log_precision: log_precision,
        cosine_log_precision: log_precision,
        ..ModelPrior::default()
    };
    prior.model.component_weights = std::array::from_fn(|component| f64::from(component == 0));
    prior.correlation = vec![vec![1.0, 0.6, 0.3], vec![0.6, 1.0, 0.0], vec![0.3, 0.0, 1.0]];
    for (column, slope) in prior.columns.iter_mut().zip([0.3, 0.0, 0.3]) {
        column.lines = vec![Some(RegressionLine { level: 0.0, slopes: vec![slope], between_site_std: 0.1 })];
    }
    prior
}

fn run_sampler(prior: &Prior, draws: usize) -> Assessment {
    let effort = SamplerSettings {
        seed: 1,
        burn_in: 100,
        sweeps: 20_000,
        tolerance: 1.0,
        max_sweeps: 0,
        max_cell_updates: 0,
        min_row_updates_with_outlier: 0,
        draws,
    };
    assess(&[SITE], prior, &effort, &Control::default()).unwrap().remove(0).unwrap()
}

/// Posterior sums: each row's three cells and its trend, then Σ₁₁, then the total weight.
type Sums = [f64; 4 * N + 2];

/// One draw of the parameters, weighted by its likelihood over all patterns of at most `max_error_count` a row.
fn enumerate_patterns(site: &Site, target: &Target, max_error_count: u32, random: &mut Stream) -> Sums {
    let hyperparameters: Vec<f64> = (target.hyperparameters.iter())
        .map(|parameter| parameter.prior.location + parameter.prior.scale * random.sample(StudentT::new(4.0).unwrap()))
        .collect();
    let s = Vector3::from_fn(|j, _| {
        (hyperparameters[HyperparameterId::SharedLogStd.index()]
            + hyperparameters[HyperparameterId::ColumnLogStd(j).index()])
        .clamp(-9.0, 9.0)
        .exp()
    });
    let scale = Matrix3::from_fn(|j, k| s[j] * s[k] * f64::from(target.scale_matrix[j * 3 + k]));
    let bartlett = Matrix3::from_fn(|j, k| match j.cmp(&k) {
        std::cmp::Ordering::Less => 0.0,
        std::cmp::Ordering::Equal => {
            random.sample(ChiSquared::new(f64::from(target.dof) + 2.0 - j as f64).unwrap()).sqrt()
        }
        std::cmp::Ordering::Greater => random.sample(StandardNormal),
    });
    let root = scale.try_inverse().unwrap().cholesky().unwrap().l() * bartlett;
    let precision = root * root.transpose();
    let sigma = precision.try_inverse().unwrap();
    let sigma_root = sigma.cholesky().unwrap().l();
    let coefficients: Vec<Vector3<f64>> = (target.term_precisions.iter().zip(target.coefficient_mean.chunks(3)))
        .map(|(&(id, factor), mean)| {
            let noise = sigma_root * Vector3::from_fn(|_, _| random.sample(StandardNormal));
            Vector3::from_fn(|j, _| f64::from(mean[j]))
                + noise / (hyperparameters[id.index()].exp() * f64::from(factor)).sqrt()
        })
        .collect();
    let [rate, other_soil_rate] = [target.outlier_rate, target.other_soil_rate]
        .map(|prior| random.sample(Beta::new(prior.alpha, prior.beta).unwrap()));
    let mean = |x: &[f32]| x.iter().zip(&coefficients).map(|(&x, b)| b * f64::from(x)).sum::<Vector3<f64>>();
    let donors: Vec<Vector3<f64>> = site.design.donors().map(|[a, b]| (mean(a) + mean(b)) / 2.0).collect();
    // For each set of unknown cells, Σ with their rows and columns replaced by those of the identity.
    let marginals: [(Matrix3<f64>, f64); 8] = std::array::from_fn(|unknown| {
        let is_unknown = |j: usize| unknown >> j & 1 == 1;
        let marginal =
            Matrix3::from_fn(|j, k| if is_unknown(j) || is_unknown(k) { f64::from(j == k) } else { sigma[(j, k)] });
        (marginal.try_inverse().unwrap(), marginal.determinant())
    });

    let mut sums = [0.0; 4 * N + 2];
    let mut weight = (-0.5 * (0..3).map(|j| f64::from(target.ridge[j]) * precision[(j, j)]).sum::<f64>()).exp();
    for (row, (values, sums)) in site.values.chunks(3).zip(sums.as_chunks_mut::<4>().0).enumerate() {
        let empty: usize = (0..3).map(|j| usize::from(values[j].is_nan()) << j).sum();
        let mut total = f64::MIN_POSITIVE;
        for outliers in (0..8usize).filter(|outliers| outliers & empty == 0 && outliers.count_ones() <= max_error_count)
        {
            let ((inverse, determinant), inlier_count) =
                (marginals[outliers | empty], 3 - (outliers | empty).count_ones() as i32);
            let errors: f64 = (0..3)
                .filter(|j| outliers >> j & 1 == 1)
                .map(|j| rate * f64::from(target.cell_density[row * 3 + j]))
                .product();
            let classes = [
                (1.0, 1.0 - other_soil_rate),
                (f64::from(target.other_soil_variance), other_soil_rate * f64::from(target.other_soil_odds[row])),
            ];
            let density = |mean: &Vector3<f64>| {
                let r = Vector3::from_fn(|j, _| {
                    if (outliers | empty) >> j & 1 == 1 { 0.0 } else { f64::from(values[j]) - mean[j] }
                });
                let q = r.dot(&(inverse * r));
                let normal = |(v, weight): (f64, f64)| {
                    weight * (-0.5 * q / v).exp() / ((TAU * v).powi(inlier_count) * determinant).sqrt()
                };
                errors * (1.0 - rate).powi(inlier_count) * classes.map(normal).iter().sum::<f64>()
            };
            let donor_density = donors.iter().map(density).sum::<f64>() / donors.len() as f64;
            let trend_error_weight = donor_density * f64::from(target.trend_error_odds[row]);
            let pattern_weight = trend_error_weight
                + if site.design.has_trend(row) { density(&mean(site.design.row(row))) } else { donor_density };
            (0..3).filter(|j| outliers >> j & 1 == 1).for_each(|j| sums[j] += pattern_weight);
            sums[3] += trend_error_weight;
            total += pattern_weight;
        }
        sums.iter_mut().for_each(|sum| *sum /= total);
        weight *= total;
    }
    (sums[4 * N], sums[4 * N + 1]) = (sigma[(0, 0)], 1.0);
    sums.map(|sum| sum * weight)
}

/// The posterior mean of each entry of [`Sums`], with its standard error.
fn compute_reference_posterior(max_error_count: u32, draws: usize) -> Vec<(f64, f64)> {
    const BATCHES: usize = 20;
    let site = Site::new(SITE.into(), &create_prior(), &[1; 3]).unwrap();
    let target = Target::new(&site, &create_prior());
    let batch = |batch: usize| {
        let random = &mut stream(7, &[batch as u64]);
        (0..draws / BATCHES).fold([0.0; 4 * N + 2], |sums: Sums, _| {
            let draw = enumerate_patterns(&site, &target, max_error_count, random);
            std::array::from_fn(|k| sums[k] + draw[k])
        })
    };
    let batches: Vec<Sums> = (0..BATCHES).into_par_iter().map(batch).collect();
    let total: f64 = batches.iter().map(|sums| sums[4 * N + 1]).sum();
    let estimate = |k: usize| {
        let mean = batches.iter().map(|sums| sums[k]).sum::<f64>() / total;
        (mean, batches.iter().map(|sums| (sums[k] - mean * sums[4 * N + 1]).powi(2)).sum::<f64>().sqrt() / total)
    };
    (0..=4 * N).map(estimate).collect()
}

/// The largest difference between any two probabilities, in standard errors.
fn compute_max_z_score(assessment: &Assessment, exact: &[(f64, f64)]) -> f64 {
    let pairs = assessment.cells.iter().zip(exact).filter(|(cell, _)| !cell.probability.is_nan());
    let differences =
        pairs.map(|(cell, (mean, error))| (f64::from(cell.probability) - mean).abs() / error.hypot(cell.mcse.into()));
    differences.fold(0.0, f64::max)
}

#[test]
fn posterior_matches_enumeration_with_three_errors_in_a_row() {
    let (assessment, exact) = (run_sampler(&create_prior(), 4000), compute_reference_posterior(3, 400_000));

    assert!(
        exact[8..11].iter().all(|cell| cell.0 > 0.6) && exact[19].0 > 0.2,
        "the posterior must have several errors in one row"
    );
    assert!(exact.iter().all(|cell| cell.1 < 0.01), "the tolerance must be tight");
    assert!(compute_max_z_score(&assessment, &exact) < 4.0);

    let variances = assessment.draws.sigma.iter().step_by(9).flatten();
    let variance = variances.clone().map(|&x| f64::from(x)).sum::<f64>() / variances.count() as f64;
    assert!((variance / exact[4 * N].0 - 1.0).abs() < 4.0 * (exact[4 * N].1 / variance).hypot(0.005));

    // Two wrong answers: at most two errors a row, and chains whose prior on Σ has four degrees of freedom too few.
    assert!(compute_max_z_score(&assessment, &compute_reference_posterior(2, 40_000)) > 8.0);
    let mut wrong_prior = create_prior();
    wrong_prior.model.dof -= 4.0;
    assert!(compute_max_z_score(&run_sampler(&wrong_prior, 0), &exact) > 4.0);
}

#[test]
fn learned_prior_recovers_generating_parameters() {
    let (random, rows) = (&mut stream(3, &[]), 15);
    let trend: Vec<f64> = (0..rows).map(|row| row as f64 / 5.0).collect();
    let values: Vec<Vec<f64>> = (0..200)
        .map(|_| {
            let level = 0.4 * random.sample::<f64, _>(StandardNormal);
            let row = |&x: &f64| {
                let [a, b]: [f64; 2] = std::array::from_fn(|_| random.sample(StandardNormal));
                let error = if random.random_bool(0.1) { 10f64.ln() } else { 0.0 };
                [3.0 + level + 0.5 * x + 0.1 * a + error, 1.0 + level + 0.2 * (0.8 * a + 0.6 * b)]
            };
            trend.iter().flat_map(row).collect()
        })
        .collect();
    let site = |(key, values)| Rows { values, variables: 2, trend: &trend, trends: 1, kind: 0, key };
    let sites: Vec<SiteInput> = (0..).zip(values.iter().map(Vec::as_slice)).map(site).map(Into::into).collect();
    let learned =
        learn_prior(&sites, &Prior::for_pooling(2), &PoolingSettings::default(), &Control::default()).unwrap();

    let (model, line) = (&learned.model, learned.columns[0].lines[0].as_ref().unwrap());
    assert!(
        (line.level - 3.0).abs() < 0.12
            && (line.slopes[0] - 0.5).abs() < 0.02
            && (line.between_site_std - 0.4).abs() < 0.14
    );
    assert!(
        (learned.columns[0].within_site_std / 0.1 - 1.0).abs() < 0.15
            && (learned.columns[1].within_site_std / 0.2 - 1.0).abs() < 0.15
    );
    assert!((learned.correlation[0][1] - 0.8).abs() < 0.06);
    assert!((model.outlier_rate.mean() - 0.05).abs() < 0.015);
    assert!(model.component_weights[6] > 0.6, "the errors are decimal slips");
    assert_eq!(model.max_cosine_count, 0, "the trends are straight");
}

/// One variable with no trend and fixed hyperparameters has two parameters, so quadrature gives its exact posterior.
#[test]
fn censored_and_rounded_cells_match_quadrature() {
    let values = [-0.2, 0.05, 0.1, -0.1, 0.15, 0.15, 0.0, 0.8];
    let mut intervals = [[NAN; 2]; 8];
    intervals[4..].copy_from_slice(&[[0.15, f64::INFINITY], [0.15, f64::INFINITY], [-0.3, 0.2], [0.7, 0.9]]);
    let rows = Rows { values: &values, variables: 1, trend: &[], trends: 0, kind: 0, key: 0 };
    let input = SiteInput { intervals: Some(&intervals), ..rows.into() };
    let mut prior = Prior::vague(1);
    (prior.model.shared_log_std_scale, prior.model.column_log_std_scale) = (0.0, 0.0);
    prior.model.other_soil_rate.alpha = 1e-12;
    // The concentration fixes the outlier rate, as the interval cells assume.
    prior.model.outlier_rate = BetaPrior { alpha: 5e4, beta: 1e6 };
    let site = Site::new(input, &prior, &[1]).unwrap();
    let target = Target::new(&site, &prior);

    let compute_reference = |uses_bounds: bool| {
        let (mut total, mut std_sum, mut outlier_sum) = (0.0, 0.0, 0.0);
        for (mean, log_variance) in
            (-150..150).flat_map(|i| (-180..40).map(move |k| (f64::from(i) / 100.0, f64::from(k) / 20.0)))
        {
            let (variance, std) = (log_variance.exp(), (log_variance / 2.0).exp());
            let sum_of_squares = f64::from(target.scale_matrix[0] + target.ridge[0]) + (-3f64).exp() * mean * mean;
            let mut weight =
                (-0.5 * (f64::from(target.dof) + 1.0) * log_variance - 0.5 * sum_of_squares / variance).exp();
            for (&value, &density) in
                site.values.iter().zip(&target.cell_density).filter(|(_, density)| **density > 0.0)
            {
                let normal = (-0.5 * (f64::from(value) - mean).powi(2) / variance).exp() / (TAU * variance).sqrt();
                weight *= normal + 0.05 * f64::from(density);
            }
            let cdf = |bound: f32| 0.5 * libm::erfc((mean - f64::from(bound)) / (std * 2f64.sqrt()));
            let mut outlier_probability = 0.0;
            for (interval, &odds) in site.intervals.iter().zip(&target.interval_outlier_odds) {
                let likelihood = cdf(interval.upper) - cdf(interval.lower) + f64::from(odds);
                weight *= if uses_bounds { likelihood } else { 1.0 };
                outlier_probability = f64::from(odds) / likelihood * f64::from(target.error_fraction[interval.cell]);
            }
            (total, std_sum, outlier_sum) =
                (total + weight, std_sum + weight * std, outlier_sum + weight * outlier_probability);
        }
        (std_sum / total, outlier_sum / total)
    };
    let settings = SamplerSettings {
        seed: 0,
        burn_in: 100,
        sweeps: 8000,
        tolerance: 1.0,
        max_sweeps: 0,
        max_cell_updates: 0,
        min_row_updates_with_outlier: 0,
        draws: 4000,
    };
    let assessment = assess(&[input], &prior, &settings, &Control::default()).unwrap().remove(0).unwrap();
    let stds = assessment.draws.sigma.iter().flatten().map(|&variance| f64::from(variance.sqrt()));
    let (std, cell) = (stds.clone().sum::<f64>() / stds.count() as f64, assessment.cells[7]);
    let matches = |(expected_std, probability): (f64, f64)| {
        (std / expected_std - 1.0).abs() < 0.015
            && (f64::from(cell.probability) - probability).abs() < 4.0 * f64::from(cell.mcse) + 0.002
    };
    assert!(matches(compute_reference(true)), "{std} and {cell:?}, against {:?}", compute_reference(true));
    assert!(!matches(compute_reference(false)), "a sampler that ignores the bounds must fail");
}
