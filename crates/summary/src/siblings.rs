//! Holds finished flows back until those that ran beside them, between the same hosts, have
//! finished too. A policer that they share shows only in their sum.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use pathlens_capture::Address;
use pathlens_track::Flow;

use crate::{FlowEvidence, Summary, judge};

/// A smaller flow takes too few tokens to matter, and is judged alone.
const LEAST_SEGMENTS: u64 = 32;
/// Between hosts that are never idle, flows are judged in batches of this many.
const MOST_WAITING: usize = 1024;

/// Judges a flow at once, while it is in cache, if its verdict needs none of its siblings.
pub fn judge_if_alone(
    evidence: &mut Option<Box<FlowEvidence>>,
    in_detail: bool,
) -> Option<Summary> {
    let mut alone = evidence.take_if(|evidence| evidence.totals.segments < LEAST_SEGMENTS)?;
    judge(std::slice::from_mut(&mut *alone), in_detail).next()
}

#[derive(Debug, Default)]
struct Hosts {
    open_flows: usize,
    waiting: Vec<FlowEvidence>,
}

#[derive(Debug, Default)]
pub struct Siblings(HashMap<(Address, Address), Hosts>);

impl Siblings {
    pub fn open(&mut self, flow: &Flow) {
        self.0.entry((flow.src.address, flow.dst.address)).or_default().open_flows += 1;
    }

    /// Returns the groups that can now be judged. A flow that has been judged alone, or that has
    /// no rows, comes without evidence.
    pub fn finish(
        &mut self,
        flow: &Flow,
        evidence: Option<Box<FlowEvidence>>,
    ) -> Vec<Vec<FlowEvidence>> {
        let mut entry = match self.0.entry((flow.src.address, flow.dst.address)) {
            Entry::Occupied(entry) => entry,
            vacant => vacant.insert_entry(Hosts::default()),
        };
        let hosts = entry.get_mut();
        hosts.waiting.extend(evidence.map(|evidence| *evidence));
        hosts.open_flows = hosts.open_flows.saturating_sub(1);
        match (hosts.open_flows, hosts.waiting.len()) {
            (0, _) => overlapping(entry.remove().waiting),
            (_, MOST_WAITING) => overlapping(std::mem::take(&mut hosts.waiting)),
            _ => Vec::new(),
        }
    }

    /// The groups that wait for a flow that never finished.
    pub fn drain(&mut self) -> Vec<Vec<FlowEvidence>> {
        let mut groups: Vec<_> =
            self.0.drain().flat_map(|(_, it)| overlapping(it.waiting)).collect();
        groups.sort_by_key(|group| group[0].flow.id);
        groups
    }
}

fn overlapping(mut flows: Vec<FlowEvidence>) -> Vec<Vec<FlowEvidence>> {
    flows.sort_by_key(|evidence| (evidence.totals.start_ns, evidence.flow.id));
    let (mut groups, mut end_ns) = (Vec::<Vec<FlowEvidence>>::new(), i64::MIN);
    for evidence in flows {
        let overlaps = evidence.totals.start_ns <= end_ns;
        end_ns = end_ns.max(evidence.totals.end_ns);
        match groups.last_mut() {
            Some(group) if overlaps => group.push(evidence),
            _ => groups.push(vec![evidence]),
        }
    }
    groups
}
