//! The two TLS messages that carry transport parameters: ClientHello and EncryptedExtensions.

use pathlens_capture::FlowLimits;

use crate::key_log::Random;
use crate::limits::MAX_HELLO_BYTES;
use crate::wire::Wire;

const CLIENT_HELLO: i64 = 1;
const ENCRYPTED_EXTENSIONS: i64 = 8;
/// RFC 9001's extension, and that of the drafts.
const TRANSPORT_PARAMETERS: [i64; 2] = [0x39, 0xffa5];
const MAX_ACK_DELAY_EXPONENT: i64 = 20;

/// The first message of a CRYPTO stream. Browsers send its pieces in any order, over several packets.
#[derive(Default)]
pub struct FirstMessage {
    bytes: Vec<Option<u8>>,
    /// How many of the first bytes have come.
    whole_bytes: usize,
    is_taken: bool,
}

impl FirstMessage {
    /// Returns the message, with its type and length, when this piece completes it.
    pub fn add(&mut self, offset: i64, data: &[u8]) -> Option<Vec<u8>> {
        let start =
            usize::try_from(offset).ok().filter(|&at| at < MAX_HELLO_BYTES && !self.is_taken)?;
        self.bytes.resize(self.bytes.len().max(start + data.len()).min(MAX_HELLO_BYTES), None);
        self.bytes[start..].iter_mut().zip(data).for_each(|(place, &byte)| *place = Some(byte));
        self.whole_bytes += self.bytes[self.whole_bytes..].iter().map_while(|byte| *byte).count();
        let whole = &self.bytes[..self.whole_bytes];
        let length =
            whole.get(1..4)?.iter().flatten().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        let message = whole.get(..4 + length)?.iter().flatten().copied().collect();
        *self = Self { is_taken: true, ..Self::default() };
        Some(message)
    }
}

/// What one of the two messages says of its sender.
#[derive(Default)]
pub struct Hello {
    pub(crate) random: Option<Random>,
    pub limits: FlowLimits,
    pub ack_delay_exponent: Option<i64>,
}

impl Hello {
    pub fn parse(message: &[u8]) -> Option<Self> {
        let (mut message, mut hello) = (Wire(message), Self::default());
        let (kind, mut body) = (message.number(1)?, Wire(message.vector(3)?));
        if kind == CLIENT_HELLO {
            let _version = body.bytes(2)?;
            hello.random = body.bytes(size_of::<Random>())?.try_into().ok();
            let _session_suites_and_compression =
                (body.vector(1)?, body.vector(2)?, body.vector(1)?);
        } else if kind != ENCRYPTED_EXTENSIONS {
            return None;
        }
        let mut extensions = Wire(body.vector(2)?);
        loop {
            let (kind, content) = (extensions.number(2)?, extensions.vector(2)?);
            if TRANSPORT_PARAMETERS.contains(&kind) {
                hello.read_parameters(Wire(content));
                return Some(hello);
            }
        }
    }

    /// RFC 9000, section 18.2.
    fn read_parameters(&mut self, mut parameters: Wire) {
        while let Some((id, value)) = parameters.varint().zip(parameters.varint_vector()) {
            let value = Wire(value).varint().unwrap_or(0);
            match id {
                0x04 => self.limits.connection_bytes = value,
                0x05 => self.limits.own_stream_bytes = value,
                0x06 => self.limits.peers_stream_bytes = value,
                0x07 => self.limits.one_way_stream_bytes = value,
                0x0a => self.ack_delay_exponent = Some(value.min(MAX_ACK_DELAY_EXPONENT)),
                _ => {}
            }
        }
    }
}
