"""What explain, top and doctor say of a slowdown that a real daemon has found."""

import json

import pytest

from e2e.cli.incidents import Engine
from e2e.cli.test_top_engines import WIDE, expect


@pytest.fixture
def engine(start_daemon, start_producer):
    """It has had a minute at its usual speed."""
    engine = Engine(start_daemon("--stall-after", "1h"), start_producer("m"), seconds_ago=200)
    engine.warm_up()
    engine.keep_busy("before", seconds=60)
    return engine


@pytest.mark.parametrize(("slower", "size"), [(1.5, "50% longer than"), (2.5, r"2\.5 times as long as")])
def test_each_command_says_since_when_by_how_much_and_in_which_phase(tool, engine, channel, slower, size):
    engine.keep_busy("during", seconds=45, slower=slower)
    line = rf"Slowdown: since \d\d:\d\d:\d\d.*, the steps of m \(pid \d+\) have taken {size} usual .* in `forward`\."
    expect(tool("explain"), rf"\nm\n{line}\n", r"\n1\. slow steps ")
    expect(tool("top", env=WIDE), line)
    expect(tool("doctor"), rf"note +slowdown +{line}\n +fix: infermeter explain --channel {channel} --model m ")
    (slowdown,) = json.loads(tool("explain", "--json"))["models"][0]["slowdowns"]
    assert (slowdown["ratio"], slowdown["phase"]) == (pytest.approx(slower, rel=0.01), "forward")


def test_once_it_is_over_only_the_requests_that_met_it_tell_of_it(tool, engine):
    engine.keep_busy("during", seconds=45, slower=1.5)
    engine.keep_busy("after", seconds=30)
    for command in ("explain", "top", "doctor"):
        assert "Slowdown" not in tool(command)
    expect(tool("explain", "during-20"), r"At the time, m \(pid \d+\) was in a slowdown .* 50% longer")
    assert "slowdown" not in tool("explain", "before-20") + tool("explain", "after-20")
