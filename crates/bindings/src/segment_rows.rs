//! Segments as the columns of the store's `segment_rows` table.

use std::num::NonZeroU64;

use pathlens_track::{FlowId, Marks, Rule, Segment, Trigger};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::{Integers, Nullable, read};

/// Names each column once, with its type and its value in a row.
macro_rules! segment_columns {
    ($row:ident => $($name:ident: $kind:ty = $value:expr;)*) => {
        #[derive(Default)]
        pub struct SegmentColumns {
            flow_id: Vec<FlowId>,
            $($name: $kind,)*
        }

        impl SegmentColumns {
            pub fn with_capacity(rows: usize) -> Self {
                Self { flow_id: Vec::with_capacity(rows), $($name: <$kind>::with_capacity(rows),)* }
            }

            pub fn extend(&mut self, flow: FlowId, rows: &[Segment]) {
                self.flow_id.extend(rows.iter().map(|_| flow));
                $(self.$name.extend(rows.iter().map(|$row| $value));)*
            }

            pub fn into_columns(self) -> Vec<(&'static str, Box<dyn Integers>)> {
                vec![("flow_id", Box::new(self.flow_id)), $((stringify!($name), Box::new(self.$name)),)*]
            }
        }
    };
}

segment_columns! { row =>
    time_ns: Vec<i64> = row.time_ns;
    frame: Nullable<i64> = row.frame.map(|frame| frame.get() as i64);
    stream_offset: Vec<i64> = row.offset;
    length_bytes: Vec<u16> = row.length_bytes;
    ip_id: Nullable<u16> = row.ip_id;
    tsval: Nullable<u32> = row.tsval;
    marks: Vec<u8> = row.marks.bits();
    rule_id: Vec<u8> = row.rule as u8;
    rtt_ns: Nullable<i64> = row.rtt_ns;
    forward_delay_ns: Nullable<i64> = row.forward_delay_ns;
    in_flight_bytes: Nullable<u32> = row.in_flight_bytes;
    window_free_bytes: Nullable<u32> = row.window_free_bytes;
    trigger_id: Vec<u8> = row.trigger as u8;
    acked_after_us: Nullable<i32> = row.acked_after_us;
}

impl SegmentColumns {
    pub fn len(&self) -> usize {
        self.flow_id.len()
    }

    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let columns = PyDict::new(py);
        for (name, column) in self.into_columns() {
            columns.set_item(name, column.into_numpy(py)?)?;
        }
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
