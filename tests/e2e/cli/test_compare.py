"""infermeter compare. compare_test.c has the statistics and the reader on their own."""

import gzip
import json
import math
import random

import pytest

from e2e.cli.comparing import GATE, rows

MS = 1_000_000


def results(*rows):
    keys = ("name", "runs", "mean_seconds", "stddev_seconds")
    benchmarks = [dict(zip(keys, row, strict=True)) for row in rows]
    return json.dumps({"schema_version": 1, "benchmarks": benchmarks}, indent=2, ensure_ascii=False) + "\n"


BEFORE = results(("décode", 1000, 0.010, 0.001), ("sample", 12, 0.002, 0.0004), ("gone", 5, 1, 0.1))
AFTER = results(("décode", 1000, 0.008, 0.001), ("sample", 9, 0.0023, 0.0006), ("new", 5, 1, 0.1))


def test_the_table(compare):
    """The intervals and p-values agree with SciPy's."""
    assert compare(BEFORE, AFTER) == (
        "name     before    after  change  speed-up    95% interval       p  verdict\n"
        "décode  10.0 ms  8.00 ms  -20.0%    1.250x  1.238 to 1.262  <0.001  faster\n"
        "sample  2.00 ms  2.30 ms  +15.0%    0.870x  0.699 to 1.103   0.216  not significant\n"
        "gone     1.00 s        -       -         -               -       -  only before\n"
        "new           -   1.00 s       -         -               -       -  only after\n"
        "\n"
        "0 worse, 1 better, of 2 tested (Welch's t-test, 95% confidence for each row).\n"
    )


def test_the_gate_fails_on_a_significant_regression_above_the_threshold(compare):
    compare(BEFORE, AFTER, "--fail-on-regression")
    compare(AFTER, BEFORE)
    assert (
        rows(compare(AFTER, BEFORE, "--fail-on-regression", "--threshold", "24%", status=1))["décode"][-1] == "slower"
    )
    assert rows(compare(AFTER, BEFORE, GATE, "--threshold=26"))["décode"][-1] == "below threshold"
    assert "1 worse" in compare(BEFORE, AFTER, "--fail-on-regression", "--confidence", "75%", status=1)


def test_a_gate_that_can_test_nothing_does_not_pass(compare):
    once = results(("a", 1, 1, None))
    assert rows(compare(once, once))["a"][-1] == "too few samples"
    assert "could not have been found" in compare(once, once, "--fail-on-regression", status=2)
    assert "no measurement in common" in compare(once, BEFORE, status=2)


def test_a_benchmark_that_has_too_few_runs_does_not_pass(compare):
    before = results(("a", 1000, 1, 0.1), ("b", 1000, 1, 0.1))
    for few in (("b", 1, 9, None), ("b", 3, 2, 1)):
        report = compare(before, results(("a", 1000, 1, 0.1), few), GATE, status=2)
        assert rows(report)["b"][-1] == "too few samples"
    assert "0 worse" in compare(before, results(("a", 999, 1, 0.1), ("b", 20, 1, 0.1), ("c", 9, 1, 0.1)), GATE)


def test_a_file_against_itself_is_pointed_out(compare):
    assert "hold the same run" in compare(BEFORE, json.dumps(json.loads(BEFORE)), GATE)


def test_a_benchmark_with_a_worse_tail_and_an_equal_mean(compare):
    def with_tail(stddev, p99):
        saved = json.loads(results(("a", 1000, 1, stddev)))
        saved["benchmarks"][0].update(p99_seconds=p99, max_seconds=p99 * 1.05)
        return json.dumps(saved)

    table = rows(compare(with_tail(0.05, 1.1), with_tail(1, 6), GATE, status=1))
    assert (table["a"][-1], table["a p99"][:2], table["a p99"][-1]) == (
        "not significant",
        ["1.10 s", "6.00 s"],
        "slower",
    )
    assert "a p99" not in rows(compare(with_tail(0.05, 1.1), with_tail(0.06, 1.4), GATE))


def test_files_or_a_time_must_be_given(tool):
    assert "compare needs BEFORE AFTER, or --at TIME" in tool("compare", "a", status=2)
    assert "takes no files" in tool("compare", "a", "b", "--at", "now", status=2)
    assert "--model needs --at" in tool("compare", "a", "b", "--model", "m", status=2)


def sampled(generator, count, runs, mean):
    def one(name):
        values = [generator.gauss(mean, mean / 10) for _ in range(runs)]
        average = sum(values) / runs
        return name, runs, average, math.sqrt(sum((value - average) ** 2 for value in values) / (runs - 1))

    return results(*(one(f"b{i}") for i in range(count)))


def test_equal_distributions_give_about_5_percent_false_alarms_and_none_familywise(compare):
    generator = random.Random(7)
    before, after = (sampled(generator, 2000, 30, 0.001) for _ in range(2))
    verdicts = [cells[-1] for cells in rows(compare(before, after)).values()]
    assert 71 <= verdicts.count("faster") + verdicts.count("slower") <= 129
    assert "0 worse, 0 better, of 2000" in compare(before, after, "--familywise", "--fail-on-regression")


def test_a_5_percent_shift_is_found_in_1000_runs_with_a_10_percent_spread(compare):
    generator = random.Random(8)
    report = compare(sampled(generator, 50, 1000, 0.001), sampled(generator, 50, 1000, 0.00105))
    assert "50 worse, 0 better, of 50" in report


def test_files_are_read_as_people_save_them(compare, tool):
    expected, windows = compare(BEFORE, AFTER), AFTER.replace("\n", "\r\n")
    marked = [("\ufeff" + windows).encode(codec) for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")]
    bare = [AFTER.encode(codec) for codec in ("utf-16-le", "utf-16-be", "utf-32-be")]
    for saved in [*marked, *bare, json.dumps(json.loads(AFTER), sort_keys=True), f"\n\n{windows}\x1a"]:
        assert compare(BEFORE, saved) == expected
    assert tool("compare", "a.json", "-", input=AFTER) == expected


WRONG_FILES = {
    "it is empty": "\ufeff\r\n",
    "it is cut short: the JSON breaks off on line 6": AFTER[:90],
    "it is cut short": AFTER.encode("utf-16")[:101],
    "more follows the JSON, on line 24": AFTER + AFTER,
    "line 5 is not UTF-8": AFTER.encode("cp1252"),
    "bad JSON on line 7": AFTER.replace("0.008", "0,008"),
    'in "décode", mean_seconds is not a number': AFTER.replace("0.008", '"0.008"'),
    'in "décode", mean_seconds is negative': AFTER.replace("0.008", "-1"),
    'in "décode", stddev_seconds is missing': AFTER.replace("stddev", "sd"),
    "its schema_version is 2": AFTER.replace('version": 1', 'version": 2'),
    "its schema_version is in quotes": AFTER.replace('version": 1', 'version": "1"'),
    "a text on line 5 holds a NUL": AFTER.replace("é", r"\u0000"),
    "it is compressed": gzip.compress(AFTER.encode()),
    "it is a scrape of /metrics": "# HELP a b\n",
    r'it is not JSON: it starts with "\u001b[2Jmake"': "\x1b[2Jmake\n" + AFTER,
    "it is JSON, but neither": "[1]",
    "it holds no measurements": results(),
}


@pytest.mark.parametrize("cause", WRONG_FILES)
def test_a_wrong_file_gets_its_name_and_the_cause(compare, cause):
    assert compare(BEFORE, WRONG_FILES[cause], status=2).startswith(f"infermeter: b.json: {cause}")


def test_both_unreadable_files_are_named(tool):
    assert tool("compare", "absent", ".", status=2) == (
        "infermeter: absent: No such file or directory\ninfermeter: .: Is a directory\n"
    )


def test_names_stay_text_and_repeats_are_paired_in_order(compare):
    name = "<b>|[x](y) *\x1b[2J\n\x03"
    before, after = (results((name, 9, 1, 0), (name, 9, second, 0)) for second in (2, 4))
    table = rows(compare(before, after))
    assert [table[r"<b>|[x](y) *\u001b[2J\n\u0003" + end][-1] for end in ("", " (2)")] == ["not significant", "slower"]
    lines = compare(before, after, "--format", "markdown").splitlines()
    assert lines[1] == "|---|--:|--:|--:|--:|--:|--:|---|"
    assert lines[2].startswith(r"| \<b\>\|\[x\](y) \*\\u001b\[2J\\n\\u0003 | 1.00 s | 1.00 s |")


def record(producer, *milliseconds):
    for each in milliseconds:
        producer.phase_span(producer.phase("decode"), 1, 1 + each * MS, times=50)
        producer.observe(producer.histogram("rows"), each, times=50)


def test_snapshots_of_two_runs_are_matched_whatever_their_one_model_is_called(compare, start_daemon, start_producer):
    saved = []
    for model, milliseconds in (("fp16", (9, 11)), ("fp8", (4, 6))):
        daemon, producer = start_daemon(), start_producer(model)
        record(producer, *milliseconds)
        producer.finish()
        saved.append(daemon.get("/snapshot"))
        daemon.stop()
    report = compare(*saved)
    assert rows(report)["phase decode"] == [
        "10.0 ms",
        "5.00 ms",
        "-50.0%",
        "2.000x",
        "1.914 to 2.092",
        "<0.001",
        "faster",
    ]
    assert (rows(report)["rows"][-1], rows(report)["tokens/s"][-1]) == ("lower", "not tested")
    assert "The model is fp16 before, and fp8 after." in report
    assert "both must be of one kind" in compare(BEFORE, saved[0], status=2)


def test_snapshots_of_one_run_compare_what_came_between_them(compare, daemon, start_producer):
    first, second = start_producer("first"), start_producer("second")
    record(first, 9, 11)
    record(second, 9, 11)
    first.lane_span(first.lane("idle"), 1, 2)
    before = daemon.get("/snapshot")
    record(first, 19, 21)
    record(second, 9, 11)
    after = daemon.get("/snapshot")
    table = rows(compare(before, after, "--fail-on-regression", status=1))
    assert table["first: phase decode"][:4] == ["10.0 ms", "20.0 ms", "+100.0%", "0.500x"]
    assert (table["second: phase decode"][-1], table["first: lane idle"][-1]) == ("not significant", "no new samples")
    assert rows(compare(after, before))["first: phase decode"][:2] == ["20.0 ms", "10.0 ms"]
    assert rows(compare(before, after, "--span", "last_60s"))["first: phase decode"][1] == "15.0 ms"
    assert "0 worse, 0 better" in compare(after, after)
