"""vLLM's hooks. One server is a group: the API server records requests, the engine core steps, and the workers
are its ranks."""

from . import core, front_end, lanes, routes, workers

__all__ = ["core", "front_end", "lanes", "routes", "workers"]
