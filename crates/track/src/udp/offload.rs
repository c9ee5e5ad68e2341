//! How many datagrams a frame holds. With GSO or GRO it holds several of one size.

/// The most payload that one Ethernet frame carries over IPv4.
const ETHERNET_PAYLOAD_BYTES: u32 = 1472;
/// Linux's `UDP_MAX_SEGMENTS`.
const MAX_DATAGRAMS: i64 = 128;
/// Every path carries QUIC datagrams of this size (RFC 9000, section 14).
const LEAST_FULL_BYTES: u32 = 1200;

/// The largest size that datagrams are known to have had. Loss can only suggest smaller ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct DatagramSize(u32);

impl DatagramSize {
    /// The size that a frame's datagrams have, if the counter advances by `step` across it.
    pub fn implied(frame_bytes: u32, step: i64) -> Option<u32> {
        let may_be_joined = frame_bytes > ETHERNET_PAYLOAD_BYTES
            && (2..=MAX_DATAGRAMS).contains(&step)
            && frame_bytes.is_multiple_of(step as u32);
        (step == 1 || may_be_joined).then(|| frame_bytes / step as u32)
    }

    pub fn learn(&mut self, frame_bytes: u32, step: i64) {
        self.0 = self.0.max(Self::implied(frame_bytes, step).unwrap_or(0));
    }

    /// The length of each datagram. Unless they all have `one_size`, a small frame is just one.
    pub fn split(self, frame_bytes: u32, one_size: bool) -> impl ExactSizeIterator<Item = u16> {
        let count = frame_bytes.div_ceil(self.0.max(1));
        let is_joined = (frame_bytes > ETHERNET_PAYLOAD_BYTES
            || (one_size && frame_bytes.is_multiple_of(self.0)))
            && (2..=MAX_DATAGRAMS).contains(&count.into());
        let (count, each) = if is_joined { (count, self.0) } else { (1, frame_bytes) };
        (0..count)
            .map(move |index| each.min(frame_bytes - index * each).try_into().unwrap_or(u16::MAX))
    }
}

/// The sizes of QUIC's full datagrams, for frames that were not captured whole. A sender's probes of
/// the path's MTU are larger than its data for a while, and a small frame may hold two datagrams.
#[derive(Clone, Copy, Debug, Default)]
pub struct SeenSizes {
    /// Latest first.
    singles: [u32; 8],
    /// The latest that divided a frame evenly.
    proven: Option<u32>,
}

impl SeenSizes {
    /// The likeliest size of a frame's datagrams.
    pub fn of(&mut self, frame_bytes: u32) -> DatagramSize {
        if frame_bytes > ETHERNET_PAYLOAD_BYTES {
            let mut known = self.proven.into_iter().chain(self.singles).chain([LEAST_FULL_BYTES]);
            self.proven = known.find(|&bytes| frame_bytes.is_multiple_of(bytes)).or(self.proven);
        } else if frame_bytes >= LEAST_FULL_BYTES && !self.singles.contains(&frame_bytes) {
            self.singles.rotate_right(1);
            self.singles[0] = frame_bytes;
        }
        DatagramSize(self.proven.unwrap_or(self.singles[0]))
    }
}
