//! The one route by which stored rows return to the summariser.

use std::num::NonZeroU64;

use foldhash::HashMap;
use numpy::PyReadonlyArray1;
use pathlens_summary::{Limit, Summariser};
use pathlens_track::{Cause, Flow, FlowId, Marks, Segment, Sink, Trigger};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::connection_rows::wait_columns;
use crate::flow_rows::{StoredFlow, flow_columns};
use crate::inference_rows::Inferences;

/// Rows are rebuilt this many at a time, which stay in the cache until they are read.
const RUN_ROWS: usize = 512;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(longest_limit, module)?)?;
    module.add_class::<Summarising>()
}

#[pyfunction]
fn longest_limit(shares: [f64; Limit::ALL.len()]) -> Option<&'static str> {
    Limit::longest(shares).map(Limit::name)
}

/// The columns of `segment_rows` that a summary rests on. Masked arrays would double the time
/// that a query takes, so a null is the type's extreme.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Rows<'py> {
    flow_id: PyReadonlyArray1<'py, FlowId>,
    time_ns: PyReadonlyArray1<'py, i64>,
    is_seen: PyReadonlyArray1<'py, bool>,
    stream_offset: PyReadonlyArray1<'py, i64>,
    length_bytes: PyReadonlyArray1<'py, u16>,
    marks: PyReadonlyArray1<'py, u8>,
    trigger_id: PyReadonlyArray1<'py, u8>,
    rtt_ns: PyReadonlyArray1<'py, i64>,
    forward_delay_ns: PyReadonlyArray1<'py, i64>,
    in_flight_bytes: PyReadonlyArray1<'py, u32>,
    window_free_bytes: PyReadonlyArray1<'py, u32>,
}

/// Summarises flows from batches of their `segment_rows`, in stored order.
#[pyclass]
struct Summarising {
    flows: HashMap<FlowId, Flow>,
    summariser: Summariser,
}

#[pymethods]
impl Summarising {
    /// What `add` takes, as SQL.
    #[classattr]
    const COLUMNS: &'static str = "flow_id, time_ns, frame IS NOT NULL AS is_seen, stream_offset,
        length_bytes, marks, coalesce(trigger_id, 0::UTINYINT) AS trigger_id,
        coalesce(rtt_ns, 9223372036854775807) AS rtt_ns,
        coalesce(forward_delay_ns, 9223372036854775807) AS forward_delay_ns,
        coalesce(in_flight_bytes, 4294967295::UINTEGER) AS in_flight_bytes,
        coalesce(window_free_bytes, 4294967295::UINTEGER) AS window_free_bytes";

    #[new]
    #[pyo3(signature = (flows, in_detail = false))]
    fn new(flows: Vec<StoredFlow>, in_detail: bool) -> Self {
        let mut summariser =
            if in_detail { Summariser::in_detail() } else { Summariser::default() };
        let flows = flows.iter().map(|stored| {
            let flow = stored.flow();
            summariser.open(&flow);
            summariser.set_floors(flow.id, stored.floors());
            for &[cause, time_ns] in &stored.waited_ns {
                let cause = Cause::ALL.get(cause as usize).copied().unwrap_or(Cause::Unexplained);
                summariser.count(flow.id, cause, time_ns);
            }
            (flow.id, flow)
        });
        Self { flows: flows.collect(), summariser }
    }

    fn add(&mut self, rows: Rows<'_>) -> PyResult<()> {
        let (times, seen) = (rows.time_ns.as_slice()?, rows.is_seen.as_slice()?);
        let (offsets, lengths) = (rows.stream_offset.as_slice()?, rows.length_bytes.as_slice()?);
        let (marks, triggers) = (rows.marks.as_slice()?, rows.trigger_id.as_slice()?);
        let (rtts, delays) = (rows.rtt_ns.as_slice()?, rows.forward_delay_ns.as_slice()?);
        let (flights, windows) =
            (rows.in_flight_bytes.as_slice()?, rows.window_free_bytes.as_slice()?);
        let segment = |row: usize| Segment {
            time_ns: times[row],
            frame: NonZeroU64::new(seen[row].into()),
            offset: offsets[row],
            length_bytes: lengths[row],
            marks: Marks::from_bits_retain(marks[row]),
            trigger: Trigger::from_number(triggers[row]),
            rtt_ns: Some(rtts[row]).filter(|&ns| ns != i64::MAX),
            forward_delay_ns: Some(delays[row]).filter(|&ns| ns != i64::MAX),
            in_flight_bytes: Some(flights[row]).filter(|&bytes| bytes != u32::MAX),
            window_free_bytes: Some(windows[row]).filter(|&bytes| bytes != u32::MAX),
            ..Segment::default()
        };
        let (mut run, mut start) = (Vec::with_capacity(RUN_ROWS), 0);
        let of_one_flow = rows.flow_id.as_slice()?.chunk_by(|a, b| a == b);
        for ids in of_one_flow.flat_map(|ids| ids.chunks(RUN_ROWS)) {
            if let Some(flow) = self.flows.get(&ids[0]) {
                run.clear();
                run.extend((start..start + ids.len()).map(segment));
                self.summariser.segments(flow, &run);
            }
            start += ids.len();
        }
        Ok(())
    }

    /// For the flows that had rows: the columns of `flow_rows` and of any inferences, by table.
    /// A flow without a connection gets its waits too.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let mut summariser = std::mem::take(&mut self.summariser);
        let mut flows: Vec<Flow> = self.flows.drain().map(|(_, flow)| flow).collect();
        flows.sort_by_key(|flow| flow.id);
        flows.into_iter().for_each(|flow| summariser.finish(flow));
        let summaries = summariser.close();
        let (tables, mut inferences) = (PyDict::new(py), Inferences::default());
        tables.set_item("flow_rows", flow_columns(py, &summaries)?)?;
        let waits: Vec<_> = summaries.iter().flat_map(|summary| summary.waits.clone()).collect();
        if !waits.is_empty() {
            tables.set_item("wait_rows", wait_columns(py, &waits)?)?;
        }
        summaries.iter().for_each(|summary| inferences.add(summary));
        for batch in inferences.take(1) {
            let (table, columns) = batch.into_table(py)?;
            tables.set_item(table, columns)?;
        }
        Ok(tables)
    }
}
