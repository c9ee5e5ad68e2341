"""One transfer captured at both ends, to check counts of loss, reordering and delay."""

from testbed.draws.parts import Case, Dice, Family, one_path, queue, through_neck, unseen_rivals
from testbed.scenario import FIRST_CROSS_PORT, FIRST_PORT, Link, Scenario

SECONDS = 15
RTT_MS = (20, 80)


def _transfer(dice: Dice, faults: Link) -> Scenario:
    rtt_ms = dice.between(*RTT_MS)
    neck = queue(dice.between(4, 9), rtt_ms, dice.between(0.5, 2))
    scenario = one_path(SECONDS, rtt_ms, neck | faults, dice.choice(["reno", "cubic", "bbr"]))
    scenario["capture"] = ["sender", "receiver"]
    scenario["tso"] = dice.random() < 0.7
    if dice.flip():
        scenario["receiver_clock"] = {
            "offset_s": dice.between(-3, 3),
            "skew_ppm": dice.between(-150, 150),
        }
    return scenario


def _light_loss(dice: Dice) -> Link:
    return {"loss": dice.between(0.003, 0.012)}


def random_loss(dice: Dice) -> Case:
    return Case(_transfer(dice, {"loss": dice.between(0.005, 0.03)}))


def bursts(dice: Dice) -> Case:
    faults: Link = {
        "gap_s": dice.between(0.7, 1.6),
        "burst_s": dice.between(0.05, 0.15),
        "burst_loss": dice.between(0.3, 0.8),
    }
    return Case(_transfer(dice, faults))


def congestion(dice: Dice) -> Case:
    scenario = _transfer(dice, {})
    scenario["flows"] += [through_neck(FIRST_PORT + 1, "cubic"), unseen_rivals(3)]
    return Case(scenario)


def policer(dice: Dice) -> Case:
    faults: Link = {
        "mbps": 40,
        "buffer_packets": 500,
        "police_mbps": dice.between(2, 5),
        "police_bytes": dice.choice([30_000, 100_000]),
    }
    return Case(_transfer(dice, faults))


def ack_loss(dice: Dice) -> Case:
    """ACKs cross a lossy link that a download keeps full."""
    scenario = _transfer(dice, _light_loss(dice))
    scenario["links"]["up"] = queue(3, 0, 0) | {"loss": dice.between(0.03, 0.1)}
    scenario["flows"][0]["reverse"] = back = ["up", "back"]
    scenario["flows"].append(
        {"port": FIRST_CROSS_PORT + 1, "forward": ["access"], "reverse": back, "download": True}
    )
    return Case(scenario)


def ipv6_gro(dice: Dice) -> Case:
    scenario = _transfer(dice, _light_loss(dice))
    scenario.update({"ipv6": True, "gro": True, "interface": "any", "snaplen": 140})
    return Case(scenario)


def no_sack(dice: Dice) -> Case:
    scenario = _transfer(dice, _light_loss(dice))
    scenario["sysctl"] = ["net.ipv4.tcp_sack=0"]
    return Case(scenario)


def no_timestamps(dice: Dice) -> Case:
    held: Link = {"hold_probability": 0.01, "hold_ms": dice.between(15, 40)}
    scenario = _transfer(dice, _light_loss(dice) | held)
    scenario["sysctl"] = ["net.ipv4.tcp_timestamps=0"]
    return Case(scenario)


def rtp(dice: Dice) -> Case:
    scenario = _transfer(dice, _light_loss(dice) | {"hold_probability": 0.01, "hold_ms": 25})
    scenario["flows"][0]["rtp"] = 100
    scenario["flows"].append(unseen_rivals(3))
    return Case(scenario)


def spray(dice: Dice) -> Case:
    """Packets take a short and a long path in turn."""
    scenario = _transfer(dice, _light_loss(dice))
    links = scenario["links"]
    links["long"] = {"delay_ms": round(links["access"]["delay_ms"] + dice.uniform(5, 30), 4)}
    scenario["flows"][0]["spray"] = [["neck", "access"], ["neck", "long"]]
    return Case(scenario)


def stragglers(dice: Dice) -> Case:
    """A few packets are held back, some for longer than a round trip."""
    held: Link = {"hold_probability": dice.between(0.01, 0.05), "hold_ms": dice.between(8, 100)}
    return Case(_transfer(dice, _light_loss(dice) | held))


def jitter(dice: Dice) -> Case:
    """Both directions cross a radio-like link."""
    scenario = _transfer(dice, _light_loss(dice))
    for name in "access", "back":
        scenario["links"][name]["jitter_ms"] = dice.between(1, 4)
    return Case(scenario)


def reroute(dice: Dice) -> Case:
    """Halfway through, the forward path becomes longer or shorter."""
    scenario = _transfer(dice, _light_loss(dice))
    links = scenario["links"]
    links["detour"] = {"delay_ms": round(links["access"]["delay_ms"] * dice.uniform(0.3, 2), 4)}
    scenario["flows"][0]["reroute"] = {"at_s": SECONDS / 2, "forward": ["detour", "neck"]}
    return Case(scenario)


FAMILIES: dict[str, Family] = {
    "random": random_loss,
    "bursts": bursts,
    "congestion": congestion,
    "policer": policer,
    "ack-loss": ack_loss,
    "ipv6-gro": ipv6_gro,
    "no-sack": no_sack,
    "no-timestamps": no_timestamps,
    "rtp": rtp,
    "spray": spray,
    "stragglers": stragglers,
    "jitter": jitter,
    "reroute": reroute,
}
