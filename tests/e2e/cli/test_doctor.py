"""infermeter doctor. Each fault is made for real, and where a test may run the printed fix, it does."""

import json
import os
import re
import shlex
import subprocess

import pytest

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
    assert (topic, "the segment is version 7.1 and the daemon reads 1.x" in text) == ("version", True)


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
    assert [topic for topic, *_ in problems()] == ["stall"]


def test_a_gpu_that_is_lost(tool, problems, start_daemon, producer, tmp_path):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2})
    daemon = start_daemon(env=nvml.environment)
    wait_until(lambda: [device["up"] for device in daemon.snapshot()["gpu"]["devices"]] == [True, True])
    assert "The daemon reads 2 GPUs" in tool("doctor")
    nvml.write({"count": 2, "1.all": "!15"})
    wait_until(lambda: not daemon.snapshot()["gpu"]["devices"][1]["up"])
    assert re.match("The daemon cannot read 1 of 2 GPUs .*GPU is lost", problems()[0][1])


def test_a_driver_without_nvml(problems, daemon, producer, unshare):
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
    assert "needs a token" in problems("--url", url, "--ca-file", "c")[0][1]
    assert "refused the token" in problems("--url", url, "--ca-file", "c", "--token-file", "wrong")[0][1]
    assert "All is well" in tool("doctor", "--ca-file", "c", "--token-file", "saved")
