//! The detail behind the summaries, as the columns of the store's tables.

use std::mem::take;

use pathlens_summary::{JudgedLoss, Summary};
use pathlens_track::FlowId;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Table;

/// Rows that wait for a batch to fill.
#[derive(Default)]
pub struct Inferences {
    causes: Vec<(FlowId, JudgedLoss)>,
    episodes: Vec<(FlowId, u32, i64)>,
}

pub enum InferenceBatch {
    Causes(Vec<(FlowId, JudgedLoss)>),
    Episodes(Vec<(FlowId, u32, i64)>),
}

impl Inferences {
    pub fn add(&mut self, Summary { flow, totals, verdict, losses, .. }: &Summary) {
        let Some(losses) = losses else { return };
        if verdict.systemic_share.is_some() {
            self.causes.extend(losses.iter().map(|&loss| (flow.id, loss)));
        }
        let episodes = (1..).zip(&totals.episode_starts_ns);
        self.episodes.extend(episodes.map(|(number, &start_ns)| (flow.id, number, start_ns)));
    }

    /// The batches that have at least so many rows.
    pub fn take(&mut self, rows: usize) -> impl Iterator<Item = InferenceBatch> + use<> {
        [
            (self.causes.len() >= rows).then(|| InferenceBatch::Causes(take(&mut self.causes))),
            (self.episodes.len() >= rows)
                .then(|| InferenceBatch::Episodes(take(&mut self.episodes))),
        ]
        .into_iter()
        .flatten()
    }
}

impl InferenceBatch {
    /// The name of its table, and its columns.
    pub fn into_table(self, py: Python<'_>) -> PyResult<(&'static str, Bound<'_, PyDict>)> {
        match self {
            Self::Causes(rows) => {
                let table = Table::new(py, &rows);
                table.plain("flow_id", |it| it.0)?;
                table.plain("time_ns", |it| it.1.time_ns)?;
                table.plain("stream_offset", |it| it.1.offset)?;
                table.plain("congestion", |it| it.1.causes.congestion)?;
                table.plain("systemic", |it| it.1.causes.systemic)?;
                table.plain("policer", |it| it.1.causes.policer)?;
                Ok(("loss_rows", table.columns))
            }
            Self::Episodes(rows) => {
                let table = Table::new(py, &rows);
                table.plain("flow_id", |it| it.0)?;
                table.plain("episode", |it| it.1)?;
                table.plain("start_ns", |it| it.2)?;
                Ok(("episode_rows", table.columns))
            }
        }
    }
}
