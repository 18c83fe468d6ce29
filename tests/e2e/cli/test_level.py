"""infermeter level, and what all the commands share."""

import pytest

from harness import segments
from harness.segment import FIRST_ENTRY, LEVEL, SegmentFile


def test_help_and_version(tool):
    assert tool("--version").startswith("infermeter 0.")
    for command in ("top", "explain", "doctor", "level", "compare"):
        assert f"\n  {command} " in tool("--help")
        assert tool(command, "--help").startswith(f"Usage: infermeter {command} [FLAG]...")
    assert tool("help", "top") == tool("top", "-h")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("levels", '"levels" is not a command'),
        ("level loud", 'off, basic, lanes or kernel, not "loud"'),
        ("level off basic", 'unexpected argument "basic"'),
        ("level --channel a/b", "--channel takes 1 to 64 letters"),
        ("explain a b", 'unexpected argument "b"'),
        ("explain a -- --json", 'unexpected argument "--json"'),
        ("explain --last soon", "--last takes a duration"),
        ("compare a", "compare needs BEFORE AFTER"),
        ("compare a b --confidence 0.95", "--confidence takes a percentage"),
        ("top --url file:///absent", "--url takes http://HOST:PORT"),
        ("doctor --token-file absent", "--token-file: cannot use absent: No such file"),
    ],
)
def test_a_mistake_is_named(tool, words, cause):
    assert cause in tool(*words.split(), status=2)


def test_recording_stops_and_starts_with_no_restart(tool, daemon, producer):
    producer.tokens(1)
    assert "off (was basic)" in tool("level", "off")
    producer.tokens(10)
    assert daemon.snapshot()["producers"][0]["level"] == "off"
    tool("level", "KERNEL")
    producer.tokens(100)
    assert (producer.level(), daemon.scrape()("infermeter_generated_tokens_total")) == (3, 101)


def test_it_needs_no_daemon_and_changes_nothing_but_the_level(tool, channel, start_producer, start_daemon):
    start_producer("dead").finish()
    (dead,) = segments(channel)
    producer = start_producer("m")
    producer.tokens(5)
    (path,) = set(segments(channel)) - {dead}
    expected = bytearray(SegmentFile(path).bytes[: 2 * FIRST_ENTRY])
    assert tool("level").split() == ["PID", "COMMAND", "MODEL", "LEVEL", str(producer.pid()), "driver", "m", "basic"]
    tool("level", "lanes")
    expected[LEVEL] = 2
    assert (SegmentFile(path).bytes[: 2 * FIRST_ENTRY], SegmentFile(dead).get("I", LEVEL)) == (expected, 1)
    assert start_daemon().scrape()("infermeter_generated_tokens_total") == 5


def test_picking_by_model_pid_channel_and_url(tool, channel, daemon, start_producer):
    producers = [start_producer(model) for model in ("a", "a", "b")]
    tool("level", "lanes", "--model", "a")
    tool("level", "off", "--pid", producers[1].pid())
    assert [producer.level() for producer in producers] == [2, 0, 1]
    assert 'no producer of model "c"' in tool("level", "off", "--model", "c", status=1)
    assert "no producer is running" in tool("level", "--channel", channel[:-1])
    tool("level", "off", "--channel", channel[:-1], status=1)
    assert "serves channel" in tool("level", "off", "--url", daemon.url, "--channel", channel[:-1], status=1)
    tool("level", "kernel", "--url", daemon.url, env={"INFERMETER_CHANNEL": ""})
    assert [producer.level() for producer in producers] == [3, 3, 3]


def test_names_stay_text_and_damaged_files_are_passed_over(tool, channel, start_producer):
    start_producer("damaged")
    (path,) = segments(channel)
    SegmentFile(path).put("H", FIRST_ENTRY + 24, 0xFFFF)
    path.with_suffix(".junk").write_bytes(b"junk" * 2000)
    start_producer(b"\x1b]0;x\x07\xff")
    (row,) = tool("level", "off").splitlines()[1:]
    assert row.split()[2] == r"\u001b]0;x\u0007\ufffd"


def test_a_group_member_and_root_may_change_it_and_a_stranger_may_not(tool, become, start_producer):
    producer = start_producer("m", env={"INFERMETER_GROUP": "61000"}, **become(61002, "tests/driver", [61000]))
    assert "this user may not use" in tool("level", "off", status=1, **become(61003, "infermeter"))
    assert producer.level() == 1
    tool("level", "lanes", **become(61003, "infermeter", [61000]))
    assert producer.level() == 2
    tool("level", "off")
    assert producer.level() == 0
