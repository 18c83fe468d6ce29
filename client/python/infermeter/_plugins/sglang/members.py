"""Which model and group each of SGLang's processes records for."""

from __future__ import annotations

import importlib
from typing import Any

from ..._meter import Meter
from .. import server
from ..plugin import Plugin
from ..wrappers import Around

SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"

plugin = Plugin("sglang", "SGLang")


def settings(section: str) -> Any:
    """One section of the configuration that SGLang has published in this process."""
    return getattr(importlib.import_module("sglang.srt.runtime_context"), f"get_{section}")()


def _group(replica: int) -> str:
    """Each data-parallel replica has a scheduler, and so a group, of its own."""
    name = server.group() or f"sglang-{settings('serving').port}"
    return f"{name}-dp{replica}" if replica else name


def front_end_meters() -> list[Meter]:
    """One for each replica."""
    model = str(settings("serving").served_model_name)
    return [plugin.front_end(model, _group(replica)) for replica in range(settings("parallel").num_dp_ranks)]


class Rank:
    """A scheduler's process. All ranks of a replica have the same requests, so only the leader speaks of them."""

    current: Rank | None = None

    def __init__(self, port_args: Any) -> None:
        parallel = settings("parallel")
        stage_size = parallel.attn_cp_size * parallel.attn_tp_size
        number = parallel.pp_rank * stage_size + parallel.attn_cp_rank * parallel.attn_tp_size + parallel.attn_tp_rank
        self.size: int = stage_size * parallel.pp_size
        self.is_leader: bool = number == 0
        self.front_end_socket: str = port_args.tokenizer_ipc_name
        model = str(settings("serving").served_model_name)
        self.meter = plugin.rank(model, _group(parallel.dp_rank or 0), number, self.size, parallel.pp_rank)
        if self.is_leader and parallel.node_rank:
            self.meter.skip_health("its requests are recorded on another host")


def leader() -> Rank | None:
    """This process's rank, if it is its replica's leader."""
    return Rank.current if Rank.current and Rank.current.is_leader else None


# This is the first thing that SGLang does once it has loaded its plugins, so it is in time for the entry point too.
@plugin.after("sglang.srt.server_args:ServerArgs.check_server_args")
def start_server(_: None, server_args: Any) -> None:
    server.start("sglang", str(server_args.served_model_name or server_args.model_path))


@plugin.around(f"{SCHEDULER}.__init__", for_health=True)
def start_rank(scheduler: Any, server_args: Any, port_args: Any, *_: Any, **__: Any) -> Around:
    rank = Rank.current = Rank(port_args)
    with rank.meter.pause("load"):
        yield
    if getattr(scheduler, "rust_server", None):
        rank.meter.skip_health("the SGLang plugin cannot see the requests of its Rust front end")
