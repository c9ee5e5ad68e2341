//! The last stage: summarises the tracker's rows, and gathers both into batches for the store.

use std::sync::mpsc::SyncSender;

use pathlens_summary::{Summariser, Summary};
use pathlens_track::{Flow, Segment, Sink};

use super::Message;
use crate::segment_rows::SegmentColumns;

/// DuckDB's row group. It writes whole groups straight to the file.
const BATCH_SEGMENTS: usize = 122_880;
const BATCH_FLOWS: usize = 4_096;

pub struct Rows {
    segments: Option<SegmentColumns>,
    summariser: Summariser,
    summaries: Vec<Summary>,
    messages: SyncSender<Message>,
    pub abandoned: bool,
}

impl Rows {
    pub fn new(keep_segments: bool, messages: SyncSender<Message>) -> Self {
        let segments = keep_segments.then(SegmentColumns::default);
        Self {
            segments,
            summariser: Summariser::default(),
            summaries: Vec::new(),
            messages,
            abandoned: false,
        }
    }

    pub fn close(mut self) {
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
