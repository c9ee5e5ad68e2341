//! How large a wire segment is, so that offloaded frames can be split.
//!
//! The handshake gives only an upper bound. A tunnel, ICMP or the sender's own probing can lower
//! the size at any time, so it is measured from where the sender cuts its data.

/// Common MSS values: Ethernet for IPv4 and IPv6, jumbo frames, then PPPoE, clouds and tunnels.
const COMMON_MSS_BYTES: [u16; 14] =
    [1460, 1440, 8960, 8940, 1452, 8961, 1420, 1410, 1400, 1380, 1360, 1412, 1350, 1220];
/// Linux refuses a smaller MSS (`TCP_MIN_SND_MSS`), and it would multiply rows without bound.
const MIN_MSS_BYTES: u16 = 48;
/// The least that probing for a path's MTU falls back to: 512 bytes, less timestamps.
const LEAST_FULL_BYTES: u16 = 500;

#[derive(Clone, Copy, Debug, Default)]
pub struct SegmentSize {
    /// Without a handshake: the common MSS that an offloaded frame proved a multiple of.
    guessed_mss: Option<u16>,
    /// An MSS under the agreed one, as the sender's cuts show it.
    measured_mss: Option<u16>,
    /// The least that has been measured since the sender last used the agreed size.
    pub least_mss: Option<u16>,
    /// The most that ICMP allows.
    path_mss: Option<u16>,
    /// The greatest common divisor of the latest cuts that the present size does not explain.
    odd_cuts_bytes: u32,
    option_bytes: u16,
    /// The most that a segment could carry by the handshake alone.
    agreed_bytes: u16,
    /// The longest wire segment so far.
    pub largest_bytes: u16,
    /// The most that a segment can carry, as of the latest packet.
    pub limit_bytes: u16,
}

impl SegmentSize {
    /// The payload of each wire segment in this frame, but for the last. One that `is_cut` ends
    /// where a segment does, and not where a write or the window did.
    #[inline]
    pub fn of(&mut self, bytes: u32, is_cut: bool, option_bytes: u8, agreed: Option<u16>) -> u16 {
        self.option_bytes = option_bytes.into();
        let ethernet = COMMON_MSS_BYTES[0];
        if agreed.or(self.guessed_mss).is_none() && bytes > ethernet.into() {
            let divides = |&mss: &u16| bytes.is_multiple_of(self.room(mss).into());
            self.guessed_mss = COMMON_MSS_BYTES.into_iter().find(divides);
        }
        let mss = agreed.or(self.guessed_mss).unwrap_or(ethernet);
        let mss = self.path_mss.map_or(mss, |path_mss| path_mss.min(mss));
        // Some stacks do not take their options out of the MSS.
        self.agreed_bytes = if bytes == mss.into() { mss.max(1) } else { self.room(mss) };
        self.limit_bytes = self.measured_mss.map_or(self.agreed_bytes, |mss| self.room(mss));
        if bytes.is_multiple_of(self.limit_bytes.into()) {
            self.odd_cuts_bytes = 0;
        } else if self.is_outgrown_by(bytes) {
            (self.measured_mss, self.limit_bytes) = (None, self.agreed_bytes);
            self.least_mss.take_if(|_| bytes.is_multiple_of(self.agreed_bytes.into()));
        } else if is_cut {
            self.note_cut(bytes);
        }
        let wire_bytes = bytes.min(self.limit_bytes.into()) as u16;
        self.largest_bytes = self.largest_bytes.max(wire_bytes);
        wire_bytes
    }

    #[inline]
    fn room(&self, mss: u16) -> u16 {
        mss.saturating_sub(self.option_bytes).max(MIN_MSS_BYTES)
    }

    fn is_outgrown_by(&self, frame_bytes: u32) -> bool {
        let (limit, agreed) = (u32::from(self.limit_bytes), u32::from(self.agreed_bytes));
        (limit..=agreed).contains(&frame_bytes) || frame_bytes.is_multiple_of(agreed)
    }

    /// Takes a length that is a whole number of segments. One odd cut may be an accident;
    /// two in a row with a common measure show a new size.
    pub fn note_cut(&mut self, bytes: u32) {
        if bytes.is_multiple_of(self.limit_bytes.into()) {
            self.odd_cuts_bytes = 0;
            return;
        }
        let earlier_bytes = std::mem::replace(&mut self.odd_cuts_bytes, bytes);
        let common_bytes = crate::clock::gcd(earlier_bytes, bytes);
        let fewest = common_bytes.div_ceil(self.agreed_bytes.into());
        let mut counts = fewest..=common_bytes / u32::from(LEAST_FULL_BYTES);
        if earlier_bytes > 0
            && let Some(count) = counts.find(|&count| common_bytes.is_multiple_of(count))
        {
            self.adopt(common_bytes / count);
        }
    }

    /// Takes the number of segments that the IP ids give a frame. Returns whether it could be so.
    pub fn note_count(&mut self, frame_bytes: u32, segments: u32) -> bool {
        let fits = frame_bytes > self.limit_bytes.min(COMMON_MSS_BYTES[0]).into()
            && !frame_bytes.is_multiple_of(self.limit_bytes.into())
            && frame_bytes.is_multiple_of(segments)
            && frame_bytes / segments >= LEAST_FULL_BYTES.into();
        if fits {
            self.note_cut(frame_bytes / segments);
        }
        fits
    }

    fn adopt(&mut self, wire_bytes: u32) {
        self.limit_bytes = wire_bytes as u16;
        let mss = self.limit_bytes + self.option_bytes;
        self.measured_mss = Some(mss);
        self.least_mss = Some(self.least_mss.map_or(mss, |least| least.min(mss)));
        self.odd_cuts_bytes = 0;
    }

    pub fn lower_to(&mut self, path_mss: u16) {
        self.path_mss = Some(self.path_mss.map_or(path_mss, |known| known.min(path_mss)));
        self.measured_mss = None;
    }

    /// A sender with more to send fills its segments, so a short one marks the end of its data.
    #[inline]
    pub fn ends_write(&self, frame_bytes: u32, pushed: bool) -> bool {
        let last_bytes = (frame_bytes - 1) % u32::from(self.limit_bytes) + 1;
        last_bytes < self.limit_bytes.into() && (pushed || last_bytes < LEAST_FULL_BYTES.into())
    }

    /// The likeliest size of segments that were not seen. A flow that has shown only short ones
    /// may yet have sent full ones.
    pub fn unseen_bytes(&self) -> u16 {
        if self.largest_bytes > self.limit_bytes / 2 {
            self.largest_bytes.min(self.limit_bytes)
        } else {
            self.limit_bytes.max(MIN_MSS_BYTES)
        }
    }
}
