//! The first stage: files to batches of decoded packets.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use pathlens_capture::{Decoder, Error, Packet, Reader, Skip, Transport};
use pathlens_track::{Batch, Grouper, TimeOrder};

use super::conveyor::Feed;
use super::{Job, Source};

/// What the reading thread saw.
#[derive(Debug, Default)]
pub struct Reading {
    pub files: Vec<FileReading>,
    pub frames: u64,
    pub filtered_frames: u64,
    pub misordered_packets: u64,
    pub skipped: BTreeMap<Skip, u64>,
    /// The times of the earliest and the latest frame.
    pub period_ns: Option<(i64, i64)>,
    /// The same for the same packets, however they were filed or compressed.
    pub digest: u64,
}

#[derive(Debug)]
pub struct FileReading {
    pub frames: u64,
    pub damage: Option<String>,
    pub dropped_packets: Option<u64>,
}

/// An error comes with the index of its source.
pub fn read(mut job: Job, batches: &Feed<Batch>) -> Result<Reading, (usize, Error)> {
    let (mut reading, mut decoder, mut order) =
        (Reading::default(), Decoder::default(), TimeOrder::default());
    let mut grouper = Grouper::default();
    for (index, source) in job.sources.into_iter().enumerate() {
        let blame = |error| (index, error);
        let (frames_before, bytes_before) =
            (reading.frames, job.bytes_read.load(Ordering::Relaxed));
        let mut reader = match source {
            Source::File(path) => Reader::open(&path),
            Source::Stream(stream) => Reader::new(stream),
        }
        .map_err(blame)?;
        while let Some(frame) = reader.next_frame().map_err(blame)? {
            reading.note_frame(frame.time_ns);
            if let Some(filter) = &mut job.filter
                && !filter.matches(&frame).map_err(blame)?
            {
                reading.filtered_frames += 1;
                continue;
            }
            let packet = order.slot();
            match decoder.decode_into(&frame, reading.frames, packet) {
                Ok(()) => {
                    reading.note_packet(packet);
                    order.keep();
                }
                Err(reason) => *reading.skipped.entry(reason).or_default() += 1,
            }
            if order.has_batch() {
                job.bytes_read.store(bytes_before + reader.bytes_read(), Ordering::Relaxed);
                let batch = order.take_batch(|packets| grouper.group(packets, batches.spare()));
                if !batches.send(batch) {
                    return Ok(reading);
                }
            }
        }
        job.bytes_read.store(bytes_before + reader.bytes_read(), Ordering::Relaxed);
        reading.files.push(FileReading {
            frames: reading.frames - frames_before,
            damage: reader.damage().map(str::to_owned),
            dropped_packets: reader.dropped(),
        });
    }
    reading.misordered_packets = order.misordered;
    batches.send(Batch::of(&order.take_rest()));
    Ok(reading)
}

impl Reading {
    #[inline]
    fn note_frame(&mut self, time_ns: i64) {
        self.frames += 1;
        let (first_ns, last_ns) = self.period_ns.unwrap_or((time_ns, time_ns));
        self.period_ns = Some((first_ns.min(time_ns), last_ns.max(time_ns)));
    }

    /// The digest is stored, so it is spelled out here: FNV-1a, a word at a time.
    #[inline]
    fn note_packet(&mut self, packet: &Packet) {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let seq = match &packet.transport {
            Transport::Tcp(tcp) => tcp.seq,
            Transport::Udp(_) => packet.payload_bytes,
        };
        let host = u128::from_be_bytes(packet.src.address.0) as u32;
        let identity = u64::from(seq) << 32 | u64::from(host ^ u32::from(packet.src.port) << 16);
        for word in [(packet.time_ns / 1000) as u64, identity] {
            self.digest = (self.digest.rotate_left(29) ^ word).wrapping_mul(FNV_PRIME);
        }
    }
}
