//! The cell-wise mixture: Cowley's mixture likelihood on each cell of Xiao & He's regression model.
//!
//! [`assess`] gives every cell of every site a probability of being an error, under a [`Prior`] that is either
//! [vague](Prior::vague) or was [learned](learn_prior) from many sites.
//!
//! ```
//! use geosieve::Control;
//! use geosieve::mixture::{SamplerSettings, Prior, Rows, assess};
//!
//! let values = [52.0, 49.0, 55.0, 510.0, 47.0, 53.0, 50.0].map(f64::ln);
//! let site = Rows { values: &values, variables: 1, trend: &[], trends: 0, kind: 0, key: 0 };
//! let (max_sweeps, max_cell_updates, min_row_updates_with_outlier) = (9999, 1 << 30, 10_000);
//! let effort = SamplerSettings { seed: 0, burn_in: 30, sweeps: 100, tolerance: 0.01, max_sweeps, max_cell_updates, min_row_updates_with_outlier, draws: 0 };
//! let posterior = assess(&[site], &Prior::vague(1), &effort, &Control::default()).unwrap().remove(0).unwrap();
//! assert!(posterior.cells[3].probability > 0.95 && posterior.cells[0].probability < 0.05);
//! ```

mod accumulator;
mod assessment;
mod design;
mod draws;
mod hyperparameter_step;
mod input;
mod interval_step;
pub mod outlier_density;
mod pooling;
mod predictive;
mod prior;
pub mod resolution;
mod row_step;
mod sampler;
mod shifts;
mod site;
mod state;
mod sweep;
mod target;
mod trend_errors;

pub use accumulator::{CellPosterior, MeanAndStd, RowPosterior};
pub use assessment::Assessment;
pub use design::{Design, TrendTerm};
pub use draws::Draws;
pub use input::{CellStatus, Rows, SiteInput, TrendKind, VariableInfo};
pub use pooling::{PoolingSettings, learn_prior};
pub use prior::{BetaPrior, ColumnPrior, ModelPrior, Prior, RegressionLine, StudentTPrior};
pub use sampler::{SamplerSettings, assess};
pub use shifts::{Shift, ShiftKind};
pub use site::{Site, VariableSummary};
pub use target::{Hyperparameter, HyperparameterId, Target};
