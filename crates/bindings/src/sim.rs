//! The simulator. Scenarios and outcomes cross as JSON; `pathlens.replay` gives them their types.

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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("CONGESTION_CONTROLS", pathlens_sim::congestion_controls())?;
    module.add_function(wrap_pyfunction!(simulate, module)?)?;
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
