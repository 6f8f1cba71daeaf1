//! The data that the model is given.

use crate::{Error, Result};

/// A specimen or a field test. Labels are non-negative codes, or negative where unknown; numbers are NaN there.
///
/// The codes of holes must increase with their names, so that results do not depend on the order of the rows.
#[derive(Debug, Clone, Copy)]
pub struct Specimen {
    pub site: i64,
    pub hole: i64,
    pub sample: i64,
    pub stratum: i64,
    /// Indices into [`Input::texts`].
    pub description: i64,
    pub specimen_description: i64,
    pub sample_type: i64,
    /// In meters.
    pub depth: f64,
    pub elevation: f64,
    pub easting: f64,
    pub northing: f64,
    pub layer_top: f64,
    pub layer_base: f64,
}

/// What a cell's value says about the true value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observation {
    Exact,
    LowerBound,
    UpperBound,
    /// Nothing: the cell only needs a prediction.
    Unknown,
}

/// One test result.
#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub specimen_index: usize,
    pub quantity: usize,
    /// An index into [`Input::texts`], or negative.
    pub test_type: i64,
    /// On the quantity's model scale.
    pub value: f64,
    pub observation: Observation,
}

/// Any number of sites.
#[derive(Debug, Clone, Default)]
pub struct Input {
    pub specimens: Vec<Specimen>,
    pub cells: Vec<Cell>,
    pub texts: Vec<String>,
}

impl Input {
    /// Fails if an index is out of range or a value is not finite.
    pub fn validate(&self, quantity_count: usize) -> Result<()> {
        let is_text = |code: i64| code < self.texts.len() as i64;
        let is_valid_specimen = |specimen: &Specimen| {
            [specimen.description, specimen.specimen_description, specimen.sample_type].into_iter().all(is_text)
        };
        if let Some(index) = self.specimens.iter().position(|specimen| !is_valid_specimen(specimen)) {
            return Err(Error::Input(format!("Specimen {index} refers to a text that does not exist.")));
        }
        let is_valid_cell = |cell: &Cell| {
            cell.specimen_index < self.specimens.len()
                && cell.quantity < quantity_count
                && is_text(cell.test_type)
                && (cell.value.is_finite() || cell.observation == Observation::Unknown)
        };
        match self.cells.iter().position(|cell| !is_valid_cell(cell)) {
            Some(index) => Err(Error::Input(format!("Cell {index} has an index out of range or no finite value."))),
            None => Ok(()),
        }
    }
}
