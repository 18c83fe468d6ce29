"""Importing this lets a release of vLLM that is built for CUDA run all but a model on the CPU."""

from importlib.metadata import version
from unittest import mock

# Older releases do not read VLLM_TARGET_DEVICE, and go by the name of their version.
with mock.patch("importlib.metadata.version", lambda name: version(name) + ("+cpu" if name == "vllm" else "")):
    from vllm.platforms import current_platform

# These two would look for the CPU kernels, which nothing here calls.
Platform = type(current_platform)
Platform.check_and_update_config = Platform.update_block_size_for_backend = classmethod(lambda cls, config: None)
