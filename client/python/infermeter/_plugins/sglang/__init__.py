"""SGLang's hooks. One server is a group: the tokenizer manager records requests, and the schedulers are its ranks."""

from . import front_end, milestones, routes, state, steps

__all__ = ["front_end", "milestones", "routes", "state", "steps"]
