//! The native core as the Python module `pathlens._core`. Data crosses in batches, without the GIL.

mod columns;
mod connection_rows;
mod controller;
mod flow_rows;
mod inference_rows;
mod ingest;
mod joining;
mod likelihood;
mod overlap;
mod pipeline;
mod qlog;
mod segment_file;
mod segment_rows;
mod signals;
mod sim;
mod stored;
mod survey;
mod text;
mod watched;

use pyo3::prelude::*;

/// Ingest frees on one thread what another allocated, which the C library's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Left to the first array, this would panic if a signal were pending by then.
    numpy::get_array_module(module.py())?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    ingest::register(module)?;
    segment_file::register(module)?;
    stored::register(module)?;
    qlog::register(module)?;
    text::register(module)?;
    joining::register(module)?;
    sim::register(module)?;
    likelihood::register(module)?;
    Ok(())
}
