/* What each of an engine's records means. `argument` and `words` are as in shm_protocol/records.h,
 * in a private copy of the right length, and are otherwise unchecked. Each returns LOSS_NONE, or why
 * the record gave no sample; a total is counted even when the times beside it are wrong. */
#pragma once

#include "inference/model.h"

typedef enum loss record_handler(struct engine *engine, uint64_t argument, const uint64_t *words);

record_handler engine_tokens, engine_step, engine_prefix_lookup;
record_handler request_begin, request_admit, request_first_output, request_later_output, request_end;
record_handler speculation_verify, speculation_draft;
record_handler scheduler_tick;

/* A phase's or a lane's start and end. */
static inline enum loss engine_span(struct engine *engine, struct histogram *durations, const uint64_t *times) {
    enum loss loss = engine_check_times(engine, times, 2);
    if (!loss)
        histogram_observe(durations, ns_to_seconds(times[1] - times[0]), 1, engine->epoch);
    return loss;
}

/* Outcomes are counted from tallies and not from records, so that none can drop. */
void request_count_outcomes(struct engine *engine, enum outcome outcome, uint64_t count);
