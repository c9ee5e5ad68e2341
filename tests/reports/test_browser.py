"""The HTML pages in headless Chromium."""

import ipaddress
import re
import shlex
import subprocess
from contextlib import contextmanager

import dpkt
import pytest
from playwright.sync_api import expect, sync_playwright

import pathlens
from benchmarks.sharing_cases import Setting, moving
from pathlens.features import traffic

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
PATIENCE_MS = 90_000
MARKUP = "<img src=x onerror=alert(1)><!--<script>{{7*7}}$$x$$"
PLOTS = "[...Bokeh.index].map(view => view.model).filter(model => model.x_range)"
BULK, SERVICE = "parallel-transfer", "programs/slow-service"
TIME_RANGES = f"""{PLOTS}
    .filter(plot => plot.below[0].axis_label === "")
    .map(plot => [plot.x_range.start, plot.x_range.end])"""


@pytest.fixture(scope="module")
def opened(program):
    """Opens a page, and afterwards checks that it logged and fetched nothing."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)

        @contextmanager
        def opened(file, viewport=LAPTOP, **options):
            noise = []
            with browser.new_page(
                viewport=viewport, has_touch=viewport is PHONE, **options
            ) as page:
                page.set_default_timeout(PATIENCE_MS)
                page.on(
                    "console", lambda it: it.type in ("error", "warning") and noise.append(it.text)
                )
                page.on("pageerror", lambda error: noise.append(error.stack))
                page.on("request", lambda it: it.url == file.as_uri() or noise.append(it.url))
                page.goto(file.as_uri())
                if options.get("java_script_enabled", True):
                    page.wait_for_selector("body.drawn")
                yield page
            assert noise == []

        yield opened
        browser.close()


@pytest.fixture(scope="module")
def _bulk(opened, analyzed):
    with opened(analyzed(BULK).folder / "report.html") as page:
        yield page


@pytest.fixture
def page(_bulk):
    """The report on four parallel streams, with nothing zoomed or selected."""
    _bulk.evaluate("View.show({flows: []}); View.zoomOut(); scrollTo(0, 0)")
    return _bulk


class Hand:
    """Uses a page by one means alone: `mouse`, `touch` at a phone's width, or `keyboard`."""

    def __init__(self, means):
        self.means, self.viewport = means, PHONE if means == "touch" else LAPTOP

    def press(self, control):
        if self.means == "keyboard":
            assert control.evaluate("it => it.tabIndex") >= 0
            control.press("Enter")
        else:
            control.tap() if self.means == "touch" else control.click()
        control.page.wait_for_selector("body.drawn")

    def point_at(self, chart, x, y):
        (chart.tap if self.means == "touch" else chart.click)(position={"x": x, "y": y})


@pytest.fixture(params=["mouse", "touch", "keyboard"])
def hand(request):
    return Hand(request.param)


@pytest.fixture(scope="module")
def busy(write_requests, tmp_path_factory):
    """400 conversations, of which the report keeps 40, and 100 of their flows."""
    folder = tmp_path_factory.mktemp("busy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(traffic, "MOST_LEADING_FLOWS", 100)
        pathlens.analyze(write_requests(folder / "busy.pcap", 400), output=folder)
    return folder


def column(page, index, table="flow"):
    cells = f"#{table}-table tbody tr:not(.opened) td:nth-child({index})"
    return page.locator(cells).all_inner_texts()


def in_view(page):
    """The one stretch of time that all the charts show."""
    (span,) = {tuple(each) for each in page.evaluate(TIME_RANGES)}
    return span


def view_filter(page):
    return page.locator("#view-filter code").text_content()


def is_on_screen(locator):
    box, size = locator.bounding_box(), locator.page.viewport_size
    return 0 <= box["x"] <= size["width"] - box["width"] and 0 <= box["y"] < size["height"]


def test_the_first_screen_needs_no_scrolling(page):
    header = page.locator("#first-screen")
    box = header.bounding_box()
    assert box["y"] + box["height"] <= LAPTOP["height"]
    assert "confidence" in header.inner_text()
    assert header.locator(".plot").count() == header.locator(".budget").count() == 1
    assert 1 <= header.locator(".actions li").count() <= 3


def test_every_section_has_its_figures(page):
    assert page.evaluate(f"{PLOTS}.length") >= page.locator(".plot:visible").count()
    for section, figures in {"time": 7, "sharing": 1, "model": 3, "whatif": 2}.items():
        assert page.locator(f"#{section} .plot:visible").count() >= figures
    assert page.locator(".matrix td.shared").count() == 6
    assert "tc qdisc" in page.locator("#model").inner_text()


def test_dragging_across_one_chart_zooms_them_all(page):
    whole = in_view(page)
    chart = page.locator("#time .plot").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 60, steps=4)
    page.mouse.up()
    part = in_view(page)
    assert part[1] - part[0] == pytest.approx((whole[1] - whole[0]) * 200 / box["width"], rel=0.15)
    assert "Mb/s" in page.locator("#readout").inner_text()

    page.locator("[data-move=in]").click()
    start_s, end_s = in_view(page)
    assert end_s - start_s == pytest.approx((part[1] - part[0]) / 2)
    page.locator("[data-move=all]").click()
    assert in_view(page) == whole


def test_a_burst_leads_to_its_frames(page, analyzed, samples, tshark, ask):
    page.get_by_role("button", name="Next event").press("Enter")
    page.locator("#packets summary").press("Enter")
    start_s, end_s = in_view(page)
    store = analyzed(BULK).folder / "store.duckdb"
    events = ask("flows", store, "--events", "--from", start_s, "--until", end_s)["events"]
    lost = [it["frame"] for it in events if it["event"] == "lost"]
    expect(page.locator("#packets li").first).to_contain_text(f"{len(lost)} lost")
    frames = page.locator("#packets li code").first.text_content()
    assert {int(it) for it in re.findall(r"\d+", frames)} == set(lost)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("#view-filter .copy").press("Enter")
    wanted = page.evaluate("navigator.clipboard.readText()")
    both = f"({wanted}) && ({frames})", "frame.number", "frame.time_relative"
    shown = tshark(samples / f"{BULK}.pcap.zst", *both)
    assert {int(frame) for frame, _ in shown} == set(lost)
    assert all(start_s <= float(time_s) <= end_s for _, time_s in shown)
    page.locator("#packets summary").press("Enter")


def test_a_stall_leads_to_the_timeline_and_its_frames(opened, analyzed, samples, tshark, hand):
    capture, summary = samples / f"{SERVICE}.pcap.zst", analyzed(SERVICE).summary
    stall = summary["conversations"][0]["stalls"][0]
    with opened(analyzed(SERVICE).folder / "report.html", hand.viewport) as page:
        assert page.locator("h1").inner_text() == summary["conversations"][0]["sentence"]
        hand.press(page.locator("#first-screen .budget button").first)
        start_s, end_s = in_view(page)
        assert start_s < stall["start_s"] < stall["start_s"] + stall["duration_s"] < end_s
        assert end_s - start_s < 2 * stall["duration_s"]
        waterfall = page.locator("#conversations .plot:visible")
        assert is_on_screen(waterfall)

        shown = tshark(capture, view_filter(page), "frame.number", "tcp.port")
        assert all(str(stall["client_port"]) in ports for _, ports in shown)
        assert {stall["first_frame"], stall["last_frame"]} < {int(it) for it, _ in shown}

        if hand.means == "keyboard":
            for _ in range(80):
                waterfall.press("ArrowRight")
                if f"to {stall['last_frame']}" in page.locator("#pinned").inner_text():
                    break
        else:
            hand.point_at(waterfall, waterfall.bounding_box()["width"] / 2, 24)
        expect(page.locator("#pinned")).to_contain_text("the server's time to answer")
        assert page.locator("#pinned code").text_content() == stall["wireshark_filter"]

        hand.press(page.locator(".stalls button").nth(2))
        assert in_view(page)[1] < start_s + 1
        assert page.evaluate("document.documentElement.scrollWidth") == hand.viewport["width"]


def test_a_flow_leads_to_its_packets(opened, analyzed, samples, tshark, hand):
    capture = samples / f"{SERVICE}.pcap.zst"
    flow = max(analyzed(SERVICE).summary["flows"], key=lambda it: it["data_bytes"])
    with opened(analyzed(SERVICE).folder / "report.html", hand.viewport) as page:
        hand.press(page.locator("#flow-table tbody button").first)
        wanted = page.locator(".opened code").first
        assert is_on_screen(page.locator(".opened .copy").first)
        shown = tshark(capture, wanted.text_content(), "tcp.dstport", "tcp.len")
        sent = [int(length) for port, length in shown if int(port) == flow["dst_port"]]
        assert sum(sent) == pytest.approx(flow["data_bytes"], abs=3000)

        hand.press(page.get_by_role("button", name="Show its time-sequence plot"))
        plot = page.locator(f"#sequence-{flow['id']} .plot").first
        assert is_on_screen(plot)
        start_s, end_s = in_view(page)
        assert end_s - start_s == pytest.approx(flow["duration_s"], rel=0.1)
        if hand.means == "keyboard":
            plot.press("ArrowRight")
            plot.press("ArrowRight")
        else:
            hand.point_at(plot, 62 + 0.1 * (plot.bounding_box()["width"] - 80), 100)
        ((port, length),) = tshark(
            capture, page.locator("#pinned code").text_content(), "tcp.dstport", "tcp.len"
        )
        assert (int(port), int(length) > 0) == (flow["dst_port"], True)


def test_a_pair_can_be_isolated(opened, analyzed, samples, tshark, hand):
    name = "bloated-queue"
    flows = analyzed(name).summary["flows"]
    with opened(analyzed(name).folder / "report.html", hand.viewport) as page:
        hand.press(page.locator(".matrix button").first)
        pair = page.locator("#selected").inner_text().split()
        assert page.locator("#sharing article:visible .flow").all_inner_texts() == pair
        assert len(pair) == 2

        hand.press(page.locator("#sharing .legend button").first)
        (alone,) = page.locator("#selected").inner_text().split()
        muted = f"{PLOTS}.flatMap(plot => plot.renderers).filter(it => it.muted).length"
        assert page.evaluate(muted) >= len(flows) - 1
        hand.press(page.locator("[data-move=in]"))
        wanted = f"{view_filter(page)} && tcp.len > 0"
        ports = tshark(samples / f"{name}.pcap.zst", wanted, "tcp.dstport")
        assert {f":{port}" for (port,) in ports} == {alone}
        hand.press(page.locator("#selected"))
        assert page.evaluate(muted) == 0


def test_the_path_shows_each_bottleneck_with_its_flows(page):
    first, second = page.locator("#sharing .path .bottleneck").all()
    assert first.locator(".flow").all_inner_texts() == [":5001", ":5002", ":5003"]
    assert second.locator(".flow").all_inner_texts() == [":5004"]
    assert "Mb/s" in first.inner_text()


def test_a_bottleneck_that_changes_has_a_timeline(opened, tmp_path):
    relations = {(0, 23): "shared", (23, 42): "disjoint"}
    capture = moving(relations, Setting(duration_s=42), seed=1).write(tmp_path / "moving.pcap")
    (pair,) = pathlens.analyze(capture, output=tmp_path).sharing.pairs
    assert max(it.decided_at_s or 0 for it in pair.tests.values()) <= 42
    with opened(tmp_path / "report.html", PHONE) as page:
        assert page.locator(".matrix button").all_inner_texts() == ["changes"] * 2
        assert page.locator("#sharing .bottleneck").count() == 1
        expect(page.get_by_label("Bottlenecks over time")).to_be_visible()
        page.locator("#sharing article th button").last.tap()
        assert in_view(page) == pytest.approx((23, 42), abs=3)


def test_a_flow_has_one_name_and_one_colour(page):
    drawn = page.evaluate(
        """[...document.querySelectorAll(".flow, [data-toggle]")].map(it => [
            it.textContent, getComputedStyle(it.querySelector("i") ?? it).borderLeftColor])"""
    )
    assert sorted(name for name, _ in {tuple(it) for it in drawn}) == [
        f":{port}" for port in range(5001, 5005)
    ]
    assert not re.search(r"(?<!-)[Ff]lows? \d", page.locator("main").text_content())


def test_a_suggestion_shows_its_cost(page):
    streams = page.locator("#whatif tr", has_text=re.compile(r"\d streams")).first
    assert re.search(r"adds \d+ ms of delay|others (would )?lose", streams.inner_text())
    assert page.locator("#untested p").count() > 0


def test_the_flow_table_sorts_and_filters(page):
    page.get_by_role("button", name="Lost", exact=True).click()
    lost = [int(cell) for cell in column(page, 7)]
    assert lost == sorted(lost, reverse=True)
    page.locator("#flow-table").get_by_role("button", name="Lost").first.click()
    assert [int(cell) for cell in column(page, 7)] == sorted(lost)
    page.get_by_label("Filter the flows").fill(":5004")
    assert column(page, 3) == ["198.51.100.2:5004"]
    page.get_by_label("Filter the flows").fill("")


def test_every_chart_is_printed(page):
    assert page.pdf().startswith(b"%PDF")
    assert page.locator(".printed").count() == page.locator(".plot:visible").count()


def test_a_busy_capture_leads_from_its_overview_to_each_row(opened, busy, run, hand):
    with opened(busy / "report.html", hand.viewport) as page:
        assert "400 conversations" in page.locator("h1").inner_text()
        assert "400 segments" in page.locator(".answers").inner_text()
        link = page.locator(".ranking button").nth(1)
        hand.press(link)
        opened_one = page.locator("#conversations article:visible")
        expect(opened_one.locator("h3").first).to_contain_text(link.inner_text())
        start_s, end_s = in_view(page)
        assert end_s - start_s < 0.01

        hand.press(page.locator("#conversation-table tbody button").nth(3))
        server = column(page, 2, "conversation")[3]
        expect(opened_one.locator("h3").first).to_contain_text(server)
        command = shlex.split(opened_one.locator("code").first.text_content())
        screen = run(*command[1:], "-o", "again", cwd=busy).stdout
        assert server in screen.splitlines()[0]


def test_the_filter_reads_what_flow_does(opened, busy, ask):
    with opened(busy / "report.html") as page:
        search = page.get_by_label("Filter the flows")
        for selector in ("10.1.0.2", "10.1.0.24:80", "10.1.0.24:8", "10.1.0.8/29", "7"):
            search.fill(selector)
            if selector.endswith(":8"):
                assert column(page, 3) == []
            elif "/" in selector:
                assert column(page, 3) == [f"{it}:80" for it in ipaddress.ip_network(selector)]
            else:
                (flow,) = ask("flows", busy / "store.duckdb", "--flow", selector)["flows"]
                assert column(page, 3) == [f"{flow['dst']}:80"]

        search.fill("10.1.1.140")
        assert "100 kept of 400" in page.locator("#flow-table .count").inner_text()
        command = shlex.split(page.locator("#flow-table .beyond code").text_content())
        assert [it["dst"] for it in ask(*command[1:], cwd=busy)["flows"]] == ["10.1.1.140"]

        matches = "([text, end]) => Ends.selector(text)(end)"
        for text, is_match in {
            "2001:DB8:0::1": True,
            "[2001:db8::1]:443": True,
            "2001:db8::/32": True,
            "2001:db8::10": False,
            "0.0.0.0/0": False,
        }.items():
            assert page.evaluate(matches, [text, ["2001:db8::1", 443]]) is is_match


def test_a_brief_flow_in_a_long_capture_can_be_seen(opened, busy):
    with opened(busy / "report.html") as page:
        page.get_by_role("button", name="Zoom to its waits").click()
        assert in_view(page)[1] < 0.01
        page.locator("[data-move=all]").click()
        page.get_by_role("button", name="Zoom to its packets").click()
        start_s, end_s = in_view(page)
        assert end_s - start_s < 0.01
        page.locator("#time .plot").first.press("ArrowRight")
        assert re.search(r"#1: [\d.]*[1-9]\d* Mb/s", page.locator("#pinned").inner_text())
        assert "<code>" not in page.locator("body").inner_text()


def test_opening_a_flow_or_an_event_keeps_it_in_sight(page):
    page.evaluate("View.zoomTo(89.9, 90)")
    page.locator("#flow-table tbody button").first.click()
    assert "time_epoch" not in page.locator("#view-filter code").text_content()
    assert in_view(page)[0] < 1
    chart = page.locator("#time .plot").first
    chart.scroll_into_view_if_needed()
    page.locator("#packets").evaluate("it => it.open = true")
    page.locator("#packets td button").first.wait_for()
    before = page.evaluate("scrollY")
    page.locator("#packets td button").first.evaluate("it => it.click()")
    assert page.evaluate("scrollY") == before
    page.locator("#packets").evaluate("it => it.open = false")


def test_a_chart_is_one_tab_stop(page):
    page.locator("#time .plot").first.press("Tab")
    assert not page.evaluate("document.activeElement.closest('.plot')")


def test_two_captures_name_their_files_and_show_a_refusal(opened, samples, tmp_path):
    inputs = [samples / f"{name}.pcap.zst" for name in (SERVICE, "both-ends-sender")]
    pathlens.analyze(inputs, output=tmp_path)
    with opened(tmp_path / "report.html", PHONE) as page:
        page.locator("#packets summary").click()
        expect(page.locator("#packets li").first).to_contain_text("lost in both-ends-sender.pcap")
        search = page.get_by_label("Filter the conversations")
        search.evaluate("it => it.hidden = false")
        for words, port in ("failed", 5002), ("the server's time", 5001):
            search.fill(words)
            assert column(page, 2, "conversation") == [f"198.51.100.2:{port}"]
        assert page.locator("#conversations article .legend .dots.x").count() == 1
        page.locator("#flow-table .scrolls").evaluate("it => it.scrollLeft = 300")
        assert page.locator("#flow-table td").first.bounding_box()["x"] > 0


def test_a_phone_shows_every_verdict(opened, analyzed):
    with opened(analyzed("packet-spraying").folder / "report.html", PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert "reordered, sprayed over paths" in page.locator(".answers").inner_text()
        ends = "cells => cells.map(it => it.getBoundingClientRect().right)"
        assert max(page.locator("#whatif td").evaluate_all(ends)) <= PHONE["width"]
        assert page.locator("#flow-table .overflows").count() == 1


def test_a_phone_shows_the_whole_netem_command(opened, analyzed):
    with opened(analyzed(BULK).folder / "report.html", PHONE) as page:
        fits = "it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
        assert page.locator("#model code", has_text="tc qdisc").evaluate(fits)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_comparison_shows_its_causes_on_a_phone(opened, samples, tmp_path):
    service = samples / f"{SERVICE}.pcap.zst"
    pathlens.compare(service, samples / "both-ends-sender.pcap.zst", output=tmp_path / "page.html")
    with opened(tmp_path / "page.html", PHONE) as page:
        expect(page.locator("#causes tr", has_text="time to answer")).to_contain_text("-8.3")
        assert page.locator("#causes .plot").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_without_scripts_it_says_what_is_missing(opened, analyzed):
    with opened(analyzed(SERVICE).folder / "report.html", java_script_enabled=False) as page:
        assert page.locator(".warning").first.inner_text().startswith("Scripts are off")
        assert page.locator(".plot:visible").count() == 0
        assert page.locator("#conversations article:visible").count() == 2


def test_markup_in_a_file_name_stays_text(opened, write_requests, tmp_path):
    capture = write_requests(tmp_path / f"{MARKUP}.pcap")
    pathlens.analyze(capture, output=tmp_path)
    pathlens.compare(capture, capture, output=tmp_path / "comparison.html")
    for name in ("report.html", "comparison.html"):
        with opened(tmp_path / name) as page:
            assert MARKUP in page.title()
            expect(page.locator("#first-screen")).to_contain_text(MARKUP)
            assert page.locator("img").count() == 0


def test_markup_in_a_tcptrace_host_name_stays_text(opened, program, write_requests, tmp_path):
    host = "</script><img/src=x/onerror=alert(1)>"
    command = [program("tcptrace"), "-nl", write_requests(tmp_path / "one.pcap")]
    totals = subprocess.check_output(command, text=True)
    (tmp_path / "totals.txt").write_text(totals.replace("203.0.113.9", host))
    pathlens.analyze(tmp_path / "totals.txt", output=tmp_path)
    with opened(tmp_path / "report.html") as page:
        assert column(page, 2) == [f"{host}:40000"]
        assert page.locator("img").count() == 0


def test_markup_in_an_interface_name_goes_nowhere(opened, write_requests, tmp_path):
    with write_requests(tmp_path / "plain.pcap").open("rb") as plain:
        name = dpkt.pcapng.PcapngOptionLE(code=2, data=MARKUP.encode())
        options = [name, dpkt.pcapng.PcapngOptionLE(code=0)]
        interface = dpkt.pcapng.InterfaceDescriptionBlockLE(opts=options)
        with (tmp_path / "named.pcapng").open("wb") as named:
            dpkt.pcapng.Writer(named, idb=interface).writepkts(dpkt.pcap.Reader(plain))
    assert pathlens.analyze(tmp_path / "named.pcapng", output=tmp_path).totals.flow_count == 1
    with opened(tmp_path / "report.html") as page:
        assert page.locator("img").count() == 0
