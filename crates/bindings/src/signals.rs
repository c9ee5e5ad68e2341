//! Lets Ctrl-C through to Python while native code works.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

/// How often a wait returns to Python, for its progress bar and for Ctrl-C.
pub const PATIENCE: Duration = Duration::from_millis(100);

/// Does the work on another thread. If a signal's handler raises meanwhile, the work's flag is set
/// and its result is dropped.
pub fn until_interrupted<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> PyResult<T> + Send,
) -> PyResult<T> {
    let stop = &AtomicBool::new(false);
    py.detach(|| {
        thread::scope(|scope| {
            let (working, ended) = channel::<()>();
            let worker = scope.spawn(move || {
                let _until_it_ends = working;
                work(stop)
            });
            while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                Python::try_attach(|py| py.check_signals())
                    .transpose()
                    .inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
            }
            worker.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    })
}
