//! Input that no working network produces.

use pathlens_capture::{Ecn, Endpoint, IcmpError, Packet, Tcp, TcpFlags, Transport, Udp};
use pathlens_track::{Batch, MILLISECOND, Marks, SECOND, Tracker};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::script::{AT_RECEIVER, Outcome, Path, packet};

#[test]
fn rows_stay_in_proportion_to_packets_however_wide_the_holes() {
    let timeline: String =
        (1..=1000).map(|index| format!("{index} > {}\n", index * 4000)).collect();
    assert!(AT_RECEIVER.run(&timeline).segments().len() <= 6000);
}

#[test]
fn a_clock_that_leaps_a_century_overflows_no_timer() {
    let outcome = Path { handshake: "", ..AT_RECEIVER }.run(
        "0      > 1 ts=1
         0      > 2 ts=1
         4.2e12 < ack=1 ts=2
         0      < ack=1 ts=3
         4.2e12 > 3 ts=4 echo=3 id=9",
    );
    assert_eq!(outcome.counts.tcp_packets, 5);
    assert!(outcome.segments().iter().all(|row| !row.is(Marks::LOST)));
}

#[test]
fn in_a_crowd_silence_ends_a_flow_but_not_its_connection() {
    let packets = AT_RECEIVER.packets("0 > 1 \n 0 < ack=1 \n 300000 > 2 \n 300000 < ack=2");
    let (before, after) = packets.split_at(5);
    let bystander = |port| Packet {
        src: Endpoint { port, ..before[0].src },
        time_ns: 200 * SECOND,
        ..before[0]
    };
    let crowd: Vec<_> = (10_000..31_000).flat_map(|port| [bystander(port); 2]).collect();
    let mut tracker = Tracker::new(Outcome::default());
    for batch in [before, &crowd, after] {
        tracker.track(&Batch::of(batch.to_vec()), |_| {});
    }
    let (outcomes, counts) = tracker.finish(|_| {});
    assert_eq!(
        (outcomes[0].flows.len(), counts.tcp_connections, counts.missed_segments),
        (2, 21_001, 0)
    );
}

prop_compose! {
    /// Numbers from a narrow range, so that data, ACKs and SACK blocks often touch.
    fn any_packet()(
        (time_ms, from_sender, ip_id) in (0..3000_u32, any::<bool>(), 0..40_u16),
        (seq, ack, payload_bytes, flags) in (0..30_u32, 0..30_u32, 0..8_u32, prop_oneof![9 => Just(0x10), 1 => 0..0x200_u16]),
        (edges, sack_count, timestamps) in (any::<[(u8, u8); 4]>(), 0..3_u8, proptest::option::of((0..50_u32, 0..50_u32))),
    ) -> Packet {
        let sack_blocks = edges.map(|(left, right)| (u32::from(left % 30) * 500, u32::from(right % 30) * 500));
        let flags = TcpFlags::from_bits_retain(flags);
        let tcp = Tcp { seq: seq * 500, ack: ack * 500, flags, sack_blocks, sack_count, timestamps, ..Tcp::default() };
        Packet { ip_id: Some(ip_id), payload_bytes: payload_bytes * 500, ..packet(time_ms.into(), from_sender, Transport::Tcp(tcp)) }
    }
}

prop_compose! {
    /// With every field that the tracker reads, and the milliseconds of silence before it.
    fn any_step()(
        mut packet in any_packet(),
        gap_ms in prop_oneof![20 => 0..40_i64, 1 => Just(6_000), 1 => Just(200_000)],
        flags in prop_oneof![12 => Just(0x10), 2 => Just(0x02), 2 => Just(0x12), 1 => 0..0x200_u16],
        (window, mss, window_scale) in (0..3_u16, proptest::option::of(500..1500_u16), proptest::option::of(0..9_u8)),
        (sack_permitted, options_cut, is_marked, ttl) in (any::<bool>(), any::<bool>(), any::<bool>(), 63..65_u8),
    ) -> (i64, Packet) {
        let flags = TcpFlags::from_bits_retain(flags);
        if let Transport::Tcp(tcp) = &mut packet.transport {
            *tcp = Tcp { flags, window: window * 9000, mss, window_scale, sack_permitted, options_cut, ..*tcp };
        }
        let payload_bytes = if flags.contains(TcpFlags::SYN) { 0 } else { packet.payload_bytes };
        let ecn = if is_marked { Ecn::CongestionExperienced } else { Ecn::Capable };
        (gap_ms, Packet { payload_bytes, ecn, ttl, dscp: ttl / 2, ..packet })
    }
}

/// All that the tracker says of a connection, with other traffic that makes it sweep in each gap.
/// An ICMP error before its first packet tells it nothing, but has it followed from the start.
fn with_sweeps(steps: &[(i64, Packet)], is_followed_at_once: bool) -> String {
    let mut tracker = Tracker::new(Outcome::default());
    let mut time_ns = 0;
    for (frame, &(gap_ms, own)) in (1..).zip(steps) {
        time_ns += gap_ms * MILLISECOND;
        let own = Packet { time_ns, frame, ..own };
        let other = Packet { transport: Transport::Udp(Udp::default()), ..own };
        let error = Packet { transport: Transport::Icmp(IcmpError::TimeExceeded), ..own };
        let first = if frame == 1 && is_followed_at_once { error } else { other };
        tracker.track(&Batch::of(vec![other; 3]), |_| {});
        tracker.track(&Batch::of(vec![first, own]), |_| {});
    }
    let Outcome { flows, rows, waits, events, connections, .. } =
        tracker.finish(|_| {}).0.remove(0);
    format!("{flows:#?} {rows:#?} {waits:#?} {events:#?} {connections:#?}")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_connections_waits_follow_each_other_without_gaps(packets in proptest::collection::vec(any_packet(), 0..80)) {
        let waits = Outcome::of(packets).waits;
        prop_assert!(waits.iter().all(|wait| wait.start_ns <= wait.end_ns));
        for pair in waits.windows(2).filter(|pair| pair[0].connection == pair[1].connection) {
            prop_assert_eq!(pair[0].end_ns, pair[1].start_ns);
        }
    }

    #[test]
    fn putting_off_a_connection_changes_none_of_its_rows(steps in proptest::collection::vec(any_step(), 1..12)) {
        prop_assert_eq!(with_sweeps(&steps, false), with_sweeps(&steps, true));
    }

    #[test]
    fn any_packets_give_consistent_fates(packets in proptest::collection::vec(any_packet(), 0..80)) {
        for row in Outcome::of(packets).rows.values().flatten() {
            prop_assert!(!row.is(Marks::LOST | Marks::DELIVERED), "{row:?}");
            prop_assert!(!row.is(Marks::SPURIOUS) || row.is(Marks::RESENT | Marks::DELIVERED), "{row:?}");
            prop_assert!(!row.is(Marks::REORDERED | Marks::RESENT), "{row:?}");
            prop_assert!(row.rtt_ns.is_none_or(|rtt_ns| rtt_ns >= 0), "{row:?}");
        }
    }
}
