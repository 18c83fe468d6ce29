"""Whether lanes have the right times, and what each level costs. A missed goal is marked, and is no failure."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from rig import KERNEL_NS, LAYERS, require

from harness.cuda import SAMPLED, SPAN_SECONDS, SPANS, UP, set_level

# The run at level kernel has the default settings and lasts for one of their periods.
DEFAULT_PERIOD_SECONDS = 30
GOALS = {"lanes": 0.005, "kernel": 0.02}


def lane_times(rig):
    producer = rig.start("lanes")
    producer.bracket(producer.lane("warm_up"), 1, 1000)
    producer.synchronize()
    # Everything is queued behind this kernel, so that the host's pace plays no part.
    producer.bracket(producer.lane("warm_up"), 1, int(500e6 * rig.pace))
    producer.mark(0)
    producer.bracket(rig.lane, 1, 2_000_000, times=50)
    producer.mark(1)
    producer.synchronize()
    producer.collect()
    scrape, theirs = rig.daemon.scrape(), producer.between_marks() / 1e9
    count, ours = scrape(SPANS, lane="decode") or 0, scrape(SPAN_SECONDS, lane="decode") or 0
    found = f"{count:.0f} spans of 50, {ours * 1e3:.3f} ms; independent events {theirs * 1e3:.3f} ms"
    require(count == 50 and abs(ours - theirs) <= 0.01 * theirs, found)
    return found


def throughput(rig):
    rig.start("off", {}).capture_graph(KERNEL_NS, LAYERS)
    rig.run_for(3)
    # Off and lanes take turns, as the difference between them is smaller than a GPU's drift.
    turns = {"off": [], "lanes": []}
    for level in ("off", "lanes", "lanes", "off") * 2:
        set_level(rig.channel, level)
        turns[level].append(rig.run_for(2.5))
    rates = {level: statistics.mean(found) for level, found in turns.items()}
    set_level(rig.channel, "kernel")
    rates["kernel"] = rig.run_for(DEFAULT_PERIOD_SECONDS)
    scrape = rig.wait_for(lambda scrape: scrape(SAMPLED) or scrape(UP) == 0)
    require(scrape(UP), f"CUPTI tracing does not work: {rig.stop_reason()}")
    rig.change_level("off")
    rates["off again"] = rig.run_for(10)
    lines = [
        f"{3 * LAYERS} kernels a step; {scrape(SAMPLED):.2f} s of {DEFAULT_PERIOD_SECONDS} s traced at level kernel"
    ]
    for level, rate in rates.items():
        cost = 1 - rate / rates["off"]
        goal = GOALS.get(level)
        verdict = f"  goal {goal:.1%}: {'met' if cost <= goal else 'MISSED'}" if goal else ""
        lines.append(f"      {level:10}{rate:9.2f} steps/s  cost {cost:6.2%}{verdict}")
    return "\n".join(lines)


def cost_inside_a_window(rig):
    """A stall for the whole of each window would still meet the goal for level kernel."""
    producer = rig.start("lanes")
    producer.capture_graph(KERNEL_NS, LAYERS)
    rig.run_for(2)
    untraced, usual_ns = rig.run_for(4), producer.longest_step()

    def longest_step_on_changing_to(level):
        longest_ns = 0
        with ThreadPoolExecutor(1) as pool:
            change = pool.submit(rig.change_level, level)
            while not (longest_ns and change.done()):
                rig.run_for(1)
                longest_ns = max(longest_ns, producer.longest_step())
        change.result()
        return longest_ns

    attach_ns = longest_step_on_changing_to("kernel")
    traced, traced_ns = rig.run_for(4), producer.longest_step()
    require(rig.daemon.scrape()(UP), f"tracing stopped: {rig.stop_reason()}")
    detach_ns = longest_step_on_changing_to("lanes")
    return (
        f"{1 - traced / untraced:.2%} of the steps; the longest step is {usual_ns / 1e6:.1f} ms untraced, "
        f"{attach_ns / 1e6:.1f} ms as tracing starts, {traced_ns / 1e6:.1f} ms traced, "
        f"{detach_ns / 1e6:.1f} ms as it stops"
    )
