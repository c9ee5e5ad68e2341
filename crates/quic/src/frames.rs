//! The frames of an opened packet (RFC 9000, section 19; RFC 9221).

use pathlens_capture::QuicFrame;

use crate::wire::Wire;

/// The largest offset and packet number.
pub const MAX_VARINT: i64 = (1 << 62) - 1;
/// No ACK is held for an hour.
pub const MAX_ACK_DELAY_NS: i64 = 3_600_000_000_000;

pub enum Frame<'a> {
    /// One that the tracker is told of.
    Told(QuicFrame),
    Crypto {
        offset: i64,
        data: &'a [u8],
    },
    NewConnectionId(&'a [u8]),
}

/// Frames have no common length field, so one of an unknown type hides those behind it.
pub fn read<'a>(frames: &'a [u8], ack_delay_unit_ns: i64, mut take: impl FnMut(Frame<'a>)) {
    let mut wire = Wire(frames);
    loop {
        let frame = next(&mut wire, ack_delay_unit_ns, &mut take);
        if frame.is_none() {
            return take(Frame::Told(QuicFrame::Control));
        }
        if wire.0.is_empty() {
            return;
        }
    }
}

fn next<'a>(
    wire: &mut Wire<'a>,
    ack_delay_unit_ns: i64,
    take: &mut impl FnMut(Frame<'a>),
) -> Option<()> {
    let kind = wire.varint()?;
    let frame = match kind {
        0x00 => {
            wire.bytes(wire.0.iter().take_while(|&&byte| byte == 0).count())?;
            QuicFrame::Padding
        }
        0x01 => QuicFrame::Ping,
        0x02 | 0x03 => return ack(wire, kind == 0x03, ack_delay_unit_ns, take),
        0x04 => {
            let id = wire.varint()?;
            skip_varints(wire, 2)?;
            QuicFrame::ResetStream { id }
        }
        0x06 => {
            take(Frame::Crypto { offset: wire.varint()?, data: wire.varint_vector()? });
            QuicFrame::Control
        }
        // NEW_TOKEN.
        0x07 => wire.varint_vector().and(Some(QuicFrame::Control))?,
        0x08..=0x0f => {
            let id = wire.varint()?;
            let offset = if kind & 0x04 == 0 { 0 } else { wire.varint()? };
            let bytes = data_bytes(wire, kind & 0x02 != 0)?;
            QuicFrame::Stream { id, offset, bytes, is_last: kind & 0x01 != 0 }
        }
        0x10 => QuicFrame::MaxData { stream: None, bytes: wire.varint()? },
        0x11 => QuicFrame::MaxData { stream: Some(wire.varint()?), bytes: wire.varint()? },
        0x18 => {
            skip_varints(wire, 2)?;
            take(Frame::NewConnectionId(wire.vector(1)?));
            let _reset_token = wire.bytes(16)?;
            QuicFrame::Control
        }
        // PATH_CHALLENGE and PATH_RESPONSE.
        0x1a | 0x1b => wire.bytes(8).and(Some(QuicFrame::Control))?,
        0x1c | 0x1d => {
            let transport_error = Some(wire.varint()?).filter(|_| kind == 0x1c);
            skip_varints(wire, transport_error.is_some().into())?;
            let _reason = wire.varint_vector()?;
            QuicFrame::Close { transport_error }
        }
        0x30 | 0x31 => QuicFrame::Datagram { bytes: data_bytes(wire, kind == 0x31)? },
        _ => {
            skip_varints(wire, varints_in(kind)?)?;
            QuicFrame::Control
        }
    };
    take(Frame::Told(frame));
    Some(())
}

/// Of the frames that hold nothing else, and nothing of use.
fn varints_in(kind: i64) -> Option<usize> {
    match kind {
        // HANDSHAKE_DONE and IMMEDIATE_ACK.
        0x1e | 0x1f => Some(0),
        // MAX_STREAMS, DATA_BLOCKED, STREAMS_BLOCKED and RETIRE_CONNECTION_ID.
        0x12..=0x14 | 0x16 | 0x17 | 0x19 => Some(1),
        // STOP_SENDING and STREAM_DATA_BLOCKED.
        0x05 | 0x15 => Some(2),
        // RESET_STREAM_AT and ACK_FREQUENCY.
        0x24 | 0xaf => Some(4),
        _ => None,
    }
}

fn skip_varints(wire: &mut Wire, count: usize) -> Option<()> {
    (0..count).try_for_each(|_| wire.varint().map(drop))
}

/// Data without a length takes the rest of its packet.
fn data_bytes(wire: &mut Wire, has_length: bool) -> Option<u16> {
    let data = if has_length { wire.varint_vector() } else { wire.bytes(wire.0.len()) };
    data?.len().try_into().ok()
}

fn ack<'a>(
    wire: &mut Wire<'a>,
    has_counts: bool,
    delay_unit_ns: i64,
    take: &mut impl FnMut(Frame<'a>),
) -> Option<()> {
    let below = |number: i64, distance: i64| Some(number - distance).filter(|&number| number >= 0);
    let (last, delay, further_ranges) = (wire.varint()?, wire.varint()?, wire.varint()?);
    let mut first = below(last, wire.varint()?)?;
    let mut ranges = *wire;
    skip_varints(wire, usize::try_from(further_ranges).ok()?.checked_mul(2)?)?;
    let mut marks = None;
    if has_counts {
        skip_varints(wire, 2)?;
        marks = Some(wire.varint()?);
    }
    let delay_ns = delay.saturating_mul(delay_unit_ns).min(MAX_ACK_DELAY_NS);
    take(Frame::Told(QuicFrame::Ack { first, last, delay_ns, marks }));
    for _ in 0..further_ranges {
        let last = below(first, ranges.varint()? + 2)?;
        first = below(last, ranges.varint()?)?;
        take(Frame::Told(QuicFrame::AckRange { first, last }));
    }
    Some(())
}
