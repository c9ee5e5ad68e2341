//! A list that trades resolution for length, so that a flow of any size fits in bounded memory.

/// A record that can stand for the one after it too.
pub trait Absorb: Copy {
    fn absorb(&mut self, later: &Self);
}

/// Each record stands for `stride` of those added. At `MOST` records, the stride doubles.
#[derive(Clone, Debug)]
pub struct Thinned<T, const MOST: usize> {
    records: Vec<T>,
    stride: usize,
    /// How many more the last record absorbs.
    room: usize,
}

impl<T: Absorb, const MOST: usize> Thinned<T, MOST> {
    pub fn with_stride(stride: usize) -> Self {
        Self { records: Vec::new(), stride, room: 0 }
    }

    #[inline]
    pub fn add(&mut self, record: T) {
        match self.records.last_mut() {
            Some(last) if self.room > 0 => last.absorb(&record),
            _ => self.push(record),
        }
        self.room -= 1;
    }

    #[inline]
    fn push(&mut self, record: T) {
        if self.records.len() == MOST {
            self.halve();
        }
        self.records.push(record);
        self.room = self.stride;
    }

    #[cold]
    fn halve(&mut self) {
        for index in 0..MOST / 2 {
            let mut merged = self.records[2 * index];
            merged.absorb(&self.records[2 * index + 1]);
            self.records[index] = merged;
        }
        self.records.truncate(MOST / 2);
        self.stride *= 2;
    }

    /// How many each record stands for.
    pub fn weights(&self) -> impl Iterator<Item = usize> {
        (1..=self.records.len())
            .map(|nth| self.stride - if nth == self.records.len() { self.room } else { 0 })
    }
}

impl<T, const MOST: usize> std::ops::Deref for Thinned<T, MOST> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.records
    }
}

impl<T, const MOST: usize> std::ops::DerefMut for Thinned<T, MOST> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.records
    }
}
