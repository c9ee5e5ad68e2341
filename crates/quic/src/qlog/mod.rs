//! An endpoint's own log of its packets (draft-ietf-quic-qlog-main-schema), from draft 00 on.
//!
//! A file is one JSON document that holds traces, or a sequence: a header and then an event in each
//! record. Either way, the packets that it sent and received become those of a capture at its end.

mod event;
mod trace;

use std::io::Read;

use pathlens_capture::{Error, Packet};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::MAX_QLOG_BYTES;
use trace::Trace;

/// RFC 7464.
const RECORD_SEPARATOR: u8 = 0x1e;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow, default)]
    traces: Vec<Header<'a>>,
    #[serde(borrow)]
    trace: Option<Header<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header<'a> {
    vantage_point: Value,
    common_fields: Value,
    /// Until draft 01: the unit of time, and the names of the values of events, which were arrays.
    configuration: Value,
    event_fields: Vec<String>,
    #[serde(borrow)]
    events: Vec<&'a RawValue>,
}

/// Whether a file that starts with this text is a qlog.
pub fn begins(text: &[u8]) -> bool {
    let start = text.iter().find(|&&byte| byte != RECORD_SEPARATOR && !byte.is_ascii_whitespace());
    let has = |key: &str| memchr::memmem::find(text, key.as_bytes()).is_some();
    start == Some(&b'{')
        && ["\"qlog_version\"", "\"qlog_format\"", "params:qlog:", "\"traces\""]
            .into_iter()
            .any(has)
}

/// Gives `take` the packets of each trace in turn. Returns why reading ended before the file did.
pub fn read(source: impl Read, mut take: impl FnMut(Packet)) -> Result<Option<String>, Error> {
    let mut text = Vec::new();
    source.take(MAX_QLOG_BYTES + 1).read_to_end(&mut text).map_err(Error::Io)?;
    if text.len() as u64 > MAX_QLOG_BYTES {
        let (format, remedy) = ("a qlog of over 2 GB", "give a capture and its key log instead");
        return Err(Error::Unsupported { format, remedy });
    }
    text.iter_mut().filter(|byte| **byte == RECORD_SEPARATOR).for_each(|byte| *byte = b' ');
    // The parser's own message could quote a secret that the endpoint logged.
    let broken = |error: serde_json::Error| {
        format!("its JSON breaks off in line {}, column {}", error.line(), error.column())
    };
    let mut records = serde_json::Deserializer::from_slice(&text).into_iter::<&RawValue>();
    let file = records
        .next()
        .ok_or(Error::Empty)?
        .and_then(|first| serde_json::from_str::<File>(first.get()));
    let file = file.map_err(|error| Error::Corrupt(broken(error)))?;

    let (mut frames, mut damage) = (0, None);
    for (number, header) in (0..).zip(file.traces.iter().chain(&file.trace)) {
        let mut trace = Trace::new(header, number, &text);
        header.events.iter().for_each(|event| trace.event(event, &mut frames, &mut take));
        while damage.is_none()
            && let Some(record) = records.next()
        {
            match record {
                Ok(event) => trace.event(event, &mut frames, &mut take),
                Err(error) => damage = Some(broken(error)),
            }
        }
    }
    let (format, remedy) =
        ("a qlog without packet_sent or packet_received events", "turn them on at the endpoint");
    if frames == 0 { Err(Error::Unsupported { format, remedy }) } else { Ok(damage) }
}
