//! The output of subset simulation.

/// The statistics of one level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Level {
    /// The upper limit b of the limit state at this level.
    pub threshold: f64,
    /// The fraction of the previous level's samples at or below `threshold`.
    pub probability: f64,
    /// The number of stored samples.
    pub sample_count: usize,
    /// The number of Markov moves between two stored samples.
    pub moves_per_sample: usize,
    /// The fraction of the moves that were accepted.
    pub acceptance_rate: f64,
    /// The mean correlation between two samples of one chain, in the coordinate where it is largest.
    pub correlation: f64,
}

/// An estimate of P(g ≤ 0).
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Estimate {
    /// The logarithm of the probability.
    pub log_probability: f64,
    /// Its standard error, from the variance between chains. It ignores the correlation between levels.
    pub standard_error: f64,
    /// One entry for each threshold. The last threshold is 0.
    pub levels: Vec<Level>,
    /// The number of evaluations of the limit state.
    pub evaluation_count: u64,
}
