"""The dashboard's time range, over a real daemon's history."""

import fcntl
import json
import math
import re
import time
from urllib.parse import urlencode

import pytest

from e2e.web.scenes import COMPLETED, ERROR, Engine, address
from harness.common import wait_until

pytestmark = pytest.mark.unsanitized

SEARCH = "#request-filters [name=search]"
CHART = "#chart-throughput .area"
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def start_keeper(start_daemon, tmp_path):
    """Starts a daemon with a history, which is the same for each."""

    def start(*flags, size="16M"):
        daemon = start_daemon("--history-dir", tmp_path / "history", "--history-size", size, *flags)
        if b"Chart.js v" not in daemon.request("/").body:
            pytest.skip("the daemon was built without Chart.js")
        return daemon

    return start


@pytest.fixture
def engine(start_keeper, producer):
    return Engine(start_keeper(), producer, seconds_ago=1)


def span(browser):
    return tuple(int(address(browser)[end]) for end in ("from", "to"))


def open_range(browser, daemon, start, end, **more):
    browser.open(f"{daemon.url}/#{urlencode({'from': start, 'to': end, **more})}")


def column(browser, table, number=1):
    cells = f"document.querySelectorAll('{table} td:nth-child({number})')"
    return browser.evaluate(f"[...{cells}].map((cell) => cell.innerText)")


def chart(name):
    return f"Chart.getChart(document.querySelector('#chart-{name} canvas'))"


def wait_until_drawn(browser):
    """Until the charts' axis is the address's range."""
    axis = f"(({{min, max}}) => [min, max])({chart('throughput')}?.scales.x ?? {{}})"
    browser.wait_until(lambda: tuple(browser.evaluate(axis)) == span(browser))


def next_second(after=0):
    """Figures are kept by the second in which they were drained."""
    second = math.ceil(time.time()) + after
    wait_until(lambda: time.time() > second + 0.1)
    return second


def test_a_slower_deploy_is_found_after_a_restart(start_keeper, start_producer, browser):
    def deploy(version, queued_ms):
        producer = start_producer("m", env={"INFERMETER_LABELS": f"version={version}"})
        daemon.catch_up()
        next_second()
        engine = Engine(daemon, producer, seconds_ago=1)
        for number in range(3):
            engine.serve(f"v{version}-{number}", steps=number + 1, queued_ms=queued_ms)
        return engine

    began = int(time.time())
    daemon = start_keeper()
    old = deploy(1, queued_ms=30)
    old.producer.kill()
    daemon.catch_up()
    daemon.stop()
    down = next_second()
    next_second(after=1)
    daemon = start_keeper()
    new = deploy(2, queued_ms=130)
    new.serve("v2-broken", steps=4, queued_ms=130, outcome=ERROR)
    daemon.catch_up()

    open_range(browser, daemon, began - 1, next_second())
    browser.wait_for("#tile-ttft", "150 ms median · p99 150 ms")
    assert "25% 1 of 4 requests" in browser.text("#tile-failed")
    assert "Queue waiting in the queue 130 ms 74%" in browser.text("#parts")
    assert [browser.text(part) for part in ("#status", "#producers", "#trace")] == ["History", "", ""]
    assert column(browser, "#models") == ["m · version=1", "m · version=2"]
    assert column(browser, "#incidents", 2)[:3] == ["Deploy", "Daemon up", "Daemon down"]
    browser.wait_for("#request-count", "7 ended requests")

    # Both versions are on one chart, and nothing is drawn for the time without a daemon.
    first_tokens = browser.evaluate(f"{chart('ttft')}.data.datasets[0].data.map(({{y}}) => y).filter(Boolean)")
    assert first_tokens == pytest.approx([0.05, 0.15], rel=0.01)
    assert browser.text("#chart-ttft .veil") == "version=1"
    rates = {point["time"]: point["y"] for point in browser.evaluate(f"{chart('throughput')}.data.datasets[0].data")}
    assert (rates[down], rates[down + 1]) == (None, None)

    browser.focus("#chart-ttft .mark[tabindex='0']")
    browser.press(*["ArrowRight"] * 6)
    assert f"process {new.producer.pid()}" in browser.text("#chart-ttft .mark:focus + .tip")
    browser.focus("#incidents a[tabindex='0']")
    browser.press("ArrowDown")
    assert "Daemon up" in browser.text("#incidents tr:focus-within")
    browser.press("ArrowLeft", "Enter")
    browser.wait_for("#comparison", "Before and after the deploy")
    browser.wait_until(lambda: column(browser, "#comparison", 2) == ["50 ms", "150 ms", "3\N{MULTIPLICATION SIGN}"])
    assert column(browser, "#comparison", 7) == ["0%", "25%", "up"]
    assert "From version=1 to version=2" in browser.text("#comparison")

    browser.click("#models a")
    browser.wait_for("#tile-ttft", "50 ms median · p99 50 ms")
    assert browser.evaluate("model.selectedOptions[0].text") == "m · version=1 (gone)"


def test_a_drag_zooms_and_keys_and_the_back_button_move_the_range(engine, browser):
    engine.serve("only")
    end = next_second()
    start = end - 200
    open_range(browser, engine.daemon, start, end)
    wait_until_drawn(browser)

    def escape():
        assert browser.text(f"{CHART} .dragged") == "1 min 40 s"
        browser.press("Escape")
        assert browser.text(f"{CHART} .dragged") == ""

    browser.drag(CHART, 0.25, 0.75, before_release=escape)
    browser.drag(CHART, 0.5, 0.501)  # a click
    assert span(browser) == (start, end)
    browser.drag(CHART, 0.999, 0.5)
    assert span(browser) == (end - 100, end)
    wait_until_drawn(browser)
    browser.drag(CHART, 0.2, 0.6, touch=True)
    browser.wait_for("#range-alerts", "The history's figures begin later")
    assert span(browser) == (end - 80, end - 40)
    assert browser.text("#tiles") == ""
    browser.wait_for("#request-rows", "No ended request matches in this range.")

    for key, ago in (("[", (100, 60)), ("-", (120, 40)), ("]", (80, 0)), ("+", (60, 20))):
        browser.press(key)
        assert span(browser) == (end - ago[0], end - ago[1])
    browser.evaluate("history.back()")
    browser.wait_for("#request-rows", "only")
    browser.click("#request-rows a")
    browser.wait_for("#request-story", "Request only")
    browser.click("#back")
    browser.wait_for("#tile-failed", "0 of 1 request")
    assert span(browser) == (end - 80, end)

    browser.click("#range-presets a")
    browser.wait_for("#tile-ttft", "60 s median")
    browser.wait_for("#chart-throughput", "tokens/s")
    browser.drag(CHART, 0.5, 1)
    assert span(browser) == pytest.approx((time.time() - 30, time.time()), abs=10, rel=0)
    browser.wait_for("#range-heading", "· 30 s")


def test_typed_times_are_local_and_an_unclear_one_gets_the_forms(engine, browser, cleanup):
    def enter(start, end):
        browser.fill("#range-form [name=from]", start)
        browser.fill("#range-form [name=to]", end)
        browser.press("Enter")
        return browser.text("#range-refusal") or span(browser)

    browser.set_zone("Europe/Berlin")
    cleanup.callback(browser.set_zone, "")
    browser.open(f"{engine.daemon.url}/#from=yesterday")
    browser.wait_for("#alerts", "the address's range is unclear")
    evening = 1711832400  # 21:00 UTC on 30 March 2024. The clocks went forward that night.
    assert enter("2024-03-30 22:00", "6:00") == (evening, evening + 7 * 3600)
    browser.wait_for("#range-heading", "Sat 30 Mar 2024, 22:00 CET \N{EN DASH} Sun 31 Mar 2024, 06:00 CEST")
    assert browser.text("#range-zone") == "CEST"
    assert enter("22:00", "2024-03-30T23:30:15+01:00") == (evening, evening + 5415)
    assert enter("2h ago", "now") == pytest.approx((time.time() - 7200, time.time()), abs=10, rel=0)
    # Showing a new range fills the fields in again.
    browser.wait_until(lambda: browser.evaluate("document.querySelector('#range-form [name=from]').value") != "2h ago")
    for unclear in ("last night", "25:00", "2024-02-30", "2024-02-30T10:00Z", "2024-03-31 02:30"):
        assert enter(unclear, "now").startswith("Type a time such as 03:12, ")
    assert enter("1h ago", "2h ago") == "The end must come after the start."
    assert enter("2999-01-01", "now") == "That time has not come yet."


def test_a_slow_answer_neither_holds_up_the_charts_nor_overwrites_a_newer_range(engine, browser):
    engine.serve("only")
    end = next_second()
    browser.open(engine.daemon.url)
    browser.wait_for("#tile-ttft", "20 ms")
    browser.wait_for("#request-rows", "only")
    with browser.delaying("*/history?*") as held:
        browser.click("#range-presets a:nth-child(2)")
        browser.wait_for("#range-heading", "the last 15 min Reading the history…")
        assert "20 ms" not in browser.text("#tiles") + browser.text("#time-cards")
        browser.wait_until(lambda: browser.evaluate("1") and held)
    browser.wait_for("#tile-ttft", "20 ms median")

    with browser.delaying("*/requests?*"):
        open_range(browser, engine.daemon, end - 30, end)
        wait_until_drawn(browser)
        assert browser.text("#request-rows") == "Searching…"
    browser.wait_for("#request-rows", "only")

    with browser.delaying(f"*from={end - 40}&*") as held:
        open_range(browser, engine.daemon, end - 40, end)
        browser.wait_until(lambda: browser.evaluate("1") and len(held) == 2)
        open_range(browser, engine.daemon, end - 900, end - 600)
        browser.wait_for("#range-alerts", "figures begin later")
    uptime = browser.text("#about")
    browser.wait_until(lambda: browser.text("#about") != uptime)
    assert browser.text("#tiles") == ""
    assert "No ended request" in browser.text("#request-rows")


def test_the_live_view_polls_only_memory_and_a_search_finds_a_stored_request(engine, start_keeper, browser):
    def asked():
        browser.evaluate("0")
        paths = [url for url in browser.urls if "/requests?" in url or "/history?" in url]
        return ["memory" if "stored=false" in path else "disk" for path in paths]

    engine.hold_up("req-victim", "long")
    browser.open(engine.page_of("req-victim"))
    browser.wait_for("#timeline-step", "310 ms")
    engine.daemon.stop()
    engine.daemon = start_keeper("--listen", f"127.0.0.1:{engine.daemon.port}")
    browser.wait_for("#timeline-missing", "comes from the history, which keeps no trace")
    browser.take_network_notices("ERR_CONNECTION_(REFUSED|RESET)")

    engine.serve("req-new")
    browser.open(f"{engine.daemon.url}/?again")
    browser.wait_for("#request-count", "1 ended request")
    browser.urls.clear()
    browser.wait_until(asked)
    assert set(asked()) == {"memory"}
    browser.fill(SEARCH, "req-")
    browser.wait_until(lambda: column(browser, "#request-rows") == ["req-victim", "req-new"])
    engine.serve("req-newer", steps=1)
    browser.wait_for("#request-count", "3 ended requests")
    assert asked().count("disk") == 1

    browser.click("#request-rows a")
    browser.wait_for("#request-story", "300 ms (37%) went to other requests' prompts. The main culprit was long")
    assert "keeps no trace" in browser.text("#timeline-missing")
    assert "Generating 800 ms" in browser.text("#timeline")
    assert browser.text("#request-trace") == ""
    browser.click("#surroundings")
    browser.wait_for("#tile-failed", "0 of 4 requests")


def test_a_range_says_when_only_its_slow_and_failed_requests_are_left(start_keeper, producer, browser):
    def thin():
        now = producer.now()
        calls = [("begin", 0, 12, now - 1000), ("identify", 0, "w" * 100, None), ("end", 0, COMPLETED, now)]
        producer.call_all(calls * 300)
        return json.loads(daemon.get("/history"))["kept"]["all_requests_since_unix_seconds"] > began + 1

    daemon = start_keeper(size="1M")
    began = time.time()
    Engine(daemon, producer, seconds_ago=1).serve("broken", outcome=ERROR)
    browser.open(f"{daemon.url}/#last=900")
    browser.wait_for("#request-rows", "broken")
    browser.wait_for("#tile-failed", "1 of 1 request")
    assert browser.text("#request-problem") == ""
    next_second(after=1)
    wait_until(thin)
    browser.click("#range-presets a:nth-child(3)")
    browser.wait_for("#request-problem", "Only the slow and the failed requests from before")
    browser.wait_for("#request-rows", "broken")


def test_a_problem_of_the_history_and_an_incomplete_answer_are_told(engine, start_keeper, browser, tmp_path):
    engine.serve("only")
    browser.open(engine.daemon.url)
    browser.wait_for("#request-rows", "only")
    # The daemon cuts an answer short only after 5 s of reading.
    browser.evaluate("""{
        const read = Response.prototype.json;
        Response.prototype.json = async function () { return {...await read.call(this), complete: false}; };
    }""")
    browser.click("#range-presets a:nth-child(2)")
    browser.wait_for("#range-alerts", "Incomplete: the daemon could not read all of this range")
    browser.wait_for("#request-problem", "Incomplete: the daemon could not search all of the history")

    engine.daemon.stop()
    with next((tmp_path / "history").glob("*.lock")).open("r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        daemon = start_keeper()
        problem = wait_until(lambda: daemon.snapshot()["daemon"]["history"]["problem"])
        browser.open(daemon.url)
        browser.wait_for("#alerts", f"History: {problem}")
        browser.click("#range-presets a:nth-child(2)")
        browser.wait_for("#range-alerts", problem)
    browser.take_network_notices("(ERR_CONNECTION_(REFUSED|RESET)|503)")


def test_with_history_off_a_range_says_how_to_turn_it_on(daemon, producer, browser):
    producer.tokens(3)
    browser.open(daemon.url)
    browser.wait_for("#tile-tokens", "3 in all")
    browser.click("#range-presets a:last-child")
    browser.wait_for("#history-off", "infermeterd --state-dir DIR --history-size 1G")
    assert (address(browser), browser.text("#figures")) == ({"last": "604800"}, "")
    assert [url for url in browser.urls if "/history" in url] == []
    browser.click("#history-off a")
    browser.wait_for("#tile-tokens", "3 in all")


def test_a_week_takes_a_token_keeps_names_as_text_and_fits_a_phone(start_keeper, start_producer, browser, tmp_path):
    (tmp_path / "token").write_text("sesame")
    daemon = start_keeper("--token-file", tmp_path / "token")
    start_producer("plain").tokens(1)
    producer = start_producer(MARKUP, env={"INFERMETER_LABELS": f"zone=<b>{'w' * 100}"})
    Engine(daemon, producer, seconds_ago=1).serve(MARKUP)
    model = json.dumps([MARKUP, {}], separators=(",", ":"))  # labels that it never had
    browser.resize(360, 740)
    browser.prefer("dark")
    browser.open(f"{daemon.url}/#{urlencode({'model': model, 'last': 604800})}")
    browser.wait_for("#login", "needs a token")
    browser.press(*"sesame", "Enter")
    for part in ("#range-alerts", "#models", "#incidents", "#request-rows"):
        browser.wait_for(part, MARKUP)
    line = browser.place_in("#chart-throughput .mark")
    top = browser.evaluate("document.querySelector('#chart-throughput .mark').getBoundingClientRect().top")
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=line["x"], y=top + 8)
    assert "zone=<b>www" in browser.text("#chart-throughput .tip")
    assert (browser.evaluate("document.images.length"), browser.overflows()) == (0, False)
    ticks = browser.evaluate(f"{chart('throughput')}.scales.x.ticks.map(({{label}}) => label)")
    assert re.fullmatch(r"(\d\d? \w+,){2,}", "".join(f"{tick}," for tick in ticks))
    browser.take_network_notices("401")
