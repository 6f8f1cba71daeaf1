//! Loops over the 64-bit hashes that identify cells and rows.

use foldhash::{HashMap, HashMapExt};

/// Returns for each key the number of equal keys before it.
pub fn number_occurrences(keys: &[u64]) -> Vec<i64> {
    let mut counts: HashMap<u64, i64> = HashMap::with_capacity(keys.len());
    keys.iter().map(|&key| *counts.entry(key).and_modify(|count| *count += 1).or_default()).collect()
}

/// The rows of some sites. A hash of 0 stands for an empty cell.
pub struct HashedRows<'a> {
    pub site_indices: &'a [i32],
    pub holes: &'a [u64],
    pub depths: &'a [u64],
    /// By rows.
    pub cells: &'a [u64],
}

/// Returns the shingles of every site, and the site of each. `preprocessing/duplicates/search.py` explains them.
///
/// They run along rows, which survive added rows, and down columns, which survive added columns.
pub fn compute_shingles(rows: &HashedRows) -> (Vec<u64>, Vec<i32>) {
    let width = rows.cells.len() / rows.site_indices.len().max(1);
    let get_cells = |row: usize| &rows.cells[row * width..][..width];
    let mut order: Vec<usize> = (0..rows.site_indices.len()).collect();
    order.sort_by_key(|&row| rows.site_indices[row]);
    let capacity = 2 * rows.cells.iter().filter(|&&cell| cell != 0).count();
    let (mut shingles, mut sites, mut sequence) =
        (Vec::with_capacity(capacity), Vec::with_capacity(capacity), Vec::new());
    for site in order.chunk_by_mut(|&a, &b| rows.site_indices[a] == rows.site_indices[b]) {
        let sum_cells = |row: usize| get_cells(row).iter().fold(0_u64, |sum, &cell| sum.wrapping_add(cell));
        let get_position = |row: usize| (rows.holes[row], rows.depths[row]);
        site.sort_by(|&a, &b| get_position(a).cmp(&get_position(b)).then_with(|| sum_cells(a).cmp(&sum_cells(b))));
        let get_cell = |row: usize, column: usize| (get_cells(row)[column], rows.depths[row]);
        let is_filled = |&(value, _): &(u64, u64)| value != 0;

        sequence.clear();
        site.iter().for_each(|&row| sequence.extend((0..width).map(|column| get_cell(row, column)).filter(is_filled)));
        append_shingles(&sequence, &mut shingles);
        for column in 0..width {
            sequence.clear();
            sequence.extend(site.iter().map(|&row| get_cell(row, column)).filter(is_filled));
            append_shingles(&sequence, &mut shingles);
        }
        sites.resize(shingles.len(), rows.site_indices[site[0]]);
    }
    (shingles, sites)
}

/// Appends a hash of every three consecutive values with their depths, unless they are one value repeated.
fn append_shingles(sequence: &[(u64, u64)], shingles: &mut Vec<u64>) {
    let mix = |hash: u64, &(value, depth): &(u64, u64)| {
        let product = u128::from(hash ^ value) * u128::from(depth ^ 0x9E37_79B9_7F4A_7C15);
        product as u64 ^ (product >> 64) as u64
    };
    let runs = sequence.array_windows().filter(|[a, b, c]| a.0 != b.0 || a.0 != c.0);
    shingles.extend(runs.map(|run| run.iter().fold(0, mix)));
}
