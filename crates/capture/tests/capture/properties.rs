use std::io::{self, Cursor, Read};

use pathlens_capture::Reader;
use pathlens_capture::link_type::ETHERNET;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::build::*;

fn any_records() -> impl Strategy<Value = Vec<Record>> {
    let record = (0..3_600_000_000i64, vec(any::<u8>(), 1..200), 0..1400u32);
    let record = record.prop_map(|(time_us, data, cut_bytes)| Record {
        time_ns: 1_700_000_000_000_000_000 + time_us * 1000,
        link_type: ETHERNET,
        wire_bytes: data.len() as u32 + cut_bytes,
        data,
    });
    vec(record, 1..20)
}

/// A pipe that hands over a few bytes at a time.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = into.len().min(self.1);
        self.0.read(&mut into[..count])
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(128)
    })]

    #[test]
    fn a_stream_reads_the_same_however_it_is_split_compressed_and_piped(
        records in any_records(),
        write in select(&FORMATS[..]),
        codecs in (select(&CODECS[..]), select(&CODECS[..])),
        split: Index,
        pipe_bytes in 1..100usize,
    ) {
        let file = write(&records);
        let (front, back) = file.split_at(split.index(file.len()));
        for stored in [[codecs.0(front), codecs.1(back)].concat(), file.clone()] {
            let mut reader = Reader::new(Box::new(Trickle(Cursor::new(stored), pipe_bytes)))?;
            prop_assert_eq!(&drain(&mut reader)?, &records);
            prop_assert_eq!(reader.damage(), None);
        }
    }

    #[test]
    fn pcap_and_pcapng_files_may_be_joined_with_cat(
        records in any_records(),
        writers in (select(&FORMATS[..4]), select(&FORMATS[..4])),
        split: Index,
    ) {
        let (front, back) = records.split_at(split.index(records.len()));
        prop_assert_eq!(read_undamaged(&[writers.0(front), writers.1(back)].concat()), records);
    }

    #[test]
    fn a_spoiled_byte_costs_no_frame_before_it(
        write in select(&FORMATS[..]),
        at: Index,
        byte: u8,
    ) {
        let (mut file, intact_bytes) = (write(&records(10)), write(&records(5)).len());
        let at = intact_bytes + at.index(file.len() - intact_bytes);
        file[at] = byte;
        prop_assert!(read(&file).0.starts_with(&records(5)));
    }
}
