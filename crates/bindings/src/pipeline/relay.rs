//! Carries the tracker's output to a sink on another thread.

use pathlens_track::{Connection, Event, Flow, Segment, Sink, Wait};

use super::conveyor::Feed;

/// Rows and calls in one parcel: a few hundred kilobytes.
const PARCEL_ITEMS: usize = 4096;

enum Call {
    Open(Flow),
    /// With the number of rows.
    Segments(Flow, usize),
    Finish(Flow),
    Wait(Wait),
    Event(Event),
    Close(Connection),
}

#[derive(Default)]
pub struct Parcel {
    calls: Vec<Call>,
    rows: Vec<Segment>,
}

impl Parcel {
    /// Makes the calls, and leaves the parcel empty.
    pub fn deliver(&mut self, sink: &mut impl Sink) {
        let mut rows = &self.rows[..];
        for call in self.calls.drain(..) {
            match call {
                Call::Open(flow) => sink.open(&flow),
                Call::Segments(flow, count) => {
                    sink.segments(&flow, rows.split_off(..count).unwrap_or_default())
                }
                Call::Finish(flow) => sink.finish(flow),
                Call::Wait(wait) => sink.wait(wait),
                Call::Event(event) => sink.event(event),
                Call::Close(connection) => sink.close(connection),
            }
        }
        self.rows.clear();
    }
}

pub struct Relay {
    parcel: Parcel,
    parcels: Feed<Parcel>,
    pub is_heard: bool,
}

impl Relay {
    pub fn new(parcels: Feed<Parcel>) -> Self {
        Self { parcel: Parcel::default(), parcels, is_heard: true }
    }

    fn add(&mut self, call: Call) {
        self.parcel.calls.push(call);
        if self.parcel.calls.len() + self.parcel.rows.len() >= PARCEL_ITEMS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.is_heard &=
            self.parcels.send(std::mem::replace(&mut self.parcel, self.parcels.spare()));
    }
}

impl Sink for Relay {
    fn open(&mut self, flow: &Flow) {
        self.add(Call::Open(flow.clone()));
    }

    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        self.parcel.rows.extend_from_slice(rows);
        self.add(Call::Segments(flow.clone(), rows.len()));
    }

    fn finish(&mut self, flow: Flow) {
        self.add(Call::Finish(flow));
    }

    fn wait(&mut self, wait: Wait) {
        self.add(Call::Wait(wait));
    }

    fn event(&mut self, event: Event) {
        self.add(Call::Event(event));
    }

    fn close(&mut self, connection: Connection) {
        self.add(Call::Close(connection));
    }
}
