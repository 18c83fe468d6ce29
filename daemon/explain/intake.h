/* Building a timeline. Rings and producers are drained one after another, so what belongs to one step comes
 * in any order. These calls only note it, and settling puts it together. What comes later still is added to
 * its step, whose totals are then worked out again. */
#pragma once

#include "explain/timeline.h"

/* Takes an EVENT_STEP. `batch` is NULL if it has none. */
void intake_step(struct timeline *timeline, const struct event *event, const struct batch *batch);

/* A phase has no record of which step it is in, so it goes to the next. */
static inline void intake_phase(struct timeline *timeline, struct interval when, uint64_t name_id, const char *name) {
    uint16_t phase = names_number(&timeline->phases, name_id, name);
    if (phase == NOBODY)
        return;
    timeline->phase_ns[phase] += (float)interval_length(when);
    timeline->last_phase_end_ns = when.to_ns;
}

void intake_pause(struct timeline *timeline, struct interval when, uint64_t name_id, const char *name);

/* Takes an EVENT_CPU_WAIT. Only the thread that steps counts. */
void intake_cpu_wait(struct timeline *timeline, const struct event *event);

void intake_tick(struct timeline *timeline, const struct scheduler_state *state);

/* A round in which the other ranks waited for one. */
struct late_round {
    struct interval waited;
    uint16_t rank;
    bool is_straggling;
    uint64_t straggling_since_ns; /* if it is: from when on its rounds are now known to be no chance */
};

void intake_round(struct timeline *timeline, const struct late_round *round);

/* Some of the engine's records may be missing. */
void intake_drops(struct timeline *timeline);

/* For one with no settled step: an earlier daemon may have drained some. */
void intake_earlier_steps(struct timeline *timeline);

/* The producer of its steps has ended without warning. */
void intake_stop(struct timeline *timeline);

/* Whether so many steps wait that they should be settled without waiting for the end of the pass. */
bool intake_is_behind(const struct timeline *timeline);

void intake_settle(struct timeline *timeline);

/* Lets go of the oldest steps. */
void intake_drop_steps(struct timeline *timeline, size_t count);

void intake_free(struct timeline *timeline);
