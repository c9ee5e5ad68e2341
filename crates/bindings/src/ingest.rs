//! Captures in, batches of rows out.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};

use pathlens_capture::{Error, Filter, Reader};
use pathlens_summary::Limit;
use pathlens_track::{Cause, Counts, Rule, Trigger};
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict};

use crate::connection_rows::{connection_columns, event_columns, lookup_columns, wait_columns};
use crate::flow_rows::flow_columns;
use crate::pipeline::{self, Job, Keep, Message, Reading, Source};
use crate::segment_file::SegmentFile;
use crate::signals::PATIENCE;
use crate::survey::Survey;

pyo3::create_exception!(
    _core,
    CaptureError,
    PyException,
    "Args: the cause and remedy, the source's index, and whether it is no capture at all."
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let rules: Vec<_> =
        Rule::ALL.iter().map(|&(rule, name, meaning)| (rule as u8, name, meaning)).collect();
    module.add("RULES", rules)?;
    module.add("CAUSES", Cause::ALL.iter().map(|it| it.name()).collect::<Vec<_>>())?;
    let limit_name = |&cause: &Cause| Limit::of(cause).map(Limit::name);
    module.add("CAUSE_LIMITS", Cause::ALL.iter().map(limit_name).collect::<Vec<_>>())?;
    module.add("TRIGGERS", Trigger::ALL.iter().map(|it| it.name()).collect::<Vec<_>>())?;
    module.add("TRACKER_VERSION", pathlens_track::VERSION)?;
    module.add("CaptureError", module.py().get_type::<CaptureError>())?;
    module.add_class::<Tracking>()?;
    module.add_function(wrap_pyfunction!(check_capture, module)?)?;
    module.add_function(wrap_pyfunction!(check_filter, module)?)?;
    module.add_function(wrap_pyfunction!(find_overlaps, module)?)?;
    module.add_function(wrap_pyfunction!(survey, module)?)
}

fn capture_error(source: usize, error: &Error) -> PyErr {
    CaptureError::new_err((error.to_string(), source, matches!(error, Error::NotACapture)))
}

/// Raises unless the file begins like a capture.
#[pyfunction]
fn check_capture(path: PathBuf) -> PyResult<()> {
    Reader::open(&path).map(drop).map_err(|error| capture_error(0, &error))
}

#[pyfunction]
fn check_filter(expression: &str) -> PyResult<()> {
    Filter::new(expression).map(drop).map_err(|error| capture_error(0, &error))
}

#[pyfunction]
fn survey(py: Python<'_>, path: PathBuf) -> PyResult<Survey> {
    py.detach(|| crate::survey::survey(Reader::open(&path)?))
        .map_err(|error| capture_error(0, &error))
}

#[pyfunction]
fn find_overlaps(
    py: Python<'_>,
    path: PathBuf,
    others: Vec<(i64, PathBuf)>,
) -> PyResult<Vec<Option<u64>>> {
    py.detach(|| crate::overlap::find_overlaps(&path, &others))
        .map_err(|error| capture_error(0, &error))
}

/// A Python binary stream.
struct Stream(Py<PyAny>);

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = Python::try_attach(|py| -> PyResult<usize> {
            let chunk = self
                .0
                .call_method1(py, "read", (buffer.len(),))?
                .into_bound(py)
                .cast_into::<PyBytes>()?;
            Ok(chunk.as_bytes().read(buffer)?)
        });
        read.unwrap_or(Ok(0)).map_err(|error| io::Error::other(error.to_string()))
    }
}

/// One capture set being tracked in the background.
#[pyclass(frozen)]
struct Tracking {
    messages: Mutex<Receiver<Message>>,
    bytes_read: Arc<AtomicU64>,
}

#[pymethods]
impl Tracking {
    /// A source is a capture's path with its repeated frames, a qlog's path alone, or a stream.
    #[new]
    fn new(
        sources: Vec<Bound<'_, PyAny>>,
        filter: Option<&str>,
        keep_connections: bool,
        keep_segments: bool,
        segment_file: Option<PathBuf>,
        key_log: &[u8],
    ) -> PyResult<Self> {
        let filter =
            filter.map(Filter::new).transpose().map_err(|error| capture_error(0, &error))?;
        let source = |given: Bound<'_, PyAny>| match (given.extract(), given.extract()) {
            (Ok((path, repeated_frames)), _) => Source::File(path, repeated_frames),
            (_, Ok(path)) => Source::Qlog(path),
            _ => Source::Stream(Box::new(Stream(given.unbind()))),
        };
        let bytes_read = Arc::new(AtomicU64::new(0));
        let job = Job {
            sources: sources.into_iter().map(source).collect(),
            filter,
            key_log: key_log.to_vec(),
            keep: Keep { segments: keep_segments, connections: keep_connections },
            bytes_read: bytes_read.clone(),
        };
        let file = segment_file.as_deref().map(SegmentFile::create).transpose()?;
        Ok(Self { messages: Mutex::new(pipeline::start(job, file)?), bytes_read })
    }

    #[getter]
    fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The name of a table and columns for it, or `None` after a short wait. `capture_sets` is last.
    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Option<(&'static str, Bound<'py, PyDict>)>> {
        let wait = || {
            self.messages.lock().map_or(Err(RecvTimeoutError::Disconnected), |messages| {
                messages.recv_timeout(PATIENCE)
            })
        };
        Ok(Some(match py.detach(wait) {
            Ok(Message::Segments(columns)) => ("segment_rows", columns.into_dict(py)?),
            Ok(Message::Flows(summaries)) => ("flow_rows", flow_columns(py, &summaries)?),
            Ok(Message::Inferences(batch)) => batch.into_table(py)?,
            Ok(Message::Connections(rows)) => ("connection_rows", connection_columns(py, &rows)?),
            Ok(Message::Lookups(rows)) => ("lookup_rows", lookup_columns(py, &rows)?),
            Ok(Message::Events(rows)) => ("event_rows", event_columns(py, &rows)?),
            Ok(Message::Waits(rows)) => ("wait_rows", wait_columns(py, &rows)?),
            Ok(Message::Done(reading, counts)) => ("capture_sets", set_row(py, *reading, &counts)?),
            Ok(Message::Failed(source, error)) => return Err(capture_error(source, &error)),
            Ok(Message::Unwritable(error)) => return Err(error.into()),
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("the tracker stopped"));
            }
        }))
    }
}

fn set_row<'py>(
    py: Python<'py>,
    reading: Reading,
    counts: &Counts,
) -> PyResult<Bound<'py, PyDict>> {
    let counts = *counts + reading.translations.counts;
    let row = [
        ("frames", reading.frames),
        ("filtered_frames", reading.filtered_frames),
        ("misordered_packets", reading.misordered_packets),
        ("clock_steps", reading.clock_steps),
        ("tcp_packets", counts.tcp_packets),
        ("tcp_connections", counts.tcp_connections),
        ("tcp_payload_bytes", counts.tcp_payload_bytes),
        ("udp_packets", counts.udp_packets + reading.dns_packets),
        ("duplicate_packets", counts.duplicate_packets),
        ("offloaded_frames", counts.offloaded_frames),
        ("cut_option_packets", counts.cut_option_packets),
        ("missed_segments", counts.missed_segments),
        ("hurried_segments", counts.hurried_segments),
        ("sealed_connections", counts.sealed_connections),
        ("evicted_connections", counts.evicted_connections),
    ]
    .into_py_dict(py)?;
    let untracked = [
        ("UDP or ESP outside any flow".to_owned(), counts.unrecognised_udp_packets),
        ("RTCP".to_owned(), counts.rtcp_packets),
        ("stray sequence number".to_owned(), counts.stray_packets),
    ];
    let skipped = reading
        .skipped
        .iter()
        .map(|(reason, &packets)| (reason.to_string(), packets))
        .chain(untracked);
    let files: Vec<_> = reading
        .files
        .into_iter()
        .map(|file| (file.frames, file.damage, file.dropped_packets))
        .collect();
    row.set_item("skipped", skipped.filter(|(_, packets)| *packets > 0).collect::<Vec<_>>())?;
    row.set_item("files", files)?;
    row.set_item("first_ns", reading.period.0.map(|period| period.0))?;
    row.set_item("last_ns", reading.period.0.map(|period| period.1))?;
    row.set_item("digest", format!("{:016x}-{}", reading.digest, reading.frames))?;
    Ok(row)
}
