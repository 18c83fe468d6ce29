"""The baseline: it flags each step that is above a fitted p99 of step time against tokens.

To be fair to it, it is fitted to healthy steps of the same engine under every kind of load, with one curve for steps
that have a prefill and one for those that have none. A curve joins the p99s of groups of steps with like token
counts, so it follows a cost that is not linear. It is then scaled until just 1% of those steps lie above it.
"""

import bisect
import statistics

GROUP_STEPS = 500
FEWEST_STEPS = 100
GROUP_RATIO = 1.25


def groups(steps):
    """A group ends with enough steps, or sooner once its token counts are too unlike."""
    found = [[]]
    for step in sorted(steps, key=lambda step: step.tokens):
        group = found[-1]
        may_end = len(group) >= FEWEST_STEPS and step.tokens > group[-1].tokens
        if may_end and (len(group) >= GROUP_STEPS or step.tokens > group[0].tokens * GROUP_RATIO):
            found.append([])
        found[-1].append(step)
    return found


def p99(values):
    return statistics.quantiles(values, n=100)[-1]


class Curve:
    def __init__(self, steps):
        points = [
            (statistics.fmean(step.tokens for step in group), p99([step.length for step in group]))
            for group in groups(steps)
            if len(group) >= FEWEST_STEPS
        ]
        self.tokens, self.limits = zip(*points, strict=True)
        # Past the last point it goes on as its upper half does.
        upper = points[min(len(points) // 2, len(points) - 2) :]
        self.slope = max(0, statistics.linear_regression(*zip(*upper, strict=True)).slope) if len(upper) > 1 else 0
        self.scale = p99([step.length / self._shape(step.tokens) for step in steps])

    def at(self, tokens):
        return self.scale * self._shape(tokens)

    def _shape(self, tokens):
        after = bisect.bisect(self.tokens, tokens)
        if after == 0:
            return self.limits[0]
        if after == len(self.tokens):
            return self.limits[-1] + self.slope * (tokens - self.tokens[-1])
        share = (tokens - self.tokens[after - 1]) / (self.tokens[after] - self.tokens[after - 1])
        return self.limits[after - 1] + share * (self.limits[after] - self.limits[after - 1])


class Baseline:
    def __init__(self, steps):
        self.curves = [Curve([s for s in steps if bool(s.prefill_tokens) == prefills]) for prefills in (False, True)]
        self.limits = {}

    def flags(self, step):
        key = (step.prefill_tokens > 0, step.tokens)
        if key not in self.limits:
            self.limits[key] = self.curves[key[0]].at(step.tokens)
        return step.length > self.limits[key]
