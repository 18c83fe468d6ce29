"""What the process's surroundings say: settings, prometheus_client's mode, and Ray Serve."""

import codecs
import functools
import os
import sys

_REPLICA_ACTOR_PREFIX = "SERVE_REPLICA::"

# The daemon has the same words.
_TRUE = ("true", "t", "yes", "on", "1")
_FALSE = ("false", "f", "no", "off", "0")


def setting(name: str) -> str:
    """A variable as the daemon reads it: without a byte-order mark, white space and one pair of quotes."""
    value = os.fsencode(os.environ.get(name, "")).removeprefix(codecs.BOM_UTF8).strip()
    if len(value) >= 2 and value[0] in b"\"'" and value[-1] == value[0]:
        value = value[1:-1]
    return os.fsdecode(value)


@functools.cache
def _warn_once(name: str, value: str) -> None:
    import logging

    logging.getLogger("infermeter").warning("%s takes true or false, not %r, so it is off", name, value)


def is_on(name: str) -> bool:
    value = setting(name)
    if value and value.lower() not in _TRUE + _FALSE:
        _warn_once(name, value)
    return value.lower() in _TRUE


def is_multiprocess() -> bool:
    """Whether prometheus_client would be in its multiprocess mode."""
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ or "prometheus_multiproc_dir" in os.environ


def _replica_id() -> str | None:
    # A replica has always imported these, so nobody else pays for importing Ray.
    ray, serve = sys.modules.get("ray"), sys.modules.get("ray.serve")
    if ray is None or serve is None:
        return None
    try:
        return str(serve.get_replica_context().replica_id.unique_id)
    except Exception:
        pass
    # A replica imports the deployment's modules, and so makes their metrics, before it has a context.
    try:
        name = ray.get_runtime_context().get_actor_name() if ray.is_initialized() else None
    except Exception:
        return None
    return str(name).rpartition("#")[2] if name and name.startswith(_REPLICA_ACTOR_PREFIX) else None


def labels() -> list[str]:
    """The pairs of INFERMETER_LABELS, each as `name=value`."""
    return [pair for pair in setting("INFERMETER_LABELS").split(",") if pair.strip()]


def has_label(name: str) -> bool:
    return any(pair.partition("=")[0].strip() == name for pair in labels())


def add_label(name: str, value: str) -> None:
    """For handles that are opened from now on, here and in subprocesses."""
    os.environ["INFERMETER_LABELS"] = ",".join([*labels(), f"{name}={value}"])


def label_replica() -> None:
    """Under Ray Serve, adds the label ReplicaId."""
    if not has_label("ReplicaId") and (replica := _replica_id()):
        add_label("ReplicaId", replica)
