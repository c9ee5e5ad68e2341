//! What the sender knows of each segment that is not yet acknowledged (RFC 6675 section 3).

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::delivery::Stamp;
use crate::packet::{Block, Seq};
use crate::time::Nanos;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    InFlight,
    /// Deemed lost, and not yet sent again.
    Lost,
    /// Every segment from this one up to `until` has been SACKed.
    Sacked {
        until: Seq,
    },
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub state: State,
    pub resent: bool,
    /// When it was last sent.
    pub sent_at: Nanos,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Scoreboard {
    /// From `snd_una` on.
    segments: VecDeque<Segment>,
    /// SND.UNA.
    pub snd_una: Seq,
    pub sacked: u32,
    pub lost: u32,
    /// Without SACK: how many segments duplicate ACKs have shown to have arrived.
    pub duplicates: u32,
    /// Lost segments, lowest first; some may have been delivered since.
    to_resend: BinaryHeap<Reverse<Seq>>,
}

impl Scoreboard {
    /// SND.NXT.
    pub fn next(&self) -> Seq {
        self.snd_una + self.outstanding()
    }

    pub fn outstanding(&self) -> u32 {
        self.segments.len() as u32
    }

    /// RFC 6675's "pipe".
    pub fn in_flight(&self) -> u32 {
        (self.outstanding() - self.sacked - self.lost).saturating_sub(self.duplicates)
    }

    /// One of the outstanding segments is the hole, so it cannot be among them.
    pub fn set_duplicates(&mut self, count: u32) {
        self.duplicates = count.min(self.outstanding().saturating_sub(1));
    }

    pub fn get(&self, seq: Seq) -> Option<&Segment> {
        self.segments.get(seq.checked_sub(self.snd_una)? as usize)
    }

    fn at(&mut self, seq: Seq) -> &mut Segment {
        &mut self.segments[(seq - self.snd_una) as usize]
    }

    /// Records a transmission of the next new segment, or of an old one that is not SACKed.
    pub fn on_sent(&mut self, seq: Seq, sent_at: Nanos, stamp: Stamp) {
        let resent = seq < self.next();
        let segment = Segment { state: State::InFlight, resent, sent_at, stamp };
        if resent {
            let before = std::mem::replace(self.at(seq), segment);
            self.lost -= u32::from(before.state == State::Lost);
        } else {
            self.segments.push_back(segment);
        }
    }

    /// Drops what `ack` covers, and reports each segment not known before to have arrived.
    pub fn acknowledge(&mut self, ack: Seq, mut delivered: impl FnMut(Seq, &Segment)) {
        while self.snd_una < ack
            && let Some(segment) = self.segments.pop_front()
        {
            match segment.state {
                State::Sacked { .. } => self.sacked -= 1,
                state => {
                    self.lost -= u32::from(state == State::Lost);
                    delivered(self.snd_una, &segment);
                }
            }
            self.snd_una += 1;
        }
    }

    /// Marks a SACK block, and reports each segment not known before to have arrived.
    pub fn sack(&mut self, block: Block, mut delivered: impl FnMut(Seq, &Segment)) {
        let mut seq = block.start.max(self.snd_una);
        while seq < block.end {
            let segment = self.at(seq);
            let before = segment.state;
            // Pointing every visited segment at the block's end keeps a repeated block O(1).
            if let State::Sacked { until } = before {
                segment.state = State::Sacked { until: until.max(block.end) };
                seq = until;
            } else {
                segment.state = State::Sacked { until: block.end };
                delivered(seq, segment);
                self.lost -= u32::from(before == State::Lost);
                self.sacked += 1;
                seq += 1;
            }
        }
    }

    /// Returns whether the segment had been in flight.
    pub fn mark_lost(&mut self, seq: Seq) -> bool {
        let in_flight = self.get(seq).is_some_and(|segment| segment.state == State::InFlight);
        if in_flight {
            self.at(seq).state = State::Lost;
            self.lost += 1;
            self.to_resend.push(Reverse(seq));
        }
        in_flight
    }

    /// Whether any segment was sent again and is still not known to have arrived.
    pub fn has_open_repair(&self) -> bool {
        self.segments.iter().any(|segment| segment.resent && segment.state == State::InFlight)
    }

    /// Takes back every verdict of loss.
    pub fn unmark_lost(&mut self) {
        while let Some(seq) = self.first_lost() {
            self.at(seq).state = State::InFlight;
            self.lost -= 1;
        }
    }

    pub fn first_lost(&mut self) -> Option<Seq> {
        while let Some(&Reverse(seq)) = self.to_resend.peek() {
            if self.get(seq).is_some_and(|segment| segment.state == State::Lost) {
                return Some(seq);
            }
            self.to_resend.pop();
        }
        None
    }
}
