"""Holds the daemon's answers, and the baseline's flags, against the ledger."""

import bisect
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from .scenarios import NO_FAULT

FALSE_PARTS = ("slow_step", "straggler")
CULPRIT_PARTS = ("pause", "straggler", "other_prefill", "slow_step")
DEADLINE = 30  # seconds in which to find a slowdown


class Slowdown(NamedTuple):
    """How one lasting slowdown was found. The errors are those of its last sighting."""

    delay: float
    since_error: float
    ratio_error: float
    has_right_phase: bool | None  # None if all phases grew alike
    has_lasted: bool


@dataclass
class Score:
    counts: defaultdict = field(default_factory=lambda: defaultdict(Counter))  # by a row's name
    slowdowns: list = field(default_factory=list)
    misses: list = field(default_factory=list)

    def add(self, other):
        for row, counts in other.counts.items():
            self.counts[row].update(counts)
        self.slowdowns += other.slowdowns
        self.misses += other.misses


def rounded(parts):
    return " ".join(f"{part}={seconds:.3f}" for part, seconds in parts.items() if seconds >= 0.0005)


class Scorer:
    def __init__(self, run, ledger, answers, baseline):
        self.run, self.ledger, self.answers, self.baseline = run, ledger, answers, baseline
        self.score = Score()

    def miss(self, text):
        self.score.misses.append(f"{self.run.name} ({', '.join(self.run.setup)}, {self.run.load}): {text}")

    def miss_request(self, number, text):
        answer = self.answers.requests[number]
        self.miss(
            f"{text}\n    r{number} at {self.run.arrivals[number].at:.1f} s, for {answer['duration_seconds']:.3f} s: "
            f"cause {answer['cause']}, culprit {answer['culprit']}; {rounded(answer['time_seconds'])}"
        )

    def duration(self, number):
        return self.ledger.ended[number] - self.run.arrivals[number].at

    def check_durations(self):
        """Or the two would not be speaking of the same requests."""
        for number in self.ledger.ended:
            assert number in self.answers.requests, f"{self.run.name}: the daemon has no r{number}"
            answer = self.answers.requests[number]
            assert abs(answer["duration_seconds"] - self.duration(number)) < 1e-4, (self.run.name, answer)

    def true_culprit(self, fault_number, cause):
        fault = self.run.faults[fault_number]
        if cause == "other_prefill" and len(fault.requests) == 1:
            return next(f"r{n}" for n, arrival in enumerate(self.run.arrivals) if arrival.fault == fault_number)
        return fault.culprit if cause in CULPRIT_PARTS else None

    def judge_request(self, number, fault_number):
        fault = self.run.faults[fault_number]
        answer = self.answers.requests[number]
        cause = self.ledger.cause(number, fault_number)
        checks = {"cause": (cause, answer["cause"])}
        if culprit := self.true_culprit(fault_number, cause):
            checks["culprit"] = (culprit, answer["culprit"])
        if cause == "queue":
            checks["short_of"] = (self.ledger.short_of(number), (answer["queue"] or {}).get("short_of"))
        counts = self.score.counts[fault.kind]
        for what, (true, given) in checks.items():
            counts[what] += 1
            counts[f"right {what}"] += true == given
        if wrong := [f"{what} is {true}, not {given}" for what, (true, given) in checks.items() if true != given]:
            about = f"{fault.kind} at {fault.at:.1f} s (length {fault.length:.2f}, size {fault.size:.2f})"
            self.miss_request(number, f"{about} took {rounded(self.ledger.took[number][fault_number])}: {wrong[0]}")

    def faults_flagged(self):
        """Those of which the baseline's flags cover half of the time that they added to steps."""
        added, flagged = Counter(), Counter()
        for step in self.ledger.all_steps():
            if step.fault != NO_FAULT:
                added[step.fault] += step.fault_length
                flagged[step.fault] += step.fault_length * self.baseline.flags(step)
        return {fault for fault in added if 2 * flagged[fault] >= added[fault] > 0}

    def judge_faults(self):
        felt = set()
        for number, by_fault in self.ledger.took.items():
            for fault_number, parts in by_fault.items():
                if number in self.ledger.ended and 2 * parts.total() >= self.duration(number):
                    felt.add(fault_number)
                    self.judge_request(number, fault_number)
        flagged = self.faults_flagged()
        for number, fault in enumerate(self.run.faults):
            is_felt = number in felt
            self.score.counts[fault.kind].update(seeded=1, faults=is_felt, flagged=is_felt and number in flagged)
        self.score.counts["fault runs"].update(runs=1, slowdown=self.answers.slowdown_count > 0)

    def count_scatter(self, steps):
        ratios = [step.length / step.usual for step in steps]
        median = statistics.median(ratios)
        self.score.counts["scatter"].update(
            steps=len(ratios),
            over_one_and_a_half=sum(ratio > 1.5 * median for ratio in ratios),
            over_twice=sum(ratio > 2 * median for ratio in ratios),
            over_a_twentieth=sum(ratio > 1.05 * median for ratio in ratios),
        )

    def judge_healthy(self):
        steps = self.ledger.all_steps()
        self.count_scatter(steps)
        flagged_ends = sorted(step.end / 1e6 for step in steps if self.baseline.flags(step))
        counts = self.score.counts[self.run.load]
        counts.update(runs=1, steps=len(steps), flagged_steps=len(flagged_ends))
        for number, end in self.ledger.ended.items():
            answer = self.answers.requests[number]
            in_service = self.run.arrivals[number].at + sum(self.ledger.waited[number][1:])
            counts["requests"] += 1
            counts["false cause"] += answer["cause"] in FALSE_PARTS
            counts["false time"] += any(answer["time_seconds"].get(part) for part in FALSE_PARTS)
            counts["flagged requests"] += bisect.bisect(flagged_ends, end) > bisect.bisect(flagged_ends, in_service)
            if answer["cause"] in FALSE_PARTS:
                self.miss_request(number, f"a false {answer['cause']}")
        if self.answers.slowdown_count:
            counts["slowdown"] += 1
            self.miss("a false slowdown")

    def judge_slowdown(self):
        (fault,) = self.run.faults
        (steps,) = self.ledger.steps
        slowed = [step for step in steps if step.fault != NO_FAULT]
        before = [step for step in steps if step.end / 1e6 < fault.at]
        counts = self.score.counts["slowdowns"]
        counts.update(runs=1, steps_before=len(before), flagged_before=sum(map(self.baseline.flags, before)))
        counts.update(steps_after=len(slowed), flagged_after=sum(map(self.baseline.flags, slowed)))
        about = f"the slowdown in {fault.culprit or 'all phases'} at {fault.at:.1f} s"
        sightings = self.answers.sightings
        if not sightings or sightings[0].at < fault.at:
            self.miss(f"{about} was {'reported before it began' if sightings else 'not found'}")
            return
        ratio = sum(step.length for step in slowed) / sum(step.length - step.fault_length for step in slowed)
        last = sightings[-1]
        has_right_phase = last.phase == fault.culprit if fault.culprit else None
        has_lasted = last.at >= self.run.length
        found = Slowdown(
            sightings[0].at - fault.at, last.since - fault.at, last.ratio - ratio, has_right_phase, has_lasted
        )
        self.score.slowdowns.append(found)
        counts["in time"] += found.delay <= DEADLINE
        if found.delay > DEADLINE or has_right_phase is False or not has_lasted:
            self.miss(f"{about} was found after {found.delay:.0f} s, and last seen as {last}")


def score(run, ledger, answers, baseline):
    scorer = Scorer(run, ledger, answers, baseline)
    scorer.check_durations()
    {"faults": scorer.judge_faults, "healthy": scorer.judge_healthy, "slowdown": scorer.judge_slowdown}[run.purpose]()
    return scorer.score
