//! The search for calculated columns.

use geosieve::relations::{self, Relation};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

/// Converts to the `Relation` dictionary of the type stub.
#[derive(IntoPyObject)]
struct RelationOutput {
    target: usize,
    operands: Vec<usize>,
    kind: &'static str,
    factor: f64,
}

impl From<Relation> for RelationOutput {
    fn from(relation: Relation) -> Self {
        match relation {
            Relation::Sum { target, operands } => Self { target, operands: operands.into(), kind: "sum", factor: 1.0 },
            Relation::Product { target, operands, factor } => Self { target, operands, kind: "product", factor },
        }
    }
}

/// The relations among the columns of an array in any memory order.
#[pyfunction]
fn find_relations(py: Python<'_>, values: PyReadonlyArray2<'_, f64>) -> Vec<RelationOutput> {
    let values = values.as_array();
    let relations =
        py.detach(|| relations::find_relations(&values.iter().copied().collect::<Vec<_>>(), values.ncols()));
    relations.into_iter().map(RelationOutput::from).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_relations, module)?)
}
