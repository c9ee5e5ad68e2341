//! Virtual time, in whole nanoseconds from the start of a run.

pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
/// Later than any run lasts (19.5 hours), yet small enough to add to without overflow.
pub const NEVER: Nanos = (1 << 46) - 1;

pub fn from_s(seconds: f64) -> Nanos {
    ((seconds * 1e9 + 0.5) as Nanos).min(NEVER)
}

pub fn from_ms(milliseconds: f64) -> Nanos {
    from_s(milliseconds / 1e3)
}

pub fn to_s(time: Nanos) -> f64 {
    time as f64 * 1e-9
}

pub fn to_ms(time: Nanos) -> f64 {
    time as f64 * 1e-6
}
