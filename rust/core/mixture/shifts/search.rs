//! The search for the set of rows that best separates from the rest.
//!
//! Let Q be an orthonormal basis of the design, and W the whitened residuals. Adding the indicator g of a set of k rows
//! to the design multiplies the determinant of the residual cross-product by Wilks' Λ = 1 − |Wᵀg|² / (k − |Qᵀg|²). Both
//! norms are running sums along an ordering of the rows, so every prefix of an ordering is scored in one pass.

use super::table::ShiftTable;
use crate::robust::{STD_PER_MAD, median};
use crate::sorting::{sort_floats, sort_indices};

/// The minimum number of rows on each side of a split.
pub const MIN_SIDE_COUNT: usize = 3;
/// The log Bayes factor above which a set is separate.
const MIN_LOG_BAYES_FACTOR: f64 = 6.0;
/// The log of the ratio of the prior's width to the posterior's, for the shift in one column.
const SHIFT_LOG_COST: f64 = 1.5;
/// The residual variance is shrunk as if this many further rows had a standard deviation of a fraction of
/// the column's interquartile range, and at most `MAX_STD_FLOOR`.
const RIDGE_ROW_COUNT: f64 = 2.0;
const MAX_STD_FLOOR: f64 = 0.06;
/// The number of largest jumps along the trend at which a run may start or end.
const BREAKPOINT_COUNT: usize = 6;
/// The number of extreme rows from which clusters are grown in the joint search.
const SEED_COUNT: usize = 3;

/// From this many rows on, the search tries more orderings. Fewer rows give a set too little evidence unless it is
/// conspicuous in any of them.
const MIN_THOROUGH_ROW_COUNT: usize = 20;

/// What the rows of a set have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Structure {
    /// They are adjacent along the trend.
    Run,
    /// They are all the rows of some boreholes.
    Holes,
    Scattered,
}

/// A set of rows that separates from the rest.
#[derive(Debug)]
pub struct Split {
    /// Sorted row indices of the smaller side, and of the larger.
    pub members: Vec<usize>,
    pub others: Vec<usize>,
    pub structure: Structure,
    /// The position of each member, and of each other row, along the discriminant. The others' median is 0, their
    /// robust standard deviation is 1, and the members lie above.
    pub member_scores: Vec<f64>,
    pub other_scores: Vec<f64>,
}

impl Split {
    pub fn member_fraction(&self) -> f64 {
        self.members.len() as f64 / (self.members.len() + self.others.len()) as f64
    }
}

pub enum SearchOutcome {
    Homogeneous,
    /// Sorted rows that are too few for a set.
    Outliers(Vec<usize>),
    Split(Split),
}

/// The search, with buffers that are reused between calls. Indices count the searched rows.
#[derive(Default)]
pub struct Search {
    row_count: usize,
    term_count: usize,
    width: usize,
    /// By columns: Q, and then W.
    features: Vec<f64>,
    /// By columns: the residuals, each divided by its norm but not decorrelated.
    residuals: Vec<f64>,
    /// For each k, the log of the number of sets of k rows, times the number of sizes.
    subset_log_counts: Vec<f64>,
    /// The fraction of the residual variance of the last searched column that is the ridge's.
    ridge_fraction: f64,
    order: Vec<usize>,
    buffer: Vec<f64>,
    norms: Vec<[f64; 2]>,
    max_size: usize,
    best_members: Vec<usize>,
    best: Option<(f64, Structure)>,
}

impl Search {
    /// Searches `rows`, which are sorted and have a value in each of `columns`, for a set of at most `max_size` rows.
    pub fn find_split(
        &mut self,
        table: &ShiftTable,
        columns: &[usize],
        rows: &[usize],
        max_size: usize,
    ) -> SearchOutcome {
        let (n, p, d) = (rows.len(), table.term_count(), columns.len());
        if n < (2 * MIN_SIDE_COUNT).max(2 * (p + d)) {
            return SearchOutcome::Homogeneous;
        }
        self.compute_features(table, columns, rows);
        (self.best, self.max_size) = (None, max_size);
        if d == 1 {
            self.sort_rows(|search, i| search.residuals[i]);
            self.scan_scattered_sets();
            if p > 2 || (p > 1 && n >= MIN_THOROUGH_ROW_COUNT) {
                // A shifted set of high leverage tilts the line, and shows only in the values themselves.
                self.sort_rows(|_, i| table.value(rows[i], columns[0]));
                self.scan_scattered_sets();
            }
        } else {
            for j in (0..d).filter(|_| n >= MIN_THOROUGH_ROW_COUNT) {
                self.sort_rows(|search, i| search.residuals[j * n + i]);
                self.scan_scattered_sets();
            }
            self.scan_neighborhoods();
        }
        if p > 2 {
            self.scan_trend_neighborhoods(table, rows);
        }
        self.scan_runs(table, rows);
        self.scan_holes(table, rows);
        match self.best {
            Some((log_bayes_factor, structure)) if log_bayes_factor > MIN_LOG_BAYES_FACTOR => {
                self.create_outcome(rows, structure)
            }
            _ => SearchOutcome::Homogeneous,
        }
    }

    /// Gram–Schmidt on the design and then on the values, with a ridge on the latter.
    fn compute_features(&mut self, table: &ShiftTable, columns: &[usize], rows: &[usize]) {
        let (n, p) = (rows.len(), table.term_count());
        (self.row_count, self.term_count, self.width) = (n, p, p + columns.len());
        self.features.clear();
        self.residuals.clear();
        for k in 0..self.width {
            let ridge = if k < p { 1e-9 } else { self.compute_ridge(table, columns[k - p], rows) };
            self.features.extend(
                rows.iter().map(|&row| if k < p { table.term(row, k) } else { table.value(row, columns[k - p]) }),
            );
            let (earlier, vector) = self.features.split_at_mut(k * n);
            let (design, whitened) = earlier.split_at(k.min(p) * n);
            for basis in design.chunks_exact(n) {
                add_scaled(vector, -dot(basis, vector), basis);
            }
            let mut squared_norm = dot(vector, vector) + ridge;
            if k >= p {
                self.ridge_fraction = ridge / squared_norm;
                let inverse_norm = squared_norm.sqrt().recip();
                self.residuals.extend(vector.iter().map(|x| x * inverse_norm));
                for basis in whitened.chunks_exact(n) {
                    let coefficient = dot(basis, &self.residuals[(k - p) * n..]) / inverse_norm;
                    add_scaled(vector, -coefficient, basis);
                    squared_norm -= coefficient * coefficient;
                }
            }
            let inverse_norm = squared_norm.max(ridge).sqrt().recip();
            vector.iter_mut().for_each(|x| *x *= inverse_norm);
        }
        if self.subset_log_counts.len() != n + 1 {
            let mut log_count = (n as f64 / 2.0).ln();
            self.subset_log_counts.clear();
            self.subset_log_counts.extend((0..=n).map(|k| {
                log_count += if k == 0 { 0.0 } else { ((n + 1 - k) as f64 / k as f64).ln() };
                log_count
            }));
        }
    }

    /// The variance that keeps tied or nearly constant values from separating perfectly, summed over the rows.
    fn compute_ridge(&mut self, table: &ShiftTable, j: usize, rows: &[usize]) -> f64 {
        self.buffer.clear();
        self.buffer.extend(rows.iter().map(|&row| table.value(row, j)));
        sort_floats(&mut self.buffer);
        let gaps = self.buffer.array_windows().map(|[low, high]| high - low).filter(|&gap| gap > 1e-9);
        let step = gaps.reduce(f64::min).unwrap_or(0.0);
        let interquartile_range = self.buffer[rows.len() * 3 / 4] - self.buffer[rows.len() / 4];
        let std_floor = (interquartile_range * if table.is_soil_data() { 0.4 } else { 0.1 }).clamp(1e-6, MAX_STD_FLOOR);
        let interval_variance: f64 = rows.iter().map(|&row| table.rounding_variances[table.cell(row, j)]).sum();
        RIDGE_ROW_COUNT * std_floor * std_floor + interval_variance.max(rows.len() as f64 * step * step / 12.0)
    }

    fn sort_rows(&mut self, get_key: impl Fn(&Self, usize) -> f64) {
        let mut keys = std::mem::take(&mut self.buffer);
        keys.clear();
        keys.extend((0..self.row_count).map(|i| get_key(self, i)));
        sort_indices(&mut keys, &mut self.order);
        self.buffer = keys;
    }

    /// Scores the sets `order[start..end]` for which `get_log_cost(end)` gives the log of the number of sets like them.
    /// Returns the end of the best one that is large enough for a split.
    fn scan_prefixes(
        &mut self,
        start: usize,
        structure: Structure,
        get_log_cost: impl Fn(&Self, usize) -> Option<f64>,
    ) -> Option<usize> {
        let (n, p) = (self.row_count, self.term_count);
        let (half_dof, shift_cost) = ((n - p - 1) as f64 / 2.0, SHIFT_LOG_COST * (self.width - p) as f64);
        let (mut best, mut best_split) = ((f64::MIN, start), (f64::MIN, None));
        let members = &self.order[start..n - usize::from(start == 0)];
        // For each prefix: k − |Qᵀg|², and |Wᵀg|².
        let mut norms = std::mem::take(&mut self.norms);
        norms.clear();
        norms.extend((1..=members.len()).map(|count| [count as f64, 0.0]));
        for (k, feature) in self.features.chunks_exact(n).enumerate() {
            let (index, sign, mut sum) = if k < p { (0, -1.0, 0.0) } else { (1, 1.0, 0.0) };
            for (norm, &i) in norms.iter_mut().zip(members) {
                sum += feature[i];
                norm[index] += sign * sum * sum;
            }
        }
        for (count, &[total, explained]) in (1..).zip(&norms) {
            // −ln Λ ≤ (1 − Λ) / Λ, which saves the logarithm for most sets.
            let (end, unexplained) = (start + count, (total - explained).max(1e-12));
            let is_promising = |log_cost: &f64| half_dof * explained > (log_cost + shift_cost) * unexplained * 0.7;
            let Some(log_cost) = get_log_cost(self, end)
                .filter(is_promising)
                .filter(|_| total > 1e-6 && count.min(n - count) <= self.max_size)
            else {
                continue;
            };
            let log_bayes_factor = half_dof * (total / unexplained).ln() - log_cost - shift_cost;
            if log_bayes_factor > best.0 {
                best = (log_bayes_factor, end);
            }
            if count.min(n - count) >= MIN_SIDE_COUNT && log_bayes_factor > best_split.0 {
                best_split = (log_bayes_factor, Some(end));
            }
        }
        self.norms = norms;
        if best.0 > self.best.map_or(0.0, |(log_bayes_factor, _)| log_bayes_factor) {
            self.best = Some((best.0, structure));
            self.best_members.clear();
            self.best_members.extend(&self.order[start..best.1]);
        }
        best_split.1
    }

    /// Scores the prefixes of `order`. With several columns, the best one is refined by linear discriminant analysis.
    fn scan_scattered_sets(&mut self) {
        let get_log_cost = |search: &Self, end: usize| Some(search.subset_log_counts[end]);
        let refinement_count = match self.width - self.term_count {
            1 => 0,
            _ if self.row_count < MIN_THOROUGH_ROW_COUNT => 1,
            _ => 2,
        };
        let mut best_end = self.scan_prefixes(0, Structure::Scattered, get_log_cost);
        for _ in 0..refinement_count {
            let Some(end) = best_end else { return };
            let scores = self.compute_discriminant(self.order[..end].iter().copied());
            self.sort_rows(|_, i| -scores[i]);
            best_end = self.scan_prefixes(0, Structure::Scattered, get_log_cost);
        }
    }

    /// Grows a set from each of a few rows that are far from the center and from each other.
    fn scan_neighborhoods(&mut self) {
        let mut distances = self.compute_distances(None);
        for _ in 0..SEED_COUNT {
            let seed = (0..self.row_count).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            let seed_distances = self.compute_distances(seed);
            self.sort_rows(|_, i| seed_distances[i]);
            distances.iter_mut().zip(seed_distances).for_each(|(distance, new)| *distance = distance.min(new));
            self.scan_scattered_sets();
        }
    }

    /// The squared distance of each row's residuals from those of `seed`, or from zero.
    fn compute_distances(&self, seed: Option<usize>) -> Vec<f64> {
        let mut distances = vec![0.0; self.row_count];
        for column in self.residuals.chunks_exact(self.row_count) {
            let center = seed.map_or(0.0, |seed| column[seed]);
            distances.iter_mut().zip(column).for_each(|(distance, x)| *distance += (x - center).powi(2));
        }
        distances
    }

    /// With several trends, grows a set in their space from each of the rows of highest leverage.
    fn scan_trend_neighborhoods(&mut self, table: &ShiftTable, rows: &[usize]) {
        let (n, p) = (self.row_count, self.term_count);
        let compute_distance = |i: usize, seed: Option<usize>| {
            (1..p)
                .map(|k| (table.term(rows[i], k) - seed.map_or(0.0, |seed| table.term(rows[seed], k))).powi(2))
                .sum::<f64>()
        };
        let mut distances: Vec<f64> = (0..n).map(|i| compute_distance(i, None)).collect();
        for _ in 0..2 * SEED_COUNT {
            let seed = (0..n).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            self.sort_rows(|_, i| compute_distance(i, seed));
            (0..n).for_each(|i| distances[i] = distances[i].min(compute_distance(i, seed)));
            let log_count = 2.0 * (n as f64).ln();
            self.scan_prefixes(0, Structure::Scattered, |_, _| Some(log_count));
        }
    }

    /// Scores the runs that start at the first row or at one of the largest jumps of the residuals.
    fn scan_runs(&mut self, table: &ShiftTable, rows: &[usize]) {
        let n = self.row_count;
        if table.position(rows[0]).is_none() {
            return;
        }
        let mut boundaries = vec![true; n + 1];
        for (i, [a, b]) in (1..).zip(rows.array_windows()) {
            boundaries[i] = table.position(*a).is_some_and(|position| Some(position) != table.position(*b));
        }
        let is_boundary = |i: usize| boundaries[i];
        // The smaller of the jumps between the nearest rows and between the next nearest ignores a single outlier.
        let compute_jump = |search: &Self, i: usize| {
            let jump =
                |a: usize, b: usize| search.residuals.chunks_exact(n).map(|x| (x[a] - x[b]).powi(2)).sum::<f64>();
            jump(i - 1, i).min(jump(i.saturating_sub(2), (i + 1).min(n - 1)))
        };
        let jumps: Vec<f64> =
            (0..n).map(|i| if i > 0 && is_boundary(i) { compute_jump(self, i) } else { 0.0 }).collect();
        self.sort_rows(|_, i| -jumps[i]);
        let breakpoint_count = BREAKPOINT_COUNT.min(n / 6 + 1);
        let starts: Vec<usize> = self.order[..breakpoint_count].iter().copied().filter(|&i| jumps[i] > 0.0).collect();
        self.order.iter_mut().enumerate().for_each(|(i, entry)| *entry = i);
        let log_count = (n as f64).ln();
        self.scan_prefixes(0, Structure::Run, |_, end| is_boundary(end).then_some(log_count));
        for start in starts {
            self.scan_prefixes(start, Structure::Run, |_, end| is_boundary(end).then_some(2.0 * log_count));
        }
    }

    /// Scores the sets of the boreholes with the lowest median residuals, in each column.
    fn scan_holes(&mut self, table: &ShiftTable, rows: &[usize]) {
        let (n, get_hole) = (self.row_count, |i: usize| table.hole_keys[rows[i]]);
        if (1..n).all(|i| get_hole(i) == get_hole(0)) {
            return;
        }
        let mut by_hole: Vec<usize> = (0..n).collect();
        by_hole.sort_by_key(|&i| get_hole(i));
        for j in 0..self.width - self.term_count {
            let mut holes: Vec<(f64, &[usize])> = Vec::new();
            for members in by_hole.chunk_by(|&a, &b| get_hole(a) == get_hole(b)) {
                self.buffer.clear();
                self.buffer.extend(members.iter().map(|&i| self.residuals[j * n + i]));
                holes.push((median(&mut self.buffer), members));
            }
            holes.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut log_costs, mut log_count) = (vec![None; n + 1], (holes.len() as f64 / 2.0).ln());
            self.order.clear();
            for (index, (_, members)) in holes.iter().enumerate() {
                self.order.extend(*members);
                log_count += ((holes.len() - index) as f64 / (index + 1) as f64).ln();
                log_costs[self.order.len()] = Some(log_count);
            }
            self.scan_prefixes(0, Structure::Holes, |_, end| log_costs[end]);
        }
    }

    /// Each row's residual along the direction that best separates `members`, in a regression that has their indicator
    /// but with the indicator's effect left in.
    fn compute_discriminant(&self, members: impl Iterator<Item = usize> + Clone) -> Vec<f64> {
        let (n, p) = (self.row_count, self.term_count);
        let sums: Vec<f64> = self.features.chunks_exact(n).map(|x| members.clone().map(|i| x[i]).sum()).collect();
        let (q, w) = sums.split_at(p);
        let effect = dot(w, w) / (members.count() as f64 - dot(q, q)).max(1e-6);
        let mut scores = vec![0.0; n];
        for (k, (feature, &sum)) in self.features.chunks_exact(n).zip(&sums).enumerate() {
            add_scaled(&mut scores, if k < p { effect * sum } else { sum }, feature);
        }
        let inverse_norm = dot(w, w).sqrt().recip();
        scores.iter_mut().for_each(|score| *score *= inverse_norm);
        scores
    }

    fn create_outcome(&mut self, rows: &[usize], structure: Structure) -> SearchOutcome {
        let n = self.row_count;
        let mut is_member = vec![2 * self.best_members.len() > n; n];
        self.best_members.iter().for_each(|&i| is_member[i] = !is_member[i]);
        let (members, others): (Vec<usize>, Vec<usize>) = (0..n).partition(|&i| is_member[i]);
        let select_rows = |indices: &[usize]| indices.iter().map(|&i| rows[i]).collect();
        if members.len() < MIN_SIDE_COUNT {
            return SearchOutcome::Outliers(select_rows(&members));
        }
        let scores = self.compute_discriminant(members.iter().copied());
        let mut other_scores: Vec<f64> = others.iter().map(|&i| scores[i]).collect();
        let center = median(&mut other_scores);
        let mut deviations: Vec<f64> = other_scores.iter().map(|score| (score - center).abs()).collect();
        // Each fitted coefficient, and the choice of the direction, shrinks the residuals by a degree of freedom.
        let inflation = (others.len() as f64 / others.len().saturating_sub(self.width).max(1) as f64).sqrt();
        let std = (STD_PER_MAD * inflation * median(&mut deviations)).hypot((self.ridge_fraction / n as f64).sqrt());
        let standardize = |indices: &[usize]| indices.iter().map(|&i| (scores[i] - center) / std).collect();
        SearchOutcome::Split(Split {
            members: select_rows(&members),
            others: select_rows(&others),
            structure,
            member_scores: standardize(&members),
            other_scores: standardize(&others),
        })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Four partial sums, since the compiler may not reorder one.
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<4>(), b[..a.len()].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}
