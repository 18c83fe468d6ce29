"""Where requests' time goes, the table of requests, and the banner of a slowdown."""

import time

import pytest

from e2e.web.scenes import ERROR, TIMEOUT, Engine
from harness.browser import FOREIGN_HOST

pytestmark = pytest.mark.unsanitized

SEARCH = "#request-filters [name=search]"
HELD = "held still"


def listed(browser):
    return browser.evaluate("[...document.querySelectorAll('#request-rows td:first-child')].map((td) => td.innerText)")


def wait_for_rows(browser, *ids):
    browser.wait_until(lambda: listed(browser) == list(ids))


def choose(browser, name, value):
    menu = f"document.querySelector('#request-filters [name={name}]')"
    browser.evaluate(f"{menu}.value = '{value}'; {menu}.dispatchEvent(new Event('change', {{bubbles: true}}))")


def test_the_parts_are_charted_and_have_one_colour_each(daemon, producer, browser):
    if "Chart.js v" not in daemon.get("/"):
        pytest.skip("the daemon was built without Chart.js")
    browser.open(daemon.url)
    browser.wait_for("#tile-tokens", "0 in all")
    assert [browser.text(part) for part in ("#time-cards", "#request-list")] == ["", ""]
    Engine(daemon, producer, seconds_ago=1).hold_up("victim", "long")
    browser.wait_for("#parts", "All 2 requests · mean 565 ms")
    browser.wait_for("#parts", "Slowest 1% 1 request · mean 820 ms")
    assert "Others' prefill other requests' prompts 27% 37%" in browser.text("#parts")
    bands = "Chart.getChart(document.querySelector('#chart-parts canvas'))?.data.datasets"
    band = f"""{bands}?.find(({{label}}) => label == "Others' prefill")"""
    heights = browser.wait_until(lambda: browser.evaluate(f"{band}?.data.findLast(({{y}}) => y)?.y"))
    assert heights == pytest.approx(0.15, abs=0.005)
    named = browser.evaluate("[...document.querySelectorAll('#chart-parts .dot')].map((dot) => dot.firstChild.data)")
    assert named == ["Prefill ", "Decode ", "Others' decode ", "Others' prefill "]

    wait_for_rows(browser, "victim", "long")
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        browser.wait_until(lambda scheme=scheme: browser.evaluate("document.documentElement.dataset.theme") == scheme)
        assert len(set(browser.evaluate(f"{bands}.map((band) => band.backgroundColor)"))) == 13
        in_chart = f"rgb{tuple(bytes.fromhex(browser.evaluate(f'{band}.backgroundColor')[1:]))}"
        in_bars = browser.evaluate("""[...document.querySelectorAll('.parts .part-other_prefill')]
            .map((segment) => getComputedStyle(segment).backgroundColor)""")
        assert len(in_bars) >= 3
        assert set(in_bars) == {in_chart}


def test_the_table_lists_and_searches_slow_failed_and_open_requests(engine, start_producer, browser):
    engine.hold_up("victim", "long")
    engine.serve("late", outcome=TIMEOUT, steps=2)
    engine.serve("broken", outcome=ERROR, steps=1, queued_ms=15)
    engine.begin(2, "unfinished")
    browser.open(engine.daemon.url)
    wait_for_rows(browser, "victim", "long", "broken", "late")
    assert "completed 12 51 20 ms 820 ms Others' prefill · long" in browser.text("#request-rows tbody tr")

    browser.focus("#request-filters [value=slowest]")
    browser.press("ArrowRight")
    browser.wait_until(lambda: listed(browser)[:2] == ["long", "broken"])
    browser.press("ArrowRight")
    wait_for_rows(browser, "broken", "late")
    browser.press("ArrowRight")
    wait_for_rows(browser, "unfinished")
    browser.press("ArrowRight")
    wait_for_rows(browser, "broken", "late", "victim", "long")
    choose(browser, "cause", "other_prefill")
    wait_for_rows(browser, "victim")
    choose(browser, "cause", "")

    Engine(engine.daemon, start_producer("other"), seconds_ago=90).serve("long-ago")
    browser.press("Tab", *"long")
    wait_for_rows(browser, "long", "long-ago")
    assert "long-ago other" in browser.text("#request-rows")
    choose(browser, "span", "60")
    wait_for_rows(browser, "long")

    browser.evaluate("document.activeElement.select()")
    browser.press(*"unfinished")
    browser.wait_for("#request-rows", "No ended request matches. The daemon remembers")
    browser.click("#request-rows a")
    browser.wait_for("#request-story", "Request unfinished open It has been open for")


def test_a_refresh_leaves_typing_focus_selection_and_the_pointer_alone(engine, browser):
    def serve_unseen(id, steps):
        before = listed(browser)
        browser.wait_for("#request-count", HELD)
        engine.serve(id, steps)
        # An answer is asked for only once the one before has been dealt with.
        asked = sum("/requests?" in url for url in browser.urls)
        browser.wait_until(lambda: listed(browser) and sum("/requests?" in url for url in browser.urls) > asked + 1)
        assert listed(browser) == before

    engine.serve("req-1", steps=1)
    browser.open(engine.daemon.url)
    wait_for_rows(browser, "req-1")
    browser.focus(SEARCH)
    browser.press(*"req", "ArrowLeft")
    engine.serve("req-2", steps=2)
    wait_for_rows(browser, "req-2", "req-1")
    assert browser.evaluate("[document.activeElement.value, document.activeElement.selectionStart]") == ["req", 2]

    browser.press("Tab", "Tab", "Tab")
    serve_unseen("req-3", 3)
    assert browser.evaluate("document.activeElement.innerText") == "req-2"
    browser.evaluate("getSelection().selectAllChildren(document.activeElement); document.activeElement.blur()")
    serve_unseen("req-4", 4)
    assert browser.evaluate("getSelection().toString()") == "req-2"
    browser.point_at("#request-rows tbody tr")
    browser.evaluate("getSelection().removeAllRanges()")
    serve_unseen("req-5", 5)
    browser.point_at("#request-filters")
    wait_for_rows(browser, "req-5", "req-4", "req-3", "req-2", "req-1")
    assert browser.text("#request-count") == "5 ended requests"


def test_a_hidden_tab_asks_for_no_requests(engine, browser):
    engine.serve("first")
    browser.open(engine.daemon.url)
    wait_for_rows(browser, "first")
    browser.set_hidden(True)
    browser.evaluate("0")
    browser.urls.clear()
    engine.serve("second", steps=1)
    choose(browser, "span", "3600")  # which a tab in view asks about at once
    assert (listed(browser), browser.urls) == (["first"], [])
    browser.set_hidden(False)
    wait_for_rows(browser, "first", "second")


def test_an_unknown_host_name_is_explained(engine, browser):
    engine.serve("secret")
    foreign = engine.daemon.url.replace("127.0.0.1", FOREIGN_HOST)
    browser.open(foreign)
    browser.wait_for("#request-problem", "start infermeterd with --allow-host. The daemon answered: 403")
    assert "6 in all" in browser.text("#tile-tokens")
    browser.open(f"{foreign}/#request=secret")
    browser.wait_for("#request-head", "start infermeterd with --allow-host")
    assert browser.text("#timeline") == ""
    browser.take_network_notices("403")


def test_a_slowdown_has_a_banner_and_is_told_on_the_pages_of_its_requests(daemon, producer, browser):
    engine = Engine(daemon, producer, seconds_ago=121)
    for ms, steps in ((40, 1800), (60, 800)):
        for number in range(steps // 100):
            engine.begin(0, f"{ms}-{number}")
            engine.step(ms, [0], prefill_tokens=12)
            engine.decode(0, 99, ms)
            engine.end(0)
            daemon.catch_up()
    browser.open(daemon.url)
    browser.wait_for("#alerts", "Slowdown: since")
    slowdown = daemon.snapshot()["engines"][0]["slowdown"]
    assert time.strftime("since %H:%M:%S", time.localtime(slowdown["since_unix_seconds"])) in browser.text("#alerts")
    assert (
        f"steps of m (pid {producer.pid()}) take 50% longer for the same batch. The phase that grew is forward."
        in browser.text("#alerts")
    )
    browser.open(engine.page_of("60-7"))
    browser.wait_for("#request-story", "It ran during a slowdown: since")
    assert browser.text("#request-story").count("forward") == 1
    browser.open(engine.page_of("40-7"))
    browser.wait_for("#request-story", "Request 40-7")
    assert "slowdown" not in browser.text("#request-story")
