//! Text files, through the same decompressors as captures.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use pyo3::prelude::*;

const CHUNK_BYTES: usize = 1 << 16;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Text>()
}

/// A file's text as UTF-8, also if its byte order mark says UTF-16.
pub fn open(path: &Path) -> io::Result<impl Read + Send + use<>> {
    Ok(DecodeReaderBytesBuilder::new().strip_bom(true).build(pathlens_capture::decompressed(path)?))
}

#[pyclass(frozen)]
struct Text(Mutex<Box<dyn Read + Send>>);

#[pymethods]
impl Text {
    #[new]
    fn new(path: PathBuf) -> io::Result<Self> {
        Ok(Self(Mutex::new(Box::new(open(&path)?))))
    }

    /// The next bytes, and none at the end.
    fn read(&self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let count = self.0.lock().unwrap_or_else(PoisonError::into_inner).read(&mut chunk)?;
        chunk.truncate(count);
        Ok(chunk)
    }
}
