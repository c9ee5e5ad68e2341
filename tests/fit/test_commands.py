"""`fit` and `export` on the sample captures, whose true loss processes are known."""

import json

import pytest

from pathlens.features import open_traffic
from pathlens.fit import Bernoulli, FitOptions, ModelFile, fit, load_model
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring


@pytest.fixture(scope="module")
def bursty(ask, samples, tmp_path_factory):
    """A 50 Mb/s, 80 ms path that drops 25% in bursts of 150 ms, one every 1.35 s."""
    model = tmp_path_factory.mktemp("fit") / "model.json"
    return ask("fit", samples / "bursty-loss.pcap.zst", "-o", model, "--with-path"), model


def quick_fit(capture, **options):
    with open_traffic([capture]) as traffic:
        return fit(traffic, FitOptions(quick=True, **options))


def test_the_bursts_of_a_real_transfer_are_recovered(bursty):
    (flow,), (path,) = bursty[0]["flows"], bursty[0]["paths"]

    assert (flow["process"], path["kind"], path["stationary"]) == ("bursty", "mmpp", True)
    assert flow["systemic_share"] > 0.95
    assert flow["burst_interval_s"] == pytest.approx(1.35, rel=0.3)
    assert path["burst_length_s"]["low"] < 0.15 < path["burst_length_s"]["high"]
    assert path["burst_loss_probability"]["value"] == pytest.approx(0.25, rel=0.1)


def test_the_model_file_holds_the_model_its_rivals_and_the_path(bursty):
    answer, model = bursty
    saved = load_model(model)

    assert list(saved.model.loss_probabilities) == answer["paths"][0]["model"]["loss_probabilities"]
    assert len({each.kind for each in (saved.model, *saved.alternatives)}) == 8
    assert (saved.path.rate_mbps, saved.path.rtt_ms) == pytest.approx((50, 80), rel=0.1)
    assert saved.path.buffer_packets is None  # It never overflowed.


def test_export_adds_the_path_only_on_request(run, bursty):
    plain = run("export", bursty[1], "--to", "netem")
    with_path = run("export", bursty[1], "--to", "netem", "--with-path", "--rtt-ms", 20)

    assert " netem loss gemodel " in plain.stdout
    assert "counted in packets" in plain.stderr
    assert " netem delay 20ms rate " in with_path.stdout


def test_export_writes_a_file_or_json(run, ask, bursty, tmp_path):
    arguments = ("export", bursty[1], "--to", "ns2", "--model", "hacker")

    assert run(*arguments, "-o", tmp_path / "model.tcl").stdout == ""
    answer = ask(*arguments)
    text, seal = (tmp_path / "model.tcl").read_text().split("# pathlens ns2 export sha256:")
    assert (answer["kind"], answer["text"], len(seal)) == ("hacker", text, 33)


def test_export_refuses_with_one_line(run, tmp_path):
    model, newer = tmp_path / "model.json", tmp_path / "newer.json"
    ModelFile(Bernoulli(0.01)).save(model)
    newer.write_text(json.dumps({"format": "pathlens-loss-model", "version": 4}))

    for arguments, status, complaint in (
        ((newer,), 1, "upgrade pathlens"),
        ((model, "--with-path"), 1, "fit --with-path"),
        ((model, "-o", model), 2, "would be overwritten"),
    ):
        (line,) = run("export", *arguments, "--to", "ns3", status=status).stderr.splitlines()
        assert complaint in line


def test_the_terminal_shows_the_model_its_rivals_and_hackers_analysis(run, samples):
    text = run("fit", samples / "parallel-transfer.pcap.zst", "--split", 1).stdout

    for words in ("4 flows", "MMPP, a burst of", "Gilbert-Elliott", "At 1.00 s", "BDS"):
        assert words in text


def test_congestion_is_no_model_of_the_path(run, samples, tmp_path):
    capture = samples / "bloated-queue.pcap.zst"

    done = run("fit", capture, "-o", tmp_path / "model.json")

    assert "Withheld" in done.stdout
    assert "--losses" in done.stdout
    assert "was not written" in done.stderr
    assert not (tmp_path / "model.json").exists()
    (everything,) = quick_fit(capture, losses="all").paths
    assert everything.lost_packets == pytest.approx(201, abs=3)


def test_random_loss_is_called_independent(samples):
    (path,) = quick_fit(samples / "both-ends-sender.pcap.zst").paths

    assert (path.process, path.kind) == ("independent", "bernoulli")
    assert path.loss_rate_range[0] < 0.005 < path.loss_rate_range[1]


@pytest.fixture(scope="module")
def three_paths(tmp_path_factory):
    """Flow 1 and 2 have one round trip but only 1 loses; 3 goes to another host."""
    capture = tmp_path_factory.mktemp("paths") / "sender.pcap"
    lossy = Link(rate_mbps=50, delay_ms=10, buffer_packets=500, loss=LossChain.independent(0.02))
    links = [lossy, Link(rate_mbps=50, delay_ms=10, buffer_packets=500), Link(delay_ms=10)]
    flows = [
        Connection([0], [2], app_mbps=2, stop_s=19),
        Connection([1], [2], app_mbps=2, stop_s=19),
        Connection([0], [2], app_mbps=2, stop_s=19, receiver_host=3),
    ]
    record(Wiring(20, links, flows, seed=1), {capture: Capture()})
    return capture


def test_flows_are_fitted_apart_by_their_hosts_and_their_losses(three_paths):
    with open_traffic([three_paths]) as traffic:
        result = fit(traffic, FitOptions())

    assert [len(path.flows) for path in result.paths] == [1, 1, 1]
    processes = {flow.dst_port: flow.process for flow in result.flows}
    assert processes == {5001: "independent", 5002: None, 5003: "independent"}
    assert any(path.model for path in quick_fit(three_paths).paths)


def test_pooling_on_request_ignores_the_hosts(three_paths):
    apart = [quick_fit(three_paths, path=number).paths[0] for number in (1, 2, 3)]
    (pooled,) = quick_fit(three_paths, pool=True).paths

    assert pooled.lost_packets == sum(path.lost_packets for path in apart)
    assert "may not share a path" in pooled.warnings[-1]
