//! A seeded packet-level simulator of TCP senders, queues and parallel links.
//!
//! A [`Wiring`] goes in and an [`Outcome`] comes out; the same wiring always gives the same
//! outcome. Nothing here reads a clock or opens a file.

mod agenda;
pub mod congestion;
mod network;
mod outcome;
mod packet;
mod random;
pub mod record;
mod simulation;
mod source;
mod split;
mod tcp;
mod time;
mod validate;
pub mod wiring;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

pub use outcome::{FlowOutcome, LinkOutcome, Outcome};
use simulation::Simulation;
pub use validate::InvalidWiring;
pub use wiring::Wiring;

/// Runs one wiring to its end.
pub fn run(wiring: &Wiring) -> Result<Outcome, InvalidWiring> {
    run_until(wiring, &AtomicBool::new(false))
}

fn run_until(wiring: &Wiring, stop: &AtomicBool) -> Result<Outcome, InvalidWiring> {
    Ok(Simulation::new(wiring, &mut ())?.run(stop))
}

/// Runs wirings side by side on up to `threads` threads, and returns their outcomes in order.
/// Setting `stop` cuts them all short.
pub fn run_all(
    wirings: &[Wiring],
    threads: usize,
    stop: &AtomicBool,
) -> Result<Vec<Outcome>, InvalidWiring> {
    side_by_side(wirings, threads, |wiring| run_until(wiring, stop))
}

/// What `job` makes of each wiring, in order, from up to `threads` threads.
pub fn side_by_side<T: Send>(
    wirings: &[Wiring],
    threads: usize,
    job: impl Fn(&Wiring) -> Result<T, InvalidWiring> + Sync,
) -> Result<Vec<T>, InvalidWiring> {
    let next = AtomicUsize::new(0);
    let work = || {
        std::iter::from_fn(|| {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, job(wirings.get(index)?)))
        })
        .collect::<Vec<_>>()
    };
    let mut finished = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(wirings.len())).map(|_| scope.spawn(work)).collect();
        let mut finished = work();
        for helper in helpers {
            finished.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        finished
    });
    finished.sort_by_key(|(index, _)| *index);
    finished.into_iter().map(|(_, outcome)| outcome).collect()
}
