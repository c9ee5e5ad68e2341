//! Simulated captures, read by the tracker in memory, so that they are measured as real ones are.

use pathlens_capture::{Decoder, Frame, Packet, link_type};
use pathlens_sim::record::{EPOCH_NS, Frames};
use pathlens_track::{Batch, Flow, Marks, Segment, Sink, Tracker};

/// Few enough packets to stay in the processor's cache.
const BATCH_PACKETS: usize = 1024;

/// A row for each transmission, flow after flow within each batch. Unknown is NaN.
#[derive(Default)]
pub struct Rows {
    pub flow: Vec<i64>,
    pub time_s: Vec<f64>,
    pub forward_delay_ms: Vec<f64>,
    pub rtt_ms: Vec<f64>,
    pub marks: Vec<u8>,
}

impl Sink for Rows {
    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        let to_ms = |ns: Option<i64>| ns.map_or(f64::NAN, |ns| ns as f64 / 1e6);
        self.flow.extend(rows.iter().map(|_| i64::from(flow.id)));
        self.time_s.extend(rows.iter().map(|row| (row.time_ns - EPOCH_NS as i64) as f64 / 1e9));
        self.forward_delay_ms.extend(rows.iter().map(|row| to_ms(row.forward_delay_ns)));
        self.rtt_ms.extend(rows.iter().map(|row| to_ms(row.rtt_ns)));
        self.marks.extend(rows.iter().map(|row| Marks::bits(&row.marks)));
    }

    fn finish(&mut self, _flow: Flow) {}
}

pub struct Watcher {
    decoder: Decoder,
    frames: u64,
    packets: Vec<Packet>,
    batch: Batch,
    tracker: Tracker<Rows>,
}

impl Watcher {
    pub fn new() -> Self {
        Self {
            decoder: Decoder::default(),
            frames: 0,
            packets: Vec::with_capacity(BATCH_PACKETS),
            batch: Batch::default(),
            tracker: Tracker::new(Rows::default()),
        }
    }

    fn track(&mut self) {
        self.packets = self.batch.replace(std::mem::take(&mut self.packets));
        self.packets.clear();
        self.tracker.track(&self.batch, |_| ());
    }

    pub fn finish(mut self) -> Rows {
        self.track();
        self.tracker.finish(|_| ()).0.swap_remove(0)
    }
}

impl Frames for Watcher {
    fn push(&mut self, time_ns: u64, headers: &[u8], wire_bytes: u32) {
        let frame = Frame::new(time_ns as i64, link_type::ETHERNET, wire_bytes, headers);
        self.frames += 1;
        self.packets.extend(self.decoder.decode(&frame, self.frames));
        if self.packets.len() == BATCH_PACKETS {
            self.track();
        }
    }
}
