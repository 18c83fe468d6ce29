"""A write through a reference whose series is being removed never lands in another series."""

import pytest

# A sanitizer's own code would be stalled too.
pytestmark = pytest.mark.unsanitized


# A host's first gauges never give their room back. Later ones do, as counters always do.
@pytest.mark.parametrize("others", ["counter", "gauge"])
@pytest.mark.parametrize(
    ("call", "gauges_removed", "room_is_reused"),
    [("set", 0, False), ("adjust", 0, False), ("set", 256, True), ("adjust", 256, True), ("add", 0, True)],
)
def test_a_write_may_stall_at_any_instruction(run_program, call, gauges_removed, room_is_reused, others):
    output = run_program("tests/stalled", call, others, gauges_removed)
    if output == "no trap flag\n":
        pytest.skip("only x86 can stop itself after each instruction")
    instructions, reuses = map(int, output.split())
    assert instructions > 25
    assert 0 < reuses < instructions if room_is_reused else reuses == 0


def test_the_daemon_cannot_take_from_a_cell_whose_room_has_been_given_back(run_program):
    run_program("tests/awkward", "stalled_daemon")
