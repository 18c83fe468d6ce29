"""The socket from a loop's process to its front end. The real servers are in ../engines."""

import pytest

PRELUDE = """
import asyncio, os
from infermeter._plugins.notes import Inbox, Kind, Outbox, address
at = address(os.urandom(16).hex(), "model", 0)
loop = asyncio.new_event_loop()
taken, failures = [], []

def listen(take=lambda *note: taken.append(note[:3])):
    async def make():
        return Inbox(at, take, failures.append)
    return loop.run_until_complete(make())

def tell(outbox, requests):
    for request in requests:
        outbox.add(request, Kind.OUTPUT, 1)
        outbox.flush()
"""


@pytest.fixture
def python(start_python):
    python = start_python()
    python(PRELUDE)
    return python


def test_a_server_that_does_not_read_holds_nothing_up_and_gets_all_later(python):
    python("inbox = listen(); outbox = Outbox(at); tell(outbox, range(5000)); inbox.read()")
    assert 0 < python("len(taken)") < 5000
    python("outbox.flush(); inbox.read()")
    assert python("taken") == [(request, 4, 1) for request in range(5000)]


def test_a_process_that_has_ended_is_heard_and_so_is_the_next(python):
    python("inbox = listen()")
    for request in range(3):
        python(f"tell(Outbox(at), [{request}]); inbox.read()")
    assert python("[note[0] for note in taken], inbox._senders, failures") == ([0, 1, 2], [], [])


def test_notes_for_nobody_are_dropped(python):
    assert python("outbox = Outbox(at); tell(outbox, range(3)); len(outbox._unsent)") == 0


def test_a_failure_to_take_a_note_does_not_reach_the_event_loop(python):
    python("inbox = listen(lambda *_: 1 / 0); outbox = Outbox(at); tell(outbox, range(3)); inbox.read()")
    python("loop.run_until_complete(asyncio.sleep(0))")
    assert python("[type(failure).__name__ for failure in failures]") == ["ZeroDivisionError"]


def test_one_read_hears_every_sender(python):
    python("inbox = listen(); [tell(Outbox(at), [request]) for request in range(3)]; inbox.read()")
    assert python("[note[0] for note in taken]") == [0, 1, 2]
