"""How `infermeter run` finds, starts, shares and stops a daemon, and what it says at the end."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from urllib.parse import urlsplit

import pytest

from e2e.cli.incidents import Engine
from e2e.cli.running import CANCELLED, daemons_of, has_ended, read, snapshot
from e2e.compat.test_released_daemon import start_released  # noqa: F401
from harness import BUILD, segments, wait_until
from harness.tool import TOOL

ENGINE_USER, SERVICE_USER, SHARED_GROUP = 61001, 61002, 61003


def figures(model, requests):
    """The summary of that many calls of Run.serve."""
    return [
        model,
        f"requests {requests} completed",
        f"tokens {10 * requests} prompt, {2 * requests} generated",
        "first token p50 50.0 ms, p99 50.0 ms",
        "inter-token p50 8.00 ms, p99 8.00 ms",
    ]


def models_at(url):
    return {model["model_name"]: model["generated_tokens"] for model in (snapshot(url) or {"models": []})["models"]}


def test_it_starts_a_daemon_with_the_variables_sums_up_and_stops_it(runs, tmp_path, channel):
    run = runs.engine("m", env={"INFERMETER_LABEL": "site=a", "INFERMETER_STATE_DIR": "state"})
    run.serve(3)
    run.serve(1, CANCELLED)
    run.begin(1, 0, run.now())
    assert models_at(run.url()) == {"m": 8}
    daemon = runs.daemon()
    expected = figures('m{site="a"}', 4)
    expected[1] = "requests 3 completed, 1 cancelled, 1 abandoned"
    assert run.summary() == expected
    assert has_ended(daemon) and (tmp_path / f"state/{channel}.state").exists()
    assert segments(channel) == []


def test_an_unknown_engine_gets_advice_and_not_a_neighbours_figures(runs, daemon, start_producer, channel):
    run = runs.engine()
    start_producer("neighbour").tokens(5)
    advice = "\n".join(run.summary())
    assert advice.startswith("nothing was recorded.") and "neighbour" not in advice
    assert "Ollama, llama-server: have clients go through infermeter proxy" in advice
    for words in ("pip install", "the engine's own Python", "infermeter.h", f"infermeter doctor --channel {channel}"):
        assert words in advice


def test_a_command_that_is_over_in_an_instant_is_summed_up(runs, daemon, producer):
    producer.tokens(1)
    run = runs(BUILD / "tests/driver")
    run.process.stdin.write("1\topen\tbrief%1b[2J\n1\ttokens\t7\n")
    assert run.summary() == [r"brief\u001b[2J", "requests none", "tokens 7 generated"]


def test_losses_are_in_the_summary(runs, daemon):
    run = runs.engine("m", env={"INFERMETER_RING_KB": "4"})
    histogram = run.histogram("h")
    daemon.catch_up()
    daemon.pause()
    run.observe(histogram, 1, times=100_000)
    daemon.resume()
    dropped = daemon.snapshot()["losses"]["records_dropped"]
    assert run.summary()[-1] == f"losses: {dropped:,.0f} records_dropped (ring_full)"


def test_the_users_daemon_is_used_and_left_and_earlier_runs_are_not_counted(runs, daemon):
    first = runs.engine("m")
    first.serve(5)
    assert (first.url(), first.summary()) == (f"{daemon.url}/", figures("m", 5))
    second = runs.engine("m")
    second.serve(2, first_token_ms=200)
    assert second.summary() == [*figures("m", 2)[:3], "first token mean 200 ms", "inter-token mean 8.00 ms"]
    assert daemon.model()["generated_tokens"] == 14


def test_the_summary_names_the_main_delay_unless_it_may_be_an_earlier_runs(runs, daemon):
    first = runs.engine("m")
    Engine(daemon, first).paused("r")
    assert first.summary()[-1] == "main delay pause, 88% of requests' time"
    second = runs.engine("m")
    Engine(daemon, second).serve("r")
    assert "main delay" not in "".join(second.summary())


def test_requests_that_nothing_held_up_have_no_main_delay(runs, daemon):
    run = runs.engine("m")
    Engine(daemon, run).paused("r", ms=10)
    assert run.summary()[-1].startswith("inter-token ")


def test_a_daemon_of_the_first_release_will_do(runs, start_released):  # noqa: F811
    daemon = start_released()
    run = runs.engine("m")
    run.serve(2)
    assert (run.url(), run.summary()) == (f"{daemon.url}/", figures("m", 2))
    assert daemon.snapshot()["daemon"]["version"] == "0.1.0"


@pytest.mark.parametrize("is_loading", [False, True])
def test_the_daemon_stays_for_a_second_server_and_goes_with_it(runs, is_loading):
    labels = {"INFERMETER_LABELS": "server_number=2"}
    first = runs.engine("m")
    second = runs.engine(None if is_loading else "m", env=labels)
    daemon = runs.daemon()
    first.serve(1)
    if not is_loading:
        second.serve(3)
    assert first.summary() == figures("m", 1)
    if is_loading:
        second.open("m")
        second.serve(3)
    assert (second.urls(), runs.daemon()) == ([first.url()], daemon)
    assert second.summary() == figures('m{server_number="2"}', 3)
    wait_until(lambda: has_ended(daemon))


def test_the_daemon_stays_for_a_server_that_no_run_started(runs, start_producer):
    run = runs.engine()
    producer = start_producer("m")
    daemon = runs.daemon()
    run.summary()
    producer.tokens(3)
    assert models_at(run.url()) == {"m": 3}
    wait_until(lambda: os.readlink(f"/proc/{daemon}/fd/2") == "/dev/null")
    producer.kill()
    wait_until(lambda: has_ended(daemon))


def test_an_orphaned_worker_is_the_commands_and_a_model_that_it_shares_says_so(runs, daemon, producer):
    run = runs("sh", "-c", f"exec 3<&0; ({BUILD}/tests/driver <&3 &); exec sleep infinity")
    run.open("m")
    run.serve(1)
    run.process.terminate()
    run.wait()
    assert re.search(r"m in .*, together with another server of that name\n.* 1 completed\n", run.errors())


def test_runs_that_start_together_share_one_daemon(runs):
    group = [runs(BUILD / "tests/driver") for _ in range(4)]
    for number, run in enumerate(group):
        run.open(f"m{number}")
    assert {run.errors_but_history() for run in group} == {f"infermeter: dashboard at {group[0].url()}\n"}
    assert set(models_at(group[0].url())) == {"m0", "m1", "m2", "m3"}
    daemon = runs.daemon()
    for run in group:
        run.process.stdin.close()
    assert [run.wait() for run in group] == [0] * 4
    wait_until(lambda: has_ended(daemon))


@pytest.mark.parametrize("under", ["its own run", "the second run", "a run that found the user's"])
def test_a_daemon_that_dies_is_started_again_at_its_address(runs, cleanup, tmp_path, under):
    # A port that is free for a moment could be taken by another test.
    address = f"unix:{tmp_path}/socket"
    if under == "a run that found the user's":
        users = subprocess.Popen([BUILD / "infermeterd", "--listen", address], env=runs.environment())
        cleanup.callback(users.kill)
        wait_until((tmp_path / "socket").exists)
        run = runs.engine("m")
        users.kill()
        users.wait()
    else:
        run = runs.engine("m", env={"INFERMETER_LISTEN": address})
        if under == "the second run":
            first, run = run, runs.engine("m2")
            first.summary()
        os.kill(runs.daemon(), signal.SIGKILL)
    wait_until(lambda: run.errors().count(f"dashboard on the socket {address}\n") == 2)
    run.serve(2)
    assert run.summary()[1:] == [
        *figures("", 2)[1:],
        "the daemon was restarted meanwhile, and these are the new one's totals",
    ]
    assert "the daemon has ended; starting it again" in run.errors()


@pytest.fixture
def in_own_network(unshare):
    """Words that run a Python script where the default port is nobody else's."""
    script = """
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
"""
    return lambda more="": [
        *unshare("--net"),
        *(sys.executable, "-c", f"{script}{more}\nimport os, sys\nos.execv(sys.argv[1], sys.argv[1:])"),
    ]


def test_the_default_port_is_taken_if_it_is_free(runs, in_own_network):
    run = runs.engine("m", prefix=in_own_network(), env={"INFERMETER_LISTEN": ""})
    assert run.url() == "http://127.0.0.1:9478/"


def test_a_free_port_stands_in_for_the_default_and_outlasts_a_restart(runs, in_own_network):
    occupy = "server = socket.create_server(('127.0.0.1', 9478)); server.set_inheritable(True)"
    run = runs.engine("m", prefix=in_own_network(occupy), env={"INFERMETER_LISTEN": ""})
    assert run.errors_but_history() == f"infermeter: dashboard at {run.url()}\n"
    assert urlsplit(run.url()).port != 9478
    os.kill(runs.daemon(), signal.SIGKILL)
    wait_until(lambda: run.urls() == [run.url()] * 2)


def test_an_address_that_the_user_chose_is_waited_for(runs, tmp_path):
    address = f"unix:{tmp_path}/socket"
    with socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX):
        run = runs.engine("m", env={"INFERMETER_LISTEN": address})
        run.serve(1)
    wait_until(lambda: f"dashboard on the socket {address}\n" in run.errors())
    reason = f"--listen: cannot listen on {address}: Address already in use"
    assert run.errors_but_history().splitlines()[:-1] == [f"infermeter: the daemon cannot start: {reason}"]
    assert run.summary() == figures("m", 1)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("MAX_SERIES", "many", 'INFERMETER_MAX_SERIES takes a whole number from 1 to 2147483647, not "many"'),
        ("LISTEN", "\x1b[2J", r'0.0.0.0:9478, not "\u001b[2J"'),
        ("TOKEN_FILE", "absent", "--token-file: cannot use absent: No such file or directory"),
        ("CHANNEL", "a/b", 'dashes or underscores, not "a/b"'),
    ],
)
def test_with_a_bad_setting_the_command_runs_all_the_same(runs, variable, value, words):
    run = runs("sh", "-c", "echo ran; exit 6", env={f"INFERMETER_{variable}": value})
    assert (run.line(), run.wait()) == ("ran", 6)
    line = run.errors().splitlines()[0]
    assert line.startswith("infermeter: the daemon cannot start: ") and line.endswith(words)


@pytest.fixture
def lone_tool(tmp_path):
    """A copy with no daemon beside it."""
    (tmp_path / "bin").mkdir()
    subprocess.run(["cp", TOOL, tmp_path / "bin"], check=True)
    return tmp_path / "bin/infermeter"


def test_the_daemon_is_looked_for_on_the_path(runs, lone_tool):
    run = runs.engine("m", program=lone_tool, env={"PATH": "/absent"})
    assert run.summary() == [
        "the daemon cannot start: infermeterd is neither beside this program nor on PATH",
        "no summary: no daemon is running",
    ]
    run = runs.engine("n", program=lone_tool, env={"PATH": f"/absent:{BUILD}"})
    run.serve(1)
    assert run.summary() == figures("n", 1)


def test_a_daemon_that_keeps_failing_is_tried_ever_less_often_and_reported_once(runs, lone_tool, tmp_path):
    stand_in = lone_tool.with_name("infermeterd")
    stand_in.write_text("#!/bin/sh\necho >> starts\necho 'libuv.so.1: not found' >&2\nexit 127\n")
    stand_in.chmod(0o755)
    began = time.monotonic()
    run = runs.engine(program=lone_tool, env={"PATH": str(BUILD)})
    wait_until(lambda: len(read(tmp_path / "starts")) >= 4)
    assert time.monotonic() - began >= 0.25 + 0.5 + 1
    assert run.errors() == "infermeter: the daemon cannot start: libuv.so.1: not found\n"


def test_a_token_and_tls_do_not_cost_the_summary(runs, tmp_path):
    (tmp_path / "token").write_text("0123456789abcdef0123456789abcdef\n")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    secrets = {"INFERMETER_TLS_CERT": "cert", "INFERMETER_TLS_KEY": "key"}
    run = runs.engine("m", before=["--token-file", "token"], env=secrets)
    run.serve(1)
    stranger = runs.engine("n", env={"INFERMETER_CA_FILE": "cert"})
    assert stranger.summary() == [f"no summary: {run.url()[:-1]} needs a token: see --token-file"]
    assert run.url().startswith("https://") and run.summary()[:5] == figures("m", 1)


def test_the_daemon_lingers_for_a_last_scrape(runs):
    run = runs.engine("m", env={"INFERMETER_LINGER": "1s"})
    run.serve(1)
    began = time.monotonic()
    assert run.summary() == figures("m", 1)
    assert time.monotonic() - began > 0.5 and not daemons_of(runs.channel)


def test_as_pid_1_it_knows_its_own_producers(runs, unshare):
    run = runs.engine("m", prefix=unshare("--pid", "--fork", "--kill-child", "--mount-proc"))
    run.serve(2)
    assert run.summary() == figures("m", 2)


@pytest.mark.parametrize("is_released", [False, True])
def test_a_daemon_in_another_container_is_used_if_it_can_read_us(runs, unshare, request, is_released):
    daemon = request.getfixturevalue("start_released" if is_released else "start_daemon")()
    container = unshare("--pid", "--fork", "--kill-child", "--mount-proc")
    run = runs.engine("m", prefix=container, env={"INFERMETER_LISTEN": f"127.0.0.1:{daemon.port}"})
    run.serve(2)
    assert (run.url(), run.summary()) == (f"{daemon.url}/", figures("m", 2))
    assert daemon.model()["generated_tokens"] == 4


@pytest.fixture
def as_engine_user(as_root, cleanup):
    """Options for a run by a user to whom the checkout may be closed."""
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    os.chmod(folder, 0o755)
    programs = [TOOL, BUILD / "infermeterd", BUILD / "tests/driver"]
    subprocess.run(["cp", *programs, folder], check=True)
    user = dict(user=ENGINE_USER, group=ENGINE_USER, cwd=folder)
    return lambda groups: dict(program=f"{folder}/infermeter", driver="./driver", extra_groups=groups, **user)


@pytest.mark.parametrize("service_user", [SERVICE_USER, 0])
def test_a_service_that_cannot_read_us_is_left_for_a_channel_of_our_own(
    runs, start_daemon, become, as_engine_user, channel, service_user
):
    service = start_daemon(**become(service_user, "infermeterd", [SHARED_GROUP]))
    settings = {"INFERMETER_GROUP": str(SHARED_GROUP), "INFERMETER_LISTEN": f"127.0.0.1:{service.port}"}
    run = runs.engine("m", env=settings, **as_engine_user([]))
    run.serve(2)
    own = f"{channel}-uid{ENGINE_USER}"
    assert f"channel {channel} cannot read this user's segments, so the channel is {own}\n" in run.errors()
    assert snapshot(run.url())["daemon"]["channel"] == own
    assert run.summary() == figures("m", 2)
    seen = service.snapshot()
    assert (seen["models"], seen["losses"]["segments_rejected"], segments(channel)) == ([], 0, [])


def test_a_service_that_can_read_us_is_used_and_never_replaced(runs, start_daemon, become, as_engine_user):
    options = become(SERVICE_USER, "infermeterd", [SHARED_GROUP])
    service = start_daemon(**options)
    settings = {"INFERMETER_GROUP": str(SHARED_GROUP), "INFERMETER_LISTEN": f"127.0.0.1:{service.port}"}
    first, second = (runs.engine(model, env=settings, **as_engine_user([SHARED_GROUP])) for model in "mn")
    first.serve(2)
    assert (first.url(), first.summary()) == (f"{service.url}/", figures("m", 2))
    service.stop()
    wait_until(lambda: "the daemon has ended; records wait until it is back" in second.errors())
    second.tokens(3)
    assert models_at(f"{start_daemon(**options).url}/")["n"] == 3
