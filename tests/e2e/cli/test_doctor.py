"""infermeter doctor. Each fault is made for real, and where a test may run the printed fix, it does."""

import fcntl
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from e2e.cli.groups import hang, start_group, starving, straggle
from harness import segments, wait_until
from harness.nvml import NvmlScript
from harness.segment import DICTIONARY_END, SegmentFile
from harness.tool import serving


@pytest.fixture
def problems(tool):
    """The topic, text and fixes of each problem, of which there must be at least one."""

    def run(*flags, **options):
        found = re.findall(r"PROBLEM +(\S+) +(.*)\n((?: +fix: .*\n)*)", tool("doctor", *flags, status=1, **options))
        assert found and all(fixes for *_, fixes in found)
        return [(topic, text, re.findall(r"fix: (.*?)(?:  #.*)?\n", fixes)) for topic, text, fixes in found]

    return run


@pytest.fixture
def own_shm(unshare):
    """The words that run a command with a /dev/shm of its own, after a line of shell."""

    def words(size="64m", then="true"):
        return [*unshare("--mount"), "sh", "-c", f'mount -t tmpfs -o size={size} none /dev/shm; {then}; exec "$@"', "-"]

    return words


def follow(tool, fix, **options):
    name, *words = shlex.split(fix)
    assert name == "infermeter"
    return tool(*words, **options)


def test_all_is_well_with_no_gpu_and_the_daemon_is_found_by_its_channel(tool, daemon, producer):
    producer.tokens(1)
    report = tool("doctor")
    assert f"at {daemon.url}," in report
    assert "drains 1 producer, and has applied 1 record." in report
    assert report.endswith("\nAll is well.\n")
    producer.finish()
    assert "None is running now" in tool("doctor")


def test_no_daemon(problems, channel, producer):
    ((topic, text, fixes),) = problems()
    assert (topic, fixes) == ("daemon", [f"infermeterd --channel {channel}"])
    assert f"No daemon is running on channel {channel}" in text


def test_a_daemon_at_another_address(tool, problems, daemon, producer):
    with serving("<html>") as url:
        ((_, text, (fix,)),) = problems("--url", url)
    assert "is not infermeterd. The daemon of channel" in text
    assert "All is well" in follow(tool, fix)


def test_a_suspended_daemon(problems, daemon, producer):
    daemon.pause()
    ((_, text, fixes),) = problems("--timeout", "200ms")
    assert ("did not answer within 200 ms" in text, fixes) == (True, [f"kill -CONT {daemon.process.pid}"])


def test_a_daemon_on_another_channel(problems, channel, daemon):
    _, text, fixes = problems("--url", daemon.url, "--channel", f"{channel}-x")[0]
    assert f"serves channel {channel}, not {channel}-x" in text
    assert fixes[0] == f"export INFERMETER_CHANNEL={channel}"


def test_a_producer_on_another_channel(tool, channel, daemon, start_producer):
    other = f"-.{channel}"  # listed before those of any other test
    try:
        start_producer("lost", env={"INFERMETER_CHANNEL": other})
        report = tool("doctor", status=1)
    finally:
        segments(other)[0].unlink()
    assert re.search(rf"on channel {other}, which has no daemon: pid \d+ \(lost\)\.\n.*CHANNEL={channel} ", report)


def test_a_segment_that_the_daemon_may_not_read(tool, problems, become, start_daemon, start_producer):
    daemon = start_daemon(**become(61001, "infermeterd"))
    start_producer("private", **become(61002, "tests/driver"))
    for user in ({}, become(61003, "infermeter")):
        ((topic, text, fixes),) = problems("--url", daemon.url, **user)
        assert (topic, "user 61002, group 61002 and mode 0600" in text) == ("access", True)
    fixes = problems()[0][2]
    assert "export INFERMETER_GROUP=61001" in fixes
    subprocess.run(fixes[0].replace("sudo ", ""), shell=True, check=True)
    assert "drains 1 producer" in tool("doctor")


def test_a_full_shm(problems, daemon, own_shm):
    found = problems("--url", daemon.url, prefix=own_shm("2m", "head -c 2000000 /dev/zero > /dev/shm/nccl"))
    assert "is too full for a new producer" in found[0][1]
    assert found[0][2][0] == "sudo mount -o remount,size=256M /dev/shm"


def test_a_daemon_with_a_separate_shm(tool, problems, start_daemon, producer, own_shm):
    daemon = start_daemon(prefix=own_shm())
    ((_, text, fixes),) = problems("--url", daemon.url)
    assert text == "The daemon has a separate /dev/shm, so it cannot see the 1 producer here."
    assert "--ipc=host" in fixes[0]
    assert "another /dev/shm" in tool("level", "off", "--url", daemon.url, env={"INFERMETER_CHANNEL": ""}, status=1)


def test_a_producer_with_a_separate_shm(problems, daemon, start_producer, own_shm):
    producer = start_producer("m", prefix=own_shm())
    ((_, text, _),) = problems()
    assert re.match(rf"Pid {producer.pid()} records on channel \S+ in a separate /dev/shm", text)


def test_level_off(tool, problems, daemon, start_producer):
    start_producer("\x1b[2J", env={"INFERMETER_LEVEL": "off"})
    ((topic, text, (fix,)),) = problems()
    assert (topic, r"(\u001b[2J) is off" in text) == ("level", True)
    follow(tool, fix)
    tool("doctor")


def test_a_segment_of_a_newer_protocol(problems, channel, start_daemon, producer):
    SegmentFile(segments(channel)[0]).put("H", 4, 7)
    start_daemon()
    ((topic, text, _),) = problems()
    assert (topic, "the segment is version 7.3 and the daemon reads 1.x" in text) == ("version", True)


def test_a_daemon_of_another_version(tool, problems, daemon, producer):
    snapshot = daemon.snapshot()
    snapshot["daemon"]["version"] = "0.0.1"
    with serving(json.dumps(snapshot)) as url:
        assert "The daemon is 0.0.1, and this tool is" in tool("doctor", "--url", url)
    with serving(json.dumps({**snapshot, "schema_version": 2})) as url:
        assert "of schema 2, and this tool reads 1" in problems("--url", url)[0][1]


def test_a_damaged_segment(problems, channel, daemon, producer):
    SegmentFile(segments(channel)[0]).put("I", DICTIONARY_END, 1)
    ((_, text, fixes),) = problems()
    assert ("is damaged" in text, fixes) == (True, [f"kill {producer.pid()}"])


def test_drops_invalid_records_and_limits(problems, channel, start_daemon, start_producer):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    producer.observe(producer.histogram("h"), 1, times=1000)
    producer.add(producer.counter("c"), -1)
    daemon = start_daemon("--max-producers", 1)
    dropped = daemon.snapshot()["losses"]["records_dropped"]
    start_producer("waits")
    assert [(text.split(":")[0], fixes[0]) for _, text, fixes in problems()] == [
        ("1 producer left undrained", f"infermeterd --channel {channel} --max-producers 4"),
        (f"{dropped} records_dropped (ring_full)", "export INFERMETER_RING_KB=1024"),
        ("1 records_invalid (bad_value)", "grep reason=bad_value LOG"),
    ]


def with_losses(daemon, by_reason=None, **totals):
    """A server of the daemon's snapshot, with these counts."""
    snapshot = daemon.snapshot()
    snapshot["losses"].update(totals, by_reason=by_reason or {})
    return serving(json.dumps(snapshot))


def test_forgetting_what_has_ended_is_no_fault(tool, daemon, producer):
    reasons = {"series_forgotten": {"age": 1200, "limit": 30, "replaced": 4}, "models_forgotten": {"age": 1}}
    with with_losses(daemon, reasons, series_forgotten=1234, models_forgotten=1) as url:
        report, frame = tool("doctor", "--url", url), tool("top", "--url", url)
    assert re.findall(r"(\w+) +losses +(.*)", report) == [
        ("ok", "Nothing has been dropped, refused or found invalid."),
        ("ok", "The daemon has forgotten 1 model and 1,234 series that had ended."),
    ]
    assert "Losses" not in frame


def test_coarser_quantiles_and_repairs_are_notes(tool, daemon, producer):
    reasons = {"input_repaired": {"label_clash": 2, "bounds": 1}}
    with with_losses(
        daemon, reasons, input_repaired=3, quantiles_coarsened=7, log_lines_lost=8, of_a_later_release=9
    ) as url:
        report = tool("doctor", "--url", url)
    assert sorted(re.findall(r"(\w+) +losses +(.*?):", report)) == [
        ("note", "1 input_repaired (bounds)"),
        ("note", "2 input_repaired (label_clash)"),
        ("note", "7 quantiles_coarsened"),
        ("note", "8 log_lines_lost"),
        ("note", "9 of_a_later_release"),
    ]
    assert "--max-quantile-memory 512M" in report and "log_lines_lost: a slow or full" in report


def test_a_newer_reason_is_told_beside_known_ones(problems, daemon, producer):
    with with_losses(daemon, {"records_dropped": {"no_ring": 1, "later": 2}}, records_dropped=3) as url:
        known, newer = (text for _, text, _ in problems("--url", url))
    assert known.startswith("1 records_dropped (no_ring): there was no room")
    assert newer == "2 records_dropped (later): the cause is newer than this tool."


def test_waiting_producers_may_lack_descriptors(problems, daemon, producer):
    with with_losses(daemon, producers_waiting=2) as url:
        ((_, text, fixes),) = problems("--url", url)
    assert text == "2 producers left undrained: the daemon is at --max-producers, or short of file descriptors."
    assert fixes[1] == "sudo prlimit --pid $$ --nofile=65536"


@pytest.mark.parametrize(("used", "finding"), [(40, "ok"), (50, "note"), (61, "PROBLEM")])
def test_the_room_that_producers_leave_to_the_host(tool, daemon, own_shm, used, finding):
    report = tool("doctor", "--url", daemon.url, status=1, prefix=own_shm("64m", f"fallocate -l {used}M /dev/shm/nccl"))
    assert re.search(rf"(\w+) +memory +/dev/shm .* {64 - used} MiB free of 64 MiB", report)[1] == finding


def test_a_stall(problems, start_daemon, producer):
    daemon = start_daemon("--stall-after", "50ms")
    producer.publish(1, 1)
    wait_until(lambda: daemon.snapshot()["producers"][0]["stalled"])
    assert [(topic, fixes) for topic, _, fixes in problems()] == [("stall", [backtrace(producer)])]


def backtrace(producer):
    return f"sudo gdb -p {producer.pid()} -batch -ex 'thread apply all bt'"


def test_a_stall_points_at_the_blamed_rank_and_then_at_its_death(problems, start_daemon, start_producer):
    daemon = start_daemon("--stall-after", "200ms")
    ranks = start_group(start_producer, phase="\x1b[2J")
    hang(daemon, ranks, stuck=2)
    ((topic, text, fixes),) = problems()
    assert (topic, fixes) == ("stall", [backtrace(ranks[2])])
    assert rf"rank 2 (pid {ranks[2].pid()}) has not arrived at round 80, and is in `\u001b[2J`" in text

    ranks.pop(2).kill()
    wait_until(lambda: daemon.snapshot()["engines"][0]["ranks"][2]["ended"])
    ((_, text, (why, restart)),) = problems()
    assert ("died in" in text, why.startswith("sudo dmesg")) == (True, True)
    assert sorted(restart.split()) == sorted(["kill", *(str(rank.pid()) for rank in ranks)])


def test_a_stall_with_no_rank_to_blame_points_at_all(problems, start_daemon, start_producer):
    daemon = start_daemon("--stall-after", "200ms")
    ranks = start_group(start_producer)
    hang(daemon, ranks, stuck=None)
    ((_, _, (fix,)),) = problems()
    assert sorted(map(int, re.findall(r"\d+", fix))) == sorted(rank.pid() for rank in ranks)
    subprocess.run(["sh", "-n", "-c", fix], check=True)


def test_a_starved_engine(tool, problems, start_daemon, producer):
    with starving(start_daemon("--stall-after", "2s"), producer):
        ((topic, text, (fix,)),) = problems()
        assert (topic, "its loop has run with no token" in text) == ("starved", True)
        assert "Starved: " in follow(tool, fix)


def test_a_straggler(tool, problems, daemon, start_producer):
    ranks = start_group(start_producer)
    straggle(daemon, ranks, slow=1)
    ((_, text, fixes),) = problems()
    assert text == (
        f"Straggler: rank 1 (pid {ranks[1].pid()}) of llama (group tp) has arrived last in 100% of recent rounds,"
        " which costs 30% of a step."
    )
    assert "Group tp" in follow(tool, fixes[0])


def test_requests_on_more_than_one_rank(tool, problems, daemon, start_producer):
    ranks = start_group(start_producer)
    ranks[0].begin(0, 10, ranks[0].now())
    tool("doctor")
    ranks[3].begin(0, 10, ranks[3].now())
    ((_, text, _),) = problems()
    assert text.startswith("2 ranks of llama (group tp) record requests")


def test_a_group_that_labels_split_is_a_note_and_replicas_are_not(tool, daemon, start_producer):
    for replica in "ab":
        start_group(start_producer, size=2, group="whole", env={"INFERMETER_LABELS": f"replica={replica}"})
    for number in range(3):
        start_producer("llama", env={"INFERMETER_LABELS": f"gpu={number}"}).join("tp", number, 3, 0)
    (note,) = re.findall(r"note +group +(.*)", tool("doctor"))
    assert note.startswith('Group tp is split over 3 models whose labels differ, such as llama{gpu="')


def test_engines_that_are_paused_or_not_judged_are_no_problem(tool, daemon, start_producer):
    sleeper = start_producer("sleeper")
    sleeper.pause_begin(sleeper.pause("sleep"), sleeper.now() - 5 * 10**9)
    start_producer("blind").skip_health("lost a hook\x1b")
    report = tool("doctor")
    assert re.search(r"ok +health +Paused: sleeper \(pid \d+\) is in the pause `sleep` for", report)
    assert re.search(r"note +health +Not judged: a stall of blind .*: lost a hook\\u001b\.", report)


def test_misused_requests_and_groups(tool, start_daemon, start_producer):
    daemon = start_daemon("--max-open-requests", 2)
    first, second = start_group(start_producer, size=2)
    daemon.snapshot()
    t = first.now()
    for round in range(2100):
        first.arrive(round, t)
    for place in (("tp", 1, 2), ("tp", 2, 2), ("", 0, 2)):
        stray = start_producer("llama")
        stray.join(*place, 0)
    stray.arrive(0, t)
    for slot in range(4):
        second.begin(slot, 1, t)
    second.identify(3, "i" * 200, "no traceparent")
    second.resumed(3, t)
    second.receive(3, t)
    second.copy_request(2, first)
    first.end(2, 0, t)
    report = tool("doctor", status=1)
    found = re.findall(r"(\w+) +losses +[\d,]+ (.*?):.*\n +fix: grep (\S+) LOG", report)
    assert {loss: finding for finding, loss, _ in found} == {
        "records_invalid (foreign_request)": "PROBLEM",
        "records_invalid (unbalanced_preemption)": "PROBLEM",
        "records_invalid (unbalanced_receive)": "PROBLEM",
        "records_invalid (not_a_rank)": "PROBLEM",
        "joins_refused (bad_group)": "PROBLEM",
        "joins_refused (bad_rank)": "PROBLEM",
        "joins_refused (rank_taken)": "PROBLEM",
        "open_requests_evicted": "PROBLEM",
        "arrivals_skipped": "note",
        "input_repaired (request_id)": "note",
        "input_repaired (traceparent)": "note",
    }
    assert "--max-open-requests 1000000" in report and "newer than this tool" not in report
    wait_until(lambda: all(pattern in daemon.log() for *_, pattern in found))


def test_a_kernel_without_schedstat_is_a_note(tool, daemon, producer):
    with with_losses(daemon, {"records_dropped": {"no_schedstat": 1}}, records_dropped=1) as url:
        assert "CONFIG_SCHED_INFO" in tool("doctor", "--url", url)


def test_a_gpu_that_is_lost(tool, problems, start_daemon, producer, tmp_path):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2})
    daemon = start_daemon(env=nvml.environment)
    wait_until(lambda: [device["up"] for device in daemon.snapshot()["gpu"]["devices"]] == [True, True])
    assert "The daemon reads 2 GPUs" in tool("doctor")
    nvml.write({"count": 2, "1.all": "!15"})
    wait_until(lambda: not daemon.snapshot()["gpu"]["devices"][1]["up"])
    assert re.match("The daemon cannot read 1 of 2 GPUs .*GPU is lost", problems()[0][1])


def test_a_driver_without_nvml(problems, start_daemon, producer, unshare):
    daemon = start_daemon("--gpu", "auto")
    if daemon.snapshot()["gpu"]["status"] != "no_nvml" or not os.path.isdir("/proc/driver"):
        pytest.skip("needs a machine with no NVML, and with /proc/driver")
    pretend = 'mount -t tmpfs none /proc/driver && mkdir /proc/driver/nvidia && exec "$@"'
    ((topic, text, _),) = problems("--url", daemon.url, prefix=[*unshare("--mount"), "sh", "-c", pretend, "-"])
    assert (topic, "the daemon has no NVML" in text) == ("gpu", True)


def test_a_token_and_tls(tool, problems, start_daemon, producer, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "saved").write_text("secret\r\n", encoding="utf-16")
    (tmp_path / "wrong").write_text("guess")
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -out c -keyout k"
    subprocess.run(make.split(), cwd=tmp_path, capture_output=True, check=True)
    daemon = start_daemon("--token-file", "token", "--tls-cert", "c", "--tls-key", "k", cwd=tmp_path)
    url = daemon.url.replace("http", "https")
    assert problems()[0][2][0].endswith(f"--url {url}")
    assert "not trusted" in problems("--url", url)[0][1]
    _, text, (fix,) = problems("--url", url, "--ca-file", "c")[0]
    assert "needs a token" in text
    manual = (Path(__file__).parents[3] / "systemd/man/infermeterd.8").read_text()
    (documented,) = re.findall(r"LoadCredential=token:(\S+)", manual)
    assert "All is well" in follow(tool, fix.removeprefix("sudo ").replace(documented, "token"))
    assert "refused the token" in problems("--url", url, "--ca-file", "c", "--token-file", "wrong")[0][1]
    assert "All is well" in tool("doctor", "--ca-file", "c", "--token-file", "saved")


def test_the_probe_of_a_run_is_not_opened(tool, daemon, producer, channel):
    """The run would take that for a daemon's open. Any open breaks a lease."""
    with open(f"/dev/shm/infermeter.{channel}-other.probe-1", "x") as probe:
        try:
            fcntl.fcntl(probe, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(probe, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            tool("doctor", "--url", daemon.url)
            assert fcntl.fcntl(probe, fcntl.F_GETLEASE) == fcntl.F_WRLCK
        finally:
            os.unlink(probe.name)
