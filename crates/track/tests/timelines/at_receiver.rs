use pathlens_track::{Marks, Vantage};

use crate::script::{AT_RECEIVER, MIDWAY, Path};

const NO_TIMESTAMPS: Path = Path { timestamps: false, ..AT_RECEIVER };
const BARE: Path = Path { ip_ids: false, ..NO_TIMESTAMPS };
/// Ten segments in order, which show how the sender's IP ids count. The last id is 12.
const WARM_UP: &str = "0 > 1-10 \n 0 < ack=10 \n";

#[test]
fn a_newer_timestamp_in_a_hole_is_a_resend_however_soon() {
    let outcome = AT_RECEIVER.run(
        "0 > 1
         1 > 3
         1 < ack=1 sack=3
         3 > 2
         3 < ack=3",
    );
    assert_eq!(outcome.fates(), ["2 lost: TimestampOrder", "2 resent"]);
    assert_eq!(outcome.flows[0].vantage, Some(Vantage::Receiver));
}

#[test]
fn an_older_timestamp_in_a_hole_is_reordering_however_late() {
    let outcome = AT_RECEIVER.run(
        "0   > 1
         2   > 3
         200 > 2 ts=1
         200 < ack=3",
    );
    assert_eq!(outcome.fates(), ["2 reordered: TimestampOrder"]);
    assert_eq!(outcome.segments().len(), 3);
}

#[test]
fn without_timestamps_the_ip_id_gives_the_order() {
    let late = NO_TIMESTAMPS.run(&format!("{WARM_UP} 1 > 12 id=14 \n 90 > 11 id=13"));
    assert_eq!(late.fates(), ["11 reordered: IpIdOrder"]);
    let resent = NO_TIMESTAMPS.run(&format!("{WARM_UP} 1 > 12 id=14 \n 3 > 11 id=15"));
    assert_eq!(resent.fates(), ["11 lost: IpIdOrder", "11 resent"]);
}

#[test]
fn timing_is_the_last_resort() {
    assert_eq!(BARE.run("0 > 2 \n 5 > 1").fates(), ["1 reordered: Timing"]);
    assert_eq!(BARE.run("0 > 2 \n 45 > 1").fates(), ["1 lost: Timing", "1 resent"]);
}

#[test]
fn an_original_that_comes_after_its_resend_was_not_lost() {
    let outcome = AT_RECEIVER.run(
        "2  > 2
         45 > 1
         45 < ack=2
         90 > 1 ts=1
         90 < ack=2 sack=1",
    );
    assert_eq!(outcome.fates(), ["1 resent needlessly: Arrived", "1 reordered: TimestampOrder"]);
}

#[test]
fn a_gap_in_the_ip_ids_reveals_a_lost_resend() {
    let outcome = AT_RECEIVER.run(&format!(
        "{WARM_UP}
         1   > 12 id=14
         1   < ack=10 sack=12
         300 > 11 id=16
         300 < ack=12"
    ));
    assert_eq!(
        outcome.fates(),
        ["11 lost: TimestampOrder", "11 resent lost: IpIdGap", "11 resent"]
    );
}

#[test]
fn short_segments_that_the_capture_missed_are_no_losses() {
    let missed = |timeline: &str, frames: std::ops::Range<usize>| {
        let mut packets = AT_RECEIVER.packets(&format!("{WARM_UP} {timeline}"));
        packets.drain(packets.len() - frames.end..packets.len() - frames.start);
        crate::script::Outcome::of(packets).count(Marks::LOST)
    };
    let messages = "1 > small=50 \n 2 > small=50 \n 3 > small=50 \n 4 > small=50 \n 4 < heard";
    assert_eq!(missed(messages, 2..5), 0);
    assert_eq!(missed("1 > small=5 \n 2 > small=5 fin", 1..2), 0);
}

#[test]
fn an_ip_id_counter_that_others_share_reveals_nothing() {
    let outcome = AT_RECEIVER.run(&format!(
        "{WARM_UP}
         500 > 11 id=40
         501 > 13 id=50
         545 > 12 id=70
         545 < ack=13"
    ));
    assert_eq!(outcome.fates(), ["12 lost: TimestampOrder", "12 resent"]);
}

#[test]
fn without_ip_ids_a_skipped_hole_reveals_a_lost_resend() {
    let outcome = Path { ip_ids: false, ..AT_RECEIVER }.run(
        "0  > 2
         1  > 4
         45 > 3
         90 > 1
         90 < ack=4",
    );
    assert_eq!(outcome.count(Marks::LOST), 3);
    assert_eq!(outcome.fates()[2], "1 resent lost: SkippedResend");
}

#[test]
fn a_coalesced_resend_fills_several_holes() {
    let outcome = AT_RECEIVER.run("0 > 1 \n 1 > 5-6 \n 45 > 2-4 \n 45 < ack=6");
    assert_eq!((outcome.count(Marks::LOST), outcome.count(Marks::RESENT)), (3, 3));
}

#[test]
fn a_fin_reveals_a_lost_tail() {
    let mut packets = AT_RECEIVER.packets("0 > 1 \n 1 > 2 \n 2 > fin \n 45 > 2 \n 45 < ack=2");
    packets.remove(4);
    assert_eq!(crate::script::Outcome::of(packets).fates(), ["2 lost: TimestampOrder", "2 resent"]);
}

#[test]
fn midway_both_kinds_of_loss_show() {
    let outcome = MIDWAY.run(
        "0  > 1
         1  > 3
         2  > 4
         22 < ack=1 sack=4
         42 > 2-3
         62 < ack=4",
    );
    assert_eq!(
        outcome.fates(),
        ["2 lost: TimestampOrder", "3 lost: Replaced", "2 resent", "3 resent"]
    );
    assert_eq!(outcome.flows[0].vantage, Some(Vantage::Middle));
}
