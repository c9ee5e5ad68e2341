//! Linux BBR's long-term sampling: two lossy intervals at one rate are taken for a policer.

use crate::congestion::Ack;
use crate::time::{self, Nanos};

const MIN_ROUNDS: u32 = 4;
const MAX_ROUNDS: u32 = 16;
/// Lost over delivered segments in an interval that counts as lossy.
const LOSSY: f64 = 50.0 / 256.0;
const SAME_RATE_TOLERANCE: f64 = 1.0 / 8.0;
/// How long the policed rate is kept before probing again.
const POLICED_ROUNDS: u32 = 48;

#[derive(Default)]
pub enum PolicerDetector {
    #[default]
    Idle,
    Sampling(Interval),
    Policed {
        rate: f64,
        rounds: u32,
    },
}

pub struct Interval {
    start: Nanos,
    prior_delivered: u32,
    lost: u32,
    rounds: u32,
    previous_rate: Option<f64>,
}

impl PolicerDetector {
    pub fn rate(&self) -> Option<f64> {
        match self {
            Self::Policed { rate, .. } => Some(*rate),
            _ => None,
        }
    }

    pub fn update(&mut self, ack: &Ack, starts_round: bool, understates: bool) {
        match self {
            Self::Idle if ack.lost > 0 => *self = Self::sampling(ack, None),
            Self::Idle => {}
            Self::Policed { rounds, .. } => {
                *rounds += u32::from(starts_round);
                if *rounds >= POLICED_ROUNDS {
                    *self = Self::Idle;
                }
            }
            Self::Sampling(interval) => {
                interval.rounds += u32::from(starts_round);
                interval.lost += ack.lost;
                if understates || interval.rounds > MAX_ROUNDS {
                    *self = Self::Idle;
                } else if let Some(rate) = interval.lossy_rate(ack) {
                    *self = match interval.previous_rate {
                        Some(before) if (rate - before).abs() <= SAME_RATE_TOLERANCE * before => {
                            Self::Policed { rate: (rate + before) / 2.0, rounds: 0 }
                        }
                        _ => Self::sampling(ack, Some(rate)),
                    };
                }
            }
        }
    }

    fn sampling(ack: &Ack, previous_rate: Option<f64>) -> Self {
        let (start, prior_delivered) = (ack.now, ack.total_delivered);
        Self::Sampling(Interval { start, prior_delivered, lost: 0, rounds: 0, previous_rate })
    }
}

impl Interval {
    /// An interval ends on a loss, when the policer's tokens have run out.
    fn lossy_rate(&self, ack: &Ack) -> Option<f64> {
        let delivered = f64::from(ack.total_delivered - self.prior_delivered);
        (self.rounds >= MIN_ROUNDS && ack.lost > 0 && f64::from(self.lost) >= LOSSY * delivered)
            .then(|| delivered / time::to_s(ack.now - self.start))
    }
}
