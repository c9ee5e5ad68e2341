//! Gathers rows into batches for the store.

use std::mem::{replace, take};
use std::sync::mpsc::SyncSender;

use pathlens_summary::Summary;
use pathlens_track::{Event, FlowId, Segment, Wait};
use rayon::ThreadPool;

use super::{Keep, Message};
use crate::connection_rows::NamedConnection;
use crate::inference_rows::Inferences;
use crate::segment_file::SegmentFile;
use crate::segment_rows::SegmentColumns;

/// DuckDB's row group. It writes whole groups straight to the file.
const BATCH_ROWS: usize = 122_880;
/// Of rows with text, which is slower to cross into Python.
pub const BATCH_RECORDS: usize = 8_192;

pub struct Batches {
    keep: Keep,
    segments: SegmentColumns,
    file: Option<SegmentFile>,
    inferences: Inferences,
    summaries: Vec<Summary>,
    pub connections: Vec<NamedConnection>,
    pub events: Vec<Event>,
    pub waits: Vec<Wait>,
    messages: SyncSender<Message>,
    pub is_heard: bool,
}

impl Batches {
    pub fn new(keep: Keep, file: Option<SegmentFile>, messages: SyncSender<Message>) -> Self {
        let (segments, inferences, summaries, connections, events, waits) = Default::default();
        let is_heard = true;
        Self {
            keep,
            segments,
            file,
            inferences,
            summaries,
            connections,
            events,
            waits,
            messages,
            is_heard,
        }
    }

    pub fn add_segments(&mut self, flow: FlowId, mut rows: &[Segment], pool: &ThreadPool) {
        while !rows.is_empty() {
            let (fitting, rest) = rows.split_at(rows.len().min(BATCH_ROWS - self.segments.len()));
            self.segments.extend(flow, fitting);
            rows = rest;
            if self.segments.len() == BATCH_ROWS {
                let full = replace(&mut self.segments, SegmentColumns::with_capacity(BATCH_ROWS));
                self.send_segments(full, pool);
            }
        }
    }

    pub fn add_summary(&mut self, mut summary: Summary) {
        let waits = take(&mut summary.waits);
        if self.keep.connections {
            self.waits.extend(waits);
        }
        self.inferences.add(&summary);
        self.summaries.push(summary);
        if self.summaries.len() == BATCH_RECORDS {
            let full = replace(&mut self.summaries, Vec::with_capacity(BATCH_RECORDS));
            self.send(Message::Flows(full));
        }
    }

    pub fn send_full(&mut self) {
        self.send_at_least(BATCH_RECORDS, BATCH_ROWS);
    }

    /// Returns whether all the rows were taken.
    pub fn close(mut self, pool: &ThreadPool) -> bool {
        let rest = take(&mut self.segments);
        if rest.len() > 0 {
            self.send_segments(rest, pool);
        }
        if let Some(Err(error)) = self.file.take().map(SegmentFile::close) {
            self.send(Message::Unwritable(error));
        }
        self.send_at_least(1, 1);
        self.is_heard
    }

    fn send(&mut self, message: Message) {
        self.is_heard &= self.messages.send(message).is_ok();
    }

    fn send_segments(&mut self, segments: SegmentColumns, pool: &ThreadPool) {
        match &mut self.file {
            None => self.send(Message::Segments(Box::new(segments))),
            Some(file) => {
                if let Err(error) = pool.install(|| file.append(segments)) {
                    self.send(Message::Unwritable(error));
                }
            }
        }
    }

    fn send_at_least(&mut self, records: usize, rows: usize) {
        let mut ready = Vec::new();
        if self.summaries.len() >= records {
            ready.push(Message::Flows(take(&mut self.summaries)));
        }
        ready.extend(self.inferences.take(rows).map(Message::Inferences));
        if self.connections.len() >= records {
            ready.push(Message::Connections(take(&mut self.connections)));
        }
        if self.events.len() >= records {
            ready.push(Message::Events(take(&mut self.events)));
        }
        if self.waits.len() >= rows {
            ready.push(Message::Waits(take(&mut self.waits)));
        }
        ready.into_iter().for_each(|message| self.send(message));
    }
}
