"""The panel of infermeter top that shows where requests' time goes."""

import pytest

from e2e.cli.incidents import Engine
from e2e.cli.test_top import columns
from e2e.cli.test_top_engines import expect

TITLE = "Where requests' time goes"


@pytest.fixture
def engine(daemon, start_producer):
    engine = Engine(daemon, start_producer("m"))
    engine.warm_up()
    engine.paused("r")
    return engine


def test_it_sets_the_slowest_beside_all_and_leaves_out_empty_parts(tool, engine):
    expect(
        tool("top", env={"COLUMNS": "80"}),
        rf"{TITLE} last 60 s .*\n +all +slowest 1%\nmean duration +232 ms +1.00 s\n"
        r"pause +35% \S+ +88% \S+\nown prefill +22% \S+ +2.0% \S+\nown decode +43% \S+ +10% \S+\n\n",
    )


def test_a_narrow_one_keeps_the_figures_and_drops_the_bars(tool, engine):
    frame = tool("top", env={"COLUMNS": "36"})
    expect(frame, r"\npause +35% +88%\n")
    assert max(map(columns, frame.splitlines())) <= 36


def test_it_is_left_out_until_a_request_has_ended(tool, daemon, producer):
    engine = Engine(daemon, producer, seconds_ago=1)
    engine.begin(0, "r")
    engine.step(prefill=[0])
    assert TITLE not in tool("top")
    engine.end(0)
    expect(tool("top"), TITLE, "mean duration +20.0 ms")
