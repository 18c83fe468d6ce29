"""Gathers the licences of the Debian packages that a wheel takes something from."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    name: str
    source: str
    source_version: str
    files: frozenset[Path]


def read_package(archive: Path, sysroot: Path) -> Package:
    fields = "${Package} ${source:Package} ${source:Version}"
    described = subprocess.check_output(["dpkg-deb", "--show", f"--showformat={fields}", archive], text=True)
    name, source, source_version = described.split()
    listing = subprocess.check_output(["dpkg-deb", "--contents", archive], text=True)
    files = frozenset(sysroot / path for path in re.findall(r"^-.*? \./(.*)", listing, re.M))
    return Package(name, source, source_version, files)


def find_packages(sysroot: Path, libraries: list[Path], names: list[str]) -> list[Package]:
    """Those that hold the libraries, and those with the names."""
    packages = [read_package(archive, sysroot) for archive in sorted(sysroot.glob("var/cache/apt/archives/*.deb"))]
    found = [package for package in packages if package.name in names]
    for library in libraries:
        owners = [package for package in packages if library in package.files]
        if not owners:
            raise SystemExit(f"{library} is from no package in the sysroot, so its licence is not known")
        found += owners
    return found


def write_notices(folder: Path, sysroot: Path, packages: list[Package]) -> None:
    (folder / "common-licenses").mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name("NOTICE.txt"), folder / "NOTICE.txt")
    sources = {f"{package.source}={package.source_version}\n" for package in packages}
    (folder / "SOURCES.txt").write_text("".join(sorted(sources)))
    for package in packages:
        shutil.copyfile(sysroot / "usr/share/doc" / package.name / "copyright", folder / f"{package.source}.copyright")
    # All of them, since one can build on another, as the LGPL does on the GPL.
    for licence in (sysroot / "usr/share/common-licenses").iterdir():
        shutil.copyfile(licence, folder / "common-licenses" / licence.name)
