//! The last stage: summarises the tracker's rows, and gathers everything into batches for the store.

use std::mem::take;
use std::sync::mpsc::SyncSender;

use pathlens_summary::{Summariser, Summary};
use pathlens_track::{Connection, Event, Flow, Segment, Sink, Wait};

use super::{Keep, Message};
use crate::connection_rows::take_limits;
use crate::inference_rows::Inferences;
use crate::segment_rows::SegmentColumns;

/// DuckDB's row group. It writes whole groups straight to the file.
const BATCH_ROWS: usize = 122_880;
/// Of rows with text, which is slower to cross into Python.
const BATCH_RECORDS: usize = 16_384;

pub struct Rows {
    keep: Keep,
    segments: SegmentColumns,
    summariser: Summariser,
    summaries: Vec<Summary>,
    inferences: Inferences,
    connections: Vec<Connection>,
    events: Vec<Event>,
    waits: Vec<Wait>,
    messages: SyncSender<Message>,
    pub abandoned: bool,
}

impl Rows {
    pub fn new(keep: Keep, messages: SyncSender<Message>) -> Self {
        Self {
            keep,
            segments: SegmentColumns::default(),
            summariser: if keep.segments { Summariser::in_detail() } else { Summariser::default() },
            summaries: Vec::new(),
            inferences: Inferences::default(),
            connections: Vec::new(),
            events: Vec::new(),
            waits: Vec::new(),
            messages,
            abandoned: false,
        }
    }

    pub fn send_rest(mut self) {
        self.summaries.extend(take(&mut self.summariser).close());
        if self.segments.len() > 0 {
            self.messages.send(Message::Segments(Box::new(take(&mut self.segments)))).ok();
        }
        self.send_batches(1, 1);
    }

    /// Sends each batch that has reached its least length.
    fn send_batches(&mut self, records: usize, rows: usize) {
        let mut send = |message| self.abandoned |= self.messages.send(message).is_err();
        if self.summaries.len() >= records {
            let limits = take_limits(&mut self.summaries);
            if self.keep.waits && !limits.is_empty() {
                send(Message::Limits(limits));
            }
            self.inferences.add(&self.summaries);
            send(Message::Flows(take(&mut self.summaries)));
        }
        self.inferences.take(rows).for_each(|batch| send(Message::Inferences(batch)));
        if self.connections.len() >= records {
            send(Message::Connections(take(&mut self.connections)));
        }
        if self.events.len() >= records {
            send(Message::Events(take(&mut self.events)));
        }
        if self.waits.len() >= rows {
            send(Message::Waits(take(&mut self.waits)));
        }
    }

    fn send_full_batches(&mut self) {
        self.send_batches(BATCH_RECORDS, BATCH_ROWS);
    }
}

impl Sink for Rows {
    fn open(&mut self, flow: &Flow) {
        self.summariser.open(flow);
    }

    fn segments(&mut self, flow: &Flow, mut rows: &[Segment]) {
        self.summariser.segments(flow, rows);
        while self.keep.segments && !rows.is_empty() {
            let (fitting, rest) = rows.split_at(rows.len().min(BATCH_ROWS - self.segments.len()));
            self.segments.extend(flow.id, fitting);
            rows = rest;
            if self.segments.len() == BATCH_ROWS {
                let full = std::mem::replace(
                    &mut self.segments,
                    SegmentColumns::with_capacity(BATCH_ROWS),
                );
                self.abandoned |= self.messages.send(Message::Segments(Box::new(full))).is_err();
            }
        }
    }

    fn finish(&mut self, flow: Flow) {
        self.summariser.finish(flow);
        self.summaries.extend(self.summariser.take());
        self.send_full_batches();
    }

    fn wait(&mut self, wait: Wait) {
        self.waits.extend(self.keep.waits.then_some(wait));
        self.send_full_batches();
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
        self.send_full_batches();
    }

    fn close(&mut self, connection: Connection) {
        self.connections.extend(self.keep.waits.then_some(connection));
        self.send_full_batches();
    }
}
