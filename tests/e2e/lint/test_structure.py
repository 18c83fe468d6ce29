"""Each rule of .ci/structure.py passes a tiny tree that keeps it, and names the fault in one that does not."""

import subprocess
import sys
from itertools import pairwise

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.unsanitized

COMPILER = ["cc", "-iquote", "daemon", "-iquote", "."]
MAIN = "daemon/cli/main.c"


@pytest.fixture
def problems(tmp_path):
    """Writes the files, builds the tool from its main and `linked`, and returns what the check says."""

    def check(files, *linked):
        for name, text in {MAIN: "int main(void) { return 0; }", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        subprocess.run([*COMPILER, MAIN, *linked, "-o", "tool"], cwd=tmp_path, check=True)
        command = [sys.executable, REPOSITORY / ".ci/structure.py", "tool", *COMPILER]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == (1 if done.stderr else 0)
        return [line.strip() for line in done.stderr.splitlines()]

    return check


def chain_of(*names):
    """Files of which each includes the next."""
    return {name: f'#include "{following}"' for name, following in pairwise(names)} | {names[-1]: ""}


def test_calls_that_go_one_way_pass(problems):
    files = {
        "daemon/base/a.c": '#include "base/b.h"\nvoid a(void) { quick(1); slow(); }',
        "daemon/base/b.h": "#include <assert.h>\nvoid slow(void);\n"
        "static inline void quick(int n) { static int calls; assert(n); calls++; slow(); }",
        "daemon/base/b.c": '#include "base/b.h"\nvoid slow(void) { quick(0); }',
    }
    assert problems(files) == []


CIRCLES = {
    "of three files": (
        {
            "a.c": "void b(void); void a(void) { b(); }",
            "b.c": "void c(void); void b(void) { c(); }",
            "c.c": "void a(void); void c(void) { a(); }",
        },
        ["a.c uses b of b.c", "b.c uses c of c.c", "c.c uses a of a.c"],
    ),
    "into an inline function": (
        {
            "a.c": '#include "b.h"\nvoid a(void) { quick(); }',
            "b.h": "static inline void quick(void) {}",
            "b.c": "void a(void); void b(void) { a(); }",
        },
        ["a.c uses quick of b.h", "b.c uses a of a.c"],
    ),
    "out of an inline function that only a third file calls": (
        {
            "a.c": "void b(void); void a(void) { b(); }",
            "b.h": "void a(void); static inline void quick(void) { a(); }",
            "b.c": "void b(void) {}",
            "c.c": '#include "b.h"\nvoid c(void) { quick(); }',
        },
        ["a.c uses b of b.c", "b.h uses a of a.c"],
    ),
    "through a table": (
        {
            "a.c": "void b(void); static void (*const TABLE[])(void) = {b}; void a(int i) { TABLE[i](); }",
            "b.c": "void a(int); void b(void) { a(0); }",
        },
        ["a.c uses b of b.c", "b.c uses a of a.c"],
    ),
}


@pytest.mark.parametrize("name", CIRCLES)
def test_a_circle_is_named_step_by_step(problems, name):
    files, steps = CIRCLES[name]
    heading, *said = problems({f"daemon/base/{file}": text for file, text in files.items()})
    assert heading == "a circle of calls:"
    assert sorted(line.replace("daemon/base/", "") for line in said) == steps


@pytest.mark.parametrize(
    "chain",
    [
        "daemon/http/a.c daemon/format/b.h daemon/store/view.h daemon/base/c.h",
        "daemon/base/a.c shm_protocol/locks.h shm_protocol/segment.h",
        "daemon/engine/a.c daemon/store/store.h",
        "daemon/main.c daemon/reader/a.h shm_protocol/ring.h",
        "client/a.h shm_protocol/ring.h",
    ],
)
def test_includes_that_the_table_allows_pass(problems, chain):
    assert problems(chain_of(*chain.split())) == []


@pytest.mark.parametrize(
    ("folder", "chain"),
    [
        ("store", "daemon/store/a.c daemon/engine/b.h"),
        ("ingest", "daemon/ingest/a.c daemon/reader/b.h shm_protocol/ring.h"),
        ("format", "daemon/format/a.c daemon/engine/b.h daemon/store/store.h"),
        ("format", "daemon/format/a.h daemon/engine/models.h"),
        ("base", "daemon/base/a.h shm_protocol/atomics.h"),
        ("base", "daemon/base/a.c shm_protocol/ring.h"),
        ("http", "daemon/http/a.c daemon/settings.h"),
        ("cli", "daemon/cli/a.c daemon/store/view.h"),
        ("shm_protocol", "shm_protocol/a.h client/b.h"),
        ("client", "client/cupti/a.c daemon/base/b.h"),
    ],
)
def test_a_wrong_include_is_named_with_its_chain(problems, folder, chain):
    names = chain.split()
    assert problems(chain_of(*names)) == [f"{folder} may not include {names[-1]}: {' -> '.join(names)}"]


def test_a_relative_path_hides_nothing(problems):
    files = {"client/a.h": '#include "../daemon/base/b.h"', "daemon/base/b.h": ""}
    assert problems(files) == ["client may not include daemon/base/b.h: client/a.h -> daemon/base/b.h"]


def test_an_unknown_folder_is_an_error(problems):
    (said,) = problems({"daemon/misc/a.h": ""})
    assert said.startswith("daemon/misc has no row")


def test_the_tool_may_not_link_the_store(problems):
    files = {"daemon/store/a.c": "void store_add(void) {}"}
    assert problems(files) == []
    assert problems(files, "daemon/store/a.c") == ["tool links daemon/store/a.c: it has store_add"]


def test_a_stripped_tool_does_not_pass(problems):
    assert "tool is stripped" in problems({}, "-s")[-1]


def test_a_source_that_does_not_compile_does_not_pass(problems):
    assert any("error" in line for line in problems({"daemon/base/a.c": "void a("}))
