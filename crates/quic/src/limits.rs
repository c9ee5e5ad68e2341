//! Bounds on what an input can make us allocate or repeat. `docs/reference/inputs.md` lists them for users.

/// Connections whose keys and ids are held, at up to 8 kB each. The idler half gives way.
pub const MAX_CONNECTIONS: usize = 30_000;

/// Connections side by side between two endpoints. The oldest gives way.
pub const MAX_CONNECTIONS_ON_A_PATH: usize = 64;

/// The connection ids and further paths by which one connection is known.
pub const MAX_ALIASES: usize = 256;

/// A ClientHello or an EncryptedExtensions message. With post-quantum shares, a hello takes 2 kB.
pub const MAX_HELLO_BYTES: usize = 16_384;

/// Offloaded frames in a row in which a connection tries every datagram size in vain.
pub const MAX_VAIN_SEARCHES: u8 = 4;

/// A qlog file, which is held in memory: about three million packets.
pub const MAX_QLOG_BYTES: u64 = 2 << 30;
