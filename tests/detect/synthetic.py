"""Flows built from arrays, for tests that spell out every delay and loss."""

from dataclasses import fields

import numpy as np

from pathlens.features import Flow
from pathlens.features.series import FlowSeries


def flow(**given):
    usual = {"id": 1, "protocol": "tcp", "dst": "192.0.2.1", "vantage": "sender", "mss_bytes": 1250}
    return Flow(**dict.fromkeys(each.name for each in fields(Flow)) | usual | given)


def series(time_s, delay_ms=0.0, lost=False, base_rtt_ms=50.0, **given):
    time_s = np.asarray(time_s, float)
    lost = np.broadcast_to(lost, time_s.shape)
    delay_ms = np.where(lost, np.nan, delay_ms)
    columns = {each.name: np.zeros(len(time_s), bool) for each in fields(FlowSeries)}
    return FlowSeries(
        **columns
        | {
            "flow": flow(base_rtt_ms=base_rtt_ms, queue_delay_ms=1.0, **given),
            "time_s": time_s,
            "lost": lost,
            "delivered": ~lost,
            "queue_delay_ms": delay_ms,
            "rtt_ms": base_rtt_ms + delay_ms,
        }
    )


def sawtooth(time_s, period_s, height_ms):
    return time_s % period_s / period_s * height_ms
