//! The TCP header (RFC 9293) and the options that bear on loss and delay.

use super::cursor::{Cursor, be16, be32, field};
use super::{Ip, Ports, Skip};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Mptcp, Tcp, TcpFlags, Transport};

const FIXED_BYTES: usize = 20;
/// Up to the window. A snap length may cut the checksum and urgent pointer at no cost to us.
const NEEDED_BYTES: usize = 16;

/// More than the padding, checksums and timestamps that links and taps append to a frame.
const MAX_TRAILER_BYTES: usize = 256;

const END: u8 = 0;
const NOP: u8 = 1;
const MSS: u8 = 2;
const WINDOW_SCALE: u8 = 3;
const SACK_PERMITTED: u8 = 4;
const SACK: u8 = 5;
const TIMESTAMPS: u8 = 8;
const MPTCP: u8 = 30;

/// Fills in `transport`. Returns the ports and the payload.
#[inline(always)]
pub fn segment<'a>(
    rest: Cursor<'a>,
    ip: &Ip,
    transport: &mut Transport,
) -> Result<(Ports, Cursor<'a>), Skip> {
    let header = rest.peek::<NEEDED_BYTES>("TCP")?;
    let header_bytes = usize::from(header[12] >> 4) * 4;
    if header_bytes < FIXED_BYTES || header_bytes > rest.wire_bytes {
        return Err(Skip::Malformed("TCP"));
    }
    let options = rest.data.get(FIXED_BYTES..header_bytes.min(rest.data.len())).unwrap_or_default();
    let flags = TcpFlags::from_bits_truncate(be16(header, 12));
    *transport = Transport::Tcp(Tcp {
        seq: be32(header, 4),
        ack: be32(header, 8),
        flags,
        window: be16(header, 14),
        option_bytes: (header_bytes - FIXED_BYTES) as u8,
        options_cut: options.len() < header_bytes - FIXED_BYTES,
        ..Tcp::default()
    });
    if let Transport::Tcp(tcp) = transport {
        read_options(options, tcp);
    }
    // Tools that strip a SYN's options may leave its IP length. That is no Fast Open payload.
    let phantom_bytes = if flags.contains(TcpFlags::SYN) { ip.excess_bytes } else { 0 };
    let stated_bytes = (rest.wire_bytes - header_bytes).saturating_sub(phantom_bytes);
    let wire_bytes = stated_bytes + unstated_bytes(stated_bytes, ip.surplus_bytes);
    let data = rest.data.get(header_bytes..).unwrap_or_default();
    Ok((Ports::of(header), Cursor { data: &data[..data.len().min(wire_bytes)], wire_bytes }))
}

/// With Linux's partial offload, the lengths describe one segment of a frame that holds several.
#[inline]
fn unstated_bytes(segment_bytes: usize, surplus_bytes: usize) -> usize {
    let is_offload = segment_bytes > MAX_TRAILER_BYTES
        && (segment_bytes..=MAX_RECORD_BYTES).contains(&surplus_bytes)
        && surplus_bytes.is_multiple_of(segment_bytes);
    if is_offload { surplus_bytes } else { 0 }
}

/// Keeps whatever precedes a cut or an impossible length.
#[inline(always)]
fn read_options(mut options: &[u8], tcp: &mut Tcp) {
    // Nearly every packet of a modern connection starts with this (RFC 7323, appendix A).
    if let Some(([NOP, NOP, TIMESTAMPS, 10, value @ ..], rest)) = options.split_first_chunk::<12>()
    {
        (tcp.timestamps, options) = (Some(pair(value)), rest);
    }
    loop {
        options = match *options {
            [NOP, NOP, ref rest @ ..] | [NOP, ref rest @ ..] => rest,
            [kind, length @ 2..=u8::MAX, ref rest @ ..] if kind != END => {
                let value_bytes = usize::from(length - 2);
                if value_bytes > rest.len() && !tcp.options_cut {
                    return;
                }
                let (value, rest) = rest.split_at(value_bytes.min(rest.len()));
                read_option(kind, value, tcp);
                rest
            }
            _ => return,
        };
    }
}

fn read_option(kind: u8, value: &[u8], tcp: &mut Tcp) {
    match (kind, value.len()) {
        (MSS, 2) => tcp.mss = Some(be16(value, 0)),
        (WINDOW_SCALE, 1) => tcp.window_scale = Some(value[0]),
        (SACK_PERMITTED, 0) => tcp.sack_permitted = true,
        (TIMESTAMPS, 8) => tcp.timestamps = Some(pair(value)),
        (SACK, _) => {
            let free = &mut tcp.sack_blocks[usize::from(tcp.sack_count)..];
            for (block, edges) in free.iter_mut().zip(value.chunks_exact(8)) {
                *block = pair(edges);
                tcp.sack_count += 1;
            }
        }
        (MPTCP, 1..) => tcp.mptcp = mptcp(value, tcp.flags).or(tcp.mptcp),
        _ => {}
    }
}

fn mptcp(value: &[u8], flags: TcpFlags) -> Option<Mptcp> {
    const MP_CAPABLE: u8 = 0;
    const MP_JOIN: u8 = 1;

    let opens = flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN;
    match (value[0] >> 4, value.len()) {
        (MP_CAPABLE, 10..) => {
            Some(Mptcp::Capable { version: value[0] & 0x0f, key: field(value, 2) })
        }
        (MP_JOIN, 6..) if opens => Some(Mptcp::Join { token: be32(value, 2) }),
        _ => None,
    }
}

#[inline]
fn pair(value: &[u8]) -> (u32, u32) {
    (be32(value, 0), be32(value, 4))
}
