"""`infermeter run` with export over OTLP."""

import pytest

from e2e.otlp.receiver import Receiver, Reply
from harness import BUILD

WARN = 1


@pytest.fixture
def receiver(cleanup):
    return Receiver(cleanup).listen()


def serve(runs, receiver, **variables):
    run = runs(BUILD / "tests/driver", env={"INFERMETER_OTLP_ENDPOINT": receiver.url, **variables})
    run.url()
    run.open("m")
    run.serve(3)
    run.summary()
    return run.errors()


def test_all_has_been_exported_when_the_run_ends(runs, receiver):
    assert "warns" not in serve(runs, receiver)
    assert len(receiver.requests()) == 3
    assert receiver.points("infermeter_generated_tokens_total")[-1].amount == 6


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_user_hears_of_a_bad_variable_and_of_a_refusal(runs, receiver, form):
    receiver.reply = Reply(401)
    said = serve(runs, receiver, OTEL_BSP_SCHEDULE_DELAY="soon", INFERMETER_LOG_FORMAT=form)
    assert said.count("OTEL_BSP_SCHEDULE_DELAY is ignored") == 1
    assert "infermeter: the daemon warns:" in said and "HTTP 401" in said


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_producers_own_warning_about_otlp_is_not_passed_on(runs, tmp_path, form):
    log = tmp_path / "daemon.log"
    run = runs(BUILD / "tests/driver", env={"INFERMETER_LOG_FORMAT": form, "INFERMETER_LOG_FILE": str(log)})
    run.url()
    run.open("m")
    run.log(WARN, "my OTLP exporter ignores OTEL_SERVICE_NAME")
    run.serve(3)
    run.summary()
    assert "my OTLP exporter" in log.read_text()
    assert "warns" not in run.errors()
