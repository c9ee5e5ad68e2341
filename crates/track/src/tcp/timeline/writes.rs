//! What the two applications wrote, as far as the gaps between their packets show it.

use std::ops::Range;

use super::gaps::{Gap, Pause};

/// The most that a TLS alert, a heartbeat or an HTTP/2 GOAWAY takes.
pub const TOKEN_BYTES: u32 = 96;

/// Data that an application handed over at once, or in quick succession.
#[derive(Clone, Debug, Default)]
pub struct Write {
    pub end: usize,
    /// Its gaps: the travel before it, the one that it ended, and those in which it was sent.
    pub gaps: Range<usize>,
    /// When its first data passed, and its last.
    pub start_ns: i64,
    pub end_ns: i64,
    /// How long its sender had been silent by its own choice.
    pub hold_ns: i64,
    /// How much its sender had sent before.
    pub offset: u64,
    pub bytes: u64,
    /// How many writes it stands for.
    pub count: u64,
    pub is_reply: bool,
}

impl Write {
    /// Whether it is small enough to be a ping or an acknowledgement. Some requests are too.
    pub fn is_token(&self) -> bool {
        self.bytes <= TOKEN_BYTES.into()
    }
}

/// `offsets` are how much each end had sent before these gaps.
pub fn writes(gaps: &[Gap], mut offsets: [u64; 2]) -> Vec<Write> {
    let mut writes: Vec<Write> = Vec::new();
    for (index, gap) in gaps.iter().enumerate() {
        if gap.writes > 0 {
            let has_travel = index > 0 && gaps[index - 1].pause == Pause::Travel;
            let first = index - usize::from(has_travel);
            if let Some(earlier) = writes.last_mut() {
                earlier.gaps.end = first;
            }
            writes.push(Write {
                end: gap.end,
                gaps: first..gaps.len(),
                start_ns: gap.until.1,
                end_ns: gap.until.1,
                hold_ns: gap.length_ns(),
                offset: offsets[gap.end],
                bytes: 0,
                count: gap.writes.into(),
                is_reply: gap.is_reply,
            });
        }
        offsets[gap.end] += u64::from(gap.data_bytes);
        if gap.pause != Pause::Farewell
            && let Some(write) = writes.last_mut().filter(|write| write.end == gap.end)
        {
            write.bytes += u64::from(gap.data_bytes);
            write.end_ns = gap.until.1;
        }
    }
    writes
}
