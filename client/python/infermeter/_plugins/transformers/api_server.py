"""The side that speaks HTTP, where each model has a process of its own, as from release 5.25.

Requests are recorded here, since only this side knows that a process which froze while idle has work.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from ..notes import Inbox, Kind, address
from ..wrappers import Around
from . import calls, engines, front_end
from .engines import Engine, plugin
from .front_end import MANAGER

# It answers questions in one pass of the model, and makes no tokens.
front_end.ROUTES["/v1/systemone"] = ""


class Link:
    """To the process behind one of the server's EngineClients, and to each that succeeds it."""

    def __init__(self, client: Any) -> None:
        self.engine: Engine = engines.add(client.model_id)
        secret = engines.issue_card(client.model_id).secret
        # Each spelling of a model has a process, and numbers for its requests, of its own.
        self.inbox = Inbox(address(secret, client.model_id, client.api_server_id), self._take, _begin.fail)

    def _take(self, request: int, kind: int, count: int, at: int) -> None:
        call = self.engine.calls.get((self, request))
        if not call:
            if kind == Kind.OUTPUT and not calls.are_followed():
                self.engine.meter.tokens(count)
        elif kind == Kind.OUTPUT:
            call.reach(call.output_tokens + count, at)
        elif kind == Kind.SCHEDULED:
            call.schedule(at)
        elif kind == Kind.PROMPT:
            call.count_prompt(count)
        elif kind == Kind.PREEMPTED:
            call.preempt(at)
        elif kind == Kind.FINISHED:
            call.finish()


# The server never forgets a client either.
_links: dict[object, Link] = {}
_client: ContextVar[object] = ContextVar("infermeter.client", default=None)


@plugin.before(f"{MANAGER}:EngineClient.start_process")
def _start_process(model: str, *_: object, **__: object) -> None:
    """The model's process inherits the card, as do the API servers of --api-server-count."""
    engines.issue_card(model)


@plugin.after(f"{MANAGER}:EngineClient.start")
def _add(_result: None, client: Any, *_: object, **__: object) -> None:
    engines.add(client.model_id)


@plugin.after(f"{MANAGER}:ModelManager.preload_engine")
def _add_forced(_result: None, _manager: object, force_model: str, *_: object, **__: object) -> None:
    engines.add(force_model, is_forced=True)


@plugin.around(f"{MANAGER}:EngineClient._send_request", for_health=True)
def _send(client: Any, method: str, args: tuple[Any, ...], streamer: object = None) -> Around:
    """For a stream this runs in a task of its own. Either way, it first waits for the model to load."""
    _client.set(client)
    exchange = front_end.current.get()
    if not exchange or exchange.has_ended:
        return
    call = exchange.call
    exchange.streamer = streamer
    if method == "generate":
        inputs, settings = args
        limit = settings.get("max_new_tokens")
        call.submit(front_end.count_prompt_tokens(inputs), limit if isinstance(limit, (int, float)) else None)
    else:
        call.submit(0, None)
    try:
        result = yield
    except Exception as error:
        # The model's process hands back the client's mistakes as ValueError, and nothing else.
        call.failure = "refused" if isinstance(error, ValueError) else "error"
        raise
    finally:
        call.engine = call.engine or engines.find(client.model_id)
        # A request's last notes were sent before its result, but may not have been read.
        if link := _links.get(client):
            link.inbox.read()
    if method != "generate":
        _answers, call.prompt_tokens = result
        call.count_prompt()
    elif not streamer:
        exchange.usage = len(result)


@plugin.after(f"{MANAGER}:make_request_id", for_health=True)
def _begin(request: int, *_: object, **__: object) -> None:
    """The model has loaded by now, so the request is work."""
    client = _client.get()
    if not client:
        return
    if client not in _links:
        _links[client] = Link(client)
    link = _links[client]
    exchange = front_end.current.get()
    if exchange and not exchange.has_ended:
        exchange.call.enlist(link.engine, (link, request))
        exchange.call.begin(link.engine, exchange.request_id)


calls.hooks.append(_send)
