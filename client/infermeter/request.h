/* More about requests: a finished one in a single call, and the prefix cache. */
#ifndef INFERMETER_REQUEST_H
#define INFERMETER_REQUEST_H

#include <infermeter.h>

/* Start from all zeros. Times are CLOCK_MONOTONIC nanoseconds, and 0 for a milestone not reached. */
typedef struct {
    uint64_t begin_ns;
    uint64_t scheduled_ns;
    uint64_t first_output_ns;
    uint64_t last_output_ns;
    uint64_t end_ns;
    uint32_t prompt_tokens;
    uint32_t output_tokens;
    uint32_t reserved[12];
} infermeter_request_timings;

static_assert(sizeof(infermeter_request_timings) == 96 && offsetof(infermeter_request_timings, reserved) == 48, "ABI");

/* For an engine that learns of a request only when it is over. It counts the tokens too, and gives
 * every figure but the output gap and inter-token latency, which need each output's time. */
static inline void infermeter_request_finished(infermeter *m, const infermeter_request_timings *timings,
                                               infermeter_outcome outcome) {
    infermeter_request r;
    if (!infermeter_enabled(m))
        return;
    infermeter_request_begin(m, &r, timings->prompt_tokens, timings->begin_ns);
    if (timings->scheduled_ns)
        infermeter_request_scheduled(m, &r, timings->scheduled_ns);
    if (timings->output_tokens) {
        infermeter_request_output(m, &r, timings->output_tokens, timings->first_output_ns);
        r.last_ns = timings->last_output_ns;
    }
    infermeter_request_end(m, &r, outcome, timings->end_ns);
}

/* One look into the prefix cache: the tokens asked for, and how many of them it held. */
IMCORE_HOT void infermeter_prefix_lookup(infermeter *m, uint32_t queried_tokens, uint32_t hit_tokens) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    uint64_t pair = IMSHM_PAIR(queried_tokens, hit_tokens);
    bool written = imcore_emit(m, IMSHM_PREFIX_LOOKUP, &pair, 1, IMCORE_SPILL);
    if (written)
        return;
    bool valid = queried_tokens <= IMSHM_MAX_COUNT && hit_tokens <= queried_tokens;
    if (valid) {
        IMCORE_TALLY(header, IMSHM_SPILL_PREFIX_QUERIED, queried_tokens);
        IMCORE_TALLY(header, IMSHM_SPILL_PREFIX_HIT, hit_tokens);
    }
    IMCORE_TALLY(header, valid ? IMSHM_SPILLED : IMSHM_INVALID_VALUE, 1);
}

#endif
