//! The simulator. Scenarios and outcomes cross as JSON; `pathlens.path` gives them their types.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use numpy::IntoPyArray;
use pathlens_sim::Wiring;
use pathlens_sim::congestion::Supplier;
use pathlens_sim::record::{self, Capture, Cause, Transmission};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::controller::{AckEvent, Failure, LossEvent, Scripted};
use crate::signals::until_interrupted;
use crate::watched::Watcher;

pyo3::create_exception!(pathlens._core, InvalidWiringError, PyValueError);

/// The place of a wiring, that of one of its flows, and the flow's controller.
type Controllers = Vec<(usize, usize, Py<PyAny>)>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("InvalidWiringError", module.py().get_type::<InvalidWiringError>())?;
    module.add_class::<AckEvent>()?;
    module.add_class::<LossEvent>()?;
    module.add_function(wrap_pyfunction!(simulate, module)?)?;
    module.add_function(wrap_pyfunction!(simulate_and_track, module)?)?;
    module.add_function(wrap_pyfunction!(simulate_and_record, module)?)
}

pub fn invalid(error: impl ToString) -> PyErr {
    InvalidWiringError::new_err(error.to_string())
}

/// Does `work` on the wirings with so many threads, until Ctrl-C. With controllers in Python it
/// stays on the caller's thread, where their exceptions, Ctrl-C and a debugger act as in any code.
fn running<T: Send>(
    py: Python<'_>,
    wirings: &str,
    controllers: Controllers,
    threads: usize,
    work: impl FnOnce(&[Wiring], usize, &AtomicBool) -> PyResult<T> + Send,
) -> PyResult<T> {
    let mut wirings: Vec<Wiring> = serde_json::from_str(wirings).map_err(invalid)?;
    if controllers.is_empty() {
        return until_interrupted(py, |stop| work(&wirings, threads, stop));
    }
    let failure = Arc::new(Failure::default());
    for (wiring, flow, instance) in controllers {
        let failure = failure.clone();
        wirings[wiring].flows[flow].supplier = Some(Supplier(Arc::new(move || {
            Box::new(Scripted::new(Python::attach(|py| instance.clone_ref(py)), failure.clone()))
        })));
    }
    let result = work(&wirings, 1, &failure.stop);
    failure.error.get().map_or(result, |error| Err(error.clone_ref(py)))
}

/// Runs a list of wirings and returns the list of their outcomes.
#[pyfunction]
fn simulate(
    py: Python<'_>,
    wirings: &str,
    controllers: Controllers,
    threads: usize,
) -> PyResult<String> {
    running(py, wirings, controllers, threads, |wirings, threads, stop| {
        let outcomes = pathlens_sim::run_all(wirings, threads, stop).map_err(invalid)?;
        serde_json::to_string(&outcomes).map_err(invalid)
    })
}

/// Runs a list of wirings, and returns what the tracker makes of each capture.
#[pyfunction]
fn simulate_and_track<'py>(
    py: Python<'py>,
    wirings: &str,
    controllers: Controllers,
    capture: &str,
    threads: usize,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let tracked = running(py, wirings, controllers, threads, |wirings, threads, stop| {
        let capture: Capture = serde_json::from_str(capture).map_err(invalid)?;
        let track = |wiring: &Wiring| {
            record::watch(wiring, capture, Watcher::new(), stop).map(Watcher::finish)
        };
        pathlens_sim::side_by_side(wirings, threads, track).map_err(invalid)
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

/// Runs a list of one wiring, writes each capture to its path, and returns the outcome and every fate.
#[pyfunction]
fn simulate_and_record<'py>(
    py: Python<'py>,
    wirings: &str,
    controllers: Controllers,
    captures: Vec<(String, PathBuf)>,
) -> PyResult<(String, Bound<'py, PyDict>)> {
    let record = running(py, wirings, controllers, 1, |wirings, _, stop| {
        let open = |(capture, path): &(String, PathBuf)| -> PyResult<(Capture, _)> {
            let capture = serde_json::from_str(capture).map_err(invalid)?;
            Ok((capture, BufWriter::new(File::create(path)?)))
        };
        let sinks = captures.iter().map(open).collect::<PyResult<_>>()?;
        Ok(record::record(&wirings[0], sinks, stop).map_err(invalid)??)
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
