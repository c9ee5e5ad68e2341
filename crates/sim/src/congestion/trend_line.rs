//! Zhang's trend-line test as a sender runs it, one RTT sample at a time (section 4.3).
//! `pathlens/detect/published/trend_line.py` applies the same test to a whole capture.

/// The weight of history in equation 16, which smooths the sender's smoothed RTT again. Assumed.
const ALPHA: f64 = 0.9;
/// Rises closer than this merge, if the later lies higher.
const MERGE_GAP_S: f64 = 0.05;
/// Two rises match if their slopes are this close, and their spans.
const MAX_SLOPE_ERROR: f64 = 0.2;
const MAX_SPAN_GAP_S: f64 = 1.0;

/// A stretch in which the smoothed RTT rose, as the sums that a regression needs.
#[derive(Clone, Copy, Default)]
pub struct Rise {
    start_s: f64,
    end_s: f64,
    last_rtt_s: f64,
    /// Of 1, t, r, t·t and t·r.
    sums: [f64; 5],
}

impl Rise {
    fn point(time_s: f64, rtt_s: f64) -> Self {
        let sums = [1.0, time_s, rtt_s, time_s * time_s, time_s * rtt_s];
        Self { start_s: time_s, end_s: time_s, last_rtt_s: rtt_s, sums }
    }

    fn followed_by(self, later: Self) -> Self {
        let sums = std::array::from_fn(|index| self.sums[index] + later.sums[index]);
        Self { start_s: self.start_s, sums, ..later }
    }

    fn points(&self) -> f64 {
        self.sums[0]
    }

    fn mean_rtt_s(&self) -> f64 {
        self.sums[2] / self.points()
    }

    fn slope(&self) -> f64 {
        let [n, t, r, tt, tr] = self.sums;
        (n * tr - t * r) / (n * tt - t * t)
    }

    /// Algorithm 3.
    pub fn matches(&self, other: &Self) -> bool {
        let (a, b) = (self.slope(), other.slope());
        let gap_s = self.start_s.max(other.start_s) - self.end_s.min(other.end_s);
        (a - b).abs() < MAX_SLOPE_ERROR * a.max(b) && gap_s < MAX_SPAN_GAP_S
    }
}

#[derive(Default)]
pub struct TrendLine {
    /// The rise that the latest sample belongs to, and the merged ones before it.
    open: Option<Rise>,
    closed: Vec<Rise>,
}

impl TrendLine {
    /// Algorithm 1.
    pub fn add(&mut self, time_s: f64, rtt_s: f64) {
        let smoothed_s =
            self.open.map_or(rtt_s, |at| ALPHA * at.last_rtt_s + (1.0 - ALPHA) * rtt_s);
        let point = Rise::point(time_s, smoothed_s);
        self.open = Some(match self.open {
            Some(open) if smoothed_s > open.last_rtt_s => open.followed_by(point),
            _ => {
                self.close();
                point
            }
        });
    }

    /// The rise with the most samples since the last call.
    pub fn take_longest(&mut self) -> Option<Rise> {
        self.close();
        self.open = self.open.map(|open| Rise::point(open.end_s, open.last_rtt_s));
        self.closed.drain(..).max_by(|a, b| a.points().total_cmp(&b.points()))
    }

    /// Algorithm 2.
    fn close(&mut self) {
        let Some(rise) = self.open.filter(|rise| rise.points() > 1.0) else { return };
        let earlier = self.closed.pop_if(|earlier| {
            rise.start_s - earlier.end_s < MERGE_GAP_S && rise.mean_rtt_s() > earlier.last_rtt_s
        });
        self.closed.push(earlier.map_or(rise, |earlier| earlier.followed_by(rise)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ramp(start_s: f64, slope_ms_per_s: f64) -> Rise {
        let mut trend = TrendLine::default();
        for step in 0..1000 {
            let time_s = f64::from(step) / 1e3;
            trend.add(start_s + time_s, 0.1 + time_s * slope_ms_per_s / 1e3);
        }
        trend.take_longest().unwrap()
    }

    #[test]
    fn rises_match_when_close_in_slope_and_time() {
        // The two slopes of Zhang's Table 5 that differ most.
        assert!(ramp(45.0, 219.0).matches(&ramp(46.5, 190.0)));
        assert!(!ramp(45.0, 219.0).matches(&ramp(45.0, 170.0)));
        assert!(!ramp(45.0, 219.0).matches(&ramp(47.5, 219.0)));
    }
}
