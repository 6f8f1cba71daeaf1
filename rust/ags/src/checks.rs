//! Evaluates the schema's ranges and consistency rules on the records of a group.
//!
//! Each value stands for an interval, from its rounding. A relation is violated only if no values within those
//! intervals satisfy it.

use crate::cells::{Cell, Source, format_number, get_optional_value, parse_assumed_value};
use crate::grouping::group_indices;
use crate::problems::{Problem, ProblemKind};
use crate::records::{Column, Records};
use crate::schema::{Check, Relation, Schema, ZeroPolicy};

/// Appends every violation in `records` to `problems`.
pub fn check_records<'a>(records: &Records<'a>, schema: &Schema, problems: &mut Vec<Problem<'a>>) {
    for column in &records.columns {
        check_range(column, schema, problems);
    }
    for check in &schema.checks {
        if !check.quantities.iter().all(|&quantity| records.find_column(quantity).is_some()) {
            continue;
        }
        let is_sum = matches!(check.relation, Relation::Sum | Relation::Total);
        let columns: Vec<&Column> = (check.quantities.iter().enumerate())
            .flat_map(|(position, &quantity)| {
                let columns = records.columns.iter().filter(move |column| column.heading.quantity == quantity);
                columns.take(if is_sum && position > 0 { usize::MAX } else { 1 })
            })
            .collect();
        if check.relation == Relation::NonDecreasing {
            check_series(records, check, &columns, schema, problems);
        } else {
            let exemption = check.unless.and_then(|quantity| records.find_column(quantity)).map(|column| &column.field);
            let indices = records.get_indices().filter(|&index| get_optional_value(exemption, index).is_none());
            let mut cells = Vec::new();
            problems.extend(indices.filter_map(|index| check_record(check, &columns, index, schema, &mut cells)));
        }
    }
}

fn check_range<'a>(column: &Column<'a>, schema: &Schema, problems: &mut Vec<Problem<'a>>) {
    let quantity = &schema.quantities[column.heading.quantity];
    for (index, cell) in column.field.cells.iter().enumerate() {
        let Some(value) = cell.get_value().filter(|&value| value != 0.0) else {
            continue;
        };
        let limit = match (quantity.minimum, quantity.maximum) {
            (Some(minimum), _) if value < minimum && minimum == 0.0 => "negative".to_owned(),
            (Some(minimum), _) if value < minimum => format!("below {}", format_amount(minimum, &quantity.unit)),
            (_, Some(maximum)) if value > maximum => format!("above {}", format_amount(maximum, &quantity.unit)),
            _ => continue,
        };
        let source = column.field.get_source(index);
        let heading = source.get_heading();
        let reason = format!("{heading} is {}, but it cannot be {limit}.", format_amount(value, &quantity.unit));
        problems.push(Problem::new(ProblemKind::TableRule, source, reason, format!("{heading} cannot be {limit}.")));
    }
}

fn format_amount(value: f64, unit: &str) -> String {
    match unit {
        "" | "-" => format_number(value),
        "%" => format!("{}%", format_number(value)),
        _ => format!("{} {unit}", format_number(value)),
    }
}

/// Returns a value that can take part in a relation: measured or assumed, and neither impossible nor a placeholder.
fn get_operand(column: &Column, index: usize, schema: &Schema) -> Option<Cell> {
    let cell = column.field.cells[index];
    let cell = cell.get_value().map(|_| cell).or_else(|| parse_assumed_value(column.field.get_source(index)))?;
    let quantity = &schema.quantities[column.heading.quantity];
    let is_placeholder = cell.number == 0.0 && column.heading.zero != ZeroPolicy::Value;
    (quantity.is_possible(cell.number) && !is_placeholder).then_some(cell)
}

/// `cells` is a buffer for the operands.
fn check_record<'a>(
    check: &Check,
    columns: &[&Column<'a>],
    index: usize,
    schema: &Schema,
    cells: &mut Vec<Cell>,
) -> Option<Problem<'a>> {
    cells.clear();
    for column in columns {
        cells.push(get_operand(column, index, schema)?);
    }
    let target = cells[0];
    // `side` is -1 for the lowest right-hand side that rounding allows, and 1 for the highest.
    let evaluate = |side: f64| {
        let get =
            |position: usize, sign: f64| cells[position].number + sign * side * f64::from(cells[position].tolerance);
        let sum = |sign: f64| (1..cells.len()).map(|position| get(position, sign)).sum::<f64>();
        match check.relation {
            Relation::Proportional | Relation::AtMost | Relation::NonDecreasing => check.factor * get(1, 1.0),
            Relation::Sum => sum(1.0),
            Relation::Total => check.factor - sum(-1.0),
            Relation::DividedByOnePlus => get(1, 1.0) / (1.0 + check.factor * get(2, -1.0)),
            Relation::RatioLessOne => get(1, 1.0) / get(2, -1.0).max(0.0) - 1.0,
            Relation::ProductRatio => get(1, 1.0) * get(2, 1.0) / get(3, -1.0).max(0.0),
        }
    };
    let expected = evaluate(0.0);
    let allowance = 1.0001 * f64::from(target.tolerance) + check.slack + check.margin * expected.abs();
    let is_too_low = check.relation != Relation::AtMost && target.number + allowance < evaluate(-1.0);
    (is_too_low || target.number - allowance > evaluate(1.0)).then(|| {
        let values: Vec<f64> = cells.iter().map(|cell| cell.number).collect();
        create_problem(check, columns[0].field.get_source(index), &values, expected)
    })
}

/// Reports the first decrease in each series, at the point whose removal restores the order.
fn check_series<'a>(
    records: &Records<'a>,
    check: &Check,
    columns: &[&Column<'a>],
    schema: &Schema,
    problems: &mut Vec<Problem<'a>>,
) {
    let get_key = |index| (records.get_specimen_key(index), records.group.get_text(index, records.test_number_field));
    for indices in group_indices(records.get_indices(), get_key) {
        let get_point = |index| {
            let position = get_operand(columns[1], index, schema).filter(|cell| cell.number > 0.0)?;
            Some((index, position.number, get_operand(columns[0], index, schema)?))
        };
        let mut points: Vec<(usize, f64, Cell)> = indices.into_iter().filter_map(get_point).collect();
        points.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Repeated positions show that several series share one key.
        let repeat_count = points.windows(2).filter(|pair| pair[0].1 == pair[1].1).count();
        if 4 * repeat_count > points.len() {
            continue;
        }
        let is_decrease = |earlier: usize, later: usize| {
            let ((_, earlier_position, a), (_, later_position, b)) = (points[earlier], points[later]);
            let rounding = f64::from(a.half_step + b.half_step);
            earlier_position < later_position && a.number - b.number > 1.0001 * rounding + check.slack
        };
        let Some(later) = (1..points.len()).find(|&later| is_decrease(later - 1, later)) else {
            continue;
        };
        let is_earlier_wrong = later + 1 < points.len() && is_decrease(later - 1, later + 1);
        let (wrong, other) = if is_earlier_wrong { (later - 1, later) } else { (later, later - 1) };
        let ((index, position, cell), (_, other_position, other_cell)) = (points[wrong], points[other]);
        let values = [cell.number, position, other_cell.number, other_position];
        problems.push(create_problem(check, columns[0].field.get_source(index), &values, f64::NAN));
    }
}

fn create_problem<'a>(check: &Check, source: Source<'a>, values: &[f64], expected: f64) -> Problem<'a> {
    let mut reason = check.reason.replace("{expected}", &format_number(expected));
    for (position, &value) in values.iter().enumerate() {
        reason = reason.replace(&format!("{{{position}}}"), &format_number(value));
    }
    let kind = if check.is_table_rule { ProblemKind::TableRule } else { ProblemKind::Relation };
    Problem::new(kind, source, reason, check.summary.clone())
}
