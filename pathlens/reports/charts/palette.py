"""What each colour stands for."""

from pathlens.diagnosis.terms import Cause

#: Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
RED = "#d55e00"
BLACK = "#1b1f24"
GREY = "#9aa3ad"
#: The next are from Tol's muted palette.
INDIGO = "#332288"
OLIVE = "#999933"
PURPLE = "#aa4499"
WINE = "#882255"

#: Red is kept for loss.
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, INDIGO, OLIVE, WINE)

#: A flow's limits are among these. The client's pauses are no fault, and so are faint.
CAUSE_COLOURS: dict[Cause, str] = {
    "server-time": ORANGE,
    "client-time": "#d9dee4",
    "round-trips": "#8570c9",
    "nagle": PURPLE,
    "application": SKY,
    "send-buffer": INDIGO,
    "receive-window": OLIVE,
    "slow-reader": "#8c5a2b",
    "slow-start": GREEN,
    "congestion": BLUE,
    "systemic-loss": RED,
    "policer": PINK,
    "timeouts": WINE,
    "mtu-black-hole": BLACK,
    "handshake": "#8fd3c1",
    "unexplained": GREY,
    "dns": "#e3cf3c",
    "tls": "#1f7a78",
    "fallback": "#f4a98a",
}
