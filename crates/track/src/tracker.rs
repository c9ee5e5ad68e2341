//! Spreads associations over shards, and decides for all of them when memory is freed.
//!
//! No decision rests on what one shard holds, so any number of shards gives the same rows.

use std::mem::{swap, take};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::grouping::Batch;
use crate::shard::{Association, Output, Shard, Table};
use crate::tcp::LiveConnection;
use crate::udp::Exchange;
use crate::{Counts, Sink, mptcp};

/// Beyond this many live associations, the half that has been idle longest is written out.
/// With data outstanding each takes about 3 kB.
const MAX_LIVE: usize = 200_000;
/// With more live associations than this, a flow ends when it has timed out, to free its memory.
const CROWD: usize = 20_000;
/// Their flows' evidence takes about 20 MB.
const WOUND_DOWN: usize = 10_000;

/// One protocol's part of a shard.
type Part<S, A> = fn(&mut Shard<S>) -> (&mut Table<A>, &mut Output<S>);

/// Shards run side by side on the current Rayon pool.
pub struct Tracker<S> {
    shards: Vec<Shard<S>>,
    mptcp: mptcp::Tokens,
    /// The number of passes over the shards so far.
    step: u64,
    packets_since_sweep: usize,
    evicted: u64,
}

impl<S: Sink + Send> Tracker<S> {
    /// A shard for each sink. Each numbers its own flows and connections.
    pub fn new(sinks: impl IntoIterator<Item = S>) -> Self {
        let shards = sinks.into_iter().map(Shard::new).collect();
        Self {
            shards,
            mptcp: mptcp::Tokens::default(),
            step: 0,
            packets_since_sweep: 0,
            evicted: 0,
        }
    }

    pub fn sinks(&mut self) -> impl Iterator<Item = &mut S> {
        self.shards.iter_mut().map(|shard| &mut shard.out.sink)
    }

    pub fn track(&mut self, batch: &Batch) {
        let Some(now_ns) = batch.packets.last().map(|packet| packet.time_ns) else { return };
        self.deal(batch);
        self.pass(|shard, step| {
            take(&mut shard.due).iter().for_each(|run| shard.track(step, batch, run));
            shard.out.now_ns = shard.out.now_ns.max(now_ns);
        });
        self.packets_since_sweep += batch.packets.len();
        // A sweep visits every association, so it waits until as many packets have passed.
        if self.packets_since_sweep > self.live(tcp) + self.live(udp) {
            self.sweep(tcp, now_ns);
            self.sweep(udp, now_ns);
            self.packets_since_sweep = 0;
        }
        self.make_room(tcp);
        self.make_room(udp);
    }

    /// Once the packets have ended: finishes some associations, so that the sinks need not take
    /// all at once. Returns false if few are left.
    pub fn wind_down(&mut self) -> bool {
        self.finish_longest_idle(tcp, WOUND_DOWN).is_some()
    }

    pub fn finish(mut self) -> (Vec<S>, Counts) {
        self.pass(|shard, step| _ = shard.tcp.finish_idle(step, u64::MAX, &mut shard.out));
        self.pass(|shard, step| _ = shard.udp.finish_idle(step, u64::MAX, &mut shard.out));
        let own = Counts { evicted_connections: self.evicted, ..Counts::default() };
        let counts = self.shards.iter().fold(own, |sum, it| sum + it.out.counts);
        (self.shards.into_iter().map(|shard| shard.out.sink).collect(), counts)
    }

    /// MPTCP's handshakes tie shards together, so they are tracked here, one after another.
    fn deal(&mut self, batch: &Batch) {
        let shards = self.shards.len();
        for run in &batch.runs {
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
        let step = self.step;
        self.shards.par_iter_mut().with_max_len(1).for_each(|shard| work(shard, step));
        self.step += 1;
    }

    fn live<A: Association>(&mut self, part: Part<S, A>) -> usize {
        self.shards.iter_mut().map(|shard| part(shard).0.len()).sum()
    }

    fn sweep<A: Association>(&mut self, part: Part<S, A>, now_ns: i64) {
        let live = self.live(part);
        if live > 0 {
            self.pass(|shard, step| {
                let (table, out) = part(shard);
                table.sweep(step, now_ns, live > CROWD, out);
            });
        }
    }

    fn make_room<A: Association>(&mut self, part: Part<S, A>) {
        if self.live(part) >= MAX_LIVE {
            self.evicted += self.finish_longest_idle(part, MAX_LIVE / 2).unwrap_or(0);
        }
    }

    /// Returns how many of them had not ended, or `None` if there are not so many.
    fn finish_longest_idle<A: Association>(
        &mut self,
        part: Part<S, A>,
        count: usize,
    ) -> Option<u64> {
        let tables = self.shards.iter_mut().map(|shard| &*part(shard).0);
        let mut frames: Vec<u64> = tables.flat_map(Table::latest_frames).collect();
        let since = (frames.len() > count).then(|| *frames.select_nth_unstable(count - 1).1)?;
        let unended = AtomicU64::new(0);
        self.pass(|shard, step| {
            let (table, out) = part(shard);
            unended.fetch_add(table.finish_idle(step, since, out), Ordering::Relaxed);
        });
        Some(unended.into_inner())
    }
}

fn tcp<S>(shard: &mut Shard<S>) -> (&mut Table<LiveConnection>, &mut Output<S>) {
    (&mut shard.tcp, &mut shard.out)
}

fn udp<S>(shard: &mut Shard<S>) -> (&mut Table<Exchange>, &mut Output<S>) {
    (&mut shard.udp, &mut shard.out)
}
