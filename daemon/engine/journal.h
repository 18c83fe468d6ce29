/* What engines tell a history, if one is kept. */
#pragma once

#include "base/containers.h"
#include "event/event.h"
#include "store/distribution.h"

struct model;
struct producer;
struct request;

struct incident {
    const char *kind;
    uint64_t time_ns;
    const char *labels;    /* its model's, packed; NULL if it is of no model */
    const char *group;     /* may be NULL */
    uint32_t pid;          /* 0 if it is of no process */
    const char *pid_label; /* tells apart live producers that show the same pid; may be NULL */
    const char *text;
    const char *gpu_uuid; /* NULL unless its kind starts with gpu_ */
};

struct journal {
    void (*on_incident)(struct journal *journal, const struct incident *incident);
    /* The last chance to take its figures. */
    void (*on_forgetting)(struct journal *journal, struct model *model);
    /* For each new row of a producer that an earlier daemon knew, which may have seen the request's id. */
    void (*on_resumed_row)(struct journal *journal, const struct producer *producer, const struct request *row);
};

enum batch_size {
    BATCH_DECODE_REQUESTS,
    BATCH_PREFILL_TOKENS,
    BATCH_CONTEXT_TOKENS,
    BATCH_DRAFT_TOKENS,
    BATCH_PREFILL_CONTEXT_TOKENS,
    BATCH_SIZES
};

/* Steps whose batches were of like size. Comparing these tells a slower build from more load. */
struct batch_class {
    uint8_t key[BATCH_SIZES];
    struct moments seconds;
    uint64_t sizes[BATCH_SIZES]; /* summed */
    UT_hash_handle hh;
};

/* What a model has noted since the history last took it. */
struct model_journal {
    struct batch_class *batches;
    uint64_t explained_count; /* of requests whose parts have been counted */
    uint64_t live_since_ns;   /* while it has a producer */
    uint64_t live_ns;         /* before that */
    uint64_t ended_ns;        /* when its last producer left, or 0 */
    uint64_t rates_since_ns;  /* the model's `since_ns`, as last seen */
};

void journal_add_step(struct model_journal *journal, const struct batch *batch, uint64_t length_ns);

/* Appends a text that is equal for equal keys: the least of each size that the class holds. */
void journal_name_class(const struct batch_class *batch, struct buffer *out);

void journal_clear_batches(struct model_journal *journal);
