"""Real programs in the guest, each slowed or broken by one known thing, on a path of its own."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from testbed.draws.parts import Case, Dice, Family
from testbed.draws.programs import (
    CONTROLS,
    NAME,
    PATIENCE_S,
    URL,
    Service,
    calls,
    curl,
    http2,
    proxied,
    quic,
    redis,
    resolver,
    scenario_of,
    stack,
    upload,
    web,
)
from testbed.draws.queues import fifo
from testbed.scenario import DNS_PORT, CapturePoint, Flow, Link, Reroute

Span = tuple[float, float]
NEAR_MS, FAR_MS, SLOW_MBPS = (1, 8), (60, 120), (3, 7)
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
    #: The same two for lookups, where the client makes any.
    lookups: str | None = None
    lookups_reroute: Reroute | None = None
    controls: tuple[str, ...] = CONTROLS
    outcome: str = "completed"
    is_healthy: bool = False
    #: The client is the `sender`. An end that cannot see the trouble is left out.
    capture: tuple[CapturePoint, ...] = ("sender", "receiver")


TROUBLES: dict[str, Callable[[Dice], Trouble]] = {}


def family(draw: Callable[[Dice], Trouble]) -> None:
    TROUBLES[draw.__name__.replace("_", "-")] = draw


def _size(dice: Dice) -> int:
    return dice.randint(2 * MB, 3 * MB)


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


def _secure(dice: Dice, options: str = "", url: str = "$SERVER:$PORT/2000") -> str:
    version = dice.choice(["--tlsv1.3", "--tls-max 1.2"])
    return curl(f"{version} {dice.choice(['--http1.1', '--http2'])} {options}", f"https://{url}")


@family
def healthy(dice: Dice) -> Trouble:
    page = proxied(_secure(dice, url=f"{NAME}:$PORT/{dice.randint(2000, 30_000)}"), 0)
    return Trouble("", page, rtt_ms=(5, 40), lookups="up", is_healthy=True)


@family
def hang(dice: Dice) -> Trouble:
    mute = calls(1, 300, 300, f"--think-s {3 * PATIENCE_S}")
    mute = mute._replace(
        client=f"timeout {dice.between(3, 9)} {mute.client}", programs=("timeout",)
    )
    return Trouble("server-time", mute.failing(), outcome="no-response")


@family
def hang_behind_tls(dice: Dice) -> Trouble:
    page = proxied(_secure(dice, f"--max-time {dice.between(3, 9)}"), 3 * PATIENCE_S)
    return Trouble("server-time", page.failing(), outcome="no-response")


@family
def untrusted(dice: Dice) -> Trouble:
    page = proxied(_secure(dice, "--no-insecure --cacert certificate"), 0)
    return Trouble("", page.failing(), outcome="tls-failed")


@family
def lost_lookup(dice: Dice) -> Trouble:
    page = proxied(_secure(dice, url=f"{NAME}:$PORT/2000"), 0)
    mended = Reroute(at_s=dice.between(1, 4), forward=["up"])
    return Trouble("dns", page, lookups="void", lookups_reroute=mended, capture=("sender",))


@family
def dead_resolver(dice: Dice) -> Trouble:
    page = proxied(_secure(dice, url=f"{NAME}:$PORT/2000"), 0).failing()
    return Trouble("dns", page, lookups="void", outcome="unanswered", capture=("sender",))


@family
def quic_lossy_link(dice: Dice) -> Trouble:
    return Trouble("systemic-loss", quic(_size(dice)), down={"loss": dice.between(0.015, 0.03)})


@family
def quic_full_link(dice: Dice) -> Trouble:
    return Trouble("congestion", quic(dice.randint(3 * MB, 4 * MB)), mbps=SLOW_MBPS)


@family
def quic_window(dice: Dice) -> Trouble:
    window = f"--max-data {dice.randint(40, 90)}K --max-window 0"
    return Trouble("receive-window", quic(_size(dice), window), rtt_ms=FAR_MS)


def _case(draw: Callable[[Dice], Trouble], dice: Dice) -> Case:
    trouble = draw(dice)
    rtt_ms, mbps = dice.between(*trouble.rtt_ms), dice.between(*trouble.mbps)
    link = fifo(dice, mbps, max(rtt_ms, SMALLEST_BUFFER_MS), (1, 1.5)) | {"delay_ms": rtt_ms / 2}
    sysctl = stack(dice, trouble.controls)
    scenario = scenario_of(trouble.service, link, sysctl)
    scenario["capture"] = list(trouble.capture)
    scenario["links"]["up"] |= trouble.up
    scenario["links"]["down"] |= trouble.down
    scenario["flows"][0]["forward"] = [trouble.forward]
    if trouble.reroute:
        scenario["flows"][0]["reroute"] = trouble.reroute
    if trouble.lookups:
        names = resolver()
        flow = Flow(port=DNS_PORT, forward=[trouble.lookups], reverse=["down"])
        if trouble.lookups_reroute:
            flow["reroute"] = trouble.lookups_reroute
        scenario["flows"].append(flow | {"server": names.server, "client": names.client})
        scenario["programs"] += names.programs

    causes, changes = trouble.causes.split(), {}
    if "round-trips" in causes or "slow-start" in causes:
        moved_ms = round(rtt_ms * dice.choice([0.3, 2.5]), 1)
        changes[f"--rtt-ms {moved_ms}"] = moved = deepcopy(scenario)
        for way in "up", "down":
            moved["links"][way]["delay_ms"] = moved_ms / 2
    if trouble.cured:
        changes[trouble.causes] = scenario_of(trouble.cured, link, sysctl)
    labels = {"causes": causes, "outcome": trouble.outcome, "is_healthy": trouble.is_healthy}
    return Case(scenario, labels, changes, runs_per_change=1)


FAMILIES: dict[str, Family] = {name: partial(_case, draw) for name, draw in TROUBLES.items()}
