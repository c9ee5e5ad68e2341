//! The data of QUIC's events (draft-ietf-quic-qlog-quic-events), under the names of every draft.

use std::net::IpAddr;

use pathlens_capture::{Address, Endpoint, FlowLimits, Level, QuicFrame};
use serde_json::Value;

use crate::frames::{MAX_ACK_DELAY_NS, MAX_VARINT};

/// The names of the transport errors that tell how a handshake ended (RFC 9000, section 20.1).
const ERROR_CODES: [(&str, i64); 3] =
    [("no_error", 0), ("connection_refused", 2), ("crypto_error", 0x100)];
/// INTERNAL_ERROR stands for any other.
const OTHER_ERROR: i64 = 1;

/// Early drafts wrote numbers as strings.
pub fn real(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|real| real.is_finite())
}

pub fn whole(value: &Value) -> Option<i64> {
    let whole =
        value.as_i64().or_else(|| Some(real(value).filter(|real| real.fract() == 0.0)? as i64));
    whole.filter(|whole| (0..=MAX_VARINT).contains(whole))
}

/// The first of these fields that holds a whole number.
fn first_whole<const N: usize>(fields: [&Value; N]) -> Option<i64> {
    fields.into_iter().find_map(whole)
}

pub fn level(packet: &Value) -> Option<Level> {
    let kind = packet["header"]["packet_type"].as_str().or(packet["packet_type"].as_str())?;
    match kind.to_ascii_lowercase().as_str() {
        "initial" => Some(Level::Initial),
        "0rtt" | "zerortt" => Some(Level::ZeroRtt),
        "handshake" => Some(Level::Handshake),
        "1rtt" | "onertt" => Some(Level::OneRtt),
        _ => None,
    }
}

pub fn packet_bytes(packet: &Value) -> Option<u16> {
    let (raw, header) = (&packet["raw"], &packet["header"]);
    first_whole([&raw["length"], &header["packet_size"], &header["length"]])?.try_into().ok()
}

/// `unit_ns` is that of the trace's times.
pub fn frame(frame: &Value, unit_ns: f64, take: &mut impl FnMut(QuicFrame)) -> Option<()> {
    let id = || first_whole([&frame["stream_id"], &frame["id"]]);
    let bytes = || {
        let lengths = [&frame["length"], &frame["raw"]["payload_length"], &frame["raw"]["length"]];
        u16::try_from(first_whole(lengths)?).ok()
    };
    let maximum = || whole(&frame["maximum"]);
    let told = match frame["frame_type"].as_str()? {
        "ack" => return ack(frame, unit_ns, take),
        "stream" => QuicFrame::Stream {
            id: id()?,
            offset: whole(&frame["offset"]).unwrap_or(0),
            bytes: bytes().unwrap_or(0),
            is_last: frame["fin"] == true,
        },
        "reset_stream" => QuicFrame::ResetStream { id: id()? },
        "datagram" => QuicFrame::Datagram { bytes: bytes()? },
        "max_data" => QuicFrame::MaxData { stream: None, bytes: maximum()? },
        "max_stream_data" => QuicFrame::MaxData { stream: Some(id()?), bytes: maximum()? },
        "connection_close" => QuicFrame::Close { transport_error: transport_error(frame) },
        "ping" => QuicFrame::Ping,
        "padding" => QuicFrame::Padding,
        _ => QuicFrame::Control,
    };
    take(told);
    Some(())
}

fn ack(frame: &Value, unit_ns: f64, take: &mut impl FnMut(QuicFrame)) -> Option<()> {
    let range = |range: &Value| {
        let first = first_whole([&range[0], range])?;
        let last = whole(&range[1]).unwrap_or(first);
        Some((first.min(last), first.max(last)))
    };
    let mut ranges: Vec<_> = frame["acked_ranges"].as_array()?.iter().filter_map(range).collect();
    ranges.sort_unstable();
    let (first, last) = ranges.pop()?;
    let delay_ns =
        ((real(&frame["ack_delay"]).unwrap_or(0.0) * unit_ns) as i64).clamp(0, MAX_ACK_DELAY_NS);
    take(QuicFrame::Ack { first, last, delay_ns, marks: whole(&frame["ce"]) });
    ranges.into_iter().rev().for_each(|(first, last)| take(QuicFrame::AckRange { first, last }));
    Some(())
}

fn transport_error(frame: &Value) -> Option<i64> {
    let by_name = || {
        let name = frame["error_code"].as_str().or(frame["error"].as_str()).unwrap_or("no_error");
        ERROR_CODES
            .iter()
            .find(|(known, _)| name.starts_with(known))
            .map_or(OTHER_ERROR, |known| known.1)
    };
    let code =
        first_whole([&frame["raw_error_code"], &frame["error_code"]]).unwrap_or_else(by_name);
    (frame["error_space"] == "transport").then_some(code)
}

/// The limits of a `parameters_set` event, and whether they are the logging end's own.
pub fn limits(data: &Value) -> Option<(FlowLimits, bool)> {
    let stream_bytes =
        |kind: &str| whole(&data[format!("initial_max_stream_data_{kind}")]).unwrap_or(0);
    let limits = FlowLimits {
        connection_bytes: whole(&data["initial_max_data"])?,
        own_stream_bytes: stream_bytes("bidi_local"),
        peers_stream_bytes: stream_bytes("bidi_remote"),
        one_way_stream_bytes: stream_bytes("uni"),
    };
    Some((limits, data["owner"].as_str().or(data["initiator"].as_str())? == "local"))
}

/// The logging end's and its peer's, from a `connection_started` event.
pub fn endpoints(data: &Value) -> [Option<Endpoint>; 2] {
    [("src", "local"), ("dst", "remote")].map(|(older, newer)| {
        let (older_ip, older_port, end) =
            (&data[format!("{older}_ip")], &data[format!("{older}_port")], &data[newer]);
        let ip = [older_ip, &end["ip_v4"], &end["ip_v6"]].into_iter().find_map(Value::as_str)?;
        let address = match ip.parse().ok()? {
            IpAddr::V4(address) => Address::v4(address.octets()),
            IpAddr::V6(address) => Address(address.octets()),
        };
        let port = first_whole([older_port, &end["port_v4"], &end["port_v6"]])?;
        Some(Endpoint { address, port: port.try_into().ok()? })
    })
}
