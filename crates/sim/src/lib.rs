//! A seeded packet-level simulator of TCP senders, queues and parallel links.
//!
//! A [`Scenario`] goes in and an [`Outcome`] comes out; the same scenario always gives the same
//! outcome. Nothing here reads a clock or opens a file.

mod agenda;
mod congestion;
mod network;
mod outcome;
mod packet;
mod random;
pub mod record;
pub mod scenario;
mod simulation;
mod source;
mod split;
mod tcp;
mod time;
mod validate;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

pub use congestion::names as congestion_controls;
pub use outcome::{FlowOutcome, LinkOutcome, Outcome};
pub use scenario::Scenario;
use simulation::Simulation;
pub use validate::InvalidScenario;

/// Runs one scenario to its end.
pub fn run(scenario: &Scenario) -> Result<Outcome, InvalidScenario> {
    run_until(scenario, &AtomicBool::new(false))
}

fn run_until(scenario: &Scenario, stop: &AtomicBool) -> Result<Outcome, InvalidScenario> {
    Ok(Simulation::new(scenario, &mut ())?.run(stop))
}

/// Runs scenarios side by side on up to `threads` threads, and returns their outcomes in order.
/// Setting `stop` cuts them all short.
pub fn run_all(
    scenarios: &[Scenario],
    threads: usize,
    stop: &AtomicBool,
) -> Result<Vec<Outcome>, InvalidScenario> {
    let next = AtomicUsize::new(0);
    let work = || {
        std::iter::from_fn(|| {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, run_until(scenarios.get(index)?, stop)))
        })
        .collect::<Vec<_>>()
    };
    let mut finished = thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads.min(scenarios.len())).map(|_| scope.spawn(work)).collect();
        let mut finished = work();
        for helper in helpers {
            finished.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        finished
    });
    finished.sort_by_key(|(index, _)| *index);
    finished.into_iter().map(|(_, outcome)| outcome).collect()
}
