//! A shard's sink. It reads rows while they are in its core's cache, and notes the rest for later.

use pathlens_summary::{FlowEvidence, Observer, Summary, judge_if_alone};
use pathlens_track::{Connection, ConnectionId, Event, Flow, FlowId, Place, Segment, Sink, Wait};

use super::Keep;

/// A call of the tracker's, under its shard's own ids.
pub enum Entry {
    Connect(ConnectionId),
    Open(Box<Flow>),
    Segments(FlowId, Vec<Segment>),
    Judged(Box<Summary>),
    Finish(Box<Flow>, Option<Box<FlowEvidence>>),
    Wait(Wait),
    Event(Event),
    Close(Box<Connection>),
}

/// What one shard made of one batch.
pub type Page = Vec<(Place, Entry)>;

pub struct Ledger {
    keep: Keep,
    observer: Observer,
    place: Place,
    pub page: Page,
}

impl Ledger {
    pub fn new(keep: Keep) -> Self {
        let (observer, place, page) = Default::default();
        Self { keep, observer, place, page }
    }

    fn note(&mut self, entry: Entry) {
        self.page.push((self.place, entry));
    }
}

impl Sink for Ledger {
    fn visit(&mut self, place: Place) {
        self.place = place;
    }

    fn connect(&mut self, connection: ConnectionId) {
        self.note(Entry::Connect(connection));
    }

    fn open(&mut self, flow: &Flow) {
        self.note(Entry::Open(Box::new(flow.clone())));
    }

    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        self.observer.segments(flow, rows);
        if self.keep.segments {
            self.note(Entry::Segments(flow.id, rows.to_vec()));
        }
    }

    fn finish(&mut self, flow: Flow) {
        let mut evidence = self.observer.finish(&flow);
        self.note(match judge_if_alone(&mut evidence, self.keep.segments) {
            Some(summary) => Entry::Judged(Box::new(summary)),
            None => Entry::Finish(Box::new(flow), evidence),
        });
    }

    fn wait(&mut self, wait: Wait) {
        if let Some(wait) = self.observer.wait(wait).filter(|_| self.keep.connections) {
            self.note(Entry::Wait(wait));
        }
    }

    fn event(&mut self, event: Event) {
        self.note(Entry::Event(event));
    }

    fn close(&mut self, connection: Connection) {
        if self.keep.connections {
            self.note(Entry::Close(Box::new(connection)));
        }
    }
}
