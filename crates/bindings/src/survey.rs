//! A quick pass over one file, to learn whether another continues it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use foldhash::fast::FixedState;
use pathlens_capture::{Decoder, Error, Reader, Transport};

/// How many packets at each end of a file are compared with other files'.
const SAMPLE_PACKETS: usize = 256;

#[derive(Debug, Default, pyo3::IntoPyObject)]
pub struct Survey {
    frames: u64,
    /// Of the first frame and of the last.
    first_ns: Option<i64>,
    last_ns: Option<i64>,
    /// The earliest and the latest time, which differ from those where the clock was set back.
    period_ns: Option<(i64, i64)>,
    /// The lower and the higher port of every conversation.
    port_pairs: HashSet<(u16, u16)>,
    /// Digests of the conversations at the start and at the end.
    opening_conversations: Vec<u64>,
    closing_conversations: Vec<u64>,
    /// Digests of the first data segments, which another capture point would see too.
    opening_segments: Vec<u64>,
    /// Of the first datagrams likewise. But a host may send the same one again and again.
    opening_datagrams: HashSet<u64>,
}

pub fn digest(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

pub fn survey(mut reader: Reader) -> Result<Survey, Error> {
    let (mut survey, mut decoder) = (Survey::default(), Decoder::default());
    let mut closing = VecDeque::with_capacity(SAMPLE_PACKETS);
    while let Some(frame) = reader.next_frame()? {
        survey.first_ns.get_or_insert(frame.time_ns);
        survey.last_ns = Some(frame.time_ns);
        survey.frames += 1;
        let (earliest_ns, latest_ns) = survey.period_ns.unwrap_or((frame.time_ns, frame.time_ns));
        survey.period_ns = Some((earliest_ns.min(frame.time_ns), latest_ns.max(frame.time_ns)));
        let Ok(packet) = decoder.decode(&frame, 0) else { continue };
        let conversation = digest(packet.src) ^ digest(packet.dst);
        if closing.back() != Some(&conversation) {
            let (src, dst) = (packet.src.port, packet.dst.port);
            survey.port_pairs.insert((src.min(dst), src.max(dst)));
        }
        if closing.len() == SAMPLE_PACKETS {
            closing.pop_front();
        } else {
            survey.opening_conversations.push(conversation);
        }
        closing.push_back(conversation);
        if let Transport::Udp(udp) = &packet.transport
            && survey.opening_datagrams.len() < SAMPLE_PACKETS
        {
            survey.opening_datagrams.insert(digest(udp.head()));
        }
        if let Transport::Tcp(tcp) = packet.transport
            && packet.payload_bytes > 0
            && survey.opening_segments.len() < SAMPLE_PACKETS
        {
            survey.opening_segments.push(digest((
                conversation,
                tcp.seq,
                tcp.timestamps,
                packet.ip_id,
            )));
        }
    }
    survey.closing_conversations = closing.into();
    Ok(survey)
}
