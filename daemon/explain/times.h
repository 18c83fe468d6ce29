/* Arithmetic on moments and on lengths of time. A moment is a uint64_t, and a length is a double, both
 * in nanoseconds. */
#pragma once

#include "base/clock.h"

/* fmin and fmax are calls, for the sake of NaN, which none of these are. */
static inline double lesser(double a, double b) {
    return a < b ? a : b;
}

static inline double greater(double a, double b) {
    return a > b ? a : b;
}

static inline uint64_t time_earlier(uint64_t a_ns, uint64_t b_ns) {
    return time_is_before(a_ns, b_ns) ? a_ns : b_ns;
}

static inline uint64_t time_later(uint64_t a_ns, uint64_t b_ns) {
    return time_is_before(a_ns, b_ns) ? b_ns : a_ns;
}

/* 0 if they are the wrong way round. */
static inline double time_between(uint64_t from_ns, uint64_t to_ns) {
    return greater((double)(int64_t)(to_ns - from_ns), 0);
}

struct interval {
    uint64_t from_ns, to_ns;
};

static inline double interval_length(struct interval interval) {
    return time_between(interval.from_ns, interval.to_ns);
}

static inline double interval_overlap(struct interval a, struct interval b) {
    return time_between(time_later(a.from_ns, b.from_ns), time_earlier(a.to_ns, b.to_ns));
}
