"""How a capture is filed changes no count."""

import gzip
import lzma
import random
import struct
import warnings
from dataclasses import replace
from itertools import pairwise

import dpkt
import pytest

from pathlens.errors import PathlensWarning
from pathlens.features import open_traffic
from pathlens.ingest import ingest, join, sets

PACKETS = 2500


def pcap(records, order="<"):
    header = struct.pack(f"{order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    return header + b"".join(
        struct.pack(f"{order}4I", *divmod(at_us, 10**6), len(data), len(data)) + data
        for at_us, data in records
    )


def snoop(records):
    return b"snoop\0\0\0\0\0\0\2\0\0\0\4" + b"".join(
        struct.pack(">6I", len(data), len(data), 24 + len(data), 0, *divmod(at_us, 10**6)) + data
        for at_us, data in records
    )


def pieces(rng, whole):
    cuts = [0, *sorted(rng.sample(range(1, len(whole)), 3)), len(whole)]
    return [whole[start:end] for start, end in pairwise(cuts)]


def compressed(rng, records):
    codecs = [gzip.compress, lambda plain: lzma.compress(plain, preset=0)]
    return [b"".join(rng.choice(codecs)(piece) for piece in pieces(rng, pcap(records)))]


def rotated(rng, records):
    files = [rng.choice([pcap, snoop])(piece) for piece in pieces(rng, records)]
    return rng.sample(files, len(files))


def overlapping_pieces(rng, records):
    """Each runs on into the next ones, or not, and one lies anywhere."""
    cuts = [0, *sorted(rng.sample(range(1, len(records)), 4)), len(records)]
    spans = [(start, end + rng.choice([0, 1, 200, 2000])) for start, end in pairwise(cuts)]
    start = rng.randrange(len(records))
    spans.append((start, start + rng.choice([1, 30, 500])))
    return [records[start:end] for start, end in spans]


def overlapping(rng, records):
    files = [rng.choice([pcap, snoop])(piece) for piece in overlapping_pieces(rng, records)]
    return rng.sample(files, len(files))


def concatenated(rng, records):
    return [b"".join(gzip.compress(pcap(it, rng.choice("<>"))) for it in pieces(rng, records))]


def tagged(rng, records):
    tags = b"\x81\x00\x00\x07" * rng.randint(1, 3)
    return [pcap((at_us, data[:12] + tags + data[12:]) for at_us, data in records)]


def mirrored(rng, records):
    copies = [(at_us + rng.randint(0, 20), data) for at_us, data in records if rng.random() < 0.7]
    return [pcap(sorted(records + copies, key=lambda record: record[0]))]


def translated(rng, records):
    """Each packet again, a hop further on and with another address for the client."""
    client, public = bytes([192, 0, 2, 2]), bytes([203, 0, 113, 7])
    copies = [
        (
            at_us + 15,
            data[:22] + bytes([data[22] - 1]) + data[23:34].replace(client, public) + data[34:],
        )
        for at_us, data in records
    ]
    return [pcap(sorted(records + copies, key=lambda record: record[0]))]


def given_twice(rng, records):
    return [pcap(records), rng.choice([pcap, snoop])(records)]


@pytest.fixture(scope="module")
def captures(samples, plain_pcap):
    def records(name):
        with plain_pcap(samples / name).open("rb") as file:
            return [(round(at * 10**6), data) for at, data in dpkt.pcap.Reader(file)]

    return [records(f"both-ends-{end}.pcap.zst") for end in ("sender", "receiver")]


def flows_of(files, folder):
    folder.mkdir()
    for number, content in enumerate(files):
        (folder / str(number)).write_bytes(content)
    quietly = warnings.catch_warnings(action="ignore", category=PathlensWarning)
    with quietly, open_traffic([folder]) as traffic:
        return [replace(flow, id=0) for flow in traffic.flows]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "refile",
    [compressed, rotated, overlapping, concatenated, tagged, mirrored, translated, given_twice],
)
def test_refiling_changes_no_flow(captures, tmp_path, refile, seed):
    rng, capture = random.Random(seed), captures[seed % 2]
    start = rng.choice([0, rng.randrange(len(capture) - PACKETS)])
    records = capture[start : start + PACKETS]
    want = flows_of([pcap(records)], tmp_path / "plain")
    assert want[0].data_segments > 1000
    assert flows_of(refile(rng, records), tmp_path / "refiled") == want


def state_of(store):
    with open_traffic([store]) as traffic:
        frames = sum(each.frames for each in traffic.capture_sets)
        return frames, sorted((replace(flow, id=0) for flow in traffic.flows), key=repr)


def written(folder, pieces):
    paths = [folder / f"{number}.pcap" for number in range(len(pieces))]
    for path, piece in zip(paths, pieces, strict=True):
        path.write_bytes(pcap(piece))
    return paths


@pytest.mark.filterwarnings("ignore:.*counts once")
@pytest.mark.parametrize("seed", range(6))
def test_any_batches_of_any_cuts_give_the_whole_capture(captures, tmp_path, seed):
    rng, records = random.Random(seed), captures[seed % 2][: 2 * PACKETS]
    whole, *files = written(tmp_path, [records, *overlapping_pieces(rng, records)])
    store = tmp_path / rng.choice(["store.duckdb", "dataset.parquet"])
    rng.shuffle(files)
    for batch in pieces(rng, files):
        ingest([*batch, *rng.sample(files, rng.randint(0, 1))], store)
    assert state_of(store) == state_of(whole)


def counts(flows):
    return [
        (it.vantage, it.data_bytes, it.data_segments, it.retransmitted_segments) for it in flows
    ]


@pytest.mark.parametrize("name", ["store.duckdb", "dataset.parquet"])
@pytest.mark.parametrize("end", range(2))
def test_a_ring_buffer_whose_files_are_overwritten_gives_each_packet_once(
    captures, tmp_path, name, end
):
    """Each night's ingest finds the oldest file gone, and the newest half written."""
    records = captures[end][: 4 * PACKETS]
    whole, *ring = written(tmp_path, [records, [], []])
    for night in range(1, 5):
        for number in night - 1, night:
            stop = min((number + 1) * PACKETS, night * PACKETS + PACKETS // 2)
            ring[number % 2].write_bytes(pcap(records[number * PACKETS : stop]))
        ingest(ring, tmp_path / name)
    (frames, flows), (all_frames, want) = state_of(tmp_path / name), state_of(whole)
    assert (frames, counts(flows)) == (all_frames, counts(want))
    assert flows[0].lost_segments == pytest.approx(want[0].lost_segments, rel=0.1)
    assert flows[0].queue_delay_ms == pytest.approx(want[0].queue_delay_ms, rel=0.1)


@pytest.mark.parametrize("name", ["store.duckdb", "dataset.parquet"])
def test_both_ends_are_joined_again_as_their_deleted_files_are_continued(captures, tmp_path, name):
    for first, stop in (0, PACKETS), (PACKETS - 200, 2 * PACKETS):
        files = written(tmp_path, [records[first:stop] for records in captures])
        ingest(files, tmp_path / name)
    ingest(written(tmp_path, [it[: 2 * PACKETS] for it in captures]), tmp_path / "at-once.duckdb")
    assert counts(state_of(tmp_path / name)[1]) == counts(state_of(tmp_path / "at-once.duckdb")[1])


def test_a_run_keeps_its_label_although_the_next_follows_at_once(captures, tmp_path):
    files = written(tmp_path, [captures[0][:PACKETS], captures[0][PACKETS : 2 * PACKETS]])
    for file, label in zip(files, ("cc=cubic", "cc=bbr"), strict=True):
        ingest([file], tmp_path / "store.duckdb", labels=label)
    with open_traffic([tmp_path / "store.duckdb"]) as traffic:
        assert [each.labels["cc"] for each in traffic.capture_sets] == ["cubic", "bbr"]


def test_an_ingest_that_ends_before_its_join_counts_nothing_twice(captures, tmp_path, monkeypatch):
    files = written(tmp_path, [records[:PACKETS] for records in captures])
    with monkeypatch.context() as patch:
        patch.setattr(sets, "join_capture_points", lambda store: None)
        ingest(files, tmp_path / "store.duckdb")
    with pytest.warns(PathlensWarning, match="was interrupted"):
        interrupted = state_of(tmp_path / "store.duckdb")
    ingest(files, tmp_path / "store.duckdb")
    assert interrupted == state_of(tmp_path / "store.duckdb")
    assert [flow.vantage for flow in interrupted[1]] == ["both"]


def test_ends_too_large_to_join_lose_no_data(captures, tmp_path, monkeypatch):
    monkeypatch.setattr(join, "MAX_JOINED_SEGMENTS", 100)
    sender, receiver = (records[: 2 * PACKETS] for records in captures)
    whole, *files = written(tmp_path, [receiver, sender[:PACKETS], receiver[PACKETS // 2 :]])
    with pytest.warns(PathlensWarning, match="stands for both"):
        ingest(files, tmp_path / "store.duckdb")
    (flow,), (want,) = state_of(tmp_path / "store.duckdb")[1], state_of(whole)[1]
    assert flow.data_bytes == want.data_bytes


@pytest.mark.parametrize("folders", [("a", "a"), ("a", "b")])
def test_totals_from_both_ends_count_once(samples, tcptrace, tmp_path, folders):
    for end, folder in zip(("receiver", "sender"), folders, strict=True):
        totals = tcptrace(samples / f"both-ends-{end}.pcap.zst", "-nlr") / "output.txt"
        (tmp_path / folder).mkdir(exist_ok=True)
        totals.rename(tmp_path / folder / f"{end}.txt")
    with open_traffic([tmp_path]) as traffic:
        assert [flow.vantage for flow in traffic.flows] == ["sender"]
