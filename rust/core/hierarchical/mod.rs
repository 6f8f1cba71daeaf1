//! Cowley's mixture on each cell, over a hierarchical Gaussian model of logged ground.
//!
//! A cell's mean and scatter are regressions on the logger's description, the depth and the type of test. Cells that
//! share a site, material, stratum, hole, layer or sample are correlated, across quantities too. Inference is
//! deterministic. `docs/hierarchical.md` gives the mathematics.

mod anomalies;
mod blocks;
mod clusters;
mod covariance;
pub mod description;
mod design;
pub mod input;
mod likelihood;
mod limits;
pub mod parameters;
mod posterior;
mod precision;
mod scoring;
pub mod training;
mod unit_errors;
mod variance_ratios;

pub use anomalies::{Anomaly, Extent};
pub use likelihood::Normal;
pub use scoring::{CellScore, score_cells};
pub use unit_errors::UnitError;
