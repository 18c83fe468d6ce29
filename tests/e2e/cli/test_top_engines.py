"""What infermeter top shows of health, groups of ranks, objectives and delays."""

import json
import re

from e2e.cli.groups import MS, hang, record_delays, start_group, straggle
from harness import REPOSITORY, wait_until
from harness.tool import Terminal, serving

WIDE = {"COLUMNS": "200"}


def expect(frame, *patterns):
    for pattern in patterns:
        assert re.search(pattern, frame), f"{pattern}\n{frame}"


def test_a_straggler_then_a_stall_then_a_death(tool, start_daemon, start_producer):
    daemon = start_daemon("--stall-after", "200ms")
    ranks = start_group(start_producer)
    start_producer("llama").join_front_end("tp")
    pids = [rank.pid() for rank in ranks]
    straggle(daemon, ranks, slow=1)
    ranks[3].lane_span(ranks[3].lane("decode"), ranks[3].now() - MS, ranks[3].now())
    expect(
        tool("top", env=WIDE),
        "GPU lanes summed over ranks",
        rf"Straggler: rank 1 \(pid {pids[1]}\) of llama \(group tp\) has arrived last in 100% .* costs 30% of a step",
        r"Group tp idle, 4 of 4 ranks here.*\nrank +pid +state +doing +last +by +step +forward\n"
        rf" +1 +{pids[1]} +straggler +after `forward` +100% +3.00 ms +10.0 ms +8.00 ms\n"
        rf" +0 +{pids[0]} +ok +after `forward` +0% +- +10.0 ms +5.00 ms\n",
        r"basic +0 +front end of tp",
    )
    hang(daemon, ranks, stuck=2)
    expect(
        tool("top", env=WIDE),
        rf"Stalled: .* rank 2 \(pid {pids[2]}\) has not arrived",
        rf"forward\n +2 +{pids[2]} +blamed +in `forward` for",
        rf"{pids[2]} +llama +stalled +basic +0 +2 of tp +in `forward` for",
    )
    ranks[2].kill()
    wait_until(lambda: daemon.snapshot()["engines"][0]["ranks"][2]["ended"])
    expect(tool("top", env=WIDE), rf"2 +{pids[2]} +blamed +died in `forward`")


def test_of_64_ranks_the_one_behind_is_on_the_first_screen(daemon, start_producer, channel, tmp_path, cleanup):
    ranks = start_group(start_producer, size=64, stages=2, env={"INFERMETER_RING_KB": "4"})
    for rank in ranks[:50] + ranks[51:]:
        rank.arrive(0, rank.now())
    terminal = Terminal(channel, tmp_path, 80, 30)
    cleanup.callback(terminal.close)
    terminal.run("top")
    screen = terminal.wait_for("behind")
    expect(screen, rf"rank +stage +pid.*\n +50 +1 +{ranks[50].pid()} +behind", "and 56 more")


def test_names_stay_text_and_nothing_passes_the_edge(tool, start_daemon, start_producer):
    daemon = start_daemon("--stall-after", "200ms")
    name = "\x1b[2J\x06\n" + "w" * 100
    ranks = start_group(start_producer, size=2, group=name, phase=name)
    ranks[0].pause_span(ranks[0].pause(name), ranks[0].now() - MS, ranks[0].now())
    straggle(daemon, ranks, slow=1)
    hang(daemon, ranks, stuck=1)
    assert not re.search("[\x00-\x09\x0b-\x1f]", tool("top", env=WIDE) + tool("doctor", status=1))
    for width in (1, 24, 80):
        tables = tool("top", env={"COLUMNS": str(width)}).split("\n\n", 1)[1]
        assert max(map(len, tables.splitlines())) == width


def test_objectives_and_delays_show_only_when_measured(tool, start_daemon, producer):
    start_daemon("--slo-ttft", "1s", "--stall-after", "1h")
    producer.tokens(1)
    assert not re.search("Delays|oldest|step prefill|NaN|Group", tool("top"))
    record_delays(producer)
    expect(
        tool("top"),
        r"NaN: m has had 2 outputs with NaN logits",
        r"within SLO +\S+ +25%",
        r"SLO verdicts +1 met, 3 missed, 1 not judged",
        r"oldest open +[\d.]+ m?s",
        r"step prefill +512 tokens max 512",
        r"step decode +30 requests",
        r"step context +41,000 tokens",
        r"refused +1 of the errors",
        r"preemptions +1",
        r"transfers +1 sent, 1 received",
        r"preempted +1 +40.0 ms",
        r"transfer +1 +7.00 ms",
        r"pause <i>gc +1 +120 ms",
    )


def test_the_snapshot_of_release_0_1_0(tool, channel):
    snapshot = json.loads((REPOSITORY / "tests/e2e/compat/0.1.0/snapshot.json").read_text())
    snapshot["daemon"]["channel"] = channel
    snapshot["producers"][0].update(stalled=True, idle_seconds=42, pid=77)
    snapshot["models"][0]["requests"]["within_slo_ratio"] = 0.6
    with serving(json.dumps(snapshot)) as url:
        frame, report = tool("top", "--url", url), tool("doctor", "--url", url, status=1)
    expect(frame, r"Stalled: pid 77 of .* silent for 42s", r"within SLO +\S+ +60%")
    expect(report, r"PROBLEM +stall +Stalled: pid 77 .*\n +fix: sudo gdb -p 77 ")
