"""Nothing holds up the loop. These assert the order of events; `make bench` measures the waits."""

import json
import os
import select
import shutil
import signal
import socket
import threading

import pytest

from harness import Scrape, wait_until


def is_healthy(daemon):
    return daemon.get("/healthz") == "ok\n"


def phase_counts(model):
    return [phase["since_start"]["count"] for phase in model["phases"].values()]


@pytest.mark.unsanitized
def test_a_snapshot_of_2048_models_gives_each_its_own_phases_and_lanes(daemon, replicas, read_slowly):
    replicas(daemon, range(2048), phases=4, lanes=4)
    rest = read_slowly(daemon, "/snapshot")
    assert is_healthy(daemon)
    models = json.loads(rest())["models"]
    assert sorted(int(model["labels"]["replica"]) for model in models) == list(range(2048))
    assert all((phase_counts(model), len(model["lanes"])) == ([1] * 4, 4) for model in models)


@pytest.mark.parametrize("kind", ["phases", "lanes"])
def test_one_model_with_10000_timers_is_rendered_in_pieces(daemon, producer, read_slowly, kind):
    spans = (10_000, 0) if kind == "phases" else (0, 10_000)
    producer.spans(*spans)
    rest = read_slowly(daemon, "/snapshot")
    producer.spans(*spans)
    daemon.catch_up()
    (model,) = json.loads(rest())["models"]
    counts = [timer["since_start"]["count"] for timer in model[kind].values()]
    assert (len(counts), set(counts)) == (10_000, {1, 2})  # the later ones were rendered after the second spans


@pytest.mark.unsanitized
def test_a_million_entries_cost_bounded_turns_and_memory(start_daemon, start_producer, cleanup):
    if shutil.disk_usage("/dev/shm").free < 256 << 20:
        pytest.skip("needs 256 MiB free in /dev/shm")
    daemon = start_daemon("--max-series", 100)
    daemon.pause()
    producer = start_producer()
    producer.terse(1_000_000)
    assert producer.error() == 0
    scraper = daemon.connect()
    cleanup.callback(scraper.close)
    scraper.request("GET", "/metrics")
    daemon.resume()
    for _ in range(3):
        assert is_healthy(daemon)
        assert select.select([scraper.sock], [], [], 0)[0] == [], "the scrape was answered first"
    scrape = Scrape(scraper.getresponse().read().decode())
    assert (scrape("c"), len(scrape.find("c")), scrape.ledger()) == (1_000_000, 101, (1_000_000, 0, 0))
    assert daemon.private_kib() < 64 << 10

    producer.terse(200_000)
    assert daemon.scrape("c")("c") == 1_200_000
    assert daemon.private_kib() < 64 << 10


@pytest.mark.unsanitized
def test_64_busy_streams_take_turns_with_other_requests(daemon, producer, cleanup):
    for family in range(9):
        producer.many("counter", f"c{family}", 0, 10_000)
    daemon.catch_up()
    streams = [cleanup.enter_context(socket.create_connection(("127.0.0.1", daemon.port))) for _ in range(64)]
    prober = daemon.connect()
    cleanup.callback(prober.close)
    for stream in streams:
        stream.sendall(b"GET /events?interval=100ms HTTP/1.1\r\nHost: localhost\r\n\r\n")
    received, answers = dict.fromkeys(streams, 0), 0
    prober.request("GET", "/healthz")
    while min(received.values()) < 512 << 10:
        for ready in select.select([*streams, prober.sock], [], [])[0]:
            if ready in received:
                received[ready] += len(data := ready.recv(1 << 20))
                assert data, "a stream has ended"
            else:
                answers += prober.getresponse().read() == b"ok\n"
                prober.request("GET", "/healthz")
    assert answers >= 5


@pytest.mark.unsanitized
def test_producers_wait_rather_than_take_the_last_descriptors(start_saving, start_producer, cleanup):
    daemon = start_saving(prefix=["prlimit", "--nofile=1024:1024"])
    host = start_producer(env={"INFERMETER_RING_KB": "4"}, opened=False)
    for _ in range(1024):
        host.open(None)
        host.add(host.counter("c"), 1)
    daemon.wait_for_log("open files")
    for connection in [daemon.connect() for _ in range(8)]:
        cleanup.callback(connection.close)
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"
    scrape = daemon.scrape()
    drained, waiting = scrape("infermeter_producers"), scrape("infermeter_producers_waiting")
    assert (drained + waiting, waiting > 0, drained > 512, scrape("c")) == (1024, True, True, drained)
    daemon.stop()

    second = start_saving(prefix=["prlimit", "--nofile=1024:1024"])
    assert second.scrape()("c") >= drained
    host.kill()
    wait_until(lambda: second.scrape()("c") == 1024)
    assert second.scrape()("infermeter_producers_waiting") == 0


def test_a_token_from_a_fifo_is_read_at_the_start_and_not_waited_for_again(start_daemon, tmp_path, cleanup):
    os.mkfifo(fifo := tmp_path / "token")
    threading.Thread(target=fifo.write_text, args=["secret\n"], daemon=True).start()
    daemon = start_daemon("--token-file", fifo)
    cleanup.callback(daemon.kill)  # one that hangs does not stop
    daemon.process.send_signal(signal.SIGHUP)
    (line,) = daemon.wait_for_log("the old token stays")
    assert "error" in line.partition("the old token stays")[0].lower()
    statuses = [daemon.request("/metrics", headers={"Authorization": f"Bearer {t}"}).status for t in ("secret", "x")]
    assert statuses == [200, 401]
    daemon.stop()


def test_a_log_file_that_has_become_a_fifo_holds_nothing_up(start_daemon, producer, tmp_path):
    daemon = start_daemon("--log-file", log := tmp_path / "log")
    log.unlink()
    os.mkfifo(log)
    daemon.process.send_signal(signal.SIGHUP)
    producer.log(0, "afterwards")
    daemon.wait_for_log("afterwards")
    assert is_healthy(daemon)
    daemon.stop()
