//! Finds columns that were calculated from others, such as PI = LL − PL or OCR = σ'p / σ'v, from the numbers alone.

use crate::robust::{median, median_and_std};

/// The maximum number of rows on which one candidate relation is tested.
const MAX_TESTED_ROW_COUNT: usize = 256;
/// The relative residual that rounding can explain, and one that only a calculation achieves.
const ROUNDED_TOLERANCE: f64 = 0.03;
const EXACT_TOLERANCE: f64 = 0.002;

/// A relation that holds in many rows, by column index.
#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    /// `target` is the sum of the two `operands`.
    Sum { target: usize, operands: [usize; 2] },
    /// `target` is `factor` times the product of the one or two `operands`.
    Product { target: usize, operands: Vec<usize>, factor: f64 },
}

struct Search<'a> {
    values: &'a [f64],
    column_count: usize,
    /// For each column, one bit for each row that has a value.
    presence_bits: Vec<Vec<u64>>,
    /// The number of rows in which a relation must hold. It grows with the number of candidates.
    min_match_count: usize,
}

impl Search<'_> {
    /// The offsets in `values` of the first rows that have all of `columns`.
    fn row_offsets<const N: usize>(&self, columns: [usize; N]) -> impl Iterator<Item = usize> {
        let offsets = (0..self.presence_bits[0].len()).flat_map(move |word| {
            let common_bits = columns.iter().fold(u64::MAX, |bits, &column| bits & self.presence_bits[column][word]);
            std::iter::successors(Some(common_bits), |bits| Some(bits & bits.wrapping_sub(1)))
                .take_while(|&bits| bits != 0)
                .map(move |bits| (word * 64 + bits.trailing_zeros() as usize) * self.column_count)
        });
        offsets.take(MAX_TESTED_ROW_COUNT)
    }

    /// Whether the relative `residual` of a row, given by its offset, is near zero too often for chance or correlation.
    fn is_satisfied<const N: usize>(&self, columns: [usize; N], residual: impl Fn(usize) -> f64) -> bool {
        let (mut tested_count, mut match_count) = (0, 0);
        for row in self.row_offsets(columns) {
            tested_count += 1;
            match_count += usize::from(residual(row).abs() < ROUNDED_TOLERANCE);
            if tested_count > 12 + 6 * match_count {
                return false;
            }
        }
        if match_count < self.min_match_count {
            return false;
        }
        // A nearly constant column satisfies a relation trivially, so the tolerance is a tenth of its variation.
        let coefficient_of_variation = |column: usize| {
            let mut values: Vec<f64> = self.row_offsets(columns).map(|row| self.values[row + column]).collect();
            let (center, std) = median_and_std(&mut values);
            std / center.abs().max(std).max(f64::MIN_POSITIVE)
        };
        let tolerance = columns.map(coefficient_of_variation).into_iter().fold(ROUNDED_TOLERANCE / 0.1, f64::min) * 0.1;
        let count_within = |limit: f64| self.row_offsets(columns).filter(|&row| residual(row).abs() < limit).count();
        count_within(tolerance) >= self.min_match_count.max(tested_count * 3 / 5)
            || count_within(tolerance.min(EXACT_TOLERANCE)) >= (tested_count / 5).max(20)
    }
}

/// The relations among the columns of `values`, which is in row-major order with NaN for an empty cell.
///
/// Only the first rows that have all of a candidate's columns are tested, so the rows should be shuffled.
pub fn find_relations(values: &[f64], column_count: usize) -> Vec<Relation> {
    let row_count = values.len().checked_div(column_count).unwrap_or(0);
    let mut presence_bits = vec![vec![0u64; row_count.div_ceil(64)]; column_count];
    for index in (0..row_count * column_count).filter(|&index| values[index].is_finite()) {
        let row = index / column_count;
        presence_bits[index % column_count][row / 64] |= 1 << (row % 64);
    }
    let min_match_count = 5.max(2 + column_count.max(1).ilog2() as usize);
    let search = Search { values, column_count, presence_bits, min_match_count };
    let logs: Vec<f64> = values.iter().map(|value| libm::log(value.abs())).collect();
    let pairs = || (0..column_count).flat_map(|a| (0..a).map(move |b| (a, b)));

    let mut relations = Vec::new();
    let mut is_proportional = vec![vec![false; column_count]; column_count];
    for (a, b) in pairs() {
        let mut ratios: Vec<f64> = search.row_offsets([a, b]).map(|row| values[row + a] / values[row + b]).collect();
        ratios.retain(|ratio| ratio.is_finite());
        let median_ratio = if ratios.is_empty() { 1.0 } else { median(&mut ratios) };
        let fits = |&factor: &f64| search.is_satisfied([a, b], |row| factor * values[row + b] / values[row + a] - 1.0);
        if let Some(factor) = [median_ratio, 1.0].into_iter().find(fits) {
            relations.push(Relation::Product { target: a, operands: vec![b], factor });
            (is_proportional[a][b], is_proportional[b][a]) = (true, true);
        }
    }
    for (b, c) in pairs() {
        for a in (0..column_count).filter(|&a| a != b && a != c && !is_proportional[a][b] && !is_proportional[a][c]) {
            if search.is_satisfied([a, b, c], |row| (values[row + b] + values[row + c]) / values[row + a] - 1.0) {
                relations.push(Relation::Sum { target: a, operands: [c, b] });
                continue;
            }
            // Percentages and unit prefixes make the factor a power of ten.
            let log10_ratio = |row: usize| (logs[row + a] - logs[row + b] - logs[row + c]) / std::f64::consts::LN_10;
            let mut sample = [0.0; 5];
            let slots = sample.iter_mut().zip(search.row_offsets([a, b, c]));
            let count = slots.map(|(slot, row)| *slot = log10_ratio(row)).count();
            let exponent = if count == 0 { 0.0 } else { median(&mut sample[..count]).round() };
            if search.is_satisfied([a, b, c], |row| (log10_ratio(row) - exponent) * std::f64::consts::LN_10) {
                relations.push(Relation::Product {
                    target: a,
                    operands: vec![c, b],
                    factor: libm::pow(10.0, exponent),
                });
            }
        }
    }
    relations
}
