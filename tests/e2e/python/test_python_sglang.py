"""The parts of the SGLang plugin that need no SGLang: a request's record."""

import pytest

from e2e.python.interpreter import figures

PRELUDE = """
import time, infermeter
from infermeter._plugins.notes import Kind
from infermeter._plugins.sglang.record import Record, ending_of
infermeter.set_strict(True)
began = time.monotonic_ns() - 10**10
at = lambda seconds: began + seconds * 10**9
meter = infermeter.Meter("m")
"""


@pytest.fixture
def python(python):
    python(PRELUDE)
    return python


def test_a_reply_that_is_not_streamed_gets_its_times_from_notes(daemon, python):
    python("""
        record = Record([meter], began, "a", None)
        notes = [(Kind.SCHEDULED, -1), (Kind.SCHEDULED, 1), (Kind.SCHEDULED, 2), (Kind.OUTPUT, 3)]
        for kind, seconds in [*notes, (Kind.PREEMPTED, 4), (Kind.SCHEDULED, 6), (Kind.SCHEDULED, 7)]:
            record.take_note(kind, at(seconds))
        record.first_output(20, at(8), at(8))
        record.resumed_from(1, at(8))
        record.output(20, at(8))
        record.end("length", at(8))
    """)
    names = ("request_queue_seconds_sum", "time_to_first_token_seconds_sum", "request_preempted_seconds_sum")
    assert figures(daemon, *names, "preemptions_total", "generated_tokens_total") == [1, 3, 2, 1, 20]


def test_preemptions_count_once_with_notes_or_without(daemon, python):
    python("""
        unnoted = Record([meter], began, "a", None)
        unnoted.resumed_from(2, at(1))
        unnoted.resumed_from(2, at(2))
        unnoted.end("length")
        aborted = Record([meter], began, "b", None)
        aborted.take_note(Kind.PREEMPTED, at(1))
        aborted.end("cancelled", at(5))
    """)
    assert figures(daemon, "preemptions_total", "request_preempted_seconds_sum") == [3, 4]


def test_a_record_that_is_let_go_ends(daemon, python):
    python("Record([meter], began, 'a', None); None")
    assert figures(daemon, "requests_total", outcome="cancelled") == [1]


def test_a_record_opens_on_the_replica_that_has_the_request(daemon, python):
    python("""
        record = Record([infermeter.Meter("other"), meter], began, "a", None)
        record.take_note(Kind.SCHEDULED, at(1))
        record.take_note(Kind.ROUTED, 1)
        record.end("completed", at(2))
    """)
    assert figures(daemon, "request_queue_seconds_sum", "request_duration_seconds_sum") == [1, 2]


def test_each_kind_of_abort_has_its_ending(python):
    aborts = [(None, ""), (400, "too long"), (500, "failed"), (503, "queue is full"), (503, "waiting timeout reached")]
    endings = python(f"[ending_of(dict(type='abort', status_code=code, message=text)) for code, text in {aborts}]")
    assert endings == ["cancelled", "refused", "error", "error", "timeout"]
