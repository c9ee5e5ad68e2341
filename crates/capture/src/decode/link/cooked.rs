//! Linux cooked captures, which `tcpdump -i any` writes.

use crate::decode::{Cursor, ETHERNET, Next, PPP, Skip, Step, be16};
use crate::link_type;

const ARPHRD_IEEE80211_RADIOTAP: u16 = 803;
const ARPHRD_NETLINK: u16 = 824;

pub fn v1(rest: &mut Cursor) -> Step {
    let header = rest.take::<16>("Linux cooked")?;
    payload(be16(header, 2), be16(header, 14))
}

pub fn v2(rest: &mut Cursor) -> Step {
    let header = rest.take::<20>("Linux cooked")?;
    payload(be16(header, 8), be16(header, 0))
}

fn payload(device: u16, protocol: u16) -> Step {
    match (device, protocol) {
        (ARPHRD_NETLINK, _) => Err(Skip::Other("netlink")),
        (ARPHRD_IEEE80211_RADIOTAP, _) => Ok(Next::Link(link_type::RADIOTAP)),
        (_, 0x0003) => Ok(ETHERNET),
        (_, 0x0007) => Ok(PPP),
        (_, 0x000c..=0x000e) => Err(Skip::Other("CAN")),
        _ => Ok(Next::EtherType(protocol)),
    }
}
