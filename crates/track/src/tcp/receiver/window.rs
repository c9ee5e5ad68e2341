//! The receiver's window, also where the capture missed the handshake that gave its scale.

use crate::tcp::handshake::{Handshake, MAX_WINDOW_SCALE};

#[derive(Debug, Default)]
pub struct Window {
    /// As in the latest ACK, before scaling.
    pub field: u16,
    /// The largest offered, where the scale is known.
    pub largest_bytes: Option<u32>,
    largest_field: u16,
}

impl Window {
    /// Returns the window in bytes, if its scale is known.
    #[inline]
    pub fn offer(&mut self, field: u16, on_syn: bool, handshake: &Handshake) -> Option<u32> {
        let bytes = handshake.window_bytes(field, on_syn);
        self.field = field;
        if !on_syn {
            self.largest_field = self.largest_field.max(field);
        }
        if handshake.window_scale.is_some() {
            self.largest_bytes = self.largest_bytes.max(bytes);
        }
        bytes
    }

    /// Whether unread data takes up an eighth of it. Stacks then hold their ACKs until a read.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.field < self.largest_field - self.largest_field / 8
    }

    /// Without the scale: a flight that ends within a segment of the window at some power of two
    /// is taken to fill it. Returns the room left.
    pub fn room_at_inferred_scale(&self, flight_bytes: i64, mss_bytes: u16) -> Option<u32> {
        let room = |scale: u8| (i64::from(self.field) << scale) - flight_bytes;
        let room_bytes = (0..=MAX_WINDOW_SCALE).map(room).find(|&bytes| bytes >= 0)?;
        (room_bytes < mss_bytes.into()).then_some(room_bytes as u32)
    }
}
