"""A reply in each API, each with a prompt of 12 tokens and 5 generated."""

from harness.replies import (
    DONE,
    LINES,
    chat,
    completion,
    event,
    line,
    ollama,
    ollama_done,
    streamed,
    timings,
    usage,
    whole,
)

CHAT = "/v1/chat/completions"
ROLE = chat(delta={"role": "assistant", "content": ""})
USAGE = event({"id": "chatcmpl-1", "model": "m", "choices": [], "usage": usage(12, 5, 8)})
RESPONSE = {
    "id": "r-1",
    "model": "m",
    "status": "completed",
    "error": None,
    "output": [{"id": "msg_0", "status": "completed", "content": [{"text": "ab"}]}],
    "usage": {"input_tokens": 12, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 8}},
}
INCOMPLETE = {**RESPONSE, "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
ANTHROPIC_PROMPT = {"input_tokens": 1, "cache_read_input_tokens": 8, "cache_creation_input_tokens": 3}
LLAMA_END = {
    "content": "",
    "stop": True,
    "model": "m",
    "stop_type": "limit",
    "generation_settings": {"stop": [], "stream": True},
    "tokens_predicted": 5,
    "tokens_evaluated": 12,
    "timings": timings(4, 5, cached=8),
}


def text_event(text, finish=None, **more):
    return event({"id": "chatcmpl-1", "model": "m", "choices": [{"text": text, "finish_reason": finish}], **more})


def responses_stream(last):
    return streamed(
        event(each)
        for each in [
            {"type": "response.created", "response": {"id": "r-1", "status": "in_progress", "usage": None}},
            {"type": "response.output_item.added", "item": {"id": "msg_0", "type": "message"}},
            {"type": "response.reasoning_summary_text.delta", "delta": "Hm"},
            {"type": "response.output_text.delta", "delta": "a"},
            {"type": "response.output_text.done", "text": "a"},
            {"type": "response.output_item.done", "item": {"type": "function_call", "name": "f"}},
            {"type": f"response.{last['status']}", "response": last},
        ]
    )


ANTHROPIC_STREAM = [
    {
        "type": "message_start",
        "message": {"id": "msg_1", "model": "m", "usage": {**ANTHROPIC_PROMPT, "output_tokens": 1}},
    },
    {"type": "ping"},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm"}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "name": "f", "input": {}}},
    {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
    {"type": "content_block_stop", "index": 1},
    {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 5}},
    {"type": "message_stop"},
]
ANTHROPIC_WHOLE = {
    "id": "msg_1",
    "type": "message",
    "model": "m",
    "content": [{"type": "text", "text": "ab"}],
    "stop_reason": "end_turn",
    "usage": {**ANTHROPIC_PROMPT, "output_tokens": 5},
}

# The route, the reply, and then its id, its outcome, its cached tokens and how many of its events are output.
CASES = {
    "chat": (
        CHAT,
        streamed([ROLE, chat("a"), chat("b"), chat(None, "stop"), USAGE, DONE]),
        "chatcmpl-1",
        "completed",
        8,
        2,
    ),
    "chat whose last token ends it": (
        CHAT,
        streamed([chat("a"), chat("b", "length"), USAGE, DONE]),
        "chatcmpl-1",
        "length",
        8,
        2,
    ),
    "chat from llama-server": (
        CHAT,
        streamed([ROLE, chat("a"), chat(None, "length", timings=timings(4, 5, cached=8)), DONE]),
        *("chatcmpl-1", "length", 8, 1),
    ),
    "chat with reasoning and tools": (
        CHAT,
        streamed(
            [
                chat(delta={"reasoning_content": "Hm"}),
                chat(delta={"reasoning": "Hm", "content": None}),
                chat(delta={"tool_calls": [{"index": 3, "id": "call_1", "function": {"name": "f"}}]}),
                chat(delta={"tool_calls": [{"index": 3, "function": {"arguments": "{}"}}]}),
                chat(delta={"tool_calls": []}, finish="tool_calls"),
                USAGE,
                DONE,
            ]
        ),
        *("chatcmpl-1", "completed", 8, 4),
    ),
    "chat, whole": (CHAT, whole(completion(usage=usage(12, 5, 8))), "chatcmpl-1", "completed", 8, 0),
    "completions from Ollama": (
        "/v1/completions",
        streamed([text_event("a", usage=usage(0, 0)), text_event("", "length", usage=usage(0, 0)), USAGE, DONE]),
        *("chatcmpl-1", "length", 8, 1),
    ),
    "responses": ("/v1/responses", responses_stream(RESPONSE), "r-1", "completed", 8, 2),
    "responses, cut": ("/v1/responses", responses_stream(INCOMPLETE), "r-1", "length", 8, 2),
    "responses, whole": ("/v1/responses", whole(INCOMPLETE), "r-1", "length", 8, 0),
    "messages": ("/v1/messages?beta=true", streamed(map(event, ANTHROPIC_STREAM)), "msg_1", "length", 8, 3),
    "messages, whole": ("/v1/messages", whole(ANTHROPIC_WHOLE), "msg_1", "completed", 8, 0),
    "Ollama's chat": (
        "/api/chat",
        streamed(map(line, [ollama("a"), ollama("b"), ollama_done(12, 5, reason="length")]), LINES),
        *(None, "length", 0, 2),
    ),
    "Ollama's thinking and tools": (
        "/api/chat",
        streamed(
            [
                line({"model": "m", "message": {"content": "", "thinking": "Hm"}, "done": False}),
                line({"model": "m", "message": {"tool_calls": [{"function": {"name": "f", "arguments": {}}}]}}),
                line(ollama_done(12, 5)),
            ],
            "application/json",
        ),
        *(None, "completed", 0, 2),
    ),
    "Ollama's generate": (
        "/api/generate",
        streamed(
            map(line, [{"model": "m", "response": "a", "done": False}, ollama_done(12, 5, context=[1, 2])]), LINES
        ),
        *(None, "completed", 0, 1),
    ),
    "Ollama's chat, whole": ("/api/chat", whole(ollama_done(12, 5, content="ab")), None, "completed", 0, 0),
    "llama-server's completion": (
        "/completion",
        streamed(
            map(event, [{"content": "a", "stop": False, "tokens_predicted": 1, "tokens_evaluated": 12}, LLAMA_END])
        ),
        *(None, "length", 8, 1),
    ),
}
