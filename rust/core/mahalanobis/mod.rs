//! The outlier detection of Xiao & He, for the model Y = Xβ + ε with ε ~ N(0, LLᵀ) and uniform priors on β and L.
//!
//! A site has N rows, p trend terms and D variables, and a row is the p + D numbers [x, y].

mod bounds;
mod counting;
mod detection;
mod draw_source;
mod exact;
mod limit_state;
mod model;
mod parameters;
mod statistics;

pub use bounds::Bounds;
pub use detection::{BUS_MAX_VARIABLES, Detection, Sampler, detect};
pub use model::{MAX_VARIABLES, Model};
pub use parameters::KEPT_DRAW_COUNT;
pub use statistics::Statistics;
