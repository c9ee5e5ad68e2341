//! A run's record: captures as a host would have taken them, and the true fate of every segment.

mod frame;
mod pcap;
mod tap;

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;

use pcap::PcapWriter;
use tap::Tap;
pub use tap::{Capture, EPOCH_NS, End, Frames};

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
    let taps = captures.into_iter().map(|(at, sink)| Tap::new(wiring, at, PcapWriter::new(sink)));
    let mut recorder = Recorder { wiring, taps: taps.collect(), transmissions: Vec::new() };
    let outcome = Simulation::new(wiring, &mut recorder)?.run(stop);
    let Recorder { taps, mut transmissions, .. } = recorder;
    transmissions.sort_by_key(|sent| (sent.sent_ns, sent.flow, sent.segment));
    let written = taps.into_iter().try_for_each(|tap| tap.frames.finish());
    Ok(written.map(|()| Record { outcome, transmissions }))
}

/// Runs a wiring, and hands the frames of one capture to `frames`.
pub fn watch<F: Frames>(
    wiring: &Wiring,
    capture: Capture,
    frames: F,
    stop: &AtomicBool,
) -> Result<F, InvalidWiring> {
    let mut tap = Tap::new(wiring, capture, frames);
    Simulation::new(wiring, &mut tap)?.run(stop);
    Ok(tap.frames)
}

struct Recorder<'a, W> {
    wiring: &'a Wiring,
    taps: Vec<Tap<'a, PcapWriter<W>>>,
    transmissions: Vec<Transmission>,
}

impl<W: Write> Recorder<'_, W> {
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
        self.taps.iter_mut().for_each(|tap| tap.sent(now, packet));
    }

    fn arrived(&mut self, now: Nanos, packet: &Packet) {
        self.taps.iter_mut().for_each(|tap| tap.arrived(now, packet));
        self.settle(packet, Ok(now));
    }

    fn lost(&mut self, packet: &Packet, cause: Cause) {
        self.settle(packet, Err(cause));
    }
}
