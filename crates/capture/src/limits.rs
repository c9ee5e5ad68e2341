//! Bounds on what an input can make us allocate or repeat. `docs/reference/inputs.md` lists them for users.

/// Captured bytes of one pcap or snoop record: twice the largest BIG TCP packet.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// One pcapng block. libpcap has the same limit.
pub const MAX_BLOCK_BYTES: usize = 16 << 20;

/// Interfaces in one pcapng section. The original packet block numbered them in 16 bits.
pub const MAX_INTERFACES: usize = 1 << 16;

/// The TLS key logs within a pcapng file: the secrets of 300,000 connections.
pub const MAX_KEY_LOG_BYTES: usize = 256 << 20;

/// A decompressor's window: four times that of `xz -9`, twice that of `zstd --ultra -22`.
pub const MAX_WINDOW_BYTES: u64 = 256 << 20;

/// Compression within compression, as when a web server gzips a `.zst` file.
pub const MAX_COMPRESSION_LAYERS: usize = 2;

/// Headers in front of the transport header. VXLAN inside ERSPAN, with VLANs, takes about 15.
pub const MAX_HEADERS: usize = 64;

/// Fragmented datagrams that wait for their other parts. The oldest gives way.
pub const MAX_PENDING_DATAGRAMS: usize = 4096;

/// Separate runs of bytes in one such datagram. 64 kB over Ethernet is 45 fragments.
pub const MAX_FRAGMENT_RUNS: usize = 64;

/// A host name, in DNS or in a ClientHello (RFC 1035, section 2.3.4).
pub const MAX_NAME_BYTES: usize = 253;

/// Addresses kept of one DNS response. No more fit in its classic 512 bytes.
pub const MAX_DNS_ADDRESSES: usize = 32;

/// How far into a ClientHello its name is looked for: four times one with post-quantum keys.
pub const MAX_HELLO_BYTES: usize = 8192;

/// ClientHellos that wait for their next segment. The oldest gives way.
pub const MAX_PENDING_HELLOS: usize = 16;

/// Timestamps are clamped to between 1970 and this, the end of pcap's range in 2106, so that
/// the sum or difference of any two fits in an `i64`.
pub const MAX_TIME_NS: i64 = (1 << 32) * 1_000_000_000;
