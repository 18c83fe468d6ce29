"""Has spin search each model: once as it is, and once with each of its faults, which it must find.

A fault is a line `#define NAME number /* fault */`. In place of `fault`, the comment may say what the
fault would take out of the C, as `FILE FUNCTION: WORDS`. A test then compiles the file, and looks in
that function for one LLVM instruction with all the words: its operation and order, such as
`store atomic release`, and the members, constant indices, variables and functions that its operands
come from. A member of an anonymous union has no name there, so it goes by its place, as `STRUCT.NUMBER`.
"""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.common import REPOSITORY

pytestmark = pytest.mark.unsanitized

MODELS = sorted(path for path in Path(__file__).parent.glob("*.pml") if path.stem != "memory")
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)


def faults(model):
    """The name, number, and claim about the C of each."""
    found = re.findall(r"^#define (\w+) (\d+) +/\* (?:fault|(\S+\.[ch] \w+: .+)) \*/$", model.read_text(), re.MULTILINE)
    assert [int(number) for _, number, _ in found] == list(range(1, len(found) + 1))
    assert found
    return found


def compile_verifier(model, folder):
    for source in (model, model.with_stem("memory")):
        shutil.copy(source, folder)
    subprocess.run(["spin", "-a", model.name], cwd=folder, check=True)
    # Partial-order reduction is unsound beside `provided`, which is how a process dies.
    subprocess.run(["gcc", "-w", "-O1", "-DSAFETY", "-DNOREDUCE", "pan.c", "-o", "pan"], cwd=folder, check=True)


def search(folder, fault):
    """Returns the property that was violated, or None after a complete search; and the states seen."""
    # -E: a dead process stops in the middle of its code, which is no error.
    command = ["./pan", "-E", "-n", "-w20"]
    report = subprocess.run(
        command, cwd=folder, env={"FAULT": fault}, capture_output=True, text=True, check=True
    ).stdout
    violation = re.search(r"assertion violated \(*(\w+)\|\|", report)
    assert violation or ("errors: 0" in report and not re.search("too small|not completed|out of memory", report)), (
        report
    )
    return violation and violation[1], int(re.search(r"(\d+) states, stored", report)[1])


@each_model
def test_the_protocol_holds_and_each_fault_breaks_it(model, tmp_path):
    if not shutil.which("spin"):
        pytest.skip("spin is not installed")
    compile_verifier(model, tmp_path)
    violated, states = search(tmp_path, "0")
    assert violated is None
    print(f"\n{model.stem}: holds in all {states:,} states")

    found = {name: search(tmp_path, number)[0] for name, number, _ in faults(model)}
    for name, violated in found.items():
        print(f"  {name:27} breaks {violated}")
    assert [name for name, violated in found.items() if violated in (None, "history_fits")] == []


@functools.cache
def compiled(file):
    """LLVM's code for each function, with nothing inlined or left out, and values named as in the C."""
    libraries = subprocess.check_output(["pkg-config", "--cflags", "libuv", "jansson"], text=True).split()
    includes = ["-iquote", "daemon", "-iquote", ".", "-I", "client", *libraries]
    plain = ["-O0", "-fno-discard-value-names", "-femit-all-decls", "-Xclang", "-disable-llvm-passes"]
    command = ["clang", "-w", "-D_GNU_SOURCE", *includes, *plain, "-S", "-emit-llvm", "-o-", "-xc", file]
    code = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    return dict(re.findall(r"^define [^@]*@(\w+)\((.*?)^}", code, re.MULTILINE | re.DOTALL))


def instructions(function):
    """The words of each: its own, and the names of all the values that it is computed from."""
    definitions = dict(re.findall(r"^ +(%[\w.]+) = (.*)", function, re.MULTILINE))

    def sources(text):
        for value in re.findall(r"%[\w.]+", text):
            yield re.sub(r"\d*(\.addr)?$", "", value[1:])
            yield from re.findall(r"^getelementptr .* i64 (\d+)$", definitions.get(value, ""))
            if member := re.search(r"^getelementptr .*?%struct\.(\w+), .* i32 (\d+)$", definitions.get(value, "")):
                yield f"{member[1]}.{member[2]}"
            yield from sources(definitions.get(value, ""))

    lines = re.findall(r"^ +(?:%[\w.]+ = )?(.*)", function, re.MULTILINE)
    return [{*re.findall(r"(?<![%.\w])\w+", line), *sources(line)} for line in lines]


def holds(claim):
    file, function, *words = claim.replace(":", "").split()
    return any(set(words) <= instruction for instruction in instructions(compiled(file).get(function, "")))


@each_model
def test_the_code_has_the_orderings_that_the_model_relies_on(model):
    claims = [claim for _, _, claim in faults(model) if claim]
    assert claims
    assert [claim for claim in claims if not holds(claim)] == []


def test_a_claim_fails_on_a_weaker_order_another_member_or_a_comment(tmp_path):
    source = tmp_path / "ring.c"
    source.write_text("""
        struct ring { long head, tail; };
        void right(struct ring *r) { __atomic_store_n(&r->head, 1, __ATOMIC_RELEASE); }
        void weaker(struct ring *r) { __atomic_store_n(&r->head, 1, __ATOMIC_RELAXED); }
        void another(struct ring *r) { __atomic_store_n(&r->tail, r->head, __ATOMIC_RELEASE); }
        void comment(struct ring *r) { r->head = 1; /* __atomic_store_n(&r->head, 1, __ATOMIC_RELEASE) */ }
    """)
    functions = ["right", "weaker", "another", "comment", "absent"]
    assert [name for name in functions if holds(f"{source} {name}: store atomic release head")] == ["right"]
