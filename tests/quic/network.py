"""Two aioquic endpoints on a simulated path, in virtual time, and the fate of each datagram."""

import heapq
import io
import itertools
import json
import random
import ssl
import struct
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address
from unittest import mock

from aioquic.buffer import Buffer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.logger import QuicLogger
from aioquic.quic.packet import pull_quic_header
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import pathlens

CLIENT, SERVER = ("192.0.2.2", 50123), ("198.51.100.2", 443)
START_S = 1_767_225_600
RAW_IP = 101
#: Stream data that no store, report or message may hold.
PLAINTEXT = b"confidential "


@cache
def _identity():
    """Its signatures have one length, so that a run repeats itself."""
    key, name = Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name([])
    dates = datetime(2026, 1, 1, tzinfo=UTC), datetime(2036, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    return {"certificate": builder.sign(key, None), "private_key": key}


@dataclass
class Datagram:
    sent_s: float
    src: tuple
    dst: tuple
    data: bytes
    #: None if it was dropped.
    arrived_s: float | None

    @property
    def is_short(self):
        return not self.data[0] & 0x80


@dataclass
class Download:
    """The client makes `requests` in turn, and the server answers each after `think_s`."""

    answer_bytes: int = 400_000
    requests: int = 1
    think_s: float = 0.0
    rtt_s: float = 0.04
    rate_bps: float = 50e6
    queue_s: float = 1.0
    #: Towards the client, after the handshake.
    loss: float = 0.0
    outage_s: tuple = (0, 0)
    client: dict = field(default_factory=dict)
    server: dict = field(default_factory=dict)
    #: When to call each function with this download.
    actions: dict = field(default_factory=dict)
    client_address: tuple = CLIENT
    seed: int = 1

    def run(self):
        self.datagrams, self.key_log, self.now_s = [], io.StringIO(), 0.0
        self.loggers = {"client": QuicLogger(), "server": QuicLogger()}
        self._agenda, self._order, self._link_free_s = [], itertools.count(), 0.0
        self._random, self._answers, self.ends = random.Random(self.seed), 0, {}
        for time_s, action in self.actions.items():
            self._at(time_s, action, self)
        # aioquic's logger reads the wall clock.
        with mock.patch("aioquic.quic.logger.time") as clock:
            clock.time = lambda: START_S + self.now_s
            settings = {"server_name": "example.test", "verify_mode": ssl.CERT_NONE} | self.client
            self.ends["client"] = QuicConnection(
                configuration=self._configuration("client", settings)
            )
            self.ends["client"].connect(SERVER, 0.0)
            self._run_until_closed()
        return self

    def _configuration(self, end, settings):
        common = {"alpn_protocols": ["test"], "secrets_log_file": self.key_log}
        return QuicConfiguration(
            is_client=end == "client", quic_logger=self.loggers[end], **common | settings
        )

    def _at(self, time_s, action, *arguments):
        heapq.heappush(self._agenda, (time_s, next(self._order), action, arguments))

    def _run_until_closed(self):
        while self.now_s < 30:
            for name, end in self.ends.items():
                while event := end.next_event():
                    self._react(name, end, event)
                for data, address in end.datagrams_to_send(self.now_s):
                    self._send(name, data, address)
            timers = {end: time_s for end in self.ends.values() if (time_s := end.get_timer())}
            next_s = min([*timers.values(), *(entry[0] for entry in self._agenda[:1])], default=30)
            self.now_s = max(next_s, self.now_s + 2e-6)
            if self._agenda and self._agenda[0][0] <= self.now_s:
                _, _, action, arguments = heapq.heappop(self._agenda)
                action(*arguments)
            for end, time_s in timers.items():
                if time_s <= self.now_s:
                    end.handle_timer(self.now_s)

    def _react(self, name, end, event):
        has_message = isinstance(event, events.StreamDataReceived) and event.end_stream
        if name == "server" and has_message:
            answer = (PLAINTEXT * self.answer_bytes)[: self.answer_bytes]
            self._at(self.now_s + self.think_s, end.send_stream_data, event.stream_id, answer, True)
        elif name == "client" and (has_message or isinstance(event, events.HandshakeCompleted)):
            self._answers += has_message
            if self._answers < self.requests:
                end.send_stream_data(end.get_next_available_stream_id(), PLAINTEXT * 20, True)
            else:
                self._at(self.now_s + 0.03, end.close)

    def _send(self, name, data, address):
        src = SERVER if name == "server" else self.client_address
        datagram = Datagram(self.now_s, src, address, data, self.now_s + self.rtt_s / 2)
        self.datagrams.append(datagram)
        if name == "server":
            waits_s = max(self._link_free_s - self.now_s, 0)
            is_struck = datagram.is_short and self._random.random() < self.loss
            if is_struck or waits_s > self.queue_s:
                datagram.arrived_s = None
            else:
                self._link_free_s = self.now_s + waits_s + 8 * (len(data) + 28) / self.rate_bps
                datagram.arrived_s = self._link_free_s + self.rtt_s / 2
        if self.outage_s[0] <= self.now_s < self.outage_s[1]:
            datagram.arrived_s = None
        if datagram.arrived_s is not None:
            self._at(datagram.arrived_s, self._receive, datagram)

    def _receive(self, datagram):
        name = "server" if datagram.dst == SERVER else "client"
        if name not in self.ends:
            first_id = pull_quic_header(Buffer(data=datagram.data)).destination_cid
            self.ends[name] = QuicConnection(
                configuration=self._configuration(name, _identity() | self.server),
                original_destination_connection_id=first_id,
            )
        self.ends[name].receive_datagram(datagram.data, datagram.src, self.now_s)

    @property
    def drops(self):
        return sum(each.arrived_s is None for each in self.datagrams if each.src == SERVER)

    def qlog(self, end):
        return json.loads(json.dumps(self.loggers[end].to_dict()))

    def frames(self, at, *, offload=False):
        """Each frame's time and IP packet, at the `server`, the `client` or in the `middle`."""
        seen = []
        for each in self.datagrams:
            is_own = at == ("server" if each.src == SERVER else "client")
            if is_own:
                seen.append((each.sent_s, 64, each))
            elif each.arrived_s is not None:
                seen.append((each.arrived_s - (at == "middle") * self.rtt_s / 4, 60, each))
        frames = []
        for time_s, ttl, each in sorted(seen, key=lambda sighting: sighting[0]):
            if offload and frames and _joins(frames[-1], time_s, each):
                frames[-1][-1].append(each.data)
            else:
                frames.append((time_s, each.src, each.dst, ttl, [each.data]))
        return [
            (time_s, ip_packet(src, dst, b"".join(parts), ttl))
            for time_s, src, dst, ttl, parts in frames
        ]


def _joins(frame, time_s, datagram):
    """As GSO does: datagrams of one size that leave together, and a last that may be shorter."""
    first_s, src, _, _, parts = frame
    is_alike = len(datagram.data) <= len(parts[0]) == len(parts[-1]) >= 1200
    is_data = src == datagram.src == SERVER and datagram.is_short and not parts[0][0] & 0x80
    return is_data and is_alike and time_s - first_s < 0.002 and len(parts) < 40


def ip_packet(src, dst, payload, ttl=60):
    """UDP between two pairs of an address and a port. Without ports, it is ESP."""
    addresses = ip_address(src[0]).packed + ip_address(dst[0]).packed
    if src[1]:
        payload = struct.pack(">4H", src[1], dst[1], 8 + len(payload), 0) + payload
    header = struct.pack(">2B3H2BH", 0x45, 0, 20 + len(payload), 0, 0, ttl, 17 if src[1] else 50, 0)
    return header + addresses + payload


def write_pcapng(path, frames, *, snap_bytes=None, key_log=None):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<2I", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [
        block(0x0A0D0D0A, struct.pack("<I2Hq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack("<2HI", RAW_IP, 0, 0)),
    ]
    if key_log:
        blocks.append(block(10, struct.pack("<2I", 0x544C534B, len(key_log)) + key_log.encode()))
    for time_s, packet in frames:
        kept, time_us = packet[:snap_bytes], START_S * 10**6 + round(time_s * 1e6)
        blocks.append(
            block(
                6, struct.pack("<5I", 0, *divmod(time_us, 1 << 32), len(kept), len(packet)) + kept
            )
        )
    path.write_bytes(b"".join(blocks))
    return path


def largest_flow(*inputs, keylog=None):
    with pathlens.load(*inputs, keylog=keylog) as trace:
        return max(trace.flows().flows, key=lambda flow: flow.data_bytes)
