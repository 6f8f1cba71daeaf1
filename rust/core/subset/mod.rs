//! Subset simulation (Au & Beck 2001) for any limit state, and Bayesian updating on top of it.
//!
//! The probability of a rare event {g ≤ 0} is a product of larger ones, P(g ≤ bᵢ | g ≤ bᵢ₋₁). Each level runs Markov
//! chains from the samples of the previous level that lie below the new threshold bᵢ.

mod block;
mod bus;
mod estimate;
mod kernel;
mod level_sampler;
mod limit_state;
mod population;
mod reference;
mod settings;
mod simulation;

pub(crate) use block::load_point;
pub use block::{BLOCK_SIZE, Block, BlockArray, BlockMask, Operand, sum_logs};
pub use bus::{CHAIN_LENGTH, Posterior, bus};
pub use estimate::{Estimate, Level};
pub use limit_state::{Evaluation, LimitState, StandardNormal, compute_standard_normal_log_density};
pub use settings::{MAX_SAMPLES_PER_LEVEL, Settings};
pub use simulation::{PROGRESS_STEP_COUNT, simulate};
