"""The history of a daemon that `infermeter run` or `proxy` starts."""

import json
import os
import re
import signal

import pytest

from e2e.cli.running import OPENER, snapshot
from harness import BUILD, wait_until
from harness.replies import completion, whole

GIB = 1 << 30


def history_of(run):
    return snapshot(run.url())["daemon"]["history"]


def completed(history):
    return sum(model["requests"]["outcomes"]["completed"] for model in history["models"])


def completed_at(url):
    with OPENER.open(f"{url}history", timeout=60) as response:
        return completed(json.load(response))


def way_back(said):
    return re.search(r"infermeter: to look back: (.*)\n\Z", said)[1]


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def look_back(start_daemon):
    """Gives the history that a printed command serves, in a shell with these variables."""

    def start(command, env=None):
        daemon = start_daemon(prefix=["sh", "-c", f'exec {command} "$@"'], program="sh", env=env)
        return json.loads(daemon.get("/history"))

    return start


def test_runs_that_follow_at_once_add_to_one_history_and_count_from_0(runs, state_home, channel):
    for requests, in_all in ((3, 3), (2, 5), (1, 6)):
        run = runs.engine("m")
        run.serve(requests)
        assert completed_at(run.url()) == in_all
        history = history_of(run)
        assert (history["path"], history["limit_bytes"]) == (f"{state_home}/infermeter/{channel}.history", GIB)
        assert run.errors().startswith(f"infermeter: history in {state_home}/infermeter\n")
        assert run.summary()[1:] == [
            f"requests {requests} completed",
            f"tokens {10 * requests} prompt, {2 * requests} generated",
            "first token p50 50.0 ms, p99 50.0 ms",
            "inter-token p50 8.00 ms, p99 8.00 ms",
        ]


def test_a_run_that_follows_one_that_shared_a_daemon_finds_the_history_free(runs):
    first, second = runs.engine("m"), runs.engine("n")
    first.serve(1)
    second.serve(2)
    first.summary()
    second.summary()
    third = runs.engine("m")
    assert (completed_at(third.url()), snapshot(third.url())["losses"]["history_faults"]) == (3, 0)
    assert ["to look back" in run.errors() for run in (first, second)] == [False, True]


def test_top_and_doctor_leave_earlier_runs_out(runs, tool):
    first = runs.engine("earlier")
    first.serve(1)
    first.summary()
    runs.engine("later").serve(1)
    for said in (tool("top", "--once"), tool("doctor")):
        assert "earlier" not in said
    assert re.search(r"ok +history +It is on, and takes .* of 1(\.00)? GiB in /", said)


@pytest.mark.parametrize("state", ["", "relative"])
def test_the_summarys_command_shows_the_history_in_the_home(runs, look_back, home, channel, state):
    variables = {"HOME": str(home), "XDG_STATE_HOME": state, "PATH": f"{BUILD}:{os.defpath}"}
    run = runs.engine("m", env=variables)
    run.serve(2)
    run.summary()
    assert "infermeter: history in ~/.local/state/infermeter\n" in run.errors()
    command = way_back(run.errors())
    assert command == f"infermeterd --history-dir ~/.local/state/infermeter --history-size 1G --channel {channel}"
    assert completed(look_back(command, variables)) == 2
    assert (home / ".local/state/infermeter").stat().st_mode & 0o777 == 0o700


def test_explain_and_compare_give_that_command_when_no_daemon_answers(runs, tool):
    run = runs.engine("m")
    run.serve(1)
    gone = run.url()
    run.summary()
    assert way_back(tool("explain", "--url", gone, "--from", "1h ago", status=1)) == way_back(run.errors())
    assert way_back(tool("compare", "--url", gone, "--at", "deploy", status=2)) == way_back(run.errors())


def test_the_command_has_the_users_own_place_and_size_and_a_daemon_that_is_not_on_the_path(runs, look_back, state_home):
    place = state_home / "it's $here"
    run = runs.engine("m", env={"INFERMETER_HISTORY_DIR": str(place), "INFERMETER_HISTORY_SIZE": "1.5Gi"})
    run.serve(1)
    run.summary()
    command = way_back(run.errors())
    assert " --history-size 1536M " in command
    assert completed(look_back(command)) == 1
    assert list(state_home.iterdir()) == [place]


@pytest.mark.parametrize(
    ("variables", "folder"),
    [(["STATE_DIR"], "STATE_DIR"), (["STATE_DIR", "HISTORY_DIR"], "HISTORY_DIR")],
    ids=["state", "both"],
)
def test_the_users_directories_win(runs, state_home, channel, variables, folder):
    state_home.mkdir()
    run = runs.engine("m", env={f"INFERMETER_{name}": str(state_home / name) for name in variables})
    history = history_of(run)
    assert (history["path"], history["limit_bytes"]) == (f"{state_home}/{folder}/{channel}.history", GIB)
    assert f"history in {state_home}/{folder}\n" in run.errors()


@pytest.mark.parametrize(
    ("flags", "size"), [([], "0"), ([], ' "OFF" '), (["--no-history"], ""), (["--no-history"], "2G")]
)
def test_it_can_be_turned_off(runs, state_home, flags, size):
    run = runs.engine("m", before=flags, env={"INFERMETER_HISTORY_SIZE": size})
    run.serve(1)
    assert history_of(run) is None
    assert run.summary()[1] == "requests 1 completed"
    assert "history" not in run.errors() and not state_home.exists()


def assert_measures_with_no_history(run, reason):
    run.serve(1)
    assert history_of(run) is None
    assert run.summary()[1] == "requests 1 completed"
    assert run.errors().startswith(f"infermeter: no history ({reason}); INFERMETER_HISTORY_DIR gives it a place\n")
    assert "losses" not in run.errors() and "look back" not in run.errors()


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("", "there is no HOME"),
        ("relative", "there is no HOME"),
        ("{0}/absent", "{0}/absent: No such file or directory"),
        ("/dev/null", "/dev/null/.local/state/infermeter: Not a directory"),
    ],
)
def test_with_no_home_it_measures_all_the_same(runs, tmp_path, path, reason):
    variables = {"HOME": path.format(tmp_path), "XDG_STATE_HOME": "", "INFERMETER_HISTORY_SIZE": "2G"}
    assert_measures_with_no_history(runs.engine("m", env=variables), reason.format(tmp_path))


def test_a_read_only_home_likewise(runs, home, unshare):
    prefix = [*unshare("--mount"), "sh", "-c", 'mount -t tmpfs -o ro none "$HOME" && exec "$@"', "sh"]
    run = runs.engine("m", prefix=prefix, env={"HOME": str(home), "XDG_STATE_HOME": ""})
    assert_measures_with_no_history(run, f"{home}: Read-only file system")


def test_root_leaves_nothing_in_another_users_home(runs, as_root, home):
    os.chown(home, 61001, 61001)
    run = runs.engine("m", env={"HOME": str(home), "XDG_STATE_HOME": ""})
    assert_measures_with_no_history(run, f"{home} is another user's")
    assert list(home.iterdir()) == []


def test_a_place_that_the_user_chose_and_that_fails_is_told_of(runs, tool):
    run = runs.engine("m", env={"INFERMETER_HISTORY_DIR": "/dev/null/history"})
    run.serve(1)
    problem = wait_until(lambda: history_of(run)["problem"])
    assert "fix: export INFERMETER_HISTORY_DIR=DIR" in tool("doctor", status=1)
    summary = run.summary()
    assert (summary[1], summary[-1]) == ("requests 1 completed", f"history: {problem}")
    assert "look back" not in run.errors()


def test_a_daemon_that_is_started_again_goes_on_with_the_history(runs):
    run = runs.engine("m")
    run.serve(2)
    assert completed_at(run.url()) == 2
    os.kill(runs.daemon(), signal.SIGKILL)
    url = wait_until(lambda: run.urls()[1:])[0]
    run.serve(1)
    assert (completed_at(url), run.errors().count("history in")) == (3, 1)


def test_a_daemon_that_was_there_keeps_its_own_settings(runs, daemon, state_home):
    run = runs.engine("m")
    run.serve(1)
    run.summary()
    assert "history" not in run.errors() and not state_home.exists()


def test_the_proxy_keeps_one_too(start_proxy, look_back, state_home):
    proxy = start_proxy(starts_daemon=True)
    proxy.exchange(whole(completion()))
    proxy.stop()
    assert f"history in {state_home}/infermeter\n" in proxy.log()
    assert completed(look_back(way_back(proxy.log()))) == 1


def test_unless_it_is_told_not_to(start_proxy, state_home):
    proxy = start_proxy("--no-history", starts_daemon=True)
    proxy.exchange(whole(completion()))
    proxy.stop()
    assert "dashboard" in proxy.log() and "history" not in proxy.log() and not state_home.exists()
