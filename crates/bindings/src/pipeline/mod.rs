//! Runs a capture set through three stages: reading, tracking and collecting.
//!
//! Each stage has a thread that keeps its work in order. Tracking, judging and encoding are done
//! by a pool with a worker for each core, and the rows do not depend on how many those are.

mod batches;
mod collector;
mod conveyor;
mod ledger;
mod names;
mod reading;

use std::cell::Cell;
use std::io::Read;
use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{io, thread};

use pathlens_capture::{Error, Filter, Packet};
use pathlens_summary::Summary;
use pathlens_track::{Batch, Counts, Event, Lookup, Tracker, Wait};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::connection_rows::NamedConnection;
use crate::inference_rows::InferenceBatch;
use crate::segment_file::SegmentFile;
use crate::segment_rows::SegmentColumns;
use batches::Batches;
use collector::Collector;
use conveyor::{Outlet, conveyor};
use ledger::{Ledger, Page};
use names::{Hellos, Names};
pub use reading::Reading;

/// Enough that the streams of a parallel transfer seldom meet in one.
const SHARDS: usize = 64;
/// These keep the workers busy while a stage waits for its turn on a core.
const QUEUED_BATCHES: usize = 1;
const QUEUED_PAGES: usize = 1;
/// Batches of rows that may wait for Python.
const QUEUED_MESSAGES: usize = 1;

pub enum Source {
    /// With the number of frames at its start that have been read elsewhere.
    File(PathBuf, u64),
    Stream(Box<dyn Read + Send>),
    Qlog(PathBuf),
}

pub enum Message {
    Segments(Box<SegmentColumns>),
    Flows(Vec<Summary>),
    Inferences(InferenceBatch),
    Connections(Vec<NamedConnection>),
    Lookups(Vec<Lookup>),
    Events(Vec<Event>),
    Waits(Vec<Wait>),
    Done(Box<Reading>, Counts),
    /// The index of the source, and what is wrong with it.
    Failed(usize, Error),
    Unwritable(io::Error),
}

/// The detail that is stored besides flows and events.
#[derive(Clone, Copy)]
pub struct Keep {
    pub segments: bool,
    /// With their waits and lookups.
    pub connections: bool,
}

pub struct Job {
    pub sources: Vec<Source>,
    pub filter: Option<Filter>,
    pub key_log: Vec<u8>,
    pub keep: Keep,
    pub bytes_read: Arc<AtomicU64>,
}

/// Segments go to `file` if there is one. The threads end when the returned receiver is dropped.
pub fn start(job: Job, file: Option<SegmentFile>) -> io::Result<Receiver<Message>> {
    // A pool of its own, because a global one would have no threads in a forked process.
    let pool = ThreadPoolBuilder::new().thread_name(|_| "worker".into());
    let pool = Arc::new(pool.build().map_err(io::Error::other)?);
    let (messages, results) = sync_channel(QUEUED_MESSAGES);
    let (packet_feed, packets) = conveyor(QUEUED_BATCHES);
    let (page_feed, pages) = sync_channel(QUEUED_PAGES);
    let (keep, workers) = (job.keep, pool.clone());
    let stage = |name: &str| thread::Builder::new().name(name.into());
    let hellos = Hellos::default();
    let names = keep.connections.then(|| Names::new(hellos.clone(), messages.clone()));
    let reader = stage("reading").spawn(move || reading::read(job, names, &packet_feed))?;
    let tracker = stage("grouping").spawn(move || track(packets, keep, workers, &page_feed))?;
    stage("collecting").spawn(move || {
        let mut collector =
            Collector::new(keep, hellos, Batches::new(keep, file, messages.clone()));
        pages.into_iter().all(|pages| collector.collect(pages, &pool));
        let is_heard = collector.close(&pool);
        match (tracker.join(), reader.join()) {
            (Ok(counts), Ok(Ok(reading))) if is_heard => {
                messages.send(Message::Done(Box::new(reading), counts)).ok()
            }
            (_, Ok(Err((source, error)))) => messages.send(Message::Failed(source, error)).ok(),
            _ => None,
        }
    })?;
    Ok(results)
}

fn track(
    packets: Outlet<Vec<Packet>>,
    keep: Keep,
    pool: Arc<ThreadPool>,
    feed: &SyncSender<Vec<Page>>,
) -> Counts {
    let is_heard = Cell::new(true);
    let turn_pages = |ledgers: Vec<&mut Ledger>| {
        let pages = ledgers.into_iter().map(|ledger| take(&mut ledger.page));
        is_heard.set(feed.send(pages.collect()).is_ok());
    };
    let mut tracker = Tracker::sharded((0..SHARDS).map(|_| Ledger::new(keep)), pool);
    let mut batch = Batch::default();
    packets.drain(|packets| {
        batch.replace(take(packets));
        tracker.track(&batch, turn_pages);
        *packets = batch.replace(Vec::new());
        is_heard.get()
    });
    tracker.finish(turn_pages).1
}
