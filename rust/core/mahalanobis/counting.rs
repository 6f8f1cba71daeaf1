//! Block-wise (Eq. 10) and component-wise (Eq. 11) detection, counted over batches of draws.
//!
//! With w = T⁻¹[x, y]ᵀ, a row's whitened residual L⁻¹(y − xβ)ᵀ is proportional to e = [Z, A]·w, so its squared
//! Mahalanobis distance is proportional to ‖e‖². With P = Σ⁻¹ and r the residual, the abnormality degree of cell i is
//! 1 − exp(−(Pr)ᵢ² / 2Pᵢᵢ), which increases with |vᵢ·e|, where vᵢ is column i of L⁻¹ = AC⁻¹ scaled to unit length.

use std::sync::Mutex;

use fearless_simd::{Level, dispatch, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::draw_source::{BATCH_BLOCK_COUNT, DrawSource};
use super::model::Model;
use crate::simd::Lanes;
use crate::subset::Block;
use crate::{Control, Error, Result};

/// The number of rows processed together, so that each entry of a draw is loaded once for all of them.
const TILE_ROW_COUNT: usize = 6;
/// The number of blocks processed together. The variable indices of their four vectors fill the bytes of a `u32`.
const CHUNK_BLOCK_COUNT: usize = 2;

/// One value for each row of a tile.
type Tile<T> = [T; TILE_ROW_COUNT];

/// A site's rows as w.
pub struct WhitenedRows<'a> {
    model: &'a Model,
    /// Shape (tile_count, p + D). The last tile is padded with zeros.
    tiles: Vec<Tile<f32>>,
    /// Each column of C⁻¹, from its diagonal entry.
    inverse_columns: Vec<Vec<f32>>,
}

/// The number of draws in which each row has the largest distance, and each cell its row's largest degree.
pub struct MaximumCounts {
    pub by_row: Vec<u32>,
    pub by_cell: Vec<u32>,
}

impl<'a> WhitenedRows<'a> {
    pub fn new(model: &'a Model, rows: &[f64]) -> Result<Self> {
        let (row_count, width) = (model.statistics.row_count, model.term_count + model.variable_count);
        if rows.len() != row_count * width {
            let length = rows.len();
            return Err(Error::Input(format!("rows must have the model's {row_count} × {width} values; got {length}")));
        }
        let mut tiles = vec![[0.0; TILE_ROW_COUNT]; row_count.div_ceil(TILE_ROW_COUNT) * width];
        let mut w = vec![0.0; width];
        for (n, row) in rows.chunks(width).enumerate() {
            for i in 0..width {
                let factor_row = model.statistics.factor_row(i);
                w[i] = (row[i] - factor_row[..i].iter().zip(&w).map(|(t, w)| t * w).sum::<f64>()) / factor_row[i];
                tiles[n / TILE_ROW_COUNT * width + i][n % TILE_ROW_COUNT] = w[i] as f32;
            }
        }
        let (p, d) = (model.term_count, model.variable_count);
        let get_entry = |j, i| if i <= j { f64::from(model.residual_factor[model.row_offset(j) + p + i]) } else { 0.0 };
        let inverse = DMatrix::from_fn(d, d, get_entry).solve_lower_triangular_unchecked(&DMatrix::identity(d, d));
        let inverse_columns = (0..d).map(|i| (i..d).map(|j| inverse[(j, i)] as f32).collect()).collect();
        Ok(Self { model, tiles, inverse_columns })
    }

    /// Counts the maxima over the first `batch_count` batches of `source`.
    pub fn count_maxima(
        &self,
        source: &impl DrawSource,
        batch_count: usize,
        control: &Control,
    ) -> Result<MaximumCounts> {
        let (row_count, variable_count) = (self.model.statistics.row_count, self.model.variable_count);
        let create_counts = |row_count: usize| MaximumCounts {
            by_row: vec![0; row_count],
            by_cell: vec![0; row_count * variable_count],
        };
        // Each active thread holds one set of counts. Integer sums do not depend on the assignment of batches.
        let idle_counts = Mutex::new(Vec::new());
        let lock_counts = || idle_counts.lock().expect("no holder of the lock panics");
        (0..batch_count).into_par_iter().with_max_len(1).try_for_each(|batch| {
            let counts = lock_counts().pop();
            let mut counts = counts.unwrap_or_else(|| create_counts(row_count.next_multiple_of(TILE_ROW_COUNT)));
            dispatch!(Level::new(), simd => count_batch(simd, self, source, batch, &mut counts, control))?;
            lock_counts().push(counts);
            control.advance(1);
            Ok(())
        })?;

        let mut total = create_counts(row_count);
        for counts in lock_counts().drain(..) {
            let sums = total.by_row.iter_mut().zip(counts.by_row).chain(total.by_cell.iter_mut().zip(counts.by_cell));
            sums.for_each(|(sum, count)| *sum += count);
        }
        Ok(total)
    }
}

#[simd]
fn count_batch<S: Simd, T: DrawSource>(
    simd: S,
    rows: &WhitenedRows,
    source: &T,
    batch: usize,
    counts: &mut MaximumCounts,
    control: &Control,
) -> Result<()> {
    let (d, parameter_count, zero) = (rows.model.variable_count, rows.model.parameter_count(), Block::splat(simd, 0.0));
    let mut draws = vec![zero; CHUNK_BLOCK_COUNT * parameter_count];
    let mut directions = vec![zero; CHUNK_BLOCK_COUNT * d * (d + 1) / 2];
    let mut residuals = vec![[zero.0[0]; TILE_ROW_COUNT]; d];
    let mut cursor = source.open_batch(simd, batch);
    for _ in 0..BATCH_BLOCK_COUNT / CHUNK_BLOCK_COUNT {
        control.check()?;
        for draw in draws.chunks_mut(parameter_count) {
            source.read_block(simd, &mut cursor, draw)?;
        }
        count_chunk(simd, rows, &draws, &mut directions, &mut residuals, counts);
    }
    source.finish_batch(cursor);
    Ok(())
}

/// Counts the maxima for a chunk of `draws`. `directions` and `residuals` are buffers.
#[simd]
fn count_chunk<S: Simd>(
    simd: S,
    rows: &WhitenedRows,
    draws: &[Block<S>],
    directions: &mut [Block<S>],
    residuals: &mut [Tile<Lanes<S>>],
    counts: &mut MaximumCounts,
) {
    let (model, zero, zero_index) = (rows.model, Lanes::splat(simd, 0.0), u32x16::splat(simd, 0));
    let (p, d) = (model.term_count, model.variable_count);
    let (parameter_count, direction_size) = (model.parameter_count(), d * (d + 1) / 2);
    for (draw, directions) in draws.chunks(parameter_count).zip(directions.chunks_mut(direction_size)) {
        compute_directions(simd, rows, draw, directions);
    }
    // The largest squared distance so far and its row, for each vector of draws.
    let mut farthest = [(zero, zero_index); 2 * CHUNK_BLOCK_COUNT];
    let tiles = rows.tiles.chunks_exact(p + d).zip(counts.by_cell.chunks_exact_mut(TILE_ROW_COUNT * d));
    for (tile_index, (tile, cell_counts)) in tiles.enumerate() {
        let mut packed_variables = [zero_index; TILE_ROW_COUNT];
        for (index, farthest) in farthest.iter_mut().enumerate() {
            let (block, vector) = (index / 2, index % 2);
            compute_residuals(p, &draws[block * parameter_count..], vector, tile, residuals);
            let mut distances = [zero; TILE_ROW_COUNT];
            for residual in &*residuals {
                for r in 0..TILE_ROW_COUNT {
                    distances[r] = residual[r].mul_add(residual[r], distances[r]);
                }
            }
            let (mut max_distance, mut farthest_row) = *farthest;
            for (r, distance) in distances.into_iter().enumerate() {
                let row_index = u32x16::splat(simd, (tile_index * TILE_ROW_COUNT + r) as u32);
                farthest_row = distance.simd_gt(max_distance).select(row_index, farthest_row);
                max_distance = max_distance.max(distance);
            }
            *farthest = (max_distance, farthest_row);

            let variables = find_top_variables(simd, &directions[block * direction_size..], vector, residuals);
            for r in 0..TILE_ROW_COUNT {
                packed_variables[r] = (packed_variables[r] << 8) | variables[r];
            }
        }
        for i in 0..d {
            for r in 0..TILE_ROW_COUNT {
                let is_top = packed_variables[r].bitcast::<u8x64<S>>().simd_eq(i as u8);
                cell_counts[r * d + i] += is_top.to_bitmask().count_ones();
            }
        }
    }
    for &row_index in farthest.iter().flat_map(|(_, row_indices)| row_indices.iter()) {
        counts.by_row[row_index as usize] += 1;
    }
}

/// Writes v₀, v₁, … to `directions`. Each vᵢ is stored from its entry i, because the earlier entries are zero.
#[inline(always)]
fn compute_directions<S: Simd>(simd: S, rows: &WhitenedRows, draw: &[Block<S>], directions: &mut [Block<S>]) {
    let (model, zero) = (rows.model, Block::splat(simd, 0.0));
    let (mut remaining_directions, d) = (directions, model.variable_count);
    for (i, inverse_column) in rows.inverse_columns.iter().enumerate() {
        let direction;
        (direction, remaining_directions) = remaining_directions.split_at_mut(d - i);
        let (mut squared_norm, mut offset) = (zero, model.diagonal_index(i));
        for (k, entry) in direction.iter_mut().enumerate() {
            let mut sum = zero;
            for (a, &factor) in draw[offset..][..=k].iter().zip(inverse_column) {
                sum = a.mul_add(factor, sum);
            }
            (*entry, squared_norm) = (sum, sum.mul_add(sum, squared_norm));
            offset += model.term_count + i + k + 1;
        }
        let scale = squared_norm.sqrt().recip();
        for entry in direction {
            *entry *= scale;
        }
    }
}

/// Writes e = [Z, A]·w for each row of `tile`, under one vector of a block of draws.
#[inline(always)]
fn compute_residuals<S: Simd>(
    term_count: usize,
    draw: &[Block<S>],
    vector: usize,
    tile: &[Tile<f32>],
    residuals: &mut [Tile<Lanes<S>>],
) {
    let mut remaining_rows = draw;
    for (j, residual) in residuals.iter_mut().enumerate() {
        let draw_row;
        (draw_row, remaining_rows) = remaining_rows.split_at(term_count + j + 1);
        let mut sums = [draw_row[0].0[vector]; TILE_ROW_COUNT];
        for r in 0..TILE_ROW_COUNT {
            sums[r] *= tile[0][r];
        }
        for (entry, w) in draw_row[1..].iter().zip(&tile[1..]) {
            for r in 0..TILE_ROW_COUNT {
                sums[r] = entry.0[vector].mul_add(w[r], sums[r]);
            }
        }
        *residual = sums;
    }
}

/// Returns the i that maximizes |vᵢ·e| for each row of a tile, under one vector of a block of draws.
#[inline(always)]
fn find_top_variables<S: Simd>(
    simd: S,
    directions: &[Block<S>],
    vector: usize,
    residuals: &[Tile<Lanes<S>>],
) -> Tile<u32x16<S>> {
    // The index replaces the lowest bits of each magnitude, so one integer maximum finds both.
    let index_mask = residuals.len().next_power_of_two() as u32 - 1;
    let magnitude_mask = (u32::MAX >> 1) & !index_mask;
    let mut maxima = [u32x16::splat(simd, 0); TILE_ROW_COUNT];
    let mut remaining_directions = directions;
    for i in 0..residuals.len() {
        let direction;
        (direction, remaining_directions) = remaining_directions.split_at(residuals.len() - i);
        let mut projections = residuals[i];
        for projection in &mut projections {
            *projection *= direction[0].0[vector];
        }
        for (entry, residual) in direction[1..].iter().zip(&residuals[i + 1..]) {
            for r in 0..TILE_ROW_COUNT {
                projections[r] = entry.0[vector].mul_add(residual[r], projections[r]);
            }
        }
        for r in 0..TILE_ROW_COUNT {
            maxima[r] = maxima[r].max(projections[r].bitcast::<u32x16<S>>() & magnitude_mask | i as u32);
        }
    }
    for maximum in &mut maxima {
        *maximum &= index_mask;
    }
    maxima
}
