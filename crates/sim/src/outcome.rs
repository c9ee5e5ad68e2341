//! What a run measured, counted from the end of the warm-up.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub flows: Vec<FlowOutcome>,
    pub links: Vec<LinkOutcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FlowOutcome {
    /// Transmissions, resent ones included.
    pub sent_segments: u64,
    pub retransmitted_segments: u64,
    /// Transmissions that reached the receiver.
    pub arrived_segments: u64,
    /// Arrivals of data that had arrived before.
    pub duplicate_segments: u64,
    /// First transmissions that arrived after a later one (RFC 4737).
    pub reordered_segments: u64,
    /// Transmissions that took another of a router's parallel links than the one before.
    pub path_switches: u64,
    pub ce_marked_segments: u64,
    pub congestion_losses: u64,
    pub systemic_losses: u64,
    pub policer_losses: u64,
    /// Both as `pathlens_episodes` defines them, by the smoothed round trip.
    pub loss_episodes: u64,
    pub loss_events: u64,
    /// Window reductions for loss or ECN, apart from timeouts.
    pub recoveries: u64,
    pub timeouts: u64,
    /// Distinct payload that reached the receiver.
    pub delivered_bytes: u64,
    /// The sum of the waits of the segments that arrived.
    pub queued_ms: f64,
    /// When the last byte of a finite flow was acknowledged.
    pub finished_s: Option<f64>,
    /// The running totals at each multiple of the wiring's `sample_s`.
    pub timeline: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sample {
    pub delivered_bytes: u64,
    pub arrived_segments: u64,
    pub queued_ms: f64,
    pub cwnd_segments: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LinkOutcome {
    pub sent_packets: u64,
    pub sent_bytes: u64,
    /// Drops by the queue, not by the loss model or the policer.
    pub dropped_packets: u64,
    /// The sum of the waits of the packets sent.
    pub queued_ms: f64,
}
