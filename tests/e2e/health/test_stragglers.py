"""A rank that is lastingly slower is named, and no other is. slow_stragglers.py has real processes do it."""

import random
import time

import pytest

from e2e.health.states import MS, engine


def stragglers(daemon):
    return [rank["rank"] for rank in engine(daemon)["ranks"] if rank["straggler"]]


class Rounds:
    """Makes up the times of ranks that meet at a barrier."""

    def __init__(self, ranks):
        self.ranks, self.round, self.time = ranks, 0, time.monotonic_ns() - 1000 * MS

    def run(self, count, work):
        """work(rank) is in microseconds."""
        for _ in range(count):
            arrivals = [self.time + int(work(number) * 1000) for number in range(len(self.ranks))]
            for rank, arrival in zip(self.ranks, arrivals, strict=True):
                rank.arrive(self.round, arrival)
            self.round, self.time = self.round + 1, max(arrivals)


@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_rank_that_is_a_tenth_slower_is_named_within_100_steps_and_cleared_as_soon(daemon, start_group, size):
    rounds, noise = Rounds(start_group(size)), random.Random(size)
    for slow in [None, 1, None, 0]:
        rounds.run(100, lambda rank, slow=slow: noise.gauss(1100 if rank == slow else 1000, 15))
        assert stragglers(daemon) == ([] if slow is None else [slow])
    assert engine(daemon)["ranks"][0]["cost_ratio"] == pytest.approx(0.08, abs=0.02)
    assert daemon.scrape()("infermeter_rank_straggler", rank="0") == 1


INNOCENT = {
    "always last by 3%": lambda noise, rank: 1030 if rank == 2 else 1000,
    "equal and very noisy": lambda noise, rank: 1000 * noise.lognormvariate(0, 0.5),
    "last by a little, with rare long hiccups": lambda noise, rank: (
        (5000 if noise.random() < 0.03 else 1010) if rank == 2 else 1000
    ),
    "all at once": lambda noise, rank: 1000,
}


@pytest.mark.parametrize("case", INNOCENT)
def test_no_straggler(daemon, start_group, case):
    rounds, noise = Rounds(start_group(4)), random.Random(1)
    for _ in range(12):
        rounds.run(32, lambda rank: INNOCENT[case](noise, rank))
        assert stragglers(daemon) == []
    assert [rank["rounds"] for rank in engine(daemon)["ranks"]] == [384] * 4


def test_rounds_wait_for_ranks_that_have_yet_to_be_found(start_daemon, start_producer):
    """The log shows that a timer has judged the first two, with no scrape to look for the others."""
    daemon = start_daemon("--stall-after", "1s")
    ranks = [start_producer("m") for _ in range(4)]
    t = time.monotonic_ns() - 1000 * MS
    for number in (0, 1):
        ranks[number].join("g", number, 4, 0)
    ranks[0].publish(0, 1)
    daemon.wait_for_log("producer stalled")
    daemon.pause()
    for number in (0, 1):
        ranks[number].arrive(0, t + number)
    ranks[0].publish(0, 0)
    daemon.resume()
    daemon.wait_for_log("no longer stalled")
    daemon.pause()
    for number in (2, 3):
        ranks[number].join("g", number, 4, 0)
        ranks[number].arrive(0, t + number)
    daemon.resume()
    assert [rank["rounds"] for rank in engine(daemon)["ranks"]] == [1] * 4


def test_a_round_that_one_rank_lacks_is_passed_over(daemon, start_group):
    ranks, t = start_group(2), time.monotonic_ns() - 1000 * MS
    for rank, numbers in zip(ranks, ([1, 2, 4, 5, 9], [2, 3, 5, 6]), strict=True):
        for number in numbers:
            rank.arrive(number, t + number * MS + ranks.index(rank))
    assert [(rank["rounds"], rank["arrived_last"]) for rank in engine(daemon)["ranks"]] == [(2, 0), (2, 2)]
    for rank in ranks:
        rank.arrive(0, t + 20 * MS)
    assert [rank["rounds"] for rank in engine(daemon)["ranks"]] == [3, 3]


def test_arrivals_do_not_pile_up_behind_a_rank_that_makes_none(daemon, start_group):
    busy, _ = start_group(2)
    daemon.catch_up()
    Rounds([busy]).run(2100, lambda rank: 1)
    assert daemon.scrape()("infermeter_arrivals_skipped_total") == 52
