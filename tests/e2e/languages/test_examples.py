"""Each example, and each program in the manual, builds outside the checkout as its page says, and records."""

import re
import shutil

import pytest

from e2e.languages.languages import run_tool
from harness import REPOSITORY
from harness.manual import snippets

pytestmark = [pytest.mark.unsanitized, pytest.mark.long]


@pytest.fixture
def repository(tmp_path, channel):
    """A git repository that has what the checkout does now of the clients."""
    path = tmp_path / "infermeter.git"
    for folder in ("client", "shm_protocol"):
        shutil.copytree(
            REPOSITORY / folder, path / folder, symlinks=True, ignore=shutil.ignore_patterns("build", "target")
        )
    commit = "git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test"
    run_tool(path, channel, f"git init -qb main; git add .; {commit}")
    return path


def check_records(daemon, model_name):
    (model,) = [model for model in daemon.snapshot()["models"] if model["model_name"] == model_name]
    assert (model["generated_tokens"], model["requests"]["time_to_first_token"]["since_start"]["count"]) == (
        36 * 16,
        36,
    )
    scrape = daemon.scrape()
    outcomes = {"length": 36, "cancelled": 4}
    assert {
        name: scrape("infermeter_requests_total", model_name=model_name, outcome=name) for name in outcomes
    } == outcomes
    assert daemon.snapshot()["losses"]["by_reason"] == {}


def test_rust_from_a_git_url_and_then_vendored(repository, tmp_path, channel, daemon):
    project = shutil.copytree(REPOSITORY / "client/examples/rust", tmp_path / "project")
    manifest = project / "Cargo.toml"
    manifest.write_text(re.sub(r'path = ".*"', f'git = "{repository.as_uri()}"', manifest.read_text()))
    (project / "src/bin").mkdir()
    programs = [snippet.values[0] for snippet in snippets("rust")]
    assert programs
    for number, source in enumerate(programs):
        (project / f"src/bin/snippet{number}.rs").write_text(source)
    own = {"CARGO_HOME": str(tmp_path / "cargo"), "CARGO_TARGET_DIR": "target", "RUSTFLAGS": "-Dwarnings"}
    run_tool(
        project,
        channel,
        "cargo build; target/debug/batching-engine; for p in target/debug/snippet?; do $p; done",
        **own,
    )
    check_records(daemon, "rust-example")

    run_tool(project, channel, "cargo vendor", **own)
    shutil.rmtree(repository)
    shutil.rmtree(tmp_path / "cargo")
    run_tool(project / "vendor/infermeter", channel, "cc -fsyntax-only -Ic/client c/client/library/exports.c")


def test_go_from_a_git_url_with_no_c_compiler(repository, tmp_path, channel, daemon):
    project = shutil.copytree(REPOSITORY / "client/examples/go", tmp_path / "project")
    programs = [snippet.values[0] for snippet in snippets("go")]
    assert programs
    for number, source in enumerate(programs):
        (project / f"snippet{number}").mkdir()
        (project / f"snippet{number}/main.go").write_text(source)
    # Go takes no file: URL, so git is told that the manual's host is this folder. It is allowed no other way out.
    own = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{tmp_path.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.example/",
        "GIT_ALLOW_PROTOCOL": "file:https",
        "GOPROXY": "direct",
        "GOMODCACHE": str(tmp_path / "modules"),
        "GOFLAGS": "-buildvcs=false -modcacherw",
        "CGO_ENABLED": "0",
        "CC": "false",
    }
    (fetch,) = [snippet.values[0] for snippet in snippets("sh") if "go mod edit" in snippet.values[0]]
    run_tool(
        project, channel, f"rm go.mod; go mod init router; {fetch}\nfor p in . ./snippet?; do go run $p; done", **own
    )
    assert "git.example/infermeter.git/client/go v0.0.0-" in (project / "go.mod").read_text()
    check_records(daemon, "go-example")
    assert daemon.scrape()("router_picks_total") == daemon.scrape()("kvcache_index_lookup_requests_total") == 36
