"""The prior: what a path may be before any replay, written as the drawing of one.

The odds of each kind of path are judgements of how common it is. Amounts are drawn around what the
capture shows directly, so that few replays are spent on paths that could not have produced it.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.bounds import MAX_STREAMS, RATE_RANGE_MBPS
from pathlens.path.model import AckPath, Control, Discipline, PathModel, Stream
from pathlens.path.wiring import LossChain, Policer, Reordering
from pathlens.replay.calibration.course import LEAST_INSTANTS
from pathlens.replay.calibration.draws import Draw
from pathlens.replay.calibration.links import Link
from pathlens.replay.calibration.measurement import SHAPED_BURST_PACKETS, Measurement

CONTROLS: dict[Control, float] = {"cubic": 0.5, "bbr": 0.25, "reno": 0.25}
#: The odds of the kinds of AQM, and of any AQM before and after the summary has seen early drops.
AQMS: dict[Discipline, float] = {"fq-codel": 0.45, "codel": 0.2, "pie": 0.2, "red": 0.15}
AQM_PROBABILITIES = (0.25, 0.7)
OTHERS = {"none": 0.35, "rivals": 0.3, "bbr": 0.08, "steady": 0.11, "pulses": 0.04, "short": 0.12}
#: Being alone is this much likelier for a transfer that takes all of a link whenever it queues.
ALONE_ODDS = 50
#: What caused the losses that no queue did: as the summary and the fit have it, or otherwise.
LOSSES = {"fitted": 0.55, "none": 0.15, "independent": 0.12, "runs": 0.15}
#: The probability of a policer that the summary did not see, where this share or more is lost.
UNSEEN_POLICER, POLICED_LOSS_RATE = 0.1, 0.02
#: The probability of a trait that the capture shows signs of, and of one that it shows none of.
LIKELY, UNLIKELY = 0.7, 0.15
#: The probability that others come and go, and do so within about this share of the time of where
#: the capture changes most.
PASSING, PASSING_DEVIATION = 0.04, 0.04

#: A capacity that never showed is this many times its lower bound: any less would have queued.
UNSEEN_CAPACITY_FACTORS = (1.5, 40.0)
#: The deviation of the logarithm of a buffer, around the usual size or around the longest queue.
USUAL_BUFFER_SPREAD, SEEN_BUFFER_SPREAD = 0.45, 0.04
LEAST_BUFFER_PACKETS = 4
#: RED drops between a sixth and a half of its buffer.
RED_BUFFER_OVER_QUEUE = (2.5, 6.0)
#: Rivals number this many times as many as equal shares of the link imply.
RIVAL_FACTORS = (1 / 3, 3.0)
BBR_RIVALS = ((1, 0.6), (2, 0.25), (4, 0.15))
#: Their round trip, where it differs, and the part of the least round trip that was their queue.
RIVAL_RTT_FACTORS = (0.3, 3.0)
MOST_HIDDEN_SHARE = 0.6
#: Traffic that ignores loss takes all that the transfer leaves, or at least this share of it.
LEAST_LOAD_SHARE, FULL_LOAD_SPREAD = 0.15, 0.05
#: A policer's bucket, in seconds at its rate, and the doubt about a rate or a share that was seen.
BUCKET_RANGE_S = (0.02, 1.5)
SEEN_SPREAD = 0.25
#: A return link with a queue of this much has this share of the forward link's rate.
RETURN_QUEUE_MS, RETURN_RATE_SHARES = 5.0, (0.05, 1.0)
#: A window is at its largest only at times, and on average at no less than this share of it.
LEAST_WINDOW_SHARE = 0.75
#: Where over this share of packets are overtaken, they are late by this share of a round trip.
REORDERED_SHARE, REORDER_RTTS = 0.001, (0.01, 1.0)
#: RACK's reordering window covers a gap between two sprayed paths of up to about two round trips.
#: Linux degrades gently there and the simulator collapses, so the gap that is replayed is drawn.
WIDE_GAP_RTTS = (1.25, 2.0)
#: The change in the capture is looked for at this many points.
CHANGE_POINTS = 40

#: The choices that matter most, in the order in which a search tries their combinations.
SWEEPS = (
    ("sender", "link"),
    ("untested capacity",),
    ("others",),
    ("queue",),
    ("rivals",),
    ("loss",),
    ("return flow",),
    ("shaper",),
    ("link", "others"),
    ("others", "passing", "takes the rest"),
    ("sender", "link"),
    ("rivals",),
    ("load",),
    ("others", "policer"),
    ("others", "queue"),
)
#: Paths that differ in these are of different families, and a search keeps some of each.
FAMILY_CHOICES = ("link", "others", "passing", "policer")


class Prior:
    """Whatever the user has given is not drawn. Nor is `cc`, if it is known."""

    def __init__(self, measured: Measurement, cc: Control | None) -> None:
        self.measured, self.course, self._given = measured, measured.course, measured.given
        self._controls = {cc: 1.0} if cc else dict(CONTROLS)
        self._longest_ms = {link: self._longest_queue_ms(link) for link in measured.links}
        flows = measured.evidence.flows
        if not cc and len(flows) > 1 and all(flow.mptcp_token for flow in flows):
            self._controls["lia"] = 0.5
        if not cc and measured.path.stack.ecn:
            self._controls["dctcp"] = 0.25

    def path(self, draw: Draw) -> PathModel:
        """The path that these choices give."""
        link = draw.choice("link", [(link, link.odds) for link in self.measured.links])
        others = self._kind_of_others(draw, link)
        path = self._with_link(draw, self._with_sender(draw), link, is_shared=others != "none")
        path = self._with_others(draw, self._with_policer(draw, path, others != "none"), others)
        path = self._with_queue(draw, self._with_standing_queue(draw, path), link)
        return self._with_reordering(draw, self._with_return(draw, self._with_loss(draw, path)))

    def _with_sender(self, draw: Draw) -> PathModel:
        path, cc = self.measured.path, draw.choice("sender", list(self._controls.items()))
        if cc != "bbr" and path.stack.offload and draw.chance("pacing", UNLIKELY):
            path = replace(path, stack=replace(path.stack, pacing=True))
        streams = tuple(self._with_limits(draw, stream, path) for stream in path.streams)
        return replace(path, cc=cc, streams=streams)

    def _with_limits(self, draw: Draw, stream: Stream, path: PathModel) -> Stream:
        if stream.window_bytes and not self._given.window_bytes and draw.chance("shrinks", 0.4):
            size_bytes = round(stream.window_bytes * draw.uniform("window", LEAST_WINDOW_SHARE))
            return replace(stream, window_bytes=max(size_bytes, path.mss_bytes))
        return stream

    def _with_link(self, draw: Draw, path: PathModel, link: Link, is_shared: bool) -> PathModel:
        if link.spread is None:
            mbps = link.mbps * draw.log_uniform("untested capacity", *UNSEEN_CAPACITY_FACTORS)
        elif link.largest_mbps and (is_shared or draw.chance("room in batches", 1 - LIKELY)):
            mbps = draw.log_normal("batches", link.largest_mbps, SEEN_SPREAD, least=link.mbps)
        else:
            name = "untested capacity" if link.tested_mbps else "capacity"
            mbps = draw.log_normal(name, link.mbps, link.spread)
        least_burst_bytes = path.burst_bytes
        if self.measured.view.at_receiver and draw.chance("shaper", 0.4):
            least_burst_bytes = SHAPED_BURST_PACKETS * path.packet_bytes
        # A wait for a batch, for tokens or behind others comes and goes like jitter.
        has_jitter = path.jitter_ms and not link.mimics_jitter and draw.chance("jitter", LIKELY)
        return replace(
            path,
            capacity_mbps=min(mbps, RATE_RANGE_MBPS[1]),
            tested_mbps=link.tested_mbps,
            rate_factors=link.factors,
            burst_bytes=link.burst_bytes or least_burst_bytes,
            batch_wait_ms=link.batch_wait_ms and draw.log_normal("wait", link.batch_wait_ms, 0.15),
            jitter_ms=path.jitter_ms if has_jitter else 0.0,
        )

    def _kind_of_others(self, draw: Draw, link: Link) -> str:
        odds = dict(OTHERS)
        if self._given.competing_flows is not None:
            odds |= {"rivals": 0, "bbr": 0, "short": 0}
        if self._given.background_mbps is not None:
            odds |= {"steady": 0, "pulses": 0, "short": 0}
        path = self.measured.path
        # A transfer that seldom queues shows the link only then, so no queue is discounted.
        queue_ms = self.course.queue_ms_at(self.course.instants_s) + 1e-9
        queued_mbps = float(np.average(self.course.mbps, weights=queue_ms))
        goodput_mbps = max(queued_mbps, self._mbps_while_queued((0, 1)))
        own_mbps = goodput_mbps * path.packet_bytes / path.mss_bytes
        is_full = not link.largest_mbps and own_mbps > (1 - LEAST_LOAD_SHARE) * link.mbps
        # Work is replayed too roughly for a small miss to be put down to others.
        if path.streams[0].work_bytes or (is_full and link.spread):
            odds["none"] *= ALONE_ODDS
        return draw.choice("others", list(odds.items()))

    def _with_others(self, draw: Draw, path: PathModel, kind: str) -> PathModel:
        path = replace(
            path,
            competing_flows=self._given.competing_flows or 0,
            competing_cc="reno" if path.cc == "reno" and draw.chance("alike", 0.5) else "cubic",
            background_mbps=self._given.background_mbps or 0.0,
        )
        if kind == "none":
            return path
        span = 0.0, 1.0
        if kind != "short" and draw.chance("passing", PASSING):
            span = self._passing_span(draw)
            until_s = span[1] * path.duration_s if span[1] < 1 else None
            path = replace(path, others_from_s=span[0] * path.duration_s, others_until_s=until_s)
        room_mbps = min(path.capacity_mbps, path.policer.rate_mbps if path.policer else math.inf)
        own_mbps = self._mbps_while_queued(span) * path.packet_bytes / path.mss_bytes
        own_share = min(own_mbps / room_mbps, 1 - LEAST_LOAD_SHARE)
        if kind in ("rivals", "bbr"):
            equal = path.most_streams_at_once * (1 / own_share - 1)
            return self._with_rivals(draw, path, kind, equal)
        if draw.chance("takes the rest", 0.5 * (kind != "short")):
            load = draw.log_normal("full load", 1, FULL_LOAD_SPREAD)
        else:
            load = draw.uniform("load", LEAST_LOAD_SHARE)
        mbps = min(load * (1 - own_share), 0.97) * room_mbps
        if kind == "short":
            return replace(path, short_flows_mbps=mbps)
        if span == (0, 1) and not path.rate_factors:
            # It gives way to nothing, so it is at most what the transfer left at its fastest.
            spare_mbps = room_mbps - (1 - 2 * FULL_LOAD_SPREAD) * self._fastest_mbps
            mbps = min(mbps, max(spare_mbps, FULL_LOAD_SPREAD * room_mbps))
        return replace(path, background_mbps=mbps, background_pulses=kind == "pulses")

    def _with_rivals(self, draw: Draw, path: PathModel, kind: str, equal: float) -> PathModel:
        if kind == "bbr":
            path, count = replace(path, competing_cc="bbr"), draw.choice("BBR rivals", BBR_RIVALS)
        else:
            count = round(max(equal, 1) * draw.log_uniform("rivals", *RIVAL_FACTORS))
        if draw.chance("rivals elsewhere", 0.3):
            rtt_ms = path.base_rtt_ms * draw.log_uniform("rivals' round trip", *RIVAL_RTT_FACTORS)
            path = replace(path, competing_rtt_ms=rtt_ms)
        return replace(path, competing_flows=min(max(count, 1), MAX_STREAMS // 5))

    def _with_standing_queue(self, draw: Draw, path: PathModel) -> PathModel:
        """Rivals that came first may have kept a queue that even the quickest round trip met."""
        may_precede = path.competing_flows and not path.others_from_s
        if path.streams[0].work_bytes or not (may_precede and draw.chance("rivals first", 0.4)):
            return path
        most_share = 0 if self._given.base_rtt_ms else MOST_HIDDEN_SHARE
        hidden_ms = max(draw.uniform("hidden", -most_share, most_share), 0) * path.base_rtt_ms
        streams = (replace(own, base_rtt_ms=own.base_rtt_ms - hidden_ms) for own in path.streams)
        return replace(
            path, others_are_underway=True, streams=tuple(streams), hidden_queue_ms=hidden_ms
        )

    def _with_queue(self, draw: Draw, path: PathModel, link: Link) -> PathModel:
        aqm, overflows = self._discipline(draw, path, link)
        held = max((self._longest_ms[link] + path.hidden_queue_ms) / 1e3 * path.packets_per_s, 1)
        usual_queue = self._usual_queue_ms / 1e3 * path.packets_per_s + 1
        if self._given.buffer_packets:
            packets: float = self._given.buffer_packets
        elif aqm == "red":
            packets = max(held, usual_queue * draw.log_uniform("buffer", *RED_BUFFER_OVER_QUEUE))
        elif overflows:
            packets = draw.log_normal("full buffer", held, SEEN_BUFFER_SPREAD)
        else:
            least = held * (1 + path.competing_flows) if aqm == "fq-codel" else held
            usual = max(path.usual_buffer_packets, least)
            packets = draw.log_normal("buffer", usual, USUAL_BUFFER_SPREAD, least)
        if path.stack.ecn and aqm == "droptail":
            marks = draw.log_normal("marks", usual_queue, SEEN_SPREAD)
            path = replace(path, mark_packets=max(round(marks), 1))
        return replace(path, aqm=aqm, buffer_packets=max(round(packets), 1))

    def _discipline(self, draw: Draw, path: PathModel, link: Link) -> tuple[Discipline, bool]:
        """With whether a drop-tail buffer is as long as the longest queue that was seen."""
        evidence = self.measured.evidence
        marks_early = path.stack.ecn and path.cc != "dctcp"
        # Steady traffic of others parts a flow's segments as fair queueing does.
        early = max(evidence.early_drop_probability, marks_early, link.is_fair / 2)
        active = float(np.interp(early, (0, 1), AQM_PROBABILITIES))
        has_drops = not link.tested_mbps and evidence.has_overflowed
        held_packets = self._longest_ms[link] / 1e3 * path.packets_per_s
        is_idle = link.tested_mbps and (path.policer or held_packets < LEAST_BUFFER_PACKETS)
        # A buffer that was ever full would have dropped something.
        is_lossless = not any(flow.lost_segments for flow in evidence.flows)
        usual = 1 if is_idle or is_lossless else LIKELY
        options: list[tuple[tuple[Discipline, bool], float]] = [
            (("droptail", has_drops), (1 - active) * usual),
            (("droptail", not has_drops), (1 - active) * (1 - usual)),
            *(((aqm, False), active * odds) for aqm, odds in AQMS.items()),
        ]
        allowed = [option for option in options if self._given.aqm in (None, option[0][0])]
        allowed.sort(key=lambda option: -option[1])
        aqm, is_full = draw.choice("queue", allowed)
        # To a flow that is alone, a queue of its own is the same as a common one.
        is_alone = not path.has_others and len(path.streams) == 1 and not self._given.aqm
        return "codel" if aqm == "fq-codel" and is_alone else aqm, is_full

    def _with_loss(self, draw: Draw, path: PathModel) -> PathModel:
        rate, plausible = self.measured.observed.loss_rate, self.measured.plausible_losses
        # What looks systemic may be the doing of a policer that the summary did not see.
        odds = LOSSES if path.policer == self.measured.path.policer else {"none": 1.0}
        kind = (
            draw.choice("loss", list(odds.items())) if rate and not self._given.loss else "fitted"
        )
        if kind == "fitted" and plausible:
            rank = draw.uniform("loss model")
            return replace(
                path, loss=plausible[min(int(rank * len(plausible)), len(plausible) - 1)]
            )
        if kind == "fitted" or not rate:
            return path
        if kind == "none":
            return replace(path, loss=None)
        rate = min(rate * draw.uniform("systemic share", 0.05, 1.2), 0.5)
        if kind == "independent":
            return replace(path, loss=LossChain.independent(rate))
        return replace(path, loss=LossChain.runs(rate, draw.log_uniform("run", 1.3, 6)))

    def _with_policer(self, draw: Draw, path: PathModel, is_shared: bool) -> PathModel:
        """One that others share leaves no pattern in the transfer's own losses."""
        observed = self.measured.observed
        may_police = not path.policer and (observed.loss_rate or 0) > POLICED_LOSS_RATE
        if not may_police or not draw.chance("policer", UNSEEN_POLICER):
            return path
        own_mbps = observed.goodput_mbps * path.packet_bytes / path.mss_bytes
        most_mbps = max(path.capacity_mbps, own_mbps) if is_shared else own_mbps * (1 + SEEN_SPREAD)
        mbps = draw.uniform("policer's rate", own_mbps, most_mbps)
        burst_bytes = mbps / 8e-6 * draw.log_uniform("bucket", *BUCKET_RANGE_S)
        return replace(path, policer=Policer(mbps, max(burst_bytes, 2 * path.packet_bytes)))

    def _with_return(self, draw: Draw, path: PathModel) -> PathModel:
        """A queue of ACKs is replayed as it was measured, or else a flow the other way fills it."""
        queue_ms = self._return_queue_ms
        if queue_ms < RETURN_QUEUE_MS or not draw.chance("return flow", 0.5):
            return path
        mbps = path.capacity_mbps * draw.log_uniform("return rate", *RETURN_RATE_SHARES)
        packets = draw.log_normal("return buffer", queue_ms * mbps / 8e-3 / path.packet_bytes, 0.3)
        return replace(
            path,
            ack_path=AckPath(),
            return_flows=1,
            return_mbps=mbps,
            return_buffer_packets=math.ceil(1.3 * packets),
        )

    def _with_reordering(self, draw: Draw, path: PathModel) -> PathModel:
        if parallel := path.parallel:
            least_ms, most_ms = (rtts * path.base_rtt_ms for rtts in WIDE_GAP_RTTS)
            most_ms = min(most_ms, parallel.links[-1].delay_ms)
            if most_ms > least_ms:
                parallel = replace(parallel, sprayed_gap_ms=draw.uniform("gap", least_ms, most_ms))
            return replace(path, parallel=parallel)
        if self._reordered_share < REORDERED_SHARE:
            return path
        share = min(draw.log_normal("reordered", self._reordered_share, SEEN_SPREAD), 1)
        late_ms = path.base_rtt_ms * draw.log_uniform("lateness", *REORDER_RTTS)
        return replace(path, reordering=Reordering(share, late_ms))

    def _passing_span(self, draw: Draw) -> tuple[float, float]:
        """As shares of the time."""
        start, end = self._busiest_span
        start = min(
            max(start + draw.normal("arrival", PASSING_DEVIATION), 0), 1 - PASSING_DEVIATION
        )
        end += draw.normal("departure", PASSING_DEVIATION)
        return start, min(max(end, start + PASSING_DEVIATION), 1)

    @cached_property
    def _busiest_span(self) -> tuple[float, float]:
        """The stretch in which the transfer queues and yet leaves most of the link."""
        points = np.linspace(0, 1, CHANGE_POINTS + 1)
        mbps, queue_ms = self._rates_and_queues
        unused = 1 - mbps / max(self.measured.links[0].mbps, mbps.max())
        taken = unused * queue_ms / (queue_ms + queue_ms.mean() + 1e-9)
        sums = np.append(0, (taken - taken.mean()).cumsum())
        sums = np.interp(points, np.linspace(0, 1, len(sums)), sums)
        shares = np.clip(points - points[:, None], 0.1, 0.9)
        contrast = np.triu(sums - sums[:, None]) / np.sqrt(shares * (1 - shares))
        start, end = np.unravel_index(contrast.argmax(), contrast.shape)
        return float(points[start]), float(points[end])

    def _mbps_while_queued(self, span: tuple[float, float]) -> float:
        """The goodput in this share of the time, with each instant weighted by its queue."""
        mbps, queue_ms = self._rates_and_queues
        inside = slice(int(span[0] * len(mbps)), math.ceil(span[1] * len(mbps)))
        return max(float(np.average(mbps[inside], weights=queue_ms[inside] + 1e-9)), 1e-6)

    @cached_property
    def _fastest_mbps(self) -> float:
        parts = np.array_split(self.course.mbps, LEAST_INSTANTS)
        return float(max(part.mean() for part in parts))

    @cached_property
    def _rates_and_queues(self) -> tuple[Floats, Floats]:
        # One overshoot of slow start must not outweigh the rest.
        queue_ms = self.course.queue_ms_at(self.course.instants_s)
        return self.course.mbps, queue_ms.clip(max=np.quantile(queue_ms, 0.8))

    def _longest_queue_ms(self, link: Link) -> float:
        """At the link's mean rate, since a buffer holds so many packets however long they wait."""
        sent_s, queue_ms = self.course.timed
        if link.factors:
            # Those of its own that each segment found there, of which only the timed ones show.
            left_s = np.maximum.accumulate(sent_s + queue_ms / 1e3)
            first = np.searchsorted(left_s, sent_s).clip(max=len(sent_s) - 1)
            found = np.diff(
                np.searchsorted(self.course.arrivals_s, [sent_s[first], sent_s]), axis=0
            )
            queue_ms = found[0] * self.course.megabits / link.mbps * 1e3
        # The lower of two neighbours, which a single late ACK cannot raise.
        return float(np.minimum(queue_ms[1:], queue_ms[:-1]).max(initial=0))

    @cached_property
    def _usual_queue_ms(self) -> float:
        """When a loss episode begins, or without any at all times."""
        course = self.course
        times_s = course.episodes_s if len(course.episodes_s) > 1 else course.instants_s
        return float(np.median(course.queue_ms_at(times_s)))

    @cached_property
    def _return_queue_ms(self) -> float:
        return float(np.quantile(np.append(self.course.return_queue_ms, 0), 0.8))

    @cached_property
    def _reordered_share(self) -> float:
        return float(self.course.are("reordered").mean())
