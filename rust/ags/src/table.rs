//! The columnar output of the reader, for one file or many.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::problems::{Finding, Violation};
use crate::status::Status;

/// The index of a string in a [`StringPool`], or -1 for none.
pub type StringIndex = i32;
pub const NO_STRING: StringIndex = -1;

/// Strings in the layout of an Arrow `large_string` array.
pub struct StringPool {
    pub text: String,
    pub offsets: Vec<i64>,
}

impl Default for StringPool {
    fn default() -> Self {
        Self { text: String::new(), offsets: vec![0] }
    }
}

impl StringPool {
    /// Returns [`NO_STRING`] if `text` is empty.
    pub fn push(&mut self, text: &str) -> StringIndex {
        if text.is_empty() {
            return NO_STRING;
        }
        self.text.push_str(text);
        self.offsets.push(self.text.len() as i64);
        (self.offsets.len() - 2) as StringIndex
    }
}

/// A field that states the value of a cell.
#[derive(Clone, Copy)]
pub struct CellSource {
    pub row_index: usize,
    pub line: u32,
    pub field_index: usize,
    /// An index into [`NumericColumn::headings`].
    pub heading_index: usize,
    pub unit: StringIndex,
    /// The result of `Source::format_keys`.
    pub keys: StringIndex,
    pub factor: f64,
    /// The number that the field states, in the table's unit.
    pub stated_value: f64,
}

#[derive(Default)]
pub struct NumericColumn {
    /// The value, the limit of a censored cell, or NaN.
    pub numbers: Vec<f64>,
    pub status: Vec<u8>,
    /// The text of each cell that is neither empty nor observed, by row.
    pub texts: Vec<(usize, String)>,
    /// Sorted by row. The first source of a row is the one to cite, and the others repeat it.
    pub sources: Vec<CellSource>,
    pub headings: Vec<String>,
}

impl NumericColumn {
    /// Appends empty cells up to `row_count`.
    pub fn pad(&mut self, row_count: usize) {
        self.numbers.resize(row_count, f64::NAN);
        self.status.resize(row_count, Status::Missing as u8);
    }

    pub fn intern_heading(&mut self, heading: &str) -> usize {
        self.headings.iter().position(|own| own == heading).unwrap_or_else(|| {
            self.headings.push(heading.to_owned());
            self.headings.len() - 1
        })
    }
}

/// Columns by name. A column is shorter than `row_count` until [`Frame::pad`] is called.
#[derive(Default)]
pub struct Frame {
    pub row_count: usize,
    pub labels: HashMap<String, Vec<StringIndex>>,
    pub numbers: HashMap<String, NumericColumn>,
}

impl Frame {
    /// Sets a label of the last row.
    pub fn set_label(&mut self, name: &str, label: StringIndex) {
        if label != NO_STRING {
            let column = get_or_insert(&mut self.labels, name);
            column.resize(self.row_count - 1, NO_STRING);
            column.push(label);
        }
    }

    /// Sets a cell of the last row, and returns its column.
    pub fn set_cell(&mut self, name: &str, number: f64, status: Status) -> &mut NumericColumn {
        let column = get_or_insert(&mut self.numbers, name);
        column.pad(self.row_count - 1);
        column.numbers.push(number);
        column.status.push(status as u8);
        column
    }

    pub fn set_number(&mut self, name: &str, number: Option<f64>) {
        if let Some(number) = number.filter(|number| number.is_finite()) {
            self.set_cell(name, number, Status::Observed);
        }
    }

    pub fn pad(&mut self) {
        self.labels.values_mut().for_each(|column| column.resize(self.row_count, NO_STRING));
        self.numbers.values_mut().for_each(|column| column.pad(self.row_count));
    }

    fn append(&mut self, other: Self, string_offset: StringIndex) {
        let shift = |index: StringIndex| if index == NO_STRING { index } else { index + string_offset };
        let row_offset = self.row_count;
        for (name, labels) in other.labels {
            let column = self.labels.entry(name).or_default();
            column.resize(row_offset, NO_STRING);
            column.extend(labels.into_iter().map(shift));
        }
        for (name, part) in other.numbers {
            let column = self.numbers.entry(name).or_default();
            column.pad(row_offset);
            column.numbers.extend(part.numbers);
            column.status.extend(part.status);
            column.texts.extend(part.texts.into_iter().map(|(row_index, text)| (row_offset + row_index, text)));
            let heading_indices: Vec<usize> = part.headings.iter().map(|name| column.intern_heading(name)).collect();
            column.sources.extend(part.sources.into_iter().map(|source| CellSource {
                row_index: row_offset + source.row_index,
                heading_index: heading_indices[source.heading_index],
                unit: shift(source.unit),
                keys: shift(source.keys),
                ..source
            }));
        }
        self.row_count += other.row_count;
    }
}

/// Avoids the allocation of a key that `HashMap::entry` would need for every cell.
fn get_or_insert<'a, T: Default>(columns: &'a mut HashMap<String, T>, name: &str) -> &'a mut T {
    if !columns.contains_key(name) {
        columns.insert(name.to_owned(), T::default());
    }
    columns.get_mut(name).expect("the column was just inserted")
}

/// What is known about one file beyond its rows. Row indices count from the file's first row.
#[derive(Default)]
pub struct FileSummary {
    pub row_count: usize,
    pub layer_count: usize,
    /// The total length of the labels of all rows.
    pub label_byte_count: usize,
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
    pub violations: Vec<Violation>,
    /// The record count of each group that is not read.
    pub unread_groups: BTreeMap<String, usize>,
    /// The record count of each group that is checked by rules, but whose records are not rows.
    pub series_groups: BTreeMap<String, usize>,
    /// The count of the records in each group of results that hold none.
    pub empty_records: BTreeMap<String, usize>,
    pub repeat_count: usize,
    pub multistage_count: usize,
}

/// The results and logs of one or more files, in order.
#[derive(Default)]
pub struct Investigations {
    pub strings: StringPool,
    pub results: Frame,
    pub layers: Frame,
    pub files: Vec<FileSummary>,
}

impl Investigations {
    /// Stacks `parts`, and pads every column to its full length.
    pub fn concatenate(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = parts.into_iter().reduce(Self::append).unwrap_or_default();
        whole.results.pad();
        whole.layers.pad();
        whole
    }

    /// Returns the total length of the labels of all result rows.
    pub fn count_label_bytes(&self) -> usize {
        let offsets = &self.strings.offsets;
        let indices = self.results.labels.values().flatten().filter_map(|&index| usize::try_from(index).ok());
        indices.map(|index| (offsets[index + 1] - offsets[index]) as usize).sum()
    }

    fn append(mut self, other: Self) -> Self {
        let string_offset = (self.strings.offsets.len() - 1) as StringIndex;
        let byte_offset = self.strings.text.len() as i64;
        self.strings.text.push_str(&other.strings.text);
        self.strings.offsets.extend(other.strings.offsets[1..].iter().map(|offset| byte_offset + offset));
        self.results.append(other.results, string_offset);
        self.layers.append(other.layers, string_offset);
        self.files.extend(other.files);
        self
    }
}
