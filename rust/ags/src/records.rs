//! The records of a group of test results, with their keys and numeric fields.

use crate::cells::{Cell, FieldParser, NumericField, Source, get_optional_value, round_significant};
use crate::grouping::group_indices;
use crate::problems::{Problem, ProblemKind};
use crate::schema::{GroupDefinition, Heading, Schema, ZeroPolicy};
use crate::status::Status;
use crate::tokenizer::Group;

pub const HOLE_HEADINGS: [&str; 2] = ["LOCA_ID", "HOLE_ID"];
/// A zero is a rounded result if another result is within this many units of the last digit.
const MAX_STEPS_ABOVE_ROUNDED_ZERO: f64 = 5.0;

/// A depth that can be hashed. It is NaN if the file states none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Depth(u64);

impl Depth {
    pub fn new(metres: Option<f64>) -> Self {
        // Adding zero maps -0.0 to 0.0.
        Self(metres.map_or(f64::NAN, |metres| metres + 0.0).to_bits())
    }

    pub fn get_metres(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Identifies a sample. A field test has only a hole and a depth.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SampleKey<'a> {
    pub hole: &'a str,
    pub top: Depth,
    pub reference: &'a str,
    pub sample_type: &'a str,
    pub id: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpecimenKey<'a> {
    pub sample: SampleKey<'a>,
    pub reference: &'a str,
    pub depth: Depth,
}

pub struct Column<'a> {
    pub heading: &'a Heading,
    pub field: NumericField<'a>,
}

pub struct Records<'a> {
    pub group: &'a Group,
    pub definition: &'a GroupDefinition,
    pub columns: Vec<Column<'a>>,
    /// The top of each sample, or the depth of each field test.
    pub tops: Option<NumericField<'a>>,
    pub specimen_depths: Option<NumericField<'a>>,
    pub test_number_field: Option<usize>,
    pub type_field: Option<usize>,
    pub description_field: Option<usize>,
    /// The fields that may state the specimen's condition, most explicit first.
    pub condition_fields: Vec<usize>,
    hole_field: Option<usize>,
    /// SAMP_REF, SAMP_TYPE, SAMP_ID and SPEC_REF.
    key_fields: [Option<usize>; 4],
}

impl<'a> Records<'a> {
    pub fn parse(
        group: &'a Group,
        definition: &'a GroupDefinition,
        schema: &'a Schema,
        parser: &mut FieldParser<'a>,
    ) -> Self {
        let own_prefix = format!("{}_", group.name);
        let columns = (group.headings.iter().enumerate())
            .filter(|(_, name)| name.starts_with(&own_prefix))
            .filter_map(|(field_index, name)| {
                let heading = schema.headings.get(name)?;
                let unit = &schema.quantities[heading.quantity].unit;
                Some(Column { heading, field: parser.parse_field(group, field_index, &heading.default_unit, unit) })
            })
            .collect();
        let depth_headings: Vec<&str> = definition.depth_headings.iter().map(String::as_str).collect();
        let has_values = |field: &NumericField| field.cells.iter().any(|cell| cell.status == Status::Observed);
        let tops = depth_headings.iter().find_map(|name| parser.parse_lengths(group, &[name]).filter(has_values));
        let is_in_situ = definition.kind.is_in_situ();
        let condition_fields =
            [group.find_own_field("COND"), group.find_own_field("TYPE"), group.find_field(&["SPEC_PREP"])];
        Self {
            group,
            definition,
            columns,
            tops,
            specimen_depths: parser.parse_lengths(group, &["SPEC_DPTH"]),
            test_number_field: group.headings.iter().position(|name| name.ends_with("_TESN")),
            type_field: group.find_own_field("TYPE"),
            description_field: group.find_field(&["SPEC_DESC"]).or(group.find_own_field("DESC")),
            condition_fields: (definition.has_condition.then_some(condition_fields).into_iter().flatten().flatten())
                .collect(),
            hole_field: group.find_field(&HOLE_HEADINGS),
            key_fields: ["SAMP_REF", "SAMP_TYPE", "SAMP_ID", "SPEC_REF"]
                .map(|name| group.find_field(&[name]).filter(|_| !is_in_situ)),
        }
    }

    pub fn get_indices(&self) -> std::ops::Range<usize> {
        0..self.group.get_record_count()
    }

    pub fn get_hole(&self, index: usize) -> &'a str {
        self.group.get_text(index, self.hole_field)
    }

    pub fn get_specimen_key(&self, index: usize) -> SpecimenKey<'a> {
        let [reference, sample_type, id, specimen_reference] =
            self.key_fields.map(|field_index| self.group.get_text(index, field_index));
        let top = Depth::new(get_optional_value(self.tops.as_ref(), index));
        SpecimenKey {
            sample: SampleKey { hole: self.get_hole(index), top, reference, sample_type, id },
            reference: specimen_reference,
            depth: Depth::new(get_optional_value(self.specimen_depths.as_ref(), index)),
        }
    }

    /// Returns the record indices of each specimen or field test, in order of first appearance.
    pub fn group_by_specimen(&self) -> Vec<Vec<usize>> {
        group_indices(self.get_indices(), |index| self.get_specimen_key(index))
    }

    pub fn find_column(&self, quantity: usize) -> Option<&Column<'a>> {
        self.columns.iter().find(|column| column.heading.quantity == quantity)
    }

    /// Returns the field under the heading `<group name>_<suffix>`.
    pub fn find_own_field(&self, suffix: &str) -> Option<&NumericField<'a>> {
        let field_index = self.group.find_own_field(suffix)?;
        self.columns.iter().map(|column| &column.field).find(|field| field.field_index == field_index)
    }

    /// Whether the record has text under no heading of the schema.
    pub fn is_empty(&self, index: usize) -> bool {
        self.columns.iter().all(|column| column.field.get_source(index).get_text().is_empty())
    }

    /// Removes the plastic limit and index of non-plastic soils, for which laboratories write NP, 0 or PI = LL.
    pub fn clear_non_plastic_limits(&mut self, schema: &Schema) {
        let [Some(liquid_limit), Some(plastic_limit), Some(plasticity_index)] =
            ["liquid_limit", "plastic_limit", "plasticity_index"].map(|name| schema.find_quantity(name))
        else {
            return;
        };
        let Some(position) = self.columns.iter().position(|column| column.heading.quantity == plastic_limit) else {
            return;
        };
        for index in self.get_indices() {
            let field = &self.columns[position].field;
            let cell = field.cells[index];
            if cell.number != 0.0 && cell.status != Status::Missing {
                continue;
            }
            let is_stated = !field.get_source(index).get_text().is_empty();
            for column in &mut self.columns {
                let (quantity, cell) = (column.heading.quantity, &mut column.field.cells[index]);
                let is_zero_limit = [liquid_limit, plastic_limit].contains(&quantity) && cell.number == 0.0;
                if is_zero_limit || (quantity == plasticity_index && (is_stated || cell.number == 0.0)) {
                    *cell = Cell::MISSING;
                }
            }
        }
    }

    /// Turns each zero that is a rounded result into a bound, and reports each zero that stands for no result.
    pub fn interpret_zeros(&mut self, problems: &mut Vec<Problem<'a>>) {
        for Column { heading, field } in self.columns.iter_mut().filter(|each| each.heading.zero != ZeroPolicy::Value) {
            let positive_values = field.cells.iter().filter_map(|cell| cell.get_value()).filter(|&value| value > 0.0);
            let smallest_value = positive_values.fold(f64::INFINITY, f64::min);
            for index in 0..field.cells.len() {
                let cell = field.cells[index];
                if cell.get_value() != Some(0.0) {
                    continue;
                }
                let step = 2.0001 * f64::from(cell.half_step);
                let is_near_zero = smallest_value <= MAX_STEPS_ABOVE_ROUNDED_ZERO * step;
                if heading.zero == ZeroPolicy::Bound || (heading.zero == ZeroPolicy::Either && is_near_zero) {
                    let limit = round_significant(f64::from(cell.half_step), 5);
                    field.cells[index] = Cell::new(limit, Status::LeftCensored);
                } else {
                    problems.push(describe_placeholder(field.get_source(index)));
                }
            }
        }
    }
}

fn describe_placeholder(source: Source) -> Problem {
    let reason = format!("{} holds zero in place of a result. Leave the field empty.", source.get_heading());
    Problem::new(ProblemKind::Placeholder, source, reason.clone(), reason)
}
