use std::io::{self, Cursor, Read};

use pathlens_capture::limits::{MAX_INTERFACES, MAX_TIME_NS};
use pathlens_capture::{Error, Reader};

use crate::build::Endian::Little;
use crate::build::*;

fn refusal(file: &[u8]) -> String {
    open(file).and_then(|mut reader| drain(&mut reader)).unwrap_err().to_string()
}

/// The damage reported when `tail` follows two good frames, both of which must be read.
fn damage_from(write: Writer, tail: &[u8]) -> String {
    let (got, reader) = read(&[&write(&records(2)), tail].concat());
    assert_eq!(got, records(2));
    reader.damage().unwrap().to_owned()
}

#[test]
fn what_is_no_capture_is_refused_by_name() {
    assert!(matches!(open(b""), Err(Error::Empty)));
    assert!(matches!(open(&CODECS[0](b"")), Err(Error::Empty)));
    for text in ["x", "time,delay\n0.1,20\n", &"0".repeat(100_000), &"\n".repeat(100_000)] {
        assert!(matches!(open(text.as_bytes()), Err(Error::NotACapture)));
    }
    assert!(matches!(open(&[0; 4096]), Err(Error::NotACapture)));
    assert!(refusal(b"BZh91AY&SY").contains("bzcat"));
    assert!(refusal(b"PK\x03\x04....").contains("zip archive"));
    assert!(refusal(&PCAP.file(&[])[..10]).contains("cut off within its header"));
}

#[test]
fn a_cut_anywhere_keeps_the_frames_before_it() {
    for write in FORMATS {
        let (file, boundary) = (write(&records(6)), write(&records(5)).len());
        for length in boundary + 1..file.len() {
            let (got, reader) = read(&file[..length]);
            assert_eq!((got, reader.damage()), (records(5), Some("cut off after frame 5")));
        }
    }
}

#[test]
fn a_cut_compressed_stream_keeps_what_can_be_decompressed() {
    let all = records(20_000);
    for compress in CODECS {
        let file = compress(&PCAP.file(&all));
        let (got, reader) = read(&file[..file.len() * 3 / 4]);
        assert!(got.len() > 5000 && all.starts_with(&got));
        assert!(reader.damage().unwrap().starts_with("cut off after frame"));
    }
}

#[test]
fn an_absurd_length_ends_the_reading() {
    for write in &FORMATS[..5] {
        assert!(damage_from(*write, &[0x7c; 64]).contains("over the limit"));
    }
    assert!(refusal(&[PCAP.file(&[]), vec![0x7c; 64]].concat()).contains("no readable frame"));
}

#[test]
fn a_tail_of_zeros_is_not_read_as_frames() {
    for write in &FORMATS[..5] {
        assert!(damage_from(*write, &[0; 4096]).starts_with("corrupt after frame 2"));
    }
}

#[test]
fn pcapng_contradictions_are_named() {
    let write: Writer = |records| pcapng(Little, records);
    let mut torn = Little.packet(0, 0, &records(1)[0], &[]);
    *torn.last_mut().unwrap() = 1;
    assert!(damage_from(write, &torn).contains("length fields disagree"));
    assert!(damage_from(write, &Little.packet(3, 0, &records(1)[0], &[])).contains("interface 3"));
    let overlong = Little.block(6, &[&Little.words(&[0, 0, 0, 500, 500])]);
    assert!(damage_from(write, &overlong).contains("malformed packet block"));
    let crowd = Little.interface(1, &[]).repeat(MAX_INTERFACES);
    assert!(damage_from(write, &crowd).contains("over 65536 interfaces"));
}

#[test]
fn an_absurd_time_is_clamped() {
    let file = [pcapng(Little, &[]), Little.packet(0, u64::MAX, &records(1)[0], &[])].concat();
    assert_eq!(read_undamaged(&file)[0].time_ns, MAX_TIME_NS);
}

#[test]
fn a_decompression_window_over_the_limit_is_refused() {
    let zstd_with_2_gib_window = hex("28b52ffd 00 a8 090000 00");
    assert!(refusal(&zstd_with_2_gib_window).contains("too much memory"));
}

#[test]
fn garbage_after_a_compressed_stream_is_reported() {
    let write: Writer = |records| CODECS[0](&PCAP.file(records));
    assert!(damage_from(write, b"<html>").contains("other data follows"));
}

#[test]
fn a_failing_disk_is_an_error_and_not_damage() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::TimedOut.into())
        }
    }
    let file = PCAP.file(&records(10));
    for stored in CODECS.map(|compress| compress(&file)).into_iter().chain([file.clone()]) {
        let reader = Reader::new(Box::new(Cursor::new(stored).chain(Failing)));
        let outcome = reader.and_then(|mut reader| drain(&mut reader));
        assert!(
            matches!(outcome, Err(Error::Io(cause)) if cause.kind() == io::ErrorKind::TimedOut)
        );
    }
}
