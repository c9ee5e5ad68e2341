"""Whole requests of curl, OpenSSL and Python to nginx, each with one known thing wrong, or none."""

import json
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import dpkt
import pytest

import pathlens
from benchmarks import floods

FOLDER = Path(__file__).with_name("requests")
#: The server's port, the outcome, the faults and the side of the first conversation.
TRUTHS = {
    "healthy": (443, "completed", [], None),
    "healthy-h2": (8443, "completed", [], None),
    "healthy-tls12": (443, "completed", [], None),
    "idle-preconnect": (443, "completed", [], None),
    "slow-h2": (8443, "completed", ["server-time"], "server"),
    "hang-h2": (8443, "no-response", ["server-time"], "server"),
    "hang-tls12": (443, "no-response", ["server-time"], "server"),
    "hang-tls13": (443, "no-response", ["server-time"], "server"),
    "python-hang": (443, "no-response", ["server-time"], "server"),
    "gateway-hang": (8080, "no-response", ["server-time"], "server"),
    "hang-hello": (6443, "tls-failed", ["tls"], "server"),
    "untrusted": (443, "tls-failed", [], "client"),
    "untrusted-tls12": (443, "tls-failed", [], "client"),
    "no-client-certificate": (7443, "tls-failed", [], "server"),
    "old-client": (9443, "tls-failed", [], "server"),
    "lost-query": (443, "completed", ["dns"], "network"),
    "cut-answer": (443, "completed", ["dns"], "network"),
    "dead-resolver": (53, "unanswered", ["dns"], "network"),
    "no-such-name": (53, "refused", [], "server"),
    "servfail": (53, "refused", [], "server"),
    "happy-eyeballs": (443, "completed", ["fallback"], "network"),
    "ipv6-timeout": (443, "completed", ["fallback"], "network"),
}


def capture(name):
    return FOLDER / f"{name}.pcap.zst"


def conversations(*inputs, **options):
    with pathlens.load(*inputs, **options) as trace:
        return trace.explain().conversations


@pytest.fixture(scope="module")
def shop(samples):
    return samples / "programs/slow-shop.pcap.zst"


@pytest.mark.parametrize("name", TRUTHS)
def test_the_first_conversation_tells_what_went_wrong(name):
    port, outcome, faults, side = TRUTHS[name]
    said = conversations(capture(name))[0]
    assert (said.server_port, said.outcome, said.faults) == (port, outcome, faults)
    assert said.side == side if side else said.nothing_wrong
    assert sum(said.seconds.values()) == pytest.approx(said.duration_s, abs=1e-4)


def test_the_lone_ticket_of_a_resumed_session_is_no_answer():
    (said,) = conversations(capture("hang-resumed"))
    assert (said.outcome, said.failed_connections, said.cause) == ("no-response", 3, "server-time")


def test_a_search_list_is_one_wait_for_the_name_that_it_found():
    (said,) = conversations(capture("search-list"))
    assert (said.server_name, said.cause) == ("wiki.example.test", "dns")
    assert said.seconds["dns"] == pytest.approx(0.46, abs=0.02)


def test_a_failed_attempt_is_part_of_the_conversation_that_followed():
    (said,) = conversations(capture("ipv6-timeout"))
    assert said.seconds["fallback"] == pytest.approx(2, abs=0.05)
    assert "over IPv6" in said.evidence[0]


def test_a_hello_names_its_server_without_a_lookup():
    (said,) = conversations(capture("healthy"), filter="tcp")
    assert said.server_name == "shop.example.test"
    assert "dns" not in said.seconds


def test_only_http2_is_multiplexed():
    names = "healthy-h2", "healthy", "healthy-tls12"
    assert [conversations(capture(it))[0].is_multiplexed for it in names] == [True, False, False]


def test_a_server_that_holds_several_requests_at_once_leads_though_sending_took_longer():
    """Of 7.2 s, reruns took 3.97 s with a quick server, and 6.22 s with a wide window."""
    (talk,) = conversations(capture("slow-page-h2-small-window"))
    assert (talk.cause, talk.side) == ("receive-window", "server")
    assert talk.faults == ["server-time", "receive-window"]
    assert [fix.duration_s for fix in talk.fixes] == pytest.approx([3.97, 6.22], rel=0.1)


def test_a_client_that_leaves_as_soon_as_tls_is_set_up_gets_no_all_clear():
    (left,), (idle,) = (conversations(capture(it)) for it in ("wrong-name", "idle-preconnect"))
    assert not left.nothing_wrong and "not decidable" in left.sentence
    assert "tls-unused" in [doubt.code for doubt in left.doubts]
    assert idle.nothing_wrong


def test_time_is_lost_only_at_the_tier_that_held_it(shop):
    with pathlens.load(shop) as trace:
        found = trace.explain()
    application, proxy = found.conversations
    assert [tier.server_port for tier in proxy.tiers] == [443, 8080]
    assert (application.server_port, application.turns.slow_count) == (8080, 3)
    assert proxy.cause == "server-time"
    assert proxy.lost_s < application.lost_s / 4
    assert found.overview.lost_seconds["server-time"] == pytest.approx(4.4, abs=0.1)


def test_a_name_selects_and_anonymizing_removes_it(shop, run, tmp_path):
    (proxy,) = conversations(shop, flows="Shop.Example.Test:443")
    assert proxy.server_port == 443
    options = "--flow", "shop.example.test", "--anonymize"
    printed = run("analyze", shop, *options, "-o", tmp_path / "out", "--json").stdout
    assert [it["server_port"] for it in json.loads(printed)["conversations"]] == [443]
    rows = run("sql", tmp_path / "out/store.duckdb", "FROM lookups").stdout
    assert "host-" in rows
    for text in printed.encode(), rows.encode(), *map(Path.read_bytes, tmp_path.glob("out/*")):
        assert b"example.test" not in text
        assert b"198.51.100" not in text


def test_a_store_that_is_copied_keeps_each_wait_once(tmp_path):
    names = "ipv6-timeout", "dead-resolver"
    pathlens.ingest_into(tmp_path / "first.duckdb", capture(names[0]))
    pathlens.ingest_into(tmp_path / "both.duckdb", capture(names[1]), tmp_path / "first.duckdb")
    stored = [it.seconds for it in conversations(tmp_path / "both.duckdb")]
    assert stored == [conversations(capture(name))[0].seconds for name in reversed(names)]


@pytest.mark.parametrize("name", ["healthy", "search-list", "servfail"])
def test_names_and_lookup_times_are_those_of_tshark(name, program):
    fields = "-e", "frame.number", "-e", "dns.qry.name", "-e", "dns.time"
    command = [program("tshark"), "-r", capture(name), "-Y", "dns.time", "-T", "fields", *fields]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    wanted = {(int(at), it, round(1e9 * float(took))) for at, it, took in map(str.split, lines)}
    with pathlens.load(capture(name)) as trace:
        got = trace.sql("SELECT last_frame, name, lookup_ns FROM lookups").fetchall()
    assert wanted and wanted <= set(got)


def test_a_hostile_name_stays_text(run, tmp_path):
    query = dpkt.dns.DNS(qd=[dpkt.dns.DNS.Q(name="</script>\x1b[2J.test")])
    udp = dpkt.udp.UDP(sport=4000, dport=53, ulen=8 + len(query), data=bytes(query))
    packet = dpkt.ip.IP(src=bytes([10, 0, 0, 1]), dst=bytes([10, 0, 0, 2]), p=17, data=udp)
    with (tmp_path / "odd.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for time_s in 1_700_000_000, 1_700_000_005:
            writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=packet)), time_s)
    printed = run("analyze", tmp_path / "odd.pcap", "-o", tmp_path / "out").stdout
    assert "</script>\\x1b[2j.test" in printed
    assert "</script>\\x1b" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "condition", "status"),
    [
        ("healthy", "fault,stall=0.5,loss=0", 0),
        ("lost-query", "failure,tls,lost=2", 0),
        ("lost-query", "dns", 3),
        ("lost-query", "stall=0.5", 3),
        ("untrusted", "tls-failed", 3),
        ("healthy", "stall=soon", 2),
    ],
)
def test_fail_on_sets_the_exit_status(run, name, condition, status):
    done = run("explain", capture(name), "--fail-on", condition, status=status)
    assert ("Finding" in done.stdout) == (status != 2)


def test_a_stall_has_the_time_of_the_captures_clock(shop):
    with pathlens.load(shop) as trace:
        stall = trace.explain().conversations[0].stalls[0]
        [(first_ns,)] = trace.sql("SELECT min(start_ns) FROM lookups").fetchall()
    clock_s = datetime.fromisoformat(stall.started).timestamp()
    assert clock_s == pytest.approx(first_ns / 1e9 + stall.start_s, abs=0.002)


def test_the_server_can_be_named_where_the_handshake_is_missing(shop):
    late = {"filter": "port 443 and tcp[tcpflags] & tcp-syn == 0"}
    (guessed,), (told,) = conversations(shop, **late), conversations(shop, servers=":443", **late)
    assert (guessed.server_port, guessed.cause) == (told.server_port, told.cause)
    (turned,) = conversations(shop, servers=guessed.client, **late)
    assert (turned.server, turned.cause) == (guessed.client, "client-time")


def test_ctrl_c_on_a_live_pipe_answers_for_what_was_read(shop, program):
    command = [Path(sys.executable).with_name("pathlens"), "explain", "-", "--json"]
    plain = subprocess.run([program("zstd"), "-dc", shop], capture_output=True, check=True).stdout
    # More than a pipe holds, so that the write returns only once the reading has begun.
    first = plain[24 : 24 + 16 + int.from_bytes(plain[32:36], "little")]
    padding = (first[:16] + bytes(len(first) - 16)) * 30_000
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(plain + padding)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        answer = json.load(process.stdout)
        assert b"Interrupted" in process.stderr.read()
    assert (process.returncode, answer["conversations"][0]["server_port"]) == (0, 8080)


def test_a_lookup_from_a_tunnels_port_is_a_lookup(tmp_path):
    """Some of these clients choose the ports of TZSP, VXLAN and CAPWAP."""
    floods.write(capture := tmp_path / "lookups.pcap", floods.failed_lookups, 40_000)
    pathlens.ingest_into(store := tmp_path / "store.duckdb", capture)
    with pathlens.load(store) as trace:
        assert trace.sql("SELECT count(response_code) FROM lookups").fetchall() == [(40_000,)]
