"""SGLang's hooks. One server is a group: the tokenizer manager records requests, and the schedulers are its ranks."""

from . import front_end, lanes, milestones, routes, state, steps

__all__ = ["front_end", "lanes", "milestones", "routes", "state", "steps"]
