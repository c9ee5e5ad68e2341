"""Links whose queue is the kernel's own: a TAP device each, with a qdisc under an HTB shaper."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread

from testbed.lab.network import Namespace
from testbed.scenario import RATE_STEP_S, Link, Scenario

ONE_FRAME_BYTES = 1600  # the shallowest bucket that passes a full frame


def _devices(scenario: Scenario) -> dict[str, Link]:
    """Named as in `open_qdisc` in qdisc.c."""
    links = enumerate(scenario["links"].values())
    return {f"qdisc{number}": link for number, link in links if "qdisc" in link}


def _shaper(device: str, link: Link, factor: float = 1) -> str:
    burst = link.get("burst_bytes", ONE_FRAME_BYTES)
    rate = f"rate {factor * link['mbps']:.4f}mbit burst {burst} cburst {burst}"
    return f"class replace dev {device} parent 1: classid 1:1 htb {rate} quantum {ONE_FRAME_BYTES}"


def add_qdiscs(router: Namespace, scenario: Scenario) -> None:
    for device, link in _devices(scenario).items():
        router.ip(f"tuntap add {device} mode tap")
        # The emulator must read back nothing but its own packets.
        router.sysctl(f"net.ipv6.conf.{device}.disable_ipv6=1")
        router.ip(f"link set {device} up")
        router.run("tc", *f"qdisc add dev {device} root handle 1: htb default 1".split())
        router.run("tc", *_shaper(device, link).split())
        router.run("tc", *f"qdisc add dev {device} parent 1:1 {link['qdisc']}".split())


@contextmanager
def varying_rates(router: Namespace, scenario: Scenario) -> Iterator[None]:
    """Step each shaper through its `rate_factors`, over and over."""
    devices = {name: it for name, it in _devices(scenario).items() if it.get("rate_factors")}
    done = Event()

    def vary() -> None:
        command = router.command("tc", "-batch", "-")
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as tc:
            for step in count():
                for device, link in devices.items():
                    factor = link["rate_factors"][step % len(link["rate_factors"])]
                    print(_shaper(device, link, factor), file=tc.stdin, flush=True)
                if done.wait(RATE_STEP_S):
                    break

    thread = Thread(target=vary)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
