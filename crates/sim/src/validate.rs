//! Refuses wirings that cannot be run, so that the simulator proper need not check.

use std::fmt;

use crate::simulation::{MAX_FLOWS, MAX_LINKS};
use crate::time::{self, NEVER};
use crate::wiring::{ChainClock, CrossTraffic, Flow, Link, LossChain, Split, Steps, Wiring};

const MAX_HOPS: usize = u8::MAX as usize;
/// With more, a dial would have too few units of a 16-bit hash.
const MAX_PARALLEL_LINKS: usize = 64;
const MAX_PACKET_BYTES: u32 = 65_000;
const MAX_SAMPLES: f64 = 1e6;
/// At this rate a small packet takes about one tick of the clock.
const MAX_RATE_MBPS: f64 = 1e6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidWiring(pub String);

impl fmt::Display for InvalidWiring {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for InvalidWiring {}

type Checked = Result<(), InvalidWiring>;

pub fn require(holds: bool, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(InvalidWiring(rule.into())) }
}

fn each<T>(items: &[T], name: &str, check: impl Fn(&T) -> Checked) -> Checked {
    items.iter().enumerate().try_for_each(|(index, item)| {
        check(item).map_err(|error| InvalidWiring(format!("{name} {index}: {error}")))
    })
}

fn is_probability(value: &f64) -> bool {
    (0.0..=1.0).contains(value)
}

fn is_rate(mbps: f64) -> bool {
    mbps > 0.0 && mbps <= MAX_RATE_MBPS
}

impl Wiring {
    pub(crate) fn validate(&self) -> Checked {
        let duration_s = self.duration_s;
        require(
            duration_s > 0.0 && time::from_s(duration_s) < NEVER,
            "the duration must be above 0 and under 19 hours",
        )?;
        require((0.0..duration_s).contains(&self.warmup_s), "the warm-up must end before the run")?;
        require(
            self.sample_s.is_none_or(|step| step >= (duration_s / MAX_SAMPLES).max(1e-9)),
            "a timeline holds at most a million samples",
        )?;
        require(self.links.len() <= MAX_LINKS, &format!("at most {MAX_LINKS} links fit"))?;
        require(
            self.flows.len() + self.sources.len() <= MAX_FLOWS,
            &format!("at most {MAX_FLOWS} flows and sources fit"),
        )?;
        each(&self.links, "link", check_link)?;
        each(&self.links, "link", |link| {
            link.split.iter().try_for_each(|it| self.check_split(it))
        })?;
        each(&self.flows, "flow", |flow| self.check_flow(flow))?;
        each(&self.sources, "source", |source| self.check_source(source))
    }

    fn check_route(&self, route: &[usize]) -> Checked {
        require(route.len() <= MAX_HOPS, "its route is too long")?;
        require(route.iter().all(|&link| link < self.links.len()), "its route names no link")
    }

    fn check_split(&self, split: &Split) -> Checked {
        let count = split.links.len();
        require((2..=MAX_PARALLEL_LINKS).contains(&count), "a split needs 2 to 64 links")?;
        require(split.period_s >= 1e-6, "a split's period is too short")?;
        let is_plain = |link: &Link| link.rate_mbps.is_some() && link.split.is_none();
        require(
            split.links.iter().all(|&link| self.links.get(link).is_some_and(is_plain)),
            "each link of a split needs a rate, and cannot split again",
        )?;
        let is_row = |row: &Vec<f64>| row.len() == count && row.iter().all(is_probability);
        require(
            split.method != "spray"
                || (split.steps.len() == count && split.steps.iter().all(is_row)),
            "spraying needs a probability for each pair of links",
        )
    }

    /// Whether it holds for a link, or for every link of the router behind it.
    fn holds_along(&self, link: usize, holds: impl Fn(&Link) -> bool) -> bool {
        let for_all = |split: &Split| split.links.iter().all(|&link| holds(&self.links[link]));
        holds(&self.links[link]) || self.links[link].split.as_ref().is_some_and(for_all)
    }

    fn check_flow(&self, flow: &Flow) -> Checked {
        self.check_route(&flow.forward)?;
        self.check_route(&flow.reverse)?;
        let has_rate = |&link: &usize| self.holds_along(link, |it| it.rate_mbps.is_some());
        let has_delay = |&link: &usize| self.holds_along(link, |it| time::from_ms(it.delay_ms) > 0);
        require(
            flow.forward.iter().chain(&flow.reverse).any(has_delay),
            "its round trip needs a delay",
        )?;
        require(
            flow.forward.iter().any(has_rate)
                || flow.app_mbps.is_some()
                || flow.window_bytes.is_some()
                || flow.is_finite(),
            "nothing limits it: give a link a rate, or the flow a window",
        )?;
        require((1..=MAX_PACKET_BYTES).contains(&flow.mss_bytes), "the MSS must be 1 to 65,000")?;
        require(
            flow.window_bytes.is_none_or(|window| window >= flow.mss_bytes.into()),
            "the window must hold a segment",
        )?;
        require(flow.app_mbps.is_none_or(is_rate), "the application's rate is out of range")?;
        require(flow.pacing_mbps.is_none_or(is_rate), "the pacing rate is out of range")?;
        require(
            flow.app_bursts.is_none_or(|bursts| {
                flow.app_mbps.is_some()
                    && bursts.mean_on_s >= 1e-6
                    && bursts.mean_off_s >= 0.0
                    && bursts.pareto_shape > 1.0
            }),
            "bursts need the application's rate, a length above 0 and a shape above 1",
        )?;
        require(
            flow.send_buffer.is_none_or(|buffer| buffer.wake_bytes < buffer.size_bytes),
            "a send buffer must hold more than the level that wakes its writer",
        )?;
        require(
            flow.turns.iter().all(|turn| turn.size_bytes > 0),
            "each turn must write something",
        )?;
        require(flow.after.is_none_or(|other| other < self.flows.len()), "it follows no flow")?;
        require(flow.scale >= 1.0, "the scale must be at least 1")?;
        require(flow.start_s >= 0.0, "it cannot start before the run")?;
        let stack = flow.stack;
        require(
            stack.ack_every > 0 && stack.initial_window > 0 && stack.min_rto_ms >= 1e-3,
            "ack_every, initial_window and min_rto_ms must be above 0",
        )
    }

    fn check_source(&self, source: &CrossTraffic) -> Checked {
        self.check_route(&source.forward)?;
        require(is_rate(source.rate_mbps), "its rate is out of range")?;
        require(source.mean_on_s >= 1e-6 && source.mean_off_s >= 0.0, "its periods are too short")?;
        require(source.pareto_shape.is_none_or(|shape| shape > 1.0), "the shape must exceed 1")?;
        require((1..=MAX_PACKET_BYTES).contains(&source.packet_bytes), "its packets do not fit IP")
    }
}

fn check_link(link: &Link) -> Checked {
    require(link.rate_mbps.is_none_or(is_rate), "the rate must be above 0 and at most 1 Tb/s")?;
    require(link.delay_ms >= 0.0, "the delay cannot be negative")?;
    let holds = |steps: &Option<Steps>, rule: fn(&f64) -> bool| {
        steps
            .as_ref()
            .is_none_or(|it| it.step_s > 0.0 && !it.values.is_empty() && it.values.iter().all(rule))
    };
    require(
        holds(&link.rate_factors, |&factor| factor > 0.0)
            && holds(&link.extra_delay_ms, |&ms| ms >= 0.0),
        "steps need a length, and rates above 0 or delays that are not negative",
    )?;
    require(link.burst_bytes >= 0.0, "the burst cannot be negative")?;
    require(
        link.batches.is_none_or(|batches| batches.most_packets > 0 && link.rate_mbps.is_some()),
        "batches need a rate, and room for a packet",
    )?;
    require(link.buffer_packets > 0, "the buffer must hold a packet")?;
    require(
        !link.class_weights.is_empty() && link.class_weights.iter().all(|&weight| weight > 0.0),
        "class weights must be above 0",
    )?;
    require(
        link.policer.is_none_or(|policer| is_rate(policer.rate_mbps) && policer.burst_bytes > 0.0),
        "the policer's rate and burst must be above 0",
    )?;
    require(
        link.reordering.is_none_or(|reordering| is_probability(&reordering.probability)),
        "the reordering probability must be 0 to 1",
    )?;
    link.loss.as_ref().map_or(Ok(()), check_chain)
}

fn check_chain(chain: &LossChain) -> Checked {
    let states = chain.drop_probabilities.len();
    let rows = &chain.transitions;
    require(
        states > 0
            && chain.initial.len() == states
            && rows.len() == states
            && rows.iter().all(|row| row.len() == states),
        "the loss chain's sizes disagree",
    )?;
    require(
        chain.drop_probabilities.iter().chain(&chain.initial).all(is_probability),
        "the loss chain's probabilities must be 0 to 1",
    )?;
    let is_valid = |(from, row): (usize, &Vec<f64>)| match chain.clock {
        ChainClock::Packet => {
            row.iter().all(is_probability) && (row.iter().sum::<f64>() - 1.0).abs() < 1e-6
        }
        ChainClock::Time => {
            row.iter().enumerate().all(|(to, rate)| to == from || (0.0..=1e7).contains(rate))
        }
    };
    require(
        rows.iter().enumerate().all(is_valid),
        "the loss chain needs rates of 0 to 10,000,000 a second, or rows that sum to 1",
    )
}
