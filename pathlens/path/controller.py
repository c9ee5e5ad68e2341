"""The base class of a congestion control that a user writes."""

from random import Random

from pathlens._core import Ack, Loss


class Controller:
    """A congestion control in Python. Give the subclass wherever `cc` takes a name.

    Each connection gets an instance of its own, made without arguments. The simulator's TCP finds
    and repairs losses; `on_ack` and `on_loss` only set the window and, if they pace, the rate.
    To vary a setting, make it a class attribute and give one subclass for each value.

    Attributes
    ----------
    window_segments
        The most that may be in flight. It starts at 10, and may hold a fraction.
    pacing_mbps
        The sending rate in IP bytes, or None to send as ACKs allow.
    has_full_control
        By default the sender acts as Linux does for Reno and CUBIC. It takes back an increase that
        is made during recovery or while the window is not the limit, rounds the window down before
        `on_loss`, reaches the reduced window gradually, slow-starts up to it after a timeout, and
        undoes a spurious reduction. If true, as for BBR, every ACK applies the window as it is set.
    packet_bytes, random
        The size of a full packet, and a `random.Random` that follows the run's seed. Both are set
        after `__init__`.

    Examples
    --------
    >>> class Reno(Controller):
    ...     threshold = float("inf")
    ...
    ...     def on_ack(self, ack):
    ...         is_starting = self.window_segments < self.threshold
    ...         self.window_segments += ack.segments / (1 if is_starting else self.window_segments)
    ...
    ...     def on_loss(self, loss):
    ...         self.window_segments = self.threshold = max(self.window_segments / 2, 2)
    >>> from pathlens import Scenario
    >>> round(Scenario(capacity_mbps=20, rtt_ms=40, cc=Reno).run().goodput_mbps)
    19
    """

    window_segments: float = 10.0
    pacing_mbps: float | None = None
    has_full_control: bool = False
    packet_bytes: int
    random: Random

    def on_ack(self, ack: Ack) -> None:
        """Called for every ACK.

        Parameters
        ----------
        ack
            `time_s`; the `segments` newly delivered, the `lost_segments` newly given up, and the
            `in_flight_segments` left; its own `rtt_ms` (None if it times nothing),
            `smoothed_rtt_ms` and `min_rtt_ms`; BBR's rate sample `delivery_mbps`, or None; whether
            it `is_marked` by ECN, and whether the sender `is_recovering`.
        """

    def on_loss(self, loss: Loss) -> None:
        """Called once for each reduction, however many segments of the window were lost.

        Parameters
        ----------
        loss
            `time_s`, and the `cause`: `"loss"`, `"mark"` or `"timeout"`.
        """


def name_of(cc: str | type[Controller]) -> str:
    return cc if isinstance(cc, str) else cc.__name__
