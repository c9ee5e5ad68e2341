//! The cause of each loss and the limits over time, for flows whose rows are stored.

use numpy::{PyArray1, PyReadonlyArray1};
use pathlens_summary::{Detail, Limit, Summariser};
use pathlens_track::{FlowId, Marks, Segment};
use pyo3::prelude::*;

use crate::flow_rows::StoredFlow;
use crate::stored::Summarising;

/// Rows are rebuilt this many at a time, which stay in the cache until they are read.
const RUN_ROWS: usize = 512;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Judging>()
}

/// The columns of `segment_rows` that a judgement rests on. Masked arrays would double the time
/// that a query takes, so a null is the type's extreme.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Rows<'py> {
    flow_id: PyReadonlyArray1<'py, FlowId>,
    time_ns: PyReadonlyArray1<'py, i64>,
    length_bytes: PyReadonlyArray1<'py, u16>,
    marks: PyReadonlyArray1<'py, u8>,
    rtt_ns: PyReadonlyArray1<'py, i64>,
    forward_delay_ns: PyReadonlyArray1<'py, i64>,
    in_flight_bytes: PyReadonlyArray1<'py, u32>,
    window_free_bytes: PyReadonlyArray1<'py, u32>,
}

type Spans = Vec<(i64, i64, Option<&'static str>)>;

#[pyclass]
struct Judging(Summarising);

#[pymethods]
impl Judging {
    /// What `add` takes, as SQL.
    #[classattr]
    const COLUMNS: &'static str = "flow_id, time_ns, length_bytes, marks,
        coalesce(rtt_ns, 9223372036854775807) AS rtt_ns,
        coalesce(forward_delay_ns, 9223372036854775807) AS forward_delay_ns,
        coalesce(in_flight_bytes, 4294967295::UINTEGER) AS in_flight_bytes,
        coalesce(window_free_bytes, 4294967295::UINTEGER) AS window_free_bytes";

    #[new]
    fn new(flows: Vec<StoredFlow>) -> Self {
        Self(Summarising::with(&flows, Summariser::in_detail()))
    }

    fn add(&mut self, rows: Rows<'_>) -> PyResult<()> {
        let (times, lengths) = (rows.time_ns.as_slice()?, rows.length_bytes.as_slice()?);
        let (rtts, delays) = (rows.rtt_ns.as_slice()?, rows.forward_delay_ns.as_slice()?);
        let (flights, windows) =
            (rows.in_flight_bytes.as_slice()?, rows.window_free_bytes.as_slice()?);
        let marks = rows.marks.as_slice()?;
        let segment = |row: usize| Segment {
            time_ns: times[row],
            length_bytes: lengths[row],
            marks: Marks::from_bits_retain(marks[row]),
            rtt_ns: Some(rtts[row]).filter(|&ns| ns != i64::MAX),
            forward_delay_ns: Some(delays[row]).filter(|&ns| ns != i64::MAX),
            in_flight_bytes: Some(flights[row]).filter(|&bytes| bytes != u32::MAX),
            window_free_bytes: Some(windows[row]).filter(|&bytes| bytes != u32::MAX),
            ..Segment::default()
        };
        let mut run = Vec::with_capacity(RUN_ROWS);
        for (ids, start) in rows.flow_id.as_slice()?.chunks(RUN_ROWS).zip((0..).step_by(RUN_ROWS)) {
            run.clear();
            run.extend((start..start + ids.len()).map(segment));
            self.0.feed(ids, &run);
        }
        Ok(())
    }

    /// For each flow that had rows: its limits over time, and for each of its lost rows the
    /// probabilities of congestion, systemic loss and a policer.
    fn finish<'py>(&mut self, py: Python<'py>) -> Vec<(FlowId, Spans, Bound<'py, PyArray1<f64>>)> {
        let details = self.0.summaries().into_iter().filter_map(|summary| {
            let Detail { spans, causes } = summary.detail?;
            let spans = spans.iter().map(|it| (it.start_ns, it.end_ns, it.limit.map(Limit::name)));
            let causes = causes.iter().flat_map(|it| [it.congestion, it.systemic, it.policer]);
            Some((summary.flow.id, spans.collect(), PyArray1::from_iter(py, causes)))
        });
        details.collect()
    }
}
