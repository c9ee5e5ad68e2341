//! Conversations that are nearly plausible. Random headers would never match a segment to its ACK.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use pathlens_capture::limits::MAX_TIME_NS;
use pathlens_capture::{Address, Ecn, Endpoint, Packet, Tcp, TcpFlags, Transport, Udp};

const SEGMENT_BYTES: i64 = 1448;

/// A number that is usually a few units from the last one, and sometimes anything.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Change {
    None,
    One,
    Few(i8),
    Any(i32),
}

impl Change {
    fn of(self, unit: i64) -> i64 {
        match self {
            Self::None => 0,
            Self::One => unit,
            Self::Few(units) => i64::from(units % 8) * unit,
            Self::Any(change) => change.into(),
        }
    }

    fn apply(self, value: u32, unit: i64) -> u32 {
        value.wrapping_add(self.of(unit) as u32)
    }
}

#[derive(Arbitrary, Debug)]
struct Step {
    from_server: bool,
    /// The gap before the packet is about 2 to this power, in nanoseconds.
    gap_log: u8,
    payload: Change,
    ip_id: Change,
    ce_marked: bool,
    body: Body,
}

#[derive(Arbitrary, Debug)]
enum Body {
    Tcp(Header),
    Udp([u8; 16]),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Header {
    flags: Option<u16>,
    seq: Change,
    ack: Change,
    window: u16,
    timestamps: Option<(Change, Change)>,
    sacks: [Option<(Change, Change)>; 2],
    /// The MSS and the window scale.
    offers: Option<(u16, u8)>,
}

/// The latest values that one end sent.
#[derive(Clone, Copy, Default)]
struct End {
    seq: u32,
    ack: u32,
    tsval: u32,
    ip_id: u32,
}

fn tcp(header: Header, own: &mut End, peer: End) -> Tcp {
    let Header { flags, seq, ack, window, timestamps, sacks, offers } = header;
    let flags = flags.map_or(TcpFlags::ACK, TcpFlags::from_bits_retain);
    (own.seq, own.ack) = (seq.apply(own.seq, SEGMENT_BYTES), ack.apply(own.ack, SEGMENT_BYTES));
    let mut tcp = Tcp {
        // A SYN takes the number before the first byte.
        seq: own.seq.wrapping_sub(flags.contains(TcpFlags::SYN).into()),
        ack: own.ack,
        flags,
        window,
        mss: offers.map(|offer| offer.0),
        window_scale: offers.map(|offer| offer.1),
        sack_permitted: offers.is_some(),
        ..Tcp::default()
    };
    if let Some((tsval, tsecr)) = timestamps {
        own.tsval = tsval.apply(own.tsval, 10);
        (tcp.timestamps, tcp.option_bytes) = (Some((own.tsval, tsecr.apply(peer.tsval, -10))), 12);
    }
    for (left, length) in sacks.into_iter().flatten() {
        let left = left.apply(own.ack, SEGMENT_BYTES);
        tcp.sack_blocks[usize::from(tcp.sack_count)] = (left, length.apply(left, SEGMENT_BYTES));
        tcp.sack_count += 1;
    }
    tcp
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let endpoints =
        [1, 2].map(|host| Endpoint { address: Address::v4([192, 0, 2, host]), port: 5001 });
    let (mut ends, mut time_ns) = ([End::default(); 2], 0);
    pathlens_fuzz::track(steps.iter().zip(1..).map(|(step, frame)| {
        let (own, peer) = (usize::from(step.from_server), usize::from(!step.from_server));
        time_ns = (time_ns + (1 << (step.gap_log % 62))).min(MAX_TIME_NS);
        ends[own].ip_id = step.ip_id.apply(ends[own].ip_id, 1);
        let peer_end = ends[peer];
        Packet {
            time_ns,
            frame,
            src: endpoints[own],
            dst: endpoints[peer],
            ip_id: Some(ends[own].ip_id as u16),
            ecn: if step.ce_marked { Ecn::CongestionExperienced } else { Ecn::Capable },
            dscp: 0,
            ttl: 64,
            payload_bytes: step.payload.of(SEGMENT_BYTES).unsigned_abs() as u32 % (1 << 17),
            transport: match step.body {
                Body::Tcp(header) => Transport::Tcp(tcp(header, &mut ends[own], peer_end)),
                Body::Udp(head) => Transport::Udp(Udp::of(&head)),
            },
        }
    }));
});
