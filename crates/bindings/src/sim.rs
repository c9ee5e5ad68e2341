//! The simulator. Scenarios and outcomes cross as JSON; `pathlens.path` gives them their types.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;

use numpy::IntoPyArray;
use pathlens_sim::Wiring;
use pathlens_sim::record::{self, Capture, Cause, Transmission};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::signals::until_interrupted;
use crate::watched::Watcher;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("CONGESTION_CONTROLS", pathlens_sim::congestion_controls())?;
    module.add_function(wrap_pyfunction!(simulate, module)?)?;
    module.add_function(wrap_pyfunction!(simulate_and_track, module)?)?;
    module.add_function(wrap_pyfunction!(simulate_and_record, module)?)
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Runs a list of wirings and returns the list of their outcomes.
#[pyfunction]
fn simulate(py: Python<'_>, wirings: &str, threads: usize) -> PyResult<String> {
    until_interrupted(py, |stop| {
        let wirings: Vec<Wiring> = serde_json::from_str(wirings).map_err(invalid)?;
        let outcomes = pathlens_sim::run_all(&wirings, threads, stop).map_err(invalid)?;
        serde_json::to_string(&outcomes).map_err(invalid)
    })
}

/// Runs a list of wirings, and returns what the tracker makes of each capture.
#[pyfunction]
fn simulate_and_track<'py>(
    py: Python<'py>,
    wirings: &str,
    capture: &str,
    threads: usize,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let tracked = until_interrupted(py, |stop| {
        let wirings: Vec<Wiring> = serde_json::from_str(wirings).map_err(invalid)?;
        let capture: Capture = serde_json::from_str(capture).map_err(invalid)?;
        let track = |wiring: &Wiring| {
            record::watch(wiring, capture, Watcher::new(), stop).map(Watcher::finish)
        };
        pathlens_sim::side_by_side(&wirings, threads, track).map_err(invalid)
    })?;
    let columns = tracked.into_iter().map(|rows| {
        let columns = PyDict::new(py);
        columns.set_item("flow", rows.flow.into_pyarray(py))?;
        columns.set_item("time_s", rows.time_s.into_pyarray(py))?;
        columns.set_item("forward_delay_ms", rows.forward_delay_ms.into_pyarray(py))?;
        columns.set_item("rtt_ms", rows.rtt_ms.into_pyarray(py))?;
        columns.set_item("marks", rows.marks.into_pyarray(py))?;
        Ok(columns)
    });
    columns.collect()
}

/// Runs one wiring, writes each capture to its path, and returns the outcome and every fate.
#[pyfunction]
fn simulate_and_record<'py>(
    py: Python<'py>,
    wiring: &str,
    captures: Vec<(String, PathBuf)>,
) -> PyResult<(String, Bound<'py, PyDict>)> {
    let record = until_interrupted(py, |stop| {
        let wiring: Wiring = serde_json::from_str(wiring).map_err(invalid)?;
        let open = |(capture, path): &(String, PathBuf)| -> PyResult<(Capture, _)> {
            let capture = serde_json::from_str(capture).map_err(invalid)?;
            Ok((capture, BufWriter::new(File::create(path)?)))
        };
        let sinks = captures.iter().map(open).collect::<PyResult<_>>()?;
        Ok(record::record(&wiring, sinks, stop).map_err(invalid)??)
    })?;
    let outcome = serde_json::to_string(&record.outcome).map_err(invalid)?;
    Ok((outcome, columns(py, &record.transmissions)?))
}

fn columns<'py>(py: Python<'py>, rows: &[Transmission]) -> PyResult<Bound<'py, PyDict>> {
    let columns = PyDict::new(py);
    macro_rules! column {
        ($name:literal, $value:expr) => {
            columns.set_item($name, rows.iter().map($value).collect::<Vec<_>>().into_pyarray(py))?
        };
    }
    column!("flow", |row| i64::from(row.flow));
    column!("segment", |row| i64::from(row.segment));
    column!("resent", |row| row.resent);
    column!("sent_s", |row| row.sent_ns as f64 / 1e9);
    column!("arrived_s", |row| row.fate.map_or(f64::NAN, |ns| ns as f64 / 1e9));
    column!("queue_delay_ms", |row| row.fate.map_or(f64::NAN, |_| row.queued_ns as f64 / 1e6));
    column!("lost_to_congestion", |row| row.fate == Err(Cause::Congestion));
    column!("lost_to_systemic", |row| row.fate == Err(Cause::Systemic));
    column!("lost_to_policer", |row| row.fate == Err(Cause::Policer));
    Ok(columns)
}
