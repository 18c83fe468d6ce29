"""A stand-in for as much of PyTorch as the tests of lanes use, over the stand-in driver."""

from types import SimpleNamespace

from . import cuda, profiler

__all__ = ["cuda", "profiler", "version"]
__version__ = "stand-in"
version = SimpleNamespace(hip=None)
