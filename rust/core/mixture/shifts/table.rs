//! The input and the output of the search for shifts.

use crate::mixture::accumulator::CellPosterior;
use crate::mixture::design::Design;
use crate::mixture::input::VariableInfo;

/// A site's distinct rows, sorted by trend.
pub struct ShiftTable<'a> {
    /// N × D. NaN where a cell is empty.
    pub values: &'a mut [f64],
    /// N × D: the variance of the rounding error of each value that has an interval, else 0.
    pub rounding_variances: &'a [f64],
    pub design: &'a Design,
    /// Zero stands for an unknown borehole.
    pub hole_keys: &'a [u64],
    pub variables: &'a [VariableInfo],
    /// The trend is a depth, a stress or an elevation, so that a run of rows may be a layer.
    pub is_ground_profile: bool,
}

impl ShiftTable<'_> {
    pub fn row_count(&self) -> usize {
        self.hole_keys.len()
    }

    /// Whether the values are known to be properties of soil, which has layers and varies by more than a few percent.
    pub fn is_soil_data(&self) -> bool {
        self.is_ground_profile || self.variables.iter().any(|variable| variable.typical_range.is_some())
    }

    pub fn cell(&self, row: usize, j: usize) -> usize {
        row * self.variables.len() + j
    }

    pub fn value(&self, row: usize, j: usize) -> f64 {
        self.values[self.cell(row, j)]
    }

    pub fn rows_with_value(&self, j: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.row_count()).filter(move |&row| self.value(row, j).is_finite())
    }

    /// The number of terms of a straight-line regression: the intercept and the trends.
    pub fn term_count(&self) -> usize {
        1 + self.design.trends.len()
    }

    /// Term `k` of a row's design. A missing trend value counts as the median.
    pub fn term(&self, row: usize, k: usize) -> f64 {
        let x = self.design.row(row)[k];
        if x.is_finite() { x.into() } else { 0.0 }
    }

    /// The standardized first trend of a row, if it has one.
    pub fn position(&self, row: usize) -> Option<f64> {
        (self.term_count() > 1 && self.design.has_trend(row)).then(|| self.term(row, 1))
    }
}

/// The cause of a shift that several cells share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShiftKind {
    /// The values are wrong by a common factor, as in another unit.
    Factor = 1,
    /// The values belong to a small cluster of rows, far from the others.
    Cluster = 2,
    /// The rows are a second population, such as another soil.
    Population = 3,
    /// Several boreholes show the same shift at the same depth.
    Layer = 4,
}

/// A shift that a cell shares with others, on the model's scale.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    pub kind: ShiftKind,
    pub offset: f32,
    /// The probability that the shifted cells are errors.
    pub error_probability: f32,
}

/// The map from a cell's recorded value to the one that the sampler gets.
#[derive(Debug, Clone, Copy)]
pub struct CellShift {
    pub shift: Shift,
    /// A second population may vary more than the first. Deviations from `center` are divided by `std_ratio`.
    pub center: f64,
    pub std_ratio: f64,
}

impl From<Shift> for CellShift {
    fn from(shift: Shift) -> Self {
        Self { shift, center: 0.0, std_ratio: 1.0 }
    }
}

impl CellShift {
    /// The value that the sampler gets. The cells of a cluster are left out of the fit.
    pub fn apply(&self, value: f64) -> f64 {
        match self.shift.kind {
            ShiftKind::Cluster => f64::NAN,
            _ => self.center + (value - f64::from(self.shift.offset) - self.center) / self.std_ratio,
        }
    }

    /// The posterior of the recorded cell, from the sampler's posterior of `shifted_value`.
    pub fn restore_posterior(&self, cell: CellPosterior, shifted_value: f32) -> CellPosterior {
        let (center, std_ratio, Shift { kind, offset, error_probability }) =
            (self.center as f32, self.std_ratio as f32, self.shift);
        match kind {
            ShiftKind::Factor => CellPosterior {
                probability: error_probability.max(cell.probability),
                // Removing the factor restores the value, unless it has a second error.
                mean: if cell.probability < 0.5 { shifted_value } else { cell.mean },
                ..cell
            },
            ShiftKind::Cluster => CellPosterior { probability: error_probability, mcse: 0.0, ..cell },
            ShiftKind::Population | ShiftKind::Layer => CellPosterior {
                mean: center + offset + (cell.mean - center) * std_ratio,
                std: cell.std * std_ratio,
                ..cell
            },
        }
    }
}
