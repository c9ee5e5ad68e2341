import csv
import io
import re
import shutil
from pathlib import Path

import duckdb
import pytest

from pathlens.features import describe_capture, open_traffic
from pathlens.ingest import ingest
from pathlens.store import Store, schema

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def ends(samples):
    return [samples / f"both-ends-{end}.pcap.zst" for end in ("sender", "receiver")]


@pytest.fixture(scope="module")
def store(ends, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "both-ends.duckdb"
    ingest(ends, path)
    return path


@pytest.mark.parametrize("window", [{}, {"from_s": 3, "until_s": 9}])
def test_a_store_answers_like_its_captures(ends, store, window):
    with open_traffic(ends, **window) as direct, open_traffic([store], **window) as stored:
        assert stored.flows == direct.flows
        assert describe_capture(stored) == describe_capture(direct)


def test_ends_that_are_ingested_one_by_one_are_joined(ends, store, tmp_path):
    for capture in ends:
        ingest([capture], tmp_path / "later.duckdb")
    with open_traffic([tmp_path / "later.duckdb"]) as later, open_traffic([store]) as together:
        assert later.flows == together.flows


def test_ingesting_again_changes_nothing(ends, store, tmp_path):
    copy = Path(shutil.copy(store, tmp_path))
    renamed = shutil.copy(ends[0], tmp_path / "renamed")
    assert [result.outcome for result in ingest([renamed, ends[1]], copy)] == ["already stored"] * 2
    assert copy.read_bytes() == store.read_bytes()


def test_the_views_agree_with_the_totals(store):
    with Store.open(store) as opened:
        (flow,) = opened.rows("FROM flows")
        assert opened.value("SELECT count(*) FROM segments") == flow["data_segments"]
        assert opened.value("SELECT count(*) FROM losses") == flow["lost_segments"] == 42
        assert opened.value("SELECT count(*) FROM reorderings") == flow["reordered_segments"] == 69
        assert opened.value("SELECT sum(data_bytes) FROM throughput") == flow["data_bytes"]
        assert opened.value("SELECT min(rtt_ns) FROM delays") == flow["rtt_min_ns"]


def documented_columns():
    for section in (DOCS / "reference/store.md").read_text().split("\n## ")[1:]:
        table, _, body = section.partition("\n")
        first_cells = re.findall(r"^\| (`.*?) \|", body, re.MULTILINE)
        if columns := re.findall(r"`(\w+)`", " ".join(first_cells)):
            yield table, columns


@pytest.mark.parametrize(("table", "columns"), list(documented_columns()))
def test_every_documented_column_exists(store, table, columns):
    with Store.open(store) as opened:
        assert set(columns) <= set(opened.columns(f"FROM {table} LIMIT 0"))


def test_every_view_and_saved_table_is_documented_in_full(store):
    documented = dict(documented_columns())
    documented["flows"].append("delay_floor_ns")  # how `queue_delay_ns` is packed
    documented["exchanges"] = documented["connections"]
    with Store.open(store) as opened:
        for name in (*schema.VIEWS, *schema.SAVED_TABLES):
            assert set(opened.connection.table(name).columns) == set(documented[name])


def test_every_rule_is_documented(store):
    with Store.open(store) as opened:
        names = opened.columns("SELECT name FROM rules")["name"]
    page = (DOCS / "methods/counting.md").read_text()
    assert [name for name in names if f"`{name}`" not in page] == []


def test_sql_gives_json_csv_and_parquet(run, ask, store, tmp_path):
    query = "SELECT lost_segments, '=1+1' AS text FROM flows"
    assert ask("sql", store, query)["rows"] == [[42, "=1+1"]]
    printed = run("sql", store, query, "--csv").stdout
    assert list(csv.reader(io.StringIO(printed))) == [["lost_segments", "text"], ["42", "'=1+1"]]
    run("sql", store, query, "-o", tmp_path / "out.parquet")
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [(42, "=1+1")]


def test_a_mistaken_query_gets_one_line(run, store):
    complaint = run("sql", store, "FROM loses", status=1).stderr
    assert complaint.count("\n") == 1
    assert "losses" in complaint


def test_a_store_refuses_a_packet_filter(run, store):
    assert "--filter acts on packets" in run("flows", store, "--filter", "tcp", status=2).stderr
