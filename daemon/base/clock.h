#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

/* Dividing, unlike multiplying by 1e-9, gives exactly the bound 0.1 for 100 ms. */
static inline double ns_to_seconds(uint64_t ns) {
    return (double)ns / 1e9;
}

/* Times from another time namespace may lie before our clock's zero, so they compare by difference. */
static inline bool time_is_before(uint64_t a_ns, uint64_t b_ns) {
    return (int64_t)(a_ns - b_ns) < 0;
}

static inline double unix_seconds(void) {
    return ns_to_seconds(clock_ns(CLOCK_REALTIME));
}

static inline int64_t unix_ms(void) {
    return (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS);
}

/* The wall-clock time of a moment on our clock, which may lie before its zero. */
static inline double unix_seconds_at(uint64_t time_ns) {
    return unix_seconds() - (double)(int64_t)(monotonic_ns() - time_ns) / 1e9;
}
