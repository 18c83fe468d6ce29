"""The real prometheus_client and the daemon, given the same calls, must show the same samples."""

import pytest

from e2e.client.exemplars import served
from e2e.python.interpreter import comparable, metadata
from harness.exposition import read_exemplars


def both(python, daemon, *, between_processes):
    stock = python(f"exposition(between_processes={between_processes})")
    return comparable(daemon.get("/metrics"), "t_"), comparable(stock, "t_")


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.unsanitized)])
def test_random_calls_with_removals_give_the_same_samples(daemon, python, seed):
    python("from both_libraries import *; pairs = declare(between_processes=False)")
    for turn in range(4):
        python(f"play(pairs, {seed * 100 + turn}, {turn * 400}, removing=True)")
        ours, stock = both(python, daemon, between_processes=False)
        assert ours == stock
    assert len(stock) > 300
    stock_text = python("exposition(between_processes=False)")
    assert metadata(daemon.get("/metrics"), "t_") == [
        line for line in metadata(stock_text, "t_") if any(name.startswith(line[2]) for name, _ in stock)
    ]


def stored_exemplars(found):
    """As Prometheus would store them, but for their times."""

    def stored(labels):
        return frozenset(label for label in labels.items() if label[1])

    return {(name, stored(labels)): (stored(exemplar.labels), exemplar.value) for name, labels, exemplar in found}


@pytest.mark.unsanitized
def test_random_calls_give_the_same_exemplars(daemon, python):
    python("from both_libraries import *; pairs = declare(between_processes=False)")
    for turn in range(2):
        python(f"play_exemplars(pairs, {turn}, 400)")
        stock = stored_exemplars(read_exemplars(python("openmetrics()")))
        assert stored_exemplars(served(daemon)) == stock
    assert len(stock) > 80
    ours, stock = both(python, daemon, between_processes=False)
    assert ours == stock


def test_random_calls_from_threads_give_the_same_samples(daemon, python):
    python("from both_libraries import *; pairs = declare(between_processes=False)")
    python("play_in_threads(pairs, 7, 300)")
    ours, stock = both(python, daemon, between_processes=False)
    assert ours == stock
    assert len(stock) > 300


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.unsanitized)])
def test_random_calls_from_workers_give_the_same_samples(daemon, start_python, tmp_path, method):
    python = start_python({"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)})
    python("from both_libraries import *; pairs = declare(between_processes=True); play(pairs, 0, 200)")
    python(f"workers = Workers({method!r}, pairs)")
    try:
        for turn in (1, 2):
            python(f"workers.play({turn * 10}, 150); play(pairs, {turn}, 100)")
            ours, stock = both(python, daemon, between_processes=True)
            assert ours == stock
        assert len({labels for name, labels in stock if name == "t_all0"}) == 4

        # prometheus_client keeps a dead worker's gauges in the modes that are not live.
        python("workers.retire_one()")
        ours, stock = both(python, daemon, between_processes=True)
        kept = ("t_all", "t_min", "t_max", "t_sum0", "t_sum1", "t_sum2", "t_mostrecent", "t_:gauge")
        assert {key: value for key, value in ours.items() if not key[0].startswith(kept)} == {
            key: value for key, value in stock.items() if not key[0].startswith(kept)
        }
    finally:
        assert python.finish() == 0  # which ends the workers


MISTAKES = [
    "Counter('', 'h')",
    "Counter('c')",
    "Counter('c\\ud800', 'h')",
    "Counter('c', 'h', ['__a'])",
    "Counter('c', 'h', [''])",
    "Counter('c', 'h', ['a', 'a'])",
    "Counter('c', 'h'), Counter('c_total', 'h')",
    "Counter('c', 'h'), Gauge('c_created', 'h')",
    "Histogram('h', 'h'), Gauge('h_count', 'h')",
    "Info('i', 'h'), Gauge('i_info', 'h')",
    "Counter('c', 'h').inc(None)",
    "Counter('c', 'h').inc('1')",
    "Counter('c', 'h').inc(1, None, 3)",
    "Counter('c', 'h').inc(1, amount=1)",
    "Counter('c', 'h').inc(by=1)",
    "Counter('c', 'h').inc(1, {'__a': 'b'})",
    "Counter('c', 'h').set(1)",
    "Counter('c', 'h').remove()",
    "Counter('c', 'h', ['a']).reset()",
    "Counter('c', 'h', ['a']).count_exceptions()",
    "Counter('c', 'h', ['a']).remove_by_labels(['a'])",
    "Counter('c', 'h', ['a']).labels()",
    "Gauge('g', 'h', multiprocess_mode='newest')",
    "Gauge('g', 'h', multiprocess_mode='live')",
    "Gauge('g', 'h').set()",
    "Gauge('g', 'h').set(None)",
    "Gauge('g', 'h').set('many')",
    "Gauge('g', 'h', ['a']).set_function(int)",
    "Gauge('g', 'h', ['a'], multiprocess_mode='mostrecent').dec()",
    "Gauge('g', 'h', ['a']).time()(lambda: 0)()",
    "Summary('s', 'h', ['quantile'])",
    "Summary('s', 'h').observe(1, {})",
    "Histogram('h', 'h', ['le'])",
    "Histogram('h', 'h', buckets=[])",
    "Histogram('h', 'h', buckets=[float('inf')])",
    "Histogram('h', 'h', buckets=[2, 1])",
    "Histogram('h', 'h', buckets=[1, 1])",
    "Histogram('h', 'h', buckets=[float('nan')])",
    "Histogram('h', 'h').observe()",
    "Histogram('h', 'h').observe([])",
    "Info('i', 'h', unit='bytes')",
    "Enum('e', 'h')",
    "Enum('e', 'h', ['e'], states=['a'])",
    "Enum('e', 'h', states=['a', 'a'])",
    "CollectorRegistry().unregister(Counter('c', 'h'))",
]


# The rest say more, or are the interpreter's own words.
SAME_MESSAGES = [
    *(code for code in MISTAKES if code.startswith(("Info(", "Enum(")) or "buckets" in code),
    "Counter('', 'h')",
    "Counter('c', 'h', ['__a'])",
    "Counter('c', 'h', [''])",
    "Counter('c', 'h', ['b', 'a', 'b', 'a'])",
    "Counter('c', 'h').inc(1, {'a': 'b' * 128})",
    "Counter('c', 'h').inc(1, {'a': 1})",
    "Counter('c', 'h').inc(1, {'': 'b'})",
    "Histogram('h', 'h').observe(1, {'__a': 'b'})",
    "Histogram('h', 'h').observe(1, ['a'])",
    "Counter('c', 'h').labels()",
    "Counter('c', 'h', ['a']).inc()",
    "Counter('c', 'h', ['a']).labels(1).labels(1)",
    "Counter('c', 'h', ['a']).remove(1, 2)",
    "Counter('c', 'h', ['a']).remove_by_labels(['a'])",
    "Counter('c', 'h', ['a']).remove_by_labels({'b': 1})",
    "Gauge('g', 'h', multiprocess_mode='newest')",
    "Summary('s', 'h', ['quantile'])",
    "Info('i', 'h', ['a']).labels(1).info({'a': 'b'})",
]


def raised_by_both(python, mistakes):
    """For prometheus_client and then the package: each mistake's built-in type of exception, and its message."""
    python("""
        import functools, prometheus_client

        def raised(library, code):
            registry = library.CollectorRegistry()
            kinds = ("Counter", "Gauge", "Summary", "Histogram", "Info", "Enum")
            names = {kind: functools.partial(getattr(library, kind), registry=registry) for kind in kinds}
            try:
                eval(code, {**names, "CollectorRegistry": library.CollectorRegistry})
            except Exception as error:
                return "ValueError" if isinstance(error, ValueError) else type(error).__name__, str(error)
    """)
    stock, ours = (
        python(f"{{code: raised({library}, code) for code in {mistakes!r}}}")
        for library in ("prometheus_client", "infermeter")
    )
    assert all(stock.values())
    return stock, ours


def test_programming_errors_raise_the_same_exceptions(python):
    stock, ours = raised_by_both(python, MISTAKES)
    assert {code: raised and raised[0] for code, raised in ours.items()} == {code: stock[code][0] for code in stock}


def test_mistakes_in_declarations_have_the_same_messages(python):
    stock, ours = raised_by_both(python, SAME_MESSAGES)
    assert ours == stock
