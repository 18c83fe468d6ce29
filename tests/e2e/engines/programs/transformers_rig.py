"""The real `transformers` command, with a thread that evaluates what a test sends. These are its faults."""

import functools
import gc
import json
import os
import sys
import threading
from unittest import mock

import torch
from transformers import LlamaForCausalLM
from transformers.cli.serving.model_manager import ModelManager
from transformers.cli.serving.utils import InferenceThread
from transformers.cli.transformers import main
from transformers.generation.continuous_batching import ContinuousBatchingManager, initialization, input_outputs

from infermeter._plugins.plugin import Hook
from infermeter._plugins.transformers import engines
from infermeter._plugins.transformers.calls import Call

PLACES = {
    "forward": (LlamaForCausalLM, "forward"),
    "idle": (ContinuousBatchingManager, "_generation_loop_body"),
    "load": (ModelManager, "_load_model"),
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
    for thread in instances(InferenceThread):
        thread.submit(wait)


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


def obey(replies):
    for line in sys.stdin:
        try:
            reply = eval(json.loads(line))
        except Exception as error:
            reply = repr(error)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    all_hooks = instances(Hook)
    threading.Thread(target=obey, args=(os.fdopen(os.dup(1), "w"),), daemon=True).start()
    os.dup2(2, 1)
    main()
