"""Spoiled tcptrace output is read or refused. It never raises anything else."""

import random
import re
import warnings
from contextlib import suppress

import pytest

from pathlens.errors import PathlensError, PathlensWarning
from pathlens.ingest.source import ReadOptions
from pathlens.ingest.tcptrace import OutputFiles
from pathlens.store import SetWriter, Store

ROUNDS = 40
LINES_KEPT = 150
ODD_NUMBERS = ["0", "-1", "65536", "4294967295", "9" * 12, "9" * 15, "9" * 30, "1e9", "", "²"]
ODD_LINES = ["FIN", "SYN", "HD", "RST_IN", "RST_OUT", "CE", "go", "dtime signed"]


def spoiled(rng, text):
    lines = text.splitlines()[:LINES_KEPT]
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(lines))
        odd = re.sub(
            r"\d+", lambda it: rng.choice(ODD_NUMBERS) if rng.random() < 0.2 else it[0], lines[at]
        )
        lines[at] = rng.choice([odd, odd, "", rng.choice(lines), rng.choice(ODD_LINES)])
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def folder(tcptrace, samples):
    return tcptrace(samples / "both-ends-sender.pcap.zst", "-nlrSRZ")


@pytest.mark.parametrize("pattern", ["*_tsg.xpl", "a2b_rtt.xpl", "output.txt", "a2b_rttraw.dat"])
def test_spoiled_output_is_stored_or_refused(folder, tmp_path, pattern):
    rng, stored = random.Random(1), 0
    originals = {tmp_path / path.name: path.read_text() for path in sorted(folder.glob(pattern))}
    quietly = warnings.catch_warnings(action="ignore", category=PathlensWarning)
    with quietly, Store.temporary() as store:
        for _ in range(ROUNDS):
            for path, text in originals.items():
                path.write_text(spoiled(rng, text), encoding="utf-8")
            with suppress(PathlensError), store.transaction():
                writer = SetWriter(store)
                writer.finish(OutputFiles(list(originals)).read(writer, ReadOptions()))
                stored += 1
    assert stored > 0
