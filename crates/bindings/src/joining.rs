//! Joins the stored rows of flows that were captured at two points, many flows at a time.

use foldhash::HashMap;
use pathlens_track::{FlowId, Protocol, Segment};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Table;
use crate::segment_rows::{SegmentColumns, read_segments};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(join, module)?)
}

/// The protocol, the upstream flow, the downstream flow, and what takes its offsets to the other's.
type Pair = (String, FlowId, FlowId, i64);

struct Timing {
    upstream: FlowId,
    clock_offset_ns: Option<i64>,
    clock_skew_ppm: f64,
    lowest_delay_ns: Option<i64>,
}

/// The joined `segment_rows`, under their upstream flows' ids, and a row for each pair that has a
/// segment in common. `segments` holds the rows of both ends.
#[pyfunction]
fn join<'py>(
    pairs: Vec<Pair>,
    segments: &Bound<'py, PyDict>,
) -> PyResult<(Bound<'py, PyDict>, Bound<'py, PyDict>)> {
    let py = segments.py();
    let (ids, rows) = read_segments(segments)?;
    let (columns, timings) = py.detach(|| join_all(&pairs, by_flow(ids, rows)));
    let table = Table::new(py, &timings);
    table.number("id", |it| Some(it.upstream))?;
    table.number("clock_offset_ns", |it| it.clock_offset_ns)?;
    table.number("clock_skew_ppm", |it| Some(it.clock_skew_ppm))?;
    table.number("lowest_delay_ns", |it| it.lowest_delay_ns)?;
    Ok((columns.into_dict(py)?, table.columns))
}

fn by_flow(ids: Vec<FlowId>, rows: Vec<Segment>) -> HashMap<FlowId, Vec<Segment>> {
    let mut flows = HashMap::<_, Vec<_>>::default();
    ids.into_iter().zip(rows).for_each(|(id, row)| flows.entry(id).or_default().push(row));
    flows
}

fn join_all(
    pairs: &[Pair],
    mut flows: HashMap<FlowId, Vec<Segment>>,
) -> (SegmentColumns, Vec<Timing>) {
    let (mut columns, mut timings) = (SegmentColumns::default(), Vec::new());
    for (protocol, upstream, downstream, shift) in pairs {
        let protocol = Protocol::from_name(protocol).unwrap_or(Protocol::Tcp);
        let sent = flows.remove(upstream).unwrap_or_default();
        let mut received = flows.remove(downstream).unwrap_or_default();
        received.iter_mut().for_each(|row| row.offset += shift);
        if let Some(joined) = pathlens_track::join(protocol, &sent, &received) {
            columns.extend(*upstream, &joined.rows);
            timings.push(Timing {
                upstream: *upstream,
                clock_offset_ns: joined.clock_offset_ns,
                clock_skew_ppm: joined.clock_skew_ppm,
                lowest_delay_ns: joined.rows.iter().filter_map(|row| row.forward_delay_ns).min(),
            });
        }
    }
    (columns, timings)
}
