"""Parallel links as a user describes them: in a short list, or a TOML file of `[[link]]` tables."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pathlens.errors import PathlensError, UsageError
from pathlens.path.bounds import MAX_BUFFER_PACKETS, MAX_LOSS_RATE, RATE_RANGE_MBPS, check_range
from pathlens.path.parallel import ParallelLink

LINK_COUNT_RANGE = (2, 64)
MAX_FILE_BYTES = 2**20
RANGES = {
    "capacity_mbps": RATE_RANGE_MBPS,
    "delay_ms": (0, 2500),
    "loss_rate": (0, MAX_LOSS_RATE),
    "buffer_packets": (1, MAX_BUFFER_PACKETS),
}
REQUIRED = ("capacity_mbps", "delay_ms")
#: Each link's Mb/s, one-way delay in ms and perhaps loss rate: `100:10,50:25:0.001`.
_LINK = r"[\d.]+:[\d.]+(?::[\d.e-]+)?"
_SHORT_LIST = re.compile(rf"{_LINK}(?:,{_LINK})*")
FORM = "Each link is a [[link]] table with lines such as capacity_mbps = 100 and delay_ms = 12.5"


def load_links(file: str | Path, *, anonymize: bool = False) -> list[ParallelLink]:
    """Raises `PathlensError` with the file, the fault and the remedy."""
    if _SHORT_LIST.fullmatch(str(file)):
        return _read_short_list(str(file))
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES)
    except OSError as error:
        raise PathlensError(f"Cannot read $file: {error.strerror}.", file=file) from None
    try:
        document = tomllib.loads(_decode(content))
    except (ValueError, RecursionError) as error:
        raise PathlensError(
            f"$file is not valid TOML: $cause. {FORM}.", file=file, cause=error
        ) from None
    try:
        links = [_read_link(table, place) for place, table in enumerate(_tables(document), 1)]
        check_links(links)
    except UsageError as error:
        raise PathlensError("$file: $cause", file=file, cause=error) from None
    if anonymize:
        return [replace(link, name=f"link-{place}") for place, link in enumerate(links, 1)]
    return links


def check_links(links: Sequence[ParallelLink]) -> None:
    check_range("the number of links", len(links), *LINK_COUNT_RANGE)
    for place, link in enumerate(links, 1):
        if link.capacity_mbps is None:
            raise UsageError(f"link {place} needs capacity_mbps.")
        if link.loss_rate > MAX_LOSS_RATE:
            raise UsageError(
                f"loss_rate of link {place} is a share of at most {MAX_LOSS_RATE}, not"
                f" {link.loss_rate:g}. For {link.loss_rate:g}% write {link.loss_rate / 100:g}."
            )
        for key, bounds in RANGES.items():
            if (value := getattr(link, key)) is not None:
                check_range(f"{key} of link {place}", value, *bounds)


def _read_short_list(text: str) -> list[ParallelLink]:
    links = []
    for place, link in enumerate(text.split(","), 1):
        try:
            capacity_mbps, delay_ms, loss_rate, *_ = *map(float, link.split(":")), 0.0
        except ValueError:
            raise UsageError(f"{link!r} is no link. Write Mb/s:ms, as in 100:12.5.") from None
        links.append(ParallelLink(str(place), capacity_mbps, delay_ms, loss_rate))
    check_links(links)
    return links


def _decode(content: bytes) -> str:
    """TOML is UTF-8, but Windows editors also save UTF-16, or a code page that only names use."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    else:
        text = content.decode("utf-8-sig", errors="replace")
    # Text pasted from a web page brings no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def _tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    tables = document.get("link")
    if stray := document.keys() - {"link"}:
        raise UsageError(f"$key has no meaning here. {FORM}.", key=repr(min(stray)))
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"there is no list of links. {FORM}.")
    return tables


def _read_link(table: dict[str, Any], place: int) -> ParallelLink:
    keys = ["name", *RANGES]
    for key, value in table.items():
        if key not in keys:
            meant = difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0.5) or keys
            raise UsageError(f"link {place} has an unknown key {key!r}. Use {', '.join(meant)}.")
        kinds = (int,) if key == "buffer_packets" else (int, float)
        if key != "name" and (type(value) not in kinds or abs(value) >= 2**63):
            wanted = "a whole number" if key == "buffer_packets" else "a number"
            raise UsageError(
                f"{key} of link {place} must be {wanted} without quotes or a unit, not {value!r}.",
            )
    if missing := [key for key in REQUIRED if key not in table]:
        raise UsageError(f"link {place} needs {' and '.join(missing)}.")
    return ParallelLink(name=str(table.pop("name", place)), **table)
