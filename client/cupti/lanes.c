#include "lanes.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Every CUDA call takes an id, so a launch is remembered for a million calls. */
enum { LAUNCH_BITS = 20, LANE_BITS = 8, MAX_NAME_BYTES = 127 };

static const char *_Atomic names[LANE_LIMIT] = {"(none)", "(unknown)", "(overflow)"};
static _Thread_local uint32_t bracket_lane, range_lane;

/* By the low bits of the id; each holds a tag, and the lane plus one. All the nodes of a graph replay
 * share one id and nothing marks the last of them, so an entry is only ever overwritten. */
static _Atomic uint32_t launches[1 << LAUNCH_BITS];
static _Atomic uint32_t generation;

uint32_t imcupti_lane(const char *name) {
    if (!*name)
        return LANE_NONE;
    if (strnlen(name, MAX_NAME_BYTES + 1) > MAX_NAME_BYTES)
        return LANE_OVERFLOW;
    for (uint32_t lane = LANE_FIRST_NAMED; lane < LANE_LIMIT; lane++) {
        const char *known = atomic_load(&names[lane]);
        if (!known) {
            char *copy = strdup(name);
            if (!copy)
                break;
            if (atomic_compare_exchange_strong(&names[lane], &known, copy))
                return lane;
            free(copy); /* another thread took the place first, perhaps for the same name */
        }
        if (strcmp(known, name) == 0)
            return lane;
    }
    return LANE_OVERFLOW;
}

void imcupti_enter(uint32_t lane) {
    bracket_lane = lane;
}

void lanes_enter_range(uint32_t lane) {
    range_lane = lane;
}

const char *lane_name(uint32_t lane) {
    return atomic_load(&names[lane]);
}

void lanes_forget_launches(void) {
    generation++;
}

/* The rest of the id, and as much of the generation as fits. */
static uint32_t tag_of(uint32_t correlation_id) {
    uint32_t now = atomic_load_explicit(&generation, memory_order_relaxed);
    return (now << (32 - LAUNCH_BITS) | correlation_id >> LAUNCH_BITS) << LANE_BITS;
}

/* CUPTI's own hand-over of the record orders these two. */
void lanes_note_launch(uint32_t correlation_id) {
    uint32_t lane = bracket_lane ? bracket_lane : range_lane;
    atomic_store_explicit(&launches[correlation_id % (1 << LAUNCH_BITS)], tag_of(correlation_id) | (lane + 1),
                          memory_order_relaxed);
}

uint32_t lane_of_launch(uint32_t correlation_id) {
    uint32_t entry = atomic_load_explicit(&launches[correlation_id % (1 << LAUNCH_BITS)], memory_order_relaxed);
    uint32_t lane_plus_one = entry % (1 << LANE_BITS);
    return lane_plus_one && entry - lane_plus_one == tag_of(correlation_id) ? lane_plus_one - 1 : LANE_UNKNOWN;
}
