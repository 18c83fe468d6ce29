"""The words of infermeter explain for each cause and each server, from answers that the test makes up."""

import json
import re

import pytest

from harness.tool import serving

BEGIN = 1_700_000_000  # 22:13:20 UTC
SLOWDOWN = {"since_unix_seconds": BEGIN - 60, "until_unix_seconds": None, "ratio": 1.21, "phase": "forward"}


def request(cause=None, **fields):
    parts = {"queue": 0, "prefill": 0.1, "decode": 0.15, cause or "other": 0.75}
    return {
        "id": "r",
        "reference": "@1",
        "model_name": "m",
        "labels": {},
        "outcome": "completed",
        "begin_unix_seconds": BEGIN,
        "duration_seconds": 1,
        "time_seconds": parts,
        "cause": cause,
        **fields,
    }


def engine(**fields):
    return {"model_name": "m", "labels": {}, "group": None, "pids": [7], **fields}


@pytest.fixture
def tell(tool):
    """One object serves as both the snapshot and the reply of /requests."""

    def run(subject, *engines, status=0):
        answer = {"schema_version": 1, "daemon": {"channel": "c"}, "engines": engines, "requests": [subject]}
        with serving(json.dumps(answer)) as url:
            return tool("explain", "r", "--url", url, env={"TZ": "UTC"}, status=status)

    return run


@pytest.mark.parametrize(
    ("subject", "story", "advice"),
    [
        (request("queue", queue={"short_of": "kv_blocks"}), "short of KV cache", "KV cache more memory"),
        (request("queue", queue={"short_of": "batch_room"}), "short of room in the batch", "take more requests"),
        (request("queue", queue={"short_of": "neither"}), "both KV cache and room", "such as tokenizing"),
        (request("queue", queue={"short_of": None}), "do not say what the engine was short of", "Add a replica"),
        (request("queue", queue={"short_of": "batch_room", "behind": "cpu_wait"}), "for a CPU", "cores of its own"),
        (request("preempted", preemptions=2), "after being preempted. That happened 2 times.", "more memory"),
        (request("transfer"), "from one server to another", "Check the link"),
        (request("pause", culprit="gc"), "`gc`", "gc.set_threshold"),
        (request("pause", culprit="load_weights"), "`load_weights`", "Warm the server up"),
        (request("pause", culprit="checkpoint"), "`checkpoint`", "Send traffic elsewhere"),
        (request("cpu_wait"), "waited for a CPU", "cores of its own"),
        (request("straggler", culprit="rank 2"), "culprit was rank 2", "that rank's phases"),
        (
            request("other_prefill", culprit_request={"reference": "@4", "prompt_tokens": 9}),
            "request @4 and had 9 tokens",
            "smaller chunks",
        ),
        (request("other_decode"), "sharing the batch", "run fewer requests"),
        (request("slow_step", culprit="forward"), "The phase that grew most was `forward`", "nvidia-smi"),
        (request("between_steps"), "ran no step", "profiler"),
    ],
)
def test_each_cause_has_its_words_and_its_advice(tell, subject, story, advice):
    told, _, tried = tell(subject).partition("\ntry: ")
    assert "It lost 750 ms (75%) " in told and story in told
    assert advice in tried


def test_every_cause_that_the_daemon_knows_has_words(tell, daemon):
    accepted = re.match("cause takes (.*), not", daemon.request("/requests?cause=unheard_of").body.decode())[1]
    for cause in set(re.split(", | or ", accepted)) - {"none"}:
        story = tell(request(cause))
        assert "It lost 750 ms (75%) " in story and "\ntry: " in story


def test_a_delay_is_not_given_as_the_reason_for_an_error(tell):
    assert "failed after 1.00 s.\nThe records do not say why, " in tell(request("queue", outcome="error"))
    assert "do not say why" not in tell(request("queue"))


def test_the_second_delay_is_told_if_it_is_notable_and_no_more(tell):
    story = tell(request("pause", time_seconds={"pause": 0.5, "cpu_wait": 0.2, "transfer": 0.3}))
    assert re.findall("It also lost .*", story) == ["It also lost 300 ms (30%) on the way from one server to another."]
    assert "also" not in tell(request("pause", time_seconds={"pause": 0.91, "transfer": 0.09}))


@pytest.mark.parametrize("cause", [None, "a_newer_daemons"])
def test_what_the_records_do_not_say_is_not_guessed(tell, cause):
    story = tell({**request(), "cause": cause})
    assert "The records do not say where 750 ms (75%) went." in story
    assert "try:" not in story and "own work" not in story


@pytest.mark.parametrize(
    ("group", "flags"),
    [
        ("vllm-8000", " (--gpu-memory-utilization)"),
        ("sglang-8000-dp1", " (--mem-fraction-static)"),
        ("transformers-pid-7", " (--cb-num-blocks)"),
        ("mine", ""),
    ],
)
def test_advice_names_the_flag_of_the_models_own_server(tell, group, flags):
    assert f"more memory{flags}: " in tell(
        request("preempted"), engine(model_name="other", group="vllm-1"), engine(group=group)
    )


def test_a_slowdown_is_told_only_to_the_requests_that_it_met(tell):
    words = "began at 22:12:20 on 2023-11-14: its steps took 21% longer than usual for their batch, mostly in `forward`"
    assert words in tell(request(), engine(slowdown=SLOWDOWN))
    assert words in tell(request(), engine(past_slowdowns=[{**SLOWDOWN, "until_unix_seconds": BEGIN + 0.5}]))
    for unrelated in (
        engine(past_slowdowns=[{**SLOWDOWN, "until_unix_seconds": BEGIN - 1}]),
        engine(slowdown={**SLOWDOWN, "since_unix_seconds": BEGIN + 2}),
        engine(slowdown=SLOWDOWN, labels={"replica": "2"}),
    ):
        assert "slowdown" not in tell(request(), unrelated)


@pytest.mark.parametrize("odd", [None, "text", -1, 1e300, [], {}])
def test_a_field_of_the_wrong_kind_does_no_harm(tell, odd):
    for subject in (dict.fromkeys(request("pause"), odd), request("pause", time_seconds={"pause": odd, "queue": odd})):
        assert tell(subject).startswith("Request ")


def test_an_answer_with_no_requests_in_it_is_an_error(tool):
    with serving(json.dumps({"schema_version": 1, "daemon": {"channel": "c"}})) as url:
        assert "answered /requests with no list of requests" in tool("explain", "--url", url, status=1)
