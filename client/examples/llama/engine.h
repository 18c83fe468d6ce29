/* A greedy decoder that serves one request at a time, with or without speculation. Every call to
 * infermeter is in engine.c. */
#pragma once

#include "model.h"

#include <infermeter.h>

enum { ENGINE_MAX_DRAFTS = 64 };

struct engine_settings {
    struct model *target;
    struct model *drafter; /* may be NULL */
    bool lookup;           /* draft by copying what followed the same tokens earlier */
    uint32_t max_tokens;
    uint32_t max_drafts;
    FILE *out;               /* for the generated text, or NULL */
    const char *traceparent; /* of every request, or NULL */
    uint64_t load_start_ns;  /* when the models began to load, by CLOCK_MONOTONIC, or 0 */
};

/* Kept apart from the metrics, so that the daemon's figures can be checked against them. */
struct engine_totals {
    uint32_t steps;
    uint32_t prompt_tokens;
    uint32_t cached_tokens;
    uint32_t prefill_tokens;
    uint32_t generated_tokens;
    uint32_t verifies;
    uint32_t draft_tokens;
    uint32_t accepted_tokens;
    uint32_t nan_outputs;
    uint32_t refused;
    uint32_t outcomes[INFERMETER_ERROR + 1];
};

enum draft_mode { DRAFT_BY_MODEL, DRAFT_BY_LOOKUP, DRAFT_MODES };
enum verify_outcome { NONE_ACCEPTED, SOME_ACCEPTED, ALL_ACCEPTED, VERIFY_OUTCOMES };

struct engine {
    struct engine_settings settings;
    struct engine_totals totals;
    struct request *first; /* the queue, whose first is running or runs next */
    struct request *last;
    uint32_t queued;
    uint32_t submitted;

    infermeter *m;
    infermeter_phase_id tokenize;
    infermeter_phase_id prefill;
    infermeter_phase_id draft;
    infermeter_phase_id decode;
    infermeter_phase_id verify;
    infermeter_phase_id sample;
    infermeter_phase_id print;
    infermeter_counter_id verify_outcomes[DRAFT_MODES][VERIFY_OUTCOMES];
};

void engine_start(struct engine *engine, struct engine_settings settings);
void engine_submit(struct engine *engine, const char *prompt);
/* Takes the first request one or more tokens further. Only while `queued` is not 0. */
void engine_step(struct engine *engine);
/* Cancels what is left. The totals stay readable. */
void engine_stop(struct engine *engine);
