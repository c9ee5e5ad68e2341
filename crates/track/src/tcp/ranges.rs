//! The parts of a stream that SACK blocks have reported. Every ACK repeats earlier blocks, and
//! this keeps the work in proportion to what is new.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Ranges {
    /// Start to end. No two touch.
    ends: BTreeMap<i64, i64>,
    pub total_bytes: i64,
}

impl Ranges {
    /// Adds a block, pushes its new parts to `fresh`, and returns the range it merged into.
    pub fn insert(&mut self, block: Range<i64>, fresh: &mut Vec<Range<i64>>) -> Range<i64> {
        let mut merged = block.clone();
        if let Some((&start, &end)) = self.ends.range(..=block.start).next_back()
            && end >= block.start
        {
            if end >= block.end {
                return start..end;
            }
            merged.start = start;
        }
        let mut covered = block.start;
        while let Some((&start, &end)) = self.ends.range(merged.start..=block.end).next() {
            self.ends.remove(&start);
            self.total_bytes -= end - start;
            if covered < start {
                fresh.push(covered..start);
            }
            covered = end;
        }
        if covered < block.end {
            fresh.push(covered..block.end);
        }
        merged.end = block.end.max(covered);
        self.ends.insert(merged.start, merged.end);
        self.total_bytes += merged.end - merged.start;
        merged
    }

    #[inline]
    pub fn remove_below(&mut self, offset: i64) {
        while self.total_bytes > 0
            && let Some(lowest) = self.ends.first_entry().filter(|lowest| *lowest.key() < offset)
        {
            let (start, end) = lowest.remove_entry();
            self.total_bytes -= end.min(offset) - start;
            if end > offset {
                self.ends.insert(offset, end);
            }
        }
    }
}
