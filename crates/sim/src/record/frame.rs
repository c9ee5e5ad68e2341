//! A simulated packet as Ethernet, IPv4 and TCP headers. Checksums are left at zero.
//!
//! Flow `i` runs from 192.0.2.2 port 40000 + `i` to 198.51.100.2 (plus its `receiver_host`) port
//! 5001 + `i`. Beyond 20,000 flows the ports repeat and the sender's address counts up.

use crate::packet::{Kind, Packet, Seq};
use crate::tcp::MAX_WINDOW_BYTES;
use crate::time::Nanos;
use crate::wiring::Flow;

const PORTS_PER_HOST: u32 = 20_000;
const ETHERNET_BYTES: usize = 14;
const IP_BYTES: usize = 20;
const TCP_BYTES: usize = 20;
const TIMESTAMP_OPTION_BYTES: u32 = 12;

const SYN: u8 = 0x02;
const PSH: u8 = 0x08;
const ACK: u8 = 0x10;
const ECE: u8 = 0x40;
const CWR: u8 = 0x80;
const NOP: u8 = 1;

#[derive(Clone, Copy)]
pub struct TimestampClock {
    pub tick_ns: f64,
    pub receiver_speed: f64,
}

/// One end of a connection as it shows on the wire.
struct Host {
    mac: [u8; 6],
    address: [u8; 4],
    port: u16,
    /// Its initial sequence number, which also offsets its timestamps.
    origin: u32,
    clock_speed: f64,
}

impl Host {
    fn both(flow: &Flow, index: u32, receiver_speed: f64) -> (Self, Self) {
        let port = (index % PORTS_PER_HOST) as u16;
        // Knuth's multiplicative hash spreads the origins over the sequence space.
        let origin = |end: u32| (2 * index + end).wrapping_mul(2_654_435_761);
        let sender = Self {
            mac: [2, 0, 0, 0, 0, 1],
            address: [192, 0, 2, 2 + (index / PORTS_PER_HOST) as u8],
            port: 40_000 + port,
            origin: origin(1),
            clock_speed: 1.0,
        };
        let receiver = Self {
            mac: [2, 0, 0, 0, 0, 2],
            address: [198, 51, 100, flow.receiver_host.wrapping_add(2)],
            port: 5001 + port,
            origin: origin(2),
            clock_speed: receiver_speed,
        };
        (sender, receiver)
    }

    fn sequence(&self, segment: Seq, mss_bytes: u32) -> u32 {
        self.origin.wrapping_add(1).wrapping_add(segment.wrapping_mul(mss_bytes))
    }

    fn timestamp(&self, time: Nanos, clock: TimestampClock) -> u32 {
        self.origin.wrapping_add((time as f64 * self.clock_speed / clock.tick_ns) as u64 as u32)
    }
}

/// Replaces `frame` with the packet's headers, and returns its length on the wire.
pub fn encode(
    frame: &mut Vec<u8>,
    flow: &Flow,
    packet: &Packet,
    clock: Option<TimestampClock>,
) -> u32 {
    let speed = clock.map_or(1.0, |clock| clock.receiver_speed);
    let (sender, receiver) = Host::both(flow, packet.flow, speed);
    let (from, to) = if packet.is_reply() { (receiver, sender) } else { (sender, receiver) };
    frame.clear();
    frame.extend([to.mac, from.mac].as_flattened());
    frame.extend([0x08, 0x00]);
    let ecn = if packet.ce_marked { 0b11 } else { u8::from(packet.ecn_capable) << 1 };
    frame.extend([0x45, ecn, 0, 0]);
    frame.extend(packet.ip_id.to_be_bytes());
    frame.extend([0x40, 0, 64, 6, 0, 0]); // Don't fragment; TTL 64; TCP.
    frame.extend([from.address, to.address].as_flattened());
    push_tcp(frame, flow, packet, (&from, &to));
    push_options(frame, flow, packet, (&from, &to), clock);

    let tcp_start = ETHERNET_BYTES + IP_BYTES;
    frame[tcp_start + 12] = (((frame.len() - tcp_start) / 4) << 4) as u8;
    let wire_bytes =
        frame.len() as u32 + if packet.kind == Kind::Data { flow.mss_bytes } else { 0 };
    let ip_length = (wire_bytes - ETHERNET_BYTES as u32) as u16;
    frame[ETHERNET_BYTES + 2..][..2].copy_from_slice(&ip_length.to_be_bytes());
    wire_bytes
}

/// The window that both ends offer, and the smallest scale that expresses it.
fn window(flow: &Flow) -> (u64, u8) {
    let bytes = flow.window_bytes.unwrap_or(u64::MAX).min(MAX_WINDOW_BYTES - (1 << 14));
    (bytes, (u64::BITS - bytes.leading_zeros()).saturating_sub(16) as u8)
}

fn push_tcp(frame: &mut Vec<u8>, flow: &Flow, packet: &Packet, (from, to): (&Host, &Host)) {
    let flag = |is_set: bool, bits: u8| if is_set { bits } else { 0 };
    let at = |host: &Host, segment| host.sequence(segment, flow.mss_bytes);
    let (seq, ack, flags) = match packet.kind {
        Kind::Syn => (from.origin, 0, SYN | flag(flow.stack.ecn, ECE | CWR)),
        Kind::SynAck => (from.origin, at(to, 0), SYN | ACK | flag(flow.stack.ecn, ECE)),
        Kind::Ack => (at(from, 0), at(to, packet.seq), ACK | flag(packet.ecn_signal, ECE)),
        Kind::Data | Kind::Datagram => {
            let flags = ACK | flag(packet.push, PSH) | flag(packet.ecn_signal, CWR);
            (at(from, packet.seq), at(to, 0), flags)
        }
    };
    let (window_bytes, scale) = window(flow);
    let offered =
        if packet.is_handshake() { window_bytes } else { window_bytes.div_ceil(1 << scale) };
    let start = frame.len();
    frame.extend([from.port, to.port].map(u16::to_be_bytes).as_flattened());
    frame.extend([seq, ack].map(u32::to_be_bytes).as_flattened());
    frame.extend([0, flags]);
    frame.extend(u16::try_from(offered).unwrap_or(u16::MAX).to_be_bytes());
    frame.resize(start + TCP_BYTES, 0);
}

fn push_options(
    frame: &mut Vec<u8>,
    flow: &Flow,
    packet: &Packet,
    (from, to): (&Host, &Host),
    clock: Option<TimestampClock>,
) {
    if packet.is_handshake() {
        let mss = flow.mss_bytes + clock.map_or(0, |_| TIMESTAMP_OPTION_BYTES);
        frame.extend([2, 4]);
        frame.extend((mss as u16).to_be_bytes());
        if flow.stack.recovery.has_sack() {
            frame.extend([NOP, NOP, 4, 2]); // SACK permitted.
        }
        frame.extend([NOP, 3, 3, window(flow).1]);
    }
    if let Some(clock) = clock {
        let echo = if packet.kind == Kind::Syn { 0 } else { to.timestamp(packet.echo, clock) };
        frame.extend([NOP, NOP, 8, 10]);
        let value = from.timestamp(packet.sent_at, clock);
        frame.extend([value, echo].map(u32::to_be_bytes).as_flattened());
    }
    if packet.block_count > 0 {
        frame.extend([NOP, NOP, 5, 2 + 8 * packet.block_count]);
        for edge in packet.blocks().iter().flat_map(|block| [block.start, block.end]) {
            frame.extend(to.sequence(edge, flow.mss_bytes).to_be_bytes());
        }
    }
}
