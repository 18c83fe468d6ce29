"""infermeter/bench.h, as users get it."""

import json
import os
import random
import statistics
import subprocess

import pytest

from harness import BUILD, REPOSITORY

TEXT, MARKDOWN, JSON = range(3)


def bench(*arguments, status=0, program=BUILD / "tests/bench_user", env=None, stdout=subprocess.PIPE):
    command = [program, *(word if isinstance(word, bytes) else str(word) for word in arguments)]
    env = {**os.environ, "LC_ALL": "C", **(env or {})}
    done = subprocess.run(command, env=env, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", check=False)
    assert done.returncode == status, done.stderr
    return done


def result(done):
    (only,) = json.loads(done.stdout)["benchmarks"]
    return only


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "command",
    [
        "gcc -O2 -std=c11 -D_DEFAULT_SOURCE",
        "clang -O0 -std=gnu11 -ffast-math",
        "g++ -O1 -std=c++11 -x c++",
        "clang++ -O0 -std=c++11 -x c++",
    ],
)
def test_it_compiles_without_a_warning_and_needs_libc_alone(command, tmp_path):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
    source, program = REPOSITORY / "tests/e2e/cli/bench_user.c", tmp_path / "user"
    words = [*command.split(), *strict, f"-I{BUILD}/include", "-c", source, "-o", tmp_path / "user.o"]
    built = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (built.returncode, built.stderr) == (0, "")
    subprocess.run(["gcc", tmp_path / "user.o", "-o", program], check=True)
    assert result(bench(JSON, "samples", "x", 1, 2, 3, program=program))["stddev_seconds"] == 1


# The last figure is the 97.5th percentile of Student's t.
@pytest.mark.parametrize(("count", "t"), [(2, 12.7062), (9, 2.30600), (10, 2.26216), (31, 2.04227), (1000, 1.96234)])
def test_the_figures_are_those_of_the_samples(count, t):
    generator = random.Random(count)
    seconds = [generator.lognormvariate(-12, 0.5) for _ in range(count)]
    mean, deviation, ordered = statistics.mean(seconds), statistics.stdev(seconds), sorted(seconds)
    found = result(bench(JSON, "samples", "x", *seconds))
    ranks = {"min": 0, "max": -1, **{f"p{p}": -(-count * p // 100) - 1 for p in (50, 90, 99)}}
    expected = {"mean": mean, "stddev": deviation, **{key: ordered[rank] for key, rank in ranks.items()}}
    assert {key: found[f"{key}_seconds"] for key in expected} == pytest.approx(expected, rel=1e-10, abs=0)
    margins = [mean - found["ci95_low_seconds"], found["ci95_high_seconds"] - mean]
    assert margins == pytest.approx([t * deviation / count**0.5] * 2, rel=2e-5, abs=0)


def test_one_run_has_no_deviation():
    found = result(bench(JSON, "samples", "x", 0.5))
    assert (found["mean_seconds"], found["stddev_seconds"], found["ci95_low_seconds"]) == (0.5, None, None)
    assert bench(TEXT, "samples", "x", 0.5).stdout.splitlines()[1].split()[:5] == ["x", "500.0", "ms", "-", "-"]


@pytest.mark.parametrize(("settings", "warmups", "runs"), [((), 100, 1000), ((0, 5), 0, 5)])
def test_a_slow_function_is_called_once_for_each_warm_up_and_run(settings, warmups, runs):
    done = bench(JSON, "slow", *settings)
    found = result(done)
    assert (found["warmups"], found["runs"], found["calls_per_run"]) == (warmups, runs, 1)
    assert int(done.stderr) == warmups + runs


def test_a_quick_function_is_batched_and_its_times_are_for_one_call():
    done = bench(JSON, "quick")
    found = result(done)
    assert found["calls_per_run"] >= 64
    assert int(done.stderr) > 1000 * found["calls_per_run"]
    assert 0 < found["min_seconds"] < 1e-6


def test_text_and_markdown():
    assert bench(TEXT, "samples", "softmax", 0.001, 0.002, 0.003).stdout == (
        "benchmark      mean  95% CI +/-    stddev       min       p50       p90       p99       max  runs x calls\n"
        "softmax    2.000 ms    2.484 ms  1.000 ms  1.000 ms  2.000 ms  3.000 ms  3.000 ms  3.000 ms         3 x 1\n"
    )
    lines = bench(MARKDOWN, "samples", "softmax", 2e-6, 2e-6).stdout.splitlines()
    assert [line.count("|") for line in lines] == [11] * 3
    assert lines[2].startswith("| softmax | 2.000 us | 0.000 ns |")


def test_names_stay_text():
    name = '<b>|*"\\\x1b[2J\n\x9b\u202e模'.encode() + b"\xff\xed\xa0\x80"
    assert result(bench(JSON, "samples", name, 1))["name"] == '<b>|*"\\\x1b[2J\n\x9b\u202e模' + "\ufffd" * 4
    assert r'<b>|*"\\u001b[2J\u000a\u009b\u202e模\ufffd' in bench(TEXT, "samples", name, 1).stdout
    assert r'| \<b\>\|\*"\\\u001b\[2J\u000a' in bench(MARKDOWN, "samples", name, 1).stdout


@pytest.mark.parametrize(
    "arguments", [("samples", "x"), ("samples", "x", "nan"), ("samples", "x", -1), ("quick", 1, 0)]
)
def test_a_benchmark_that_cannot_be_added_fails_the_printing(arguments):
    done = bench(JSON, *arguments, status=1)
    assert (json.loads(done.stdout)["benchmarks"], "Invalid argument" in done.stderr) == ([], True)


def test_a_full_disk_fails_the_printing():
    with open("/dev/full", "w") as full:
        assert "No space" in bench(JSON, "samples", "x", 1, status=1, stdout=full).stderr


@pytest.mark.unsanitized
def test_a_german_locale_gets_decimal_points(tmp_path):
    made = subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de"], check=False)
    if made.returncode:
        pytest.skip("needs the package locales")
    done = bench(JSON, "samples", "x", 0.25, 0.5, env={"LOCPATH": str(tmp_path), "LC_ALL": "de"})
    assert result(done)["mean_seconds"] == 0.375


def test_the_example_writes_what_compare_reads(tool, run_program, tmp_path):
    (tmp_path / "a.json").write_text(run_program("examples/sampler_benchmark", "json", 64))
    assert "0 worse, 0 better, of 3 tested" in tool("compare", "a.json", "a.json", "--fail-on-regression")
