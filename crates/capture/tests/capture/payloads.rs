//! What is read of TLS and DNS, whole and cut to any snap length.

use pathlens_capture::{
    Address, Decoder, DnsMessage, Frame, Naming, RecordKind, Transport, link_type,
};

use crate::build::{decode_ip, hex, ipv4, udp, under, whole};

/// `Api.Example`, type A, class IN.
const QUESTION: &str = "03417069 074578616d706c65 00 0001 0001";

fn segment(seq: usize, payload: &[u8]) -> Vec<u8> {
    ipv4(6, &under(&format!("9c40 01bb {seq:08x} 000007d0 5018 0200 0000 0000"), payload))
}

/// For `Api.Example`, behind an extension of `padding_bytes`.
fn hello(padding_bytes: usize) -> Vec<u8> {
    let padding = under(&format!("0015 {padding_bytes:04x}"), &vec![0; padding_bytes]);
    let extensions = [padding, under("0000 0010 000e 00 000b", b"Api.Example")].concat();
    let fixed = format!("0303 {} 00 0002 1301 0100 {:04x}", "ab".repeat(32), extensions.len());
    let body = under(&fixed, &extensions);
    under(&format!("160301 {:04x} 01 {:06x}", body.len() + 4, body.len()), &body)
}

fn naming(decoder: &mut Decoder, packet: &[u8], snap_bytes: usize) -> Option<Naming> {
    let data = &packet[..snap_bytes.min(packet.len())];
    decoder.decode(&Frame { data, ..whole(link_type::RAW, packet) }, 1).ok()?;
    decoder.take_naming()
}

fn dns(packet: &[u8], snap_bytes: usize) -> Option<DnsMessage> {
    match naming(&mut Decoder::default(), packet, snap_bytes)? {
        Naming::Dns(message) => Some(message),
        Naming::Hello(_) => None,
    }
}

#[test]
fn a_segment_shows_its_first_record_after_a_cipher_change() {
    let gist = |payload: &str| match decode_ip(&segment(1, &hex(payload))).unwrap().transport {
        Transport::Tcp(tcp) => tcp.record.map(|record| (record.kind, record.end_offset())),
        _ => unreachable!(),
    };
    assert_eq!(gist("170303 0013 aa"), Some((RecordKind::Opaque, 24)));
    assert_eq!(gist("140303 0001 01 170303 0045"), Some((RecordKind::Opaque, 80)));
    assert_eq!(gist("140303 0001 01"), Some((RecordKind::Handshake, 6)));
    assert_eq!(gist("150303 0002 0230"), Some((RecordKind::Alert, 7)));
    assert_eq!(gist("170303 ffff"), None);
    assert_eq!(gist("474554202f20"), None);
}

#[test]
fn a_hello_names_its_server_or_nothing() {
    let packet = segment(1, &hello(10));
    for snap_bytes in 0..=packet.len() {
        let want = (snap_bytes == packet.len()).then(|| Naming::Hello("api.example".into()));
        assert_eq!(naming(&mut Decoder::default(), &packet, snap_bytes), want);
    }
}

#[test]
fn a_name_in_a_hellos_second_segment_is_found() {
    let (hello, mut decoder) = (hello(1700), Decoder::default());
    let (first, second) = hello.split_at(1400);
    assert_eq!(naming(&mut decoder, &segment(1, first), usize::MAX), None);
    assert_eq!(naming(&mut decoder, &segment(7, second), usize::MAX), None);
    let found = naming(&mut decoder, &segment(1401, second), usize::MAX);
    assert_eq!(found, Some(Naming::Hello("api.example".into())));
}

#[test]
fn a_response_gives_its_addresses_past_an_alias() {
    let answers = "c00c 0005 0001 0000003c 0004 0161c010  c029 0001 0001 0000003c 0004 c0000207";
    let message = hex(&format!("1234 8180 0001 0002 0000 0000 {QUESTION} {answers}"));
    let packet = ipv4(17, &udp(40_000, &message));
    let response = dns(&packet, usize::MAX).unwrap();
    assert_eq!(response.question, Some(("api.example".into(), 1)));
    assert_eq!((response.id, response.response_code, response.is_cut), (0x1234, Some(0), false));
    assert_eq!(response.addresses, [Address::v4([192, 0, 2, 7])]);
    for snap_bytes in 0..packet.len() {
        assert!(dns(&packet, snap_bytes).is_none_or(|it| it.is_cut && it.addresses.is_empty()));
    }
}

#[test]
fn only_a_question_to_a_resolver_is_a_query() {
    let query = |port, question: &str| {
        let message = hex(&format!("1234 0100 0001 0000 0000 0000 {question}"));
        dns(&ipv4(17, &udp(port, &message)), usize::MAX).and_then(|it| it.question)
    };
    assert_eq!(query(5300, QUESTION), Some(("api.example".into(), 1)));
    assert_eq!(query(53, "021b5b 00 001c 0001"), Some(("\\x1b[".into(), 28)));
    assert_eq!(query(137, QUESTION), None);
    assert_eq!(query(53, "c00c 0001 0001"), None);
}
