"""The GPUs that a model is on."""

from __future__ import annotations

import weakref
from typing import Any

from .. import lanes
from . import engines
from .engines import plugin

by_model: weakref.WeakKeyDictionary[Any, lanes.Lanes] = weakref.WeakKeyDictionary()


def _name_gpus(model: Any) -> None:
    engine = engines.by_model.get(model)
    if engine and model not in by_model and lanes.cuda():
        devices = (weights.device for weights in model.parameters())
        by_model[model] = lanes.Lanes(engine.meter, (device.index for device in devices if device.type == "cuda"))


@plugin.before("transformers.generation.utils:GenerationMixin._get_stopping_criteria")
def _before_generating(model: Any, *_: object, **__: object) -> None:
    _name_gpus(model)


@plugin.before("transformers.generation.continuous_batching.continuous_api:ContinuousBatchProcessor._generation_step")
def _before_batch(_processor: object, model: Any, *_: object, **__: object) -> None:
    _name_gpus(model)
