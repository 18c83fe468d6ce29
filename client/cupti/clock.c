#include "clock.h"

#include "api.h"

#include <infermeter.h>

/* CUPTI's own clock is the first, which may be set at any time. Under WSL it runs as the second does. */
static const clockid_t CLOCKS[] = {CLOCK_REALTIME, CLOCK_MONOTONIC};

enum { CLOCK_COUNT = sizeof CLOCKS / sizeof *CLOCKS, WATCH_NS = 2000000, SLACK_NS = 50000 };

/* CUPTI's time lies between two of ours, so that a thread which loses its core raises no false alarm. */
struct reading {
    uint64_t before_ns[CLOCK_COUNT];
    uint64_t theirs;
    uint64_t after_ns[CLOCK_COUNT];
};

static struct reading latest;

static bool take_reading(struct reading *reading) {
    for (size_t i = 0; i < CLOCK_COUNT; i++)
        reading->before_ns[i] = imcore_clock_ns(CLOCKS[i]);
    CUptiResult result = cupti.cuptiGetTimestamp(&reading->theirs);
    for (size_t i = 0; i < CLOCK_COUNT; i++)
        reading->after_ns[i] = imcore_clock_ns(CLOCKS[i]);
    return result == CUPTI_SUCCESS;
}

static bool agrees_with(size_t clock, const struct reading *from, const struct reading *to) {
    int64_t least_ns = (int64_t)(to->before_ns[clock] - from->after_ns[clock]);
    int64_t most_ns = (int64_t)(to->after_ns[clock] - from->before_ns[clock]);
    int64_t allowed_ns = llabs(most_ns) / 100 + SLACK_NS;
    int64_t theirs = (int64_t)(to->theirs - from->theirs);
    return theirs >= least_ns - allowed_ns && theirs <= most_ns + allowed_ns;
}

bool clock_is_still_sound(void) {
    struct reading earlier = latest;
    if (!take_reading(&latest))
        return false;
    for (size_t clock = 0; clock < CLOCK_COUNT; clock++)
        if (agrees_with(clock, &earlier, &latest))
            return true;
    return false;
}

bool clock_is_sound(void) {
    if (!take_reading(&latest))
        return false;
    nanosleep(&(struct timespec){.tv_nsec = WATCH_NS}, NULL);
    return clock_is_still_sound();
}
