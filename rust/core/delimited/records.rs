//! Finds where each field and each record of delimited text ends.

use fearless_simd::{prelude::*, u8x64};

const BLOCK_BYTES: usize = 64;

/// The records of a text. A field starts after the terminator of the one before it.
pub struct Records {
    /// The start of every field, and then the position after the last terminator.
    pub field_starts: Vec<u32>,
    /// The index of each record's first field, and then the number of fields.
    pub record_starts: Vec<u32>,
    /// The 1-based line on which each record starts.
    pub lines: Vec<u32>,
    pub line_count: u32,
    /// The text ends inside a quoted field.
    pub has_open_quote: bool,
}

/// Splits `text`, whose lines end in `\n`.
#[inline(always)]
pub fn split_records<S: Simd>(simd: S, text: &[u8], delimiter: u8) -> Records {
    let (mut field_starts, mut record_starts, mut lines) = (Vec::with_capacity(text.len() / 4), vec![0], Vec::new());
    let (mut start, mut line_count, mut quoted_line_count, mut has_open_quote) = (0, 0, 0, false);
    let is_plain = delimiter != b' ' && memchr::memchr(b'"', text).is_none();
    let mut terminators = Terminators { simd, text, delimiter, mask: 0, block_start: 0 };
    terminators.seek(0);
    while start < text.len() {
        loop {
            field_starts.push(start as u32);
            let mut end;
            if is_plain || (text.get(start).is_some_and(|&byte| byte > b'"') && delimiter != b' ') {
                end = terminators.find_next();
            } else {
                end = skip_padding(text, start, delimiter);
                if text.get(end) == Some(&b'"') {
                    let closing_quote = find_closing_quote(text, end);
                    has_open_quote = closing_quote.is_none();
                    end = closing_quote.unwrap_or(text.len());
                    quoted_line_count += text[start..end].iter().filter(|&&byte| byte == b'\n').count() as u32;
                }
                terminators.seek(end);
                end = terminators.find_next();
                let next = skip_padding(text, end, delimiter);
                if delimiter == b' ' && text.get(next).is_none_or(|&byte| byte == b'\n') {
                    end = next;
                }
            }
            start = end + 1;
            if text.get(end).is_none_or(|&byte| byte == b'\n') {
                break;
            }
        }
        record_starts.push(field_starts.len() as u32);
        lines.push(line_count + 1);
        line_count += 1 + std::mem::take(&mut quoted_line_count);
    }
    field_starts.push(start as u32);
    line_count -= u32::from(has_open_quote && text.ends_with(b"\n"));
    Records { field_starts, record_starts, lines, line_count, has_open_quote }
}

/// Returns the text of a field without its quotes, which may be built in `buffer`.
#[inline(always)]
pub fn unquote<'a>(field: &'a [u8], delimiter: u8, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let [b'"', quoted @ ..] = &field[skip_padding(field, 0, delimiter)..] else { return field };
    if let [inner @ .., b'"'] = quoted
        && !inner.contains(&b'"')
    {
        return inner;
    }
    buffer.clear();
    let mut bytes = quoted.iter().peekable();
    while let Some(&byte) = bytes.next() {
        if byte == b'"' && bytes.next_if_eq(&&b'"').is_none() {
            break;
        }
        buffer.push(byte);
    }
    buffer.extend(bytes);
    buffer
}

#[inline(always)]
fn skip_padding(text: &[u8], start: usize, delimiter: u8) -> usize {
    start + text[start..].iter().take_while(|&&byte| byte == b' ' || (byte == b'\t' && delimiter == b' ')).count()
}

#[inline(always)]
fn find_closing_quote(text: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += 1 + text[position + 1..].iter().position(|&byte| byte == b'"')?;
        if text.get(position + 1) != Some(&b'"') {
            return Some(position);
        }
        position += 1;
    }
}

/// The positions of delimiters and line breaks, found a block at a time.
struct Terminators<'a, S> {
    simd: S,
    text: &'a [u8],
    delimiter: u8,
    /// A bit for each remaining terminator in the block at `block_start`.
    mask: u64,
    block_start: usize,
}

impl<S: Simd> Terminators<'_, S> {
    #[inline(always)]
    fn seek(&mut self, start: usize) {
        let rest = &self.text[start..];
        let block = match rest.get(..BLOCK_BYTES) {
            Some(bytes) => u8x64::from_slice(self.simd, bytes),
            None => u8x64::from_fn(self.simd, |index| rest.get(index).copied().unwrap_or(0)),
        };
        let other_delimiter = if self.delimiter == b' ' { b'\t' } else { self.delimiter };
        let is_terminator = block.simd_eq(self.delimiter) | block.simd_eq(other_delimiter) | block.simd_eq(b'\n');
        (self.block_start, self.mask) = (start, is_terminator.to_bitmask());
    }

    /// Returns the position of the next terminator, or the end of the text.
    #[inline(always)]
    fn find_next(&mut self) -> usize {
        while self.mask == 0 {
            if self.block_start + BLOCK_BYTES >= self.text.len() {
                return self.text.len();
            }
            self.seek(self.block_start + BLOCK_BYTES);
        }
        let offset = self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        self.block_start + offset
    }
}
