//! Splits the text of an AGS3 or AGS4 file into groups of records.
//!
//! Each line is parsed separately, so that an unbalanced quote cannot consume the lines after it. A record whose
//! fields do not align with the headings is skipped and listed in [`Group::damaged_lines`].

mod fields;
mod group;

use std::iter::Zip;
use std::ops::RangeFrom;

use fields::{FieldSplitter, Width, is_regular};
pub use group::Group;
use memchr::memchr;

/// The size limit of a file, since offsets and line numbers are 32-bit.
pub const MAX_TEXT_BYTES: usize = (u32::MAX / 2) as usize;
/// The most lines over which one record may be broken.
const MAX_RECORD_LINES: usize = 50;
/// A heading line that would exceed this is damaged. The largest group of the standard has under 100 headings.
const MAX_HEADING_COUNT: usize = 2000;
const DESCRIPTORS: [&str; 5] = ["DATA", "HEADING", "UNIT", "TYPE", "GROUP"];

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Ags3,
    Ags4,
}

/// The lines of the remaining text. It is several times as fast as `str::lines`.
#[derive(Clone)]
struct Lines<'a>(&'a str);

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let line;
        (line, self.0) = self.0.split_at(memchr(b'\n', self.0.as_bytes()).map_or(self.0.len(), |end| end + 1));
        (!line.is_empty()).then_some(line)
    }
}

/// Returns the groups of `text` in file order. Lines before the first group are ignored.
///
/// The records of a group whose name fails `is_needed` are counted and checked, but their fields are not kept.
///
/// # Panics
///
/// If `text` is longer than [`MAX_TEXT_BYTES`].
pub fn tokenize(text: &str, is_needed: &dyn Fn(&str) -> bool) -> Vec<Group> {
    assert!(text.len() <= MAX_TEXT_BYTES, "text has {} bytes, and the limit is {MAX_TEXT_BYTES}", text.len());
    let version = text.lines().find_map(|line| {
        [Version::Ags3, Version::Ags4].into_iter().find(|&version| {
            parse_group_name(line.trim_ascii(), version).is_some() || is_heading_line(line.trim_ascii(), version)
        })
    });
    let Some(version) = version else {
        return Vec::new();
    };
    let mut tokenizer = Tokenizer {
        version,
        is_needed,
        keeps_fields: true,
        lines: (1..).zip(Lines(text)),
        splitter: FieldSplitter::new(),
        groups: Vec::new(),
        group: Group::default(),
        width: Width::default(),
        is_in_body: false,
        is_record_continuable: false,
    };
    while let Some((number, line)) = tokenizer.lines.next() {
        tokenizer.read_line(number, line.trim_ascii());
    }
    tokenizer.start_group(String::new());
    tokenizer.groups
}

struct Tokenizer<'a> {
    version: Version,
    is_needed: &'a dyn Fn(&str) -> bool,
    keeps_fields: bool,
    lines: Zip<RangeFrom<u32>, Lines<'a>>,
    splitter: FieldSplitter,
    groups: Vec<Group>,
    group: Group,
    width: Width,
    /// The headings of `group` are complete.
    is_in_body: bool,
    /// The previous line was a sound record, to which a `<CONT>` line may be appended.
    is_record_continuable: bool,
}

impl Tokenizer<'_> {
    fn read_line(&mut self, number: u32, line: &str) {
        if line.bytes().all(|byte| matches!(byte, b',' | b'"' | b' ' | b'\t' | 0x1a)) {
            return;
        }
        if let Some(name) = parse_group_name(line, self.version) {
            self.start_group(name);
        } else if is_heading_line(line, self.version) {
            self.read_headings(number, line);
        } else if !self.read_record(number, line) {
            self.group.damaged_lines.push(number);
            self.is_record_continuable = false;
        }
    }

    fn start_group(&mut self, name: String) {
        self.keeps_fields = name.is_empty() || (self.is_needed)(&name);
        let mut finished = std::mem::replace(&mut self.group, Group::new(name));
        if finished.name.is_empty() {
            finished.name = infer_group_name(&finished.headings);
        }
        if !finished.name.is_empty() {
            self.groups.push(finished);
        }
        (self.width, self.is_in_body, self.is_record_continuable) = (Width::default(), false, false);
    }

    fn read_headings(&mut self, number: u32, line: &str) {
        if self.is_in_body {
            // The line that opens this group is damaged or missing, so its name is inferred from the headings.
            self.start_group(String::new());
        }
        if !self.splitter.split(line) || self.group.headings.len() + self.splitter.count_fields() > MAX_HEADING_COUNT {
            self.group.damaged_lines.push(number);
            return;
        }
        let group = &mut self.group;
        if group.headings.is_empty() {
            group.heading_line = number;
        }
        let previous_count = group.headings.len();
        let names = self.splitter.iter_fields();
        group.headings.extend(names.map(parse_heading));
        let padded_count = group.headings.len() - previous_count;
        while group.headings.pop_if(|name| name.is_empty()).is_some() {}
        if group.headings.iter().skip(previous_count).any(|name| name.is_empty() || name.contains(['"', ','])) {
            group.damaged_lines.push(number);
        }
        self.width = Width { heading_count: group.headings.len(), padded_count };
        self.is_in_body = self.version == Version::Ags4;
    }

    /// Returns false if the line is damaged.
    fn read_record(&mut self, number: u32, line: &str) -> bool {
        self.is_in_body = self.width.heading_count > 0;
        let is_data = match self.version {
            Version::Ags3 => !line.starts_with("\"<"),
            Version::Ags4 => line.starts_with("\"DATA\""),
        };
        if !self.keeps_fields && is_data && is_regular(line, self.width.heading_count) {
            self.group.skipped_count += 1;
            self.is_record_continuable = true;
            return true;
        }
        if !self.is_in_body || !(self.splitter.split_aligned(line, self.width) || self.split_broken_record(line)) {
            return false;
        }
        let (text, ends) = self.splitter.get_record();
        match (self.version, text[..ends[0]].trim_ascii()) {
            (Version::Ags4, "TYPE") => {}
            (Version::Ags4, "UNIT") | (Version::Ags3, "<UNITS>") => {
                self.group.units = self.splitter.iter_fields().map(str::to_owned).collect();
                self.group.units[0].clear();
            }
            (Version::Ags3, "<CONT>") if !self.is_record_continuable => return false,
            (Version::Ags3, "<CONT>") if !self.keeps_fields => {}
            (Version::Ags3, "<CONT>") => self.group.continue_record(number, self.splitter.iter_fields()),
            (Version::Ags4, "DATA") | (Version::Ags3, _) => {
                self.group.push_record(number, (text, ends));
                self.is_record_continuable = true;
            }
            (Version::Ags4, _) => return false,
        }
        true
    }

    /// Joins `line` to the lines that complete it. They are consumed only if the result aligns with the headings.
    fn split_broken_record(&mut self, line: &str) -> bool {
        let is_ags3_units = line.starts_with("\"<UNITS>");
        let mut record = line.to_owned();
        let mut lines = self.lines.clone();
        for _ in 1..MAX_RECORD_LINES {
            let Some(next) = lines.next().map(|(_, next)| next.trim_ascii()) else {
                break;
            };
            if is_ags3_units && record.ends_with(',') {
                record.push_str(next);
            } else if has_open_quote(&record) && !starts_record(next, self.version) {
                record.push(' ');
                record.push_str(next);
            } else {
                break;
            }
            if self.splitter.split_aligned(&record, self.width) && !(is_ags3_units && record.ends_with(',')) {
                self.lines = lines;
                return true;
            }
        }
        false
    }
}

fn has_open_quote(record: &str) -> bool {
    let text = record.trim_end_matches([',', ' ']);
    match text.strip_suffix('"') {
        // The last quote opens a field, or is the second half of an escaped quote.
        Some(rest) => rest.trim_end().ends_with([',', '"']) && text.matches('"').count() % 2 == 1,
        None => text.contains('"'),
    }
}

/// Whether `line` opens a record, as opposed to continuing a quoted field.
fn starts_record(line: &str, version: Version) -> bool {
    match line.strip_prefix('"') {
        Some(rest) => !rest.is_empty() && !rest.starts_with([',', '"']),
        None if version == Version::Ags3 => line.starts_with("**"),
        None => line.split_once(',').is_some_and(|(first, _)| DESCRIPTORS.contains(&first)),
    }
}

fn parse_group_name(line: &str, version: Version) -> Option<String> {
    let unquoted = line.strip_prefix('"').unwrap_or(line);
    let rest = match version {
        Version::Ags3 => unquoted.strip_prefix("**")?,
        Version::Ags4 => unquoted.strip_prefix("GROUP")?.trim_start_matches(['"', ' ', '\t']).strip_prefix(',')?,
    };
    let name = rest.trim_matches(['"', ',', ' ', '\t', '?']);
    let is_name =
        (3..=8).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| name.to_ascii_uppercase())
}

/// Removes the AGS3 prefixes. A prefix with no name is kept, since it still has a field in every record.
fn parse_heading(field: &str) -> String {
    let name = field.trim().trim_start_matches(['*', '?']);
    if name.is_empty() { field.trim() } else { name }.to_ascii_uppercase()
}

fn is_heading_line(line: &str, version: Version) -> bool {
    let unquoted = line.strip_prefix('"').unwrap_or(line);
    match version {
        Version::Ags3 => unquoted.strip_prefix('*').is_some_and(|rest| {
            let prefix = rest.trim_start_matches('?').split_once('_');
            prefix
                .is_some_and(|(prefix, _)| prefix.len() <= 8 && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        }),
        Version::Ags4 => unquoted.strip_prefix("HEADING").is_some_and(|rest| rest.starts_with(['"', ','])),
    }
}

/// Returns the last heading prefix that is not that of a common key, else the last prefix.
fn infer_group_name(headings: &[String]) -> String {
    let prefixes = || headings.iter().rev().filter_map(|heading| Some(heading.split_once('_')?.0));
    let find_prefix = |excluded: &[&str]| prefixes().find(|prefix| !excluded.contains(prefix));
    find_prefix(&["FILE", "TEST", "GEOL", "SPEC", "SAMP", "LOCA", "HOLE"])
        .or_else(|| find_prefix(&["FILE", "GEOL", "LOCA", "HOLE"]))
        .or_else(|| find_prefix(&["FILE"]))
        .unwrap_or_default()
        .to_owned()
}
