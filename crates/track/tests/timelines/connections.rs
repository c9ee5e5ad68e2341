use pathlens_capture::{Mptcp, Packet, Transport};
use pathlens_track::{Marks, TimeOrder};

use crate::script::{AT_SENDER, Outcome, Path};

const LOSSY: &str = "0 > 1-4 \n 40 < ack=1 sack=3-4 \n 41 > 2 \n 81 < ack=4";
const LOSSY_FATES: [&str; 2] = ["2 lost: Replaced", "2 resent"];
const MID_STREAM: Path = Path { handshake: "", ..AT_SENDER };

#[test]
fn sequence_numbers_wrap() {
    assert_eq!(Path { isn: u32::MAX - 1500, ..AT_SENDER }.run(LOSSY).fates(), LOSSY_FATES);
}

#[test]
fn a_capture_may_start_mid_stream() {
    let outcome = MID_STREAM
        .run("0 > 7 \n 1 > 8 \n 2 > 9 \n 3 < ack=5 \n 42 < ack=7 sack=9 \n 43 > 8 \n 83 < ack=9");
    assert_eq!(outcome.fates(), LOSSY_FATES);
    assert_eq!((outcome.flows[0].handshake_seen, outcome.flows[0].max_window_bytes), (false, None));
}

#[test]
fn reused_ports_start_a_new_connection() {
    for reopening in ["isn=77000", ""] {
        let outcome = AT_SENDER.run(&format!(
            "0 > 1 fin \n 40 < ack=1 fin
             900 > syn {reopening} \n 940 < syn ack=0 \n 940 > 1 \n 980 < ack=1"
        ));
        assert_eq!((outcome.counts.tcp_connections, outcome.flows.len()), (2, 2));
        assert!(outcome.rows.values().flatten().all(|row| row.marks == Marks::DELIVERED));
    }
}

#[test]
fn data_repeated_long_after_a_close_is_no_new_flow() {
    let outcome = AT_SENDER.run("0 > 1 fin \n 40 < ack=1 fin \n 9000 > 1 fin");
    assert_eq!((outcome.flows.len(), outcome.counts.stray_packets), (1, 1));
}

#[test]
fn data_after_a_forged_reset_is_kept() {
    let outcome = AT_SENDER.run("0 > 1 \n 40 < ack=1 \n 41 < rst \n 9000 > 2 \n 9040 < ack=2");
    let delivered = outcome.rows.values().flatten().filter(|row| row.is(Marks::DELIVERED));
    assert_eq!(delivered.count(), 2);
}

#[test]
fn syn_and_fin_retries_are_neither_connections_nor_losses() {
    let path = Path { handshake: "-900 > syn \n -40 > syn \n 0 < syn ack=0", ..AT_SENDER };
    let outcome = path.run("0 > 1 \n 40 < ack=1 \n 41 > fin \n 300 > fin \n 900 > fin");
    assert_eq!((outcome.counts.tcp_connections, outcome.segments().len()), (1, 1));
    assert_eq!(outcome.flows[0].handshake_rtt_ns, None, "which SYN was answered is unknown");
}

#[test]
fn fast_open_data_starts_the_stream() {
    let outcome = MID_STREAM.run("0 > syn 1 \n 40 < syn ack=1 \n 40 > 2 \n 80 < ack=2");
    assert_eq!(outcome.samples(|row| row.rtt_ns), [(1, 40), (2, 40)]);
}

#[test]
fn keep_alives_and_window_probes_are_not_resends() {
    let outcome = AT_SENDER.run(
        "0    > 1
         40   < ack=1 win=0
         300  > bytes=1000-1000
         340  < ack=1 win=0
         900  > bytes=1000-1000
         940  < ack=1
         940  > 2
         980  < ack=2
         9000 > bytes=1999-1999
         9040 < ack=2",
    );
    assert_eq!((outcome.segments().len(), outcome.count(Marks::DELIVERED)), (2, 2));
    assert!(outcome.fates().is_empty());
}

#[test]
fn mirrored_packets_count_once() {
    for path in [AT_SENDER, Path { ip_ids: false, ..AT_SENDER }] {
        let mirrored =
            |packet: Packet| [packet, Packet { time_ns: packet.time_ns + 4000, ttl: 59, ..packet }];
        let outcome = Outcome::of(path.packets(LOSSY).into_iter().flat_map(mirrored));
        assert_eq!(outcome.fates(), LOSSY_FATES);
        assert_eq!(outcome.counts.duplicate_packets, 7);
    }
}

#[test]
fn directions_written_in_batches_are_put_back_in_order() {
    let mut packets = AT_SENDER.packets(LOSSY);
    packets
        .sort_by_key(|packet| packet.src == crate::script::endpoint(1) && packet.payload_bytes > 0);
    let mut order = TimeOrder::default();
    packets.into_iter().for_each(|packet| order.push(packet));
    assert_eq!(Outcome::of(order.take_rest()).fates(), LOSSY_FATES);
    assert_eq!(order.misordered, 2);
}

#[test]
fn one_wild_sequence_number_does_not_move_the_stream() {
    let outcome = AT_SENDER.run("0 > 1 \n 1 > 900000 \n 2 > 2 \n 42 < ack=2");
    assert_eq!((outcome.segments().len(), outcome.counts.stray_packets), (2, 1));
}

#[test]
fn mptcp_subflows_share_their_connections_token() {
    // The first 32 bits of the SHA-1 and SHA-256 of eight zero bytes.
    for (version, token) in [(0, 0x05fe_4057), (1, 0xaf55_70f5)] {
        let subflow = |host: u8, option: Mptcp| {
            let mut packets = AT_SENDER.packets("0 > 1");
            for packet in &mut packets {
                for end in [&mut packet.src, &mut packet.dst] {
                    end.port += u16::from(host) * 10;
                }
            }
            if let Transport::Tcp(syn) = &mut packets[0].transport {
                syn.mptcp = Some(option);
            }
            packets
        };
        let first = subflow(0, Mptcp::Capable { version, key: [0; 8] });
        let outcome = Outcome::of(
            [first, subflow(1, Mptcp::Join { token }), subflow(2, Mptcp::Join { token: 7 })]
                .concat(),
        );
        let tokens: Vec<_> = outcome.flows.iter().map(|flow| flow.mptcp_token).collect();
        assert_eq!(tokens, [Some(token), Some(token), Some(7)]);
    }
}
