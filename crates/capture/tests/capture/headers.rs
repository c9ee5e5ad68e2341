use pathlens_capture::limits::MAX_PENDING_DATAGRAMS;
use pathlens_capture::link_type::RAW;
use pathlens_capture::{Decoder, Ecn, Frame, Mptcp, Packet, Skip, Tcp, TcpFlags, Transport};

use crate::build::*;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

fn tcp_of(packet: Packet) -> Tcp {
    let Transport::Tcp(tcp) = packet.transport else { panic!("not TCP") };
    tcp
}

fn with_options(flags: u8, options: &str) -> Tcp {
    tcp_of(decode_ip(&ipv4(6, &tcp_with(flags, options))).unwrap())
}

fn cut_to(bytes: usize, data: &[u8]) -> Result<Packet, Skip> {
    Decoder::default().decode(&Frame { data: &data[..bytes], ..whole(RAW, data) }, 1)
}

/// IPv4 fragments of `datagram`, `bytes` in each.
fn fragments(protocol: u8, id: u16, datagram: &[u8], bytes: usize) -> Vec<Vec<u8>> {
    let fragment = |(number, part): (usize, &[u8])| {
        let more = if (number + 1) * bytes < datagram.len() { 0x2000 } else { 0 };
        ipv4_part(protocol, id, more | (number * bytes / 8) as u16, part)
    };
    datagram.chunks(bytes).enumerate().map(fragment).collect()
}

/// The payload lengths of the packets that the frames yield.
fn payloads<'a>(frames: impl IntoIterator<Item = Frame<'a>>) -> Vec<u32> {
    let mut decoder = Decoder::default();
    let packets = frames.into_iter().filter_map(|frame| decoder.decode(&frame, 1).ok());
    packets.map(|packet| packet.payload_bytes).collect()
}

fn payloads_of<'a>(parts: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u32> {
    payloads(parts.into_iter().map(|part| whole(RAW, part)))
}

#[test]
fn ip_and_tcp_fields() {
    let mut data = tcp_in_ip();
    data[1] = 46 << 2 | 2;
    let packet = Decoder::default().decode(&Frame { time_ns: 5, ..whole(RAW, &data) }, 9).unwrap();
    assert_eq!((packet.time_ns, packet.frame), (5, 9));
    assert_eq!(packet.src.address.to_string(), "192.0.2.1");
    assert_eq!(packet.dst.address.to_string(), "198.51.100.2");
    assert_eq!(
        (packet.ip_id, packet.dscp, packet.ecn, packet.ttl),
        (Some(7), 46, Ecn::Capable, 64)
    );
    let want = Tcp { seq: 1000, ack: 2000, flags: TcpFlags::ACK, window: 512, ..Tcp::default() };
    assert_eq!(tcp_of(packet), want);
}

#[test]
fn syn_options() {
    let tcp = with_options(SYN, "020405b4 0402 080a0000000100000002 01 030307");
    assert_eq!((tcp.mss, tcp.window_scale, tcp.timestamps), (Some(1460), Some(7), Some((1, 2))));
    assert_eq!((tcp.sack_permitted, tcp.option_bytes, tcp.options_cut), (true, 20, false));
}

#[test]
fn mptcp_keys_and_tokens() {
    let key = [1, 2, 3, 4, 5, 6, 7, 8];
    let mptcp = |flags, options| with_options(flags, options).mptcp;
    assert_eq!(mptcp(SYN, "1e0c0081 0102030405060708"), Some(Mptcp::Capable { version: 0, key }));
    assert_eq!(mptcp(SYN, "1e040101"), None);
    let third_ack = "1e140101 0102030405060708 1112131415161718";
    assert_eq!(mptcp(ACK, third_ack), Some(Mptcp::Capable { version: 1, key }));
    assert_eq!(mptcp(SYN, "1e0c1001 00000009 00000001"), Some(Mptcp::Join { token: 9 }));
    assert_eq!(mptcp(SYN | ACK, "1e101001 0000000000000009 00000001"), None);
}

#[test]
fn a_snap_length_keeps_the_whole_options_and_sack_blocks_before_it() {
    let options = "0101080a 00000001 00000002 01010512 0000000a 00000014 0000001e 00000028";
    let data = ipv4(6, &tcp_with(ACK, options));
    let seen = |bytes| {
        let tcp = tcp_of(cut_to(bytes, &data).unwrap());
        (tcp.timestamps, tcp.sacks().to_vec(), tcp.options_cut)
    };
    assert_eq!(seen(72), (Some((1, 2)), vec![(10, 20), (30, 40)], false));
    assert_eq!(seen(68), (Some((1, 2)), vec![(10, 20)], true));
    assert_eq!(seen(48), (None, vec![], true));
    assert_eq!(cut_to(30, &data).unwrap_err().to_string(), "truncated TCP header");
}

#[test]
fn an_impossible_option_length_ends_the_options() {
    for bad in ["0500 0000", "0501 0000", "05ff 0000"] {
        let tcp = with_options(SYN, &format!("020405b4 {bad} 01030307 00000000"));
        assert_eq!((tcp.mss, tcp.window_scale, tcp.sack_count), (Some(1460), None, 0));
    }
}

#[test]
fn impossible_header_lengths_are_malformed() {
    let with = |at: usize, byte| {
        let mut data = tcp_in_ip();
        data[at] = byte;
        decode_ip(&data).unwrap_err().to_string()
    };
    assert_eq!(with(0, 0x44), "malformed IPv4 header");
    assert_eq!(with(3, 10), "malformed IPv4 header");
    assert_eq!(with(32, 0x40), "malformed TCP header");
}

#[test]
fn padding_and_a_checksum_after_the_packet_are_not_payload() {
    assert_eq!(payloads_of([&[tcp_in_ip(), vec![0; 10]].concat()]), [PAYLOAD_BYTES]);
}

#[test]
fn a_frame_that_was_cut_and_says_it_is_whole_goes_by_its_ip_length() {
    assert_eq!(payloads([whole(RAW, &tcp_in_ip()[..60])]), [PAYLOAD_BYTES]);
    assert_eq!(payloads([whole(RAW, &ipv4(6, &tcp_with(SYN, ""))[..40])]), [0]);
}

#[test]
fn with_ip_length_0_the_frame_gives_the_length() {
    let jumbo = under("0600 c204 00013894", &tcp());
    for (mut data, at, header_bytes) in
        [(tcp_in_ip(), 2, 40), (ipv6(6, &tcp()), 4, 60), (ipv6(0, &jumbo), 4, 68)]
    {
        data[at..at + 2].fill(0);
        assert_eq!(payloads([Frame::new(0, RAW, 80_000 + header_bytes, &data)]), [80_000]);
    }
}

#[test]
fn ipv6_extension_headers_are_passed_over() {
    let chain = "3c00 010400000000  2c00 010400000000  0600 0000 00000001";
    assert_carries_tcp("extension headers", RAW, &ipv6(0, &under(chain, &tcp())));
}

#[test]
fn a_routed_or_mobile_packet_belongs_to_its_real_ends() {
    let route = format!("3c04 0401 01000000 {} {}", address6(9), address6(2));
    let home = format!("0602 01020000 c910 {}", address6(8));
    let packet = decode_ip(&ipv6(43, &under(&(route + &home), &tcp()))).unwrap();
    assert_eq!(packet.src.address.to_string(), "2001:db8::8");
    assert_eq!(packet.dst.address.to_string(), "2001:db8::9");
}

#[test]
fn fragments_in_any_order_and_repeated_give_one_packet() {
    let parts = fragments(6, 1, &tcp(), 8);
    assert_eq!(payloads_of(&parts), [PAYLOAD_BYTES]);
    assert_eq!(payloads_of(parts.iter().rev()), [PAYLOAD_BYTES]);
    assert_eq!(payloads_of(parts[..5].iter().chain(&parts)), [PAYLOAD_BYTES]);
    assert_eq!(payloads_of(parts[..5].iter().chain(&parts[6..])), []);
}

#[test]
fn ipv6_fragments_are_reassembled() {
    let segment = tcp();
    let first = ipv6(44, &under("0600 0001 00000005", &segment[..64]));
    let last = ipv6(44, &under("0600 0040 00000005", &segment[64..]));
    assert_eq!(payloads_of([&last, &first]), [PAYLOAD_BYTES]);
}

#[test]
fn a_fragmented_tunnel_is_reassembled_from_headers_alone() {
    let parts = fragments(17, 1, &udp(2152, &under("30ff 008c 00000001", &tcp_in_ip())), 80);
    let cut = parts.iter().map(|part| Frame { data: &part[..80], ..whole(RAW, part) });
    assert_eq!(payloads(cut), [PAYLOAD_BYTES]);
}

#[test]
fn a_stale_fragment_does_not_complete_a_new_datagram() {
    let parts = fragments(6, 1, &tcp(), 64);
    let late = Frame { time_ns: 60_000_000_000, ..whole(RAW, &parts[1]) };
    assert_eq!(payloads([whole(RAW, &parts[0]), late]), []);
}

#[test]
fn a_flood_of_fragments_evicts_the_oldest() {
    let ids = 0..=MAX_PENDING_DATAGRAMS as u16;
    let datagrams: Vec<_> = ids.map(|id| fragments(6, id, &tcp(), 64)).collect();
    let firsts = || datagrams.iter().map(|parts| &parts[0]);
    assert_eq!(payloads_of(firsts().chain([&datagrams[0][1]])), []);
    assert_eq!(payloads_of(firsts().chain([&datagrams[1][1]])), [PAYLOAD_BYTES]);
}
