//! Turns the events of one connection, as one end logged them, into packets.

use pathlens_capture::limits::MAX_TIME_NS;
use pathlens_capture::{
    Address, Endpoint, Level, Packet, Quic, QuicEnd, QuicFrame, Seal, Transport, Udp,
};
use ring::digest::{SHA256, digest};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Header;
use super::event::{self, real, whole};

/// Few writers log addresses. These, of "this network" (RFC 791), stand for the client and the server.
const UNKNOWN_ADDRESSES: [[u8; 4]; 2] = [[0, 0, 0, 1], [0, 0, 0, 2]];
/// That of a packet that has crossed no router.
const OWN_TTL: u8 = 64;
/// So much of a file tells it from any other, if its connection has no id.
const TELLING_BYTES: usize = 1 << 16;

pub struct Trace<'a> {
    header: &'a Header<'a>,
    number: u32,
    /// Without a vantage point, the end that sends the first packet is the client.
    is_client: Option<bool>,
    /// The logging end's, and its peer's. They are fixed by the first packet.
    endpoints: [Option<Endpoint>; 2],
    /// The same in both ends' logs of a connection.
    identity: [u8; 16],
    unit_ns: f64,
    /// What the next time counts from.
    origin_ns: i64,
    /// What each of the two ends has said ahead of its next packet.
    said: [Vec<Quic>; 2],
}

impl<'a> Trace<'a> {
    pub fn new(header: &'a Header, number: u32, file: &[u8]) -> Self {
        let common = &header.common_fields;
        let id = ["ODCID", "group_id"].into_iter().find_map(|key| common[key].as_str());
        let start = &file[..file.len().min(TELLING_BYTES)];
        let name = id
            .map_or_else(|| [start, &number.to_be_bytes()].concat(), |id| id.to_lowercase().into());
        let unit_ns = if header.configuration["time_units"] == "us" { 1e3 } else { 1e6 };
        Self {
            header,
            number,
            is_client: match header.vantage_point["type"].as_str() {
                Some("client") => Some(true),
                Some("server") => Some(false),
                _ => None,
            },
            endpoints: [None; 2],
            identity: digest(&SHA256, &name).as_ref().first_chunk().copied().unwrap_or_default(),
            unit_ns,
            origin_ns: nanoseconds(&common["reference_time"], unit_ns).unwrap_or(0),
            said: Default::default(),
        }
    }

    /// One that cannot be understood is passed over, as are the many that say nothing of packets.
    pub fn event(&mut self, event: &RawValue, frames: &mut u64, take: &mut impl FnMut(Packet)) {
        let event = match serde_json::from_str(event.get()) {
            Ok(Value::Array(values)) => self
                .header
                .event_fields
                .iter()
                .map(|name| name.to_lowercase())
                .zip(values)
                .collect(),
            Ok(event) => event,
            Err(_) => return,
        };
        let Some(time_ns) = self.time_ns(&event) else { return };
        let name =
            ["name", "event", "event_type", "type"].into_iter().find_map(|key| event[key].as_str());
        let data = &event["data"];
        match name.and_then(|name| name.rsplit(':').next()) {
            Some("packet_sent") => _ = self.packet(data, true, (frames, time_ns), take),
            Some("packet_received") => _ = self.packet(data, false, (frames, time_ns), take),
            Some("parameters_set") => {
                if let Some((limits, are_own)) = event::limits(data) {
                    self.said[usize::from(!are_own)] = vec![Quic::Limits(limits)];
                }
            }
            Some("connection_started") if self.endpoints == [None; 2] => {
                self.endpoints = event::endpoints(data)
            }
            _ => {}
        }
    }

    fn time_ns(&mut self, event: &Value) -> Option<i64> {
        let (key, since_ns) = ["time", "relative_time", "delta_time"]
            .into_iter()
            .find_map(|key| Some((key, nanoseconds(&event[key], self.unit_ns)?)))?;
        let format = self.header.common_fields["time_format"].as_str().unwrap_or(key);
        let origin_ns = if format == "absolute" { 0 } else { self.origin_ns };
        let time_ns = (origin_ns + since_ns).min(MAX_TIME_NS);
        if matches!(format, "delta" | "delta_time" | "relative_to_previous_event") {
            self.origin_ns = time_ns;
        }
        Some(time_ns)
    }

    fn packet(
        &mut self,
        data: &Value,
        is_sent: bool,
        (frames, time_ns): (&mut u64, i64),
        take: &mut impl FnMut(Packet),
    ) -> Option<()> {
        let (level, number) = (event::level(data)?, whole(&data["header"]["packet_number"])?);
        let is_client = *self.is_client.get_or_insert(is_sent) == is_sent;
        let (own, peer) = (usize::from(!is_sent), usize::from(is_sent));
        let (src, dst) = (self.endpoint(own, is_client), self.endpoint(peer, !is_client));
        let said = &mut self.said[own];
        let before = said.len();
        let mut tell = |frame| said.push(Quic::Frame { level, number, frame });
        for frame in data["frames"].as_array().into_iter().flatten() {
            event::frame(frame, self.unit_ns, &mut tell)
                .unwrap_or_else(|| tell(QuicFrame::Control));
        }
        if said.len() == before {
            // A writer that logs no frames leaves as little to go by as a capture without keys.
            let frame = QuicFrame::Control;
            let is_sealed = data["frames"].is_null();
            said.push(if is_sealed {
                Quic::Sealed { level, seal: Seal::NoKey }
            } else {
                Quic::Frame { level, number, frame }
            });
        }
        *frames += 1;
        let packet = Packet {
            time_ns,
            frame: *frames,
            src,
            dst,
            ttl: if is_sent { OWN_TTL } else { 0 },
            payload_bytes: event::packet_bytes(data).unwrap_or_else(|| data_bytes(said)).into(),
            ..Packet::default()
        };
        said.drain(..).for_each(|said| take(Packet { transport: Transport::Quic(said), ..packet }));
        let quic = Some(QuicEnd { connection: self.number, is_client });
        take(Packet {
            transport: Transport::Udp(Udp { quic, ..self.head(level, number, is_client) }),
            ..packet
        });
        Some(())
    }

    /// Stands in for a datagram's first bytes, by which the two ends' logs are matched.
    fn head(&self, level: Level, number: i64, is_client: bool) -> Udp {
        let form = if level == Level::OneRtt { 0x40 } else { 0xc0 };
        let start = [form, level as u8, is_client.into(), 0, 0, 0, 0, 0];
        Udp::of(&[&start[..], &self.identity, &number.to_be_bytes()].concat())
    }

    /// An unknown client gets a port of its connection's own, so that it stays apart from others.
    fn endpoint(&mut self, index: usize, is_client: bool) -> Endpoint {
        let address = Address::v4(UNKNOWN_ADDRESSES[usize::from(!is_client)]);
        let port = u16::from_be_bytes([self.identity[0] | 0x80, self.identity[1]]);
        *self.endpoints[index]
            .get_or_insert(Endpoint { address, port: if is_client { port } else { 0 } })
    }
}

fn nanoseconds(time: &Value, unit_ns: f64) -> Option<i64> {
    // Milliseconds since 1970 leave a float too few digits to be multiplied whole.
    let time = real(time)?;
    let whole_ns = (time as i64).saturating_mul(unit_ns as i64);
    Some(whole_ns.saturating_add((time.fract() * unit_ns).round() as i64).clamp(0, MAX_TIME_NS))
}

/// For a packet whose size was not logged.
fn data_bytes(said: &[Quic]) -> u16 {
    let bytes = said.iter().map(|said| match said {
        Quic::Frame {
            frame: QuicFrame::Stream { bytes, .. } | QuicFrame::Datagram { bytes },
            ..
        } => *bytes,
        _ => 0,
    });
    bytes.fold(0, u16::saturating_add)
}
