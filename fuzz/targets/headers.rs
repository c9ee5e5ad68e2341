//! Any bytes as frames of any link type. Several share a decoder, so that fragments meet.

#![no_main]

use pathlens_capture::limits::MAX_RECORD_BYTES;
use pathlens_capture::{Decoder, Frame};

const FRAME_SEPARATOR: u8 = 0xa5;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[high, low, cut_bytes], frames)) = input.split_first_chunk() else { return };
    let link_type = u16::from_be_bytes([high & 1, low]).into();
    let mut decoder = Decoder::default();
    for data in frames.split(|&byte| byte == FRAME_SEPARATOR) {
        let wire_bytes = u32::from(cut_bytes).pow(4).saturating_add(data.len() as u32);
        match decoder.decode(&Frame::new(0, link_type, wire_bytes, data), 1) {
            Ok(packet) => assert!(packet.payload_bytes as usize <= 2 * MAX_RECORD_BYTES),
            Err(skip) => assert!(!skip.to_string().is_empty()),
        }
    }
});
