"""The commands that would confirm a prediction. Each runs as printed; prose stays in `where`."""

import shlex
from dataclasses import dataclass

IPERF3_MAX_STREAMS = 128
#: iperf3 runs for as long as the capture, within these bounds.
CONFIRM_RANGE_S = (10, 60)
#: Linux's least and initial sizes of a socket's buffers, which stay as they are.
RECEIVE_SIZES, SEND_SIZES = "4096 131072", "4096 16384"
#: The kernel's own bookkeeping takes up to half of a buffer.
BUFFER_OVER_WINDOW = 2


@dataclass(frozen=True)
class Step:
    #: Where to run it, and what its shell variables stand for.
    where: str
    command: str


def iperf3(receiver: str, duration_s: float, streams: int, cc: str | None = None) -> list[Step]:
    """No steps if there are more streams than iperf3 can open."""
    if streams > IPERF3_MAX_STREAMS:
        return []
    seconds = round(min(max(duration_s, CONFIRM_RANGE_S[0]), CONFIRM_RANGE_S[1]))
    command = f"iperf3 -c {shlex.quote(receiver)} -t {seconds} -P {streams}"
    if cc:
        # Others may choose only among net.ipv4.tcp_allowed_congestion_control.
        return [Step("on the sender, as root", f"{command} -C {cc}")]
    return [Step("on the sender", command)]


def allow_window(window_bytes: int) -> list[Step]:
    """Raises the limits of autotuning, which serves every program and needs no `iperf3 -w`."""
    most = min(BUFFER_OVER_WINDOW * window_bytes, 2**31 - 1)
    return [
        Step("on the receiver, as root", f"sysctl -w net.ipv4.tcp_rmem='{RECEIVE_SIZES} {most}'"),
        Step("on the sender, as root", f"sysctl -w net.ipv4.tcp_wmem='{SEND_SIZES} {most}'"),
    ]


def set_queue(qdisc: str) -> list[Step]:
    """Under the shaper, if there is one: replacing the root would remove the bottleneck itself."""
    where = (
        "on the bottleneck, as root; DEV is its interface, and PARENT its shaper's class, such as"
        " 1:1, or root if it has no shaper"
    )
    return [Step(where, f'tc qdisc replace dev "${{DEV:?}}" parent "${{PARENT:?}}" {qdisc}')]


def hash_by_flow() -> list[Step]:
    """A bond hashes by MAC address unless told otherwise, which puts all flows on one link."""
    where = "on a Linux router that sprays, as root; then move its links to this bond"
    command = "ip link add byflow type bond mode balance-xor xmit_hash_policy layer3+4"
    return [Step(where, command)]
