//! A set of offsets or packet numbers, such as ACKs have reported. Every ACK repeats earlier
//! blocks, and this keeps the work in proportion to what is new.

use std::collections::VecDeque;
use std::ops::Range;

/// Blocks are added near the end. A new one further than this from both ends is ignored, so that
/// a million holes cost linear time.
const MAX_RANGES_MOVED: usize = 1 << 12;
/// Most blocks lie among the last few ranges: an ACK has room for four (RFC 2018).
const NEWEST_RANGES: usize = 4;

#[derive(Debug, Default)]
pub struct Ranges {
    /// In order. No two touch.
    list: VecDeque<Range<i64>>,
    pub total_bytes: i64,
}

impl Ranges {
    /// Adds a block, pushes its new parts to `fresh`, and returns the range it merged into.
    #[inline]
    pub fn insert(&mut self, block: Range<i64>, fresh: &mut Vec<Range<i64>>) -> Range<i64> {
        let first = self.first_reaching(block.start);
        if let Some(known) = self.list.get(first)
            && known.start <= block.start
            && block.end <= known.end
        {
            return known.clone();
        }
        let (mut merged, mut covered, mut beyond) = (block.clone(), block.start, first);
        while let Some(range) = self.list.get(beyond).filter(|range| range.start <= block.end) {
            merged = merged.start.min(range.start)..merged.end.max(range.end);
            beyond += 1;
        }
        if beyond != first + 1 && first.min(self.list.len() - beyond) > MAX_RANGES_MOVED {
            return merged;
        }
        for range in self.list.range(first..beyond).chain([&(block.end..block.end)]) {
            if covered < range.start {
                fresh.push(covered..range.start);
                self.total_bytes += range.start - covered;
            }
            covered = range.end;
        }
        if first == beyond {
            self.list.insert(first, merged.clone());
        } else {
            self.list[first] = merged.clone();
            if beyond > first + 1 {
                self.list.drain(first + 1..beyond);
            }
        }
        merged
    }

    /// The index of the first range that ends at `offset` or later.
    #[inline]
    fn first_reaching(&self, offset: i64) -> usize {
        let is_below = |range: &Range<i64>| range.end < offset;
        let len = self.list.len();
        let near = (len.saturating_sub(NEWEST_RANGES)..len).rfind(|&it| is_below(&self.list[it]));
        match near {
            Some(index) => index + 1,
            None if len <= NEWEST_RANGES => 0,
            None => self.list.partition_point(is_below),
        }
    }

    pub fn contains(&self, offset: i64) -> bool {
        self.list.get(self.first_reaching(offset + 1)).is_some_and(|range| range.start <= offset)
    }

    #[inline]
    pub fn remove_below(&mut self, offset: i64) {
        while let Some(lowest) = self.list.front_mut().filter(|lowest| lowest.start < offset) {
            self.total_bytes -= lowest.end.min(offset) - lowest.start;
            lowest.start = offset;
            if lowest.is_empty() {
                self.list.pop_front();
            }
        }
    }
}
