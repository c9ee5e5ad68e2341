//! The last stage: merges the shards' pages, numbers their flows and connections, and judges flows.

use std::mem::take;

use pathlens_summary::{FlowEvidence, Siblings, Summary, judge};
use pathlens_track::{Connection, Event, Flow, Wait};
use rayon::ThreadPool;
use rayon::prelude::*;

use super::batches::Batches;
use super::ledger::{Entry, Page};
use super::names::Hellos;
use super::{Keep, SHARDS};

/// Enough to keep the workers busy, and a few megabytes.
const MOST_UNJUDGED: usize = 1024;

/// Turns each shard's own ids into one sequence.
struct Numbering {
    by_shard: Vec<Vec<u32>>,
    count: u32,
}

impl Numbering {
    fn new() -> Self {
        Self { by_shard: vec![Vec::new(); SHARDS], count: 0 }
    }

    fn add(&mut self, shard: usize, own_id: u32) {
        let ids = &mut self.by_shard[shard];
        ids.resize(ids.len().max(own_id as usize + 1), 0);
        ids[own_id as usize] = self.count;
        self.count += 1;
    }

    fn id(&self, shard: usize, own_id: u32) -> u32 {
        self.by_shard[shard][own_id as usize]
    }
}

pub struct Collector {
    in_detail: bool,
    hellos: Hellos,
    flows: Numbering,
    connections: Numbering,
    siblings: Siblings,
    /// Groups of flows that are ready to be judged.
    groups: Vec<Vec<FlowEvidence>>,
    batches: Batches,
}

impl Collector {
    pub fn new(keep: Keep, hellos: Hellos, batches: Batches) -> Self {
        let (flows, connections) = (Numbering::new(), Numbering::new());
        let (siblings, groups) = Default::default();
        Self { in_detail: keep.segments, hellos, flows, connections, siblings, groups, batches }
    }

    /// Returns whether anyone still takes the rows.
    pub fn collect(&mut self, mut pages: Vec<Page>, pool: &ThreadPool) -> bool {
        let mut order = Vec::new();
        for (shard, page) in pages.iter_mut().enumerate() {
            // MPTCP's handshakes are tracked out of turn.
            page.sort_by_key(|&(place, _)| place);
            order.extend(page.iter().map(|&(place, _)| (place, shard)));
        }
        order.sort();
        let mut pages: Vec<_> = pages.into_iter().map(Vec::into_iter).collect();
        for (_, shard) in order {
            let Some((_, entry)) = pages[shard].next() else { continue };
            self.enter(shard, entry, pool);
            if self.groups.len() >= MOST_UNJUDGED {
                self.judge(pool);
            }
        }
        self.judge(pool);
        self.batches.is_heard
    }

    pub fn close(mut self, pool: &ThreadPool) -> bool {
        self.groups = self.siblings.drain();
        self.judge(pool);
        self.batches.close(pool)
    }

    fn enter(&mut self, shard: usize, entry: Entry, pool: &ThreadPool) {
        match entry {
            Entry::Connect(own_id) => self.connections.add(shard, own_id),
            Entry::Open(flow) => {
                self.flows.add(shard, flow.id);
                self.siblings.open(&flow);
            }
            Entry::Segments(own_id, rows) => {
                self.batches.add_segments(self.flows.id(shard, own_id), &rows, pool);
            }
            Entry::Judged(mut summary) => {
                self.renumber_flow(shard, &mut summary.flow);
                summary.waits.iter_mut().for_each(|wait| self.renumber_wait(shard, wait));
                self.groups.extend(self.siblings.finish(&summary.flow, None));
                self.batches.add_summary(*summary);
            }
            Entry::Finish(flow, mut evidence) => {
                evidence.iter_mut().for_each(|it| self.renumber_flow(shard, &mut it.flow));
                self.groups.extend(self.siblings.finish(&flow, evidence));
            }
            Entry::Wait(mut wait) => {
                self.renumber_wait(shard, &mut wait);
                self.batches.waits.push(wait);
            }
            Entry::Event(it) => {
                let connection = self.connections.id(shard, it.connection);
                self.batches.events.push(Event { connection, ..it });
            }
            Entry::Close(it) => {
                let (id, name) = (self.connections.id(shard, it.id), self.hellos.take_name(&it));
                self.batches.connections.push((Connection { id, ..*it }, name));
            }
        }
    }

    fn renumber_flow(&self, shard: usize, flow: &mut Flow) {
        flow.id = self.flows.id(shard, flow.id);
        if let Some((own_id, _)) = &mut flow.connection {
            *own_id = self.connections.id(shard, *own_id);
        }
    }

    fn renumber_wait(&self, shard: usize, wait: &mut Wait) {
        wait.flow = wait.flow.map(|own_id| self.flows.id(shard, own_id));
        wait.connection = wait.connection.map(|own_id| self.connections.id(shard, own_id));
    }

    fn judge(&mut self, pool: &ThreadPool) {
        let (groups, in_detail) = (take(&mut self.groups), self.in_detail);
        if !groups.is_empty() {
            let judged = groups.into_par_iter().map(|mut it| judge(&mut it, in_detail).collect());
            let judged: Vec<Vec<Summary>> = pool.install(|| judged.collect());
            judged.into_iter().flatten().for_each(|summary| self.batches.add_summary(summary));
        }
        self.batches.send_full();
    }
}
