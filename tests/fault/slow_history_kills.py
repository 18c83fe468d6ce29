"""`make test-kills`: 200 kills of a daemon that keeps a history, under load."""

import os
import random

import pytest

from fault.history_kills import CRAMPED, ROOMY, Run
from fault.launch import SEED

# Each history gets these, in a seeded order after the first, which may find the file half made.
ENDINGS = (
    [Run.kill_at_its_start] * 5 + [Run.kill_at_any_time] * 7 + [Run.kill_as_it_writes] * 8 + [Run.stop_cleanly] * 3
)
HISTORIES = int(os.environ.get("KILLS", "200")) // 20


@pytest.mark.timeout(0)
def test_a_kill_loses_only_the_latest_and_a_stop_nothing(cleanup, channel, tmp_path):
    chance, runs = random.Random(SEED), []
    for number in range(HISTORIES):
        run = Run(cleanup, channel, tmp_path / f"run-{number}", chance, ROOMY if number % 2 else CRAMPED)
        for ending in [ENDINGS[0], *chance.sample(ENDINGS[1:], len(ENDINGS) - 1)]:
            ending(run)
        runs.append(run.finish())
    figures = {name: (max if "worst" in name else sum)(run[name] for run in runs) for name in runs[0]}
    print(f"\n{'seed':40}{SEED:>10}")
    for name, value in figures.items():
        print(f"{name:40}{round(value, 2):>10,}")
    assert figures["daemons that evicted"]
    assert figures["kills while the writer was at work"]
