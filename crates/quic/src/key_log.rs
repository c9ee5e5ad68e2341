//! TLS secrets, in the format that `SSLKEYLOGFILE` names (RFC 9850).

use foldhash::HashMap;
use pathlens_capture::Level;

/// That of the ClientHello, by which a key log knows a connection.
pub type Random = [u8; 32];

const LABELS: [(&str, Level, bool); 5] = [
    ("CLIENT_EARLY_TRAFFIC_SECRET", Level::ZeroRtt, true),
    ("CLIENT_HANDSHAKE_TRAFFIC_SECRET", Level::Handshake, true),
    ("SERVER_HANDSHAKE_TRAFFIC_SECRET", Level::Handshake, false),
    ("CLIENT_TRAFFIC_SECRET_0", Level::OneRtt, true),
    ("SERVER_TRAFFIC_SECRET_0", Level::OneRtt, false),
];

/// It has no `Debug`, so that no message can show it.
#[derive(Default)]
pub struct KeyLog {
    /// Lines wait here until a secret is wanted, which in most captures is never.
    unread: Vec<u8>,
    /// By the place of their label in [`LABELS`].
    secrets: HashMap<(Random, usize), Vec<u8>>,
}

impl KeyLog {
    /// Takes whole lines. Those that hold none of QUIC's secrets are passed over.
    #[inline]
    pub fn add(&mut self, lines: &[u8]) {
        if !lines.is_empty() {
            self.unread.extend_from_slice(lines);
            self.unread.push(b'\n');
        }
    }

    pub(crate) fn secret(
        &mut self,
        random: Random,
        level: Level,
        of_client: bool,
    ) -> Option<&[u8]> {
        let unread = std::mem::take(&mut self.unread);
        self.secrets.extend(String::from_utf8_lossy(&unread).split(['\n', '\r']).filter_map(entry));
        let label = LABELS.iter().position(|label| (label.1, label.2) == (level, of_client))?;
        self.secrets.get(&(random, label)).map(Vec::as_slice)
    }
}

fn entry(line: &str) -> Option<((Random, usize), Vec<u8>)> {
    let mut fields = line.trim_start_matches('\u{feff}').split_whitespace();
    let name = fields.next()?;
    let label = LABELS.iter().position(|label| label.0 == name.trim_start_matches("QUIC_"))?;
    let random = hex::decode(fields.next()?).ok()?.try_into().ok()?;
    Some(((random, label), hex::decode(fields.next()?).ok()?))
}
