"""What the charts are drawn from."""

from pathlib import Path

import numpy as np
import pytest

import pathlens
from pathlens.analysis.survey import survey
from pathlens.features import open_traffic
from pathlens.reports import html

REROUTED = Path(__file__).parents[1] / "features" / "rerouted.pcap.zst"


def test_a_longer_route_is_named_and_not_drawn_as_a_queue():
    with pathlens.load(REROUTED) as trace:
        result = trace.analyze()
    lane = result.timeline.lanes[0]
    assert np.nanmedian(lane.queue_delay_ms.mean[lane.bins.middles_s < 7]) < 2
    assert "The route changed at 7.5 s" in html.report(result)


def test_the_ack_line_and_the_window_are_those_in_the_packets(samples, tshark):
    capture = samples / "both-ends-sender.pcap.zst"
    with open_traffic([capture]) as traffic:
        plotted = max(survey(traffic).timeline.sequences, key=lambda it: it.flow.data_bytes)
    wanted = f"tcp.dstport == {plotted.flow.src_port} && tcp.flags.ack == 1"
    fields = "frame.time_relative", "tcp.ack_raw", "tcp.window_size", "tcp.options.sack.count"
    acks = tshark(capture, wanted, *fields)
    time_s, ack, window = np.array([it[:3] for it in acks], dtype=float).T
    acked = np.maximum.accumulate((ack - ack[0]) % 2**32)

    def latest(times_s):
        return np.searchsorted(time_s, times_s + 2e-6) - 1

    line, edge = plotted.acknowledged, plotted.window_edge
    assert line.place == pytest.approx(acked[latest(line.time_s)], abs=1)
    assert np.isin(edge.place, acked + window).all()
    sacks_s = time_s[[bool(it[3]) for it in acks]]
    assert len(plotted.sacked.from_s)
    assert np.abs(plotted.sacked.from_s[:, None] - sacks_s).min(axis=1).max() < 2e-6
