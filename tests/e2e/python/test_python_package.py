"""Installing the package, and what it does before it is turned on. tests/e2e/engines has the real engines."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from harness import REPOSITORY, segments

pytestmark = pytest.mark.unsanitized


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def python_module(*arguments):
    run(sys.executable, "-m", *arguments, env={**os.environ, "CFLAGS": "-O0 -g0"})


@pytest.fixture
def checkout(tmp_path):
    """A copy, since building writes beside the sources."""
    for folder in ("client", "shm_protocol"):
        ignored = shutil.ignore_patterns("build", "*.egg-info")
        shutil.copytree(REPOSITORY / folder, tmp_path / "checkout" / folder, ignore=ignored)
    return tmp_path / "checkout"


@pytest.fixture
def check_install(tmp_path, daemon, start_python):
    def check(requirement):
        site = tmp_path / "site"
        flags = ["--no-build-isolation", "--no-index", "--no-cache-dir", "--no-compile", "--target", site]
        python_module("pip", "install", *flags, requirement)
        python = start_python(path=[site])
        python(
            "Counter('c', '').inc(3); from importlib.metadata import distribution; found = distribution('infermeter')"
        )
        assert daemon.scrape()("c_total") == 3
        assert python("infermeter.__file__") == str(site / "infermeter/__init__.py")
        assert python("found.version == __version__")
        assert python("sorted(e.group for e in found.entry_points)") == [
            "sglang.srt.plugins",
            "vllm.general_plugins",
            "vllm.stat_logger_plugins",
        ]
        assert (site / "infermeter/py.typed").exists()
        assert (site / "infermeter/_native.pyi").exists()
        assert (site / "infermeter/_plugins/__init__.py").exists()
        assert python("'infermeter.pth' in map(str, found.files)")
        assert (site / "infermeter.pth").read_text() == (REPOSITORY / "client/python/infermeter.pth").read_text()

    return check


def test_a_wheel_built_from_the_sdist_installs(checkout, tmp_path, check_install):
    python_module("build", "--no-isolation", "--outdir", tmp_path / "dist", checkout / "client/python")
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert "-cp310-abi3-" in wheel.name
    check_install(wheel)


def test_a_git_url_installs(checkout, check_install):
    run("git", "init", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All", cwd=checkout)
    check_install(f"git+file://{checkout}#subdirectory=client/python")


def test_a_checkout_installs_over_an_earlier_releases_build(checkout, check_install):
    built = checkout / f"client/python/build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}/infermeter"
    built.mkdir(parents=True)
    (built / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}").write_text("not this one")
    check_install(checkout / "client/python")
    assert (built / "_native.abi3.so").exists()


def test_importing_opens_nothing_and_an_engine_that_is_missing_is_named(python, channel):
    python("import infermeter.vllm, infermeter.sglang, sys, threading; infermeter.sglang._entry_point()")
    assert python("[m for m in ('ray', 'vllm', 'sglang', 'prometheus_client') if m in sys.modules]") == []
    assert (python("threading.active_count()"), segments(channel)) == (1, [])
    assert "needs vLLM (pip install vllm)" in python.raises("from infermeter.vllm import StatLogger")
    for name in ("stat_loggers()", "TokenizerMetricsCollector"):
        assert "needs SGLang (pip install sglang)" in python.raises(f"infermeter.sglang.{name}")


def test_without_ray_no_label_is_added(daemon, start_python):
    start_python({"INFERMETER_LABELS": "pod=a"})("Counter('c', '').inc()")
    assert daemon.scrape().find("c_total") == [({"pod": "a"}, 1)]
