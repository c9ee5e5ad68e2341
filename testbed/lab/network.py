"""Three namespaces joined by veth pairs; the router sends everything through a TUN device."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from testbed.programs import output_of
from testbed.scenario import Scenario

TUN = "emu"
EMULATED_TABLE = 100
# Documentation ranges (RFC 5737, RFC 3849). A host is number 2, its router number 1.
SENDER_PREFIXES = ("192.0.2.", "2001:db8:1::")
RECEIVER_PREFIXES = ("198.51.100.", "2001:db8:2::")
GRO_FLUSH_NS = 3_000_000


@dataclass(frozen=True)
class Namespace:
    name: str

    def command(self, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self.name, *map(str, words)]

    def run(self, *words: object, feed: bytes = b"") -> None:
        output_of(*self.command(*words), feed=feed)

    def ip(self, *lines: str, family: int = 4) -> None:
        output_of(
            "ip", "-n", self.name, f"-{family}", "-batch", "-", feed="\n".join(lines).encode()
        )

    def sysctl(self, *settings: str) -> None:
        self.run("sysctl", "-q", *settings)


@dataclass(frozen=True)
class Network:
    sender: Namespace
    router: Namespace
    receiver: Namespace


@contextmanager
def network_for(scenario: Scenario) -> Iterator[Network]:
    """Make the namespaces, and remove them afterwards. None has a way out to the host."""
    tag = secrets.token_hex(4)
    spaces = [Namespace(f"testbed-{tag}-{role}") for role in ("sender", "router", "receiver")]
    with ExitStack() as cleanup:
        for space in spaces:
            output_of("ip", "netns", "add", space.name)
            cleanup.callback(output_of, "ip", "netns", "delete", space.name)
            space.sysctl("net.ipv6.conf.default.accept_dad=0")
        network = Network(*spaces)
        _prepare_router(network.router)
        _attach(network.sender, network.router, "sender", SENDER_PREFIXES)
        _attach(network.receiver, network.router, "receiver", RECEIVER_PREFIXES)
        _configure_hosts(network, scenario)
        yield network


def _prepare_router(router: Namespace) -> None:
    router.ip(f"tuntap add {TUN} mode tun", f"link set {TUN} up txqueuelen 10000")
    for family in (4, 6):
        router.ip(f"route add default dev {TUN} table {EMULATED_TABLE}", family=family)
    router.sysctl(
        "net.ipv4.ip_forward=1",
        "net.ipv6.conf.all.forwarding=1",
        "net.ipv4.conf.all.rp_filter=0",
        f"net.ipv4.conf.{TUN}.rp_filter=0",
    )


def _attach(host: Namespace, router: Namespace, device: str, prefixes: tuple[str, str]) -> None:
    router.ip(f"link add name {device} up type veth peer name eth0 netns {host.name}")
    host.ip("link set eth0 up", "link set lo up")
    for family, prefix, bits in zip((4, 6), prefixes, (24, 64), strict=True):
        router.ip(
            f"address add {prefix}1/{bits} dev {device}",
            f"rule add iif {device} lookup {EMULATED_TABLE}",
            family=family,
        )
        host.ip(
            f"address add {prefix}2/{bits} dev eth0",
            f"route add default via {prefix}1",
            family=family,
        )


def _configure_hosts(network: Network, scenario: Scenario) -> None:
    sender, receiver = network.sender, network.receiver
    for host in sender, receiver:
        host.sysctl("net.ipv4.tcp_no_metrics_save=1", *scenario.get("sysctl", []))
    if not scenario.get("tso", True):
        sender.run("ethtool", "-K", "eth0", "tso", "off", "gso", "off")
    if scenario.get("gro"):
        network.router.run("ethtool", "-K", "receiver", "tso", "off", "gso", "off")
        receiver.run("ethtool", "-K", "eth0", "gro", "on")
        receiver.run("tee", "/sys/class/net/eth0/gro_flush_timeout", feed=b"%d" % GRO_FLUSH_NS)
    subflows = [flow for flow in scenario["flows"] if flow.get("subflow")]
    for number, flow in enumerate(subflows, start=3):
        address = f"{RECEIVER_PREFIXES[0]}{number}"
        sender.ip("mptcp limits set subflows 4 add_addr_accepted 4")
        receiver.ip(
            f"address add {address}/24 dev eth0",
            f"mptcp endpoint add {address} port {flow['port']} signal",
        )
