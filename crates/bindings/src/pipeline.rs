//! Runs a capture set through two threads: one reads and decodes, the other tracks and summarises.
//! Each stage is sequential, so the rows do not depend on how the threads are scheduled.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread;

use pathlens_capture::{Decoder, Error, Filter, Packet, Reader, Skip, Transport};
use pathlens_summary::{Summariser, Summary};
use pathlens_track::{Counts, Flow, Segment, Sink, TimeOrder, Tracker};

use crate::segment_rows::SegmentColumns;

/// DuckDB's row group. It writes whole groups straight to the file.
const BATCH_SEGMENTS: usize = 2 * 122_880;
const BATCH_FLOWS: usize = 16_384;
/// Batches that may wait between two stages.
const QUEUED_PACKET_BATCHES: usize = 8;
const QUEUED_ROW_BATCHES: usize = 3;

pub enum Source {
    File(PathBuf),
    Stream(Box<dyn Read + Send>),
}

pub enum Message {
    Segments(Box<SegmentColumns>),
    Flows(Vec<Summary>),
    Done(Box<Reading>, Counts),
    /// The index of the source, and what is wrong with it.
    Failed(usize, Error),
}

/// What the reading thread saw.
#[derive(Debug, Default)]
pub struct Reading {
    pub files: Vec<FileReading>,
    pub frames: u64,
    pub filtered_frames: u64,
    pub misordered_packets: u64,
    pub skipped: BTreeMap<Skip, u64>,
    /// The times of the earliest and the latest frame.
    pub period_ns: Option<(i64, i64)>,
    /// The same for the same packets, however they were filed or compressed.
    pub digest: u64,
}

#[derive(Debug)]
pub struct FileReading {
    pub frames: u64,
    pub damage: Option<String>,
    pub dropped_packets: Option<u64>,
}

pub struct Job {
    pub sources: Vec<Source>,
    pub filter: Option<Filter>,
    pub keep_segments: bool,
    pub bytes_read: Arc<AtomicU64>,
}

/// Both threads end when the returned receiver is dropped.
pub fn start(job: Job) -> Receiver<Message> {
    let (messages, results) = sync_channel(QUEUED_ROW_BATCHES);
    thread::spawn(move || {
        let (batches, packets) = sync_channel(QUEUED_PACKET_BATCHES);
        let (recycle, spares) = channel();
        let rows = Rows::new(job.keep_segments, messages.clone());
        let reader = thread::spawn(move || read(job, &batches, &spares));
        let Some(counts) = track(packets, &recycle, rows) else { return };
        let last = match reader.join() {
            Ok(Ok(reading)) => Message::Done(Box::new(reading), counts),
            Ok(Err((source, error))) => Message::Failed(source, error),
            Err(_) => return,
        };
        messages.send(last).ok();
    });
    results
}

fn read(
    mut job: Job,
    batches: &SyncSender<Vec<Packet>>,
    spares: &Receiver<Vec<Packet>>,
) -> Result<Reading, (usize, Error)> {
    let (mut reading, mut decoder, mut order) =
        (Reading::default(), Decoder::default(), TimeOrder::default());
    for (index, source) in job.sources.into_iter().enumerate() {
        let blame = |error| (index, error);
        let (frames_before, bytes_before) =
            (reading.frames, job.bytes_read.load(Ordering::Relaxed));
        let mut reader = match source {
            Source::File(path) => Reader::open(&path),
            Source::Stream(stream) => Reader::new(stream),
        }
        .map_err(blame)?;
        while let Some(frame) = reader.next_frame().map_err(blame)? {
            reading.note_frame(frame.time_ns);
            if let Some(filter) = &mut job.filter
                && !filter.matches(&frame).map_err(blame)?
            {
                reading.filtered_frames += 1;
                continue;
            }
            match decoder.decode(&frame, reading.frames) {
                Ok(packet) => {
                    reading.note_packet(&packet);
                    order.push(packet);
                }
                Err(reason) => *reading.skipped.entry(reason).or_default() += 1,
            }
            if order.has_batch() {
                job.bytes_read.store(bytes_before + reader.bytes_read(), Ordering::Relaxed);
                if batches.send(order.take_batch(spares.try_recv().unwrap_or_default())).is_err() {
                    return Ok(reading);
                }
            }
        }
        job.bytes_read.store(bytes_before + reader.bytes_read(), Ordering::Relaxed);
        reading.files.push(FileReading {
            frames: reading.frames - frames_before,
            damage: reader.damage().map(str::to_owned),
            dropped_packets: reader.dropped(),
        });
    }
    reading.misordered_packets = order.misordered;
    batches.send(order.take_rest()).ok();
    Ok(reading)
}

impl Reading {
    #[inline]
    fn note_frame(&mut self, time_ns: i64) {
        self.frames += 1;
        let (first_ns, last_ns) = self.period_ns.unwrap_or((time_ns, time_ns));
        self.period_ns = Some((first_ns.min(time_ns), last_ns.max(time_ns)));
    }

    /// The digest is stored, so it is spelled out here: FNV-1a, a word at a time.
    #[inline]
    fn note_packet(&mut self, packet: &Packet) {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let seq = match &packet.transport {
            Transport::Tcp(tcp) => tcp.seq,
            Transport::Udp(_) => packet.payload_bytes,
        };
        let host = u32::from_be_bytes([12, 13, 14, 15].map(|index| packet.src.address.0[index]));
        let identity = u64::from(seq) << 32 | u64::from(host ^ u32::from(packet.src.port) << 16);
        for word in [(packet.time_ns / 1000) as u64, identity] {
            self.digest = (self.digest.rotate_left(29) ^ word).wrapping_mul(FNV_PRIME);
        }
    }
}

/// Returns `None` if nobody is listening any more.
fn track(
    packets: Receiver<Vec<Packet>>,
    recycle: &Sender<Vec<Packet>>,
    rows: Rows,
) -> Option<Counts> {
    let mut tracker = Tracker::new(rows);
    for batch in packets {
        batch.iter().for_each(|packet| tracker.packet(packet));
        recycle.send(batch).ok();
        if tracker.sink().abandoned {
            return None;
        }
    }
    let (rows, counts) = tracker.finish();
    rows.close();
    Some(counts)
}

/// Gathers the tracker's output into batches.
struct Rows {
    segments: Option<SegmentColumns>,
    summariser: Summariser,
    summaries: Vec<Summary>,
    messages: SyncSender<Message>,
    abandoned: bool,
}

impl Rows {
    fn new(keep_segments: bool, messages: SyncSender<Message>) -> Self {
        let segments = keep_segments.then(SegmentColumns::default);
        Self {
            segments,
            summariser: Summariser::default(),
            summaries: Vec::new(),
            messages,
            abandoned: false,
        }
    }

    fn close(mut self) {
        self.summaries.extend(self.summariser.close());
        let segments = self
            .segments
            .filter(|columns| columns.len() > 0)
            .map(|columns| Message::Segments(Box::new(columns)));
        let flows =
            Some(self.summaries).filter(|summaries| !summaries.is_empty()).map(Message::Flows);
        for message in segments.into_iter().chain(flows) {
            self.messages.send(message).ok();
        }
    }
}

impl Sink for Rows {
    fn open(&mut self, flow: &Flow) {
        self.summariser.open(flow);
    }

    fn segments(&mut self, flow: &Flow, mut rows: &[Segment]) {
        self.summariser.segments(flow, rows);
        while let Some(columns) = self.segments.as_mut().filter(|_| !rows.is_empty()) {
            let (fitting, rest) = rows.split_at(rows.len().min(BATCH_SEGMENTS - columns.len()));
            columns.extend(flow.id, fitting);
            rows = rest;
            if columns.len() == BATCH_SEGMENTS {
                let full =
                    std::mem::replace(columns, SegmentColumns::with_capacity(BATCH_SEGMENTS));
                self.abandoned |= self.messages.send(Message::Segments(Box::new(full))).is_err();
            }
        }
    }

    fn finish(&mut self, flow: Flow) {
        self.summariser.finish(flow);
        self.summaries.extend(self.summariser.take());
        if self.summaries.len() >= BATCH_FLOWS {
            self.abandoned |=
                self.messages.send(Message::Flows(std::mem::take(&mut self.summaries))).is_err();
        }
    }
}
