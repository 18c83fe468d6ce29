"""Seeds faults in the simulated engine, and scores the daemon's explanations. It fails if a goal is missed."""

import argparse
import fnmatch
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from . import report, scenarios
from .baseline import Baseline
from .play import play, play_alone
from .score import Score, score


def fit_baseline(seed, setup):
    return Baseline([step for run in scenarios.calibration_runs(seed, setup) for step in play_alone(run).all_steps()])


def play_and_score(run, baseline):
    return score(run, *play(run), baseline)


def score_all(seed, runs, jobs):
    """A score for each scatter."""
    setups = sorted({run.setup for run in runs})
    scores = {scatter: Score() for scatter in scenarios.SCATTERS}
    with ProcessPoolExecutor(jobs) as pool:
        baselines = dict(zip(setups, pool.map(fit_baseline, repeat(seed), setups), strict=True))
        for run, one in zip(runs, pool.map(play_and_score, runs, [baselines[run.setup] for run in runs]), strict=True):
            scores[run.setup.scatter].add(one)
    return scores


def main():
    parser = argparse.ArgumentParser(prog="diagnosis", description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--misses", action="store_true", help="list every wrong answer")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the runs to play, as 'slowdown-*' or faults-7")
    parser.add_argument("--jobs", type=int, choices=range(1, 257), metavar="N", help="runs at once; one for each core")
    options = parser.parse_args()
    runs = scenarios.scored_runs(options.seed, faults_each=12, healthy=160, slowdowns=60)
    runs = [run for run in runs if fnmatch.fnmatch(run.name, options.only)]
    if not runs:
        parser.error(f"no run is named {options.only}")
    hours = sum(run.length for run in runs) / 3600
    print(f"Seed {options.seed}: {len(runs)} runs, {hours:.1f} hours of virtual time.\n", flush=True)
    scores = score_all(options.seed, runs, options.jobs)
    for scatter, one in scores.items():
        if options.misses:
            print(*one.misses, "", sep="\n")
        report.print_score(scatter, one)
    sys.exit(0 if report.print_goals(scores) else 1)


if __name__ == "__main__":
    main()
