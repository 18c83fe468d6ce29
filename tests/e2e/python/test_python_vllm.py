"""The parts of the vLLM plugin that need no vLLM: its loop over a step's outputs, and its reading of a batch."""

import random

import pytest

PRELUDE = """
import sys
from dataclasses import dataclass
from types import SimpleNamespace
from infermeter._native import record_vllm_outputs

@dataclass(slots=True)
class Output:
    request_id: str
    new_token_ids: list
    events: list | None = None

m = Meter("m")
requests = {name: m.request() for name in "abc"}
"""


@pytest.fixture
def python(python):
    python(PRELUDE)
    return python


def test_outputs_are_recorded_unless_they_have_events_or_were_aborted(daemon, python):
    python("outputs = [Output('a', [1, 2]), Output('gone', [1]), Output('b', [1], ['event']), Output('c', [])]")
    count = "[sys.getrefcount(each) for output in outputs for each in (output, output.new_token_ids)]"
    before = python(count)
    assert (
        python("[[o.request_id for o in record_vllm_outputs(outputs, requests, m.now())] for _ in 'xy']") == [["b"]] * 2
    )
    assert python(count) == before
    model = daemon.model()
    assert (model["generated_tokens"], model["requests"]["time_to_first_token"]["since_start"]["count"]) == (4, 1)


@pytest.mark.parametrize(
    ("outputs", "requests", "error"),
    [
        ("[Output('a', [1]), SimpleNamespace()]", "requests", "AttributeError"),
        ("[type('Plain', (), {'request_id': 'a'})()]", "requests", "TypeError: an output's field"),
        ("[Output('a', 7)]", "requests", "TypeError"),
        ("[Output('a', [1])]", "{'a': 'text'}", "TypeError: expected a Request"),
    ],
)
def test_outputs_of_another_shape_raise(python, outputs, requests, error):
    assert python.raises(f"record_vllm_outputs({outputs}, {requests}, m.now())").startswith(error)
    assert python("record_vllm_outputs([Output('a', [1])], requests, m.now())") == []


def test_a_batch_is_read_as_if_every_request_had_been_looked_at(python):
    """Each request is (is new, tokens computed, tokens output, tokens scheduled beside its drafts, drafts)."""
    python("""
        sys.modules["vllm"] = SimpleNamespace()
        import logging; logging.disable()
        from infermeter._plugins.vllm.batch import measure

        def scheduled(rows):
            running = [(n, *row[1:3]) for n, row in enumerate(rows) if not row[0]]
            ids, computed, output = map(list, zip(*running)) if running else ([], [], [])
            new = [SimpleNamespace(req_id=n, num_computed_tokens=row[1]) for n, row in enumerate(rows) if row[0]]
            cached = SimpleNamespace(req_ids=ids, num_computed_tokens=computed, num_output_tokens=output)
            return SimpleNamespace(
                scheduled_new_reqs=new,
                scheduled_cached_reqs=cached,
                num_scheduled_tokens={n: row[3] + row[4] for n, row in enumerate(rows)},
                total_num_scheduled_tokens=sum(row[3] + row[4] for row in rows),
                scheduled_spec_decode_tokens={n: [0] * row[4] for n, row in enumerate(rows) if row[4]},
            )
    """)
    pick = random.Random(3).choice
    for size in [0, 1, 2, 5, 9] * 40:
        rows = [(pick([0, 0, 1]), pick(range(99)), pick([0, 4, 4]), pick([1, 1, 7]), pick([0, 3])) for _ in range(size)]
        decodes = [row for row in rows if not row[0] and row[2] and row[3] == 1]
        prefills = [row for row in rows if row not in decodes]
        assert python(f"measure(scheduled({rows}))") == (
            sum(row[3] for row in prefills),
            len(prefills),
            len(decodes),
            sum(row[4] for row in rows),
            sum(row[1] for row in decodes),
            sum(row[1] for row in prefills),
        )
