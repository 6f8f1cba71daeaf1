//! Elementary functions, random draws and small matrices on sixteen `f32` lanes, for running chains in parallel.
//!
//! Everything here is inlined into a caller that has selected its instruction set at run time.

mod math;
pub mod matrix;
mod random;

pub use math::{LANES, Lanes, Mask, exp, exp2, ln, log2, normal_cdf, normal_quantile, zero_unless};
pub use random::LaneStream;
