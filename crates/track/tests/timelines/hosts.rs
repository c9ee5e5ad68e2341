//! Hosts and middleboxes other than today's Linux.

use pathlens_capture::{Packet, Transport};
use pathlens_track::{MILLISECOND, Marks, SECOND, TimeOrder};

use crate::script::{AT_RECEIVER, AT_SENDER, Outcome, Path, endpoint};

fn lengths(outcome: &Outcome) -> Vec<u16> {
    outcome.segments().iter().map(|row| row.length_bytes).collect()
}

#[test]
fn icmp_lowers_the_size_of_an_offloaded_frames_segments() {
    let outcome = AT_SENDER.run("0 > 1-2 \n 1 > too-big=840 \n 1 > 1-2 \n 41 < ack=2");
    assert_eq!(lengths(&outcome), [1000, 1000, 800, 800, 400]);
    assert_eq!((outcome.count(Marks::LOST), outcome.events[0].mtu_bytes), (2, Some(840)));
}

#[test]
fn a_smaller_segment_size_is_measured_without_icmp() {
    let outcome = AT_RECEIVER
        .run("0 > bytes=0-1799 \n 1 > bytes=1800-4499 \n 2 > bytes=4500-8099 \n 2 < heard");
    assert_eq!(lengths(&outcome)[2..], [900; 7]);
    assert_eq!((outcome.flows[0].mss_bytes, outcome.count(Marks::LOST)), (900, 0));
}

#[test]
fn accurate_ecn_counts_marks_however_the_syn_ack_accepts_it() {
    for code in [0b010, 0b011, 0b100, 0b110] {
        let mut packets = Path { handshake: "", ..AT_SENDER }.packets(&format!(
            "-40 > syn ace=7 \n 0 < syn ack=0 ace={code}
             0 > 1-8 \n 40 < ack=2 ace=5 \n 41 < ack=4 ace=7 \n 42 < ack=6 ace=0 \n 43 < ack=8 ace=0"
        ));
        packets.sort_by_key(|packet| packet.time_ns);
        assert_eq!(Outcome::of(packets).count(Marks::CE_MARKED), 3, "{code:03b}");
    }
}

#[test]
fn sack_blocks_that_a_middlebox_left_behind_are_set_aside() {
    let outcome = AT_SENDER.run(
        "0 > 1-5 \n 40 < ack=1 \n 41 < ack=1 sack=9003 \n 42 < ack=1 sack=9003-9004
         43 < ack=1 sack=9003-9005 \n 43 > 2 \n 83 < ack=5",
    );
    assert!(outcome.flows[0].sack_broken);
    assert_eq!(outcome.fates(), ["2 lost: Replaced", "2 resent"]);
}

#[test]
fn a_host_that_is_slow_to_finish_the_handshake_does_not_set_the_round_trip() {
    let path = Path {
        handshake: "-52 > syn \n -51 < syn ack=0 win=1000 \n 0 > ack=0",
        timestamps: false,
        ..AT_SENDER
    };
    let round = |index: u32| {
        format!("{} > {index} \n {} < ack={index} win=1000 \n", 2 * index, 2 * index + 1)
    };
    let outcome = path.run(&(1..10).map(round).collect::<String>());
    assert_eq!((outcome.flows[0].handshake_slow, outcome.flows[0].handshake_rtt_ns), (true, None));
    assert!(outcome.samples(|row| row.rtt_ns).iter().all(|&(_, rtt_ms)| rtt_ms == 2));
}

#[test]
fn a_receiver_that_acknowledges_only_as_it_reads_shows_no_queue() {
    let outcome = AT_SENDER.run("0 > 1-2 \n 40 < ack=2 \n 40 > 3-4 \n 230 < ack=4 win=20000");
    assert_eq!(outcome.samples(|row| row.forward_delay_ns), [(2, 40)]);
}

/// Two segments and their ACK every 7 ms for 14 s, on a path of 40 ms without queues.
fn steady(path: Path, at_sender: bool) -> Vec<Packet> {
    let exchange = |index: u32| {
        let (sent_ms, last) = (7.0 * f64::from(index), 2 * index + 2);
        let (data, echo) =
            (format!("{}-{last}", last - 1), (7.0 * (f64::from(index) - 6.0) + 20.0).max(-20.0));
        let (data_ms, ack_ms) =
            if at_sender { (sent_ms, sent_ms + 40.0) } else { (sent_ms + 20.0, sent_ms + 20.0) };
        format!(
            "{data_ms} > {data} ts={sent_ms} echo={echo} \n {ack_ms} < ack={last} ts={} echo={sent_ms} \n",
            sent_ms + 20.0
        )
    };
    let mut packets = path.packets(&(0..2000).map(exchange).collect::<String>());
    packets.sort_by_key(|packet| packet.time_ns);
    packets
}

fn with_far_clock(
    mut packets: Vec<Packet>,
    at_sender: bool,
    clock: impl Fn(u32) -> u32,
) -> Outcome {
    for packet in &mut packets {
        let is_far = (packet.src == endpoint(1)) != at_sender;
        if let Transport::Tcp(tcp) = &mut packet.transport {
            let change =
                |(tsval, tsecr)| if is_far { (clock(tsval), tsecr) } else { (tsval, clock(tsecr)) };
            tcp.timestamps = tcp.timestamps.map(change);
        }
    }
    Outcome::of(packets)
}

fn mean_queue_ms(outcome: &Outcome) -> f64 {
    let delays_ns: Vec<i64> =
        outcome.segments().iter().filter_map(|row| row.forward_delay_ns).collect();
    let mean_ns = delays_ns.iter().sum::<i64>() / delays_ns.len() as i64;
    (mean_ns - delays_ns.iter().min().unwrap()) as f64 / MILLISECOND as f64
}

#[test]
fn a_timestamp_clock_of_any_rate_or_step_shows_no_false_queue() {
    for (path, at_sender) in [(AT_SENDER, true), (AT_RECEIVER, false)] {
        for (rate, step) in [(0.97656, 1), (1.1, 1), (3.7, 1), (1.0, 4), (1.0, 10)] {
            let clock = |ms: u32| (f64::from(ms) * rate) as u32 / step * step;
            let outcome = with_far_clock(steady(path, at_sender), at_sender, clock);
            assert!(
                mean_queue_ms(&outcome) < 2.5,
                "{} ms at {rate}, {step}, {at_sender}",
                mean_queue_ms(&outcome)
            );
            let resolution_ms = outcome.flows[0].delay_resolution_ns.unwrap() / MILLISECOND;
            assert!(at_sender || step == 1 || resolution_ms == i64::from(step));
        }
    }
}

#[test]
fn a_timestamp_clock_that_jumps_is_reported_and_shows_no_false_queue() {
    for (path, at_sender) in [(AT_SENDER, true), (AT_RECEIVER, false)] {
        let outcome = with_far_clock(steady(path, at_sender), at_sender, |ms| {
            ms + 50_000 * u32::from(ms > 8000)
        });
        assert!(outcome.flows[0].timestamps_bad && mean_queue_ms(&outcome) < 1.0);
    }
}

#[test]
fn a_step_of_the_captures_clock_is_taken_out_and_a_silence_is_not() {
    for step_ns in [3600 * SECOND, 300 * MILLISECOND, -130 * MILLISECOND, -3600 * SECOND] {
        let (packets, mut order) = (steady(AT_SENDER, true), TimeOrder::default());
        for (index, packet) in packets.iter().enumerate() {
            order.push(Packet {
                time_ns: packet.time_ns + if index > 2000 { step_ns } else { 0 },
                ..*packet
            });
        }
        assert_eq!((order.take_rest() == packets, order.clock_steps), (true, 1), "{step_ns}");
    }
    let mut order = TimeOrder::default();
    let silence = AT_SENDER.packets("0 > 1 \n 40 < ack=1 \n 9000 > 2 \n 9040 < ack=2");
    silence.iter().for_each(|&packet| order.push(packet));
    assert_eq!((order.take_rest(), order.clock_steps), (silence, 0));
}

#[test]
fn a_clock_that_ticks_twice_a_second_is_no_witness_of_a_step() {
    let exchange = |index: u32| {
        let (sent_ms, tick) = (700 * index, 700 * index / 500);
        format!("{sent_ms} > {index} ts={tick} \n {} < ack={index} ts={tick} \n", sent_ms + 160)
    };
    let mut order = TimeOrder::default();
    AT_SENDER
        .packets(&(1..60).map(exchange).collect::<String>())
        .into_iter()
        .for_each(|it| order.push(it));
    order.take_rest();
    assert_eq!(order.clock_steps, 0);
}
