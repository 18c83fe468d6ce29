"""Makes the same seeded random calls on prometheus_client and on infermeter, in the same processes."""

import enum
import multiprocessing
import operator
import random
import sys
import threading
import types

import prometheus_client
from prometheus_client import multiprocess
from prometheus_client.openmetrics import exposition as openmetrics_format

import infermeter

LIBRARIES = (prometheus_client, infermeter)
MODES = [live + mode for live in ("", "live") for mode in ("all", "min", "max", "sum", "mostrecent")]


class Colour(str, enum.Enum):
    RED = "red"


# Equal but spelled differently, spelled alike but of different types, and hard to escape.
LABEL_VALUES = ["a", "", 1, "1", True, 1.0, None, 2**70, Colour.RED, "red", 'q"\\\n', "é☃"]


class Pair:
    """One metric in each library."""

    def __init__(self, kind, name, labelnames, **options):
        self.kind, self.labelnames, self.options = kind, labelnames, options
        self.metrics = [getattr(lib, kind)(name, f"About {name}\\\n.", labelnames, **options) for lib in LIBRARIES]

    def call(self, action):
        """Does the same to both, which must raise alike."""
        raised = []
        for metric in self.metrics:
            try:
                action(metric)
                raised.append(None)
            except Exception as error:
                raised.append(type(error))
        assert raised[0] is raised[1], (self.metrics, raised)


def declare(*, between_processes):
    pairs = []
    for i, names in enumerate([(), ("x",), ("x", "y")]):
        pairs += [
            Pair("Counter", f"t_counter{i}" + "_total" * (i % 2), names),
            Pair("Counter", f"sent{i}", names, namespace="t_ns", subsystem="sub", unit="bytes"),
            Pair("Gauge", f"t_:gauge{i}", names),
            Pair("Summary", f"t_summary{i}", names),
            Pair("Histogram", f"t_default{i}", names),
            Pair("Histogram", f"t_bounds{i}", names, buckets=[0, 0.5, "2", 1e6, 1.1e6]),
        ]
        modes = MODES if between_processes else ["sum", "mostrecent"]
        pairs += [Pair("Gauge", f"t_{mode}{i}", names, multiprocess_mode=mode) for mode in modes]
        if not between_processes:
            pairs += [Pair("Info", f"t_build{i}", names), Pair("Enum", f"t_state{i}", names, states=["a", "b", "c"])]
    return pairs


def in_progress(gauge):
    with gauge.track_inprogress():
        gauge.inc(2)


def failing(counter):
    counter.count_exceptions(KeyError)(lambda: {}[0])()


def some_exemplar(rng):
    """Plain ones, those that need care, those that count as none, and mistakes."""
    text = f"{rng.getrandbits(64):x}"
    right = [
        {"trace_id": text},
        {"b": text, "a": 'q"\\\né☃', "le": ""},
        {"http.route": text, "colour": Colour.RED},
        {"a": "😀" * 127},
        types.MappingProxyType({"id": text}),
    ]
    absent = [None, {}, "", 0]
    wrong = [{"a": "7" * 128}, {"id": 7}, {"id": None}, {7: text}, {"": text}, {"__id": text}, [("id", text)], text]
    return rng.choice(rng.choice([right, right, absent, wrong]))


def updates(rng, kind, *, ordered):
    """Sums of these amounts are exact in any order."""
    amount = rng.choice([rng.randrange(64) / 8, rng.randrange(5), True, 2**20])
    facts = {rng.choice(["v", "w", "x"]): rng.choice(["1", "2", "", None]) for _ in range(rng.randrange(3))}
    state = rng.choice("abcd")
    exemplar = some_exemplar(rng)
    observe = [lambda m: m.observe(amount), lambda m: m.observe(amount=-amount)]
    any_order = {
        "Counter": [lambda m: m.inc(), lambda m: m.inc(amount), lambda m: m.inc(amount, exemplar), failing],
        "Gauge": [lambda m: m.inc(amount), lambda m: m.dec(amount=amount), lambda m: m.dec(), in_progress],
        "Summary": observe,
        "Histogram": [*observe, lambda m: m.observe(amount, exemplar=exemplar)],
    }
    in_order = {
        "Gauge": [lambda m: m.set(amount), lambda m: m.set(value=-amount), lambda m: m.set("2.5")],
        "Info": [lambda m: m.info(facts)],
        "Enum": [lambda m: m.state(state)],
    }
    return any_order.get(kind, []) + (in_order.get(kind, []) if ordered else []) or [lambda m: None]


def lookups(rng, names):
    values = [rng.choice(LABEL_VALUES) for _ in names]
    by_name = dict(rng.sample(list(zip(names, values, strict=True)), len(names)))
    mistakes = [
        lambda m: m,
        lambda m: m.labels(*values, "extra"),
        lambda m: m.labels(**{**by_name, "z": 1}),
        lambda m: m.labels(**{name + "z": value for name, value in by_name.items()}),
        lambda m: m.labels(*values, **by_name),
        lambda m: m.labels(*values).labels(*values),
    ]
    right = [lambda m: m.labels(*values), lambda m: m.labels(**by_name)] if names else [lambda m: m]
    return rng.choice(mistakes if rng.random() < 0.1 else right)


def removals(rng, pair):
    values = [rng.choice(LABEL_VALUES) for _ in pair.labelnames]
    return [
        *[lambda m: m.remove(*values)] * 8,
        lambda m: m.remove(*values, 1),
        lambda m: m.remove_by_labels(dict(zip(pair.labelnames[-1:], values, strict=False))),
        lambda m: m.remove_by_labels({"z": "1"}),
        lambda m: m.clear(),
        *([lambda m: (m.labels(*values) if values else m).reset()] if pair.kind == "Counter" else []),
    ]


def play(pairs, seed, calls, *, ordered=True, removing=False):
    rng = random.Random(seed)
    for _ in range(calls):
        pair = rng.choice(pairs)
        find, update = lookups(rng, pair.labelnames), rng.choice(updates(rng, pair.kind, ordered=ordered))
        if removing and rng.random() < 0.15:
            pair.call(rng.choice(removals(rng, pair)))
        else:
            pair.call(lambda metric, find=find, update=update: update(find(metric)))


def play_in_threads(pairs, seed, calls):
    failures = []
    threading.excepthook = failures.append
    sys.setswitchinterval(1e-5)
    threads = [
        threading.Thread(target=play, args=(pairs, seed + i, calls), kwargs={"ordered": False}) for i in range(6)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures, failures


def work(pairs, orders):
    pairs = pairs or declare(between_processes=True)
    for seed, calls in iter(orders.recv, None):
        play(pairs, seed, calls)
        orders.send("done")


class Workers:
    """They take turns, so that "most recent" means the same to both libraries."""

    def __init__(self, method, pairs):
        context = multiprocessing.get_context(method)
        self.workers = []
        for _ in range(3):
            ours, theirs = context.Pipe()
            process = context.Process(target=work, args=(pairs if method == "fork" else None, theirs), daemon=True)
            process.start()
            theirs.close()
            self.workers.append((process, ours))

    def play(self, seed, calls):
        for i, (_, orders) in enumerate(self.workers):
            orders.send((seed + i, calls))
            assert orders.recv() == "done"

    def retire_one(self):
        process, orders = self.workers.pop()
        orders.send(None)
        process.join()
        multiprocess.mark_process_dead(process.pid)


def exposition(*, between_processes):
    registry = prometheus_client.CollectorRegistry() if between_processes else prometheus_client.REGISTRY
    if between_processes:
        multiprocess.MultiProcessCollector(registry)
    return prometheus_client.generate_latest(registry).decode()


def play_exemplars(pairs, seed, calls):
    """With no negative sum, for which the daemon would serve a histogram untyped, and so without exemplars."""
    rng = random.Random(seed)
    pairs = [pair for pair in pairs if pair.kind in ("Counter", "Histogram")]
    for _ in range(calls):
        pair = rng.choice(pairs)
        find, exemplar = lookups(rng, pair.labelnames), some_exemplar(rng)
        amount = rng.choice([rng.randrange(64) / 8, 0, True, 2**21])
        method = "inc" if pair.kind == "Counter" else "observe"
        if rng.random() < 0.1:
            pair.call(rng.choice(removals(rng, pair)))
        else:
            pair.call(lambda m, find=find, call=operator.methodcaller(method, amount, exemplar): call(find(m)))


def openmetrics():
    return openmetrics_format.generate_latest(prometheus_client.REGISTRY).decode()
