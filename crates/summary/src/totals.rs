//! Counts, extremes and means.

use pathlens_episodes::Episodes;
use pathlens_track::{Flow, Marks, Protocol, Segment, Trigger, Vantage};

use crate::Route;
use crate::observations::DEFAULT_RTT_NS;

/// One ACK covers at most a 64 kB offloaded frame. A longer gap is a lack of samples.
const MAX_SAMPLE_WEIGHT: u64 = 45;
/// The marks that most segments lack.
const MISHAPS: Marks = Marks::DELIVERED.union(Marks::PUSHED).union(Marks::COALESCED).complement();

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: i128,
    count: u64,
}

impl Mean {
    #[inline]
    fn add(&mut self, value: i64, weight: u64) {
        self.sum += i128::from(value) * i128::from(weight);
        self.count += weight;
    }

    fn value(&self) -> Option<i64> {
        (self.count > 0).then(|| (self.sum / i128::from(self.count)) as i64)
    }
}

/// What a whole flow has shown of its path without a queue.
#[derive(Clone, Debug, Default)]
pub struct Floors {
    pub delay_floor_ns: Option<i64>,
    pub base_rtt_ns: Option<i64>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub start_ns: i64,
    /// The last segment, or its ACK if that came back to the capture point.
    pub end_ns: i64,
    pub segments: u64,
    pub lost: u64,
    /// Those of them that never reached the capture point.
    pub lost_upstream: u64,
    pub resent: u64,
    pub spurious: u64,
    pub reordered: u64,
    pub ce_marked: u64,
    pub loss_episodes: Episodes,
    pub episode_starts_ns: Vec<i64>,
    pub timeouts: u64,
    pub probes: u64,
    pub max_flight_bytes: Option<u32>,
    pub rtt_min_ns: Option<i64>,
    /// The forward delay without a queue: the lowest, unless `floor` finds that to hold one.
    pub delay_floor_ns: Option<i64>,
    /// Empty unless the floor changed.
    pub routes: Vec<Route>,
    /// The mean delay that a link added at any load, where it is plain.
    pub link_jitter_ns: Option<i64>,
    /// What `routes` and `jitter` found in the mean delay above the floor.
    pub(crate) not_queueing_ns: i64,
    /// For part of a flow, that of the whole.
    whole_base_rtt_ns: Option<i64>,
    rtt: Mean,
    forward_delay: Mean,
    /// Segments since the last delay sample. The next stands for them too, since ACKs come more
    /// often during loss recovery, when the queue is long.
    unsampled: u64,
    latest_rtt_ns: Option<i64>,
    was_lost: bool,
    payload_bytes: u64,
    /// Of the segments that were lost or needless, and of resends that are not known to have arrived.
    vain_bytes: u64,
    /// The stretch of the stream that first transmissions cover.
    extent: Option<(i64, i64)>,
}

impl Totals {
    pub fn of_part(Floors { delay_floor_ns, base_rtt_ns, routes }: Floors) -> Self {
        Self { delay_floor_ns, whole_base_rtt_ns: base_rtt_ns, routes, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, flow: &Flow, row: &Segment) {
        if self.segments == 0 {
            (self.start_ns, self.end_ns) = (row.time_ns, row.time_ns);
        }
        self.segments += 1;
        self.payload_bytes += u64::from(row.length_bytes);
        self.start_ns = self.start_ns.min(row.time_ns);
        self.end_ns = self.end_ns.max(row.time_ns);
        let was_lost = std::mem::replace(&mut self.was_lost, row.is(Marks::LOST));
        if row.marks.intersects(MISHAPS) || was_lost {
            self.count_mishaps(row, was_lost);
        }
        self.probes += u64::from(row.trigger == Trigger::Probe);
        self.max_flight_bytes = self.max_flight_bytes.max(row.in_flight_bytes);
        // A resend can carry new data after the old, unless it is only inferred.
        match &mut self.extent {
            Some((_, end)) if row.is(Marks::RESENT) => {
                *end = row.frame.map_or(*end, |_| row.end().max(*end))
            }
            Some((start, end)) => (*start, *end) = (row.offset.min(*start), row.end().max(*end)),
            None if row.is(Marks::RESENT) => {}
            None => self.extent = Some((row.offset, row.end())),
        }
        if let Some(rtt_ns) = row.rtt_ns {
            self.rtt.add(rtt_ns, 1);
            self.rtt_min_ns = Some(self.rtt_min_ns.map_or(rtt_ns, |least| least.min(rtt_ns)));
            self.latest_rtt_ns = Some(rtt_ns);
            if matches!(flow.vantage, Some(Vantage::Sender | Vantage::Both)) {
                self.end_ns = self.end_ns.max(row.time_ns + rtt_ns);
            }
        }
        if let Some(delay_ns) = row.forward_delay_ns {
            // A reordered segment's extra delay is another path's or a retry's, not a queue's.
            if !row.is(Marks::REORDERED) {
                self.forward_delay.add(delay_ns, self.unsampled.min(MAX_SAMPLE_WEIGHT) + 1);
            }
            self.unsampled = 0;
            self.delay_floor_ns =
                Some(self.delay_floor_ns.map_or(delay_ns, |least| least.min(delay_ns)));
        }
        self.unsampled += u64::from(row.forward_delay_ns.is_none() && !row.is(Marks::LOST));
        if row.is(Marks::LOST) {
            let rtt_ns = self.latest_rtt_ns.or(flow.handshake_rtt_ns).unwrap_or(DEFAULT_RTT_NS);
            self.lost += 1;
            if self.loss_episodes.add(row.time_ns, rtt_ns) {
                self.episode_starts_ns.push(row.time_ns);
            }
        }
    }

    fn count_mishaps(&mut self, row: &Segment, follows_loss: bool) {
        let is_doubtful_resend = row.is(Marks::RESENT) & !row.is(Marks::DELIVERED);
        let is_vain = row.marks.intersects(Marks::LOST | Marks::SPURIOUS) | is_doubtful_resend;
        self.vain_bytes += u64::from(row.length_bytes) * u64::from(is_vain);
        self.lost_upstream += u64::from(row.is(Marks::LOST) & row.frame.is_none());
        self.resent += u64::from(row.is(Marks::RESENT));
        self.spurious += u64::from(row.is(Marks::SPURIOUS));
        self.reordered += u64::from(row.is(Marks::REORDERED));
        self.ce_marked += u64::from(row.is(Marks::CE_MARKED));
        // A segment that repeats unseen copies is no resend, but follows the rows that stand for them.
        let is_repeat = row.is(Marks::RESENT) | follows_loss;
        self.timeouts += u64::from(is_repeat & (row.trigger == Trigger::Timeout));
    }

    /// Distinct bytes for TCP and QUIC, as far as resends show; for other datagrams, the payload sent.
    pub fn data_bytes(&self, protocol: Protocol) -> u64 {
        match protocol {
            Protocol::Tcp => self.extent.map_or(0, |(start, end)| (end - start) as u64),
            Protocol::Quic => self.payload_bytes - self.vain_bytes,
            _ => self.payload_bytes,
        }
    }

    /// The round trip without a queue. At the sender the delay floor is one too.
    pub fn base_rtt_ns(&self, flow: &Flow) -> Option<i64> {
        let floor_ns =
            self.delay_floor_ns.filter(|_| flow.vantage == Some(Vantage::Sender) && flow.acks_seen);
        [self.rtt_min_ns, flow.handshake_rtt_ns, floor_ns, self.whole_base_rtt_ns]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn rtt_mean_ns(&self) -> Option<i64> {
        self.rtt.value()
    }

    pub fn queue_delay_ns(&self) -> Option<i64> {
        Some((self.forward_delay.value()? - self.delay_floor_ns? - self.not_queueing_ns).max(0))
    }
}
