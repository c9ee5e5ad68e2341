"""QUIC with its keys, against what aioquic and the simulated path know."""

import json
import re

import pytest
from aioquic.quic.packet import QuicProtocolVersion
from aioquic.tls import CipherSuite
from matplotlib.figure import Figure

import pathlens
from tests.quic.network import PLAINTEXT, Download, largest_flow, write_pcapng


def _conversation(*inputs, **options):
    with pathlens.load(*inputs, **options) as trace:
        (talk,) = trace.explain().conversations
        return talk


@pytest.mark.parametrize(
    ("at", "vantage"), [("server", "sender"), ("middle", "middle"), ("client", "receiver")]
)
def test_loss_is_the_paths_own_count_wherever_it_is_captured(lossy, capture, at, vantage):
    path = capture(lossy, at, keys=True, offload=at == "server")
    flow = largest_flow(path)
    assert (flow.vantage, flow.keys, flow.data_bytes) == (vantage, "read", lossy.answer_bytes)
    # A lost ACK of the server's looks like a number that it skipped, unless it was seen leaving.
    assert lossy.drops - (at != "server") <= flow.lost_segments <= lossy.drops
    talk = _conversation(path)
    assert (talk.cause, talk.server_name) == ("systemic-loss", "example.test")


def test_a_full_queue_is_congestion_and_its_round_trips_are_the_senders_own(capture):
    download = Download(answer_bytes=1_000_000, rate_bps=4e6, queue_s=0.04).run()
    flow = largest_flow(capture(download, "server", keys=True))
    assert (flow.lost_segments, flow.limit) == (download.drops, "congestion")
    events = download.qlog("server")["traces"][0]["events"]
    own_ms = [event["data"]["latest_rtt"] for event in events if "latest_rtt" in event["data"]]
    assert flow.rtt_min_ms == pytest.approx(min(own_ms), abs=1.5)
    assert flow.rtt_mean_ms == pytest.approx(sum(own_ms) / len(own_ms), rel=0.05)


def _migrate(download):
    download.client_address = ("192.0.2.77", 40000)
    download.ends["client"].change_connection_id()


def _update_keys(download):
    download.ends["server"].request_key_update()


_VERSION_2 = {"supported_versions": [QuicProtocolVersion.VERSION_2, QuicProtocolVersion.VERSION_1]}
VARIANTS = {
    "aes-128": {"client": {"cipher_suites": [CipherSuite.AES_128_GCM_SHA256]}},
    "aes-256": {"client": {"cipher_suites": [CipherSuite.AES_256_GCM_SHA384]}},
    "chacha20": {"client": {"cipher_suites": [CipherSuite.CHACHA20_POLY1305_SHA256]}},
    "version-2": {"client": _VERSION_2},
    "upgraded": {"client": _VERSION_2 | {"original_version": QuicProtocolVersion.VERSION_1}},
    "key-updates": {"actions": dict.fromkeys((0.15, 0.35, 0.55), _update_keys)},
    "migration": {"actions": {0.2: _migrate}},
    "ids-too-short-to-split-by": {"client": {"connection_id_length": 1}},
}


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_every_packet_is_opened(capture, settings):
    download = Download(answer_bytes=250_000, loss=0.04, **settings).run()
    flow = largest_flow(capture(download, "server", keys=True, offload=True))
    assert (flow.data_bytes, flow.lost_segments) == (250_000, download.drops)


def _hold_the_window(download):
    """aioquic doubles its limits. This raises one by what has been read, as other stacks do."""
    client = download.ends["client"]
    limit = client._local_max_data

    class Fixed(type(limit)):
        value = property(lambda own: own.used // 4000 * 4000 + 16_000, lambda *_: None)

    limit.__class__ = Fixed


TROUBLES = {
    "receive-window": {"client": {"max_data": 16_000}, "actions": {0: _hold_the_window}},
    "server-time": {"requests": 4, "think_s": 0.4, "answer_bytes": 3000},
    "round-trips": {"requests": 30, "answer_bytes": 300},
    "timeouts": {"rate_bps": 4e6, "outage_s": (0.5, 2.5)},
}


@pytest.mark.parametrize("cause", TROUBLES)
def test_the_time_goes_to_its_cause_at_either_end(capture, cause):
    download = Download(**TROUBLES[cause]).run()
    for at in "server", "client":
        talk = _conversation(capture(download, at, keys=True))
        assert (talk.outcome, talk.cause) == ("completed", cause)
        assert talk.seconds[cause] > 0.7 * talk.duration_s


_GIVE_UP = {3: lambda download: download.ends["client"].close()}
FAILURES = {
    "unanswered": ({"outage_s": (0, 99)}, "client", False, "network"),
    "tls-failed": ({"server": {"alpn_protocols": ["other"]}}, "client", False, "server"),
    "no-response": ({"think_s": 99, "actions": _GIVE_UP}, "client", True, "server"),
    "stalled": ({"rate_bps": 4e6, "outage_s": (0.5, 99)}, "server", True, "network"),
}


@pytest.mark.parametrize("outcome", FAILURES)
def test_failures_are_named(capture, outcome):
    settings, at, keys, side = FAILURES[outcome]
    talk = _conversation(capture(Download(**settings).run(), at, keys=keys))
    assert (talk.outcome, talk.side, talk.server_name) == (outcome, side, "example.test")


def test_packets_that_the_capture_missed_are_not_lost(tmp_path):
    download = Download().run()
    frames = [frame for number, frame in enumerate(download.frames("client")) if number % 40 != 30]
    path = write_pcapng(tmp_path / "gappy.pcapng", frames, key_log=download.key_log.getvalue())
    assert largest_flow(path).lost_segments == 0


def test_a_wrong_missing_or_useless_key_is_a_finding_and_no_count(lossy, capture, tmp_path):
    lines = [line.split() for line in lossy.key_log.getvalue().splitlines()]
    logs = {
        "wrong-keys": "".join(
            f"{label} {random} {secret[::-1]}\n" for label, random, secret in lines
        ),
        "no-keys": "# Nothing yet.\n",
        "cut-quic": lossy.key_log.getvalue(),
    }
    for code, text in logs.items():
        (tmp_path / "keys.log").write_text(text)
        path = capture(lossy, "client", snap_bytes=160 if code == "cut-quic" else None)
        with pathlens.load(path, keylog=tmp_path / "keys.log") as trace:
            answer = trace.explain()
            assert [finding.code for finding in answer.capture.health] == [code]
            assert not answer.conversations[0].nothing_wrong
            assert {flow.lost_segments for flow in trace.flows().flows} == {None}


def test_a_store_gains_the_keys_of_a_later_ingest_and_holds_no_secret(
    lossy, capture, tmp_path, run
):
    path, keys, store = capture(lossy, "server"), tmp_path / "keys.log", tmp_path / "s.duckdb"
    keys.write_text(lossy.key_log.getvalue().replace("\n", "\r\n"), encoding="utf-16")
    outcomes = [
        pathlens.ingest_into(store, path, keylog=log)[0].outcome for log in (None, keys, None)
    ]
    assert outcomes == ["added", "replaced", "already stored"]
    assert largest_flow(store).lost_segments == lossy.drops

    done = run("analyze", path, "--keylog", keys, "-o", tmp_path / "out", "--json")
    assert json.loads(done.stdout)["verdict"]["limit"] == "systemic-loss"
    written = b"".join(file.read_bytes() for file in (store, *(tmp_path / "out").iterdir()))
    secrets = [line.split()[2] for line in lossy.key_log.getvalue().splitlines()]
    for hidden in (PLAINTEXT, *map(str.encode, secrets), *map(bytes.fromhex, secrets)):
        assert hidden not in written + done.stdout.encode()


def test_what_is_no_key_log_is_refused_without_being_quoted(lossy, capture, tmp_path):
    (other := tmp_path / "server.key").write_text("-----BEGIN PRIVATE KEY-----\nhunter2\n")
    (keys := tmp_path / "keys.log").write_text(lossy.key_log.getvalue())
    path = capture(lossy, "server")
    with pytest.raises(pathlens.PathlensError, match=r"server\.key is no TLS key log") as raised:
        pathlens.load(path, keylog=other)
    assert "hunter2" not in str(raised.value)
    with pytest.raises(pathlens.PathlensError, match="Give it with --keylog"):
        pathlens.load(path, keys)


def test_its_loss_is_fitted_and_a_prediction_is_declined(lossy, capture):
    with pathlens.load(capture(lossy, "server", keys=True)) as trace:
        assert trace.fit().paths[0].lost_packets == lossy.drops
        assert "error for QUIC has not been measured" in trace.whatif().withheld


def test_its_loss_and_round_trip_are_exported(run, samples):
    download = samples / "programs/quic-download"
    done = run("export", f"{download}.pcap.zst", "--keylog", f"{download}.keys", "--to", "netem")
    delay_ms, loss = re.search(r"delay (.+)ms loss random (.+)%", done.stdout).groups()
    assert (float(delay_ms), float(loss)) == pytest.approx((40, 3), abs=0.5)
    assert "rate and queue are not inferred" in done.stderr


def test_the_line_of_acks_passes_lost_packets(lossy, capture):
    with pathlens.load(capture(lossy, "server", keys=True)) as trace:
        ax = trace.plot("time-sequence", ax=Figure().subplots())
    (acks,) = [line for line in ax.lines if line.get_label() == "ACK"]
    assert max(acks.get_ydata()) > lossy.answer_bytes / 1280
