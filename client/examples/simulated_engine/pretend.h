/* Time and chance, which stand in for work. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <time.h>

/* The first five are the phases of a step. */
enum work { WORK_SCHEDULE, WORK_PREFILL, WORK_DRAFT, WORK_VERIFY, WORK_SAMPLE, WORK_OTHER };

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double exponential(double mean) {
    return -mean * log(1 - drand48());
}

/* Takes about that long. */
void pretend_to_work(enum work work, double microseconds);

/* The next work of this kind takes so much longer. */
void pretend_to_stumble(enum work work, double microseconds);
