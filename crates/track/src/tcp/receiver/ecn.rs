//! Congestion marks, as the receiver's ACKs echo them.

use pathlens_capture::{Tcp, TcpFlags};

use crate::Marks;
use crate::tcp::handshake::ECN_FLAGS;
use crate::tcp::scoreboard::{RowId, Rows};

/// Accurate ECN's counter of marked packets has three bits, and starts at 5 (RFC 9768, 3.2).
const ACE_START: u16 = 5;
const ACE_MODULUS: u16 = 8;

#[derive(Debug, Default)]
pub struct Echoes {
    /// Marks have been seen on the data itself, so their echoes add nothing.
    pub is_redundant: bool,
    /// The flags are a counter. Without the handshake, only the AE flag shows that.
    is_accurate: bool,
    counter: Option<u16>,
    is_echoing: bool,
}

impl Echoes {
    pub fn new(is_accurate: bool) -> Self {
        Self { is_accurate, counter: is_accurate.then_some(ACE_START), ..Self::default() }
    }

    /// Marks the segment that triggered this ACK, and as many before it as the counter asks.
    #[inline]
    pub fn on_ack(&mut self, tcp: &Tcp, trigger: Option<RowId>, rows: &mut Rows) {
        if self.is_redundant || tcp.flags.contains(TcpFlags::SYN) {
            return;
        }
        self.is_accurate |= tcp.flags.contains(TcpFlags::AE);
        let echoes = tcp.flags.contains(TcpFlags::ECE);
        self.is_echoing &= echoes;
        // An echo waits for an ACK that names a segment.
        let Some(trigger) = trigger else { return };
        let marked = if self.is_accurate {
            let counter = (tcp.flags & ECN_FLAGS).bits() / TcpFlags::ECE.bits();
            self.counter.replace(counter).map_or(0, |last| counter.wrapping_sub(last) % ACE_MODULUS)
        } else {
            u16::from(echoes && !std::mem::replace(&mut self.is_echoing, true))
        };
        let mut earlier = (0..=trigger).rev().take(ACE_MODULUS.into());
        for _ in 0..marked {
            let unmarked =
                |&id: &RowId| rows.get(id).is_some_and(|it| !it.segment.is(Marks::CE_MARKED));
            if let Some(row) = earlier.find(unmarked).and_then(|id| rows.get_mut(id)) {
                row.segment.marks |= Marks::CE_MARKED;
            }
        }
    }
}
