"""infermeter explain --from and --to, with a real daemon's history. typed_time_test.c has the forms of a time."""

import datetime
import json
import time

import pytest

from e2e.cli.comparing import finish, leave_open, next_second
from e2e.cli.test_top_engines import expect
from e2e.explain.scripted import ERROR, Engine

TOKYO = datetime.timezone(datetime.timedelta(hours=9))


@pytest.fixture
def start_keeper(start_daemon, tmp_path):
    return lambda: start_daemon("--history-dir", tmp_path, "--history-size", "16M", "--stall-after", "1h")


def in_tokyo(seconds, form):
    return datetime.datetime.fromtimestamp(seconds, TOKYO).strftime(form)


def paused(engine, name):
    engine.start(name)
    engine.pause("gc", 500)
    engine.finish(name)


def test_a_span_and_its_incidents_after_a_restart(start_keeper, start_producer, tool):
    daemon, start = start_keeper(), int(time.time()) - 30
    engine = Engine(start_producer("gone"), seconds_ago=20)
    paused(engine, "slow")
    leave_open(engine.producer, 1)
    daemon.catch_up()
    engine.producer.kill()
    daemon.catch_up()
    end = next_second()
    daemon.stop()
    start_keeper()
    Engine(start_producer("later"), seconds_ago=0).serve("new")
    span = ("--from", in_tokyo(start, "%H:%M:%S"), "--to", in_tokyo(end, "%H:%M:%S"))
    report = tool("explain", *span, env={"TZ": "JST-9"})
    expect(
        report,
        rf"^Requests from {in_tokyo(start, '%F %T')} to .*{in_tokyo(end, '%T')} JST\.\n",
        r"\ngone\n2 requests took .*\n\n1\. pause (.*\n)+ +see: .* slow\n",
        r"\nIncidents\n(\d\d:\d\d:\d\d.*\n){3}$",
    )
    assert "later" not in report
    answer = json.loads(tool("explain", *span, "--json", env={"TZ": "JST-9"}))
    assert (answer["from_unix_seconds"], answer["to_unix_seconds"]) == (start, end)
    assert sorted(incident["kind"] for incident in answer["incidents"]) == ["daemon_started", "died", "started"]
    assert "It lost 500 ms" in tool("explain", "slow")
    expect(tool("explain", "slow", "--from", "5 minutes ago"), r"^Requests from ", "It lost 500 ms", "\nIncidents\n")
    assert "no request in this span has the id slow" in tool("explain", "slow", "--from", end, status=1)
    recent = tool("explain")
    assert "1 request took" in recent and "gone" not in recent and "give --from and --to" in recent
    assert "\ngone\n" in tool("explain", "--last", "5m")


def test_a_time_that_is_not_of_today_has_its_date(start_keeper, producer, tool):
    start_keeper()
    Engine(producer, seconds_ago=50).serve("r")
    now = int(time.time())
    # In this zone, midnight was 20 s ago.
    offset = (now - 20) % 86400
    zone = f"TST+{offset // 3600}:{offset // 60 % 60}:{offset % 60}"
    yesterday = time.strftime("%F", time.gmtime(now - 50 - offset))
    assert f" on {yesterday} with a prompt" in tool("explain", "r", "--from", "23:59", env={"TZ": zone})


def test_a_span_before_what_is_kept(start_keeper, producer, tool):
    start_keeper()
    finish(producer, 1)
    expect(
        tool("explain", "--from", "2020-01-01", "--to", "03:00", env={"TZ": "UTC0"}),
        r"^Requests from 2020-01-01 00:00:00 to 03:00:00 UTC\.\nThis span lies before what is kept, which goes back to",
        r"\nNo requests were found in this span\.\n\nIncidents\nThere were none\.\n$",
    )
    expect(tool("explain", "--from", "2h ago"), r"\nNothing is kept from before 20.*\n\nm\n1 request took")
    assert "2020-01-01 02:00:00 to 03:00:00" in tool("explain", "--to", "2020-01-01 03:00")
    assert "2020-01-01 02:55:00 to 03:00:00" in tool("explain", "--to", "2020-01-01 03:00", "--last", "5m")


def test_with_history_off_and_only_the_failed_left(daemon, producer, tool):
    engine = Engine(producer, seconds_ago=30)
    engine.serve("failed", outcome=ERROR)
    for _ in range(30):
        finish(producer, 1000, ms=1)
        daemon.catch_up()
    expect(
        tool("explain", "--from", "1m ago"),
        r"Of the requests before 20.*, only the slow and the failed are left",
        r"\nHistory is off.* start infermeterd with --state-dir DIR --history-size 1G\.\n",
    )
    assert "It has no history on disk" in tool("explain", "absent", status=1)


def test_a_history_that_cannot_be_read_leaves_what_is_in_memory(start_daemon, producer, tool, tmp_path):
    (tmp_path / "file").touch()
    start_daemon("--history-dir", tmp_path / "file/below", "--history-size", "16M")
    finish(producer, 1)
    expect(tool("explain", "--from", "1m ago"), "This answer is incomplete", r"\nm\n1 request took")


@pytest.mark.parametrize("typed", ["25:00", "02/03", "2026-02-30", "1767225600000", "3"])
def test_an_unclear_time_gets_the_accepted_forms(tool, typed):
    for flag in ("--from", "--to"):
        expect(tool("explain", flag, typed, status=2), rf'^infermeter: {flag}: "{typed}" is', "the accepted forms are")


def test_flags_that_make_no_span(tool):
    assert "must be later than --from" in tool("explain", "--from", "1h ago", "--to", "2h ago", status=2)
    assert "is in the future" in tool("explain", "--from", "2999-01-01", status=2)
    assert "give one of them" in tool("explain", "--from", "1h ago", "--last", "5m", status=2)


def test_the_proxys_variables_are_not_taken_for_times(daemon, tool):
    env = {"INFERMETER_FROM": "11435", "INFERMETER_TO": "127.0.0.1:11434"}
    assert tool("explain", env=env).startswith("No requests have been recorded.")
    assert tool("explain", env={"INFERMETER_FROM": "03:12"}).startswith("No requests have been recorded.")
    assert tool("explain", "--from", "03:12", env=env).startswith("Requests from ")
