use pathlens_capture::link_type::RAW;
use pathlens_capture::{Ecn, IcmpError, Skip, Transport};

use crate::build::*;

#[test]
fn tunnels_over_ip_lead_to_the_inner_segment() {
    let (ip, ethernet) = (tcp_in_ip(), tcp_in_ethernet());
    let tunnels = [
        ("IP in IP", 4, "", &ip),
        ("6in4", 41, "", &ipv6(6, &tcp())),
        ("EtherIP", 97, "3000", &ethernet),
        ("MPLS in IP", 137, "00010140", &ip),
        ("SRv6 Ethernet", 143, "", &ethernet),
        ("AH", 51, "04 04 0000 00000001 00000001 000000000000000000000000", &ip),
        ("GRE", 47, "0000 0800", &ip),
        ("GRE with every field", 47, "b000 0800 00000000 00000001 00000002", &ip),
        ("GRE with a route", 47, "4000 0800 00000000 08000004 c0000209 00000000", &ip),
        ("NVGRE", 47, "2000 6558 00000100", &ethernet),
        ("PPTP", 47, "3081 880b 008d0001 00000001 00000001 21", &ip),
        ("WCCP", 47, "0000 883e 00000000", &ip),
        ("ERSPAN I", 47, "0000 88be", &ethernet),
        ("ERSPAN II", 47, "1000 88be 00000001 10010001 00000000", &ethernet),
        ("ERSPAN III", 47, "0000 22eb 20010001 00000000 00000000", &ethernet),
        ("ERSPAN III of IP", 47, "0000 22eb 20010001 00000000 00000801 0000000000000000", &ip),
    ];
    for (name, protocol, header, inner) in tunnels {
        assert_carries_tcp(name, RAW, &ipv4(protocol, &under(header, inner)));
        assert_carries_tcp(name, RAW, &ipv6(protocol, &under(header, inner)));
    }
}

#[test]
fn tunnels_over_udp_lead_to_the_inner_segment() {
    let (ip, ip6, ethernet) = (tcp_in_ip(), ipv6(6, &tcp()), tcp_in_ethernet());
    let tunnels = [
        ("VXLAN", 4789, "08000000 00000100", &ethernet),
        ("VXLAN on Linux's port", 8472, "88000001 00000100", &ethernet),
        ("VXLAN-GPE", 4790, "0c000001 00000100", &ip),
        ("Geneve", 6081, "0200 6558 00000100 01020301 00000000", &ethernet),
        ("GTP-U", 2152, "30ff 008c 00000001", &ip),
        ("GTP-U with a sequence number", 2152, "32ff 0090 00000001 0001 00 00", &ip),
        ("GTP-U with extensions", 2152, "34ff 0098 00000001 000000 85 011001 40 010000 00", &ip),
        ("L2TP", 1701, "4a02 0000 0001 0001 0000 0000 0002 0000 ff03 0021", &ip),
        ("Teredo", 3544, "0000 1234 c0000201", &ip6),
        ("AYIYA", 5072, "21 10 11 29 00000000 00000001 00000002", &ip6),
        ("CAPWAP", 5247, "00100200 00000000", &ethernet),
        ("TZSP", 37008, "01 00 0001 00 0a0101 01", &ethernet),
        ("GRE in UDP", 4754, "0000 0800", &ip),
        ("MPLS in UDP", 6635, "00010140", &ip),
    ];
    for (name, port, header, inner) in tunnels {
        assert_carries_tcp(name, RAW, &ipv4(17, &udp(port, &under(header, inner))));
    }
}

#[test]
fn other_traffic_on_a_tunnel_port_stays_udp() {
    let rtp = under("8060 0001 000000a0 12345678", &[0; 160]);
    for port in [1701, 2152, 3544, 4754, 4789, 4790, 5072, 5247, 6081, 6635, 8472, 37008] {
        let packet = decode_ip(&ipv4(17, &udp(port, &rtp))).unwrap();
        assert!(matches!(packet.transport, Transport::Udp(udp) if udp.head()[..16] == rtp[..16]));
        assert_eq!(packet.payload_bytes, 172);
    }
}

#[test]
fn the_inner_header_gives_the_addresses_and_an_outer_congestion_mark_stays() {
    let mut inner = ipv6(6, &tcp());
    inner[1] = 0x20;
    let mut outer = ipv4(41, &inner);
    outer[1] = 0x03;
    let packet = decode_ip(&outer).unwrap();
    assert_eq!(packet.src.address.to_string(), "2001:db8::1");
    assert_eq!((packet.ip_id, packet.ecn), (None, Ecn::CongestionExperienced));
}

#[test]
fn tcp_quoted_in_icmp_is_an_error_about_it_and_not_a_segment() {
    let unreachable = ipv4(1, &under("0304 0000 000005dc", &tcp_in_ip()));
    let (error, quoted) = (decode_ip(&unreachable).unwrap(), decode_ip(&tcp_in_ip()).unwrap());
    assert_eq!(error.transport, Transport::Icmp(IcmpError::TooBig { mtu_bytes: 1500 }));
    assert_eq!((error.src, error.dst, error.payload_bytes), (quoted.src, quoted.dst, 0));
    let echo = ipv4(1, &under("0800 0000 00000000", &tcp_in_ip()));
    assert_eq!(decode_ip(&echo).unwrap_err().to_string(), "ICMP");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| (0..depth).fold(tcp_in_ip(), |inner, _| ipv4(4, &inner));
    assert_carries_tcp("20 tunnels", RAW, &nested(20));
    assert_eq!(decode_ip(&nested(40)), Err(Skip::TooDeep));
}
