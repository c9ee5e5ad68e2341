//! Turns a timeline's gaps into waits, and follows the last of them to its end.

use super::dialogue::{Dialogue, IDLE_NS, Purpose, open_request};
use super::gaps::{Gap, Moment, Pause};
use super::roles::{self, Signs};
use super::triggers::{Party, Replier};
use super::writes::{Write, writes};
use super::{LEAST_RTO_NS, OPENER, Passage, RoundTrips, Timeline};
use crate::tcp::connection::Reset;
use crate::{Cause, ConnectionId, FlowId, MILLISECOND, Outcome, Sink, Wait};

/// Gaps that are held before the older half leaves: about a hundred turns, in 30 kB.
const HELD_GAPS: usize = 512;
/// Those since an unanswered request stay for longer, to be set beside its answer.
const MOST_HELD_GAPS: usize = 16 * HELD_GAPS;
/// A program that expects no answer closes sooner than this after its message has arrived.
const GIVE_UP_NS: i64 = 200 * MILLISECOND;
/// One message of this size, to a server that has never spoken, may be a stream that asks nothing.
const ONE_WAY_BYTES: u64 = 65_536;
/// Three unseen copies, with backoff, take seven of the shortest timeouts and a little more.
const UNSEEN_TIMEOUTS: i64 = 8;

/// What the scoreboard knows of one end's data.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamFacts {
    pub flow: Option<FlowId>,
    pub passage: Passage,
    /// Its IP ids count its packets, so those that they skipped were lost.
    pub ids_count_losses: bool,
    pub unacked_bytes: u64,
    /// The peer has acknowledged data that the capture missed, after all that it holds.
    pub ends_unseen: bool,
    pub is_from_linux: bool,
}

/// How a connection has ended, or how long it has been silent.
#[derive(Clone, Copy, Debug)]
pub struct Closing {
    /// Each end's FIN, or its reset if that came first.
    pub closed: [Option<Moment>; 2],
    pub reset: Option<Reset>,
    /// The connection's last frame, and how far the capture has run.
    pub now: Moment,
}

impl Closing {
    /// When an end stopped listening. A FIN shows that only if a reset meets what comes after it.
    fn deaf_ns(&self, end: usize) -> Option<i64> {
        let has_reset = self.reset.is_some_and(|reset| reset.end == end);
        self.closed[end].filter(|_| has_reset).map(|(_, time_ns)| time_ns)
    }

    pub fn first(&self) -> Option<(usize, Moment)> {
        (0..2).filter_map(|end| Some((end, self.closed[end]?))).min_by_key(|(_, moment)| *moment)
    }
}

/// What has left a timeline so far.
#[derive(Debug, Default)]
pub struct Account {
    pub connection: ConnectionId,
    /// The client's end, and the probability that it is. `None` until the first gaps leave.
    pub roles: Option<(usize, f64)>,
    pub turns: u32,
    /// How its last request fared, if that was not answered.
    pub failure: Option<Outcome>,
    /// For each end: the time for which its messages were under way, and whether a black hole took any.
    pub sending_ns: [i64; 2],
    pub met_black_hole: [bool; 2],
    dialogue: Dialogue,
    /// Each end's data.
    left_bytes: [u64; 2],
    longest_answer_ns: i64,
    /// How many gaps beyond the usual are held before some leave.
    extra_gaps: usize,
}

impl Account {
    pub fn new(connection: ConnectionId, has_handshake: bool) -> Self {
        Self { connection, roles: has_handshake.then_some((OPENER, 1.0)), ..Self::default() }
    }

    #[inline]
    pub fn is_due(&self, timeline: &Timeline) -> bool {
        timeline.gaps.held.len() >= HELD_GAPS + self.extra_gaps
    }

    /// Writes out the older waits, or with `closing` all of them.
    pub fn settle(
        &mut self,
        timeline: &mut Timeline,
        (streams, ports): ([StreamFacts; 2], [u16; 2]),
        closing: Option<Closing>,
        rtts: &RoundTrips,
        sink: &mut impl Sink,
    ) {
        let mut writes = writes(&timeline.gaps.held, self.left_bytes);
        timeline.tls.strip(&mut writes);
        let closer = closing.and_then(|closing| closing.first());
        let signs =
            Signs { ports, first_to_close: closer.map(|(end, _)| end), is_whole: closer.is_some() };
        let (client, _) = *self.roles.get_or_insert_with(|| roles::client(&writes, signs));
        let server_closed_ns = closer.filter(|(end, _)| *end != client).map(|(_, (_, ns))| ns);
        let mut purposes = self.dialogue.purposes(&writes, client, server_closed_ns);
        let deaf_ns = closing.and_then(|closing| closing.deaf_ns(client)).unwrap_or(i64::MAX);
        let heard = writes.partition_point(|write| write.start_ns <= deaf_ns);
        let said = writes[..heard].iter().rposition(|write| !timeline.tls.is_alert(write));
        let said = said.map_or(0, |last| last + 1);
        let request = open_request(&writes[..said], &purposes[..said], client)
            .filter(|_| !streams[1 - client].ends_unseen);
        let holds_ns = writes.iter().filter(|write| write.end != client).map(|write| write.hold_ns);
        self.longest_answer_ns = holds_ns.fold(self.longest_answer_ns, i64::max);

        let held = timeline.gaps.held.len();
        let leaving = match closing {
            Some(closing) => {
                if held > 0 {
                    self.failure = None;
                }
                let request = request.map(|index| (index, &writes[index]));
                let alerts = writes[said..].iter().filter(|write| write.end == client);
                let is_acked = streams[client].unacked_bytes <= alerts.map(|it| it.bytes).sum();
                let is_mute = timeline.tls.is_mute(1 - client);
                let last = writes.iter().rfind(|write| write.end == client);
                let until = request.zip(last).and_then(|((_, request), last)| {
                    self.judge((request, last), &closing, is_acked, is_mute)
                });
                if let Some(((index, _), until)) = request.zip(until) {
                    writes.push(timeline.await_answer(1 - client, until, streams, rtts));
                    purposes[index + 1..].fill(Purpose::Ping);
                    purposes.push(Purpose::Exchange);
                }
                timeline.close(&closing, rtts);
                timeline.gaps.held.len()
            }
            None => match request.filter(|_| held < MOST_HELD_GAPS) {
                Some(index) if index + 1 < writes.len() => writes[index].gaps.start.min(held / 2),
                _ => held / 2,
            },
        };
        let gaps = &mut timeline.gaps.held;
        fold_pings(gaps, &writes, &purposes);
        let mut spoken = writes.iter().zip(&purposes).peekable();
        let mut purpose = Purpose::Exchange;
        for (index, mut gap) in gaps.drain(..leaving).enumerate() {
            if let Some((write, &own)) = spoken.next_if(|(write, _)| write.gaps.start == index) {
                let asks = write.end == client && own == Purpose::Exchange;
                self.turns += u32::from(asks && (write.is_reply || self.turns == 0));
                purpose = own;
            }
            // Amid overlapping answers, a server that falls silent is at work on another.
            if timeline.tls.is_multiplexed
                && (gap.pause, gap.end) == (Pause::Unsupplied, 1 - client)
            {
                gap.pause = Pause::Hold;
            }
            let is_negotiating = timeline.tls.is_negotiating(gap.end, self.left_bytes[gap.end]);
            let purpose = if is_negotiating { Purpose::Negotiation } else { purpose };
            self.left_bytes[gap.end] += u64::from(gap.data_bytes);
            self.enter(gap, purpose, client, streams[gap.end], rtts, sink);
        }
        self.extra_gaps = gaps.len().saturating_sub(HELD_GAPS / 2);
        if closing.is_some() {
            gaps.shrink_to_fit();
            timeline.parties.iter_mut().for_each(Party::shrink);
        }
    }

    /// Decides how a request that has no answer fared. Returns when the wait for it ended.
    fn judge(
        &mut self,
        (request, last_word): (&Write, &Write),
        closing: &Closing,
        is_acked: bool,
        is_server_mute: bool,
    ) -> Option<Moment> {
        let (client, server) = (request.end, 1 - request.end);
        let waited_ns = |(_, until_ns): Moment| until_ns - request.end_ns;
        let gave_up = closing.closed[client].filter(|&moment| waited_ns(moment) >= GIVE_UP_NS);
        // After some exchanges, a token that the server takes and meets with a close is a goodbye.
        let is_goodbye = |(_, closed_ns): Moment| {
            let has_talked = !is_server_mute && is_acked;
            let is_prompt = last_word.start_ns - request.end_ns < IDLE_NS
                && closed_ns - last_word.end_ns < GIVE_UP_NS;
            last_word.is_token() && has_talked && is_prompt
        };
        let (until, failure) = match (closing.first(), closing.reset) {
            (Some((end, moment)), _) if end == server && is_goodbye(moment) => return None,
            (Some((end, _)), Some(reset)) if end == server && reset.end == server => {
                (reset.moment, Some(Outcome::Reset))
            }
            _ if !is_acked => return None,
            _ if request.bytes >= ONE_WAY_BYTES && is_server_mute => {
                let is_late = |moment: &Moment| waited_ns(*moment) >= IDLE_NS;
                let by_client = closing.first().filter(|(end, _)| *end == client);
                (by_client.map(|(_, moment)| moment).filter(is_late)?, Some(Outcome::NoResponse))
            }
            (Some((end, moment)), _) if end == server && waited_ns(moment) >= 0 => {
                (moment, Some(Outcome::NoResponse))
            }
            _ if gave_up.is_some() => (gave_up?, Some(Outcome::NoResponse)),
            // A client may close its own direction at once, and go on listening.
            (_, None) if closing.closed[server].is_none() => {
                let is_overdue = waited_ns(closing.now) >= IDLE_NS.max(2 * self.longest_answer_ns);
                (closing.now, is_overdue.then_some(Outcome::NoResponse))
            }
            _ => return None,
        };
        self.failure = failure;
        Some(until)
    }

    fn enter(
        &mut self,
        mut gap: Gap,
        purpose: Purpose,
        client: usize,
        stream: StreamFacts,
        rtts: &RoundTrips,
        sink: &mut impl Sink,
    ) {
        let from_client = gap.end == client;
        let mut emit = |gap: Gap, cause: Cause| {
            let is_paced = matches!(cause, Cause::Transfer | Cause::Application);
            if is_paced || cause == Cause::SlowReader {
                self.sending_ns[gap.end] += gap.length_ns();
            }
            sink.wait(Wait {
                connection: Some(self.connection),
                flow: stream.flow,
                turn: self.turns,
                start_ns: gap.from.1,
                end_ns: gap.until.1,
                cause,
                is_idle: cause == Cause::ClientTime || (is_paced && purpose == Purpose::Stream),
                from_client,
                data_bytes: gap.data_bytes,
                first_frame: gap.from.0,
                last_frame: gap.until.0,
            });
        };
        let blocked = gap.blocked.filter(|_| gap.pause == Pause::Timer || stream.ids_count_losses);
        let cause = match blocked {
            None => cause(gap.pause, purpose, from_client),
            Some(blocked) if blocked.met_black_hole(stream.passage) => {
                self.met_black_hole[gap.end] = true;
                Cause::MtuBlackHole
            }
            Some(_) => {
                // The first copy, which was never seen, left no sooner than timers can explain.
                let sent_ns = gap.until.1 - UNSEEN_TIMEOUTS * (LEAST_RTO_NS + rtts.whole_ns());
                if gap.pause != Pause::Timer && sent_ns > gap.from.1 {
                    let before = Gap { until: (gap.until.0, sent_ns), data_bytes: 0, ..gap };
                    emit(before, cause(gap.pause, purpose, from_client));
                    gap.from.1 = sent_ns;
                }
                Cause::Timeouts
            }
        };
        emit(gap, cause);
    }
}

fn cause(pause: Pause, purpose: Purpose, from_client: bool) -> Cause {
    match (pause, purpose) {
        (Pause::Handshake, _) => Cause::Handshake,
        (Pause::Sending, _) => Cause::Transfer,
        (Pause::Nagle, _) => Cause::Nagle,
        (Pause::ClosedWindow, _) => Cause::SlowReader,
        (Pause::Timer, _) => Cause::Timeouts,
        (Pause::Farewell, _) | (_, Purpose::Heartbeat) => Cause::ClientTime,
        (Pause::Hold | Pause::Unsupplied, Purpose::Negotiation) => Cause::Tls,
        (Pause::Unsupplied, _) | (_, Purpose::Stream) => Cause::Application,
        (Pause::Travel, _) => Cause::RoundTrips,
        (Pause::Hold, _) if from_client => Cause::ClientTime,
        (Pause::Hold, _) => Cause::ServerTime,
    }
}

/// Gives the time of pings to the answer that was awaited meanwhile. They keep their bytes.
fn fold_pings(gaps: &mut [Gap], writes: &[Write], purposes: &[Purpose]) {
    let mut first_ping = None;
    for (write, &purpose) in writes.iter().zip(purposes) {
        if purpose == Purpose::Ping {
            first_ping.get_or_insert(write.gaps.start);
        } else if let Some(first) = first_ping.take() {
            let hold =
                write.gaps.start + usize::from(gaps[write.gaps.start].pause == Pause::Travel);
            let from = gaps[first].from;
            gaps[first..hold].iter_mut().for_each(|gap| (gap.from, gap.until) = (from, from));
            (gaps[hold].from, gaps[hold].pause) = (from, Pause::Hold);
        }
    }
}

impl Timeline {
    /// Adds the wait for an answer that never came, and returns what stands in for that.
    fn await_answer(
        &mut self,
        server: usize,
        until: Moment,
        streams: [StreamFacts; 2],
        rtts: &RoundTrips,
    ) -> Write {
        let is_linux = streams[server].is_from_linux;
        self.add_travel(Replier { end: server, is_linux, skipped_ids: false }, until, rtts);
        let hold = Gap { writes: 1, is_reply: true, ..self.gaps.next(Pause::Hold, server, until) };
        self.gaps.add(hold);
        let tail = self.gaps.held.len().saturating_sub(2);
        let mut answer = writes(&self.gaps.held[tail..], [0; 2]).pop().unwrap_or_default();
        answer.gaps = tail + answer.gaps.start..self.gaps.held.len();
        answer
    }

    /// Follows the last message until it had arrived, or until the reset that cut it off.
    fn close(&mut self, closing: &Closing, rtts: &RoundTrips) {
        let Some(last) = self.gaps.held.last().copied() else { return };
        let party = &self.parties[last.end];
        if let Some(reset) = closing.reset.filter(|reset| reset.is_cut_off) {
            let pause = match last.pause {
                Pause::Timer | Pause::Handshake if party.timeouts > 0 => last.pause,
                _ if party.window_closed => Pause::ClosedWindow,
                _ => Pause::Sending,
            };
            self.gaps.add_time(pause, last.end, reset.moment);
        } else if let Some(drained_ns) = party.drained_ns() {
            let arrived = (self.gaps.reached.0, drained_ns - rtts.to(1 - last.end));
            self.gaps.add_time(Pause::Sending, last.end, arrived);
        }
    }
}
