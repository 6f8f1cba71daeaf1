//! Numeric fields: their value, status, rounding and source.

use foldhash::HashMap;

use crate::schema::CellInterpreter;
use crate::status::Status;
use crate::tokenizer::Group;

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// The value, the limit of a censored cell, or NaN.
    pub number: f64,
    /// Half a unit of the last written digit.
    pub half_step: f32,
    /// The largest rounding error of `number`.
    pub tolerance: f32,
    pub status: Status,
}

impl Cell {
    pub const MISSING: Self = Self::new(f64::NAN, Status::Missing);

    pub const fn new(number: f64, status: Status) -> Self {
        Self { number, half_step: 0.0, tolerance: 0.0, status }
    }

    pub fn get_value(self) -> Option<f64> {
        (self.status == Status::Observed).then_some(self.number)
    }

    /// Whether the two cells are equal, or one is a rounded form of the other.
    pub fn is_repeat_of(self, other: Self) -> bool {
        let tolerance = f64::from(self.tolerance.max(other.tolerance));
        self.status == other.status && (self.number - other.number).abs() <= 1.0001 * tolerance
    }

    pub fn scale(self, factor: f64) -> Self {
        if factor == 1.0 {
            return self;
        }
        let (half_step, tolerance) = (self.half_step * factor as f32, self.tolerance * factor as f32);
        Self { number: round_significant(self.number * factor, 13), half_step, tolerance, ..self }
    }

    fn parse_decimal(text: &str) -> Option<Self> {
        let number: f64 = text.parse().ok().filter(|number: &f64| number.is_finite())?;
        let exponent_start = text.bytes().position(|byte| byte | 0x20 == b'e');
        let exponent: i16 = exponent_start.map_or(Some(0), |start| text[start + 1..].parse().ok())?;
        let mantissa = &text.as_bytes()[..exponent_start.unwrap_or(text.len())];
        let decimal_count =
            mantissa.iter().rev().position(|&byte| byte == b'.').map_or(0, |count| count.min(30)) as i32;
        let half_step = 0.5 * 10f32.powi(i32::from(exponent) - decimal_count);
        // Exports pad whole numbers with decimal zeros, and from 100 up laboratories give two significant figures.
        let implied_tolerance = match number.abs() as u32 {
            size if f64::from(size) != number.abs() => 0.0,
            size @ 1000.. if size % 100 == 0 => 50.0,
            size @ 100.. if size % 10 == 0 => 5.0,
            5.. => 0.5,
            _ => 0.0,
        };
        Some(Self { number, half_step, tolerance: half_step.max(implied_tolerance), status: Status::Observed })
    }
}

/// Rounds to `digit_count` significant digits, so that 60.5 kPa converts to exactly 0.0605 MPa.
pub fn round_significant(number: f64, digit_count: i32) -> f64 {
    let scale = 10f64.powf(f64::from(digit_count - 1) - number.abs().log10().floor());
    if (1.0..1e22).contains(&scale) { (number * scale).round() / scale } else { number }
}

/// Formats a number for a message.
pub fn format_number(number: f64) -> String {
    let is_extreme = number != 0.0 && !(1e-4..1e9).contains(&number.abs());
    if is_extreme { format!("{number:.2e}") } else { round_significant(number, 4).to_string() }
}

/// The field from which a value was read.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub group: &'a Group,
    pub record_index: usize,
    pub field_index: usize,
    /// The value in the table divided by the number in the file.
    pub factor: f64,
    /// The number that this field states, in the table's unit.
    pub stated_value: f64,
}

impl<'a> Source<'a> {
    pub fn get_line(self) -> u32 {
        self.group.get_line(self.record_index, self.field_index)
    }

    pub fn get_heading(self) -> &'a str {
        &self.group.headings[self.field_index]
    }

    /// Returns the record's key headings and fields, alternating, each followed by U+001F.
    pub fn format_keys(self) -> String {
        let mut keys = String::with_capacity(128);
        for &index in self.group.get_key_fields() {
            keys.extend([
                self.group.headings[index].as_str(),
                "\u{1f}",
                self.group.get_text(self.record_index, index),
                "\u{1f}",
            ]);
        }
        keys
    }

    pub fn get_text(self) -> &'a str {
        self.group.get_text(self.record_index, self.field_index)
    }
}

/// The fields under one heading, converted to a target unit.
pub struct NumericField<'a> {
    pub group: &'a Group,
    pub field_index: usize,
    pub factor: f64,
    pub cells: Vec<Cell>,
}

impl<'a> NumericField<'a> {
    pub fn get_source(&self, record_index: usize) -> Source<'a> {
        let stated_value = self.cells[record_index].number;
        Source { group: self.group, record_index, field_index: self.field_index, factor: self.factor, stated_value }
    }
}

/// Returns the value of a field that the group may lack.
pub fn get_optional_value(field: Option<&NumericField>, record_index: usize) -> Option<f64> {
    field?.cells[record_index].get_value()
}

/// Parses the numeric fields of one file, and records a note for each unit that is converted or assumed.
pub struct FieldParser<'a> {
    interpreter: &'a dyn CellInterpreter,
    irregular_cells: HashMap<(&'a str, &'a str), Cell>,
    pub notes: Vec<String>,
}

impl<'a> FieldParser<'a> {
    pub fn new(interpreter: &'a dyn CellInterpreter) -> Self {
        Self { interpreter, irregular_cells: HashMap::default(), notes: Vec::new() }
    }

    /// Parses the first of `headings` that the group has, in metres.
    pub fn parse_lengths(&mut self, group: &'a Group, headings: &[&str]) -> Option<NumericField<'a>> {
        Some(self.parse_field(group, group.find_field(headings)?, "m", "m"))
    }

    pub fn parse_field(
        &mut self,
        group: &'a Group,
        field_index: usize,
        default_unit: &'a str,
        target_unit: &str,
    ) -> NumericField<'a> {
        let stated_unit = group.get_unit(field_index);
        let is_unstated = ["", "-", "unitless", "none", "no"].iter().any(|text| stated_unit.eq_ignore_ascii_case(text));
        let unit = if is_unstated || ["", "-", "blows"].contains(&target_unit) { default_unit } else { stated_unit };
        let texts = (0..group.get_record_count()).map(|record_index| group.get_text(record_index, field_index));
        let mut cells: Vec<Cell> = texts.map(|text| self.parse_text(text, unit)).collect();
        let mut factor = 1.0;
        if cells.iter().any(|cell| cell.status != Status::Missing) {
            factor = self.resolve_factor(&group.headings[field_index], unit, default_unit, target_unit);
            cells.iter_mut().for_each(|cell| *cell = cell.scale(factor));
        }
        NumericField { group, field_index, factor, cells }
    }

    fn parse_text(&mut self, text: &'a str, unit: &'a str) -> Cell {
        if text.is_empty() {
            return Cell::MISSING;
        }
        Cell::parse_decimal(text).unwrap_or_else(|| {
            *self.irregular_cells.entry((text, unit)).or_insert_with(|| {
                let (number, status) = self.interpreter.parse_cell(text, unit);
                Cell::parse_decimal(&number.to_string()).map_or(Cell::MISSING, |cell| Cell { status, ..cell })
            })
        })
    }

    fn resolve_factor(&mut self, heading: &str, unit: &str, default_unit: &str, target_unit: &str) -> f64 {
        let get_factor = |unit: &str| {
            if unit == target_unit { Some(1.0) } else { self.interpreter.get_conversion_factor(unit, target_unit) }
        };
        let Some(factor) = get_factor(unit) else {
            self.notes.push(format!("{heading} is stated in '{unit}', which was taken to mean {default_unit}."));
            return get_factor(default_unit).unwrap_or(1.0);
        };
        if factor != 1.0 {
            self.notes.push(format!("{heading} was converted from {unit} to {target_unit}."));
        }
        factor
    }
}

/// Parses an assumed value such as `#2.65`, which is an input of the laboratory's calculations but not a result.
pub fn parse_assumed_value(source: Source) -> Option<Cell> {
    let text = source.get_text();
    let number = text.strip_prefix('#').or(text.strip_suffix('#'))?;
    Some(Cell::parse_decimal(number.trim_ascii())?.scale(source.factor))
}
