"""A scrape is fresh and true."""

import signal


def test_a_scrape_holds_every_record_written_before_it(daemon, start_producer):
    for lives in range(10):
        producer = start_producer()
        counter = producer.counter("c")
        for calls in range(1, 6):
            producer.add(counter, 1)
            assert daemon.scrape()("c") == 5 * lives + calls


def test_a_stopped_producer_holds_up_no_scrape(daemon, producer):
    producer.add(producer.counter("c"), 1)
    producer.process.send_signal(signal.SIGSTOP)
    assert (daemon.scrape()("c"), daemon.get("/healthz")) == (1, "ok\n")


def test_what_was_not_measured_is_absent_and_null(daemon, producer):
    producer.phase("unused")
    model, scrape = daemon.model(), daemon.scrape()
    assert (model["tokens_per_second"], model["generated_tokens"]) == (0, 0)
    assert [model[key] for key in ("acceptance_rate", "speculation", "requests", "scheduler", "steps")] == [None] * 5
    figures = model["phases"]["unused"]["last_60s"]
    assert {key for key, value in figures.items() if value is not None} == {"count", "sum_seconds"}
    assert scrape("infermeter_requests_waiting") is None
    assert scrape("infermeter_spec_draft_tokens_total") is None


def test_a_time_of_zero_never_yields_a_sample(daemon, producer):
    producer.mark(producer.phase("p"), 0)
    producer.lane_span(producer.lane("l"), 0, producer.now())
    scrape = daemon.scrape()
    assert (
        scrape("infermeter_phase_duration_seconds_count") == scrape("infermeter_gpu_lane_duration_seconds_count") == 0
    )
    assert scrape("infermeter_records_invalid_total", reason="zero_time") == 2


def test_a_producer_with_no_model_is_not_listed_as_one(daemon, start_producer):
    producer = start_producer()
    producer.counter("c")
    assert daemon.snapshot()["models"] == []
    producer.tokens(1)
    assert daemon.model()["model_name"] is None
    assert daemon.scrape().find("infermeter_generated_tokens_total") == [({}, 1)]


def test_during_a_huge_scrape_the_daemon_answers_and_drains(start_daemon, start_producer):
    daemon, producer = start_daemon("--max-family-series", 50000), start_producer(env={"INFERMETER_RING_KB": "4096"})
    producer.many("histogram", "h", 0, 50000)
    doomed = producer.counter("doomed")
    unread = daemon.connect()
    unread.request("GET", "/metrics")
    response = unread.getresponse()  # far more than the sockets hold, so it stays unfinished

    producer.remove(doomed)
    producer.add(producer.counter("latecomer"), 1)
    assert daemon.get("/healthz") == "ok\n"
    assert daemon.get("/readyz") == "ready\n"
    body = response.read()
    assert (body.count(b"\nh_count{"), b"doomed" in body, b"latecomer" in body) == (50000, False, False)
