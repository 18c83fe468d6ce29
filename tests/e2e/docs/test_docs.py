"""The manual's snippets compile and run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, REPOSITORY
from harness.manual import PAGES, snippets

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("source", snippets("c"))
def test_a_c_snippet_is_a_program_that_records_nothing_invalid(source, tmp_path, daemon, run_program):
    command = ["gcc", "-Wall", "-Wextra", "-Werror", f"-I{BUILD}/include", "-xc", "-", "-o", tmp_path / "snippet"]
    built = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert (built.returncode, built.stderr) == (0, "")
    run_program(tmp_path / "snippet")
    assert daemon.snapshot()["losses"]["by_reason"] == {}


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA Toolkit")
@pytest.mark.parametrize("source", snippets("cuda"))
def test_a_cuda_snippet_compiles(source, tmp_path):
    (tmp_path / "snippet.cu").write_text(source)
    command = ["nvcc", f"-I{BUILD}/include", "-c", tmp_path / "snippet.cu", "-o", tmp_path / "snippet.o"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (built.returncode, built.stderr) == (0, "")


def test_each_curl_line_gets_an_answer(daemon, run_program, tmp_path):
    run_program("examples/simulated_engine", 1)
    lines = [line for s in snippets("(?:sh|console)") for line in s.values[0].splitlines()]
    commands = [
        line.removeprefix("$ ") for line in lines if re.match(r"(\$ )?curl (-s )?'?(localhost|127.0.0.1):9478", line)
    ]
    assert len(commands) >= 5
    for command in commands:
        ours = re.sub(r"(localhost|127.0.0.1):9478", f"127.0.0.1:{daemon.port}", command).replace(
            "curl", "curl -sS --fail"
        )
        shell = ["bash", "-o", "pipefail", "-c", ours]
        done = subprocess.run(
            shell, cwd=tmp_path, env={**os.environ, "no_proxy": "*"}, capture_output=True, check=False
        )
        assert (done.returncode, done.stderr, done.stdout == b"null\n") == (0, b"", False), command


def test_every_link_has_a_target_and_the_readme_lists_every_page():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
    readme = PAGES[0].read_text()
    assert [page.name for page in REPOSITORY.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
