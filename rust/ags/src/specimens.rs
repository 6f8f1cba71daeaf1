//! Reduces the records of each group to one set of results for each specimen or field test.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::cells::format_number;
use crate::grouping::group_indices;
use crate::problems::{Problem, ProblemKind};
use crate::records::{Records, SampleKey, SpecimenKey};
use crate::schema::{GroupKind, Role, Schema};
use crate::status::Status;
use crate::strata::Abbreviations;
use crate::values::{Condition, TestDescription, Value, read_results};
use crate::{spt, triaxial};

/// In millimetres: the sieves that the standards use to separate fines, from BS 5930:1981 to ASTM D2487.
const FINES_SIEVE_RANGE: std::ops::RangeInclusive<f64> = 0.0595..=0.0755;
const FINES_SIEVE_SIZE: f64 = 0.063;
/// The relative difference, beyond rounding, that is allowed between a summary result and its detailed records.
const REPEAT_MARGIN: f64 = 0.05;
/// In degrees. A triaxial envelope of unstated type that is steeper than this is in effective stress.
const MAX_TOTAL_STRESS_FRICTION_ANGLE: f64 = 15.0;

pub struct Specimen<'a> {
    /// The index of the specimen's `Records`, and that of its first record.
    pub origin: (usize, usize),
    /// The same for the record of the parent group.
    parent: Option<(usize, usize)>,
    pub condition: Condition,
    pub description: &'a str,
    pub values: Vec<Value<'a>>,
}

pub struct SpecimenReader<'a, 'b> {
    pub schema: &'a Schema,
    abbreviations: &'b Abbreviations<'a>,
    all_records: &'b [Records<'a>],
    parents_by_specimen: HashMap<(&'a str, SpecimenKey<'a>), (usize, usize)>,
    /// `None` if a sample has several records in the parent group.
    parents_by_sample: HashMap<(&'a str, SampleKey<'a>), Option<(usize, usize)>>,
    pub problems: &'b mut Vec<Problem<'a>>,
    specimens: Vec<Specimen<'a>>,
}

/// Returns the specimens that have results, in the order of `all_records`.
pub fn read_specimens<'a>(
    all_records: &[Records<'a>],
    schema: &'a Schema,
    abbreviations: &Abbreviations<'a>,
    problems: &mut Vec<Problem<'a>>,
) -> Vec<Specimen<'a>> {
    let (mut parents_by_specimen, mut parents_by_sample) = (HashMap::default(), HashMap::default());
    for (position, records) in all_records.iter().enumerate() {
        let name = records.definition.name.as_str();
        if schema.groups.iter().any(|child| child.parent.as_deref() == Some(name)) {
            for index in records.get_indices() {
                let (key, origin) = (records.get_specimen_key(index), (position, index));
                parents_by_specimen.entry((name, key)).or_insert(origin);
                parents_by_sample.entry((name, key.sample)).and_modify(|only| *only = None).or_insert(Some(origin));
            }
        }
    }
    let specimens = Vec::new();
    let mut reader = SpecimenReader {
        schema,
        abbreviations,
        all_records,
        parents_by_specimen,
        parents_by_sample,
        problems,
        specimens,
    };
    for (position, records) in all_records.iter().enumerate() {
        reader.read_group(position, records);
    }
    reader.merge_summaries();
    reader.specimens.retain(|specimen| !specimen.values.is_empty());
    reader.specimens
}

impl<'a> SpecimenReader<'a, '_> {
    fn read_group(&mut self, position: usize, records: &Records<'a>) {
        let has_results = records.columns.iter().any(|column| column.heading.role != Role::Reading);
        match records.definition.kind {
            GroupKind::Laboratory | GroupKind::Field if has_results => {
                for index in self.find_distinct_records(records) {
                    let test = self.describe_test(records, index);
                    let values = read_results(records, index, test.condition);
                    self.add_specimen((position, index), &test, values);
                }
            }
            GroupKind::Spt => {
                let reader = spt::SptReader::new(records, self.schema);
                for index in self.find_distinct_records(records) {
                    let test = self.describe_test(records, index);
                    let values = reader.as_ref().map_or_else(Vec::new, |reader| reader.read(index, self.problems));
                    self.add_specimen((position, index), &test, values);
                }
            }
            GroupKind::Triaxial => {
                let distinct_indices = self.find_distinct_records(records).into_iter();
                for indices in group_indices(distinct_indices, |index| records.get_specimen_key(index)) {
                    let test = self.describe_test(records, indices[0]);
                    for (index, values) in triaxial::read_stages(records, indices, &test, self.schema, self.problems) {
                        self.add_specimen((position, index), &test, values);
                    }
                }
            }
            GroupKind::Grading => {
                for indices in records.group_by_specimen() {
                    let test = self.describe_test(records, indices[0]);
                    let values = read_fines_content(records, &indices, self.schema).into_iter().collect();
                    self.add_specimen((position, indices[0]), &test, values);
                }
            }
            _ => {}
        }
    }

    /// Returns the indices of the records that are not exact copies of an earlier one with the same reference.
    fn find_distinct_records(&mut self, records: &Records<'a>) -> Vec<usize> {
        let group = records.group;
        let mut seen = HashSet::default();
        let is_distinct = |&index: &usize| {
            // Unnumbered readings at one depth may agree by chance.
            let is_identified = records.definition.kind == GroupKind::Spt
                || !records.get_specimen_key(index).reference.is_empty()
                || !group.get_text(index, records.test_number_field).is_empty();
            if !is_identified
                || records.is_empty(index)
                || seen.insert((records.get_specimen_key(index), group.get_record_text(index)))
            {
                return true;
            }
            let summary = format!("Records of {} are exact copies of earlier ones, and were read once.", group.name);
            let reason =
                format!("This record of {} is an exact copy of an earlier one, and was read once.", group.name);
            let source = records.columns[0].field.get_source(index);
            self.problems.push(Problem::new(ProblemKind::Duplicate, source, reason, summary));
            false
        };
        records.get_indices().filter(is_distinct).collect()
    }

    fn describe_test(&self, records: &Records<'a>, index: usize) -> TestDescription {
        let parent = records.definition.parent.as_deref().and_then(|name| {
            let key = records.get_specimen_key(index);
            self.parents_by_specimen
                .get(&(name, key))
                .copied()
                .or_else(|| *self.parents_by_sample.get(&(name, key.sample))?)
        });
        let (records, index) =
            parent.map_or((records, index), |(position, index)| (&self.all_records[position], index));
        let test_type = records.group.get_text(index, records.type_field).to_ascii_uppercase();
        let terms = &self.schema.terms;
        let mentions = |text: &str, stems: &[String]| stems.iter().any(|stem| text.contains(stem.as_str()));
        let condition = records.condition_fields.iter().find_map(|&field_index| {
            let text = self.abbreviations.expand(records.group, index, Some(field_index)).to_lowercase();
            if text == "u" || mentions(&text, &terms.undisturbed_stems) {
                Some(Condition::Undisturbed)
            } else {
                (text == "r" || mentions(&text, &terms.remoulded_stems)).then_some(Condition::Remoulded)
            }
        });
        TestDescription { condition: condition.unwrap_or(Condition::Unstated), test_type, parent }
    }

    fn add_specimen(&mut self, origin: (usize, usize), test: &TestDescription, mut values: Vec<Value<'a>>) {
        let records = &self.all_records[origin.0];
        let is_total_stress = records.group.name == "TRIG" && is_total_stress_test(records, origin.1, &test.test_type);

        for value in &mut values {
            let quantity = &self.schema.quantities[value.quantity];
            // Field logs enter hand penetrometer readings as vane tests.
            let is_penetrometer = value.source.get_heading() == "IVAN_IVAN"
                && (test.test_type == "PP" || value.source.get_text().starts_with("PP"));
            value.quantity = (is_penetrometer.then(|| self.schema.find_quantity("penetrometer_strength")).flatten())
                .or(quantity.remoulded.filter(|_| test.condition == Condition::Remoulded))
                .or(quantity.total_stress.filter(|_| is_total_stress))
                .unwrap_or(value.quantity);
        }
        let get_description = |(position, index): (usize, usize)| {
            let records = &self.all_records[position];
            Some(records.group.get_text(index, records.description_field)).filter(|text| !text.is_empty())
        };
        let description = get_description(origin).or_else(|| get_description(test.parent?)).unwrap_or_default();
        // The natural water content in a general group precedes the specimen's preparation.
        let is_natural = values.iter().all(|value| value.source.get_heading().ends_with("_NMC"));
        let condition = if is_natural { Condition::Unstated } else { test.condition };
        if condition == Condition::Remoulded {
            // Remoulding keeps the water content, but not the density. An impossible one stays, to be flagged as a cell.
            values.retain(|value| {
                let quantity = &self.schema.quantities[value.quantity];
                let is_impossible = value.cell.get_value().is_some_and(|number| !quantity.is_possible(number));
                !quantity.is_state || quantity.name == "water_content" || is_impossible
            });
        }
        self.specimens.push(Specimen { origin, parent: test.parent, condition, description, values });
    }

    /// Where a parent record states a result, turns the same result of its child records into repeats.
    fn merge_summaries(&mut self) {
        let positions: HashMap<_, _> = self.specimens.iter().enumerate().map(|(at, each)| (each.origin, at)).collect();
        let mut details = BTreeMap::<(usize, usize), Vec<Value>>::new();
        for child in 0..self.specimens.len() {
            let Some(&parent) = self.specimens[child].parent.and_then(|origin| positions.get(&origin)) else {
                continue;
            };
            for value in std::mem::take(&mut self.specimens[child].values) {
                let is_summary = |own: &Value| own.quantity == value.quantity && own.cell.number > 0.0;
                match self.specimens[parent].values.iter().position(is_summary) {
                    Some(summary) => details.entry((parent, summary)).or_default().push(value),
                    None => self.specimens[child].values.push(value),
                }
            }
        }
        for ((parent, summary), details) in details {
            let summary = &mut self.specimens[parent].values[summary];
            self.problems.extend(compare_with_details(summary, &details));
            let cell = summary.cell;
            let repeats = details.iter().filter(|each| each.stage_range.is_none() && each.cell.is_repeat_of(cell));
            summary.repeats.extend(repeats.map(|each| each.source));
        }
    }
}

/// AGS3 reports both total-stress and effective-stress tests in TRIG.
fn is_total_stress_test(records: &Records, index: usize, test_type: &str) -> bool {
    if test_type.is_empty() {
        let friction_angle = records.find_own_field("PHI").and_then(|field| field.cells[index].get_value());
        friction_angle.is_none_or(|angle| angle <= MAX_TOTAL_STRESS_FRICTION_ANGLE)
    } else {
        !test_type.starts_with('C')
    }
}

fn read_fines_content<'a>(records: &Records<'a>, indices: &[usize], schema: &Schema) -> Option<Value<'a>> {
    let (sizes, percentages) = (records.find_own_field("SIZE")?, records.find_own_field("PERP")?);
    let get_distance = |index: usize| (sizes.cells[index].number - FINES_SIEVE_SIZE).abs();
    let index = (indices.iter().copied())
        .filter(|&index| FINES_SIEVE_RANGE.contains(&sizes.cells[index].number))
        .filter(|&index| percentages.cells[index].status != Status::Missing)
        .min_by(|&a, &b| get_distance(a).total_cmp(&get_distance(b)))?;
    Some(Value::new(schema.find_quantity("fines_content")?, percentages.cells[index], percentages.get_source(index)))
}

/// Reports a summary result that lies outside the range of the records that it summarizes.
fn compare_with_details<'a>(summary: &Value<'a>, details: &[Value<'a>]) -> Option<Problem<'a>> {
    let value = summary.cell.get_value()?;
    let observed = || details.iter().filter(|detail| detail.cell.status == Status::Observed);
    let first = observed().next()?;
    let (lowest, highest) = observed()
        .map(|detail| detail.stage_range.unwrap_or((detail.cell.number, detail.cell.number)))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let allowance = f64::from(summary.cell.tolerance + first.cell.tolerance).max(1.0) + REPEAT_MARGIN * value.abs();
    if (lowest - allowance..=highest + allowance).contains(&value) {
        return None;
    }
    let (heading, other_heading) = (summary.source.get_heading(), first.source.get_heading());
    let reason = format!(
        "{heading} is {}, but {other_heading} on line {} gives {} for the same specimen.",
        format_number(value),
        first.source.get_line(),
        format_number(first.cell.number),
    );
    Some(Problem::new(
        ProblemKind::Relation,
        summary.source,
        reason,
        format!("{heading} disagrees with {other_heading}."),
    ))
}
