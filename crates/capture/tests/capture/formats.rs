use pathlens_capture::link_type::{ERF, ETHERNET, NOT_A_PACKET, PPP_HDLC, RAW};

use crate::build::Endian::{Big, Little};
use crate::build::*;

#[test]
fn pcap_variants_in_both_byte_orders() {
    let variants = [
        ("microseconds", 0xa1b2_c3d4, 1000, 0),
        ("nanoseconds", 0xa1b2_3c4d, 1, 0),
        ("Nokia", 0xa1b2_c3d4, 1000, 4),
        ("Red Hat 6.1", 0xa1b2_c3d4, 1000, 8),
        ("Kuznetzov", 0xa1b2_cd34, 1000, 8),
        ("SuSE 6.3", 0xa1b2_cd34, 1000, 12),
    ];
    for (name, magic, tick_ns, extra_record_bytes) in variants {
        for (endian, count) in [(Little, 1), (Little, 9), (Big, 9)] {
            let file = Pcap { endian, magic, tick_ns, extra_record_bytes, ..PCAP };
            assert_eq!(read_undamaged(&file.file(&records(count))), records(count), "{name}");
        }
    }
}

#[test]
fn pcap_before_version_2_4_has_its_lengths_swapped() {
    let mut file = PCAP.file(&records(1));
    file[6] = 2;
    file[32..40].rotate_left(4);
    assert_eq!(read_undamaged(&file), records(1));
}

#[test]
fn pcap_link_type_leaves_out_the_checksum_bits() {
    let file = Pcap { link_type: 0x2400_0000 | ETHERNET, ..PCAP }.file(&records(2));
    assert_eq!(read_undamaged(&file), records(2));
}

#[test]
fn pcap_times_run_past_2038() {
    let late = [Record { time_ns: 4_000_000_000_000_001_000, ..records(1).remove(0) }];
    assert_eq!(read_undamaged(&PCAP.file(&late)), late);
}

#[test]
fn a_record_may_be_empty_or_larger_than_the_read_buffer() {
    let mut odd = records(3);
    odd[0].data.clear();
    (odd[1].data, odd[1].wire_bytes) = (vec![7; 600_000], 600_000);
    assert_eq!(read_undamaged(&PCAP.file(&odd)), odd);
}

#[test]
fn a_file_header_alone_is_a_capture_of_nothing() {
    for write in &FORMATS[..5] {
        assert_eq!(read_undamaged(&write(&[])), []);
    }
}

#[test]
fn each_pcapng_interface_has_its_own_link_and_clock() {
    let record = &records(1)[0];
    let offset_nanoseconds = [Little.option(9, &[9]), Little.option(14, &100u64.to_be_bytes())];
    let file = [
        Little.section(),
        Little.interface(ETHERNET, &[]),
        Little.interface(RAW, &offset_nanoseconds.concat()),
        Little.packet(1, 5, record, &[]),
        Little.block(4, &[b"names"]),
        Little.packet(0, 5, record, &[]),
        Big.section(),
        Big.interface(PPP_HDLC, &Big.option(9, &[0x80 | 20])),
        Big.packet(0, 3 << 19, record, &[]),
    ];
    let got = read_undamaged(&file.concat());
    let got: Vec<_> = got.iter().map(|it| (it.link_type, it.time_ns)).collect();
    assert_eq!(got, [(RAW, 100_000_000_005), (ETHERNET, 5000), (PPP_HDLC, 1_500_000_000)]);
}

#[test]
fn pcapng_blocks_are_numbered_as_in_wireshark() {
    let file = [
        pcapng(Big, &[]),
        Big.block(2, &[&Big.words(&[0, 0, 9, 3, 60]), b"old"]),
        Big.block(3, &[&Big.words(&[6]), b"simple"]),
        Big.block(0xbad, &[b"custom"]),
    ];
    let frame = |link_type, wire_bytes, data: &[u8]| Record {
        time_ns: 9000,
        link_type,
        wire_bytes,
        data: data.to_vec(),
    };
    let want =
        [frame(ETHERNET, 60, b"old"), frame(ETHERNET, 6, b"simple"), frame(NOT_A_PACKET, 0, b"")];
    assert_eq!(read_undamaged(&file.concat()), want);
}

#[test]
fn recorded_drops_are_counted_once() {
    let record = &records(1)[0];
    let count = |code, drops: u64| Big.option(code, &drops.to_be_bytes());
    let statistics = |drops| Big.block(5, &[&[0; 12], &count(5, drops), &count(7, 1)]);
    let section =
        [pcapng(Big, &[]), Big.packet(0, 0, record, &count(4, 3)), statistics(2), statistics(6)];
    let dropped = |file: &[u8]| read(file).1.dropped();
    assert_eq!(dropped(&section[..2].concat()), Some(3));
    assert_eq!(dropped(&section.concat()), Some(7));
    assert_eq!(dropped(&section.concat().repeat(2)), Some(14));
    assert_eq!(dropped(&snoop(&records(3), 5)), Some(5));
    assert_eq!(dropped(&erf_record(2, "0000", record, 4).repeat(2)), Some(8));
    assert_eq!(dropped(&PCAP.file(&records(1))), None);
    assert_eq!(dropped(&pcapng(Big, &records(1))), None);
}

#[test]
fn erf_records_yield_the_link_inside() {
    let record = &records(1)[0];
    let file = [
        erf_record(2 | 0x80, "8100000000000000 0100000000000000 0000", record, 0),
        erf_record(48, "", record, 0),
        erf_record(1, "", record, 0),
        erf_record(22, "", record, 0),
    ];
    let want = [ETHERNET, PPP_HDLC, RAW].map(|link_type| Record { link_type, ..record.clone() });
    assert_eq!(read_undamaged(&file.concat()), want);
}

#[test]
fn erf_inside_pcap_keeps_its_own_timestamp() {
    let wrapped = Record { time_ns: 0, data: erf(&records(1)), ..records(1).remove(0) };
    assert_eq!(read_undamaged(&Pcap { link_type: ERF, ..PCAP }.file(&[wrapped])), records(1));
}

#[test]
fn compression_may_be_doubled_padded_or_start_with_a_skippable_frame() {
    let [gzip, zstd, xz, _] = CODECS;
    let file = PCAP.file(&records(3));
    assert_eq!(read_undamaged(&gzip(&zstd(&file))), records(3));
    assert_eq!(read_undamaged(&[xz(&file), vec![0; 512]].concat()), records(3));
    assert_eq!(read_undamaged(&under("502a4d18 04000000 01020304", &zstd(&file))), records(3));
}

#[test]
fn progress_counts_the_bytes_as_stored() {
    let file = CODECS[0](&PCAP.file(&records(100)));
    assert_eq!(read(&file).1.bytes_read(), file.len() as u64);
}
