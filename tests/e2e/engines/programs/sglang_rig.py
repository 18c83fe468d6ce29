"""Builds SGLang's collectors as its processes do, and calls their methods with seeded values."""

import dataclasses
import inspect
import random
from types import SimpleNamespace

import prometheus_client
import torch
from prometheus_client import multiprocess
from sglang.srt.eplb.expert_distribution import _UtilizationRateAccumulatorMixin
from sglang.srt.observability import metrics_collector as stock
from sglang.srt.runtime_context import get_context, get_server_args

RANKS = 8
SCHEDULER = {
    "model_name": "tiny",
    "engine_type": "unified",
    "tp_rank": 0,
    "pp_rank": 0,
    "moe_ep_rank": 0,
    "priority": "",
    "dp_rank": 0,
}
FRONT = {"model_name": "tiny", "engine_type": "unified"}
CACHE = {"cache_type": "RadixCache", "tp_rank": 0, "pp_rank": 0, "dp_rank": 0}


def build(stat_loggers=None):
    settings = {"enable_metrics": True, "expert_balancedness_report_mode": "prometheus"}
    get_context().override_server_args(stat_loggers=stat_loggers, **settings).install()
    extras = {"enable_lora": True, "enable_hierarchical_cache": True, "enable_streaming_session": True}
    recipes = {
        "scheduler": (
            stock.SchedulerMetricsCollector,
            {"labels": SCHEDULER, "server_args": get_server_args(), **extras},
        ),
        "tokenizer": (stock.TokenizerMetricsCollector, {"labels": FRONT}),
        "storage": (stock.StorageMetricsCollector, {"labels": {"storage_backend": "file", "tp_rank": 0}}),
        "radix_cache": (stock.RadixCacheMetricsCollector, {"labels": CACHE}),
        "expert_dispatch": (stock.ExpertDispatchCollector, {"ep_size": RANKS}),
    }
    built = {role: stock.resolve_collector_class(role, cls)(**arguments) for role, (cls, arguments) in recipes.items()}
    built["radix_cache"].init_linker_metrics()
    return built


def invent(rng, name, annotation):
    """A value of the annotated type. Floats are multiples of 1/256, so that their sums are exact."""
    kind = annotation if isinstance(annotation, str) else "float" if annotation is float else "int"
    kind = kind.removeprefix("Optional[").removesuffix("]") if kind.startswith("Optional[") else kind
    by_name = {
        "labels": lambda: FRONT,
        "dp_cooperation_info": lambda: stock.DPCooperationInfo(num_prefill_ranks=rng.randrange(2)),
        "cached_tokens_details": lambda: rng.choice([None, {"device": 3, "host": 2, "storage": 1}]),
        "startup_time": lambda: {
            **dict.fromkeys(["load_weight", "kv_cache_allocation", "scheduler_e2e", "tokenizer_e2e"], 1.5),
            "cuda_graph": {"decode": 2.5},
        },
        "outcome": lambda: rng.choice(["drained", "timeout"]),
        "num_new_tokens": lambda: rng.choice([0, 1, 2, 4, 8]),
    }
    if name in by_name:
        return by_name[name]()
    if kind in ("SchedulerStats", "StorageMetrics"):
        fields = dataclasses.fields(getattr(stock, kind))
        return getattr(stock, kind)(**{field.name: invent(rng, field.name, field.type) for field in fields})
    if kind.startswith(("Dict[", "Mapping[")):
        return {"a": rng.randrange(100), "b": rng.randrange(100)}
    if kind.startswith(("List[", "Sequence[", "Iterable[")):
        return [rng.randrange(1, 50) for _ in range(3)]
    return {
        "bool": lambda: rng.random() < 0.5,
        "int": lambda: rng.randrange(1, 3000),
        "float": lambda: rng.randrange(1, 600) / 256,
        "str": lambda: rng.choice(["a", "b"]),
        "DPBalanceStats": lambda: stock.DPBalanceStats(rng.randrange(4), 4, 8, rng.randrange(9), 8, 4, 0.25),
        "QueueCount": lambda: stock.QueueCount(total=rng.randrange(9), by_priority={rng.randrange(3): 2}),
    }[kind]()


def record_expert_load(collector, counts):
    """Runs the code that updates this collector from outside."""
    accumulator = SimpleNamespace(
        _expert_dispatch_collector=collector,
        _expert_location_metadata=SimpleNamespace(num_layers=len(counts), ep_size=RANKS),
        _metric_heatmap_collection_counter=0,
    )
    _UtilizationRateAccumulatorMixin._handle_metric_eplb_heatmap(accumulator, torch.tensor(counts))


def drive(collectors, rounds=20):
    """Calls every public method of every collector, and returns how many there are."""
    rng, called = random.Random(5), set()
    for _ in range(rounds):
        for role, collector in collectors.items():
            original = next(cls for cls in type(collector).__mro__ if cls.__module__ == stock.__name__)
            for name, method in vars(original).items():
                if not name.startswith("_") and inspect.isfunction(method):
                    parameters = list(inspect.signature(method).parameters.values())[1:]
                    getattr(collector, name)(**{p.name: invent(rng, p.name, p.annotation) for p in parameters})
                    called.add((role, name))
        record_expert_load(collectors["expert_dispatch"], [rng.choices(range(9), k=RANKS) for _ in range(3)])
    return len(called)


def own_metrics():
    """What SGLang's /metrics renders."""
    registry = prometheus_client.CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return prometheus_client.generate_latest(registry).decode()
