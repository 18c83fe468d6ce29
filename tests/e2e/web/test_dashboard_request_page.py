"""The page of one request."""

import json
import signal

import pytest

from e2e.web.scenes import ERROR, TIMEOUT, Engine, address

pytestmark = pytest.mark.unsanitized

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def count(browser, selector):
    return browser.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")


def test_a_row_leads_to_the_request_then_to_its_culprit_and_back(engine, browser):
    engine.hold_up("victim", "long")
    browser.open(engine.daemon.url)
    browser.wait_for("#request-rows", "victim")
    # The chart comes with the daemon's next sample, and moves the table down.
    if "Chart.js v" in engine.daemon.get("/"):
        browser.wait_for("#chart-parts", "Others' prefill")
    browser.focus("#request-filters [name=span]")
    browser.press("Tab")
    scrolled = browser.evaluate("scrollY")
    browser.press("Enter")
    browser.wait_for(
        "#request-story",
        "Request victim completed It took 820 ms, of which 300 ms (37%) went to other requests' prompts."
        " The main culprit was long, with a prompt of 7,900 tokens.",
    )
    assert (address(browser), browser.text("#figures")) == ({"request": "victim"}, "")
    assert browser.text("#request-parts").endswith(
        "Decode its own tokens, as if alone 500 ms 61% Others' prefill other requests' prompts 300 ms 37%"
        " Prefill its own prompt 20 ms 2%"
    )
    assert "First token after 20 ms Longest gap 310 ms Prompt tokens 12 Output tokens 51" in browser.text("#request")
    browser.wait_for("#timeline-step", "Longest step: 310 ms, at 320 ms · 7,900 prompt tokens · 1 request decoding")
    assert [count(browser, f".steps .part-{kind}") for kind in ("prefill", "decode", "other_prefill")] == [1, 49, 1]
    offsets = browser.evaluate("""['.steps .part-prefill', '.lane .part-prefill', '.steps .part-other_prefill']
        .map((selector) => parseFloat(document.querySelector(selector).style.left))""")
    assert offsets == pytest.approx([100 * (0.03 + share) / 1.06 for share in (0, 0, 320 / 820)], abs=0.01)

    browser.click("#request-story a")
    browser.wait_for("#request-story", "Request long completed It took 310 ms, and no one thing held it up much.")
    browser.evaluate("history.back()")
    browser.wait_for("#request-story", "Request victim")
    browser.evaluate("history.back()")
    browser.wait_for("#request-rows", "victim")
    assert browser.evaluate("[document.activeElement.innerText, scrollY]") == ["victim", scrolled]
    assert scrolled > 0


def test_a_pause_and_a_preemption_are_told(engine, browser):
    producer = engine.producer
    engine.begin(0, "paused")
    engine.step(20, [0], prefill_tokens=12)
    engine.decode(0, 10)
    engine.pause("<b>gc", 400)
    producer.preempted(0, engine.now)
    engine.wait(200)
    producer.resumed(0, engine.now)
    engine.decode(0, 8)
    engine.end(0)
    browser.open(engine.page_of("paused"))
    browser.wait_for("#request-story", "400 ms (50%) went to a pause of the whole engine. The pause was <b>gc.")
    browser.wait_for("#timeline", "Preempted 200 ms The engine's pauses and gaps <b>gc 400 ms")


def test_a_preempted_request_has_no_share_in_prompts_until_it_resumes(engine, browser):
    engine.begin(0, "evicted")
    engine.step(20, [0], prefill_tokens=12)
    engine.step(30, prefill_tokens=2000)
    engine.producer.preempted(0, engine.now)
    engine.step(30, prefill_tokens=10)
    engine.producer.resumed(0, engine.now)
    engine.step(20, [0], prefill_tokens=13)
    engine.end(0)
    browser.open(engine.page_of("evicted"))
    browser.wait_for("#timeline", "The engine's 4 steps")
    parts = browser.evaluate("[...document.querySelectorAll('.steps div')].map((bar) => bar.className)")
    assert parts == ["part-prefill", "part-other_prefill", "part-other_prefill", "part-prefill"]


def test_a_gap_between_steps_is_drawn_unless_it_was_a_pause(engine, browser):
    engine.begin(0, "blocked")
    engine.step(20, [0], prefill_tokens=12)
    engine.wait(500)
    engine.decode(0, 9)
    engine.pause("gc", 300)
    engine.decode(0, 9)
    engine.end(0)
    browser.open(engine.page_of("blocked"))
    browser.wait_for("#request-story", "500 ms (50%) went to gaps in which no step ran.")
    browser.wait_for("#timeline", "pauses and gaps No step 500 ms gc 300 ms The engine's 19 steps")


def test_the_story_says_what_the_records_do_not(engine, start_producer, browser):
    engine.serve("broken", outcome=ERROR, queued_ms=930)
    browser.open(engine.page_of("broken"))
    browser.wait_for("#request-story", "do not say why it failed, only where its time went. It took 1 s, of which 930")

    # With no steps, nothing tells what it did after its last token.
    stepless = Engine(engine.daemon, start_producer("stepless"))
    stepless.begin(0, "silent", queued_ms=600)
    stepless.producer.output(0, 1, stepless.now)
    stepless.wait(400)
    stepless.end(0, TIMEOUT)
    browser.open(engine.page_of("silent"))
    browser.wait_for("#request-story", "The records do not say where 400 ms (40%) went.")
    assert "600 ms (60%) went to waiting in the queue." in browser.text("#request-story")
    assert "failed" not in browser.text("#request-story")


def test_a_wait_in_the_queue_is_followed_to_its_end_and_says_what_was_short(engine, browser):
    producer = engine.producer
    producer.publish(1, 1, 0, 0, 0, 100, 0, 0, 16)  # one runs, one waits, and no block is free
    engine.daemon.catch_up()
    engine.begin(0, "running")
    engine.step(20, [0], prefill_tokens=12)
    producer.begin(1, 500, engine.now)
    producer.identify(1, "queued", None)
    engine.decode(0, 50)
    browser.open(engine.page_of("queued"))
    browser.wait_for("#request-story", "Request queued open It has been open for")
    engine.end(1, TIMEOUT)
    browser.wait_for(
        "#request-story",
        "Request queued timeout It took 500 ms, of which 500 ms (100%) went to waiting in the queue."
        " Meanwhile the engine was short of KV blocks.",
    )
    browser.wait_for("#timeline", "Queued 500 ms")
    browser.click("#back")
    browser.wait_for("#request-rows", "500 ms Queue · KV blocks")


@pytest.mark.parametrize(
    ("id", "shown"),
    [
        ("<img src=x onerror=\"document.title='run'\">", None),
        ("a#b&match=@1&model=%41%+ '?/", None),
        ("\u2069\u202egnp.exe\x1b", r"\u2069\u202egnp.exe\u001b"),
        ("w" * 128, None),
    ],
    ids=["markup", "address", "controls", "long"],
)
def test_an_id_stays_text_in_the_page_and_the_address(engine, browser, id, shown):
    shown = shown or id
    engine.hold_up("victim", id)
    browser.resize(360, 740)
    browser.open(engine.daemon.url)
    browser.wait_for("#request-rows", shown)
    assert not browser.overflows()
    browser.click("#request-rows a")
    browser.wait_for("#request-story", f"The main culprit was {shown}, with a prompt")
    assert not browser.overflows()
    browser.click("#request-story a")
    browser.wait_for("#request-story", f"Request {shown} completed")
    browser.open(f"{engine.daemon.url}/?shared{browser.evaluate('location.hash')}")
    browser.wait_for("#timeline-step", "310 ms")
    assert address(browser) == {"request": id}
    assert browser.evaluate("[document.images.length, document.title]") == [0, f"{shown} · infermeter"]
    assert not browser.overflows()


def test_each_of_several_matches_and_a_request_with_no_id_has_an_address(engine, browser):
    traceparent = f"00-{TRACE_ID}-b7ad6b7169203331-01"
    engine.serve("twin", steps=8, traceparent=traceparent)
    engine.serve("twin", steps=3, traceparent=traceparent)
    engine.serve(None, steps=1, traceparent=traceparent)
    browser.open(engine.daemon.url)
    browser.wait_for("#request-count", "3 ended requests")
    browser.click("#request-rows a")  # the earlier twin, which is the slower
    browser.wait_for("#request-story", "It took 100 ms")
    assert "2 requests match this id" in browser.text("#request-matches")
    earlier = browser.evaluate("location.hash")
    browser.click("#request-matches a:not([aria-current])")
    browser.wait_for("#request-story", "It took 50 ms")
    browser.wait_for("#timeline", "Generating 30 ms")
    browser.open(f"{engine.daemon.url}/?shared{earlier}")
    browser.wait_for("#request-story", "It took 100 ms")

    browser.click("#request-facts a")
    browser.wait_for("#request-matches", "3 requests match this id")
    assert address(browser)["request"] == TRACE_ID
    browser.click("#back")
    browser.wait_for("#request-count", "3 ended requests")
    browser.click("#request-rows tr:last-child a")
    browser.wait_for("#request-story", "Request with no id, @")
    nameless = json.loads(engine.daemon.get("/requests?limit=1"))["requests"][0]
    assert address(browser) == {"request": nameless["reference"]}


def test_an_unknown_id_says_how_far_back_the_daemon_remembers_until_it_comes(engine, browser):
    browser.open(engine.page_of("<i>soon"))
    browser.wait_for("#request-unknown", "The daemon knows no request with the id <i>soon. The daemon")
    assert "remember" in browser.text("#request-unknown")
    assert [browser.text(part) for part in ("#empty", "#timeline")] == ["", ""]
    engine.serve("<i>soon")
    browser.wait_for("#request-story", "It took 70 ms")


def test_a_page_takes_in_a_later_match_and_outlasts_the_daemons_memory(start_daemon, engine, browser):
    engine.serve("twin")
    browser.open(engine.page_of("twin"))
    browser.wait_for("#timeline-step", "20 ms")
    engine.serve("twin", steps=1)
    browser.wait_for("#request-matches", "2 requests match this id")
    assert "It took 70 ms" in browser.text("#request-story")

    engine.daemon.stop()
    browser.wait_for("#request-head", "The daemon is not answering.")
    restarted = start_daemon("--listen", f"127.0.0.1:{engine.daemon.port}")
    browser.wait_until(lambda: "not answering" not in browser.text("#request-head"))
    assert json.loads(restarted.get("/requests?id=twin"))["matched"] == 0
    assert "It took 70 ms" in browser.text("#request-story")
    browser.take_network_notices("ERR_CONNECTION_(REFUSED|RESET)")


def test_an_outlier_shows_among_thousands_of_steps_and_keys_reach_it(engine, browser):
    engine.begin(0, "long")
    engine.step(2, [0], prefill_tokens=12)
    for thousand in range(6):
        engine.decode(0, 1000, ms=2)
        if thousand == 3:
            engine.step(9, [0])
            engine.step(3, [0])
        engine.daemon.catch_up()
    engine.end(0)
    browser.open(engine.page_of("long"))
    browser.wait_for("#timeline", "The engine's 6,003 steps · the tallest took 9 ms")
    heights = browser.evaluate("[...document.querySelectorAll('.steps div')].map((bar) => bar.style.height)")
    assert (len(heights) < 300, heights.count("100%")) == (True, 1)
    assert "Longest step: 9 ms, at 8 s" in browser.text("#timeline-step")

    browser.focus("#timeline-plot")
    browser.press(*"+++++")
    assert f"The engine's {count(browser, '.steps div')} steps" in browser.text("#timeline")
    assert "the tallest took 9 ms" in browser.text("#timeline")
    browser.press("ArrowRight")
    assert "Step: 3 ms" in browser.text("#timeline-step")
    browser.point_at(".steps div[style*='height: 100%']")
    browser.wait_for("#timeline-step", "Step: 9 ms")
    browser.press("PageUp", "PageUp")
    assert "the tallest took 2 ms" in browser.text("#timeline")
    for _ in range(5):
        browser.click("[aria-label='Zoom out']")
    assert "6,003 steps" in browser.text("#timeline")


def test_forgotten_steps_are_said_to_be_so(start_daemon, producer, browser):
    engine = Engine(start_daemon("--recorder-memory", "64K"), producer)
    engine.serve("old")
    engine.daemon.catch_up()
    engine.serve("long", steps=1000)
    browser.open(engine.page_of("old"))
    browser.wait_for("#timeline", "The flight recorder has forgotten this request's steps.")
    assert "To first token 20 ms Generating 50 ms" in browser.text("#timeline")
    browser.open(engine.page_of("long"))
    browser.wait_for("#timeline", "The steps of its first")
    assert count(browser, ".steps div") > 0


def test_the_steps_before_a_hand_off_are_not_said_to_be_forgotten(engine, start_producer, browser):
    decoder = Engine(engine.daemon, start_producer("decoder"))
    engine.begin(0, "moved")
    engine.step(20, [0], prefill_tokens=12)
    engine.producer.send(0, engine.now)
    engine.producer.copy_request(0, decoder.producer, 0)
    decoder.now = engine.now
    decoder.wait(80)
    decoder.producer.receive(0, decoder.now)
    decoder.decode(0, 5)
    decoder.end(0)
    browser.open(engine.page_of("moved"))
    browser.wait_for("#timeline", "The engine's 5 steps")
    assert browser.text("#timeline-missing") == (
        "It was handed over from another process, and these are the last engine's steps alone."
    )


def test_a_shared_address_outlasts_the_token_form_and_a_change_of_token(start_daemon, producer, browser, tmp_path):
    def enter(token):
        browser.press(*token, "Enter")
        browser.wait_until(lambda: not browser.text("#login"))

    (tmp_path / "token").write_text("first")
    engine = Engine(start_daemon("--token-file", tmp_path / "token"), producer)
    engine.hold_up("victim", "long")
    browser.open(engine.page_of("victim"))
    browser.wait_for("#login", "needs a token")
    enter("first")
    browser.wait_for("#timeline-step", "310 ms")

    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    browser.click("#request-trace")
    trace = tmp_path / "infermeter-request-trace.json"
    browser.wait_until(lambda: trace.exists() and trace.stat().st_size)
    assert {"step", "phase", "request"} <= {event.get("cat") for event in json.loads(trace.read_text())["traceEvents"]}
    assert f"{engine.daemon.url}/trace?id=victim" in browser.urls

    (tmp_path / "token").write_text("second")
    engine.daemon.process.send_signal(signal.SIGHUP)
    engine.daemon.wait_for_log("token read again")
    browser.click("#request-story a")
    browser.wait_for("#login", "The daemon refused that token.")
    assert browser.text("#request") == ""
    enter("second")
    browser.wait_for("#request-story", "Request long")
    browser.take_network_notices("401")


def test_the_readers_place_is_kept_when_a_snapshot_is_drawn_just_as_the_address_changes(engine, browser):
    engine.serve("only")
    browser.open(engine.daemon.url)
    browser.wait_for("#request-rows", "only")
    browser.focus("#request-filters [name=span]")
    browser.press("Tab")
    # A change of theme draws the page too, and here does so before the address's event.
    browser.evaluate("location.hash = '#request=only'; document.querySelector('#theme').click()")
    browser.wait_for("#request-story", "Request only")
    browser.evaluate("history.back()")
    browser.wait_for("#request-rows", "only")
    browser.wait_until(lambda: browser.evaluate("document.activeElement.innerText") == "only")
