from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli.options import Request, answer, json_option, request_options

if TYPE_CHECKING:
    from pathlens.fit import LossModel
    from pathlens.replay import Assumptions

_UNIT_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([kmg]?)(?:i?b)?", re.IGNORECASE)


def _size_bytes(text: str) -> int:
    """As iperf3 reads sizes: K, M and G are powers of 1024."""
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError(text)
    return round(float(found[1]) * _UNIT_BYTES[found[2].lower()])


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


@click.command("whatif")
@request_options
@click.option(
    "--streams",
    type=_Sweep(int, "4, 2,4,8 or 1..12"),
    metavar="N",
    help="N streams replace the transfer's own.",
)
@click.option(
    "--cc",
    type=_Sweep(str, "bbr"),
    metavar="NAME",
    help="Congestion control: reno, cubic, bbr, pert, pert-pi, fractional or combined.",
)
@click.option(
    "--combined-j",
    type=_Sweep(float, "10"),
    metavar="J",
    help="Hacker's j for --cc combined: 2 unless given; he suggests 10 for systemic loss.",
)
@click.option(
    "--buffer-packets",
    type=_Sweep(int, "100 or 50,100,200"),
    metavar="N",
    help="The bottleneck's buffer.",
)
@click.option(
    "--aqm",
    type=_Sweep(str, "codel"),
    metavar="NAME",
    help="The bottleneck's queue: droptail, red or codel.",
)
@click.option(
    "--window-bytes",
    type=_Sweep(_size_bytes, "65535, 256K or 4M"),
    metavar="SIZE",
    help="Each stream's receive window, such as 4M.",
)
@click.option(
    "--capacity-mbps",
    type=_Sweep(float, "100 or 100,1000"),
    metavar="RATE",
    help="The bottleneck's rate.",
)
@click.option(
    "--split",
    type=_Sweep(str, "dch"),
    metavar="NAME",
    help="How packets are spread over parallel links: dch, dch-pr, bbh, nh, round-robin or static.",
)
@click.option(
    "--split-policy",
    type=_Sweep(str, "even"),
    metavar="NAME",
    help="What a dynamic split aims at: biased (better links fill first; the default) or even.",
)
@click.option(
    "--links",
    "links_file",
    type=Path,
    metavar="FILE.toml",
    help="Replay every TCP flow over these parallel links. Each is a [[link]] table with"
    " capacity_mbps and delay_ms, and perhaps name, loss_rate and buffer_packets.",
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
    links_file: Path | None,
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
      pathlens whatif router.pcap --links links.toml --split dch,nh
    """
    from pathlens.replay import Change, check_sweep_size, load_links, whatif
    from pathlens.reports.terminal.whatif import render

    asked = {name: values for name, values in settings.items() if values is not None}
    check_sweep_size(math.prod(map(len, asked.values())))
    combinations = itertools.product(*asked.values()) if asked else ()
    changes = [Change(**dict(zip(asked, values, strict=True))) for values in combinations]
    assume = _assumptions(facts)
    links = load_links(links_file) if links_file else None
    with request.open() as traffic:
        result = whatif(traffic, changes, assume=assume, links=links, seed=seed)
    answer(result, lambda: render(result), as_json=as_json)
