"""The HTML pages in headless Chromium."""

import subprocess
from contextlib import contextmanager

import dpkt
import pytest
from playwright.sync_api import expect, sync_playwright

import pathlens

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
PATIENCE_MS = 180_000
MARKUP = "<img src=x onerror=alert(1)><!--<script>{{7*7}}$$x$$"
PLOTS = "[...Bokeh.index].map(view => view.model).filter(model => model.x_range)"
TIME_RANGES = f"""{PLOTS}
    .filter(plot => plot.below[0].axis_label === "")
    .map(plot => [plot.x_range.start, plot.x_range.end])"""


@pytest.fixture(scope="module")
def opened(program):
    """Opens a page, and afterwards checks that it logged and fetched nothing."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)

        @contextmanager
        def opened(file, viewport=LAPTOP):
            noise = []
            with browser.new_page(viewport=viewport) as page:
                page.set_default_timeout(PATIENCE_MS)
                page.on(
                    "console", lambda it: it.type in ("error", "warning") and noise.append(it.text)
                )
                page.on("pageerror", lambda error: noise.append(error.stack))
                page.on("request", lambda it: it.url == file.as_uri() or noise.append(it.url))
                page.goto(file.as_uri())
                page.wait_for_selector("body.drawn")
                yield page
            assert noise == []

        yield opened
        browser.close()


@pytest.fixture(scope="module")
def page(opened, analyzed):
    with opened(analyzed("parallel-transfer").folder / "report.html") as page:
        yield page


def column(page, index):
    return page.locator(f"#flows tbody td:nth-child({index})").all_inner_texts()


def test_the_first_screen_needs_no_scrolling(page):
    header = page.locator("#first-screen")
    box = header.bounding_box()
    assert box["y"] + box["height"] <= LAPTOP["height"]
    assert "confidence" in header.inner_text()
    assert header.locator(".plot").count() == 1
    assert 1 <= header.locator(".actions li").count() <= 3


def test_every_section_has_its_figures(page):
    assert page.evaluate(f"{PLOTS}.length") == page.locator(".plot").count()
    for section, figures in {"time": 9, "sharing": 1, "model": 2, "whatif": 2}.items():
        assert page.locator(f"#{section} .plot").count() >= figures
    assert page.locator(".matrix td.shared").count() == 6
    assert "tc qdisc" in page.locator("#model code").first.inner_text()


def test_dragging_across_one_chart_zooms_them_all(page):
    (whole,) = {tuple(each) for each in page.evaluate(TIME_RANGES)}
    chart = page.locator("#time .plot").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 60, steps=4)
    page.mouse.up()
    (part,) = {tuple(each) for each in page.evaluate(TIME_RANGES)}
    assert part[1] - part[0] == pytest.approx((whole[1] - whole[0]) * 200 / box["width"], rel=0.15)
    assert "Mb/s" in page.locator("#readout").inner_text()

    page.locator("#time [data-move=in]").click()
    ((start_s, end_s),) = {tuple(each) for each in page.evaluate(TIME_RANGES)}
    assert end_s - start_s == pytest.approx((part[1] - part[0]) / 2)
    page.locator("#time [data-move=all]").click()
    assert {tuple(each) for each in page.evaluate(TIME_RANGES)} == {whole}


def test_the_flow_table_sorts_and_filters(page):
    page.get_by_role("button", name="Lost", exact=True).click()
    lost = [int(cell) for cell in column(page, 7)]
    assert lost == sorted(lost, reverse=True)
    page.get_by_role("button", name="Lost").first.click()
    assert [int(cell) for cell in column(page, 7)] == sorted(lost)
    page.get_by_role("searchbox").fill(":5004")
    assert column(page, 3) == ["198.51.100.2:5004"]


def test_every_chart_is_printed(page):
    assert page.pdf().startswith(b"%PDF")
    assert page.locator(".printed").count() == page.locator(".plot").count()


def test_a_phone_needs_no_sideways_scrolling(opened, analyzed):
    with opened(analyzed("packet-spraying").folder / "report.html", PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert "Does not apply" in page.locator("#sharing").inner_text()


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


def test_a_brief_flow_in_a_long_capture_can_be_seen(opened, write_requests, tmp_path):
    pathlens.analyze(write_requests(tmp_path / "busy.pcap", 400), output=tmp_path)
    with opened(tmp_path / "report.html") as page:
        page.locator("#time a[data-zoom]").first.click()
        ((start_s, end_s),) = {tuple(it) for it in page.evaluate(TIME_RANGES)}
        assert end_s - start_s < 0.01
        assert "<code>" not in page.locator("body").inner_text()
        assert page.locator("#capture code").count() > 0
