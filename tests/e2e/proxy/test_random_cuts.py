"""However a conversation is framed and cut, it arrives identical and gives the same counts."""

import collections
import itertools
import json
import random

import pytest

from e2e.proxy.cases import CASES
from e2e.proxy.figures import counts, ended, unmeasured
from harness import replies

Turn = collections.namedtuple("Turn", "head body interim reply expected")

WORDS = ["é", "🦙", '\\"', "\\\\", "\\n\\n", "data: [DONE]", "}]", "0\\r\\n\\r\\n", "HTTP/1.1 200 OK"]


def cut(rng, data, most):
    places = sorted(rng.sample(range(1, len(data)), min(rng.randint(0, most), len(data) - 1))) if data else []
    return [data[start:end] for start, end in itertools.pairwise([0, *places, len(data)]) if end > start]


def body_of(reply):
    """Its content type, and its body without any chunks."""
    head, _, rest = reply.partition(b"\r\n\r\n")
    content_type = head.split(b"Content-Type: ")[1].split(b"\r\n")[0].decode()
    if b"chunked" not in head:
        return content_type, rest
    body = b""
    while size := int(rest.partition(b"\r\n")[0], 16):
        rest = rest.partition(b"\r\n")[2]
        body, rest = body + rest[:size], rest[size + 2 :]
    return content_type, body


def respell(rng, content_type, body):
    """The same events with other outputs, line ends and padding."""
    body = body.replace(b'"a"', f'"{"".join(rng.choices(WORDS, k=3))}"'.encode())
    if content_type != replies.EVENTS:
        is_one_value = b"\n" not in body
        body = json.dumps(json.loads(body), indent=rng.choice([None, 1])).encode() if is_one_value else body
        return body.replace(b"\n", rng.choice([b"\n", b"\r\n"]))
    body = body.replace(b"\n\n", rng.choice([b"\n\n", b"\n\n: ping\n\n", b"\nid: 7\nretry: 1\n\n\n"]))
    body = body.replace(b', "', rng.choice([b',"', b',\ndata: "']))
    body = body.replace(b"\ndata: ", rng.choice([b"\ndata: ", b"\ndata:"]))
    return rng.choice([b"", b"\xef\xbb\xbf"]) + body.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"]))


def frame(rng, body, may_end_by_closing=False):
    """The headers that frame it, and its bytes."""
    if may_end_by_closing and rng.random() < 0.5:
        return {"Connection": "close"}, body
    if rng.random() < 0.4:
        return {rng.choice(["Content-Length", "content-length"]): len(body)}, body
    sizes = rng.choice([b"%x", b"%X", b"0%x;name=value"])
    chunks = b"".join(sizes % len(piece) + b"\r\n" + piece + b"\r\n" for piece in cut(rng, body, 20))
    return {"Transfer-Encoding": "chunked"}, chunks + rng.choice([b"0\r\n\r\n", b"0\r\nX-Sum: 1\r\n\r\n"])


def inference(rng, is_last):
    path, reply, request_id, outcome, cached, outputs = CASES[rng.choice(list(CASES))]
    prompt = "".join(rng.choices(WORDS, k=rng.choice([1, 5000])))
    fields, body = frame(rng, f'{{"messages":[{{"content":"{prompt}"}}],"model":"m"}}'.encode())
    expects = rng.random() < 0.3
    head = replies.head(
        f"POST {path} HTTP/1.1", {**fields, "X-Empty": "", **({"Expect": "100-continue"} if expects else {})}
    )
    content_type, events = body_of(reply)
    fields, events = frame(rng, respell(rng, content_type, events), is_last)
    reply = replies.head("HTTP/1.1 200 OK", {"Content-Type": content_type, **fields}) + events
    early = rng.choice([b"", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"])
    interim = b"HTTP/1.1 100 Continue\r\n\r\n" if expects else b""
    return Turn(head, body, interim, early + reply, (request_id, outcome, (12, cached, 5), outputs))


def other(rng):
    method, status, body = rng.choice(
        [("GET", 200, b"{}"), ("HEAD", 200, b""), ("GET", 304, b""), ("DELETE", 204, b"")]
    )
    reply = replies.head(f"HTTP/1.1 {status} Status", {"Content-Length": 2}) + body
    return Turn(replies.head(f"{method} /v1/models HTTP/1.1", {"Host": "h"}), b"", b"", reply, None)


def converse(rng, call, turns):
    """Each piece has come out before the next goes in, so the proxy reads exactly these pieces."""

    def send(pass_on, data):
        for piece in cut(rng, data, rng.choice([0, 5, 200])):
            pass_on(piece)

    if rng.random() < 0.5:
        send(call.ask, b"".join(turn.head + turn.body for turn in turns))
        send(call.answer, b"".join(turn.interim + turn.reply for turn in turns))
    else:
        for turn in turns:
            send(call.ask, turn.head)
            send(call.answer, turn.interim)
            send(call.ask, turn.body)
            send(call.answer, turn.reply)
    call.server.shut()
    assert call.client.read_to_end() == b""
    call.close()


@pytest.mark.parametrize("seed", range(6))
def test_any_framing_and_any_cuts_give_the_same_bytes_and_counts(daemon, proxy, seed):
    rng = random.Random(seed)
    expected = []
    for _ in range(12):
        turns = [inference(rng, False) if rng.random() < 0.7 else other(rng) for _ in range(rng.randint(0, 4))]
        turns.append(inference(rng, True))
        converse(rng, proxy.open(), turns)
        expected += [turn.expected for turn in turns if turn.expected]
    proxy.catch_up()

    found = [(each["id"], each["outcome"], counts(each)) for each in ended(daemon)]
    assert collections.Counter(found) == collections.Counter(each[:3] for each in expected)
    scrape = daemon.scrape()
    assert scrape("infermeter_generated_tokens_total", model_name="m") == 5 * len(expected)
    assert scrape("infermeter_time_to_first_token_seconds_count") == sum(outputs > 0 for *_, outputs in expected)
    assert scrape("infermeter_output_gap_seconds_count") == sum(max(outputs - 1, 0) for *_, outputs in expected)
    assert (unmeasured(daemon), scrape("infermeter_estimated_tokens_total"), scrape.ledger()[1:]) == ({}, 0, (0, 0))
