//! Joins specimens into samples, merges repeated results, and assigns the rest to rows.

use foldhash::HashMap;

use crate::cells::{FieldParser, Source, format_number, get_optional_value};
use crate::ground::check_intervals;
use crate::problems::{Problem, ProblemKind};
use crate::records::{Depth, Records, SampleKey};
use crate::schema::{GroupKind, Schema};
use crate::specimens::Specimen;
use crate::status::Status;
use crate::values::{Condition, Value, read_results};

/// In metres: the length assumed for a sample with no base, which may be a core run.
const MAX_SAMPLE_LENGTH: f64 = 5.0;
/// In metres: the length of a sample tube. Depths that differ by less are in the same ground.
const TUBE_LENGTH: f64 = 0.5;
/// In metres: the error allowed in the ends of a sample.
const SAMPLE_END_TOLERANCE: f64 = 0.051;
/// The number of a sample's specimens among which a repeated result is sought.
const MAX_REPEAT_CANDIDATES: usize = 64;

pub struct Row<'a> {
    pub depth: f64,
    pub depth_source: Option<Source<'a>>,
    pub condition: Condition,
    pub description: &'a str,
    pub values: Vec<Value<'a>>,
}

pub struct Sample<'a> {
    pub key: SampleKey<'a>,
    pub label: String,
    pub top_source: Option<Source<'a>>,
    pub rows: Vec<Row<'a>>,
}

/// The records of the SAMP group.
pub struct SampleIndex<'a, 'b> {
    entries: HashMap<SampleKey<'a>, (&'b Records<'a>, usize, Option<f64>)>,
}

impl<'a, 'b> SampleIndex<'a, 'b> {
    pub fn new(all_records: &'b [Records<'a>], parser: &mut FieldParser<'a>, problems: &mut Vec<Problem<'a>>) -> Self {
        let mut entries = HashMap::default();
        for records in all_records {
            let (Some(tops), kind) = (&records.tops, records.definition.kind) else {
                continue;
            };
            if matches!(kind, GroupKind::Sample | GroupKind::Field) {
                let base_field =
                    ["BASE", "BOT", "TO"].into_iter().find_map(|suffix| records.group.find_own_field(suffix));
                let bases = base_field.map(|field_index| parser.parse_field(records.group, field_index, "m", "m"));
                check_intervals(tops, bases.as_ref(), problems);
                if kind == GroupKind::Sample {
                    entries.extend(records.get_indices().map(|index| {
                        let base =
                            get_optional_value(bases.as_ref(), index).filter(|&base| base > tops.cells[index].number);
                        (records.get_specimen_key(index).sample, (records, index, base))
                    }));
                }
            }
        }
        Self { entries }
    }

    /// Returns a specimen's own depth. One that lies outside its sample is reported, and is not used.
    fn find_depth(
        &self,
        records: &Records<'a>,
        index: usize,
        problems: &mut Vec<Problem<'a>>,
    ) -> Option<(f64, Source<'a>)> {
        let key = records.get_specimen_key(index).sample;
        let field = records.specimen_depths.as_ref()?;
        let (depth, source, top) = (field.cells[index].get_value()?, field.get_source(index), key.top.get_metres());
        if depth == top || top.is_nan() {
            return Some((depth, source));
        }
        let base = self.entries.get(&key).and_then(|&(_, _, base)| base);
        if (top - SAMPLE_END_TOLERANCE..=base.unwrap_or(top + MAX_SAMPLE_LENGTH) + SAMPLE_END_TOLERANCE)
            .contains(&depth)
        {
            return Some((depth, source));
        }
        let (kind, summary) = if depth == 0.0 {
            (ProblemKind::SharedKey, "SPEC_DPTH holds zero in place of a depth.")
        } else {
            (ProblemKind::Key, "Specimens lie outside their samples, so the top of each sample was used.")
        };
        let extent = base.map_or(String::new(), |base| format!(" to {}", format_number(base)));
        let (depth, top) = (format_number(depth), format_number(top));
        let reason = format!("The specimen depth of {depth} m is outside its sample at {top}{extent} m.");
        problems.push(Problem::new(kind, source, reason, summary.to_owned()));
        None
    }
}

/// Returns the samples and field tests, sorted by hole and depth.
pub fn assemble_samples<'a>(
    specimens: Vec<Specimen<'a>>,
    all_records: &[Records<'a>],
    sample_index: &SampleIndex<'a, '_>,
    schema: &Schema,
    problems: &mut Vec<Problem<'a>>,
) -> Vec<Sample<'a>> {
    let mut members: Vec<(SampleKey, Vec<Specimen>)> = Vec::new();
    let (mut by_key, mut by_depth) = (HashMap::default(), HashMap::default());
    for specimen in specimens {
        let records = &all_records[specimen.origin.0];
        let key = records.get_specimen_key(specimen.origin.1).sample;
        let is_in_situ = records.definition.kind.is_in_situ();
        let first_at_depth = *by_depth.entry((key.hole, key.top)).or_insert(members.len());
        // A field test joins a sample at its depth, as an SPT does the sample in its split spoon.
        let position = if is_in_situ { first_at_depth } else { *by_key.entry(key).or_insert(members.len()) };
        if position == members.len() {
            members.push((key, Vec::with_capacity(1)));
        }
        members[position].1.push(specimen);
    }
    drop((by_key, by_depth));
    let mut label_counts = HashMap::default();
    let mut samples: Vec<Sample> = (members.into_iter())
        .map(|(key, mut specimens)| {
            let mut label = format_sample_label(key);
            let count = *label_counts.entry(label.clone()).and_modify(|count| *count += 1).or_insert(1);
            if count > 1 {
                label = format!("{label} ({count})");
            }
            let (position, index) = specimens[0].origin;
            let top_source = all_records[position].tops.as_ref().map(|tops| tops.get_source(index));
            merge_repeats(&mut specimens, all_records, schema);
            let mut sample = Sample { key, label, top_source, rows: Vec::with_capacity(1) };
            assign_rows(&mut sample, specimens, all_records, sample_index, schema, problems);
            sample
        })
        .collect();
    samples.sort_by(|a, b| a.key.hole.cmp(b.key.hole).then(a.key.top.get_metres().total_cmp(&b.key.top.get_metres())));
    samples
}

pub fn format_sample_label(key: SampleKey) -> String {
    let top = key.top.get_metres();
    let depth = if top.is_nan() { String::new() } else { format!("{top:.2} m") };
    let name = if key.id.is_empty() { format!("{}{}", key.sample_type, key.reference) } else { key.id.to_owned() };
    [key.hole, &depth, &name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Merges the results that several records of one sample state, family by family.
fn merge_repeats(specimens: &mut [Specimen], all_records: &[Records], schema: &Schema) {
    for position in 1..specimens.len() {
        let (earlier, later) = specimens.split_at_mut(position);
        let (candidates, specimen) = (&mut earlier[..position.min(MAX_REPEAT_CANDIDATES)], &mut later[0]);
        let mut families: Vec<_> =
            specimen.values.iter().map(|value| schema.quantities[value.quantity].family).collect();
        families.dedup();
        for family in families {
            let is_member = |value: &Value| schema.quantities[value.quantity].family == family;
            merge_family(specimen, candidates, &all_records[specimen.origin.0], schema, is_member);
        }
    }
}

/// Moves the members of a family to the repeats of the first candidate that states them all.
///
/// One equal value may be an independent test, so it is merged only if it is a water content or density from another
/// group. Two or more equal laboratory values are a copy.
fn merge_family<'a>(
    specimen: &mut Specimen<'a>,
    candidates: &mut [Specimen<'a>],
    records: &Records,
    schema: &Schema,
    is_member: impl Fn(&Value) -> bool,
) {
    let observed = || specimen.values.iter().filter(|value| is_member(value) && value.cell.status == Status::Observed);
    let is_copyable = observed().count() > 1 && !records.definition.kind.is_in_situ();
    let is_repeat = |value: &Value, own: &Value| {
        // Specimens are ordered by group, so only the latest repeat can be of this one.
        let mut sources = std::iter::once(&own.source).chain(own.repeats.last());
        own.quantity == value.quantity
            && if schema.quantities[value.quantity].is_state {
                own.cell.is_repeat_of(value.cell)
                    && (is_copyable || sources.all(|each| each.group.name != records.group.name))
            } else {
                is_copyable && own.cell.get_value() == value.cell.get_value()
            }
    };
    let Some(original) = candidates
        .iter_mut()
        .find(|candidate| observed().all(|value| candidate.values.iter().any(|own| is_repeat(value, own))))
    else {
        return;
    };
    for value in specimen.values.extract_if(.., |value| is_member(value) && value.cell.status == Status::Observed) {
        let is_match = |own: &&mut Value| own.quantity == value.quantity && own.cell.is_repeat_of(value.cell);
        // Under a duplicate heading, an earlier member may have replaced the match with a more precise value.
        let Some(own) = original.values.iter_mut().find(is_match) else {
            original.values.push(value);
            continue;
        };
        let repeat = if value.is_primary && !own.is_primary { std::mem::replace(own, value) } else { value };
        own.repeats.push(repeat.source);
        own.repeats.extend(repeat.repeats);
    }
}

/// Puts each family of a specimen's results on the first row at its depth that has none of that family.
fn assign_rows<'a>(
    sample: &mut Sample<'a>,
    specimens: Vec<Specimen<'a>>,
    all_records: &[Records<'a>],
    sample_index: &SampleIndex<'a, '_>,
    schema: &Schema,
    problems: &mut Vec<Problem<'a>>,
) {
    let top = sample.key.top.get_metres();
    let depths: Vec<_> = (specimens.iter())
        .map(|specimen| sample_index.find_depth(&all_records[specimen.origin.0], specimen.origin.1, problems))
        .collect();
    // A specimen with no depth of its own joins the uppermost other specimen, if that is near the top.
    let stated_depths =
        depths.iter().zip(&specimens).filter(|(_, each)| !each.values.is_empty()).filter_map(|(depth, _)| *depth);
    let default_depth =
        stated_depths.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(depth, _)| depth - top <= TUBE_LENGTH);
    let mut row_indices: HashMap<(Depth, bool), Vec<usize>> = HashMap::default();
    let mut used_counts = HashMap::default();
    for (specimen, depth) in specimens.into_iter().zip(depths) {
        let is_in_situ = all_records[specimen.origin.0].definition.kind.is_in_situ();
        let (depth, depth_source) = (depth.or(default_depth.filter(|_| !is_in_situ)))
            .map_or((top, sample.top_source), |(depth, source)| (depth, Some(source)));
        let row_key = (Depth::new(Some(depth)), specimen.condition == Condition::Remoulded);
        let candidates = row_indices.entry(row_key).or_default();
        // The family, quantity and row of each result of this specimen.
        let mut assigned: Vec<(Option<usize>, usize, usize)> = Vec::new();
        let value_count = specimen.values.len();
        for value in specimen.values {
            let family = schema.quantities[value.quantity].family;
            let is_free = |row| !assigned.contains(&(family, value.quantity, row));
            let own_row = assigned.iter().find(|&&(own, _, row)| own == family && is_free(row)).map(|&(_, _, row)| row);
            let row_index = own_row.unwrap_or_else(|| {
                let used_count = used_counts.entry((row_key, family)).or_insert(0);
                if *used_count == candidates.len() {
                    candidates.push(sample.rows.len());
                    let (condition, values) = (Condition::Unstated, Vec::with_capacity(value_count));
                    sample.rows.push(Row { depth, depth_source, condition, description: "", values });
                }
                *used_count += 1;
                candidates[*used_count - 1]
            });
            assigned.push((family, value.quantity, row_index));
            let row = &mut sample.rows[row_index];
            row.values.push(value);
            if row.description.is_empty() {
                row.description = specimen.description;
            }
            if row.condition == Condition::Unstated {
                row.condition = specimen.condition;
            }
        }
    }
    sample.rows.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    if let Some(&(records, index, _)) = sample_index.entries.get(&sample.key) {
        let description = records.group.get_text(index, records.description_field);
        sample.rows.iter_mut().filter(|row| row.description.is_empty()).for_each(|row| row.description = description);
        if let Some(row) = sample.rows.first_mut() {
            let values = read_results(records, index, Condition::Unstated);
            row.values.extend(values.into_iter().filter(|value| value.cell.number > 0.0).take(1));
        }
    }
}
