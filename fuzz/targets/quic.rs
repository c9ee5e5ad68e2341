//! Any bytes as the frames of opened packets. No search would find ciphertext that opens.

#![no_main]

use pathlens_capture::limits::MAX_TIME_NS;
use pathlens_capture::{Endpoint, Level, Packet, Quic, QuicEnd, Transport, Udp};
use pathlens_quic::frames::{self, Frame};
use pathlens_quic::tls::{FirstMessage, Hello};

const PACKET_SEPARATOR: u8 = 0xa5;
const LEVELS: [Level; 4] = [Level::OneRtt, Level::Initial, Level::Handshake, Level::ZeroRtt];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let endpoints = [443, 50_000].map(|port| Endpoint { port, ..Endpoint::default() });
    let (mut packets, mut time_ns, mut numbers) = (vec![], 0, [0_i64; 2]);
    let mut hellos: [FirstMessage; 2] = Default::default();
    for (frame, bytes) in (1..).zip(input.split(|&byte| byte == PACKET_SEPARATOR)) {
        // The gap before the packet is about 2 to the power of `gap_log`, in nanoseconds.
        let Some((&[kind, gap_log, step], plaintext)) = bytes.split_first_chunk() else { continue };
        let (end, level) = (usize::from(kind & 1), LEVELS[usize::from(kind >> 1 & 3)]);
        time_ns = (time_ns + (1 << (gap_log % 62))).min(MAX_TIME_NS);
        numbers[end] = (numbers[end] + i64::from(step as i8).pow(3)).max(0);
        let (src, dst, payload_bytes) = (endpoints[end], endpoints[1 - end], 8 * u32::from(kind));
        let packet = Packet { time_ns, frame, src, dst, payload_bytes, ..Packet::default() };
        let mut tell = |said| packets.push(Packet { transport: Transport::Quic(said), ..packet });
        frames::read(plaintext, 8000, |frame| match frame {
            Frame::Told(frame) => tell(Quic::Frame { level, number: numbers[end], frame }),
            Frame::Crypto { offset, data } => {
                let hello = hellos[end].add(offset, data).and_then(|bytes| Hello::parse(&bytes));
                hello.into_iter().for_each(|hello| tell(Quic::Limits(hello.limits)));
            }
            Frame::NewConnectionId(_) => {}
        });
        let quic = Some(QuicEnd { connection: 0, is_client: end == 1 });
        packets
            .push(Packet { transport: Transport::Udp(Udp { quic, ..Udp::of(bytes) }), ..packet });
    }
    pathlens_fuzz::track(packets);
});
