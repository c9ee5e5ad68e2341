//! Headers between the link and IP, by their EtherType.

mod macsec;
pub mod mpls;
mod nsh;
mod trill;

use super::link::{fixed, llc, ppp};
use super::{Cursor, ETHERNET, Next, PPP, Skip, Step};

/// Up to here the field is an IEEE 802.3 length.
const MAX_LENGTH: u16 = 1500;

pub fn decode(ether_type: u16, rest: &mut Cursor) -> Step {
    match ether_type {
        0x8100 | 0x88a8 | 0x9100 | 0x9200 | 0x9300 => tag(rest, 2, "VLAN"),
        ..=MAX_LENGTH | 0x8870 => llc::decode(rest),
        0x22f3 => trill::decode(rest),
        0x6558 => Ok(ETHERNET),
        0x880b => Ok(PPP),
        0x8847 | 0x8848 => mpls::decode(rest),
        0x8864 => ppp::over_ethernet(rest),
        0x88e5 => macsec::decode(rest),
        0x88e7 => fixed(rest, 4, "PBB", ETHERNET),
        0x8903 => fixed(rest, 2, "FabricPath", ETHERNET),
        0x8909 => tag(rest, 6, "Cisco metadata"),
        0x8926 => tag(rest, 4, "VN-Tag"),
        0x892f => tag(rest, 4, "HSR"),
        0x893f => tag(rest, 6, "E-Tag"),
        0x894f => nsh::decode(rest),
        0xd28b => arista_timestamp(rest),
        0xf1c1 => tag(rest, 4, "R-Tag"),
        _ => Err(Skip::EtherType(ether_type)),
    }
}

/// A tag of fixed length, followed by another EtherType.
fn tag(rest: &mut Cursor, bytes: usize, name: &'static str) -> Step {
    rest.skip(bytes, name)?;
    rest.take_u16(name).map(Next::EtherType)
}

fn arista_timestamp(rest: &mut Cursor) -> Step {
    let &[.., version] = rest.take::<4>("Arista")?;
    tag(rest, if version >> 4 & 0x0f == 1 { 8 } else { 6 }, "Arista")
}
