//! qlog files, through the same decompressors and encodings as other text.

use std::io::{self, Read};
use std::path::PathBuf;

use pyo3::prelude::*;

/// A qlog names its schema within this much of its start.
const HEAD_BYTES: u64 = 4096;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(is_qlog, module)?)
}

#[pyfunction]
fn is_qlog(path: PathBuf) -> io::Result<bool> {
    let mut head = Vec::new();
    let read = crate::text::open(&path)?.take(HEAD_BYTES).read_to_end(&mut head);
    Ok(read.is_ok() && pathlens_quic::qlog::begins(&head))
}
