//! Combines the stages of a triaxial test into one set of results for each specimen.

use crate::cells::{Source, format_number, round_significant};
use crate::problems::{Problem, ProblemKind};
use crate::records::Records;
use crate::schema::Schema;
use crate::status::Status;
use crate::values::{TestDescription, Value, read_results};

/// The plausible strength of a stage relative to the previous one, whose cell pressure is usually half as high.
const STAGE_RATIO_RANGE: std::ops::RangeInclusive<f64> = 0.6..=3.0;
const USUAL_STAGE_RATIO: f64 = 1.25;

struct StagedSpecimen<'a> {
    first_index: usize,
    stage_number: &'a str,
    state: Vec<Value<'a>>,
    strengths: Vec<Value<'a>>,
}

/// Returns the first record and the results of each specimen among `indices`, which share one specimen key.
///
/// Records with different stage numbers are stages of one specimen, unless they state different water contents or
/// densities, as a set of three specimens does.
pub fn read_stages<'a>(
    records: &Records<'a>,
    mut indices: Vec<usize>,
    test: &TestDescription,
    schema: &Schema,
    problems: &mut Vec<Problem<'a>>,
) -> Vec<(usize, Vec<Value<'a>>)> {
    let get_stage_number = |index| records.group.get_text(index, records.test_number_field);
    let get_order = |index| get_stage_number(index).parse::<f64>().unwrap_or(0.0);
    indices.sort_by(|&a, &b| get_order(a).total_cmp(&get_order(b)));
    let is_multistage = test.test_type.ends_with('M');
    let mut specimens: Vec<StagedSpecimen> = Vec::new();
    for index in indices {
        let (mut strengths, state): (Vec<_>, Vec<_>) = (read_results(records, index, test.condition).into_iter())
            .partition(|value| schema.quantities[value.quantity].name == "undrained_strength");
        if strengths.is_empty() {
            strengths.extend(read_half_deviator_stress(records, index, test, schema));
        }
        let stage_number = get_stage_number(index);
        let is_same_specimen = |specimen: &&mut StagedSpecimen| {
            let conflicts =
                |own: &Value| state.iter().any(|new| new.quantity == own.quantity && !new.cell.is_repeat_of(own.cell));
            let is_next_stage =
                stage_number != specimen.stage_number || strengths.is_empty() || specimen.strengths.is_empty();
            is_multistage || (is_next_stage && !specimen.state.iter().any(conflicts))
        };
        let Some(specimen) = specimens.last_mut().filter(is_same_specimen) else {
            specimens.push(StagedSpecimen { first_index: index, stage_number, state, strengths });
            continue;
        };
        specimen.stage_number = stage_number;
        specimen.strengths.extend(strengths);
        for value in state {
            match specimen.state.iter_mut().find(|own| own.quantity == value.quantity) {
                Some(own) if own.cell.is_repeat_of(value.cell) => own.repeats.push(value.source),
                Some(_) => {}
                None => specimen.state.push(value),
            }
        }
    }
    (specimens.into_iter())
        .map(|StagedSpecimen { first_index, mut state, strengths, .. }| {
            state.extend(combine_strengths(strengths, problems));
            (first_index, state)
        })
        .collect()
}

/// Returns the undrained strength of a total-stress stage that reports only its deviator stress.
fn read_half_deviator_stress<'a>(
    records: &Records<'a>,
    index: usize,
    test: &TestDescription,
    schema: &Schema,
) -> Option<Value<'a>> {
    let has_pore_pressure = records.find_own_field("PWPF").is_some_and(|field| field.cells[index].number.abs() > 0.0);
    if test.test_type.starts_with('C') || has_pore_pressure {
        return None;
    }
    let stress = Value::read(records.find_column(schema.find_quantity("deviator_stress")?)?, index)?;
    let source = Source { factor: 0.5 * stress.source.factor, stated_value: 0.5 * stress.cell.number, ..stress.source };
    Some(Value::new(schema.find_quantity("undrained_strength")?, stress.cell.scale(0.5), source))
}

/// Returns the mean of the stages. A stage that contradicts the others is reported, and is returned instead.
fn combine_strengths<'a>(mut stages: Vec<Value<'a>>, problems: &mut Vec<Problem<'a>>) -> Option<Value<'a>> {
    if stages.iter().any(|stage| stage.cell.number > 0.0 && stage.cell.status == Status::Observed) {
        stages.retain(|stage| stage.cell.get_value().is_some_and(|value| value != 0.0));
    } else {
        stages.truncate(1);
    }
    if stages.len() < 2 {
        return stages.pop();
    }
    let strengths: Vec<f64> = stages.iter().map(|stage| stage.cell.number).collect();
    let mut sorted = strengths.clone();
    sorted.sort_by(f64::total_cmp);
    let stage_range = Some((sorted[0], sorted[sorted.len() - 1]));
    if sorted[0] < 0.0 || strengths.windows(2).any(|pair| !STAGE_RATIO_RANGE.contains(&(pair[1] / pair[0]))) {
        let get_level = |position: usize| strengths[position].max(1e-9).ln() - position as f64 * USUAL_STAGE_RATIO.ln();
        let mut levels: Vec<f64> = (0..stages.len()).map(get_level).collect();
        levels.sort_by(f64::total_cmp);
        let median = levels[if sorted[0] < 0.0 { levels.len() - 1 } else { (levels.len() - 1) / 2 }];
        let get_deviation = |position: usize| (get_level(position) - median).abs();
        let position = (0..stages.len()).max_by(|&a, &b| get_deviation(a).total_cmp(&get_deviation(b)))?;
        let listed: Vec<String> = strengths.iter().take(6).map(|&strength| format_number(strength)).collect();
        let reason = format!("The stages of one triaxial specimen give strengths of {} kPa.", listed.join(", "));
        let summary = "The stages of triaxial specimens contradict each other.".to_owned();
        problems.push(Problem::new(ProblemKind::Relation, stages[position].source, reason, summary));
        return Some(Value { stage_range, ..stages.swap_remove(position) });
    }
    let mean = round_significant(strengths.iter().sum::<f64>() / strengths.len() as f64, 4);
    // With these factors, a correction of the mean scales every stage.
    let mut sources =
        stages.iter().map(|stage| Source { factor: stage.source.factor * mean / stage.cell.number, ..stage.source });
    let mut combined = Value::new(stages[0].quantity, stages[0].cell, sources.next()?);
    combined.cell.number = mean;
    Some(Value { repeats: sources.collect(), stage_range, ..combined })
}
