/// One record of a capture file, still undecoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Nanoseconds since the Unix epoch.
    pub time_ns: i64,
    /// A `LINKTYPE_` number, which says what header `data` starts with.
    pub link_type: u32,
    /// The frame's length before the snap length cut it.
    pub wire_bytes: u32,
    pub data: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn new(time_ns: i64, link_type: u32, wire_bytes: u32, data: &'a [u8]) -> Self {
        Self { time_ns, link_type, wire_bytes, data }
    }
}

/// The `LINKTYPE_` numbers that file formats and tunnels refer to.
pub mod link_type {
    pub const ETHERNET: u32 = 1;
    pub const TOKEN_RING: u32 = 6;
    pub const PPP: u32 = 9;
    pub const FDDI: u32 = 10;
    pub const PPP_HDLC: u32 = 50;
    pub const ATM_RFC1483: u32 = 100;
    pub const RAW: u32 = 101;
    pub const IEEE802_11: u32 = 105;
    pub const LINUX_SLL: u32 = 113;
    pub const PFLOG: u32 = 117;
    pub const PRISM: u32 = 119;
    pub const SUNATM: u32 = 123;
    pub const RADIOTAP: u32 = 127;
    pub const ERF: u32 = 197;
    pub const IPNET: u32 = 226;
    pub const IPOIB: u32 = 242;
    /// Ours, for records that take a frame number in Wireshark but hold no network packet.
    pub const NOT_A_PACKET: u32 = u32::MAX;
}
