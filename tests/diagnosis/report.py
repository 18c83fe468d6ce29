"""The tables, and the goals."""

import statistics
from collections import Counter

from .scenarios import KINDS, LOADS, SLOWDOWN
from .score import DEADLINE

TITLES = {"noisy": "A noisy machine", "tight": "A GPU of its own"}


def percent(counts, part, whole):
    return f"{100 * counts[part] / counts[whole]:.2f}%" if counts[whole] else "-"


def total(scores, rows):
    return sum((score.counts[row] for score in scores for row in rows), Counter())


def print_table(rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, map(str, cells), widths[1:]), sep="  ")
    print()


def print_faults(score):
    def row(name, counts):
        right = [percent(counts, f"right {what}", what) for what in ("cause", "culprit", "short_of")]
        return [
            name,
            counts["seeded"],
            counts["faults"],
            counts["cause"],
            counts["short_of"],
            *right,
            counts["flagged"],
        ]

    head = ["Fault", "seeded", "scored", "requests", "queued", "right cause", "culprit", "short_of", "baseline flags"]
    print_table([head, *(row(kind, score.counts[kind]) for kind in KINDS), row("all", total([score], KINDS))])


def print_healthy(score):
    def row(name, counts):
        ours = [percent(counts, "false cause", "requests"), percent(counts, "false time", "requests")]
        baseline = [percent(counts, "flagged_steps", "steps"), percent(counts, "flagged requests", "requests")]
        return [name, counts["runs"], counts["requests"], *ours, counts["slowdown"], *baseline]

    head = ["Healthy load", "runs", "requests", "false cause", "any time", "slowdowns", "baseline: steps", "requests"]
    print_table([head, *(row(load, score.counts[load]) for load in LOADS), row("all", total([score], LOADS))])


def median_and_worst(values, form):
    sizes = [abs(value) for value in values]
    return f"{form.format(statistics.median(sizes))} in the median, {form.format(max(sizes))} at worst"


def print_slowdowns(score):
    counts, found = score.counts["slowdowns"], score.slowdowns
    print(f"Lasting slowdowns of {SLOWDOWN:.0%}: {counts['in time']} of {counts['runs']} found within {DEADLINE} s.")
    if found:
        phases = [one.has_right_phase for one in found if one.has_right_phase is not None]
        print(f"  Found at all: {len(found)}, after {median_and_worst([one.delay for one in found], '{:.1f} s')}.")
        print(f"  Still reported at the end: {sum(one.has_lasted for one in found)}.")
        print(f"  Error of since: {median_and_worst([one.since_error for one in found], '{:.1f} s')}.")
        print(f"  Error of ratio: {median_and_worst([one.ratio_error for one in found], '{:.3f}')}.")
        print(f"  Right phase: {sum(phases)} of the {len(phases)} that were in one phase.")
    before, after = (percent(counts, f"flagged_{when}", f"steps_{when}") for when in ("before", "after"))
    print(f"  The baseline flags {before} of steps before one and {after} in it, and reports no change.")
    passing = score.counts["fault runs"]
    print(f"Runs whose passing faults were reported as a slowdown: {passing['slowdown']} of {passing['runs']}.\n")


def print_score(scatter, score):
    shares = [
        percent(score.counts["scatter"], name, "steps")
        for name in ("over_a_twentieth", "over_one_and_a_half", "over_twice")
    ]
    print(f"== {TITLES[scatter]}")
    print("Healthy steps over 1.05, 1.5 and 2 times the median for their batch: {}, {} and {}.\n".format(*shares))
    print_faults(score)
    print_healthy(score)
    print_slowdowns(score)


def goals(scores):
    """Each goal, the figure, and whether it is met. Shares of requests must hold for each scatter alone."""

    def share(name, counts, part, whole, is_met):
        return name, percent(counts, part, whole), counts[whole] > 0 and is_met(counts[part] / counts[whole])

    faults = total(scores.values(), KINDS)["faults"]
    yield "500 faults with requests to score", faults, faults >= 500
    for scatter, score in scores.items():
        hit, healthy = total([score], KINDS), total([score], LOADS)
        yield share(f"{scatter}: right cause for 99%", hit, "right cause", "cause", lambda x: x >= 0.99)
        yield share(f"{scatter}: right culprit for 95%", hit, "right culprit", "culprit", lambda x: x >= 0.95)
        yield share(f"{scatter}: right short_of for 95%", hit, "right short_of", "short_of", lambda x: x >= 0.95)
        yield share(f"{scatter}: false cause for under 1%", healthy, "false cause", "requests", lambda x: x < 0.01)
    healthy, slowed = total(scores.values(), LOADS), total(scores.values(), ["slowdowns"])
    yield share("false slowdown in under 1% of runs", healthy, "slowdown", "runs", lambda x: x < 0.01)
    yield share(f"every slowdown found within {DEADLINE} s", slowed, "in time", "runs", lambda x: x == 1)


def print_goals(scores):
    """Returns whether all are met."""
    rows = list(goals(scores))
    print_table([["Goal", "", ""], *([name, figure, "met" if is_met else "MISSED"] for name, figure, is_met in rows)])
    return all(is_met for _, _, is_met in rows)
