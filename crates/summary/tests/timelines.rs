//! What held a flow back, as short timelines at its sender, on a path of 50 ms.
//!
//! A line is a round of sending: the number of times it repeats, its segments, what triggers the
//! first of them, and words:
//!
//! | word | meaning |
//! |---|---|
//! | `after=200` | the round begins this many milliseconds after the last; by default a round trip |
//! | `grow=1` | each repeat has this many more segments |
//! | `spread` | its segments fill the round evenly, instead of leaving in one burst |
//! | `queue=20` | each segment takes this many milliseconds longer |
//! | `full` | the last segment fills the receiver's window |
//! | `lose` | the first segment of the line is lost |

use pathlens_capture::Endpoint;
use pathlens_summary::{FlowVerdict, Limit, Summariser, Summary};
use pathlens_track::{
    Cause, Flow, MICROSECOND, MILLISECOND, Marks, Protocol, Segment, Sink, Trigger, Vantage,
};

const MSS_BYTES: u16 = 1448;
const RTT_NS: i64 = 50 * MILLISECOND;
/// A link of 120 Mb/s.
const SEGMENT_NS: i64 = 100 * MICROSECOND;

fn rows(timeline: &str) -> Vec<Segment> {
    let (mut rows, mut start_ns) = (Vec::new(), 0);
    for line in timeline.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let value = |key| words.iter().find_map(|word| word.strip_prefix(key)?.parse::<i64>().ok());
        let rtt_ns = RTT_NS + value("queue=").unwrap_or(0) * MILLISECOND;
        for repeat in 0..words[0].trim_end_matches('x').parse().unwrap() {
            let count = words[1].parse::<i64>().unwrap() + repeat * value("grow=").unwrap_or(0);
            let gap_ns = if words.contains(&"spread") { rtt_ns / count } else { SEGMENT_NS };
            start_ns += value("after=").map_or(rtt_ns, |ms| ms * MILLISECOND);
            for index in 0..count {
                let is_lost = words.contains(&"lose") && (repeat, index) == (0, 0);
                let delay_ns = (!is_lost).then_some(rtt_ns);
                rows.push(Segment {
                    time_ns: start_ns + index * gap_ns,
                    offset: rows.len() as i64 * i64::from(MSS_BYTES),
                    length_bytes: MSS_BYTES,
                    marks: if is_lost { Marks::LOST } else { Marks::DELIVERED },
                    trigger: if index == 0 {
                        Trigger::from_name(words[2]).unwrap()
                    } else {
                        Trigger::Backlog
                    },
                    rtt_ns: delay_ns,
                    forward_delay_ns: delay_ns,
                    in_flight_bytes: Some((index + 1) as u32 * u32::from(MSS_BYTES)),
                    window_free_bytes: (words.contains(&"full") && index == count - 1).then_some(0),
                    ..Segment::default()
                });
            }
        }
    }
    rows
}

fn judge(timeline: &str) -> FlowVerdict {
    summarise(timeline).verdict
}

fn summarise(timeline: &str) -> Summary {
    let flow = Flow {
        vantage: Some(Vantage::Sender),
        mss_bytes: MSS_BYTES,
        acks_seen: true,
        handshake_rtt_ns: Some(RTT_NS),
        ..Flow::new(0, Protocol::Tcp, Endpoint::default(), Endpoint::default())
    };
    let mut summariser = Summariser::default();
    summariser.segments(&flow, &rows(timeline));
    summariser.finish(flow);
    summariser.close().remove(0)
}

/// The flow's limit, and the cause that would hold a message back for longest.
fn held_by(timeline: &str) -> (Option<Limit>, Cause) {
    let summary = summarise(timeline);
    let longest = summary.waits.iter().max_by_key(|wait| wait.length_ns());
    (summary.verdict.limit(), longest.unwrap().cause)
}

#[test]
fn a_window_that_keeps_growing_without_loss_is_slow_start() {
    let doubling = "1x 10 turn \n 1x 20 ack \n 1x 40 ack \n 1x 80 ack \n 1x 160 ack";
    assert_eq!(held_by(doubling), (Some(Limit::SlowStart), Cause::SlowStart));
}

#[test]
fn a_flight_that_acks_release_but_that_never_grows_is_the_send_buffer() {
    assert_eq!(held_by("40x 30 ack"), (Some(Limit::Application), Cause::SendBuffer));
    assert_eq!(
        held_by("6x 30 buffer-freed grow=20"),
        (Some(Limit::Application), Cause::SendBuffer)
    );
}

#[test]
fn the_same_flight_written_at_the_applications_own_pace_is_the_application() {
    assert_eq!(held_by("40x 30 write after=70"), (Some(Limit::Application), Cause::Application));
}

#[test]
fn a_full_window_is_the_receivers_and_a_closed_one_its_readers() {
    assert_eq!(held_by("40x 30 ack full"), (Some(Limit::ReceiveWindow), Cause::ReceiveWindow));
    assert_eq!(
        held_by("40x 30 window-update after=300"),
        (Some(Limit::ReceiveWindow), Cause::SlowReader)
    );
}

#[test]
fn a_window_that_waits_in_a_queue_is_more_than_the_link_can_use() {
    let bloated = "1x 10 turn \n 40x 30 ack full spread queue=90";
    assert_eq!(held_by(bloated), (Some(Limit::Congestion), Cause::Congestion));
}

#[test]
fn loss_at_an_empty_queue_is_systemic_and_at_a_full_one_congestion() {
    let random = ["6x 10 ack grow=1 lose"; 12].join("\n");
    assert_eq!(held_by(&random), (Some(Limit::SystemicLoss), Cause::SystemicLoss));
    let sawtooth = "3x 40 ack spread \n 3x 50 ack spread queue=15 \n 1x 60 ack spread queue=30 \n 1x 60 ack spread queue=30 lose";
    let verdict = judge(&[sawtooth; 12].join("\n"));
    assert_eq!(verdict.limit(), Some(Limit::Congestion));
    assert!(verdict.queue.unwrap().drop_tail > 0.5);
}

#[test]
fn a_window_whose_growth_only_lengthens_the_queue_is_held_by_the_link_whatever_it_lost() {
    let limit = |queue_ms_per_segment: usize| {
        let round = |more: usize| {
            format!("1x {} ack spread queue={}\n", 40 + more, 20 + queue_ms_per_segment * more)
        };
        let slowed: String = (0..30).map(round).collect();
        judge(&format!("{}{slowed}", "4x 100 ack spread grow=1 lose\n".repeat(5))).limit()
    };
    assert_eq!(limit(2), Some(Limit::Congestion));
    assert_eq!(limit(0), Some(Limit::SystemicLoss));
}

#[test]
fn the_peak_rate_is_that_of_the_bursts() {
    assert!((judge("40x 30 ack").peak_rate_bps.unwrap() / 120e6 - 1.0).abs() < 0.01);
}

#[test]
fn an_even_pace_is_the_links_if_a_few_packets_wait_and_otherwise_the_applications() {
    assert_eq!(held_by("1x 1 turn \n 40x 50 backlog spread queue=3").1, Cause::Congestion);
    assert_eq!(held_by("1x 1 turn \n 40x 50 backlog spread").1, Cause::Application);
}

/// Each route's extra delay, and the mean queueing delay, in milliseconds.
fn routes_and_queue(timeline: &str) -> (Vec<i64>, i64) {
    let totals = summarise(timeline).totals;
    let routes = totals.routes.iter().map(|it| it.extra_ns / MILLISECOND).collect();
    (routes, totals.queue_delay_ns().unwrap() / MILLISECOND)
}

#[test]
fn a_higher_delay_that_ignores_the_flows_own_load_is_another_route() {
    let there_and_back = "30x 10 ack grow=2 \n 30x 10 ack grow=2 queue=12 \n 30x 10 ack grow=2";
    assert_eq!(routes_and_queue(there_and_back), (vec![0, 12, 0], 0));
    let two_steps = "30x 10 ack grow=2 queue=30 \n 30x 10 ack grow=2 queue=9 \n 30x 10 ack grow=2";
    assert_eq!(routes_and_queue(two_steps), (vec![30, 9, 0], 0));
}

#[test]
fn a_steady_window_in_a_standing_queue_is_no_route() {
    let (routes, queue_ms) = routes_and_queue("20x 20 ack spread \n 60x 60 ack spread queue=20");
    assert_eq!((routes, queue_ms), (vec![], 18));
}

#[test]
fn the_equal_troughs_of_a_sawtooth_are_no_route() {
    let tooth = (0..10).map(|step| format!("2x {} ack spread queue={}", 50 + step, 20 + 2 * step));
    let teeth = vec![tooth.collect::<Vec<_>>().join("\n"); 6].join("\n");
    assert!(routes_and_queue(&format!("4x 10 ack grow=10 \n {teeth}")).0.is_empty());
}
