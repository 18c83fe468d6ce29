#include "pretend.h"

#include <unistd.h>

static double extra_microseconds[WORK_OTHER + 1];

void pretend_to_work(enum work work, double microseconds) {
    usleep((useconds_t)(microseconds * (0.85 + exponential(0.15)) + extra_microseconds[work]));
    extra_microseconds[work] = 0;
}

void pretend_to_stumble(enum work work, double microseconds) {
    extra_microseconds[work] = microseconds;
}
