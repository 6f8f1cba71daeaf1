//! Inconsistencies in a file, and their reduction to a short list of findings.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::cells::Source;
use crate::grouping::group_indices;
use crate::tokenizer::Group;

/// Problems with one summary are listed separately up to this count, and otherwise as one finding.
const MAX_SEPARATE_FINDINGS: usize = 10;
const MAX_LISTED_LINES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum ProblemKind {
    /// A relation between fields does not hold, and any of them may be wrong.
    Relation,
    /// A zero stands for a missing result. All those under one heading form one finding.
    Placeholder,
    /// The rules between table columns report it, if the field is a cell of the table.
    TableRule,
    /// A depth or key is wrong. It is never attributed to a result.
    Key,
    /// As `Key`, but all the problems with one summary have one cause and form one finding.
    SharedKey,
    /// As `SharedKey`, but the rules on table columns report the depths that rows of the table have.
    NegativeDepth,
    Duplicate,
}

pub struct Problem<'a> {
    pub kind: ProblemKind,
    pub source: Source<'a>,
    pub reason: String,
    /// Identifies the rule, and is the reason given for many problems together.
    pub summary: String,
}

impl<'a> Problem<'a> {
    pub fn new(kind: ProblemKind, source: Source<'a>, reason: String, summary: String) -> Self {
        Self { kind, source, reason, summary }
    }
}

/// The cells of one table column that violate one rule.
pub struct Violation {
    pub column: String,
    pub row_indices: Vec<usize>,
    pub reasons: Vec<String>,
    /// Empty unless the cells form one finding.
    pub summary: String,
    pub is_impossible: bool,
}

/// A problem elsewhere in the file.
pub struct Finding {
    /// "rule", "structure" or "duplicate".
    pub kind: &'static str,
    pub reason: String,
    pub cell_count: usize,
    pub line: u32,
    pub field_index: Option<usize>,
    /// The heading, or the name of the group if the finding concerns a whole line.
    pub heading: String,
    pub unit: String,
    /// The result of `Source::format_keys`.
    pub keys: String,
}

/// The row and column of each field that is a table cell, by line and field index.
pub type CellIndex<'a> = HashMap<(u32, usize), (usize, &'a str)>;

/// Divides `problems` into violations of table cells and findings.
pub fn classify_problems(problems: &[Problem], table_cells: &CellIndex) -> (Vec<Violation>, Vec<Finding>) {
    let (mut violations, mut findings) = (Vec::new(), Vec::new());
    for indices in group_indices(0..problems.len(), |index| problems[index].summary.as_str()) {
        let kind = problems[indices[0]].kind;
        let has_one_cause = matches!(
            kind,
            ProblemKind::Placeholder | ProblemKind::SharedKey | ProblemKind::NegativeDepth | ProblemKind::Duplicate
        );
        let is_summarized = |count: usize| count > if has_one_cause { 1 } else { MAX_SEPARATE_FINDINGS };
        let (mut outside_table, mut table_depths) = (Vec::new(), HashSet::default());
        let mut cells_by_column = BTreeMap::<&str, BTreeMap<usize, &String>>::new();
        for problem in indices.iter().map(|&index| &problems[index]) {
            match (kind, table_cells.get(&(problem.source.get_line(), problem.source.field_index))) {
                (ProblemKind::TableRule, Some(_)) => {}
                (ProblemKind::NegativeDepth, Some(_)) => {
                    table_depths.insert(problem.source.stated_value.to_bits());
                }
                (ProblemKind::Relation | ProblemKind::Placeholder, Some(&(row_index, column))) => {
                    cells_by_column.entry(column).or_default().insert(row_index, &problem.reason);
                }
                _ => outside_table.push(problem),
            }
        }
        outside_table.retain(|problem| !table_depths.contains(&problem.source.stated_value.to_bits()));
        violations.extend(cells_by_column.into_iter().map(|(column, cells)| Violation {
            column: column.to_owned(),
            row_indices: cells.keys().copied().collect(),
            reasons: cells.values().copied().cloned().collect(),
            summary: if is_summarized(cells.len()) { problems[indices[0]].summary.clone() } else { String::new() },
            is_impossible: kind == ProblemKind::Placeholder,
        }));
        if is_summarized(outside_table.len()) {
            outside_table.sort_by_key(|problem| problem.source.get_line());
            let lines: Vec<u32> = outside_table.iter().map(|problem| problem.source.get_line()).collect();
            let reason = format!("{} See {}.", outside_table[0].summary, format_lines(&lines));
            findings.push(create_finding(outside_table[0], reason, lines.len()));
        } else {
            findings.extend(outside_table.iter().map(|problem| create_finding(problem, problem.reason.clone(), 1)));
        }
    }
    (violations, findings)
}

fn create_finding(problem: &Problem, reason: String, cell_count: usize) -> Finding {
    Finding {
        kind: if problem.kind == ProblemKind::Duplicate { "duplicate" } else { "rule" },
        reason,
        cell_count,
        line: problem.source.get_line(),
        field_index: Some(problem.source.field_index),
        heading: problem.source.get_heading().to_owned(),
        unit: problem.source.group.get_unit(problem.source.field_index).to_owned(),
        keys: problem.source.format_keys(),
    }
}

fn format_lines(lines: &[u32]) -> String {
    let listed: Vec<String> = lines.iter().take(MAX_LISTED_LINES).map(u32::to_string).collect();
    match lines.len() - listed.len() {
        0 => format!("lines {}", listed.join(", ")),
        unlisted_count => format!("lines {} and {unlisted_count} more", listed.join(", ")),
    }
}

/// Returns the findings on the damaged lines and duplicate headings of a group.
pub fn describe_structure(group: &Group) -> Vec<Finding> {
    let name = &group.name;
    let create = |line, field_index, heading: &str, cell_count, reason| Finding {
        kind: "structure",
        reason,
        cell_count,
        line,
        field_index,
        heading: heading.to_owned(),
        unit: String::new(),
        keys: String::new(),
    };
    let mut findings = Vec::new();
    let lines = &group.damaged_lines;
    if lines.len() > MAX_SEPARATE_FINDINGS {
        let (count, listed) = (lines.len(), format_lines(lines));
        let reason = format!("{count} lines do not fit the headings of {name}, and were not read. Repair {listed}.");
        findings.push(create(lines[0], None, name, count, reason));
    } else {
        findings.extend(lines.iter().map(|&line| {
            let reason = format!("Line {line} is damaged: it does not fit the headings of {name}, and was not read.");
            create(line, None, name, 1, reason)
        }));
    }
    let (mut seen, mut reported) = (HashSet::default(), HashSet::default());
    for (field_index, heading) in group.headings.iter().enumerate() {
        if !heading.is_empty() && !seen.insert(heading) && reported.insert(heading) {
            let reason = format!("The heading {heading} occurs more than once in {name}. Rename or remove one.");
            findings.push(create(group.heading_line, Some(field_index), heading, 1, reason));
        }
    }
    findings
}
