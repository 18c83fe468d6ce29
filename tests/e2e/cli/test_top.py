"""infermeter top, in a pipe and in a real terminal."""

import json
import re
import subprocess
import unicodedata

import pytest

from harness import BUILD, wait_until
from harness.common import environment
from harness.tool import Terminal, serving

MS = 1_000_000
HOSTILE = "<b>\x1b]0;pwn\x07\x1b[2J\x9b\n\x06\u202e"
SPELLED = r"<b>\u001b]0;pwn\u0007\u001b[2J\u009b\n\u0006\u202e"


@pytest.fixture
def daemon(start_daemon):
    """A slow machine must not add a stall to the frame."""
    return start_daemon("--stall-after", "1h")


@pytest.fixture
def start_terminal(channel, tmp_path, cleanup):
    def start(width=120, height=40, **options):
        terminal = Terminal(channel, tmp_path, width, height, **options)
        cleanup.callback(terminal.close)
        return terminal

    return start


def serve_a_request(producer, phase="decode"):
    """A step of 20 ms, three quarters of it in the phase, and a first token after 250 ms."""
    t = producer.now() - 300 * MS
    producer.begin(0, 10, t)
    producer.output(0, 1, t + 250 * MS)
    producer.end(0, 0, t + 250 * MS)
    producer.step_begin(0, 1, t)
    producer.phase_span(producer.phase(phase), t, t + 15 * MS)
    producer.step_end(0, t + 20 * MS)
    producer.publish(6, 2, 0, 0, 25, 100)
    producer.verify(2, 1)


def columns(line):
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def test_in_a_pipe_it_prints_one_plain_frame_of_every_model(tool, daemon, start_producer):
    for model in ("first", "second"):
        serve_a_request(start_producer(model))
    frame = tool("top", "--url", daemon.url)
    for pattern in (
        r"first token +250 ms +250 ms +250 ms +250 ms",
        r"Where a step goes 20.0 ms a step",
        r"decode +15.0 ms +15.0 ms +75% +━+╸?·+",
        r"requests +6 waiting, 2 running",
        r"KV cache +\S+ +75% peak 75%",
        r"depth 1 +━+ 100%",
        r"depth 2 +·+ +0%",
        r"\d+ +(?:first|second) +(?:active|idle \S+) +basic +0",
    ):
        assert len(re.findall(pattern, frame)) == 2, f"{pattern}\n{frame}"
    assert "\x1b" not in frame
    only = tool("top", "--model", "second")
    assert (only.split()[1], only.count("Latency")) == ("second", 1)
    assert tool("top", env={"LC_ALL": "C"}).isascii()


def test_names_stay_text_and_nothing_passes_the_edge(tool, daemon, start_producer):
    for name in (HOSTILE, "解码e\u0301" * 20):
        producer = start_producer(name, env={"INFERMETER_LABELS": "k=\x1b[31m"})
        serve_a_request(producer, name)
        producer.counter("c", k=name)
    wide = tool("top", env={"COLUMNS": "500"})
    assert wide.count(SPELLED) >= 4
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", wide)
    for width in (1, 7, 24, 41, 80, 107, 165):
        assert max(map(columns, tool("top", env={"COLUMNS": str(width)}).splitlines())) == width


def test_gpus_kernels_and_losses(tool, daemon, producer):
    producer.add(producer.counter("c"), -1)
    snapshot = daemon.snapshot()
    device = {"name": "H100", "up": True, "power_watts": 350, "utilization_ratio": 0.9, "throttled": ["power_cap"]}
    snapshot["gpu"]["devices"] = [device, {"uuid": "GPU-2", "up": False}]
    kernel = {"lane": "decode", "kernel": "gemm", "seconds": 0.5, "launches": 1000}
    snapshot["models"][0]["gpu"] = {"sampled_seconds": 2, "kernels": [kernel]}
    snapshot["models"][0]["energy"] = {"last_60s": {"joules_per_token": 0.125}}
    with serving(json.dumps(snapshot)) as url:
        frame = tool("top", "--url", url, env={"COLUMNS": "80"})
    for pattern in (
        r"0 \(power_cap\) H100 +90% +350 W +- +-",
        r"1 down GPU-2 +- +-",
        r"gemm +25% +500 µs +decode",
        r"J/token\n0 +0.125",
        r"1 record dropped or invalid",
        r"records_invalid +1 bad_value",
    ):
        assert re.search(pattern, frame), frame


def test_a_stall_and_level_off_come_first(tool, start_daemon, start_producer):
    daemon = start_daemon("--stall-after", "50ms")
    start_producer("stuck").publish(1, 1)
    start_producer("quiet", env={"INFERMETER_LEVEL": "off"})
    wait_until(lambda: any(producer["stalled"] for producer in daemon.snapshot()["producers"]))
    _, stall, off, *_ = tool("top", env={"COLUMNS": "200"}).splitlines()
    assert re.match(r'Stalled: model "stuck" \(pid \d+\) has 1 waiting and 1 running', stall)
    assert off.startswith("1 producer at level off")


def test_with_nothing_to_show_it_says_what_to_do(tool, channel, start_daemon):
    assert "does not answer (No such file or directory); see infermeter doctor" in tool("top", status=1)
    daemon = start_daemon()
    assert f"INFERMETER_CHANNEL={channel}" in tool("top")
    assert 'no model named "m"' in tool("top", "--model", "m", status=1)
    elsewhere = {"INFERMETER_LISTEN": f"127.0.0.1:{daemon.port}", "INFERMETER_CHANNEL": f"{channel}-x"}
    assert f"serves channel {channel}, not" in tool("top", env=elsewhere, status=1)
    with serving("", status=502) as url:
        assert "HTTP status 502" in tool("top", "--url", url, status=1)


def test_quantiles_that_are_less_exact_are_marked(tool, daemon, producer):
    start = producer.now() - 1000 * MS
    producer.begin(0, 10, start)
    producer.output(0, 1, start + 250 * MS)
    producer.end(0, 0, start + 300 * MS)
    snapshot = daemon.snapshot()
    assert "~" not in tool("top", env={"COLUMNS": "200"})
    snapshot["models"][0]["requests"]["time_to_first_token"]["last_60s"]["quantile_error_ratio"] = 0.04
    snapshot["losses"]["quantiles_coarsened"] = 1
    with serving(json.dumps(snapshot)) as url:
        frame = tool("top", "--url", url)
    assert "quantiles marked ~ are approximate" in frame
    assert re.search(r"TTFT p99.*\n\S+ +~250 ms", frame)
    assert re.search(r"first token +~250 ms +~250 ms +~250 ms +250 ms", frame)
    assert re.search(r"whole request +300 ms +300 ms", frame)


def test_addresses_as_people_give_them(tool, daemon, tmp_path):
    proxied = {"http_proxy": f"socks5h://localhost{tmp_path}/absent", "no_proxy": "", "NO_PROXY": ""}
    address = f"127.0.0.1:{daemon.port}"
    for url in (address, f"HTTP://{address}/", f"{daemon.url}/metrics?x=1#y", f"http://me:secret@{address}/snapshot/"):
        assert f" {daemon.url} " in tool("top", "--url", url, env=proxied)


def test_a_unix_socket(tool, channel, tmp_path, cleanup):
    command = [BUILD / "infermeterd", "--listen", "unix:s"]
    daemon = subprocess.Popen(command, env=environment(channel), cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    cleanup.enter_context(daemon)
    cleanup.callback(daemon.terminate)
    assert any("listening" in line for line in daemon.stderr)
    assert "No producer is running" in tool("top", "--url", "unix:s")
    assert "No producer is running" in tool("top")


def test_it_updates_follows_resizes_and_takes_keys(start_terminal, daemon, start_producer):
    producer = start_producer("模型-first")
    serve_a_request(producer)
    daemon.snapshot()
    serve_a_request(start_producer(HOSTILE))
    terminal = start_terminal(env={"COLUMNS": "120", "LINES": "40"})
    terminal.run("top", "--interval", "200ms")
    assert "\x1b[36m" in terminal.wait_for(lambda screen: re.search("Latency.*Where a step goes", screen), "-e")
    producer.publish(41, 2)
    terminal.wait_for("41 waiting")

    terminal.resize(50, 12)
    narrow = terminal.wait_for(lambda screen: screen.endswith("scroll\n") and screen.startswith("infermeter  模型"))
    assert (max(map(columns, narrow.splitlines())), "Producers" in narrow) == (50, False)
    terminal.press("End")
    terminal.wait_for("Producers")
    terminal.resize(2, 2)
    terminal.resize(170, 30)
    terminal.wait_for(lambda screen: re.search("Latency.*Where a step goes.*Load", screen))
    terminal.press("Tab")
    terminal.wait_for(f"infermeter  {SPELLED}  2/2")
    assert "pwn" not in terminal.tmux("display", "-p", "#{pane_title}")
    terminal.press("Space")
    terminal.wait_for("paused")


def test_no_color(start_terminal, daemon, producer):
    serve_a_request(producer)
    terminal = start_terminal(env={"NO_COLOR": "1"})
    terminal.run("top")
    assert not re.search(r"\x1b\[(\d+;)*[349][0-8]", terminal.wait_for("Producers", "-e"))


def test_it_outlasts_a_daemon_that_hangs_and_one_that_restarts(start_terminal, start_daemon, producer):
    daemon, terminal = start_daemon(), start_terminal()
    serve_a_request(producer)
    terminal.run("top", "--interval", "200ms")
    terminal.wait_for("first token")
    daemon.kill()
    assert "first token" in terminal.wait_for("These figures are")
    daemon = start_daemon()
    terminal.wait_for(lambda screen: daemon.url in screen and "These figures are" not in screen)
    terminal.press("q")
    wait_until(lambda: terminal.modes() == (False, True))
    daemon.pause()
    terminal.run("top", "--timeout", "1h")
    terminal.wait_for("quit")
    terminal.press("q")
    wait_until(lambda: terminal.modes() == (False, True))


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_the_terminal_is_given_back_on_ctrl_z_and_at_the_end(start_terminal, daemon, key):
    terminal = start_terminal()
    terminal.press("before=$(stty -g)", "Enter")
    terminal.run("top")
    terminal.wait_for("No producer is running")
    assert terminal.modes() == (True, False)
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.modes() == (False, True)
    terminal.resize(60, 20)
    terminal.press('fg; echo "status $? $([ $before = $(stty -g) ] && echo same)"', "Enter")
    terminal.wait_for(lambda screen: screen.endswith("q quit\n") and "No producer" in screen)
    terminal.press(key)
    assert "No producer" not in terminal.wait_for("status 0 same")
    assert terminal.modes() == (False, True)
