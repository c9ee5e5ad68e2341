//! A connection's record, also when it carried nothing.

use pathlens_track::{EventKind, MILLISECOND, Outcome};

use crate::script::{AT_SENDER, Path, endpoint};

const BARE: Path = Path { handshake: "", ..AT_SENDER };

#[test]
fn each_way_of_ending_has_its_outcome() {
    let timelines = [
        (BARE, "0 > syn \n 40 < rst", Outcome::Refused),
        (BARE, "0 > syn \n 1000 > syn \n 3000 > syn", Outcome::Unanswered),
        (BARE, "0 > syn \n 0 < syn ack=0 \n 1000 < syn ack=0", Outcome::Unanswered),
        (BARE, "0 > syn", Outcome::Completed),
        (AT_SENDER, "0 > 1 \n 300 > 1 \n 900 > 1 \n 950 > rst", Outcome::Stalled),
        (AT_SENDER, "0 > 1 \n 300 > 1 \n 900 > 1 \n 940 < ack=1", Outcome::Completed),
        (AT_SENDER, "0 > 1-5 \n 40 < ack=2 \n 41 < ack=2 rst", Outcome::Reset),
        (AT_SENDER, "0 > small=200 \n 40 < heard \n 5000 < heard rst", Outcome::Reset),
        (AT_SENDER, "0 > small=200 \n 40 < heard small=900 \n 40 > heard rst", Outcome::Completed),
    ];
    for (path, timeline, outcome) in timelines {
        assert_eq!(path.run(timeline).connections[0].outcome, outcome, "{timeline}");
    }
}

#[test]
fn syn_retries_are_events_and_their_time_is_the_handshakes() {
    let outcome =
        BARE.run("0 > syn \n 1000 > syn \n 3000 > syn \n 3040 < syn ack=0 \n 3040 > ack=0");
    let retries: Vec<_> =
        outcome.events.iter().map(|it| (it.kind, it.frame, it.from_client)).collect();
    assert_eq!(retries, [(EventKind::SynRetry, 2, true), (EventKind::SynRetry, 3, true)]);
    assert_eq!((outcome.time().as_str(), outcome.flows.len()), ("handshake 3040", 0));
}

#[test]
fn the_syn_names_the_client_and_without_it_the_higher_port_does() {
    let opened = &AT_SENDER.run("0 > fin").connections[0];
    assert_eq!((opened.client.endpoint, opened.server.endpoint), (endpoint(1), endpoint(2)));
    assert_eq!((opened.server.rtt_ns, opened.server.fin_ns), (Some(40 * MILLISECOND), None));
    assert_eq!(BARE.run("0 > 1").connections[0].client.endpoint, endpoint(2));
}

#[test]
fn icmp_about_no_known_connection_makes_none() {
    let outcome = BARE.run("0 > too-big=1280");
    assert_eq!((outcome.connections.len(), outcome.counts.tcp_connections), (0, 0));
}
