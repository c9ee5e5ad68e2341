//! Which of a connection's bytes are TLS's own, judged from record headers alone.
//!
//! Each end's data is its handshake, then perhaps session tickets, then what its application
//! wrote, and perhaps an alert. Only the application's bytes can ask or answer.

use std::ops::{Range, RangeInclusive};

use pathlens_capture::{Record, RecordKind};

use super::writes::Write;

/// TLS 1.3 adds a content type and a 16-byte tag to what it encrypts (RFC 8446, section 5.2).
const SEAL_BYTES: u16 = 17;
const SEALED_ALERT_BYTES: u16 = 2 + SEAL_BYTES;
/// A Finished holds a SHA-256 or a SHA-384 hash behind four bytes.
const SEALED_FINISHED_BYTES: [u16; 2] = [36 + SEAL_BYTES, 52 + SEAL_BYTES];
/// From a session's id to all of its state, with a client's certificate.
const TICKET_BYTES: RangeInclusive<u16> = 64..=2048;
/// After its ServerHello, a flight no longer than this has room for neither a certificate nor a
/// ticket, beside a ChangeCipherSpec, its extensions and a Finished.
const RESUMING_BYTES: u64 = 180;
/// HTTP/2 acknowledges settings with an empty frame of nine bytes. TLS 1.2's GCM adds 24 to it.
const SETTINGS_ACK_BYTES: [u16; 2] = [9 + SEAL_BYTES, 9 + 24];
/// It comes within this much of an end's handshake, behind at most the first requests.
const SETTINGS_ACK_WITHIN_BYTES: u64 = 4096;
/// HTTP/2's preface, settings and their acknowledgement, in two records, take no more.
const HTTP2_OPENING_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NoHello,
    /// The server has not answered the ClientHello.
    Offered,
    /// The client has not answered the server's flight.
    Answered,
    /// It has. The server may have more to say before its application speaks.
    Finished,
    Open,
}

/// New data, as it passed.
#[derive(Clone, Copy, Debug)]
pub struct Passing {
    pub end: usize,
    pub bytes: u32,
    pub record: Option<Record>,
    /// How much of the peer's data its sender had acknowledged.
    pub heard_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Tls {
    pub is_multiplexed: bool,
    stage: Stage,
    client: usize,
    /// The client ended its handshake in disguise.
    is_tls13: bool,
    sent_bytes: [u64; 2],
    /// These are offsets into each end's data.
    handshakes: [Range<u64>; 2],
    server_hello_end: u64,
    tickets_end: u64,
    alerts_start: [Option<u64>; 2],
    /// The server's first record after the handshake, and how much the client had sent by then.
    first_record: Option<(u16, u64)>,
    refused_by: Option<usize>,
}

impl Tls {
    #[inline]
    pub fn on_data(&mut self, data: Passing) {
        let start = self.sent_bytes[data.end];
        self.sent_bytes[data.end] += u64::from(data.bytes);
        if data.bytes > 0 && (data.record.is_some() || self.stage != Stage::NoHello) {
            self.follow(data, start);
        }
    }

    fn follow(&mut self, data: Passing, start: u64) {
        let (end, until) = (data.end, self.sent_bytes[data.end]);
        let Some(record) = data.record else {
            self.alerts_start[end] = None;
            if self.stage != Stage::Open && self.handshakes[end].end == start {
                self.shake(end, until);
            }
            return;
        };
        let is_sealed = |sizes: &[u16]| {
            record.kind == RecordKind::Opaque && sizes.contains(&record.content_bytes)
        };
        let is_alert = (record.kind == RecordKind::Alert || is_sealed(&[SEALED_ALERT_BYTES]))
            && record.end_offset() >= data.bytes;
        self.alerts_start[end] = is_alert.then(|| self.alerts_start[end].unwrap_or(start));
        self.is_multiplexed |= (record.kind == RecordKind::Http2Preface && start == 0)
            || (self.stage != Stage::NoHello
                && is_sealed(&SETTINGS_ACK_BYTES)
                && start < self.own(end).end + SETTINGS_ACK_WITHIN_BYTES);
        // An alert that its sender goes on from was only a warning.
        self.refused_by.take_if(|by| *by == end && !is_alert);
        let (is_client, record_end) =
            (end == self.client, until.min(start + u64::from(record.end_offset())));
        match (self.stage, record.kind) {
            (Stage::NoHello, RecordKind::Hello) => {
                self.handshakes = self.sent_bytes.map(|offset| offset..offset);
                self.handshakes[end].start = start;
                (self.stage, self.client) = (Stage::Offered, end);
            }
            (Stage::NoHello | Stage::Open, _) => {}
            // A server that refuses the client's certificate says so before anything else.
            (Stage::Finished, _) if is_alert => {
                let is_first = self.first_record.is_none() && self.alerts_start[1 - end].is_none();
                let is_legible = record.kind == RecordKind::Alert && record.content_bytes == 2;
                if is_legible || (!is_client && is_first && self.is_tls13) {
                    self.refused_by.get_or_insert(end);
                }
            }
            _ if is_alert => {
                self.refused_by.get_or_insert(end);
                self.shake(end, until);
            }
            (_, RecordKind::Hello) => {
                (self.stage, self.handshakes[end].end) = (Stage::Offered, until)
            }
            (Stage::Offered, _) if !is_client => {
                self.server_hello_end = record_end;
                self.shake(end, until);
            }
            (Stage::Answered, _) if !is_client => self.shake(end, until),
            // It sends early data, or the capture lacks the server's.
            (Stage::Offered, _) => self.stage = Stage::Open,
            (Stage::Answered, _) | (Stage::Finished, RecordKind::Handshake) => {
                let is_last = is_sealed(&SEALED_FINISHED_BYTES)
                    || (record.kind == RecordKind::Handshake && record.follows_cipher_change);
                self.handshakes[end].end = if is_last { record_end } else { until };
                if record.content_bytes > 1 {
                    self.stage = Stage::Finished;
                    self.is_tls13 |= record.kind == RecordKind::Opaque;
                }
            }
            (Stage::Finished, _) if is_client => {}
            (Stage::Finished, _) => self.find_tickets(data, record, record_end),
        }
    }

    fn shake(&mut self, end: usize, until: u64) {
        self.handshakes[end].end = until;
        if self.stage == Stage::Offered && end != self.client {
            self.stage = Stage::Answered;
        }
    }

    /// A record is a ticket if it left before any request arrived, is one of two alike, as OpenSSL
    /// sends them, or replaces the one that resumed the session. Any other looks like an answer.
    fn find_tickets(&mut self, data: Passing, record: Record, record_end: u64) {
        let (size, asked_bytes) = (record.content_bytes, self.sent_bytes[self.client]);
        let is_pair = data.bytes == 2 * record.end_offset();
        let is_resumed = self.handshakes[data.end].end <= self.server_hello_end + RESUMING_BYTES;
        let is_ticket = match self.first_record.replace((size, asked_bytes)) {
            None => is_pair || is_resumed || data.heard_bytes <= self.handshakes[self.client].end,
            Some(first) => {
                self.stage = Stage::Open;
                first == (size, asked_bytes) || (first.0 == size && self.tickets_end > 0)
            }
        };
        if is_ticket && self.is_tls13 && TICKET_BYTES.contains(&size) {
            self.tickets_end = if is_pair { self.sent_bytes[data.end] } else { record_end };
        }
    }

    /// An end's handshake, and the server's tickets.
    fn own(&self, end: usize) -> Range<u64> {
        let tickets_end = if end == self.client { 0 } else { self.tickets_end };
        self.handshakes[end].start..self.handshakes[end].end.max(tickets_end)
    }

    /// Leaves what the applications wrote. A ClientHello that has no answer stays, as a request.
    pub fn strip(&self, writes: &mut Vec<Write>) {
        if matches!(self.stage, Stage::NoHello | Stage::Offered) {
            return;
        }
        let opening_bytes = if self.is_multiplexed { HTTP2_OPENING_BYTES } else { 0 };
        let mut speaker = None;
        writes.retain_mut(|write| {
            let (own, until) = (self.own(write.end), write.offset + write.bytes);
            if write.offset >= own.start && until <= own.end + opening_bytes {
                return false;
            }
            write.bytes -= until.min(own.end).saturating_sub(write.offset.max(own.start));
            let is_first = write.offset <= own.end + opening_bytes;
            write.is_reply |= speaker.replace(write.end) == Some(1 - write.end) && is_first;
            true
        });
    }

    pub fn is_alert(&self, write: &Write) -> bool {
        self.alerts_start[write.end].is_some_and(|start| write.offset >= start)
    }

    /// Whether `end` has sent nothing, or nothing of its application's.
    pub fn is_mute(&self, end: usize) -> bool {
        let said = self.alerts_start[end].unwrap_or(self.sent_bytes[end]);
        said <= self.own(end).end - self.own(end).start
    }

    /// Whether the handshake ended well, and the client left with nothing said over it.
    pub fn is_unused(&self, first_to_close: usize) -> bool {
        matches!(self.stage, Stage::Finished | Stage::Open)
            && self.refused_by.is_none()
            && first_to_close == self.client
            && (0..2).all(|end| self.is_mute(end))
    }

    /// Whether the peer was waiting for `end` to go on with its handshake from this offset.
    #[inline]
    pub fn is_negotiating(&self, end: usize, offset: u64) -> bool {
        let handshake = &self.handshakes[end];
        match end == self.client {
            true => handshake.start < offset && offset < handshake.end,
            false => {
                handshake.contains(&offset)
                    || (self.stage == Stage::Offered && offset >= handshake.start)
            }
        }
    }

    /// The end that made the handshake fail: with an alert, or by being the `first_to_close`.
    pub fn failed_by(&self, first_to_close: Option<usize>) -> Option<usize> {
        let is_unfinished = matches!(self.stage, Stage::Offered | Stage::Answered);
        self.refused_by.or(first_to_close.filter(|_| is_unfinished))
    }
}
