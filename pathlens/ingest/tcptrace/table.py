"""The rows of `--csv`, `--tsv` or `--sv`, perhaps after a trip through a spreadsheet."""

import csv
import re

from pathlens.ingest.tcptrace.endpoints import Endpoint
from pathlens.ingest.tcptrace.text import FormatError
from pathlens.ingest.tcptrace.totals import Connection, Figures, key_of, time_ns

#: Its group is the separator, with any spaces around it.
HEADER = re.compile(r"""host[_ ][ab]["']?([^\w"']{1,8})["']?host[_ ][ab]\b""", re.IGNORECASE)


class Table:
    def __init__(self, header: str, separator: str) -> None:
        self._separator = separator.strip(" ")[:1] or " "
        self._columns = [key_of(cell) for cell in self._cells(header)]
        self._width = max((at + 1 for at, name in enumerate(self._columns) if name), default=0)

    def row(self, line: str) -> Connection | None:
        """None for a comment, a title, an empty row or a row of sums."""
        cells = self._cells(line)
        named = dict(zip(self._columns, cells, strict=False))
        is_comment = line.startswith(("#", '"#')) and not any(cells[4:])
        if is_comment or not (named.get("host a") and named.get("host b")):
            return None
        if len(cells) < self._width or any(cells[self._width :]):
            raise FormatError(
                f"the row has {len(cells)} cells for {self._width} columns; "
                "use the file as tcptrace wrote it, or save it with its cells quoted"
            )
        return _connection(named)

    def _cells(self, line: str) -> list[str]:
        try:
            cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True), [])
        except (csv.Error, ValueError) as fault:
            raise FormatError(f"not a table row ({fault}); run tcptrace again") from None
        return [cell.strip().removeprefix("=").strip("\"' ") for cell in cells]


def _connection(named: dict[str, str]) -> Connection:
    connection, shared = Connection(), Figures(named)
    for end in "ab":
        port = shared.required(f"port {end}")
        connection.ends.append(Endpoint.of(named[f"host {end}"], str(port)))
    for label in ("first packet", "last packet"):
        if (number := shared.number(label)) is not None:
            # tcptrace does not pad the microseconds: "12.5000" is 12.005 s.
            seconds, _, microseconds = f"{number:f}".partition(".")
            connection.times_ns.append(time_ns(int(seconds), int(microseconds[:6] or 0)))
    for column, cell in named.items():
        label, _, way = column.rpartition(" ")
        if way in ("a2b", "b2a"):
            connection.sides[way == "b2a"][label] = cell
    return connection
