"""What all of the vLLM plugin's hooks add to one step of a full batch, beside vLLM's own logger.

A step's own work varies by more than that. So a real engine runs until its batch is full, and then each hooked
method hands back its last result again. The figure is that replay with the hooks, less the same without them.
"""

import contextlib
import functools
import importlib
import io
import os
import statistics
import time
import timeit
from types import SimpleNamespace

import prometheus_client
from python_client import BATCH, REPEATS, UNROLLED, Case, figure, run_on_own_channel, take_turns, timer, vllm_logger

GOAL_SECONDS = 50e-6
STEPS = 40  # few enough to fit the default ring
# One step's calls, in order: the engine core's, a rank's and the API server's.
METHODS = {
    "schedule": "vllm.v1.core.sched.scheduler:Scheduler",
    "execute_model": "vllm.v1.worker.worker_base:WorkerWrapperBase",
    "create_forward_context": "vllm.forward_context:",
    "update_from_output": "vllm.v1.core.sched.scheduler:Scheduler",
    "process_outputs": "vllm.v1.engine.output_processor:OutputProcessor",
}
tape = SimpleNamespace(is_playing=False, calls={})


def put_on_tape(name, place):
    """Returns the method's owner, and the method as it is before the plugin has hooked it."""
    module, _, owner = place.partition(":")
    owner = getattr(importlib.import_module(module), owner) if owner else importlib.import_module(module)
    method = getattr(owner, name)

    def taped(*args, **kwargs):
        if not tape.is_playing:
            tape.calls[name] = (args, kwargs, method(*args, **kwargs))
        return tape.calls[name][2]

    setattr(owner, name, taped)
    return owner, taped


def replay(methods):
    """The API server takes a step's outputs in chunks."""
    from vllm import envs

    calls = [functools.partial(method, *tape.calls[name][0], **tape.calls[name][1]) for name, method in methods.items()]
    take, chunk = calls.pop(), envs.VLLM_V1_OUTPUT_PROC_CHUNK_SIZE
    processor, outputs = take.args
    assert len(outputs) == BATCH
    calls += [functools.partial(take.func, processor, outputs[at : at + chunk]) for at in range(0, BATCH, chunk)]
    return timeit.Timer(lambda: [call() for _ in range(UNROLLED) for call in calls], timer=time.thread_time)


def fill_batch(**settings):
    import tiny_model
    from vllm import LLM, SamplingParams

    from infermeter._plugins.vllm import members, workers

    tape.is_playing = False
    with contextlib.redirect_stderr(io.StringIO()):
        engine = LLM(**tiny_model.engine_arguments(max_num_seqs=BATCH, max_model_len=256, **settings)).llm_engine
    for number in range(BATCH):
        engine.add_request(str(number), {"prompt_token_ids": [10] * 4}, SamplingParams(max_tokens=200))
    for _ in range(8):
        engine.step()
    workers._rank = workers.Rank(members.rank_meter(engine.vllm_config, 0))
    tape.is_playing = True
    return engine


def row(work, seconds, has_goal):
    added = [hooked - bare for hooked, bare in zip(seconds["infermeter"], seconds["bare"], strict=True)]
    ours, theirs = statistics.median(added), statistics.median(seconds["logger"])
    verdict = f"50 µs, and less | {'yes' if ours <= min(GOAL_SECONDS, theirs) else 'no'}" if has_goal else "none | -"
    return f"| {work} | {figure(added)} | {figure(seconds['logger'])} | {theirs / ours:.1f}x | {verdict} |"


def main(_, daemon):
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", INFERMETER_PLUGINS="0")
    import tiny_model
    import vllm
    import vllm_on_cpu  # noqa: F401 - before the rest of vLLM

    taped = {name: put_on_tape(name, place) for name, place in METHODS.items()}
    importlib.import_module("infermeter._plugins.vllm")
    logger = timer(Case("", "logger.record(scheduler, {})", vllm_logger, 0), prometheus_client)
    rows = []
    for work, settings in (("", {"async_scheduling": False}), (", each verifying 3 drafts", tiny_model.SPECULATING)):
        engine = fill_batch(**settings)
        timers = {
            "infermeter": replay({name: getattr(owner, name) for name, (owner, _) in taped.items()}),
            "bare": replay({name: method for name, (_, method) in taped.items()}),
            "logger": logger,
        }
        rows.append(row(f"A step of {BATCH}{work}", take_turns(timers, STEPS // UNROLLED, STEPS, daemon), not work))
        del engine
    assert not daemon.scrape().find("infermeter_plugin_hooks_off"), "a hook that is off costs nothing"
    print(f"\nThe hooks in vLLM {vllm.__version__}, beside its logger's record(): median of {REPEATS} (quartiles).\n")
    print("| Work | All hooks | vLLM's logger | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    run_on_own_channel(main)
