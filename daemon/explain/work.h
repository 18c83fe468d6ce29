/* A batch, as the sizes that a step's cost grows with. */
#pragma once

#include "event/event.h"

enum work_kind { WORK_PREFILLS, WORK_DECODES, WORK_MIXED, WORK_KINDS };

enum work_size {
    SIZE_PREFILL,   /* tokens */
    SIZE_ATTENTION, /* pairs of a prefilled token and one that it attends to */
    SIZE_DECODES,   /* requests */
    SIZE_DRAFTS,    /* tokens */
    SIZE_CONTEXT,   /* tokens */
    WORK_SIZES
};

struct work {
    enum work_kind kind;
    float sizes[WORK_SIZES];
};

static inline bool batch_has_work(const struct batch *batch) {
    return batch->prefill_tokens || batch->decode_requests;
}

static inline struct work work_of_batch(const struct batch *batch) {
    float tokens = (float)batch->prefill_tokens;
    float prompts = batch->prefill_requests ? (float)batch->prefill_requests : 1;
    float attention = tokens * ((float)batch->prefill_context_tokens + tokens / 2) / prompts;
    if (!batch->decode_requests)
        return (struct work){WORK_PREFILLS, {tokens, attention}};
    return (struct work){
        batch->prefill_tokens ? WORK_MIXED : WORK_DECODES,
        {tokens, attention, (float)batch->decode_requests, (float)batch->draft_tokens, (float)batch->context_tokens}};
}

/* Its decodes without its prefills, or with a `share` of 1 over their number, an average one alone. */
static inline struct work work_decodes(const struct work *work, float share) {
    const float *sizes = work->sizes;
    return (struct work){WORK_DECODES,
                         {0, 0, sizes[SIZE_DECODES] * share, sizes[SIZE_DRAFTS] * share, sizes[SIZE_CONTEXT] * share}};
}
