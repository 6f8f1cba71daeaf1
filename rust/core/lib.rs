//! Bayesian outlier detection for sparse, multivariate geotechnical data.
//!
//! Parallel work runs on the caller's current rayon pool, and no result depends on its number of threads.

pub mod control;
pub mod delimited;
pub mod error;
pub mod gp;
pub mod hashing;
pub mod hierarchical;
pub mod mahalanobis;
pub mod mixture;
pub mod random;
pub mod relations;
pub mod robust;
pub mod simd;
mod sorting;
pub mod subset;
pub mod text;

pub use control::Control;
pub use error::{Error, Result};
