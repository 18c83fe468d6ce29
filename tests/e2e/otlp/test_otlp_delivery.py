"""Each answer that a receiver can give, and its silence. A served request has three spans."""

import email.utils
import signal
import threading
import time

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from e2e.cli.running import state_of
from e2e.explain.scripted import ERROR
from e2e.history.troubles import Troubles
from e2e.otlp.receiver import ENDLESS, HANG_UP, STALL, Receiver, Reply
from harness import wait_until


def tally(daemon, signal="traces"):
    """What has become of its spans or points, without the zeros."""
    scrape = daemon.scrape()
    lost = scrape.find(f"infermeter_otlp_{'spans' if signal == 'traces' else 'points'}_lost_total")
    counts = {labels["reason"]: count for labels, count in lost}
    for name in ("exported", "retries"):
        counts[name] = scrape(f"infermeter_otlp_{name}_total", signal=signal)
    return {name: count for name, count in counts.items() if count}


def expect_tally(daemon, **counts):
    wait_until(lambda: tally(daemon) == counts)


def rpc_status(message):
    return b"\x08\x03\x12" + bytes([len(message)]) + message


@pytest.mark.parametrize(
    "reply", [*map(Reply, (429, 502, 503, 504)), HANG_UP, STALL], ids="429 502 503 504 closed silent".split()
)
def test_a_batch_is_sent_again_after_a_passing_failure(export_traces, receiver, engine, reply):
    receiver.script = [reply]
    daemon = export_traces(EXPORTER_OTLP_TIMEOUT=1000 if reply is STALL else 10000)
    engine.serve("A")
    wait_until(lambda: tally(daemon).get("exported") == 3)
    first, second = receiver.posts[:2]
    assert second.body == first.body and second.time - first.time >= 0.5
    assert set(tally(daemon)) == {"exported", "retries"}
    assert daemon.wait_for_log("an OTLP export has failed") and daemon.wait_for_log("OTLP export works again")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(400, rpc_status(b"bad span")), "HTTP 400: bad span"),
        (
            Reply(401, b"who are \x1b[2J\xff you?\n", {"Content-Type": "text/plain"}),
            "HTTP 401: who are \\u001b[2J\ufffd you?",
        ),
        (Reply(404, b"<html>No.</html>", {"Content-Type": "text/html"}), '"HTTP 404"'),
        (Reply(408, b"\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), '"HTTP 408"'),
        (Reply(413, b""), '"HTTP 413"'),
        (Reply(500, b"x" * 100_000, {"Content-Type": "application/json"}), "x" * 290 + '"'),
        (Reply(200, b"<html>Log in</html>", {"Content-Type": "text/html"}), "this is no OTLP receiver"),
    ],
    ids=lambda value: str(getattr(value, "status", "")),
)
def test_a_batch_that_is_refused_is_counted_and_never_sent_again(export_traces, receiver, engine, reply, said):
    receiver.script = [reply]
    daemon = export_traces()
    engine.serve("A")
    expect_tally(daemon, refused=3)
    engine.serve("B")
    expect_tally(daemon, refused=3, exported=3)
    assert [post.items[0].id for post in receiver.posts] == ["A", "B"]
    assert said in daemon.wait_for_log("refused spans")[0]


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_not_followed(export_traces, receiver, engine, cleanup, status):
    elsewhere = Receiver(cleanup).listen()
    receiver.reply = Reply(status, b"", {"Location": f"{elsewhere.url}/v1/traces"})
    daemon = export_traces()
    engine.serve("A")
    expect_tally(daemon, refused=3)
    assert daemon.wait_for_log("redirects are not followed") and not elsewhere.posts


def test_a_huge_reply_is_cut_off(export_traces, receiver, engine):
    receiver.script = [ENDLESS]
    daemon = export_traces()
    engine.serve("A")
    expect_tally(daemon, refused=3)
    assert daemon.wait_for_log("longer than 4 MiB") and receiver.endless_mib < 64


@pytest.mark.parametrize(
    ("rejected", "counts", "said"),
    [
        (2, {"refused": 2, "exported": 1}, "refused spans"),
        (99, {"refused": 3}, "refused spans"),
        (0, {"exported": 3}, "has a warning"),
        (-1, {"exported": 3}, "has a warning"),
    ],
)
def test_a_partial_success_is_counted_and_logged(export_traces, receiver, engine, rejected, counts, said):
    partial = {"rejected_spans": rejected, "error_message": "too old"}
    receiver.reply = Reply(body=ExportTraceServiceResponse(partial_success=partial).SerializeToString())
    daemon = export_traces()
    engine.serve("A")
    expect_tally(daemon, **counts)
    assert "too old" in daemon.wait_for_log(said)[0]
    daemon.stop()
    assert len(receiver.posts) == 1


@pytest.mark.parametrize(
    "reply", [Reply(), Reply(200, b"", {}), Reply(202, b"{}", {"Content-Type": "application/json"})]
)
def test_a_success_is_quiet_however_it_is_worded(export_traces, receiver, engine, reply):
    receiver.reply = reply
    daemon = export_traces()
    engine.serve("A")
    expect_tally(daemon, exported=3)
    assert "level=warn" not in daemon.log()


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_obeyed_even_once_its_batch_is_given_up(export_traces, receiver, engine, form):
    daemon = export_traces(BSP_EXPORT_TIMEOUT=30000 if form == "date" else 1900)
    engine.start("A")
    began = time.monotonic()
    when = 2 if form == "seconds" else email.utils.formatdate(time.time() + 3, usegmt=True)
    receiver.script = [Reply(503, headers={"Retry-After": when})]
    engine.finish("A")
    receiver.wait_for_posts(1)
    engine.serve("B", outcome=ERROR)
    second = receiver.wait_for_posts(2)[1]
    assert second.time - began >= 2
    expect_tally(daemon, **({"exported": 6, "retries": 1} if form == "date" else {"exported": 3, "timeout": 3}))


@pytest.mark.unsanitized
def test_the_waits_between_tries_grow(export_traces, receiver, engine):
    receiver.reply = Reply(503)
    export_traces()
    engine.serve("A")
    times = [post.time for post in receiver.wait_for_posts(4)]
    assert all(times[number + 1] - times[number] >= 0.5 * 2**number for number in range(3))


def test_spans_wait_for_a_receiver_that_is_down(export_traces, engine, cleanup):
    receiver = Receiver(cleanup)
    daemon = export_traces(to=receiver)
    engine.serve("A")
    assert "connect" in daemon.wait_for_log("an OTLP export has failed")[0]
    engine.serve("B")
    receiver.listen()
    wait_until(lambda: list(receiver.kept()) == ["A", "B"])


def test_an_outage_that_outlasts_the_timeout_loses_no_failed_request(export_traces, engine, cleanup):
    receiver = Receiver(cleanup)
    daemon = export_traces(to=receiver, BSP_EXPORT_TIMEOUT=1)
    engine.serve("ordinary")
    expect_tally(daemon, timeout=3)
    engine.serve("failed", outcome=ERROR)
    wait_until(lambda: tally(daemon).get("retries"))
    receiver.listen()
    assert wait_until(receiver.kept, timeout=60) == {"failed": "failed"}


def test_points_are_counted_as_spans_are(export_metrics, receiver):
    partial = ExportMetricsServiceResponse(partial_success={"rejected_data_points": 5}).SerializeToString()
    receiver.script = [Reply(400), Reply(body=partial), Reply(429, headers={"Retry-After": 3600})]
    daemon = export_metrics(METRIC_EXPORT_INTERVAL=20)
    refused, partly, late = (len(post.items) for post in receiver.wait_for_posts(3))
    wait_until(lambda: tally(daemon, "metrics") == {"refused": refused + 5, "exported": partly - 5, "timeout": late})
    daemon.stop()
    assert len(receiver.posts) == 3 and "has not answered" not in daemon.log()


@pytest.mark.unsanitized
@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_while_the_receiver_stalls_memory_stays_bounded_and_scrapes_go_on(export, receiver, engine, temporality):
    receiver.reply = STALL
    daemon = export(
        METRIC_EXPORT_INTERVAL=20,
        BSP_MAX_QUEUE_SIZE=3000,
        EXPORTER_OTLP_TIMEOUT=0,
        BSP_EXPORT_TIMEOUT=0,
        METRIC_EXPORT_TIMEOUT=0,
        EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=temporality,
    )
    memory_kib = []
    for rounds in range(1, 61):
        engine.finish_many(2000, ms=5)
        assert (
            daemon.scrape("infermeter_request_duration_seconds")("infermeter_request_duration_seconds_count")
            == 2000 * rounds
        )
        memory_kib.append(daemon.private_kib())
    assert memory_kib[-1] - memory_kib[19] < 1024
    posts = receiver.wait_for_posts(2)
    (in_flight,) = [3 * len(post.items) for post in posts if post.signal == "traces"]
    assert tally(daemon) == {"queue_full": 3 * 120_000 - 3000 - in_flight}
    assert len(receiver.posts) == 2
    daemon.kill()


def test_a_name_that_takes_for_ever_to_look_up_holds_up_nothing(export_traces, engine, tmp_path):
    troubles = Troubles.at(tmp_path / "troubles")
    troubles.hangs = True
    daemon = export_traces(
        "--otlp-endpoint", "http://receiver.hangs.test", to=None, env=troubles.env, BSP_EXPORT_TIMEOUT=100
    )
    engine.serve("A")
    expect_tally(daemon, timeout=3)
    assert troubles.hung_count and "Resolving timed out" in daemon.wait_for_log("an OTLP export has failed")[0]
    daemon.kill()


def test_a_stop_tries_once_and_saves_the_count_of_what_it_gave_up(export, engine, cleanup, receiver, tmp_path):
    daemon = export("--state-dir", tmp_path, to=Receiver(cleanup))
    engine.serve("A")
    daemon.stop()
    daemon = export("--state-dir", tmp_path)
    assert tally(daemon) == {"timeout": 3}
    assert list(tally(daemon, "metrics")) == ["timeout"]


@pytest.mark.parametrize("signals", [pytest.param(1, marks=pytest.mark.unsanitized), 2])
def test_a_stalled_receiver_cannot_keep_the_daemon_from_stopping(export, receiver, engine, tmp_path, signals):
    receiver.reply = STALL
    no_limits = dict.fromkeys(["EXPORTER_OTLP_TIMEOUT", "BSP_EXPORT_TIMEOUT", "METRIC_EXPORT_TIMEOUT"], 0)
    daemon = export("--state-dir", tmp_path, "--history-size", "8M", **no_limits)
    engine.serve("A")
    daemon.process.terminate()
    receiver.wait_for_posts(2)
    daemon.process.send_signal(signal.SIGHUP)
    engine.serve("B")
    if signals == 2:
        daemon.process.terminate()
    assert daemon.process.wait(timeout=30) == 0, daemon.log()
    assert "did not take spans in time" in daemon.log()
    assert ("stopping while the OTLP receiver has not answered" in daemon.log()) == (signals == 1)

    receiver.reply = Reply()
    export("--state-dir", tmp_path).stop()
    assert list(receiver.kept()) == ["B"], "what came during the stop is left for the next daemon"


def test_a_producer_that_starts_during_the_last_export_costs_no_cpu(export, receiver, start_producer):
    receiver.reply = Reply(after=(gate := threading.Event()))
    daemon = export()
    daemon.process.terminate()
    receiver.wait_for_posts(1)
    start_producer("late")
    wait_until(lambda: state_of(daemon.process.pid) == "S", timeout=4)
    gate.set()
    assert daemon.process.wait(timeout=30) == 0
