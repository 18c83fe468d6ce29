"""Makes the calls of harness/programs/driver.c through the Python package. A series is passed by its number here."""

import sys
from urllib.parse import unquote

import infermeter

MODES = ["mostrecent", "sum", "min", "max"]
OUTCOMES = ["completed", "length", "cancelled", "timeout", "error"]

meter = None
families, series, requests, handoffs = {}, [], {}, {}


def pairs(texts):
    return dict(zip(texts[::2], texts[1::2], strict=True))


def register(kind, name, documentation, texts, **options):
    labels = pairs(texts)
    if name not in families:
        families[name] = kind(name, documentation, list(labels), **options)
    series.append((families[name].labels(**labels), families[name], labels))
    return len(series) - 1


def open_meter(model):
    global meter
    meter = infermeter.Meter(model)


def gauge(name, mode, *texts):
    # "mostrecent" forbids inc, and is what no mode means.
    return register(infermeter.Gauge, name, "Help.", texts, multiprocess_mode=MODES[int(mode)] if int(mode) else None)


def remove(number):
    _, family, labels = series[int(number)]
    family.remove(*labels.values())


def request_word(slot, index, value=None):
    word = memoryview(handoffs.setdefault(slot, bytearray(96))).cast("Q")
    if value is not None:
        word[int(index)] = int(value)
    return word[int(index)]


def child(number):
    return series[int(number)][0]


def output_all(at, *words):
    meter.output_all([requests[slot] for slot in words[::4]], map(int, words[1::4]), int(at))
    meter.spec_verify_all(map(int, words[2::4]), map(int, words[3::4]))


CALLS = {
    "open": open_meter,
    "thread": lambda number: None,
    "tokens": lambda count: meter.tokens(int(count)),
    "counter": lambda name, documentation, *texts: register(infermeter.Counter, name, documentation, texts),
    "gauge": gauge,
    "histogram": lambda name, bounds, *texts: register(
        infermeter.Histogram, name, "Help.", texts, buckets=bounds.split()
    ),
    "summary": lambda name, *texts: register(infermeter.Summary, name, "Help.", texts),
    "add": lambda number, amount: child(number).inc(float(amount)),
    "add_with_exemplar": lambda number, amount, *texts: child(number).inc(float(amount), pairs(texts)),
    "set": lambda number, value: child(number).set(float(value)),
    "adjust": lambda number, change: child(number).inc(float(change)),
    "observe": lambda number, value: child(number).observe(float(value)),
    "observe_all": lambda number, *values: child(number).observe_all(map(float, values)),
    "output_all": output_all,
    "observe_weighted": lambda number, value, weight: child(number).observe_weighted(float(value), int(weight)),
    "observe_with_exemplar": lambda number, value, *texts: child(number).observe(float(value), pairs(texts)),
    "remove": remove,
    "begin": lambda slot, tokens, at: requests.update({slot: meter.request(int(tokens), int(at))}),
    "identify": lambda slot, name, traceparent: requests[slot].identify(name, traceparent),
    "prompt": lambda slot, tokens, cached: requests[slot].prompt(int(tokens), int(cached)),
    "scheduled": lambda slot, at: requests[slot].scheduled(int(at)),
    "output": lambda slot, tokens, at: requests[slot].output(int(tokens), int(at)),
    "preempted": lambda slot, at: requests[slot].preempted(int(at)),
    "resumed": lambda slot, at: requests[slot].resumed(int(at)),
    "end": lambda slot, outcome, at: requests[slot].end(OUTCOMES[int(outcome)], int(at)),
    "refuse": lambda slot, at: requests[slot].refuse(int(at)),
    "send": lambda slot, at: handoffs.update({slot: bytearray(requests[slot].send(int(at)))}),
    "receive": lambda slot, at: requests.update({slot: meter.receive(handoffs.pop(slot), int(at))}),
    "request_word": request_word,
}

for line in sys.stdin:
    _, call, *words = line.rstrip("\n").split("\t")
    print(CALLS[call](*(None if word == "%00" else unquote(word) for word in words)) or 0, flush=True)
