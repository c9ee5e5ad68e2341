use pathlens_capture::{Level, Packet, Quic, QuicEnd, QuicFrame, Seal, Transport, Udp};
use pathlens_track::{MILLISECOND, Marks, Rule, Vantage};
use proptest::prelude::*;

use crate::datagrams::scrambled;
use crate::script::{Outcome, packet};

/// A datagram behind what it said. The script's sender is the server.
fn datagram(
    time_ms: f64,
    from_server: bool,
    head: &[u8],
    said: &[Quic],
    bytes: u32,
) -> Vec<Packet> {
    let quic = Some(QuicEnd { connection: 0, is_client: !from_server });
    let transports = said
        .iter()
        .copied()
        .map(Transport::Quic)
        .chain([Transport::Udp(Udp { quic, ..Udp::of(head) })]);
    transports
        .map(|transport| Packet {
            payload_bytes: bytes,
            ttl: 60,
            ..packet(time_ms, from_server, transport)
        })
        .collect()
}

fn sealed(time_ms: f64, from_server: bool, level: Level, first_byte: u8) -> Vec<Packet> {
    datagram(
        time_ms,
        from_server,
        &[first_byte],
        &[Quic::Sealed { level, seal: Seal::NoKey }],
        1200,
    )
}

/// A round trip of 30 ms, of which so much lies on the server's side.
fn handshake(to_server_ms: f64) -> Vec<Packet> {
    let flights = [
        (-30.0, false, Level::Initial),
        (to_server_ms - 30.0, true, Level::Initial),
        (0.0, false, Level::Handshake),
    ];
    flights
        .into_iter()
        .flat_map(|(time_ms, from_server, level)| sealed(time_ms, from_server, level, 0xc0))
        .collect()
}

fn spinning(spin: fn(u32, bool) -> bool) -> Outcome {
    let short = |time_ms: u32| {
        [true, false].map(|server| {
            sealed(
                time_ms.into(),
                server,
                Level::OneRtt,
                0x40 | u8::from(spin(time_ms, server)) << 5,
            )
        })
    };
    Outcome::of(handshake(20.0).into_iter().chain((1..3000).flat_map(short).flatten()))
}

#[test]
fn a_spinning_bit_gives_round_trips_though_a_packet_is_overtaken() {
    let outcome = spinning(|time_ms, server| {
        // Just after a flip, which is when an overtaken packet shows.
        let is_overtaken = server && time_ms % 300 == 32;
        ((time_ms + if server { 0 } else { 15 }) / 30 % 2 == 1) != is_overtaken
    });
    let samples = outcome.samples(|row| row.rtt_ns);
    assert!(samples.len() > 90 && samples.iter().all(|&(_, rtt_ms)| rtt_ms == 30));
    assert!(outcome.flows.iter().all(|flow| flow.handshake_rtt_ns == Some(30 * MILLISECOND)));
}

#[test]
fn a_random_bit_gives_none() {
    let outcome = spinning(|time_ms, server| scrambled(2 * time_ms + u32::from(server)) & 1 == 1);
    assert!(outcome.samples(|row| row.rtt_ns).is_empty());
}

fn opened(
    time_ms: f64,
    from_server: bool,
    number: i64,
    frames: &[QuicFrame],
    bytes: u32,
) -> Vec<Packet> {
    let said: Vec<_> =
        frames.iter().map(|&frame| Quic::Frame { level: Level::OneRtt, number, frame }).collect();
    datagram(time_ms, from_server, &[0x40], &said, bytes)
}

/// The server's packet with this number, and that thousand of its stream's bytes.
fn data(time_ms: f64, number: i64, thousand: i64) -> Vec<Packet> {
    let frame = QuicFrame::Stream { id: 0, offset: 1000 * thousand, bytes: 1000, is_last: false };
    opened(time_ms, true, number, &[frame], 1200)
}

/// Ranges come highest first.
fn ack(time_ms: f64, ranges: &[(i64, i64)], delay_ms: i64, marks: i64) -> Vec<Packet> {
    let ((first, last), delay_ns) = (ranges[0], delay_ms * MILLISECOND);
    let lower = ranges[1..].iter().map(|&(first, last)| QuicFrame::AckRange { first, last });
    let frames: Vec<_> = [QuicFrame::Ack { first, last, delay_ns, marks: Some(marks) }]
        .into_iter()
        .chain(lower)
        .collect();
    opened(time_ms, false, time_ms as i64, &frames, 50)
}

fn outcome<const N: usize>(to_server_ms: f64, datagrams: [Vec<Packet>; N]) -> Outcome {
    Outcome::of(handshake(to_server_ms).into_iter().chain(datagrams.into_iter().flatten()))
}

fn numbers(outcome: &Outcome, marks: Marks) -> Vec<i64> {
    outcome.segments().iter().filter(|row| row.is(marks)).map(|row| row.offset).collect()
}

#[test]
fn at_the_receiver_a_skipped_number_is_no_loss_unless_data_is_missing() {
    let skipped = outcome(30.0, [data(1.0, 7, 0), data(2.0, 9, 1), data(3.0, 10, 2)]);
    assert_eq!(skipped.flows[0].vantage, Some(Vantage::Receiver));
    assert_eq!(numbers(&skipped, Marks::empty()), [7, 9, 10]);
    let lost = outcome(30.0, [data(1.0, 7, 0), data(2.0, 9, 2), data(35.0, 10, 1)]);
    assert_eq!((numbers(&lost, Marks::LOST), numbers(&lost, Marks::RESENT)), (vec![8], vec![10]));
}

#[test]
fn a_late_packet_is_reordered_and_no_resend() {
    let late = outcome(30.0, [data(1.0, 0, 0), data(2.0, 2, 2), data(3.0, 1, 1), data(3.0, 1, 1)]);
    assert_eq!(
        (numbers(&late, Marks::DELIVERED), numbers(&late, Marks::REORDERED)),
        (vec![0, 2, 1], vec![1])
    );
    assert_eq!((late.count(Marks::RESENT), late.counts.duplicate_packets), (0, 1));
}

#[test]
fn a_lost_probe_of_the_mtu_is_no_loss() {
    let probe = opened(2.0, true, 1, &[QuicFrame::Ping, QuicFrame::Padding], 1450);
    let sent = [
        data(1.0, 0, 0),
        probe,
        data(3.0, 2, 1),
        data(4.0, 3, 2),
        data(5.0, 4, 3),
        ack(35.0, &[(4, 4), (2, 2), (0, 0)], 0, 0),
    ];
    let outcome = outcome(0.0, sent);
    let lost = outcome.segments().iter().filter(|row| row.is(Marks::LOST));
    assert_eq!(lost.map(|row| (row.offset, row.rule)).collect::<Vec<_>>(), [(3, Rule::PassedOver)]);
}

#[test]
fn acks_give_round_trips_less_their_delay_and_marks_and_needless_resends() {
    let outcome = outcome(
        0.0,
        [
            data(1.0, 0, 0),
            data(2.0, 1, 1),
            ack(32.0, &[(1, 1)], 0, 1),
            data(33.0, 2, 0),
            ack(88.0, &[(0, 2)], 20, 1),
        ],
    );
    let rtts: Vec<_> =
        outcome.segments().iter().map(|row| row.rtt_ns.map(|ns| ns / MILLISECOND)).collect();
    assert_eq!(rtts, [None, Some(30), Some(35)]);
    assert_eq!(
        (numbers(&outcome, Marks::CE_MARKED), numbers(&outcome, Marks::SPURIOUS)),
        (vec![1], vec![2])
    );
}

fn any_number() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 0..40_i64, 1 => 0..5000_i64, 1 => (1_i64 << 62) - 9..1 << 62]
}

fn any_frame() -> impl Strategy<Value = QuicFrame> {
    (0..7, any_number(), any_number(), any::<u16>()).prop_map(
        |(kind, one, other, bytes)| match kind {
            0 => QuicFrame::Ack {
                first: one.min(other),
                last: one.max(other),
                delay_ns: bytes.into(),
                marks: Some(one),
            },
            1 => QuicFrame::AckRange { first: one.min(other), last: one.max(other) },
            2 | 3 => QuicFrame::Stream {
                id: one,
                offset: other,
                bytes: bytes % 1500,
                is_last: bytes % 7 == 0,
            },
            4 => QuicFrame::ResetStream { id: one },
            5 => QuicFrame::MaxData { stream: (bytes % 2 == 0).then_some(one), bytes: other },
            _ => QuicFrame::Ping,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_frames_give_waits_that_follow_each_other(
        packets in prop::collection::vec((any::<bool>(), 0..300_u32, any_number(), prop::collection::vec(any_frame(), 1..4)), 0..80),
    ) {
        let mut time_ms = 0.0;
        let packets = packets.into_iter().flat_map(|(from_server, gap_ms, number, frames)| {
            time_ms += f64::from(gap_ms);
            opened(time_ms, from_server, number, &frames, 1200)
        });
        let outcome = Outcome::of(handshake(10.0).into_iter().chain(packets));
        prop_assert!(outcome.waits.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
        prop_assert!(outcome.rows.values().flatten().all(|row| !row.is(Marks::LOST | Marks::DELIVERED)));
    }
}
