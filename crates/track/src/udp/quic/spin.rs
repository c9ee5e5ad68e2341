//! Round trips from the spin bit (RFC 9312, section 3.8.2).

/// A spinning bit flips in each direction by turns. Of a random one's flips, about half do.
const MIN_ORDERLY_SHARE: f64 = 0.8;
const MIN_FLIPS: u32 = 4;
/// With one direction only: a random bit flips on every second packet, a spinning one less often.
const MIN_PACKETS_PER_FLIP: u32 = 4;
/// A flip within this part of a round trip after the last is a packet that the last overtook.
const STRAGGLER_DIVISOR: i64 = 4;
const SPIN_BIT: u8 = 0x20;

/// The bit of one direction.
#[derive(Debug, Default)]
pub struct Spin {
    rtt_ns: Option<i64>,
    bit: Option<bool>,
    flipped_ns: Option<i64>,
    packets_since_flip: u32,
    peer_flips_since: u32,
    flips: u32,
    orderly_flips: u32,
}

impl Spin {
    /// The round trip that ends with this short header, if it flips the bit in turn.
    pub fn on_header(
        &mut self,
        first_byte: u8,
        time_ns: i64,
        handshake_rtt_ns: Option<i64>,
        peer: &mut Self,
    ) -> Option<i64> {
        let bit = first_byte & SPIN_BIT != 0;
        self.packets_since_flip = self.packets_since_flip.saturating_add(1);
        if *self.bit.get_or_insert(bit) == bit {
            return None;
        }
        let known = self.flipped_ns.zip(self.rtt_ns.or(handshake_rtt_ns));
        if known
            .is_some_and(|(flipped_ns, rtt_ns)| time_ns - flipped_ns < rtt_ns / STRAGGLER_DIVISOR)
        {
            // It still counts against the bit: a random one flips this soon all the time.
            self.flips = self.flips.saturating_add(1);
            return None;
        }
        self.bit = Some(bit);
        peer.peer_flips_since = peer.peer_flips_since.saturating_add(1);
        let is_orderly = match peer.bit {
            Some(_) => self.peer_flips_since == 1,
            None => self.packets_since_flip >= MIN_PACKETS_PER_FLIP,
        };
        (self.packets_since_flip, self.peer_flips_since) = (0, 0);
        let rtt_ns = time_ns - self.flipped_ns.replace(time_ns)?;
        self.flips = self.flips.saturating_add(1);
        self.orderly_flips = self.orderly_flips.saturating_add(is_orderly.into());
        let sample_ns = (is_orderly && rtt_ns > 0).then_some(rtt_ns);
        self.rtt_ns = [self.rtt_ns, sample_ns].into_iter().flatten().min();
        sample_ns
    }

    pub fn is_spinning(&self) -> bool {
        self.flips >= MIN_FLIPS
            && f64::from(self.orderly_flips) >= MIN_ORDERLY_SHARE * f64::from(self.flips)
    }
}
