"""What tshark and tcptrace say of one TCP flow, under pathlens's names.

Neither reports loss or queueing as such, so each is given the closest figure that it does report.
"""

import csv
from pathlib import Path
from statistics import fmean
from tempfile import NamedTemporaryFile

from testbed.lab.answers import Json
from testbed.programs import LabError, output_of

TSHARK_FLAGS = ("retransmission", "spurious_retransmission", "out_of_order")


def tshark(capture: Path, port: int, at_sender: bool) -> Json:
    fields = ["tcp.dstport", "tcp.analysis.ack_rtt", *(f"tcp.analysis.{f}" for f in TSHARK_FLAGS)]
    options = [f"-e{field}" for field in fields]
    text = output_of("tshark", "-nr", capture, "-Y", f"tcp.port == {port}", "-Tfields", *options)
    lost, out_of_order, rtts_s = 0, 0, []
    for line in text.decode().splitlines():
        to_port, rtt_s, resent, spurious, late = line.split("\t")
        if to_port == str(port):
            lost += bool(resent and not spurious)
            out_of_order += bool(late)
        elif rtt_s:
            rtts_s.append(float(rtt_s))
    if not at_sender:
        return {"lost_segments": lost, "reordered_segments": out_of_order}
    # Nothing is out of order at the sender: those frames are retransmissions too.
    return {
        "lost_segments": lost + out_of_order,
        "queue_delay_ms": 1e3 * (fmean(rtts_s) - min(rtts_s)),
    }


def tcptrace(capture: Path, port: int, at_sender: bool) -> Json:
    """Empty for a capture that it cannot read."""
    with NamedTemporaryFile() as pcap:
        output_of("zstd", "--decompress", "--force", capture, "-o", pcap.name)
        try:
            text = output_of("tcptrace", "-nlr", "--csv", pcap.name).decode()
        except LabError:
            return {}
    rows = csv.DictReader(line for line in text.splitlines() if line[:1] not in ("", "#"))
    row = next((row for row in rows if int(row["port_b"]) == port), None)
    if row is None:
        return {}
    if not at_sender:
        filled_holes = int(row["outoforder_pkts_a2b"])
        return {"lost_segments": filled_holes, "reordered_segments": filled_holes}
    return {
        "lost_segments": int(row["rexmt_data_pkts_a2b"]),
        "queue_delay_ms": float(row["RTT_avg_a2b"]) - float(row["RTT_min_a2b"]),
    }
