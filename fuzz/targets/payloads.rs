//! Any bytes as the payloads of a connection's segments, and of datagrams to and from a resolver.

#![no_main]

use pathlens_capture::limits::{MAX_DNS_ADDRESSES, MAX_NAME_BYTES};
use pathlens_capture::{Decoder, Frame, Naming, link_type};

/// Without lengths, as offload leaves them: the frame's length stands.
const IP: [u8; 20] = [0x45, 0, 0, 0, 0, 0, 0, 0, 64, 0, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2];
/// An escaped byte takes four characters.
const MAX_TEXT_BYTES: usize = 4 * MAX_NAME_BYTES;

libfuzzer_sys::fuzz_target!(|parts: Vec<(bool, u8, Vec<u8>)>| {
    let (mut decoder, mut seq) = (Decoder::default(), 0_u32);
    for (is_tcp, cut_bytes, payload) in parts {
        let mut data = [&IP[..], &[0, 53, 0, 53]].concat();
        if is_tcp {
            data.extend(seq.to_be_bytes().into_iter().chain([0; 4]).chain([0x50, 0x18]));
            data.extend([0; 6]);
            seq = seq.wrapping_add(payload.len() as u32);
        } else {
            data.extend([0; 4]);
        }
        data[9] = if is_tcp { 6 } else { 17 };
        data.extend(payload);
        let wire_bytes = data.len() as u32 + u32::from(cut_bytes);
        let _ = decoder.decode(&Frame::new(0, link_type::RAW, wire_bytes, &data), 1);
        let name = match decoder.take_naming() {
            Some(Naming::Hello(name)) => name,
            Some(Naming::Dns(message)) => {
                assert!(message.addresses.len() <= MAX_DNS_ADDRESSES);
                message.question.unwrap_or_default().0
            }
            None => continue,
        };
        assert!(name.len() <= MAX_TEXT_BYTES && !name.contains(char::is_control));
    }
});
