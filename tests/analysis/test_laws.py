"""Answers that are read from one ledger agree with each other, on any capture."""

import random
from collections import Counter
from pathlib import Path

import pytest

import pathlens

TESTS = Path(__file__).parents[1]
CAPTURES = [
    *sorted(TESTS.glob("analysis/*/*.pcap.zst"))[::3],
    *(TESTS.parent / f"sample_traces/{it}.pcap.zst" for it in ("bursty-loss", "bloated-queue")),
    *sorted(TESTS.parent.glob("sample_traces/programs/*.pcap.zst")),
]
SEEDS = range(6)
#: The causes that a flow's limit stands for, where they are more than its own name.
CAUSES = {
    "application": ("application", "send-buffer"),
    "receive-window": ("receive-window", "slow-reader"),
    "systemic-loss": ("systemic-loss", "timeouts"),
}


def simulated(seed, file):
    draw = random.Random(seed)
    trouble = draw.choice(
        [{}, {"loss": 0.02}, {"window_bytes": 30_000}, {"app_mbps": 1}, {"policer_mbps": 2}]
    )
    path = {"capacity_mbps": draw.uniform(4, 12), "rtt_ms": draw.uniform(10, 120)}
    scenario = pathlens.Scenario(**path, **trouble, streams=draw.choice([1, 3]), duration_s=8)
    scenario.record(file, at=draw.choice(["sender", "receiver"]), seed=seed)
    return file


@pytest.fixture(scope="module", params=[*CAPTURES, *SEEDS], ids=lambda it: getattr(it, "name", it))
def trace(request, tmp_path_factory):
    source = request.param
    if source in SEEDS:
        source = simulated(source, tmp_path_factory.mktemp("laws") / "simulated.pcap")
    with pathlens.load(source) as trace:
        yield trace


@pytest.fixture(scope="module")
def conversations(trace):
    return trace.explain().conversations


def flows_of(trace, talk):
    ports = {frozenset((port, talk.server_port)) for port in talk.client_ports}
    return [flow for flow in trace.flows() if frozenset((flow.src_port, flow.dst_port)) in ports]


def test_a_connections_waits_follow_each_other_without_gap_or_overlap(trace):
    query = """SELECT connection_id FROM waits WHERE connection_id IS NOT NULL QUALIFY
        start_ns <> lag(end_ns) OVER (PARTITION BY connection_id ORDER BY start_ns, end_ns)"""
    assert trace.sql(query).fetchall() == []


def test_a_conversations_time_adds_up_and_outlasts_its_flows(trace, conversations):
    assert conversations
    for talk in conversations:
        assert sum(talk.seconds.values()) == pytest.approx(talk.duration_s, abs=1e-4)
        for flow in flows_of(trace, talk):
            assert flow.start_s + flow.duration_s < talk.start_s + talk.duration_s + 1


def test_no_all_clear_stands_beside_a_failure_or_a_fault(conversations):
    for talk in conversations:
        is_troubled = talk.outcome != "completed" or talk.failed_connections or talk.faults
        assert not (is_troubled and talk.nothing_wrong)
        assert talk.sentence.startswith("Nothing is wrong") == talk.nothing_wrong


def test_a_timeout_needs_a_resend(trace, conversations):
    for talk in conversations:
        repairs = (it.retransmitted_segments or it.lost_segments for it in flows_of(trace, talk))
        assert "timeouts" not in talk.seconds or any(repairs)


@pytest.mark.parametrize("is_window", [False, True])
def test_a_flows_limit_is_the_one_that_its_waits_give_most_time(trace, is_window):
    [(first_ns,)] = trace.sql("SELECT min(first_ns) FROM capture_sets").fetchall()
    from_s, until_s = (2, 5) if is_window else (0, 1000)
    from_ns, until_ns = first_ns + from_s * 10**9, first_ns + until_s * 10**9
    for flow in (trace.between(from_s, until_s) if is_window else trace).flows():
        query = f"""SELECT cause, sum(least(end_ns, {until_ns}) - greatest(start_ns, {from_ns}))
            FROM waits WHERE flow_id = {flow.id} AND end_ns > {from_ns} AND start_ns < {until_ns}
            GROUP BY cause"""
        if flow.limit:
            spent_ns = Counter(dict(trace.sql(query).fetchall()))
            own_ns = sum(spent_ns.pop(it, 0) for it in CAUSES.get(flow.limit, [flow.limit]))
            rivals = (
                "congestion",
                "policer",
                "slow-start",
                *(it for own in CAUSES.values() for it in own),
            )
            assert own_ns >= max(spent_ns[cause] for cause in rivals)
