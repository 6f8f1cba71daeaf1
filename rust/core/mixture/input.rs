//! One site's data, as the caller supplies it.

use crate::Error;

/// The state of a cell. The codes are those of `CellStatus` in the Python package.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellStatus {
    Observed,
    Missing,
    /// Excluded from the fit, but its expected value is required even if its row has no other value.
    Invalid,
    Derived,
    LeftCensored,
    RightCensored,
}

impl TryFrom<u8> for CellStatus {
    type Error = Error;

    fn try_from(code: u8) -> Result<Self, Error> {
        use CellStatus::*;
        let status = [Observed, Missing, Invalid, Derived, LeftCensored, RightCensored].get(usize::from(code)).copied();
        status.ok_or_else(|| Error::Input(format!("A cell status must be a code from 0 to 5; got {code}.")))
    }
}

/// One site's values on the model's scale, in row-major order. NaN is a cell with no observed value.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    /// N × `variables`.
    pub values: &'a [f64],
    /// The number of variables.
    pub variables: usize,
    /// N × `trends`.
    pub trend: &'a [f64],
    /// The number of trend columns.
    pub trends: usize,
    /// The index of this site's trend in [`ColumnPrior::lines`](super::ColumnPrior::lines).
    pub kind: usize,
    /// Selects the site's random stream.
    pub key: u64,
}

/// What the first trend column measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrendKind {
    /// A depth or a stress, which increases downward.
    Depth,
    Elevation,
    Other,
}

/// What is known about a variable before its values are seen.
#[derive(Debug, Clone, Copy)]
pub struct VariableInfo {
    /// A common factor in the user's units is a common shift on the model's scale.
    pub is_logarithmic: bool,
    /// The range of the levels that real soils have, if the variable is a recognized quantity.
    pub typical_range: Option<[f64; 2]>,
}

/// [`Rows`] with what else is known about them.
#[derive(Debug, Clone, Copy)]
pub struct SiteInput<'a> {
    pub rows: Rows<'a>,
    /// One entry for each value. Without it, a cell is observed if it is finite, and otherwise missing.
    pub status: Option<&'a [CellStatus]>,
    /// For each value that is censored or rounded, the bounds of the true value, of which one may be infinite. NaN for
    /// an exact value.
    pub intervals: Option<&'a [[f64; 2]]>,
    /// For each row, a key of its borehole. Zero stands for an unknown one.
    pub hole_keys: Option<&'a [u64]>,
    pub trend_kind: TrendKind,
    /// One entry for each variable. Without it, every variable is the logarithm of an unrecognized quantity.
    pub variable_info: Option<&'a [VariableInfo]>,
}

impl<'a> From<Rows<'a>> for SiteInput<'a> {
    fn from(rows: Rows<'a>) -> Self {
        Self { rows, status: None, intervals: None, hole_keys: None, trend_kind: TrendKind::Other, variable_info: None }
    }
}

impl<'a> SiteInput<'a> {
    pub fn row_count(&self) -> usize {
        self.rows.values.len() / self.rows.variables
    }

    pub fn values(&self, row: usize) -> &'a [f64] {
        &self.rows.values[row * self.rows.variables..][..self.rows.variables]
    }

    pub fn trend(&self, row: usize) -> &'a [f64] {
        &self.rows.trend[row * self.rows.trends..][..self.rows.trends]
    }

    pub fn hole_key(&self, row: usize) -> u64 {
        self.hole_keys.map_or(0, |keys| keys[row])
    }

    pub fn variable_info(&self, column: usize) -> VariableInfo {
        self.variable_info.map_or(VariableInfo { is_logarithmic: true, typical_range: None }, |info| info[column])
    }

    /// The bounds of the true value of a censored or rounded cell.
    pub fn interval(&self, row: usize, column: usize) -> Option<[f64; 2]> {
        let [lower, upper] = self.intervals?[row * self.rows.variables + column];
        (lower < upper && self.values(row)[column].is_finite()).then_some([lower, upper])
    }

    /// Whether the cell is observed, or needs an expected value.
    pub fn needs_posterior(&self, row: usize, column: usize) -> bool {
        let index = row * self.rows.variables + column;
        self.rows.values[index].is_finite() || self.status.is_some_and(|status| status[index] == CellStatus::Invalid)
    }
}
