//! Finds the files that repeat the frames of another, as the copies of a ring buffer do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pathlens_capture::{Error, Frame, Reader};

/// Every format keeps time at least this finely, so a converted file still matches.
const TICK_NS: i64 = 1000;
/// The search ends this long after the last start. Frames are never so far out of order.
const STRAGGLERS_NS: i64 = 1_000_000_000;

/// A file that has matched so far.
struct Match {
    other: usize,
    from_frame: u64,
    reader: Reader,
}

/// For each of `others`, given with the time of its first frame: how many frames of `path` come
/// before it, if from there on the two have the same frames until either ends.
pub fn find_overlaps(path: &Path, others: &[(i64, PathBuf)]) -> Result<Vec<Option<u64>>, Error> {
    let mut starting = BTreeMap::<i64, Vec<usize>>::new();
    for (other, (first_ns, _)) in others.iter().enumerate() {
        starting.entry(first_ns / TICK_NS).or_default().push(other);
    }
    let until_ns = others.iter().map(|other| other.0).max().unwrap_or(0) + STRAGGLERS_NS;
    let (mut found, mut matches) = (vec![None; others.len()], Vec::new());
    let (mut reader, mut frames) = (Reader::open(path)?, 0);
    while let Some(frame) = reader.next_frame()? {
        if matches.is_empty() && frame.time_ns > until_ns {
            break;
        }
        for &other in starting.get(&(frame.time_ns / TICK_NS)).into_iter().flatten() {
            let reader = Reader::open(&others[other].1)?;
            matches.push(Match { other, from_frame: frames, reader });
        }
        matches.retain_mut(|Match { other, from_frame, reader }| match reader.next_frame() {
            Ok(Some(theirs)) => is_same(&frame, &theirs),
            _ => {
                found[*other].get_or_insert(*from_frame);
                false
            }
        });
        frames += 1;
    }
    for Match { other, from_frame, .. } in matches {
        found[other].get_or_insert(from_frame);
    }
    Ok(found)
}

/// Whatever the snap length of each.
fn is_same(one: &Frame, other: &Frame) -> bool {
    let bytes = one.data.len().min(other.data.len());
    one.time_ns / TICK_NS == other.time_ns / TICK_NS && one.data[..bytes] == other.data[..bytes]
}
