//! Flows of evenly spaced segments, with each row's delay and fate spelled out.

use pathlens_capture::{Address, Endpoint};
use pathlens_summary::{Causes, Limit, Summariser, Summary};
use pathlens_track::{Flow, MILLISECOND, Marks, Protocol, SECOND, Segment, Sink, Vantage};

const MSS_BYTES: u16 = 1448;
const RTT_NS: i64 = 50 * MILLISECOND;

fn flow(id: u32) -> Flow {
    let host = |last| Endpoint { address: Address::v4([192, 0, 2, last]), port: id as u16 };
    Flow {
        vantage: Some(Vantage::Sender),
        acks_seen: true,
        mss_bytes: MSS_BYTES,
        handshake_rtt_ns: Some(RTT_NS),
        ..Flow::new(id, Protocol::Tcp, host(1), host(2))
    }
}

/// One segment a millisecond. Each meets a queue of some milliseconds, or is lost.
fn rows(count: i64, mut queue_ms: impl FnMut(i64) -> Option<i64>) -> Vec<Segment> {
    let row = |index: i64| {
        let rtt_ns = queue_ms(index).map(|ms| RTT_NS + ms * MILLISECOND);
        Segment {
            time_ns: index * MILLISECOND,
            offset: index * i64::from(MSS_BYTES),
            length_bytes: MSS_BYTES,
            marks: if rtt_ns.is_some() { Marks::DELIVERED } else { Marks::LOST },
            rtt_ns,
            forward_delay_ns: rtt_ns,
            ..Segment::default()
        }
    };
    (0..count).map(row).collect()
}

fn summarise(flow: Flow, rows: &[Segment], run_rows: usize) -> Summary {
    let mut summariser = Summariser::in_detail();
    rows.chunks(run_rows).for_each(|run| summariser.segments(&flow, run));
    summariser.finish(flow);
    summariser.close().remove(0)
}

/// One for each lost row, in order.
fn loss_causes(summary: &Summary) -> impl Iterator<Item = Causes> {
    let losses = summary.losses.iter().flatten();
    losses.flat_map(|loss| std::iter::repeat_n(loss.causes, loss.count))
}

/// The queue fills each second and overflows. Every other second a segment is lost halfway up.
fn sawtooth(index: i64) -> Option<i64> {
    (index % 1000 != 998 && index % 2000 != 400).then_some(index % 1000 / 20)
}

#[test]
fn losses_at_the_top_of_the_queue_are_congestion_and_the_rest_systemic() {
    let rows = rows(30_000, sawtooth);
    let summary = summarise(flow(0), &rows, 2048);
    let lost = rows.iter().filter(|row| row.is(Marks::LOST));
    for (row, causes) in lost.zip(loss_causes(&summary)) {
        let at_top = row.time_ns % SECOND > SECOND / 2;
        assert!(if at_top { causes.congestion } else { causes.systemic } > 0.9, "{causes:?}");
    }
    assert!((summary.verdict.systemic_share.unwrap() - 1.0 / 3.0).abs() < 0.05);
}

#[test]
fn the_answer_does_not_depend_on_where_runs_of_rows_end() {
    let rows = rows(30_000, sawtooth);
    let [whole, cut, single] = [rows.len(), 999, 1].map(|run| summarise(flow(0), &rows, run));
    assert_eq!((&whole.verdict, &whole.losses), (&cut.verdict, &cut.losses));
    assert_eq!((&whole.verdict, &whole.losses), (&single.verdict, &single.losses));
}

fn mean_queue_ms(rows: &[Segment]) -> i64 {
    summarise(flow(0), rows, 2048).totals.queue_delay_ns().unwrap() / MILLISECOND
}

#[test]
fn a_queue_that_built_up_after_the_handshake_counts_though_it_never_drains() {
    // The mean is 44.5 ms. One of them may be the time that a segment takes on the link.
    assert_eq!(mean_queue_ms(&rows(10_000, |index| Some(20 + index % 1000 / 20))), 43);
}

#[test]
fn a_steady_excess_over_the_handshake_is_no_queue() {
    assert_eq!(mean_queue_ms(&rows(10_000, |index| Some(40 + index % 3))), 0);
}

#[test]
fn the_time_that_a_segment_takes_on_a_slow_link_is_no_queue() {
    let mut rows = rows(10_000, |index| Some(20 + index % 1000 / 20));
    rows.iter_mut().for_each(|row| row.time_ns *= 20);
    assert_eq!(mean_queue_ms(&rows), 24);
}

#[test]
fn every_loss_has_a_cause_when_there_are_more_than_are_kept() {
    let rows = rows(200_001, |index| (index % 1000 < 700).then_some(0));
    let summary = summarise(flow(0), &rows, 2048);
    assert_eq!(loss_causes(&summary).count(), 60_000);
}

#[test]
fn a_single_segment_has_no_limit() {
    for queue_ms in [Some(0), None] {
        let verdict = summarise(flow(0), &rows(1, |_| queue_ms), 1).verdict;
        assert_eq!((verdict.limit(), verdict.systemic_share), (None, None));
    }
}

#[test]
fn the_limit_follows_the_flow_from_the_receivers_window_to_the_application() {
    let mut rows = rows(4000, |_| Some(0));
    rows[..3000].iter_mut().for_each(|row| row.window_free_bytes = Some(0));
    rows[3000..].iter_mut().for_each(|row| row.length_bytes = 200);
    let summary = summarise(flow(0), &rows, 2048);
    assert_eq!(summary.verdict.limit(), Some(Limit::ReceiveWindow));
    let later = summary.waits[1];
    assert_eq!((later.start_ns, Limit::of(later.cause)), (3 * SECOND, Some(Limit::Application)));
}

/// Whether each of a steady thousand packets a second passes a bucket of 30 that earns 800.
fn policed(count: i64, is_sent: impl Fn(i64) -> bool) -> Vec<Segment> {
    let mut tokens = 30.0_f64;
    let mut rows = rows(count, |index| {
        tokens = (tokens + 0.8).min(30.0);
        let passes = tokens >= 1.0;
        tokens -= f64::from(passes && is_sent(index));
        passes.then_some(0)
    });
    rows.retain(|row| is_sent(row.time_ns / MILLISECOND));
    rows
}

#[test]
fn a_finished_flow_waits_for_one_beside_it_that_has_shown_no_rows_yet() {
    let rows = policed(10_000, |index| index % 500 < 250);
    let (first, second): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.time_ns / MILLISECOND % 3 == 0);
    let mut summariser = Summariser::default();
    (0..2).for_each(|id| summariser.open(&flow(id)));
    summariser.segments(&flow(0), &first);
    summariser.finish(flow(0));
    summariser.segments(&flow(1), &second);
    summariser.finish(flow(1));
    let rates_bps = summariser.close().into_iter().map(|it| it.verdict.policer.unwrap().rate_bps);
    assert_eq!(rates_bps.filter(|rate_bps| (rate_bps / 9.6e6 - 1.0).abs() < 0.02).count(), 2);
}

#[test]
fn a_stream_that_never_slows_shows_its_policer() {
    let stream = Flow { protocol: Protocol::Rtp, ..flow(0) };
    let verdict = summarise(stream, &policed(10_000, |_| true), 2048).verdict;
    assert_eq!(verdict.limit(), Some(Limit::Policer));
    assert!((verdict.policer.unwrap().rate_bps / 9.6e6 - 1.0).abs() < 0.02);
}
