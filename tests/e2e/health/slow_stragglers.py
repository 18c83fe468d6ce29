"""`make test-stragglers`: 100 seeded runs of four real processes with a slow rank, and 100 with none."""

import pytest

RUNS, AT_ONCE, STEPS, WORK_US = 100, 4, 100, 20_000


@pytest.mark.timeout(600)
@pytest.mark.parametrize("has_slow_rank", [True, False])
def test_real_ranks(start_daemon, start_ranks, has_slow_rank):
    daemon, right = start_daemon(), 0
    for first in range(0, RUNS, AT_ONCE):
        slow = {seed: seed % 4 if has_slow_rank else -1 for seed in range(first, first + AT_ONCE)}
        hosts = [start_ranks(seed, WORK_US, STEPS, seed, rank) for seed, rank in slow.items()]
        for host in hosts:
            host.stdout.readline()
        for engine in daemon.snapshot("section=engines")["engines"]:
            named = [rank["rank"] for rank in engine["ranks"] if rank["straggler"]]
            right += named == ([slow[int(engine["group"])]] if has_slow_rank else [])
        for host in hosts:
            host.communicate()
    print(f"\nRight in {right} of {RUNS} runs, with {'a' if has_slow_rank else 'no'} slow rank")
    assert right >= (99 if has_slow_rank else 100)
    assert has_slow_rank or "straggler" not in daemon.log()  # not for a moment
