//! Whether timeouts struck only segments that were too large for the path.

use super::Sent;

/// Nearly every path passes this, IPv6's least MTU less headers. Stacks that suspect a black hole
/// fall back to it, or to 1,024 or 536.
const SAFE_MSS_BYTES: u16 = 1220;
/// RFC 9293, section 3.1.
const MAX_OPTION_BYTES: u16 = 40;

/// What has been seen to get through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passage {
    pub largest_acked_bytes: u16,
    pub least_mss: Option<u16>,
}

impl Passage {
    /// The largest size known to pass a black hole. The first offloaded frames after a fallback
    /// are split by the size that vanished, so their ACKs prove nothing.
    pub fn safe_bytes(self, agreed_mss: Option<u16>) -> u16 {
        let full_bytes = agreed_mss.map_or(u16::MAX, |mss| mss.saturating_sub(MAX_OPTION_BYTES));
        let fallback = self.least_mss.filter(|_| self.largest_acked_bytes >= full_bytes);
        fallback.map_or(self.largest_acked_bytes, |mss| mss.min(self.largest_acked_bytes))
    }

    fn has_fallen_back(self) -> bool {
        self.least_mss.is_some_and(|mss| mss <= SAFE_MSS_BYTES)
    }
}

/// The segments that a timer may have fired for.
#[derive(Clone, Copy, Debug)]
pub struct Blocked {
    /// Their size, if they were seen, and were resent more than once.
    size_bytes: u16,
    had_fallen_back: bool,
}

impl Blocked {
    pub fn of(sent: &Sent, earlier_timeouts: u32) -> Self {
        let size_bytes = i64::from(sent.full_bytes).min(sent.outstanding_bytes) as u16;
        let size_bytes = if sent.is_resend && earlier_timeouts > 0 { size_bytes } else { 0 };
        Self { size_bytes, had_fallen_back: sent.passage.has_fallen_back() }
    }

    pub fn and(self, later: Self) -> Self {
        Self { size_bytes: self.size_bytes.max(later.size_bytes), ..self }
    }

    /// Nothing so large has ever passed, or the sender has since fallen back to a safe size.
    pub fn met_black_hole(&self, now: Passage) -> bool {
        (self.size_bytes > SAFE_MSS_BYTES && self.size_bytes > now.largest_acked_bytes)
            || (now.has_fallen_back() && !self.had_fallen_back)
    }
}
