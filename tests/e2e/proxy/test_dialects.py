"""Each API's replies, streamed and not, give the server's own counts."""

import pytest

from e2e.proxy.cases import CASES, CHAT, LLAMA_END, ROLE, USAGE
from e2e.proxy.figures import counts, ended, only_ended, outcomes, unmeasured
from harness.replies import (
    DONE,
    chat,
    completion,
    event,
    ollama_done,
    request,
    stream_head,
    streamed,
    timings,
    usage,
    whole,
)


@pytest.mark.parametrize("name", CASES)
def test_a_reply_gives_the_servers_own_counts(daemon, proxy, name):
    path, reply, request_id, outcome, cached, outputs = CASES[name]
    proxy.exchange(reply, path, model="asked-for")

    found = only_ended(daemon)
    assert (found["model_name"], found["id"], found["outcome"]) == ("m", request_id, outcome)
    assert counts(found) == (12, cached, 5)
    assert not found["tokens_estimated"]
    scrape = daemon.scrape()
    totals = ["prompt_tokens", "cached_prompt_tokens", "generated_tokens", "finished_output_tokens", "estimated_tokens"]
    assert [scrape(f"infermeter_{total}_total", model_name="m") or 0 for total in totals] == [12, cached, 5, 5, 0]
    assert scrape("infermeter_time_to_first_token_seconds_count") == min(outputs, 1)
    assert scrape("infermeter_output_gap_seconds_count") == max(outputs - 1, 0)
    assert scrape("infermeter_request_duration_seconds_count") == 1
    assert scrape.ledger()[1:] == (0, 0)
    assert unmeasured(daemon) == {}
    assert [model["model_name"] for model in daemon.snapshot()["models"]] == ["m"]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (
            "/v1/embeddings",
            {"data": [{"index": 0, "embedding": [0.5, -1e-3]}], "model": "m", "usage": {"prompt_tokens": 7}},
        ),
        ("/api/embed", {"model": "m", "embeddings": [[0.5], [1]], "prompt_eval_count": 7}),
    ],
)
def test_an_embedding_has_a_prompt_and_no_output(daemon, proxy, path, reply):
    proxy.exchange(whole(reply), path)
    found = only_ended(daemon)
    assert (found["outcome"], counts(found), found["tokens_estimated"]) == ("completed", (7, 0, 0), False)
    assert daemon.scrape()("infermeter_time_to_first_token_seconds_count") == 0


def test_with_no_counts_the_events_are_an_estimate_and_the_prompt_is_unknown(daemon, proxy):
    proxy.exchange(streamed([ROLE, chat("a"), chat("b"), chat("c"), chat("", "stop"), DONE]))
    found = only_ended(daemon)
    assert (counts(found), found["tokens_estimated"]) == ((None, None, 3), True)
    model = daemon.model()
    assert (model["generated_tokens"], model["estimated_tokens"]) == (3, 3)
    assert model["requests"]["prompt_size"]["since_start"]["count"] == 0


def test_a_whole_reply_with_no_counts_has_no_events_to_estimate_from(daemon, proxy):
    proxy.exchange(whole(completion()))
    assert counts(only_ended(daemon)) == (None, None, None)
    assert daemon.scrape()("infermeter_request_output_tokens_count") == 0


def test_the_servers_count_wins_over_more_events(daemon, proxy):
    proxy.exchange(streamed([*[chat("a")] * 9, chat(None, "stop"), USAGE, DONE]))
    assert daemon.model()["generated_tokens"] == 5


def test_each_of_llama_servers_choices_is_counted_and_their_prompt_once(daemon, proxy):
    def end(index, tokens):
        alone = {
            "choices": [],
            "usage": usage(12, tokens, 8),
            "timings": timings(4, tokens, 8, draft_n=6, draft_n_accepted=2),
        }
        return [chat(None, "stop", index), event(alone)]

    proxy.exchange(streamed([chat("a", index=1), chat("a"), chat("b", index=1), *end(1, 3), *end(0, 2), DONE]), n=2)
    found = only_ended(daemon)
    assert (counts(found), found["tokens_estimated"]) == ((12, 8, 5), False)
    scrape = daemon.scrape()
    assert scrape("infermeter_output_gap_seconds_count") == 1
    assert (scrape("infermeter_spec_draft_tokens_total"), scrape("infermeter_spec_accepted_tokens_total")) == (12, 4)
    assert daemon.model()["acceptance_rate"] == pytest.approx(1 / 3, rel=1e-3)


def test_one_usage_covers_all_of_openais_choices(daemon, proxy):
    proxy.exchange(streamed([chat("a", "stop", 1), chat("a", "length"), USAGE, DONE]), n=2)
    found = only_ended(daemon)
    assert (found["outcome"], counts(found)) == ("length", (12, 8, 5))


def test_llama_server_counts_only_one_choice_of_a_whole_reply(daemon, proxy):
    choices = [{"text": "a", "index": index, "finish_reason": "length"} for index in range(3)]
    proxy.exchange(
        whole({"choices": choices, "usage": usage(12, 5), "timings": timings(12, 5)}), "/v1/completions", n=3
    )
    found = only_ended(daemon)
    assert (counts(found), found["tokens_estimated"]) == ((12, 0, 15), True)


def test_a_batch_of_prompts_is_summed(daemon, proxy):
    proxy.exchange(whole([{**LLAMA_END, "content": "a", "index": index} for index in range(2)]), "/completion")
    assert counts(only_ended(daemon)) == (24, 16, 10)


def test_keys_inside_outputs_and_logprobs_mean_nothing(daemon, proxy):
    tricky = chat('"}],"usage":{"completion_tokens":99},"error":"x\\', logprobs={"usage": {"completion_tokens": 98}})
    with_nan = b'data: {"choices":[{"delta":{"content":"b"},"logprobs":{"content":[{"logprob":-Infinity}]}}]}\n\n'
    proxy.exchange(streamed([tricky, b": ping\n\n", with_nan, chat(None, "stop"), DONE]))
    found = only_ended(daemon)
    assert (found["outcome"], found["output_tokens"], unmeasured(daemon)) == ("completed", 2, {})


@pytest.mark.parametrize(
    ("status", "outcome", "refused"),
    [
        (400, "error", 1),
        (404, "error", 1),
        (424, "error", 0),
        (429, "error", 0),
        (500, "error", 0),
        (504, "timeout", 0),
        (499, "cancelled", 0),
    ],
)
def test_a_status_gives_the_outcome(daemon, proxy, status, outcome, refused):
    proxy.exchange(whole({"error": {"message": "no"}}, status))
    assert outcomes(daemon) == {outcome: 1}
    assert daemon.scrape()("infermeter_requests_refused_total") == refused


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        ([event({"error": {"message": "out of memory"}}), DONE], "error"),
        ([event({"type": "error", "error": {"type": "overloaded_error"}})], "error"),
        ([b'error: {"code":500}\n\n'], "error"),
        ([], "error"),
        ([chat(None, "abort"), DONE], "cancelled"),
    ],
)
def test_a_stream_that_began_well_can_end_badly(daemon, proxy, last, outcome):
    proxy.exchange(streamed([chat("a"), chat("b"), *last]))
    found = only_ended(daemon)
    assert (found["model_name"], found["outcome"], found["output_tokens"]) == ("m", outcome, 2)


@pytest.mark.parametrize(("code", "refused"), [(400, 1), (500, 0)])
def test_an_error_in_a_stream_ends_it_and_may_be_a_refusal(daemon, proxy, code, refused):
    proxy.post().answer(stream_head()).stream(event({"error": {"message": "no", "code": code}}))
    assert only_ended(daemon)["outcome"] == "error"
    assert daemon.scrape()("infermeter_requests_refused_total") == refused


def test_a_gateway_that_gives_both_kinds_of_cache_count_is_not_counted_twice(daemon, proxy):
    both = {**usage(1000, 5, 900), "cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}
    proxy.exchange(whole(completion(usage=both)))
    assert counts(only_ended(daemon)) == (1000, 900, 5)


def test_other_routes_are_not_requests(daemon, proxy):
    call = proxy.open()
    for method, path in [
        ("GET", "/health"),
        ("GET", "/v1/models"),
        ("OPTIONS", CHAT),
        ("POST", "/api/show"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", f"/tokenize?next={CHAT}"),
    ]:
        call.ask(request(path, {"model": "m"}, method)).answer(whole(completion(usage=usage(1, 1))))
    proxy.exchange(whole(b"", 307), f"{CHAT}/")
    proxy.exchange(whole({"model": "m", "response": "", "done": True, "done_reason": "load"}), "/api/generate")
    assert (ended(daemon), outcomes(daemon), daemon.snapshot()["models"]) == ([], {}, [])
    assert daemon.scrape()("infermeter_requests_sent_total") is None


def test_a_route_may_be_mounted_anywhere(daemon, proxy):
    proxy.exchange(whole(completion()), "/openai/deployments/a-rather-long-name/chat/completions?api-version=1")
    assert outcomes(daemon) == {"completed": 1}


def test_the_trace_and_a_headers_id_are_kept(daemon, proxy):
    trace = "0af7651916cd43dd8448eb211c80319c"
    headers = {"TraceParent": f"00-{trace}-b7ad6b7169203331-01  ", "X-Request-Id": "the-clients"}
    proxy.exchange(whole(ollama_done(1, 1)), "/api/chat", headers)
    proxy.exchange(whole(ollama_done(1, 1), headers={"x-request-id": "the-servers"}), "/api/chat", headers)
    proxy.exchange(whole(completion(request_id="resp_fetches_the_reply")), CHAT, headers)
    first, second, third = ended(daemon)
    assert (first["id"], second["id"], third["id"][:7]) == ("the-clients", "the-servers", "sha256:")
    assert {each["trace_id"] for each in (first, second, third)} == {trace}
