//! Runs a capture set through three threads: one reads and decodes, one tracks, one summarises.
//! Each stage is sequential, so the rows do not depend on how the threads are scheduled.

mod conveyor;
mod reading;
mod relay;
mod rows;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use pathlens_capture::{Error, Filter};
use pathlens_summary::Summary;
use pathlens_track::{Batch, Connection, Counts, Event, Tracker, Wait};

use crate::connection_rows::LimitRow;
use crate::inference_rows::InferenceBatch;
use crate::segment_rows::SegmentColumns;
use conveyor::{Outlet, conveyor};
pub use reading::Reading;
use relay::{Parcel, Relay};
use rows::Rows;

/// The tracker is the slowest stage. These keep it busy while the others take turns on one core.
const QUEUED_BATCHES: usize = 3;
const QUEUED_PARCELS: usize = 8;
/// Batches of rows that may wait for Python.
const QUEUED_MESSAGES: usize = 1;

pub enum Source {
    File(PathBuf),
    Stream(Box<dyn Read + Send>),
}

pub enum Message {
    Segments(Box<SegmentColumns>),
    Flows(Vec<Summary>),
    Limits(Vec<LimitRow>),
    Inferences(InferenceBatch),
    Connections(Vec<Connection>),
    Events(Vec<Event>),
    Waits(Vec<Wait>),
    Done(Box<Reading>, Counts),
    /// The index of the source, and what is wrong with it.
    Failed(usize, Error),
}

/// The detail that is stored besides flows and events.
#[derive(Clone, Copy)]
pub struct Keep {
    pub segments: bool,
    /// With the connections that they belong to.
    pub waits: bool,
}

pub struct Job {
    pub sources: Vec<Source>,
    pub filter: Option<Filter>,
    pub keep: Keep,
    pub bytes_read: Arc<AtomicU64>,
}

/// The threads end when the returned receiver is dropped.
pub fn start(job: Job) -> Receiver<Message> {
    let (messages, results) = sync_channel(QUEUED_MESSAGES);
    let (batch_feed, batches) = conveyor(QUEUED_BATCHES);
    let (parcel_feed, parcels) = conveyor(QUEUED_PARCELS);
    let mut rows = Rows::new(job.keep, messages.clone());
    let reader = thread::spawn(move || reading::read(job, &batch_feed));
    let tracker = thread::spawn(move || track(batches, Relay::new(parcel_feed)));
    thread::spawn(move || {
        parcels.drain(|parcel: &mut Parcel| {
            parcel.deliver(&mut rows);
            !rows.abandoned
        });
        rows.send_rest();
        match (tracker.join(), reader.join()) {
            (Ok(counts), Ok(Ok(reading))) => {
                messages.send(Message::Done(Box::new(reading), counts)).ok()
            }
            (_, Ok(Err((source, error)))) => messages.send(Message::Failed(source, error)).ok(),
            _ => None,
        }
    });
    results
}

fn track(batches: Outlet<Batch>, relay: Relay) -> Counts {
    let mut tracker = Tracker::new(relay);
    batches.drain(|batch| {
        tracker.track(batch);
        tracker.sink().is_heard
    });
    let (mut relay, counts) = tracker.finish();
    relay.flush();
    counts
}
