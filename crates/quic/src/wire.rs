//! The fields that QUIC and TLS are written in.

/// Bytes that are not read yet. A read beyond their end gives `None`.
#[derive(Clone, Copy)]
pub struct Wire<'a>(pub &'a [u8]);

impl<'a> Wire<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// A big-endian number of up to 7 bytes.
    #[inline]
    pub fn number(&mut self, bytes: usize) -> Option<i64> {
        Some(self.bytes(bytes)?.iter().fold(0, |number, &byte| number << 8 | i64::from(byte)))
    }

    /// RFC 9000, section 16.
    #[inline]
    pub fn varint(&mut self) -> Option<i64> {
        let first = self.number(1)?;
        let further_bytes = (1 << (first >> 6)) - 1;
        Some((first & 0x3f) << (8 * further_bytes) | self.number(further_bytes)?)
    }

    /// Bytes behind their length, which is a number of `length_bytes`.
    pub fn vector(&mut self, length_bytes: usize) -> Option<&'a [u8]> {
        let count = self.number(length_bytes)?;
        self.bytes(count as usize)
    }

    /// Bytes behind their length, which is a varint.
    #[inline]
    pub fn varint_vector(&mut self) -> Option<&'a [u8]> {
        let count = self.varint()?;
        self.bytes(count.try_into().ok()?)
    }
}
