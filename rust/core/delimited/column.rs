//! A column of cells, each stored as a number and its format, or as text.

use std::ops::Range;

use foldhash::HashMap;

use super::number::{NOT_A_NUMBER, Number, TEXT_FLAG, parse_float, parse_number};
use super::records::unquote;

/// A long column whose first texts, this many, all differ names single rows. Its texts are not hashed.
const UNIQUE_SAMPLE_SIZE: usize = 5000;
const MIN_UNHASHED_ROW_COUNT: usize = 10 * UNIQUE_SAMPLE_SIZE;

/// The cells of one column. An empty cell has the value NaN and the format 0.
#[derive(Debug, Default)]
pub struct Column {
    /// NaN unless the cell is a number with at most one separator, which is read as the decimal separator.
    pub values: Vec<f64>,
    pub formats: Vec<u8>,
    /// Whether each of `values` is not NaN.
    pub is_number: Vec<bool>,
    /// For each cell with [`TEXT_FLAG`], the index of its trimmed text.
    pub text_codes: Vec<i32>,
    /// The texts, concatenated. They are distinct, unless they name single rows.
    pub text: Vec<u8>,
    /// The start of each text, and the end of the last.
    pub text_offsets: Vec<i64>,
    /// Whether each text has a value.
    pub is_text_number: Vec<bool>,
}

/// Consecutive cells of one column, as they are parsed.
#[derive(Debug, Default)]
pub(super) struct ColumnPart {
    values: Vec<f64>,
    formats: Vec<u8>,
    texts: Texts,
}

/// The texts of the cells with [`TEXT_FLAG`].
#[derive(Debug, Default)]
struct Texts {
    bytes: Vec<u8>,
    cells: Vec<TextCell>,
}

#[derive(Clone, Copy, Debug)]
struct TextCell {
    length: u32,
    is_number: bool,
}

impl ColumnPart {
    /// Parses `cells`, which are ranges of `text`. With a `delimiter`, they are fields that may be quoted.
    #[inline(always)]
    pub(super) fn parse(
        text: &[u8],
        cells: impl ExactSizeIterator<Item = Range<usize>>,
        delimiter: Option<u8>,
    ) -> Self {
        let (mut values, mut denominators) = (vec![f64::NAN; cells.len()], vec![1.0; cells.len()]);
        let (mut formats, mut texts, mut buffer) = (vec![0; cells.len()], Texts::default(), Vec::new());
        // Removing the empty cells without a branch avoids a misprediction for each in a sparse column.
        let (mut filled_cells, mut filled_count) = (vec![(0, 0..0); cells.len()], 0);
        for (row_index, cell) in cells.enumerate() {
            filled_cells[filled_count] = (row_index, cell.clone());
            filled_count += usize::from(cell.start < cell.end);
        }
        filled_cells.truncate(filled_count);
        for (row_index, cell) in filled_cells {
            let number = match parse_number(&text[cell.start..], cell.end - cell.start) {
                Some(number) => number,
                None => texts.parse_cell(&text[cell], delimiter, &mut buffer),
            };
            (values[row_index], denominators[row_index]) = (number.numerator, number.denominator);
            formats[row_index] = number.format;
        }
        values.iter_mut().zip(denominators).for_each(|(value, denominator)| *value /= denominator);
        Self { values, formats, texts }
    }
}

impl Texts {
    /// Returns the value and format of any cell, and stores its text if they do not reproduce it.
    #[inline(never)]
    fn parse_cell(&mut self, cell: &[u8], delimiter: Option<u8>, buffer: &mut Vec<u8>) -> Number {
        let cell = delimiter.map_or(cell, |delimiter| unquote(cell, delimiter, buffer)).trim_ascii();
        let number = match cell.first() {
            None => return Number { format: 0, ..NOT_A_NUMBER },
            Some(b'0'..=b'9' | b'+' | b'-' | b'.' | b'i' | b'I') => {
                parse_number(cell, cell.len()).unwrap_or_else(|| parse_float(cell))
            }
            Some(_) => NOT_A_NUMBER,
        };
        if number.format & TEXT_FLAG != 0 {
            self.bytes.extend_from_slice(cell);
            self.cells.push(TextCell { length: cell.len() as u32, is_number: !number.numerator.is_nan() });
        }
        number
    }
}

/// Joins consecutive parts of a column, and gives equal texts one code.
#[derive(Default)]
pub(super) struct ColumnBuilder {
    column: Column,
    code_by_text: HashMap<Box<[u8]>, i32>,
    names_rows: bool,
}

impl ColumnBuilder {
    /// `row_count` is an estimate of the column's length.
    pub fn new(row_count: usize) -> Self {
        let mut column = Column { text_offsets: vec![0], ..Column::default() };
        column.values.reserve(row_count);
        column.formats.reserve(row_count);
        column.is_number.reserve(row_count);
        Self { column, ..Self::default() }
    }

    /// Appends `part`, after as many empty cells as put it at `first_row`.
    pub fn append_part(&mut self, first_row: usize, part: &ColumnPart) {
        self.pad(first_row);
        self.column.values.extend_from_slice(&part.values);
        self.column.formats.extend_from_slice(&part.formats);
        self.column.is_number.extend(part.values.iter().map(|value| !value.is_nan()));
        if self.names_rows {
            return self.append_unhashed_texts(&part.texts);
        }
        let (mut rest, mut previous) = (part.texts.bytes.as_slice(), None);
        for cell in &part.texts.cells {
            let text = rest.split_off(..cell.length as usize).expect("the lengths add up to the text");
            let code = match previous {
                Some((previous_text, code)) if previous_text == text => code,
                _ => self.encode_text(text, cell.is_number),
            };
            self.column.text_codes.push(code);
            previous = Some((text, code));
        }
    }

    fn append_unhashed_texts(&mut self, texts: &Texts) {
        let column = &mut self.column;
        let (first_code, mut end) = (column.is_text_number.len() as i32, column.text.len() as i64);
        column.text_codes.extend(first_code..first_code + texts.cells.len() as i32);
        column.is_text_number.extend(texts.cells.iter().map(|cell| cell.is_number));
        column.text_offsets.extend(texts.cells.iter().map(|cell| {
            end += i64::from(cell.length);
            end
        }));
        column.text.extend_from_slice(&texts.bytes);
    }

    fn encode_text(&mut self, text: &[u8], is_number: bool) -> i32 {
        let column = &mut self.column;
        let code = column.is_text_number.len() as i32;
        if let Some(&code) = self.code_by_text.get(text) {
            return code;
        }
        self.code_by_text.insert(text.into(), code);
        self.names_rows |= self.code_by_text.len() == UNIQUE_SAMPLE_SIZE
            && column.text_codes.len() < UNIQUE_SAMPLE_SIZE
            && column.values.capacity() > MIN_UNHASHED_ROW_COUNT;
        column.text.extend_from_slice(text);
        column.text_offsets.push(column.text.len() as i64);
        column.is_text_number.push(is_number);
        code
    }

    fn pad(&mut self, row_count: usize) {
        self.column.values.resize(row_count, f64::NAN);
        self.column.formats.resize(row_count, 0);
        self.column.is_number.resize(row_count, false);
    }

    /// Returns the column, padded to `row_count` cells.
    pub fn finish(mut self, row_count: usize) -> Column {
        self.pad(row_count);
        self.column
    }
}
