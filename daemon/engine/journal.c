#include "engine/journal.h"

#include "base/clock.h"

#include <math.h>

/* In one slice of time. Steps of further classes still count in every other figure. */
enum { MOST_CLASSES = 256 };

/* How many classes a doubling of each size spans. The context and the drafts are those of one request. */
static const struct scale {
    const char *name;
    double classes_per_octave;
} SCALES[BATCH_SIZES] = {{"decode", 2}, {"prefill", 1}, {"context", 1}, {"draft", 1}, {"prefill_context", 0.5}};

static uint8_t class_of(enum batch_size size, uint64_t amount) {
    return amount ? (uint8_t)(1 + floor(log2((double)amount) * SCALES[size].classes_per_octave)) : 0;
}

static struct batch_class *find_class(struct model_journal *journal, const uint64_t sizes[BATCH_SIZES]) {
    uint8_t key[BATCH_SIZES];
    uint64_t decodes = sizes[BATCH_DECODE_REQUESTS] ? sizes[BATCH_DECODE_REQUESTS] : 1;
    for (enum batch_size size = 0; size < BATCH_SIZES; size++) {
        bool is_shared = size == BATCH_CONTEXT_TOKENS || size == BATCH_DRAFT_TOKENS;
        key[size] = class_of(size, is_shared ? sizes[size] / decodes : sizes[size]);
    }
    struct batch_class *found;
    HASH_FIND(hh, journal->batches, key, sizeof key, found);
    if (found || HASH_COUNT(journal->batches) == MOST_CLASSES)
        return found;
    found = alloc_zeroed(sizeof *found);
    memcpy(found->key, key, sizeof key);
    HASH_ADD(hh, journal->batches, key, sizeof key, found);
    return found;
}

void journal_add_step(struct model_journal *journal, const struct batch *batch, uint64_t length_ns) {
    const uint64_t sizes[BATCH_SIZES] = {batch->decode_requests, batch->prefill_tokens, batch->context_tokens,
                                         batch->draft_tokens, batch->prefill_context_tokens};
    struct batch_class *found = find_class(journal, sizes);
    if (!found)
        return;
    struct moments one = moments_of(ns_to_seconds(length_ns));
    moments_merge(&found->seconds, &one);
    for (enum batch_size size = 0; size < BATCH_SIZES; size++)
        found->sizes[size] += sizes[size];
}

void journal_name_class(const struct batch_class *batch, struct buffer *out) {
    size_t start = out->size;
    for (enum batch_size size = 0; size < BATCH_SIZES; size++)
        if (batch->key[size])
            buffer_printf(out, "%s%s=%.0f", out->size > start ? " " : "", SCALES[size].name,
                          ceil(exp2((batch->key[size] - 1) / SCALES[size].classes_per_octave)));
}

void journal_clear_batches(struct model_journal *journal) {
    HASH_FREE_ALL(struct batch_class, journal->batches, free);
}
