//! Segments that arrive and yet are discarded.
//!
//! When a resend overtakes older segments and fills a hole, the receiver takes its timestamp as the
//! least it will accept, and discards them when they come (PAWS: RFC 7323, section 5). To the
//! sender that looks like loss, but the network lost nothing.

use pathlens_capture::Tcp;

use crate::clock::is_after;
use crate::tcp::scoreboard::{RowId, Scoreboard};

/// The most spans searched. A discarded segment lies near the ACK that a resend just advanced.
const MAX_SPANS: usize = 256;
/// Where one segment in this many comes late, a missing one is far likelier late than lost.
const COMMONLY_LATE: u64 = 10;

/// A copy whose timestamp the receiver would no longer accept.
struct Stale {
    span: usize,
    row: RowId,
    /// How much longer it would take, if it came as late as the last late one.
    due_in_ns: i64,
}

/// Goes by the first transmissions that were overtaken and yet arrived.
#[derive(Debug, Default)]
pub struct Paws {
    late_arrivals: u64,
    late_rtt_ns: Option<i64>,
}

impl Paws {
    pub fn note_late_arrival(&mut self, rtt_ns: Option<i64>) {
        self.late_arrivals += 1;
        self.late_rtt_ns = rtt_ns;
    }

    fn is_commonly_late(&self, board: &Scoreboard) -> bool {
        self.late_arrivals * COMMONLY_LATE >= board.rows.next_id()
    }

    fn stale(&self, now_ns: i64, tcp: &Tcp, board: &Scoreboard) -> impl Iterator<Item = Stale> {
        let known = tcp.timestamps.zip(self.late_rtt_ns);
        let spans = board.spans.list.iter().enumerate().skip(board.spans.passed);
        spans.take(if known.is_some() { MAX_SPANS } else { 0 }).flat_map(move |(index, span)| {
            let discards = span.retransmission.as_ref().map_or(&[][..], |it| &it.paws_discards);
            let copies = span.first.iter().chain(span.resends());
            let unaccounted =
                copies.take(span.resends().len() + usize::from(span.acked_ns.is_none()));
            unaccounted.filter(|row| !discards.contains(row)).filter_map(move |&row| {
                let (((_, accepted), late_rtt_ns), copy) = (known?, &board.rows.get(row)?.segment);
                let due_in_ns = copy.time_ns + late_rtt_ns - now_ns;
                is_after(accepted, copy.tsval?).then_some(Stale { span: index, row, due_in_ns })
            })
        })
    }

    /// With SACK every arrival is news, so an ACK without any answers a discarded segment. It does
    /// not say which; the one that was due is taken.
    pub fn on_ack_without_news(&self, now_ns: i64, tcp: &Tcp, board: &mut Scoreboard) {
        if !self.is_commonly_late(board)
            && let Some(copy) = self.stale(now_ns, tcp, board).min_by_key(|it| it.due_in_ns.abs())
            && Some(copy.due_in_ns.abs()) < self.late_rtt_ns
        {
            board.spans.list[copy.span].retransmission().paws_discards.push(copy.row);
        }
    }

    /// On a sprayed path, SACK compression merges a discard's ACK with others. So when a resend
    /// fills a hole, whatever is not yet due is presumed discarded, should it stay missing.
    pub fn on_hole_filled(&self, now_ns: i64, tcp: &Tcp, board: &mut Scoreboard) {
        if self.is_commonly_late(board) {
            let exposed: Vec<_> =
                self.stale(now_ns, tcp, board).filter(|it| it.due_in_ns > 0).collect();
            for copy in exposed {
                board.spans.list[copy.span].retransmission().paws_discards.push(copy.row);
            }
        }
    }
}
