"""Whether two flows draw on one token bucket, which is a bottleneck without a queue.

A policer drops a packet when the bytes that it passed just before have drained its bucket. So the
flows' delivered bytes are replayed through a bucket, with and without each flow. Behind one
policer, each flow's bytes help to foretell the other's losses. Behind two, they only blur that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries

LEAST_LOSSES = 10
#: Of all the flows together; more only costs time.
MOST_PACKETS = 20_000
#: Rates to try, over the flows' mean rate. A bucket overflows at times, or serves others too.
RATE_FACTORS = 1 + 2.0 ** np.arange(-6, 2)
#: A deep bucket shows only at its exact rate, which is sought between so many of the losses.
CHORD_LOSSES, LEAST_CHORD_SHARE, CHORD_QUANTILES = 48, 0.1, (0.5, 0.75, 0.9, 0.97)
#: Of IPv4 and TCP with timestamps. A policer counts them too.
HEADER_BYTES = 52
#: Packets reach the policer after these shares of their base round trip.
LAG_SHARES = (0.0, 0.5, 1.0)
#: Losses come in bursts, so standard errors are taken over this many equal times.
BLOCKS = 48
#: In standard errors: each flow's gain, and both together. Simulated pairs without a common
#: policer reach half of that sum.
LEAST_GAIN, LEAST_GAINS = 1.0, 3.5
#: Below this, no bucket explains the losses.
LEAST_RANK = 0.55
#: Flows are apart only if a bucket of its own explains each one's losses this well.
OWN_BUCKET_RANK = 0.85
#: The log odds of a verdict grow with its gains, up to about 50 to 1.
LOG_ODDS_PER_GAIN, MAX_LOG_ODDS = 0.6, 4.0


@dataclass(frozen=True)
class _Packets:
    time_s: Floats
    #: 0 for a lost packet, which takes no tokens.
    passed_bytes: Floats
    lost: Flags
    base_rtt_s: float
    #: The hosts, rate and depth of the policer that its losses were put down to.
    policer: tuple[object, ...] | None


def compare_losses(flows: Sequence[FlowSeries]) -> dict[tuple[int, int], float]:
    """The log odds of one bucket, by the ids of the pairs whose losses tell, the lower first."""
    by_id = sorted(flows, key=lambda each: each.flow.id)
    lossy = [each for each in by_id if each.lost.sum() >= LEAST_LOSSES]

    @cache
    def among(src: str | None, dst: str | None) -> dict[tuple[int, int], float]:
        """Others that have these hosts may drain the same bucket, and are replayed too."""
        return _among(
            [it for it in lossy if src in (None, it.flow.src) and dst in (None, it.flow.dst)]
        )

    found = {}
    for a, b in combinations((each.flow for each in lossy), 2):
        hosts = a.src if a.src == b.src else None, a.dst if a.dst == b.dst else None
        if log_odds := among(*hosts).get((a.id, b.id)):
            found[a.id, b.id] = log_odds
    return found


def _among(flows: Sequence[FlowSeries]) -> dict[tuple[int, int], float]:
    # The bucket is dry at a loss, so between two it passes its rate and no saved tokens.
    first_losses_s, last_losses_s = np.transpose([it.time_s[it.lost][[0, -1]] for it in flows])
    from_s = np.quantile(first_losses_s, 0.5, method="higher")
    until_s = np.quantile(last_losses_s, 0.5, method="lower")
    times_s = np.sort(np.concatenate([each.time_s[each.time_s >= from_s] for each in flows]))
    until_s = min(until_s, times_s[:MOST_PACKETS][-1])
    packets = {each.flow.id: _packets(each, from_s, until_s) for each in flows}
    packets = {id: it for id, it in packets.items() if LEAST_LOSSES <= it.lost.sum() < len(it.lost)}
    if len(packets) < 2 or until_s <= from_s:
        return {}
    trials = ((_best_ranks(packets, lag, until_s - from_s), lag) for lag in LAG_SHARES)
    together, lag = max(trials, key=lambda trial: _mean(trial[0]))
    if _mean(together) < LEAST_RANK:
        return {}
    without = {
        id: _best_ranks({k: v for k, v in packets.items() if k != id}, lag, until_s - from_s)
        for id in packets
    }

    def gain(flow: int, other: int) -> float:
        """How much better the other's bytes foretell the flow's losses, in standard errors."""
        own = packets[flow]
        blocks = ((own.time_s[own.lost] - from_s) / (until_s - from_s) * BLOCKS).astype(np.int64)
        sums = np.bincount(blocks, together[flow] - without[other][flow])
        return float(sums.sum() / (np.linalg.norm(sums) or 1))

    def log_odds(a: int, b: int) -> float:
        gains = gain(a, b), gain(b, a)
        total = sum(gains)
        # Two equal policers can be taken for one of twice the rate, so some gain must show too.
        if packets[a].policer and packets[a].policer == packets[b].policer and total > LEAST_GAIN:
            return LOG_ODDS_PER_GAIN * max(total, LEAST_GAINS)
        is_common = total >= LEAST_GAINS and min(gains) > LEAST_GAIN
        own_rank = min(without[b][a].mean(), without[a][b].mean())
        is_apart = total <= -LEAST_GAINS and own_rank > OWN_BUCKET_RANK
        return LOG_ODDS_PER_GAIN * total if is_common or is_apart else 0.0

    pairs = combinations(packets, 2)
    return {pair: max(-MAX_LOG_ODDS, min(log_odds(*pair), MAX_LOG_ODDS)) for pair in pairs}


def _packets(series: FlowSeries, from_s: float, until_s: float) -> _Packets:
    part = slice(series.time_s.searchsorted(from_s), series.time_s.searchsorted(until_s, "right"))
    lost = series.lost[part]
    passed_bytes = np.where(lost, 0.0, series.length_bytes[part] + HEADER_BYTES)
    flow = series.flow
    policer = flow.src, flow.dst, flow.policer_mbps, flow.policer_burst_bytes
    base_rtt_s = (flow.base_rtt_ms or 0) / 1e3
    return _Packets(
        series.time_s[part],
        passed_bytes,
        lost,
        base_rtt_s,
        policer if flow.limit == "policer" else None,
    )


def _best_ranks(flows: dict[int, _Packets], lag_share: float, span_s: float) -> dict[int, Floats]:
    """For each loss, the share of its flow's deliveries that met more tokens, at the best rate."""
    time_s = np.concatenate([it.time_s + lag_share * it.base_rtt_s for it in flows.values()])
    order = np.argsort(time_s, kind="stable")
    passed = np.concatenate([it.passed_bytes for it in flows.values()])[order]
    before, ordered_s, unorder = passed.cumsum() - passed, time_s[order], np.argsort(order)
    starts = np.cumsum([len(it.lost) for it in flows.values()])[:-1]

    def at(rate: float, overflows: bool) -> dict[int, Floats]:
        balance = before - rate * ordered_s
        debts = np.split((balance - overflows * np.minimum.accumulate(balance))[unorder], starts)
        return {id: _ranks(own, flows[id].lost) for id, own in zip(flows, debts, strict=True)}

    lost = np.concatenate([it.lost for it in flows.values()])[order]
    dry = _dry_rates(ordered_s[lost], before[lost])
    rates = np.r_[dry, RATE_FACTORS * passed.sum() / span_s]
    # The replay starts with a dry bucket, and a deep one may never be full again.
    return max(
        [at(rate, True) for rate in rates] + [at(rate, False) for rate in dry[:1]], key=_mean
    )


def _dry_rates(loss_s: Floats, passed_bytes: Floats) -> Floats:
    """Between two losses a bucket passes its rate exactly, unless it overflowed meanwhile."""
    rows = np.linspace(0, len(loss_s) - 1, CHORD_LOSSES).astype(np.int64)
    elapsed_s, passed = (np.subtract.outer(it[rows], it[rows]) for it in (loss_s, passed_bytes))
    is_long = elapsed_s > LEAST_CHORD_SHARE * elapsed_s.max()
    return (
        np.quantile(passed[is_long] / elapsed_s[is_long], CHORD_QUANTILES)
        if is_long.any()
        else np.zeros(0)
    )


def _ranks(debts: Floats, lost: Flags) -> Floats:
    spared = np.sort(debts[~lost])
    places = spared.searchsorted(debts[lost]) + spared.searchsorted(debts[lost], "right")
    return places / (2 * len(spared))


def _mean(ranks: dict[int, Floats]) -> float:
    return float(np.mean([each.mean() for each in ranks.values()]))
