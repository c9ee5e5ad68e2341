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

fn scrambled(number: u32) -> u32 {
    (number.wrapping_mul(0x9e37_79b9) ^ number << 13).wrapping_mul(0x85eb_ca6b).rotate_left(11)
}

#[test]
fn other_datagrams_are_counted_and_make_no_flow() {
    let outcome = disturbed(|number| [scrambled(number), scrambled(number + 999), 1]);
    assert_eq!((outcome.flows.len(), outcome.counts.unrecognised_udp_packets), (0, 199));
}

fn quic(spin: fn(u32, bool) -> bool) -> Outcome {
    let initial = datagram(0.0, true, [0xc000_0000, 0x0108_0000, 0]);
    let short = |time_ms: u32| {
        [true, false].map(|client| {
            datagram(
                time_ms.into(),
                client,
                [(0x40 | u32::from(spin(time_ms, client)) << 5) << 24, 0, 0],
            )
        })
    };
    Outcome::of([initial].into_iter().chain((1..1000).flat_map(short)))
}

#[test]
fn a_spinning_bit_gives_round_trips_and_a_random_one_none() {
    let spinning = quic(|time_ms, client| (time_ms + if client { 0 } else { 15 }) / 30 % 2 == 1);
    let samples = spinning.samples(|row| row.rtt_ns);
    assert!(samples.len() > 30 && samples.iter().all(|&(_, rtt_ms)| rtt_ms == 30));
    assert!(
        quic(|time_ms, client| scrambled(2 * time_ms + u32::from(client)) & 1 == 1)
            .samples(|row| row.rtt_ns)
            .is_empty()
    );
}
