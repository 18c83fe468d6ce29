/* Requests that move between processes, while it is not yet known what spans they need.
 *
 * A leg that was sent needs none if a process on this host receives it, since that one's span covers it. Otherwise
 * it has left for another host, and only waiting tells which. And the last leg may be explained a moment before an
 * earlier one, which is the one that has the caller's traceparent. */
#pragma once

#include "otlp/sampling.h"

/* All zeros is an empty one. Both are the oldest first. */
struct legs {
    struct handover_half *halves; /* sent legs and receipts that have not met */
    struct unjoined *unjoined;
    size_t unjoined_count;
};

struct kept_request {
    struct explained *request;
    enum keep_reason reason;
};

/* Either of these two may come first. */
void legs_add_sent(struct legs *legs, struct kept_request leg);
void legs_add_receipt(struct legs *legs, uint64_t begin_ns, uint64_t sent_ns);

/* For one that has ended, and lacks an earlier leg. */
void legs_add_unjoined(struct legs *legs, struct kept_request request);

static inline bool legs_are_waiting(const struct legs *legs) {
    return legs->halves || legs->unjoined;
}

/* Each gives the next that need wait no longer as of `now_ns`, with a reference, or returns false. */
bool legs_take_unreceived(struct legs *legs, uint64_t now_ns, struct kept_request *leg);
bool legs_take_joined(struct legs *legs, uint64_t now_ns, struct kept_request *request);
