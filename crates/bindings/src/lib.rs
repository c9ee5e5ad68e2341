//! The native core as the Python module `pathlens._core`. Data crosses in batches, without the GIL.

mod likelihood;
mod sim;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    sim::register(module)?;
    likelihood::register(module)?;
    Ok(())
}
