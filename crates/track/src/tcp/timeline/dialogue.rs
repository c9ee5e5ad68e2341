//! Who was waiting for each write: tells requests and their answers from pings and streams.

use std::ops::Range;

use super::triggers::REACTION_NS;
use super::writes::Write;
use crate::SECOND;

/// A server that says little after so long a silence was not being waited for.
pub const IDLE_NS: i64 = SECOND;
/// Headers or session tickets may go ahead of an answer. So many further writes are a stream.
const STREAM_WRITES: u64 = 3;
/// Four full segments. Larger writes are the parts of a download, which somebody awaits.
const STREAM_WRITE_BYTES: u64 = 5792;
/// Quartiles of fewer writes than this differ by chance.
const LEAST_TIMED_WRITES: usize = 16;
/// HTTP/2's least frame size limit. A token that follows more than this renews a window.
const WINDOW_BYTES: u64 = 16_384;
/// One answered token may be part of a handshake.
const HABIT_TURNS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A request, or the answer to one.
    Exchange,
    /// Part of a TLS handshake.
    Negotiation,
    /// A ping or its reply, while the client waits for the answer to an earlier request.
    Ping,
    /// A heartbeat or a last word, on a connection that the client left idle.
    Heartbeat,
    /// Data that its sender's own clock let go.
    Stream,
}

/// What earlier writes have shown.
#[derive(Debug, Default)]
pub struct Dialogue {
    /// Whether each end's latest run of writes was a stream.
    streams: [bool; 2],
    /// Both ends keep their own time, as in a call.
    is_timed: bool,
}

impl Dialogue {
    /// One for each write. `server_closed_ns` is when the server began to close, if it was first.
    pub fn purposes(
        &mut self,
        writes: &[Write],
        client: usize,
        server_closed_ns: Option<i64>,
    ) -> Vec<Purpose> {
        self.is_timed = self.is_timed || (0..2).all(|end| keeps_own_time(writes, end));
        if self.is_timed {
            return vec![Purpose::Stream; writes.len()];
        }
        let mut purposes = vec![Purpose::Exchange; writes.len()];
        self.mark_streams(writes, client, &mut purposes);
        mark_heartbeats(writes, client, server_closed_ns, &mut purposes);
        for (answer, write) in writes.iter().enumerate() {
            if write.end != client && !write.is_token() && purposes[answer] == Purpose::Exchange {
                purposes[pings_before(writes, answer, client)].fill(Purpose::Ping);
            }
        }
        purposes
    }

    /// A run is one end's writes between two of the other's.
    fn mark_streams(&mut self, writes: &[Write], client: usize, purposes: &mut [Purpose]) {
        let mut first = 0;
        for run in writes.chunk_by(|a, b| a.end == b.end) {
            let (end, after) = (run[0].end, first + run.len());
            let was_stream = self.streams[end];
            let is_awaited = end != client && is_met_promptly(run, writes.get(after));
            self.streams[end] = is_stream(run, was_stream) && !is_awaited;
            if self.streams[end] {
                // The first write of a run answers the peer, unless it only goes on with a stream.
                let answers = run[0].is_reply && !was_stream;
                purposes[first + usize::from(answers)..after].fill(Purpose::Stream);
                // What the server said in between was a report, for which the client did not wait.
                if was_stream && end == client {
                    let reports = writes[..first].iter().rev().take_while(|write| write.end != end);
                    purposes[first - reports.count()..first].fill(Purpose::Stream);
                }
            }
            first = after;
        }
    }
}

/// The client's last request, if the server has said nothing since that could be its answer.
pub fn open_request(writes: &[Write], purposes: &[Purpose], client: usize) -> Option<usize> {
    let is_fed = |(write, purpose): (&Write, &Purpose)| {
        write.end == client && *purpose == Purpose::Stream && !write.is_token()
    };
    if writes.iter().zip(purposes).any(is_fed) {
        return None;
    }
    let latest = writes.iter().rposition(|write| !write.is_token());
    if let Some(request) = latest.filter(|&index| writes[index].end == client)
        && writes.get(request + 1).is_none_or(|next| next.end == client)
    {
        return Some(request);
    }
    // A token is a request if it is the first word, or if such tokens have been getting answers.
    let request = writes.iter().rposition(|write| write.end != client).map_or(0, |index| index + 1);
    let got_answer = |pair: &[Write]| {
        (pair[0].end == client && pair[0].is_token())
            && (pair[1].end != client && pair[1].bytes < WINDOW_BYTES)
    };
    let earlier = writes[..request].rchunks_exact(2).take(HABIT_TURNS);
    let is_habit = earlier.filter(|pair| got_answer(pair)).count() == HABIT_TURNS;
    let is_exchange =
        purposes[request.saturating_sub(1)..].iter().all(|purpose| *purpose == Purpose::Exchange);
    (request < writes.len() && is_exchange && (request == 0 || is_habit)).then_some(request)
}

/// Many small writes over some time, or a few of one size that lie far apart.
fn is_stream(run: &[Write], was_stream: bool) -> bool {
    let count: u64 = run.iter().map(|write| write.count).sum();
    let bytes: u64 = run.iter().skip(1).map(|write| write.bytes).sum();
    let repeats = |pair: &[Write]| pair[0].bytes == pair[1].bytes && pair[1].hold_ns >= IDLE_NS;
    let goes_on = was_stream && count > 1;
    let is_small = if run.len() > 1 { bytes } else { run[0].bytes } <= STREAM_WRITE_BYTES * count;
    let lasted_ns = run[run.len() - 1].end_ns - run[0].start_ns;
    is_small
        && ((count > STREAM_WRITES && lasted_ns >= IDLE_NS)
            || goes_on
            || run.windows(2).any(repeats))
}

/// Whether the peer spoke far sooner after a short run than its writes followed each other. Then
/// the run was one answer in pieces, and the peer had been waiting for the last.
fn is_met_promptly(run: &[Write], next: Option<&Write>) -> bool {
    let longest_ns = run.iter().skip(1).map(|write| write.hold_ns).max().unwrap_or(0);
    run.len() < LEAST_TIMED_WRITES
        && next.is_some_and(|next| next.hold_ns < longest_ns / LEAST_TIMED_WRITES as i64)
}

/// The time between an end's replies holds that of each reply, so it varies no less than that does.
/// If it varies far less, the end is not replying: its own clock lets its writes go.
fn keeps_own_time(writes: &[Write], end: usize) -> bool {
    let replies = || writes.iter().filter(|write| write.end == end && write.is_reply);
    if writes.len() < 2 * LEAST_TIMED_WRITES || replies().count() < LEAST_TIMED_WRITES {
        return false;
    }
    let intervals_ns = replies().zip(replies().skip(1)).map(|(a, b)| b.start_ns - a.start_ns);
    let holds_ns = replies().map(|write| write.hold_ns);
    let ([soon_ns, late_ns], [least_ns, most_ns]) = (quartiles(intervals_ns), quartiles(holds_ns));
    // An end that mostly writes as soon as it has heard is replying, however regular the peer is.
    least_ns > REACTION_NS && 2 * (late_ns - soon_ns) < most_ns - least_ns
}

fn quartiles(values: impl Iterator<Item = i64>) -> [i64; 2] {
    let mut values: Vec<i64> = values.collect();
    values.sort_unstable();
    [values[values.len() / 4], values[values.len() * 3 / 4]]
}

/// A server's token after a long silence is a heartbeat, unless it answers a request.
fn mark_heartbeats(
    writes: &[Write],
    client: usize,
    server_closed_ns: Option<i64>,
    purposes: &mut [Purpose],
) {
    let mut has_answered = false;
    for (index, write) in writes.iter().enumerate().filter(|(_, write)| write.end != client) {
        if index > 0 && write.is_token() && write.hold_ns >= IDLE_NS {
            let follows_token = writes[index - 1].is_token();
            let follows_pong = index > 1 && purposes[index - 2] == Purpose::Heartbeat;
            let is_last_word = has_answered
                && index + 1 == writes.len()
                && server_closed_ns.is_some_and(|closed_ns| closed_ns - write.start_ns < IDLE_NS);
            if !write.is_reply || (follows_token && (follows_pong || is_last_word)) {
                purposes[index] = Purpose::Heartbeat;
            }
        }
        has_answered |= !write.is_token();
    }
}

/// The tokens that lie between an answer and its request. There are none if the answer replies to
/// the last of them, and the request had a reply of its own.
fn pings_before(writes: &[Write], answer: usize, client: usize) -> Range<usize> {
    let Some(request) = writes[..answer].iter().rposition(|write| !write.is_token()) else {
        return 0..0;
    };
    let got_reply = writes[request + 1].end != client;
    let is_unprompted = writes[answer - 1].end != client;
    let has_pings = writes[request + 1..answer].iter().any(|write| write.end == client);
    let is_late = writes[request].end == client && has_pings && (is_unprompted || !got_reply);
    if is_late { request + 1..answer } else { 0..0 }
}
