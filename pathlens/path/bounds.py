"""The values that each setting can take, wherever a user gives it."""

from numbers import Real
from typing import Any, get_args

from pathlens.errors import UsageError
from pathlens.path.controller import Controller
from pathlens.path.model import ControlName, Discipline
from pathlens.path.wiring import SplitMethod, SplitPolicy

MAX_STREAMS = 1000
MAX_BUFFER_PACKETS = 10_000_000
#: The largest window that TCP can offer (RFC 7323 section 2.3).
MAX_WINDOW_BYTES = 2**30
RATE_RANGE_MBPS = (0.01, 1e6)
#: Beyond half, a connection makes next to no progress, and the figure is probably a percentage.
MAX_LOSS_RATE = 0.5
#: From a loopback interface to a path by way of the Moon.
RTT_RANGE_MS = (0.001, 5000)
#: The simulator's clock ends after 19 hours.
DURATION_RANGE_S = (1e-6, 18 * 3600)
PERT_THRESHOLD_RANGE_MS = (0.01, 5000)
PERT_PROBABILITY_RANGE = (1e-9, 1)

_COUNTS = {
    "streams": (1, MAX_STREAMS),
    "competing_flows": (0, MAX_STREAMS),
    "return_flows": (0, MAX_STREAMS),
    "mark_packets": (0, MAX_BUFFER_PACKETS),
    "mtu_bytes": (68, 65_000),
    "buffer_packets": (1, MAX_BUFFER_PACKETS),
    "window_bytes": (1, MAX_WINDOW_BYTES),
    "send_buffer_bytes": (1, MAX_WINDOW_BYTES),
    "policer_burst_bytes": (1, 2**40),
    "runs": (1, 10_000),
    "seed": (0, 2**63 - 1),
}
_AMOUNTS = {
    "capacity_mbps": RATE_RANGE_MBPS,
    "app_mbps": RATE_RANGE_MBPS,
    "return_mbps": RATE_RANGE_MBPS,
    "policer_mbps": (0, RATE_RANGE_MBPS[1]),
    "pacing_mbps": (0, RATE_RANGE_MBPS[1]),
    "short_flows_mbps": (0, RATE_RANGE_MBPS[1]),
    "background_mbps": (0, RATE_RANGE_MBPS[1]),
    "rtt_ms": RTT_RANGE_MS,
    "base_rtt_ms": RTT_RANGE_MS,
    "competing_rtt_ms": RTT_RANGE_MS,
    "reorder_ms": RTT_RANGE_MS,
    "reorder_rate": (0, 1),
    "others_from_s": (0, DURATION_RANGE_S[1]),
    "others_until_s": DURATION_RANGE_S,
    "duration_s": DURATION_RANGE_S,
    "loss": (0, MAX_LOSS_RATE),
    "loss_rate": (0, MAX_LOSS_RATE),
    "combined_j": (1, 1000),
    "pert_min_ms": PERT_THRESHOLD_RANGE_MS,
    "pert_max_ms": PERT_THRESHOLD_RANGE_MS,
    "pert_probability": PERT_PROBABILITY_RANGE,
    "pert_decrease": (0.01, 0.99),
}
_CHOICES: dict[str, tuple[object, ...]] = {
    "cc": get_args(ControlName),
    "competing_cc": ("cubic", "reno", "bbr", "dctcp"),
    "pacing": (True, False),
    "ecn": (True, False),
    "background_pulses": (True, False),
    "aqm": get_args(Discipline),
    "split": get_args(SplitMethod),
    "split_policy": get_args(SplitPolicy),
    "at": ("sender", "receiver"),
}


def checked(name: str, value: Any) -> Any:
    """A setting's value as a plain `int`, `float` or choice. Raises `UsageError` if it is none."""
    label = name.replace("_", "-")
    if name in ("cc", "competing_cc") and not isinstance(value, str):
        if isinstance(value, type) and issubclass(value, Controller):
            return value
        kind = (
            f"the class {value.__name__}"
            if isinstance(value, type)
            else f"an instance of {type(value).__name__}"
        )
        raise UsageError(f"{label} takes a name or a subclass of pathlens.Controller, not {kind}.")
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            choices = ", ".join(map(str, _CHOICES[name]))
            raise UsageError(f"{label} must be one of {choices}, not {value!r}.")
        return _CHOICES[name][_CHOICES[name].index(value)]
    if name in _AMOUNTS:
        check_range(label, value, *_AMOUNTS[name])
        return float(value)
    check_range(label, value, *_COUNTS[name])
    if value != int(value):
        raise UsageError(f"{label} must be a whole number, not {value}.")
    return int(value)


def check_fields(settings: object, *, skipping: str = "") -> None:
    """Puts `checked` values in the fields of a frozen dataclass that are not None."""
    for name, value in vars(settings).items():
        if value is not None and name != skipping:
            object.__setattr__(settings, name, checked(name, value))


def check_range(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= value <= high):  # type: ignore[operator]
        shown = f"{value:,.10g}" if isinstance(value, float) else repr(value)
        raise UsageError(f"{name} must be from {low:,.10g} to {high:,.10g}, not {shown}.")
