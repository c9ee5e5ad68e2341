//! Segments as the columns of the store's `segment_rows` table.

use std::num::NonZeroU64;

use numpy::IntoPyArray;
use pathlens_track::{FlowId, Marks, Rule, Segment, Trigger};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::{Nullable, read};

#[derive(Default)]
pub struct SegmentColumns {
    flow_id: Vec<u32>,
    time_ns: Vec<i64>,
    frame: Nullable<i64>,
    stream_offset: Vec<i64>,
    length_bytes: Vec<u16>,
    ip_id: Nullable<u16>,
    tsval: Nullable<u32>,
    marks: Vec<u8>,
    rule_id: Vec<u8>,
    trigger_id: Vec<u8>,
    rtt_ns: Nullable<i64>,
    forward_delay_ns: Nullable<i64>,
    acked_after_us: Nullable<i32>,
    in_flight_bytes: Nullable<u32>,
    window_free_bytes: Nullable<u32>,
}

impl SegmentColumns {
    pub fn with_capacity(rows: usize) -> Self {
        Self {
            flow_id: Vec::with_capacity(rows),
            time_ns: Vec::with_capacity(rows),
            frame: Nullable::with_capacity(rows),
            stream_offset: Vec::with_capacity(rows),
            length_bytes: Vec::with_capacity(rows),
            ip_id: Nullable::with_capacity(rows),
            tsval: Nullable::with_capacity(rows),
            marks: Vec::with_capacity(rows),
            rule_id: Vec::with_capacity(rows),
            trigger_id: Vec::with_capacity(rows),
            rtt_ns: Nullable::with_capacity(rows),
            forward_delay_ns: Nullable::with_capacity(rows),
            acked_after_us: Nullable::with_capacity(rows),
            in_flight_bytes: Nullable::with_capacity(rows),
            window_free_bytes: Nullable::with_capacity(rows),
        }
    }

    pub fn len(&self) -> usize {
        self.flow_id.len()
    }

    pub fn extend(&mut self, flow: FlowId, rows: &[Segment]) {
        self.flow_id.extend(rows.iter().map(|_| flow));
        self.time_ns.extend(rows.iter().map(|row| row.time_ns));
        self.frame.extend(rows.iter().map(|row| row.frame.map(|frame| frame.get() as i64)));
        self.stream_offset.extend(rows.iter().map(|row| row.offset));
        self.length_bytes.extend(rows.iter().map(|row| row.length_bytes));
        self.ip_id.extend(rows.iter().map(|row| row.ip_id));
        self.tsval.extend(rows.iter().map(|row| row.tsval));
        self.marks.extend(rows.iter().map(|row| row.marks.bits()));
        self.rule_id.extend(rows.iter().map(|row| row.rule as u8));
        self.trigger_id.extend(rows.iter().map(|row| row.trigger as u8));
        self.rtt_ns.extend(rows.iter().map(|row| row.rtt_ns));
        self.forward_delay_ns.extend(rows.iter().map(|row| row.forward_delay_ns));
        self.acked_after_us.extend(rows.iter().map(|row| row.acked_after_us));
        self.in_flight_bytes.extend(rows.iter().map(|row| row.in_flight_bytes));
        self.window_free_bytes.extend(rows.iter().map(|row| row.window_free_bytes));
    }

    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let columns = PyDict::new(py);
        columns.set_item("flow_id", self.flow_id.into_pyarray(py))?;
        columns.set_item("time_ns", self.time_ns.into_pyarray(py))?;
        columns.set_item("frame", self.frame.into_array(py)?)?;
        columns.set_item("stream_offset", self.stream_offset.into_pyarray(py))?;
        columns.set_item("length_bytes", self.length_bytes.into_pyarray(py))?;
        columns.set_item("ip_id", self.ip_id.into_array(py)?)?;
        columns.set_item("tsval", self.tsval.into_array(py)?)?;
        columns.set_item("marks", self.marks.into_pyarray(py))?;
        columns.set_item("rule_id", self.rule_id.into_pyarray(py))?;
        columns.set_item("trigger_id", self.trigger_id.into_pyarray(py))?;
        columns.set_item("rtt_ns", self.rtt_ns.into_array(py)?)?;
        columns.set_item("forward_delay_ns", self.forward_delay_ns.into_array(py)?)?;
        columns.set_item("acked_after_us", self.acked_after_us.into_array(py)?)?;
        columns.set_item("in_flight_bytes", self.in_flight_bytes.into_array(py)?)?;
        columns.set_item("window_free_bytes", self.window_free_bytes.into_array(py)?)?;
        Ok(columns)
    }
}

/// Stored rows as segments, each with its flow.
pub fn read_segments(columns: &Bound<'_, PyDict>) -> PyResult<(Vec<FlowId>, Vec<Segment>)> {
    let flows: Vec<FlowId> = read(columns, "flow_id")?.into_iter().flatten().collect();
    let mut rows = vec![Segment::default(); flows.len()];
    macro_rules! fill {
        ($($name:literal => $field:ident = $convert:expr;)*) => {$(
            rows.iter_mut().zip(read(columns, $name)?).for_each(|(row, value)| row.$field = $convert(value));
        )*};
    }
    fill! {
        "time_ns" => time_ns = Option::unwrap_or_default;
        "frame" => frame = |frame: Option<i64>| NonZeroU64::new(frame? as u64);
        "stream_offset" => offset = Option::unwrap_or_default;
        "length_bytes" => length_bytes = Option::unwrap_or_default;
        "ip_id" => ip_id = Option::from;
        "tsval" => tsval = Option::from;
        "marks" => marks = |bits: Option<u8>| Marks::from_bits_retain(bits.unwrap_or(0));
        "rule_id" => rule = |number: Option<u8>| Rule::from_number(number.unwrap_or(0));
        "trigger_id" => trigger = |number: Option<u8>| Trigger::from_number(number.unwrap_or(0));
        "rtt_ns" => rtt_ns = Option::from;
        "forward_delay_ns" => forward_delay_ns = Option::from;
        "acked_after_us" => acked_after_us = Option::from;
        "in_flight_bytes" => in_flight_bytes = Option::from;
        "window_free_bytes" => window_free_bytes = Option::from;
    }
    Ok((flows, rows))
}
