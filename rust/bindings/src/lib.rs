//! `geosieve._core`: one submodule for each part of the core. `python/geosieve/_core/` has their type stubs.

use pyo3::prelude::*;

mod ags;
mod delimited;
mod gp;
mod hashing;
mod hierarchical;
mod mahalanobis;
mod mixture;
mod relations;
pub mod runtime;
mod text;
mod workbook;

/// With the system allocator, page faults take a third of the time of reading a large file.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

const SUBMODULES: [(&str, Register); 10] = [
    ("ags", ags::register),
    ("delimited", delimited::register),
    ("gp", gp::register),
    ("hashing", hashing::register),
    ("hierarchical", hierarchical::register),
    ("mahalanobis", mahalanobis::register),
    ("mixture", mixture::register),
    ("relations", relations::register),
    ("text", text::register),
    ("workbook", workbook::register),
];

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
    let loaded_modules = module.py().import("sys")?.getattr("modules")?;
    for (name, register) in SUBMODULES {
        let qualified_name = format!("geosieve._core.{name}");
        let submodule = PyModule::new(module.py(), &qualified_name)?;
        register(&submodule)?;
        // The import system finds a submodule of an extension only in `sys.modules`.
        loaded_modules.set_item(qualified_name, &submodule)?;
        module.add(name, submodule)?;
    }
    Ok(())
}
