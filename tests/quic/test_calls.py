"""A capture of a call leads with what harmed it."""

from pathlib import Path

import pathlens


def test_a_call_beside_a_download_blames_the_download():
    with pathlens.load(Path(__file__).with_name("call.pcap.zst")) as trace:
        found = trace.analyze()
        assert "2 flows of calls" in trace.explain().left_out[0]
    assert found.transfer.protocol == "rtp"
    assert "ms of queueing" in found.verdict.sentence
    assert "shares its queue with flow 4 (TCP" in found.verdict.basis


def test_streams_on_different_paths_each_get_their_cause(samples):
    with pathlens.load(samples / "rtp-calls.pcap.zst") as trace:
        verdict = trace.analyze().verdict
    assert "56 ms of queueing and 1.4% loss" in verdict.sentence
    assert "busy queue; no full queue explains most of the loss of flow 3" in verdict.basis
