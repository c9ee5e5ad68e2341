use pathlens_capture::link_type::ETHERNET;

use crate::build::*;

const SNAP: &str = "aaaa03 000000 0800";

fn zeros(bytes: usize) -> String {
    "00".repeat(bytes)
}

/// An 802.11 header, up to the sequence number.
fn wifi(control: &str) -> String {
    format!("{control} 0000 {MACS} 020000000003 1000")
}

#[test]
fn every_link_type_leads_to_ip() {
    let ethernet = format!("{MACS} 0800");
    let data = format!("{} {SNAP}", wifi("0801"));
    let links = [
        ("NULL", 0, "02000000".into()),
        ("NULL, big-endian", 0, "00000002".into()),
        ("NULL with an EtherType", 0, "00000800".into()),
        ("LOOP", 108, "00000002".into()),
        ("Ethernet", 1, ethernet.clone()),
        ("802.3 with SNAP", 1, format!("{MACS} 0094 {SNAP}")),
        (
            "ISL",
            1,
            format!("01000c000000 020000000001 00aa aaaa03 00000c 0002 0000 0000 {ethernet}"),
        ),
        ("Token Ring", 6, format!("1040 {MACS} {SNAP}")),
        ("Token Ring, routed", 6, format!("1040 020000000001 820000000002 0420 0011 {SNAP}")),
        ("SLIP", 8, zeros(16)),
        ("PPP", 9, "ff03 0021".into()),
        ("PPP without address", 9, "0021".into()),
        ("PPP, fully compressed", 9, "21".into()),
        ("PPP multilink", 9, "ff03 003d c0000001 0021".into()),
        ("PPP bridging", 9, format!("ff03 0031 0001 {ethernet}")),
        ("PPP with direction", 204, "01 ff03 0021".into()),
        ("FDDI", 10, format!("50 {MACS} {SNAP}")),
        ("FDDI, padded", 10, format!("000000 50 {MACS} {SNAP}")),
        ("Cisco HDLC as PPP", 50, "0f00 0800".into()),
        ("PPPoE", 51, "1100 0001 008e 0021".into()),
        ("ATM", 100, SNAP.into()),
        ("ATM, bridged", 100, format!("aaaa03 0080c2 0007 0000 {ethernet}")),
        ("SunATM", 123, format!("02000020 {SNAP}")),
        ("raw", 101, String::new()),
        ("raw, BSD's number", 12, String::new()),
        ("IPv4", 228, String::new()),
        ("Cisco HDLC", 104, "0f00 0800".into()),
        ("Frame Relay", 107, "1841 03cc".into()),
        ("Frame Relay, Cisco", 107, "1841 0800".into()),
        ("Frame Relay, SNAP", 107, "1841 030080 000000 0800".into()),
        ("enc", 109, zeros(12)),
        ("Linux cooked", 113, format!("0000 0001 0006 {} 0800", zeros(8))),
        ("Linux cooked v2", 276, format!("0800 0000 00000002 0001 00 06 {}", zeros(8))),
        ("pflog", 117, format!("3d02 {}", zeros(62))),
        ("Juniper", 178, format!("4d4743 80 0003 010101 {ethernet}")),
        ("Juniper without a link", 178, "4d4743 02 02000000".into()),
        ("ipnet", 226, zeros(24)),
        ("NFLOG", 239, "0200 0000 0500 0a00 00000000 9000 0900".into()),
        ("NFLOG, big-endian", 239, "0200 0000 0005 000a 00000000 0090 0009".into()),
        ("IPoIB", 242, format!("{} 0800 0000", zeros(40))),
        ("PKTAP", 258, format!("10000000 01000000 01000000 00000000 {ethernet}")),
        ("802.11", 105, data.clone()),
        ("802.11 QoS", 105, format!("{} 0000 {SNAP}", wifi("8801"))),
        ("802.11 QoS, padded", 105, format!("{} 0000 0000 {SNAP}", wifi("8801"))),
        ("802.11 HT", 105, format!("{} 0000 00000000 {SNAP}", wifi("8881"))),
        ("802.11 A-MSDU", 105, format!("{} 8000 {MACS} 0094 {SNAP}", wifi("8801"))),
        ("802.11 mesh", 105, format!("{} 020000000004 0001 001f01000000 {SNAP}", wifi("8803"))),
        ("radiotap", 127, format!("0000 0900 02000000 00 {data}")),
        ("Prism", 119, format!("44000000 90000000 {} {data}", zeros(136))),
        ("AVS", 163, format!("80211001 00000040 {} {data}", zeros(56))),
        ("PPI", 192, format!("0000 0800 69000000 {data}")),
    ];
    for (name, link_type, header) in links {
        assert_carries_tcp(name, link_type, &under(&header, &tcp_in_ip()));
    }
}

#[test]
fn every_tag_and_label_leads_to_ip() {
    let ethernet = format!("{MACS} 0800");
    let shims = [
        ("VLAN", "8100 0005 0800".into()),
        ("QinQ", "88a8 0005 9100 0006 8100 0007 0800".into()),
        ("VLAN with SNAP", format!("8100 0005 0094 {SNAP}")),
        ("PPPoE", "8864 1100 0001 008e 0021".into()),
        ("MPLS", "8847 00010040 00020140".into()),
        ("pseudowire", format!("8847 00010140 00000000 {ethernet}")),
        ("pseudowire without a control word", format!("8847 00010140 {ethernet}")),
        ("pseudowire to a MAC like IP", "8847 00010140 450000400001 020000000002 0800".into()),
        ("PBB", format!("88a8 0005 88e7 00000001 {ethernet}")),
        ("VN-Tag", "8926 80010000 0800".into()),
        ("E-Tag", "893f 000000010000 0800".into()),
        ("Cisco metadata", "8909 010100010005 0800".into()),
        ("FabricPath", format!("8903 0060 {ethernet}")),
        ("TRILL", format!("22f3 0020 0001 0002 {ethernet}")),
        ("MACsec", "88e5 2000 00000001 0200000000010001 0800".into()),
        ("NSH", format!("894f 0fc2 0203 00000101 {ethernet}")),
        ("HSR", "892f 00920001 0800".into()),
        ("Arista, 64 bits", "d28b 0001 0010 0000000100000002 0800".into()),
        ("Arista, 48 bits", "d28b 0001 0020 000100000002 0800".to_owned()),
    ];
    for (name, header) in shims {
        assert_carries_tcp(name, ETHERNET, &under(&format!("{MACS} {header}"), &tcp_in_ip()));
    }
}

#[test]
fn other_traffic_is_skipped_by_name() {
    let cases = [
        ("ARP", 1, format!("{MACS} 0806")),
        ("EtherType 0x1234", 1, format!("{MACS} 1234")),
        ("spanning tree", 1, format!("{MACS} 0026 424203")),
        ("encrypted MACsec", 1, format!("{MACS} 88e5 2c00")),
        ("too many nested headers", 1, format!("{MACS} {}", "8100 0001".repeat(100))),
        ("PPP control", 9, "ff03 c021".into()),
        ("link type 147", 147, String::new()),
        ("802.11 management and control", 105, wifi("8000")),
        ("encrypted 802.11", 105, wifi("0841")),
        ("802.11 with a bad checksum", 127, format!("0000 1100 03000000 {} 40", zeros(8))),
        ("malformed IP header", 101, "00".into()),
    ];
    for (reason, link_type, header) in cases {
        let skip = decode(link_type, &under(&header, &tcp_in_ip())).unwrap_err();
        assert_eq!(skip.to_string(), reason);
    }
}
