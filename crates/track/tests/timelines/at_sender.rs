use pathlens_track::{Marks, Vantage};

use crate::script::{AT_SENDER, Path};

#[test]
fn a_resend_after_sack_repairs_a_loss() {
    let outcome = AT_SENDER.run(
        "0  > 1-4
         40 < ack=1 sack=3-4
         41 > 2
         81 < ack=4",
    );
    assert_eq!(outcome.fates(), ["2 lost: Replaced", "2 resent"]);
    assert_eq!(outcome.flows[0].vantage, Some(Vantage::Sender));
    assert_eq!(outcome.counts.offloaded_frames, 1);
}

#[test]
fn a_lost_resend_is_a_second_loss() {
    let outcome = AT_SENDER.run(
        "0   > 1-3
         40  < ack=1 sack=3
         41  > 2
         300 > 2
         340 < ack=3",
    );
    assert_eq!(outcome.fates(), ["2 lost: Replaced", "2 resent lost: Replaced", "2 resent"]);
}

#[test]
fn a_dsack_shows_that_a_tail_probe_repaired_nothing() {
    let outcome = AT_SENDER.run(
        "0   > 1-2
         90  > 2       # the ACK was lost
         130 < ack=2 sack=2",
    );
    assert_eq!(outcome.fates(), ["2 resent needlessly: Dsack"]);
}

#[test]
fn a_tail_probe_without_a_dsack_repaired_a_loss() {
    let outcome = AT_SENDER.run(
        "0   > 1-2
         40  < ack=1
         130 > 2
         170 < ack=2",
    );
    assert_eq!(outcome.fates(), ["2 lost: Replaced", "2 resent"]);
}

#[test]
fn an_old_echo_shows_a_spurious_timeout() {
    let outcome = Path { sack: false, ..AT_SENDER }.run(
        "0   > 1
         250 > 1
         300 < ack=1 echo=0",
    );
    assert_eq!(outcome.fates(), ["1 resent needlessly: Eifel"]);
}

#[test]
fn an_ack_right_after_a_resend_is_the_originals() {
    let outcome = Path { sack: false, timestamps: false, ..AT_SENDER }.run(
        "0   > 1
         250 > 1
         255 < ack=1",
    );
    assert_eq!(outcome.fates(), ["1 resent needlessly: AckedTooSoon"]);
}

#[test]
fn without_sack_going_back_resends_what_the_receiver_holds() {
    let outcome = Path { sack: false, timestamps: false, ..AT_SENDER }.run(
        "0   > 1-3
         40  < ack=0
         41  < ack=0
         250 > 1-3
         290 < ack=3",
    );
    assert_eq!(
        outcome.fates(),
        [
            "1 lost: Replaced",
            "1 resent",
            "2 resent needlessly: AckJump",
            "3 resent needlessly: AckJump"
        ]
    );
}

#[test]
fn without_sack_needless_copies_that_drew_no_ack_were_lost() {
    let held: String = (0..10).map(|index| format!("{} < ack=0\n", 40 + index)).collect();
    let answered: String = (0..4).map(|index| format!("{} < ack=11\n", 292 + index)).collect();
    let outcome = Path { sack: false, ..AT_SENDER }
        .run(&format!("0 > 1-11\n {held} 250 > 1-11\n 290 < ack=11\n {answered}"));
    assert_eq!((outcome.count(Marks::LOST), outcome.count(Marks::SPURIOUS)), (1 + 6, 4));
}

#[test]
fn a_hole_that_closes_by_itself_was_reordering() {
    let outcome = AT_SENDER.run(
        "0  > 1-3
         40 < ack=1 sack=3
         45 < ack=3",
    );
    assert_eq!(outcome.fates(), ["2 reordered: SackOrder"]);
}

#[test]
fn a_late_original_that_paws_refuses_is_not_a_loss() {
    let outcome = AT_SENDER.run(
        "0   > 1-2
         40  < ack=0 sack=2
         100 < ack=2             # late ones take 100 ms here
         100 > 3-4
         130 > 5-6
         140 < ack=2 sack=4
         150 > 3
         170 < ack=2 sack=6 sack=4 echo=0
         190 < ack=4 sack=6 echo=150
         230 < ack=4 sack=6 echo=150   # 5 arrives, and is refused
         231 > 5
         271 < ack=6",
    );
    assert_eq!(
        outcome.fates(),
        [
            "1 reordered: SackOrder",
            "3 lost: Replaced",
            "5 reordered: PawsDiscard",
            "3 resent",
            "5 resent needlessly: Acknowledged"
        ]
    );
}

#[test]
fn resending_in_smaller_pieces_counts_one_loss() {
    let outcome = AT_SENDER.run(
        "0   > 1
         250 > bytes=0-599
         250 > bytes=600-999
         290 < ack=1",
    );
    assert_eq!(outcome.fates(), ["1 lost: Replaced", "1 resent", "1 resent"]);
}

#[test]
fn what_the_capture_missed_is_not_loss() {
    let outcome = AT_SENDER.run(
        "0  > 1
         1  > 4 id=6
         41 < ack=4
         81 < ack=6",
    );
    assert!(outcome.fates().is_empty());
    assert_eq!((outcome.segments().len(), outcome.counts.missed_segments), (6, 4));
}

#[test]
fn data_still_in_flight_at_the_end_has_no_fate() {
    let outcome = AT_SENDER.run("0 > 1-2 \n 40 < ack=1");
    assert_eq!((outcome.count(Marks::DELIVERED), outcome.count(Marks::LOST)), (1, 0));
}

#[test]
fn a_one_way_capture_takes_a_resend_for_a_loss() {
    let outcome = Path { handshake: "-40 > syn", ..AT_SENDER }.run("0 > 1-2 \n 300 > 1");
    assert_eq!(outcome.fates(), ["1 lost: Replaced", "1 resent"]);
    assert!(!outcome.flows[0].acks_seen);
}

#[test]
fn an_echo_of_congestion_marks_one_segment() {
    let outcome = AT_SENDER.run("0 > 1-3 \n 40 < ack=1 \n 41 < ack=2 ece \n 42 < ack=3 ece");
    let marked: Vec<_> = outcome.segments().iter().map(|row| row.is(Marks::CE_MARKED)).collect();
    assert_eq!(marked, [false, true, false]);
}
