"""The requests that the checks send."""

import json

from e2e.servers.programs import COUNTING, MODEL
from e2e.servers.wire import Ask

TOKENS = 12
# The model answers the first in fewer tokens than that, and not the second.
QUESTIONS = ["What is the capital of France?", "Tell a long story about a lighthouse."]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Gives it", "parameters": CITY}}]


def user_says(text):
    return [{"role": "user", "content": text}]


def chat(text, **more):
    return Ask("/v1/chat/completions", model=MODEL, messages=user_says(text), max_tokens=TOKENS, **more)


def shared_generations(text, stream):
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    common = {"model": MODEL, "stream": stream, "temperature": 0}
    return [
        chat(text, stream=stream, temperature=0, **usage),
        Ask("/v1/completions", prompt=f"Question: {text}\nAnswer: The", max_tokens=TOKENS, **common, **usage),
        Ask("/v1/responses", input=text, max_output_tokens=TOKENS, **common),
        Ask("/v1/messages", messages=user_says(text), max_tokens=TOKENS, **common),
    ]


def llama_generations(text, stream):
    asks = [Ask("/completion", prompt=f"{text} The", n_predict=TOKENS, stream=stream)]
    if stream:
        asks.append(chat(text, stream=True))
        asks.append(chat(text, stream=True, n=2, temperature=1, seed=1))
        asks.append(chat(text, stream=True, n=2, temperature=1, seed=2, stream_options={"include_usage": True}))
    return asks


def ollama_generations(text, stream):
    common = {"model": MODEL, "stream": stream, "options": {"num_predict": TOKENS}}
    return [Ask("/api/chat", messages=user_says(text), **common), Ask("/api/generate", prompt=text, **common)]


def generations(server, stream):
    """For each of the server's routes."""
    own = ollama_generations if server.name == "ollama" else llama_generations
    return [ask for text in QUESTIONS for ask in shared_generations(text, stream) + own(text, stream)]


def with_drafts():
    """llama-server's lookup of n-grams finds drafts where a text repeats itself.

    Its replies state them on these routes, and not on /v1/responses or /v1/messages.
    """
    asks = [Ask("/v1/completions", prompt=COUNTING, max_tokens=TOKENS, stream=True, n=2)]
    for stream in (True, False):
        asks.append(Ask("/completion", prompt=COUNTING, n_predict=TOKENS, stream=stream))
        asks.append(Ask("/v1/completions", prompt=COUNTING, max_tokens=TOKENS, stream=stream))
        asks += [chat(text, stream=stream) for text in QUESTIONS]
    return asks


def embeddings(server):
    paths = ["/v1/embeddings", "/api/embed"] if server.name == "ollama" else ["/v1/embeddings"]
    return [Ask(path, model=MODEL, input=texts) for path in paths for texts in (QUESTIONS, QUESTIONS[0])]


def tool_call(stream):
    """So small a model calls a tool only after some examples."""
    messages = []
    for city in ("Rome", "Oslo", "Lima"):
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        messages += user_says(f"Weather in {city}?")
        messages.append({"role": "assistant", "tool_calls": [{"id": city, "type": "function", "function": function}]})
    messages += user_says("Weather in Paris?")
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    settings = {"max_tokens": 40, "temperature": 0, "stream": stream, **usage}
    return Ask("/v1/chat/completions", model=MODEL, messages=messages, tools=TOOLS, **settings)
