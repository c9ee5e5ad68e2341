//! The shortest of some times.

/// Like an `Option`, but joining two is one instruction, which every data packet does many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Least(i64);

impl Least {
    const NONE: Self = Self(i64::MAX);

    #[inline]
    pub fn add(&mut self, time_ns: i64) {
        self.0 = self.0.min(time_ns);
    }

    #[inline]
    pub fn ns(self) -> Option<i64> {
        (self != Self::NONE).then_some(self.0)
    }
}

impl Default for Least {
    fn default() -> Self {
        Self::NONE
    }
}

impl From<Option<i64>> for Least {
    #[inline]
    fn from(time_ns: Option<i64>) -> Self {
        time_ns.map_or(Self::NONE, Self)
    }
}
