//! Work on rows that are already stored: summarising part of a flow, or its two ends joined.

use foldhash::HashMap;
use pathlens_summary::{Summariser, Summary};
use pathlens_track::{Flow, FlowId, Segment, Sink};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::flow_rows::{StoredFlow, flow_columns};
use crate::segment_rows::read_segments;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Summarising>()
}

/// Summarises flows from batches of their `segment_rows`, in stored order.
#[pyclass]
pub struct Summarising {
    flows: HashMap<FlowId, Flow>,
    summariser: Summariser,
}

#[pymethods]
impl Summarising {
    #[new]
    fn new(flows: Vec<StoredFlow>) -> Self {
        Self::with(&flows, Summariser::default())
    }

    fn add(&mut self, py: Python<'_>, columns: &Bound<'_, PyDict>) -> PyResult<()> {
        let (ids, rows) = read_segments(columns)?;
        py.detach(|| self.feed(&ids, &rows));
        Ok(())
    }

    /// The columns of `flow_rows` for the flows that had rows.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        flow_columns(py, &self.summaries())
    }
}

impl Summarising {
    pub fn with(flows: &[StoredFlow], mut summariser: Summariser) -> Self {
        let flows = flows.iter().map(|stored| {
            let flow = stored.flow();
            summariser.open(&flow);
            summariser.set_delay_floor(flow.id, stored.delay_floor_ns);
            (flow.id, flow)
        });
        Self { flows: flows.collect(), summariser }
    }

    pub fn feed(&mut self, ids: &[FlowId], mut rows: &[Segment]) {
        for run in ids.chunk_by(|a, b| a == b) {
            let own = rows.split_off(..run.len()).unwrap_or_default();
            if let Some(flow) = self.flows.get(&run[0]) {
                self.summariser.segments(flow, own);
            }
        }
    }

    pub fn summaries(&mut self) -> Vec<Summary> {
        let mut summariser = std::mem::take(&mut self.summariser);
        let mut flows: Vec<Flow> = self.flows.drain().map(|(_, flow)| flow).collect();
        flows.sort_by_key(|flow| flow.id);
        flows.into_iter().for_each(|flow| summariser.finish(flow));
        summariser.close()
    }
}
