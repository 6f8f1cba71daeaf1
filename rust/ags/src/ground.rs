//! The holes and their logs, which give each result its context.

use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::cells::{FieldParser, NumericField, Source, format_number, get_optional_value};
use crate::problems::{Problem, ProblemKind};
use crate::records::{HOLE_HEADINGS, Records};
use crate::schema::{GroupKind, Terms};
use crate::strata::{Abbreviations, name_strata};
use crate::tokenizer::Group;

/// In metres. A final depth may exclude the drive of a last SPT or sampler.
const FINAL_DEPTH_TOLERANCE: f64 = 0.5;
/// Tests that may be driven on from the base of a pit or borehole.
const PROBE_GROUPS: [&str; 3] = ["ICBR", "DCPT", "DPRB"];

#[derive(Default)]
pub struct Hole {
    pub easting: Option<f64>,
    pub northing: Option<f64>,
    pub ground_level: Option<f64>,
    final_depth: Option<f64>,
    is_listed: bool,
    /// Each depth at which the innermost layer changes, with that layer's index.
    boundaries: Vec<(f64, Option<usize>)>,
}

pub struct Layer<'a> {
    pub hole: &'a str,
    pub top: f64,
    pub base: f64,
    pub stratum: &'a str,
    pub group: &'a Group,
    pub record_index: usize,
}

#[derive(Default)]
pub struct Ground<'a> {
    pub holes: HashMap<&'a str, Hole>,
    /// Sorted by hole and top.
    pub layers: Vec<Layer<'a>>,
    /// The file lists its holes, and no line of that list is damaged.
    has_hole_list: bool,
}

impl<'a> Ground<'a> {
    pub fn parse(
        groups: &'a [Group],
        abbreviations: &Abbreviations<'a>,
        terms: &Terms,
        parser: &mut FieldParser<'a>,
        problems: &mut Vec<Problem<'a>>,
    ) -> Self {
        let mut ground = Self::default();
        for group in groups {
            match group.name.as_str() {
                "LOCA" | "HOLE" => ground.add_holes(group, parser),
                "GEOL" => ground.add_layers(group, &name_strata(group, abbreviations, terms), parser, problems),
                _ => {}
            }
        }
        ground.index_layers();
        ground
    }

    /// Returns the index of the layer with top ≤ `depth` < base. Of nested layers it is the innermost.
    pub fn find_layer(&self, hole: &str, depth: f64) -> Option<usize> {
        let boundaries = &self.holes.get(hole)?.boundaries;
        boundaries[boundaries.partition_point(|&(top, _)| top <= depth).checked_sub(1)?].1
    }

    fn add_holes(&mut self, group: &'a Group, parser: &mut FieldParser<'a>) {
        let hole_field = group.find_field(&HOLE_HEADINGS);
        let fields = ["NATE", "NATN", "GL", "LOCX", "LOCY", "LOCZ", "FDEP"]
            .map(|suffix| parser.parse_lengths(group, &[&format!("{}_{suffix}", group.name)]));
        // Local coordinates apply only if no hole has national ones, so that a file uses one system.
        let has_values =
            |field: &NumericField| field.cells.iter().any(|cell| cell.get_value().is_some_and(|x| x != 0.0));
        let [easting, northing, ground_level] = [0, 1, 2]
            .map(|axis| [axis, axis + 3].into_iter().find_map(|at| fields[at].as_ref().filter(|x| has_values(x))));
        for index in 0..group.get_record_count() {
            let hole = self.holes.entry(group.get_text(index, hole_field)).or_default();
            [hole.easting, hole.northing, hole.ground_level] =
                [easting, northing, ground_level].map(|field| get_optional_value(field, index));
            if (hole.easting, hole.northing) == (Some(0.0), Some(0.0)) {
                (hole.easting, hole.northing) = (None, None);
                hole.ground_level.take_if(|level| *level == 0.0);
            }
            hole.final_depth = get_optional_value(fields[6].as_ref(), index).filter(|&depth| depth > 0.0);
            hole.is_listed = true;
        }
        self.has_hole_list = group.get_record_count() > 0 && group.damaged_lines.is_empty();
    }

    fn add_layers(
        &mut self,
        group: &'a Group,
        strata: &[&'a str],
        parser: &mut FieldParser<'a>,
        problems: &mut Vec<Problem<'a>>,
    ) {
        let Some(tops) = parser.parse_lengths(group, &["GEOL_TOP"]) else {
            return;
        };
        let bases = parser.parse_lengths(group, &["GEOL_BASE"]);
        check_negative_depths(&tops, problems);
        check_intervals(&tops, bases.as_ref(), problems);
        let hole_field = group.find_field(&HOLE_HEADINGS);
        for (record_index, &stratum) in strata.iter().enumerate() {
            if let Some(top) = tops.cells[record_index].get_value() {
                let base = get_optional_value(bases.as_ref(), record_index).unwrap_or(f64::NAN);
                let hole = group.get_text(record_index, hole_field);
                self.layers.push(Layer { hole, top, base, stratum, group, record_index });
            }
        }
    }

    fn index_layers(&mut self) {
        self.layers.sort_by(|a, b| a.hole.cmp(b.hole).then(a.top.total_cmp(&b.top)).then(b.base.total_cmp(&a.base)));
        // A layer with no base extends to the next layer, or to the end of its hole.
        for index in 0..self.layers.len() {
            let Layer { hole, base, .. } = self.layers[index];
            if base.is_nan() {
                let next_top = self.layers.get(index + 1).filter(|next| next.hole == hole).map(|next| next.top);
                self.layers[index].base = next_top.or_else(|| self.holes.get(hole)?.final_depth).unwrap_or(f64::NAN);
            }
        }
        self.layers.retain(|layer| layer.top < layer.base);
        let mut offset = 0;
        for layers in self.layers.chunk_by(|a, b| a.hole == b.hole) {
            let mut depths: Vec<f64> = layers.iter().flat_map(|layer| [layer.top, layer.base]).collect();
            depths.sort_by(f64::total_cmp);
            depths.dedup();
            // The layer that started last is the innermost.
            let (mut open_layers, mut next_index) = (BinaryHeap::new(), 0);
            let boundaries = depths.into_iter().map(|depth| {
                while layers.get(next_index).is_some_and(|layer| layer.top <= depth) {
                    open_layers.push(next_index);
                    next_index += 1;
                }
                while open_layers.peek().is_some_and(|&index| layers[index].base <= depth) {
                    open_layers.pop();
                }
                (depth, open_layers.peek().map(|index| offset + index))
            });
            self.holes.entry(layers[0].hole).or_default().boundaries = boundaries.collect();
            offset += layers.len();
        }
    }

    /// Reports the records that lie outside their hole, or whose hole is not listed.
    pub fn check_positions(&self, records: &Records<'a>, problems: &mut Vec<Problem<'a>>) {
        let (Some(tops), Some(hole_field)) = (&records.tops, records.group.find_field(&HOLE_HEADINGS)) else {
            return;
        };
        check_negative_depths(tops, problems);
        let is_probe = PROBE_GROUPS.contains(&records.group.name.as_str());
        let mut previous = None;
        for index in records.get_indices() {
            let (name, top) = (records.get_hole(index), tops.cells[index].number);
            // The points of a laboratory test repeat the position of its sample.
            if previous.replace((name, top)) == Some((name, top)) && records.definition.kind != GroupKind::Sample {
                continue;
            }
            let source = tops.get_source(index);
            match self.holes.get(name).filter(|hole| hole.is_listed) {
                None if self.has_hole_list => {
                    let reason = format!("Hole '{name}' has results, but is not in the file's list of holes.");
                    let source = Source { field_index: hole_field, factor: 1.0, ..source };
                    problems.push(Problem::new(ProblemKind::SharedKey, source, reason.clone(), reason));
                }
                Some(&Hole { final_depth: Some(final_depth), .. })
                    if top > final_depth + FINAL_DEPTH_TOLERANCE && !is_probe =>
                {
                    let end = format!("below the end of hole {name} at {} m", format_number(final_depth));
                    let reason = format!("{} is {} m, {end}.", source.get_heading(), format_number(top));
                    let summary = format!("Samples or tests lie {end}.");
                    problems.push(Problem::new(ProblemKind::SharedKey, source, reason, summary));
                }
                _ => {}
            }
        }
    }
}

fn check_negative_depths<'a>(depths: &NumericField<'a>, problems: &mut Vec<Problem<'a>>) {
    for (index, cell) in depths.cells.iter().enumerate().filter(|(_, cell)| cell.number < 0.0) {
        let source = depths.get_source(index);
        let reason = format!("{} is {} m, but a depth cannot be negative.", source.get_heading(), cell.number);
        problems.push(Problem::new(
            ProblemKind::NegativeDepth,
            source,
            reason,
            "Depths cannot be negative.".to_owned(),
        ));
    }
}

/// Reports each base that lies above its top. A base of zero stands for none.
pub fn check_intervals<'a>(tops: &NumericField<'a>, bases: Option<&NumericField<'a>>, problems: &mut Vec<Problem<'a>>) {
    let Some(bases) = bases else {
        return;
    };
    for (index, (top, base)) in tops.cells.iter().zip(&bases.cells).enumerate() {
        if base.number > 0.0 && base.number + f64::from(top.half_step + base.half_step) < top.number {
            let source = bases.get_source(index);
            let (base_heading, top_heading) = (source.get_heading(), tops.get_source(index).get_heading());
            let reason = format!("{base_heading} is {} m, above {top_heading} at {} m.", base.number, top.number);
            let summary = format!("{base_heading} lies above {top_heading}.");
            problems.push(Problem::new(ProblemKind::Key, source, reason, summary));
        }
    }
}
