/* A request as it is shown and stored: plain data on the wall clock, which any thread may hold. */
#pragma once

#include "explain/explained.h"

enum { ROW_UNKNOWN = -1 };

struct request_row {
    const char *id, *trace_id, *culprit;             /* each may be NULL */
    const char *labels;                              /* its model's, packed */
    uint64_t serial, earlier_serial, culprit_serial; /* the last two are 0 for none */
    int64_t begin_unix_ns, duration_ns;
    /* Each of these may be ROW_UNKNOWN. The first two count from its begin. */
    int64_t scheduled_ns, first_token_ns, longest_gap_ns;
    int64_t prompt_tokens, cached_tokens, output_tokens;
    uint32_t culprit_tokens, preemptions;
    uint8_t ending, cause, short_of, behind;
    bool is_proxied, has_estimates;
    uint64_t ns[PART_COUNT];
};

/* What to add to a time of ours for a Unix time. It changes only when the wall clock is set, so that a request
 * has the same time whenever it is asked for. For the loop's thread alone. */
uint64_t unix_offset_ns(void);

/* The row borrows its texts from the request. */
struct request_row request_row_of(const struct explained *request, uint64_t offset_ns);

/* In one allocation with its texts, for the caller to free. */
struct request_row *request_row_copy(const struct request_row *row);
size_t request_row_bytes(const struct request_row *row);

/* What its engine lacked while it queued, or NULL. */
static inline const char *request_row_shortage(const struct request_row *row) {
    return row->ns[PART_QUEUE] && row->short_of < SHORTAGE_COUNT ? SHORTAGE_NAMES[row->short_of] : NULL;
}

/* With no output, the wait for a first token has lasted until its end. */
static inline int64_t request_row_first_token_wait_ns(const struct request_row *row) {
    return row->first_token_ns == ROW_UNKNOWN ? row->duration_ns : row->first_token_ns;
}
