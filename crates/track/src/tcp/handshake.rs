//! What the two SYNs settle.

use pathlens_capture::{Packet, Tcp, TcpFlags};

use crate::least::Least;

/// RFC 7323, section 2.3.
pub const MAX_WINDOW_SCALE: u8 = 14;
/// The flags that negotiate ECN, and then carry Accurate ECN's counter.
pub const ECN_FLAGS: TcpFlags = TcpFlags::AE.union(TcpFlags::CWR).union(TcpFlags::ECE);

#[derive(Clone, Copy, Debug)]
pub struct Syn {
    pub seq: u32,
    /// The sequence number of the SYN that a SYN-ACK answers.
    pub answers: Option<u32>,
    pub latest_ns: i64,
    pub repeated: bool,
    /// The time until the other side acknowledged it, unless it was sent twice.
    pub rtt_ns: Option<i64>,
    mss: Option<u16>,
    /// Unknown if the options were cut before it; `Some(None)` if it was not offered.
    pub window_scale: Option<Option<u8>>,
    sack_permitted: Option<bool>,
    ecn_flags: TcpFlags,
    ip_id: Option<u16>,
}

impl Syn {
    pub fn new(packet: &Packet, tcp: &Tcp) -> Self {
        Self {
            seq: tcp.seq,
            answers: tcp.flags.contains(TcpFlags::ACK).then(|| tcp.ack.wrapping_sub(1)),
            latest_ns: packet.time_ns,
            repeated: false,
            rtt_ns: None,
            mss: tcp.mss,
            window_scale: (tcp.window_scale.is_some() || !tcp.options_cut)
                .then_some(tcp.window_scale),
            sack_permitted: (tcp.sack_permitted || !tcp.options_cut).then_some(tcp.sack_permitted),
            ecn_flags: tcp.flags & ECN_FLAGS,
            ip_id: packet.ip_id,
        }
    }

    /// A SYN-ACK accepts with CWR or AE. All three flags are a broken stack's echo (RFC 9768, 3.1).
    fn accepts_accurate_ecn(&self) -> bool {
        self.ecn_flags.intersects(TcpFlags::AE | TcpFlags::CWR) && self.ecn_flags != ECN_FLAGS
    }
}

/// What the SYNs settled for one direction's data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handshake {
    pub seen: bool,
    pub mss: Option<u16>,
    pub window_scale: Option<u8>,
    pub sack: Option<bool>,
    pub accurate_ecn: bool,
    /// Linux gives a SYN-ACK the IP id 0, and then counts for this connection alone.
    pub has_own_ip_ids: bool,
    /// From the capture point to the receiver and back.
    pub downstream_rtt: Least,
    /// From the capture point to the sender and back.
    pub upstream_rtt: Least,
}

impl Handshake {
    /// For the data of the side that sent `own`.
    pub fn agreed(own: Option<Syn>, peer: Option<Syn>) -> Self {
        let syns = || own.iter().chain(&peer);
        let scaling_refused = syns().any(|syn| syn.window_scale == Some(None));
        let sack_refused = syns().any(|syn| syn.sack_permitted == Some(false));
        let answer = syns().find(|syn| syn.answers.is_some());
        Self {
            seen: syns().next().is_some(),
            mss: syns().filter_map(|syn| syn.mss).min(),
            window_scale: if scaling_refused {
                Some(0)
            } else {
                peer.and_then(|syn| syn.window_scale?).map(|scale| scale.min(MAX_WINDOW_SCALE))
            },
            sack: if sack_refused { Some(false) } else { answer.and_then(|it| it.sack_permitted) },
            accurate_ecn: answer.is_some_and(Syn::accepts_accurate_ecn),
            has_own_ip_ids: own.is_some_and(|syn| syn.answers.is_some() && syn.ip_id == Some(0)),
            downstream_rtt: own.and_then(|syn| syn.rtt_ns).into(),
            upstream_rtt: peer.and_then(|syn| syn.rtt_ns).into(),
        }
    }

    #[inline]
    pub fn rtt_ns(&self) -> Option<i64> {
        Some(self.downstream_rtt.ns()? + self.upstream_rtt.ns()?)
    }

    #[inline]
    pub fn window_bytes(&self, window: u16, on_syn: bool) -> Option<u32> {
        let scale = if on_syn || window == 0 { 0 } else { self.window_scale? };
        Some(u32::from(window) << scale)
    }
}
