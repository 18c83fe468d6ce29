"""Holds the daemon's answers against the harness's own times."""

from collections import Counter, defaultdict

from ..score import FALSE_PARTS, rounded

# A stopped process records nothing, so the records can only say whether a step was open.
RIGHT_CAUSES = {
    "long prompt": ("other_prefill",),
    "SIGSTOP": ("slow_step", "between_steps"),
    "CPU hog": ("cpu_wait",),
    "collection": ("pause",),
    "full queue": ("queue",),
}


def time_lost(injected, victim, twin):
    """What it took longer than its twin, but no more than it spent under the fault."""
    exposed = min(victim.ended_at, injected.ended_at) - max(victim.sent_at, injected.began_at)
    return min(victim.duration - twin.duration, exposed)


def true_culprit(injected):
    """For the queue, what it was short of. None where the harness knows of none."""
    if injected.fault.kind == "long prompt":
        return injected.intruders[0].id
    return "gc" if injected.fault.kind == "collection" else injected.fault.short_of


def given_culprit(answer):
    return answer["queue"]["short_of"] if answer["cause"] == "queue" else answer["culprit"]


class Score:
    def __init__(self, answers):
        self.answers = answers  # by id
        self.counts = defaultdict(Counter)  # by a row's name
        self.misses = {}  # by id

    def answer_to(self, request):
        assert request.id in self.answers, f"the daemon has no {request.id}"
        return self.answers[request.id]

    def miss(self, request, text):
        answer = self.answer_to(request)
        given = f"cause {answer['cause']}, culprit {given_culprit(answer)}; {rounded(answer['time_seconds'])}"
        self.misses[request.id] = f"{text}\n    {request.id} for {request.duration:.3f} s: {given}"

    def judge_victim(self, injected, victim, lost):
        kind, culprit, answer = injected.fault.kind, true_culprit(injected), self.answer_to(victim)
        has_right_cause = answer["cause"] in RIGHT_CAUSES[kind]
        has_right_culprit = has_right_cause and given_culprit(answer) == culprit
        self.counts[kind].update({"cause": 1, "right cause": int(has_right_cause)})
        if culprit:
            self.counts[kind].update({"culprit": 1, "right culprit": int(has_right_culprit)})
        if not has_right_cause:
            self.miss(victim, f"{kind} took {lost:.3f} s: wrong cause")
        elif culprit and not has_right_culprit:
            self.miss(victim, f"{kind} took {lost:.3f} s: the culprit is {culprit}")

    def judge_fault(self, injected):
        is_felt = False
        for victim, twin in zip(injected.victims, injected.twins, strict=True):
            lost = time_lost(injected, victim, twin)
            if 2 * lost >= victim.duration:
                is_felt = True
                self.judge_victim(injected, victim, lost)
        self.counts[injected.fault.kind].update(injected=1, unfelt=int(not is_felt), victims=len(injected.victims))

    def judge_healthy(self, row, requests):
        counts = self.counts[row]
        for request in requests:
            answer = self.answer_to(request)
            counts["requests"] += 1
            counts["false cause"] += answer["cause"] in FALSE_PARTS
            counts["seconds"] += answer["duration_seconds"]
            counts["cpu_wait"] += answer["time_seconds"].get("cpu_wait", 0)
            if answer["cause"] in FALSE_PARTS:
                self.miss(request, f"healthy, {row}: a false {answer['cause']}")
