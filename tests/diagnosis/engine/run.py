"""Injects faults in a real `transformers serve`, and scores the daemon's explanations. It fails under the goal."""

import argparse
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from . import report
from .client import finish, send
from .faults import inject
from .plan import plan
from .score import Score
from .server import serving


def play(server, warm_up, faults):
    """The faults as they went, and the healthy requests for each of the report's rows."""
    warming = [request for group in warm_up for request in finish(send(server, group))]
    injections, between = [], []
    for fault in faults:
        injections.append(inject(server, fault))
        between += injections[-1].twins + finish(send(server, fault.afterwards))
    return injections, dict(zip(report.HEALTHY_ROWS, (warming, between), strict=True))


def score_all(daemon, injections, healthy):
    score = Score({answer["id"]: answer for answer in json.loads(daemon.get("/requests?limit=20000"))["requests"]})
    for injected in injections:
        score.judge_fault(injected)
    for row, requests in healthy.items():
        score.judge_healthy(row, requests)
    return score


def read_slowdowns(daemon):
    (engine,) = daemon.snapshot("section=engines")["engines"]
    return [slowdown for slowdown in [*engine["past_slowdowns"], engine["slowdown"]] if slowdown]


def keep_evidence(daemon, score, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "requests.json").write_text(json.dumps(list(score.answers.values()), indent=1))
    (folder / "snapshot.json").write_text(daemon.get("/snapshot"))
    for request_id in score.misses:
        (folder / f"trace-{request_id}.json").write_bytes(daemon.request(f"/trace?id={request_id}").body)


def parse_options():
    parser = argparse.ArgumentParser(prog="diagnosis-engine", description=__doc__)
    parser.add_argument("engines", type=Path, help="the environment of `make test-engines`")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=10, choices=range(1, 101), metavar="N", help="of each fault")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the answers, and a trace of each miss")
    return parser.parse_args()


def main():
    options = parse_options()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    # The harness and the daemon keep off the engine's core, if there is another.
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])

    warm_up, faults = plan(options.seed, options.repeats)
    print(f"Seed {options.seed}: {len(faults)} faults in transformers serve, on core {core}.")
    report.print_rules()
    with tempfile.TemporaryDirectory() as folder, serving(options.engines.absolute(), core, Path(folder)) as server:
        score = score_all(server.daemon, *play(server, warm_up, faults))
        slowdowns = read_slowdowns(server.daemon)
        if options.keep:
            keep_evidence(server.daemon, score, options.keep)
    report.print_score(score, slowdowns)
    sys.exit(0 if report.print_goal(score) else 1)


if __name__ == "__main__":
    main()
