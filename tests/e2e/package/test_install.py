"""make install and uninstall, and the manual pages and completions that they carry."""

import os
import re
import shutil
import subprocess

import pytest

from e2e.package import consumer
from harness import BUILD, REPOSITORY
from harness.common import TOOL_COMMANDS

pytestmark = pytest.mark.unsanitized

STAGE = BUILD / "install"
COMMANDS = [["infermeterd"], *(["infermeter", name] for name in TOOL_COMMANDS)]


def output(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options).stdout


def files(directory):
    return {
        str(path.relative_to(directory)): path.stat().st_mode & 0o777 for path in directory.rglob("*") if path.is_file()
    }


def flags_of(command):
    found = re.findall(r"^  (--[a-z-]+)", output(BUILD / command[0], *command[1:], "--help"), re.M)
    assert "--help" in found
    return found


@pytest.mark.parametrize("tool", consumer.BUILDS)
def test_a_program_built_against_a_prefix_shows_in_the_installed_daemon(
    tool, make, tmp_path, start_daemon, run_program
):
    output(tool, "--version")
    prefix = tmp_path / "prefix"
    make("install", f"PREFIX={prefix}")
    for name, text in consumer.FILES.items():
        (tmp_path / name).write_text(text)
    search = {"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "CMAKE_PREFIX_PATH": prefix}
    subprocess.run(consumer.BUILDS[tool], shell=True, cwd=tmp_path, env=search, check=True)
    daemon = start_daemon(program=prefix / "bin/infermeterd")
    run_program(tmp_path / "server")
    assert daemon.scrape()("infermeter_generated_tokens_total", model_name=consumer.MODEL) == 100


def test_a_staged_install_is_whole_readable_and_undone_by_uninstall(make, tmp_path):
    stage = tmp_path / "with space"
    make("install", "PREFIX=/usr", f"DESTDIR={stage}")
    installed = files(stage)
    assert {name for name, mode in installed.items() if mode != 0o644} == {"usr/bin/infermeterd", "usr/bin/infermeter"}
    assert {path.stat().st_mode & 0o777 for path in stage.rglob("*") if path.is_dir()} == {0o755}
    assert {f"usr/include/{name}" for name in files(BUILD / "include")} < set(installed)
    assert {"etc/infermeter/default.env", "etc/infermeter/proxy.env"} < set(installed)
    assert "usr/share/doc/infermeter/deploy/Containerfile" in installed
    assert str(tmp_path) not in "".join((stage / name).read_text("latin-1") for name in installed)
    make("uninstall", "PREFIX=/usr", f"DESTDIR={stage}")
    assert [path for path in stage.rglob("*") if path.is_file() or "infermeter" in path.name] == []


@pytest.mark.parametrize(("service", "settings"), [("infermeterd", "default.env"), ("infermeter-proxy", "proxy.env")])
def test_changed_settings_outlast_a_second_install_and_an_uninstall(service, settings, make, tmp_path):
    make("install", f"PREFIX={tmp_path}")
    (tmp_path / "etc/infermeter" / settings).write_text("INFERMETER_CHANNEL=b\n")
    make("install", f"PREFIX={tmp_path}")
    unit = (tmp_path / f"lib/systemd/system/{service}.service").read_text()
    assert f"\nExecStart={tmp_path}/bin/infermeter" in unit
    assert f"{tmp_path}/etc/infermeter/{settings}" in re.findall(r"^EnvironmentFile=-?(.*)", unit, re.M)
    make("uninstall", f"PREFIX={tmp_path}")
    assert [(tmp_path / name).read_text() for name in files(tmp_path)] == ["INFERMETER_CHANNEL=b\n"]


@pytest.mark.parametrize("prefix", ["relative", "~/.local", "/two words"])
def test_a_prefix_that_a_unit_could_not_name_is_refused(prefix, make, tmp_path):
    done = make("-k", "install", f"PREFIX={prefix}", f"DESTDIR={tmp_path}/", check=False)
    assert done.returncode != 0 and "PREFIX must be an absolute path" in done.stderr
    assert files(tmp_path) == {}


def test_the_manual_pages_are_well_formed_and_name_every_flag_and_call():
    faults = output("mandoc", "-Tlint", "-Wwarning", *STAGE.glob("*.[138]")).splitlines()
    assert [fault for fault in faults if "missing date" not in fault] == []
    pages = {path.stem: re.sub(".\b", "", output("mandoc", "-Tascii", path)) for path in STAGE.glob("*.[138]")}
    for command in COMMANDS:
        assert [flag for flag in flags_of(command) if f"\n       {flag}" not in pages[command[0]]] == []
    calls = re.findall(r"^(?:static|IMCORE_).*\b(infermeter_\w+)\(", (BUILD / "include/infermeter.h").read_text(), re.M)
    assert set(calls) == set(re.findall(r"(infermeter_\w+)\(", pages["infermeter.h"]))


def complete_in_bash(*words, cwd=None):
    script = f'. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _{words[0]}; echo "${{COMPREPLY[@]}}"'
    return output("bash", "-c", script, STAGE / f"{words[0]}.bash", *words, cwd=cwd).split()


def test_bash_completes_commands_flags_choices_and_files(tmp_path):
    for command in COMMANDS:
        assert complete_in_bash(*command, "--") == flags_of(command)
    assert complete_in_bash("infermeter", "") == [*TOOL_COMMANDS, "--version", "--help"]
    assert complete_in_bash("infermeter", "level", "") == ["off", "basic", "lanes", "kernel"]
    assert complete_in_bash("infermeterd", "--compat", "v") == ["vllm"]
    assert complete_in_bash("infermeterd", "--compat", "=", "v") == ["vllm"]
    assert complete_in_bash("infermeterd", "--compat", "=") == ["none", "vllm"]
    (tmp_path / "before.json").touch()
    assert complete_in_bash("infermeter", "compare", "b", cwd=tmp_path) == ["before.json"]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_the_guides_table_of_settings_is_current(command):
    guide = (REPOSITORY / "docs" / ("cli.md" if command[1:] else "operations.md")).read_text()
    written = output(BUILD / "obj/write-help", "markdown", input=guide)
    table = written.partition(f"<!-- make docs: flags of {' '.join(command)} -->\n")[2].partition("\n\n")[0]
    assert [*re.findall(r"^\| `(--[a-z-]+)", table, re.M), "--help"] == flags_of(command)
    assert command[1:] or "| `--stall-after DURATION` | `INFERMETER_STALL_AFTER` | `30s` |" in table
    assert guide == written, "run `make docs`"


def test_a_table_for_a_command_that_does_not_exist_is_refused():
    page = "<!-- make docs: flags of infermeter bottom -->\n"
    done = subprocess.run([BUILD / "obj/write-help", "markdown"], input=page, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"write-help: there is no such command: {page}")
