"""Figures show the data, go on the caller's axes, and make files fit for print."""

import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import pathlens
from pathlens import PathlensError, PathlensWarning, UsageError


@pytest.fixture(scope="module")
def handover(samples):
    with pathlens.load(samples / "mptcp-handover.pcap.zst") as trace:
        yield trace


@pytest.fixture(scope="module")
def bursty(samples):
    with pathlens.load(samples / "bursty-loss.pcap.zst", from_s=20, until_s=60) as trace:
        yield trace


@pytest.fixture
def ax():
    return Figure().subplots()


def line(ax, label):
    return next(it for it in ax.lines if it.get_label() == label)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_time_sequence_marks_each_loss_on_the_callers_axes(handover, ax):
    second = handover.only(2)
    assert second.plot(ax=ax) is ax
    assert line(ax, "lost").get_xdata() == pytest.approx(handover.losses(2).time_s)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (s)", "sequence (MB)")
    assert ax.get_ylim()[1] == pytest.approx(second.flows()[0].data_bytes / 1e6, rel=0.05)


def test_the_bars_of_losses_add_up(handover, ax):
    handover.plot("losses", ax=ax, title=False)
    heights = [np.ptp(bar.vertices[:, 1]) for bars in ax.collections for bar in bars.get_paths()]
    assert sum(heights) == 254
    assert legend(ax)[0] == "congestion"
    assert ax.get_title("left") == ""


def test_sharing_is_drawn_over_time(handover, ax):
    handover.detect(tests=()).plot("groups", ax=ax)
    shared, apart = (bars.get_paths()[0].vertices[:, 0] for bars in ax.collections)
    assert (shared.max(), apart.min()) == pytest.approx((20, 20), abs=1)


def test_a_fit_shows_its_gaps_and_its_bursts(bursty):
    fitted, (gaps, states) = bursty.fit(model="mmpp", states=2), Figure().subplots(2)
    assert fitted.plot(ax=gaps).get_xscale() == "log"
    assert legend(gaps)[:2] == ["capture", "2-state MMPP"]
    time_s, chance = line(fitted.plot("states", ax=states), "in a burst").get_data()
    sure = [it for it in fitted.paths[0].bursts if it.lost_packets > 3]
    middles_s = [(it.from_s + it.until_s) / 2 for it in sure]
    assert (
        np.interp(middles_s, time_s, chance).min()
        > 0.5
        > np.median(np.interp(range(20, 60), time_s, chance))
    )


def test_a_sweep_shows_the_predictions(handover, ax):
    result = handover.only(1).between(0, 8).whatif([pathlens.Change(streams=n) for n in (1, 2)])
    streams, mbps = line(result.plot(ax=ax), "predicted").get_data()
    assert (list(streams), list(mbps)) == ([1, 2], [it.goodput_mbps for it in result.sweep])
    assert list(result.to_polars()["change.streams"]) == [1, 2]


def test_a_figure_without_data_says_why(handover, ax):
    with pytest.warns(PathlensWarning, match="takes two flows"):
        handover.only(1).plot("sharing", ax=ax)
    assert "two flows" in " ".join(ax.texts[0].get_text().split())


def test_a_name_from_an_input_is_no_formula(handover, tmp_path):
    explained = handover.explain()
    odd = replace(explained.conversations[0], server="$\\nothing{$\x1b<b>")
    ax = replace(explained, conversations=[odd]).plot(file=tmp_path / "budget.svg")
    assert "$\\nothing{$\\x1b<b>" in ax.get_yticklabels()[0].get_text()
    assert ElementTree.parse(tmp_path / "budget.svg").getroot().tag.endswith("svg")


def test_files_have_embeddable_fonts_and_no_date(handover, tmp_path):
    sharing = handover.detect(tests=())
    for name in "a.pdf", "b.pdf", "a.png":
        sharing.plot("groups", file=tmp_path / name)
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf == (tmp_path / "b.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"CreationDate" not in pdf
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_errors_in_python_name_the_remedy(handover, monkeypatch):
    with pytest.raises(UsageError, match="Use sharing, groups"):
        handover.detect(tests=()).plot("gaps")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(PathlensError, match=r"\[plot\]"):
        handover.plot()
