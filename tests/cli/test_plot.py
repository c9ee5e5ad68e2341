"""The `plot` command."""

import pytest

OF_TRAFFIC = "time-sequence flight throughput delay rtt losses loss-times limits waterfall budget"


def test_the_command_stacks_figures_and_can_hide_addresses(samples, run, tmp_path):
    names, file = OF_TRAFFIC.split(), tmp_path / "all.svg"
    capture = samples / "mptcp-handover.pcap.zst"
    done = run("plot", ",".join(names), capture, "--until", 3, "--anonymize", "-o", file)
    assert len(done.stdout.splitlines()) == len(names) == file.read_text().count('id="axes_')
    assert "198.51.100" not in file.read_text() + done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("delays -o a.pdf", "no figure 'delays'"),
        ("delay -o a.html", ".svg, .pdf or .png"),
        ("delay -o capture.pdf", "is no figure"),
        ("delay -o a.pdf --size 9xnan", "like 3.5x2"),
        ("budget -o a.pdf --size 1x1", "larger size"),
        ("delay -o a.pdf --vary streams=1,2", "--vary is for"),
        ("sweep -o a.pdf --vary colour=1,2", "NAME=VALUES"),
    ],
)
def test_what_cannot_be_drawn_is_refused(samples, run, tmp_path, arguments, complaint):
    capture = samples / "mptcp-handover.pcap.zst"
    (tmp_path / "capture.pdf").write_bytes(capture.read_bytes())
    assert complaint in run("plot", *arguments.split(), capture, status=2, cwd=tmp_path).stderr
    assert [it.name for it in tmp_path.iterdir()] == ["capture.pdf"]
