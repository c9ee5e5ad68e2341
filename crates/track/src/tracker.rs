//! Spreads associations over shards, and decides for all of them when memory is freed.
//!
//! No decision rests on what one shard holds, so any number of shards gives the same rows.

use std::mem::{swap, take};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::grouping::{Batch, Run};
use crate::shard::{Activity, Association, Output, Shard, Table};
use crate::tcp::DeferredConnection;
use crate::udp::Exchange;
use crate::{Counts, Sink, mptcp};

/// Before more associations than this are live, the half that has been idle longest is written out.
/// With data outstanding each takes about 3 kB.
const MAX_LIVE: usize = 200_000;
/// With more live associations than this, a flow ends when it has timed out, to free its memory.
const CROWD: usize = 20_000;
/// So many associations are begun before the sinks are emptied, or evicted in one go.
const AT_A_TIME: usize = 10_000;
/// So many rest or finish before the sinks are emptied: about 3 MB.
const LOT: usize = 1_000;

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
        self.finish_idle(tcp, u64::MAX, &mut between);
        self.finish_idle(udp, u64::MAX, &mut between);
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
        between: impl FnMut(Sinks<S>),
    ) {
        let crowded = self.live(part) > CROWD;
        let rest = |live: &mut A, out: &mut Output<S>| {
            let is_over = live.rest(now_ns - live.latest().1, crowded, out);
            if is_over {
                live.finish(out);
            }
            is_over
        };
        self.visit(part, |activity| activity.rests_at_ns <= now_ns, rest, between);
    }

    fn make_room<A: Association>(
        &mut self,
        part: Part<S, A>,
        coming: usize,
        mut between: impl FnMut(Sinks<S>),
    ) {
        if self.live(part) + coming > MAX_LIVE {
            while self.live(part) > MAX_LIVE / 2 {
                let tables = self.shards.iter_mut().map(|shard| &*part(shard).0);
                let mut frames: Vec<u64> = tables.flat_map(Table::latest_frames).collect();
                let since = *frames.select_nth_unstable(AT_A_TIME - 1).1;
                self.evicted += self.finish_idle(part, since, &mut between);
            }
        }
    }

    /// Finishes those that have been silent since a frame. Returns how many had not ended.
    fn finish_idle<A: Association>(
        &mut self,
        part: Part<S, A>,
        since: u64,
        between: impl FnMut(Sinks<S>),
    ) -> u64 {
        let unended = AtomicU64::new(0);
        let finish = |live: &mut A, out: &mut Output<S>| {
            unended.fetch_add(u64::from(!live.finish(out)), Ordering::Relaxed);
            true
        };
        self.visit(part, |activity| activity.latest_frame <= since, finish, between);
        unended.into_inner()
    }

    /// Visits the chosen associations in lots, longest idle first, and drops each that `is_over`.
    fn visit<A: Association>(
        &mut self,
        part: Part<S, A>,
        is_chosen: impl Fn(Activity) -> bool + Sync,
        is_over: impl Fn(&mut A, &mut Output<S>) -> bool + Sync,
        mut between: impl FnMut(Sinks<S>),
    ) {
        if self.live(part) == 0 {
            return;
        }
        self.pass(|shard, _| part(shard).0.choose(&is_chosen));
        let tables = self.shards.iter_mut().map(|shard| &*part(shard).0);
        let mut frames: Vec<u64> = tables.flat_map(Table::chosen_frames).collect();
        frames.sort_unstable();
        for lot in frames.chunks(LOT) {
            self.pass(|shard, step| {
                let (table, out) = part(shard);
                table.visit((step, lot[lot.len() - 1]), out, &is_over);
            });
            between(self.sinks());
        }
    }
}

fn tcp<S>(shard: &mut Shard<S>) -> (&mut Table<DeferredConnection>, &mut Output<S>) {
    (&mut shard.tcp, &mut shard.out)
}

fn udp<S>(shard: &mut Shard<S>) -> (&mut Table<Exchange>, &mut Output<S>) {
    (&mut shard.udp, &mut shard.out)
}
