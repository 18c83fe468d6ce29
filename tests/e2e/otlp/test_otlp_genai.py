"""The three histograms of the conventions for GenAI servers."""

import pytest

from e2e.explain.scripted import CANCELLED, COMPLETED, ERROR, LENGTH, TIMEOUT, Engine
from harness.replies import completion, usage, whole

DURATION, FIRST_TOKEN, PER_TOKEN = (
    f"gen_ai.server.{name}" for name in ("request.duration", "time_to_first_token", "time_per_output_token")
)


def figures(receiver, name):
    """Count and sum, by the type of error."""
    return {point.labels.get("error.type"): (point.amount, round(point.data.sum, 9)) for point in receiver.points(name)}


def test_only_durations_cover_requests_that_did_not_succeed(export_metrics, receiver, engine):
    daemon = export_metrics()
    for outcome in (COMPLETED, LENGTH, CANCELLED, TIMEOUT, ERROR):
        engine.start("r")
        engine.decode("r", steps=10)
        engine.wait(50)
        engine.end("r", outcome)
    daemon.stop()
    once = (1, 0.17)
    assert figures(receiver, DURATION) == {None: (2, 0.34), "cancelled": once, "timeout": once, "error": once}
    assert figures(receiver, FIRST_TOKEN) == {None: (2, 0.04)}
    assert figures(receiver, PER_TOKEN) == {None: (2, 0.03)}, "it runs to the end, and not to the last token"


def test_one_token_has_no_time_per_token_and_none_has_no_first(export_metrics, receiver, engine):
    daemon = export_metrics()
    engine.serve("one", steps=0)
    engine.begin("none")
    engine.wait(30)
    engine.end("none")
    daemon.stop()
    assert [figures(receiver, name) for name in (DURATION, FIRST_TOKEN, PER_TOKEN)] == [
        {None: (2, 0.05)},
        {None: (1, 0.02)},
        {},
    ]


def test_an_abandoned_request_has_a_duration(export_metrics, receiver, engine):
    daemon = export_metrics()
    engine.start("r")
    daemon.catch_up()
    engine.producer.kill()
    daemon.stop()
    (point,) = receiver.points(DURATION)
    assert (point.labels["error.type"], point.amount) == ("abandoned", 1)


def test_a_reply_that_was_not_streamed_has_only_a_duration(export_metrics, receiver, start_proxy):
    daemon = export_metrics()
    proxy = start_proxy()
    proxy.post().answer(whole(completion(usage=usage(3, 5))))
    proxy.catch_up()
    daemon.stop()
    assert [len(receiver.points(name)) for name in (DURATION, FIRST_TOKEN, PER_TOKEN)] == [1, 0, 0]


def test_they_have_the_advised_bounds_and_the_required_attributes(export_metrics, receiver, engine):
    daemon = export_metrics()
    engine.serve("r")
    daemon.stop()
    bounds = {
        DURATION: [0.01 * 2**power for power in range(14)],
        FIRST_TOKEN: [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10],
        PER_TOKEN: [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5],
    }
    for name, advised in bounds.items():
        (point,) = receiver.points(name)
        assert (point.metric.unit, list(point.data.explicit_bounds)) == ("s", pytest.approx(advised))
        assert point.labels == {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "self_hosted",
            "gen_ai.request.model": "m",
            "model_name": "m",
        }


def test_a_models_labels_win_over_the_flags_and_keep_it_apart(export_metrics, receiver, start_producer):
    daemon = export_metrics("--otlp-operation", "text_completion", "--otlp-provider", "acme")
    for labels in ("", "gen_ai_operation_name=embeddings", "error_type=mine"):
        Engine(start_producer("m", env={"INFERMETER_LABELS": labels})).serve("r")
        daemon.catch_up()
    daemon.stop()
    names = ("gen_ai.operation.name", "gen_ai.provider.name", "error.type", "producer_error_type")
    assert [tuple(map(point.labels.get, names)) for point in receiver.points(DURATION)] == [
        ("text_completion", "acme", None, None),
        ("embeddings", "acme", None, None),
        ("text_completion", "acme", None, "mine"),
    ]


def test_they_last_over_a_restart_and_go_when_export_is_turned_off(export_metrics, receiver, engine, tmp_path):
    for _ in range(2):
        daemon = export_metrics("--state-dir", tmp_path)
        engine.serve("r")
        daemon.stop()
    assert [point.amount for point in receiver.points(DURATION)] == [1, 2]
    daemon = export_metrics("--state-dir", tmp_path, to=None)
    engine.serve("r")
    assert "gen_ai" not in daemon.get("/metrics")
