use pathlens_track::{DelaySource, MILLISECOND};

use crate::script::{AT_RECEIVER, AT_SENDER, Outcome, Path};

#[test]
fn round_trips_come_from_sacks_too_but_never_from_resends() {
    let outcome = AT_SENDER.run(
        "0  > 1-2
         5  > 3-4
         40 < ack=1
         50 < ack=1 sack=3-4
         51 > 2
         95 < ack=4",
    );
    assert_eq!(outcome.samples(|row| row.rtt_ns), [(1, 40), (4, 45)]);
}

#[test]
fn a_delayed_ack_is_a_round_trip_but_not_a_queue() {
    let outcome = AT_SENDER.run("0 > 1-2 \n 40 < ack=2 \n 100 > 3 \n 180 < ack=3");
    assert_eq!(outcome.samples(|row| row.rtt_ns), [(2, 40), (3, 80)]);
    assert_eq!(outcome.samples(|row| row.forward_delay_ns), [(2, 40)]);
}

#[test]
fn nor_is_the_time_that_an_ack_waited_to_ride_on_the_answer() {
    let outcome = AT_SENDER.run(
        "0   > small=100
         40  < heard small=100
         100 > heard small=100
         152 < heard small=100",
    );
    let delays: Vec<_> = outcome.segments().iter().map(|row| row.forward_delay_ns).collect();
    assert_eq!(delays, [Some(40 * MILLISECOND), None]);
}

/// An exchange every 100 ms for a minute, with these extra delays in each direction and the far
/// host's clock 200 ppm fast.
fn exchanges(at_sender: bool, forward_ms: fn(u32) -> f64, back_ms: fn(u32) -> f64) -> String {
    let far_clock = |time_ms: f64| time_ms * 1.0002;
    let exchange = |index: u32| {
        let (time_ms, last) = (f64::from(index) * 100.0, 2 * index + 2);
        let data = format!("{}-{last}", last - 1);
        if at_sender {
            let arrival_ms = time_ms + 20.0 + forward_ms(index);
            format!(
                "{time_ms} > {data} \n {} < ack={last} ts={} \n",
                arrival_ms + 20.0 + back_ms(index),
                far_clock(arrival_ms)
            )
        } else {
            let sent_ms = time_ms + 20.0 + back_ms(index);
            format!(
                "{time_ms} < ack={} \n {} > {data} ts={} \n",
                last - 2,
                sent_ms + 20.0 + forward_ms(index),
                far_clock(sent_ms)
            )
        }
    };
    (0..600).map(exchange).collect()
}

fn forward_delay_ms(outcome: &Outcome, exchange: usize) -> f64 {
    outcome.segments()[2 * exchange + 1].forward_delay_ns.unwrap() as f64 / MILLISECOND as f64
}

#[test]
fn forward_delay_leaves_out_ack_queues_and_clock_drift() {
    let forward_ms = |index| if index >= 300 { 12.0 } else { 0.0 };
    let back_ms = |index| if index % 7 == 3 { 25.0 } else { 0.0 };
    for (path, at_sender) in [(AT_SENDER, true), (AT_RECEIVER, false)] {
        let outcome = path.run(&exchanges(at_sender, forward_ms, back_ms));
        assert_eq!(outcome.flows[0].delay_source, Some(DelaySource::Timestamps));
        for (exchange, expected_ms) in [(9, 40.0), (10, 40.0), (590, 52.0), (591, 52.0)] {
            let delay_ms = forward_delay_ms(&outcome, exchange);
            // TSval ticks each millisecond, and both legs are measured against it.
            assert!((delay_ms - expected_ms).abs() < 2.0, "{delay_ms} ms in exchange {exchange}");
        }
    }
}

#[test]
fn without_timestamps_the_round_trip_stands_in_and_says_so() {
    let timeline = exchanges(true, |_| 0.0, |index| if index == 10 { 25.0 } else { 0.0 });
    let outcome = Path { timestamps: false, ..AT_SENDER }.run(&timeline);
    assert_eq!(outcome.flows[0].delay_source, Some(DelaySource::Rtt));
    assert_eq!(forward_delay_ms(&outcome, 10), 65.0);
}

#[test]
fn each_segment_records_the_data_in_flight_and_the_window_left() {
    let outcome = AT_SENDER.run("0 > 1-3 \n 40 < ack=1 sack=3 win=4000 \n 40 > 4");
    let last = outcome.segments()[3];
    assert_eq!((last.in_flight_bytes, last.window_free_bytes), (Some(2000), Some(1000)));
}

#[test]
fn an_ack_queue_that_drains_late_leaves_no_step_in_the_forward_delay() {
    let forward_ms = |index| if (100..500).contains(&index) { 12.0 } else { 0.0 };
    let back_ms = |index| if index >= 400 && index % 2 == 0 { 0.0 } else { 30.0 };
    for (path, at_sender) in [(AT_SENDER, true), (AT_RECEIVER, false)] {
        let outcome = path.run(&exchanges(at_sender, forward_ms, back_ms));
        for (exchange, expected_ms) in [(110, 12.0), (450, 12.0), (590, 0.0)] {
            let queue_ms = forward_delay_ms(&outcome, exchange) - forward_delay_ms(&outcome, 10);
            assert!((queue_ms - expected_ms).abs() < 4.0, "{queue_ms} ms in exchange {exchange}");
        }
    }
}
