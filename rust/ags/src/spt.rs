//! Reads a standard penetration test as a blow count, or as a lower bound if the test drive is incomplete.

use crate::cells::{Cell, NumericField, Source, format_number, get_optional_value};
use crate::problems::{Problem, ProblemKind};
use crate::records::Records;
use crate::schema::Schema;
use crate::status::Status;
use crate::values::Value;

/// In millimetres.
const SEATING_DRIVE: f64 = 150.0;
const TEST_DRIVE: f64 = 300.0;
/// Penetrations are measured to about this many millimetres, and 12 inches is 305 mm.
const PENETRATION_TOLERANCE: f64 = 4.0;
/// The blow counts at which drillers stop a test.
const BLOW_COUNT_CAPS: [f64; 2] = [50.0, 100.0];
/// A short total penetration alone shows a refusal only from this blow count.
const MIN_REFUSAL_BLOW_COUNT: f64 = 25.0;

type Field<'a, 'b> = Option<&'b NumericField<'a>>;

pub struct SptReader<'a, 'b> {
    records: &'b Records<'a>,
    spt_n: usize,
    seating_quantity: usize,
    n_values: Field<'a, 'b>,
    main_blows: Field<'a, 'b>,
    seating_blows: Field<'a, 'b>,
    total_penetrations: Field<'a, 'b>,
    /// Two seating increments, then four of the test drive.
    increments: [Field<'a, 'b>; 6],
    penetrations: [Field<'a, 'b>; 6],
    report_field: Option<usize>,
    /// The ISPT_NPEN of a complete test. Some contractors leave out the seating drive.
    full_penetration: f64,
}

impl<'a, 'b> SptReader<'a, 'b> {
    pub fn new(records: &'b Records<'a>, schema: &Schema) -> Option<Self> {
        let find_series =
            |prefix| [1, 2, 3, 4, 5, 6].map(|number| records.find_own_field(&format!("{prefix}{number}")));
        let total_penetrations = records.find_own_field("NPEN");
        let count_tests = |length| {
            records.get_indices().filter(|&index| get_optional_value(total_penetrations, index) == Some(length)).count()
        };
        let includes_seating = count_tests(SEATING_DRIVE + TEST_DRIVE) >= count_tests(TEST_DRIVE);
        Some(Self {
            records,
            spt_n: schema.find_quantity("spt_n")?,
            seating_quantity: schema.find_quantity("spt_seating_blows")?,
            n_values: records.find_own_field("NVAL"),
            main_blows: records.find_own_field("MAIN"),
            seating_blows: records.find_own_field("SEAT"),
            total_penetrations,
            increments: find_series("INC"),
            penetrations: find_series("PEN"),
            report_field: records.group.find_own_field("REP"),
            full_penetration: TEST_DRIVE + if includes_seating { SEATING_DRIVE } else { 0.0 },
        })
    }

    /// Returns N, which every record yields as a value, a bound or a remark, and the blows of the seating drive.
    pub fn read(&self, index: usize, problems: &mut Vec<Problem<'a>>) -> Vec<Value<'a>> {
        let mut blow_count = self.read_blow_count(index, problems);
        let main_source = self.main_blows.map(|field| field.get_source(index));
        blow_count.repeats.extend(main_source.filter(|main| {
            main.stated_value == blow_count.source.stated_value && main.field_index != blow_count.source.field_index
        }));
        let has_test_drive = blow_count.cell.status == Status::Observed || sum(&self.penetrations[2..], index) > 0.0;
        let seating = self.read_seating_blows(index).filter(|_| has_test_drive);
        std::iter::once(blow_count).chain(seating).collect()
    }

    fn read_blow_count(&self, index: usize, problems: &mut Vec<Problem<'a>>) -> Value<'a> {
        let group = self.records.group;
        let report = group.get_text(index, self.report_field);
        let fallback_field = self.report_field.or(self.records.columns.first().map(|column| column.field.field_index));
        let mut source = self.n_values.map_or_else(
            || Source {
                group,
                record_index: index,
                field_index: fallback_field.unwrap_or(0),
                factor: 1.0,
                stated_value: f64::NAN,
            },
            |field| field.get_source(index),
        );
        let written = if self.n_values.is_some() { source.get_text() } else { "" };
        let stated = self.n_values.map_or(Cell::MISSING, |field| field.cells[index]);
        let create = |source, number, status, text| Value {
            text,
            ..Value::new(self.spt_n, Cell { half_step: 0.5, tolerance: 0.5, ..Cell::new(number, status) }, source)
        };
        let create_bound = |source, limit: f64| {
            let detail = [written, report].into_iter().find(|text| is_partial_report(text)).unwrap_or("refusal");
            create(source, limit, Status::RightCensored, Some(format!(">={} ({detail})", format_number(limit))))
        };
        if let Some(blow_count) = stated.get_value() {
            if blow_count > 0.0 && self.is_incomplete(index, blow_count, report) {
                return create_bound(source, blow_count);
            }
            let increment_sum = sum(&self.increments[2..], index);
            if BLOW_COUNT_CAPS.contains(&blow_count) && increment_sum > blow_count {
                return create_bound(source, blow_count);
            }
            problems.extend(self.compare_with_increments(index, blow_count, source));
            return Value::new(self.spt_n, stated, source);
        }
        if let Some(blow_count) = parse_leading_count(written).filter(|_| is_partial_report(written)) {
            return create_bound(source, blow_count);
        }
        if stated.status != Status::Missing {
            return Value::new(self.spt_n, stated, source);
        }
        let main_blow_count = get_optional_value(self.main_blows, index);
        let counts = [main_blow_count, Some(sum(&self.increments[2..], index)), parse_leading_count(report)];
        let reported_zero = (report.replace(' ', "") == "N=0").then_some(0.0);
        let blow_count = counts.into_iter().flatten().find(|&count| count > 0.0).or(reported_zero);
        if let Some(blow_count) = blow_count.filter(|&count| self.is_evidently_complete(index, count, report)) {
            if let Some(field) = self.main_blows.filter(|_| main_blow_count == Some(blow_count)) {
                source = field.get_source(index);
            }
            return create(source, blow_count, Status::Observed, None);
        }
        // A test that ends within the seating drive needs at least its blows for a test drive too.
        let seating_count = sum(&self.increments[..2], index).max(sum(&[self.seating_blows], index));
        let is_refusal = seating_count >= MIN_REFUSAL_BLOW_COUNT || is_partial_report(report);
        match blow_count.or(is_refusal.then_some(seating_count)).filter(|&limit| limit > 0.0) {
            Some(limit) => create_bound(source, limit),
            None => {
                let remark = group.get_text(index, group.find_own_field("REM"));
                let text = [written, report, remark].into_iter().find(|text| !text.is_empty()).unwrap_or("no N value");
                create(source, f64::NAN, Status::Missing, Some(text.to_owned()))
            }
        }
    }

    /// Whether the record shows that the test drive stopped short of 300 mm.
    fn is_incomplete(&self, index: usize, blow_count: f64, report: &str) -> bool {
        let (seating, main) = (sum(&self.penetrations[..2], index), sum(&self.penetrations[2..], index));
        // Drives of 150 mm each fill only the first three increments.
        let is_short = main + PENETRATION_TOLERANCE < TEST_DRIVE
            && seating + main + PENETRATION_TOLERANCE < SEATING_DRIVE + TEST_DRIVE;
        let total = get_optional_value(self.total_penetrations, index);
        let is_total_short = total.is_some_and(|total| {
            total != TEST_DRIVE && total.fract() == 0.0 && total + PENETRATION_TOLERANCE < self.full_penetration
        });
        let is_hard = blow_count >= MIN_REFUSAL_BLOW_COUNT;
        is_partial_report(report)
            || if main > 0.0 {
                is_short && (is_hard || total.is_none_or(|total| total < self.full_penetration))
            } else {
                is_hard && (is_total_short || (is_short && seating > 0.0 && total.is_none()))
            }
    }

    /// Whether a record with a blank N nevertheless describes a full test drive.
    fn is_evidently_complete(&self, index: usize, blow_count: f64, report: &str) -> bool {
        let has_all_increments = self.increments[2..].iter().all(|&field| get_optional_value(field, index).is_some());
        let is_full_drive = sum(&self.penetrations[2..], index) >= TEST_DRIVE && has_all_increments;
        // An empty increment beside filled ones was not driven, whatever penetration is stated for it.
        let has_no_increments = sum(&self.increments[2..], index) == 0.0;
        (is_full_drive || (blow_count < BLOW_COUNT_CAPS[0] && (has_all_increments || has_no_increments)))
            && !self.is_incomplete(index, blow_count, report)
    }

    fn compare_with_increments(&self, index: usize, blow_count: f64, source: Source<'a>) -> Option<Problem<'a>> {
        let has_increments = self.increments[2..].iter().all(|&field| get_optional_value(field, index).is_some());
        let increment_sum = has_increments.then_some(sum(&self.increments[2..], index));
        let (counted, description) = match (increment_sum.filter(|&sum| sum > 0.0), self.main_blows) {
            (Some(increment_sum), _) => (increment_sum, "the increments of the test drive add up to"),
            (None, field) => (get_optional_value(field, index).filter(|&count| count > 0.0)?, "ISPT_MAIN is"),
        };
        (counted != blow_count && blow_count >= 0.0).then(|| {
            let reason = format!("The SPT N value is {blow_count}, but {description} {counted}.");
            let summary = "SPT N values differ from the blows of their test drives.".to_owned();
            Problem::new(ProblemKind::Relation, source, reason, summary)
        })
    }

    /// Returns the blows of a seating drive of the full 150 mm.
    fn read_seating_blows(&self, index: usize) -> Option<Value<'a>> {
        let penetration = sum(&self.penetrations[..2], index);
        if penetration > 0.0 && (penetration - SEATING_DRIVE).abs() > PENETRATION_TOLERANCE {
            return None;
        }
        if let Some(field) = self.seating_blows.filter(|field| field.cells[index].number > 0.0) {
            return Some(Value::new(self.seating_quantity, field.cells[index], field.get_source(index)));
        }
        let [first, second] = [self.increments[0]?, self.increments[1]?];
        let counts = [first.cells[index].get_value()?, second.cells[index].get_value()?];
        let total = counts[0] + counts[1];
        let mut sources = ([first, second].into_iter().zip(counts))
            .filter(|&(_, count)| count > 0.0)
            .map(|(field, count)| Source { factor: total / count, ..field.get_source(index) });
        let source = sources.next().unwrap_or(first.get_source(index));
        let value = Value::new(self.seating_quantity, Cell { number: total, ..first.cells[index] }, source);
        Some(Value { repeats: sources.collect(), ..value })
    }
}

fn sum(fields: &[Field], index: usize) -> f64 {
    fields.iter().filter_map(|&field| get_optional_value(field, index)).sum()
}

/// Splits a report into its leading blow count, as in "N=38 (…)" or "50/60mm", and the remaining text.
fn split_leading_count(report: &str) -> Option<(f64, &str)> {
    let text = report.trim_start_matches(['N', 'n', '=', '>', ' ']);
    let (digits, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    // "2,3/4,4,5,6" lists increments.
    Some((digits.parse().ok().filter(|_| !rest.starts_with([',', '.']))?, rest.trim_ascii_start()))
}

fn parse_leading_count(report: &str) -> Option<f64> {
    split_leading_count(report).map(|(blow_count, _)| blow_count)
}

/// Whether a report gives blows over a partial penetration: "50/60mm", "N>50" or "50 (9,14/50 for 220mm)".
fn is_partial_report(report: &str) -> bool {
    // A length below 1 is in metres.
    let is_full_drive = |text: &str| {
        take_number(text).parse::<f64>().is_ok_and(|length| length >= TEST_DRIVE || (0.3..1.0).contains(&length))
    };
    let test_drive = report.rsplit('/').next().unwrap_or_default();
    let has_short_increment = test_drive.split_once("for ").is_some_and(|(_, length)| {
        !take_number(length).is_empty()
            && !is_full_drive(length)
            && !(take_number(length) == "75" && test_drive.matches(',').count() >= 3)
    });
    let is_fraction = split_leading_count(report).and_then(|(_, rest)| rest.strip_prefix('/')).is_some_and(|length| {
        let (length, number) = (length.trim_ascii_start(), take_number(length.trim_ascii_start()));
        !number.is_empty() && !is_full_drive(length) && !length[number.len()..].starts_with([',', '/'])
    });
    has_short_increment || is_fraction || report.trim_start_matches(['N', ' ']).starts_with('>')
}

fn take_number(text: &str) -> &str {
    &text[..text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len())]
}
