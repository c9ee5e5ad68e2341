//! Connections, their events, waits and lookups, as the columns of the store's tables.

use pathlens_track::{Connection, Event, Lookup, Peer, Side, Wait};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Table;

type Columns<'py> = PyResult<Bound<'py, PyDict>>;
/// With the name that its ClientHello asked for.
pub type NamedConnection = (Connection, Option<String>);

pub fn connection_columns<'py>(py: Python<'py>, named: &[NamedConnection]) -> Columns<'py> {
    let connections: Vec<_> = named.iter().map(|(connection, _)| connection).collect();
    let (table, names) = (Table::new(py, &connections), Table::new(py, named));
    names.text("server_name", |(_, name)| name.clone())?;
    table.columns.update(names.columns.as_mapping())?;
    table.plain("is_multiplexed", |it| it.is_multiplexed)?;
    table.plain("id", |it| it.id)?;
    table.label("protocol", |it| it.protocol.name())?;
    table.label("outcome", |it| it.outcome.name())?;
    table.label("failed_by", |it| it.failed_by.map(Side::name))?;
    table.plain("turns", |it| it.turns)?;
    table.plain("role_probability", |it| it.role_probability)?;
    table.plain("is_rtt_a_bound", |it| it.client.is_rtt_a_bound || it.server.is_rtt_a_bound)?;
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

pub fn lookup_columns<'py>(py: Python<'py>, lookups: &[Lookup]) -> Columns<'py> {
    let table = Table::new(py, lookups);
    table.plain("call_frame", |it| it.call_frame as i64)?;
    table.text("client", |it| it.client.address.to_string())?;
    table.plain("client_port", |it| it.client.port)?;
    table.text("server", |it| it.resolver.address.to_string())?;
    table.plain("server_port", |it| it.resolver.port)?;
    table.text("name", |it| it.question.as_ref().map(|(name, _)| name.clone()))?;
    table.number("query_type", |it| it.question.as_ref().map(|(_, kind)| *kind))?;
    table.plain("queries", |it| it.queries)?;
    table.plain("start_ns", |it| it.first.1)?;
    table.plain("end_ns", |it| it.last.1)?;
    table.plain("first_frame", |it| it.first.0 as i64)?;
    table.plain("last_frame", |it| it.last.0 as i64)?;
    table.number("response_code", |it| it.response.as_ref()?.response_code)?;
    table.plain("is_cut", |it| it.response.as_ref().is_some_and(|response| response.is_cut))?;
    table.text("addresses", |it| {
        let addresses = it.response.iter().flat_map(|response| &response.addresses);
        addresses.map(ToString::to_string).collect::<Vec<_>>().join(" ")
    })?;
    Ok(table.columns)
}

pub fn event_columns<'py>(py: Python<'py>, events: &[Event]) -> Columns<'py> {
    let table = Table::new(py, events);
    table.plain("connection_id", |it| it.connection)?;
    table.plain("time_ns", |it| it.time_ns)?;
    table.plain("frame", |it| it.frame)?;
    table.label("event", |it| it.kind.name())?;
    table.plain("from_client", |it| it.from_client)?;
    table.number("mtu_bytes", |it| it.mtu_bytes)?;
    Ok(table.columns)
}

pub fn wait_columns<'py>(py: Python<'py>, waits: &[Wait]) -> Columns<'py> {
    let table = Table::new(py, waits);
    table.number("connection_id", |it| it.connection)?;
    table.number("flow_id", |it| it.flow)?;
    table.plain("is_idle", |it| it.is_idle)?;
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
