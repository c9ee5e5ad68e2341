//! Send times as a polyline with few knots.

/// Packet numbers, at most about `budget` of them, between which the packets are nearly evenly
/// spaced. `pinned` (rising) are knots besides.
pub fn knots(times: &[f64], pinned: &[usize], budget: usize) -> Vec<usize> {
    /// Finer than the clock of most captures.
    const FINEST_TOLERANCE_S: f64 = 1e-6;
    let limit = budget + pinned.len() + 2;
    if times.len() <= limit {
        return (0..times.len()).collect();
    }
    // An attempt stops once it is over the limit, so all that fail cost about as much as the last.
    let mut tolerance = FINEST_TOLERANCE_S;
    loop {
        if let Some(knots) = knots_within(times, pinned, tolerance, limit) {
            return knots;
        }
        tolerance *= 2.0;
    }
}

/// Extends each piece while its slope stays within what every packet it passes over allows.
fn knots_within(
    times: &[f64],
    pinned: &[usize],
    tolerance: f64,
    limit: usize,
) -> Option<Vec<usize>> {
    let last = times.len() - 1;
    let mut knots = vec![0];
    let mut anchor = 0;
    for &stop in pinned.iter().chain([&last]) {
        while anchor < stop.min(last) {
            let (mut lowest, mut highest) = (f64::NEG_INFINITY, f64::INFINITY);
            let (start, mut reach) = (times[anchor], 0);
            for time in &times[anchor + 1..=stop.min(last)] {
                let per_packet = 1.0 / (reach + 1) as f64;
                let slope = (time - start) * per_packet;
                if slope < lowest || slope > highest {
                    break;
                }
                lowest = lowest.max(slope - tolerance * per_packet);
                highest = highest.min(slope + tolerance * per_packet);
                reach += 1;
            }
            anchor += reach;
            knots.push(anchor);
            if knots.len() > limit {
                return None;
            }
        }
    }
    Some(knots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_on_off_sender_needs_two_knots_a_period() {
        let times: Vec<f64> =
            (0..3000).map(|i| f64::from(i / 1000) + f64::from(i) * 1e-3).collect();
        assert_eq!(knots(&times, &[1500], 20), [0, 999, 1000, 1500, 1999, 2000, 2999]);
    }

    #[test]
    fn no_packet_strays_further_than_the_tolerance() {
        let times: Vec<f64> =
            (0..5000).map(f64::from).map(|i| i + 40.0 * (i / 50.0).sin()).collect();
        let error = 2.0;
        let knots = knots_within(&times, &[], error, 200).unwrap();
        for piece in knots.windows(2) {
            let slope = (times[piece[1]] - times[piece[0]]) / (piece[1] - piece[0]) as f64;
            for (step, time) in times[piece[0]..piece[1]].iter().enumerate() {
                assert!((times[piece[0]] + slope * step as f64 - time).abs() <= error + 1e-9);
            }
        }
    }
}
