//! Datagrams that may be a counted stream. Any bytes can look like one header, but not like a run.

use pathlens_capture::Packet;

use super::headers::Counted;
use super::offload::DatagramSize;

/// Small steps of the counter that confirm a stream. RFC 3550 (A.1) asks for two, but has
/// signalling to go by.
const CONFIRMING_STEPS: usize = 4;
const MAX_CONFIRMING_STEP: i64 = 8;
/// A run that repeats itself this much is no stream.
const MAX_FRAMES: usize = 32;

#[derive(Debug)]
pub struct Candidate {
    pub frames: Vec<(Packet, Counted)>,
    pub size: DatagramSize,
    steps: usize,
}

impl Candidate {
    pub fn new(packet: &Packet, header: Counted) -> Self {
        Self { frames: vec![(*packet, header)], size: DatagramSize::default(), steps: 0 }
    }

    pub fn carries(&self, packet: &Packet, header: &Counted) -> bool {
        let (first, first_header) = &self.frames[0];
        first.src == packet.src
            && first_header.stream() == header.stream()
            && first_header.session == header.session
    }

    /// Returns whether the stream is now confirmed.
    pub fn add(&mut self, packet: &Packet, header: Counted) -> bool {
        let (last, last_header) = &self.frames[self.frames.len() - 1];
        let step = header.step_from(last_header.counter);
        let is_near = step.abs() <= MAX_CONFIRMING_STEP
            || DatagramSize::implied(last.payload_bytes, step).is_some();
        if !is_near || self.frames.len() == MAX_FRAMES {
            *self = Self::new(packet, header);
            return false;
        }
        self.size.learn(last.payload_bytes, step);
        self.frames.push((*packet, header));
        self.steps += usize::from(step > 0);
        self.steps >= CONFIRMING_STEPS
    }
}
