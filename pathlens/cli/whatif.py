from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli.options import Request, answer, json_option, request_options
from pathlens.cli.saved import model_file_of
from pathlens.errors import UsageError

if TYPE_CHECKING:
    from pathlens.fit import LossModel
    from pathlens.replay import Assumptions

_Command = Callable[..., None]
_UNIT_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([kmg]?)(?:i?b)?", re.IGNORECASE)
#: Commas that may separate thousands. Nobody means one number by 50,100 or 100,200.
_THOUSANDS = re.compile(r"\d,\d{3}|\d{1,3}(,\d{3})*,0\d\d(,\d{3})*")


def _size_bytes(text: str) -> int:
    """As iperf3 reads sizes: K, M and G are powers of 1024."""
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError(text)
    return round(float(found[1]) * _UNIT_BYTES[found[2].lower()])


def _switch(text: str) -> bool:
    if text not in ("on", "off"):
        raise ValueError(text)
    return text == "on"


def _loss_model(text: str) -> LossModel:
    """A rate of independent loss, or the path of a model file."""
    from pathlens.fit import Bernoulli, load_model

    try:
        return Bernoulli(float(text))
    except ValueError:
        return load_model(Path(text)).model


class _Sweep(click.ParamType):  # type: ignore[type-arg]
    """One value, a list such as `8,32,128`, or for whole numbers a span such as `1..12`."""

    name = "value"

    def __init__(self, read: Callable[[str], object], example: str) -> None:
        self._read, self._example = read, example

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Sequence[object]:
        if _THOUSANDS.fullmatch(value):
            self.fail(
                f"{value!r} could be one number or a sweep; write {value.replace(',', '')}"
                f" or '{value.replace(',', ', ')}'.",
                param,
                ctx,
            )
        try:
            if self._read is int and ".." in value:
                first, last = map(int, value.split(".."))
                if first > last:
                    self.fail(f"{value!r} runs backwards; write {last}..{first}.", param, ctx)
                return range(first, min(last, first + 2**31) + 1)
            return [self._read(part.strip()) for part in value.split(",")]
        except (ValueError, OverflowError):
            self.fail(f"{value!r} cannot be read; write it like {self._example}.", param, ctx)


_FACTS: dict[str, Callable[[str], Any]] = {
    "capacity-mbps": float,
    "base-rtt-ms": float,
    "buffer-packets": int,
    "aqm": str,
    "loss": _loss_model,
    "competing-flows": int,
    "background-mbps": float,
    "cc": str,
    "window-bytes": _size_bytes,
    "app-mbps": float,
}


def _assumptions(facts: Sequence[str]) -> Assumptions:
    from pathlens.replay import Assumptions

    values = {}
    for fact in facts:
        name, _, text = fact.partition("=")
        if name not in _FACTS or not text:
            message = f"{fact!r} is not NAME=VALUE with one of {', '.join(_FACTS)}."
            raise click.BadParameter(message, param_hint="--assume")
        try:
            values[name.replace("-", "_")] = _FACTS[name](text)
        except (ValueError, OverflowError):
            raise click.BadParameter(
                f"{text!r} is no value for {name}.", param_hint="--assume"
            ) from None
    return Assumptions(**values)


def _setting(
    flag: str, read: Callable[[str], object], metavar: str, example: str, help: str
) -> Callable[[_Command], _Command]:
    """An option for a field of `Change`."""
    return click.option(flag, type=_Sweep(read, example), metavar=metavar, help=help)


@click.command("whatif")
@request_options
@_setting("--streams", int, "N", "4, 2,4,8 or 1..12", "N streams replace the transfer's own.")
@_setting(
    "--cc",
    str,
    "NAME",
    "bbr",
    "Congestion control: reno, cubic, bbr, dctcp, pert, pert-pi, fractional or combined; lia"
    " couples the streams as MPTCP does, lia-tr and lia-si only while the trend line or the"
    " same-instant test finds a shared bottleneck, and macroflow gives them one window.",
)
@_setting(
    "--combined-j",
    float,
    "J",
    "10",
    "Hacker's j for --cc combined: 2 unless given; he suggests 10 for systemic loss.",
)
@_setting("--pert-min-ms", float, "MS", "5", "The queueing delay at which PERT begins to yield: 5.")
@_setting(
    "--pert-max-ms", float, "MS", "10", "The delay at which it reaches --pert-probability: 10."
)
@_setting(
    "--pert-probability", float, "P", "0.05", "The chance that it then yields to an ACK: 0.05."
)
@_setting(
    "--pert-decrease", float, "SHARE", "0.35", "The share of its window that it gives up: 0.35."
)
@_setting("--buffer-packets", int, "N", "100 or 50,100,200", "The bottleneck's buffer.")
@_setting(
    "--aqm", str, "NAME", "codel", "The bottleneck's queue: droptail, red, codel, fq-codel or pie."
)
@_setting(
    "--window-bytes",
    _size_bytes,
    "SIZE",
    "65535, 256K or 4M",
    "Each stream's receive window, such as 4M.",
)
@_setting("--send-buffer-bytes", _size_bytes, "SIZE", "256K or 4M", "Each stream's send buffer.")
@_setting("--capacity-mbps", float, "RATE", "100 or 100,1000", "The bottleneck's rate.")
@_setting("--rtt-ms", float, "MS", "20 or 20,80", "The base round trip, as if an end were moved.")
@_setting(
    "--loss-rate",
    float,
    "SHARE",
    "0 or 0.001",
    "Independent loss in place of the path's systemic loss; 0 repairs the path.",
)
@_setting("--pacing", _switch, "on|off", "on", "Pace a sender that does not pace itself.")
@_setting("--pacing-mbps", float, "RATE", "50", "Pace each stream at up to this; 0 lifts a cap.")
@_setting("--ecn", _switch, "on|off", "on", "The hosts use ECN, and an AQM marks.")
@_setting("--mark-packets", int, "N", "20", "The queue marks from this length on, as for DCTCP.")
@_setting("--mtu-bytes", int, "N", "9000", "The size of a full packet.")
@_setting("--policer-mbps", float, "RATE", "20", "A policer before the queue; 0 removes one.")
@_setting("--policer-burst-bytes", _size_bytes, "SIZE", "256K", "The policer's bucket.")
@_setting("--competing-flows", int, "N", "2", "N long flows replace those that compete.")
@_setting("--competing-cc", str, "NAME", "bbr", "What they run: cubic, reno, bbr or dctcp.")
@_setting("--competing-rtt-ms", float, "MS", "20", "Their base round trip.")
@_setting("--background-mbps", float, "RATE", "5", "Other traffic that ignores loss.")
@_setting("--background-pulses", _switch, "on|off", "off", "It comes in pulses, or else steadily.")
@_setting("--others-from-s", float, "S", "5", "When the competing flows and the background begin.")
@_setting("--others-until-s", float, "S", "15", "When they end.")
@_setting("--short-flows-mbps", float, "RATE", "5", "The load of short flows that come at random.")
@_setting("--return-flows", int, "N", "1", "Long flows that go the other way, beside the ACKs.")
@_setting("--return-mbps", float, "RATE", "2", "The rate of the link that they fill.")
@_setting("--reorder-rate", float, "SHARE", "0.01", "The share of packets that are held back.")
@_setting("--reorder-ms", float, "MS", "5", "For how long.")
@_setting(
    "--split",
    str,
    "NAME",
    "dch",
    "How packets are spread over parallel links: dch, dch-pr, bbh, nh, round-robin or static.",
)
@_setting(
    "--split-policy",
    str,
    "NAME",
    "even",
    "What a dynamic split aims at: biased (better links fill first; the default) or even.",
)
@click.option(
    "--links",
    "links_file",
    metavar="LINKS",
    help="Replay every TCP flow over these parallel links: Mb/s:ms for each, as in 100:10,50:25."
    " Or a TOML file of [[link]] tables with capacity_mbps and delay_ms, and perhaps name,"
    " loss_rate and buffer_packets.",
)
@click.option(
    "--assume",
    "facts",
    multiple=True,
    metavar="NAME=VALUE",
    help="A fact about the path as captured, in place of what is inferred. May be repeated."
    f" NAME is {', '.join(_FACTS)}.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seeds the simulation."
)
@json_option
def command(
    request: Request,
    links_file: str | None,
    facts: Sequence[str],
    seed: int,
    as_json: bool,
    **settings: Sequence[Any] | None,
) -> None:
    """Predict what a change would gain, or rank the changes worth trying.

    It infers the path under the largest TCP transfer, replays the capture on it, and then replays
    the change. Give several values, as in 2,4,8 or 1..12, to sweep.

    \b
    Examples:
      pathlens whatif transfer.pcap
      pathlens whatif transfer.pcap --streams 1..12
      pathlens whatif transfer.pcap --cc bbr --assume capacity-mbps=1000
      pathlens whatif scenario.json --aqm fq-codel
      pathlens whatif queries.pcap --rtt-ms 5
      pathlens whatif router.pcap --links 100:10,50:25 --split dch,nh
    """
    from pathlens.path import load_scenario
    from pathlens.replay import Change, check_sweep_size, load_links, whatif, whatif_on
    from pathlens.reports.terminal.whatif import render

    asked = {name: values for name, values in settings.items() if values is not None}
    check_sweep_size(math.prod(map(len, asked.values())))
    combinations = itertools.product(*asked.values()) if asked else ()
    changes = [Change(**dict(zip(asked, values, strict=True))) for values in combinations]
    assume = _assumptions(facts)
    links = load_links(links_file, anonymize=request.anonymize) if links_file else None
    if file := Path(request.inputs[0]).suffix.lower() == ".json" and model_file_of(request):
        if facts or links:
            raise UsageError(
                "$file describes its path, so edit it in place of --assume or --links.", file=file
            )
        result = whatif_on(load_scenario(file), changes, seed=seed)
    else:
        with request.open(step="Replaying changes") as traffic:
            result = whatif(traffic, changes, assume=assume, links=links, seed=seed)
    answer(result, lambda: render(result), as_json=as_json)
