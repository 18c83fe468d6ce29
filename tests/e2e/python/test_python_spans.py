"""Batches, pauses, and what the daemon sees of spans that are still open."""

import pytest

from e2e.python.interpreter import figures
from harness.tool import Tool

KINDS = {"m.phase('p')": "phase_seconds", "m.pause('p')": "pause_seconds", "m.step()": "step_seconds"}


@pytest.fixture
def python(python):
    python("set_strict(True); m = Meter('m'); m.publish(running=1); ms = 10**6")
    return python


def activity(daemon):
    return daemon.snapshot()["engines"][0]["activity"]


def is_open(daemon, span):
    return activity(daemon)[KINDS[span]] is not None


def test_a_step_has_its_batch_however_it_is_timed(daemon, python):
    python("""
        t = m.now() - 500 * ms
        step = m.step().begin(t)
        step.batch(512, 1, 30, context_tokens=2**33)
        step.end(t + 250 * ms)
    """)
    names = ["prefill_tokens_total", "step_decode_requests_sum", "step_context_tokens_sum"]
    assert figures(daemon, *names, "step_duration_seconds_sum") == [512, 30, 2**33, 0.25]
    python("with m.step() as step: step.batch(prefill_tokens=8, prefill_requests=1); m.sample_cpu_wait()")
    assert figures(daemon, "prefill_tokens_total", "step_duration_seconds_count") == [520, 2]
    no_schedstat = daemon.scrape()("infermeter_records_dropped_total", reason="no_schedstat")
    assert figures(daemon, "cpu_wait_seconds_count") == [1] or no_schedstat == 1
    assert daemon.scrape().ledger()[2] == 0


def test_a_pause_begins_and_ends_by_name_and_does_not_nest(daemon, python):
    python("t = m.now() - 500 * ms; m.pause('p').end(); m.pause('p').begin(t - ms); m.pause('p').begin(t)")
    assert activity(daemon)["pause"] == "p"
    python("m.pause('p').end(t + 250 * ms); m.pause('p').end(); m.pause('p').record(t, t + 125 * ms)")
    assert activity(daemon)["pause"] is None
    assert figures(daemon, "pause_duration_seconds_sum", "pause_duration_seconds_count", pause="p") == [0.375, 2]


def test_a_pause_is_not_left_open_by_a_meter_that_is_freed(daemon, python):
    python("m.pause('p').begin()")
    assert activity(daemon)["pause"] == "p"
    python("del m")
    assert activity(daemon)["pause"] is None


def test_the_garbage_collector_can_report_its_pauses(daemon, python):
    collections = python("""
        import gc
        stages = []
        def on_collection(stage, info):
            stages.append(stage)
            m.pause('gc').begin() if stage == 'start' else m.pause('gc').end()
        gc.callbacks.append(on_collection); gc.set_threshold(1)
        for i in range(100):
            with m.pause(f'other {i}'), m.request(id='a\\0'): kept = [[] for _ in range(100)]
        gc.disable()
        stages.count('stop')
    """)
    assert figures(daemon, "pause_duration_seconds_count", pause="gc") == [collections]
    assert collections > 100


@pytest.mark.parametrize("span", KINDS)
@pytest.mark.parametrize("order", ["012", "210", "120"])
def test_a_span_is_visible_until_the_last_of_its_threads_leaves(daemon, python, span, order):
    python(f"""
        import threading
        entered, leaves = threading.Semaphore(0), [threading.Event() for _ in range(3)]
        def work(leave):
            with {span}:
                entered.release(); leave.wait()
        threads = [threading.Thread(target=work, args=[leave]) for leave in leaves]
        for thread in threads:
            thread.start(); entered.acquire()
        {span}.record(m.now())
    """)
    for number in order:
        assert is_open(daemon, span)
        python(f"leaves[{number}].set(); threads[{number}].join()")
    assert not is_open(daemon, span)
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_tasks_that_share_a_step_each_end_their_own(daemon, python):
    python("""
        import asyncio
        step, t = m.step(), m.now() - 1000 * ms
        async def work(start, end):
            step.begin(t + start * ms)
            await asyncio.sleep(0)
            step.end(t + end * ms)
        async def both():
            await asyncio.gather(work(0, 125), work(250, 750))
        asyncio.run(both())
    """)
    assert figures(daemon, "step_duration_seconds_sum", "step_duration_seconds_count") == [0.625, 2]
    assert not activity(daemon)["in_step"]


@pytest.mark.parametrize("span", KINDS)
def test_a_span_closes_at_level_off_and_when_it_is_dropped(daemon, python, channel, tmp_path, span):
    tool = Tool(channel, tmp_path)
    for close in ("span.__exit__()", "del span"):
        python(f"span = {span}; span.__enter__(); None")
        assert is_open(daemon, span)
        tool("level", "off")
        python(f"{close}; late = {span}; late.__enter__(); None")
        tool("level", "basic")
        assert not is_open(daemon, span)
        python("late.__exit__()")
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_a_forked_child_does_not_show_what_its_parent_has_open(start_daemon, python, tmp_path):
    daemon = start_daemon("--dump-dir", tmp_path / "dumps")
    python("""
        import os
        with m.phase('p'), m.step():
            if not os.fork():
                with m.phase('p'), m.step(): pass
                os._exit(0)
            os.wait()
    """)
    assert daemon.scrape()("infermeter_producer_exits_total", how="died") == 1
    daemon.stop()
    assert not list(tmp_path.glob("dumps/*"))


@pytest.mark.parametrize("span", ["m.phase('p')", "m.step()"])
def test_a_span_that_both_sides_of_a_fork_leave_counts_once(daemon, python, span):
    python(f"""
        import os
        with {span}:
            child = os.fork()
        os.wait() if child else os._exit(0)
    """)
    counts = figures(daemon, "phase_duration_seconds_count", "step_duration_seconds_count")
    assert sum(count or 0 for count in counts) == 1


def test_each_of_many_tasks_finds_its_own_entry_and_keeps_its_context_clean(daemon, python):
    # Ending another task's entry would put an end before its start, which raises.
    variables = python("""
        import asyncio, contextvars, random
        step, t = m.step(), m.now() - 1000 * ms
        async def work(start, turns):
            step.begin(t + start * ms)
            for _ in range(turns): await asyncio.sleep(0)
            step.end(t + (start + 1) * ms)
            return len(contextvars.copy_context())
        async def main():
            turns = random.Random(1).sample(range(1, 51), 50)
            return await asyncio.gather(*(work(10 * i, n) for i, n in enumerate(turns)))
        asyncio.run(main())
    """)
    assert variables == [0] * 50
    assert figures(daemon, "step_duration_seconds_sum", "step_duration_seconds_count") == [pytest.approx(0.05), 50]
