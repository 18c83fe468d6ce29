/* Tokens, steps and the prefix cache. */
#include "inference/records.h"
#include "shm_protocol/records.h"

enum loss engine_tokens(struct engine *engine, uint64_t argument, const uint64_t *words) {
    (void)words;
    if (argument > IMSHM_MAX_COUNT)
        return LOSS_VALUE;
    engine_add(engine, METRIC_GENERATED_TOKENS, argument);
    return LOSS_NONE;
}

enum loss engine_step(struct engine *engine, uint64_t argument, const uint64_t *words) {
    (void)argument;
    uint64_t previous_end = words[0], start = words[1], end = words[2];
    enum loss loss = engine_check_times(engine, &words[1], 2);
    if (loss)
        return loss;
    engine_observe(engine, METRIC_STEP_DURATION, ns_to_seconds(end - start), 1);
    /* Steps may nest or overlap, and then there is no gap between them. */
    if (previous_end && previous_end <= start)
        engine_observe(engine, METRIC_STEP_GAP, ns_to_seconds(start - previous_end), 1);
    return LOSS_NONE;
}

enum loss engine_prefix_lookup(struct engine *engine, uint64_t argument, const uint64_t *words) {
    (void)argument;
    uint64_t queried = (uint32_t)words[0], hit = words[0] >> 32;
    if (queried > IMSHM_MAX_COUNT || hit > queried)
        return LOSS_VALUE;
    engine_add(engine, METRIC_PREFIX_QUERIED, queried);
    engine_add(engine, METRIC_PREFIX_HIT, hit);
    return LOSS_NONE;
}
