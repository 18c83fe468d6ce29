"""The tables, and the goal."""

from ..report import percent, print_table, total
from .plan import KINDS
from .score import RIGHT_CAUSES

GOAL = 0.9
HEALTHY_ROWS = ("warming up", "between faults")


def print_rules():
    print("A victim is scored if the fault took at least half of its duration. The right causes are:")
    for kind, causes in RIGHT_CAUSES.items():
        print(f"  {kind}: {' or '.join(causes)}")
    print("The right culprits are the long prompt's id, the pause gc, and what the queue was short of.\n", flush=True)


def share(counts, part, whole):
    return f"{counts[part]} ({percent(counts, part, whole)})" if counts[whole] else "-"


def print_faults(score):
    def row(name, counts):
        right = [share(counts, f"right {what}", what) for what in ("cause", "culprit")]
        return [name, counts["injected"], counts["unfelt"], counts["victims"], counts["cause"], *right]

    head = ["Fault", "injected", "with none scored", "victims", "requests scored", "right cause", "right culprit"]
    print_table([head, *(row(kind, score.counts[kind]) for kind in KINDS), row("all", total([score], KINDS))])


def print_healthy(score):
    """Their wait for a CPU shows whether the machine was quiet."""

    def row(name, counts):
        false = share(counts, "false cause", "requests")
        return [name, counts["requests"], false, percent(counts, "cpu_wait", "seconds")]

    head = ["Healthy", "requests", "false slow_step or straggler", "time in cpu_wait"]
    print_table([head, *(row(name, score.counts[name]) for name in HEALTHY_ROWS)])


def print_score(score, slowdowns):
    if score.misses:
        print(*score.misses.values(), "", sep="\n")
    print_faults(score)
    print_healthy(score)
    print(f"Slowdowns reported, of which none was injected: {len(slowdowns)}.")
    for slowdown in slowdowns:
        print(f"  {slowdown}")


def print_goal(score):
    """Returns whether it is met."""
    counts = total([score], KINDS)
    is_met = all(score.counts[kind]["cause"] for kind in KINDS) and counts["right cause"] >= GOAL * counts["cause"]
    figure = percent(counts, "right cause", "cause")
    print(
        f"The right cause for {GOAL:.0%}, with every kind of fault scored: {figure}, {'met' if is_met else 'MISSED'}."
    )
    return is_met
