/* Step times at equal batches: what the later side's steps would have taken on the earlier build. */
#pragma once

#include "base/buffer.h"
#include "cli/welch.h"

#include <jansson.h>

/* A step that prefills runs other code than one that only decodes, and has other costs. */
enum batch_kind { BATCHES_DECODE, BATCHES_PREFILL, BATCH_KINDS };

/* `batches` is an array that only this file reads. `by_batch` is history's, and must outlast it. */
void batches_read(struct buffer *batches, const json_t *by_batch);
void batches_pool(struct buffer *pool, const struct buffer *member);

struct equal_batches {
    /* The time of a step, over one mix of batches. The counts are of the steps that could be compared. */
    struct sample before, after;
    double compared_seconds, all_seconds; /* what those took on the later side, and what all of the kind did */
};

struct equal_batches batches_compare(const struct buffer *before, const struct buffer *after, enum batch_kind kind);
