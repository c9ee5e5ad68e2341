use super::Skip;

/// The part of a frame that is not decoded yet. Each read names its header, for the `Skip`.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// What was captured of it.
    pub data: &'a [u8],
    /// Its length on the wire: never less than that of `data`.
    pub wire_bytes: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(data: &'a [u8], wire_bytes: usize) -> Self {
        Self { data, wire_bytes: wire_bytes.max(data.len()) }
    }

    #[inline]
    pub fn peek<const N: usize>(&self, header: &'static str) -> Result<&'a [u8; N], Skip> {
        self.data.first_chunk().ok_or(Skip::Truncated(header))
    }

    #[inline]
    pub fn take<const N: usize>(&mut self, header: &'static str) -> Result<&'a [u8; N], Skip> {
        let bytes = self.peek(header)?;
        self.take_slice(N, header)?;
        Ok(bytes)
    }

    #[inline]
    pub fn take_slice(&mut self, count: usize, header: &'static str) -> Result<&'a [u8], Skip> {
        let (taken, rest) = self.data.split_at_checked(count).ok_or(Skip::Truncated(header))?;
        *self = Self { data: rest, wire_bytes: self.wire_bytes - count };
        Ok(taken)
    }

    #[inline]
    pub fn take_u16(&mut self, header: &'static str) -> Result<u16, Skip> {
        Ok(u16::from_be_bytes(*self.take(header)?))
    }

    #[inline]
    pub fn skip(&mut self, count: usize, header: &'static str) -> Result<(), Skip> {
        self.take_slice(count, header).map(drop)
    }

    /// Applies a header's length field, which leaves out link padding and checksums.
    #[inline]
    pub fn set_length(&mut self, bytes: usize) {
        *self = Self { data: &self.data[..bytes.min(self.data.len())], wire_bytes: bytes };
    }
}

/// The `N` bytes at offset `at` of a header whose length has been checked.
#[inline]
pub fn field<const N: usize>(header: &[u8], at: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&header[at..at + N]);
    bytes
}

#[inline]
pub fn be16(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes(field(header, at))
}

#[inline]
pub fn be32(header: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(field(header, at))
}

#[inline]
pub fn le16(header: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(field(header, at))
}

#[inline]
pub fn le32(header: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(header, at))
}
