//! What a connection's time went to. The client is `>`, and each exchange is seen from both ends.

use pathlens_track::Trigger;

use crate::script::{AT_RECEIVER, AT_SENDER, Path};

const AT_CLIENT: Path = AT_SENDER;
const AT_SERVER: Path = AT_RECEIVER;

#[test]
fn a_turn_is_a_round_trip_and_two_holds_wherever_it_is_seen() {
    let at_client = AT_CLIENT.run(
        "0    > small=100
         80   < heard
         340  < heard small=500
         540  > heard small=100
         580  < heard small=500",
    );
    let at_server = AT_SERVER.run(
        "0    > small=100
         40   < heard
         300  < heard small=500
         540  > heard small=100
         540  < heard small=500",
    );
    assert_eq!(at_client.time(), "handshake 40, round-trips 80, server-time 300, client-time 200");
    // The last answer has yet to make its way.
    assert_eq!(at_server.time(), "handshake 40, server-time 300, round-trips 40, client-time 200");
    assert_eq!(at_client.waits.last().unwrap().turn, 2);
}

#[test]
fn a_session_ticket_ahead_of_a_slow_answer_does_not_hide_it() {
    let outcome = AT_SERVER
        .run("0 > small=100 \n 0 < heard small=250 \n 40 > heard \n 900 < heard small=700");
    assert_eq!(outcome.time(), "handshake 40, server-time 900");
}

#[test]
fn an_answer_that_is_still_draining_through_a_queue_is_not_the_clients_time() {
    let outcome = AT_SERVER.run(
        "0   > small=100
         0   < heard 1-7
         0   < heard small=500
         65  > ack=2
         140 > ack=5
         190 > ack=7
         200 > heard small=100",
    );
    assert_eq!(outcome.time(), "handshake 40, transfer 150, round-trips 40, client-time 10");
}

#[test]
fn a_small_write_that_waits_for_a_delayed_ack_is_nagle() {
    let outcome =
        AT_CLIENT.run("0 > small=16 \n 80 < heard \n 80 > small=300 \n 120 < heard small=50");
    assert_eq!(outcome.time(), "handshake 40, nagle 80, round-trips 40");
}

#[test]
fn a_closed_window_and_its_probes_are_one_wait_for_the_reader() {
    let outcome = AT_CLIENT.run(
        "0    > 1-2
         40   < heard win=0
         300  > bytes=2000-2000
         340  < ack=2 win=0
         900  > bytes=2000-2000
         940  < ack=2
         940  > 3",
    );
    assert_eq!(outcome.time(), "handshake 40, slow-reader 940");
    let events: Vec<_> = outcome.events.iter().map(|event| event.kind.name()).collect();
    assert_eq!(events, ["zero-window", "window-probe", "window-probe"]);
}

#[test]
fn each_retransmission_is_fast_a_probe_or_a_timeout() {
    let outcome = AT_CLIENT.run(
        "0    > 1-4
         40   < ack=1 sack=3-4
         40   > 2
         80   < ack=4
         80   > 5-7
         170  > 7
         420  > 5
         460  < ack=5
         460  > 6
         500  < ack=7",
    );
    let resent = outcome.segments().iter().filter(|row| row.is(pathlens_track::Marks::RESENT));
    let triggers: Vec<_> = resent.map(|row| row.trigger).collect();
    assert_eq!(
        triggers,
        [Trigger::FastRetransmit, Trigger::Probe, Trigger::Timeout, Trigger::AfterTimeout]
    );
    assert_eq!(outcome.time(), "handshake 40, transfer 120, timeouts 340, round-trips 40");
}

#[test]
fn an_answer_whose_first_copy_was_never_seen_is_a_timeout_and_no_slow_server() {
    // Linux gives a SYN-ACK the IP id 0, and then counts each connection's packets.
    let linux = Path { handshake: "-40 > syn \n 0 < syn ack=0 id=0 \n 0 > ack=0", ..AT_CLIENT };
    let run = |id| {
        let turn = "0 > small=9 \n 40 < heard small=9 \n 40 > heard small=9";
        linux.run(&format!("{turn} \n 320 < heard small=9 id={id}"))
    };
    assert_eq!(run(3).time(), "handshake 40, round-trips 80, timeouts 240");
    assert!(run(3).rows[&1].iter().any(|row| row.is(pathlens_track::Marks::LOST)));
    assert!(!run(2).time().contains("timeouts"));
    // The host's other connections have moved its counter on.
    assert!(!run(900).time().contains("timeouts"));
}

#[test]
fn a_timer_that_backs_off_is_one_stall_however_many_segments_it_resends() {
    let outcome = AT_CLIENT.run("0 > 1-3 \n 300 > 1 \n 301 > 2 \n 900 > 1 \n 901 > 2 \n 2100 > 1");
    let lengths = outcome.waits.iter().map(|it| (it.end_ns - it.start_ns) / 1_000_000);
    assert!(lengths.max() >= Some(2090));
}

#[test]
fn each_copy_of_a_segment_knows_when_its_data_was_acknowledged() {
    let outcome = AT_CLIENT.run("0 > 1-3 \n 40 < ack=1 sack=3-3 \n 50 > 2 \n 90 < ack=3 \n 90 > 4");
    let after_ms = outcome.segments().iter().map(|row| Some((row.acked_after_us? + 500) / 1000));
    assert_eq!(after_ms.collect::<Vec<_>>(), [Some(40), Some(90), Some(40), Some(40), None]);
}

#[test]
fn timeouts_are_a_black_hole_only_if_nothing_so_large_ever_passes() {
    let large = |timeline: &str| {
        let mut packets = AT_CLIENT.packets(timeline);
        for packet in &mut packets {
            if let pathlens_capture::Transport::Tcp(tcp) = &mut packet.transport {
                tcp.mss = tcp.mss.and(Some(1460));
            }
        }
        crate::script::Outcome::of(packets)
    };
    let resends =
        "0 > bytes=0-1459 \n 300 > bytes=0-1459 \n 900 > bytes=0-1459 \n 2100 > bytes=0-1459";
    assert_eq!(large(resends).time(), "handshake 40, mtu-black-hole 2100");
    assert_eq!(
        large(&format!("{resends} \n 2140 < heard")).time(),
        "handshake 40, timeouts 2100, round-trips 40"
    );
    let fallback = large(&format!("{resends} \n 4500 > bytes=0-535 \n 4540 < heard"));
    assert_eq!(fallback.time(), "handshake 40, mtu-black-hole 4500, round-trips 40");
}

#[test]
fn a_server_that_closes_an_idle_connection_was_not_slow() {
    let turn = |ms: u32| format!("{ms} > heard small=200 \n {} < heard small=900 \n", ms + 40);
    let turns = [0, 40, 80].map(turn).concat();
    for last_word in ["", "120 > heard small=35 \n 160 < heard \n"] {
        let outcome = AT_CLIENT
            .run(&format!("{turns} {last_word} 60160 < heard small=24 \n 60160 < heard fin"));
        assert!(
            outcome.time().contains("client-time 600") && !outcome.time().contains("server"),
            "{}",
            outcome.time()
        );
    }
}

#[test]
fn a_flight_that_drains_before_more_is_sent_ran_out_of_buffer() {
    let second_burst =
        |acks: &str| AT_CLIENT.run(&format!("0 > 1-20 \n {acks} > 21-40")).segments()[20].trigger;
    assert_eq!(second_burst("40 < ack=2 \n 40"), Trigger::Ack);
    assert_eq!(
        second_burst("40 < ack=2 \n 44 < ack=10 \n 48 < ack=20 \n 48"),
        Trigger::BufferFreed
    );
    assert_eq!(second_burst("40 < ack=20 \n 400"), Trigger::Write);
}
