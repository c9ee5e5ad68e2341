//! The one account of time: gives each wait its final cause, and reads a flow's limit from them.
//!
//! The tracker names what stopped the data. What set its rate shows only in the whole flow and its
//! siblings, so those waits stay open until the flow has been judged.

use pathlens_track::{Cause, Flow, Wait};

use crate::evidence::FlowEvidence;
use crate::round::Round;

/// As in the view `stalls`.
const SHORTEST_STALL_NS: i64 = 100 * pathlens_track::MILLISECOND;

/// The causes that can hold a flow back, in broader terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Application,
    ReceiveWindow,
    Congestion,
    SystemicLoss,
    Policer,
    SlowStart,
}

impl Limit {
    /// Each limit with its name.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Application, "application"),
        (Self::ReceiveWindow, "receive-window"),
        (Self::Congestion, "congestion"),
        (Self::SystemicLoss, "systemic-loss"),
        (Self::Policer, "policer"),
        (Self::SlowStart, "slow-start"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn of(cause: Cause) -> Option<Self> {
        Some(match cause {
            Cause::Application | Cause::SendBuffer => Self::Application,
            Cause::ReceiveWindow | Cause::SlowReader => Self::ReceiveWindow,
            Cause::Congestion => Self::Congestion,
            Cause::SystemicLoss | Cause::Timeouts => Self::SystemicLoss,
            Cause::Policer => Self::Policer,
            Cause::SlowStart => Self::SlowStart,
            _ => return None,
        })
    }

    /// The one with the largest share of the time, unless more than that went to none of them.
    pub fn longest(shares: [f64; Self::ALL.len()]) -> Option<Self> {
        let unlimited = 1.0 - shares.iter().sum::<f64>();
        let ((limit, _), share) =
            Self::ALL.into_iter().zip(shares).max_by(|a, b| a.1.total_cmp(&b.1))?;
        (share > unlimited).then_some(limit)
    }
}

/// The waits for one flow's packets.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The time under each of [`Limit::ALL`], in the waits whose cause is final.
    limited_ns: [i64; Limit::ALL.len()],
    open: Vec<Wait>,
}

impl Ledger {
    fn is_open(cause: Cause) -> bool {
        matches!(cause, Cause::Transfer | Cause::Timeouts | Cause::MtuBlackHole)
    }

    /// Whether a wait with this cause can bear on a flow's limit.
    pub fn concerns(cause: Cause) -> bool {
        Self::is_open(cause) || Limit::of(cause).is_some()
    }

    /// Returns the wait if its cause is final.
    pub fn enter(&mut self, wait: Wait) -> Option<Wait> {
        if Self::is_open(wait.cause) {
            self.open.push(wait);
            return None;
        }
        self.count(wait.cause, wait.length_ns());
        Some(wait)
    }

    /// Takes time whose cause is final.
    pub fn count(&mut self, cause: Cause, time_ns: i64) {
        if let Some(limit) = Limit::of(cause) {
            self.limited_ns[limit as usize] += time_ns;
        }
    }

    /// Whether a segment that was sent at this time vanished in an MTU black hole.
    pub fn is_in_black_hole(&self, time_ns: i64, rtt_ns: i64) -> bool {
        let next = self.open.partition_point(|wait| wait.end_ns <= time_ns);
        let mut soon =
            self.open[next..].iter().take_while(|wait| wait.start_ns <= time_ns + rtt_ns);
        soon.any(|wait| wait.cause == Cause::MtuBlackHole)
    }

    /// The share of the flow's time under each limit. Nothing limits a flow that is over within a
    /// round trip, so its time is taken to be two.
    pub fn limit_shares(&self, evidence: &FlowEvidence) -> [f64; Limit::ALL.len()] {
        let FlowEvidence { flow, totals, .. } = evidence;
        let own_ns = totals.end_ns - totals.start_ns - flow.yielded_ns;
        let least_ns = 2 * totals.base_rtt_ns(flow).unwrap_or(0);
        let whole_ns = own_ns.max(least_ns).max(self.limited_ns.iter().sum()).max(1);
        self.limited_ns.map(|time_ns| time_ns as f64 / whole_ns as f64)
    }

    /// Resolves the open waits by what held the flow back in each of its rounds.
    pub fn close(&mut self, evidence: &FlowEvidence, causes: &[Cause]) -> Vec<Wait> {
        let (flow, rounds) = (&evidence.flow, &evidence.seen.rounds);
        let mut waits = std::mem::take(&mut self.open);
        let has_resent = evidence.totals.resent + evidence.totals.lost > 0;
        for wait in &mut waits {
            let middle_ns = wait.start_ns.midpoint(wait.end_ns);
            let round = rounds.partition_point(|round| round.start_ns <= middle_ns);
            let held_by =
                causes.get(round.saturating_sub(1)).copied().unwrap_or(Cause::Unexplained);
            wait.cause = resolve(wait, held_by, has_resent);
            wait.is_idle &= wait.cause == Cause::Application;
            (wait.flow, wait.connection) = (Some(flow.id), flow.connection.map(|(id, _)| id));
        }
        if flow.connection.is_none() && self.limited_ns == [0; Limit::ALL.len()] {
            waits = waits_of_rounds(flow, rounds, causes);
        }
        waits.iter().for_each(|wait| self.count(wait.cause, wait.length_ns()));
        waits.dedup_by(|later, earlier| absorb(earlier, later));
        waits
    }
}

/// Joins neighbours of one cause, as long as the result cannot pass for a stall.
fn absorb(earlier: &mut Wait, later: &Wait) -> bool {
    let kind = |wait: &Wait| (wait.cause, wait.is_idle, wait.turn);
    let goes_on = kind(earlier) == kind(later)
        && earlier.end_ns == later.start_ns
        && later.end_ns - earlier.start_ns <= SHORTEST_STALL_NS;
    let Some(data_bytes) = earlier.data_bytes.checked_add(later.data_bytes).filter(|_| goes_on)
    else {
        return false;
    };
    *earlier = Wait { end_ns: later.end_ns, last_frame: later.last_frame, data_bytes, ..*earlier };
    true
}

fn resolve(wait: &Wait, held_by: Cause, has_resent: bool) -> Cause {
    match (wait.cause, held_by) {
        // A stream's writes are no slower for a window that they never fill.
        (Cause::Transfer, Cause::SlowStart | Cause::Unexplained) if wait.is_idle => {
            Cause::Application
        }
        (Cause::Transfer, _) => held_by,
        (Cause::Timeouts, _) if !has_resent => Cause::Unexplained,
        // Behind a policer a sender waits for tokens, by whatever timer.
        (Cause::Timeouts, Cause::Policer) => held_by,
        (cause, _) => cause,
    }
}

/// A flow without a connection has no timeline. Each run of its rounds with one cause is a wait.
fn waits_of_rounds(flow: &Flow, rounds: &[Round], causes: &[Cause]) -> Vec<Wait> {
    let mut waits: Vec<Wait> = Vec::new();
    for (round, &cause) in rounds.iter().zip(causes).filter(|(round, _)| round.length_ns > 0) {
        match waits.last_mut() {
            Some(last) if last.cause == cause => last.end_ns = round.end_ns(),
            _ => waits.push(Wait {
                connection: None,
                flow: Some(flow.id),
                turn: 0,
                start_ns: round.start_ns,
                end_ns: round.end_ns(),
                cause,
                is_idle: false,
                from_client: false,
                data_bytes: 0,
                first_frame: 0,
                last_frame: 0,
            }),
        }
    }
    waits
}
