//! Joins the rows of one flow as captured at its two ends, for exact loss and one-way delay.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::clock::{Floor, Line};
use crate::{Marks, Protocol, Rule, Segment};

/// A header field is evidence if it survives the path on this share of the segments.
const MIN_AGREEING_SHARE: f64 = 0.9;
/// The most arrivals of the same data that are compared with one transmission.
const MAX_CANDIDATES: usize = 256;
/// Where the ends split a 64 kB offloaded frame differently, its IP ids differ by at most this.
const MAX_FRAME_SEGMENTS: u16 = 64;

#[derive(Debug)]
pub struct Joined {
    /// The sender's rows, with the fate and delay that the receiver's show.
    pub rows: Vec<Segment>,
    /// How far the receiver's clock is ahead at the first row, if the path is symmetric.
    pub clock_offset_ns: Option<i64>,
    pub clock_skew_ppm: f64,
}

/// Both sets of rows are in time order, with offsets from the same origin unless they bear digests.
/// Returns `None` if they
/// have no segment in common.
pub fn join(protocol: Protocol, sent: &[Segment], received: &[Segment]) -> Option<Joined> {
    let renumbered;
    let received = if protocol.has_clock() {
        received
    } else {
        renumbered = renumber(sent, received);
        &renumbered
    };
    let end = |row: &Segment| if protocol == Protocol::Tcp { row.end() } else { row.offset + 1 };
    let mut arrivals: Vec<&Segment> = received.iter().filter(|row| row.frame.is_some()).collect();
    arrivals.sort_by_key(|row| row.offset);
    let arrivals = Arrivals {
        longest: arrivals.iter().map(|row| end(row) - row.offset).max()?,
        rows: arrivals,
        end: &end,
    };
    let matches = arrivals.matches(sent);
    let pairs = || sent.iter().zip(&matches).filter_map(|(row, arrival)| Some((row, (*arrival)?)));
    let overlap = pairs().next()?.0.time_ns..=pairs().next_back()?.0.time_ns;
    let clocks = Clocks::compare(pairs())?;

    let mut rows = sent.to_vec();
    for (row, arrival) in rows.iter_mut().zip(&matches) {
        // Acknowledged data that no copy brought was missed by the receiver's capture.
        let missed = row.is(Marks::DELIVERED) && arrivals.holding(row).next().is_none();
        if arrival.is_some() || (overlap.contains(&row.time_ns) && !missed) {
            row.marks.remove(Marks::DELIVERED | Marks::LOST | Marks::REORDERED);
            // A packet's number does not say whose data it repeats, so the sender's word stands.
            if protocol == Protocol::Tcp || arrival.is_none() {
                row.marks.remove(Marks::SPURIOUS);
            }
            row.marks |= arrival.map_or(Marks::LOST, |arrival| {
                Marks::DELIVERED | (arrival.marks & Marks::CE_MARKED)
            });
            row.rule = Rule::BothEnds;
            row.forward_delay_ns = arrival.map(|arrival| clocks.forward_delay_ns(row, arrival));
        }
    }
    if protocol == Protocol::Tcp {
        mark_needless(&mut rows);
    }
    mark_reordered(&mut rows, &matches);
    add_unshared(&mut rows, received, &overlap, &clocks);
    Some(Joined {
        rows,
        clock_offset_ns: clocks.offset_ns,
        clock_skew_ppm: clocks.drift.slope * 1e6,
    })
}

/// Gives each datagram that arrived the offset and the digest of the one that was sent with its bytes.
///
/// Of an offloaded frame that was not captured whole, only the first datagram has a digest. The
/// others are taken to have arrived in order behind it, which gives the number of its losses, but
/// not their place within it. What came before or after the sender's capture counts on from it.
fn renumber(sent: &[Segment], received: &[Segment]) -> Vec<Segment> {
    // Each digest's places among those sent, the earliest last.
    let mut places = HashMap::<u32, SmallVec<[usize; 1]>>::default();
    for (place, digest) in
        sent.iter().enumerate().rev().filter_map(|(place, row)| Some((place, row.tsval?)))
    {
        places.entry(digest).or_default().push(place);
    }
    let arrivals: Vec<&Segment> = received.iter().filter(|row| row.frame.is_some()).collect();
    let own_place =
        |row: &Segment| places.get(&row.tsval?).filter(|own| own.len() == 1).map(|own| own[0]);
    let anchors: Vec<Option<usize>> = arrivals.iter().map(|row| own_place(row)).collect();
    let Some(first) = anchors.iter().position(Option::is_some) else { return Vec::new() };
    let mut is_taken = vec![false; sent.len()];
    anchors.iter().flatten().for_each(|&place| is_taken[place] = true);
    let highest_offset = sent.iter().map(|row| row.offset).max().unwrap_or(0);
    let (mut renumbered, mut next) = (Vec::new(), 0);
    for (index, (arrival, anchor)) in arrivals.into_iter().zip(&anchors).enumerate() {
        let alike = arrival.tsval.and_then(|digest| places.get(&digest));
        let is_next = || {
            sent.get(next)
                .is_none_or(|row| !is_taken[next] && row.tsval.zip(arrival.tsval).is_none())
        };
        let place = match (anchor, alike) {
            (Some(place), _) => *place,
            _ if index < first => {
                renumbered
                    .push(Segment { offset: sent[0].offset - (first - index) as i64, ..*arrival });
                continue;
            }
            // Of several with the same bytes, it is the next that was sent.
            (None, Some(alike)) => {
                match alike[..alike.partition_point(|&place| place >= next)].last() {
                    Some(&place) => place,
                    None => continue,
                }
            }
            (None, None) if is_next() => next,
            (None, None) => continue,
        };
        next = place + 1;
        renumbered.push(match sent.get(place) {
            Some(row) => {
                is_taken[place] = true;
                Segment { offset: row.offset, tsval: row.tsval, ip_id: row.ip_id, ..*arrival }
            }
            None => Segment { offset: highest_offset + (next - sent.len()) as i64, ..*arrival },
        });
    }
    renumbered
}

/// What the receiver captured, in stream order.
struct Arrivals<'a> {
    rows: Vec<&'a Segment>,
    longest: i64,
    end: &'a dyn Fn(&Segment) -> i64,
}

impl<'a> Arrivals<'a> {
    /// The arrivals that hold the start of a transmission, with their indices.
    fn holding(&self, sent: &Segment) -> impl Iterator<Item = (usize, &'a Segment)> {
        let offset = sent.offset;
        let beyond = self.rows.partition_point(|row| row.offset <= offset);
        let nearby = (0..beyond).rev().map(|index| (index, self.rows[index]));
        nearby
            .take_while(move |(_, row)| offset - row.offset < self.longest)
            .take(MAX_CANDIDATES)
            .filter(move |(_, row)| offset < (self.end)(row))
    }

    /// Whether a header field reaches the receiver unchanged.
    fn preserve<T: PartialEq>(
        &self,
        sent: &[Segment],
        field: impl Fn(&Segment) -> Option<T>,
    ) -> bool {
        let (mut compared, mut agreeing) = (0.0, 0.0);
        for row in sent.iter().filter(|row| {
            !row.marks.intersects(Marks::LOST | Marks::RESENT) && field(row).is_some()
        }) {
            compared += f64::from(self.holding(row).next().is_some());
            agreeing +=
                f64::from(self.holding(row).any(|(_, arrival)| field(arrival) == field(row)));
        }
        compared > 0.0 && agreeing >= MIN_AGREEING_SHARE * compared
    }

    /// The arrival of each transmission. Among copies that look alike, those that the sender's own
    /// evidence calls delivered are matched first, each with the earliest arrival left.
    fn matches(&self, sent: &[Segment]) -> Vec<Option<&'a Segment>> {
        let (by_tsval, by_ip_id) =
            (self.preserve(sent, |row| row.tsval), self.preserve(sent, |row| row.ip_id));
        let mut taken_at = vec![None; self.rows.len()];
        let mut matches = vec![None; sent.len()];
        for called_lost in [false, true] {
            for (row, found) in
                sent.iter().zip(&mut matches).filter(|(row, _)| row.is(Marks::LOST) == called_lost)
            {
                let is_alike = |arrival: &Segment| {
                    let slack = if arrival.offset == row.offset { 0 } else { MAX_FRAME_SEGMENTS };
                    let id_step =
                        arrival.ip_id.zip(row.ip_id).map(|(a, b)| a.wrapping_sub(b) as i16);
                    let ids_agree =
                        !by_ip_id || id_step.is_none_or(|step| step.unsigned_abs() <= slack);
                    row.frame.is_none() || (ids_agree && (!by_tsval || arrival.tsval == row.tsval))
                };
                let free = self.holding(row).filter(|&(index, arrival)| {
                    taken_at[index] != Some(row.offset) && is_alike(arrival)
                });
                if let Some((index, arrival)) =
                    free.min_by_key(|(_, arrival)| (arrival.offset != row.offset, arrival.frame))
                {
                    taken_at[index] = Some(row.offset);
                    *found = Some(arrival);
                }
            }
        }
        matches
    }
}

/// The receiver's clock against the sender's.
struct Clocks {
    /// What to take from arrival time less send time to get `Segment::forward_delay_ns`.
    drift: Line,
    offset_ns: Option<i64>,
    /// Arrival time less send time, for a segment that met no queue.
    lag: Line,
}

impl Clocks {
    /// Drift is measured on the ACK path where there is one, as it is seldom congested.
    fn compare<'a>(pairs: impl Iterator<Item = (&'a Segment, &'a Segment)>) -> Option<Self> {
        let (mut forward, mut reverse) = (Floor::default(), Floor::default());
        let mut start_ns = None;
        for (sent, arrival) in pairs.filter(|(sent, _)| sent.frame.is_some()) {
            start_ns.get_or_insert(sent.time_ns);
            forward.add(sent.time_ns, arrival.time_ns - sent.time_ns);
            if let Some(rtt_ns) = sent.rtt_ns {
                reverse.add(sent.time_ns, sent.time_ns + rtt_ns - arrival.time_ns);
            }
        }
        let (lag, start_ns) = (forward.line(0.0)?, start_ns?);
        let reverse = reverse.line(0.0);
        Some(Self {
            drift: reverse.map_or(lag, |reverse| reverse.negated()),
            offset_ns: reverse.map(|reverse| (lag.at(start_ns) - reverse.at(start_ns)) / 2),
            lag,
        })
    }

    fn forward_delay_ns(&self, sent: &Segment, arrival: &Segment) -> i64 {
        arrival.time_ns - sent.time_ns - self.drift.at(sent.time_ns)
    }
}

fn mark_needless(rows: &mut [Segment]) {
    let mut delivered: Vec<&mut Segment> =
        rows.iter_mut().filter(|row| row.is(Marks::DELIVERED)).collect();
    delivered.sort_by_key(|row| row.offset);
    let mut covered = i64::MIN;
    for row in delivered {
        if row.rule == Rule::BothEnds && row.is(Marks::RESENT) && row.end() <= covered {
            row.marks |= Marks::SPURIOUS;
        }
        covered = covered.max(row.end());
    }
}

/// RFC 4737, over first transmissions in the order of their arrival.
fn mark_reordered(rows: &mut [Segment], matches: &[Option<&Segment>]) {
    let originals = rows.iter_mut().zip(matches).filter(|(row, _)| !row.is(Marks::RESENT));
    let mut arrived: Vec<_> =
        originals.filter_map(|(row, arrival)| Some(((*arrival)?, row))).collect();
    arrived.sort_by_key(|(arrival, row)| (arrival.time_ns, arrival.frame, row.offset));
    let mut highest = i64::MIN;
    for (_, row) in arrived {
        row.marks.set(Marks::REORDERED, row.offset < highest);
        highest = highest.max(row.offset);
    }
}

/// Adds what the receiver captured before the sender's capture began or after it ended.
fn add_unshared(
    rows: &mut Vec<Segment>,
    received: &[Segment],
    overlap: &RangeInclusive<i64>,
    clocks: &Clocks,
) {
    let offsets = || rows.iter().map(|row| row.offset);
    let known = offsets().min().unwrap_or(0)..=offsets().max().unwrap_or(0);
    let lag_ns = clocks.lag.at(*overlap.start());
    let unshared = received.iter().filter(|row| !known.contains(&row.offset));
    rows.extend(unshared.map(|row| Segment {
        time_ns: row.time_ns - lag_ns,
        frame: None,
        forward_delay_ns: None,
        ..*row
    }));
    rows.sort_by_key(|row| row.time_ns);
}
