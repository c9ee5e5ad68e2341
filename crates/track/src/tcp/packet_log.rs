//! A connection's packets in about 20 bytes each: the words that differ from its sender's last.

use pathlens_capture::{Ecn, Endpoint, Packet, Record, RecordKind, Tcp, TcpFlags, Transport};

/// The words of a packet, but for its SACK blocks, which follow them as they are.
const WORDS: usize = 14;
/// Room for a handshake and a first window.
const FIRST_CAPACITY_WORDS: usize = 160;
/// An entry's head has a bit for each word that follows, this one for its side, and above that the
/// IP id, which changes with every packet.
const SIDE_BIT: u32 = 15;
const _: () = assert!(WORDS <= SIDE_BIT as usize);
const ECN_VALUES: [Ecn; 3] = [Ecn::NotCapable, Ecn::Capable, Ecn::CongestionExperienced];

type Words = [u32; WORDS];

#[derive(Debug, Default)]
pub struct PacketLog {
    entries: Vec<u32>,
    /// Each side's last packet, until the log is closed.
    latest: Option<Box<[Words; 2]>>,
}

impl PacketLog {
    /// Whether a packet comes out of a log as it went in.
    #[inline]
    pub fn can_hold(tcp: &Tcp) -> bool {
        tcp.mptcp.is_none()
    }

    #[inline]
    pub fn push(&mut self, side: usize, packet: &Packet, tcp: &Tcp) {
        let latest = self.latest.get_or_insert_with(|| {
            self.entries.reserve(FIRST_CAPACITY_WORDS);
            Box::default()
        });
        let (words, latest) = (words(packet, tcp), &mut latest[side]);
        let (mut entry, mut length) = ([0; WORDS + 1], 1);
        let mut changed = (side as u32) << SIDE_BIT;
        for place in 0..WORDS {
            // Without a branch, which would be as good as random.
            let differs = words[place] != latest[place];
            entry[length] = words[place];
            length += usize::from(differs);
            changed |= u32::from(differs) << place;
        }
        (entry[0], *latest) = (u32::from(packet.ip_id.unwrap_or(0)) << 16 | changed, words);
        // A copy of known length needs no call.
        self.entries.extend(entry);
        self.entries.truncate(self.entries.len() - entry.len() + length);
        for &(left, right) in tcp.sacks() {
            self.entries.extend([left, right]);
        }
    }

    /// Frees what only `push` needs. No packet may follow.
    pub fn close(&mut self) {
        self.latest = None;
        // A copy, since an allocator may keep a block whole when asked to shrink it.
        self.entries = self.entries.clone();
    }

    /// `ends` are the senders of the two sides.
    pub fn replay(&self, ends: [Endpoint; 2], mut take: impl FnMut(&Packet)) {
        let (mut entries, mut latest) = (self.entries.iter().copied(), [[0; WORDS]; 2]);
        while let Some(head) = entries.next() {
            let mut next = || entries.next().unwrap_or(0);
            let (side, mut changed) = ((head >> SIDE_BIT & 1) as usize, head % (1 << SIDE_BIT));
            while changed != 0 {
                latest[side][changed.trailing_zeros() as usize] = next();
                changed &= changed - 1;
            }
            let mut packet = packet(&latest[side], (head >> 16) as u16, ends[side], ends[1 - side]);
            if let Transport::Tcp(tcp) = &mut packet.transport {
                tcp.sack_blocks[..tcp.sack_count.into()].fill_with(|| (next(), next()));
            }
            take(&packet);
        }
    }
}

/// Every field is named, so that a new one must be logged too, or refused by `can_hold`.
#[inline]
fn words(packet: &Packet, tcp: &Tcp) -> Words {
    let Packet {
        time_ns,
        frame,
        ip_id,
        ecn,
        dscp,
        ttl,
        payload_bytes,
        src: _,
        dst: _,
        transport: _,
    } = *packet;
    let Tcp {
        seq,
        ack,
        flags,
        window,
        option_bytes,
        options_cut,
        mss,
        window_scale,
        sack_permitted,
        timestamps,
        sack_blocks: _,
        sack_count,
        mptcp: _,
        record,
    } = *tcp;
    let bits = u8::from(ip_id.is_some())
        | u8::from(timestamps.is_some()) << 1
        | u8::from(mss.is_some()) << 2
        | u8::from(window_scale.is_some()) << 3
        | u8::from(options_cut) << 4
        | u8::from(sack_permitted) << 5;
    let halves = |high: u16, low: u16| u32::from(high) << 16 | u32::from(low);
    let (tsval, tsecr) = timestamps.unwrap_or_default();
    [
        time_ns as u32,
        (time_ns >> 32) as u32,
        frame as u32,
        (frame >> 32) as u32,
        seq,
        ack,
        tsval,
        tsecr,
        payload_bytes,
        window.into(),
        halves(flags.bits(), u16::from_le_bytes([option_bytes, sack_count])),
        u32::from_le_bytes([ttl, dscp, ecn as u8, bits]),
        halves(mss.unwrap_or(0), window_scale.unwrap_or(0).into()),
        record.map_or(0, |Record { kind, follows_cipher_change, content_bytes }| {
            halves(
                content_bytes,
                u16::from_le_bytes([kind as u8 + 1, follows_cipher_change.into()]),
            )
        }),
    ]
}

#[inline]
fn packet(words: &Words, ip_id: u16, src: Endpoint, dst: Endpoint) -> Packet {
    let [time_low, time_high, frame_low, frame_high, seq, ack, tsval, tsecr, payload_bytes, ..] =
        *words;
    let wide = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let halves = |word: u32| ((word >> 16) as u16, word as u16);
    let [(_, window), (flags, lengths), (mss, window_scale), (content_bytes, record)] =
        [words[9], words[10], words[12], words[13]].map(halves);
    let [record_kind, follows_cipher_change] = record.to_le_bytes();
    let [option_bytes, sack_count] = lengths.to_le_bytes();
    let [ttl, dscp, ecn, bits] = words[11].to_le_bytes();
    let bit = |place: u8| bits >> place & 1 == 1;
    Packet {
        time_ns: wide(time_high, time_low) as i64,
        frame: wide(frame_high, frame_low),
        src,
        dst,
        ip_id: bit(0).then_some(ip_id),
        ecn: ECN_VALUES[usize::from(ecn)],
        dscp,
        ttl,
        payload_bytes,
        transport: Transport::Tcp(Tcp {
            seq,
            ack,
            flags: TcpFlags::from_bits_retain(flags),
            window,
            option_bytes,
            timestamps: bit(1).then_some((tsval, tsecr)),
            mss: bit(2).then_some(mss),
            window_scale: bit(3).then_some(window_scale as u8),
            options_cut: bit(4),
            sack_permitted: bit(5),
            sack_blocks: Default::default(),
            sack_count,
            mptcp: None,
            record: record_kind.checked_sub(1).map(|kind| Record {
                kind: RecordKind::ALL[usize::from(kind)],
                follows_cipher_change: follows_cipher_change == 1,
                content_bytes,
            }),
        }),
    }
}
