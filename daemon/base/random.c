#include "base/random.h"

#include "base/clock.h"

#include <sys/random.h>

/* SplitMix64, which gives no number twice. */
uint64_t random_number(void) {
    static uint64_t state;
    /* Early in a boot there may be no entropy yet. */
    if (!state && getrandom(&state, sizeof state, GRND_NONBLOCK) != sizeof state)
        state = clock_ns(CLOCK_REALTIME);
    state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (state ^ state >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    mixed ^= mixed >> 31;
    return mixed ? mixed : 1;
}
