"""Fuzzes the parsers written in Python: `python fuzz/text_files.py TARGET [libFuzzer options]`.

A target may refuse its input with a PathlensError. Any other exception is a finding.
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pathlens", "tomllib"]):
    from pathlens.errors import PathlensError, PathlensWarning
    from pathlens.exports import TARGETS as EXPORT_TARGETS
    from pathlens.exports import export
    from pathlens.fit import load_model
    from pathlens.ingest.source import ReadOptions
    from pathlens.ingest.tcptrace import OutputFiles
    from pathlens.replay import load_links

#: Splits one input into the files of a folder.
FILE_SEPARATOR = b"\f"


class CheckingWriter:
    """Stands in for the store, which would slow the search a hundredfold."""

    def add_flows(self, columns):
        for name, values in columns.items():
            if values.dtype == object:
                assert all(isinstance(value, str | None) for value in values), name
            elif values.dtype.kind not in "US" and name.endswith(("_ns", "_bytes", "_segments")):
                assert values.dtype.kind in "iu", name

    add_segments = add_flows


def tcptrace(folder, content):
    paths = [folder / "a2b_rttraw.dat", folder / "second"]
    for path, part in zip(paths, content.partition(FILE_SEPARATOR)[::2], strict=True):
        path.write_bytes(part)
    capture_set = OutputFiles(paths).read(CheckingWriter(), ReadOptions())
    assert 0 <= (capture_set.first_ns or 0) <= (capture_set.last_ns or 0) < 1 << 63


def model(folder, content):
    (folder / "model.json").write_bytes(content)
    loaded = load_model(folder / "model.json")
    loaded.to_json()
    export(loaded, list(EXPORT_TARGETS)[len(content) % len(EXPORT_TARGETS)], duration_s=0.1)


def links(folder, content):
    (folder / "links.toml").write_bytes(content)
    assert all(link.capacity_mbps > 0 for link in load_links(folder / "links.toml"))


def main():
    target = {"tcptrace": tcptrace, "model": model, "links": links}[sys.argv.pop(1)]
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", PathlensWarning)
    with tempfile.TemporaryDirectory() as folder:

        def run(content):
            with suppress(PathlensError):
                target(Path(folder), content)

        atheris.Setup(sys.argv, run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
