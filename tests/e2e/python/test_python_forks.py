"""What a forked or daemonised child makes of the gauges that it inherits."""

import pytest

from harness import wait_until

MODES = ["min", "max", "mostrecent", "all", "sum"]


@pytest.fixture
def python(python):
    python(f"""
        import os
        from children import Child, daemonise
        infermeter._sampler.PERIOD_SECONDS = 0.01
        infermeter._sums.HANDOVER_SECONDS = 600
        c, plain = Counter('c', ''), Gauge('plain', '')
        g = {{mode: Gauge('g_' + mode, '', multiprocess_mode=mode) for mode in {MODES}}}
    """)
    return python


def shown(daemon, *modes):
    scrape = daemon.scrape()
    return [sorted(value for _, value in scrape.find(f"g_{mode}")) for mode in modes or MODES]


def test_a_child_goes_on_from_its_parents_values_but_adds_nothing_to_a_sum(daemon, python):
    python("[gauge.set(5) for gauge in g.values()]; plain.inc(3); child = Child(globals()); child('plain.inc()')")
    assert (shown(daemon), daemon.scrape()("plain")) == ([[5], [5], [5], [5, 5], [5]], 4)
    python("""child("for mode in ('max', 'all', 'sum'): g[mode].inc(2)")""")
    assert shown(daemon) == [[5], [7], [5], [5, 7], [7]]


def test_an_inherited_value_is_no_later_write(daemon, python):
    python("g['mostrecent'].set(5); child = Child(globals()); g['mostrecent'].set(9); child('c.inc()')")
    assert shown(daemon, "mostrecent") == [[9]]


def test_a_gauge_that_the_child_removed_first_is_no_mistake(daemon, python):
    python("own = Gauge('own', '', ['k']); own.labels(1).set(1); child = Child(globals())")
    python("child('own.clear(); c.inc()')")
    assert daemon.scrape().ledger() == (1, 0, 0)


@pytest.mark.parametrize("first_record", ["c.inc()", "diagnose()"])
def test_daemonising_keeps_every_gauge(daemon, python, first_record):
    python("""
        for gauge in g.values(): gauge.set(5)
        Info('build', '', registry=None).info({'version': '1'})
        state = Enum('state', '', states=['starting', 'up']); state.state('up')
        daemonise(); None
    """)
    python(first_record)
    wait_until(lambda: shown(daemon) == [[5]] * 5 and daemon.scrape()("infermeter_producer_exits_total") == 1)
    scrape = daemon.scrape()
    assert (scrape("build_info", version="1"), scrape("state", state="up")) == (1, 1)


def test_functions_are_sampled_in_a_child_but_once_in_a_sum(daemon, python):
    python("level = 5; [gauge.set_function(lambda: level) for gauge in g.values()]; child = Child(globals())")
    python("child('level = 2; c.inc()')")
    wait_until(lambda: shown(daemon, "min", "all") == [[2], [2, 5]])
    python("child('level = 1')")  # a whole round of sampling lies between the two
    wait_until(lambda: shown(daemon, "min", "all") == [[1], [1, 5]])
    assert shown(daemon, "max", "sum") == [[5], [5]]


def test_daemonising_keeps_every_function(daemon, python):
    python("level = 0; [gauge.set_function(lambda: level) for gauge in g.values()]; daemonise(); None")
    python("level = 2; c.inc()")
    wait_until(lambda: shown(daemon) == [[2]] * 5)


def test_a_sum_goes_to_one_child_when_the_parent_ends_unless_the_child_has_set_it(daemon, python):
    python("""
        replaced = Gauge('g_replaced', '', multiprocess_mode='sum')
        replaced.set(50); g['sum'].set(50)
        workers = [Child(globals()) for _ in range(3)]
        for worker in workers: worker("g['sum'].inc()")
        end_parent = daemonise(parent_waits=True)
    """)
    python("g['sum'].inc(); replaced.set(7)")
    assert shown(daemon, "sum", "replaced") == [[54], [57]]
    python("end_parent()")
    wait_until(lambda: shown(daemon, "sum", "replaced") == [[54], [7]])
    python("""for worker in workers: worker("infermeter._sums.take_over()")""")
    assert shown(daemon, "sum") == [[54]]


def test_a_sum_stays_with_a_parent_that_lives_on(daemon, python):
    python("infermeter._sums.HANDOVER_SECONDS = 0; g['sum'].set(50); end_parent = daemonise(parent_waits=True)")
    python("g['sum'].inc(); end_parent()")
    wait_until(lambda: shown(daemon, "sum") == [[1]])
    assert python("import threading; threading.active_count()") == 1


def test_in_multiprocess_mode_a_child_starts_from_zero_as_in_prometheus_client(daemon, start_python, tmp_path):
    python = start_python({"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)})
    python(f"""
        from children import Child
        g = {{mode: Gauge('g_' + mode, '', multiprocess_mode=mode) for mode in {MODES}}}
        for gauge in g.values(): gauge.set(5)
        child = Child(globals()); child("g['sum'].inc()")
    """)
    assert shown(daemon) == [[0], [5], [5], [0, 5], [6]]
