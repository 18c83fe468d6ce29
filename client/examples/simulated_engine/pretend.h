/* Time and chance, which stand in for work. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double exponential(double mean) {
    return -mean * log(1 - drand48());
}

static inline void pretend_to_work(double microseconds) {
    usleep((useconds_t)(microseconds * (0.85 + exponential(0.15))));
}
