"""Run by `make test-wheels`: the wheel's tags are honest, and it holds what it should."""

import platform
import re
import subprocess
import zipfile

import pytest

from e2e.wheel.installed import files_under, run
from harness import REPOSITORY

PYTHON = REPOSITORY / "build/tools/wheel-venv/bin/python"
AUDIT = [PYTHON, REPOSITORY / "systemd/wheel/audit.py"]


@pytest.fixture
def tree(wheel, tmp_path):
    """Unpacking checks each file against the wheel's RECORD."""
    run(PYTHON, "-m", "wheel", "unpack", "--dest", tmp_path / "unpacked", wheel)
    (folder,) = (tmp_path / "unpacked").iterdir()
    return folder


def complaint(wheel):
    done = subprocess.run([*AUDIT, wheel], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    return done.stderr


def test_the_tags_are_honest(wheel):
    assert wheel.name.endswith(f"-cp310-abi3-manylinux_2_34_{platform.machine()}.whl")
    run(*AUDIT, wheel)


def test_the_audit_refuses_a_claim_of_an_older_glibc(wheel, tmp_path):
    boastful = tmp_path / wheel.name.replace("_2_34_", "_2_28_")
    boastful.symlink_to(wheel)
    assert "auditwheel finds it to be manylinux_2_34" in complaint(boastful)


def test_the_audit_refuses_a_wheel_that_lacks_a_library(wheel, tree, tmp_path):
    (library,) = tree.rglob("libjansson.so.*")
    library.unlink()
    run(PYTHON, "-m", "wheel", "pack", "--dest-dir", tmp_path, tree)
    (lacking,) = tmp_path.glob("*.whl")
    lacking = lacking.rename(tmp_path / wheel.name)
    assert "auditwheel finds it to be linux_" in complaint(lacking)


def test_it_has_every_file_of_the_package(wheel):
    source = REPOSITORY / "client/python"
    files = [source / "infermeter.pth", *files_under(source / "infermeter")]
    wanted = {str(path.relative_to(source)) for path in files if path.suffix not in (".pyc", ".so")}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_the_licences_come_with_their_texts_and_sources(tree):
    (licences,) = tree.glob("*.dist-info/licenses")
    sources = {line.split("=")[0] for line in (licences / "SOURCES.txt").read_text().split()}
    assert sources >= {"libmicrohttpd", "gnutls28", "systemd", "curl", "openssl", "uthash", "node-chart.js"}
    assert sources >= {"http-parser", "sqlite3"}
    assert sources == {path.stem for path in licences.glob("*.copyright")}
    notices = "".join(path.read_text() for path in licences.glob("*.copyright"))
    cited = set(re.findall(r"common-licenses/((?:L?GPL|Apache)(?:-\d(?:\.\d)?)?)", notices))
    assert "LGPL-2.1" in cited
    assert cited - {path.name for path in (licences / "common-licenses").iterdir()} == set()


def test_no_path_of_this_machine_is_in_it(tree):
    paths = [str(REPOSITORY), run(PYTHON, "-c", "import sys; print(sys.base_prefix)").strip()]
    own = [path.encode() for path in paths if not path.startswith("/usr")]
    assert [file for file in files_under(tree) if any(path in file.read_bytes() for path in own)] == []
