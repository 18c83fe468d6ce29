/* Each test file names its tests once, with SUITE, and the runner finds them all. */
#pragma once

#include <check.h>

void suites_add(const char *name, const TTest *const *tests);

#define SUITE(name, ...)                                              \
    __attribute__((constructor)) static void add_suite(void) {        \
        suites_add(#name, (const TTest *const[]){__VA_ARGS__, NULL}); \
    }

/* A seeded generator (splitmix64), so that a property test fails the same way every time. */
static inline uint64_t random_next(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

/* From 0 up to, but not including, 1. */
static inline double random_fraction(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-53;
}
