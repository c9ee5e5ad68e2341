//! The line that lies closest under a set of points (Moon, Skelly and Towsley, INFOCOM 1999).

/// Noisy points leave few corners. Only a smooth curve would leave more.
const MAX_CORNERS: usize = 64;

/// Their lower convex hull, from left to right.
#[derive(Debug, Default)]
pub struct Hull(Vec<(i64, i64)>);

impl Hull {
    /// A point to the left of the latest is ignored.
    #[inline]
    pub fn add(&mut self, x: i64, y: i64) {
        match self.0.last() {
            Some(&(last_x, last_y)) if x < last_x || (x == last_x && y >= last_y) => return,
            Some(&(last_x, _)) if x == last_x => drop(self.0.pop()),
            _ => {}
        }
        while let [.., a, b] = self.0[..]
            && (!bends_up(a, b, (x, y)) || self.0.len() == MAX_CORNERS)
        {
            self.0.pop();
        }
        self.0.push((x, y));
    }

    /// The slope of the edge under the middle.
    pub fn slope(&self) -> Option<f64> {
        let middle = self.0.first()?.0.midpoint(self.0.last()?.0);
        self.0.windows(2).find(|edge| edge[1].0 > middle).map(|edge| slope(edge[0], edge[1]))
    }
}

#[inline]
fn bends_up(a: (i64, i64), b: (i64, i64), c: (i64, i64)) -> bool {
    i128::from(b.1 - a.1) * i128::from(c.0 - b.0) < i128::from(c.1 - b.1) * i128::from(b.0 - a.0)
}

fn slope(a: (i64, i64), b: (i64, i64)) -> f64 {
    (b.1 - a.1) as f64 / (b.0 - a.0) as f64
}
