//! Turns a timeline in text into packets, and the tracker's rows back into text.
//!
//! A line is a time in milliseconds, a direction (`>` from the sender, `<` to it) and words:
//!
//! | word | meaning |
//! |---|---|
//! | `3`, `3-5` | data: segments of 1,000 bytes, counted from 1; a range is one offloaded frame |
//! | `bytes=2500-2999` | data with other edges |
//! | `ack=3`, `sack=5-6` | acknowledges up to and including segment 3; reports segments 5 and 6 |
//! | `small=40` | the next 40 bytes, with PSH, as at the end of a write |
//! | `heard` | acknowledges all that the other side has sent |
//! | `too-big=1280` | an ICMP error about the sender's data |
//! | `ace=6` | Accurate ECN's three flags, as a number |
//! | `syn`, `fin`, `rst`, `ce`, `ece` | flags |
//! | `ts=12`, `echo=12` | TSval and TSecr; by default now, and the other side's latest |
//! | `id=7`, `win=0`, `isn=9` | the IP id (by default the next), the window, a new first number |

use std::collections::BTreeMap;

use pathlens_capture::{Address, Ecn, Endpoint, IcmpError, Packet, Tcp, TcpFlags, Transport};
use pathlens_track::{
    Batch, Connection, Counts, Event, Flow, FlowId, MILLISECOND, Marks, Segment, Sink, Tracker,
    Wait,
};

const SEGMENT_BYTES: u32 = 1000;

/// A path with a round trip of 40 ms, and what its hosts put in their headers.
#[derive(Clone, Copy)]
pub struct Path {
    pub handshake: &'static str,
    pub timestamps: bool,
    pub ip_ids: bool,
    pub sack: bool,
    pub isn: u32,
}

pub const AT_SENDER: Path = Path {
    handshake: "-40 > syn \n 0 < syn ack=0 \n 0 > ack=0",
    timestamps: true,
    ip_ids: true,
    sack: true,
    isn: 5000,
};
pub const AT_RECEIVER: Path =
    Path { handshake: "-40 > syn \n -40 < syn ack=0 \n 0 > ack=0", ..AT_SENDER };
pub const MIDWAY: Path =
    Path { handshake: "-40 > syn \n -20 < syn ack=0 \n 0 > ack=0", ..AT_SENDER };

#[derive(Default)]
pub struct Outcome {
    pub rows: BTreeMap<FlowId, Vec<Segment>>,
    pub flows: Vec<Flow>,
    pub counts: Counts,
    pub connections: Vec<Connection>,
    pub events: Vec<Event>,
    pub waits: Vec<Wait>,
}

impl Sink for Outcome {
    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        self.rows.entry(flow.id).or_default().extend(rows);
    }

    fn finish(&mut self, flow: Flow) {
        self.flows.push(flow);
    }

    fn wait(&mut self, wait: Wait) {
        self.waits.push(wait);
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
    }

    fn close(&mut self, connection: Connection) {
        self.connections.push(connection);
    }
}

impl Outcome {
    pub fn of(packets: impl IntoIterator<Item = Packet>) -> Self {
        let mut tracker = Tracker::new(Self::default());
        let numbered = (1..).zip(packets).map(|(frame, packet)| Packet { frame, ..packet });
        tracker.track(&Batch::of(numbered.collect()), |_| {});
        let (mut outcomes, counts) = tracker.finish(|_| {});
        Self { counts, ..outcomes.remove(0) }
    }

    pub fn segments(&self) -> &[Segment] {
        &self.rows[&0]
    }

    pub fn count(&self, marks: Marks) -> usize {
        self.segments().iter().filter(|row| row.is(marks)).count()
    }

    /// Each transmission that was not simply sent once and delivered, with the rule that says so.
    pub fn fates(&self) -> Vec<String> {
        let names = [
            (Marks::RESENT, "resent"),
            (Marks::LOST, "lost"),
            (Marks::SPURIOUS, "needlessly"),
            (Marks::REORDERED, "reordered"),
        ];
        let describe = |row: &Segment| {
            let words: Vec<_> =
                names.iter().filter(|(mark, _)| row.is(*mark)).map(|(_, name)| *name).collect();
            let rule =
                if words == ["resent"] { String::new() } else { format!(": {:?}", row.rule) };
            (!words.is_empty()).then(|| format!("{} {}{rule}", number(row), words.join(" ")))
        };
        self.segments().iter().filter_map(describe).collect()
    }

    /// The milliseconds that went to each cause, in the order in which they first took any.
    pub fn time(&self) -> String {
        let mut totals: Vec<(&str, i64)> = Vec::new();
        for wait in self.waits.iter().filter(|wait| wait.end_ns > wait.start_ns) {
            match totals.iter_mut().find(|(name, _)| *name == wait.cause.name()) {
                Some((_, total_ns)) => *total_ns += wait.end_ns - wait.start_ns,
                None => totals.push((wait.cause.name(), wait.end_ns - wait.start_ns)),
            }
        }
        let describe = |(name, ns): &(&str, i64)| format!("{name} {}", ns / MILLISECOND);
        totals.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    /// The segments that have a sample, with its value in milliseconds.
    pub fn samples(&self, sample: fn(&Segment) -> Option<i64>) -> Vec<(i64, i64)> {
        self.segments()
            .iter()
            .filter_map(|row| Some((number(row), sample(row)? / MILLISECOND)))
            .collect()
    }
}

fn number(row: &Segment) -> i64 {
    row.offset / i64::from(SEGMENT_BYTES) + 1
}

pub fn endpoint(host: u8) -> Endpoint {
    Endpoint { address: Address::v4([192, 0, 2, host]), port: 5000 + u16::from(host) }
}

pub fn packet(time_ms: f64, from_sender: bool, transport: Transport) -> Packet {
    let (src, dst) = if from_sender { (1, 2) } else { (2, 1) };
    Packet {
        time_ns: ((1000.0 + time_ms) * 1e6) as i64,
        frame: 0,
        src: endpoint(src),
        dst: endpoint(dst),
        ip_id: None,
        ecn: Ecn::NotCapable,
        dscp: 0,
        ttl: 60,
        payload_bytes: 0,
        transport,
    }
}

#[derive(Clone, Copy, Default)]
struct Host {
    isn: u32,
    sent_bytes: u32,
    ip_id: u16,
    tsval: u32,
}

impl Path {
    pub fn run(self, timeline: &str) -> Outcome {
        Outcome::of(self.packets(timeline))
    }

    pub fn packets(self, timeline: &str) -> Vec<Packet> {
        let mut hosts =
            [Host { isn: self.isn, ..Host::default() }, Host { isn: 9000, ..Host::default() }];
        let lines = self.handshake.lines().chain(timeline.lines());
        let lines = lines
            .map(|line| line.split('#').next().unwrap().split_whitespace().collect::<Vec<_>>());
        lines.filter(|words| !words.is_empty()).map(|words| self.line(&words, &mut hosts)).collect()
    }

    fn line(self, words: &[&str], [sender, receiver]: &mut [Host; 2]) -> Packet {
        let (time_ms, from_sender): (f64, _) = (words[0].parse().unwrap(), words[1] == ">");
        let (own, peer) = if from_sender { (sender, receiver) } else { (receiver, sender) };
        let mut tcp = Tcp {
            ack: peer.isn.wrapping_add(1),
            flags: TcpFlags::ACK,
            window: 60_000,
            ..Tcp::default()
        };
        let mut packet = packet(time_ms, from_sender, Transport::Tcp(tcp));
        let clock = |ms: f64| (1000.0 + ms) as u32;
        let (mut start, mut ip_id, mut tsval, mut tsecr) =
            (own.sent_bytes, own.ip_id.wrapping_add(1), clock(time_ms), peer.tsval);
        for word in &words[2..] {
            let (key, value) =
                word.split_once('=').unwrap_or(if word.starts_with(char::is_numeric) {
                    ("", word)
                } else {
                    (word, "")
                });
            let edges = || {
                let (first, last) = value.split_once('-').unwrap_or((value, value));
                (first.parse::<u32>().unwrap(), last.parse::<u32>().unwrap())
            };
            let bytes = || ((edges().0 - 1) * SEGMENT_BYTES, edges().1 * SEGMENT_BYTES);
            let peer_seq = |offset: u32| peer.isn.wrapping_add(1).wrapping_add(offset);
            match key {
                "" => (start, packet.payload_bytes) = (bytes().0, bytes().1 - bytes().0),
                "bytes" => (start, packet.payload_bytes) = (edges().0, edges().1 + 1 - edges().0),
                "small" => {
                    (packet.payload_bytes, tcp.flags) = (edges().0, tcp.flags | TcpFlags::PSH)
                }
                "heard" => tcp.ack = peer_seq(peer.sent_bytes),
                "too-big" => {
                    let error = IcmpError::TooBig { mtu_bytes: edges().0 };
                    return Packet { transport: Transport::Icmp(error), ..packet };
                }
                "ace" => tcp.flags |= TcpFlags::from_bits_retain((edges().0 as u16) << 6),
                "ack" => tcp.ack = peer_seq(edges().0 * SEGMENT_BYTES),
                "sack" => {
                    tcp.sack_blocks[usize::from(tcp.sack_count)] =
                        (peer_seq(bytes().0), peer_seq(bytes().1));
                    tcp.sack_count += 1;
                }
                "syn" => {
                    tcp.flags =
                        if from_sender { TcpFlags::SYN } else { TcpFlags::SYN | TcpFlags::ACK };
                    (tcp.mss, tcp.sack_permitted) = (Some(SEGMENT_BYTES as u16), self.sack);
                    (start, own.sent_bytes) = (0, 0);
                }
                "fin" => tcp.flags |= TcpFlags::FIN,
                "rst" => tcp.flags |= TcpFlags::RST,
                "ece" => tcp.flags |= TcpFlags::ECE,
                "ce" => packet.ecn = Ecn::CongestionExperienced,
                "ts" => tsval = clock(value.parse().unwrap()),
                "echo" => tsecr = clock(value.parse().unwrap()),
                "id" => ip_id = value.parse().unwrap(),
                "win" => tcp.window = value.parse().unwrap(),
                "isn" => own.isn = value.parse().unwrap(),
                _ => panic!("unknown word {word}"),
            }
        }
        tcp.seq =
            own.isn.wrapping_add(u32::from(!tcp.flags.contains(TcpFlags::SYN))).wrapping_add(start);
        tcp.timestamps = self.timestamps.then_some((tsval, tsecr));
        own.sent_bytes = own.sent_bytes.max(start + packet.payload_bytes);
        own.ip_id = own
            .ip_id
            .max(ip_id + packet.payload_bytes.saturating_sub(1).div_euclid(SEGMENT_BYTES) as u16);
        own.tsval = own.tsval.max(tsval);
        Packet { ip_id: self.ip_ids.then_some(ip_id), transport: Transport::Tcp(tcp), ..packet }
    }
}
