/// The byte order of a file's own fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Little,
    Big,
}

macro_rules! field_reader {
    ($integer:ident) => {
        /// The field at offset `at`. The caller has checked the length of `bytes`.
        #[inline]
        pub fn $integer(self, bytes: &[u8], at: usize) -> $integer {
            let mut field = [0; size_of::<$integer>()];
            field.copy_from_slice(&bytes[at..at + size_of::<$integer>()]);
            match self {
                Self::Little => $integer::from_le_bytes(field),
                Self::Big => $integer::from_be_bytes(field),
            }
        }
    };
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::Little, Self::Big];

    field_reader!(u16);
    field_reader!(u32);
    field_reader!(u64);
}
