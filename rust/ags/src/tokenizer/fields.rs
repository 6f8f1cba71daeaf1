//! Splits one record into fields, and decides whether they align with the headings.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter};

/// The number of fields that the records of a group must have.
#[derive(Clone, Copy, Default)]
pub struct Width {
    pub heading_count: usize,
    /// The field count of the heading line. A spreadsheet pads every line to it with empty fields.
    pub padded_count: usize,
}

/// Whether `record` consists of `field_count` quoted fields with no quote inside them, as the standard writes it.
pub fn is_regular(record: &str, field_count: usize) -> bool {
    let [b'"', inner @ .., b'"'] = record.as_bytes() else {
        return false;
    };
    // Sums over fixed offsets compile to vector instructions.
    let quote_count: u32 = inner.iter().map(|&byte| u32::from(byte == b'"')).sum();
    let triples = record.as_bytes().iter().zip(inner).zip(&record.as_bytes()[2..]);
    let separator_count: u32 =
        triples.map(|((&before, &byte), &after)| u32::from((before == b'"') & (byte == b',') & (after == b'"'))).sum();
    separator_count as usize + 1 == field_count && quote_count == 2 * separator_count
}

/// A CSV parser with the fields of the latest record. Its buffers are reused.
pub struct FieldSplitter {
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    field_count: usize,
}

impl FieldSplitter {
    pub fn new() -> Self {
        let reader = ReaderBuilder::new().terminator(Terminator::Any(b'\n')).build();
        Self { reader, bytes: Vec::new(), ends: Vec::new(), field_count: 0 }
    }

    /// Splits `record`, and returns false if its quoting is malformed beyond repair.
    pub fn split(&mut self, record: &str) -> bool {
        if self.bytes.len() < record.len() + 2 {
            self.bytes.resize(record.len() + 2, 0);
        }
        self.split_csv(record) || self.split_at_quoted_commas(record)
    }

    /// Splits `record`, and returns whether there is exactly one field for each heading.
    pub fn split_aligned(&mut self, record: &str, width: Width) -> bool {
        if !self.split(record) {
            return false;
        }
        let Some(surplus_count) = self.field_count.checked_sub(width.heading_count) else {
            return false;
        };
        // A quoted empty field is not padding: it shows that an inserted field has shifted the others.
        let unpadded = record.trim_end_matches(',');
        let comma_count = record.len() - unpadded.len();
        let is_padding = (self.field_count == width.padded_count && surplus_count <= comma_count)
            || (surplus_count == comma_count && record.starts_with('"') && unpadded.ends_with('"'));
        self.field_count = width.heading_count;
        surplus_count == 0 || is_padding
    }

    /// Returns the concatenated fields and the end offset of each.
    pub fn get_record(&self) -> (&str, &[usize]) {
        let ends = &self.ends[..self.field_count];
        let bytes = &self.bytes[..ends.last().copied().unwrap_or(0)];
        (str::from_utf8(bytes).expect("splitting removes only ASCII bytes"), ends)
    }

    pub fn count_fields(&self) -> usize {
        self.field_count
    }

    pub fn iter_fields(&self) -> impl Iterator<Item = &str> {
        let (text, ends) = self.get_record();
        ends.iter().scan(0, move |start, &end| Some(&text[std::mem::replace(start, end)..end]))
    }

    /// Returns false if a quote is left open, or if a quote within a field is not doubled.
    fn split_csv(&mut self, record: &str) -> bool {
        self.reader.reset();
        let (mut byte_count, mut field_count) = (0, 0);
        let mut result = ReadRecordResult::InputEmpty;
        for mut input in [record.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (output, ends) = (&mut self.bytes[byte_count..], &mut self.ends[field_count..]);
                let (outcome, read_count, written_count, end_count) = self.reader.read_record(input, output, ends);
                (result, input) = (outcome, &input[read_count..]);
                byte_count += written_count;
                field_count += end_count;
                if result == ReadRecordResult::OutputEndsFull {
                    self.ends.resize(2 * self.ends.len() + 64, 0);
                }
            }
        }
        self.field_count = field_count;
        let content = &self.bytes[..byte_count];
        result == ReadRecordResult::Record && (memchr(b'"', content).is_none() || self.has_doubled_quotes(record))
    }

    /// Whether every field that contains a quote occurs in `record` in its escaped form.
    fn has_doubled_quotes(&self, record: &str) -> bool {
        let mut remainder = record;
        self.iter_fields().filter(|field| field.contains('"')).all(|field| {
            let escaped = format!("\"{}\"", field.replace('"', "\"\""));
            remainder.split_once(&escaped).map(|(_, after)| remainder = after).is_some()
        })
    }

    /// Splits a fully quoted record at each `","`, which allows spaces around commas and text such as `6" pipe`.
    fn split_at_quoted_commas(&mut self, record: &str) -> bool {
        let quoted = record.trim_end_matches([',', ' ']);
        let Some(inner) = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
            return false;
        };
        self.bytes.clear();
        self.ends.clear();
        let mut start = 0;
        for comma in memchr_iter(b',', inner.as_bytes()) {
            let after = inner[comma + 1..].trim_ascii_start();
            let field = inner.get(start..comma).and_then(|before| before.trim_ascii_end().strip_suffix('"'));
            if let Some(field) = field.filter(|_| after.starts_with('"')) {
                self.bytes.extend_from_slice(field.as_bytes());
                self.ends.push(self.bytes.len());
                start = inner.len() - after.len() + 1;
            }
        }
        self.bytes.extend_from_slice(&inner.as_bytes()[start..]);
        self.ends.push(self.bytes.len());
        self.field_count = self.ends.len();
        true
    }
}
