//! The posterior density of one site, as the constants that the chains need: the site's data combined with the prior.

use super::input::TrendKind;
use super::outlier_density::{HEAVY_TAIL, OutlierDensity};
use super::prior::{BetaPrior, Prior, StudentTPrior};
use super::site::{Site, VariableSummary};
use super::trend_errors::compute_trend_odds_factors;
use crate::robust::STD_PER_MAD;

/// The probability that an outlier falls on the recorded side of a limit, and the most that any interval gets.
const MAX_INTERVAL_MASS: f32 = 0.3;
/// A rounded value's odds of being an outlier grow quadratically up to this many steps from the robust line, because
/// coarse scales are not normal enough to tell an error of a step or two.
const FULL_ODDS_STEP_COUNT: f32 = 8.0;
/// A refusal on an obstruction is an outlier but not an error. A limit counts as one gradually between these distances
/// from the robust line, which are factors of 3.7 and 6.7 on a log scale.
const ERRONEOUS_LIMIT_DISTANCES: [f32; 2] = [1.3, 1.9];

/// A smaller difference between a site's level and the prior's, on a log scale, is never taken for another unit.
const MIN_CONTRADICTING_OFFSET: f64 = 1.8;

/// Identifies an entry of [`Target::hyperparameters`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HyperparameterId {
    LevelLogPrecision,
    SlopeLogPrecision,
    CosineLogPrecision,
    /// The term of ln s that all variables share.
    SharedLogStd,
    /// One variable's own term of ln s.
    ColumnLogStd(usize),
}

impl HyperparameterId {
    #[inline(always)]
    pub const fn index(self) -> usize {
        match self {
            Self::LevelLogPrecision => 0,
            Self::SlopeLogPrecision => 1,
            Self::CosineLogPrecision => 2,
            Self::SharedLogStd => 3,
            Self::ColumnLogStd(j) => 4 + j,
        }
    }
}

/// A logarithm that the chains sample by Metropolis steps.
#[derive(Debug, Clone, Copy)]
pub struct Hyperparameter {
    pub prior: StudentTPrior,
    pub initial_value: f64,
    /// Its approximate posterior standard deviation. Zero if it is fixed or has no effect.
    pub proposal_scale: f64,
}

/// With κ and s from `hyperparameters`: Σ ~ IW(`dof` + D − 1, diag(s)·`scale_matrix`·diag(s)) and
/// B ~ MN(`coefficient_mean`, diag(1/κ), Σ).
#[derive(Debug, Clone)]
pub struct Target {
    pub dof: f32,
    /// D × D.
    pub scale_matrix: Vec<f32>,
    /// p × D.
    pub coefficient_mean: Vec<f32>,
    /// 1 for a variable whose level the prior does not give, else 0. Its prior mean is then the site's own level, which
    /// is equivalent to a flat prior on the level and one more degree of freedom for Σ.
    pub extra_dof: Vec<f32>,
    /// For each term, the hyperparameter that is its ln κ, and a factor on κ.
    pub term_precisions: Vec<(HyperparameterId, f32)>,
    pub hyperparameters: Vec<Hyperparameter>,
    /// Added to the diagonal of the residual cross-product, so that tied values cannot make it singular.
    pub ridge: Vec<f32>,
    /// Each variable's robust standard deviation, shrunk toward the prior.
    pub inlier_std: Vec<f32>,
    pub outlier_densities: Vec<OutlierDensity>,
    /// N × D: the density of each exact value if it is an outlier.
    pub cell_density: Vec<f32>,
    /// N × D: the probability that such an outlier is an error, and not in the heavy tail.
    pub error_fraction: Vec<f32>,
    /// For each of [`Site::intervals`], the prior odds of an outlier times the probability that one falls in it.
    pub interval_outlier_odds: Vec<f32>,
    /// For each row, the prior odds that its trend value is wrong.
    pub trend_error_odds: Vec<f32>,
    pub outlier_rate: BetaPrior,
    pub other_soil_rate: BetaPrior,
    /// For each row, a factor on its odds of being another soil.
    pub other_soil_odds: Vec<f32>,
    /// The variance factor of a row of another soil.
    pub other_soil_variance: f32,
}

/// The prior's regression line for one variable, evaluated at one site.
#[derive(Debug, Clone, Copy, Default)]
pub struct ExpectedLine<'a> {
    /// The prior's level minus the site's own.
    pub offset: f64,
    pub between_site_std: f64,
    pub slopes: &'a [f64],
}

impl<'a> ExpectedLine<'a> {
    /// `None` if the prior does not give the variable's level.
    pub fn new(site: &Site, variable: &VariableSummary, prior: &'a Prior) -> Option<Self> {
        let column = &prior.columns[variable.column];
        let sloped_line = column.lines.get(site.trend_index).and_then(Option::as_ref);
        let (trend_medians, line) = match site.design.trend_medians.as_deref().zip(sloped_line) {
            Some(pair) => pair,
            None => (&[][..], column.constant_line.as_ref()?),
        };
        let rise: f64 = trend_medians.iter().zip(&line.slopes).map(|(x, slope)| x * slope).sum();
        let offset = line.level + rise - variable.level;
        Some(Self { offset, between_site_std: line.between_site_std, slopes: &line.slopes })
    }

    /// Whether the variable's values agree with each other on a level that is far from this line, as in another unit.
    /// They are then assessed about their own level, and the offset is tested separately.
    fn is_contradicted(&self, variable: &VariableSummary) -> bool {
        variable.value_count >= 3 && self.offset.abs() > MIN_CONTRADICTING_OFFSET.max(4.0 * self.between_site_std)
    }
}

impl Target {
    pub fn new(site: &Site, prior: &Prior) -> Self {
        let (model, design, d) = (&prior.model, &site.design, site.variables.len());
        // With many variables, an inverse-Wishart prior with few degrees of freedom favors near-perfect correlation.
        let dof = model.dof.max(d as f64 / 2.0);
        let typical_std: Vec<f64> = site.variables.iter().map(|v| prior.columns[v.column].within_site_std).collect();
        let prior_variance = model.shared_log_std_scale.powi(2) + model.column_log_std_scale.powi(2) + 0.5 / dof;
        let log_std_ratios: Vec<f64> = (site.variables.iter().zip(&typical_std))
            .map(|(variable, typical)| shrink_log_std_ratio(variable, *typical, prior_variance))
            .collect();
        let inlier_std: Vec<f64> =
            typical_std.iter().zip(&log_std_ratios).map(|(typical, &ratio)| typical * libm::exp(ratio)).collect();

        let get_usable_line =
            |variable| ExpectedLine::new(site, variable, prior).filter(|line| !line.is_contradicted(variable));
        let mut coefficient_mean = vec![0.0; design.term_count() * d];
        let (mut cell_density, mut error_fraction) = (vec![0.0; site.values.len()], vec![0.0; site.values.len()]);
        let (mut outlier_densities, mut misfit) = (Vec::with_capacity(d), Misfit::default());
        for (j, variable) in site.variables.iter().enumerate() {
            let line = get_usable_line(variable).unwrap_or_default();
            coefficient_mean[j] = line.offset as f32;
            misfit.level += (line.offset / inlier_std[j]).powi(2) / d as f64;
            for (t, (trend, robust_slope)) in design.trends.iter().zip(&variable.slopes).enumerate() {
                let expected = line.slopes.get(trend.column).map_or(0.0, |slope| slope * trend.scale);
                coefficient_mean[(1 + t) * d + j] = expected as f32;
                misfit.slope += ((robust_slope.unwrap_or(expected) - expected) / inlier_std[j]).powi(2) / d as f64;
            }
            outlier_densities.push(create_outlier_density(variable, line, inlier_std[j], prior));
            for cell in (j..site.values.len()).step_by(d).filter(|&cell| site.values[cell].is_finite()) {
                let components = outlier_densities[j].compute_components(site.residual(cell));
                cell_density[cell] = components.iter().sum();
                error_fraction[cell] = 1.0 - components[HEAVY_TAIL] / cell_density[cell];
            }
        }

        let outlier_odds = (model.outlier_rate.alpha / model.outlier_rate.beta) as f32;
        let mut interval_outlier_odds = Vec::with_capacity(site.intervals.len());
        for interval in &site.intervals {
            let density = std::mem::take(&mut cell_density[interval.cell]);
            let (width, line) = (interval.upper - interval.lower, site.robust_line[interval.cell]);
            let mut weight = 1.0;
            let distance = (interval.lower - line).max(line - interval.upper).max(0.0);
            if width.is_finite() {
                weight = (distance / width / FULL_ODDS_STEP_COUNT).powi(2).clamp(1e-3, 1.0);
            } else {
                let [start, end] = ERRONEOUS_LIMIT_DISTANCES;
                error_fraction[interval.cell] *= ((distance - start) / (end - start)).clamp(0.0, 1.0);
            }
            interval_outlier_odds.push(outlier_odds * weight * (width * density).min(MAX_INTERVAL_MASS));
        }
        let trend_odds_factors = compute_trend_odds_factors(site, &inlier_std);

        let scale_matrix = (0..d * d).map(|index| {
            let (j, k) = (index / d, index % d);
            let correlation = prior.correlation[site.variables[j].column][site.variables[k].column];
            (dof * typical_std[j] * typical_std[k] * correlation) as f32
        });
        let slope_precisions = design.trends.iter().map(|_| (HyperparameterId::SlopeLogPrecision, 1.0));
        let cosine_precisions = (1..=design.cosine_count)
            .map(|k| (HyperparameterId::CosineLogPrecision, libm::pow(k as f64, model.cosine_decay) as f32));
        let (variables, rows) = (site.variables.iter(), 0..site.row_count);
        Self {
            dof: dof as f32,
            scale_matrix: scale_matrix.collect(),
            coefficient_mean,
            extra_dof: variables.clone().map(|v| get_usable_line(v).is_none().into()).collect(),
            term_precisions: std::iter::once((HyperparameterId::LevelLogPrecision, 1.0))
                .chain(slope_precisions)
                .chain(cosine_precisions)
                .collect(),
            hyperparameters: create_hyperparameters(site, prior, dof, &misfit, &log_std_ratios),
            ridge: variables
                .map(|v| (v.exact_count as f64 * v.rounding_variance + v.value_count as f64 * 1e-6) as f32)
                .collect(),
            inlier_std: inlier_std.iter().map(|&x| x as f32).collect(),
            outlier_densities,
            cell_density,
            error_fraction,
            interval_outlier_odds,
            trend_error_odds: trend_odds_factors
                .iter()
                .map(|factor| (model.trend_error_odds * factor) as f32)
                .collect(),
            outlier_rate: model.outlier_rate,
            other_soil_rate: model.other_soil_rate,
            other_soil_odds: rows.map(|row| if is_crust(site, row) { model.crust_odds as f32 } else { 1.0 }).collect(),
            other_soil_variance: model.other_soil_variance as f32,
        }
    }
}

/// The mean squared distance of the robust coefficients from their prior means, in units of `inlier_std`.
#[derive(Default)]
struct Misfit {
    level: f64,
    slope: f64,
}

/// The posterior mean of ln(the site's standard deviation / `typical_std`), under a normal prior about zero.
fn shrink_log_std_ratio(variable: &VariableSummary, typical_std: f64, prior_variance: f64) -> f64 {
    // The logarithm of a median absolute deviation has a variance of about 1.4 / n.
    let precision = variable.value_count.saturating_sub(2) as f64 / 1.4;
    let ratio =
        (variable.robust_std.powi(2) + variable.rounding_variance.max(variable.interval_variance)).sqrt().max(1e-4)
            / typical_std;
    libm::log(ratio) * precision / (precision + 1.0 / prior_variance)
}

fn create_outlier_density(
    variable: &VariableSummary,
    line: ExpectedLine,
    inlier_std: f64,
    prior: &Prior,
) -> OutlierDensity {
    let (model, typical_std) = (&prior.model, prior.columns[variable.column].within_site_std);
    // One or two values do not determine the site's level, so the density is centered with the prior's help.
    let half_range = variable.robust_std / STD_PER_MAD;
    let (center, center_std) = match variable.value_count {
        1 => (line.offset, line.between_site_std),
        2 => (line.offset.clamp(-half_range, half_range), 0.0),
        _ => (0.0, 0.0),
    };
    let widen = |scale: f64| (scale * scale + center_std * center_std).sqrt() as f32;
    let broad_scale = widen((model.error_width.powi(2) + (model.error_ratio * inlier_std).powi(2)).sqrt());
    let heavy_tail_scale = widen((4.0 * typical_std).min(model.heavy_tail_scale));
    OutlierDensity::new(&model.component_weights, center as f32, widen(inlier_std), broad_scale, heavy_tail_scale)
}

/// The hyperparameters, in the order of [`HyperparameterId::index`].
fn create_hyperparameters(
    site: &Site,
    prior: &Prior,
    dof: f64,
    misfit: &Misfit,
    log_std_ratios: &[f64],
) -> Vec<Hyperparameter> {
    let (model, d) = (&prior.model, site.variables.len());
    let log_precision = |prior: StudentTPrior, misfit: f64, is_used: bool| Hyperparameter {
        prior,
        initial_value: if prior.scale > 0.0 { prior.location.min(0.5 - libm::log(misfit)) } else { prior.location },
        proposal_scale: if is_used { prior.scale.min(0.8) } else { 0.0 },
    };
    let log_std = |scale: f64, initial_value: f64, information: f64| Hyperparameter {
        prior: StudentTPrior { location: 0.0, scale },
        initial_value: if scale > 0.0 { initial_value } else { 0.0 },
        proposal_scale: scale / (1.0 + information * scale * scale).sqrt(),
    };
    let information = 2.0 * dof * site.row_count as f64 / (dof + site.row_count as f64);
    let mean_ratio = log_std_ratios.iter().sum::<f64>() / (d + 1) as f64;
    let shared = log_std(model.shared_log_std_scale, mean_ratio, information * d as f64);
    let mut hyperparameters = vec![
        log_precision(model.level_log_precision, misfit.level, true),
        log_precision(model.slope_log_precision, misfit.slope, !site.design.trends.is_empty()),
        log_precision(model.cosine_log_precision, 0.0, site.design.cosine_count > 0),
        shared,
    ];
    let column_term = |ratio: &f64| log_std(model.column_log_std_scale, ratio - shared.initial_value, information);
    hyperparameters.extend(log_std_ratios.iter().map(column_term));
    hyperparameters
}

/// Whether a row is one of the two shallowest, which are often a weathered crust or fill.
fn is_crust(site: &Site, row: usize) -> bool {
    let crust_row_count = if site.design.trends.is_empty() { 0 } else { 2.min(site.row_count / 3) };
    if site.trend_kind != TrendKind::Elevation {
        return row < crust_row_count;
    }
    // The rows are sorted by trend, and those with no trend value come last.
    let mut next_rows = row + crust_row_count..site.row_count;
    site.design.has_trend(row) && crust_row_count > 0 && !next_rows.next().is_some_and(|r| site.design.has_trend(r))
}
