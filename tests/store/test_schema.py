"""Every table and column of the schema is carried, whichever release wrote the store."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

import pathlens
from pathlens import _core
from pathlens.ingest import ingest
from pathlens.store import CaptureFile, CaptureSet, Store, remove_set, schema

FORMAT_1 = Path(__file__).parents[1] / "compatibility/format-1"
KEPT_VIEWS = "segments", "limit_spans", "waits"
SECRET = "203.0.113.77"
#: Ingests, and kills itself after the given share of the migration's statements.
KILLED_MIGRATION = """
import os, signal, sys
from pathlens.ingest import ingest
from pathlens.store import Store
def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
def run_some(store, statements, run=Store._run):
    statements = list(statements)
    if "TEMP" in statements[-1]:
        return run(store, statements)
    run(store, statements[: round(len(statements) * min(float(sys.argv[1]), 1))])
    if float(sys.argv[1]) > 1:
        store.connection.commit()
    die()
Store._run = run_some
ingest([sys.argv[2]], sys.argv[3])
"""


@pytest.fixture(
    params=[(it, name) for it in (1, 2) for name in ("store.duckdb", "dataset.parquet")]
)
def old(request, tmp_path):
    version, name = request.param
    return shutil.copytree(FORMAT_1.with_name(f"format-{version}"), tmp_path / "old") / name


def layout(store):
    return {
        name: dict(
            store.connection.sql(
                f"SELECT column_name, column_type FROM (DESCRIBE {name})"
            ).fetchall()
        )
        for name in (*schema.TABLES, *schema.VIEWS)
    }


@pytest.fixture(scope="module")
def todays_layout():
    """As DuckDB reads the two scripts."""
    with Store(None, read_only=False) as store:
        for name in "schema.sql", "views.sql":
            store.connection.execute(schema.script(name))
        return layout(store)


def test_a_new_store_is_what_the_scripts_say(todays_layout):
    with Store.temporary() as store:
        assert layout(store) == todays_layout


def test_an_old_store_is_seen_through_todays_schema_and_left_alone(old, todays_layout):
    def files():
        return {path: path.read_bytes() for path in old.parent.rglob("*") if path.is_file()}

    before = files()
    with Store.open(old) as store:
        assert layout(store) == todays_layout
        assert store.connection.sql("FROM rules").fetchall() == _core.RULES
    with pathlens.load(old, anonymize=True) as trace:
        assert trace.sql("SELECT src FROM flows").fetchall() == [("host-1",)]
    assert files() == before


def test_adding_to_an_old_store_migrates_it(old, samples, todays_layout):
    with Store.open(old) as store:
        before = [store.rows(f"FROM {view} ORDER BY ALL") for view in KEPT_VIEWS]
    assert all(before) or before[1:] == [[], []]
    ingest([samples / "false-sharing.pcap.zst"], old)
    with Store.open(old) as store:
        assert store.value("SELECT format_version FROM pathlens") == 3
        assert layout(store) == todays_layout
        for view, rows in zip(KEPT_VIEWS, before, strict=True):
            own = "flow_id = 3" if view != "waits" else "flow_id IS NULL AND connection_id <= 2"
            assert not rows or store.rows(f"FROM {view} WHERE {own} ORDER BY ALL") == rows


@pytest.mark.parametrize(("progress", "version"), [(0.5, 1), (1, 1), (2, 3)])
def test_a_killed_migration_leaves_one_format_or_the_other(samples, tmp_path, progress, version):
    """At a progress of 2 it is committed, but only to the log."""
    path, capture = (
        Path(shutil.copy(FORMAT_1 / "store.duckdb", tmp_path)),
        samples / "false-sharing.pcap.zst",
    )
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, str(progress), capture, path])
    assert killed.returncode == -9
    with Store.open(path) as store:
        assert store.value("SELECT format_version FROM pathlens") == version
        assert store.value("SELECT count(*) FROM segments") == 689
    assert [it.outcome for it in ingest([capture], path)] == ["added"]


def test_a_store_of_this_format_gains_what_it_lacks(samples, tmp_path, todays_layout):
    path = tmp_path / "store.duckdb"
    ingest([samples / "false-sharing.pcap.zst"], path)
    with duckdb.connect(path) as connection:
        connection.execute(
            """ALTER TABLE segment_rows DROP tsval; DROP TABLE skipped_packets; DROP VIEW losses;
            COMMENT ON TABLE pathlens IS 'an earlier schema'"""
        )
    for opening in Store.open, Store.open_for_writing:
        with opening(path) as store:
            assert layout(store) == todays_layout
            assert store.value("SELECT count(tsval) FROM segments") == 0
            assert store.value("SELECT count(*) FROM losses") == 76


ROUTES = schema.column_type("flow_rows", "routes")


class Filled:
    """A source with two rows in every table, and a value in every column."""

    paths = ()

    def __init__(self, name):
        self.name = name

    def read(self, writer, options):
        for table in schema.ROW_TABLES:
            columns = {}
            for column in schema.TABLES[table].keys() - {"set_id"}:
                texts = {"VARCHAR": f"{SECRET} {self.name}", ROUTES: "[]"}
                text = texts.get(schema.column_type(table, column))
                columns[column] = np.array([text] * 2, dtype=object) if text else np.arange(2)
            writer.add(table, columns)
        return CaptureSet("capture", _core.TRACKER_VERSION, self.name, (CaptureFile(self.name),))


def all_rows(store):
    return {table: store.rows(f"FROM {table} ORDER BY ALL") for table in schema.DATA_TABLES}


def test_every_table_is_renumbered_copied_and_removed(tmp_path):
    steps = [tmp_path / name for name in ("first.duckdb", "second.parquet", "third.duckdb")]
    ingest([Filled("a"), Filled("b")], steps[0])
    ingest([steps[0]], steps[1])
    ingest([steps[1]], steps[2])
    with Store.open(steps[0]) as first, Store.open_for_writing(steps[2]) as last:
        assert all_rows(last) == all_rows(first)
        remove_set(last, 1)
        for table in schema.ROW_TABLES:
            for column in schema.id_columns(table):
                assert last.columns(f"FROM {table}")[column].tolist() == [3, 4]


def test_no_text_column_carries_an_address_past_anonymizing(tmp_path):
    with pathlens.load(Filled("a"), anonymize=True) as trace:
        trace.save(tmp_path / "anonymous.duckdb")
    with Store.open(tmp_path / "anonymous.duckdb") as store:
        rows = all_rows(store)
    assert {len(rows[table]) for table in schema.ROW_TABLES} == {2}
    assert SECRET not in repr(rows)
