//! Pairs DNS queries with their responses, and gathers those that one call of a program set off.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use pathlens_capture::{Address, DnsMessage, Endpoint, Packet};

use crate::{MILLISECOND, SECOND};

/// glibc asks again after 5 s, and Windows after at most 8 s. A longer silence is the end.
const PATIENCE_NS: i64 = 10 * SECOND;
/// A stub resolver sends its next query within this of the response that called for it.
const REACTION_NS: i64 = 50 * MILLISECOND;
/// No resolver repeats a query sooner, so the capture has seen it twice.
const COPY_NS: i64 = 10 * MILLISECOND;
/// With more than this of either kind, the older half is taken to be over: about 20 MB.
const MOST_HELD: usize = 100_000;
const NO_ERROR: u8 = 0;
const NO_SUCH_NAME: u8 = 3;

/// One question to one resolver.
#[derive(Debug, PartialEq, Eq)]
pub struct Lookup {
    /// The frame of the first query that its program's call set off, for any type, name or resolver.
    pub call_frame: u64,
    pub client: Endpoint,
    pub resolver: Endpoint,
    /// The name and the type.
    pub question: Option<(String, u16)>,
    /// The frame and time of its first query, and of its latest packet.
    pub first: (u64, i64),
    pub last: (u64, i64),
    pub queries: u32,
    pub response: Option<DnsMessage>,
}

/// A program's call for a name. It may ask for several types, and ask other resolvers again.
#[derive(Clone, Copy, Debug)]
struct Call {
    frame: u64,
    latest_ns: i64,
    unanswered: u32,
    /// The type and the id of the last two queries that got a final answer.
    settled: [Option<(u16, u16)>; 2],
}

impl Call {
    /// A query for what has been settled begins another call, unless it repeats the old id.
    fn goes_on_with(&self, kind: u16, id: u16, now_ns: i64) -> bool {
        let patience_ns = if self.unanswered > 0 { PATIENCE_NS } else { REACTION_NS };
        let is_anew = |(old_kind, old_id)| old_kind == kind && old_id != id;
        now_ns - self.latest_ns < patience_ns && !self.settled.into_iter().flatten().any(is_anew)
    }
}

#[derive(Debug, Default)]
pub struct Lookups {
    /// Those that are over. The caller empties it.
    pub done: Vec<Lookup>,
    pending: HashMap<(Endpoint, Endpoint, u16), Lookup>,
    /// By client and name. One that met no such name is also under its first label and a dot, where
    /// the next name of the client's search list finds it.
    calls: HashMap<(Address, u64), Call>,
    swept_ns: i64,
}

impl Lookups {
    pub fn add(&mut self, packet: &Packet, message: DnsMessage) {
        if packet.time_ns.abs_diff(self.swept_ns) > PATIENCE_NS.unsigned_abs() {
            self.swept_ns = packet.time_ns;
            self.expire(packet.time_ns - PATIENCE_NS);
        }
        if self.pending.len().max(self.calls.len()) > MOST_HELD {
            let mut times_ns: Vec<_> = self.pending.values().map(|it| it.last.1).collect();
            times_ns.extend(self.calls.values().map(|it| it.latest_ns));
            let middle = times_ns.len() / 2;
            self.expire(*times_ns.select_nth_unstable(middle).1);
        }
        match message.response_code {
            None => self.on_query(packet, message),
            Some(code) => self.on_response(packet, message, code),
        }
    }

    pub fn finish(&mut self) {
        self.expire(i64::MAX);
    }

    fn on_query(&mut self, packet: &Packet, query: DnsMessage) {
        let (key, now) = ((packet.src, packet.dst, query.id), (packet.frame, packet.time_ns));
        let (name, kind) = query.question.as_ref().map_or(("", 0), |(name, kind)| (name, *kind));
        let own = call_key(packet.src, name);
        if let Some(lookup) = self.pending.get_mut(&key).filter(|it| it.question == query.question)
        {
            lookup.queries += u32::from(now.1 - lookup.last.1 >= COPY_NS);
            lookup.last = now;
            self.calls.entry(own).and_modify(|call| call.latest_ns = now.1);
            return;
        }
        let going = self.calls.get(&own).filter(|it| it.goes_on_with(kind, query.id, now.1));
        let call = going.copied().unwrap_or_else(|| {
            let denied = self.calls.get(&call_key(packet.src, stem(name)));
            let is_searching = |it: &&Call| now.1 - it.latest_ns < REACTION_NS;
            let earlier = denied.filter(is_searching).map(|it| it.frame);
            // The same name again is no search.
            let frame =
                earlier.filter(|&frame| self.calls.get(&own).is_none_or(|it| it.frame != frame));
            Call { frame: frame.unwrap_or(now.0), latest_ns: 0, unanswered: 0, settled: [None; 2] }
        });
        self.calls.insert(own, Call { latest_ns: now.1, unanswered: call.unanswered + 1, ..call });
        let lookup = Lookup {
            call_frame: call.frame,
            client: packet.src,
            resolver: packet.dst,
            question: query.question,
            first: now,
            last: now,
            queries: 1,
            response: None,
        };
        self.done.extend(self.pending.insert(key, lookup));
    }

    fn on_response(&mut self, packet: &Packet, response: DnsMessage, code: u8) {
        let Some(lookup) = self.pending.remove(&(packet.dst, packet.src, response.id)) else {
            return;
        };
        let (name, kind) = lookup.question.as_ref().map_or(("", 0), |(name, kind)| (name, *kind));
        let call = self.calls.get_mut(&call_key(packet.dst, name));
        if let Some(call) = call.filter(|call| call.frame == lookup.call_frame) {
            (call.latest_ns, call.unanswered) = (packet.time_ns, call.unanswered.saturating_sub(1));
            if matches!(code, NO_ERROR | NO_SUCH_NAME) {
                call.settled = [Some((kind, response.id)), call.settled[0]];
            }
            if code == NO_SUCH_NAME {
                let call = *call;
                self.calls.insert(call_key(packet.dst, stem(name)), call);
            }
        }
        let last = (packet.frame, packet.time_ns);
        self.done.push(Lookup { last, response: Some(response), ..lookup });
    }

    fn expire(&mut self, until_ns: i64) {
        self.calls.retain(|_, call| call.latest_ns > until_ns);
        let first = self.done.len();
        self.done.extend(self.pending.extract_if(|_, it| it.last.1 <= until_ns).map(|(_, it)| it));
        self.done[first..].sort_unstable_by_key(|lookup| lookup.first.0);
    }
}

fn call_key(client: Endpoint, name: &str) -> (Address, u64) {
    (client.address, FixedState::default().hash_one(name))
}

fn stem(name: &str) -> &str {
    name.split_inclusive('.').next().unwrap_or(name)
}
