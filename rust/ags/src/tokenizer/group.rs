//! The records of one AGS group, as text.

use std::cell::OnceCell;

use foldhash::HashMap;

const KEY_HEADINGS: [&str; 8] =
    ["LOCA_ID", "HOLE_ID", "SAMP_TOP", "SAMP_REF", "SAMP_TYPE", "SAMP_ID", "SPEC_REF", "SPEC_DPTH"];
const KEY_SUFFIXES: [&str; 4] = ["_TESN", "_LAB", "_DPTH", "ISPT_TOP"];

/// A group's headings and records. In AGS4, field 0 is the `DATA` descriptor.
#[derive(Debug, Default)]
pub struct Group {
    pub name: String,
    pub headings: Vec<String>,
    pub units: Vec<String>,
    /// The 1-based line of the first heading.
    pub heading_line: u32,
    /// The lines that were skipped because their fields do not align with the headings.
    pub damaged_lines: Vec<u32>,
    /// The number of sound records whose fields were not kept.
    pub skipped_count: usize,
    lines: Vec<u32>,
    text: String,
    /// The end offset in `text` of every field, record after record.
    ends: Vec<u32>,
    /// The text and first line of each field that AGS3 `<CONT>` lines extend, by record and field index.
    continued_fields: HashMap<(usize, usize), (String, u32)>,
    key_fields: OnceCell<Vec<usize>>,
}

impl Group {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn get_record_count(&self) -> usize {
        self.lines.len()
    }

    /// Returns the field index of the first of `headings` that the group has.
    pub fn find_field(&self, headings: &[&str]) -> Option<usize> {
        headings.iter().find_map(|heading| self.headings.iter().position(|own| own == heading))
    }

    /// Returns the field index of the heading `<group name>_<suffix>`.
    pub fn find_own_field(&self, suffix: &str) -> Option<usize> {
        self.headings
            .iter()
            .position(|own| own.strip_suffix(suffix).and_then(|rest| rest.strip_suffix('_')) == Some(&self.name))
    }

    /// Returns a field without surrounding spaces, or "" if `field_index` is `None`.
    #[inline]
    pub fn get_text(&self, record_index: usize, field_index: impl Into<Option<usize>>) -> &str {
        field_index.into().map_or("", |field_index| match self.continued_fields.get(&(record_index, field_index)) {
            Some((text, _)) => text.trim_ascii(),
            None => self.get_first_part(record_index, field_index).trim_ascii(),
        })
    }

    /// Returns the line on which the record starts, or the `<CONT>` line on which the field does.
    pub fn get_line(&self, record_index: usize, field_index: usize) -> u32 {
        self.continued_fields.get(&(record_index, field_index)).map_or(self.lines[record_index], |(_, line)| *line)
    }

    /// Returns the concatenated fields of a record's first line, and that line if the record continues on others.
    pub fn get_record_text(&self, record_index: usize) -> (&str, Option<u32>) {
        let width = self.headings.len();
        let start = (record_index * width).checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let is_continued = !self.continued_fields.is_empty()
            && (0..width).any(|field_index| self.continued_fields.contains_key(&(record_index, field_index)));
        let text = &self.text[start as usize..self.ends[(record_index + 1) * width - 1] as usize];
        (text, is_continued.then_some(self.lines[record_index]))
    }

    /// Returns the indices of the fields that identify a record to its laboratory.
    pub fn get_key_fields(&self) -> &[usize] {
        self.key_fields.get_or_init(|| {
            let is_key =
                |name: &str| KEY_HEADINGS.contains(&name) || KEY_SUFFIXES.iter().any(|end| name.ends_with(end));
            (0..self.headings.len()).filter(|&index| is_key(&self.headings[index])).collect()
        })
    }

    pub fn get_unit(&self, field_index: usize) -> &str {
        self.units.get(field_index).map_or("", |unit| unit.trim_ascii())
    }

    #[inline]
    fn get_first_part(&self, record_index: usize, field_index: usize) -> &str {
        let index = record_index * self.headings.len() + field_index;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    /// Appends a record from its concatenated fields and their end offsets.
    pub(super) fn push_record(&mut self, line: u32, (text, ends): (&str, &[usize])) {
        let offset = self.text.len();
        self.text.push_str(text);
        self.ends.extend(ends.iter().map(|end| (offset + end) as u32));
        self.lines.push(line);
    }

    /// Appends the fields of a `<CONT>` line to those of the latest record.
    pub(super) fn continue_record<'a>(&mut self, line: u32, fields: impl Iterator<Item = &'a str>) {
        let record_index = self.lines.len() - 1;
        for (field_index, part) in fields.enumerate().skip(1).filter(|(_, part)| !part.is_empty()) {
            let key = (record_index, field_index);
            if let Some((text, _)) = self.continued_fields.get_mut(&key) {
                text.push_str(part);
            } else {
                let first_part = self.get_first_part(record_index, field_index);
                let first_line = if first_part.is_empty() { line } else { self.lines[record_index] };
                self.continued_fields.insert(key, (format!("{first_part}{part}"), first_line));
            }
        }
    }
}
