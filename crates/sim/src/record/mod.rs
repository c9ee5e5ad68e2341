//! A run's record: captures as a host would have taken them, and the true fate of every segment.

mod frame;
mod pcap;

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;

use pcap::PcapWriter;
pub use pcap::{Capture, End};

pub use crate::packet::Cause;
use crate::packet::{Kind, Packet};
use crate::simulation::Simulation;
use crate::time::Nanos;
use crate::{InvalidWiring, Outcome, Wiring};

/// Watches TCP packets leave and reach their hosts.
pub(crate) trait Observer {
    fn sent(&mut self, _now: Nanos, _packet: &Packet) {}
    fn arrived(&mut self, _now: Nanos, _packet: &Packet) {}
    /// Called for data alone.
    fn lost(&mut self, _packet: &Packet, _cause: Cause) {}
}

impl Observer for () {}

/// One transmission of a captured flow's segment that arrived or was dropped before the run ended.
#[derive(Clone, Copy, Debug)]
pub struct Transmission {
    pub flow: u32,
    pub segment: u32,
    pub resent: bool,
    pub sent_ns: u64,
    pub queued_ns: u64,
    /// When it arrived, or why it did not.
    pub fate: Result<u64, Cause>,
}

pub struct Record {
    pub outcome: Outcome,
    /// In order of sending.
    pub transmissions: Vec<Transmission>,
}

/// Runs a wiring and writes each capture to its sink. The inner error is a failure to write.
/// Setting `stop` cuts it short.
pub fn record<W: Write>(
    wiring: &Wiring,
    captures: Vec<(Capture, W)>,
    stop: &AtomicBool,
) -> Result<io::Result<Record>, InvalidWiring> {
    let writers = captures.into_iter().map(|(capture, sink)| PcapWriter::new(capture, sink));
    let mut recorder = Recorder { wiring, writers: writers.collect(), transmissions: Vec::new() };
    let outcome = Simulation::new(wiring, &mut recorder)?.run(stop);
    let Recorder { writers, mut transmissions, .. } = recorder;
    transmissions.sort_by_key(|sent| (sent.sent_ns, sent.flow, sent.segment));
    let written = writers.into_iter().try_for_each(PcapWriter::finish);
    Ok(written.map(|()| Record { outcome, transmissions }))
}

struct Recorder<'a, W> {
    wiring: &'a Wiring,
    writers: Vec<PcapWriter<W>>,
    transmissions: Vec<Transmission>,
}

impl<W: Write> Recorder<'_, W> {
    fn capture(&mut self, now: Nanos, packet: &Packet, end: End) {
        let flow = &self.wiring.flows[packet.flow as usize];
        for writer in self.writers.iter_mut().filter(|writer| flow.captured && writer.is_at(end)) {
            writer.write(now, flow, packet);
        }
    }

    fn settle(&mut self, packet: &Packet, fate: Result<Nanos, Cause>) {
        if packet.kind == Kind::Data && self.wiring.flows[packet.flow as usize].captured {
            let &Packet { flow, seq: segment, resent, sent_at: sent_ns, queued: queued_ns, .. } =
                packet;
            self.transmissions.push(Transmission {
                flow,
                segment,
                resent,
                sent_ns,
                queued_ns,
                fate,
            });
        }
    }
}

impl<W: Write> Observer for Recorder<'_, W> {
    fn sent(&mut self, now: Nanos, packet: &Packet) {
        self.capture(now, packet, if packet.is_reply() { End::Receiver } else { End::Sender });
    }

    fn arrived(&mut self, now: Nanos, packet: &Packet) {
        self.capture(now, packet, if packet.is_reply() { End::Sender } else { End::Receiver });
        self.settle(packet, Ok(now));
    }

    fn lost(&mut self, packet: &Packet, cause: Cause) {
        self.settle(packet, Err(cause));
    }
}
