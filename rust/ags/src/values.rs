//! The results in one record, with the fields that state them.

use crate::cells::{Cell, Source};
use crate::records::{Column, Records};
use crate::schema::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Unstated,
    Undisturbed,
    Remoulded,
}

/// One result, and the fields that state it.
#[derive(Clone)]
pub struct Value<'a> {
    pub quantity: usize,
    pub cell: Cell,
    pub source: Source<'a>,
    pub repeats: Vec<Source<'a>>,
    pub is_primary: bool,
    /// The lowest and highest stage, if the value is their mean.
    pub stage_range: Option<(f64, f64)>,
    /// Describes a cell that is not observed, if the text of `source` does not.
    pub text: Option<String>,
}

impl<'a> Value<'a> {
    pub fn new(quantity: usize, cell: Cell, source: Source<'a>) -> Self {
        Self { quantity, cell, source, repeats: Vec::new(), is_primary: false, stage_range: None, text: None }
    }

    /// Returns `None` if the field is empty.
    pub fn read(column: &Column<'a>, index: usize) -> Option<Self> {
        let source = column.field.get_source(index);
        let value = Self::new(column.heading.quantity, column.field.cells[index], source);
        (!source.get_text().is_empty()).then_some(Self { is_primary: column.heading.role == Role::Primary, ..value })
    }
}

/// What a file states about the test of one record.
pub struct TestDescription {
    pub condition: Condition,
    /// The uppercase code, such as "UUM".
    pub test_type: String,
    /// The index of the parent record's `Records`, and its own index there.
    pub parent: Option<(usize, usize)>,
}

/// Returns the results in one record that belong in the table.
pub fn read_results<'a>(records: &Records<'a>, index: usize, condition: Condition) -> Vec<Value<'a>> {
    let is_result = |column: &&Column| match column.heading.role {
        Role::Result | Role::Primary => true,
        Role::IfUndisturbed => condition == Condition::Undisturbed,
        Role::Reading => false,
    };
    // A default vector reserves four values, which would double the memory of a file with one result in each record.
    let is_filled = |column: &&Column| !column.field.get_source(index).get_text().is_empty();
    let mut values: Vec<Value> = Vec::with_capacity(records.columns.iter().filter(is_result).filter(is_filled).count());
    for value in records.columns.iter().filter(is_result).filter_map(|column| Value::read(column, index)) {
        let is_copy = |own: &&mut Value| {
            own.source.get_heading() == value.source.get_heading() && own.source.get_text() == value.source.get_text()
        };
        match values.iter_mut().find(is_copy) {
            Some(original) => original.repeats.push(value.source),
            None => values.push(value),
        }
    }
    values
}
