"""Starting and stopping the proxy, its flags, and what it leaves behind."""

import json
import os
import re
import signal
import socket
import urllib.request

import pytest

from e2e.proxy.figures import only_ended, outcomes
from harness import segments, wait_until
from harness.replies import DONE, LAST_CHUNK, chat, completion, request, stream_head, streamed, usage, whole
from harness.tool import Tool


def is_refused(proxy):
    try:
        proxy.connect()
    except ConnectionError:
        return True
    return False


def test_it_starts_a_daemon_which_ends_with_it(start_proxy, channel):
    proxy = start_proxy(starts_daemon=True, env={"INFERMETER_LISTEN": "127.0.0.1:0"})
    url = re.search(r"dashboard at (\S+)", proxy.log())[1]
    proxy.exchange(whole(completion(usage=usage(3, 2))))
    with urllib.request.urlopen(f"{url}snapshot") as reply:
        (model,) = json.load(reply)["models"]
    assert (model["model_name"], model["generated_tokens"], model["proxied"]) == ("m", 2, True)
    assert proxy.address.startswith("127.0.0.1:")
    proxy.stop()
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(url)
    assert segments(channel) == []


def test_it_uses_a_daemon_that_is_there(daemon, start_proxy):
    proxy = start_proxy(starts_daemon=True)
    proxy.wait_for_log(f"dashboard at {daemon.url}/")
    proxy.exchange(whole(completion()))
    proxy.stop()
    assert outcomes(daemon) == {"completed": 1}


def test_a_daemon_that_cannot_start_stops_no_traffic(start_proxy, start_daemon):
    proxy = start_proxy(starts_daemon=True, env={"INFERMETER_STALL_AFTER": "soon"})
    proxy.wait_for_log("the daemon cannot start")
    proxy.exchange(whole(completion()))
    assert outcomes(start_daemon()) == {"completed": 1}


def test_totals_survive_a_full_ring(start_proxy, start_daemon):
    proxy = start_proxy(env={"INFERMETER_RING_KB": "4"})
    for _ in range(3):
        proxy.exchange(streamed([chat("a") * 200, chat(None, "stop", usage=usage(7, 201, 5)), DONE]))
    proxy.exchange(streamed([chat("a") * 3, DONE]))
    scrape = start_daemon().scrape()
    totals = [
        "requests",
        "generated_tokens",
        "finished_output_tokens",
        "prompt_tokens",
        "cached_prompt_tokens",
        "estimated_tokens",
    ]
    assert [scrape(f"infermeter_{total}_total") for total in totals] == [4, 606, 606, 21, 15, 3]
    assert scrape("infermeter_records_dropped_total") > 0


def test_at_level_off_it_only_relays(daemon, proxy, channel, tmp_path):
    call = proxy.post().answer(stream_head()).stream(chat("a"))
    proxy.catch_up()
    Tool(channel, tmp_path)("level", "off")
    call.stream(chat("b", "stop", usage=usage(3, 2)), DONE)
    proxy.exchange(whole(completion(usage=usage(3, 2))))
    proxy.exchange(whole(completion("new", usage=usage(3, 2))), model="new")
    scrape = daemon.scrape()
    assert (outcomes(daemon), scrape("infermeter_prompt_tokens_total")) == ({"completed": 1}, 0)


def test_sigterm_lets_open_requests_finish(daemon, start_proxy):
    proxy = start_proxy("--stop-timeout", "1m")
    idle = proxy.post().answer(whole(completion()))
    busy = proxy.post().answer(stream_head()).stream(chat("a"))
    proxy.process.terminate()
    assert idle.client.read_to_end() == b""
    assert is_refused(proxy)
    busy.stream(chat("b", "stop"), DONE).answer(LAST_CHUNK)
    assert proxy.process.wait(timeout=30) == 0
    assert outcomes(daemon) == {"completed": 2}


@pytest.mark.parametrize(
    ("timeout", "number"), [("1m", signal.SIGINT), ("50ms", signal.SIGTERM), ("1m", signal.SIGKILL)]
)
def test_a_request_that_is_cut_by_its_end_is_abandoned(daemon, start_proxy, timeout, number):
    proxy = start_proxy("--stop-timeout", timeout)
    call = proxy.post().answer(stream_head()).stream(chat("a"))
    proxy.catch_up()
    proxy.process.send_signal(number)
    assert proxy.process.wait(timeout=30) == (-number if number == signal.SIGKILL else 0)
    for end in (call.client, call.server):
        with pytest.raises(ConnectionResetError):
            end.read_to_end()
    assert only_ended(daemon)["outcome"] == "abandoned"


def test_running_out_of_descriptors_turns_away_only_the_newcomers(daemon, start_proxy):
    proxy = start_proxy(prefix=["prlimit", "--nofile=40"])
    call = proxy.post()
    newcomers = [proxy.connect() for _ in range(40)]
    assert newcomers[-1].read_to_end() == b""
    call.answer(whole(completion()))
    found = only_ended(daemon)
    assert (found["outcome"], found["model_name"]) == ("completed", None)

    for newcomer in newcomers:
        newcomer.reset()
    wait_until(lambda: len(os.listdir(f"/proc/{proxy.process.pid}/fd")) < 25)
    call.ask(request("/v1/completions", {"model": "m"})).answer(whole(completion()))
    wait_until(lambda: daemon.scrape()("infermeter_requests_total", model_name="m") == 1)


def test_no_prompt_output_or_credential_is_kept_or_logged(start_daemon, start_proxy, channel, tmp_path):
    proxy = start_proxy()
    headers = {"Authorization": "Bearer SECRET", "X-Api-Key": "SECRET", "Cookie": "SECRET"}
    tool_call = {"tool_calls": [{"id": "SECRET", "function": {"name": "SECRET", "arguments": '{"model":"SECRET"}'}}]}
    for reply in [
        streamed([chat("SECRET"), chat(delta=tool_call), b"data: SECRET\n\n", chat(None, "stop"), DONE]),
        whole({"error": {"message": "SECRET"}}, 401),
        b"SECRET",
    ]:
        proxy.exchange(reply, "/v1/chat/completions?key=SECRET", headers, prompt="SECRET", metadata={"model": "SECRET"})
    kept = [path.open("rb").read(66 << 20) for path in segments(channel)]
    assert any(b"chatcmpl-1" in each for each in kept)
    daemon = start_daemon("--log-level", "debug", "--state-dir", tmp_path / "state")
    kept += [daemon.get(route).encode() for route in ("/metrics", "/snapshot", "/requests", "/trace")]
    proxy.stop()
    daemon.stop()
    kept += [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"SECRET" in each for each in kept)


@pytest.mark.parametrize("spelling", ["{port}", ":{port}", "localhost:{port}", "HTTP://127.0.0.1:{port}/"])
def test_an_address_may_be_written_as_people_do(start_proxy, upstream, spelling):
    upstream.address = spelling.format(port=upstream.address.partition(":")[2])
    start_proxy().open().ask(request("/")).answer(whole(b""))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "proxy needs --from and --to"),
        (["--from", "0"], "proxy needs --to"),
        (["--from", "0", "--to", "https://localhost:1"], "plain HTTP"),
        (["--from", "0", "--to", "http://localhost:1/v1"], "no path"),
        (["--from", "0", "--to", "localhost"], "HOST:PORT"),
        (["--from", "70000", "--to", "1"], "HOST:PORT"),
        (["--from", "0", "--to", "1", "--max-named-models", "0"], "--max-named-models"),
    ],
)
def test_a_bad_flag_is_named(channel, tmp_path, flags, message):
    assert message in Tool(channel, tmp_path)("proxy", *flags, status=2)


def test_it_will_not_relay_to_itself_or_take_a_port_that_is_in_use(channel, tmp_path, upstream):
    tool = Tool(channel, tmp_path)
    said = tool("proxy", "--from", upstream.address, "--to", f"unix:{tmp_path}/s", status=1)
    assert f"--from: cannot listen on {upstream.address}: Address already in use" in said
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        for to in (port, f"localhost:{port}", f"0.0.0.0:{port}"):
            assert "the proxy's own address" in tool("proxy", "--from", port, "--to", to, status=2)
    assert "the proxy's own address" in tool("proxy", "--from", "unix:s", "--to", f"unix:{tmp_path}/s", status=2)


def test_listening_beyond_loopback_is_said(start_proxy, unshare):
    proxy = start_proxy("--from", "0.0.0.0:0", prefix=unshare("--net"))
    wait_until(lambda: "other hosts can reach the server" in proxy.log())


def test_a_name_is_looked_up_again_when_its_server_has_moved(start_proxy, upstream, unshare, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.2 moving.test\n")
    upstream.address = upstream.address.replace("127.0.0.1", "moving.test")
    script = f'mount --bind {hosts} /etc/hosts && exec "$@"'
    proxy = start_proxy(prefix=[*unshare("--mount"), "sh", "-c", script, "sh"])
    with hosts.open("r+") as in_place:
        in_place.write("127.0.0.1")
    proxy.connect()
    proxy.wait_for_log("cannot reach moving.test")
    wait_until(lambda: proxy.connect() and "answers again" in proxy.log())
