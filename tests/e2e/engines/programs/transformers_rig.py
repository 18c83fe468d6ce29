"""The real `transformers` command, whose processes evaluate what a test sends. These are its faults."""

import functools
import gc
import multiprocessing
import os
import sys
import threading
from multiprocessing.connection import Listener
from unittest import mock

import torch
from transformers import LlamaForCausalLM
from transformers.cli.serving import model_manager, utils
from transformers.cli.transformers import main
from transformers.generation.continuous_batching import ContinuousBatchingManager, initialization, input_outputs

from infermeter._plugins.plugin import Hook
from infermeter._plugins.transformers import engines
from infermeter._plugins.transformers.calls import Call

HAS_THREADS = hasattr(utils, "InferenceThread")
PLACES = {
    "forward": (LlamaForCausalLM, "forward"),
    "idle": (ContinuousBatchingManager, "_generation_loop_body"),
    "load": (model_manager.ModelManager if HAS_THREADS else model_manager.ModelLoader, "_load_model"),
}

released = threading.Event()
is_held = threading.Event()


def once(place, action):
    """Runs `action` when a thread next comes there."""
    owner, name = PLACES[place]
    method = getattr(owner, name)

    @functools.wraps(method)
    def first(*arguments, **keywords):
        setattr(owner, name, method)
        action()
        return method(*arguments, **keywords)

    setattr(owner, name, first)


def wait():
    is_held.set()
    released.wait()
    is_held.clear()
    released.clear()


def hold(place):
    once(place, wait)


def hold_while_idle():
    hold("idle")
    if HAS_THREADS:
        for thread in instances(utils.InferenceThread):
            thread.submit(wait)
    else:
        for runner in instances(utils.GenerateRunner):
            runner.queue.put((-1, lambda *_: wait(), (), False))


def hold_in_compiler():
    def backend(graph, _inputs):
        wait()
        return graph

    once("forward", lambda: torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1)))


def fail_forward():
    once("forward", mock.Mock(side_effect=RuntimeError("out of memory")))


def batch_asynchronously():
    """That needs a GPU's streams and events. On a CPU each operation is done at once, so theirs can do nothing."""
    input_outputs.ContinuousBatchingAsyncIOs._supported_device_types = ("cpu",)
    input_outputs.create_device_stream = lambda _: mock.Mock()
    torch.Event = lambda *_, **__: mock.Mock()
    initialization.decide_use_async_batching = lambda cb_config, **_: setattr(cb_config, "use_async_batching", True)


def instances(kind):
    gc.unfreeze()
    gc.collect()
    return [each for each in gc.get_objects() if type(each) is kind]


def hooks():
    return {f"{hook.name} {hook.function.__name__}": hook for hook in all_hooks}


def lose(name):
    """Turns off that hook alone."""
    for known, hook in hooks().items():
        hook.is_on = True
        if known == name:
            hook.turn_off("a test did so")


def leftovers():
    """Requests that the plugin still knows, and models that are still in memory."""
    return len(instances(Call)), len(engines.by_model)


def before_next_load(expression):
    """A model's process may not be there yet."""
    if HAS_THREADS:
        eval(expression)
    else:
        os.environ["RIG_AT_START"] = expression


def obey(listener):
    while True:
        with listener.accept() as connection:
            try:
                reply = eval(connection.recv())
            except Exception as error:
                reply = repr(error)
            connection.send(reply)


def listen(role):
    port = sys.argv[-1].removeprefix("--port=")
    threading.Thread(target=obey, args=(Listener(f"\0rig-{port}-{role}"),), daemon=True).start()


# A model's process imports this file too, under another name.
all_hooks = instances(Hook)
if HAS_THREADS or multiprocessing.current_process().name == "model":
    eval(os.environ.get("RIG_AT_START", "None"))
    listen("model")
if __name__ == "__main__":
    listen("server")
    main()
