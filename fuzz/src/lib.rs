//! What the targets share.

use pathlens_capture::Packet;
use pathlens_summary::Summariser;
use pathlens_track::{Batch, TimeOrder, Tracker};

/// Takes packets through ordering, tracking and summarising, as ingest does.
pub fn track(packets: impl IntoIterator<Item = Packet>) {
    let mut order = TimeOrder::default();
    packets.into_iter().for_each(|packet| order.push(packet));
    let mut tracker = Tracker::new(Summariser::default());
    tracker.track(&Batch::of(order.take_rest()), |_| {});
    for summary in tracker.finish(|_| {}).0.remove(0).close() {
        let totals = summary.totals;
        assert!(totals.lost <= totals.segments && totals.spurious <= totals.resent);
    }
}
