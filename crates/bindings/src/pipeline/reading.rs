//! The first stage: files to batches of decoded packets.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering;

use pathlens_capture::{Decoder, Error, Naming, Packet, Reader, Skip, Transport};
use pathlens_quic::{Opener, qlog};
use pathlens_track::{TimeOrder, Translations};

use super::conveyor::Feed;
use super::names::Names;
use super::{Job, Source};

/// What the reading thread saw.
#[derive(Debug, Default)]
pub struct Reading {
    pub files: Vec<FileReading>,
    pub frames: u64,
    pub filtered_frames: u64,
    pub misordered_packets: u64,
    pub clock_steps: u64,
    pub dns_packets: u64,
    pub skipped: BTreeMap<Skip, u64>,
    pub period: Period,
    pub translations: Translations,
    /// The same for the same packets, however they were filed or compressed.
    pub digest: u64,
}

/// The earliest and the latest time.
#[derive(Debug, Default)]
pub struct Period(pub Option<(i64, i64)>);

impl Period {
    #[inline]
    fn add(&mut self, time_ns: i64) {
        let (first_ns, last_ns) = self.0.unwrap_or((time_ns, time_ns));
        self.0 = Some((first_ns.min(time_ns), last_ns.max(time_ns)));
    }

    fn cover(&mut self, in_order: &[Packet]) {
        in_order.first().into_iter().chain(in_order.last()).for_each(|it| self.add(it.time_ns));
    }
}

#[derive(Debug)]
pub struct FileReading {
    pub frames: u64,
    pub damage: Option<String>,
    pub dropped_packets: Option<u64>,
}

/// An error comes with the index of its source.
pub fn read(
    mut job: Job,
    mut names: Option<Names>,
    batches: &Feed<Vec<Packet>>,
) -> Result<Reading, (usize, Error)> {
    let (mut reading, mut decoder, mut order) =
        (Reading::default(), Decoder::default(), TimeOrder::default());
    let mut packet_period = Period::default();
    let (mut opener, mut payload) = (Opener::default(), Vec::new());
    opener.key_log().add(&job.key_log);
    for (index, source) in job.sources.into_iter().enumerate() {
        let blame = |error| (index, error);
        let (frames_before, bytes_before) =
            (reading.frames, job.bytes_read.load(Ordering::Relaxed));
        let mut reader = match source {
            Source::File(path, repeated) => Reader::open(&path).and_then(|it| it.after(repeated)),
            Source::Stream(stream) => Reader::new(stream),
            Source::Qlog(path) => {
                reading.read_qlog(&path, &mut order, batches).map_err(blame)?;
                continue;
            }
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
            let stepped_ns = order.stepped_ns;
            let packet = order.slot();
            match decoder.decode_into(&frame, reading.frames, packet) {
                Ok(()) => {
                    reading.note_packet(packet);
                    if !reading.translations.is_copy(packet) {
                        let naming = decoder.take_naming();
                        let is_dns = matches!(naming, Some(Naming::Dns(_)));
                        if let (Some(naming), Some(names)) = (naming, &mut names) {
                            names.add(
                                &Packet { time_ns: packet.time_ns - stepped_ns, ..*packet },
                                naming,
                            );
                        }
                        if is_dns {
                            reading.dns_packets += 1;
                        } else if opener.concerns(packet) {
                            let packet = *packet;
                            decoder
                                .udp_payload(&frame)
                                .unwrap_or_default()
                                .clone_into(&mut payload);
                            opener.key_log().add(&reader.take_key_log());
                            let name = opener.open(&packet, &payload, |opened| order.push(opened));
                            if let Some((name, names)) = name.zip(names.as_mut()) {
                                names.add(&packet, Naming::Hello(name));
                            }
                        } else {
                            order.keep();
                        }
                    }
                }
                Err(reason) => *reading.skipped.entry(reason).or_default() += 1,
            }
            if order.has_batch() {
                reader.decompress_ahead();
                job.bytes_read.store(bytes_before + reader.bytes_read(), Ordering::Relaxed);
                let batch = order.take_batch(batches.spare());
                packet_period.cover(&batch);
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
    names.into_iter().for_each(Names::close);
    let rest = order.take_rest();
    packet_period.cover(&rest);
    batches.send(rest);
    (reading.misordered_packets, reading.clock_steps) = (order.misordered, order.clock_steps);
    if order.clock_steps > 0 {
        // The frames' own times are those before the steps were taken out.
        reading.period = packet_period;
    }
    Ok(reading)
}

impl Reading {
    fn read_qlog(
        &mut self,
        path: &Path,
        order: &mut TimeOrder,
        batches: &Feed<Vec<Packet>>,
    ) -> Result<(), Error> {
        let damage = qlog::read(crate::text::open(path).map_err(Error::Io)?, |packet| {
            if let Transport::Udp(_) = packet.transport {
                self.note_frame(packet.time_ns);
                self.note_packet(&packet);
            }
            order.push(packet);
            if order.has_batch() {
                batches.send(order.take_batch(batches.spare()));
            }
        })?;
        self.files.push(FileReading { frames: self.frames, damage, dropped_packets: None });
        Ok(())
    }

    #[inline]
    fn note_frame(&mut self, time_ns: i64) {
        self.frames += 1;
        self.period.add(time_ns);
    }

    /// The digest is stored, so it is spelled out here: FNV-1a, a word at a time.
    #[inline]
    fn note_packet(&mut self, packet: &Packet) {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let seq = match &packet.transport {
            Transport::Tcp(tcp) => tcp.seq,
            Transport::Udp(_) | Transport::Quic(_) => packet.payload_bytes,
            // It becomes an event of its connection, but belongs to no flow.
            Transport::Icmp(_) => {
                return *self.skipped.entry(Skip::icmp(packet.src.address)).or_default() += 1;
            }
        };
        let host = u128::from_be_bytes(packet.src.address.0) as u32;
        // Shifting the port instead would load more than was just stored, and stall.
        let sender = (host.rotate_right(16) ^ u32::from(packet.src.port)).rotate_left(16);
        let identity = u64::from(seq) << 32 | u64::from(sender);
        for word in [(packet.time_ns / 1000) as u64, identity] {
            self.digest = (self.digest.rotate_left(29) ^ word).wrapping_mul(FNV_PRIME);
        }
    }
}
