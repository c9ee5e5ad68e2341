//! The bytes that some flows got through, all together, over time.

use pathlens_track::Vantage;

use crate::evidence::FlowEvidence;
use crate::observations::Loss;

/// A corner of the curve.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Since the corner before.
    pub elapsed_ns: f64,
    pub bytes: f64,
}

/// A loss, and where on the curve it lies.
#[derive(Clone, Copy, Debug)]
pub struct Drop {
    pub step: usize,
    /// Its part of its event.
    pub weight: f64,
}

#[derive(Debug)]
pub struct Curve {
    pub steps: Vec<Step>,
    /// Flow after flow, each one's in order.
    pub drops: Vec<Drop>,
}

/// A corner of one flow's curve.
#[derive(Clone, Copy)]
struct Corner {
    time_ns: i64,
    passed_bytes: u64,
    /// An index into `Curve::drops`.
    drop: Option<u32>,
}

/// What a corner does to the sum of the flows' curves.
struct Bend {
    time_ns: i64,
    jump_bytes: f64,
    slope_change: f64,
    drop: Option<u32>,
}

impl Curve {
    /// Between its own corners, each flow is taken to send evenly.
    pub fn of(flows: &[FlowEvidence]) -> Self {
        let mut bends = Vec::with_capacity(flows.iter().map(count_corners).sum());
        let mut drops = Vec::new();
        for evidence in flows {
            add_bends(&corners(evidence, drops.len() as u32), &mut bends);
            for event in evidence.seen.loss_events() {
                let drop = Drop { step: 0, weight: 1.0 / event.len() as f64 };
                drops.extend(std::iter::repeat_n(drop, event.len()));
            }
        }
        bends.sort_by_key(|bend| bend.time_ns);
        let (mut latest_ns, mut slope) = (bends.first().map_or(0, |bend| bend.time_ns), 0.0);
        let mut steps = Vec::with_capacity(bends.len());
        for bend in bends {
            if let Some(drop) = bend.drop {
                drops[drop as usize].step = steps.len();
            }
            let elapsed_ns = (bend.time_ns - latest_ns) as f64;
            steps.push(Step { elapsed_ns, bytes: slope * elapsed_ns + bend.jump_bytes });
            (latest_ns, slope) = (bend.time_ns, slope + bend.slope_change);
        }
        Self { steps, drops }
    }

    /// From the earliest of these steps to the latest, as one step.
    pub fn between(&self, steps: impl Iterator<Item = usize> + Clone) -> Step {
        let (first, last) = steps.clone().min().zip(steps.max()).unwrap_or_default();
        let steps = self.steps[first..=last].iter().skip(1);
        Step {
            elapsed_ns: steps.clone().map(|step| step.elapsed_ns).sum(),
            bytes: steps.map(|step| step.bytes).sum(),
        }
    }
}

fn count_corners(evidence: &FlowEvidence) -> usize {
    2 * evidence.seen.pauses.len() + evidence.seen.losses.len() + 1
}

fn corners(evidence: &FlowEvidence, first_drop: u32) -> Vec<Corner> {
    let FlowEvidence { flow, seen, .. } = evidence;
    let corner = |time_ns, passed_bytes| Corner { time_ns, passed_bytes, drop: None };
    // Downstream of a loss its time is a guess. A bucket was no fuller at the segment before it.
    let is_timed = matches!(flow.vantage, Some(Vantage::Sender | Vantage::Both));
    let time_ns = |loss: &Loss| if is_timed { loss.time_ns } else { loss.passed_ns };
    let mut corners = Vec::with_capacity(count_corners(evidence));
    for pause in seen.pauses.iter() {
        let ends = [pause.end_ns - pause.length_ns, pause.end_ns];
        corners.extend(ends.map(|time_ns| corner(time_ns, pause.passed_bytes)));
    }
    corners.push(corner(seen.passed_ns, seen.passed_bytes));
    corners.extend(seen.losses.iter().zip(first_drop..).map(|(loss, index)| Corner {
        drop: Some(index),
        ..corner(time_ns(loss), loss.passed_bytes)
    }));
    corners.sort_by_key(|corner| (corner.time_ns, corner.passed_bytes));
    corners
}

fn add_bends(corners: &[Corner], bends: &mut Vec<Bend>) {
    let (mut slope, mut jump_bytes) = (0.0, corners[0].passed_bytes as f64);
    for (index, corner) in corners.iter().enumerate() {
        let next = corners.get(index + 1).unwrap_or(corner);
        let bytes = next.passed_bytes as f64 - corner.passed_bytes as f64;
        let (next_slope, next_jump_bytes) = match next.time_ns - corner.time_ns {
            0 => (0.0, bytes),
            elapsed_ns => (bytes / elapsed_ns as f64, 0.0),
        };
        let Corner { time_ns, drop, .. } = *corner;
        bends.push(Bend { time_ns, jump_bytes, slope_change: next_slope - slope, drop });
        (slope, jump_bytes) = (next_slope, next_jump_bytes);
    }
}
