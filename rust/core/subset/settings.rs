//! The settings of subset simulation.

use crate::{Error, Result};

/// The upper limit of [`Settings::samples_per_level`].
pub const MAX_SAMPLES_PER_LEVEL: usize = 2_000_000;
const MIN_SAMPLES_PER_LEVEL: usize = 100;

/// The settings of a run.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The number of samples in each level. It is raised if it gives too few chains for the dimension.
    pub samples_per_level: usize,
    /// The conditional probability of each level.
    pub p0: f64,
    /// The seed of the random streams.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { samples_per_level: 20_000, p0: 0.1, seed: 0 }
    }
}

impl Settings {
    /// Returns [`Error::Input`] if a setting is out of range.
    pub fn validate(&self) -> Result<()> {
        let Self { samples_per_level, p0, .. } = self;
        if !(0.01..=0.5).contains(p0) {
            return Err(Error::Input(format!("p0 must be from 0.01 to 0.5; got {p0}.")));
        }
        if !(MIN_SAMPLES_PER_LEVEL..=MAX_SAMPLES_PER_LEVEL).contains(samples_per_level) {
            return Err(Error::Input(format!(
                "samples_per_level must be from {MIN_SAMPLES_PER_LEVEL} to {MAX_SAMPLES_PER_LEVEL}; \
                 got {samples_per_level}."
            )));
        }
        Ok(())
    }
}
