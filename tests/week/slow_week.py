"""`make test-week`: what a full history keeps of a replayed week, and how soon it answers. Times are only printed."""

import contextlib
import math
import random
import re
import sqlite3
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from week.ledger import CAUSES, FAILURES, NS, OUTCOMES, percentile
from week.week import DAY, DAYS, HOUR, MIB, SEED, Week, history_bytes

pytestmark = pytest.mark.timeout(0)

SPANS = 150
MOST_LISTED = 20000
GOAL_MS = 200
LENGTHS = {"under 10 minutes": 600, "under an hour": HOUR, "under a day": DAY, "a day or more": math.inf}


@pytest.fixture(scope="module")
def week():
    with contextlib.ExitStack() as stack:
        yield Week(stack)


def ids(reply):
    return sorted(request["id"] for request in reply["requests"])


def ids_of(week, indexes):
    return sorted(map(week.ledger.id, indexes))


def test_the_files_never_passed_the_limit(week):
    print(f"\nAt most {week.facts['most_bytes'] / 2**20:,.1f} of {MIB:,} MiB")
    assert max(week.facts["most_bytes"], history_bytes()) <= MIB << 20
    assert week.facts["most_bytes"] > 0.9 * (MIB << 20), "it never filled up, so nothing had to give way"

    with contextlib.closing(sqlite3.connect(f"file:{week.path}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        sizes = dict(database.execute("SELECT name, pgsize FROM dbstat WHERE aggregate = TRUE"))
        (rows,) = database.execute("SELECT count(*) FROM requests").fetchone()
        periods = database.execute("SELECT period, min(start_unix_ms), sum(bytes) FROM slices GROUP BY 1").fetchall()
    for table in ("requests", "request_keys", "figures", "slices", "request_blocks"):
        print(f"{table:16}{sizes[table] / 2**20:8.1f} MiB {sizes[table] / sum(sizes.values()):6.1%}")
    each = (sizes["requests"] + sizes["request_keys"]) / rows
    print(f"{rows:,} of {len(week.ledger.end_ns):,} requests, at {each:.0f} bytes each with their keys")
    for period, start_ms, size in periods:
        print(f"Slices of {period:,} s go back {(week.end - start_ms / 1000) / HOUR:.1f} hours: {size / 2**20:.1f} MiB")
    for stretch, when in (("early", "In its first day"), ("late", "In its last hours")):
        cost = week.facts[stretch]
        print(f"{when}, it wrote {cost['bytes_a_day'] / 1e9:.2f} GB a day, with {cost['core_share']:.3%} of a core")


def test_three_days_of_every_request_are_kept(week):
    kept = week.whole("/history", week.end - 1)["kept"]
    print("", *(f"{name}: {(week.end - since) / DAY:.2f} days ago" for name, since in kept.items()), sep="\n")
    since = math.ceil(kept["all_requests_since_unix_seconds"])
    assert since <= week.end - 3 * DAY
    for start, end in week.spans(since, 3 * HOUR):
        # With a search it reads each row, and cannot count them by the block.
        matched = week.whole("/requests", start, end, search="chatcmpl-", limit=1)["matched"]
        assert matched == len(week.ledger.open_during(start, end))
        assert matched == week.whole("/requests", start, end, limit=1)["matched"]


def test_a_week_of_the_failed_is_kept(week):
    failures = {OUTCOMES.index(name) for name in FAILURES}
    for start, end in week.spans(week.start, 3 * HOUR):
        failed = [i for i in week.ledger.open_during(start, end) if week.ledger.outcome[i] in failures]
        assert failed
        assert ids(week.whole("/requests", start, end, outcome=FAILURES, limit=MOST_LISTED)) == ids_of(week, failed)


@pytest.mark.parametrize(("order", "column"), [("slowest", "duration_ns"), ("slowest_first_token", "first_token_ns")])
def test_a_week_of_the_slow_is_kept(week, order, column):
    """The slow are the top 0.5% of the week's ordinary requests, and all that an incident made as slow as those."""
    ledger = week.ledger
    times = getattr(ledger, column)
    ended = ledger.ended(week.start, week.end)
    least = percentile([t for t, out in zip(times[ended], ledger.in_incident[ended], strict=True) if not out], 995)
    found = set()
    for start, end in week.spans(week.start, 3 * HOUR):
        slow = [i for i in ledger.open_during(start, end) if times[i] >= least]
        assert ids(week.whole("/requests", start, end, order=order, limit=len(slow))) == ids_of(week, slow)
        found.update(slow)
    print(f"\nAll {len(found):,} with a {column} of {least:,} or more are there")


def test_every_request_of_an_incident_is_kept(week):
    ledger = week.ledger
    incidents = list(re.finditer(b"\1+", ledger.in_incident))
    assert incidents
    for incident in incidents:
        indexes = range(*incident.span())
        start, end = ledger.end_ns[indexes[0]] // NS, ledger.end_ns[indexes[-1]] // NS + 1
        assert set(ids_of(week, indexes)) <= set(ids(week.whole("/requests", start, end, limit=MOST_LISTED)))


def test_a_week_of_figures_is_kept(week):
    reply = week.whole("/history", week.start, week.end, points=200)
    assert reply["kept"]["figures_since_unix_seconds"] <= week.start
    assert Counter(incident["kind"] for incident in reply["incidents"])["slowdown"] == 4
    tracks = [model["requests_per_second"] for model in reply["charts"]["models"]]
    assert all(any(rates) for rates in zip(*tracks, strict=True))
    check_figures(week, reply)


def samples_of(week, start, end):
    """For each distribution that the ledger knows: its place in a model, its samples, and their unit."""
    ended = week.ledger.ended(start, end)
    yield ("requests", "duration"), week.ledger.duration_ns[ended], NS
    yield ("requests", "time_to_first_token"), week.ledger.first_token_ns[ended], NS
    yield ("steps", "duration"), week.ledger.steps(start, end), 1


def check_figures(week, reply):
    """Against the span that the reply says it covers. Returns the worst error of a p99."""
    parts = week.ledger.versions(int(reply["from_unix_seconds"]), int(reply["to_unix_seconds"]))
    assert sorted(model["labels"]["version"] for model in reply["models"]) == sorted(parts)
    worst = 0
    for model in reply["models"]:
        start, end = parts[model["labels"]["version"]]
        outcomes = bytes(week.ledger.outcome[week.ledger.ended(start, end)])
        if outcomes:
            assert model["requests"]["outcomes"] == {name: outcomes.count(i) for i, name in enumerate(OUTCOMES)}
        for (section, name), samples, unit in samples_of(week, start, end):
            assert (model[section][name]["count"] if model[section] else 0) == len(samples)
            if samples:
                error = abs(model[section][name]["p99_seconds"] * unit / percentile(samples, 990) - 1)
                assert error <= 0.01, (start, end, section, name)
                worst = max(worst, error)
    return worst


def seeded_spans(week, grain):
    """Lengths are spread evenly on a logarithmic scale. So are half of the ages, and the rest on a plain one."""
    chance = random.Random(SEED * 100 + grain)
    whole = week.end - week.start
    for turn in range(SPANS):
        length = round(grain * (whole / grain) ** chance.random())
        age = round((whole - length + 1) ** chance.random()) - 1 if turn % 2 else chance.randint(0, whole - length)
        end = (week.end - age) // grain * grain
        yield max(week.start, end - length // grain * grain), end


def error_as_asked(week, reply, start, end):
    """Checks the reply, and returns the worst error of its p99s against the very span that was asked for."""
    if (reply["from_unix_seconds"], reply["to_unix_seconds"]) == (start, end):
        return check_figures(week, reply)
    check_figures(week, reply)
    models = {model["labels"]["version"]: model for model in reply["models"]}
    return max(
        abs(models[version][section][name]["p99_seconds"] * unit / percentile(samples, 990) - 1)
        for version, part in week.ledger.versions(start, end).items()
        for (section, name), samples, unit in samples_of(week, *part)
        if samples
    )


@pytest.mark.parametrize("grain", [60, 1], ids=["whole minutes", "any seconds"])
def test_any_span_has_exact_counts_and_a_true_p99(week, grain):
    errors, widened = defaultdict(list), defaultdict(list)
    for start, end in seeded_spans(week, grain):
        reply = week.whole("/history", start, end)
        assert reply["from_unix_seconds"] <= start and end <= reply["to_unix_seconds"]
        length = next(name for name, most in LENGTHS.items() if end - start < most)
        errors[length].append(error_as_asked(week, reply, start, end))
        widened[length].append(max(start - reply["from_unix_seconds"], reply["to_unix_seconds"] - end))
    print(f"\nHow far p99 is from that of the span as asked, with ends on multiples of {grain} s")
    print("| Length | Spans | Within 1% | Median | Worst | An end moved by at most |\n|---|---|---|---|---|---|")
    for length in filter(errors.get, LENGTHS):
        found = errors[length]
        close = sum(error <= 0.01 for error in found)
        median, worst = statistics.median(found), max(found)
        print(f"| {length} | {len(found)} | {close} | {median:.2%} | {worst:.2%} | {max(widened[length]):.0f} s |")


def timed(week, name, questions):
    """Each question is asked from the disk, and then again. Returns the replies."""
    cold, warm, cpu, replies = [], [], [], []
    for route, start, end, parameters in questions:
        week.drop_from_page_cache()
        for times in (cold, warm):
            began, cpu_ns = time.perf_counter(), week.cpu_ns()
            reply = week.whole(route, start, end, **parameters)
            times.append((time.perf_counter() - began) * 1000)
        cpu.append((week.cpu_ns() - cpu_ns) / 1e6)
        replies.append(reply)
    columns = " | ".join(f"{statistics.median(times):.0f} | {max(times):.0f}" for times in (cpu, warm, cold))
    print(f"| {name} | {columns} | {'yes' if max(warm + cold) <= GOAL_MS else '**missed**'} |")
    return replies


def print_head():
    print(f"\n| In ms | The daemon's CPU | At worst | Warm | At worst | Cold | At worst | Within {GOAL_MS} |")
    print("|---" * 8 + "|")


def test_times_of_figures(week):
    chance = random.Random(SEED)
    print_head()
    for name, length in (("5 minutes", 300), ("an hour", HOUR), ("a day", DAY), ("the week", 7 * DAY - HOUR)):
        ends = [week.end, *(chance.randint(week.start + length, week.end) for _ in range(8))]
        for points in (0, 300):
            questions = [("/history", end - length, end, {"points": points}) for end in ends]
            replies = timed(week, f"Figures of {name}{', with 300 points' if points else ''}", questions)
            assert all(reply["models"] and bool(reply["charts"]) == bool(points) for reply in replies)


def test_times_of_finding_one_request(week):
    ledger, chance = week.ledger, random.Random(SEED)
    recent = ledger.ended(week.end - 3 * DAY, week.end)
    indexes = [chance.randrange(recent.start, recent.stop) for _ in range(9)]
    print_head()
    for name, key in (("id", ledger.id), ("trace id", ledger.trace_id)):
        replies = timed(week, f"A request by {name}", [("/requests", None, None, {"id": key(i)}) for i in indexes])
        for index, reply in zip(indexes, replies, strict=True):
            (request,) = reply["requests"]
            assert (request["id"], request["trace_id"]) == (ledger.id(index), ledger.trace_id(index))
            assert request["duration_seconds"] == pytest.approx(ledger.duration_ns[index] / NS)
    absent = [("/requests", None, None, {"id": f"absent-{i}"}) for i in indexes]
    assert not any(reply["requests"] for reply in timed(week, "An id that is absent", absent))


def test_times_of_searches_within_an_hour(week):
    ledger, chance = week.ledger, random.Random(SEED)
    searches = [
        *(({"order": order}, lambda _: True) for order in ("latest", "slowest", "slowest_first_token")),
        ({"cause": "other_prefill"}, lambda i: ledger.cause[i] == CAUSES["other_prefill"]),
        ({"cause": "queue", "order": "slowest"}, lambda i: ledger.cause[i] == CAUSES["queue"]),
        ({"outcome": "completed"}, lambda i: OUTCOMES[ledger.outcome[i]] == "completed"),
        ({"outcome": "error"}, lambda i: OUTCOMES[ledger.outcome[i]] == "error"),
        ({"search": "abc1"}, lambda i: "abc1" in ledger.id(i) or "abc1" in ledger.trace_id(i)),
        ({"summary": "true"}, lambda _: True),
    ]
    starts = [chance.randint(week.end - 3 * DAY, week.end - HOUR) for _ in range(8)]
    starts.append((week.end - DAY) // DAY * DAY + 5 * HOUR + 1800)  # the peak of the daily cycle
    print_head()
    for parameters, is_wanted in searches:
        name = "&".join(f"{key}={value}" for key, value in parameters.items())
        replies = timed(week, f"An hour, `{name}`", [("/requests", s, s + HOUR, parameters) for s in starts])
        for start, reply in zip(starts, replies, strict=True):
            assert reply["matched"] == sum(map(is_wanted, ledger.open_during(start, start + HOUR)))


@pytest.mark.parametrize("parameters", [{"order": "slowest"}, {"summary": "true"}], ids=["slowest", "summary"])
def test_a_search_of_everything_is_bounded_and_holds_up_no_scrape(week, parameters):
    waits = []
    week.drop_from_page_cache()
    with ThreadPoolExecutor(1) as pool:
        began = time.perf_counter()
        asked = pool.submit(lambda: (week.ask("/requests", week.start, **parameters), time.perf_counter() - began))
        while not waits or not asked.done():
            scraped = time.perf_counter()
            week.daemon.get("/metrics")
            waits.append(time.perf_counter() - scraped)
            time.sleep(0.01)
    reply, seconds = asked.result()
    state = "whole" if reply["complete"] else "cut short"
    print(f"\n{parameters} of {min(DAYS, 7)} days, cold: {seconds:.2f} s, {state}, {reply['matched']:,} matched.")
    print(f"The longest of {len(waits)} scrapes meanwhile took {max(waits) * 1000:.0f} ms")
    # The daemon gives up a stuck query after 8 s, and then has nothing from the history.
    assert reply["requests"]
    assert max(waits) < 1
    if "order" in parameters:
        slowest = max(week.ledger.duration_ns[week.ledger.ended(week.start, week.end)])
        assert reply["requests"][0]["duration_seconds"] == pytest.approx(slowest / NS)
