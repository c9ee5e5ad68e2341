//! How large a wire segment is, so that offloaded frames can be split.

/// Common MSS values: Ethernet for IPv4 and IPv6, jumbo frames, then PPPoE, clouds and tunnels.
const COMMON_MSS_BYTES: [u16; 14] =
    [1460, 1440, 8960, 8940, 1452, 8961, 1420, 1410, 1400, 1380, 1360, 1412, 1350, 1220];
/// Linux refuses a smaller MSS (`TCP_MIN_SND_MSS`), and it would multiply rows without bound.
const MIN_MSS_BYTES: u16 = 48;

#[derive(Clone, Copy, Debug, Default)]
pub struct SegmentSize {
    /// Without a handshake: the common MSS that an offloaded frame proved a multiple of.
    guessed_mss: Option<u16>,
    /// The longest wire segment so far.
    pub largest_bytes: u16,
    /// The most that a segment could carry, as of the latest packet.
    pub limit_bytes: u16,
}

impl SegmentSize {
    /// The payload of each wire segment in this frame, but for the last.
    #[inline]
    pub fn of(&mut self, payload_bytes: u32, option_bytes: u8, agreed_mss: Option<u16>) -> u16 {
        let room = |mss: u16| mss.saturating_sub(option_bytes.into()).max(MIN_MSS_BYTES);
        let ethernet = COMMON_MSS_BYTES[0];
        if agreed_mss.or(self.guessed_mss).is_none() && payload_bytes > ethernet.into() {
            let divides = |&mss: &u16| payload_bytes.is_multiple_of(room(mss).into());
            self.guessed_mss = COMMON_MSS_BYTES.into_iter().find(divides);
        }
        let mss = agreed_mss.or(self.guessed_mss).unwrap_or(ethernet);
        // Some stacks do not take their options out of the MSS.
        self.limit_bytes = if payload_bytes == mss.into() { mss.max(1) } else { room(mss) };
        let bytes = payload_bytes.min(self.limit_bytes.into()) as u16;
        self.largest_bytes = self.largest_bytes.max(bytes);
        bytes
    }

    /// The likeliest size of segments that were not seen. A flow that has shown only short ones
    /// may yet have sent full ones.
    pub fn unseen_bytes(&self) -> u16 {
        if self.largest_bytes > self.limit_bytes / 2 {
            self.largest_bytes
        } else {
            self.limit_bytes.max(MIN_MSS_BYTES)
        }
    }
}
