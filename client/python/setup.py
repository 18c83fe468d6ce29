"""Builds the extension against the C client's own headers: the repository's, or the sdist's copy of them."""

import re
import shutil
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.sdist import sdist

COPY = Path("headers")
ROOT = COPY if COPY.is_dir() else Path("../..")
PATTERNS = ["client/*.h", "client/core/*.h", "client/infermeter/*.h", "shm_protocol/*.h"]
HEADERS = [path for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]


class SdistWithHeaders(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, [*files, *map(str, Path("native").glob("*.h"))])
        for header in HEADERS:
            copy = base_dir / COPY / header.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(header, copy)


setup(
    version=re.findall(r'#define INFERMETER_VERSION "(.*)"', (ROOT / "client/infermeter.h").read_text())[0],
    cmdclass={"sdist": SdistWithHeaders},
    # A stale build folder must not outlive a change to a header.
    options={"build_ext": {"force": True}},
    ext_modules=[
        Extension(
            "infermeter._native",
            sources=sorted(map(str, Path("native").glob("*.c"))),
            include_dirs=[str(ROOT / "client")],
            extra_compile_args=["-std=gnu11", "-fvisibility=hidden"],
        )
    ],
)
