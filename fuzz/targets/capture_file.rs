//! Any bytes as a capture file, all the way to flow summaries.

#![no_main]

use std::io::Cursor;

use pathlens_capture::{Decoder, Reader};
use pathlens_quic::Opener;

/// A small compressed input may hold millions of frames, which would only slow the search.
const MAX_FRAMES: u64 = 2000;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(mut reader) = Reader::new(Box::new(Cursor::new(file.to_vec()))) else { return };
    let (mut decoder, mut opener, mut packets) = (Decoder::default(), Opener::default(), vec![]);
    for number in 1..=MAX_FRAMES {
        let Ok(Some(frame)) = reader.next_frame() else { break };
        match decoder.decode(&frame, number) {
            Ok(packet) if opener.concerns(&packet) => {
                let payload = decoder.udp_payload(&frame).unwrap_or_default().to_vec();
                opener.key_log().add(&reader.take_key_log());
                opener.open(&packet, &payload, |opened| packets.push(opened));
            }
            decoded => packets.extend(decoded),
        }
    }
    std::hint::black_box((reader.damage(), reader.dropped()));
    pathlens_fuzz::track(packets);
});
