"""Builds the extension against the C client's own headers: the repository's, or the sdist's copy of them."""

import re
import shutil
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

COPY = Path("headers")
ROOT = COPY if COPY.is_dir() else Path("../..")
PATTERNS = ["client/*.h", "client/core/*.h", "client/infermeter/*.h", "shm_protocol/*.h"]
HEADERS = [path for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]
START_FILE = "infermeter.pth"
# A free-threaded Python has no stable ABI. native/native.h makes the same choice.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildWithStartFile(build_py):
    """Python reads a .pth file only at the top of site-packages, where package data cannot go."""

    def run(self) -> None:
        # An extension that an earlier release left in the build folder would be packed, and imported before ours.
        for stale in Path(self.build_lib).glob("infermeter/_native.*.so"):
            stale.unlink()
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file(START_FILE, self.build_lib)


class SdistWithHeaders(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, [*files, START_FILE, *map(str, Path("native").glob("*.h"))])
        for header in HEADERS:
            copy = base_dir / COPY / header.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(header, copy)


setup(
    version=re.findall(r'#define INFERMETER_VERSION "(.*)"', (ROOT / "client/infermeter.h").read_text())[0],
    cmdclass={"build_py": BuildWithStartFile, "sdist": SdistWithHeaders},
    options={
        # A stale build folder must not outlive a change to a header.
        "build_ext": {"force": True},
        "bdist_wheel": {"py_limited_api": "cp310"} if STABLE_ABI else {},
    },
    ext_modules=[
        Extension(
            "infermeter._native",
            sources=sorted(map(str, Path("native").glob("*.c"))),
            include_dirs=[str(ROOT / "client")],
            extra_compile_args=["-std=gnu11", "-fvisibility=hidden"],
            py_limited_api=STABLE_ABI,
        )
    ],
)
