//! Asks for memory before it is needed. A batch of packets is far larger than a core's own cache.

const CACHE_LINE_BYTES: usize = 64;
const INTO_L1: i32 = 0;

#[inline(always)]
pub fn prefetch<T>(value: Option<&T>) {
    let Some(start) = value.map(std::ptr::from_ref) else { return };
    let last = size_of::<T>() - 1;
    for line in 0..last.div_ceil(CACHE_LINE_BYTES) + 1 {
        let offset = last.min(line * CACHE_LINE_BYTES);
        branches::prefetch_read_data::<_, INTO_L1>(start.wrapping_byte_add(offset));
    }
}
