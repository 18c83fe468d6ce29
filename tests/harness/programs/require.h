#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Like assert, but always evaluated, and safe in a forked child. */
#define REQUIRE(condition)                                          \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            _exit(EXIT_FAILURE);                                    \
        }                                                           \
    } while (0)
