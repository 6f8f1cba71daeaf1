//! The state of a cell.

/// The codes of `geosieve.utils.cell_status.CellStatus`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Status {
    Observed = 0,
    Missing = 1,
    LeftCensored = 4,
    RightCensored = 5,
}
