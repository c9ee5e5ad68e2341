//! Steps of the capture's own clock, as NTP or a resumed machine makes them.
//!
//! Between two packets, a step and a silence look alike. The hosts' TCP timestamps tell them apart:
//! their clocks run on through a silence, and know nothing of a step.

use pathlens_capture::{Packet, TcpFlags, Transport};

use crate::MILLISECOND;
use crate::clock::is_after;

/// The packets on each side of a gap in which evidence is sought.
pub const WITNESS_PACKETS: usize = 256;
/// A smaller step cannot be told from the ticks and queues that blur a host's clock.
const LEAST_STEP_NS: i64 = 20 * MILLISECOND;
/// Cards with several queues stamp a flow's packets out of order by less than this.
const MOST_DISORDER_NS: i64 = 5 * MILLISECOND;
/// The packets after a gap whose connections are asked in turn.
const MOST_CONNECTIONS: usize = 8;
/// A rate or a step is measured over at least this many ticks.
const LEAST_TICKS: i64 = 10;
/// No timestamp clock is slower (RFC 7323, section 5.4), and most tick each millisecond.
const SLOWEST_TICK_NS: f64 = 1e9;
const USUAL_TICK_NS: i64 = MILLISECOND;
/// More than any stream advances between two packets of the capture.
const MAX_ADVANCE_BYTES: u32 = 1 << 24;

/// How far the clock jumped between the last of `before` and the first of `after`.
#[inline]
pub fn step_between(before: &[Packet], after: &[Packet]) -> Option<i64> {
    let gap_ns = after.first()?.time_ns.saturating_sub(before.last()?.time_ns);
    if (-MOST_DISORDER_NS..LEAST_STEP_NS).contains(&gap_ns) {
        return None;
    }
    examine(&before[before.len().saturating_sub(WITNESS_PACKETS)..], after, gap_ns)
}

#[cold]
fn examine(before: &[Packet], after: &[Packet], gap_ns: i64) -> Option<i64> {
    let is_beside = |a: &Packet, b: &Packet| (a.src, a.dst) == (b.src, b.dst);
    let (earlier, later) = after.iter().take(MOST_CONNECTIONS).find_map(|later| {
        Some((before.iter().rfind(|earlier| is_beside(earlier, later))?, later))
    })?;
    let elapsed_ns = later.time_ns.saturating_sub(earlier.time_ns);
    if let Some(((_, first), (_, second))) = stamp(earlier).zip(stamp(later)) {
        if (elapsed_ns - ticks(first, second) * USUAL_TICK_NS).abs() < LEAST_STEP_NS {
            return None;
        }
        let [own, peer] = [later.src, later.dst].map(|host| {
            let stamps = |packets: &[Packet]| -> Vec<_> {
                let of_host = |it: &&Packet| {
                    it.src == host
                        && (is_beside(it, later) || (it.dst, it.src) == (later.src, later.dst))
                };
                packets.iter().filter(of_host).filter_map(stamp).collect()
            };
            offset_change_ns(&stamps(before), &stamps(after), gap_ns)
        });
        if let Some((own_ns, peer_ns)) = own.zip(peer) {
            // A stalled path delays one host's packets, but a step moves both hosts' alike.
            let (low_ns, high_ns) = (own_ns.min(peer_ns), own_ns.max(peer_ns));
            let step_ns = if gap_ns > 0 { low_ns.min(gap_ns) } else { low_ns };
            let agree = high_ns - low_ns < step_ns.abs() / 2;
            let explains_gap = if gap_ns > 0 { step_ns > gap_ns / 2 } else { step_ns <= gap_ns };
            return (agree && explains_gap && step_ns.abs() >= LEAST_STEP_NS).then_some(step_ns);
        }
    }
    // With no clock to ask, only a stream that runs on backwards in time shows a step. The gap that
    // it hid is taken to be long, so that no round trip across it is too short.
    let longest_gap_ns = before.windows(2).map(|pair| pair[1].time_ns - pair[0].time_ns).max();
    (elapsed_ns < -LEAST_STEP_NS && gap_ns < 0 && runs_on(earlier, later))
        .then(|| gap_ns.saturating_sub(longest_gap_ns.unwrap_or(0).max(0)))
}

/// A packet's time and TSval. A SYN may begin another connection, with another clock.
fn stamp(packet: &Packet) -> Option<(i64, u32)> {
    match &packet.transport {
        Transport::Tcp(tcp) if !tcp.flags.contains(TcpFlags::SYN) => {
            Some((packet.time_ns, tcp.timestamps?.0))
        }
        _ => None,
    }
}

fn ticks(from: u32, to: u32) -> i64 {
    i64::from(to.wrapping_sub(from) as i32)
}

/// How much later the capture's clock reads after the gap than before it, by one host's.
fn offset_change_ns(before: &[(i64, u32)], after: &[(i64, u32)], gap_ns: i64) -> Option<i64> {
    let (&(origin_ns, origin), &(_, resumed)) = before.last().zip(after.first())?;
    let span = |stamps: &[(i64, u32)]| {
        let (first, last) = (stamps[0], stamps[stamps.len() - 1]);
        (last.0.saturating_sub(first.0) as f64, ticks(first.1, last.1))
    };
    let ((before_ns, before_ticks), (after_ns, after_ticks)) = (span(before), span(after));
    let measured_ns = (before_ns + after_ns) / (before_ticks + after_ticks) as f64;
    let usual_ns = USUAL_TICK_NS as f64;
    let tick_ns = match before_ticks + after_ticks {
        LEAST_TICKS.. if (0.5..2.0).contains(&(measured_ns / usual_ns)) => usual_ns,
        LEAST_TICKS.. => measured_ns,
        // Too few ticks to measure: only a gap that no rate could explain counts.
        _ if (ticks(origin, resumed) + 1) as f64 * SLOWEST_TICK_NS < gap_ns.abs() as f64 / 2.0
            && (before_ticks + after_ticks > 0 || before_ns + after_ns < usual_ns) =>
        {
            usual_ns
        }
        _ => return None,
    };
    let least_offset_ns = |stamps: &[(i64, u32)]| {
        let offset = |&(time_ns, tsval): &(i64, u32)| {
            (time_ns - origin_ns) as f64 - ticks(origin, tsval) as f64 * tick_ns
        };
        stamps.iter().map(offset).fold(f64::INFINITY, f64::min)
    };
    let change_ns = least_offset_ns(after) - least_offset_ns(before);
    (change_ns.abs() > LEAST_TICKS as f64 * tick_ns).then_some(change_ns as i64)
}

fn runs_on(earlier: &Packet, later: &Packet) -> bool {
    match (&earlier.transport, &later.transport) {
        (Transport::Tcp(first), Transport::Tcp(second)) => {
            let advances = [(first.seq, second.seq), (first.ack, second.ack)];
            advances.iter().all(|(from, to)| to.wrapping_sub(*from) < MAX_ADVANCE_BYTES)
                && advances.iter().any(|&(from, to)| is_after(to, from))
        }
        _ => false,
    }
}
