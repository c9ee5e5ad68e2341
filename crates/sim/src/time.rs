//! Virtual time, in whole nanoseconds from the start of a run.

pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
/// Later than any run lasts (19.5 hours), yet small enough to add to without overflow.
pub const NEVER: Nanos = (1 << 46) - 1;

// Conversions pass through i64, for which x86-64 has single instructions.

pub fn from_ns(nanoseconds: f64) -> Nanos {
    ((nanoseconds + 0.5) as i64).clamp(0, NEVER as i64) as Nanos
}

pub fn from_s(seconds: f64) -> Nanos {
    from_ns(seconds * 1e9)
}

pub fn from_ms(milliseconds: f64) -> Nanos {
    from_ns(milliseconds * 1e6)
}

pub fn to_s(time: Nanos) -> f64 {
    time as i64 as f64 * 1e-9
}

pub fn to_ms(time: Nanos) -> f64 {
    time as i64 as f64 * 1e-6
}
