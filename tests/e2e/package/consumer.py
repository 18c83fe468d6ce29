"""A user's project, which finds the installed client through pkg-config or through CMake."""

import re

from harness import REPOSITORY

# The manual's example, which records 100 tokens.
PROGRAM = re.search(r"\.EX\n(.*)\.EE", (REPOSITORY / "systemd/man/infermeter.h.3").read_text(), re.S)[1].replace(
    "\\-", "-"
)
MODEL = "llama-3-8b"

FILES = {
    "server.c": PROGRAM,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.16)
        project(server C)
        set(CMAKE_C_STANDARD 11)
        set(CMAKE_C_EXTENSIONS OFF)
        find_package(infermeter 0.1 REQUIRED)
        add_executable(server server.c)
        target_link_libraries(server PRIVATE infermeter::infermeter)
    """,
}

# Each leaves ./server. Both ask for strict C11, which needs the feature macro that they supply.
BUILDS = {
    "pkg-config": "cc -std=c11 -Wall -Werror server.c $(pkg-config --cflags --libs infermeter) -o server",
    "cmake": "cmake . && make",
}
