"""Real programs in the guest, each slowed or broken by one known thing."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from testbed.draws.parts import Case, Dice, Family
from testbed.draws.queues import fifo
from testbed.draws.services import (
    PATIENCE_S,
    URL,
    Service,
    calls,
    curl,
    http2,
    redis,
    upload,
    web,
)
from testbed.scenario import FIRST_PORT, CapturePoint, Flow, Link, Reroute, Scenario

Span = tuple[float, float]
NEAR_MS, FAR_MS, SLOW_MBPS = (1, 8), (60, 120), (3, 7)
CONTROLS = ("cubic", "cubic", "cubic", "bbr", "reno")
TIMESTAMPS_SHARE = 0.8
SMALLEST_BUFFER_MS = 60  # so that slow start on a short path does not overflow it
MB = 10**6


@dataclass(frozen=True)
class Trouble:
    """`causes` lists the answers that count as right. The cure is `cured`, on a faultless path."""

    causes: str
    service: Service
    cured: Service | None = None
    rtt_ms: Span = (15, 80)
    mbps: Span = (25, 60)
    up: Link = field(default_factory=Link)
    down: Link = field(default_factory=Link)
    #: The links towards the server, at first and after a time. `void` loses everything.
    forward: str = "up"
    reroute: Reroute | None = None
    controls: tuple[str, ...] = CONTROLS
    outcome: str = "completed"
    #: The client is the `sender`. An end that cannot see the trouble is left out.
    capture: tuple[CapturePoint, ...] = ("sender", "receiver")


TROUBLES: dict[str, Callable[[Dice], Trouble]] = {}


def family(draw: Callable[[Dice], Trouble]) -> None:
    TROUBLES[draw.__name__.replace("_", "-")] = draw


def _size(dice: Dice) -> int:
    return dice.randint(2 * MB, 3 * MB)


@family
def server_time(dice: Dice) -> Trouble:
    sizes = dice.randint(10, 30), dice.randint(80, 900), dice.randint(200, 30_000)
    client = dice.choice(["", "--connections 4", "--depth 4"])
    think = f"--think-s {dice.between(0.25, 0.6)}"
    return Trouble("server-time", calls(*sizes, think, client), calls(*sizes, "", client))


@family
def server_time_redis(dice: Dice) -> Trouble:
    repeat = f"-r {dice.randint(8, 20)}"
    waiting = redis("redis-cli", f"{repeat} blpop list {dice.between(0.3, 0.8)}")
    return Trouble("server-time", waiting, redis("redis-cli", f"{repeat} lpop list"))


@family
def server_time_rare(dice: Dice) -> Trouble:
    sizes = dice.randint(50, 80), 200, dice.randint(500, 4000)
    think = f"--think-s {dice.between(1.5, 3)} --think-share 0.08"
    return Trouble("server-time", calls(*sizes, think), calls(*sizes), rtt_ms=(3, 25))


@family
def client_time(dice: Dice) -> Trouble:
    sizes = dice.randint(10, 25), dice.randint(80, 900), dice.randint(200, 20_000)
    think = f"--think-s {dice.between(0.3, 0.8)}"
    return Trouble("client-time", calls(*sizes, client=think), calls(*sizes))


@family
def video(dice: Dice) -> Trouble:
    size, chunks = dice.randint(150_000, 400_000), [curl()] * 5
    paused, unbroken = " && sleep 2 && ".join(chunks), " && ".join(chunks)
    return Trouble("client-time", web(size, paused), web(size, unbroken))


@family
def queries(dice: Dice) -> Trouble:
    return Trouble("round-trips", redis("redis-cli", f"-r {dice.randint(60, 150)} incr key"))


@family
def queries_pipelined(dice: Dice) -> Trouble:
    words = f"-c {dice.randint(1, 3)} -P {dice.randint(3, 6)} -n 900 -q incr key"
    return Trouble("round-trips", redis("redis-benchmark", words))


@family
def block_writes(dice: Dice) -> Trouble:
    blocks = calls(dice.randint(50, 90), dice.randint(16_000, 40_000), 60)
    return Trouble("round-trips", blocks, rtt_ms=FAR_MS)


@family
def http2_window(dice: Dice) -> Trouble:
    return Trouble("round-trips application", http2(_size(dice)), rtt_ms=FAR_MS)


@family
def nagle(dice: Dice) -> Trouble:
    sizes = dice.randint(40, 90), dice.randint(100, 900), dice.randint(100, 1200)
    server, client = dice.sample(["--nagle 1", ""], 2)
    return Trouble("nagle", calls(*sizes, server, client), calls(*sizes), rtt_ms=NEAR_MS)


@family
def rate_limit(dice: Dice) -> Trouble:
    size, limit = _size(dice), f"limit_rate {dice.randint(200, 450)}k;"
    return Trouble("application server-time", web(size, site=limit), web(size))


@family
def paced_upload(dice: Dice) -> Trouble:
    size = _size(dice)
    return Trouble("application", upload(size, f"--bwlimit {dice.randint(200, 400)}"), upload(size))


@family
def send_buffer(dice: Dice) -> Trouble:
    size, small = _size(dice), f"sndbuf={dice.randint(12, 32)}k"
    return Trouble("send-buffer", web(size, listen=small), web(size), rtt_ms=FAR_MS)


@family
def receive_window(dice: Dice) -> Trouble:
    plain, most = web(_size(dice)), dice.randint(30_000, 80_000)
    setting = dice.choice([f"tcp_rmem=4096 {most} {most}", "tcp_window_scaling=0"])
    return Trouble("receive-window", plain.tuned(client=setting), plain, rtt_ms=(90, 150))


@family
def slow_reader(dice: Dice) -> Trouble:
    size, pause = _size(dice), f"--read-pause-s {dice.between(0.03, 0.06)}"
    slow, cured = (
        calls(1, size, 50, it).tuned("tcp_rmem=4096 131072 250000") for it in (pause, "")
    )
    return Trouble("slow-reader", slow, cured, rtt_ms=(2, 30))


@family
def slow_start(dice: Dice) -> Trouble:
    client = curl(url=f"http://{URL}?[1-4]")
    pages = web(dice.randint(400_000, 800_000), client, site="keepalive_timeout 0;")
    return Trouble("slow-start", pages, rtt_ms=(70, 160), mbps=(200, 200))


@family
def full_link(dice: Dice) -> Trouble:
    size = dice.randint(3 * MB, 4 * MB)
    services = [
        web(size, curl(url=f"https://{URL}"), listen="ssl"),
        web(size // 4, curl("--parallel --parallel-immediate", f"http://{URL}?[1-4]")),
        upload(size),
    ]
    return Trouble("congestion", dice.choice(services), mbps=SLOW_MBPS)


@family
def full_link_fq_codel(dice: Dice) -> Trouble:
    page, fair = web(dice.randint(3 * MB, 4 * MB)), Link(qdisc="fq_codel")
    return Trouble("congestion", page, rtt_ms=(15, 50), mbps=SLOW_MBPS, down=fair)


def _either_way(causes: str, dice: Dice, fault: Link, controls: tuple[str, ...]) -> Trouble:
    if dice.flip():
        return Trouble(causes, it := web(_size(dice)), it, down=fault, controls=controls)
    return Trouble(causes, it := upload(_size(dice)), it, up=fault, controls=controls)


@family
def lossy_link(dice: Dice) -> Trouble:
    return _either_way("systemic-loss", dice, {"loss": dice.between(0.01, 0.025)}, ("cubic",))


@family
def policer(dice: Dice) -> Trouble:
    bucket = Link(police_mbps=dice.between(1.5, 3), police_bytes=dice.randint(30_000, 300_000))
    return _either_way("policer", dice, bucket, CONTROLS)


@family
def tail_loss(dice: Dice) -> Trouble:
    brief = calls(dice.randint(200, 300), 100, dice.randint(200, 1200))
    return Trouble("timeouts", brief, brief, rtt_ms=(1, 4), down={"loss": dice.between(0.04, 0.07)})


@family
def black_hole(dice: Dice) -> Trouble:
    page = web(dice.randint(100_000, 500_000)).tuned("tcp_mtu_probing=1")
    return Trouble("mtu-black-hole", page, page, down={"mtu_bytes": dice.randint(1280, 1480)})


@family
def lost_syn(dice: Dice) -> Trouble:
    page, mended = web(20_000), Reroute(at_s=dice.between(0.5, 6), forward=["up"])
    return Trouble("handshake", page, page, forward="void", reroute=mended, capture=("sender",))


@family
def refused(_dice: Dice) -> Trouble:
    return Trouble("", Service("", curl(), ("curl",)).failing(), outcome="refused")


@family
def unanswered(_dice: Dice) -> Trouble:
    page = web(1000).failing()
    return Trouble("handshake", page, forward="void", outcome="unanswered", capture=("sender",))


@family
def reset(dice: Dice) -> Trouble:
    impatient = f"--reset-after-bytes {dice.randint(300_000, 900_000)}"
    return Trouble("", calls(1, 100, _size(dice), client=impatient), outcome="reset")


@family
def cut_off(_dice: Dice) -> Trouble:
    page, cut = web(3 * MB).failing(), Reroute(at_s=1, forward=["void"])
    return Trouble("", page, mbps=SLOW_MBPS, reroute=cut, outcome="stalled", capture=("receiver",))


def _scenario(service: Service, link: Link, sysctl: list[str]) -> Scenario:
    flow = Flow(port=FIRST_PORT, forward=["up"], reverse=["down"])
    return {
        "seconds": PATIENCE_S,
        "guest": True,
        "programs": list(service.programs),
        "sysctl": sysctl,
        "links": {"up": link.copy(), "down": link.copy(), "void": {"loss": 1}},
        "flows": [flow | {"server": service.server, "client": service.client}],
    }


def _case(draw: Callable[[Dice], Trouble], dice: Dice) -> Case:
    trouble = draw(dice)
    rtt_ms, mbps = dice.between(*trouble.rtt_ms), dice.between(*trouble.mbps)
    link = fifo(dice, mbps, max(rtt_ms, SMALLEST_BUFFER_MS), (1, 1.5)) | {"delay_ms": rtt_ms / 2}
    sysctl = [
        f"net.ipv4.tcp_congestion_control={dice.choice(trouble.controls)}",
        f"net.ipv4.tcp_timestamps={int(dice.random() < TIMESTAMPS_SHARE)}",
    ]
    scenario = _scenario(trouble.service, link, sysctl)
    scenario["capture"] = list(trouble.capture)
    scenario["links"]["up"] |= trouble.up
    scenario["links"]["down"] |= trouble.down
    scenario["flows"][0]["forward"] = [trouble.forward]
    if trouble.reroute:
        scenario["flows"][0]["reroute"] = trouble.reroute

    causes, changes = trouble.causes.split(), {}
    if "round-trips" in causes or "slow-start" in causes:
        moved_ms = round(rtt_ms * dice.choice([0.3, 2.5]), 1)
        changes[f"--rtt-ms {moved_ms}"] = moved = deepcopy(scenario)
        for way in "up", "down":
            moved["links"][way]["delay_ms"] = moved_ms / 2
    cured = _scenario(trouble.cured, link, sysctl) if trouble.cured else None
    labels = {"causes": causes, "outcome": trouble.outcome}
    return Case(scenario, labels, changes, cured=cured, runs_per_change=1)


FAMILIES: dict[str, Family] = {name: partial(_case, draw) for name, draw in TROUBLES.items()}
