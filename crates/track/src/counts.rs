//! What the tracker saw, besides flows.

use std::ops::Add;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub tcp_packets: u64,
    pub tcp_connections: u64,
    pub tcp_payload_bytes: u64,
    pub udp_packets: u64,
    /// Datagrams that belong to no flow, RTCP's aside.
    pub unrecognised_udp_packets: u64,
    pub rtcp_packets: u64,
    /// QUIC connections whose packets could not be opened.
    pub sealed_connections: u64,
    pub duplicate_packets: u64,
    /// Frames that hold several wire segments.
    pub offloaded_frames: u64,
    /// TCP packets whose options the snap length cut short.
    pub cut_option_packets: u64,
    /// Segments that were acknowledged but never captured.
    pub missed_segments: u64,
    /// TCP packets whose sequence numbers lie far outside their connection's, or that repeat
    /// data long after it closed.
    pub stray_packets: u64,
    /// Segments decided before their ACK, because a flow had too many undecided.
    pub hurried_segments: u64,
    /// Associations written out while still live, because there were too many.
    pub evicted_connections: u64,
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tcp_packets: self.tcp_packets + other.tcp_packets,
            tcp_connections: self.tcp_connections + other.tcp_connections,
            tcp_payload_bytes: self.tcp_payload_bytes + other.tcp_payload_bytes,
            udp_packets: self.udp_packets + other.udp_packets,
            unrecognised_udp_packets: self.unrecognised_udp_packets
                + other.unrecognised_udp_packets,
            rtcp_packets: self.rtcp_packets + other.rtcp_packets,
            sealed_connections: self.sealed_connections + other.sealed_connections,
            duplicate_packets: self.duplicate_packets + other.duplicate_packets,
            offloaded_frames: self.offloaded_frames + other.offloaded_frames,
            cut_option_packets: self.cut_option_packets + other.cut_option_packets,
            missed_segments: self.missed_segments + other.missed_segments,
            stray_packets: self.stray_packets + other.stray_packets,
            hurried_segments: self.hurried_segments + other.hurried_segments,
            evicted_connections: self.evicted_connections + other.evicted_connections,
        }
    }
}
