#include "explain/shortage.h"

const char *const SHORTAGE_NAMES[SHORTAGE_COUNT] = {"kv_blocks", "batch_room", "neither"};

/* Shares of the KV cache in use: above the first it is full, and above the second a long prompt may not fit. */
#define FULL_KV 0.9
#define TIGHT_KV 0.5

static enum shortage diagnose(const struct shortage_watch *watch, uint64_t tokens, bool has_prefill) {
    const struct scheduler_state *state = &watch->state;
    double usage = state->kv_total ? 1 - (double)state->kv_free / (double)state->kv_total : 0;
    if (!state->waiting)
        return SHORT_OF_NEITHER;
    if (usage >= FULL_KV)
        return SHORT_OF_KV;
    if (!watch->waiting)
        return SHORT_OF_NEITHER; /* they may have only just come */
    /* A budget of tokens shows as prefills that are cut to one size. */
    if (has_prefill && tokens == watch->most_tokens && tokens == watch->tokens)
        return SHORT_OF_BATCH;
    if (state->running != watch->running || has_prefill)
        return watch->shortage; /* one has left, or has taken its place */
    if (state->running && state->running == watch->most_running)
        return SHORT_OF_BATCH;
    return usage >= TIGHT_KV ? SHORT_OF_KV : watch->shortage;
}

enum shortage shortage_next(struct shortage_watch *watch, const struct batch *batch) {
    if (!watch->state.publishers)
        return SHORTAGE_UNKNOWN;
    uint64_t tokens = batch ? (uint64_t)batch->prefill_tokens + batch->decode_requests + batch->draft_tokens : 0;
    if (watch->state.running > watch->most_running)
        watch->most_running = watch->state.running;
    if (tokens > watch->most_tokens)
        watch->most_tokens = tokens;
    watch->shortage = diagnose(watch, tokens, batch && batch->prefill_tokens);
    watch->waiting = watch->state.waiting;
    watch->running = watch->state.running;
    watch->tokens = tokens;
    return watch->shortage;
}
