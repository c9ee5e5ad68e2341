//! ICMP errors about a TCP connection (RFC 792, RFC 4443). Each quotes the packet that caused it.

use super::cursor::{Cursor, be16, be32};
use super::{Ip, Ports, TCP, ip};
use crate::IcmpError;

pub const V4: u8 = 1;
pub const V6: u8 = 58;

/// The error, and the quoted packet's IP header and ports. `None` for any other message.
pub fn error(protocol: u8, mut rest: Cursor) -> Option<(IcmpError, Ip, Ports)> {
    let header = rest.take::<8>("ICMP").ok()?;
    let error = match (protocol, header[0], header[1]) {
        (V4, 3, 4) => IcmpError::TooBig { mtu_bytes: be16(header, 6).into() },
        (V6, 2, _) => IcmpError::TooBig { mtu_bytes: be32(header, 4) },
        (V4, 3, _) | (V6, 1, _) => IcmpError::Unreachable,
        (V4, 11, _) | (V6, 3, _) => IcmpError::TimeExceeded,
        _ => return None,
    };
    let mut quoted = Ip::default();
    let next = ip::header(&mut rest, &mut quoted, &mut None).ok()?;
    let ports = Ports::of(rest.peek::<4>("ICMP").ok()?);
    (next == TCP).then_some((error, quoted, ports))
}
