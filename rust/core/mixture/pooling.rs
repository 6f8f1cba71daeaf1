//! Learns the prior that a set of sites shares, by empirical Bayes.
//!
//! Levels and slopes come from the sites' robust lines. The rest comes from Monte Carlo EM: every site's chains persist
//! between iterations, and each iteration matches the prior to the mean of the sites' posteriors.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::input::SiteInput;
use super::outlier_density::{COMPONENT_COUNT, HEAVY_TAIL};
use super::prior::{ColumnPrior, Prior, RegressionLine, StudentTPrior};
use super::site::{Site, VariableSummary};
use super::state::ChainState;
use super::sweep::run_sweep;
use super::target::{HyperparameterId, Target};
use crate::random::stream;
use crate::robust::{median, median_and_std};
use crate::simd::matrix::dot;
use crate::simd::{LANES, Lanes};
use crate::{Control, Result};

/// Distinguishes this stage's random streams from those of other stages.
const STREAM_STAGE: u64 = 0x706f_6f6c;
/// The weight of the initial prior, in sites. It limits how far a few strata can move the prior.
const PSEUDO_SITE_COUNT: f64 = 3.0;
/// The weight of the initial rate of each outlier component, in cells.
const PSEUDO_CELL_COUNT: f64 = 300.0;
/// The number of Metropolis steps on the hyperparameters in each sweep.
const HYPERPARAMETER_STEP_COUNT: usize = 6;
/// Cosines with a higher ln κ explain under 5% of the variance, and are dropped.
const MAX_COSINE_LOG_PRECISION: f64 = 1.8;
/// The limit on the rates of outliers and of other soils, above which they are not identifiable.
const MAX_RATE: f64 = 0.3;
/// The fraction of cells that normal variation and small errors put in the heavy tail. Only the excess is counted.
const SPURIOUS_HEAVY_TAIL_RATE: f64 = 0.0009;
/// The number of sites from which a level is estimated.
const MIN_SITE_COUNT: usize = 3;
/// The initial standard deviation of levels between sites, on a log scale.
const INITIAL_BETWEEN_SITE_STD: f64 = 1.0;
/// The weight, in sites, with which each correlation is shrunk toward zero.
const CORRELATION_SHRINKAGE: f64 = 0.25;
const MIN_CORRELATION_EIGENVALUE: f64 = 0.02;

/// The settings of the EM iteration.
#[derive(Debug, Clone, Copy)]
pub struct PoolingSettings {
    pub iteration_count: usize,
    /// The number of iterations before the rates are updated. The chains are initialized with too many outliers.
    pub burn_in_iteration_count: usize,
}

impl Default for PoolingSettings {
    fn default() -> Self {
        Self { iteration_count: 18, burn_in_iteration_count: 3 }
    }
}

/// The prior that maximizes the marginal likelihood of `inputs`, starting from `initial`, such as
/// [`Prior::for_pooling`].
///
/// The random streams depend on the sites' keys alone. The prior is a point estimate that every site then shares, so a
/// seed would add Monte Carlo error to the results that no length of the sites' own chains could remove.
pub fn learn_prior(
    inputs: &[SiteInput],
    initial: &Prior,
    settings: &PoolingSettings,
    control: &Control,
) -> Result<Prior> {
    let Some(first) = inputs.first() else { return Ok(initial.clone()) };
    initial.validate_for(first.rows.variables, first.rows.trends)?;
    let candidate_trend_count = inputs.iter().map(|input| input.rows.kind + 1).max().unwrap_or(0);
    let min_value_counts = vec![1; first.rows.variables];
    // An invalid cell needs no expected value here.
    let create_site = |&input: &SiteInput| Site::new(SiteInput { status: None, ..input }, initial, &min_value_counts);
    let sites: Vec<Site> = inputs.par_iter().filter_map(create_site).collect();
    let mut prior = initial.clone();
    for (index, column) in prior.columns.iter_mut().enumerate() {
        let summaries: Vec<(&Site, &VariableSummary)> =
            sites.iter().filter_map(|site| Some((site, site.variables.iter().find(|v| v.column == index)?))).collect();
        estimate_column_prior(column, &summaries, candidate_trend_count, first.rows.trends);
    }
    control.plan(settings.iteration_count as u64);
    dispatch!(Level::new(), simd => run_em(simd, &sites, prior, settings, control))
}

fn estimate_column_prior(
    column: &mut ColumnPrior,
    summaries: &[(&Site, &VariableSummary)],
    candidate_trend_count: usize,
    trend_column_count: usize,
) {
    // The median absolute deviation about a fitted line is biased by about two degrees of freedom.
    let unbiased_log_std =
        |v: &VariableSummary| libm::log(v.robust_std * v.value_count as f64 / (v.value_count - 2) as f64);
    let informative = summaries.iter().filter(|(_, v)| v.value_count >= 5 && v.robust_std > 0.0);
    let mut log_stds: Vec<f64> = informative.map(|(_, v)| unbiased_log_std(v)).collect();
    log_stds.push(libm::log(column.within_site_std));
    column.within_site_std = libm::exp(median(&mut log_stds));
    column.site_count = summaries.len();
    column.constant_line = estimate_line(summaries.iter().map(|(_, v)| v.level).collect(), Vec::new());
    let estimate_sloped_line = |trend_index: usize| {
        let members = (summaries.iter())
            .filter(move |(site, _)| site.trend_index == trend_index && site.design.trend_medians.is_some());
        let median_slope = |column: usize| {
            let slopes = members.clone().filter_map(|(site, v)| {
                let t = site.design.trends.iter().position(|trend| trend.column == column)?;
                Some(v.slopes[t]? / site.design.trends[t].scale)
            });
            median(&mut slopes.chain([0.0]).collect::<Vec<_>>())
        };
        let slopes: Vec<f64> = (0..trend_column_count).map(median_slope).collect();
        let rise =
            |site: &Site| site.design.trend_medians.iter().flatten().zip(&slopes).map(|(x, b)| x * b).sum::<f64>();
        estimate_line(members.map(|(site, v)| v.level - rise(site)).collect(), slopes.clone())
    };
    column.lines = (0..candidate_trend_count).map(estimate_sloped_line).collect();
}

fn estimate_line(mut levels: Vec<f64>, slopes: Vec<f64>) -> Option<RegressionLine> {
    let count = levels.len() as f64;
    (levels.len() >= MIN_SITE_COUNT).then(|| {
        let (level, std) = median_and_std(&mut levels);
        let sum_of_squares = count * std.powi(2) + PSEUDO_SITE_COUNT * INITIAL_BETWEEN_SITE_STD.powi(2);
        RegressionLine { level, slopes, between_site_std: (sum_of_squares / (count + PSEUDO_SITE_COUNT)).sqrt() }
    })
}

/// The sufficient statistics of a Student t, as a scale mixture of normals, about its current location.
#[derive(Clone, Copy, Default)]
struct WeightedMoments {
    weight: f64,
    first: f64,
    second: f64,
}

/// One site's expected sufficient statistics.
struct SiteStatistics {
    hyperparameters: Vec<WeightedMoments>,
    /// The lower triangle of the correlation matrix of S.
    correlation: Vec<f64>,
    /// For each outlier component, the numbers of its outliers and of all cells, both weighted by its separability.
    outlier_counts: [f64; COMPONENT_COUNT],
    cell_counts: [f64; COMPONENT_COUNT],
    other_soil_count: f64,
    /// The number of rows, weighted by their odds of being another soil.
    weighted_row_count: f64,
}

fn run_em<S: Simd>(
    simd: S,
    sites: &[Site],
    initial: Prior,
    settings: &PoolingSettings,
    control: &Control,
) -> Result<Prior> {
    let mut prior = initial.clone();
    let mut states: Vec<Option<ChainState<S>>> = sites.iter().map(|_| None).collect();
    for iteration in 0..settings.iteration_count {
        let statistics = sites.par_iter().zip(&mut states).map(|(site, state)| {
            control.check()?;
            let target = Target::new(site, &prior);
            let state = state.get_or_insert_with(|| {
                ChainState::new(simd, site, &target, false, stream(0, &[STREAM_STAGE, site.stream_key]))
            });
            Ok(run_e_step(simd, state, site, &target))
        });
        let statistics: Vec<SiteStatistics> = statistics.collect::<Result<_>>()?;
        update_scales(&mut prior, &initial, sites, &statistics);
        update_correlation(&mut prior, sites, &statistics);
        if iteration >= settings.burn_in_iteration_count {
            update_rates(&mut prior, &initial, &statistics);
        }
        control.advance(1);
    }
    if prior.model.cosine_log_precision.location > MAX_COSINE_LOG_PRECISION {
        prior.model.max_cosine_count = 0;
    }
    Ok(prior)
}

#[simd]
fn run_e_step<S: Simd>(simd: S, state: &mut ChainState<S>, site: &Site, target: &Target) -> SiteStatistics {
    run_sweep(state, site, target, HYPERPARAMETER_STEP_COUNT, None);
    let (p, d) = (site.design.term_count(), site.variables.len());
    let mean = |x: Lanes<S>| f64::from(x.reduce_sum()) / LANES as f64;
    let mut hyperparameters = Vec::with_capacity(target.hyperparameters.len());
    for (parameter, &value) in target.hyperparameters.iter().zip(&state.hyperparameters) {
        let (deviation, variance) = (value - parameter.prior.location as f32, parameter.prior.scale.powi(2) as f32);
        let weight = 5.0 * variance / deviation.mul_add(deviation, 4.0 * variance);
        let (first, second) = (mean(weight * deviation), mean(weight * deviation * deviation));
        let moments = WeightedMoments { weight: mean(weight), first, second };
        hyperparameters.push(if parameter.proposal_scale > 0.0 { moments } else { WeightedMoments::default() });
    }
    let (zero, mut correlation) = (Lanes::splat(simd, 0.0), vec![0.0; d * d]);
    let mut root = vec![zero; d * d];
    for j in 0..d {
        let row = &mut root[j * d..][..=j];
        row.copy_from_slice(&state.cholesky[(p + j) * (p + d) + p..][..=j]);
        row[j] = 1.0 / row[j];
        let inverse_norm = 1.0 / dot(zero, row, row).sqrt();
        for entry in row {
            *entry *= inverse_norm;
        }
        for k in 0..j {
            correlation[j * d + k] = mean(dot(zero, &root[j * d..][..=k], &root[k * d..][..=k]));
        }
    }

    let (mut outlier_counts, mut cell_counts) = ([0.0; COMPONENT_COUNT], [0.0; COMPONENT_COUNT]);
    for (j, (variable, density)) in site.variables.iter().zip(&target.outlier_densities).enumerate() {
        let mut responsibilities = [0.0; COMPONENT_COUNT];
        for row in 0..site.row_count {
            let (cell, chain_count) = (row * d + j, state.is_outlier[row * (d + 1) + j].to_bitmask().count_ones());
            if chain_count > 0 {
                let weight = chain_count as f32 / (LANES as f32 * target.cell_density[cell]);
                let components = density.compute_components(site.residual(cell));
                responsibilities.iter_mut().zip(components).for_each(|(sum, component)| *sum += weight * component);
            }
        }
        for (component, &separability) in density.compute_separability().iter().enumerate() {
            outlier_counts[component] += f64::from(separability * responsibilities[component]);
            cell_counts[component] += f64::from(separability) * variable.exact_count as f64;
        }
    }
    SiteStatistics {
        hyperparameters,
        correlation,
        outlier_counts,
        cell_counts,
        other_soil_count: mean(state.other_soil_count),
        weighted_row_count: target.other_soil_odds.iter().sum::<f32>().into(),
    }
}

/// The M-step for a t₄ prior, from each site's moments about `current`.
fn update_student_t(
    current: StudentTPrior,
    initial: StudentTPrior,
    site_moments: impl Iterator<Item = WeightedMoments>,
) -> StudentTPrior {
    let offset = initial.location - current.location;
    let mut sums = WeightedMoments {
        weight: PSEUDO_SITE_COUNT,
        first: offset * PSEUDO_SITE_COUNT,
        second: (offset * offset + initial.scale.powi(2)) * PSEUDO_SITE_COUNT,
    };
    for moments in site_moments {
        sums.weight += moments.weight;
        sums.first += moments.first;
        sums.second += moments.second;
    }
    let shift = sums.first / sums.weight;
    let scale = (sums.second / sums.weight - shift * shift).sqrt();
    StudentTPrior { location: current.location + shift, scale: overrelax_update(current.scale, scale) }
}

fn update_scales(prior: &mut Prior, initial: &Prior, sites: &[Site], statistics: &[SiteStatistics]) {
    use HyperparameterId::*;
    let (model, initial) = (&mut prior.model, &initial.model);
    let update = |current, initial, id: HyperparameterId| {
        update_student_t(current, initial, statistics.iter().map(|site| site.hyperparameters[id.index()]))
    };
    let centered = |scale: f64| StudentTPrior { location: 0.0, scale };
    model.level_log_precision = update(model.level_log_precision, initial.level_log_precision, LevelLogPrecision);
    model.slope_log_precision = update(model.slope_log_precision, initial.slope_log_precision, SlopeLogPrecision);
    model.cosine_log_precision = update(model.cosine_log_precision, initial.cosine_log_precision, CosineLogPrecision);
    let shared = update(centered(model.shared_log_std_scale), centered(initial.shared_log_std_scale), SharedLogStd);

    let mut moments_by_column = vec![Vec::new(); prior.columns.len()];
    for (site, statistics) in sites.iter().zip(statistics) {
        for (j, variable) in site.variables.iter().enumerate() {
            moments_by_column[variable.column].push(statistics.hyperparameters[ColumnLogStd(j).index()]);
        }
    }
    let (current, initial) = (centered(model.column_log_std_scale), centered(initial.column_log_std_scale));
    for (column, moments) in prior.columns.iter_mut().zip(&moments_by_column) {
        let shift = update_student_t(current, initial, moments.iter().copied()).location;
        column.within_site_std *= libm::exp(shift + shared.location);
    }
    model.shared_log_std_scale = shared.scale;
    model.column_log_std_scale = update_student_t(current, initial, moments_by_column.into_iter().flatten()).scale;
}

/// The index pairs below the diagonal of a square matrix.
fn lower_triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|j| (0..j).map(move |k| (j, k)))
}

fn update_correlation(prior: &mut Prior, sites: &[Site], statistics: &[SiteStatistics]) {
    let size = prior.columns.len();
    let (mut change, mut information) = (DMatrix::<f64>::zeros(size, size), DMatrix::<f64>::zeros(size, size));
    for (site, statistics) in sites.iter().zip(statistics) {
        let d = site.variables.len();
        for (j, k) in lower_triangle(d) {
            let pair_count = site.values.chunks_exact(d).filter(|row| row[j].is_finite() && row[k].is_finite()).count();
            let (a, b) = (site.variables[j].column, site.variables[k].column);
            let (a, b) = (a.max(b), a.min(b));
            let weight = pair_count.saturating_sub(1) as f64 / (pair_count as f64 + prior.model.dof);
            change[(a, b)] += weight * (statistics.correlation[j * d + k] - prior.correlation[a][b]);
            information[(a, b)] += weight;
        }
    }
    let mut pairwise = DMatrix::from_fn(size, size, |j, k| prior.correlation[j][k]);
    for (j, k) in lower_triangle(size) {
        pairwise[(j, k)] += (change[(j, k)] - CORRELATION_SHRINKAGE * pairwise[(j, k)]) / (information[(j, k)] + 1.0);
        pairwise[(k, j)] = pairwise[(j, k)];
    }
    // Pairs that were estimated from different sites need not form a positive definite matrix.
    let mut eigen = pairwise.symmetric_eigen();
    eigen.eigenvalues.apply(|value| *value = value.max(MIN_CORRELATION_EIGENVALUE));
    let projected = eigen.recompose();
    for (j, k) in lower_triangle(size) {
        let correlation = projected[(j, k)] / (projected[(j, j)] * projected[(k, k)]).sqrt();
        (prior.correlation[j][k], prior.correlation[k][j]) = (correlation, correlation);
    }
}

/// Updates the mean rates of outliers and of other soils. Their concentrations keep their initial values.
fn update_rates(prior: &mut Prior, initial: &Prior, statistics: &[SiteStatistics]) {
    let (model, initial) = (&mut prior.model, &initial.model);
    let sum = |f: &dyn Fn(&SiteStatistics) -> f64| statistics.iter().map(f).sum::<f64>();

    let soil_prior = initial.other_soil_rate;
    let soil_rate = (soil_prior.alpha + sum(&|site| site.other_soil_count))
        / (soil_prior.alpha + soil_prior.beta + sum(&|site| site.weighted_row_count));
    model.other_soil_rate =
        soil_prior.with_mean(overrelax_update(model.other_soil_rate.mean(), soil_rate).min(MAX_RATE));

    let mut rates: [f64; COMPONENT_COUNT] = std::array::from_fn(|component| {
        let outlier_count = sum(&|site| site.outlier_counts[component]);
        let cell_count = sum(&|site| site.cell_counts[component]);
        // The heavy tail lowers error probabilities, so it gets no pseudo-count.
        let count = match component {
            HEAVY_TAIL => (outlier_count - SPURIOUS_HEAVY_TAIL_RATE * cell_count).max(1e-3),
            _ => PSEUDO_CELL_COUNT * initial.outlier_rate.mean() * initial.component_weights[component] + outlier_count,
        };
        let current_rate = model.outlier_rate.mean() * model.component_weights[component];
        overrelax_update(current_rate, count / (PSEUDO_CELL_COUNT + cell_count))
    });
    // The broad component keeps at least a tenth of the weight, for kinds of error that these sites do not contain.
    rates[0] = rates[0].max(rates[1..].iter().sum::<f64>() / 9.0);
    let total_rate: f64 = rates.iter().sum();
    model.component_weights = rates.map(|rate| rate / total_rate);
    model.outlier_rate = initial.outlier_rate.with_mean(total_rate.min(MAX_RATE));
}

/// EM converges slowly on a rate or a scale, so its step is doubled on the log scale, by a factor of 0.7 to 1.4.
fn overrelax_update(current: f64, next: f64) -> f64 {
    if current > 0.0 { next * (next / current).clamp(0.7, 1.4) } else { next }
}
