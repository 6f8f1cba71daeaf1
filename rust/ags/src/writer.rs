//! Writes samples, cone readings and the records of a group as rows, each with its context in the ground.

use foldhash::{HashMap, HashSet};

use crate::cells::{Source, round_significant};
use crate::ground::Ground;
use crate::problems::CellIndex;
use crate::records::{Records, SampleKey};
use crate::samples::{Sample, format_sample_label};
use crate::schema::{Role, Schema};
use crate::status::Status;
use crate::table::{CellSource, Frame, Investigations, NO_STRING, StringIndex, StringPool};
use crate::values::{Condition, Value};

pub struct TableWriter<'a, 'b> {
    schema: &'a Schema,
    ground: &'b Ground<'a>,
    strings: StringPool,
    results: Frame,
    layers: Frame,
    /// The columns and labels that each layer gives the rows within it.
    layer_labels: Vec<Vec<(&'a str, StringIndex)>>,
    short_strings: HashMap<&'a str, StringIndex>,
    /// The keys of the records of the current sample, by line.
    record_keys: HashMap<u32, StringIndex>,
    /// The cells of the lines that have problems.
    pub table_cells: CellIndex<'a>,
    problem_lines: HashSet<u32>,
}

impl<'a, 'b> TableWriter<'a, 'b> {
    pub fn new(schema: &'a Schema, ground: &'b Ground<'a>, problem_lines: impl Iterator<Item = u32>) -> Self {
        let mut writer = Self {
            schema,
            ground,
            strings: StringPool::default(),
            results: Frame::default(),
            layers: Frame::default(),
            layer_labels: Vec::new(),
            short_strings: HashMap::default(),
            record_keys: HashMap::default(),
            table_cells: CellIndex::default(),
            problem_lines: problem_lines.collect(),
        };
        writer.write_layers();
        writer
    }

    pub fn finish(self) -> Investigations {
        Investigations { strings: self.strings, results: self.results, layers: self.layers, files: Vec::new() }
    }

    fn write_layers(&mut self) {
        for layer in &self.ground.layers {
            let mut labels = vec![("stratum", self.intern(layer.stratum))];
            for (field_index, heading) in layer.group.headings.iter().enumerate() {
                let text = layer.group.get_text(layer.record_index, field_index);
                match heading.as_str() {
                    "GEOL_TOP" | "GEOL_BASE" => {}
                    "GEOL_DESC" => labels.push(("description", self.strings.push(text))),
                    "GEOL_LEG" => labels.push(("legend", self.intern(text))),
                    name if name.starts_with("GEOL_") => labels.push((name, self.intern(text))),
                    _ => {}
                }
            }
            labels.retain(|&(_, label)| label != NO_STRING);
            let hole = self.intern(layer.hole);
            self.layers.row_count += 1;
            self.layers.set_label("hole", hole);
            for &(name, label) in labels.iter().filter(|(name, _)| !name.starts_with("GEOL_")) {
                self.layers.set_label(name, label);
            }
            self.layers.set_number("top", Some(layer.top));
            self.layers.set_number("base", Some(layer.base));
            self.layers.set_number("ground_level", self.ground.holes[layer.hole].ground_level);
            self.layer_labels.push(labels);
        }
    }

    pub fn write_sample(&mut self, sample: &Sample<'a>) {
        let label = self.strings.push(&sample.label);
        self.record_keys.clear();
        for row in &sample.rows {
            self.start_row(sample.key.hole, row.depth, row.depth_source);
            self.set_sample(sample.key, label, sample.top_source);
            let condition = self.intern(self.name_condition(row.condition, sample.key.sample_type));
            self.results.set_label("condition", condition);
            self.results.set_label("specimen_description", self.strings.push(row.description));
            let schema = self.schema;
            self.set_values(
                row.values.iter().map(|value| (schema.quantities[value.quantity].name.as_str(), value)),
                true,
            );
        }
    }

    /// Writes one row for each reading of a cone group, in file order.
    pub fn write_soundings(&mut self, records: &Records<'a>) {
        let schema = self.schema;
        let columns: Vec<_> = records.columns.iter().filter(|column| column.heading.role != Role::Reading).collect();
        let mut sounding = None;
        let mut values = Vec::new();
        for index in records.get_indices() {
            let key = (records.get_hole(index), records.group.get_text(index, records.test_number_field));
            let label = match sounding {
                Some((previous_key, label)) if previous_key == key => label,
                _ => self.strings.push(format!("{} {}", key.0, key.1).trim()),
            };
            sounding = Some((key, label));
            self.start_record_row(records, index);
            self.results.set_label("test", label);
            values.clear();
            values.extend(columns.iter().filter_map(|column| Value::read(column, index)));
            self.set_values(values.iter().map(|value| (schema.quantities[value.quantity].name.as_str(), value)), false);
        }
    }

    /// Writes one row for each record, with a column for each heading of the schema.
    pub fn write_records(&mut self, records: &Records<'a>) {
        for index in records.get_indices() {
            self.start_record_row(records, index);
            let key = records.get_specimen_key(index);
            if !records.definition.kind.is_in_situ() {
                let label = self.strings.push(&format_sample_label(key.sample));
                self.set_sample(key.sample, label, records.tops.as_ref().map(|tops| tops.get_source(index)));
            }
            for (name, text) in
                [("specimen", key.reference), ("test", records.group.get_text(index, records.test_number_field))]
            {
                let label = self.intern(text);
                self.results.set_label(name, label);
            }
            let values: Vec<Value> = records.columns.iter().filter_map(|column| Value::read(column, index)).collect();
            self.set_values(values.iter().map(|value| (value.source.get_heading(), value)), true);
        }
    }

    fn start_record_row(&mut self, records: &Records<'a>, index: usize) {
        let fields = [&records.specimen_depths, &records.tops].into_iter().flatten();
        let depth = fields.filter_map(|field| Some((field.cells[index].get_value()?, field.get_source(index)))).next();
        self.start_row(records.get_hole(index), depth.map_or(f64::NAN, |depth| depth.0), depth.map(|depth| depth.1));
    }

    fn start_row(&mut self, hole_name: &'a str, depth: f64, depth_source: Option<Source<'a>>) {
        self.results.row_count += 1;
        let label = self.intern(hole_name);
        self.results.set_label("hole", label);
        self.set_depth("depth", depth, depth_source);
        if let Some(hole) = self.ground.holes.get(hole_name) {
            self.results.set_number("easting", hole.easting);
            self.results.set_number("northing", hole.northing);
            self.results.set_number("elevation", hole.ground_level.map(|level| round_significant(level - depth, 10)));
        }
        if let Some(layer_index) = self.ground.find_layer(hole_name, depth) {
            self.results.set_number("layer_top", Some(self.ground.layers[layer_index].top));
            self.results.set_number("layer_base", Some(self.ground.layers[layer_index].base));
            for &(name, label) in &self.layer_labels[layer_index] {
                self.results.set_label(name, label);
            }
        }
    }

    fn set_sample(&mut self, key: SampleKey<'a>, label: StringIndex, top_source: Option<Source<'a>>) {
        self.results.set_label("sample", label);
        let sample_type = self.intern(key.sample_type);
        self.results.set_label("sample_type", sample_type);
        self.set_depth("sample_top", key.top.get_metres(), top_source);
    }

    fn set_depth(&mut self, name: &'a str, depth: f64, source: Option<Source<'a>>) {
        if let Some(source) = source.filter(|_| !depth.is_nan()) {
            self.results.set_cell(name, depth, Status::Observed);
            self.add_source(name, source, false);
        }
    }

    fn set_values<'v>(&mut self, values: impl Iterator<Item = (&'a str, &'v Value<'a>)>, has_keys: bool)
    where
        'a: 'v,
    {
        let row_index = self.results.row_count - 1;
        let mut remarks = Vec::new();
        for (name, value) in values {
            // Under a duplicate heading, a record row keeps the first field that is not empty.
            if self.results.numbers.get(name).is_some_and(|column| column.numbers.len() > row_index) {
                continue;
            }
            let column = self.results.set_cell(name, value.cell.number, value.cell.status);
            if value.cell.status != Status::Observed {
                let text = value.text.as_deref().unwrap_or(value.source.get_text());
                column.texts.push((row_index, text.to_owned()));
                remarks.push(format!("{name}: {text}"));
            }
            for &source in std::iter::once(&value.source).chain(&value.repeats) {
                self.add_source(name, source, has_keys);
            }
        }
        self.results.set_label("remarks", self.strings.push(&remarks.join("; ")));
    }

    fn add_source(&mut self, name: &'a str, source: Source<'a>, has_keys: bool) {
        let (row_index, line, field_index) = (self.results.row_count - 1, source.get_line(), source.field_index);
        if self.problem_lines.contains(&line) {
            self.table_cells.insert((line, field_index), (row_index, name));
        }
        let unit = self.intern(source.group.get_unit(field_index));
        let keys = if has_keys { self.intern_keys(source) } else { NO_STRING };
        let column = self.results.numbers.get_mut(name).expect("the cell is set before its source");
        let heading = source.get_heading();
        let heading_index = if heading.ends_with("_DEVF") && name != heading {
            column.intern_heading(&format!("{heading} / 2"))
        } else {
            column.intern_heading(heading)
        };
        column.sources.push(CellSource {
            row_index,
            line,
            field_index,
            heading_index,
            unit,
            keys,
            factor: source.factor,
            stated_value: source.stated_value,
        });
    }

    fn intern(&mut self, text: &'a str) -> StringIndex {
        if text.is_empty() {
            return NO_STRING;
        }
        *self.short_strings.entry(text).or_insert_with(|| self.strings.push(text))
    }

    fn intern_keys(&mut self, source: Source<'a>) -> StringIndex {
        *self.record_keys.entry(source.get_line()).or_insert_with(|| self.strings.push(&source.format_keys()))
    }

    fn name_condition(&self, condition: Condition, sample_type: &str) -> &'static str {
        let is_among = |types: &[String]| types.iter().any(|known| known.eq_ignore_ascii_case(sample_type));
        match condition {
            Condition::Remoulded => "remoulded",
            Condition::Undisturbed => "undisturbed",
            Condition::Unstated if is_among(&self.schema.terms.undisturbed_sample_types) => "undisturbed",
            Condition::Unstated if is_among(&self.schema.terms.disturbed_sample_types) => "disturbed",
            Condition::Unstated => "",
        }
    }
}
