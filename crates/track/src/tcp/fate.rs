//! Decides the fate of each transmission of a span, once all the evidence is in.

use smallvec::smallvec;

use super::delay::DelayMeter;
use super::handshake::Handshake;
use super::scoreboard::{Few, Presence, Retransmission, Row, RowId, Rows, Span};
use crate::clock::is_after;
use crate::{MICROSECOND, Marks, Rule, Segment};

/// Fewer spurious copies than this are not checked against ACKs, a few of which may be lost.
const MIN_COPIES_TO_RECOUNT: usize = 8;

pub struct Fates<'a> {
    pub at_receiver: bool,
    /// An ACK has shown that something was missing.
    pub hole_reported: bool,
    pub delay: &'a DelayMeter,
    pub handshake: &'a Handshake,
}

impl Fates<'_> {
    #[inline(always)]
    pub fn decide(&self, span: &Span, rows: &mut Rows) {
        if let Some(row) = span.first.and_then(|id| rows.get_mut(id)) {
            time_ack(&mut row.segment, span);
            if span.retransmission.is_none() {
                self.decide_sole_copy(row, span);
            }
        }
        if let Some(retransmission) = &span.retransmission {
            self.decide_copies(span, retransmission, rows);
        }
    }

    #[inline]
    fn decide_sole_copy(&self, row: &mut Row, span: &Span) {
        if span.acked_ns.is_some() {
            if span.overtaken {
                self.reorder(row, Rule::SackOrder);
            }
            deliver(row, Rule::Acknowledged, false);
        } else if self.at_receiver {
            deliver(row, Rule::Arrived, false);
        }
    }

    /// At the receiver, the order of arrival is seen rather than inferred.
    fn reorder(&self, row: &mut Row, rule: Rule) {
        if !self.at_receiver
            && !row.segment.marks.intersects(Marks::RESENT | Marks::REORDERED | Marks::LOST)
        {
            row.segment.marks |= Marks::REORDERED;
            row.segment.rule = rule;
        }
    }

    fn decide_copies(&self, span: &Span, retransmission: &Retransmission, rows: &mut Rows) {
        let mut copies = Few::new();
        if let Some((id, first)) = span.first.and_then(|id| Some((id, rows.get_mut(id)?))) {
            match first.presence {
                Presence::Seen => copies.push(id),
                Presence::Missing => first.segment.marks |= Marks::LOST,
                Presence::Expected => self.decide_unseen(first, span),
                Presence::Withdrawn => {}
            }
        }
        copies.extend_from_slice(&retransmission.resends);
        let mut arrived_before = false;
        for (id, arrival) in copies.iter().zip(self.arrivals(span, retransmission, &copies, rows)) {
            let Some(row) = rows.get_mut(*id) else { continue };
            time_ack(&mut row.segment, span);
            let was_discarded =
                retransmission.paws_discards.contains(id) && !matches!(arrival, Arrival::Yes(_));
            match if was_discarded { Arrival::Yes(Rule::PawsDiscard) } else { arrival } {
                Arrival::Unknown => {}
                Arrival::No => lose(&mut row.segment, Rule::Replaced),
                Arrival::Yes(rule) => {
                    if span.overtaken || was_discarded {
                        self.reorder(row, if was_discarded { rule } else { Rule::SackOrder });
                    }
                    deliver(row, rule, arrived_before);
                    arrived_before = true;
                }
            }
        }
    }

    /// A hole that nothing filled.
    fn decide_unseen(&self, stand_in: &mut Row, span: &Span) {
        let segment = &mut stand_in.segment;
        (segment.marks, segment.rule) = match span.acked_ns {
            Some(_) => (Marks::DELIVERED, Rule::CaptureDrop),
            None if self.at_receiver && self.hole_reported => (Marks::LOST, Rule::NeverFilled),
            None => (Marks::empty(), Rule::NeverFilled),
        };
    }

    /// Which of the copies that passed the capture point reached the receiver.
    fn arrivals(
        &self,
        span: &Span,
        retransmission: &Retransmission,
        copies: &[RowId],
        rows: &Rows,
    ) -> Few<Arrival> {
        if self.at_receiver || copies.is_empty() {
            return smallvec![Arrival::Yes(Rule::Arrived); copies.len()];
        }
        let mut arrivals: Few<Arrival> = smallvec![Arrival::No; copies.len()];
        let Some(acked_ns) = span.acked_ns else {
            arrivals[copies.len() - 1] = Arrival::Unknown;
            return arrivals;
        };
        // Working back from the last copy, set aside those that cannot have caused the ACK.
        let mut cause = copies.len() - 1;
        let mut dsacks = retransmission.dsacks;
        while cause > 0
            && let Some(copy) = rows.get(copies[cause]).map(|row| &row.segment)
        {
            let rule = if self.delay.is_too_soon(acked_ns - copy.time_ns, self.handshake) {
                Rule::AckedTooSoon
            } else if copy
                .tsval
                .zip(retransmission.echoed_tsval)
                .is_some_and(|(sent, echoed)| is_after(sent, echoed))
            {
                Rule::Eifel
            } else if retransmission.held_already && cause == copies.len() - 1 {
                Rule::AckJump
            } else {
                break;
            };
            arrivals[cause] = Arrival::Yes(if dsacks > 0 { Rule::Dsack } else { rule });
            dsacks = dsacks.saturating_sub(1);
            cause -= 1;
        }
        // Each DSACK left over means that one more of the earlier copies arrived.
        let earliest = cause.saturating_sub(dsacks);
        arrivals[earliest] = Arrival::Yes(Rule::Acknowledged);
        arrivals[earliest + 1..=cause].fill(Arrival::Yes(Rule::Dsack));
        arrivals
    }
}

#[derive(Clone, Copy)]
enum Arrival {
    Yes(Rule),
    No,
    Unknown,
}

#[inline]
fn time_ack(segment: &mut Segment, span: &Span) {
    let after_us = span.acked_ns.map(|acked_ns| (acked_ns - segment.time_ns) / MICROSECOND);
    segment.acked_after_us = after_us.and_then(|us| us.try_into().ok());
}

/// A packet that holds several spans is lost if any says so, and spurious only if all do.
#[inline]
fn deliver(row: &mut Row, rule: Rule, spurious: bool) {
    let segment = &mut row.segment;
    if segment.is(Marks::LOST) {
        return;
    }
    let spurious = spurious && (segment.is(Marks::SPURIOUS) || !segment.is(Marks::DELIVERED));
    segment.marks.set(Marks::SPURIOUS, spurious);
    segment.marks |= Marks::DELIVERED;
    if spurious || segment.rule == Rule::Undecided {
        segment.rule = rule;
    }
}

/// Without SACK, a spurious copy that arrives draws one duplicate ACK. If there are fewer of those,
/// the rest of the copies were lost; they are picked evenly. Returns the ACKs that this explains.
pub fn recount_spurious(rows: &mut [Segment], duplicate_acks: usize) -> usize {
    let copies = rows.iter().filter(|row| row.is(Marks::SPURIOUS)).count();
    if copies >= MIN_COPIES_TO_RECOUNT && copies > duplicate_acks {
        for (index, row) in rows.iter_mut().filter(|row| row.is(Marks::SPURIOUS)).enumerate() {
            if (index + 1) * duplicate_acks / copies == index * duplicate_acks / copies {
                lose(row, Rule::AckCount);
            }
        }
    }
    copies.min(duplicate_acks)
}

fn lose(segment: &mut Segment, rule: Rule) {
    segment.marks.remove(Marks::DELIVERED | Marks::SPURIOUS);
    segment.marks |= Marks::LOST;
    segment.rule = rule;
}
