"""The dashboard, for requests that went through the proxy."""

import re

import pytest

from e2e.cli.proxied import Traffic

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def traffic(daemon, start_proxy):
    return Traffic(start_proxy())


def test_the_unknown_model_is_explained_and_gives_way_to_a_named_one(daemon, traffic, browser):
    browser.open(daemon.url)
    browser.wait_for("#empty", "The proxy has seen no inference request yet.")
    traffic.refused("refused")
    browser.wait_for("#alerts", "The proxy cannot name these requests' model")
    traffic.uncounted("uncounted")
    traffic.stated("warm", load_ms=80)
    traffic.drafted("drafted")
    traffic.compressed("compressed")
    browser.wait_for("#tile-tokens", "40 in all, 26 of them estimated")
    browser.wait_for("#tile-acceptance", "6 of 8 drafts")
    browser.wait_for("#request-rows", "compressed")
    assert browser.text("#tile-tokens .value").startswith("~")
    assert "Model load 80 ms" in browser.text("#stages")
    rows = browser.text("#request-rows")
    counts = dict(re.findall(r"(\w+) \d\d:\d\d:\d\d completed (\S+ \S+)", rows))
    dash = "\N{EN DASH}"
    assert counts == {"uncounted": f"{dash} ~26", "warm": "12 5", "drafted": "12 9", "compressed": f"{dash} {dash}"}

    browser.evaluate("location.hash = new URLSearchParams({model: '[null,{}]'})")
    browser.wait_for("#request-rows", "refused")
    assert browser.text("#request-count") == "1 ended request"


def test_a_page_has_a_proxys_words_and_misses_no_steps(daemon, traffic, browser):
    traffic.stated("warm", load_ms=80)
    traffic.uncounted("uncounted")
    browser.open(f"{daemon.url}/#request=warm")
    browser.wait_for("#request-story", "went to waiting for the model to load. Ollama states a short load")
    assert "Model load 80 ms" in browser.text("#timeline")
    browser.open(f"{daemon.url}/#request=uncounted")
    browser.wait_for("#request-story", "the server stated no timings, and a proxy cannot see inside.")
    assert "Output tokens about 26" in browser.text("#request-facts")
    # A note on missing steps would come with the trace.
    traces = "performance.getEntriesByType('resource').filter(({name}) => name.includes('trace?id=uncounted')).length"
    browser.wait_until(lambda: browser.evaluate(traces))
    assert browser.text("#timeline-missing") == ""
