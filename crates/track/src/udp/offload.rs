//! How many datagrams a frame holds. With GSO or GRO it holds several of one size.

/// The most payload that one Ethernet frame carries over IPv4.
const ETHERNET_PAYLOAD_BYTES: u32 = 1472;
/// Linux's `UDP_MAX_SEGMENTS`.
const MAX_DATAGRAMS: i64 = 128;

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

    /// For datagrams without a counter.
    pub fn learn_if_single(&mut self, frame_bytes: u32) {
        self.learn(frame_bytes, (frame_bytes <= ETHERNET_PAYLOAD_BYTES).into());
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
