//! Flows and their summaries as the columns of the store's `flow_rows` table.

use std::net::IpAddr;

use pathlens_capture::{Address, Endpoint};
use pathlens_summary::{Floors, Limit, Route, Summary, Totals};
use pathlens_track::{ConnectionId, DelaySource, Flow, FlowId, Keys, Protocol, Vantage};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Table;

pub fn flow_columns<'py>(py: Python<'py>, summaries: &[Summary]) -> PyResult<Bound<'py, PyDict>> {
    let table = Table::new(py, summaries);
    table.number("id", |it| Some(it.flow.id))?;
    table.label("protocol", |it| it.flow.protocol.name())?;
    table.text("src", |it| it.flow.src.address.to_string())?;
    table.number("src_port", |it| Some(it.flow.src.port))?;
    table.text("dst", |it| it.flow.dst.address.to_string())?;
    table.number("dst_port", |it| Some(it.flow.dst.port))?;
    table.label("vantage", |it| it.flow.vantage.map(Vantage::name))?;
    table.number("first_seq", |it| Some(it.flow.first_seq))?;
    table.number("mptcp_token", |it| it.flow.mptcp_token)?;
    table.number("dscp", |it| Some(it.flow.dscp))?;
    table.number("mss_bytes", |it| Some(it.flow.mss_bytes))?;
    table.number("sack", |it| it.flow.sack)?;
    table
        .number("handshake_seen", |it| it.flow.shows_resends().then_some(it.flow.handshake_seen))?;
    table.number("acks_seen", |it| it.flow.shows_resends().then_some(it.flow.acks_seen))?;
    table.number("handshake_rtt_ns", |it| it.flow.handshake_rtt_ns)?;
    table.number("max_window_bytes", |it| it.flow.max_window_bytes)?;
    table.label("delay_source", |it| {
        it.totals.delay_floor_ns.and(it.flow.delay_source).map(DelaySource::name)
    })?;
    table.number("delay_resolution_ns", |it| {
        it.totals.delay_floor_ns.and(it.flow.delay_resolution_ns)
    })?;

    let count = |name, is_known: fn(&Flow) -> bool, value: fn(&Totals) -> u64| {
        table.number(name, |it| is_known(&it.flow).then(|| value(&it.totals) as i64))
    };
    table.number("start_ns", |it| Some(it.totals.start_ns))?;
    table.number("end_ns", |it| Some(it.totals.end_ns))?;
    table.number("data_bytes", |it| Some(it.totals.data_bytes(it.flow.protocol) as i64))?;
    count("data_segments", |_| true, |totals| totals.segments)?;
    count("lost_segments", Flow::shows_loss, |totals| totals.lost)?;
    count("loss_episodes", Flow::shows_loss, |totals| totals.loss_episodes.count)?;
    count("reordered_segments", Flow::shows_arrivals, |totals| totals.reordered)?;
    count(
        "retransmitted_segments",
        |flow| flow.shows_resends() || flow.protocol.has_clock(),
        |totals| totals.resent,
    )?;
    count(
        "spurious_retransmissions",
        |flow| {
            (flow.shows_resends() || flow.protocol.has_clock())
                && (flow.acks_seen || flow.is_at_receiver())
        },
        |totals| totals.spurious,
    )?;
    count("ce_marked_segments", Flow::shows_arrivals, |totals| totals.ce_marked)?;
    table.number("rtt_min_ns", |it| it.totals.rtt_min_ns.or(it.flow.handshake_rtt_ns))?;
    table.number("rtt_mean_ns", |it| it.totals.rtt_mean_ns())?;
    table.number("delay_floor_ns", |it| it.totals.delay_floor_ns)?;
    table.number("queue_delay_ns", |it| it.totals.queue_delay_ns())?;
    table.number("link_jitter_ns", |it| it.totals.link_jitter_ns)?;
    table.text("routes", |it| routes_literal(&it.totals.routes))?;
    table.number("base_rtt_ns", |it| it.totals.base_rtt_ns(&it.flow))?;
    count(
        "timeouts",
        |flow| flow.connection.is_some() && flow.shows_resends(),
        |totals| totals.timeouts,
    )?;
    let is_midway = |flow: &Flow| flow.vantage == Some(Vantage::Middle) && flow.acks_seen;
    count("lost_upstream_segments", is_midway, |totals| totals.lost_upstream)?;
    count(
        "loss_probes",
        |flow| flow.connection.is_some() && flow.shows_resends(),
        |totals| totals.probes,
    )?;
    table.number("max_flight_bytes", |it| it.totals.max_flight_bytes)?;
    table.number("connection_id", |it| Some(it.flow.connection?.0))?;
    table.number("from_client", |it| Some(it.flow.connection?.1))?;
    table.number("black_hole_passes_bytes", |it| it.flow.black_hole_passes_bytes)?;
    table.plain("sack_broken", |it| it.flow.sack_broken)?;
    table.plain("timestamps_bad", |it| it.flow.timestamps_bad)?;
    table.plain("handshake_slow", |it| it.flow.handshake_slow)?;
    table.label("keys", |it| it.flow.keys.map(Keys::name))?;
    table.number("ssrc", |it| it.flow.ssrc)?;
    table.number("jitter_ns", |it| it.flow.jitter_ns)?;
    add_verdicts(&table)?;
    Ok(table.columns)
}

fn add_verdicts(table: &Table<Summary>) -> PyResult<()> {
    let rounded = |share: f64| (share * 1e4).round() / 1e4;
    table.label("limited_by", |it| it.verdict.limit().map(Limit::name))?;
    for (limit, name) in Limit::ALL {
        let column = format!("{}_time_share", name.replace('-', "_"));
        table.number(&column, |it| Some(rounded(it.verdict.limit_shares[limit as usize])))?;
    }
    table.number("systemic_share", |it| it.verdict.systemic_share.map(rounded))?;
    table.number("peak_rate_bps", |it| Some(it.verdict.peak_rate_bps? as i64))?;
    table.number("drop_tail_probability", |it| Some(rounded(it.verdict.queue?.drop_tail)))?;
    table.number("codel_probability", |it| Some(rounded(it.verdict.queue?.codel)))?;
    table.number("red_probability", |it| Some(rounded(it.verdict.queue?.red)))?;
    table.number("full_queue_ns", |it| Some(it.verdict.queue?.full_ns? as i64))?;
    table.number("policer_bps", |it| Some(it.verdict.policer?.rate_bps as i64))?;
    table.number("policer_burst_bytes", |it| Some(it.verdict.policer?.burst_bytes as i64))
}

/// A row of `flow_rows`, given as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct StoredFlow {
    id: FlowId,
    protocol: String,
    src: String,
    src_port: u16,
    dst: String,
    dst_port: u16,
    vantage: Option<String>,
    first_seq: Option<u32>,
    mptcp_token: Option<u32>,
    dscp: Option<u8>,
    mss_bytes: Option<u16>,
    sack: Option<bool>,
    handshake_seen: Option<bool>,
    acks_seen: Option<bool>,
    handshake_rtt_ns: Option<i64>,
    max_window_bytes: Option<u32>,
    delay_source: Option<String>,
    delay_resolution_ns: Option<i64>,
    connection_id: Option<ConnectionId>,
    from_client: Option<bool>,
    black_hole_passes_bytes: Option<u16>,
    sack_broken: Option<bool>,
    timestamps_bad: Option<bool>,
    handshake_slow: Option<bool>,
    keys: Option<String>,
    ssrc: Option<u32>,
    jitter_ns: Option<i64>,
    delay_floor_ns: Option<i64>,
    base_rtt_ns: Option<i64>,
    routes: Option<Vec<StoredRoute>>,
    yielded_ns: i64,
    /// The stored waits for its packets: each cause's number, and its time.
    pub waited_ns: Vec<[i64; 2]>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct StoredRoute {
    start_ns: i64,
    within_ns: i64,
    extra_ns: i64,
}

/// As text, which DuckDB casts to the column's list of structs.
fn routes_literal(routes: &[Route]) -> Option<String> {
    let literal = |Route { start_ns, within_ns, extra_ns }: &Route| {
        format!("{{start_ns: {start_ns}, within_ns: {within_ns}, extra_ns: {extra_ns}}}")
    };
    let literals: Vec<String> = routes.iter().map(literal).collect();
    (!routes.is_empty()).then(|| format!("[{}]", literals.join(", ")))
}

impl StoredFlow {
    pub fn floors(&self) -> Floors {
        let routes = self.routes.iter().flatten().map(|it| Route {
            start_ns: it.start_ns,
            within_ns: it.within_ns,
            extra_ns: it.extra_ns,
        });
        let (delay_floor_ns, base_rtt_ns) = (self.delay_floor_ns, self.base_rtt_ns);
        Floors { delay_floor_ns, base_rtt_ns, routes: routes.collect() }
    }

    pub fn flow(&self) -> Flow {
        Flow {
            id: self.id,
            protocol: Protocol::from_name(&self.protocol).unwrap_or(Protocol::Tcp),
            src: Endpoint { address: address(&self.src), port: self.src_port },
            dst: Endpoint { address: address(&self.dst), port: self.dst_port },
            vantage: self.vantage.as_deref().and_then(Vantage::from_name),
            first_seq: self.first_seq.unwrap_or(0),
            mptcp_token: self.mptcp_token,
            dscp: self.dscp.unwrap_or(0),
            mss_bytes: self.mss_bytes.unwrap_or(0),
            sack: self.sack,
            handshake_seen: self.handshake_seen == Some(true),
            acks_seen: self.acks_seen == Some(true),
            handshake_rtt_ns: self.handshake_rtt_ns,
            max_window_bytes: self.max_window_bytes,
            delay_source: self.delay_source.as_deref().and_then(DelaySource::from_name),
            delay_resolution_ns: self.delay_resolution_ns,
            connection: self.connection_id.zip(self.from_client),
            black_hole_passes_bytes: self.black_hole_passes_bytes,
            yielded_ns: self.yielded_ns,
            sack_broken: self.sack_broken == Some(true),
            timestamps_bad: self.timestamps_bad == Some(true),
            handshake_slow: self.handshake_slow == Some(true),
            keys: self.keys.as_deref().and_then(Keys::from_name),
            ssrc: self.ssrc,
            jitter_ns: self.jitter_ns,
        }
    }
}

/// tcptrace output may name a host instead. The name then only has to tell hosts apart.
fn address(host: &str) -> Address {
    match host.parse() {
        Ok(IpAddr::V4(address)) => Address::v4(address.octets()),
        Ok(IpAddr::V6(address)) => Address(address.octets()),
        Err(_) => Address(
            crate::survey::digest(host).to_be_bytes().repeat(2).try_into().unwrap_or_default(),
        ),
    }
}
