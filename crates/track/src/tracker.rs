//! Spreads associations over shards, and decides for all of them when memory is freed.
//!
//! No decision rests on what one shard holds, so any number of shards gives the same rows.

use std::mem::{swap, take};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::grouping::{Batch, Run};
use crate::shard::{Association, Output, Shard, Table};
use crate::tcp::DeferredConnection;
use crate::udp::Exchange;
use crate::{Counts, Sink, mptcp};

/// Before more associations than this are live, the half that has been idle longest is written out.
/// With data outstanding each takes about 3 kB.
const MAX_LIVE: usize = 200_000;
/// With more live associations than this, a flow ends when it has timed out, to free its memory.
const CROWD: usize = 20_000;
/// So many associations are begun or finished before the sinks are emptied: about 25 MB.
const AT_A_TIME: usize = 10_000;
/// At the end there is no choice among them to make, so they can leave in smaller lots.
const LAST_AT_A_TIME: usize = 1_000;

type Sinks<'a, S> = Vec<&'a mut S>;

/// One protocol's part of a shard.
type Part<S, A> = fn(&mut Shard<S>) -> (&mut Table<A>, &mut Output<S>);

pub struct Tracker<S> {
    shards: Vec<Shard<S>>,
    pool: Option<Arc<ThreadPool>>,
    mptcp: mptcp::Tokens,
    /// The number of passes over the shards so far.
    step: u64,
    packets_since_sweep: usize,
    evicted: u64,
}

impl<S: Sink + Send> Tracker<S> {
    /// With one shard, on the caller's thread.
    pub fn new(sink: S) -> Self {
        let (shards, mptcp) = (vec![Shard::new(sink)], mptcp::Tokens::default());
        Self { shards, pool: None, mptcp, step: 0, packets_since_sweep: 0, evicted: 0 }
    }

    /// With a shard for each sink. Each numbers its own flows and connections.
    pub fn sharded(sinks: impl Iterator<Item = S>, pool: Arc<ThreadPool>) -> Self {
        let (shards, mptcp) = (sinks.map(Shard::new).collect(), mptcp::Tokens::default());
        Self { shards, pool: Some(pool), mptcp, step: 0, packets_since_sweep: 0, evicted: 0 }
    }

    /// `between` is given the sinks each time that they should be emptied.
    pub fn track(&mut self, batch: &Batch, mut between: impl FnMut(Sinks<S>)) {
        let Some(now_ns) = batch.packets.last().map(|packet| packet.time_ns) else { return };
        for runs in batch.runs.chunks(AT_A_TIME) {
            self.make_room(tcp, runs.len(), &mut between);
            self.make_room(udp, runs.len(), &mut between);
            self.deal(batch, runs);
            self.pass(|shard, step| {
                take(&mut shard.due).iter().for_each(|run| shard.track(step, batch, run));
                shard.out.now_ns = shard.out.now_ns.max(now_ns);
            });
            between(self.sinks());
        }
        self.packets_since_sweep += batch.packets.len();
        // A sweep visits every association, so it waits until as many packets have passed.
        if self.packets_since_sweep > self.live(tcp) + self.live(udp) {
            self.sweep(tcp, now_ns, &mut between);
            self.sweep(udp, now_ns, &mut between);
            self.packets_since_sweep = 0;
        }
    }

    pub fn finish(mut self, mut between: impl FnMut(Sinks<S>)) -> (Vec<S>, Counts) {
        self.finish_all(tcp, &mut between);
        self.finish_all(udp, &mut between);
        let own = Counts { evicted_connections: self.evicted, ..Counts::default() };
        let counts = self.shards.iter().fold(own, |sum, it| sum + it.out.counts);
        (self.shards.into_iter().map(|shard| shard.out.sink).collect(), counts)
    }

    fn sinks(&mut self) -> Sinks<'_, S> {
        self.shards.iter_mut().map(|shard| &mut shard.out.sink).collect()
    }

    /// MPTCP's handshakes tie shards together, so they are tracked here, one after another.
    fn deal(&mut self, batch: &Batch, runs: &[Run]) {
        let shards = self.shards.len();
        for run in runs {
            let shard = &mut self.shards[run.digest as usize % shards];
            if run.has_mptcp_token {
                swap(&mut shard.out.mptcp, &mut self.mptcp);
                shard.track(self.step, batch, run);
                swap(&mut shard.out.mptcp, &mut self.mptcp);
            } else {
                shard.due.push(run.clone());
            }
        }
    }

    fn pass(&mut self, work: impl Fn(&mut Shard<S>, u64) + Sync) {
        let work = |shard: &mut Shard<S>| work(shard, self.step);
        match &self.pool {
            Some(pool) => {
                pool.install(|| self.shards.par_iter_mut().with_max_len(1).for_each(work))
            }
            None => self.shards.iter_mut().for_each(work),
        }
        self.step += 1;
    }

    fn live<A: Association>(&mut self, part: Part<S, A>) -> usize {
        self.shards.iter_mut().map(|shard| part(shard).0.len()).sum()
    }

    fn sweep<A: Association>(
        &mut self,
        part: Part<S, A>,
        now_ns: i64,
        mut between: impl FnMut(Sinks<S>),
    ) {
        let live = self.live(part);
        if live > 0 {
            self.pass(|shard, step| {
                let (table, out) = part(shard);
                table.sweep(step, now_ns, live > CROWD, out);
            });
            between(self.sinks());
        }
    }

    fn make_room<A: Association>(
        &mut self,
        part: Part<S, A>,
        coming: usize,
        mut between: impl FnMut(Sinks<S>),
    ) {
        if self.live(part) + coming > MAX_LIVE {
            while self.live(part) > MAX_LIVE / 2 {
                let since = *self.latest_frames(part).select_nth_unstable(AT_A_TIME - 1).1;
                self.evicted += self.finish_idle(part, since);
                between(self.sinks());
            }
        }
    }

    fn finish_all<A: Association>(&mut self, part: Part<S, A>, mut between: impl FnMut(Sinks<S>)) {
        let mut frames = self.latest_frames(part);
        frames.sort_unstable();
        for lot in frames.chunks(LAST_AT_A_TIME) {
            self.finish_idle(part, lot[lot.len() - 1]);
            between(self.sinks());
        }
    }

    fn latest_frames<A: Association>(&mut self, part: Part<S, A>) -> Vec<u64> {
        let tables = self.shards.iter_mut().map(|shard| &*part(shard).0);
        tables.flat_map(Table::latest_frames).collect()
    }

    /// Finishes those that have been silent since a frame. Returns how many had not ended.
    fn finish_idle<A: Association>(&mut self, part: Part<S, A>, since: u64) -> u64 {
        let unended = AtomicU64::new(0);
        self.pass(|shard, step| {
            let (table, out) = part(shard);
            unended.fetch_add(table.finish_idle(step, since, out), Ordering::Relaxed);
        });
        unended.into_inner()
    }
}

fn tcp<S>(shard: &mut Shard<S>) -> (&mut Table<DeferredConnection>, &mut Output<S>) {
    (&mut shard.tcp, &mut shard.out)
}

fn udp<S>(shard: &mut Shard<S>) -> (&mut Table<Exchange>, &mut Output<S>) {
    (&mut shard.udp, &mut shard.out)
}
