//! The error type of this crate.

/// The reason that a computation failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input or a setting cannot be used. The message names the cause and the fix.
    #[error("{0}")]
    Input(String),
    /// A sampler did not converge, so its output is unreliable.
    #[error("{0}")]
    Convergence(String),
    /// [`Control::stop`](crate::Control::stop) was called.
    #[error("the run was stopped")]
    Stopped,
}

/// The result of any fallible function of this crate.
pub type Result<T> = std::result::Result<T, Error>;
