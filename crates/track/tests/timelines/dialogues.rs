//! Who was waiting: requests and answers, pings, streams, and requests that got no answer.

use pathlens_track::{Cause, MILLISECOND, Outcome, Side};

use crate::script::{self, AT_RECEIVER, AT_SENDER, Path, endpoint};

const AT_CLIENT: Path = AT_SENDER;
const AT_SERVER: Path = AT_RECEIVER;
const BARE: Path = Path { handshake: "", ..AT_SENDER };
const TURN: &str = "0 > small=200 \n 40 < heard small=900 \n 40 > heard \n";

fn ending(path: Path, timeline: &str) -> (Outcome, Option<Side>) {
    let connection = &path.run(timeline).connections[0];
    (connection.outcome, connection.failed_by)
}

fn lines(count: u32, line: impl Fn(u32) -> String) -> String {
    (0..count).map(line).collect::<Vec<_>>().join("\n")
}

fn longest_ms(outcome: &script::Outcome, cause: Cause) -> i64 {
    let own = outcome.waits.iter().filter(|wait| wait.cause == cause);
    own.map(|wait| wait.length_ns() / MILLISECOND).max().unwrap_or(0)
}

#[test]
fn a_request_that_is_taken_and_never_answered_is_the_servers_failure() {
    let asked = format!("{TURN} 100 > small=200 \n 140 < heard \n");
    for end in ["5100 > heard fin", "5100 > heard rst", "5100 < heard fin", "5100 > heard"] {
        let timeline = format!("{asked} {end}");
        assert_eq!(
            ending(AT_CLIENT, &timeline),
            (Outcome::NoResponse, Some(Side::Server)),
            "{end}"
        );
        assert_eq!(longest_ms(&AT_CLIENT.run(&timeline), Cause::ServerTime), 4960, "{end}");
    }
}

#[test]
fn an_answer_that_comes_after_the_client_has_left_is_none() {
    let timeline = "0 > small=200 \n 40 < heard \n 3000 > fin \n 9000 < small=900 \n 9000 > rst";
    assert_eq!(ending(AT_CLIENT, timeline).0, Outcome::NoResponse);
    let half_closed = "0 > small=200 \n 0 > fin \n 40 < heard \n 9000 < heard small=900";
    assert_eq!(ending(AT_CLIENT, half_closed).0, Outcome::Completed);
}

#[test]
fn what_asks_for_no_answer_misses_none() {
    let log = lines(8, |n| format!("{} > small=300 \n {} < heard", 250 * n, 250 * n + 40));
    let queries =
        lines(3, |n| format!("{} > heard small=30 \n {} < heard small=60", 50 * n, 50 * n + 40));
    let timelines = [
        "0 > small=200 \n 1 > fin \n 41 < heard fin".to_owned(),
        "0 > 1-100 \n 40 < heard \n 9000 < heard".to_owned(),
        format!("{log} \n 9000 > fin"),
        format!("{TURN} 41 > small=13 \n 81 < heard \n 9000 > fin"),
        format!("{queries} \n 200 > heard small=5 \n 240 < heard fin"),
        format!("{TURN} 41 > small=900 \n 81 < heard \n 500 > small=28 \n 540 < heard fin"),
    ];
    for timeline in timelines {
        assert_eq!(ending(AT_CLIENT, &timeline), (Outcome::Completed, None), "{timeline}");
    }
}

#[test]
fn pings_neither_answer_a_request_nor_hide_the_wait_for_its_answer() {
    let ping =
        |n| format!("{} > heard small=17 \n {} < heard small=17", 500 + 1000 * n, 540 + 1000 * n);
    let asked = format!("0 > small=340 \n 40 < heard \n {}", lines(6, ping));
    let answered = AT_CLIENT.run(&format!("{asked} \n 6000 < heard small=900"));
    assert_eq!(answered.time(), "handshake 40, server-time 6000");
    assert_eq!(answered.connections[0].turns, 1);
    assert_eq!(ending(AT_CLIENT, &format!("{asked} \n 6000 > heard fin")).0, Outcome::NoResponse);
}

#[test]
fn a_push_channel_holds_nobody_up() {
    let push = |n| format!("{0} < heard small=120 \n {0} > heard", 40 + 7000 * n);
    let outcome = AT_CLIENT.run(&format!("0 > small=200 \n {}", lines(3, push)));
    assert_eq!(outcome.time(), "handshake 40, round-trips 40, application 14000");
    assert!(outcome.waits.iter().all(|wait| wait.is_idle || wait.cause != Cause::Application));
}

#[test]
fn an_answer_in_pieces_that_the_client_then_follows_up_was_awaited() {
    let piece = |n| format!("{0} < heard small={1} \n {0} > heard", 40 + 500 * n, 200 + n);
    let outcome =
        AT_CLIENT.run(&format!("0 > small=200 \n {} \n 2541 > small=200", lines(6, piece)));
    assert_eq!(outcome.time(), "handshake 40, round-trips 40, server-time 2500, client-time 1");
}

#[test]
fn ends_that_each_keep_their_own_time_answer_nothing() {
    let frames = |n| {
        let (own_ms, peer_ms) = (20.0 * f64::from(n), 5.0 + 20.1 * f64::from(n));
        format!("{own_ms} > heard small=160 \n {peer_ms} < heard small=160")
    };
    let near = Path { handshake: "-0.2 > syn \n -0.1 < syn ack=0 \n -0.1 > ack=0", ..AT_SENDER };
    let outcome = near.run(&lines(100, frames));
    assert_eq!(longest_ms(&outcome, Cause::ServerTime), 0);
    assert_eq!(outcome.connections[0].turns, 0);
}

#[test]
fn a_pause_while_data_is_stuck_is_part_of_the_outage() {
    let outcome = AT_CLIENT.run(
        "0     > small=300
         100   > small=300
         140   < ack=0
         22000 > small=300
         27000 > bytes=0-299
         27040 < heard small=900",
    );
    assert_eq!(longest_ms(&outcome, Cause::Timeouts), 26_900);
}

#[test]
fn a_reset_that_comes_too_soon_is_a_middleboxs() {
    let asked = format!("{TURN} 9000 > small=200 \n");
    let reset_after = |ms| ending(AT_CLIENT, &format!("{asked} {} < rst", 9000 + ms));
    assert_eq!(reset_after(1), (Outcome::Reset, Some(Side::Network)));
    assert_eq!(reset_after(40), (Outcome::Reset, Some(Side::Server)));
}

#[test]
fn a_request_that_crosses_the_servers_close_fails_and_a_cancelled_download_does_not() {
    let crossing = "0 > small=200 \n 0 < heard small=900 \n 5000 < heard fin \n 5010 > small=200 \n 5010 < rst";
    assert_eq!(ending(AT_SERVER, crossing), (Outcome::Reset, Some(Side::Server)));
    let cancelled =
        "0 > small=200 \n 40 < heard 1-4 \n 41 > ack=2 fin \n 42 < heard 5-8 \n 42 > rst";
    assert_eq!(ending(AT_CLIENT, cancelled), (Outcome::Completed, None));
}

#[test]
fn a_reset_cuts_off_what_was_still_on_its_way() {
    let reset = "0 > small=200 \n 40 < heard small=900 \n 41 > heard \n 41 > rst";
    assert_eq!(ending(AT_CLIENT, reset), (Outcome::Completed, None));
    let more = format!("{reset} \n 42 < heard small=900 \n 42 > rst");
    assert_eq!(ending(AT_CLIENT, &more), (Outcome::Reset, Some(Side::Client)));
}

#[test]
fn resends_after_a_reset_that_was_ignored_are_a_stall() {
    let outcome = AT_SERVER.run("1 > rst \n 10 < 1 \n 310 < 1 \n 910 < 1 \n 2110 < 1");
    assert_eq!(outcome.connections[0].outcome, Outcome::Stalled);
    assert_eq!(longest_ms(&outcome, Cause::Timeouts), 2100);
}

#[test]
fn a_listener_that_ignores_the_handshakes_end_has_not_accepted_the_connection() {
    let resend = |ms| format!("{ms} > bytes=0-199 \n");
    let ignored = [0, 240, 720].map(resend).concat();
    let outcome = AT_SERVER.run(&format!("{ignored} {} 1680 < heard small=900", resend(1680)));
    assert_eq!(outcome.time(), "handshake 1720");
    assert!(outcome.events.iter().any(|event| event.kind.name() == "handshake-ignored"));
}

#[test]
fn an_earlier_connections_ack_and_its_reset_do_not_end_the_handshake() {
    let outcome = BARE.run(
        "0 > syn \n 40 < ack=900 \n 40 > bytes=900000-900000 rst \n 1000 > syn \n 1040 < syn ack=0 \n 1040 > ack=0",
    );
    assert_eq!((outcome.time().as_str(), outcome.connections.len()), ("handshake 1040", 1));
}

#[test]
fn without_the_handshake_the_traffic_says_who_asks() {
    let turn = |n| format!("{} > heard small=150 \n {} < heard small=900", 600 * n, 600 * n + 500);
    let outcome = BARE.run(&format!("{} \n 3000 > heard fin", lines(5, turn)));
    assert_eq!(outcome.connections[0].client.endpoint, endpoint(1));
    assert!((0.9..1.0).contains(&outcome.connections[0].role_probability));
    assert!(outcome.flows.iter().all(|flow| flow.connection == Some((0, flow.src == endpoint(1)))));
}

#[test]
fn an_ack_that_an_answer_follows_at_once_shows_how_long_the_request_queued() {
    let outcome = AT_CLIENT.run("0 > small=200 \n 240 < heard \n 241 < heard small=900");
    assert_eq!(outcome.time(), "handshake 40, transfer 200, round-trips 40, server-time 1");
}

#[test]
fn data_on_a_syn_that_the_listener_declines_is_neither_lost_nor_counted_twice() {
    let outcome =
        BARE.run("0 > syn bytes=0-399 \n 40 < syn ack=0 \n 40 > bytes=0-399 \n 80 < heard");
    assert_eq!((outcome.fates().len(), outcome.segments().len()), (0, 1));
    assert_eq!(outcome.waits.iter().map(|wait| wait.data_bytes).sum::<u32>(), 400);
}

#[test]
fn a_long_dialogue_leaves_in_parts_that_hold_each_instant_once() {
    let turn = |n| format!("{} > heard small=150 \n {} < heard small=900", 100 * n, 100 * n + 70);
    let outcome = AT_CLIENT.run(&lines(1000, turn));
    assert!(outcome.waits.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
    assert_eq!(
        outcome.time(),
        "handshake 40, round-trips 40000, server-time 30000, client-time 29970"
    );
    assert_eq!(outcome.connections[0].turns, 1000);
}
