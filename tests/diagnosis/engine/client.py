"""Streams completions, and times them by the harness's own clock."""

import contextlib
import json
import threading
import time


class Request(threading.Thread):
    """Sent as it is made. Its reply is read on a thread."""

    def __init__(self, server, ask):
        super().__init__(daemon=True)
        self.ask = ask
        self.id = self.usage = self.first_token_at = self.ended_at = None
        self.has_begun = threading.Event()
        body = {
            "prompt": ask.prompt,
            "max_tokens": ask.output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        self.connection = server.connect()
        self.sent_at = time.monotonic()
        self.connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
        self.start()

    def run(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.has_begun.set)
            stack.callback(self.connection.close)
            for line in self.connection.getresponse():
                if line.startswith(b"data: {"):
                    self.read_event(json.loads(line.removeprefix(b"data: ")))
            self.ended_at = time.monotonic()

    def read_event(self, event):
        self.id = event["id"]
        self.usage = event.get("usage") or self.usage
        if self.first_token_at is None and any(choice["text"] for choice in event["choices"]):
            self.first_token_at = time.monotonic()
            self.has_begun.set()

    def finish(self):
        """A reply of another size would be no match for its twin."""
        self.join()
        assert self.ended_at and self.usage, f"no whole reply to {self.ask}"
        sizes = self.usage["prompt_tokens"], self.usage["completion_tokens"]
        assert sizes == (self.ask.prompt_tokens, self.ask.output_tokens), (self.ask, self.usage)

    @property
    def duration(self):
        return self.ended_at - self.sent_at


def send(server, asks):
    requests = []
    for ask in asks:
        time.sleep(ask.delay)
        requests.append(Request(server, ask))
    return requests


def wait_for_first_tokens(requests):
    for request in requests:
        request.has_begun.wait()


def finish(requests):
    for request in requests:
        request.finish()
    return requests
