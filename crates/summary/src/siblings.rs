//! Holds finished flows back until those that ran beside them, between the same hosts, have
//! finished too. A policer that they share shows only in their sum.

use foldhash::HashMap;
use pathlens_capture::Address;
use pathlens_track::Flow;

use crate::evidence::FlowEvidence;

/// A smaller flow takes too few tokens to matter, and is judged alone.
const LEAST_SEGMENTS: u64 = 32;
/// Between hosts that are never idle, flows are judged in batches of this many.
const MOST_WAITING: usize = 1024;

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

    /// Returns the groups that can now be judged. A flow without rows has no evidence.
    pub fn finish(
        &mut self,
        flow: &Flow,
        evidence: Option<FlowEvidence>,
    ) -> Vec<Vec<FlowEvidence>> {
        let key = (flow.src.address, flow.dst.address);
        let mut hosts = self.0.remove(&key).unwrap_or_default();
        let mut groups = Vec::new();
        match evidence {
            Some(evidence) if evidence.totals.segments >= LEAST_SEGMENTS => {
                hosts.waiting.push(evidence)
            }
            Some(evidence) => groups.push(vec![evidence]),
            None => {}
        }
        hosts.open_flows = hosts.open_flows.saturating_sub(1);
        if hosts.open_flows == 0 || hosts.waiting.len() == MOST_WAITING {
            groups.extend(overlapping(std::mem::take(&mut hosts.waiting)));
        }
        if hosts.open_flows > 0 {
            self.0.insert(key, hosts);
        }
        groups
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
