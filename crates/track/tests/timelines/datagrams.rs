use pathlens_capture::{Packet, Transport, Udp};
use pathlens_track::{MILLISECOND, Marks, Protocol};

use crate::script::{Outcome, packet};

fn datagram(time_ms: f64, from_sender: bool, words: [u32; 3]) -> Packet {
    let mut udp = Udp { head_bytes: 16, ..Udp::default() };
    udp.head[..12].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
    Packet { payload_bytes: 200, ..packet(time_ms, from_sender, Transport::Udp(udp)) }
}

/// 200 datagrams, 10 ms apart: number 50 is lost, and number 80 is 25 ms late.
fn disturbed(header: fn(u32) -> [u32; 3]) -> Outcome {
    let arrival_ms = |number: u32| f64::from(number) * 10.0 + if number == 80 { 25.0 } else { 0.0 };
    let mut packets: Vec<_> = (0..200)
        .filter(|&number| number != 50)
        .map(|number| datagram(arrival_ms(number), true, header(number)))
        .collect();
    packets.sort_by_key(|packet| packet.time_ns);
    Outcome::of(packets)
}

#[test]
fn counted_streams_show_loss_reordering_and_delay() {
    let rtp: fn(u32) -> [u32; 3] =
        |number| [0x8060_0000 | (65_500 + number) & 0xffff, number * 900, 0x5eed];
    let iperf3: fn(u32) -> [u32; 3] =
        |number| [77 + number / 100, number % 100 * 10_000, number + 1];
    for (protocol, header) in [(Protocol::Rtp, rtp), (Protocol::Iperf3, iperf3)] {
        let outcome = disturbed(header);
        let offsets = |marks| {
            outcome
                .segments()
                .iter()
                .filter(|row| row.is(marks))
                .map(|row| row.offset)
                .collect::<Vec<_>>()
        };
        assert_eq!((outcome.flows[0].protocol, outcome.segments().len()), (protocol, 200));
        assert_eq!((offsets(Marks::LOST), offsets(Marks::REORDERED)), (vec![50], vec![80]));
        let late = outcome.segments().iter().find(|row| row.offset == 80).unwrap();
        assert!((late.forward_delay_ns.unwrap() - 25 * MILLISECOND).abs() < 1000);
        assert_eq!(outcome.counts.unrecognised_udp_packets, 0);
    }
}

pub fn scrambled(number: u32) -> u32 {
    (number.wrapping_mul(0x9e37_79b9) ^ number << 13).wrapping_mul(0x85eb_ca6b).rotate_left(11)
}

#[test]
fn other_datagrams_make_a_flow_without_fates_if_they_are_many() {
    let header = |number| [scrambled(number), scrambled(number + 999), 1];
    let few = Outcome::of((0..20).map(|number| datagram(number.into(), true, header(number))));
    assert_eq!((few.flows.len(), few.counts.unrecognised_udp_packets), (0, 20));
    let many = disturbed(header);
    assert_eq!((many.flows[0].protocol, many.flows[0].shows_loss()), (Protocol::Udp, false));
    assert_eq!((many.segments().len(), many.counts.unrecognised_udp_packets), (199, 0));
}

/// G.711: a datagram and 160 ticks every 20 ms.
fn call(header: impl Fn(u32) -> (u32, u32), late_ms: fn(u32) -> f64) -> Vec<Packet> {
    let packet = |number: u32| {
        let (sequence, clock) = header(number);
        datagram(
            f64::from(number) * 20.0 + late_ms(number),
            true,
            [0x8000_0000 | sequence, clock, 0x5eed],
        )
    };
    (0..1000).map(packet).collect()
}

#[test]
fn rtp_has_its_source_and_the_jitter_of_rfc_3550() {
    let outcome =
        Outcome::of(call(|number| (number, 160 * number), |number| f64::from(number % 2) * 4.0));
    let jitter_ms = outcome.flows[0].jitter_ns.unwrap() as f64 / MILLISECOND as f64;
    assert_eq!(outcome.flows[0].ssrc, Some(0x5eed));
    assert!((3.9..4.0).contains(&jitter_ms), "it approaches 4 ms from 0, and is {jitter_ms}");
}

#[test]
fn a_clean_call_within_one_subnet_has_lost_nothing() {
    let packets = call(|number| (number, 160 * number), |_| 0.0);
    let outcome = Outcome::of(packets.into_iter().map(|packet| Packet { ttl: 64, ..packet }));
    assert!(outcome.flows[0].shows_loss());
    assert_eq!(outcome.count(Marks::DELIVERED), 1000);
}

#[test]
fn a_restart_of_the_numbers_or_the_clock_is_neither_loss_nor_delay() {
    for (sequence_jump, clock_jump) in
        [(65_536 - 400, 0), (65_536 - 30, 0), (2000, 0), (40_000, 1 << 30)]
    {
        let header = |number: u32| {
            let after = u32::from(number >= 400);
            ((number + after * sequence_jump) & 0xffff, 160 * number + after * clock_jump)
        };
        let mut packets = call(header, |_| 0.0);
        packets.remove(700);
        let outcome = Outcome::of(packets);
        assert_eq!((outcome.count(Marks::DELIVERED), outcome.count(Marks::LOST)), (999, 1));
        assert!(outcome.samples(|row| row.forward_delay_ns).iter().all(|&(_, ms)| ms == 0));
    }
}

#[test]
fn a_telephone_event_repeats_its_timestamp_and_is_no_queue() {
    let is_event = |number: u32| (100..120).contains(&number);
    let mut packets =
        call(|number| (number, 160 * if is_event(number) { 100 } else { number }), |_| 0.0);
    packets[100..120].iter_mut().for_each(|packet| packet.payload_bytes = 16);
    let delays = Outcome::of(packets).samples(|row| row.forward_delay_ns);
    assert!(delays.len() > 900 && delays.iter().all(|&(_, ms)| ms == 0));
}

#[test]
fn datagrams_that_offload_joined_are_counted_singly() {
    let frame = |first: u32| Packet {
        payload_bytes: 10 * 1448,
        ..datagram(first.into(), true, [77, first * 1000, first + 1])
    };
    let firsts = (0..900).step_by(10).map(|first| first + if first >= 500 { 3 } else { 0 });
    let outcome = Outcome::of(firsts.map(frame));
    assert_eq!((outcome.count(Marks::DELIVERED), outcome.count(Marks::LOST)), (900, 3));
    assert_eq!(outcome.flows[0].mss_bytes, 1448);
}
