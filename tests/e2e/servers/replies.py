"""What a server's reply says of itself. Each route has its own reader, unlike in the proxy."""

from dataclasses import dataclass

LIMIT_WORDS = ("length", "max_tokens", "limit", "incomplete")


@dataclass
class Said:
    outcome: str
    prompt: int
    cached: int = 0
    generated: int = 0


def outcome_of(*reasons):
    return "length" if any(reason in LIMIT_WORDS for reason in reasons) else "completed"


def read_openai(events):
    outcome = outcome_of(*(choice["finish_reason"] for event in events for choice in event["choices"]))
    # llama-server ends each choice of a stream with its timings, and gives a usage only if it is asked to.
    timings = [event["timings"] for event in events if "timings" in event]
    if timings:
        generated = sum(each["predicted_n"] for each in timings)
        return Said(outcome, timings[0]["prompt_n"] + timings[0]["cache_n"], timings[0]["cache_n"], generated)
    usage = events[-1]["usage"]
    return Said(outcome, usage["prompt_tokens"], 0, usage["completion_tokens"])


def read_responses(events):
    response = events[-1].get("response", events[-1])
    usage = response["usage"]
    cached = usage["input_tokens_details"]["cached_tokens"]
    return Said(outcome_of(response["status"]), usage["input_tokens"], cached, usage["output_tokens"])


def read_anthropic(events):
    usage = {}
    reasons = []
    for event in events:
        usage |= event.get("message", event).get("usage", {})
        reasons.append(event.get("delta", event).get("stop_reason"))
    cached = usage.get("cache_read_input_tokens", 0)
    return Said(outcome_of(*reasons), usage["input_tokens"] + cached, cached, usage["output_tokens"])


def read_llama(events):
    last = events[-1]
    outcome = outcome_of(last["stop_type"])
    return Said(outcome, last["tokens_evaluated"], last["timings"]["cache_n"], last["tokens_predicted"])


def read_ollama(events):
    last = events[-1]
    return Said(outcome_of(last.get("done_reason")), last["prompt_eval_count"], 0, last.get("eval_count", 0))


def read_embeddings(events):
    return Said("completed", events[0]["usage"]["prompt_tokens"])


def message_output(message):
    return message.get("content") or message.get("tool_calls")


# For each route: the reader of its counts, and what gives the output of one of its events.
ROUTES = {
    "/v1/chat/completions": (
        read_openai,
        lambda event: any(message_output(choice["delta"]) for choice in event["choices"]),
    ),
    "/v1/completions": (read_openai, lambda event: any(choice["text"] for choice in event["choices"])),
    "/v1/responses": (read_responses, lambda event: event["type"] == "response.output_text.delta" and event["delta"]),
    "/v1/messages": (read_anthropic, lambda event: event["type"] == "content_block_delta" and event["delta"]["text"]),
    "/v1/embeddings": (read_embeddings, None),
    "/completion": (read_llama, lambda event: event["content"]),
    "/api/chat": (read_ollama, lambda event: message_output(event["message"])),
    "/api/generate": (read_ollama, lambda event: event["response"]),
    "/api/embed": (read_ollama, None),
}


def said_by(call):
    assert call.status == 200, call.received()
    read, _ = ROUTES[call.ask.path]
    return read(call.events())


def seconds_to_first_output(call):
    _, output_of = ROUTES[call.ask.path]
    return next(seconds for seconds, event in call.timed_events() if output_of(event))
