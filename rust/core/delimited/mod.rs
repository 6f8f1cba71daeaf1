//! Splits delimited text into columns, and parses the cells that are plain numbers.
//!
//! Unlike a general CSV library, this accepts records of any width, reports the line on which each starts, and reads
//! both decimal separators without storing the text of numbers.

mod column;
mod number;
mod records;

pub use column::Column;
use column::{ColumnBuilder, ColumnPart};
use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
pub use number::{COMMA_FLAG, DECIMALS_MASK, POINT_FLAG, TEXT_FLAG};
use rayon::prelude::*;
use records::{Records, split_records};

use crate::text::normalize_line_endings;

/// Text is split among threads in chunks of about this size.
pub const CHUNK_BYTES: usize = 1 << 17;
/// Each thread parses this many chunks before they are joined, so that their memory is reused while it is in cache.
const CHUNKS_PER_THREAD: usize = 16;

/// The largest table that is parsed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_columns: usize,
    pub max_cells: usize,
}

/// The size that a table had reached when it exceeded the [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge {
    pub row_count: usize,
    pub column_count: usize,
}

impl Limits {
    fn check(self, row_count: usize, column_count: usize) -> Result<(), TooLarge> {
        let is_too_large = column_count > self.max_columns || row_count * column_count > self.max_cells;
        if is_too_large { Err(TooLarge { row_count, column_count }) } else { Ok(()) }
    }
}

/// The cells of a file. Records that are shorter than the widest are padded with empty cells.
#[derive(Debug, Default)]
pub struct Grid<C = Column> {
    pub columns: Vec<C>,
    /// The 1-based line on which each record starts.
    pub lines: Vec<u32>,
    /// The number of fields in each record.
    pub widths: Vec<u32>,
    /// The number of lines read.
    pub line_count: u32,
    /// The text ends inside a quoted field.
    has_open_quote: bool,
}

/// Parses `text`, which has any line endings. A `delimiter` of `b' '` means any run of spaces and tabs.
///
/// Quoting follows RFC 4180, except that spaces may precede an opening quote, and a quote inside a field is literal.
pub fn parse(text: &[u8], delimiter: u8, limits: Limits) -> Result<Grid, TooLarge> {
    let chunks = split_chunks(text);
    let mut whole = Grid::<ColumnBuilder>::default();
    let mut parsed_length = 0;
    if chunks.len() > 1 {
        let mut rounds = chunks.chunks(CHUNKS_PER_THREAD * rayon::current_num_threads());
        let mut parse_round =
            || rounds.next().and_then(|chunks| Some((chunks, parse_chunks(chunks, delimiter, limits)?)));
        let mut parsed = parse_round();
        while let Some((chunks, grids)) = parsed {
            parsed_length += chunks.iter().map(|chunk| chunk.len()).sum::<usize>();
            let growth_factor = text.len() as f64 / parsed_length as f64;
            let appended;
            (appended, parsed) = rayon::join(|| whole.append_grids(&grids, growth_factor, limits), &mut parse_round);
            appended?;
        }
    }
    if parsed_length < text.len() {
        whole.append_grids(&[parse_chunk(&text[parsed_length..], delimiter, limits)?], 1.0, limits)?;
    }
    let Grid { columns, lines, widths, line_count, has_open_quote } = whole;
    let columns = columns.into_iter().map(|builder| builder.finish(lines.len())).collect();
    Ok(Grid { columns, lines, widths, line_count, has_open_quote })
}

/// Parses `chunks` in parallel. Returns `None` if they have to be parsed as one text.
fn parse_chunks(chunks: &[&[u8]], delimiter: u8, limits: Limits) -> Option<Vec<Grid<ColumnPart>>> {
    // Each chunk gets its share of the limit, so that the chunks together never exceed it.
    let limits = Limits { max_cells: limits.max_cells / chunks.len(), ..limits };
    // A chunk that ends inside a quoted field was not cut between records.
    let parse = |chunk: &&[u8]| parse_chunk(chunk, delimiter, limits).ok().filter(|grid| !grid.has_open_quote);
    chunks.par_iter().with_max_len(1).map(parse).collect()
}

fn split_chunks(mut text: &[u8]) -> Vec<&[u8]> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let line_break = text.get(CHUNK_BYTES..).and_then(|rest| memchr::memchr(b'\n', rest));
        let (chunk, rest) = text.split_at(line_break.map_or(text.len(), |offset| CHUNK_BYTES + offset + 1));
        chunks.push(chunk);
        text = rest;
    }
    chunks
}

impl Grid<ColumnBuilder> {
    /// Appends the rows of `grids`. The whole text is `growth_factor` times as long as it is up to their end.
    fn append_grids(&mut self, grids: &[Grid<ColumnPart>], growth_factor: f64, limits: Limits) -> Result<(), TooLarge> {
        let row_count = self.lines.len() + grids.iter().map(|grid| grid.lines.len()).sum::<usize>();
        let column_count = grids.iter().map(|grid| grid.columns.len()).fold(self.columns.len(), usize::max);
        limits.check(row_count, column_count)?;
        let estimate = (row_count as f64 * (1.0 + 1.1 * (growth_factor - 1.0))) as usize;
        let capacity = estimate.min(limits.max_cells / column_count.max(1));
        if self.lines.is_empty() {
            (self.lines, self.widths) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        }
        self.columns.resize_with(column_count, || ColumnBuilder::new(capacity));
        let mut first_rows = Vec::new();
        for grid in grids {
            first_rows.push(self.lines.len());
            self.lines.extend(grid.lines.iter().map(|line| line + self.line_count));
            self.widths.extend(&grid.widths);
            self.line_count += grid.line_count;
        }
        let append_parts = |(index, builder): (usize, &mut ColumnBuilder)| {
            for (grid, &first_row) in grids.iter().zip(&first_rows).filter(|(grid, _)| index < grid.columns.len()) {
                builder.append_part(first_row, &grid.columns[index]);
            }
        };
        if grids.len() > 1 {
            self.columns.par_iter_mut().with_max_len(1).enumerate().for_each(append_parts);
        } else {
            self.columns.iter_mut().enumerate().for_each(append_parts);
        }
        Ok(())
    }
}

fn parse_chunk(text: &[u8], delimiter: u8, limits: Limits) -> Result<Grid<ColumnPart>, TooLarge> {
    let text = normalize_line_endings(text);
    dispatch!(Level::new(), simd => parse_records(simd, &text, delimiter, limits))
}

#[simd]
fn parse_records<S: Simd>(simd: S, text: &[u8], delimiter: u8, limits: Limits) -> Result<Grid<ColumnPart>, TooLarge> {
    let records = split_records(simd, text, delimiter);
    let widths: Vec<u32> = records.record_starts.windows(2).map(|bounds| bounds[1] - bounds[0]).collect();
    let column_count = widths.iter().max().map_or(0, |&width| width as usize);
    limits.check(widths.len(), column_count)?;
    let columns = (0..column_count).map(|index| parse_column(simd, text, &records, index, delimiter)).collect();
    let Records { lines, line_count, has_open_quote, .. } = records;
    Ok(Grid { columns, lines, widths, line_count, has_open_quote })
}

#[simd]
fn parse_column<S: Simd>(simd: S, text: &[u8], records: &Records, column_index: usize, delimiter: u8) -> ColumnPart {
    let field_starts = records.field_starts.as_slice();
    let cells = records.record_starts.windows(2).map(|bounds| match bounds[0] as usize + column_index {
        index if index < bounds[1] as usize => field_starts[index] as usize..field_starts[index + 1] as usize - 1,
        _ => 0..0,
    });
    ColumnPart::parse(text, cells, Some(delimiter))
}

/// Parses the cells `text[offsets[i]..offsets[i + 1]]`, which is Arrow's layout of strings.
///
/// # Panics
///
/// If an offset is outside `text`.
pub fn parse_strings(text: &[u8], offsets: &[i64]) -> Column {
    let cells = offsets.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize);
    let row_count = cells.len();
    let mut builder = ColumnBuilder::new(row_count);
    builder.append_part(0, &ColumnPart::parse(text, cells, None));
    builder.finish(row_count)
}
