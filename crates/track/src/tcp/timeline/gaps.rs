//! The gaps between a connection's data packets, held back while later packets can explain them anew.

use super::black_hole::Blocked;
use crate::MILLISECOND;

/// Short gaps of one kind are joined up to this length, so any longer one is a single stall.
const MAX_JOINED_NS: i64 = 50 * MILLISECOND;

/// A frame, and the time at which it passed.
pub type Moment = (u64, i64);

/// What ended a gap. It says nothing of who asked for the data, or whether anyone did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Handshake,
    /// A message was under way.
    Sending,
    /// The peer's message and the first word of the reply had to cross the path.
    Travel,
    /// The sender had heard everything, and had not yet begun to write.
    Hold,
    /// The sender had begun its message, and had no more of it.
    Unsupplied,
    Nagle,
    ClosedWindow,
    Timer,
    /// The connection was closing, and nobody waited for its last words.
    Farewell,
}

#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub pause: Pause,
    /// Whose packets were awaited.
    pub end: usize,
    pub from: Moment,
    pub until: Moment,
    /// The new data that ended it, and the writes that this data began.
    pub data_bytes: u32,
    pub writes: u16,
    /// Its first write is its sender's first since a whole message of the peer's.
    pub is_reply: bool,
    /// It ended with a timer, or with data whose IP id shows that earlier copies went unseen.
    pub blocked: Option<Blocked>,
}

impl Gap {
    #[inline]
    pub fn length_ns(&self) -> i64 {
        self.until.1 - self.from.1
    }

    #[inline]
    fn can_absorb(&self, later: &Self) -> bool {
        // Retries and probes do not end a stall.
        let goes_on = matches!(self.pause, Pause::Timer | Pause::ClosedWindow | Pause::Handshake)
            && self.data_bytes == 0;
        (self.pause, self.end) == (later.pause, later.end)
            && !later.is_reply
            && (later.until.1 - self.from.1 <= MAX_JOINED_NS || goes_on)
            && self.data_bytes.checked_add(later.data_bytes).is_some()
    }

    #[inline]
    fn absorb(&mut self, later: &Self) {
        self.until = later.until;
        self.data_bytes = self.data_bytes.saturating_add(later.data_bytes);
        self.writes = self.writes.saturating_add(later.writes);
    }
}

#[derive(Debug, Default)]
pub struct Gaps {
    pub held: Vec<Gap>,
    /// The connection is accounted for up to here.
    pub reached: Moment,
}

impl Gaps {
    pub fn new(first: Moment) -> Self {
        Self { held: Vec::new(), reached: first }
    }

    /// A gap without data, from where the last one ended. Time never runs backwards.
    #[inline]
    pub fn next(&self, pause: Pause, end: usize, (frame, until_ns): Moment) -> Gap {
        let (from, until) = (self.reached, (frame, until_ns.max(self.reached.1)));
        Gap { pause, end, from, until, data_bytes: 0, writes: 0, is_reply: false, blocked: None }
    }

    /// Accounts for the time up to a moment before the packet that was awaited, if there is any.
    #[inline]
    pub fn add_lead_in(&mut self, pause: Pause, end: usize, until: Moment) {
        let latest_frame = self.reached.0;
        self.add_time(pause, end, until);
        self.reached.0 = latest_frame;
    }

    #[inline]
    pub fn add_time(&mut self, pause: Pause, end: usize, until: Moment) {
        if until.1 > self.reached.1 {
            self.add(self.next(pause, end, until));
        }
    }

    #[inline]
    pub fn add(&mut self, gap: Gap) {
        self.reached = gap.until;
        match self.held.last_mut() {
            Some(last) if last.can_absorb(&gap) => last.absorb(&gap),
            _ => self.held.push(gap),
        }
    }

    /// Notes what the latest gap's timer may have fired for. Its frames reach back to that segment.
    pub fn suspect(&mut self, blocked: Blocked, frame: Option<u64>) {
        if let Some(gap) = self.held.last_mut().filter(|gap| gap.length_ns() > MAX_JOINED_NS) {
            gap.blocked = Some(gap.blocked.map_or(blocked, |first| first.and(blocked)));
            gap.from.0 = gap.from.0.min(frame.unwrap_or(u64::MAX));
        }
    }

    /// A resend has shown that `end`'s data was stuck from `stuck_ns` on. If an end then seemed to
    /// have nothing to say for `least_ns`, all the time since was one wait for that resend.
    pub fn reveal_outage(&mut self, end: usize, stuck_ns: i64, least_ns: i64) -> bool {
        let stuck = self.held.iter().rposition(|gap| gap.from.1 < stuck_ns).map_or(0, |it| it + 1);
        let seemed_idle = |gap: &Gap| {
            matches!(gap.pause, Pause::Hold | Pause::Unsupplied) && gap.length_ns() >= least_ns
        };
        let Some(first) = self.held[stuck..].iter().position(seemed_idle) else { return false };
        for gap in self.held.split_off(stuck + first) {
            match self.held.last_mut() {
                Some(last)
                    if (last.pause, last.end, gap.end) == (Pause::Timer, end, end)
                        && !gap.is_reply =>
                {
                    last.absorb(&gap)
                }
                _ => self.held.push(Gap { pause: Pause::Timer, ..gap }),
            }
        }
        true
    }

    /// Lets the latest gap run on to `gap`'s end, if both are one end's wait for a timer.
    pub fn prolong_outage(&mut self, gap: Gap) {
        match self.held.last_mut() {
            Some(last) if (last.pause, last.end) == (gap.pause, gap.end) => {
                last.absorb(&gap);
                self.reached = gap.until;
            }
            _ => self.add(gap),
        }
    }
}
