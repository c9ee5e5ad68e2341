import json
import re
import shutil
import subprocess
import textwrap

import pytest

import pathlens
from pathlens.features import traffic
from pathlens.reports import html

OUTPUTS = {"store.duckdb", "summary.json", "loss-model.json", "report.html"}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def line(screen, label):
    return re.search(rf"^{label} +(.*)", screen, re.MULTILINE)[1]


def rows_on_a_terminal(screen):
    return sum(len(textwrap.wrap(text[10:], 70)) or 1 for text in screen.splitlines())


def test_the_first_screen_tells_the_story_of_bursty_loss(analyzed):
    screen = analyzed("bursty-loss").screen
    assert re.match(r"192.0.2.2 -> 198.51.100.2 +1 stream, .* 6.36 Mb/s\n", screen)
    assert "held back by loss that is not congestion" in line(screen, "Limit")
    assert "(954 segments" in line(screen, "Loss")
    assert "2-state MMPP" in line(screen, "Model")
    assert "BBR" in line(screen, "What if")
    assert "DCH" not in screen
    assert line(screen, "Capture").startswith("Taken at the sender")
    assert rows_on_a_terminal(screen) <= 23


def test_a_bloated_queue_is_congestion_and_gets_no_model(analyzed):
    result = analyzed("bloated-queue")
    assert result.summary["verdict"]["limit"] == "congestion"
    assert result.summary["verdict"]["confidence"] == "high"
    assert "share a bottleneck" in line(result.screen, "Sharing")
    assert "\nModel" not in result.screen
    assert set(contents(result.folder)) == OUTPUTS - {"loss-model.json"}


def test_a_brief_request_beside_the_transfer_is_not_called_undecided(
    analyzed, run, samples, write_requests, tmp_path
):
    start_s = analyzed("bloated-queue").summary["capture"]["start_ns"] / 1e9
    request = write_requests(tmp_path / "request.pcap", start_s=start_s + 1)
    screen = run("analyze", samples / "bloated-queue.pcap.zst", request, "-o", tmp_path).stdout
    assert json.loads((tmp_path / "summary.json").read_text())["sharing"]["undecided"]
    assert "share a bottleneck" in line(screen, "Sharing")
    assert "undecided" not in screen


def test_spraying_is_named(analyzed):
    assert "sprayed over paths 15 ms apart" in analyzed("packet-spraying").screen


def test_the_outputs_can_be_used(analyzed, ask):
    result = analyzed("bursty-loss")
    assert set(contents(result.folder)) == OUTPUTS
    assert pathlens.load_model(result.folder / "loss-model.json").model.kind == "mmpp"
    assert ask("flows", result.folder / "store.duckdb")["flows"] == result.summary["flows"]


def test_the_folder_as_input_gives_the_same_answer_and_keeps_its_store(analyzed, ask, tmp_path):
    earlier = analyzed("bloated-queue")
    folder = shutil.copytree(earlier.folder, tmp_path / "queue.pathlens")
    again = ask("analyze", folder, cwd=tmp_path)
    assert {**again, "files": None, "seal": None} == {
        **earlier.summary,
        "files": None,
        "seal": None,
    }
    assert contents(folder)["store.duckdb"] == contents(earlier.folder)["store.duckdb"]
    assert contents(folder)["report.html"] == contents(earlier.folder)["report.html"]


def test_a_new_analysis_leaves_no_stale_model(analyzed, run, samples, tmp_path):
    folder = shutil.copytree(analyzed("bursty-loss").folder, tmp_path / "out")
    (folder / "notes.txt").write_text("mine")
    run("analyze", samples / "bursty-loss.pcap.zst", "--until", 0.3, "-o", folder)
    assert set(contents(folder)) == OUTPUTS - {"loss-model.json"} | {"notes.txt"}
    assert json.loads((folder / "summary.json").read_text())["selection"]["until_s"] == 0.3


def test_a_run_that_fails_at_the_last_step_touches_nothing(
    analyzed, samples, tmp_path, monkeypatch
):
    folder = shutil.copytree(analyzed("bursty-loss").folder, tmp_path / "out")
    before = contents(folder)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(html, "report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pathlens.analyze(samples / "bursty-loss.pcap.zst", until_s=0.3, output=folder)
    assert contents(folder) == before


def test_bad_input_leaves_no_folder_behind(run, tmp_path):
    (tmp_path / "empty.pcap").touch()
    run("analyze", "empty.pcap", "-o", "a/b", status=1, cwd=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["empty.pcap"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("analyze", "report.html", "-o", "."), 2),
        (("analyze", "report.html", "-o", "report.html"), 1),
        (("report", "report.html", "-o", "report.html"), 2),
        (("compare", "report.html", "report.html", "-o", "report.html"), 2),
    ],
)
def test_an_input_is_never_overwritten(run, write_requests, tmp_path, arguments, status):
    before = write_requests(tmp_path / "report.html").read_bytes()
    run(*arguments, status=status, cwd=tmp_path)
    assert contents(tmp_path) == {"report.html": before}


def test_the_default_folder_is_named_after_the_capture(run, write_requests, tmp_path):
    capture = write_requests(tmp_path / "day.1.pcap")
    assert "day.1.pathlens/report.html" in run("analyze", capture, cwd=tmp_path).stdout
    run("analyze", "-", input=capture.read_bytes(), cwd=tmp_path)
    assert (tmp_path / "capture.pathlens" / "report.html").exists()


def test_a_capture_without_flows_is_an_answer(run, write_requests, tmp_path):
    screen = run("analyze", write_requests(tmp_path / "none.pcap", 0), "-o", tmp_path).stdout
    assert line(screen, "Finding") == "No flow in this input carries data."
    assert "No flow in this input" in (tmp_path / "report.html").read_text()


def test_a_busy_capture_fits_one_screen_and_says_what_was_left_out(
    write_requests, tmp_path, monkeypatch
):
    monkeypatch.setattr(traffic, "MOST_LEADING_FLOWS", 500)
    result = pathlens.analyze(write_requests(tmp_path / "busy.pcap", 2000), output=tmp_path)
    assert result.totals.flow_count == 2000
    assert result.verdict.sentence.startswith("The largest transfer moved 300 B")
    assert result.verdict.confidence is None
    assert len(result.flows) == 500
    assert any("1,500 small flows" in note for note in result.left_out)
    assert "--flow" in line(str(result), "Left out")
    assert rows_on_a_terminal(str(result)) <= 23


def test_thinning_keeps_every_byte_and_the_highest_delay(analyzed):
    with pathlens.load(analyzed("bloated-queue").folder) as trace:
        result = trace.analyze()
        for lane in result.timeline.lanes:
            delays_ms = trace.series(lane.flow).queue_delay_ms
            assert lane.data_bytes.sum() == lane.flow.data_bytes
            assert lane.lost.sum() == lane.flow.lost_segments
            peak_ms = max(value for value in lane.queue_delay_ms.high if value > 0)
            assert peak_ms == pytest.approx(max(delays_ms[delays_ms > 0]))


def test_a_findings_filter_picks_its_resends_in_wireshark(analyzed, samples, program):
    findings = analyzed("bloated-queue").summary["findings"]
    (finding,) = (each for each in findings if each["what"].endswith("segments resent"))
    wanted = f"({finding['wireshark_filter']}) && tcp.analysis.flags && tcp.len > 0"
    capture = samples / "bloated-queue.pcap.zst"
    command = [program("tshark"), "-r", capture, "-Y", wanted, "-Tfields", "-eframe.number"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [int(frame) for frame in shown.split()] == finding["frames"]


def test_another_programs_file_is_not_taken_for_an_earlier_store(run, write_requests, tmp_path):
    (tmp_path / "store.duckdb").write_text("mine")
    run("analyze", write_requests(tmp_path / "short.pcap"), "-o", tmp_path, status=2)
    assert (tmp_path / "store.duckdb").read_text() == "mine"


def test_a_long_silence_does_not_flatten_the_timeline(write_requests, tmp_path):
    early = write_requests(tmp_path / "early.pcap", 3, start_s=1_600_000_000)
    late = write_requests(tmp_path / "late.pcap", 5, payload=b"x" * 200)
    with pathlens.load(early, late) as trace:
        timeline = trace.analyze().timeline
    assert timeline.until_s - timeline.from_s < 0.1
    assert timeline.flows_outside == 3
