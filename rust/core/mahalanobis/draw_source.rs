//! The interface between the two samplers and the code that consumes their draws.

use fearless_simd::prelude::*;

use crate::Result;
use crate::subset::{BLOCK_SIZE, Block, BlockArray, load_point};

/// The number of draws in one batch, which is the unit of parallel work.
pub const BATCH_DRAW_COUNT: usize = 1024;
/// The number of blocks in one batch.
pub const BATCH_BLOCK_COUNT: usize = BATCH_DRAW_COUNT / BLOCK_SIZE;

/// A reproducible sequence of whitened posterior draws, in independent batches.
pub trait DrawSource: Sync {
    /// The state within one batch.
    type Cursor<S: Simd>;

    fn open_batch<S: Simd>(&self, simd: S, batch: usize) -> Self::Cursor<S>;

    /// Writes the next block of draws to `whitened`, which has one entry for each parameter.
    fn read_block<S: Simd>(&self, simd: S, cursor: &mut Self::Cursor<S>, whitened: &mut [Block<S>]) -> Result<()>;

    /// Called after the last block of a batch that counts towards the result.
    fn finish_batch<S: Simd>(&self, _cursor: Self::Cursor<S>) {}
}

/// Draws in memory, of shape (block_count, parameter_count).
pub struct StoredDraws<'a>(pub &'a [BlockArray]);

impl DrawSource for StoredDraws<'_> {
    /// The index of the next block.
    type Cursor<S: Simd> = usize;

    fn open_batch<S: Simd>(&self, _: S, batch: usize) -> usize {
        batch * BATCH_BLOCK_COUNT
    }

    #[inline(always)]
    fn read_block<S: Simd>(&self, simd: S, block: &mut usize, whitened: &mut [Block<S>]) -> Result<()> {
        load_point(simd, &self.0[*block * whitened.len()..], whitened);
        *block += 1;
        Ok(())
    }
}
