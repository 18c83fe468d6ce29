"""HTTP messages and the events of each API, in the shapes that real servers send."""

import json

EVENTS = "text/event-stream"
LINES = "application/x-ndjson"
LAST_CHUNK = b"0\r\n\r\n"
DONE = b"data: [DONE]\n\n"


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def head(first_line, headers):
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def request(path, body=b"", method="POST", headers=None):
    body = encoded(body)
    return (
        head(f"{method} {path} HTTP/1.1", {"Host": "localhost", "Content-Length": len(body), **(headers or {})}) + body
    )


def whole(body, status=200, headers=None):
    """A reply that is not streamed."""
    body = encoded(body)
    fields = {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}
    return head(f"HTTP/1.1 {status} Status", fields) + body


def stream_head(content_type=EVENTS):
    return head("HTTP/1.1 200 OK", {"Content-Type": content_type, "Transfer-Encoding": "chunked"})


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def streamed(pieces, content_type=EVENTS):
    return stream_head(content_type) + b"".join(map(chunk, pieces)) + LAST_CHUNK


def event(value):
    """A server-sent event, named by its type if it has one."""
    name = f"event: {value['type']}\n" if "type" in value else ""
    return f"{name}data: {json.dumps(value)}\n\n".encode()


def line(value):
    return encoded(value) + b"\n"


def chat(content=None, finish=None, index=0, delta=None, model="m", request_id="chatcmpl-1", **more):
    """An event of OpenAI's chat stream. As from llama-server, the model comes after the choices."""
    delta = {"content": content} if delta is None else delta
    choices = [{"finish_reason": finish, "index": index, "delta": delta}]
    return event({"choices": choices, "id": request_id, "model": model, "object": "chat.completion.chunk", **more})


def usage(prompt, output, cached=0):
    return {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}


def timings(computed, output, cached=0, prefill_ms=0.0, decode_ms=0.0, **more):
    counts = {"cache_n": cached, "prompt_n": computed, "predicted_n": output}
    return {**counts, "prompt_ms": prefill_ms, "predicted_ms": decode_ms, **more}


def completion(model="m", request_id="chatcmpl-1", finish="stop", **more):
    """OpenAI's chat reply when it is not streamed."""
    choices = [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": finish}]
    return {"id": request_id, "model": model, "choices": choices, **more}


def ollama(content, model="m"):
    return {"model": model, "message": {"role": "assistant", "content": content}, "done": False}


def ollama_done(prompt, output, load_ms=0, prefill_ms=0, decode_ms=0, reason="stop", content="", model="m", **more):
    times = {"load_duration": load_ms, "prompt_eval_duration": prefill_ms, "eval_duration": decode_ms}
    stated = {key: int(ms * 1e6) for key, ms in times.items() if ms}
    counts = {"prompt_eval_count": prompt, "eval_count": output}
    return {**ollama(content, model), "done": True, "done_reason": reason, **counts, **stated, **more}
