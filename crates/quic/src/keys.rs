//! Packet and header protection (RFC 9001, sections 5 and 6; RFC 9369, section 3.3).

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey, quic};
use ring::hkdf::{self, KeyType, Prk, Salt};

use crate::header::{Version, expand_number, is_long};
use crate::wire::Wire;

const MAX_NUMBER_BYTES: usize = 4;
const SAMPLE_BYTES: usize = 16;
const KEY_PHASE: u8 = 0x04;

struct Suite {
    hash: &'static hkdf::Algorithm,
    packet: &'static aead::Algorithm,
    header: &'static quic::Algorithm,
}

/// The first protects Initial packets. AES-CCM, which no common stack offers, is left out.
static SUITES: [Suite; 3] = [
    Suite { hash: &hkdf::HKDF_SHA256, packet: &aead::AES_128_GCM, header: &quic::AES_128 },
    Suite { hash: &hkdf::HKDF_SHA256, packet: &aead::CHACHA20_POLY1305, header: &quic::CHACHA20 },
    Suite { hash: &hkdf::HKDF_SHA384, packet: &aead::AES_256_GCM, header: &quic::AES_256 },
];

impl Version {
    fn initial_salt(self) -> &'static [u8; 20] {
        match self {
            Self::Draft => {
                b"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"
            }
            Self::One => {
                b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"
            }
            Self::Two => {
                b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"
            }
        }
    }

    fn label_prefix(self) -> &'static str {
        if self == Self::Two { "quicv2 " } else { "quic " }
    }
}

struct Length(usize);

impl KeyType for Length {
    fn len(&self) -> usize {
        self.0
    }
}

/// TLS 1.3's HKDF-Expand-Label, without a context (RFC 8446, section 7.1).
fn expand_label(secret: &Prk, label: &str, bytes: usize) -> Option<Vec<u8>> {
    let label = format!("tls13 {label}");
    let info: [&[u8]; 4] =
        [&(bytes as u16).to_be_bytes(), &[label.len() as u8], label.as_bytes(), &[0]];
    let mut output = vec![0; bytes];
    secret.expand(&info, Length(bytes)).ok()?.fill(&mut output).ok()?;
    Some(output)
}

/// One generation of an end's secret at one level.
struct Secret {
    suite: &'static Suite,
    version: Version,
    bytes: Vec<u8>,
}

impl Secret {
    fn derive(&self, name: &str, bytes: usize) -> Option<Vec<u8>> {
        let secret = Prk::new_less_safe(*self.suite.hash, &self.bytes);
        expand_label(&secret, &format!("{}{name}", self.version.label_prefix()), bytes)
    }

    fn updated(&self) -> Option<Self> {
        Some(Self { bytes: self.derive("ku", self.bytes.len())?, ..*self })
    }

    fn packet_key(&self) -> Option<Box<PacketKey>> {
        let key = self.derive("key", self.suite.packet.key_len())?;
        Some(Box::new(PacketKey {
            key: LessSafeKey::new(UnboundKey::new(self.suite.packet, &key).ok()?),
            iv: self.derive("iv", NONCE_LEN)?.try_into().ok()?,
        }))
    }
}

struct PacketKey {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
}

impl PacketKey {
    /// Leaves the plaintext in `plain`, if the payload is authentic.
    fn open(&self, number: i64, header: &[u8], payload: &[u8], plain: &mut Vec<u8>) -> bool {
        let mut nonce = self.iv;
        let low_bytes = nonce[NONCE_LEN - size_of::<i64>()..].iter_mut();
        low_bytes.zip(number.to_be_bytes()).for_each(|(byte, other)| *byte ^= other);
        payload.clone_into(plain);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let opened = self.key.open_in_place(nonce, Aad::from(header), plain).map(|text| text.len());
        opened.map(|bytes| plain.truncate(bytes)).is_ok()
    }
}

/// Storage that is kept from packet to packet.
#[derive(Default)]
pub struct Opened {
    header: Vec<u8>,
    pub frames: Vec<u8>,
}

/// What opens one end's packets at one level.
pub struct Keys {
    secret: Secret,
    header: quic::HeaderProtectionKey,
    current: Box<PacketKey>,
    /// For packets that an update overtook.
    previous: Option<Box<PacketKey>>,
    phase: bool,
}

impl Keys {
    fn new(secret: Secret) -> Option<Self> {
        let key = secret.derive("hp", secret.suite.header.key_len())?;
        let header = quic::HeaderProtectionKey::new(secret.suite.header, &key).ok()?;
        Some(Self { header, current: secret.packet_key()?, previous: None, phase: false, secret })
    }

    /// Anyone can derive these, from the id to which the client first wrote.
    pub fn initial(version: Version, id: &[u8], of_client: bool) -> Option<Self> {
        let suite = &SUITES[0];
        let common = Salt::new(*suite.hash, version.initial_salt()).extract(id);
        let label = if of_client { "client in" } else { "server in" };
        Self::new(Secret { suite, version, bytes: expand_label(&common, label, suite.hash.len())? })
    }

    /// Those of each suite that has secrets of this length. The first packet tells which it is.
    pub fn candidates(version: Version, secret: &[u8]) -> Vec<Self> {
        let suites = SUITES.iter().filter(|suite| suite.hash.len() == secret.len());
        suites
            .filter_map(|suite| Self::new(Secret { suite, version, bytes: secret.to_vec() }))
            .collect()
    }

    /// The packet's number, if it is authentic. `expected` is one more than the highest so far.
    pub fn open(
        &mut self,
        packet: &[u8],
        number_at: usize,
        expected: i64,
        opened: &mut Opened,
    ) -> Option<i64> {
        let sample = packet.get(number_at + MAX_NUMBER_BYTES..)?.get(..SAMPLE_BYTES)?;
        let [first_mask, number_mask @ ..] = self.header.new_mask(sample).ok()?;
        let first = packet[0] ^ first_mask & if is_long(packet[0]) { 0x0f } else { 0x1f };
        let number_bytes = usize::from(first & 3) + 1;
        let (header, payload) = packet.split_at(number_at + number_bytes);
        let Opened { header: clear, frames } = opened;
        header.clone_into(clear);
        clear[0] = first;
        clear[number_at..].iter_mut().zip(number_mask).for_each(|(byte, mask)| *byte ^= mask);
        let truncated = Wire(&clear[number_at..]).number(number_bytes)?;
        let number = expand_number(truncated, number_bytes, expected);

        let mut opens = |key: &PacketKey| key.open(number, clear, payload, frames);
        if is_long(first) || (first & KEY_PHASE != 0) == self.phase {
            return opens(&self.current).then_some(number);
        }
        if number < expected {
            return opens(self.previous.as_ref()?).then_some(number);
        }
        let secret = self.secret.updated()?;
        let next = secret.packet_key().filter(|next| opens(next))?;
        self.previous = Some(std::mem::replace(&mut self.current, next));
        (self.secret, self.phase) = (secret, !self.phase);
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_iv_and_mask_key(secret: &Secret) -> [String; 3] {
        let key_bytes = secret.suite.packet.key_len();
        [("key", key_bytes), ("iv", NONCE_LEN), ("hp", key_bytes)]
            .map(|(name, bytes)| hex::encode(secret.derive(name, bytes).unwrap()))
    }

    /// Appendix A.1 of each.
    #[test]
    fn initial_keys_are_those_of_rfc_9001_and_rfc_9369() {
        let id = hex::decode("8394c8f03e515708").unwrap();
        let derived = |version, of_client| {
            key_iv_and_mask_key(&Keys::initial(version, &id, of_client).unwrap().secret)
        };
        assert_eq!(
            derived(Version::One, true),
            [
                "1f369613dd76d5467730efcbe3b1a22d",
                "fa044b2f42a3fd3b46fb255c",
                "9f50449e04a0e810283a1e9933adedd2"
            ]
        );
        assert_eq!(
            derived(Version::One, false),
            [
                "cf3a5331653c364c88f0f379b6067e37",
                "0ac1493ca1905853b0bba03e",
                "c206b8d9b9f0f37644430b490eeaa314"
            ]
        );
        assert_eq!(
            derived(Version::Two, true),
            [
                "8b1a0bc121284290a29e0971b5cd045d",
                "91f73e2351d8fa91660e909f",
                "45b95e15235d6f45a6b19cbcb0294ba9"
            ]
        );
        assert_eq!(
            derived(Version::Two, false),
            [
                "82db637861d55e1d011f19ea71d5d2a7",
                "dd13c276499c0249d3310652",
                "edf6d05c83121201b436e16877593c3a"
            ]
        );
    }

    /// Appendix A.5 of each: a PING, under ChaCha20-Poly1305.
    #[test]
    fn the_short_header_packets_of_rfc_9001_and_rfc_9369_open() {
        let secret = "9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b";
        let samples = [
            (
                Version::One,
                "4cfe4189655e5cd55c41f69080575d7999c25a5bfb",
                "1223504755036d556342ee9361d253421a826c9ecdf3c7148684b36b714881f9",
            ),
            (
                Version::Two,
                "5558b1c60ae7b6b932bc27d786f4bc2bb20f2162ba",
                "c69374c49e3d2a9466fa689e49d476db5d0dfbc87d32ceeaa6343fd0ae4c7d88",
            ),
        ];
        for (version, packet, updated) in samples {
            let (packet, mut opened) = (hex::decode(packet).unwrap(), Opened::default());
            let mut candidates = Keys::candidates(version, &hex::decode(secret).unwrap());
            let mut open = |keys: &mut Keys| keys.open(&packet, 1, 654_360_000, &mut opened);
            let numbers: Vec<_> = candidates.iter_mut().map(&mut open).collect();
            assert_eq!((numbers, opened.frames), (vec![None, Some(654_360_564)], vec![1]));
            assert_eq!(hex::encode(candidates[1].secret.updated().unwrap().bytes), updated);
        }
    }
}
