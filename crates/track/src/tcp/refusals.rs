//! Segments that arrive and yet are thrown away.
//!
//! When a resend overtakes older segments and fills a hole, the receiver takes its timestamp as the
//! least it will accept, and refuses them when they come (RFC 7323, section 5). To the sender that
//! looks like loss, but the network lost nothing.

use pathlens_capture::Tcp;

use super::ledger::RowId;
use super::stream::Stream;
use crate::clock::is_after;

/// The most spans searched. A refused segment lies near the ACK that a resend just advanced.
const MAX_SPANS: usize = 256;
/// Where one segment in this many comes late, a missing one is far likelier late than lost.
const COMMONLY_LATE: u64 = 10;

/// First transmissions that were overtaken and yet arrived.
#[derive(Debug, Default)]
pub struct LateArrivals {
    count: u64,
    latest_rtt_ns: Option<i64>,
}

impl LateArrivals {
    pub fn note(&mut self, rtt_ns: Option<i64>) {
        self.count += 1;
        self.latest_rtt_ns = rtt_ns;
    }
}

impl Stream {
    fn is_commonly_late(&self) -> bool {
        self.receiver.late.count * COMMONLY_LATE >= self.rows.next_id()
    }

    /// Each copy that this ACK's receiver would refuse, as its span's index, its row, and how much
    /// longer it would take if it came as late as the last late one.
    fn refusable(&self, now_ns: i64, tcp: &Tcp) -> impl Iterator<Item = (usize, RowId, i64)> {
        let known = tcp.timestamps.zip(self.receiver.late.latest_rtt_ns);
        let spans = self.spans.list.iter().enumerate().skip(self.spans.passed);
        spans.take(if known.is_some() { MAX_SPANS } else { 0 }).flat_map(move |(index, span)| {
            let refused = span.trouble.as_ref().map_or(&[][..], |trouble| &trouble.refused);
            let copies = span.first.iter().chain(span.resends());
            let unaccounted =
                copies.take(span.resends().len() + usize::from(span.acked_ns.is_none()));
            unaccounted.filter(|id| !refused.contains(id)).filter_map(move |&id| {
                let (((_, accepted), late_rtt_ns), copy) = (known?, &self.rows.get(id)?.segment);
                is_after(accepted, copy.tsval?).then_some((
                    index,
                    id,
                    copy.time_ns + late_rtt_ns - now_ns,
                ))
            })
        })
    }

    /// With SACK every arrival is news, so an ACK without any answers a refused segment. It does
    /// not say which; the one that was due is taken.
    pub(super) fn on_refusal(&mut self, now_ns: i64, tcp: &Tcp) {
        if self.is_commonly_late() {
            return;
        }
        let likeliest = self.refusable(now_ns, tcp).min_by_key(|(.., due_in_ns)| due_in_ns.abs());
        if let Some((index, id, due_in_ns)) = likeliest
            && Some(due_in_ns.abs()) < self.receiver.late.latest_rtt_ns
        {
            self.spans.list[index].trouble().refused.push(id);
        }
    }

    /// On a sprayed path, SACK compression merges a refusal's ACK with others. So when a resend
    /// fills a hole, whatever is not yet due is presumed refused, should it stay missing.
    pub(super) fn presume_refusals(&mut self, now_ns: i64, tcp: &Tcp) {
        if self.is_commonly_late() {
            let exposed: Vec<_> =
                self.refusable(now_ns, tcp).filter(|(.., due_in_ns)| *due_in_ns > 0).collect();
            for (index, id, _) in exposed {
                self.spans.list[index].trouble().refused.push(id);
            }
        }
    }
}
