/* Whose prompts an engine computed, and when. A step says only how many tokens it had. */
#pragma once

#include "base/buffer.h"
#include "explain/identity.h"
#include "explain/times.h"

struct prompt {
    struct interval when; /* from being scheduled to its first output */
    struct identity *owner;
    uint64_t row_id;       /* its owner's, in some producer's table */
    bool is_cut_short;     /* its owner ended first, and so did `when` */
    uint32_t tokens;       /* those that no cache held */
    uint32_t back_to_more; /* how many places back the last larger prompt is */
};

struct prompts {
    struct buffer list;
    size_t sorted_count; /* by their ends; those after are not yet searched */
};

/* It keeps the owner. */
void prompts_add(struct prompts *prompts, struct prompt prompt);

/* Those that are not yet searched, for the caller to give them their tokens. */
struct prompt *prompts_new_ones(const struct prompts *prompts, size_t *count);

/* Makes the new ones known. Returns whether there were any, and then the earliest start among them. */
bool prompts_settle(struct prompts *prompts, uint64_t *earliest_ns);

/* The one with most tokens in that time, if it has more than `least_tokens` there; else NULL. */
const struct prompt *prompts_largest(const struct prompts *prompts, struct interval when, const struct identity *except,
                                     double least_tokens);

void prompts_free(struct prompts *prompts);
