"""A user's project, which finds the installed client through pkg-config or through CMake."""

import re

from harness import REPOSITORY

# The manual's example, which records 100 tokens.
PROGRAM = re.search(r"\.EX\n(.*)\.EE", (REPOSITORY / "systemd/man/infermeter.h.3").read_text(), re.S)[1].replace(
    "\\-", "-"
)
MODEL = "llama-3-8b"

# The same by the library. It has no header, as a binding has none.
LINKED = f"""
#include <stdint.h>
void *infermeter_open(const char *model);
void infermeter_tokens(void *m, uint32_t count);
void infermeter_close(void *m);
int main(void) {{
    void (*volatile tokens)(void *, uint32_t) = infermeter_tokens;
    void *m = infermeter_open("{MODEL}");
    tokens(m, 100);
    infermeter_close(m);
}}
"""

FILES = {
    "server.c": PROGRAM,
    "linked.c": LINKED,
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

# Each leaves ./server. The first two ask for strict C11, which needs the feature macro that they supply.
BUILDS = {
    "pkg-config": "cc -std=c11 -Wall -Werror server.c $(pkg-config --cflags --libs infermeter) -o server",
    "cmake": "cmake . && make",
    "cc": "cc linked.c $(pkg-config --libs libinfermeter) -Wl,-rpath,$(pkg-config --variable=libdir libinfermeter)"
    " -o server",
}
