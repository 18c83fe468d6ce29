"""The official clients work through the proxy, and the ids and counts that they see are in /requests."""

import json

import anthropic
import ollama
import openai
import pytest

from e2e.servers import records
from e2e.servers.asks import QUESTIONS, TOKENS, user_says
from e2e.servers.marks import only_ollama, streamed_and_not
from e2e.servers.programs import MODEL
from harness import wait_until

QUESTION = QUESTIONS[0]
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(autouse=True)
def no_web_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def openai_client(proxy):
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


def counts_of(daemon, request_id):
    row = records.row_of(daemon, request_id)
    assert not row["tokens_estimated"]
    return row["prompt_tokens"], row["output_tokens"]


def counts_of_only_request(daemon):
    """For a reply that has no id."""
    (row,) = wait_until(lambda: json.loads(daemon.get("/requests"))["requests"])
    return counts_of(daemon, row["reference"])


@streamed_and_not
def test_openai_chat(openai_client, daemon, stream):
    ask = {"model": MODEL, "messages": user_says(QUESTION), "max_tokens": TOKENS, "temperature": 0}
    if stream:
        *chunks, last = openai_client.chat.completions.create(**ask, **WITH_USAGE)
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    else:
        last = openai_client.chat.completions.create(**ask)
        text = last.choices[0].message.content
    assert "Paris" in text
    assert counts_of(daemon, last.id) == (last.usage.prompt_tokens, last.usage.completion_tokens)


@pytest.mark.filterwarnings("ignore:deprecated")
@streamed_and_not
def test_openai_completions(openai_client, daemon, stream):
    ask = {"model": MODEL, "prompt": f"Question: {QUESTION}\nAnswer:", "max_tokens": TOKENS, "temperature": 0}
    create = openai_client.completions.create
    chunks = list(create(**ask, **WITH_USAGE)) if stream else [create(**ask)]
    last = chunks[-1]
    assert "Paris" in "".join(choice.text for chunk in chunks for choice in chunk.choices)
    assert counts_of(daemon, last.id) == (last.usage.prompt_tokens, last.usage.completion_tokens)


@streamed_and_not
def test_openai_responses(openai_client, daemon, stream):
    ask = {"model": MODEL, "input": QUESTION, "max_output_tokens": TOKENS, "temperature": 0}
    if stream:
        *_, last = openai_client.responses.create(**ask, stream=True)
        response = last.response
    else:
        response = openai_client.responses.create(**ask)
    assert "Paris" in response.output_text
    assert counts_of(daemon, response.id) == (response.usage.input_tokens, response.usage.output_tokens)


def test_openai_embeddings(openai_client, daemon):
    reply = openai_client.embeddings.create(model=MODEL, input=QUESTIONS)
    assert len(reply.data) == len(QUESTIONS)
    assert counts_of_only_request(daemon) == (reply.usage.prompt_tokens, 0)


def test_one_connection_carries_several_requests(openai_client, daemon):
    assert [model.id.removesuffix(":latest") for model in openai_client.models.list()] == [MODEL]
    for limit in (1, 2, 3):
        ask = {"model": MODEL, "messages": user_says(QUESTIONS[1]), "max_tokens": limit}
        *_, last = openai_client.chat.completions.create(**ask, **WITH_USAGE)
        assert counts_of(daemon, last.id) == (last.usage.prompt_tokens, limit)
    assert records.outcomes(daemon) == {"length": 3}


@streamed_and_not
def test_anthropic_messages(proxy, daemon, stream):
    ask = {"model": MODEL, "messages": user_says(QUESTION), "max_tokens": TOKENS}
    with anthropic.Anthropic(base_url=proxy.url, api_key="unused", max_retries=0) as client:
        if stream:
            with client.messages.stream(**ask) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**ask)
    assert "Paris" in message.content[0].text
    prompt = message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0)
    assert counts_of(daemon, message.id) == (prompt, message.usage.output_tokens)


@only_ollama
@streamed_and_not
def test_ollama_chat(proxy, daemon, stream):
    reply = ollama.Client(proxy.url).chat(MODEL, user_says(QUESTION), stream=stream, options={"num_predict": TOKENS})
    parts = list(reply) if stream else [reply]
    assert "Paris" in "".join(part.message.content for part in parts)
    assert counts_of_only_request(daemon) == (parts[-1].prompt_eval_count, parts[-1].eval_count)


@only_ollama
@streamed_and_not
def test_ollama_generate(proxy, daemon, stream):
    reply = ollama.Client(proxy.url).generate(MODEL, QUESTION, stream=stream, options={"num_predict": TOKENS})
    parts = list(reply) if stream else [reply]
    assert "Paris" in "".join(part.response for part in parts)
    assert counts_of_only_request(daemon) == (parts[-1].prompt_eval_count, parts[-1].eval_count)


@only_ollama
def test_ollama_embed_is_a_request_and_its_other_calls_are_not(proxy, daemon):
    client = ollama.Client(proxy.url)
    assert client.show(MODEL).details.format == "gguf"
    assert client.generate(MODEL).done_reason == "load"
    assert [model.model for model in client.ps().models] == [f"{MODEL}:latest"]
    reply = client.embed(MODEL, QUESTIONS)
    assert len(reply.embeddings) == len(QUESTIONS)
    assert counts_of_only_request(daemon) == (reply.prompt_eval_count, 0)
