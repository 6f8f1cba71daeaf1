//! The meaning of groups and headings. The caller loads it from the data tables of the Python package.

use foldhash::HashMap;

use serde::Deserialize;

use crate::status::Status;

/// Unit conversion and the parsing of irregular numbers, which all of geosieve's readers share.
pub trait CellInterpreter: Sync {
    /// Returns the factor from `unit` to `target_unit`, or `None` if there is no conversion.
    fn get_conversion_factor(&self, unit: &str, target_unit: &str) -> Option<f64>;
    /// Returns the value or limit, and the status, of a field that is not a plain decimal number.
    fn parse_cell(&self, text: &str, unit: &str) -> (f64, Status);
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    /// In the order of the table's columns.
    pub quantities: Vec<Quantity>,
    /// In the order in which their results are assigned to rows.
    pub groups: Vec<GroupDefinition>,
    pub headings: HashMap<String, Heading>,
    pub checks: Vec<Check>,
    pub terms: Terms,
}

impl Schema {
    pub fn has_group(&self, name: &str) -> bool {
        self.groups.iter().any(|definition| definition.name == name)
    }

    pub fn find_quantity(&self, name: &str) -> Option<usize> {
        self.quantities.iter().position(|quantity| quantity.name == name)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quantity {
    pub name: String,
    pub unit: String,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    /// The results of one family on a row come from one specimen. `None` if the quantity is not a table column.
    pub family: Option<usize>,
    /// The quantity describes the specimen as found, so several tests may repeat it.
    #[serde(default)]
    pub is_state: bool,
    /// The index of the quantity that this one becomes in a remoulded specimen.
    pub remoulded: Option<usize>,
    /// The index of the quantity that this one becomes in a total-stress test.
    pub total_stress: Option<usize>,
}

impl Quantity {
    pub fn is_possible(&self, number: f64) -> bool {
        (self.minimum.unwrap_or(f64::MIN)..=self.maximum.unwrap_or(f64::MAX)).contains(&number)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupKind {
    /// Each record is a test on a specimen of a sample.
    Laboratory,
    /// The records of one specimen are the stages of a triaxial test.
    Triaxial,
    /// The records of one specimen are the points of a grading curve.
    Grading,
    /// Each record describes a sample.
    Sample,
    /// Each record is a test at a depth in a hole.
    Field,
    Spt,
    /// Each record is a reading of a cone sounding.
    Cone,
}

impl GroupKind {
    /// Whether the records have a depth in place of a sample.
    pub fn is_in_situ(self) -> bool {
        matches!(self, Self::Field | Self::Spt | Self::Cone)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupDefinition {
    pub name: String,
    pub kind: GroupKind,
    /// The headings that may hold the depth of a record, in order of preference.
    pub depth_headings: Vec<String>,
    /// The group that states the type, condition and summary results of this group's tests.
    pub parent: Option<String>,
    /// The results depend on whether the specimen was remoulded.
    pub has_condition: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A cell of the table.
    Result,
    /// A result that is cited in preference to the other headings that repeat it.
    Primary,
    /// A result only if the specimen is stated to be undisturbed.
    IfUndisturbed,
    /// Checked by rules, but not a cell of the table.
    Reading,
}

/// The meaning of a reported zero.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ZeroPolicy {
    Value,
    /// A result below half of the last written digit.
    Bound,
    /// No result.
    Placeholder,
    /// A bound if other results under the heading are close to zero, and otherwise a placeholder.
    Either,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heading {
    /// An index into [`Schema::quantities`].
    pub quantity: usize,
    /// The unit in the AGS dictionary, which applies if the file states none.
    pub default_unit: String,
    pub role: Role,
    pub zero: ZeroPolicy,
}

/// A consistency rule between the fields of one record, or the records of one series.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub id: String,
    pub relation: Relation,
    /// Quantity indices. The first is the one that is reported.
    pub quantities: Vec<usize>,
    /// The rule does not apply to a record that has a value of this quantity.
    pub unless: Option<usize>,
    /// A constant of the relation.
    pub factor: f64,
    /// The relative difference that is allowed in addition to rounding.
    pub margin: f64,
    /// The difference, in the first quantity's unit, that is allowed in addition to rounding.
    pub slack: f64,
    /// A rule between table columns checks the same relation, so only records outside the table are reported.
    pub is_table_rule: bool,
    /// `{0}`, `{1}` and so on stand for the values, and `{expected}` for the right-hand side.
    pub reason: String,
    /// The reason that is given once for many violations.
    pub summary: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// a = factor × b
    Proportional,
    /// a = the sum of every field of the other quantities
    Sum,
    /// factor = the sum of every field of all the quantities
    Total,
    /// a = b / (1 + factor × c)
    DividedByOnePlus,
    /// a = b / c − 1
    RatioLessOne,
    /// a = b × c / d
    ProductRatio,
    /// a ≤ b
    AtMost,
    /// a does not decrease as b increases, over the records of one series
    NonDecreasing,
}

/// Lowercase words by which free text is classified.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub unit_words: Vec<String>,
    pub remark_words: Vec<String>,
    pub uncertainty_words: Vec<String>,
    pub leading_units: Vec<String>,
    pub principal_materials: Vec<String>,
    pub remoulded_stems: Vec<String>,
    pub undisturbed_stems: Vec<String>,
    pub undisturbed_sample_types: Vec<String>,
    pub disturbed_sample_types: Vec<String>,
}
