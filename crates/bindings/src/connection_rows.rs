//! Connections, their events and their waits, as the columns of the store's tables.

use pathlens_summary::{Span, Summary};
use pathlens_track::{Cause, Connection, ConnectionId, Event, Peer, Wait};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Table;

type Columns<'py> = PyResult<Bound<'py, PyDict>>;

pub fn connection_columns<'py>(py: Python<'py>, connections: &[Connection]) -> Columns<'py> {
    let table = Table::new(py, connections);
    table.plain("id", |it| it.id)?;
    table.text("outcome", |it| it.outcome.name())?;
    table.plain("handshake_seen", |it| it.handshake_seen)?;
    table.number("handshake_rtt_ns", |it| it.handshake_rtt_ns)?;
    table.plain("start_ns", |it| it.first.1)?;
    table.plain("end_ns", |it| it.last.1)?;
    table.plain("first_frame", |it| it.first.0)?;
    table.plain("last_frame", |it| it.last.0)?;
    let end = |name: &str, peer: fn(&Connection) -> Peer| {
        table.text(name, |it| peer(it).endpoint.address.to_string())?;
        table.plain(&format!("{name}_port"), |it| peer(it).endpoint.port)?;
        table.number(&format!("{name}_rtt_ns"), |it| peer(it).rtt_ns)?;
        table.number(&format!("{name}_offers_scaling"), |it| peer(it).offers_scaling)?;
        table.number(&format!("{name}_fin_ns"), |it| peer(it).fin_ns)
    };
    end("client", |it| it.client)?;
    end("server", |it| it.server)?;
    Ok(table.columns)
}

pub fn event_columns<'py>(py: Python<'py>, events: &[Event]) -> Columns<'py> {
    let table = Table::new(py, events);
    table.plain("connection_id", |it| it.connection)?;
    table.plain("time_ns", |it| it.time_ns)?;
    table.plain("frame", |it| it.frame)?;
    table.text("event", |it| it.kind.name())?;
    table.plain("from_client", |it| it.from_client)?;
    table.number("mtu_bytes", |it| it.mtu_bytes)?;
    Ok(table.columns)
}

pub fn wait_columns<'py>(py: Python<'py>, waits: &[Wait]) -> Columns<'py> {
    let table = Table::new(py, waits);
    table.plain("connection_id", |it| it.connection)?;
    table.plain("turn", |it| it.turn)?;
    table.plain("start_ns", |it| it.start_ns)?;
    table.plain("end_ns", |it| it.end_ns)?;
    table.plain("cause_id", |it| it.cause as u8)?;
    table.plain("from_client", |it| it.from_client)?;
    table.plain("data_bytes", |it| it.data_bytes)?;
    table.plain("first_frame", |it| it.first_frame as i64)?;
    table.plain("last_frame", |it| it.last_frame as i64)?;
    Ok(table.columns)
}

/// What held one direction of a connection back for a time.
pub struct LimitRow {
    connection: ConnectionId,
    from_client: bool,
    span: Span<Cause>,
}

pub fn take_limits(summaries: &mut [Summary]) -> Vec<LimitRow> {
    let mut rows = Vec::new();
    for Summary { flow, verdict, .. } in summaries {
        if let Some((connection, from_client)) = flow.connection {
            rows.extend(verdict.causes.drain(..).map(|span| LimitRow {
                connection,
                from_client,
                span,
            }));
        }
    }
    rows
}

pub fn limit_columns<'py>(py: Python<'py>, limits: &[LimitRow]) -> Columns<'py> {
    let table = Table::new(py, limits);
    table.plain("connection_id", |it| it.connection)?;
    table.plain("from_client", |it| it.from_client)?;
    table.plain("start_ns", |it| it.span.start_ns)?;
    table.plain("end_ns", |it| it.span.end_ns)?;
    table.plain("cause_id", |it| it.span.label as u8)?;
    Ok(table.columns)
}
