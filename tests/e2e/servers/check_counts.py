"""The daemon's counts are the servers' own."""

import random
from collections import Counter

from e2e.servers import asks, records, wire
from e2e.servers.marks import only_llama_server, only_ollama, streamed_and_not
from e2e.servers.programs import MODEL
from e2e.servers.replies import said_by
from harness import wait_until

CLIENTS = 8


def send_mixed_load(server, proxy):
    mixed = asks.generations(server, stream=True) + asks.generations(server, stream=False) + asks.embeddings(server)
    random.Random(1).shuffle(mixed)
    return wire.call_at_once(proxy.port, mixed, CLIENTS)


def check_against_replies(daemon, calls, show):
    """Each request, and then the totals, which it returns."""
    said = [said_by(call) for call in calls]
    rows = [records.row_of(daemon, call.trace_id) for call in calls]
    for call, row, expected in zip(calls, rows, said, strict=True):
        assert records.as_said(row) == expected, call.received()
        assert (row["model_name"], row["tokens_estimated"]) == (MODEL, False), call.received()
    assert any(row["cause"] == "queue" for row in rows)

    outcomes = records.outcomes(daemon)
    tokens = records.tokens(daemon)
    show(
        f"{len(calls)} requests, {CLIENTS} at once: {outcomes['completed']} completed and {outcomes['length']} "
        f"at their limit, with {tokens['prompt']} prompt, {tokens['cached']} cached and {tokens['generated']} "
        "generated tokens"
    )
    assert outcomes == Counter(each.outcome for each in said)
    assert set(outcomes) == {"completed", "length"}
    assert tokens["prompt"] == sum(each.prompt for each in said)
    assert tokens["cached"] == sum(each.cached for each in said)
    assert tokens["generated"] == sum(each.generated for each in said)
    assert tokens["estimated"] == 0
    assert not daemon.scrape()("infermeter_proxy_unmeasured_total")
    return tokens


@only_llama_server
def test_a_mixed_load_adds_up_to_llama_servers_metrics(server, proxy, daemon, show):
    before = server.counts()
    calls = send_mixed_load(server, proxy)
    tokens = check_against_replies(daemon, calls, show)
    own = server.counts() - before
    show(f"by its /metrics, {own['computed']} prompt tokens were computed and {own['generated']} generated")

    # Its total of prompt tokens leaves out the cached ones and embeddings, and counts a prompt for each choice.
    embedded = sum(said_by(call).prompt for call in calls if call.ask.path == "/v1/embeddings")
    pairs = [said_by(call) for call in calls if call.ask.body.get("n") == 2]
    counted_again = sum(pair.prompt - pair.cached for pair in pairs)
    assert tokens["prompt"] - tokens["cached"] - embedded + counted_again == own["computed"]
    assert tokens["cached"] > 0
    assert tokens["generated"] == own["generated"]


@only_llama_server
def test_drafts_add_up_to_llama_servers_log(server, proxy, daemon, show):
    before = server.counts()
    for call in wire.call_at_once(proxy.port, asks.with_drafts(), CLIENTS):
        assert records.as_said(records.row_of(daemon, call.trace_id)) == said_by(call)
    own = server.counts() - before
    tokens = records.tokens(daemon)
    show(f"{tokens['accepted']} of {tokens['drafted']} drafts accepted; it logs {own['accepted']} of {own['drafted']}")
    assert 0 < own["accepted"] < own["drafted"]
    for name in ("drafted", "accepted", "generated"):
        assert tokens[name] == own[name]


@only_ollama
def test_a_mixed_load_adds_up_to_ollamas_replies_and_log(server, proxy, daemon, show):
    before = server.logged_requests()
    calls = send_mixed_load(server, proxy)
    check_against_replies(daemon, calls, show)
    wait_until(lambda: (server.logged_requests() - before).total() >= len(calls))
    logged = server.logged_requests() - before
    assert logged == Counter((call.ask.path, 200) for call in calls)
    assert records.outcomes(daemon).total() == logged.total()


@streamed_and_not
def test_a_tool_call_is_counted(proxy, daemon, stream):
    call = wire.call(proxy.port, asks.tool_call(stream))
    assert b'"finish_reason":"tool_calls"' in call.received()
    row = records.row_of(daemon, call.trace_id)
    assert records.as_said(row) == said_by(call)
    assert (row["outcome"], row["tokens_estimated"]) == ("completed", False)
    if stream:
        assert row["time_to_first_token_seconds"] > 0


@only_ollama
def test_a_stream_with_no_usage_is_an_estimate(proxy, daemon):
    call = wire.call(proxy.port, asks.chat(asks.QUESTIONS[1], stream=True))
    assert b"usage" not in call.received()
    row = records.row_of(daemon, call.trace_id)
    assert (row["outcome"], row["tokens_estimated"], row["prompt_tokens"]) == ("length", True, None)
    assert row["output_tokens"] == asks.TOKENS
    assert records.tokens(daemon) == Counter(generated=asks.TOKENS, estimated=asks.TOKENS)


@only_llama_server
def test_choices_that_are_not_streamed_are_an_estimate(server, proxy, daemon):
    """The reply has the counts of only one of them."""
    before = server.counts()
    call = wire.call(proxy.port, asks.chat(asks.QUESTIONS[1], n=2, ignore_eos=True))
    assert call.events()[0]["usage"]["completion_tokens"] == asks.TOKENS
    row = records.row_of(daemon, call.trace_id)
    assert row["tokens_estimated"]
    assert row["output_tokens"] == (server.counts() - before)["generated"]
