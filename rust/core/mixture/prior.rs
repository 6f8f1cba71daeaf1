//! The prior distribution of a site's parameters. `docs/mathematics.md` states the model.
//!
//! These structs are the schema of a prior's file, whose keys are the `serde` names.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::outlier_density::COMPONENT_COUNT;
use crate::{Error, Result};

const MAX_VARIABLE_COUNT: usize = 128;
/// The minimum number of values from which a variable is assessed, if the prior does not give its level.
const MIN_VALUE_COUNT: usize = 4;

/// The ranges of the parameters, within which the sampler's single-precision arithmetic stays finite.
const POSITIVE: RangeInclusive<f64> = 1e-12..=1e6;
const NON_NEGATIVE: RangeInclusive<f64> = 0.0..=1e6;
const SIGNED: RangeInclusive<f64> = -1e30..=1e30;

/// A Student t distribution on four degrees of freedom, for a logarithm. A `scale` of zero is a point mass.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StudentTPrior {
    #[serde(rename = "centre")]
    pub location: f64,
    #[serde(rename = "spread")]
    pub scale: f64,
}

/// A Beta distribution, stored as `[alpha, beta]`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 2]", into = "[f64; 2]")]
pub struct BetaPrior {
    pub alpha: f64,
    pub beta: f64,
}

impl From<[f64; 2]> for BetaPrior {
    fn from([alpha, beta]: [f64; 2]) -> Self {
        Self { alpha, beta }
    }
}

impl From<BetaPrior> for [f64; 2] {
    fn from(prior: BetaPrior) -> Self {
        [prior.alpha, prior.beta]
    }
}

impl BetaPrior {
    pub fn mean(self) -> f64 {
        self.alpha / (self.alpha + self.beta)
    }

    /// The distribution with this `mean` and the same concentration.
    pub fn with_mean(self, mean: f64) -> Self {
        let concentration = self.alpha + self.beta;
        Self { alpha: mean * concentration, beta: (1.0 - mean) * concentration }
    }
}

/// The part of the prior that does not depend on which columns a site has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelPrior {
    /// The equivalent sample size of the inverse-Wishart prior on Σ, in rows.
    pub dof: f64,
    /// The fraction of cells that are outliers.
    #[serde(rename = "rate")]
    pub outlier_rate: BetaPrior,
    /// The fraction of rows that are another soil, with covariance `other_soil_variance` × Σ.
    #[serde(rename = "soils")]
    pub other_soil_rate: BetaPrior,
    #[serde(rename = "soil_variance")]
    pub other_soil_variance: f64,
    /// The factor on the odds of another soil for the two shallowest rows.
    pub crust_odds: f64,
    /// The weights of the components of [`OutlierDensity`](super::outlier_density::OutlierDensity).
    #[serde(rename = "departures")]
    pub component_weights: [f64; COMPONENT_COUNT],
    /// The broad component is t₃ with scale √(`error_width`² + (`error_ratio` × the site's standard deviation)²).
    pub error_width: f64,
    pub error_ratio: f64,
    /// The scale of the heavy tail, unless four times the variable's typical standard deviation is less.
    #[serde(rename = "stray_width")]
    pub heavy_tail_scale: f64,
    /// The prior odds that a trend value is wrong, before its distance from the others is considered.
    #[serde(rename = "trend_odds")]
    pub trend_error_odds: f64,
    /// The maximum number of cosine terms by which a site's mean can depart from a straight line.
    #[serde(rename = "curves")]
    pub max_cosine_count: usize,
    /// The k-th cosine has prior precision κ·k^`cosine_decay`.
    #[serde(rename = "curve_decay")]
    pub cosine_decay: f64,
    /// ln κ, the prior precision in units of Σ, of the intercept, the slopes and the cosines.
    #[serde(rename = "level")]
    pub level_log_precision: StudentTPrior,
    #[serde(rename = "slope")]
    pub slope_log_precision: StudentTPrior,
    #[serde(rename = "curve")]
    pub cosine_log_precision: StudentTPrior,
    /// The scale of the term of ln s that all of a site's columns share, and that of each column's own term.
    #[serde(rename = "site_spread")]
    pub shared_log_std_scale: f64,
    #[serde(rename = "column_spread")]
    pub column_log_std_scale: f64,
}

impl Default for ModelPrior {
    fn default() -> Self {
        Self {
            dof: 4.0,
            outlier_rate: BetaPrior { alpha: 1.7, beta: 40.3 },
            other_soil_rate: BetaPrior { alpha: 0.45, beta: 20.0 },
            other_soil_variance: 10.0,
            crust_odds: 5.0,
            component_weights: [0.8, 0.0, 0.0, 0.0, 0.0, 0.0, 0.2, 0.0, 0.0],
            error_width: 1.0,
            error_ratio: 2.5,
            heavy_tail_scale: 0.28,
            trend_error_odds: 0.015,
            max_cosine_count: 4,
            cosine_decay: 1.0,
            level_log_precision: StudentTPrior { location: -3.0, scale: 0.0 },
            slope_log_precision: StudentTPrior { location: -1.0, scale: 1.0 },
            cosine_log_precision: StudentTPrior { location: 1.2, scale: 1.2 },
            shared_log_std_scale: 0.25,
            column_log_std_scale: 0.2,
        }
    }
}

impl ModelPrior {
    fn validate(&self) -> Result<()> {
        let fields = [
            ("dof", self.dof, 3.0..=1e4),
            ("rate[0]", self.outlier_rate.alpha, POSITIVE),
            ("rate[1]", self.outlier_rate.beta, POSITIVE),
            ("soils[0]", self.other_soil_rate.alpha, POSITIVE),
            ("soils[1]", self.other_soil_rate.beta, POSITIVE),
            ("soil_variance", self.other_soil_variance, 1.01..=1e4),
            ("crust_odds", self.crust_odds, POSITIVE),
            ("departures[0]", self.component_weights[0], 1e-12..=1.0),
            ("error_width", self.error_width, 1e-3..=1e3),
            ("error_ratio", self.error_ratio, 0.0..=1e3),
            ("stray_width", self.heavy_tail_scale, 1e-3..=1e3),
            ("trend_odds", self.trend_error_odds, NON_NEGATIVE),
            ("curves", self.max_cosine_count as f64, 0.0..=32.0),
            ("curve_decay", self.cosine_decay, 0.0..=8.0),
            ("site_spread", self.shared_log_std_scale, 0.0..=20.0),
            ("column_spread", self.column_log_std_scale, 0.0..=20.0),
        ];
        for (field, value, range) in fields {
            check_range(format_args!("model.{field}"), value, range)?;
        }
        for (index, &weight) in self.component_weights.iter().enumerate() {
            check_range(format_args!("model.departures[{index}]"), weight, 0.0..=1.0)?;
        }
        let log_precisions = [self.level_log_precision, self.slope_log_precision, self.cosine_log_precision];
        for (field, prior) in ["level", "slope", "curve"].into_iter().zip(log_precisions) {
            check_range(format_args!("model.{field}.centre"), prior.location, -20.0..=20.0)?;
            check_range(format_args!("model.{field}.spread"), prior.scale, 0.0..=20.0)?;
        }
        Ok(())
    }
}

/// A site's expected level where its trend is zero, and its expected slopes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegressionLine {
    pub level: f64,
    pub slopes: Vec<f64>,
    /// The standard deviation of sites' levels about this line.
    #[serde(rename = "spread")]
    pub between_site_std: f64,
}

impl RegressionLine {
    fn validate(&self, field: &str) -> Result<()> {
        check_range(format_args!("{field}.level"), self.level, SIGNED)?;
        check_range(format_args!("{field}.spread"), self.between_site_std, 1e-12..=1e30)?;
        self.slopes.iter().try_for_each(|&slope| check_range(format_args!("{field}.slopes"), slope, SIGNED))
    }
}

/// The prior of one variable, on the model's scale.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnPrior {
    /// The typical standard deviation within a site.
    #[serde(rename = "scatter")]
    pub within_site_std: f64,
    /// The number of sites from which this was learned.
    #[serde(rename = "sites")]
    pub site_count: usize,
    /// The level of a site that has no trend, if known.
    #[serde(rename = "flat")]
    pub constant_line: Option<RegressionLine>,
    /// The line of a site for each candidate trend, where known.
    pub lines: Vec<Option<RegressionLine>>,
}

impl Default for ColumnPrior {
    fn default() -> Self {
        Self { within_site_std: 0.15, site_count: 0, constant_line: None, lines: Vec::new() }
    }
}

impl ColumnPrior {
    /// The number of values of this variable that a site needs for them to be assessed.
    pub fn min_value_count(&self) -> usize {
        if self.constant_line.is_some() { 1 } else { MIN_VALUE_COUNT }
    }
}

/// The whole prior, for D variables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prior {
    pub model: ModelPrior,
    pub columns: Vec<ColumnPrior>,
    /// The typical correlation within a site, D × D.
    pub correlation: Vec<Vec<f64>>,
}

impl Prior {
    /// The default prior, for a site that is assessed alone.
    pub fn vague(variable_count: usize) -> Self {
        let identity_row = |j| (0..variable_count).map(|k| f64::from(j == k)).collect();
        Self {
            model: ModelPrior::default(),
            columns: vec![ColumnPrior::default(); variable_count],
            correlation: (0..variable_count).map(identity_row).collect(),
        }
    }

    /// The initial value for [`learn_prior`](super::learn_prior). It is more concentrated than [`Prior::vague`].
    pub fn for_pooling(variable_count: usize) -> Self {
        let model = ModelPrior {
            dof: 8.0,
            outlier_rate: BetaPrior { alpha: 5.5, beta: 144.5 },
            component_weights: [0.4, 0.25, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05],
            level_log_precision: StudentTPrior { location: -3.0, scale: 1.0 },
            ..ModelPrior::default()
        };
        Self { model, ..Self::vague(variable_count) }
    }

    /// The marginal prior of the given columns along the given trends. `None` selects the default for a column, and no
    /// line for a trend. Panics if a column index is out of range.
    pub fn select(&self, column_indices: &[Option<usize>], trend_indices: &[Option<usize>]) -> Self {
        let mut marginal = Self { model: self.model.clone(), ..Self::vague(column_indices.len()) };
        let matched = || column_indices.iter().enumerate().filter_map(|(j, source)| Some((j, (*source)?)));
        for (j, source) in matched() {
            let column = &self.columns[source];
            let lines = trend_indices.iter().map(|index| column.lines.get((*index)?)?.clone()).collect();
            marginal.columns[j] = ColumnPrior { lines, ..column.clone() };
            for (k, other_source) in matched() {
                marginal.correlation[j][k] = self.correlation[source][other_source];
            }
        }
        marginal
    }

    /// Fails unless this is a proper prior. The message names the key in the file.
    pub fn validate(&self) -> Result<()> {
        let size = self.columns.len();
        check_range(format_args!("the length of columns"), size as f64, 0.0..=MAX_VARIABLE_COUNT as f64)?;
        self.model.validate()?;
        for (j, column) in self.columns.iter().enumerate() {
            check_range(format_args!("columns[{j}].scatter"), column.within_site_std, POSITIVE)?;
            column.constant_line.iter().try_for_each(|line| line.validate(&format!("columns[{j}].flat")))?;
            for (index, line) in column.lines.iter().enumerate() {
                line.iter().try_for_each(|line| line.validate(&format!("columns[{j}].lines[{index}]")))?;
            }
        }
        if self.correlation.len() != size || self.correlation.iter().any(|row| row.len() != size) {
            return Err(Error::Input(format!("correlation must have {size} rows of {size} numbers, as columns has")));
        }
        let mut entries = self.correlation.iter().flatten();
        entries.try_for_each(|&entry| check_range(format_args!("correlation"), entry, -1.000_001..=1.000_001))?;
        match nalgebra::DMatrix::from_fn(size, size, |j, k| self.correlation[j][k]).cholesky() {
            Some(_) => Ok(()),
            None => Err(Error::Input("correlation must be positive definite".into())),
        }
    }

    /// Fails unless this is a proper prior for data with these numbers of columns.
    pub fn validate_for(&self, variable_count: usize, trend_count: usize) -> Result<()> {
        self.validate().map_err(|error| Error::Input(format!("Invalid prior: {error}.")))?;
        let mut lines = self.columns.iter().flat_map(|column| column.lines.iter().flatten());
        if self.columns.len() != variable_count || lines.any(|line| line.slopes.len() != trend_count) {
            return Err(Error::Input(format!(
                "Invalid prior: the data need {variable_count} columns, whose lines have {trend_count} slopes each."
            )));
        }
        Ok(())
    }
}

fn check_range(field: std::fmt::Arguments, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::Input(format!("{field} must be from {:?} to {:?}; got {value:?}", range.start(), range.end())))
}
