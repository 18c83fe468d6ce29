"""The plugin for `transformers serve`. Importing these modules sets their hooks."""

from . import batching, front_end, sequential

__all__ = ["batching", "front_end", "sequential"]
