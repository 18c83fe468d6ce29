"""What a daemon left in its history. It is read from a copy, so that recovering the file is left to the next daemon."""

import contextlib
import shutil
import sqlite3
from collections import Counter
from dataclasses import dataclass, field

# The slices that no other sums.
TOTALS = """
    SELECT name, total(count), total(sum), max(max) FROM figures JOIN series ON series = id
    WHERE (period, slice) IN (SELECT period, slice FROM slices AS own WHERE NOT EXISTS
        (SELECT 1 FROM slices WHERE period > own.period AND slice > own.slice))
    GROUP BY name"""


@dataclass
class Contents:
    """Requests go by the numbers that numbered_engine.c gives them."""

    rows: set = field(default_factory=set)
    nameless: set = field(default_factory=set)
    evicted_through: int = 0  # ordinary requests up to this one may have given way
    counts: Counter = field(default_factory=Counter)  # of each figure, as are the next two
    sums: Counter = field(default_factory=Counter)
    highest: Counter = field(default_factory=Counter)


def copy_history(folder, copy):
    assert not list(folder.glob("*damaged*")), "a history was set aside"
    copy.mkdir()
    for ending in ("", "-wal", "-journal"):
        for path in folder.glob(f"*.history{ending}"):
            shutil.copyfile(path, copy / f"copy{ending}")


def read_rows(database, contents):
    for number, name in database.execute("SELECT prompt_tokens, id FROM requests"):
        assert number not in contents.rows, f"request {number} is stored twice"
        assert name in (f"request-{number:033}", None)
        contents.rows.add(number)
        if name is None:
            contents.nameless.add(number)
    assert database.execute("SELECT count(DISTINCT reference) FROM requests").fetchone() == (len(contents.rows),)
    (first,) = database.execute(
        "SELECT min(prompt_tokens) FROM requests, facts "
        "WHERE name = 'all_requests_since_unix_ms' AND begin_unix_ns + duration_ns >= value * 1000000"
    ).fetchone()
    contents.evicted_through = (first or 1) - 1


def read_copy(copy):
    """A copy that fails is left to be looked at."""
    contents = Contents()
    with contextlib.closing(sqlite3.connect(copy / "copy")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)], copy
        # A kill may come before the tables.
        if database.execute("PRAGMA user_version").fetchone() != (0,):
            read_rows(database, contents)
            for name, count, total, highest in database.execute(TOTALS):
                contents.counts[name], contents.sums[name], contents.highest[name] = int(count), total, highest
    shutil.rmtree(copy)
    return contents
