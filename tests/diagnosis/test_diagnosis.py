"""A few short runs of `make diagnosis`, so that it keeps working. The goals are judged only by the whole of it."""

from random import Random

import pytest

from . import report, scenarios
from .baseline import Baseline
from .ledger import Step
from .play import play, play_alone
from .run import score_all
from .scenarios import Arrival, Fault, Run, Setup


def test_the_ledger_charges_a_pause_by_where_each_request_was():
    pause = Fault("pause", size=2, culprit="gc", at=1.2)
    before, in_service, queued, after = [Arrival(at, 100, 0, 60) for at in (0.3, 1.1, 2.2, 4)]
    run = Run("", "faults", Setup("tight", "apart", "small"), "", 1, 6, [pause], [before, in_service, queued, after])
    ledger = play_alone(run)
    assert ledger.took == {1: {0: {"pause": 2}}, 2: {0: {"queue": pytest.approx(1, abs=0.02)}}}
    assert [ledger.cause(number, 0) for number in (1, 2)] == ["pause", "queue"]
    assert sorted(ledger.ended) == [0, 1, 2, 3]


def test_the_baseline_flags_a_hundredth_of_steps_on_a_curved_cost():
    random = Random(1)
    sizes = [(random.randint(1, 100), prefill) for prefill in (0, 1) for _ in range(20_000)]
    steps = [Step(0, (5000 + n * n) * (1 + p) * random.uniform(1, 2), 0, n, p, -1, 0) for n, p in sizes]
    flagged = list(filter(Baseline(steps[::2]).flags, steps[1::2]))
    assert 0.005 < len(flagged) / 20_000 < 0.02
    assert {(step.tokens > 50, step.prefill_tokens) for step in flagged} == {
        (False, 0),
        (False, 1),
        (True, 0),
        (True, 1),
    }


def test_a_seed_gives_the_same_steps_and_the_same_answers():
    run = scenarios.fault_run(Random(1), "", Setup("noisy", "mixed", "ranks"), ["straggler: a run"])

    def outcome():
        ledger, answers = play(run)
        return ledger.steps, {number: (r["cause"], r["culprit"]) for number, r in answers.requests.items()}

    assert outcome() == outcome()


@pytest.mark.unsanitized
def test_a_few_runs_of_each_purpose_are_scored(capsys):
    random = Random(1)
    group, pair = Setup("tight", "apart", "ranks"), Setup("tight", "mixed", "disaggregated")
    kinds = ["pause: in a step", "cpu_wait", "straggler: one round", "slow_step: one step", "other_prefill"]
    slowdown = Fault("slow_step", 100, scenarios.SLOWDOWN, scenarios.PHASES.index("verify"), "verify", at=60)
    runs = [
        scenarios.fault_run(random, "faults-0", group, kinds),
        scenarios.fault_run(random, "faults-1", pair, ["transfer"]),
        scenarios.make_run(random, "healthy-0", "healthy", group, "bursts", 60),
        scenarios.make_run(random, "slowdown-0", "slowdown", group, "steady", 95, [slowdown]),
    ]
    scores = score_all(1, runs, jobs=1)
    score = scores["tight"]
    for kind in [*kinds, "transfer"]:
        assert score.counts[kind]["right cause"] > 0.9 * score.counts[kind]["cause"] > 0, score.misses
    assert score.counts["bursts"]["false cause"] < 0.01 * score.counts["bursts"]["requests"]
    assert [found.has_right_phase for found in score.slowdowns] == [True]
    report.print_score("tight", score)
    assert not report.print_goals(scores)
    assert "1 of 1 found within 30 s" in capsys.readouterr().out
