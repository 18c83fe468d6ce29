"""Which model and group each of vLLM's processes records for."""

import multiprocessing
from typing import Any

from ..._meter import Meter
from .. import server
from ..plugin import Plugin

WORKER = "vllm.v1.worker.worker_base:WorkerWrapperBase"

plugin = Plugin("vllm", "vLLM")

_groups_in_use: set[str] = set()


def _model(config: Any) -> str:
    return str(config.model_config.served_model_name)


def server_group(config: Any) -> str:
    """A configuration that was made by hand has started no server yet."""
    return server.group() or server.start("vllm", _model(config))


def engine_group(config: Any) -> str:
    """For an engine that this process is about to start. Another from the same configuration is a group of its own."""
    name = server.start("vllm", _model(config)) if server.group() in _groups_in_use else server_group(config)
    _groups_in_use.add(name)
    return name


def _group(config: Any, name: str, replica: int | None) -> str:
    """Each data-parallel replica has a scheduler, and so a group, of its own."""
    replica = config.parallel_config.data_parallel_index if replica is None else replica
    return f"{name}-dp{replica}" if replica else name


def front_end_meter(config: Any, name: str, replica: int | None = None) -> Meter:
    return plugin.front_end(_model(config), _group(config, name, replica))


def scheduler_meter(config: Any) -> Meter:
    """With no subprocess, it is the front end's too."""
    name = server_group(config)
    meter = front_end_meter(config, name)
    meter.join_scheduler(_group(config, name, None))
    return meter


def rank_meter(config: Any, rank: int) -> Meter:
    ranks = config.parallel_config.world_size
    stage = rank * config.parallel_config.pipeline_parallel_size // ranks
    return plugin.rank(_model(config), _group(config, server_group(config), None), rank, ranks, stage)


def worker_meter(config: Any, rank: int) -> Meter:
    """A lone worker is no rank. In the engine core's process, it shares the scheduler's meter."""
    is_lone = config.parallel_config.world_size == 1
    return front_end_meter(config, server_group(config)) if is_lone else rank_meter(config, rank)


@plugin.after("vllm.engine.arg_utils:EngineArgs.create_engine_config", for_health=True)
def start_server(config: Any, *_: Any, **__: Any) -> None:
    # Each of several API servers makes the configuration again, and belongs to the server that started it.
    if not (server.group() and multiprocessing.current_process().name.startswith("ApiServer")):
        server.start("vllm", _model(config))


def note_forwarder(config: Any) -> None:
    front_end_meter(config, server_group(config))._note_vllm_forwarder()
