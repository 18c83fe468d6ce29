"""libinfermeter, as a language that loads or links it finds it."""

import ctypes
import json
import re
import subprocess
import sys

import pytest

from e2e.compat.test_names import children, clang, includes
from e2e.package import consumer
from harness import BUILD, REPOSITORY
from harness.common import environment

pytestmark = pytest.mark.unsanitized
SHARED, STATIC = BUILD / "libinfermeter.so", BUILD / "libinfermeter.a"


def output(*command):
    return subprocess.check_output(command, text=True)


def calls_of_the_headers():
    include = BUILD / "include"
    tree = json.loads(clang(include, "-fsyntax-only", "-Xclang", "-ast-dump=json", source=includes(include)))
    defined = [node["name"] for node in children(tree, "FunctionDecl") if children(node, "CompoundStmt")]
    return {name for name in defined if name.startswith("infermeter_")}


def exported(*arguments):
    return set(output("nm", "--defined-only", "--extern-only", "--format=just-symbols", *arguments).split())


def test_it_exports_every_call_of_the_headers_and_nothing_else(tmp_path):
    calls = calls_of_the_headers()
    assert {"infermeter_open", "infermeter_request_send", "infermeter_cuda_begin"} < calls
    assert exported("--dynamic", SHARED) == {f"{call}@@INFERMETER_0.2" for call in calls} | {"INFERMETER_0.2"}
    assert exported(STATIC) == calls
    source, by_clang = REPOSITORY / "client/library/exports.c", tmp_path / "exports.o"
    output("clang", "-O1", "-fPIC", f"-I{BUILD}/include", "-c", source, "-o", by_clang)
    assert exported(by_clang) == calls


def test_it_has_a_soname_and_needs_only_libc():
    entries = re.findall(r"\((\w+)\).*\[(.*)\]", output("readelf", "--dynamic", SHARED))
    assert ("SONAME", "libinfermeter.so.0") in entries
    assert {name for kind, name in entries if kind == "NEEDED"} <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert ctypes.CDLL(BUILD / "libinfermeter.so.0").infermeter_enabled(None) & 0xFF == 0


@pytest.mark.parametrize("flags", [[STATIC], [f"-L{BUILD}", "-linfermeter", f"-Wl,-rpath,{BUILD}"]], ids=["a", "so"])
def test_a_program_links_it_with_no_header(flags, tmp_path, daemon, run_program):
    (tmp_path / "linked.c").write_text(consumer.LINKED)
    output("cc", "-fno-pic", "-no-pie", tmp_path / "linked.c", *flags, "-o", tmp_path / "linked")
    run_program(tmp_path / "linked")
    assert daemon.scrape()("infermeter_generated_tokens_total", model_name=consumer.MODEL) == 100


def test_the_manuals_example_loads_it(channel, daemon):
    source = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/library.md").read_text(), re.S)[1]
    env = environment(channel, {"LD_LIBRARY_PATH": str(BUILD)})
    subprocess.run([sys.executable, "-c", source], env=env, check=True)
    scrape = daemon.scrape()
    assert (scrape("jobs_total"), scrape("infermeter_generated_tokens_total", model_name="llama-3-8b")) == (2.5, 3)
