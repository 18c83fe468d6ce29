/* An engine's recent steps, with running totals of where their time went, as anyone may read them.
 * intake.h has the calls that change them.
 *
 *      lost        gap           step
 *   ┄┄┄┄┄┄┄┄┄┄┼───────────┼███████████████┤
 *          gap_start    start            end
 *
 * What any stretch of time was made of is the difference of two readings, however many steps it has. */
#pragma once

#include "base/array.h"
#include "explain/judge.h"
#include "explain/pauses.h"
#include "explain/prompts.h"
#include "explain/shortage.h"

/* Time that is in none of the first eight, and in no pause, is time that the records do not account for. */
enum total {
    TOTAL_CPU_WAIT,
    TOTAL_STRAGGLER,
    TOTAL_SLOW,
    TOTAL_BETWEEN,
    TOTAL_PREFILL,
    TOTAL_SOLO_DECODE,   /* what one request's decodes would have cost alone */
    TOTAL_SHARED_DECODE, /* and what the rest of the batch added */
    TOTAL_NO_BATCH,      /* in steps that did not say what they worked on */
    TOTAL_PREFILL_TOKENS,
    TOTAL_SHORT_OF_KV,
    TOTAL_SHORT_OF_BATCH,
    TOTAL_COUNT
};

struct step {
    uint64_t end_ns, start_ns, gap_start_ns;

    /* What was measured. It can come after the step has been judged. */
    float cpu_wait_ns;                     /* in the step and its gap */
    float lead_in_step_ns, lead_in_gap_ns; /* for which all other ranks waited for `rank` */
    uint16_t rank;
    bool is_straggling; /* that rank keeps being late */

    uint8_t shortage;
    uint32_t prefill_tokens;
    bool has_batch;
    bool is_doubted; /* records were dropped around it */

    /* As it was judged. */
    bool is_slow, is_long;
    uint16_t phase;
    float usual_ns, outlier_ns; /* 0 if there was nothing to go by */
    float slowed_share;
    float prefill_share, solo_share; /* of its work, and of the rest of that */

    /* What follows from all that. */
    float cpu_wait_in_gap_ns, late_in_gap_ns;
    double totals[TOTAL_COUNT]; /* through its end */
};

/* All zeros is an empty one. */
struct timeline {
    struct buffer steps;                /* in order, and apart */
    double dropped_totals[TOTAL_COUNT]; /* through the last step that is no longer kept */
    struct pauses pauses;
    struct prompts prompts;
    struct names phases;
    struct judge judge;
    struct shortage_watch shortages;

    bool has_steps;
    bool is_blind;         /* nothing says what has happened since the last step */
    uint64_t open_step_ns; /* the start of one that has no record yet, or 0 */

    /* What waits to be settled. */
    struct buffer new_steps, cpu_waits, rounds;
    bool has_late_pause;
    uint64_t late_pause_ns; /* the earliest start */
    bool has_dropped, doubts_next_step, has_stopped;

    /* What is known so far of the next step. */
    float phase_ns[MOST_NAMES];
    uint64_t last_phase_end_ns, last_cpu_sample_ns;
    uint32_t step_thread;
};

static inline struct step *timeline_steps(const struct timeline *timeline) {
    return ARRAY_ITEMS(struct step, timeline->steps);
}

static inline size_t timeline_count(const struct timeline *timeline) {
    return ARRAY_COUNT(struct step, timeline->steps);
}

/* Whether its steps reach that time. */
static inline bool timeline_covers(const struct timeline *timeline, uint64_t time_ns) {
    size_t count = timeline_count(timeline);
    return count && !time_is_before(timeline_steps(timeline)[count - 1].end_ns, time_ns);
}

/* The index of the first step that ends at that time or later; the count if none does. */
size_t timeline_find(const struct timeline *timeline, uint64_t time_ns);

struct reading {
    double totals[TOTAL_COUNT];
    double pause_ns;
};

/* Within a step or a gap, each part has its share of the time that is not paused. */
struct reading timeline_read(const struct timeline *timeline, uint64_t time_ns);

/* Of the steps that ran in that time, with the whole of the last. Its steps must cover the time. */
double timeline_prefill_tokens(const struct timeline *timeline, struct interval when);

/* The rank that has most of TOTAL_STRAGGLER in that time, or the phase that has most of TOTAL_SLOW; or NOBODY. */
uint16_t timeline_culprit(const struct timeline *timeline, enum total total, struct interval when);
