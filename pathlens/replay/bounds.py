"""The range of each setting that a user can give."""

from pathlens.errors import UsageError

MAX_STREAMS = 1000
MAX_BUFFER_PACKETS = 10_000_000
#: The largest window that TCP can offer (RFC 7323 section 2.3).
MAX_WINDOW_BYTES = 2**30
RATE_RANGE_MBPS = (0.01, 1e6)
#: Beyond half, a connection makes next to no progress, and the figure is probably a percentage.
MAX_LOSS_RATE = 0.5
#: From a loopback interface to a path by way of the Moon.
RTT_RANGE_MS = (0.001, 5000)


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{name} must be from {low:,.10g} to {high:,.10g}, not {value:,.10g}.")


def check_choice(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
