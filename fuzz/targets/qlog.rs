//! Any bytes as a qlog file, all the way to flow summaries.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut packets = vec![];
    std::hint::black_box(pathlens_quic::qlog::read(file, |packet| packets.push(packet)).ok());
    pathlens_fuzz::track(packets);
});
