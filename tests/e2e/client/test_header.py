"""The header as users get it."""

import re
import shutil
import subprocess

import pytest

from harness import BUILD, REPOSITORY

pytestmark = pytest.mark.unsanitized
SOURCES = REPOSITORY / "tests/e2e/client/header"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]


def compile_with(command, *arguments):
    return subprocess.run([*command.split(), *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -O2 -static",
        "gcc -O0 -std=c11 -D_DEFAULT_SOURCE",
        "clang -O2 -std=gnu11 -ffast-math",
        "g++ -O2 -std=c++11 -x c++",
        "clang++ -O2 -std=c++11 -x c++",
    ],
)
def test_it_compiles_without_a_warning_and_works_across_translation_units(command, tmp_path, daemon, run_program):
    program = tmp_path / "user"
    built = compile_with(
        command, *STRICT, f"-I{BUILD}/include", SOURCES / "user.c", SOURCES / "plugin.c", "-o", program
    )
    assert (built.returncode, built.stderr) == (0, "")
    run_program(program)
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("infermeter_generated_tokens_total")) == (11, 5)
    assert scrape("infermeter_step_duration_seconds_count") == 3
    assert scrape("infermeter_phase_duration_seconds_count") == 6
    assert scrape("in_bulk_sum") == 2.5
    assert scrape("infermeter_pause_duration_seconds_count", key="value") == 2
    assert scrape("infermeter_request_transfer_seconds_count") == scrape("infermeter_requests_refused_total") == 1
    # Some kernels do not say how long a thread has waited.
    assert scrape.ledger()[1:] == (scrape("infermeter_records_dropped_total", reason="no_schedstat"), 0)


def test_it_is_one_file_that_can_be_copied(tmp_path):
    shutil.copy(BUILD / "include/infermeter.h", tmp_path)
    built = compile_with("gcc -fsyntax-only", *STRICT, f"-I{tmp_path}", SOURCES / "plugin.c")
    assert (built.returncode, built.stderr) == (0, "")


def test_strict_c11_without_the_feature_macro_says_what_to_do():
    built = compile_with("gcc -std=c11 -fsyntax-only", f"-I{BUILD}/include", SOURCES / "plugin.c")
    first_error = next(line for line in built.stderr.splitlines() if "error" in line)
    assert "needs -D_DEFAULT_SOURCE" in first_error


def test_the_client_and_the_protocol_stay_within_1400_lines_of_code():
    files = [*REPOSITORY.glob("shm_protocol/*"), *REPOSITORY.glob("client/core/*"), REPOSITORY / "client/infermeter.h"]
    code = "".join(re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S) for path in files)
    assert 500 < sum(1 for line in code.splitlines() if line.strip()) <= 1400
