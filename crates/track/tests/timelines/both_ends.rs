use pathlens_track::{MILLISECOND, Protocol, Segment, join};

use crate::script::{AT_RECEIVER, AT_SENDER, Outcome, Path};

fn joined(sent: &str, received: &str) -> (Outcome, Option<i64>) {
    let (sent, received) = (AT_SENDER.run(sent), AT_RECEIVER.run(received));
    let ahead = |row: &Segment| Segment { time_ns: row.time_ns + 1500 * MILLISECOND, ..*row };
    let received: Vec<_> = received.segments().iter().map(ahead).collect();
    let joined = join(Protocol::Tcp, sent.segments(), &received).unwrap();
    (Outcome { rows: [(0, joined.rows)].into(), ..Outcome::default() }, joined.clock_offset_ns)
}

#[test]
fn the_receivers_capture_settles_what_the_senders_cannot() {
    let (outcome, clock_offset_ns) = joined(
        "0 > 1-4 \n 40 < ack=1 \n 42 < ack=1 sack=4 \n 43 > 2-3 \n 83 < ack=4",
        "20 > 1 id=3 ts=0 \n 22 > 4 id=6 ts=0 \n 63 > 2-3 id=7 ts=43 \n 70 > 3 id=5 ts=0 \n 70 < ack=4",
    );
    assert_eq!(
        outcome.fates(),
        ["2 lost: BothEnds", "3 reordered: BothEnds", "2 resent", "3 resent needlessly: BothEnds"]
    );
    assert_eq!(clock_offset_ns, Some(1500 * MILLISECOND));
    assert_eq!(outcome.samples(|row| row.forward_delay_ns)[..3], [(1, 40), (3, 90), (4, 42)]);
}

#[test]
fn a_resend_with_other_edges_is_matched_with_its_own_arrival() {
    let bare = |path| Path { timestamps: false, ..path };
    let sent = bare(AT_SENDER).run("0 > 1 \n 40 < ack=1 \n 900 > bytes=500-999 id=300");
    let received = bare(AT_RECEIVER).run("20 > 1 \n 20 < ack=1 \n 920 > bytes=500-999 id=300");
    let rows = join(Protocol::Tcp, sent.segments(), received.segments()).unwrap().rows;
    assert_eq!(rows[1].forward_delay_ns, Some(40 * MILLISECOND));
}

#[test]
fn what_the_receivers_capture_missed_is_not_loss() {
    let (outcome, _) =
        joined("0 > 1-3 \n 40 < ack=3", "20 > 1 ts=0 \n 20 > 3 id=5 ts=0 \n 20 < ack=3");
    assert!(outcome.fates().is_empty());
}
