"""Where the package departs from prometheus_client, and the faults that people met with that library."""

import os

import pytest

from harness import segments, wait_until

BAD_VALUES = [
    "c.inc(-1)",
    "c.inc(float('nan'))",
    "c.inc(float('inf'))",
    "h.observe(float('nan'))",
    "h.observe(float('-inf'))",
    "h.observe_weighted(1, -1)",
    "s.observe(float('nan'))",
    "g.inc(float('nan'))",
]
DECLARE = "c, g, h, s = Counter('c', ''), Gauge('g', ''), Histogram('h', ''), Summary('s', '')"


def test_a_bad_value_is_counted_and_does_not_raise(daemon, python):
    python(f"{DECLARE}; c.inc(5); g.inc(4); h.observe(1); h.observe_weighted(2, weight=3); s.observe(7)")
    python("; ".join([*BAD_VALUES, "c.inc(10**400)"]))
    scrape = daemon.scrape()
    assert [scrape(name) for name in ("c_total", "g", "h_count", "h_sum", "s_sum")] == [5, 4, 4, 7, 7]
    assert scrape("infermeter_records_invalid_total", reason="bad_value") == len(BAD_VALUES) + 1


def test_strict_mode_raises_instead(daemon, start_python):
    python = start_python({"INFERMETER_STRICT": "1"})
    python(f"{DECLARE}; g.set(float('nan'))")
    assert [python.raises(code).split(":")[0] for code in BAD_VALUES] == ["ValueError"] * len(BAD_VALUES)
    python("set_strict(False); c.inc(-1)")
    assert daemon.scrape().ledger() == (0, 0, 1)


def test_any_text_is_a_label_value_and_limits_are_reported(daemon, python):
    python(r"c = Counter('c', '', ['v']); [c.labels(v).inc() for v in ('a\0b', 'a\0c', 'x\ud800')]; None")
    assert python("diagnose()") is None
    python("c.labels('v' * 5000).inc(); Counter('wide', '', [f'l{i}' for i in range(70)]).labels(*range(70)).inc()")
    assert "too long" in python("diagnose()")
    scrape = daemon.scrape()
    assert [labels["v"][:3] for labels, _ in scrape.find("c_total")] == ["a\ufffdb", "a\ufffdc", "x\ufffd\ufffd"]
    assert scrape("infermeter_series_rejected_total", reason="bad_argument") == 2


def test_timers_and_decorators_cover_functions_and_coroutines(daemon, python):
    duration = python("""
        import asyncio, inspect, time
        h, s, busy = Histogram('h', '', ['status']), Summary('s', ''), Gauge('busy', '')
        failures, last = Counter('failures', ''), Gauge('last', '')

        with h.time() as timer:
            time.sleep(0.01)
            timer.labels(status=200)

        @s.time()
        @busy.track_inprogress()
        @failures.count_exceptions(KeyError)
        async def handle(key, default=1):
            await asyncio.sleep(0.02)
            return {'a': default}[key]

        async def serve():
            return await asyncio.gather(handle('a'), handle('b'), return_exceptions=True)

        assert asyncio.run(serve())[0] == 1 and str(inspect.signature(handle)) == '(key, default=1)'
        last.time()(time.sleep)(0.01)
        timer.duration
    """)
    scrape = daemon.scrape()
    assert scrape("h_sum", status="200") == duration >= 0.01
    assert (scrape("s_count"), scrape("busy"), scrape("failures_total")) == (2, 0, 1)
    assert scrape("s_sum") >= 0.039
    assert scrape("last") >= 0.01


def test_set_function_is_sampled_and_a_failure_reads_nan(daemon, python):
    python("infermeter._sampler.PERIOD_SECONDS = 0.01; queue = [3]; g = Gauge('g', '')")
    python("g.set_function(lambda: queue[0])")
    assert daemon.scrape()("g") == 3
    python("queue.clear()")
    wait_until(lambda: "\ng NaN\n" in daemon.get("/metrics"))
    python("queue.append(4)")
    wait_until(lambda: daemon.scrape()("g") == 4)


def test_registries_catch_duplicates_and_unregistering_removes(daemon, python):
    python("c = Counter('c', '', ['k']); c.labels('a').inc(); g = Gauge('g', '')")
    assert daemon.scrape()("c_total") == 1
    python("REGISTRY.unregister(c); REGISTRY.unregister(g); Counter('c', '').inc(2)")
    scrape = daemon.scrape()
    assert (scrape.find("c_total"), scrape("g")) == ([({}, 2)], None)

    python("import prometheus_client as stock; theirs = stock.CollectorRegistry()")
    python("Counter('d', '', registry=theirs).inc()")
    assert "Duplicated" in python.raises("stock.Gauge('d_total', '', registry=theirs)")
    assert (python("stock.generate_latest(theirs)"), daemon.scrape()("d_total")) == (b"", 1)


def test_a_series_stays_while_another_metric_of_the_process_holds_it(daemon, python):
    python("a, b = (Counter('c', '', ['k'], registry=None) for _ in 'ab'); a.labels(1).inc(); b.labels(1).inc()")
    python("a.remove(1); b.labels(1).inc()")
    assert daemon.scrape()("c_total") == 3
    python("b.clear()")
    assert daemon.scrape()("c_total") is None


def test_a_subclass_keeps_its_methods_and_attributes_in_its_children(daemon, python):
    python("""
        class Scaled(Counter):
            def __init__(self, *args, scale, **kwargs):
                super().__init__(*args, **kwargs)
                self.scale = scale
            def inc(self, amount=1):
                super().inc(amount * self.scale)
        Scaled('c', '', ['self'], scale=10).labels(self='x').inc(2)
    """)
    assert daemon.scrape()("c_total", self="x") == 20


def test_a_late_worker_does_not_overwrite_a_gauge_with_its_initial_zero(daemon, start_python):
    declare = "g = Gauge('g', '', multiprocess_mode='mostrecent'); e = Enum('e', '', states=['starting', 'up'])"
    first, late = start_python(), start_python()
    first(declare)
    assert daemon.scrape()("g") == 0
    first("g.set(7); e.state('up')")
    late(declare)
    scrape = daemon.scrape()
    assert (scrape("g"), scrape("e", e="starting"), scrape("e", e="up")) == (7, 0, 1)


def test_nor_does_a_late_worker_whose_clock_is_ahead(daemon, start_python, unshare):
    declare = "g = Gauge('g', '', multiprocess_mode='mostrecent')"
    start_python()(f"{declare}; g.set(7)")
    start_python(prefix=unshare("--time", "--monotonic=5000", "--fork", "--kill-child"))(declare)
    assert daemon.scrape()("g") == 7


def test_gauges_forget_a_killed_worker_with_no_hook(daemon, start_python):
    a, b = start_python(), start_python()
    for python, value in ((a, 10), (b, 3)):
        python(f"for mode in ('max', 'sum', 'all'): Gauge('g_' + mode, '', multiprocess_mode=mode).set({value})")
    assert (daemon.scrape()("g_max"), daemon.scrape()("g_sum")) == (10, 13)
    a.kill()
    scrape = daemon.scrape()
    assert (scrape("g_max"), scrape("g_sum"), scrape.find("g_all")) == (3, 3, [({"pid": str(b.process.pid)}, 3)])


@pytest.mark.unsanitized
def test_two_thousand_short_lived_workers_leave_their_counts_and_nothing_else(daemon, start_python, channel):
    python = start_python({"INFERMETER_RING_KB": "4"})
    python("""
        import os
        c = Counter('c', '')
        def run_workers(count):
            for _ in range(count):
                if not (pid := os.fork()):
                    c.inc()
                    os._exit(0)
                os.waitpid(pid, 0)
    """)
    for batch in range(1, 21):
        python("run_workers(100)")
        assert daemon.scrape()("c_total") == 100 * batch
    assert python.finish() == 0
    wait_until(lambda: not segments(channel))
    assert daemon.scrape()("c_total") == 2000


def test_a_child_that_never_records_makes_no_segment_even_if_forked_amid_a_registration(daemon, python, channel):
    python(f"""
        import glob, os, threading
        c = Counter('c', '', ['k']); Gauge('g', '')
        inside, done = threading.Event(), threading.Event()
        def register_slowly():
            with infermeter._series.lock:
                inside.set(); done.wait()
        threading.Thread(target=register_slowly).start(); inside.wait()
        if not (pid := os.fork()):
            before = len(glob.glob('/dev/shm/infermeter.{channel}.*'))
            c.labels('child').inc(before)
            os._exit(0)
        os.waitpid(pid, 0); done.set()
    """)
    assert daemon.scrape()("c_total", k="child") == 1


@pytest.mark.unsanitized
def test_adding_and_removing_children_leaves_memory_flat(daemon, python, channel):
    python("""
        import sys
        g = Gauge('g', '', ['request', 'kind'])
        def churn(first, count):
            for i in range(first, first + count):
                g.labels(request=i, kind='k').set(1)
                g.remove(i, 'k')
            return sys.getallocatedblocks()
        g.labels('kept', 'k').set(2)
    """)
    blocks = python("churn(0, 1000)")
    (segment,) = segments(channel)
    pages = segment.stat().st_blocks
    assert python("churn(1000, 99_000)") < blocks + 200
    assert segment.stat().st_blocks == pages
    assert daemon.scrape().find("g") == [({"kind": "k", "request": "kept"}, 2)]


def test_many_children_are_each_found_again(daemon, python):
    python("""
        c = Counter('c', '', ['a', 'b'])
        for _ in range(2):
            for i in range(500):
                c.labels(b=f'value {i // 20}', a=1000 + i % 20).inc(i)
    """)
    found = {(labels["a"], labels["b"]): value for labels, value in daemon.scrape().find("c_total")}
    assert found == {(str(1000 + i % 20), f"value {i // 20}"): 2 * i for i in range(500)}


def test_bad_files_beside_a_writer_do_not_spoil_the_scrape(daemon, python, channel):
    python("Counter('c', '').inc(5)")
    (good,) = segments(channel)
    with good.open("rb") as segment:
        header = segment.read(4096)
    future = header[:4] + b"\x63\x00" + header[6:]
    for name, content in (("random", os.urandom(8192)), ("future", future)):
        draft = good.with_name(f"draft.{channel}")
        draft.write_bytes(content)
        draft.rename(good.with_suffix(f".{name}"))
    wait_until(lambda: daemon.scrape()("infermeter_segments_rejected_total") == 2)
    scrape = daemon.scrape()
    assert (scrape("c_total"), scrape("infermeter_segments_rejected_total", reason="version")) == (5, 1)


def test_a_colon_stays_in_a_name(daemon, python):
    python("Gauge('vllm:num_requests_running', 'Running.').set(2)")
    accept = {"Accept": "text/plain;version=0.0.4;escaping=underscores"}
    assert daemon.request("/metrics", headers=accept).body.count(b"vllm:num_requests_running ") == 3


def test_counts_outlive_a_writer_that_exits_before_the_daemon_starts(start_daemon, python, channel):
    python("Counter('c', '').inc(3)")
    assert python("diagnose()") == f"no infermeterd is serving the channel '{channel}' in this /dev/shm"
    assert python.finish() == 0
    assert start_daemon().scrape()("c_total") == 3


EVERY_CALL = f"""{DECLARE}; c.inc(); c.reset(); g.set(1); h.observe(1); s.observe(1); Info('i', '').info({{'a': 'b'}})
e = Enum('e', '', ['k'], states=['a']); e.labels(1).state('a'); e.clear()
m = Meter('m')
with m.step(), m.phase('p'), m.request(3) as r: r.output()
(diagnose(), m.diagnose())"""


def test_with_no_room_the_program_runs_on_and_can_ask_why(start_python, unshare):
    mount = 'mount -t tmpfs -o size=64k tmpfs /dev/shm && exec "$@"'
    python = start_python(prefix=[*unshare("--mount"), "sh", "-c", mount, "sh"])
    for reason in python(EVERY_CALL):
        assert "no room in /dev/shm" in reason
    assert python.finish() == 0


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [("INFERMETER_LEVEL", "off", "the level is off"), ("INFERMETER_CHANNEL", "a/b", "INFERMETER_CHANNEL must be")],
)
def test_a_setting_that_stops_recording_is_named(daemon, start_python, setting, value, reason):
    for said in start_python({setting: value})(EVERY_CALL):
        assert said.startswith(reason)
    assert daemon.scrape().ledger() == (0, 0, 0)


def test_a_registry_serves_its_target_info_and_collects_nothing(daemon, python):
    python("registry = CollectorRegistry(target_info={'zone': 'a'}); Counter('c', '', registry=registry).inc()")
    assert daemon.scrape().find("target_info") == [({"zone": "a"}, 1)]
    assert python.raises("Info('target', '', registry=registry)").startswith("DuplicateTimeseries")
    python("registry.set_target_info({'zone': 'b'})")
    assert (daemon.scrape().find("target_info"), python("registry.get_target_info()")) == (
        [({"zone": "b"}, 1)],
        {"zone": "b"},
    )
    python("registry.set_target_info(None)")
    assert daemon.scrape().find("target_info") == []
    python("info = Info('target', '', registry=registry)")
    assert "already contains" in python.raises("registry.set_target_info({'zone': 'c'})")
    assert python("import prometheus_client; prometheus_client.generate_latest(registry)") == b""


def test_legacy_validation_follows_the_variable_until_the_program_chooses(start_python):
    python = start_python({"PROMETHEUS_LEGACY_NAME_VALIDATION": "true"})
    assert python.raises("Counter('a.b', '')") == "ValueError: invalid metric name a.b"
    python("from infermeter.validation import *; disable_legacy_validation(); c = Counter('a.b', '')")
    python("enable_legacy_validation()")
    assert python.raises("c.inc(1, {'a.b': ''})") == "ValueError: Invalid label metric name: a.b"
