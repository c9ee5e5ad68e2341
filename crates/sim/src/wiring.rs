//! What to simulate. `pathlens/path/wiring.py` mirrors these types field for field.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::congestion::Supplier;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wiring {
    pub duration_s: f64,
    pub links: Vec<Link>,
    pub flows: Vec<Flow>,
    #[serde(default)]
    pub sources: Vec<CrossTraffic>,
    #[serde(default)]
    pub seed: u64,
    /// Counting starts here; it is part of `duration_s`.
    #[serde(default)]
    pub warmup_s: f64,
    /// The step of the timeline of each flow that is captured or endless.
    pub sample_s: Option<f64>,
    /// The run ends early once every captured flow that has a size or turns has finished.
    #[serde(default)]
    pub ends_with_work: bool,
}

/// One direction of a link. A packet meets its loss model, policer, queue and delay in that order.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Link {
    /// The rate in IP bytes. Without one the link has no queue.
    pub rate_mbps: Option<f64>,
    /// Multiples of that rate over time.
    pub rate_factors: Option<Steps>,
    /// A shaper's bucket: after a lull, this much leaves at once.
    pub burst_bytes: f64,
    pub batches: Option<Batches>,
    pub delay_ms: f64,
    /// Further delay over time, as from a queue that other traffic fills.
    pub extra_delay_ms: Option<Steps>,
    /// How many packets of each class can wait behind the one being sent.
    pub buffer_packets: usize,
    pub aqm: Aqm,
    /// Whether the AQM marks ECN-capable packets instead of dropping them.
    pub ecn: bool,
    /// Marks every ECN-capable packet that finds this many waiting, as DCTCP expects.
    pub mark_packets: Option<usize>,
    /// One queue for each weight, served by weighted fair queueing.
    pub class_weights: Vec<f64>,
    /// One queue for each flow instead, all of equal weight. They share the buffer.
    pub per_flow: bool,
    pub loss: Option<LossChain>,
    pub policer: Option<Policer>,
    pub jitter: Option<Jitter>,
    pub reordering: Option<Reordering>,
    /// A router at its far end. A packet crosses one of that router's links, then goes on its route.
    pub split: Option<Split>,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            rate_mbps: None,
            rate_factors: None,
            burst_bytes: 0.0,
            batches: None,
            delay_ms: 0.0,
            extra_delay_ms: None,
            buffer_packets: 1000,
            aqm: Aqm::DropTail,
            ecn: false,
            mark_packets: None,
            class_weights: vec![1.0],
            per_flow: false,
            loss: None,
            policer: None,
            jitter: None,
            reordering: None,
            split: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aqm {
    DropTail,
    Red,
    Codel,
    Pie,
}

/// A value for each step of time from the start. The last holds to the end.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    pub step_s: f64,
    pub values: Vec<f64>,
}

impl Steps {
    pub fn at(&self, time_s: f64) -> f64 {
        self.values[((time_s / self.step_s) as usize).min(self.values.len() - 1)]
    }
}

/// A link that waits for its turn, as Wi-Fi does, and then sends what has queued up meanwhile.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batches {
    /// Each wait is uniform, from 0 to twice this.
    pub mean_wait_ms: f64,
    pub most_packets: usize,
}

/// A Markov chain whose state sets the probability that a packet is dropped.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LossChain {
    pub clock: ChainClock,
    /// From row to column: rates per second (the diagonal is ignored), or probabilities per packet.
    pub transitions: Vec<Vec<f64>>,
    pub drop_probabilities: Vec<f64>,
    /// The probability of starting in each state.
    pub initial: Vec<f64>,
    /// Where given, a timed state lasts a normal time with this deviation, not an exponential one.
    #[serde(default)]
    pub dwell_sd_s: Vec<Option<f64>>,
}

impl LossChain {
    /// The share lost, given that `initial` holds the long-run shares of the states.
    pub fn loss_rate(&self) -> f64 {
        self.initial.iter().zip(&self.drop_probabilities).map(|(share, drop)| share * drop).sum()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum ChainClock {
    Time,
    Packet,
}

/// A token bucket that drops what exceeds it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policer {
    pub rate_mbps: f64,
    pub burst_bytes: f64,
}

/// Extra delay that keeps packets in order.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jitter {
    pub mean_ms: f64,
    /// Exponential, like the retries of a radio link, instead of uniform.
    pub long_tailed: bool,
    /// How long one draw holds; 0 draws for each packet.
    pub hold_ms: f64,
}

/// Holds single packets back, so that later ones pass them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reordering {
    pub probability: f64,
    pub delay_ms: f64,
}

/// How packets are spread over parallel links.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    pub links: Vec<usize>,
    pub method: String,
    pub policy: SplitPolicy,
    /// Load is averaged over this long, and rebalanced this often.
    pub period_s: f64,
    /// DCH's dials are of equal size, as in Ji's own runs, and not weighted by capacity.
    #[serde(default)]
    pub equal_dials: bool,
    /// For `spray`: the probability that a flow goes from the row's link to the column's.
    #[serde(default)]
    pub steps: Vec<Vec<f64>>,
}

/// The load that the dynamic methods aim to put on each link.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum SplitPolicy {
    /// Better links fill first.
    Biased,
    /// In proportion to capacity.
    Even,
}

/// An application that writes in bursts; they and the pauses between them are Pareto.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bursts {
    pub mean_on_s: f64,
    pub mean_off_s: f64,
    pub pareto_shape: f64,
}

/// A writer that fills its socket's buffer, and sleeps until ACKs have drained it far enough.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendBuffer {
    pub size_bytes: u64,
    pub wake_bytes: u64,
}

/// Once all before it is acknowledged, the application waits and then writes this much.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub wait_s: f64,
    pub size_bytes: u64,
}

/// One TCP connection, which sends in one direction.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flow {
    /// The links that its data crosses, by index.
    pub forward: Vec<usize>,
    /// The links that its ACKs cross.
    pub reverse: Vec<usize>,
    pub cc: String,
    pub cc_options: BTreeMap<String, f64>,
    /// Its controller, in place of `cc`.
    #[serde(skip)]
    pub supplier: Option<Supplier>,
    pub stack: Stack,
    pub mss_bytes: u32,
    pub start_s: f64,
    /// `start_s` counts from when this earlier flow finishes.
    pub after: Option<usize>,
    /// When the application stops writing.
    pub stop_s: Option<f64>,
    /// How much the application writes, rounded up to whole segments.
    pub size_bytes: Option<u64>,
    /// What it writes, in place of one size.
    pub turns: Vec<Turn>,
    pub send_buffer: Option<SendBuffer>,
    /// How fast the application writes.
    pub app_mbps: Option<f64>,
    /// It writes at `app_mbps` only during these, a segment at a time.
    pub app_bursts: Option<Bursts>,
    /// It paces, and never faster than this, in IP bytes (`SO_MAX_PACING_RATE`).
    pub pacing_mbps: Option<f64>,
    /// The receive window.
    pub window_bytes: Option<u64>,
    pub traffic_class: u8,
    /// In a scaled-down replay, how many real segments each one stands for. Windows then grow at
    /// the real pace in time, and in proportion to the path.
    pub scale: f64,
    /// Whether it appears in captures.
    pub captured: bool,
    /// Captured flows with the same number end at the same address.
    pub receiver_host: u8,
}

impl Flow {
    pub fn is_finite(&self) -> bool {
        self.size_bytes.is_some() || !self.turns.is_empty()
    }

    pub fn is_work(&self) -> bool {
        self.captured && self.is_finite()
    }
}

impl Default for Flow {
    fn default() -> Self {
        Self {
            forward: Vec::new(),
            reverse: Vec::new(),
            cc: "cubic".into(),
            cc_options: BTreeMap::new(),
            supplier: None,
            stack: Stack::default(),
            mss_bytes: 1448,
            start_s: 0.0,
            after: None,
            stop_s: None,
            size_bytes: None,
            turns: Vec::new(),
            send_buffer: None,
            app_mbps: None,
            app_bursts: None,
            pacing_mbps: None,
            window_bytes: None,
            traffic_class: 0,
            scale: 1.0,
            captured: true,
            receiver_host: 0,
        }
    }
}

/// The habits of a connection's two ends, apart from congestion control. The default is Linux.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stack {
    pub recovery: Recovery,
    /// The window is kept in bytes, as in ns-3: a reduction keeps part of a segment, and growth
    /// counts all that the cumulative ACK covers, even the ACK that ends a recovery.
    pub byte_window: bool,
    /// Segments leave in offloaded bursts of about a millisecond, the last with PSH.
    pub offload: bool,
    /// Paces a congestion control that does not pace itself, as the `fq` qdisc does.
    pub pacing: bool,
    pub ecn: bool,
    /// The receiver acknowledges once this many segments are waiting.
    pub ack_every: u32,
    pub delayed_ack_ms: f64,
    /// The receiver acknowledges at once at the start, after a pause, and on PSH.
    pub quick_acks: bool,
    /// The receiver discards a segment that a later one has overtaken to fill a hole (RFC 7323
    /// section 5). Only reordering brings that about.
    pub paws: bool,
    pub initial_window: u32,
    /// The floor of the variance term of the retransmission timeout.
    pub min_rto_ms: f64,
}

impl Default for Stack {
    fn default() -> Self {
        Self {
            recovery: Recovery::Rack,
            byte_window: false,
            offload: true,
            pacing: false,
            ecn: false,
            ack_every: 2,
            delayed_ack_ms: 40.0,
            quick_acks: true,
            paws: false,
            initial_window: 10,
            min_rto_ms: 200.0,
        }
    }
}

/// How the sender finds losses.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Recovery {
    /// By time, with tail-loss probes and undo (RFC 8985).
    Rack,
    /// By three SACKed segments above a hole (RFC 6675); a lost retransmission costs a timeout.
    Sack,
    /// Without SACK, by three duplicate ACKs; it repairs one hole in each round trip (RFC 6582).
    NewReno,
    /// Likewise, but it answers with slow start from the hole.
    Tahoe,
    /// By timeouts alone.
    Timeout,
}

impl Recovery {
    pub fn has_sack(self) -> bool {
        matches!(self, Self::Rack | Self::Sack)
    }
}

/// Cross traffic that ignores loss: datagrams at a steady rate, switched on and off.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrossTraffic {
    pub forward: Vec<usize>,
    /// The rate while it is on.
    pub rate_mbps: f64,
    pub mean_on_s: f64,
    /// 0 keeps it on.
    pub mean_off_s: f64,
    /// Periods are Pareto with this shape, or else exponential.
    pub pareto_shape: Option<f64>,
    pub packet_bytes: u32,
    #[serde(default)]
    pub start_s: f64,
    pub stop_s: Option<f64>,
    pub traffic_class: u8,
}
