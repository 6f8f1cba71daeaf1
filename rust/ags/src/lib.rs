//! Reads an AGS3 or AGS4 file as one table of results in their ground context, and checks it against itself.
//!
//! The stages are: [`tokenize`] splits the text into groups, `records` parses their numbers, `checks` applies the
//! rules within each record, `specimens` and `samples` reduce the records to rows, and `writer` adds the context that
//! `ground` holds. The meaning of every heading comes from a [`Schema`].

mod cells;
mod checks;
mod ground;
mod grouping;
mod problems;
mod records;
mod samples;
mod schema;
mod specimens;
mod spt;
mod status;
mod strata;
mod table;
mod tokenizer;
mod triaxial;
mod values;
mod writer;

use cells::FieldParser;
use ground::Ground;
pub use problems::{Finding, Violation};
use records::Records;
use samples::{Sample, SampleIndex};
pub use schema::{CellInterpreter, Schema};
use schema::{GroupKind, Role};
pub use status::Status;
use strata::Abbreviations;
pub use table::{CellSource, FileSummary, Frame, Investigations, NumericColumn};
pub use tokenizer::{Group, MAX_TEXT_BYTES, tokenize};
use writer::TableWriter;

/// Groups that describe the file itself, and so are never listed as unread.
const METADATA_GROUPS: [&str; 7] = ["PROJ", "TRAN", "DICT", "UNIT", "TYPE", "FILE", "CODE"];
const CONTEXT_GROUPS: [&str; 4] = ["ABBR", "LOCA", "HOLE", "GEOL"];

/// Reads one file. With `group_name`, the rows are the records of that group instead of the specimens of all groups.
///
/// # Panics
///
/// If `text` is longer than [`MAX_TEXT_BYTES`].
pub fn read_investigation(
    text: &str,
    group_name: Option<&str>,
    schema: &Schema,
    interpreter: &dyn CellInterpreter,
) -> Investigations {
    let groups = tokenize(text, &|name| CONTEXT_GROUPS.contains(&name) || schema.has_group(name));
    let (mut parser, mut problems) = (FieldParser::new(interpreter), Vec::new());
    let abbreviations = Abbreviations::new(&groups);
    let ground = Ground::parse(&groups, &abbreviations, &schema.terms, &mut parser, &mut problems);
    let mut all_records = Vec::new();
    for definition in schema.groups.iter().filter(|each| group_name.is_none_or(|name| name == each.name)) {
        for group in groups.iter().filter(|group| group.name == definition.name && group.get_record_count() > 0) {
            let mut records = Records::parse(group, definition, schema, &mut parser);
            records.clear_non_plastic_limits(schema);
            records.interpret_zeros(&mut problems);
            checks::check_records(&records, schema, &mut problems);
            ground.check_positions(&records, &mut problems);
            all_records.push(records);
        }
    }
    let sample_index = SampleIndex::new(&all_records, &mut parser, &mut problems);
    let mut samples = Vec::new();
    if group_name.is_none() {
        let specimens = specimens::read_specimens(&all_records, schema, &abbreviations, &mut problems);
        samples = samples::assemble_samples(specimens, &all_records, &sample_index, schema, &mut problems);
    }

    let mut writer = TableWriter::new(schema, &ground, problems.iter().map(|problem| problem.source.get_line()));
    samples.iter().for_each(|sample| writer.write_sample(sample));
    for records in &all_records {
        if group_name.is_some() {
            writer.write_records(records);
        } else if records.definition.kind == GroupKind::Cone {
            writer.write_soundings(records);
        }
    }
    let (violations, rule_findings) = problems::classify_problems(&problems, &writer.table_cells);
    let mut investigation = writer.finish();
    investigation.files.push(FileSummary {
        row_count: investigation.results.row_count,
        layer_count: investigation.layers.row_count,
        label_byte_count: investigation.count_label_bytes(),
        notes: parser.notes,
        findings: groups.iter().flat_map(problems::describe_structure).chain(rule_findings).collect(),
        violations,
        ..count_records(&groups, &all_records, &samples, schema)
    });
    investigation
}

/// Accounts for the records and fields that are not cells of the table.
fn count_records(groups: &[Group], all_records: &[Records], samples: &[Sample], schema: &Schema) -> FileSummary {
    let mut summary = FileSummary::default();
    for group in groups {
        let (name, record_count) = (group.name.as_str(), group.get_record_count() + group.skipped_count);
        let is_read = METADATA_GROUPS.contains(&name) || CONTEXT_GROUPS.contains(&name) || schema.has_group(name);
        if !is_read && record_count > 0 {
            *summary.unread_groups.entry(group.name.clone()).or_default() += record_count;
        }
    }
    for records in all_records {
        let (name, kind) = (&records.group.name, records.definition.kind);
        let has_results =
            records.columns.iter().any(|column| matches!(column.heading.role, Role::Result | Role::Primary));
        let is_parent = schema.groups.iter().any(|child| child.parent.as_ref() == Some(name));
        let empty_count = records.get_indices().filter(|&index| records.is_empty(index)).count();
        let filled_count = records.group.get_record_count() - empty_count;
        if matches!(kind, GroupKind::Sample | GroupKind::Spt | GroupKind::Cone) {
            continue;
        }
        if records.columns.is_empty() && !is_parent {
            *summary.unread_groups.entry(name.clone()).or_default() += empty_count;
        } else if empty_count > 0 && !is_parent {
            *summary.empty_records.entry(name.clone()).or_default() += empty_count;
        }
        if !has_results && kind != GroupKind::Triaxial && filled_count > 0 {
            *summary.series_groups.entry(name.clone()).or_default() += filled_count;
        }
    }
    for value in samples.iter().flat_map(|sample| &sample.rows).flat_map(|row| &row.values) {
        if value.stage_range.is_some() {
            summary.multistage_count += 1;
        } else {
            let repeats = value.repeats.iter().filter(|repeat| repeat.get_line() != value.source.get_line());
            summary.repeat_count += repeats.count();
        }
    }
    summary
}
