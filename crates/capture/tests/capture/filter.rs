use pathlens_capture::link_type::{ETHERNET, RAW};
use pathlens_capture::{Error, Filter};

use crate::build::*;

/// `None` where libpcap is not installed, which CI does not allow.
fn compiled(expression: &str) -> Option<Result<Filter, Error>> {
    match Filter::new(expression) {
        Err(Error::LibpcapMissing) if std::env::var_os("CI").is_none() => None,
        outcome => Some(outcome),
    }
}

#[test]
fn one_expression_serves_every_link_type() {
    let macos_loopback = under("1e000000", &ipv6(6, &tcp()));
    let frames = [(ETHERNET, tcp_in_ethernet()), (RAW, tcp_in_ip()), (0, macos_loopback)];
    for (expression, want) in [("tcp dst port 5001", true), ("udp or port 80", false)] {
        let Some(filter) = compiled(expression) else { return };
        let mut filter = filter.unwrap();
        for (link_type, data) in &frames {
            assert_eq!(filter.matches(&whole(*link_type, data)).unwrap(), want);
        }
    }
}

#[test]
fn a_bad_expression_is_refused_at_once() {
    for expression in ["tcp port", "port 1\0"] {
        let Some(outcome) = compiled(expression) else { return };
        assert!(matches!(outcome, Err(Error::Filter(_))));
    }
}

#[test]
fn an_expression_for_another_link_fails_on_the_first_frame() {
    let Some(filter) = compiled("ether host 02:00:00:00:00:01") else { return };
    let mut filter = filter.unwrap();
    assert!(filter.matches(&whole(ETHERNET, &tcp_in_ethernet())).unwrap());
    assert!(matches!(filter.matches(&whole(RAW, &tcp_in_ip())), Err(Error::Filter(_))));
}
