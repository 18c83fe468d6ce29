"""Requests through the real proxy, for the tests of what a user is shown of them. Each has the id that it is given."""

import gzip
import time

from harness.replies import (
    DONE,
    LINES,
    chat,
    completion,
    line,
    ollama,
    ollama_done,
    stream_head,
    streamed,
    timings,
    whole,
)


class Traffic:
    def __init__(self, proxy):
        self.proxy = proxy

    def post(self, id, path="/v1/chat/completions", **body):
        return self.proxy.post(path, {"X-Request-Id": id}, **body)

    def serve(self, id, reply, after_ms=20, **how):
        """The proxy believes no stated time that is longer than the time that has passed."""
        call = self.post(id, **how)
        time.sleep(after_ms / 1000)
        call.answer(reply)
        self.proxy.catch_up()
        call.close()

    def stated(self, id, load_ms=0, queue_ms=0):
        """From Ollama, with a prompt of 12 tokens and an output of 5."""
        total_ms = load_ms + queue_ms + 10
        done = ollama_done(12, 5, load_ms, prefill_ms=4, decode_ms=6, total_duration=total_ms * 10**6)
        self.serve(id, streamed([line(ollama("a")), line(done)], LINES), total_ms, path="/api/chat")

    def uncounted(self, id):
        """A stream of 26 outputs."""
        events = [chat("a", request_id=id)] * 26 + [chat(finish="stop", request_id=id), DONE]
        self.serve(id, streamed(events))

    def compressed(self, id):
        """Nothing of its body is known."""
        self.serve(id, whole(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}))

    def drafted(self, id):
        self.serve(id, whole(completion(request_id=id, timings=timings(12, 9, draft_n=8, draft_n_accepted=6))))

    def refused(self, id):
        self.serve(id, whole({"error": "model not found"}, 404), model="typo")

    def silent(self, id):
        """A stream that stays open after its first output."""
        call = self.post(id).answer(stream_head()).stream(chat("a", request_id=id))
        self.proxy.catch_up()
        return call
