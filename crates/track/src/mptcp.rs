//! Groups MPTCP subflows by the tokens of their connection (RFC 6824, RFC 8684).

use foldhash::HashMap;
use pathlens_capture::Mptcp;
use sha1::{Digest, Sha1};
use sha2::Sha256;

/// Joins follow soon after a connection opens, so forgetting the table when full costs little.
const MAX_TOKENS: usize = 1 << 20;

/// Each end of a connection has a token. Both map to the one that was seen first.
#[derive(Debug, Default)]
pub struct Tokens(HashMap<u32, u32>);

impl Tokens {
    /// The token of the connection that a subflow belongs to, given what it was known by so far.
    pub fn connection(&mut self, option: Mptcp, known: Option<u32>) -> u32 {
        let token = match option {
            Mptcp::Join { token } => token,
            Mptcp::Capable { version: 0, key } => leading_word(&Sha1::digest(key)),
            Mptcp::Capable { key, .. } => leading_word(&Sha256::digest(key)),
        };
        if self.0.len() == MAX_TOKENS {
            self.0.clear();
        }
        *self.0.entry(token).or_insert(known.unwrap_or(token))
    }
}

fn leading_word(hash: &[u8]) -> u32 {
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
}
