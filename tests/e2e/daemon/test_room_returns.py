"""In a rolling restart the new producer arrives before the old one goes. What found no room then gets it later."""

from e2e.daemon.test_lifetimes import PHASES, TOKENS, by_label
from harness import wait_until


def test_a_folded_series_gets_its_own_labels(start_daemon, start_producer):
    daemon, old, new = start_daemon("--max-series", 3), start_producer(), start_producer()
    old.many("counter", "c", 0, 3)
    daemon.catch_up()
    counter = new.counter("c", n="new")
    new.add(counter, 2)
    assert by_label(daemon.scrape(), "c", "n") == {"0": 1, "1": 1, "2": 1, "overflow": 2}
    old.kill()
    wait_until(lambda: "new" in by_label(daemon.scrape(), "c", "n"))
    new.add(counter, 5)
    assert by_label(daemon.scrape(), "c", "n").items() >= {"new": 5, "overflow": 2}.items()


def test_a_gauge_that_was_set_once_appears(start_daemon, start_producer):
    daemon, old, new = start_daemon("--max-series", 3), start_producer(), start_producer()
    old.many("counter", "c", 0, 3)
    daemon.catch_up()
    new.set(new.gauge("build_info"), 7)
    assert daemon.scrape()("build_info") is None
    old.kill()
    wait_until(lambda: daemon.scrape()("build_info") == 7)


def test_a_folded_producer_gets_its_own_model(start_daemon, start_producer):
    daemon, old = start_daemon("--max-models", 1), start_producer("old")
    old.tokens(1)
    daemon.catch_up()
    new = start_producer("new")
    phase = new.phase("step")
    new.mark(phase, new.now())
    new.tokens(2)
    assert by_label(daemon.scrape(), TOKENS, "model_name") == {"old": 1, "overflow": 2}
    old.kill()
    wait_until(lambda: "new" in by_label(daemon.scrape(), PHASES, "model_name"))
    new.mark(phase, new.now())
    new.tokens(5)
    scrape = daemon.scrape()
    assert by_label(scrape, TOKENS, "model_name") == {"new": 5, "overflow": 2}
    assert (scrape(PHASES, model_name="new"), scrape(PHASES)) == (1, 2)


def test_the_next_scrape_has_a_producer_that_was_waiting(start_daemon, start_producer):
    daemon, drained = start_daemon("--max-producers", 1), start_producer()
    for count in range(1, 6):
        waiting = start_producer()
        waiting.add(waiting.counter("c"), 1)
        assert daemon.scrape()("infermeter_producers_waiting") == 1
        drained.kill()
        assert daemon.scrape()("c") == count
        drained = waiting


def test_the_next_scrape_has_a_producer_that_ended_while_it_waited(start_daemon, start_producer):
    daemon, _ = start_daemon("--max-producers", 1), start_producer()
    for count in range(1, 6):
        waiting = start_producer()
        waiting.add(waiting.counter("c"), 1)
        daemon.catch_up()
        waiting.kill()
        assert daemon.scrape()("c") == count


def test_a_folded_producer_that_has_ended_takes_nobodys_place(start_daemon, start_producer):
    daemon, producers = start_daemon("--max-models", 1), []
    for name in ("first", "folded"):
        producers.append(start_producer(name))
        producers[-1].tokens(1)
        daemon.catch_up()
    scraper = daemon.connect()
    scraper.request("GET", "/healthz")
    scraper.getresponse().read()
    daemon.pause()  # so that one refresh finds both ended
    for producer in producers:
        producer.kill()
    scraper.request("GET", "/snapshot?section=daemon")
    daemon.resume()
    scraper.getresponse().read()
    scraper.close()
    assert by_label(daemon.scrape(), TOKENS, "model_name") == {"first": 1, "overflow": 1}
