//! The uniform prior on β and L.

use crate::{Error, Result};

/// The lower and upper bound of each parameter's uniform prior.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    /// Shape (p, D).
    pub beta: Vec<(f64, f64)>,
    /// Shape (D, D). The upper triangle is ignored.
    pub cholesky: Vec<(f64, f64)>,
}

impl Bounds {
    /// β within ±`max_beta`, the diagonal of L in (0, `max_cholesky`) and the rest of L within ±`max_cholesky`.
    pub fn symmetric(term_count: usize, variable_count: usize, max_beta: f64, max_cholesky: f64) -> Self {
        let get_range =
            |index: usize| (if index.is_multiple_of(variable_count + 1) { 0.0 } else { -max_cholesky }, max_cholesky);
        Self {
            beta: vec![(-max_beta, max_beta); term_count * variable_count],
            cholesky: (0..variable_count * variable_count).map(get_range).collect(),
        }
    }

    pub(super) fn validate(&self, term_count: usize, variable_count: usize) -> Result<()> {
        let lengths = (self.beta.len(), self.cholesky.len());
        let expected = (term_count * variable_count, variable_count * variable_count);
        if lengths != expected {
            return Err(Error::Input(format!("beta and cholesky must have {expected:?} bounds; got {lengths:?}")));
        }
        let lower_triangle = (0..variable_count).flat_map(|j| &self.cholesky[j * variable_count..][..=j]);
        let is_valid = |(lower, upper): (f64, f64)| lower < upper && (upper - lower).is_finite();
        if let Some(range) = self.beta.iter().chain(lower_triangle).find(|&&range| !is_valid(range)) {
            return Err(Error::Input(format!("bounds must be finite, with the lower below the upper; got {range:?}")));
        }
        if let Some(range) = self.cholesky.iter().step_by(variable_count + 1).find(|(lower, _)| *lower < 0.0) {
            return Err(Error::Input(format!("the bounds on the diagonal of L must not be negative; got {range:?}")));
        }
        Ok(())
    }
}
