"""A history of every schema opens whole, and takes more. Never edit a kept one."""

import gzip
import json

import pytest

from e2e.compat.histories import HISTORIES
from e2e.explain.scripted import ids
from e2e.history.stored import counted, ended, select, serve, span

# These say when it was asked.
INCIDENTAL = {"remembered", "time_unix_seconds"}


def narrowed(value, like):
    """Without the keys that later versions have added."""
    if isinstance(like, dict) and isinstance(value, dict):
        return {key: narrowed(value[key], like[key]) for key in like if key in value}
    if isinstance(like, list) and isinstance(value, list) and len(like) == len(value):
        return [narrowed(*pair) for pair in zip(value, like, strict=True)]
    return value


def lasting(answer):
    """The last incident is the start of the daemon that answered."""
    kept = {key: value for key, value in answer.items() if key not in INCIDENTAL}
    if "incidents" in kept:
        kept["incidents"] = kept["incidents"][:-1]
    return kept


@pytest.mark.parametrize("kept", HISTORIES, ids=lambda path: path.name)
def test_it_gives_the_same_answers_and_goes_on(kept, tmp_path, channel, start_daemon, start_producer):
    (tmp_path / f"{channel}.history").write_bytes(gzip.decompress((kept / "history.gz").read_bytes()))
    daemon = start_daemon("--history-dir", tmp_path, "--history-size", "64M")
    for path, answer in json.loads(gzip.decompress((kept / "answers.json.gz").read_bytes())).items():
        assert answer.get("requests") or answer["models"]
        assert narrowed(lasting(json.loads(daemon.get(path))), lasting(answer)) == lasting(answer), path
    before = ended(daemon)
    serve(daemon, start_producer("m"), ["new"])
    assert (ended(daemon), ids(daemon, id="new"), counted(daemon, "faults")) == (before + 1, ["new"], {})


def test_todays_schema_is_the_one_that_is_kept(tmp_path, channel, start_daemon):
    """Any change to the tables needs a new version, a migration, and a new folder from `make keep-release`."""
    span(start_daemon("--history-dir", tmp_path, "--history-size", "8M"))
    today = tmp_path / f"{channel}.history"
    ((version,),) = select(today, "PRAGMA user_version")
    (kept,) = [folder for folder in HISTORIES if folder.name == f"history-{version}"]
    (tmp_path / "kept").write_bytes(gzip.decompress((kept / "history.gz").read_bytes()))
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert select(today, schema) == select(tmp_path / "kept", schema)
