"""What the dashboard shows of health, groups of ranks, objectives and delays."""

import pytest

from e2e.cli.groups import hang, record_delays, start_group, starving, straggle

pytestmark = pytest.mark.unsanitized


def test_a_straggler_then_a_stall_then_a_death(start_daemon, start_producer, browser):
    daemon = start_daemon("--stall-after", "200ms")
    ranks = start_group(start_producer)
    start_producer("llama").join_front_end("tp")
    pids = [rank.pid() for rank in ranks]
    straggle(daemon, ranks, slow=1)
    browser.open(daemon.url)
    browser.wait_for(
        "#alerts",
        f"Straggler: rank 1 (pid {pids[1]}) of llama (group tp) has arrived last in 100% of recent rounds,"
        " which costs 30% of a step.",
    )
    browser.wait_for("#group-0", f"Step forward 1 straggler after `forward` {pids[1]} 100% 3 ms 10 ms 8 ms 0 ok")
    assert "front end of tp" in browser.text("#producers")
    hang(daemon, ranks, stuck=2)
    browser.wait_for("#alerts", f"rank 2 (pid {pids[2]}) has not arrived at round 80, and is in `forward`")
    browser.wait_for("#group-0 tbody tr", "2 blamed in `forward` for")
    browser.wait_for("#producers tbody tr", "2 of tp stalled in `forward` for")
    ranks[2].kill()
    browser.wait_for("#group-0 tbody tr", "2 blamed died in `forward`")


def test_64_ranks_with_markup_for_names_fit_a_phone(daemon, start_producer, browser):
    markup = "<img src=x>" + "w" * 100
    ranks = start_group(start_producer, 64, markup, stages=2, phase=markup, env={"INFERMETER_RING_KB": "4"})
    for rank in ranks[:50] + ranks[51:]:
        rank.phase_span(rank.forward, rank.now(), rank.now())
        rank.arrive(0, rank.now())
    ranks[0].pause_begin(ranks[0].pause(markup), ranks[0].now() - 5 * 10**9)
    start_producer("llama").skip_health(markup)
    browser.resize(360, 740)
    browser.open(daemon.url)
    browser.wait_for("#group-0 tbody tr", "50 1 behind")
    browser.wait_for("#alerts", f"Paused: llama (group {markup}) is in the pause `{markup}` for")
    browser.wait_for("#alerts", f"would go unseen: {markup}")
    assert markup in browser.text("#group-0 thead")
    assert browser.evaluate("document.getElementById('group-0').offsetHeight") < 740
    assert browser.evaluate("[document.images.length, document.documentElement.scrollWidth]") == [0, 360]


def test_a_starved_engine(start_daemon, producer, browser):
    daemon = start_daemon("--stall-after", "2s")
    browser.open(daemon.url)
    with starving(daemon, producer):
        browser.wait_for("#alerts", 'Starved: model "m"')


def test_objectives_and_delays_show_only_when_measured(start_daemon, producer, browser):
    browser.open(start_daemon("--slo-ttft", "1s", "--stall-after", "1h").url)
    browser.wait_for("#tile-tokens", "0 in all")
    assert [browser.text(part) for part in ("#alerts", "#delays", "#step-load", "#rank-cards")] == [""] * 4
    record_delays(producer)
    for selector, text in (
        ("#alerts", "NaN: m has had 2 outputs with NaN logits."),
        ("#tile-objective", "25% 3 missed · 1 not judged"),
        ("#outcomes", "1 open · the oldest for"),
        ("#step-load", "Prefill tokens 512 512 Decoding requests 30 30 Context tokens 41,000 41,000"),
        ("#delays", "Pause <i>gc 1 120 ms 120 ms"),
        ("#delays", "Preempted 1 40 ms 40 ms"),
        ("#delays", "Transfer 1 7 ms"),
        ("#delays", "1 preemption · 1 sent · 1 received"),
    ):
        browser.wait_for(selector, text)
