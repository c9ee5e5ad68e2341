"""Give a capture the clock of another host. Namespaces share one clock; real hosts do not."""

import struct

from testbed.scenario import Clock

FILE_HEADER_BYTES = 24
RECORD_HEADER = struct.Struct("=IIII")  # seconds, microseconds, bytes kept, bytes on the wire


def with_clock(pcap: bytes, clock: Clock) -> bytes:
    """A microsecond pcap in this machine's byte order, as `clock` would have stamped it."""
    restamped, position, first_us = bytearray(pcap), FILE_HEADER_BYTES, None
    while position < len(pcap):
        seconds, microseconds, kept, on_wire = RECORD_HEADER.unpack_from(pcap, position)
        time_us = seconds * 10**6 + microseconds
        if first_us is None:
            first_us = time_us
        time_us += round(clock["offset_s"] * 1e6 + (time_us - first_us) * clock["skew_ppm"] / 1e6)
        RECORD_HEADER.pack_into(restamped, position, *divmod(time_us, 10**6), kept, on_wire)
        position += RECORD_HEADER.size + kept
    return bytes(restamped)
