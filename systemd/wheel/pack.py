"""Adds the programs, their libraries and those libraries' licences to the Python package's wheel."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from notices import find_packages, write_notices

# The C library is the host's, so that names are looked up as the host is set up to.
GLIBC = re.compile(r"(ld-linux.*|ld64|libc|libdl|libm|libpthread|libresolv|librt)\.so\.\d+")


def needed_names(program: Path) -> list[str]:
    listing = subprocess.check_output(["objdump", "--private-headers", program], text=True)
    return [name for name in re.findall(r"^ +NEEDED +(\S+)", listing, re.M) if not GLIBC.fullmatch(name)]


def find_library(name: str, folders: list[Path]) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return (folder / name).resolve()
    raise SystemExit(f"{name} is not in the sysroot: add its package to BUILD_PACKAGES")


def find_libraries(programs: list[Path], folders: list[Path]) -> dict[str, Path]:
    """All that the programs load, directly or not, by the names that they are asked for."""
    libraries: dict[str, Path] = {}
    unread = list(programs)
    while unread:
        for name in needed_names(unread.pop()):
            if name not in libraries:
                libraries[name] = find_library(name, folders)
                unread.append(libraries[name])
    return libraries


def copy_into(folder: Path, files: dict[str, Path]) -> None:
    folder.mkdir(parents=True)
    for name, path in files.items():
        shutil.copy(path, folder / name)


def run_wheel(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "wheel", *arguments], stdout=subprocess.DEVNULL, check=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the wheel of the package alone")
    parser.add_argument("out", type=Path, help="a new folder, for the new wheel and its unpacked files")
    parser.add_argument("--platform", required=True, help="the tag to claim")
    parser.add_argument("--programs", type=Path, nargs="+", required=True)
    parser.add_argument("--tracer", type=Path, required=True, help="the library that traces kernels")
    parser.add_argument("--library-folder", required=True, help="where under the prefix the programs look")
    parser.add_argument("--sysroot", type=Path, required=True)
    parser.add_argument("--search", type=Path, nargs="+", required=True, help="the sysroot's folders of libraries")
    parser.add_argument("--compiled-against", nargs="+", required=True, help="packages whose code may be built in")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sysroot = arguments.sysroot.resolve()
    libraries = find_libraries(arguments.programs, arguments.search)
    packages = find_packages(sysroot, list(libraries.values()), arguments.compiled_against)

    run_wheel("unpack", "--dest", arguments.out, arguments.package)
    (tree,) = arguments.out.iterdir()
    data = tree / f"{tree.name}.data"
    # Real executables: a launcher in Python would change the signals and environment that they inherit.
    copy_into(data / "scripts", {program.name: program for program in arguments.programs})
    copy_into(data / "data" / arguments.library_folder, {**libraries, arguments.tracer.name: arguments.tracer})
    write_notices(tree / f"{tree.name}.dist-info/licenses", sysroot, packages)

    run_wheel("pack", "--dest-dir", arguments.out, tree)
    (packed,) = arguments.out.glob("*.whl")
    run_wheel("tags", "--remove", "--platform-tag", arguments.platform, packed)


if __name__ == "__main__":
    main()
