"""Bytes, back-pressure and ends pass through as they would with no proxy."""

import contextlib
import gzip
import os
import random
import signal
import socket

import pytest

from e2e.proxy.figures import counts, ended, only_ended, open_requests, outcomes, unmeasured
from harness import wait_until
from harness.daemon import is_stopped, private_kib
from harness.proxy import Upstream
from harness.replies import DONE, chat, chunk, completion, head, request, stream_head, streamed, usage, whole

CHAT = "/v1/chat/completions"
GOOD = whole(completion(usage=usage(3, 2)))


def test_each_byte_arrives_before_the_next_is_sent(daemon, proxy):
    call = proxy.open()
    for byte in request(CHAT, {"model": "m"}):
        call.ask(bytes([byte]))
    for byte in streamed([chat("é"), chat("b", "stop", usage=usage(3, 2)), DONE]):
        call.answer(bytes([byte]))
    assert counts(only_ended(daemon)) == (3, 0, 2)


@pytest.mark.parametrize(
    ("reason", "asked", "answered"),
    [
        ("tls", b"\x16\x03\x01\x02\x00", b"\x16\x03\x03"),
        ("http2", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\0\0\0\4\0\0\0\0\0"),
        ("request", b"hello there\r\n", whole(b"", 400)),
        ("request", b"POST /api/chat HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", whole(b"", 400)),
        ("reply", request(CHAT, {"model": "m"}), b"SSH-2.0\r\n"),
        ("reply", request(CHAT, {"model": "m"}), stream_head() + b"not a length\r\n"),
        ("upgrade", request("host:443", method="CONNECT"), b"HTTP/1.1 200 OK\r\n\r\n"),
        (
            "upgrade",
            request("/v1/realtime", method="GET", headers={"Connection": "Upgrade", "Upgrade": "websocket"}),
            head("HTTP/1.1 101 Switching Protocols", {"Connection": "Upgrade", "Upgrade": "websocket"}),
        ),
    ],
)
def test_what_is_not_understood_passes_through_and_is_counted_once(daemon, proxy, reason, asked, answered):
    noise = random.Random(1).randbytes(100_000)
    call = proxy.open().ask(asked).answer(answered).ask(noise).answer(noise)
    call.ask(request(CHAT, {"model": "m"})).answer(GOOD)
    proxy.catch_up()
    assert (unmeasured(daemon), outcomes(daemon), open_requests(daemon)) == ({reason: 1}, {}, [])
    proxy.wait_for_log(f'reason="{reason}"')


@pytest.mark.parametrize(
    ("reason", "reply"),
    [
        ("encoding", whole(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"})),
        ("reply", whole(b"<html>Welcome</html>")),
        ("reply", whole(b'{"choices": [')),
    ],
)
def test_a_body_that_cannot_be_read_is_a_request_with_no_counts(daemon, proxy, reason, reply):
    call = proxy.post().answer(reply).ask(request(CHAT, {"model": "m"})).answer(GOOD)
    proxy.catch_up()
    call.close()
    assert unmeasured(daemon) == {reason: 1}
    assert [(each["outcome"], counts(each)) for each in ended(daemon)] == [
        ("completed", (None, None, None)),
        ("completed", (3, 0, 2)),
    ]


def test_a_malformed_event_costs_only_itself(daemon, proxy):
    proxy.exchange(streamed([chat("a"), b'data: {"choices": ]\n\n', chat("b", "stop", usage=usage(3, 4)), DONE]))
    assert (unmeasured(daemon), counts(only_ended(daemon))) == ({"reply": 1}, (3, 0, 4))


def test_an_offer_to_upgrade_that_is_declined_changes_nothing(daemon, proxy):
    offer = request(CHAT, {"model": "m"}, headers={"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"})
    proxy.open().ask(offer + offer).answer(GOOD + GOOD)
    proxy.catch_up()
    assert (outcomes(daemon), unmeasured(daemon)) == ({"completed": 2}, {})


def test_a_server_may_speak_first(proxy):
    proxy.open().answer(b"220 ready\r\n").ask(b"QUIT\r\n")


def test_requests_beyond_the_pipelines_limit_pass_unmeasured(daemon, proxy):
    proxy.open().ask(request(CHAT, {"model": "m"}) * 1030).answer(GOOD * 1030)
    proxy.catch_up()
    assert (outcomes(daemon), unmeasured(daemon)) == ({"completed": 1024}, {"pipeline": 1})


def test_a_client_that_half_closes_gets_its_reply(daemon, proxy):
    call = proxy.post()
    call.client.shut()
    assert call.server.read_to_end() == b""
    call.answer(GOOD).server.close()
    assert call.client.read_to_end() == b""
    assert only_ended(daemon)["outcome"] == "completed"


def test_a_server_that_half_closes_can_still_be_sent_to(daemon, proxy):
    call = proxy.post().answer(b"HTTP/1.0 200 OK\r\n\r\n" + chat("a") + chat("b", "stop"))
    call.server.shut()
    assert call.client.read_to_end() == b""
    call.ask(b"more")
    found = only_ended(daemon)
    assert (found["outcome"], found["output_tokens"]) == ("completed", 2)


def test_a_clients_reset_reaches_the_server(daemon, proxy):
    call = proxy.post().answer(stream_head()).stream(chat("a"), chat("b"))
    call.client.reset()
    with pytest.raises(ConnectionResetError):
        call.server.read_to_end()
    found = only_ended(daemon)
    assert (found["outcome"], found["output_tokens"], found["tokens_estimated"]) == ("cancelled", 2, True)


def keep_streaming(server):
    def has_broken():
        try:
            server.socket.sendall(chunk(chat("a")))
        except ConnectionError:
            return True
        return False

    wait_until(has_broken)


@pytest.mark.parametrize(
    "react",
    [lambda server: server.close(), keep_streaming, lambda server: server.socket.sendall(b"0\r\n\r\n"), lambda _: None],
    ids=["closes", "goes on", "ends the body", "hangs"],
)
def test_a_client_that_leaves_has_cancelled_whatever_the_server_does(daemon, proxy, react):
    call = proxy.post().answer(stream_head()).stream(chat("a"))
    call.client.close()
    assert call.server.read_to_end() == b""
    react(call.server)
    assert only_ended(daemon)["outcome"] == "cancelled"


def test_a_client_may_leave_once_it_has_seen_the_end(daemon, proxy):
    call = proxy.post().answer(stream_head()).stream(chat("a"), chat(None, "stop"))
    call.client.reset()
    assert only_ended(daemon)["outcome"] == "completed"


def test_an_error_for_a_client_that_has_left_is_a_cancellation(daemon, proxy):
    call = proxy.post()
    wait_until(lambda: open_requests(daemon) and open_requests(daemon)[0]["duration_seconds"] > 0.1)
    call.client.close()
    assert call.server.read_to_end() == b""
    call.server.socket.sendall(whole({"error": "context canceled"}, 500))
    assert only_ended(daemon)["outcome"] == "cancelled"


@pytest.mark.parametrize("how", ["close", "reset"])
def test_a_server_that_dies_in_a_stream_is_an_error_and_the_client_sees_how(daemon, proxy, how):
    call = proxy.post().answer(stream_head()).stream(chat("a"))
    getattr(call.server, how)()
    with pytest.raises(ConnectionResetError) if how == "reset" else contextlib.nullcontext():
        assert call.client.read_to_end() == b""
    assert only_ended(daemon)["outcome"] == "error"


def test_a_reset_that_comes_with_the_last_bytes_is_still_a_reset(daemon, proxy):
    call = proxy.post().answer(b"HTTP/1.0 200 OK\r\n\r\n")
    proxy.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: all(is_stopped(task) for task in os.listdir(f"/proc/{proxy.process.pid}/task")))
    call.server.socket.sendall(b'{"choices":')
    call.server.reset()
    proxy.process.send_signal(signal.SIGCONT)
    assert call.client.read(11) == b'{"choices":'
    with pytest.raises(ConnectionResetError):
        call.client.read_to_end()
    assert only_ended(daemon)["outcome"] == "error"


def test_a_refusal_in_the_middle_of_an_upload_reaches_the_client(daemon, proxy):
    call = proxy.open().ask(head(f"POST {CHAT} HTTP/1.1", {"Content-Length": 1 << 30}))
    call.client.fill(bytes(65536))
    refusal = whole({"error": "too large"}, 413)
    call.server.socket.sendall(refusal)
    call.server.close()
    assert call.client.read(len(refusal)) == refusal
    with pytest.raises(ConnectionResetError):
        call.client.read_to_end()
    assert only_ended(daemon)["outcome"] == "error"
    assert daemon.scrape()("infermeter_requests_refused_total") == 1


def test_a_client_that_does_not_read_holds_the_server_up_and_loses_nothing(daemon, proxy):
    call = proxy.post().answer(stream_head())
    piece = chunk(chat("a" * 20_000))
    sent = call.server.fill(piece)
    proxy.catch_up()
    is_same = call.client.read(len(sent)) == sent
    assert is_same
    call.answer(piece[len(sent) % len(piece) :]).stream(DONE)
    assert only_ended(daemon)["output_tokens"] == len(sent) // len(piece) + 1


def test_a_client_that_resets_while_it_is_held_up_is_noticed(daemon, proxy):
    call = proxy.open().ask(head(f"POST {CHAT} HTTP/1.1", {"Content-Length": 1 << 30}))
    call.client.fill(bytes(65536))
    call.client.reset()
    assert only_ended(daemon)["outcome"] == "cancelled"


@pytest.mark.unsanitized
def test_bodies_of_100_mb_pass_in_bounded_memory_and_are_still_read(daemon, proxy):
    proxy.exchange(GOOD)
    before = private_kib(proxy.process.pid)
    call = proxy.open().ask(request("/v1/embeddings", b'{"input":"' + b"x\\n" * 35_000_000 + b'","model":"big"}'))
    call.answer(whole(b'{"data":[{"embedding":[' + b"-0.0123456," * 9_100_000 + b'1]}],"usage":{"prompt_tokens":7}}'))
    proxy.catch_up()
    assert [(each["model_name"], each["prompt_tokens"]) for each in ended(daemon)] == [("m", 3), ("big", 7)]
    with open(f"/proc/{proxy.process.pid}/status") as status:
        (peak_kib,) = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib < 32 << 10
    assert private_kib(proxy.process.pid) - before < 1024


def test_every_kind_of_end_gives_back_its_descriptors(proxy):
    def descriptors():
        return len(os.listdir(f"/proc/{proxy.process.pid}/fd"))

    held = proxy.post().answer(GOOD)
    proxy.catch_up()
    most = descriptors()
    for first in ("client", "server"):
        for how in ("close", "reset"):
            for _ in range(5):
                call = proxy.post().answer(stream_head()).stream(chat("a"))
                getattr(getattr(call, first), how)()
                call.close()
    held.close()
    wait_until(lambda: descriptors() <= most - 2)


@pytest.fixture
def down(cleanup):
    return Upstream(cleanup)


@pytest.mark.parametrize(
    "asked",
    [
        request(CHAT, {"model": "m"}),
        request(CHAT, {"input": "x" * 3_000_000}),
        head(f"POST {CHAT} HTTP/1.1", {"Content-Length": 9, "Expect": "100-continue"}),
    ],
    ids=["small", "large", "expecting"],
)
def test_a_server_that_is_down_gives_502_and_counts_an_error(daemon, start_proxy, down, asked):
    proxy = start_proxy(to=down)
    client = proxy.connect()
    client.socket.sendall(asked)
    reply_head, _, body = client.read_to_end().decode().partition("\r\n\r\n")
    assert reply_head.startswith("HTTP/1.1 502 Bad Gateway\r\n")
    assert f"Content-Length: {len(body)}\r\n" in reply_head
    assert "cannot reach the server: connection refused" in body
    assert (only_ended(daemon)["outcome"], only_ended(daemon)["model_name"]) == ("error", None)
    scrape = daemon.scrape()
    assert (scrape("infermeter_proxy_unreachable_total"), scrape("infermeter_requests_refused_total")) == (1, 0)
    proxy.wait_for_log(f"cannot reach {down.address}: Connection refused")


def test_with_the_server_down_other_traffic_is_turned_away_and_is_no_request(daemon, start_proxy, down):
    proxy = start_proxy(to=down)
    checker, encrypted = proxy.connect(), proxy.connect()
    checker.socket.sendall(request("/", method="HEAD"))
    encrypted.socket.sendall(b"\x16\x03\x01")
    assert checker.read_to_end().endswith(b"Connection: close\r\n\r\n")
    assert encrypted.read_to_end() == b""
    wait_until(lambda: daemon.scrape()("infermeter_proxy_unreachable_total") == 2)
    assert outcomes(daemon) == {}


def test_a_client_that_connected_while_the_server_was_down_reaches_it_later(daemon, start_proxy, down):
    proxy = start_proxy(to=down)
    client = proxy.connect()
    proxy.wait_for_log("cannot reach")
    down.listen()
    asked = request(CHAT, {"model": "m"})
    client.socket.sendall(asked)
    server = down.accept()
    assert server.read(len(asked)) == asked
    server.pass_to(client, GOOD)
    assert only_ended(daemon)["outcome"] == "completed"
    proxy.wait_for_log("answers again")


@pytest.fixture
def local(down, cleanup, tmp_path):
    down.socket = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    down.socket.bind(f"{tmp_path}/s")
    down.socket.settimeout(30)
    down.address = f"unix:{tmp_path}/s"
    return down


def test_a_unix_socket_whose_queue_is_full_is_waited_for(daemon, start_proxy, local):
    local.socket.listen(0)
    proxy = start_proxy(to=local)
    asked = request(CHAT, {"model": "m"})
    clients = [proxy.connect() for _ in range(3)]
    for client in clients:
        client.socket.sendall(asked)
    wait_until(lambda: len(open_requests(daemon)) == 3)
    for _ in clients:
        server = local.accept()
        assert server.read(len(asked)) == asked
        server.socket.sendall(GOOD)
    assert [client.read(len(GOOD)) for client in clients] == [GOOD] * 3


def test_both_ends_may_be_unix_sockets(daemon, start_proxy, local, tmp_path):
    proxy = start_proxy("--from", f"unix:{tmp_path}/p", to=local.listen())
    proxy.exchange(GOOD)
    assert outcomes(daemon) == {"completed": 1}
    proxy.stop()
    assert not (tmp_path / "p").exists()
