//! Finds sets of cells that share one shift, and removes the shift before the sampler runs.
//!
//! The sampler changes one cell at a time. It cannot move between "these ten values are all wrong" and "the column is
//! very variable", and its independent indicators charge such a set ten times. Here each set is a single hypothesis,
//! with the marginal likelihood of a regression that has an indicator for it. The search is deterministic.
//!
//! 1. [`search`] proposes the set of rows that best separates from the rest, in each column and then jointly.
//! 2. [`fit`] estimates that set's shift in every column.
//! 3. [`classify`] decides whether the shift is a wrong unit, a cluster of outliers, or another soil.
//! 4. [`layers`] finds thin layers that several boreholes show.

mod classify;
mod fit;
mod layers;
mod search;
mod table;

use self::classify::classify_split;
use self::layers::find_layers;
use self::search::{Search, SearchOutcome};
pub use self::table::{CellShift, Shift, ShiftKind, ShiftTable};

/// The maximum number of sets that are sought in one column, or in the columns jointly.
const MAX_ROUND_COUNT: usize = 6;
/// A larger set that is not separate is the misfit of a straight line, so the search goes on with smaller sets.
const MAX_EXCLUDED_FRACTION: f64 = 0.25;
/// The joint search uses the columns that at least this fraction of the rows have, if there are at most this many.
const MIN_JOINT_PRESENCE: f64 = 0.7;
const MAX_JOINT_COLUMN_COUNT: usize = 16;

/// Removes every shift from `table.values`, and returns each cell's shift, or nothing if no cell has one.
pub fn remove_shifts(mut table: ShiftTable) -> Vec<Option<CellShift>> {
    let (n, d) = (table.row_count(), table.variables.len());
    let (mut shifts, mut search) = (Vec::new(), Search::default());
    let is_common = |&j: &usize| table.rows_with_value(j).count() as f64 >= MIN_JOINT_PRESENCE * n as f64;
    let joint_columns: Vec<usize> = (0..d).filter(is_common).collect();
    for j in 0..d {
        remove_shifts_in_columns(&mut table, &[j], &mut search, &mut shifts);
    }
    if (2..=MAX_JOINT_COLUMN_COUNT).contains(&joint_columns.len()) {
        remove_shifts_in_columns(&mut table, &joint_columns, &mut search, &mut shifts);
    }
    if table.is_ground_profile {
        let layers = find_layers(&table);
        apply_shifts(&mut table, layers, &mut shifts);
    }
    shifts
}

fn remove_shifts_in_columns(
    table: &mut ShiftTable,
    columns: &[usize],
    search: &mut Search,
    shifts: &mut Vec<Option<CellShift>>,
) {
    let is_complete = |table: &ShiftTable, row: usize| columns.iter().all(|&j| table.value(row, j).is_finite());
    let mut rows: Vec<usize> = (0..table.row_count()).filter(|&row| is_complete(table, row)).collect();
    let mut max_size = rows.len();
    for _ in 0..MAX_ROUND_COUNT {
        let excluded_rows = match search.find_split(table, columns, &rows, max_size) {
            SearchOutcome::Homogeneous => return,
            SearchOutcome::Outliers(members) => members,
            SearchOutcome::Split(split) => {
                let new_shifts = classify_split(table, columns, &split);
                if apply_shifts(table, new_shifts, shifts) {
                    Vec::new()
                } else if split.member_fraction() > MAX_EXCLUDED_FRACTION {
                    max_size = (MAX_EXCLUDED_FRACTION * rows.len() as f64) as usize;
                    continue;
                } else {
                    split.members
                }
            }
        };
        // Outliers that are left to the sampler would hide a further set.
        rows.retain(|&row| is_complete(table, row) && excluded_rows.binary_search(&row).is_err());
    }
}

/// Returns whether any cell was shifted. A cell keeps the first shift that it gets.
fn apply_shifts(
    table: &mut ShiftTable,
    new_shifts: Vec<(usize, CellShift)>,
    shifts: &mut Vec<Option<CellShift>>,
) -> bool {
    let mut is_changed = false;
    for (cell, shift) in new_shifts {
        shifts.resize(table.values.len(), None);
        if shifts[cell].is_none() {
            (table.values[cell], shifts[cell]) = (shift.apply(table.values[cell]), Some(shift));
            is_changed = true;
        }
    }
    is_changed
}
